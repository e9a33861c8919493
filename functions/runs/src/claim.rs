//! Leasing ready runs to a runner, those that have been ready longest first.

use hookwake_core::access::run_token;
use hookwake_core::ids::{AgentName, ChannelId, RunId};
use hookwake_core::message::StoredCall;
use hookwake_core::ports::StoreError;
use hookwake_core::text::head;
use hookwake_core::{ApiError, BellKind, Context, params};
use serde::Deserialize;

use crate::input::Source;
use crate::lease;
use crate::protocol::{Assignment, Audience, Claim, Claimed, MOST_RUNS_A_CLAIM, Wait};

/// The agents that have a run ready, found by one index seek each, however long the backlog is.
const READY_AGENTS: &str = "
    WITH RECURSIVE ready_agents (name) AS (
        SELECT min(agent) FROM runs INDEXED BY runs_ready WHERE state = 'ready'
        UNION ALL
        SELECT (SELECT min(agent) FROM runs INDEXED BY runs_ready WHERE state = 'ready' AND agent > name)
        FROM ready_agents WHERE name IS NOT NULL
    )";

#[derive(Deserialize)]
struct Leased {
    id: RunId,
    attempt: u32,
    agent: AgentName,
    channel: ChannelId,
    audience: Audience,
    #[serde(flatten)]
    source: Source,
}

pub(crate) async fn claim(cx: &Context, claim: &Claim) -> Result<Claimed, ApiError> {
    if !(16..=128).contains(&claim.claim_id.len()) {
        return Err(ApiError::invalid_field("claimId", "use 16 to 128 random characters"));
    }
    let now = cx.now();
    let lease_until = now + claim.lease_seconds.duration();
    let params = params!(
        claim = claim.claim_id,
        runner = head(&claim.runner, 128),
        agents = claim.agents,
        limit = claim.limit.min(MOST_RUNS_A_CLAIM),
        lease_until = lease_until,
        now = now,
    );
    // A runner repeats a claim whose answer it lost, and counts its lease from the repeat.
    let mut batch =
        vec![params.bind("UPDATE runs SET lease_until = :lease_until WHERE state = 'running' AND claim_id = :claim")];
    batch.extend(lease::release_due(now));
    batch.extend([
        params.bind(
            "UPDATE runs
             SET state = 'running', attempt = attempt + 1, claim_id = :claim, runner = :runner,
                 lease_until = :lease_until, started_at = :now
             WHERE key IN (
                 SELECT key FROM (
                     SELECT head.key, head.ready_at, wanted.value AS room,
                            row_number() OVER (PARTITION BY head.agent ORDER BY head.ready_at, head.key) AS place
                     FROM json_each(:agents) AS wanted CROSS JOIN runs AS head
                     WHERE head.key IN (
                         SELECT key FROM runs INDEXED BY runs_ready
                         WHERE state = 'ready' AND agent = wanted.key AND not_before IS NULL
                         ORDER BY ready_at, key LIMIT :limit
                     )
                 )
                 WHERE place <= room
                   AND NOT EXISTS (SELECT 1 FROM runs WHERE state = 'running' AND claim_id = :claim)
                 ORDER BY ready_at, key LIMIT :limit
             )",
        ),
        params.bind(&format!(
            "SELECT runs.id, attempt, agent, runs.channel, template, trigger_title, {},
                    CASE WHEN body_storage != 'blob' THEN text END AS text,
                    CASE WHEN posts ->> '$[0].target.says' = 'reply' THEN 'thread'
                         WHEN posts IS NULL AND platform_id != '' THEN 'nobody' ELSE 'caller' END AS audience
             FROM runs JOIN messages ON seq = key / 64
             WHERE state = 'running' AND claim_id = :claim ORDER BY key",
            StoredCall::COLUMNS
        )),
        params.bind(&format!(
            "{READY_AGENTS} SELECT name FROM ready_agents
             WHERE name IS NOT NULL AND name NOT IN (SELECT key FROM json_each(:agents))"
        )),
        hookwake_delivery::NEXT_DUE.into(),
    ]);
    let [leased, others, next_delivery] = cx.store().write(batch).await?;
    hookwake_delivery::wake_if_due(cx, next_delivery)?;

    let mut runs = Vec::new();
    for Leased { id, attempt, agent, channel, audience, source } in leased.all()? {
        let token = run_token(cx, &id, attempt);
        let input = source.small_input(cx).await;
        runs.push(Assignment { id, attempt, agent, channel_id: channel, token, input, audience });
    }
    if !runs.is_empty() {
        cx.bell().tick_at(lease_until);
    }
    Ok(Claimed {
        runs,
        other_agents: others.column()?,
        bell_socket: cx.host().bell == BellKind::Socket,
        needs_ticks: cx.host().bell == BellKind::Absent,
    })
}

/// Whether a claim by the waiting runner would find or change anything.
pub(crate) async fn has_news(cx: &Context, wait: &Wait) -> Result<bool, StoreError> {
    let news = params!(ignored = wait.ignored_agents, now = cx.now()).bind(&format!(
        "{READY_AGENTS} SELECT 1 AS news WHERE ({}) <= :now OR EXISTS (
             SELECT 1 FROM ready_agents
             WHERE name NOT IN (SELECT value FROM json_each(:ignored)) AND EXISTS (
                 SELECT 1 FROM runs INDEXED BY runs_ready WHERE state = 'ready' AND agent = name AND not_before IS NULL
             )
         )",
        lease::NEXT_DUE
    ));
    Ok(!cx.store().read(news).await?.is_empty())
}
