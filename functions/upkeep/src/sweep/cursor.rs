//! Where a sweep goes on, so that the messages it has spared are read again only now and then.

use std::time::Duration;

use hookwake_core::Timestamp;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::{Rows, Statement};
use hookwake_store::params;
use hookwake_store::sql::Params;
use serde::Deserialize;

use super::rules::{Cause, IS_SUBJECT, Rules};

/// SQL that is true unless another tick has moved the cursor since it was read. Two that each made room
/// would make too much.
pub(super) const IS_UNMOVED: &str = "NOT EXISTS (
    SELECT 1 FROM sweeps WHERE cause = :cause AND (after_seq IS NOT :read_after OR revisit_at IS NOT :read_revisit_at)
)";

#[derive(Clone, Copy, Deserialize)]
struct Position {
    cause: Cause,
    after_seq: i64,
    spared_seq: Option<i64>,
    revisit_at: Option<Timestamp>,
}

pub(super) struct Cursors(Vec<Position>);

pub(super) struct Cursor {
    read: Position,
    start: Position,
}

impl Cursors {
    pub(super) fn query() -> Statement {
        "SELECT * FROM sweeps".into()
    }

    pub(super) fn of(rows: Rows) -> Result<Self, StoreError> {
        rows.all().map(Self)
    }

    pub(super) fn for_a_sweep(&self, &Rules { cause, now, .. }: &Rules) -> Cursor {
        let after = |after_seq| Position { cause, after_seq, spared_seq: None, revisit_at: None };
        let read = self.0.iter().copied().find(|position| position.cause == cause).unwrap_or(after(0));
        let revisited = read.spared_seq.filter(|_| read.revisit_at <= Some(now));
        Cursor { read, start: revisited.map_or(read, |spared| after(spared - 1)) }
    }
}

impl Cursor {
    /// `:after`, which is where to start, and those of [`IS_UNMOVED`].
    pub(super) fn params(&self) -> Params {
        let Self { read, start } = self;
        params!(
            cause = read.cause,
            after = start.after_seq,
            read_after = read.after_seq,
            read_revisit_at = read.revisit_at
        )
    }

    /// For the end of the batch that sweeps up to `last_seq`: what is still there then has been spared.
    pub(super) fn move_to(&self, last_seq: i64, now: Timestamp) -> Statement {
        let Position { cause, spared_seq, revisit_at, .. } = self.start;
        let revisit_at = revisit_at.unwrap_or(now + Duration::from_hours(if cause == Cause::Age { 24 } else { 1 }));
        self.params().and(params!(last = last_seq, spared = spared_seq, revisit_at = revisit_at)).bind(&format!(
            "INSERT OR REPLACE INTO sweeps (cause, after_seq, spared_seq, revisit_at)
             SELECT :cause, :last, spared, CASE WHEN spared IS NOT NULL THEN :revisit_at END FROM (
                 SELECT coalesce(:spared, (
                     SELECT seq FROM messages WHERE seq > :after AND seq <= :last AND {IS_SUBJECT} ORDER BY seq LIMIT 1
                 )) AS spared
             ) WHERE {IS_UNMOVED}"
        ))
    }
}
