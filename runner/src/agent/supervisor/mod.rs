//! `hookwake supervise`: a small process between the runner and one agent at a time. When the agent
//! exits, is stopped, or loses its runner, it ends everything that the agent started. A killed
//! runner could do none of that.

mod family;
mod handle;
mod line;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::signal::unix::{self, SignalKind, signal};

use family::Family;
pub(crate) use handle::apart;
pub(super) use handle::{Supervisor, pipe};
use line::{Control, Line, News};
pub(super) use line::{Order, Report};

/// Asks a supervisor to kill at once. SIGTERM asks it to allow [`GRACE`].
pub(super) const KILL: Signal = Signal::QUIT;

/// For a filter that the agent's output is still passing through when it exits.
const LINGER: Duration = Duration::from_secs(1);
const GRACE: Duration = Duration::from_secs(2);
const CANNOT_WORK: u8 = 127;

pub(crate) fn main() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let Err(error) = runtime.and_then(|runtime| runtime.block_on(take_orders())) else { return ExitCode::SUCCESS };
    // With these words and this status, a runner that was started before an upgrade keeps its work queued.
    eprintln!("hookwake cannot start the agent: {error}. If Hookwake was upgraded, start its runner again");
    ExitCode::from(CANNOT_WORK)
}

struct Stops {
    terminate: unix::Signal,
    kill: unix::Signal,
}

impl Stops {
    /// Returns how long the agent may take to end.
    async fn next(&mut self) -> Duration {
        tokio::select! {
            biased;
            _ = self.terminate.recv() => GRACE,
            _ = self.kill.recv() => Duration::ZERO,
        }
    }
}

async fn take_orders() -> io::Result<()> {
    let mut stops =
        Stops { terminate: signal(SignalKind::terminate())?, kill: signal(SignalKind::from_raw(KILL.as_raw()))? };
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mut line = Line::new(io::stdin().as_fd().try_clone_to_owned()?.into())?;
    loop {
        let order = tokio::select! {
            biased;
            _ = stops.next() => None,
            order = line.receive_order() => order?,
        };
        let Some((order, pipes)) = order else { return Ok(()) };
        let report = supervise(&order, pipes, &mut stops, &mut line).await;
        let report = report.unwrap_or_else(|error| Report::CannotStart(error.to_string()));
        if line.send(&report).await.is_err() {
            return hookwake_files::remove_tree(order.scratch.as_ref());
        }
        if !report.leaves_it_free() {
            return Ok(());
        }
    }
}

async fn supervise(order: &Order, pipes: [OwnedFd; 3], stops: &mut Stops, line: &mut Line) -> io::Result<Report> {
    let mut child_ended = signal(SignalKind::child())?;
    let agent = start(order, pipes)?;
    if order.reports_start {
        // If the runner is gone, the end of its line says so below.
        let _ = line.send(&News::Started { pid: agent.as_raw_nonzero().get() }).await;
    }
    let mut family = Family::of(agent, order.run_token());
    // A system that shuts down signals the agent too, so how the agent exits then means nothing.
    let stop = loop {
        tokio::select! {
            biased;
            grace = stops.next() => break Some(grace),
            _ = child_ended.recv() => {}
            control = line.receive() => match control {
                Some(Control::Pause) => family.signal(Signal::STOP),
                Some(Control::Resume) => family.signal(Signal::CONT),
                None => break Some(Duration::ZERO),
            },
        }
        family.reap();
        if family.status.is_some() {
            break None;
        }
    };
    family.end(if stop.is_some() { Duration::ZERO } else { LINGER }, stop.unwrap_or(GRACE)).await;
    Ok(match (stop, family.status) {
        (None, Some(status)) => Report::Exited { status: shell_status(status), has_left_children: family.reap() },
        _ => Report::Stopped,
    })
}

fn start(order: &Order, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
    let mut command = Command::new(&order.program);
    command.args(&order.arguments).env_clear().envs(order.env.iter().cloned()).current_dir(&order.folder);
    command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
    Ok(Pid::from_child(&command.spawn()?))
}

fn shell_status(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}
