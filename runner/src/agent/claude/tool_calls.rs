//! The tools that Claude calls, for the run's story.

use hookwake_core::text::head;
use hookwake_runs::protocol::ToolCall;
use serde_json::Value;

/// Each with Claude Code's id for it.
#[derive(Default)]
pub(super) struct ToolCalls(Vec<(String, ToolCall)>);

impl ToolCalls {
    /// Takes the calls in the model's message, and the results in the one that answers it.
    pub(super) fn read(&mut self, message: &Value) {
        for block in message.get("content").and_then(Value::as_array).into_iter().flatten() {
            let text = |field| block.get(field).and_then(Value::as_str).unwrap_or_default();
            if text("type") == "tool_use" && self.0.len() < ToolCall::MOST {
                let input = block.get("input").map(Value::to_string).unwrap_or_default();
                let ellipsis = if input.len() > ToolCall::INPUT_BYTES { "…" } else { "" };
                let input = format!("{}{ellipsis}", head(&input, ToolCall::INPUT_BYTES));
                self.0.push((
                    text("id").to_owned(),
                    ToolCall { tool: head(text("name"), 200).to_owned(), input, is_error: false },
                ));
            } else if let Some((_, call)) = self.0.iter_mut().find(|(id, _)| id == text("tool_use_id")) {
                call.is_error = block.get("is_error") == Some(&Value::Bool(true));
            }
        }
    }

    pub(super) fn take(&mut self) -> Vec<ToolCall> {
        self.0.drain(..).map(|(_, call)| call).collect()
    }
}
