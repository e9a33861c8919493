//! What the buttons do.
//!
//! A form can be posted twice, or from a page that is out of date. So each action either changes nothing when it is
//! repeated, or compares what its page showed with what is stored now. A second click that lands on the next page is
//! stopped by the style sheet.

use std::fmt::Display;
use std::str::FromStr;

use axum::http::StatusCode;
use axum::response::Redirect;
use hookwake_core::extract::PathId;
use hookwake_core::ids::{DeliveryId, MessageId};
use hookwake_core::{ApiError, Context};
use hookwake_ingress::rehearsal::{self, Replay};
use hookwake_ingress::{Revision, automation, connector};
use hookwake_runs::protocol::Decision;
use hookwake_runs::{agents, approvals};
use serde::Deserialize;

use crate::notice;
use crate::parts::own_page;
use crate::session::Posted;

#[derive(Deserialize)]
pub(crate) struct Subject {
    id: String,
    /// What the page showed of it: a call's latest replay, a delivery's count of attempts, or a record's revision.
    seen: Option<String>,
    #[serde(default)]
    back: String,
}

pub(crate) async fn perform(
    PathId(action): PathId<String>,
    Posted(session, Subject { id, seen, back }): Posted<Subject>,
) -> Result<Redirect, ApiError> {
    let (cx, seen, back) = (&session.cx, seen.as_deref(), own_page(&back));
    let next = match action.as_str() {
        "approve" => answer(cx, &id, Decision::Approved, back).await?,
        "deny" => answer(cx, &id, Decision::Denied, back).await?,
        "replay" => replay(cx, &parse(&id)?, seen).await?,
        "release" => notice::address(back, release(cx, &parse(&id)?).await?),
        "retry" => notice::address(back, retry(cx, &parse(&id)?, seen).await?),
        "cancel" => {
            hookwake_runs::cancel(cx, &parse(&id)?).await?;
            notice::address(back, &action)
        }
        "pause-agent" | "resume-agent" => {
            agents::pause(cx, &parse(&id)?, action == "pause-agent").await?;
            notice::address(back, &action)
        }
        "pause-connector" | "resume-connector" => {
            connector::pause(cx, &parse(&id)?, action == "pause-connector").await?;
            notice::address(back, &action)
        }
        "remove-connector" => {
            let id = parse(&id)?;
            check_unchanged(seen, &connector::revision(cx, &id).await?, "connector")?;
            ignore_missing(connector::remove(cx, &id).await)?;
            notice::address("/console/connectors", &action)
        }
        "remove-automation" => {
            let id = parse(&id)?;
            check_unchanged(seen, &automation::revision(cx, &id).await?, "automation")?;
            ignore_missing(automation::remove(cx, &id).await)?;
            notice::address("/console/automations", &action)
        }
        _ => return Err(ApiError::not_found("NOT_FOUND", "there is no such action")),
    };
    Ok(Redirect::to(&next))
}

/// Returns the address of the next page.
async fn answer(cx: &Context, request: &str, decision: Decision, back: &str) -> Result<String, ApiError> {
    let approval = approvals::decide_as_admin(cx, &parse(request)?, decision).await?;
    Ok(notice::address_after_answer(back, &approval.id))
}

/// Returns the address of the next page.
async fn replay(cx: &Context, id: &MessageId, seen: Option<&str>) -> Result<String, ApiError> {
    let latest = seen.filter(|seen| !seen.is_empty()).map(parse).transpose()?;
    let (copy, done) = match rehearsal::replay_once(cx, id, latest.as_ref()).await? {
        Replay::New(copy) => (copy, "replay"),
        Replay::Earlier(copy) => (copy, "replay-already"),
    };
    Ok(notice::address(&format!("/console/calls/{copy}"), done))
}

/// Returns the name of its notice.
async fn release(cx: &Context, id: &MessageId) -> Result<&'static str, ApiError> {
    match hookwake_ingress::release(cx, id).await {
        Err(error) if error.code() == "NOT_QUARANTINED" => Ok("release-already"),
        released => released.map(|()| "release"),
    }
}

/// Returns the name of its notice.
async fn retry(cx: &Context, id: &DeliveryId, seen: Option<&str>) -> Result<&'static str, ApiError> {
    match hookwake_delivery::retry(cx, id, seen.map(parse).transpose()?).await {
        Err(error) if error.code() == "NOT_RETRYABLE" => Ok("retry-already"),
        retried => retried.map(|_| "retry"),
    }
}

fn check_unchanged(seen: Option<&str>, stored: &Revision, kind: &str) -> Result<(), ApiError> {
    if *stored == Revision::ABSENT || seen.is_none_or(|seen| seen == stored.to_string()) {
        return Ok(());
    }
    let problem = format!("the {kind} has changed since that page was shown, so it was not removed: open it again");
    Err(ApiError::conflict("CHANGED_MEANWHILE", problem))
}

/// A record that is gone already has been removed, as was asked.
fn ignore_missing<T>(removed: Result<T, ApiError>) -> Result<(), ApiError> {
    match removed {
        Err(error) if error.status() != StatusCode::NOT_FOUND => Err(error),
        _ => Ok(()),
    }
}

pub(crate) fn parse<T: FromStr<Err: Display>>(id: &str) -> Result<T, ApiError> {
    id.trim().parse().map_err(|error| ApiError::invalid_field("id", error))
}
