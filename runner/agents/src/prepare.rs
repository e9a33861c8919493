//! The command that fills a run's folder before its agent starts, with secrets that the agent never gets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{bail, ensure};
use hookwake_files as files;
use hookwake_protocol::Outcome;

use crate::process::{Ended, Ending, Launch, Reading, Stop, this_program};
use crate::{Unavailable, environment};

/// `EX_TEMPFAIL` in `sysexits.h`.
pub const TRY_AGAIN_STATUS: u8 = 75;

const DEFAULT_TIMEOUT_SECONDS: u32 = 300;
const BLANK: &str = "***";
/// A shorter match with the end of a secret is more likely the start of a word.
const MIN_REMNANT_BYTES: usize = 4;

pub(crate) struct Prepare {
    /// An absolute path, or a name to look for on `PATH`.
    program: PathBuf,
    arguments: Vec<String>,
    env: BTreeMap<String, String>,
    timeout: Duration,
}

impl Prepare {
    pub(crate) fn from_settings(
        command: Option<Vec<String>>,
        env: Option<BTreeMap<String, String>>,
        timeout_seconds: Option<NonZeroU32>,
        home: &Path,
    ) -> anyhow::Result<Option<Self>> {
        let Some(command) = command else {
            ensure!(
                env.is_none() && timeout_seconds.is_none(),
                "`prepare_env` and `prepare_timeout_seconds` need `prepare`"
            );
            return Ok(None);
        };
        let Some((program, arguments)) = command.split_first() else {
            bail!("`prepare` is empty: list the program, then its arguments");
        };
        let env = env.unwrap_or_default();
        if let Some(name) = env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            bail!("{name:?} in `prepare_env` is not a variable's name");
        }
        let program =
            if program.contains('/') { home.join(files::expand_home(program.as_ref())) } else { program.into() };
        let timeout = Duration::from_secs(timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, NonZeroU32::get).into());
        Ok(Some(Self { program, arguments: arguments.to_vec(), env, timeout }))
    }

    pub(crate) fn check(&self, agent: &Launch) -> Result<(), Unavailable> {
        self.launch(agent).map(drop)
    }

    /// Runs in the agent's folder. The inner error is the outcome of a run whose agent must not start.
    pub(crate) async fn run(
        &self,
        agent: &Launch,
        run_variables: impl IntoIterator<Item = (OsString, OsString)>,
        attempt: u32,
        stop: &Stop,
    ) -> Result<Result<(), Outcome>, Unavailable> {
        let mut launch = self.launch(agent)?;
        launch.env.extend(run_variables);
        let Ended { ending, stderr } = launch.run(b"", |_| Reading::Continue, stop).await?;
        let explained = |cause: &str| match self.blank_secrets(&stderr) {
            said if said.is_empty() => format!("`prepare` {cause}"),
            said => format!("`prepare` {cause}: {said}"),
        };
        Ok(Err(match ending {
            Ending::Exited(0) => return Ok(Ok(())),
            Ending::Stopped(why) => Outcome::interrupted(why),
            Ending::Exited(code) if code == i32::from(TRY_AGAIN_STATUS) => Outcome::Interrupted {
                error: explained("asked to be tried again"),
                retry_in_seconds: Some(pause_after(attempt)),
            },
            Ending::Exited(code) => Outcome::Error { error: explained(&format!("exited with status {code}")) },
            Ending::TimedOut(limit) => {
                Outcome::Error { error: explained(&format!("timed out after {} seconds", limit.as_secs())) }
            }
            Ending::Dismissed => Outcome::Error { error: explained("was ended early") },
        }))
    }

    fn launch(&self, agent: &Launch) -> Result<Launch, Unavailable> {
        let env = environment::with_own(&[], &self.env);
        let program = if self.program.as_os_str() == "hookwake" {
            this_program()?
        } else {
            which::which_in(&self.program, env.get(OsStr::new("PATH")), &agent.folder).map_err(|_| {
                Unavailable(format!(
                    "the program {} was not found, or is not executable: install it, or give its full path in `prepare`",
                    self.program.display()
                ))
            })?
        };
        let arguments = self.arguments.iter().map(Into::into).collect();
        let (folder, scratch) = (agent.folder.clone(), agent.scratch.clone());
        Ok(Launch { program, arguments, env, own_env: self.env.clone(), folder, scratch, timeout: self.timeout })
    }

    fn blank_secrets(&self, stderr: &str) -> String {
        let mut secrets: Vec<&str> =
            self.env.values().map(|value| value.trim()).filter(|value| !value.is_empty()).collect();
        // The longest secret is blanked first, because one secret may contain another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        // Only the end of stderr is kept, so it may start within a secret, or even within a character.
        let stderr = stderr.trim_start_matches(char::REPLACEMENT_CHARACTER);
        let after_remnant = secrets
            .iter()
            .flat_map(|secret| (0..secret.len()).filter_map(|start| secret.get(start..)))
            .filter(|remnant| remnant.len() >= MIN_REMNANT_BYTES)
            .filter_map(|remnant| stderr.strip_prefix(remnant))
            .min_by_key(|rest| rest.len());
        let text = after_remnant.map_or_else(|| stderr.to_owned(), |rest| format!("{BLANK}{rest}"));
        secrets.iter().fold(text, |text, secret| text.replace(secret, BLANK))
    }
}

/// The seconds to wait before the next attempt. A run's four pauses together outlast a rate limit of a few minutes.
fn pause_after(attempt: u32) -> u32 {
    5_u32.pow(attempt.clamp(1, 5) - 1) * 2
}
