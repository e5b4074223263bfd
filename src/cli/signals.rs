//! Handles Ctrl-C and SIGTERM. The first signal lets the changes in flight finish, and a second stops at once.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Exit;
use crate::contract::Shutdown;
use crate::controller::{Warning, interrupt_blocking_programs};
use crate::engine::Engine;
use crate::playbook::Playbook;
use crate::report::Console;
use crate::value::{Error, ErrorKind, Result};

/// How long tasks get to report their finished changes after a signal. Tasks that are still waiting are then dropped.
const GRACE_PERIOD: Duration = Duration::from_millis(300);

pub(super) struct Signals([Signal; 2]);

/// How supervised work ended.
pub(super) enum SupervisedResult<T> {
    /// No signal came.
    Finished(T),
    /// A signal came and the writes in flight finished. The work's result is here if it ended in time.
    Interrupted(Option<T>),
    /// A second signal came while a write was in flight.
    Aborted,
}

impl Signals {
    pub(super) fn listen() -> Result<Self> {
        // The command itself cannot act on a signal while it is blocked on a program, so a task of its own does that.
        let mut forwarded = Self::subscribe()?;
        tokio::spawn(async move {
            loop {
                forwarded.next().await;
                interrupt_blocking_programs();
            }
        });
        Self::subscribe()
    }

    fn subscribe() -> Result<Self> {
        let listen = |kind| signal(kind).map_err(|cause| Error::new(format!("cannot listen for signals: {cause}")));
        Ok(Self([listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?]))
    }

    pub(super) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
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
            // The gate requests a shutdown when the plan does not allow a change.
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
        let drained = async {
            shutdown.drained().await;
            tokio::time::sleep(GRACE_PERIOD).await;
        };
        tokio::select! {
            result = &mut work => SupervisedResult::Interrupted(Some(result)),
            () = drained => SupervisedResult::Interrupted(None),
            () = self.next() => SupervisedResult::Aborted,
        }
    }
}
