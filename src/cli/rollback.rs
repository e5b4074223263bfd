//! `runbook rollback`: undoes the changes of a recorded run.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use clap::Args;
use parking_lot::Mutex;

use super::Exit;
use super::flags::{ProjectFlags, RunFlags, SettingOverrides};
use super::play::{LoadedPlaybooks, RunResult};
use super::record_flags::{LockFlags, ReportFlags};
use super::setup::CommandSetup;
use super::signals::{Signals, SupervisedResult};
use crate::contract::{ChangeGate, Context, EntryId, RunLock};
use crate::controller::config;
use crate::engine::EngineOptions;
use crate::journal::{self, Journal, JournalStore, RollbackOutcome, RollbackReport, RunInvocation};
use crate::report::{DefaultReporter, ResultFilter, history};
use crate::state::StateLock;
use crate::value::{Error, ErrorKind, Map, Result};

#[derive(Args)]
#[command(args_override_self = true)]
pub(super) struct RollbackCommand {
    /// The run, as `history` names it. By default, the environment's last run that is not fully rolled back
    run: Option<String>,
    /// Also roll back what someone has changed since, bound volume claims, and anything that contains others' work
    #[arg(long)]
    force: bool,
    /// Do not run the handlers that the undone changes notified
    #[arg(long)]
    skip_handlers: bool,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    running: RunFlags,
    #[command(flatten)]
    reports: ReportFlags,
    #[command(flatten)]
    lock: LockFlags,
}

#[derive(Default)]
pub(super) struct RollbackOptions {
    pub is_check: bool,
    pub is_forced: bool,
    pub skips_handlers: bool,
    /// See [`journal::Rollback::task_contexts`].
    pub task_contexts: Option<HashMap<EntryId, (Map, Context)>>,
}

impl RollbackCommand {
    pub(super) async fn run(mut self) -> Result<Exit> {
        let mut signals = Signals::listen()?;
        // The vault's password is needed only once the run is known, which may name a file that holds it.
        let setup = CommandSetup::without_vault(&self.settings())?;
        let mut run_result = RunResult { exit: Exit::Success, ..RunResult::not_started(&setup, "rollback") };
        let mut lock = None;
        let found = match signals.unless_signalled(self.find_and_lock(&setup, &mut lock)).await {
            Ok(journal) if journal.has_work_left() => {
                self.roll_back(&journal, &mut run_result, lock.clone(), &mut signals).await
            }
            Ok(journal) => {
                history::print_nothing_to_roll_back(&setup.console, &journal, self.run.is_some());
                Ok(())
            }
            Err(error) => Err(error),
        };
        if let Err(error) = found {
            run_result.fail(&setup, &error);
        }
        if let Some(lock) = lock {
            lock.release().await;
        }
        Ok(self.reports.write(&setup, run_result))
    }

    fn settings(&self) -> [&dyn SettingOverrides; 3] {
        [&self.project, &self.running, &self.lock]
    }

    /// Finds the run, and locks its hosts unless this is only a check.
    async fn find_and_lock(&self, setup: &CommandSetup, lock: &mut Option<Arc<StateLock>>) -> Result<Journal> {
        if self.project.limit.is_some() {
            return Err(Error::new("a run is rolled back as a whole, so `rollback` does not take `--limit`"));
        }
        let store = setup.journal_store()?;
        let journal = self.find_journal(setup, &store).await?;
        if self.running.check || !journal.has_work_left() {
            return Ok(journal);
        }
        let lock = lock.insert(store.lock(&journal.environment, false));
        lock.acquire(journal.hosts().map(String::from).collect()).await?;
        // Whoever held the lock may have gone on with the run, rolled it back, or made a later one.
        let current = self.find_journal(setup, &store).await?;
        if current.header.run != journal.header.run {
            let error = Error::new(format!("run {} is no longer the last one to roll back", journal.header.run));
            return Err(error.hint("look at `runbook history`, and name the run; nothing was changed"));
        }
        lock.acquire(current.hosts().map(String::from).collect()).await?;
        current.reload().await
    }

    async fn find_journal(&self, setup: &CommandSetup, store: &JournalStore) -> Result<Journal> {
        let named = setup.named_environment(&self.project.inventory);
        if let Some(run) = &self.run {
            let journal = store.find_journal(run).await?;
            // An inventory that has been moved, or was only temporary, has to be given under another name.
            let sources = setup.controller.inventory_sources(&journal.header.invocation.inventory);
            if let Some(named) =
                named.filter(|named| *named != journal.environment && sources.iter().all(|source| is_available(source)))
            {
                return Err(Error::new(format!(
                    "run {} was made in {}, and not in {named}",
                    journal.header.run, journal.environment
                )));
            }
            return Ok(journal);
        }
        let environment = match named {
            Some(named) => Some(named),
            None => store.only_environment().await?,
        };
        let found = match &environment {
            Some(environment) => store.last_to_roll_back(environment).await?,
            None => None,
        };
        found.ok_or_else(|| {
            let place = environment.map_or_else(|| "of this project".into(), |environment| format!("in {environment}"));
            Error::new(format!("no run {place} is left to roll back"))
                .hint("`runbook history` lists the runs; `--state` names another store")
        })
    }

    /// Adds the files that the original run was given, if they still exist.
    fn reuse_invocation(&mut self, original: &RunInvocation) {
        self.running.reuse_password_files(&original.password_files);
        let project = &mut self.project;
        let exists = |file: &str| Path::new(file).exists();
        if project.inventory.is_empty() {
            project.inventory = original.inventory.iter().filter(|source| is_available(source)).cloned().collect();
        }
        project
            .extra_vars
            .splice(..0, original.variable_files.iter().filter(|file| exists(file)).map(|file| format!("@{file}")));
        let vault_ids =
            original.vault_ids.iter().filter(|id| exists(id.split_once('@').map_or(id, |(_, source)| source)));
        project.vault.vault_id.extend(vault_ids.cloned());
    }

    async fn roll_back(
        &mut self,
        journal: &Journal,
        run_result: &mut RunResult,
        lock: Option<Arc<StateLock>>,
        signals: &mut Signals,
    ) -> Result<()> {
        self.reuse_invocation(&journal.header.invocation);
        let setup = &CommandSetup::new(&self.settings(), &self.project.vault)?;
        let gate = Arc::new(ChangeGate::default().with_lock(lock.map(|lock| lock as _)));
        gate.start_rollback();
        let options = self.running.apply_to(EngineOptions { gate, ..EngineOptions::default() });
        setup.console.open_log(&setup.controller);
        let reporter = DefaultReporter::new(setup.console.clone(), &setup.controller.config, ResultFilter::All);
        setup.add_plugins_beside(&journal.header.invocation.playbooks);
        let engine = setup.engine(&self.project, options, Arc::new(reporter))?;
        // The playbooks only supply credentials and handlers, so errors in them do not stop the undos: the commit that
        // broke them may be the very change to roll back.
        let playbooks = engine.load(&journal.header.invocation.playbooks).unwrap_or_default();
        let options = RollbackOptions {
            is_check: self.running.check,
            is_forced: self.force,
            skips_handlers: self.skip_handlers,
            task_contexts: None,
        };
        let (report, exit) = roll_back(setup, journal, &LoadedPlaybooks { engine, playbooks }, options, signals).await;
        run_result.exit = exit;
        run_result.report.run = Some(journal.header.run.clone());
        run_result.report.rollback = Some(report);
        Ok(())
    }
}

/// Whether an inventory source is a list of hosts, or a file that exists.
fn is_available(source: &str) -> bool {
    source.contains(',') || Path::new(source).exists()
}

/// Rolls the run back, and prints how that goes.
pub(super) async fn roll_back(
    CommandSetup { controller, console, .. }: &CommandSetup,
    journal: &Journal,
    LoadedPlaybooks { engine, playbooks }: &LoadedPlaybooks,
    RollbackOptions { is_check, is_forced, skips_handlers, task_contexts }: RollbackOptions,
    signals: &mut Signals,
) -> (RollbackReport, Exit) {
    let header = &journal.header;
    console.print_banner(&format!("ROLLBACK [{} by {}]", header.run, header.user));
    let shows_diff = is_check || controller.config.flag(config::DIFF_ALWAYS);
    let reporter = &history::RollbackPrinter { console, is_check, shows_diff };
    let report = &Mutex::new(RollbackReport::new(&header.run, &controller.secrets));
    engine.gate().start_rollback();
    let rollback =
        journal::Rollback { engine, playbooks, task_contexts, is_check, is_forced, skips_handlers, reporter, report };
    let ended = signals.supervise(rollback.run(journal), engine.gate().shutdown(), console).await;
    let mut report = report.lock().clone();
    let interrupted = |kind, message| Error::of_kind(kind, message).hint("run `runbook rollback` again to continue it");
    let error = match ended {
        SupervisedResult::Finished(result) => {
            engine.close().await;
            let has_stopped = report.outcome == RollbackOutcome::Interrupted;
            result
                .err()
                .or_else(|| has_stopped.then(|| interrupted(ErrorKind::Other, "the rollback has stopped early")))
        }
        ended => {
            // Closing releases the locks that the rollback holds in clusters.
            if matches!(ended, SupervisedResult::Interrupted(_)) {
                engine.close().await;
            }
            Some(interrupted(ErrorKind::Interrupted, "the rollback was interrupted"))
        }
    };
    let Some(error) = error else {
        history::print_summary(console, &report, is_check);
        let exit = if report.outcome == RollbackOutcome::Complete { Exit::Success } else { Exit::HostFailed };
        return (report, exit);
    };
    report.add_error(&error);
    if error.kind != ErrorKind::Interrupted {
        report.finish();
    }
    (report, super::fail(console, &error))
}
