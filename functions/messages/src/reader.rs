//! The reader whose marks a request uses. Each reader has its own set of unread messages.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use hookwake_access::Reach;
use hookwake_core::ApiError;
use utoipa::IntoParams;

pub const AGENT_ID: &str = "x-agent-id";
const MAX_NAME_BYTES: usize = 256;

/// An extractor. A run always reads as its own agent, whatever its header says.
pub(crate) struct Reader {
    pub(crate) name: String,
    pub(crate) reach: Reach,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes the header")]
pub(crate) struct AgentId {
    /// Each name has marks of its own. A run's token needs none.
    #[param(rename = "X-Agent-ID", min_length = 1, max_length = 256)]
    name: String,
}

impl<S: Sync> FromRequestParts<S> for Reader {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let reach = Reach::from_request_parts(parts, state).await?;
        let given = parts.headers.get(AGENT_ID).map(|name| String::from_utf8_lossy(name.as_bytes()).trim().to_owned());
        match reach.run().map(|run| run.agent.to_string()).or(given).filter(|name| !name.is_empty()) {
            Some(name) if name.len() <= MAX_NAME_BYTES => Ok(Self { name, reach }),
            Some(_) => Err(ApiError::invalid_field("X-Agent-ID", format!("it may have {MAX_NAME_BYTES} bytes"))),
            None => Err(ApiError::new(
                StatusCode::BAD_REQUEST,
                "AGENT_ID_REQUIRED",
                "name the agent that reads, in the header X-Agent-ID",
            )),
        }
    }
}
