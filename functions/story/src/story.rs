//! All that is known of one call.

use hookwake_core::event::Fields;
use hookwake_core::ids::{MessageId, RunId};
use hookwake_core::prompt::Prompt;
use hookwake_core::{ApiError, Context, Timestamp, limits};
use hookwake_delivery::Detail;
use hookwake_runs::Run;
use hookwake_runs::approvals::{self, Approval};
use hookwake_store::HasStore;
use hookwake_store::params;
use hookwake_store::sql::json_column;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::calls::{self, Call};
use crate::events::{self, Event};

/// Each is made afresh from the call.
const MOST_PROMPTS: usize = 4;

#[derive(Serialize, ToSchema)]
pub struct Story {
    #[serde(flatten)]
    pub call: Call,
    /// In order.
    pub events: Vec<Event>,
    #[serde(flatten)]
    pub content: Content,
    pub runs: Vec<Run>,
    pub prompts: Vec<Asked>,
    pub approvals: Vec<Approval>,
    pub deliveries: Vec<Detail>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all(serialize = "camelCase"))]
#[schema(rename_all = "camelCase", as = CallContent)]
pub struct Content {
    #[serde(deserialize_with = "json_column")]
    #[schema(value_type = Object)]
    pub headers: Fields,
    #[serde(deserialize_with = "json_column")]
    #[schema(value_type = Object)]
    pub query: Fields,
    /// Its first 65,536 characters, unless it is not text. Of what we sent, the text.
    pub body: Option<String>,
    pub body_size: usize,
    #[serde(skip_serializing)]
    pub(crate) received_at: Timestamp,
    #[serde(skip_serializing)]
    pub(crate) copy_of: Option<String>,
    #[serde(skip_serializing)]
    pub(crate) duplicates: Option<u32>,
    #[serde(skip_serializing)]
    pub(crate) duplicate_at: Option<Timestamp>,
    /// How its connector proves a call now.
    #[serde(skip_serializing)]
    pub(crate) proof: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Asked {
    pub run: RunId,
    #[schema(value_type = Object)]
    pub prompt: Prompt,
}

pub async fn story(cx: &Context, id: &MessageId) -> Result<Story, ApiError> {
    let params = params!(id = id, now = cx.now());
    let content = format!(
        "SELECT headers, query, body_size, received_at, copy_of, duplicates, duplicate_at,
                substr(CASE WHEN direction = 'outbound' THEN text WHEN body_storage != 'base64' THEN body END, 1, {}) AS body,
                (SELECT CASE WHEN adapter IN ('discord', 'imessage') THEN 'its runner''s bridge'
                             WHEN secrets ->> 'secret' IS NULL THEN NULL
                             WHEN adapter = 'webhook' THEN 'auth ' || coalesce(config ->> 'auth', 'bearer')
                             ELSE 'the adapter ' || adapter END
                 FROM connectors WHERE connectors.id = connector) AS proof
         FROM messages WHERE id = :id",
        limits::LISTED_TEXT_BYTES
    );
    let call = calls::select("messages.id = :id");
    let [call, content] = cx.store().read_together([params.bind(&call), params.bind(&content)]).await?;
    let missing = || ApiError::not_found("MESSAGE_NOT_FOUND", format!("there is no message {id}"));
    let (call, content) = call.first()?.zip(content.first()?).ok_or_else(missing)?;

    let (runs, mut prompts) = (hookwake_runs::explained(cx, id).await?, Vec::new());
    for run in runs.iter().take(MOST_PROMPTS) {
        let prompt = hookwake_runs::prompt_of(cx, run.merged_into.as_ref().unwrap_or(&run.id)).await?;
        prompts.extend(prompt.map(|prompt| Asked { run: run.id.clone(), prompt }));
    }
    let (approvals, deliveries) = (approvals::of_message(cx, id).await?, hookwake_delivery::of_message(cx, id).await?);
    let mut story = Story { call, events: Vec::new(), content, runs, prompts, approvals, deliveries };
    story.events = events::of(&story);
    Ok(story)
}
