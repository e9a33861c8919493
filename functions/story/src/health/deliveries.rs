//! The checks of the outbox: that what is owed is being sent, and arrives.

use std::time::Duration;

use hookwake_core::ids::{ConnectorId, DeliveryId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Timestamp};
use hookwake_delivery::Kind;
use hookwake_delivery::subscription::TOKEN_PREFIX;
use hookwake_store::HasStore;
use hookwake_store::params;
use serde::Deserialize;

use super::{Findings, Problem, Severity, Subject};

/// A delivery that is put off for longer than this, as by a rate limit, is worth a warning.
const MAX_QUIET_DELAY: Duration = Duration::from_mins(1);
/// A delivery that has been due this long shows that no tick takes it.
const MAX_LATENESS: Duration = Duration::from_mins(5);

/// A few failing deliveries of each of up to 50 shares, and the next few that are put off. A share is an origin or a
/// chat connector, and one index seek finds each. What last failed before the store had shares has none.
const DELAYED: &str = "
    WITH RECURSIVE failing AS NOT MATERIALIZED (
        SELECT key, share FROM deliveries INDEXED BY deliveries_failing
        WHERE failures > 0 AND state NOT IN ('delivered', 'dead')
    ), shares (name) AS (
        SELECT (SELECT min(share) FROM failing)
        UNION ALL
        SELECT (SELECT min(share) FROM failing WHERE share > name) FROM shares WHERE name IS NOT NULL LIMIT 50
    ), sample (chosen) AS (
        SELECT key FROM shares CROSS JOIN deliveries WHERE key IN (SELECT key FROM failing WHERE share IS name LIMIT 5)
        UNION ALL
        SELECT key FROM (
            SELECT key, state, failures FROM deliveries INDEXED BY deliveries_due WHERE due_at > :soon ORDER BY due_at LIMIT 20
        ) WHERE state = 'pending' AND failures = 0
    )
    SELECT id, kind, message, endpoint, failures,
           coalesce(target ->> '$.to.connector', CASE kind WHEN 'callback' THEN (
               SELECT connector FROM messages WHERE messages.id = message
           ) END) AS connector,
           (SELECT coalesce(error, 'status ' || status) FROM delivery_attempts
            WHERE delivery = key AND coalesce(error, status) IS NOT NULL ORDER BY number DESC LIMIT 1) AS cause
    FROM sample CROSS JOIN deliveries ON key = chosen
    WHERE kind != 'typing' ORDER BY failures DESC, key";

/// A `due_at` of 0 means first in line, and tells no time.
const FIRST_DUE: &str = "SELECT min(due_at) FROM deliveries INDEXED BY deliveries_due WHERE due_at > 0";

const DISABLED_WEBHOOKS: &str = "
    SELECT subscriber FROM subscriptions
    WHERE subscriber > :tokens AND subscriber < :tokens || '~' AND disabled_at IS NOT NULL LIMIT 10";

#[derive(Deserialize)]
struct Delayed {
    id: DeliveryId,
    kind: Kind,
    message: MessageId,
    endpoint: String,
    failures: u32,
    connector: Option<ConnectorId>,
    cause: Option<String>,
}

pub(super) async fn check(cx: &Context, findings: &mut Findings) -> Result<(), StoreError> {
    let params = params!(soon = findings.now + MAX_QUIET_DELAY, tokens = TOKEN_PREFIX);
    let queries = [DELAYED, FIRST_DUE, DISABLED_WEBHOOKS].map(|sql| params.bind(sql));
    let [delayed, first_due, disabled] = cx.store().read_together(queries).await?;

    // A platform that is down fails in every chat, and that is one problem.
    let mut reported = Vec::new();
    for delivery in delayed.all::<Delayed>()? {
        let group = (delivery.kind, delivery.connector.clone());
        if !reported.contains(&group) {
            reported.push(group);
            findings.add(delivery.into_problem());
        }
    }
    if let Some(due) = first_due.value::<Timestamp>()?
        && findings.has_passed(due + MAX_LATENESS)
    {
        findings.add(Problem::error(
            Subject::Deliveries,
            format!("a delivery has been due since {due}, and no attempt has begun"),
            "read the gateway's log; on Spin, start a runner, since that is the gateway's only timer",
        ));
    }
    for subscriber in disabled.column::<String>()? {
        findings.add(Problem::warning(
            Subject::Deliveries,
            format!("the webhook of {subscriber} kept failing, and is disabled"),
            "mend its receiver, and register it again",
        ));
    }
    Ok(())
}

impl Delayed {
    fn into_problem(self) -> Problem {
        let Self { id, kind, message, endpoint, failures, connector, cause } = self;
        // No answer depends on a notification or a file, and a wallet's webhook is a stranger's.
        let (what, severity) = match kind {
            Kind::Callback => (format!("the callback to {endpoint}"), Severity::Error),
            Kind::Amc => ("AMC's push".to_owned(), Severity::Error),
            Kind::Chat | Kind::Typing => (format!("the post to {endpoint}"), Severity::Error),
            Kind::Swarm => (format!("the notification to {endpoint}"), Severity::Warning),
            Kind::File => (format!("the copying of the {endpoint}"), Severity::Warning),
        };
        let subject = connector.map_or(Subject::Deliveries, Subject::Connector);
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        let problem = match failures {
            0 => Problem::warning(subject, format!("{what} is put off{cause}"), "wait: it goes on by itself"),
            _ => Problem::new(
                severity,
                subject,
                format!("{what} is failing{cause}"),
                format!("mend the receiver; it is tried again by itself, or at once by `hookwake delivery retry {id}`"),
            ),
        };
        Problem { message: Some(message), ..problem }
    }
}
