//! What tokens cost, for a run that ends before Claude Code gives its own figure.

use serde::Deserialize;

/// Dollars for a million input tokens, and for a million read from the cache.
/// The first name that a model's id contains wins, so a new model gets the dearest current price of its family.
const PRICES: [(&str, f64, f64); 12] = [
    ("fable-5-2", 8.0, 0.2),
    ("opus-5-6", 4.0, 0.2),
    ("opus-5-5", 4.0, 0.4),
    ("opus-4-1", 15.0, 1.5),
    ("opus-4-2025", 15.0, 1.5),
    ("opus", 5.0, 0.5),
    ("sonnet-5-6", 2.0, 0.1),
    ("sonnet-5", 2.0, 0.2),
    ("sonnet", 3.0, 0.3),
    // This is the price for a long prompt. A short prompt costs a fifth of it.
    ("haiku-5", 0.5, 0.05),
    ("haiku", 1.0, 0.1),
    // A model of no known family is taken for the dearest current one.
    ("", 10.0, 1.0),
];

/// These prices are multiples of the price of input.
const OUTPUT: f64 = 5.0;
const CACHE_WRITE: f64 = 1.25;
const CACHE_WRITE_FOR_AN_HOUR: f64 = 2.0;

/// The API's `usage`.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Tokens {
    input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation: Option<CacheWrites>,
    pub(super) output_tokens: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct CacheWrites {
    ephemeral_1h_input_tokens: Option<u32>,
}

impl Tokens {
    /// Each event of one message gives its totals so far, or leaves some out.
    pub(super) fn update(&mut self, later: Self) {
        self.input_tokens = self.input_tokens.max(later.input_tokens);
        self.cache_creation_input_tokens = self.cache_creation_input_tokens.max(later.cache_creation_input_tokens);
        self.cache_read_input_tokens = self.cache_read_input_tokens.max(later.cache_read_input_tokens);
        self.cache_creation = self.cache_creation.max(later.cache_creation);
        self.output_tokens = self.output_tokens.max(later.output_tokens);
    }

    pub(super) fn all_input(&self) -> Option<u32> {
        let kinds = [self.input_tokens, self.cache_creation_input_tokens, self.cache_read_input_tokens];
        kinds.into_iter().flatten().reduce(u32::saturating_add)
    }

    pub(super) fn usd(&self, model: &str) -> f64 {
        let (_, input_price, cache_read_price) =
            PRICES.into_iter().find(|(name, ..)| model.contains(name)).unwrap_or_default();
        let count = |tokens: Option<u32>| f64::from(tokens.unwrap_or(0));
        let for_an_hour = count(self.cache_creation.and_then(|writes| writes.ephemeral_1h_input_tokens));
        let as_input = count(self.input_tokens)
            + count(self.cache_creation_input_tokens) * CACHE_WRITE
            + for_an_hour * (CACHE_WRITE_FOR_AN_HOUR - CACHE_WRITE)
            + count(self.output_tokens) * OUTPUT;
        (as_input * input_price + count(self.cache_read_input_tokens) * cache_read_price) / 1e6
    }
}
