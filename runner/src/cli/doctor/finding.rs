//! The result of one check.

use std::fmt::{self, Display};

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CheckStatus {
    Ok,
    Warning,
    Failed,
    /// The check depends on another that did not pass.
    Skipped,
}

#[derive(Serialize)]
pub(super) struct Finding {
    check: String,
    pub(super) status: CheckStatus,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

impl Finding {
    pub(super) fn ok(check: &str, detail: impl Display) -> Self {
        Self { check: check.to_owned(), status: CheckStatus::Ok, detail: detail.to_string(), remedy: None }
    }

    pub(super) fn skipped(check: &str, reason: &str) -> Self {
        Self { status: CheckStatus::Skipped, ..Self::ok(check, reason) }
    }

    pub(super) fn failed(check: &str, detail: impl Display, remedy: impl Display) -> Self {
        Self { status: CheckStatus::Failed, remedy: Some(remedy.to_string()), ..Self::ok(check, detail) }
    }

    pub(super) fn warning(check: &str, detail: impl Display, remedy: impl Display) -> Self {
        Self { status: CheckStatus::Warning, ..Self::failed(check, detail, remedy) }
    }

    /// Makes a finding from one of Hookwake's own errors, which end with a colon and their remedy.
    pub(super) fn of_error(check: &str, error: impl Display) -> Self {
        let error = format!("{error:#}");
        let (detail, remedy) = error.rsplit_once(": ").unwrap_or((&error, "correct that, and check again"));
        Self::failed(check, detail, remedy)
    }

    /// Turns a failure into a warning, because nothing needs what failed.
    pub(super) fn excuse(&mut self, reason: &str) {
        if self.status == CheckStatus::Failed {
            self.status = CheckStatus::Warning;
            self.detail = format!("{} ({reason})", self.detail);
        }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            CheckStatus::Ok => "ok",
            CheckStatus::Warning => "warn",
            CheckStatus::Failed => "FAIL",
            CheckStatus::Skipped => "skip",
        };
        // Some of the text comes from a gateway or a platform, so control characters are removed.
        let line = |text: &str| text.replace(char::is_control, " ");
        write!(f, "{status:<4}  {}: {}", line(&self.check), line(&self.detail))?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "\n      -> {}", line(remedy)))
    }
}
