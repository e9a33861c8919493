//! What the buttons do.

use std::fmt::Display;
use std::str::FromStr;

use axum::response::Redirect;
use hookwake_core::extract::PathId;
use hookwake_core::{ApiError, Context};
use hookwake_ingress::{automation, connector, rehearsal};
use hookwake_runs::protocol::Decision;
use hookwake_runs::{agents, approvals};
use serde::Deserialize;

use crate::parts::own_page;
use crate::session::Posted;

#[derive(Deserialize)]
pub(crate) struct Subject {
    id: String,
    #[serde(default)]
    back: String,
}

/// What the next page says, by its `done`. A link can choose among these, and cannot write one.
pub(crate) fn notice(action: &str) -> Option<&'static str> {
    Some(match action {
        "replay" => "Replayed. This is the new call.",
        "cancel" => "Cancelled.",
        "approve" => "Approved.",
        "deny" => "Denied.",
        "release" => "Released. Its sender stays off the allowlist.",
        "retry" => "It is being sent again.",
        "pause-agent" | "pause-connector" => "Paused. Calls are still stored, and their runs wait.",
        "resume-agent" | "resume-connector" => "Resumed.",
        "remove-connector" | "remove-automation" => "Removed.",
        "save" => "Saved.",
        _ => return None,
    })
}

pub(crate) async fn perform(
    PathId(action): PathId<String>,
    Posted(session, Subject { id, back }): Posted<Subject>,
) -> Result<Redirect, ApiError> {
    let next = act(&session.cx, &action, &id).await?;
    let back = own_page(&back).split("done=").next().unwrap_or_default().trim_end_matches(['?', '&']);
    let next = next.as_deref().unwrap_or(back);
    Ok(Redirect::to(&format!("{next}{}done={action}", if next.contains('?') { '&' } else { '?' })))
}

/// Returns the page to go to, unless that is the one with the button.
async fn act(cx: &Context, action: &str, id: &str) -> Result<Option<String>, ApiError> {
    match action {
        "replay" => {
            let copy = rehearsal::replay(cx, &parse(id)?, false).await?.message;
            return Ok(copy.map(|copy| format!("/console/calls/{copy}")));
        }
        "remove-connector" => {
            return connector::remove(cx, &parse(id)?).await.map(|()| Some("/console/connectors".to_owned()));
        }
        "remove-automation" => {
            return automation::remove(cx, &parse(id)?).await.map(|()| Some("/console/automations".to_owned()));
        }
        "cancel" => drop(hookwake_runs::cancel(cx, &parse(id)?).await?),
        "approve" => drop(approvals::decide_as_admin(cx, &parse(id)?, Decision::Approved).await?),
        "deny" => drop(approvals::decide_as_admin(cx, &parse(id)?, Decision::Denied).await?),
        "release" => hookwake_ingress::release(cx, &parse(id)?).await?,
        "retry" => drop(hookwake_delivery::retry(cx, &parse(id)?).await?),
        "pause-agent" | "resume-agent" => drop(agents::pause(cx, &parse(id)?, action == "pause-agent").await?),
        "pause-connector" | "resume-connector" => {
            drop(connector::pause(cx, &parse(id)?, action == "pause-connector").await?)
        }
        _ => return Err(ApiError::not_found("NOT_FOUND", "there is no such action")),
    }
    Ok(None)
}

pub(crate) fn parse<T: FromStr<Err: Display>>(id: &str) -> Result<T, ApiError> {
    id.trim().parse().map_err(|error| ApiError::invalid_field("id", error))
}
