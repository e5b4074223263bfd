//! Handles Ctrl-C, SIGTERM and SIGHUP. The first signal lets the changes in flight finish, and a second stops at once.

use std::sync::atomic::{AtomicBool, Ordering};

use futures::stream::{self, BoxStream, SelectAll};
use futures::{StreamExt, future};
use tokio::signal::unix::{SignalKind, signal};

use super::Exit;
use crate::contract::Shutdown;
use crate::controller::{Warning, block_on, interrupt_blocking_programs, terminate_programs};
use crate::engine::Engine;
use crate::playbook::Playbook;
use crate::report::Console;
use crate::value::{Error, ErrorKind, Result};

/// Whether the command stops by itself after a signal.
static IS_LISTENING: AtomicBool = AtomicBool::new(false);

pub(super) struct Signals(SelectAll<BoxStream<'static, SignalKind>>);

/// How supervised work ended.
pub(super) enum SupervisedResult<T> {
    /// No signal came.
    Finished(T),
    /// A signal came and the writes in flight finished. The work's result is here if it ended in time.
    Interrupted(Option<T>),
    /// A second signal came while a write was in flight.
    Aborted,
}

/// Waits for a command that `start` runs on other threads. A signal ends the programs that block the command, which
/// cannot act on it meanwhile. Unless the command listens for signals by then, the process ends too.
///
/// This has a runtime of its own, so that it works even if every thread of the command is blocked.
pub(super) fn forward_during<F: Future<Output: Send> + Send>(start: impl FnOnce() -> F + Send) -> Result<F::Output> {
    let forward = async {
        let mut signals = Signals::subscribe()?;
        let mut command = std::pin::pin!(start());
        loop {
            tokio::select! {
                ended = &mut command => return Ok(ended),
                () = signals.next() => {}
            }
            let is_listening = IS_LISTENING.load(Ordering::SeqCst);
            std::thread::spawn(move || {
                interrupt_blocking_programs();
                if !is_listening {
                    terminate_programs();
                    #[expect(clippy::exit, reason = "the command may be blocked for good, and it writes to no target")]
                    std::process::exit(Exit::Interrupted.code().into());
                }
            });
        }
    };
    block_on(forward).map_err(cannot_listen)?
}

fn cannot_listen(cause: std::io::Error) -> Error {
    Error::new(format!("cannot listen for signals: {cause}"))
}

/// Whether the process was started with SIGHUP ignored, as `nohup` starts it. Listening for the signal would undo that.
fn is_hangup_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SignalKind::hangup().as_raw_value() - 1)) != 0)
}

impl Signals {
    pub(super) fn listen() -> Result<Self> {
        Self::subscribe().inspect(|_| IS_LISTENING.store(true, Ordering::SeqCst))
    }

    fn subscribe() -> Result<Self> {
        let listen = |kind| {
            let mut received = signal(kind).map_err(cannot_listen)?;
            Ok(stream::poll_fn(move |context| received.poll_recv(context)).map(move |()| kind).boxed())
        };
        let hangup = (!is_hangup_ignored()).then(SignalKind::hangup);
        [SignalKind::interrupt(), SignalKind::terminate()]
            .into_iter()
            .chain(hangup)
            .map(listen)
            .collect::<Result<_>>()
            .map(Self)
    }

    pub(super) async fn next(&mut self) {
        self.0.next().await;
    }

    /// A terminal that closes sends SIGHUP twice, through the shell and through the kernel, so that is never a demand to
    /// stop at once.
    async fn next_but_hangup(&mut self) {
        self.0.by_ref().any(|kind| future::ready(kind != SignalKind::hangup())).await;
    }

    /// Runs work that writes to no target, and drops it at the first signal.
    pub(super) async fn unless_signalled<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            result = work => result,
            () = self.next() => Err(Error::of_kind(ErrorKind::Interrupted, "interrupted")),
        }
    }

    /// Runs the playbooks until they end or signals stop them. An interrupted run still prints its recap.
    pub(super) async fn run_playbooks(
        &mut self,
        engine: &Engine,
        playbooks: &[Playbook],
        console: &Console,
    ) -> Result<Exit> {
        let shutdown = engine.gate().shutdown();
        let (has_recap, message) = match self.supervise(engine.apply(playbooks), shutdown, console).await {
            // The run stops itself after an error of the engine, or when the plan does not allow a change.
            SupervisedResult::Finished(outcome) if shutdown.is_requested() => return outcome.map(|_| Exit::Error),
            SupervisedResult::Finished(outcome) => return outcome.map(Exit::from),
            SupervisedResult::Interrupted(outcome) => (outcome.is_some_and(|outcome| outcome.is_ok()), "interrupted"),
            SupervisedResult::Aborted => (false, "interrupted: a change that was in flight may be partly made"),
        };
        if !has_recap {
            engine.report_recap();
        }
        console.error(&Error::new(message));
        Ok(Exit::Interrupted)
    }

    /// Runs `work`, whose writes pass a gate with this `shutdown`, until it ends or signals stop it.
    pub(super) async fn supervise<T>(
        &mut self,
        work: impl Future<Output = T>,
        shutdown: &Shutdown,
        console: &Console,
    ) -> SupervisedResult<T> {
        let mut work = Box::pin(work);
        tokio::select! {
            // A signal that came during start-up must stop the work before its first write.
            biased;
            () = self.next() => shutdown.request(),
            result = &mut work => return SupervisedResult::Finished(result),
        }
        let message = "stopping when the changes in flight are done; a second signal stops at once".into();
        console.warning(Warning { message, location: None });
        tokio::select! {
            result = &mut work => SupervisedResult::Interrupted(Some(result)),
            () = shutdown.settled() => SupervisedResult::Interrupted(None),
            () = self.next_but_hangup() => SupervisedResult::Aborted,
        }
    }
}
