//! Measuring how old stored data is, without trusting one reading of the clock.
//!
//! The tick leaves a mark about once an hour. Each mark has an age, which grows by the time since the mark before it.
//! A longer step is a leap: the machine slept, or its clock is wrong. A leap counts only when the next mark confirms it,
//! and then only up to a tenth of the retention period. So a clock that is wrong for less than an hour ages nothing.

use std::time::Duration;

use serde::Deserialize;

use crate::rewind::TOLERANCE;
use crate::{Settings, Store, params};
use hookwake_core::Timestamp;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Rows;

const HOUR_MS: i64 = 3_600_000;
/// Marks that are further apart have a leap between them.
const MAX_STEADY_STEP_MS: i64 = 2 * HOUR_MS;
/// Marks are kept for the longest retention period, and this much more, which covers wallets' mail.
const SPARE_MARKS: Duration = Duration::from_hours(31 * 24);

const LAST_MARK: &str = "SELECT age, at, leap FROM age_marks ORDER BY age DESC LIMIT 1";

/// The end of what is older than some period.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Cutoff {
    pub at: Timestamp,
    /// The messages up to this one are older, whatever the clock showed when they came.
    pub seq: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
struct Mark {
    age: i64,
    at: Timestamp,
    leap: i64,
}

impl Mark {
    /// The mark to leave at `now`, if one is due. A confirmed leap adds at most `max_leap` to its age.
    fn next(self, now: Timestamp, max_leap: i64) -> Option<Self> {
        let step = now.millis() - self.at.millis();
        let (passed, leap) = match step {
            _ if step.abs() < HOUR_MS => return None,
            // A leap in the other direction takes the last one back.
            ..0 => (0, self.leap + step),
            _ if step > MAX_STEADY_STEP_MS && self.leap < 0 => (0, self.leap + step),
            _ if step > MAX_STEADY_STEP_MS => (self.leap.min(max_leap), step),
            _ => (self.leap.clamp(0, max_leap) + step, 0),
        };
        // The age is the row's key, so it always grows.
        Some(Self { age: self.age + passed.max(1), at: now, leap })
    }
}

impl Store<'_> {
    /// Leaves a mark if one is due, and returns whether it did.
    pub async fn mark_age(&self) -> Result<bool, StoreError> {
        let mut batch = self.batch();
        let (last, settings) = (batch.query(LAST_MARK, Rows::first), Settings::read_in(&mut batch));
        let mut results = batch.read().await?;
        let settings = results.take(settings)?;
        let periods = [settings.retention(), settings.attachment_retention()].map(|period| period.as_millis() as i64);
        let last: Mark = results.take(last)?.ok_or_else(|| StoreError::failed("the table age_marks is empty"))?;
        let Some(mark) = last.next(self.cx.now(), periods[0].min(periods[1]) / 10) else { return Ok(false) };

        let params = params!(
            last_age = last.age,
            age = mark.age,
            at = mark.at,
            leap = mark.leap,
            oldest = mark.age - periods[0].max(periods[1]) - SPARE_MARKS.as_millis() as i64,
        );
        let statements = [
            "DELETE FROM age_marks WHERE age < min(:oldest, :last_age)",
            "INSERT INTO age_marks SELECT :age, :at, coalesce((SELECT max(seq) FROM messages), 0), :leap
             WHERE (SELECT max(age) FROM age_marks) = :last_age",
        ];
        let mut batch = self.batch();
        batch.extend(statements.map(|sql| params.bind(sql)));
        batch.commit().await?;
        Ok(true)
    }

    /// What is older than `period`, which is an hour or more. `None` while the clock has just been set back.
    pub async fn older_than(&self, period: Duration) -> Result<Option<Cutoff>, StoreError> {
        let params = params!(now = self.cx.now(), period = period.as_millis(), tolerance = TOLERANCE.as_millis());
        let cutoff = params.bind(&format!(
            "WITH wanted AS MATERIALIZED (
                 SELECT age + max(0, min(:now - at, {HOUR_MS})) - :period AS age FROM ({LAST_MARK})
                 WHERE at <= :now + :tolerance AND leap > -{HOUR_MS}
             ), dated AS MATERIALIZED (
                 SELECT wanted.age, later.last_seq, min(:now - :period, later.at - (later.age - wanted.age)) AS at
                 FROM wanted CROSS JOIN age_marks AS later
                 WHERE later.age = (SELECT min(age) FROM age_marks WHERE age >= wanted.age)
             )
             SELECT CAST(at AS INTEGER) AS at, CAST(max(min(at, last_seq), coalesce((
                 SELECT last_seq FROM age_marks WHERE age <= dated.age ORDER BY age DESC LIMIT 1
             ), 0)) AS INTEGER) AS seq
             FROM dated"
        ));
        self.read(cutoff).await?.first()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YEAR_MS: i64 = 365 * 24 * HOUR_MS;
    const MAX_LEAP_MS: i64 = 24 * HOUR_MS;

    /// In whole hours, after ticks at these times.
    fn age_after(readings: &[i64]) -> i64 {
        let first = Mark { age: 0, at: Timestamp::from_millis(0), leap: 0 };
        let tick = |mark: Mark, at: &i64| mark.next(Timestamp::from_millis(*at), MAX_LEAP_MS).unwrap_or(mark);
        readings.iter().fold(first, tick).age / HOUR_MS
    }

    #[test]
    fn steady_time_and_a_nights_sleep_count_in_full() {
        assert_eq!(age_after(&[1, 2, 4].map(|hours| hours * HOUR_MS)), 4);
        assert_eq!(age_after(&[1, 17, 18].map(|hours| hours * HOUR_MS)), 18);
        assert_eq!(age_after(&[20, 40, 60].map(|hours| hours * HOUR_MS)), 40);
    }

    #[test]
    fn a_leap_that_is_taken_back_counts_for_nothing_however_often_it_comes() {
        for wrong in [YEAR_MS, -YEAR_MS] {
            assert_eq!(age_after(&[wrong, wrong + 3000, 3000, wrong, 6000, wrong, 0, HOUR_MS]), 1);
        }
    }

    #[test]
    fn a_leap_that_stays_counts_once_and_only_up_to_its_limit() {
        assert_eq!(age_after(&[0, 1, 2, 3].map(|hours| YEAR_MS + hours * HOUR_MS)), 24 + 3);
    }
}
