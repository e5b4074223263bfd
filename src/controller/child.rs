//! Tracks the running child processes, and terminates them with all that they have started: first with SIGTERM, and only
//! after a while with SIGKILL.
//!
//! The delay gives a program time to clean up. If Helm is killed outright, it leaves its release pending and refuses
//! later upgrades.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

use super::process_tree;

const TERMINATE_TIMEOUT: Duration = Duration::from_secs(10);

static RUNNING: Mutex<Vec<Tracked>> = Mutex::new(Vec::new());
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// What waits for a program. A task can be cancelled, but a blocked thread resumes only when the program ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waiter {
    Task,
    BlockedThread,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Tracked {
    pid: Option<Pid>,
    /// The inode of its standard output, which its children may hold open after it has ended.
    pipe: Option<u64>,
    waiter: Waiter,
}

/// A program that is terminated when this is dropped, unless it has finished.
///
/// It owns the output pipes so that they stay open until then. A program that prints while it cleans up would
/// otherwise die of SIGPIPE.
pub(super) struct RunningChild {
    pub child: Child,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    /// Whether the program has ended, and its standard output is closed. A daemon that it leaves is meant to stay.
    pub has_finished: bool,
    tracked: Tracked,
}

impl RunningChild {
    pub(super) fn spawn(command: std::process::Command, waiter: Waiter) -> io::Result<Self> {
        let mut child = Command::from(command).kill_on_drop(true).spawn()?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let pipe = child.stdout.as_ref().and_then(|pipe| Some(rustix::fs::fstat(pipe).ok()?.st_ino));
        let tracked = Tracked { pid, pipe, waiter };
        RUNNING.lock().push(tracked);
        Ok(Self { stdout: child.stdout.take(), stderr: child.stderr.take(), child, has_finished: false, tracked })
    }
}

impl Drop for RunningChild {
    /// This blocks, because the caller may remove files that the program needs next, such as Helm's kubeconfig.
    fn drop(&mut self) {
        if !self.has_finished {
            terminate(|program| *program == self.tracked, TERMINATE_TIMEOUT);
        }
        RUNNING.lock().retain(|program| *program != self.tracked);
    }
}

/// Terminates the programs that are still running. Call it before the process exits, because exiting drops nothing.
pub(crate) fn terminate_programs() {
    terminate(|_| true, TERMINATE_TIMEOUT);
}

/// Terminates the programs that block a thread, such as an inventory script, so that the run can stop. A second call
/// kills them at once.
pub(crate) fn interrupt_blocking_programs() {
    let patience = if IS_INTERRUPTED.swap(true, Ordering::SeqCst) { Duration::ZERO } else { TERMINATE_TIMEOUT };
    terminate(|program| program.waiter == Waiter::BlockedThread, patience);
}

/// Whether a signal has asked runbook to stop.
pub(crate) fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Ordering::SeqCst)
}

fn terminate(is_selected: impl Fn(&Tracked) -> bool, patience: Duration) {
    let programs: Vec<_> = RUNNING.lock().iter().copied().filter(is_selected).collect();
    let pids: Vec<_> = programs.iter().filter_map(|program| program.pid).filter(|pid| is_running(*pid)).collect();
    let pipes: Vec<_> = programs.iter().filter_map(|program| program.pipe).collect();
    process_tree::terminate(&pids, &pipes, patience);
}

/// Whether a child of this process has not ended yet. It leaves the exit status for tokio to collect.
fn is_running(pid: Pid) -> bool {
    matches!(waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT), Ok(None))
}
