//! The list of calls, each with how far it has come.

use hookwake_core::ids::{AgentName, ChannelId, ConnectorId, MessageId};
use hookwake_core::ports::StoreError;
use hookwake_core::{ApiError, Context, Timestamp};
use hookwake_ingress::refusals;
use hookwake_store::HasStore;
use hookwake_store::messages::{DATE, IS_DATED_SINCE};
use hookwake_store::params;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// How many messages one filtered page looks through.
const WINDOW: u32 = 1000;
/// How much of each message a search looks through.
const SEARCHED_CHARS: u32 = 32 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Refused,
    Skipped,
    Quarantined,
    /// It is in the inbox, and started no run.
    Stored,
    Waiting,
    Running,
    /// Its run waits for an approver.
    Asking,
    /// It is answered, and a delivery of the answer has failed or has to wait.
    Delivering,
    Answered,
    Failed,
    Cancelled,
    /// It is answered, and the answer's delivery was given up.
    Undelivered,
    Sent,
    Unsent,
}

impl Stage {
    pub const ALL: [Self; 14] = [
        Self::Refused,
        Self::Skipped,
        Self::Quarantined,
        Self::Stored,
        Self::Waiting,
        Self::Running,
        Self::Asking,
        Self::Delivering,
        Self::Answered,
        Self::Failed,
        Self::Cancelled,
        Self::Undelivered,
        Self::Sent,
        Self::Unsent,
    ];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Running | Self::Asking | Self::Delivering)
    }

    /// SQL that is true of every message at this stage from `:first` to `:last`, and of few others. It reads one row
    /// for each message, where working out the stage reads several.
    fn candidates(self) -> String {
        let with_a_run = |which: &str| {
            format!(
                "seq IN (SELECT key / 64 FROM runs WHERE key BETWEEN :first * 64 AND :last * 64 + 63
                         AND ({which} OR leader IS NOT NULL))"
            )
        };
        match self {
            Self::Refused => "0".to_owned(),
            Self::Skipped | Self::Quarantined | Self::Unsent => "disposition = :stage".to_owned(),
            Self::Sent => "direction = 'outbound'".to_owned(),
            Self::Waiting => with_a_run("finished_at IS NULL"),
            Self::Running | Self::Asking => with_a_run("state = 'running'"),
            Self::Failed => with_a_run("state = 'error'"),
            Self::Cancelled => with_a_run("state = 'cancelled'"),
            Self::Stored | Self::Delivering | Self::Answered | Self::Undelivered => "1".to_owned(),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all(serialize = "camelCase"))]
#[schema(rename_all = "camelCase")]
pub struct Call {
    /// A refused call is not stored, and has none.
    pub id: Option<MessageId>,
    #[serde(serialize_with = "Timestamp::rfc3339")]
    pub at: Timestamp,
    /// Its place in the list's order, which `before`, `since` and `newest` refer to. It is left out when that is `at`,
    /// as it always is unless the gateway's clock was once far ahead.
    #[serde(serialize_with = "Timestamp::optional_rfc3339", skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Timestamp>,
    pub connector: ConnectorId,
    pub channel_id: Option<ChannelId>,
    pub stage: Stage,
    /// Why it was refused, skipped or quarantined, or its run's error.
    pub reason: Option<String>,
    pub sender: Option<String>,
    /// The start of what it says.
    pub text: Option<String>,
    pub agent: Option<AgentName>,
    pub cost_usd: Option<f64>,
    #[serde(deserialize_with = "hookwake_store::sql::flag_column", skip_serializing_if = "std::ops::Not::not")]
    pub cost_is_estimate: bool,
    #[serde(serialize_with = "Timestamp::optional_rfc3339")]
    pub finished_at: Option<Timestamp>,
    pub replayed_as: Option<MessageId>,
}

#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Query {
    pub connector: Option<String>,
    #[param(value_type = Option<Stage>)]
    pub stage: Option<String>,
    /// Text in its first 32,768 characters, its headers, its sender, its channel or its id.
    pub search: Option<String>,
    /// The last page's `nextBefore`.
    pub before: Option<String>,
    /// Only calls after this time.
    pub since: Option<String>,
    /// Only these messages, with commas between.
    pub ids: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Calls {
    pub calls: Vec<Call>,
    /// There may be more before this time, also when a page is short: it looks through only 1,000.
    #[serde(serialize_with = "Timestamp::optional_rfc3339")]
    pub next_before: Option<Timestamp>,
    /// The time of the newest stored call, listed or not. As `since`, it asks for what has come after this page.
    #[serde(serialize_with = "Timestamp::optional_rfc3339")]
    pub newest: Option<Timestamp>,
}

/// SQL for the [`Call`] of each message that meets the condition `chosen`. Of several runs, the one that most needs
/// a look stands for all.
pub(crate) fn select(chosen: &str) -> String {
    format!(
        "SELECT messages.id, seq, {DATE} AS at, CASE WHEN dated_at IS NOT NULL THEN seq END AS cursor, connector,
                messages.channel AS channel_id, coalesce(sender_name, sender) AS sender,
                substr(coalesce(text, CASE WHEN body_storage != 'base64' THEN body END), 1, 200) AS text, replayed_as,
                run.agent, own.cost_usd, coalesce(own.cost_is_estimate, 0) AS cost_is_estimate,
                run.finished_at, CASE disposition WHEN 'hollowed' THEN 'its content was swept for room'
                    ELSE substr(coalesce(reason, run.error), 1, 300) END AS reason, CASE
                    WHEN disposition IN ('skipped', 'quarantined', 'unsent') THEN disposition
                    WHEN direction = 'outbound' THEN 'sent'
                    WHEN run.state IS NULL THEN 'stored'
                    WHEN run.state = 'running' AND EXISTS (
                        SELECT 1 FROM approvals
                        WHERE approvals.run = run.key AND approvals.attempt = run.attempt AND decision IS NULL AND deadline > :now
                    ) THEN 'asking'
                    WHEN run.state IN ('running', 'cancelled') THEN run.state
                    WHEN run.state = 'error' THEN 'failed'
                    WHEN run.state != 'complete' THEN 'waiting'
                    ELSE coalesce((
                        SELECT max(CASE WHEN deliveries.state = 'dead' THEN 'undelivered'
                                        WHEN deliveries.state IN ('parked', 'offered')
                                          OR deliveries.state = 'pending' AND deliveries.attempt > 0
                                          OR deliveries.state = 'sending' AND deliveries.attempt > 1 THEN 'delivering' END)
                        FROM deliveries INDEXED BY deliveries_by_id
                        WHERE deliveries.id BETWEEN 'dlv_' || substr(run.id, 5) AND 'dlv_' || substr(run.id, 5) || '~'
                    ), 'answered')
                END AS stage
         FROM messages
         LEFT JOIN runs AS own ON own.key = (
             SELECT key FROM runs WHERE key BETWEEN seq * 64 AND seq * 64 + 63
             ORDER BY state = 'running' DESC, finished_at IS NULL DESC, state = 'error' DESC, key LIMIT 1
         )
         LEFT JOIN runs AS run ON run.key = coalesce((SELECT key FROM runs WHERE key = own.leader), own.key)
         WHERE {chosen}"
    )
}

/// Newest first. An empty field of the query is one that is not set.
pub async fn calls(cx: &Context, query: &Query) -> Result<Calls, ApiError> {
    let given =
        |field: &Option<String>| field.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
    let time = |name, field| {
        let invalid = || ApiError::invalid_field(name, "it must be a time such as 2026-04-25T15:32:11Z");
        given(field).map(|text| Timestamp::parse(&text).ok_or_else(invalid)).transpose()
    };
    let (before, since) = (time("before", &query.before)?, time("since", &query.since)?);
    let stage = given(&query.stage).map(|name| {
        let known = Stage::ALL.into_iter().find(|stage| stage.name().eq_ignore_ascii_case(&name));
        known.ok_or_else(|| {
            ApiError::invalid_field("stage", format!("it is one of: {}", Stage::ALL.map(Stage::name).join(", ")))
        })
    });
    let (stage, connector, search) = (stage.transpose()?, given(&query.connector), given(&query.search));
    let (limit, ids) = (query.limit.unwrap_or(50).clamp(1, 200), given(&query.ids));
    let ids = ids.as_deref().map(|ids| Vec::from_iter(ids.split(',').take(200)));
    let is_filtered = stage.is_some() || connector.is_some() || search.is_some();
    let window = Window::find(cx, before, since, (is_filtered && ids.is_none()).then_some(WINDOW)).await?;
    let params = params!(
        first = window.oldest.map_or(since.map_or(0, Timestamp::millis) + 1, Timestamp::millis),
        last = window
            .newest
            .map_or(0, Timestamp::millis)
            .min(before.map_or(i64::MAX, |before| before.millis().saturating_sub(1))),
        since = since.map_or(0, Timestamp::millis),
        limit = limit,
        connector = connector,
        stage = stage,
        search = search,
        ids = ids,
        now = cx.now(),
    );
    let among = match ids {
        Some(_) => "messages.id IN (SELECT value FROM json_each(:ids))".to_owned(),
        None => format!(
            "seq BETWEEN :first AND :last AND {IS_DATED_SINCE} AND {}",
            stage.map_or("1".to_owned(), Stage::candidates)
        ),
    };
    let matching = format!(
        "{among} AND connector = coalesce(:connector, connector) AND (
             :search IS NULL OR instr(lower(
                 messages.id || ' ' || messages.channel || ' ' || coalesce(sender, '') || ' ' || coalesce(sender_name, '')
                 || ' ' || coalesce(messages.reason, '') || ' ' || headers
                 || ' ' || substr(coalesce(messages.text, ''), 1, {SEARCHED_CHARS}) || ' ' || substr(coalesce(body, ''), 1, {SEARCHED_CHARS})
             ), lower(:search))
         )"
    );
    let page = format!(
        "SELECT * FROM ({}) WHERE :stage IS NULL OR stage = :stage ORDER BY seq DESC LIMIT :limit",
        select(&matching)
    );
    let mut calls: Vec<Call> = cx.store().read(params.bind(&page)).await?.all()?;
    let (next_before, oldest_date) = match calls.last().filter(|_| calls.len() == limit as usize) {
        Some(last) => (last.cursor.or(Some(last.at)), Some(last.at)),
        None => (window.oldest, window.oldest_date),
    };

    if ids.is_none() && stage.is_none_or(|stage| stage == Stage::Refused) {
        let is_wanted = |call: &Call| {
            let says = |search: &String| {
                call.reason.iter().any(|reason| reason.to_lowercase().contains(&search.to_lowercase()))
            };
            Some(call.at) >= oldest_date
                && call.at > window.since_date
                && call.at < window.before_date
                && connector.as_ref().is_none_or(|connector| connector == call.connector.as_str())
                && search.as_ref().is_none_or(says)
        };
        for refusal in refused(cx).await?.into_iter().filter(is_wanted) {
            let place = calls.iter().position(|call| call.at < refusal.at).unwrap_or(calls.len());
            calls.insert(place, refusal);
        }
    }
    Ok(Calls { calls, next_before, newest: window.newest })
}

/// The messages that one page looks through.
#[derive(Deserialize)]
struct Window {
    /// Set if the window ends before the history does.
    oldest: Option<Timestamp>,
    /// Of all that are stored.
    newest: Option<Timestamp>,
    /// The window's bounds as dates, since a refusal has no place in the sequence.
    oldest_date: Option<Timestamp>,
    before_date: Timestamp,
    since_date: Timestamp,
}

impl Window {
    async fn find(
        cx: &Context,
        before: Option<Timestamp>,
        since: Option<Timestamp>,
        size: Option<u32>,
    ) -> Result<Self, StoreError> {
        let params = params!(
            before = before.unwrap_or(Timestamp::NEVER),
            since = since.map_or(0, Timestamp::millis),
            skipped = size.map(|size| size - 1),
        );
        let bounds = params.bind(
            "WITH bound AS MATERIALIZED (
                 SELECT CASE WHEN :skipped IS NOT NULL THEN (
                     SELECT seq FROM messages WHERE seq < :before AND seq > :since ORDER BY seq DESC LIMIT 1 OFFSET :skipped
                 ) END AS oldest
             )
             SELECT oldest, (SELECT max(seq) FROM messages) AS newest,
                    coalesce((SELECT dated_at FROM messages WHERE seq = oldest), oldest) AS oldest_date,
                    coalesce((SELECT dated_at FROM messages WHERE seq = :before), :before) AS before_date,
                    coalesce((SELECT dated_at FROM messages WHERE seq = :since), :since) AS since_date
             FROM bound",
        );
        cx.store().read(bounds).await?.first()?.ok_or_else(|| StoreError::failed("a page's bounds are missing"))
    }
}

async fn refused(cx: &Context) -> Result<Vec<Call>, StoreError> {
    let call = |refusals::Refusal { at, connector, status, reason }| Call {
        id: None,
        at,
        cursor: None,
        connector,
        channel_id: None,
        stage: Stage::Refused,
        reason: Some(format!("{status}: {reason}")),
        sender: None,
        text: None,
        agent: None,
        cost_usd: None,
        cost_is_estimate: false,
        finished_at: None,
        replayed_as: None,
    };
    Ok(refusals::list(cx).await?.into_iter().map(call).collect())
}
