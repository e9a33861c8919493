//! Leasing ready runs to a runner, those that have been ready longest first.

use std::sync::LazyLock;

use crate::HasStore;
use crate::messages::StoredCall;
use crate::params;
use crate::runs::token::run_token;
use hookwake_core::ids::{AgentName, ChannelId, RunId};
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::text::head;
use hookwake_core::{ApiError, BellKind, Context, Timestamp};
use serde::Deserialize;

use super::agents::{self, AgentStatus};
use super::input::Source;
use super::protocol::{Assignment, Audience, Claim, Claimed, MOST_RUNS_A_CLAIM, Wait};
use super::{absence, holds, lease, merge, runners};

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

/// The runs that a claim looks at: each wanted agent's longest ready.
const HEADS: &str = "
    SELECT head.key FROM json_each(:agents) AS wanted CROSS JOIN runs AS head
    WHERE wanted.value > 0 AND head.key IN (
        SELECT key FROM runs INDEXED BY runs_ready
        WHERE state = 'ready' AND agent = wanted.key AND ready_at >= 0 AND not_before IS NULL
        ORDER BY ready_at, key LIMIT :limit
    )";
const CLAIMED: &str = "state = 'running' AND claim_id = :claim";
/// The runs among `:running` that are cancelled.
const CANCELLED: &str = "
    SELECT id FROM runs INDEXED BY runs_running
    WHERE state = 'running' AND cancelled_at AND id IN (SELECT value FROM json_each(:running))";

/// They never change, and take longer to write out than to run.
static TAKE: LazyLock<Vec<String>> = LazyLock::new(|| {
    let (held, allowance) = (holds::held_among(HEADS), agents::allowance("head.agent"));
    // A repeated claim clears `ready_at`, so that no start is counted twice.
    let started = format!("{CLAIMED} AND ready_at IS NOT NULL");
    let mut all = vec![
        agents::NOTE_CAPS.to_owned(),
        format!(
            "UPDATE runs SET not_before = until, hold = reason, ready_at = NULL FROM ({held}) WHERE key = held_key
             RETURNING not_before"
        ),
        format!(
            "UPDATE runs
             SET state = 'running', attempt = attempt + 1, claim_id = :claim, runner = :runner,
                 lease_until = :lease_until, started_at = :now, can_resume = :can_resume, awaited_until = NULL
             WHERE key IN (
                 SELECT key FROM (
                     SELECT head.key, head.ready_at, min(wanted.value, {allowance}) AS room,
                            row_number() OVER (PARTITION BY head.agent ORDER BY head.ready_at, head.key) AS place
                     FROM runs AS head CROSS JOIN json_each(:agents) AS wanted ON wanted.key = head.agent
                     WHERE head.key IN ({HEADS}) AND head.key NOT IN (SELECT held_key FROM ({held}))
                 )
                 WHERE place <= room AND NOT EXISTS (SELECT 1 FROM runs WHERE {CLAIMED})
                 ORDER BY ready_at, key LIMIT :limit
             )"
        ),
        agents::tally(&started, ["1", "0", "0"]),
        holds::count_starts(&started),
        runners::NOTE_CLAIM.to_owned(),
    ];
    all.extend(merge::statements(&started));
    all.extend([
        format!(
            "SELECT runs.id, attempt, agent, runs.channel, template, trigger_title, merged_up_to, attachments, {},
                    CASE WHEN body_storage != 'blob' THEN text END AS text,
                    CASE WHEN posts ->> '$[0].target.says' = 'reply' THEN 'thread'
                         WHEN posts IS NULL AND platform_id != '' THEN 'nobody' ELSE 'caller' END AS audience
             FROM runs JOIN messages ON seq = key / 64 WHERE {CLAIMED} ORDER BY key",
            StoredCall::COLUMNS
        ),
        agents::status_of(&format!("{READY_AGENTS} SELECT name FROM ready_agents WHERE name IS NOT NULL"), ""),
        format!("{CANCELLED} UNION SELECT id FROM runs WHERE {CLAIMED} AND cancelled_at"),
        crate::outbox::NEXT_DUE.to_owned(),
    ]);
    all
});

pub async fn claim(cx: &Context, claim: &Claim) -> Result<Claimed, ApiError> {
    if !(16..=128).contains(&claim.claim_id.len()) {
        return Err(ApiError::invalid_field("claimId", "use 16 to 128 random characters"));
    }
    let now = cx.now();
    let lease_until = now + claim.lease_seconds.duration();
    let runner = head(&claim.runner, 128);
    let params = agents::clock(now).and(runners::params(cx, claim)).and(params!(
        claim = claim.claim_id,
        runner = runner,
        can_resume = claim.attempts.is_some(),
        agents = claim.agents,
        caps = claim.caps,
        running = claim.running,
        limit = claim.limit.min(MOST_RUNS_A_CLAIM),
        lease_until = lease_until,
    ));
    // A runner repeats a claim whose answer it lost, and counts its lease from the repeat. The first may land last.
    let mut batch = vec![params.bind(&format!(
        "UPDATE runs SET lease_until = max(lease_until, :lease_until), ready_at = NULL WHERE {CLAIMED}"
    ))];
    batch.extend(absence::settle(claim, runner, now, lease_until));
    batch.extend(lease::release_due(now));
    batch.extend(TAKE.iter().map(|sql| params.bind(sql)));
    let [put_aside, _, _, _, _, _, _, leased, ready_agents, cancelled, next_delivery] = cx.store().write(batch).await?;
    crate::outbox::wake_if_due(cx, next_delivery)?;
    if let Some(first_due) = put_aside.column::<Timestamp>()?.into_iter().min() {
        if first_due < Timestamp::NEVER {
            cx.bell().tick_at(first_due);
        }
        // Others may be ready behind those.
        cx.bell().ring(&Topic::Work);
    }

    let mut runs = Vec::new();
    for Leased { id, attempt, agent, channel, audience, source } in leased.all()? {
        let (token, input) = (run_token(cx, &id, attempt), source.small_input(cx).await);
        runs.push(Assignment { id, attempt, agent, channel_id: channel, token, input, audience });
    }
    if !runs.is_empty() {
        cx.bell().tick_at(lease_until);
    }
    let (own, others): (Vec<AgentStatus>, _) =
        ready_agents.all::<AgentStatus>()?.into_iter().partition(|agent| claim.agents.contains_key(&agent.name));
    Ok(Claimed {
        runs,
        other_agents: others.into_iter().map(|agent| agent.name).collect(),
        held: own.into_iter().map(AgentStatus::explained).filter_map(|agent| Some((agent.name, agent.held?))).collect(),
        cancelled: cancelled.column()?,
        bell_socket: cx.host().bell == BellKind::Socket,
        needs_ticks: cx.host().bell == BellKind::Absent,
    })
}

/// Whether a claim by the waiting runner would find or change anything.
pub async fn has_news(cx: &Context, wait: &Wait) -> Result<bool, StoreError> {
    let params = params!(
        ignored = wait.ignored_agents,
        caps = wait.caps,
        running = wait.running,
        runner = wait.runner,
        own_agents = wait.own_agents
    );
    // D1 bills each row, so the running runs are read only once unless one is cancelled or its lease is over.
    let news = params.and(agents::clock(cx.now())).bind(&format!(
        "{READY_AGENTS} SELECT 1 AS news WHERE EXISTS (
             SELECT 1 FROM runs INDEXED BY runs_running WHERE state = 'running' AND (cancelled_at OR lease_until <= :now)
             UNION ALL
             SELECT 1 FROM runs INDEXED BY runs_delayed WHERE not_before <= :now
         ) AND (({}) <= :now OR EXISTS ({CANCELLED}) OR EXISTS ({})) OR EXISTS (
             SELECT 1 FROM ready_agents
             WHERE name NOT IN (SELECT value FROM json_each(:ignored)) AND {} > 0 AND EXISTS (
                 SELECT 1 FROM runs INDEXED BY runs_ready
                 WHERE state = 'ready' AND agent = name AND ready_at >= 0 AND not_before IS NULL
             )
         )",
        lease::NEXT_DUE,
        absence::ABANDONED,
        agents::allowance("name")
    ));
    Ok(!cx.store().read(news).await?.is_empty())
}
