//! Tracks the running child processes, and terminates them: first with SIGTERM, and only after a while with SIGKILL.
//!
//! The delay gives a program time to clean up. If Helm is killed outright, it leaves its release pending and refuses
//! later upgrades.

use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

const TERMINATE_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

static RUNNING: Mutex<Vec<(Pid, Waiter)>> = Mutex::new(Vec::new());

/// What waits for a program. A task can be cancelled, but a blocked thread resumes only when the program ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waiter {
    Task,
    BlockedThread,
}

/// A program that is terminated when this is dropped.
///
/// It owns the output pipes so that they stay open until then. A program that prints while it cleans up would
/// otherwise die of SIGPIPE.
pub(super) struct RunningChild {
    pub child: Child,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    pid: Option<Pid>,
}

impl RunningChild {
    pub(super) fn spawn(command: std::process::Command, waiter: Waiter) -> io::Result<Self> {
        let mut child = Command::from(command).kill_on_drop(true).spawn()?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        RUNNING.lock().extend(pid.map(|pid| (pid, waiter)));
        Ok(Self { stdout: child.stdout.take(), stderr: child.stderr.take(), child, pid })
    }
}

impl Drop for RunningChild {
    /// This blocks, because the caller may remove files that the program needs next, such as Helm's kubeconfig.
    fn drop(&mut self) {
        terminate(self.pid.filter(|_| self.child.id().is_some()).as_slice());
        RUNNING.lock().retain(|(pid, _)| Some(*pid) != self.pid);
    }
}

/// Terminates the programs that are still running. Call it before the process exits, because exiting drops nothing.
pub(crate) fn terminate_programs() {
    let running: Vec<_> = RUNNING.lock().iter().map(|(pid, _)| *pid).collect();
    terminate(&running);
}

/// Sends SIGTERM to the programs that block a thread, such as an inventory script, so that the run can stop.
pub(crate) fn interrupt_blocking_programs() {
    for (pid, _) in RUNNING.lock().iter().filter(|(pid, waiter)| *waiter == Waiter::BlockedThread && is_running(*pid)) {
        kill_process(*pid, Signal::TERM).ok();
    }
}

fn terminate(programs: &[Pid]) {
    for pid in programs.iter().filter(|pid| is_running(**pid)) {
        kill_process(*pid, Signal::TERM).ok();
    }
    let deadline = Instant::now() + TERMINATE_TIMEOUT;
    while programs.iter().any(|pid| is_running(*pid)) && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Whether a child of this process has not ended yet. It leaves the exit status for tokio to collect.
fn is_running(pid: Pid) -> bool {
    matches!(waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT), Ok(None))
}
