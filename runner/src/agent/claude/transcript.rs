//! Reading Claude Code's events. Only the result event says whether a run succeeded: the exit
//! status and the event's own `subtype` can both claim the opposite.

use std::time::SystemTime;

use hookwake_core::limits::MIB;
use hookwake_runs::protocol::{Outcome, Usage};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;

use super::asking::Question;
use super::setup::{Misfit, Started};
use super::tool_calls::ToolCalls;
use super::{Claude, too_old};
use crate::agent::process::{Ended, Ending, Heard};
use crate::agent::{Unavailable, complete, unanswered};

/// A longer line is skipped. No result comes near it.
const LONGEST_LINE: usize = 16 * MIB;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    System(System),
    /// With an `error`, it is Claude Code speaking and not the model.
    Assistant {
        error: Option<String>,
        #[serde(default)]
        message: Value,
    },
    User {
        message: Value,
    },
    #[serde(rename = "rate_limit_event")]
    RateLimit {
        rate_limit_info: RateLimit,
    },
    ControlRequest(Question),
    Result(Summary),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RateLimit {
    status: String,
    /// In seconds since the Unix epoch.
    resets_at: Option<u64>,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "lowercase")]
enum System {
    Init(Started),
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

pub(super) struct Transcript<'a> {
    claude: &'a Claude,
    line: Vec<u8>,
    wrong_setup: Option<Misfit>,
    model_has_spoken: bool,
    tool_calls: ToolCalls,
    /// What Claude Code last said was wrong with its API.
    api_error: Option<String>,
    limit: Option<RateLimit>,
    /// Dropping it closes Claude Code's input.
    ask: Option<mpsc::UnboundedSender<Question>>,
    summary: Option<Summary>,
}

impl<'a> Transcript<'a> {
    pub(super) fn of(claude: &'a Claude, ask: Option<mpsc::UnboundedSender<Question>>) -> Self {
        Self {
            claude,
            line: Vec::new(),
            wrong_setup: None,
            model_has_spoken: false,
            tool_calls: ToolCalls::default(),
            api_error: None,
            limit: None,
            ask,
            summary: None,
        }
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

    pub(super) fn end_line(&mut self) {
        match serde_json::from_slice(&std::mem::take(&mut self.line)) {
            Ok(Event::System(System::Init(started))) => {
                self.wrong_setup = self.wrong_setup.take().or(started.check(self.claude).err());
            }
            Ok(Event::Assistant { error: None, message }) => {
                self.model_has_spoken = true;
                self.tool_calls.read(&message);
            }
            Ok(Event::User { message }) => self.tool_calls.read(&message),
            Ok(Event::Assistant { error, .. }) => self.api_error = error,
            Ok(Event::RateLimit { rate_limit_info }) => {
                self.limit = Some(rate_limit_info).filter(|limit| limit.status == "rejected")
            }
            Ok(Event::ControlRequest(question)) => _ = self.ask.as_ref().map(|ask| ask.send(question)),
            Ok(Event::Result(summary)) => (self.summary, self.ask) = (self.summary.take().or(Some(summary)), None),
            // Other events, and whatever a wrapper script prints.
            Err(_) => {}
        }
    }

    pub(super) fn found_no_conversation(&self, ended: &Ended) -> bool {
        let said = self
            .summary
            .iter()
            .filter(|summary| summary.is_error)
            .flat_map(|summary| summary.errors.iter().chain(&summary.result));
        !self.model_has_spoken && said.chain([&ended.stderr]).any(|text| text.contains("No conversation found"))
    }

    /// For a fault that is the API's and not this run's, and that will pass.
    fn outage(&self) -> Option<Outcome> {
        let status = self.summary.as_ref().filter(|summary| summary.is_error)?.api_error_status;
        // An account that pays for extra usage works on past its limit, so that explains no other fault.
        let (error, limit) = match (self.api_error.as_deref(), status) {
            (Some("billing_error"), _) => ("Claude's account has no credit left", None),
            (Some("rate_limit"), _) | (_, Some(429)) => ("Claude is at its usage limit", self.limit.as_ref()),
            (Some("server_error"), _) | (_, Some(500..)) => ("Claude's API is down or out of reach", None),
            _ => return None,
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let pause = limit.and_then(|limit| limit.resets_at?.checked_sub(now)?.try_into().ok());
        Some(Outcome::Deferred { error: error.to_owned(), pause_seconds: pause })
    }

    pub(super) fn judge(mut self, ended: Ended) -> Result<(Outcome, Usage), Unavailable> {
        let tool_calls = self.tool_calls.take();
        self.outcome(ended).map(|(outcome, usage)| (outcome, Usage { tool_calls, ..usage }))
    }

    fn outcome(self, Ended { ending, stderr }: Ended) -> Result<(Outcome, Usage), Unavailable> {
        let (outage, stderr) = (self.outage(), &stderr);
        match self.wrong_setup {
            Some(Misfit::Settings(problem)) => return Err(problem),
            Some(Misfit::Server(error)) if !matches!(ending, Ending::Stopped(_)) => {
                return Ok((Outcome::Error { error }, Usage::default()));
            }
            Some(Misfit::Server(_)) | None => {}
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
        if !self.model_has_spoken
            && (self.api_error.as_deref() == Some("authentication_failed") || summary.is_login_failure())
        {
            return Err(Unavailable(
                "Claude Code is not logged in, or its key is refused: run `claude auth login` as this user, \
                 or give the runner a valid ANTHROPIC_API_KEY"
                    .to_owned(),
            ));
        }
        Ok(match ending {
            Ending::Stopped(_) => (unanswered(ending, stderr), usage),
            _ => (outage.unwrap_or_else(|| Outcome::Error { error: summary.into_error() }), usage),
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
        Usage { cost_usd: self.total_cost_usd, input_tokens, output_tokens, ..Usage::default() }
    }

    fn is_login_failure(&self) -> bool {
        self.api_error_status == Some(401) || self.result.as_ref().is_some_and(|text| text.starts_with("Not logged in"))
    }

    fn into_error(self) -> String {
        let said = self.result.into_iter().chain(self.errors).collect::<Vec<_>>().join("; ");
        format!("Claude Code failed: {}", if said.is_empty() { self.subtype.unwrap_or_default() } else { said })
    }
}
