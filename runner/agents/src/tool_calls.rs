//! The tools that an agent calls, for the run's story.

use hookwake_core::text::head;
use hookwake_protocol::ToolCall;

const MAX_NAME_BYTES: usize = 200;

/// The first calls of a turn, each with the agent's own id for it.
#[derive(Default)]
pub(crate) struct ToolCalls(Vec<(String, ToolCall)>);

impl ToolCalls {
    pub(crate) fn called(&mut self, id: &str, tool: &str, input: &str) {
        if self.0.len() < ToolCall::MAX_PER_RUN {
            let ellipsis = if input.len() > ToolCall::INPUT_BYTES { "…" } else { "" };
            let input = format!("{}{ellipsis}", head(input, ToolCall::INPUT_BYTES));
            let call = ToolCall { tool: head(tool, MAX_NAME_BYTES).to_owned(), input, is_error: false };
            self.0.push((id.to_owned(), call));
        }
    }

    pub(crate) fn returned(&mut self, id: &str, is_error: bool) {
        if let Some((_, call)) = self.0.iter_mut().find(|(known, _)| known == id) {
            call.is_error = is_error;
        }
    }

    pub(crate) fn into_list(self) -> Vec<ToolCall> {
        self.0.into_iter().map(|(_, call)| call).collect()
    }
}
