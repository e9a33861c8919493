//! `/runner/v1/bridges/{id}`: the one runner that holds a bridge hands in its messages and collects its posts.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use hookwake_access::{Reach, Runner};
use hookwake_attachments::{File, MOST_A_MESSAGE, Naming};
use hookwake_chats::bridge::{Collect, Collected, Hold, HoldStatus, Screened, Submission, Task, TaskReport};
use hookwake_connectors::Connector;
use hookwake_connectors::adapters::chat::ChatConnector;
use hookwake_core::event::{CallHead, Event};
use hookwake_core::extract::{InboxOrigin, JsonBody, PathId, QueryParams};
use hookwake_core::ids::{AttachmentId, ConnectorId};
use hookwake_core::ports::Topic;
use hookwake_core::text::head;
use hookwake_core::{ApiError, BellKind, Context, limits};
use hookwake_delivery::{ChatAction, Delivery, offer};
use hookwake_messages::allowlist;
use hookwake_runs::protocol::{Wait, Waited};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::carry::{self, Carrier, Conclusion};
use super::state::State;
use crate::accept::{Arrival, Stored};
use crate::plan::Gate;

const MESSAGE_BYTES: usize = 2 * limits::MIB;
const LONGEST_HOLD: u32 = 5 * 3600;
/// For a post that has no deadline of its own. It is well inside its lease.
const TIME_TO_BEGIN: Duration = Duration::from_secs(20);
const IS_HOLDER: &str = "EXISTS (SELECT 1 FROM connector_states WHERE id = :connector AND holder = :holder)";

#[derive(utoipa::OpenApi)]
#[openapi(paths(hold, screen, upload, submit, wait, collect, download, report))]
pub struct BridgeApi;

pub(crate) fn router() -> Router {
    Router::new()
        .route("/runner/v1/bridges/{id}/hold", post(hold))
        .route("/runner/v1/bridges/{id}/screen", post(screen))
        .route("/runner/v1/bridges/{id}/attachments", post(upload))
        .route("/runner/v1/bridges/{id}/messages", post(submit))
        .route("/runner/v1/bridges/{id}/wait", post(wait))
        .route("/runner/v1/bridges/{id}/collect", post(collect))
        .route("/runner/v1/bridges/{id}/attachments/{attachment}", get(download))
        .route("/runner/v1/bridges/{id}/report", post(report))
}

async fn open(cx: &Context, id: &ConnectorId) -> Result<Box<ChatConnector>, ApiError> {
    match hookwake_connectors::try_open(cx, id, None).await? {
        Some(Connector::Chat(door)) if door.link.is_none() => Ok(door),
        _ => Err(ApiError::not_found(
            "CONNECTOR_NOT_FOUND",
            format!("there is no open Discord or iMessage connector {id}"),
        )),
    }
}

fn not_held() -> ApiError {
    ApiError::conflict("BRIDGE_NOT_HELD", "another runner has taken the bridge")
}

fn parse(id: &ConnectorId, message: &RawValue) -> Result<(Event, Bytes), ApiError> {
    let headers = [("content-type".to_owned(), "application/json".to_owned())].into_iter().collect();
    let head = CallHead { connector: id.clone(), method: "POST".to_owned(), headers, query: [].into_iter().collect() };
    let body = Bytes::from(message.get().to_owned());
    Ok((Event::parse(head, &body)?, body))
}

/// Take a bridge, keep it, or let it go
#[utoipa::path(post, path = "/runner/v1/bridges/{id}/hold", params(("id" = ConnectorId, Path)), request_body = Hold,
    responses((status = 200, body = HoldStatus)))]
async fn hold(
    _: Runner,
    cx: Context,
    PathId(id): PathId<ConnectorId>,
    JsonBody(hold): JsonBody<Hold>,
) -> Result<Json<HoldStatus>, ApiError> {
    let source = open(&cx, &id).await?.source;
    if source != hold.adapter {
        return Err(ApiError::invalid_field("adapter", format!("that of the connector {id} is {}", source.name())));
    }
    let params = params!(
        id = id,
        holder = hold.holder,
        runner = head(&hold.runner, 128),
        problem = hold.problem.as_deref().map(|problem| head(problem, limits::KIB)),
        until = cx.now() + Duration::from_secs(hold.seconds.min(LONGEST_HOLD).into()),
        now = cx.now(),
    );
    let cursors = "SELECT json_group_object(name, position) FROM bridge_cursors WHERE connector = :id";
    let batch = [
        "INSERT INTO connector_states (id, holder, runner, held_until, problem) VALUES (:id, :holder, :runner, :until, :problem)
         ON CONFLICT DO UPDATE SET holder = :holder, runner = :runner, held_until = :until, problem = :problem
         WHERE holder = :holder OR coalesce(held_until, 0) <= :now",
        "SELECT runner FROM connector_states WHERE id = :id AND holder != :holder",
        if hold.wants_cursors { cursors } else { "SELECT '{}' AS cursors" },
    ];
    let [other, cursors] = cx.store().write(batch.map(|sql| params.bind(sql)).into()).await?;
    Ok(Json(HoldStatus {
        other_runner: other.value()?,
        cursors: serde_json::from_str(&cursors.value::<String>()?.unwrap_or_default()).map_err(ApiError::internal)?,
        bell_socket: cx.host().bell == BellKind::Socket,
    }))
}

/// Ask whether a message would be accepted
#[utoipa::path(post, path = "/runner/v1/bridges/{id}/screen", params(("id" = ConnectorId, Path)), request_body = Object,
    responses((status = 200, body = Screened)))]
async fn screen(
    _: Runner,
    cx: Context,
    PathId(id): PathId<ConnectorId>,
    JsonBody(message): JsonBody<Box<RawValue>, MESSAGE_BYTES>,
) -> Result<Json<Screened>, ApiError> {
    let door = open(&cx, &id).await?;
    let is_wanted = match super::hear(&door, &cx, &parse(&id, &message)?.0).await? {
        Ok(heard) => allowlist::has(&cx, door.source, &heard.sender, heard.alias.as_deref()).await?,
        Err(_) => false,
    };
    Ok(Json(Screened { is_wanted }))
}

/// Upload a message's file
#[utoipa::path(post, path = "/runner/v1/bridges/{id}/attachments", operation_id = "upload_for_bridge",
    params(("id" = ConnectorId, Path), Naming), request_body(content(("*/*"))), responses((status = 200, body = File)))]
async fn upload(
    _: Runner,
    cx: Context,
    PathId(id): PathId<ConnectorId>,
    QueryParams(naming): QueryParams<Naming>,
    headers: HeaderMap,
    stream: Body,
) -> Result<Json<File>, ApiError> {
    open(&cx, &id).await?;
    hookwake_attachments::receive(&cx, &Reach::Everything, naming, &headers, stream).await.map(Json)
}

/// Hand in a message, and move a cursor
#[utoipa::path(post, path = "/runner/v1/bridges/{id}/messages", params(("id" = ConnectorId, Path)),
    request_body = Submission, responses((status = 200, body = Object)))]
async fn submit(
    _: Runner,
    cx: Context,
    PathId(id): PathId<ConnectorId>,
    origin: InboxOrigin,
    JsonBody(submission): JsonBody<Submission, MESSAGE_BYTES>,
) -> Result<Json<Value>, ApiError> {
    let Submission { holder, cursor, position, message, mut attachments } = submission;
    let door = open(&cx, &id).await?;
    let params = params!(connector = id, holder = holder, name = head(&cursor, 256), position = position);
    let move_cursor = params.bind(&match position {
        Some(_) => {
            format!("INSERT OR REPLACE INTO bridge_cursors SELECT :connector, :name, :position WHERE {IS_HOLDER}")
        }
        None => format!("DELETE FROM bridge_cursors WHERE connector = :connector AND name = :name AND {IS_HOLDER}"),
    });
    let is_stored = match message {
        None => {
            let holds = params.bind(&format!("SELECT 1 AS holds WHERE {IS_HOLDER}"));
            let [holds] = cx.store().write(vec![move_cursor, holds]).await?;
            !holds.is_empty()
        }
        Some(message) => {
            attachments.truncate(MOST_A_MESSAGE);
            let files = hookwake_attachments::files(&cx, &Reach::Everything, &attachments).await?;
            let (event, body) = parse(&id, &message)?;
            let heard = super::take(&door, &cx, &event).await?;
            let (arrival, mut plan) = super::plan(&door, Arrival::new(&cx, event, body), heard, files);
            plan.note_origin(&origin);
            plan.gate = Some(Gate {
                condition: IS_HOLDER.to_owned(),
                params: params!(holder = holder, rate_key = ()),
                then: vec![move_cursor],
            });
            !matches!(arrival.accept(&cx, plan).await?, Stored::Barred)
        }
    };
    is_stored.then(|| Json(json!({}))).ok_or_else(not_held)
}

/// Wait until there is something to collect
#[utoipa::path(post, path = "/runner/v1/bridges/{id}/wait", operation_id = "wait_for_posts",
    params(("id" = ConnectorId, Path)), request_body = Wait, responses((status = 200, body = Waited)))]
async fn wait(
    _: Runner,
    cx: Context,
    PathId(id): PathId<ConnectorId>,
    JsonBody(wait): JsonBody<Wait>,
) -> Result<Json<Waited>, ApiError> {
    let limit = Duration::from_secs(wait.seconds.into());
    let ready = cx.poll_until(&Topic::Work, limit, || offer::is_waiting(&cx, &id), |ready| *ready).await?;
    Ok(Json(Waited { ready }))
}

/// Collect what is to be posted
#[utoipa::path(post, path = "/runner/v1/bridges/{id}/collect", operation_id = "collect_posts",
    params(("id" = ConnectorId, Path)), request_body = Collect, responses((status = 200, body = Collected)))]
async fn collect(
    _: Runner,
    cx: Context,
    PathId(id): PathId<ConnectorId>,
    JsonBody(Collect { holder }): JsonBody<Collect>,
) -> Result<Json<Collected>, ApiError> {
    let (door, state) = (open(&cx, &id).await?, State::of(&cx, &id).await?);
    if state.holder != Some(holder) {
        return Err(not_held());
    }
    let mut tasks = Vec::new();
    for delivery in &offer::collect(&cx, &id).await? {
        let conclusion = match task(&cx, &door, &state, delivery).await {
            Ok(task) => {
                tasks.push(task);
                continue;
            }
            Err(conclusion) => conclusion,
        };
        // The others are leased by now, and must reach the bridge whatever becomes of this one.
        if let Err(error) = carry::conclude(&cx, delivery, conclusion).await {
            tracing::error!(delivery = %delivery.id, %error, "an attempt is lost");
        }
    }
    Ok(Json(Collected { tasks }))
}

/// What the bridge is to do for a delivery, or how the attempt ends without it.
async fn task(cx: &Context, door: &ChatConnector, state: &State, delivery: &Delivery) -> Result<Task, Conclusion> {
    let job = delivery.job.as_ref().ok_or_else(carry::unreadable)?;
    let carrier = Carrier { cx, door, state, delivery, job };
    if let Some(outcome) = carrier.obstacle() {
        return Err(outcome.into());
    }
    let post = carrier.part().await.map_err(|error| delivery.own_fault(error, cx.now()))?.map(|part| part.post);
    if post.is_none() && !matches!(job.action, ChatAction::Typing) {
        return Err(carrier.judge(None, Err(carry::gone())));
    }
    let within = delivery.deadline().map_or(TIME_TO_BEGIN, |deadline| cx.now().until(deadline));
    Ok(Task {
        delivery: delivery.id.clone(),
        attempt: delivery.attempt,
        part: delivery.progress,
        within_ms: within.as_millis().try_into().unwrap_or(u64::MAX),
        address: job.to.address().to_owned(),
        post,
    })
}

/// Fetch a file of a post that was collected
#[utoipa::path(get, path = "/runner/v1/bridges/{id}/attachments/{attachment}",
    params(("id" = ConnectorId, Path), ("attachment" = AttachmentId, Path)), responses((status = 200, content(("*/*")))))]
async fn download(
    _: Runner,
    cx: Context,
    path: Result<Path<(ConnectorId, AttachmentId)>, PathRejection>,
) -> Result<Response, ApiError> {
    let Path((id, attachment)) = path.map_err(ApiError::invalid)?;
    let is_collected = params!(connector = id, attachment = attachment).bind(&format!(
        "SELECT 1 AS found FROM messages, json_each(attachments) AS file
         WHERE messages.id IN ({}) AND file.value ->> 'id' = :attachment",
        offer::collected_messages()
    ));
    if cx.store().read(is_collected).await?.is_empty() {
        return Err(ApiError::not_found("MESSAGE_NOT_FOUND", "no post that this bridge has collected has that file"));
    }
    hookwake_attachments::serve(cx, &Reach::Everything, attachment).await
}

/// Report how a post went
///
/// A report that comes twice, or too late, changes nothing.
#[utoipa::path(post, path = "/runner/v1/bridges/{id}/report", operation_id = "report_post",
    params(("id" = ConnectorId, Path)), request_body = TaskReport, responses((status = 200, body = Object)))]
async fn report(
    _: Runner,
    cx: Context,
    PathId(id): PathId<ConnectorId>,
    JsonBody(TaskReport { delivery, attempt, done, fault }): JsonBody<TaskReport>,
) -> Result<Json<Value>, ApiError> {
    let (door, state) = (open(&cx, &id).await?, State::of(&cx, &id).await?);
    if let Some(delivery) = &offer::collected(&cx, &id, &delivery, attempt).await?
        && let Some(job) = &delivery.job
    {
        let carrier = Carrier { cx: &cx, door: &door, state: &state, delivery, job };
        carry::conclude(&cx, delivery, carrier.judge(carrier.part().await?, fault.map_or(Ok(done), Err))).await?;
    }
    Ok(Json(json!({})))
}
