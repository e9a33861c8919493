//! Reading Claude Code's events. Only the result event says whether a run succeeded: the exit
//! status and the event's own `subtype` can both claim the opposite.

use std::collections::BTreeSet;

use hookwake_core::limits::MIB;
use hookwake_core::text::quoted;
use hookwake_runs::protocol::{Outcome, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::too_old;
use crate::agent::process::{Ending, Heard};
use crate::agent::{Unavailable, complete, unanswered};

/// A longer line is skipped. No result comes near it.
const LONGEST_LINE: usize = 16 * MIB;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Event {
    System(System),
    /// With an `error`, it is Claude Code speaking and not the model.
    Assistant {
        error: Option<String>,
    },
    Result(Summary),
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "lowercase")]
enum System {
    Init {
        #[serde(default)]
        tools: BTreeSet<String>,
        #[serde(default)]
        mcp_servers: Vec<IgnoredAny>,
    },
}

#[derive(Deserialize)]
struct Summary {
    is_error: bool,
    subtype: Option<String>,
    result: Option<String>,
    #[serde(default)]
    errors: Vec<String>,
    api_error_status: Option<u16>,
    total_cost_usd: Option<f64>,
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
struct Tokens {
    input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    output_tokens: Option<u32>,
}

#[derive(Default)]
pub(super) struct Transcript {
    /// With none, any will do.
    expected_tools: Option<BTreeSet<String>>,
    line: Vec<u8>,
    wrong_setup: Option<Unavailable>,
    model_has_spoken: bool,
    login_failed: bool,
    summary: Option<Summary>,
}

impl Transcript {
    pub(super) fn expecting(expected_tools: Option<BTreeSet<String>>) -> Self {
        Self { expected_tools, ..Self::default() }
    }

    pub(super) fn read(&mut self, output: &[u8]) -> Heard {
        for piece in output.split_inclusive(|&byte| byte == b'\n') {
            if self.line.len() <= LONGEST_LINE {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
        match (&self.wrong_setup, &self.summary) {
            (Some(_), _) => Heard::Danger,
            (None, Some(_)) => Heard::All,
            (None, None) => Heard::More,
        }
    }

    fn end_line(&mut self) {
        match serde_json::from_slice(&std::mem::take(&mut self.line)) {
            Ok(Event::System(System::Init { tools, mcp_servers })) => self.check_setup(&tools, mcp_servers.len()),
            Ok(Event::Assistant { error: None }) => self.model_has_spoken = true,
            Ok(Event::Assistant { error: Some(error) }) => self.login_failed |= error == "authentication_failed",
            Ok(Event::Result(summary)) => self.summary = self.summary.take().or(Some(summary)),
            // Other events, and whatever a wrapper script prints.
            Err(_) => {}
        }
    }

    fn check_setup(&mut self, tools: &BTreeSet<String>, mcp_servers: usize) {
        let expected = self.expected_tools.as_ref().unwrap_or(tools);
        let problem = if let Some(missing) = expected.difference(tools).next() {
            format!("Claude Code has no tool {missing:?}: correct `tools` in hookwake.toml")
        } else if let Some(extra) = tools.difference(expected).next() {
            format!(
                "Claude Code started with the tool {}, which `tools` does not list: list it, or remove the wrapper or managed setting that adds it",
                quoted(extra)
            )
        } else if mcp_servers > 0 {
            "Claude Code started with an MCP server: remove the wrapper or managed setting that adds it".to_owned()
        } else {
            return;
        };
        self.wrong_setup = Some(Unavailable(problem));
    }

    pub(super) fn judge(mut self, ending: Ending, stderr: &str) -> Result<(Outcome, Usage), Unavailable> {
        self.end_line();
        if let Some(problem) = self.wrong_setup {
            return Err(problem);
        }
        let Some(summary) = self.summary else {
            return match stderr.lines().find(|line| line.starts_with("error: unknown option")) {
                Some(refusal) => Err(too_old(refusal)),
                None => Ok((unanswered(ending, stderr), Usage::default())),
            };
        };
        let usage = summary.usage();
        if !summary.is_error {
            return Ok((complete(summary.result.unwrap_or_default()), usage));
        }
        // Once the model has acted, a new attempt would repeat what it did.
        if !self.model_has_spoken && (self.login_failed || summary.is_login_failure()) {
            return Err(Unavailable(
                "Claude Code is not logged in, or its key is refused: run `claude auth login` as this user, \
                 or give the runner a valid ANTHROPIC_API_KEY"
                    .to_owned(),
            ));
        }
        Ok(match ending {
            Ending::Stopped(_) => (unanswered(ending, stderr), usage),
            _ => (Outcome::Error { error: summary.into_error() }, usage),
        })
    }
}

impl Summary {
    fn usage(&self) -> Usage {
        let tokens = self.usage.as_ref();
        let input_tokens = tokens.and_then(|tokens| {
            let kinds = [tokens.input_tokens, tokens.cache_creation_input_tokens, tokens.cache_read_input_tokens];
            kinds.into_iter().flatten().reduce(u32::saturating_add)
        });
        let output_tokens = tokens.and_then(|tokens| tokens.output_tokens);
        Usage { duration_ms: None, cost_usd: self.total_cost_usd, input_tokens, output_tokens }
    }

    fn is_login_failure(&self) -> bool {
        self.api_error_status == Some(401) || self.result.as_ref().is_some_and(|text| text.starts_with("Not logged in"))
    }

    fn into_error(self) -> String {
        let said = self.result.into_iter().chain(self.errors).collect::<Vec<_>>().join("; ");
        format!("Claude Code failed: {}", if said.is_empty() { self.subtype.unwrap_or_default() } else { said })
    }
}
