//! Driving the tick of a gateway that has no timer of its own. Any other gateway is left alone.

use std::time::Duration;

use hookwake_client::backoff::Backoff;
use hookwake_client::moment::Moment;
use hookwake_client::{CALL_TIMEOUT, Client};
use hookwake_protocol::{Claimed, Ticked};
use http::Method;
use tokio::task::JoinSet;

/// Other requests can make work due without this runner hearing of it, so it ticks at least this often.
const IDLE_PAUSE: Duration = Duration::from_secs(60);
/// Work that stays due must not turn the ticks into a flood.
const MIN_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Ticker {
    client: Client,
    /// At most one task, which ends when it is dropped.
    ticking: JoinSet<()>,
}

impl Ticker {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, ticking: JoinSet::new() }
    }

    /// Starts or stops ticking, as the answer to a claim says.
    pub(crate) fn follow(&mut self, claimed: &Claimed) {
        if !claimed.needs_ticks {
            self.ticking = JoinSet::new();
        } else if self.ticking.is_empty() {
            self.ticking.spawn(keep_ticking(self.client.clone()));
        }
    }
}

async fn keep_ticking(client: Client) {
    let mut backoff = Backoff::new(Duration::from_secs(1), IDLE_PAUSE);
    loop {
        let pause = match client.call(Method::POST, "/tick", CALL_TIMEOUT, |request| request.body("")).await {
            Ok(Ticked { next_due_in_ms }) => {
                backoff.reset();
                next_due_in_ms.map_or(IDLE_PAUSE, Duration::from_millis).clamp(MIN_PAUSE, IDLE_PAUSE)
            }
            // An outage is reported by the claims that meet it.
            Err(error) => {
                tracing::debug!(%error, "no tick");
                backoff.next_pause()
            }
        };
        Moment::now().after(pause).await;
    }
}
