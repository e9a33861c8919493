//! Any program as an agent: the prompt on stdin, the answer on stdout, and exit 0 for success.

use hookwake_core::limits::ANSWER_BYTES;
use hookwake_runs::protocol::Outcome;

use super::process::{Ended, Ending, Heard, Launch};
use super::{Job, Unavailable, complete, unanswered};

pub(super) async fn run(mut launch: Launch, arguments: &[String], job: Job<'_>) -> Result<Outcome, Unavailable> {
    launch.arguments.extend(arguments.iter().map(Into::into));
    let mut answer = Vec::new();
    let keep = |output: &[u8]| {
        if answer.len() <= ANSWER_BYTES {
            answer.extend_from_slice(output);
        }
        Heard::More
    };
    let Ended { ending, stderr } = launch.run(job.prompt.plain_text().as_bytes(), keep, job.stop).await?;
    Ok(match ending {
        Ending::Exited(0) => complete(String::from_utf8_lossy(&answer).into_owned()),
        ending => unanswered(ending, &stderr),
    })
}
