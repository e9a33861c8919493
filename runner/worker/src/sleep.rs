//! Keeping the machine awake during an attempt, and pausing the agent if it sleeps anyway.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use hookwake_agents::Stop;
use hookwake_agents::supervisor::with_descriptor_lock;
use hookwake_client::moment::SLEEP_CHECK_INTERVAL;
use hookwake_client::run_context::RunContext;
use tokio::process::Child;

use crate::wakefulness::Wakefulness;

/// A shorter run is not worth another process.
const INHIBIT_AFTER: Duration = Duration::from_secs(2);
/// Each of these programs holds off idle sleep for as long as the command that follows its arguments runs.
const INHIBITORS: [(&str, &[&str]); 2] =
    [("caffeinate", &["-i"]), ("systemd-inhibit", &["--what=idle", "--who=Hookwake", "--why=An agent is working"])];

/// Keeps the machine awake while the agent works. If it sleeps all the same, the agent is paused until the machine
/// has stayed awake and the gateway has confirmed that the run is still ours.
pub(crate) async fn watch(wakefulness: &Wakefulness, context: &RunContext<'_>, stop: &Stop) -> Infallible {
    let began = Instant::now();
    let mut inhibitor = None;
    loop {
        let is_paused = wakefulness.is_dozing() || context.is_lease_in_doubt();
        stop.is_paused.send_if_modified(|was_paused| std::mem::replace(was_paused, is_paused) != is_paused);
        if is_paused || context.is_asking() {
            inhibitor = None;
        } else if began.elapsed() >= INHIBIT_AFTER {
            inhibitor.get_or_insert_with(inhibit_idle_sleep);
        }
        tokio::time::sleep(SLEEP_CHECK_INTERVAL).await;
    }
}

/// The inhibitor lasts until `cat` loses its input: when the child is dropped, or when this process dies.
fn inhibit_idle_sleep() -> Option<Child> {
    let (program, arguments) =
        INHIBITORS.iter().find_map(|(name, arguments)| Some((which::which(name).ok()?, arguments)))?;
    let mut command = std::process::Command::new(program);
    command.args(*arguments).arg("/bin/cat").env_clear().process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let started = with_descriptor_lock(|| tokio::process::Command::from(command).spawn());
    started.inspect_err(|error| tracing::debug!(%error, "idle sleep cannot be held off")).ok()
}
