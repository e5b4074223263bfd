//! `runbook rollback`: undoes the changes of a recorded run.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use clap::Args;

use super::flags::{ProjectFlags, RunFlags};
use super::play::LoadedPlaybooks;
use super::record_flags::StateDirFlag;
use super::setup::{CommandSetup, controller_from_process};
use super::signals::{Signals, SupervisedResult};
use super::{Exit, fail, fail_to_start};
use crate::contract::{ChangeGate, Context, EntryId};
use crate::controller::config;
use crate::engine::EngineOptions;
use crate::journal::{self, Journal, RunInvocation, UndoResult};
use crate::report::history;
use crate::value::{Error, ErrorKind, Map, Result};

#[derive(Args)]
#[command(args_override_self = true)]
pub(super) struct RollbackCommand {
    /// The run, as `history` names it. By default, the last run from this directory that is not fully rolled back
    run: Option<String>,
    /// Also roll back what someone has changed since, bound volume claims, and anything that contains others' work
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    running: RunFlags,
    #[command(flatten)]
    state: StateDirFlag,
}

#[derive(Clone, Copy, Default)]
pub(super) struct RollbackOptions {
    is_check: bool,
    is_forced: bool,
}

impl RollbackCommand {
    pub(super) async fn run(mut self) -> Exit {
        let prepared = self.find_journal().and_then(|journal| {
            if let Some(journal) = &journal {
                self.reuse_invocation(&journal.header.invocation);
            }
            Ok((journal, CommandSetup::new(&[&self.project, &self.running], &self.project.vault)?))
        });
        match prepared {
            Ok((Some(journal), setup)) => {
                self.run_with(&setup, &journal).await.unwrap_or_else(|error| fail(&setup.console, &error))
            }
            Ok((None, setup)) => {
                let error = Error::new("no run from this directory is left to roll back");
                fail(
                    &setup.console,
                    &error.hint("`runbook history` lists the runs; `--state-dir` names another directory of journals"),
                )
            }
            Err(error) => fail_to_start(error),
        }
    }

    fn find_journal(&self) -> Result<Option<Journal>> {
        if self.project.limit.is_some() {
            return Err(Error::new("a run is rolled back as a whole, so `rollback` does not take `--limit`"));
        }
        let store = self.state.store(&controller_from_process()?)?;
        self.run.as_ref().map_or_else(|| store.last_not_rolled_back(), |run| store.find_journal(run).map(Some))
    }

    /// Adds the files that the original run was given, if they still exist.
    fn reuse_invocation(&mut self, original: &RunInvocation) {
        self.running.reuse_password_files(&original.password_files);
        let project = &mut self.project;
        let exists = |file: &str| Path::new(file).exists();
        if project.inventory.is_empty() {
            project.inventory =
                original.inventory.iter().filter(|source| source.contains(',') || exists(source)).cloned().collect();
        }
        project
            .extra_vars
            .splice(..0, original.variable_files.iter().filter(|file| exists(file)).map(|file| format!("@{file}")));
        let vault_ids =
            original.vault_ids.iter().filter(|id| exists(id.split_once('@').map_or(id, |(_, source)| source)));
        project.vault.vault_id.extend(vault_ids.cloned());
    }

    async fn run_with(&self, setup: &CommandSetup, journal: &Journal) -> Result<Exit> {
        let options = self.running.apply_to(EngineOptions::default());
        let engine = setup.engine(&self.project, options, Arc::new(Vec::new()))?;
        // The playbooks only supply credentials, so errors in them are ignored: the commit that broke them may be the
        // very change to roll back.
        let playbooks = engine.load(&journal.header.invocation.playbooks).unwrap_or_default();
        let rollback_options = RollbackOptions { is_check: self.running.check, is_forced: self.force };
        roll_back(
            setup,
            journal,
            &LoadedPlaybooks { engine, playbooks },
            HashMap::new(),
            rollback_options,
            &mut Signals::listen()?,
        )
        .await
    }
}

pub(super) async fn roll_back(
    setup: &CommandSetup,
    journal: &Journal,
    LoadedPlaybooks { engine, playbooks }: &LoadedPlaybooks,
    task_contexts: HashMap<EntryId, (Map, Context)>,
    RollbackOptions { is_check, is_forced }: RollbackOptions,
    signals: &mut Signals,
) -> Result<Exit> {
    let console = &setup.console;
    let shows_diff = is_check || setup.controller.config.flag(config::DIFF_ALWAYS);
    console.print_banner(&format!("ROLLBACK [{} by {}]", journal.header.run, journal.header.user));
    let on_result = &|entry: &_, details: &_, result: &_| {
        history::print_undo_result(console, entry, details, result, is_check, shows_diff);
    };
    let gate = &ChangeGate::default();
    let rollback = journal::Rollback { engine, playbooks, task_contexts, gate, is_check, is_forced, on_result };
    let results = match signals.supervise(rollback.run(journal), gate.shutdown(), console).await {
        SupervisedResult::Finished(results) => results,
        SupervisedResult::Interrupted(_) | SupervisedResult::Aborted => {
            let error = Error::of_kind(ErrorKind::Interrupted, "the rollback was interrupted");
            return Err(error.hint("run `runbook rollback` again to continue it"));
        }
    };
    engine.close().await;
    let results = results?;
    history::print_summary(console, &results);
    Ok(if results.iter().any(UndoResult::is_unresolved) { Exit::HostFailed } else { Exit::Success })
}
