//! A run's requests to use a tool. Each covers one attempt and one exact input, and silence denies it.

use std::str::FromStr;
use std::time::Duration;

use crate::HasStore;
use crate::keys::RUN_KEY;
use crate::outbox::ChatJob;
use crate::{Settings, params};
use hookwake_core::ids::{AgentName, ApprovalId, ChannelId, InvalidId, MessageId, RunId};
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::text::{head, visible};
use hookwake_core::{ApiError, Context, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::lease;
use super::protocol::{Ask, Decision, LONGEST_ASK_SECONDS, Verdict};

/// SQL that is true of a run whose present attempt waits for an answer.
pub const IS_WAITING: &str = "EXISTS (
    SELECT 1 FROM approvals
    WHERE approvals.run = runs.key AND approvals.attempt = runs.attempt AND decision IS NULL AND deadline > :now
)";

/// SQL that is true of a run whose lease is stretched for a request that had its answer by `:now`,
/// unless `:requests_over` shows that its runner still counts on that.
pub const STRETCH_IS_OVER: &str = "EXISTS (
    SELECT 1 FROM approvals
    WHERE approvals.run = runs.key AND approvals.attempt = runs.attempt AND deadline + lease_ms = lease_until
      AND decision IS NOT NULL AND coalesce(decided_at, asked_at) <= :now
      AND coalesce(:requests_over >= (
          SELECT count(*) FROM approvals AS asked WHERE asked.run = runs.key AND asked.attempt = runs.attempt
      ), 1)
)";

/// SQL for the end of a run's lease, or for one lease from `:now` if that is sooner and a request has stretched it.
pub const UNSTRETCHED_LEASE: &str = "coalesce((
    SELECT min(deadline, :now) + lease_ms FROM approvals
    WHERE approvals.run = runs.key AND approvals.attempt = runs.attempt AND deadline + lease_ms = lease_until
), lease_until)";

const IS_ASKERS: &str = "runs.state = 'running' AND runs.attempt = approvals.attempt AND cancelled_at IS NULL";

fn select(which: &str) -> String {
    format!(
        "SELECT approvals.id, runs.id AS run, agent, channel, tool, input, asked_at, deadline, decided_at, decided_by,
                coalesce(decision, CASE WHEN deadline <= :now THEN 'expired' WHEN {IS_ASKERS} THEN 'pending' ELSE 'withdrawn' END) AS state
         FROM approvals JOIN runs ON key = approvals.run WHERE {which} ORDER BY asked_at"
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ApprovalState)]
pub enum State {
    Pending,
    Approved,
    Denied,
    /// Nobody answered in time, which denies it.
    Expired,
    /// The attempt that asked is over.
    Withdrawn,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all(serialize = "camelCase"))]
#[schema(rename_all = "camelCase")]
pub struct Approval {
    pub id: ApprovalId,
    pub run: RunId,
    pub agent: AgentName,
    #[serde(rename(serialize = "channelId"))]
    #[schema(rename = "channelId")]
    pub channel: ChannelId,
    pub tool: String,
    /// Exactly what the tool is given.
    #[serde(deserialize_with = "crate::sql::json_column")]
    #[schema(value_type = Object)]
    pub input: Box<RawValue>,
    pub state: State,
    #[serde(serialize_with = "Timestamp::rfc3339")]
    pub asked_at: Timestamp,
    #[serde(serialize_with = "Timestamp::rfc3339")]
    pub deadline: Timestamp,
    #[serde(serialize_with = "Timestamp::optional_rfc3339")]
    pub decided_at: Option<Timestamp>,
    pub decided_by: Option<String>,
}

impl Approval {
    /// As it is posted. The input comes last, so that nothing in it can pass for our words.
    pub fn question(&self, now: Timestamp) -> String {
        let Self { id, agent, tool, .. } = self;
        let minutes = now.until(self.deadline).as_secs().div_ceil(60);
        // No platform may take a part of it for markup, and hide that.
        let input = visible(self.input.get()).replace('`', "\\u0060");
        format!(
            "The agent {agent} asks to use {tool}. Reply `approve {id}` or `deny {id}` within {minutes} min. \
             Its exact input:\n```\n{input}\n```"
        )
    }
}

/// What an approver names: a request, or a run that has made only one.
pub enum Asked {
    Request(ApprovalId),
    Run(RunId),
}

impl FromStr for Asked {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        text.parse().map(Self::Run).or_else(|_| text.to_lowercase().parse().map(Self::Request))
    }
}

pub async fn find(cx: &Context, id: &ApprovalId) -> Result<Option<Approval>, StoreError> {
    cx.store().read(params!(id = id, now = cx.now()).bind(&select("approvals.id = :id"))).await?.first()
}

pub async fn pending(cx: &Context) -> Result<Vec<Approval>, StoreError> {
    let open = format!(
        "approvals.run IN (SELECT key FROM runs INDEXED BY runs_running WHERE state = 'running')
         AND decision IS NULL AND deadline > :now AND {IS_ASKERS}"
    );
    cx.store().read(params!(now = cx.now()).bind(&select(&open))).await?.all()
}

pub async fn of_message(cx: &Context, message: &MessageId) -> Result<Vec<Approval>, StoreError> {
    let first = "(SELECT seq * 64 FROM messages WHERE id = :message)";
    let all = select(&format!("approvals.run BETWEEN {first} AND {first} + 63"));
    cx.store().read(params!(message = message, now = cx.now()).bind(&all)).await?.all()
}

/// Stores a request, and leases its run until the deadline and one lease more.
pub async fn ask(cx: &Context, run: &RunId, ask: &Ask) -> Result<Verdict, ApiError> {
    let ((message, slot), now, settings) = (run.parts(), cx.now(), Settings::get(cx).await?);
    let has_approver = !settings.approvers.is_empty();
    let deadline = now + Duration::from_secs(ask.seconds.min(LONGEST_ASK_SECONDS).into());
    let params = params!(
        id = ask.id,
        message = message,
        slot = slot,
        attempt = ask.attempt,
        tool = visible(head(&ask.tool, 200)),
        input = ask.input.get(),
        deadline = deadline,
        lease_ms = ask.lease_seconds.duration().as_millis(),
        decision = (!has_approver).then_some(Decision::Denied),
        now = now,
    );
    let mut batch = vec![
        params.bind(&format!(
            "INSERT OR IGNORE INTO approvals (id, run, attempt, tool, asked_at, deadline, lease_ms, decision, input)
             SELECT :id, key, attempt, :tool, :now, :deadline, :lease_ms, :decision, :input
             FROM runs WHERE key = {RUN_KEY} AND {}",
            lease::IS_HELD
        )),
        params.bind(&format!(
            "UPDATE runs SET lease_until = (SELECT max(lease_until, deadline + lease_ms) FROM approvals WHERE approvals.id = :id)
             WHERE key = {RUN_KEY} AND {} RETURNING id",
            lease::IS_HELD
        )),
    ];
    let post = settings.approvals_to.map(|to| ChatJob::approval(to, &ask.id, &message, now, deadline));
    let is_posted = post.is_some();
    batch.splice(1..1, post);
    let [leased] = cx.store().write(batch).await?;
    if leased.is_empty() {
        return Err(lease::lost(run, ask.attempt));
    }
    if is_posted {
        cx.bell().tick_at(now);
    }
    let denial = Verdict { decision: Some(Decision::Denied), reason: Some("no approver is configured".to_owned()) };
    Ok(if has_approver { Verdict::default() } else { denial })
}

/// Waits for the answer. To hand out an approval is to say that the tool has been used.
pub async fn collect(cx: &Context, id: &ApprovalId, limit: Duration) -> Result<Verdict, ApiError> {
    let asked = find(cx, id).await?.ok_or_else(|| not_found(id.as_str()))?;
    let (message, slot) = asked.run.parts();
    let is_over = |found: &Option<Approval>| found.as_ref().is_none_or(|approval| approval.state != State::Pending);
    let limit = limit.min(cx.now().until(asked.deadline));
    let approval =
        cx.poll_until(&Topic::Answer(message.clone()), limit, || find(cx, id), is_over).await?.unwrap_or(asked);
    let lost = || ApiError::conflict("LEASE_LOST", format!("the attempt that asked {id} is over"));
    let (decision, reason) = match approval.state {
        State::Pending => return Ok(Verdict::default()),
        State::Withdrawn => return Err(lost()),
        State::Expired => (Decision::Denied, Some("nobody approved it in time")),
        State::Denied => (Decision::Denied, Some("an approver denied it")),
        State::Approved => {
            let held = lease::IS_HELD.replace(":attempt", "(SELECT attempt FROM approvals WHERE approvals.id = :id)");
            let act = format!("UPDATE runs SET has_acted = 1 WHERE key = {RUN_KEY} AND {held} RETURNING id");
            let [acted] = cx
                .store()
                .write(vec![params!(id = id, message = message, slot = slot, now = cx.now()).bind(&act)])
                .await?;
            acted.value::<RunId>()?.ok_or_else(lost)?;
            (Decision::Approved, None)
        }
    };
    Ok(Verdict { decision: Some(decision), reason: reason.map(str::to_owned) })
}

pub async fn decide_as_admin(cx: &Context, asked: &Asked, decision: Decision) -> Result<Approval, ApiError> {
    if !Settings::get(cx).await?.approvers.iter().any(|approver| approver == Settings::ADMIN_APPROVER) {
        return Err(ApiError::forbidden("the setting approvers does not list admin, so this answer does not count"));
    }
    decide(cx, asked, decision, Settings::ADMIN_APPROVER).await
}

/// The caller has checked that `approver` is one. The first answer stands.
pub async fn decide(cx: &Context, asked: &Asked, decision: Decision, approver: &str) -> Result<Approval, ApiError> {
    let id = match asked {
        Asked::Request(id) => id.clone(),
        Asked::Run(run) => only_request_of(cx, run).await?,
    };
    let params = params!(id = id, decision = decision, approver = approver, now = cx.now());
    let decide = format!(
        "UPDATE approvals SET decision = :decision, decided_at = :now, decided_by = :approver
         WHERE id = :id AND decision IS NULL AND deadline > :now
           AND EXISTS (SELECT 1 FROM runs WHERE key = approvals.run AND {IS_ASKERS})"
    );
    let [found] = cx.store().write(vec![params.bind(&decide), params.bind(&select("approvals.id = :id"))]).await?;
    let approval: Approval = found.first()?.ok_or_else(|| not_found(id.as_str()))?;
    let obstacle = match (approval.state, decision) {
        (State::Approved, Decision::Approved) | (State::Denied, Decision::Denied) => {
            tracing::info!(approval = %id, ?decision, approver, "request answered");
            cx.bell().ring(&Topic::Answer(approval.run.parts().0));
            return Ok(approval);
        }
        (State::Approved, _) => "it was approved already",
        (State::Denied, _) => "it was denied already",
        (State::Expired, _) => "its deadline has passed",
        (State::Pending | State::Withdrawn, _) => "the attempt that asked is over",
    };
    Err(ApiError::conflict("APPROVAL_CLOSED", format!("{id} takes no answer: {obstacle}")))
}

/// With several, the approver may have been looking at another.
async fn only_request_of(cx: &Context, run: &RunId) -> Result<ApprovalId, ApiError> {
    let all = of_message(cx, &run.parts().0).await?;
    let mut ids = all.into_iter().filter(|approval| approval.run == *run).map(|approval| approval.id);
    match (ids.next(), ids.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(not_found(run.as_str())),
        _ => Err(ApiError::conflict("APPROVAL_AMBIGUOUS", format!("{run} has asked more than once: name the request"))),
    }
}

fn not_found(id: &str) -> ApiError {
    ApiError::not_found("APPROVAL_NOT_FOUND", format!("there is no request for {id}"))
}
