//! What each reader has not marked yet.
//!
//! The store keeps the stretches that are unread, and nothing for a message that is read, so no
//! query grows with those. A stretch is dropped once it is empty; the last one never ends.

use std::collections::BTreeSet;

use axum::Json;
use hookwake_access::Reach;
use hookwake_core::extract::{JsonBody, Origin, QueryParams};
use hookwake_core::ids::MessageId;
use hookwake_core::message::Source;
use hookwake_core::sql::Statement;
use hookwake_core::{ApiError, Context, Timestamp, limits};
use hookwake_store::HasStore;
use hookwake_store::messages::IS_DATED_SINCE;
use hookwake_store::params;
use hookwake_store::sql::Params;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use crate::IN_INBOX;
use crate::envelope::Extent;
use crate::page::{Page, Paging};
use crate::reader::{AgentId, Reader};

/// The largest integer that D1 carries exactly.
pub(crate) const FOR_EVER: i64 = (1 << 53) - 1;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Filter {
    #[param(inline)]
    source: Option<Source>,
    channel_id: Option<String>,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct Marks {
    message_ids: BTreeSet<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Marked {
    /// How many different ids were given, known or not.
    marked_count: usize,
}

/// List unread messages
///
/// Oldest first. A run's token lists only its own channel.
#[utoipa::path(get, path = "/messages/unread", operation_id = "list_unread", params(AgentId, Paging, Filter),
    responses((status = 200, body = Page)))]
pub(crate) async fn list(
    reader: Reader,
    cx: Context,
    origin: Origin,
    QueryParams(paging): QueryParams<Paging>,
    QueryParams(filter): QueryParams<Filter>,
) -> Result<Json<Page>, ApiError> {
    let since = paging.since()?;
    let channel = filter.channel_id.filter(|channel| !channel.is_empty()).map(crate::channel_in_query);
    let channel = channel.or_else(|| reader.reach.channel().map(ToString::to_string));
    let sources = filter.source.map_or(Source::ALL.into(), |source| vec![source]);
    let (scopes, within) = match &channel {
        Some(channel) => {
            reader.reach.check(channel).map(|()| (json!([format!("#{channel}")]), in_channel("wanted.value")))?
        }
        None => (json!(sources), in_source("wanted.value")),
    };
    let within = format!("{within} AND +source = coalesce(:source, source) AND {IS_DATED_SINCE}");
    let of_scope = "reader = :reader AND scope = wanted.value";
    let oldest_of_each = |choice: String| {
        format!(
            "SELECT found.seq FROM json_each(:scopes) AS wanted CROSS JOIN messages AS found
             WHERE found.seq IN ({choice} LIMIT :limit)"
        )
    };
    let in_stretches = oldest_of_each(format!(
        "SELECT seq FROM unread CROSS JOIN {within} AND {of_scope} AND last_seq >= :from
         AND seq BETWEEN max(first_seq, :from) AND last_seq ORDER BY last_seq, seq"
    ));
    let never_marked = oldest_of_each(format!(
        "SELECT seq FROM {within} AND seq >= coalesce((SELECT {FOR_EVER} FROM unread WHERE {of_scope}), :from)
         ORDER BY seq"
    ));
    let unread = format!("{in_stretches} UNION ALL {never_marked} ORDER BY 1 LIMIT :limit");
    let params = params!(
        reader = reader.name,
        scopes = scopes,
        source = filter.source,
        now = cx.now(),
        since = since.map_or(0, Timestamp::millis),
        from = since.map_or(0, |since| since.millis() + 1),
        limit = paging.limit()?,
    );
    let rows = cx.store().read(params.bind(&Extent::LISTED.select(&unread))).await?;
    Ok(Json(Page::of(Extent::LISTED.envelopes(&cx, &origin, rows).await?, since)))
}

/// Mark messages read
///
/// For this agent alone. Unknown ids are counted and skipped; a run's token is refused any outside its channel.
#[utoipa::path(post, path = "/messages/mark_read", params(AgentId), request_body = Marks,
    responses((status = 200, body = Marked)))]
pub(crate) async fn mark_read(
    reader: Reader,
    cx: Context,
    marks: Result<JsonBody<Marks, { limits::MIB }>, ApiError>,
) -> Result<Json<Marked>, ApiError> {
    let JsonBody(Marks { message_ids }) = marks.map_err(ApiError::unprocessable)?;
    let ids: Vec<MessageId> = message_ids.iter().filter_map(|id| id.parse().ok()).collect();
    let params = params!(reader = reader.name, ids = ids, channel = reader.reach.channel());
    if let Some(own) = reader.reach.channel() {
        reader.reach.confirm(&cx).await?;
        let count = "SELECT count(*) FROM json_each(:ids) CROSS JOIN messages ON messages.id = value
                     WHERE channel = :channel AND disposition = 'accepted'";
        if cx.store().read(params.bind(count)).await?.value()? != Some(message_ids.len()) {
            return Err(Reach::refusal(own));
        }
    }
    if !ids.is_empty() {
        let [] = cx.store().write(cut_out(&params).into()).await?;
    }
    Ok(Json(Marked { marked_count: message_ids.len() }))
}

/// SQL, after `FROM`, for the inbox's messages in a source's scope.
fn in_source(scope: &str) -> String {
    format!("messages INDEXED BY messages_inbox WHERE {IN_INBOX} AND source = {scope}")
}

/// The same for a channel's scope.
pub(crate) fn in_channel(scope: &str) -> String {
    format!("messages INDEXED BY messages_by_channel WHERE {IN_INBOX} AND channel = substr({scope}, 2)")
}

/// SQL that is true of a stretch that is not empty.
pub(crate) fn holds_a_message() -> String {
    format!(
        "CASE WHEN scope LIKE '#%' THEN EXISTS (SELECT 1 FROM {} AND seq BETWEEN first_seq AND last_seq)
         ELSE EXISTS (SELECT 1 FROM {} AND seq BETWEEN first_seq AND last_seq) END",
        in_channel("scope"),
        in_source("scope")
    )
}

/// Takes the messages `:ids` out of the stretches of `:reader`. To repeat it changes nothing.
fn cut_out(params: &Params) -> [Statement; 3] {
    let marked = format!(
        "WITH marked AS MATERIALIZED (
             SELECT seq, CASE WHEN by_source THEN source ELSE '#' || channel END AS scope
             FROM json_each(:ids) CROSS JOIN messages ON messages.id = value
             CROSS JOIN (SELECT 1 AS by_source UNION ALL SELECT 0)
             WHERE {IN_INBOX}
         )"
    );
    let next_end =
        "(SELECT min(last_seq) FROM unread WHERE reader = :reader AND scope = marked.scope AND last_seq >= marked.seq)";
    let holds_a_message = holds_a_message();
    [
        format!("{marked} INSERT OR IGNORE INTO unread SELECT DISTINCT :reader, scope, {FOR_EVER}, 0 FROM marked"),
        // What lies before each mark becomes a stretch of its own, and the old one starts after its last mark.
        format!(
            "{marked}, hits AS MATERIALIZED (
                 SELECT marked.scope, seq, first_seq, last_seq FROM marked CROSS JOIN unread
                 WHERE reader = :reader AND unread.scope = marked.scope AND last_seq = {next_end} AND first_seq <= seq
             ), before AS (
                 SELECT scope, seq - 1 AS last_seq,
                        coalesce(lag(seq) OVER (PARTITION BY scope, last_seq ORDER BY seq) + 1, first_seq) AS first_seq
                 FROM hits
             )
             INSERT INTO unread (reader, scope, last_seq, first_seq)
             SELECT :reader, scope, last_seq, first_seq FROM before WHERE {holds_a_message}
             UNION ALL
             SELECT :reader, scope, last_seq, max(seq) + 1 FROM hits WHERE 1 GROUP BY scope, last_seq
             ON CONFLICT DO UPDATE SET first_seq = excluded.first_seq"
        ),
        format!(
            "{marked} DELETE FROM unread
             WHERE (reader, scope, last_seq) IN (SELECT :reader, scope, {next_end} FROM marked)
               AND +last_seq < {FOR_EVER} AND NOT {holds_a_message}"
        ),
    ]
    .map(|sql| params.bind(&sql))
}
