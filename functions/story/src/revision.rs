//! Cheap polling for changes, where the store bills each row that is read.
//!
//! A watcher, such as an open page, keeps the [`Revision`] of what it last read. A few rows tell whether that is still
//! current: the newest message, who is connected, and the table `revision`, which triggers mark as outdated. They do so
//! only once after each reading, so work that nobody watches writes nothing more.
//!
//! A reading can cost thousands of rows, so each watcher also has a budget. Where reads are free, there are no revisions,
//! and every look reads all.

use std::fmt;
use std::time::Duration;

use hookwake_core::message::Source;
use hookwake_core::ports::StoreError;
use hookwake_core::text::head;
use hookwake_core::{Context, Timestamp};
use hookwake_store::HasStore;
use hookwake_store::reports::revision::{self, RevisionState};
use hookwake_store::runs::runners;

/// How long a watcher takes to earn one row. That is about a million a day, a fifth of D1's free quota.
const TIME_PER_ROW: Duration = Duration::from_millis(85);
/// How far a watcher may spend ahead, so that someone who watches for a few minutes is never kept waiting.
const MAX_CREDIT: Duration = Duration::from_hours(1);
/// What a reading's two writes are charged as. D1's quota allows 50 reads for each write.
const ROWS_FOR_WRITES: u32 = 100;

/// What a watcher has read. As text it is opaque, and safe in a URL or a header.
#[derive(Clone)]
pub struct Revision {
    fingerprint: String,
    /// When time alone changes what was read.
    expires_at: Timestamp,
    /// When the watcher will have earned all the rows that it has read.
    paid_at: Timestamp,
}

/// A look that has found news. The watcher reads what it shows, and then calls [`Reading::finish`].
pub struct Reading(Option<Revision>);

/// Checks for changes since the revision `known`, and returns `None` if there are none.
pub async fn look(cx: &Context, known: Option<&Revision>) -> Result<Option<Reading>, StoreError> {
    if cx.store().rows_read().is_none() {
        return Ok(Some(Reading(None)));
    }
    let (now, present) = (cx.now(), runners::present(cx).await?);
    let names = Source::ALL.iter().copied().map(Source::name);
    let bridged = Vec::from_iter(names.filter(|name| hookwake_connectors::is_bridged(name)));
    // The fingerprint is signed with the vault key, so that a new key counts as a change too.
    let fingerprint = |RevisionState { number, newest, held_bridges, .. }: &RevisionState| {
        let facts = format!("{number} {newest:?} {held_bridges:?} {present:?} {}", now.start_of_day().millis());
        head(cx.vault().sign("revision", &facts).expose(), 16).to_owned()
    };

    let mut state = revision::read(cx, &bridged, now).await?;
    if state.is_current && known.is_some_and(|known| known.fingerprint == fingerprint(&state) && now < known.expires_at)
    {
        return Ok(None);
    }
    if !state.is_current {
        match revision::begin(cx, &bridged, now).await {
            Ok(begun) => state = begun,
            // A store that takes no writes must still be shown, so every look then reports a change.
            Err(error) => tracing::warn!(%error, "no new revision was begun"),
        }
    }
    let deadline = revision::next_approval_deadline(cx, now).await?;
    Ok(Some(Reading(Some(Revision {
        fingerprint: fingerprint(&state),
        expires_at: deadline.unwrap_or(Timestamp::NEVER),
        paid_at: known.map_or(now, |known| known.paid_at.clamp(now, now + MAX_CREDIT)),
    }))))
}

impl Reading {
    /// Charges the watcher for all that this request has read. `expires_at` is when time alone changes what was read.
    pub fn finish(self, cx: &Context, expires_at: Option<Timestamp>) -> Option<Revision> {
        let (begun, rows) = (self.0?, cx.store().rows_read()?);
        Some(Revision {
            expires_at: begun.expires_at.min(expires_at.unwrap_or(Timestamp::NEVER)),
            paid_at: begun.paid_at + TIME_PER_ROW.saturating_mul(rows.saturating_add(ROWS_FOR_WRITES)),
            ..begun
        })
    }
}

impl Revision {
    /// Returns `None` for text that is no revision, which stands for a watcher that has read nothing yet.
    pub fn parse(text: &str) -> Option<Self> {
        let [expires_at, paid_at, fingerprint] = text.splitn(3, '.').collect::<Vec<_>>()[..] else { return None };
        let time = |millis: &str| millis.parse().ok().map(Timestamp::from_millis);
        Some(Self { fingerprint: fingerprint.to_owned(), expires_at: time(expires_at)?, paid_at: time(paid_at)? })
    }

    /// Whether the watcher has to wait before it looks again. No reading costs as much as `MAX_CREDIT`, so a debt of
    /// twice that comes from a wrong clock, and is ignored.
    pub fn is_over_budget(&self, now: Timestamp) -> bool {
        (now + MAX_CREDIT..now + MAX_CREDIT * 2).contains(&self.paid_at)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.expires_at.millis(), self.paid_at.millis(), self.fingerprint)
    }
}
