//! Ending everything that an agent started.
//!
//! A process group is not enough: Claude Code gives each shell command a session of its own.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::time::{Instant, sleep};

use crate::agent::environment::RUN_TOKEN;

/// A process that outlasts SIGKILL this long is stuck in the kernel, or is another user's.
const GIVE_UP: Duration = Duration::from_secs(5);
const SWEEP_PAUSE: Duration = Duration::from_millis(20);

/// The agent and all that it started.
pub(super) struct Family {
    pub(super) agent: Pid,
    pub(super) status: Option<ExitStatus>,
}

impl Family {
    /// Collects children that have ended, and returns whether any is left.
    pub(super) fn reap(&mut self) -> bool {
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
    pub(super) async fn end(&mut self, token: Option<&OsStr>, linger: Duration, grace: Duration) {
        let is_linux = cfg!(target_os = "linux");
        // On macOS the token is all that ties an orphan to us.
        let token = token.filter(|_| !is_linux);
        let (this, grace) = (std::process::id(), linger + grace);
        let began = Instant::now();
        let mut asked = HashSet::new();
        while began.elapsed() < grace + GIVE_UP {
            let has_children = self.reap();
            // On Linux orphans become our children, so having none is the whole answer.
            let mut members = if has_children || !is_linux { living_members(Some(this), token) } else { Vec::new() };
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
pub(in crate::agent) fn kill_strays(token: &OsStr) {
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
