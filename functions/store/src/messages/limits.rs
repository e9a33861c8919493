//! Conditions that a call must meet to be stored. The insert checks them, so that concurrent calls cannot all slip by.

use std::net::IpAddr;
use std::time::Duration;

use hookwake_core::Context;
use hookwake_core::ids::{AgentName, ConnectorId};
use hookwake_core::ports::StoreError;

use super::replay::{self, ReplayOf};
use super::{NewMessage, backlog};
use crate::outbox::bridge::{CursorMove, IS_HOLDER};
use crate::sql::Params;
use crate::{Batch, HasStore, params, runs};

pub enum Limit {
    /// The caller is within its rate. The message then counts against it.
    Rate(CallRate),
    /// The agent has fewer than `max` unfinished runs in the channels that start with `channel_prefix`.
    OpenRuns { agent: AgentName, channel_prefix: String, max: u32 },
    /// Fewer than `max` messages wait in the connector's backlog. The message then joins it.
    Backlog { max: u32 },
    /// The runner that submits the message holds the connector's bridge. Its cursor then moves, even past a duplicate.
    BridgeHolder(CursorMove),
    /// The call is a replay, and meets that replay's precondition. The message then becomes the latest replay.
    Replay(ReplayOf),
}

/// One address may have `max_calls` calls to a connector stored within `window`.
pub struct CallRate {
    pub client: IpAddr,
    pub max_calls: usize,
    pub window: Duration,
}

impl Limit {
    /// SQL that is true while the call may be stored.
    fn condition(&self) -> String {
        match self {
            Self::Rate(rate) => rate.condition(),
            Self::OpenRuns { max, .. } => format!("({}) < {max}", runs::OPEN_RUNS),
            Self::Backlog { max } => format!("({}) < {max}", backlog::WAITING),
            Self::BridgeHolder(_) => IS_HOLDER.to_owned(),
            Self::Replay(replay) => replay.condition(),
        }
    }

    /// The parameters of [`Self::condition`], besides the message's.
    fn params(&self) -> Params {
        match self {
            Self::Rate(CallRate { client, .. }) => params!(rate_key = client),
            Self::OpenRuns { agent, channel_prefix, .. } => params!(agent = agent, channel_prefix = channel_prefix),
            Self::Backlog { .. } => params!(),
            Self::BridgeHolder(cursor) => params!(holder = cursor.holder),
            Self::Replay(replay) => replay.params(),
        }
    }

    /// Adds what follows the insert of `message`.
    pub(super) fn record(&self, batch: &mut Batch<'_>, message: &NewMessage<'_>) {
        match self {
            Self::Rate(_) | Self::OpenRuns { .. } => {}
            Self::Backlog { .. } => backlog::join(batch, message.id),
            Self::BridgeHolder(cursor) => cursor.add_to(batch, message.connector),
            Self::Replay(of) => replay::mark_latest(batch, &of.original, message.id),
        }
    }
}

/// SQL that is true while a call is within every limit.
pub(super) fn all_hold(limits: &[Limit]) -> String {
    if limits.is_empty() { "1".to_owned() } else { Vec::from_iter(limits.iter().map(Limit::condition)).join(" AND ") }
}

pub(super) fn params(limits: &[Limit]) -> Params {
    limits.iter().map(Limit::params).fold(params!(), Params::and)
}

impl CallRate {
    fn condition(&self) -> String {
        let (window, max_calls) = (self.window.as_millis(), self.max_calls);
        format!(
            "(SELECT count(*) FROM messages INDEXED BY messages_by_rate_key
              WHERE connector = :connector AND rate_key = :rate_key AND received_at > :now - {window}
                AND received_at < :now + {window}) < {max_calls}"
        )
    }

    pub async fn allows_another(&self, cx: &Context, connector: &ConnectorId) -> Result<bool, StoreError> {
        let under = params!(connector = connector, rate_key = self.client, now = cx.now())
            .bind(&format!("SELECT 1 AS under WHERE {}", self.condition()));
        cx.store().read(under).await?.any()
    }
}
