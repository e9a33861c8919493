//! Claude Code's permission prompts. They come to the runner itself, so the run's own token has no part in them.

use std::time::Duration;

use futures_util::{Stream, stream};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, watch};

use super::Tool;
use crate::desk::{Desk, Refusal};

/// The tools that an approver must allow each time.
#[derive(Debug)]
pub(crate) struct Asking {
    pub(crate) tools: Vec<Tool>,
    pub(crate) patience: Duration,
}

#[derive(Deserialize)]
pub(super) struct Question {
    request_id: String,
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    input: Value,
}

impl Asking {
    /// Without a rule to ask, Claude Code runs whatever it takes for harmless. Such a rule would also
    /// override a narrower one that `allowed` has for the same tool.
    pub(super) fn settings(&self, allowed: &[Tool]) -> Map<String, Value> {
        let rules: Vec<&str> = self
            .tools
            .iter()
            .filter(|tool| !allowed.iter().any(|other| other.narrows(tool)))
            .map(Tool::as_str)
            .collect();
        (!rules.is_empty()).then(|| ("permissions".to_owned(), json!({ "ask": rules }))).into_iter().collect()
    }

    /// A line for Claude Code's stdin for each question, one at a time.
    pub(super) fn answers(
        &self,
        questions: mpsc::UnboundedReceiver<Question>,
        desk: &Desk<'_>,
        is_waiting: &watch::Sender<bool>,
    ) -> impl Stream<Item = Vec<u8>> {
        stream::unfold((questions, false), move |(mut questions, met_silence)| async move {
            let Question { request_id, request } = questions.recv().await?;
            is_waiting.send_replace(true);
            // Or a model that keeps asking would hold its channel for as many deadlines.
            let verdict = if met_silence { Err(Refusal::Silence) } else { self.ask(&request, desk).await };
            is_waiting.send_replace(false);
            let answer = match &verdict {
                Ok(()) => json!({ "behavior": "allow", "updatedInput": request.input }),
                Err(refusal) => json!({ "behavior": "deny", "message": format!("Permission was denied: {refusal}.") }),
            };
            let response = json!({ "subtype": "success", "request_id": request_id, "response": answer });
            let line = format!("{}\n", json!({ "type": "control_response", "response": response }));
            Some((line.into_bytes(), (questions, matches!(verdict, Err(Refusal::Silence)))))
        })
    }

    async fn ask(&self, Request { tool_name, input }: &Request, desk: &Desk<'_>) -> Result<(), Refusal> {
        let input = serde_json::value::to_raw_value(input)
            .ok()
            .filter(|_| self.tools.iter().any(|tool| tool.covers(tool_name)));
        let input = input.ok_or_else(|| Refusal::Denied("this agent may not do that".to_owned()))?;
        desk.ask(tool_name, input, self.patience).await
    }
}
