//! `hookwake supervise`: a small process between the runner and one agent. When the agent exits,
//! is stopped, or loses its runner, it ends everything that the agent started.
//!
//! A process group is not enough: Claude Code gives each shell command a session of its own, and
//! a killed runner can signal nobody.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, getppid, kill_process, kill_process_group, wait};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use super::environment::RUN_TOKEN;

/// Asks a supervisor to kill at once. SIGTERM asks it to allow [`GRACE`].
pub(super) const KILL: Signal = Signal::QUIT;
pub(super) const CANNOT_START: &str = "hookwake cannot start the agent: ";
pub(super) const CANNOT_START_STATUS: i32 = 127;

/// For a filter that the agent's output is still passing through when it exits.
const LINGER: Duration = Duration::from_secs(1);
const GRACE: Duration = Duration::from_secs(2);
/// A process that outlasts SIGKILL this long is stuck in the kernel, or is another user's.
const GIVE_UP: Duration = Duration::from_secs(5);
const RUNNER_GLANCE: Duration = Duration::from_millis(100);
const SWEEP_PAUSE: Duration = Duration::from_millis(20);

/// It is parsed apart from the other commands, whose options also read the agent's environment.
#[derive(clap::Parser)]
pub(crate) struct Supervise {
    runner: i32,
    /// Removed if the runner is no longer there to do it.
    scratch: PathBuf,
    program: PathBuf,
    arguments: Vec<OsString>,
}

impl Supervise {
    pub(crate) fn main(self) -> ExitCode {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let status = runtime.and_then(|runtime| runtime.block_on(self.supervise())).unwrap_or_else(|error| {
            eprintln!("{CANNOT_START}{error}");
            CANNOT_START_STATUS
        });
        u8::try_from(status).map_or(ExitCode::FAILURE, ExitCode::from)
    }

    async fn supervise(&self) -> io::Result<i32> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut kill = signal(SignalKind::from_raw(KILL.as_raw()))?;
        let mut child_ended = signal(SignalKind::child())?;
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(getpid()))?;
        let agent = Command::new(&self.program).args(&self.arguments).process_group(0).spawn()?;
        let mut family = Family { agent: Pid::from_child(&agent), status: None };

        // A system that shuts down signals the agent too, so how the agent exits then means nothing.
        let stop = loop {
            tokio::select! {
                biased;
                _ = terminate.recv() => break Some(GRACE),
                _ = kill.recv() => break Some(Duration::ZERO),
                _ = child_ended.recv() => {}
                () = sleep(RUNNER_GLANCE) => {}
            }
            family.reap();
            if family.status.is_some() {
                break None;
            }
            if self.has_lost_runner() {
                break Some(Duration::ZERO);
            }
        };
        family.end(if stop.is_some() { Duration::ZERO } else { LINGER }, stop.unwrap_or(GRACE)).await;
        if self.has_lost_runner() {
            let _ = crate::files::remove_tree(&self.scratch);
        }
        if stop.is_some() {
            // Every exit status could be the agent's own, so dying by a signal is what says "stopped".
            kill_process(getpid(), Signal::KILL)?;
        }
        Ok(family.status.map_or(1, shell_status))
    }

    fn has_lost_runner(&self) -> bool {
        getppid() != Pid::from_raw(self.runner)
    }
}

fn shell_status(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// The agent and all that it started.
struct Family {
    agent: Pid,
    status: Option<ExitStatus>,
}

impl Family {
    /// Collects children that have ended, and returns whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.agent => {
                    self.status = Some(ExitStatus::from_raw(status.as_raw()));
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// Leaves them alone for `linger`, then asks them to end, and kills them `grace` later.
    async fn end(&mut self, linger: Duration, grace: Duration) {
        let is_linux = cfg!(target_os = "linux");
        // On macOS the token is all that ties an orphan to us.
        let token = std::env::var_os(RUN_TOKEN).filter(|_| !is_linux);
        let (this, grace) = (std::process::id(), linger + grace);
        let began = Instant::now();
        let mut asked = HashSet::new();
        while began.elapsed() < grace + GIVE_UP {
            let has_children = self.reap();
            // On Linux orphans become our children, so having none is the whole answer.
            let mut members =
                if has_children || !is_linux { living_members(Some(this), token.as_deref()) } else { Vec::new() };
            if !has_children && members.is_empty() {
                break;
            }
            let is_overdue = began.elapsed() >= grace;
            if is_overdue {
                let _ = kill_process_group(self.agent, Signal::KILL);
            }
            // The agent first, or it could take the end of its child for a reason to carry on.
            members.sort_by_key(|pid| *pid != self.agent);
            // Any of them may have ended meanwhile.
            for pid in members.into_iter().filter(|pid| is_overdue || began.elapsed() >= linger && asked.insert(*pid)) {
                let _ = kill_process(pid, if is_overdue { Signal::KILL } else { Signal::TERM });
            }
            sleep(SWEEP_PAUSE).await;
        }
    }
}

/// For a supervisor that was itself killed, and may have left its agent behind.
pub(super) fn kill_strays(token: &OsStr) {
    for pid in living_members(None, Some(token)) {
        let _ = kill_process(pid, Signal::KILL);
    }
}

/// The descendants of `ancestor`, and any other process that carries the run's token.
fn living_members(ancestor: Option<u32>, token: Option<&OsStr>) -> Vec<Pid> {
    let mark = token.map(|token| [OsStr::new(RUN_TOKEN), token].join(OsStr::new("=")));
    let environ = if mark.is_some() { UpdateKind::Always } else { UpdateKind::Never };
    let mut system = System::new();
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(environ);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);

    let this = sysinfo::Pid::from_u32(std::process::id());
    let is_member = |process: &&sysinfo::Process| {
        let ancestors = std::iter::successors(process.parent(), |pid| system.process(*pid)?.parent());
        let is_ours = ancestors.take(system.processes().len()).any(|pid| Some(pid.as_u32()) == ancestor)
            || mark.as_ref().is_some_and(|mark| process.environ().contains(mark));
        is_ours && process.pid() != this && process.status() != ProcessStatus::Zombie
    };
    let members = system.processes().values().filter(is_member);
    members.filter_map(|process| Pid::from_raw(process.pid().as_u32().cast_signed())).collect()
}
