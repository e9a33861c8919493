//! Where a sweep continues. It revisits the messages that it has spared only now and then, since reads are billed.

use hookwake_core::Timestamp;
use hookwake_core::sql::Statement;
use serde::Deserialize;

use super::Cause;
use super::rules::IS_SWEEPABLE;
use crate::params;
use crate::sql::Params;

/// SQL that is true unless another tick has moved the cursor since it was read. Without it, two ticks that each
/// make room would delete too much.
pub(super) const IS_UNMOVED: &str = "NOT EXISTS (
    SELECT 1 FROM sweeps WHERE cause = :cause AND (after_seq IS NOT :read_after OR revisit_at IS NOT :read_revisit_at)
)";

/// A row of `sweeps`.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct Position {
    cause: Cause,
    after_seq: i64,
    spared_seq: Option<i64>,
    revisit_at: Option<Timestamp>,
}

pub(super) struct Cursor {
    read: Position,
    start: Position,
}

impl Cursor {
    pub(super) fn resume(stored: &[Position], cause: Cause, now: Timestamp) -> Self {
        let after = |after_seq| Position { cause, after_seq, spared_seq: None, revisit_at: None };
        let read = stored.iter().copied().find(|position| position.cause == cause).unwrap_or(after(0));
        let revisited = read.spared_seq.filter(|_| read.revisit_at <= Some(now));
        Self { read, start: revisited.map_or(read, |spared| after(spared - 1)) }
    }

    /// Binds `:after`, which is where to start, and the parameters of [`IS_UNMOVED`].
    pub(super) fn params(&self) -> Params {
        let Self { read, start } = self;
        params!(
            cause = read.cause,
            after = start.after_seq,
            read_after = read.after_seq,
            read_revisit_at = read.revisit_at
        )
    }

    /// This must end the batch that sweeps up to `last_seq`, because it counts the messages that are left as spared.
    pub(super) fn move_to(&self, last_seq: i64, next_revisit: Timestamp) -> Statement {
        let Position { spared_seq, revisit_at, .. } = self.start;
        let revisit_at = revisit_at.unwrap_or(next_revisit);
        self.params().and(params!(last = last_seq, spared = spared_seq, revisit_at = revisit_at)).bind(&format!(
            "INSERT OR REPLACE INTO sweeps (cause, after_seq, spared_seq, revisit_at)
             SELECT :cause, :last, spared, CASE WHEN spared IS NOT NULL THEN :revisit_at END FROM (
                 SELECT coalesce(:spared, (
                     SELECT seq FROM messages WHERE seq > :after AND seq <= :last AND {IS_SWEEPABLE} ORDER BY seq LIMIT 1
                 )) AS spared
             ) WHERE {IS_UNMOVED}"
        ))
    }
}
