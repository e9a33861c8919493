//! Asking an agent's program about itself, in the folder and the environment that its runs get.

use std::time::Duration;

use super::process::{Heard, Launch, Stop};
use super::{Agent, Scratch, Unavailable};

const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_ANSWER_BYTES: usize = 64 * 1024;

impl Agent {
    /// What the program prints, however it exits.
    pub(crate) async fn ask(&self, arguments: &[&str]) -> Result<String, Unavailable> {
        let scratch = Scratch::new()?;
        self.launch(&scratch)?.ask(arguments).await
    }
}

impl Launch {
    /// As [`Agent::ask`], with `arguments` after those that it has.
    pub(super) async fn ask(mut self, arguments: &[&str]) -> Result<String, Unavailable> {
        self.arguments.extend(arguments.iter().map(Into::into));
        let mut answer = Vec::new();
        let keep = |output: &[u8]| {
            answer.extend(output.iter().take(LONGEST_ANSWER_BYTES.saturating_sub(answer.len())));
            Heard::More
        };
        Self { timeout: PATIENCE, ..self }.run(b"", keep, &Stop::default()).await?;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }
}
