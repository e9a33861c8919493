//! The checks for what goes no further without a person: requests, refusals, quarantine, and what was given up.

use std::time::Duration;

use hookwake_core::Context;
use hookwake_core::ids::MessageId;
use hookwake_core::ports::StoreError;
use hookwake_ingress::refusals::{self, Refusal};
use hookwake_runs::approvals::{self, Approval};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde::Deserialize;

use super::{Findings, Problem, Subject};

/// Each that is counted is a row read.
const MAX_COUNTED: u32 = 100;
/// How long a refusal is reported.
const REFUSAL_AGE: Duration = Duration::from_hours(1);

/// `max(key)` makes `message` that of the newest dead delivery.
const COUNTS: &str = "
    SELECT count(*) AS dead, max(key), message AS last_dead,
           (SELECT coalesce(sum(failures), 0) FROM agent_days WHERE day = :today) AS failed_today,
           (SELECT count(*) FROM (
               SELECT 1 FROM messages INDEXED BY messages_quarantined WHERE disposition = 'quarantined' LIMIT :max
           )) AS quarantined
    FROM (
        SELECT key, message FROM deliveries INDEXED BY deliveries_open
        WHERE state != 'delivered' AND state = 'dead' AND kind != 'typing' LIMIT :max
    )";

#[derive(Deserialize)]
struct Counts {
    dead: u32,
    last_dead: Option<MessageId>,
    failed_today: u32,
    quarantined: u32,
}

pub(super) async fn check(cx: &Context, findings: &mut Findings) -> Result<(), StoreError> {
    for Approval { id, agent, tool, deadline, .. } in approvals::pending(cx).await? {
        if !findings.has_passed(deadline) {
            findings.add(Problem::warning(
                Subject::Approval(id),
                format!("the agent {agent} asks to use {tool}"),
                "see `hookwake approvals`",
            ));
        }
    }
    for Refusal { at, connector, status, reason } in refusals::list(cx).await? {
        let subject = Subject::Refusals(connector.clone());
        let is_reported = findings.problems.iter().any(|problem| problem.subject == subject);
        if !is_reported && !findings.has_passed(at + REFUSAL_AGE) {
            findings.add(Problem::warning(
                subject,
                format!("a call to {connector} was refused with {status}: {reason}"),
                "if the caller is yours, mend its settings or the connector's, and send the call again",
            ));
        }
    }
    let counts = params!(today = findings.now.start_of_day(), max = MAX_COUNTED).bind(COUNTS);
    if let Some(counts) = cx.store().read(counts).await?.first::<Counts>()? {
        counts.report(findings);
    }
    Ok(())
}

impl Counts {
    fn report(self, findings: &mut Findings) {
        let Self { dead, last_dead, failed_today, quarantined } = self;
        let capped = |count: u32| if count < MAX_COUNTED { count.to_string() } else { format!("{count} or more") };
        if dead > 0 {
            let problem = Problem::warning(
                Subject::Deliveries,
                format!("deliveries that were given up: {}", capped(dead)),
                "find them with `hookwake delivery list --state dead`, and send them again",
            );
            findings.add(Problem { message: last_dead.filter(|_| dead < MAX_COUNTED), ..problem });
        }
        if failed_today > 0 {
            findings.add(Problem::warning(
                Subject::Failures,
                format!("runs that failed today: {failed_today}"),
                "find them with `hookwake tail --stage failed`, and replay them",
            ));
        }
        if quarantined > 0 {
            findings.add(Problem::warning(
                Subject::Quarantine,
                format!("messages in quarantine: {}", capped(quarantined)),
                "find them with `hookwake allowlist quarantine`, and release those that you want",
            ));
        }
    }
}
