//! What one start of Claude Code has spent so far.
//!
//! Claude Code gives the cost only in its result, which a stopped run never prints. So each request to the model is
//! priced as it streams, and that estimate stands until the result replaces it.

use std::collections::BTreeMap;

use hookwake_protocol::Spending;
use serde::Deserialize;
use serde_json::Value;

use super::prices::Tokens;
use crate::driver::EarlierCost;

/// Estimates the tokens of output for which none have been reported.
const BYTES_PER_TOKEN: usize = 4;

/// An event of the model API's stream. Claude Code does not pass on a subagent's events.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum StreamEvent {
    MessageStart { message: Value },
    ContentBlockDelta { delta: BTreeMap<String, Value> },
    MessageDelta { usage: Tokens },
}

/// The part of the result that is about cost.
#[derive(Default, Deserialize)]
pub(super) struct Bill {
    total_cost_usd: Option<f64>,
    usage: Option<Tokens>,
    #[serde(default, rename = "modelUsage")]
    models: BTreeMap<String, Value>,
}

#[derive(Default)]
pub(super) struct Meter {
    earlier: EarlierCost,
    /// The requests to the model, by their message's id.
    requests: BTreeMap<String, Request>,
    streaming: Option<String>,
    bill: Bill,
}

#[derive(Default)]
struct Request {
    model: String,
    tokens: Tokens,
    stream: Stream,
    output_bytes: usize,
    is_in_bill: bool,
}

#[derive(Default, PartialEq)]
enum Stream {
    /// The stream is not passed on. Only finished blocks are seen, with the token counts from the request's start.
    #[default]
    Unseen,
    Open,
    Ended,
}

impl Meter {
    pub(super) fn new(earlier: EarlierCost) -> Self {
        Self { earlier, ..Self::default() }
    }

    pub(super) fn read_stream(&mut self, event: StreamEvent) {
        let streaming = self.streaming.as_ref().and_then(|id| self.requests.get_mut(id));
        match (event, streaming) {
            (StreamEvent::MessageStart { message }, _) => {
                self.streaming = self.request_of(&message).map(|(id, request)| {
                    request.stream = Stream::Open;
                    id
                });
            }
            (StreamEvent::ContentBlockDelta { delta }, Some(request)) => {
                let texts =
                    ["text", "thinking", "partial_json"].into_iter().filter_map(|name| delta.get(name)?.as_str());
                request.output_bytes += texts.map(str::len).sum::<usize>();
            }
            (StreamEvent::MessageDelta { usage }, Some(request)) => {
                request.tokens.update(usage);
                request.stream = Stream::Ended;
            }
            (_, None) => {}
        }
    }

    /// Claude Code prints a message once for each of its blocks.
    pub(super) fn read_message(&mut self, message: &Value) {
        if let Some((_, request)) = self.request_of(message).filter(|(_, request)| request.stream == Stream::Unseen) {
            request.output_bytes += message.get("content").map_or(0, |content| content.to_string().len());
        }
    }

    pub(super) fn read_bill(&mut self, bill: Bill) {
        if let Some(tokens) = bill.usage.filter(|_| self.requests.is_empty()) {
            self.requests.insert(String::new(), Request { tokens, ..Request::default() });
        }
        // Claude Code leaves out a request whose stream broke off.
        for request in self.requests.values_mut().filter(|request| request.stream != Stream::Open) {
            request.is_in_bill = true;
        }
        self.bill = bill;
    }

    /// The cost of the whole conversation, if Claude Code has reported it.
    pub(super) fn total_usd(&self) -> Option<f64> {
        self.bill.total_cost_usd
    }

    pub(super) fn spending(&self) -> Spending {
        let estimate = |is_in_bill| {
            let requests = self.requests.values().filter(|request| request.is_in_bill == is_in_bill);
            requests.fold(0.0, |usd, request| usd + request.tokens().usd(&request.model))
        };
        let (billed, is_guess) = self.billed_usd(estimate(true));
        let (unbilled, reported) = (estimate(false), self.bill.usage.unwrap_or_default());
        let sum = |count: fn(&Tokens) -> Option<u32>| {
            let streamed = self.requests.values().filter_map(|request| count(&request.tokens()));
            streamed.reduce(u32::saturating_add).max(count(&reported))
        };
        Spending {
            cost_usd: (self.total_usd().is_some() || !self.requests.is_empty()).then_some(billed + unbilled),
            cost_is_estimate: is_guess && billed > 0.0 || unbilled > 0.0,
            input_tokens: sum(Tokens::all_input),
            output_tokens: sum(|tokens| tokens.output_tokens),
        }
    }

    /// Returns this run's share of the bill, and whether that is a guess. `estimate` is our own price for the same
    /// requests.
    fn billed_usd(&self, estimate: f64) -> (f64, bool) {
        let total = self.total_usd().unwrap_or(0.0);
        let own = if total >= self.earlier.usd { total - self.earlier.usd } else { total };
        if own <= 0.0 {
            (estimate, true)
        } else if self.earlier.is_incomplete {
            (own.min(estimate), true)
        } else {
            (own, self.bill.models.values().any(|model| model.get("costBasis").is_some_and(|basis| basis == "unknown")))
        }
    }

    /// `None` for a message that Claude Code made up, which has used no tokens.
    fn request_of(&mut self, message: &Value) -> Option<(String, &mut Request)> {
        let text = |field| message.get(field).and_then(Value::as_str).map(str::to_owned);
        let tokens = Tokens::deserialize(message.get("usage")?).ok()?;
        let model = text("model").unwrap_or_default();
        if model == "<synthetic>" {
            return None;
        }
        let id = text("id").unwrap_or_else(|| self.requests.len().to_string());
        let request = self.requests.entry(id.clone()).or_insert_with(|| Request { model, ..Request::default() });
        request.tokens.update(tokens);
        Some((id, request))
    }
}

impl Request {
    fn tokens(&self) -> Tokens {
        let mut tokens = self.tokens;
        if self.stream != Stream::Ended {
            let written = u32::try_from(self.output_bytes / BYTES_PER_TOKEN).ok().filter(|count| *count > 0);
            tokens.output_tokens = tokens.output_tokens.max(written);
        }
        tokens
    }
}
