//! The inbox: every accepted message, read and answered through AMC's REST API.

pub mod allowlist;
mod envelope;
mod lookup;
mod page;
mod push;
mod quarantine;
mod reader;
mod send;
pub mod stretches;
mod unread;

use axum::Router;
use axum::routing::{get, post};
use hookwake_core::ApiError;
use utoipa::OpenApi;

pub use lookup::{LastHeard, has_history, last_heard_from};
pub use push::{note_origin, push_letter};
pub use quarantine::release;
pub use reader::AGENT_ID;
pub use send::{Attached, SEND_BYTES};

/// SQL that is true of a message that agents are to read. It is the condition of `messages_inbox`.
const IN_INBOX: &str = "disposition = 'accepted' AND direction = 'inbound'";

#[derive(OpenApi)]
#[openapi(paths(
    unread::list,
    unread::mark_read,
    lookup::one,
    lookup::context,
    send::send,
    send::typing::show,
    quarantine::list
))]
pub struct Api;

pub fn router() -> Router {
    Router::new()
        .route("/messages/unread", get(unread::list))
        .route("/messages/mark_read", post(unread::mark_read))
        .route("/messages/context", get(lookup::context))
        .route("/messages/quarantine", get(quarantine::list))
        .route("/messages/send", post(send::send))
        .route("/messages/{id}", get(lookup::one))
        .route("/typing", post(send::typing::show))
}

/// Also for a message that exists and is out of reach, so that none can be probed for.
fn not_found() -> ApiError {
    ApiError::not_found("MESSAGE_NOT_FOUND", "there is no such message")
}

/// A phone number whose plus was not escaped in a query comes with a space in its place.
fn channel_in_query(given: String) -> String {
    match given.strip_prefix(' ') {
        Some(digits) if digits.chars().all(|c| c.is_ascii_digit()) => format!("+{digits}"),
        _ => given,
    }
}
