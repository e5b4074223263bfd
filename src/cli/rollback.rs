//! `runbook rollback`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use clap::Args;

use super::flags::{ProjectFlags, RunFlags};
use super::play::Staged;
use super::records::StateFlag;
use super::setup::{Setup, surroundings};
use super::signals::{Ending, Signals};
use super::{Exit, fail, fail_to_start};
use crate::contract::{ChangeGate, Context, EntryId};
use crate::controller::config;
use crate::engine::EngineOptions;
use crate::journal::{self, Journal, RunInvocation, UndoResult};
use crate::report::history;
use crate::value::{Error, ErrorKind, Map, Result};

#[derive(Args)]
#[command(args_override_self = true)]
pub(super) struct Rollback {
    /// The run, as `history` names it. By default, the last from this folder that still stands
    run: Option<String>,
    /// Also take back what someone has changed since, bound volume claims, and what holds things of others
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    running: RunFlags,
    #[command(flatten)]
    state: StateFlag,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Manner {
    is_check: bool,
    is_forced: bool,
}

impl Rollback {
    pub async fn run(mut self) -> Exit {
        let prepared = self.journal().and_then(|journal| {
            journal.iter().for_each(|journal| self.recall(&journal.header.invocation));
            Ok((journal, Setup::new(&[&self.project, &self.running], &self.project.vault)?))
        });
        match prepared {
            Ok((Some(journal), setup)) => {
                self.run_with(&setup, &journal).await.unwrap_or_else(|it| fail(&setup.console, &it))
            }
            Ok((None, setup)) => {
                let error = Error::new("no run from this folder is left to take back");
                fail(
                    &setup.console,
                    &error.hint("`runbook history` lists the runs; `--state-dir` names another folder of journals"),
                )
            }
            Err(error) => fail_to_start(error),
        }
    }

    fn journal(&self) -> Result<Option<Journal>> {
        if self.project.limit.is_some() {
            return Err(Error::new("a run is taken back as a whole, so `rollback` does not take `--limit`"));
        }
        let store = self.state.store(&surroundings()?)?;
        self.run.as_ref().map_or_else(|| store.last_not_rolled_back(), |run| store.find_journal(run).map(Some))
    }

    /// Adds the files that the run was given, as far as they are still there.
    fn recall(&mut self, then: &RunInvocation) {
        self.running.recall_password_files(&then.password_files);
        let project = &mut self.project;
        let exists = |file: &str| Path::new(file).exists();
        if project.inventory.is_empty() {
            project.inventory =
                then.inventory.iter().filter(|source| source.contains(',') || exists(source)).cloned().collect();
        }
        project
            .extra_vars
            .splice(..0, then.variable_files.iter().filter(|it| exists(it)).map(|file| format!("@{file}")));
        let vault_ids = then.vault_ids.iter().filter(|id| exists(id.split_once('@').map_or(id, |(_, source)| source)));
        project.vault.vault_id.extend(vault_ids.cloned());
    }

    async fn run_with(&self, setup: &Setup, journal: &Journal) -> Result<Exit> {
        let options = self.running.complete(EngineOptions::default());
        let engine = setup.engine(&self.project, options, Arc::new(Vec::new()))?;
        // They only supply credentials, and the commit that broke them may be the one to take back.
        let playbooks = engine.load(&journal.header.invocation.playbooks).unwrap_or_default();
        let manner = Manner { is_check: self.running.check, is_forced: self.force };
        take_back(setup, journal, &Staged { engine, playbooks }, HashMap::new(), manner, &mut Signals::listen()?).await
    }
}

pub(super) async fn take_back(
    setup: &Setup,
    journal: &Journal,
    Staged { engine, playbooks }: &Staged,
    task_contexts: HashMap<EntryId, (Map, Context)>,
    Manner { is_check, is_forced }: Manner,
    signals: &mut Signals,
) -> Result<Exit> {
    let console = &setup.console;
    let shows_diff = is_check || setup.controller.config.flag(config::DIFF_ALWAYS);
    console.print_banner(&format!("ROLLBACK [{} by {}]", journal.header.run, journal.header.user));
    let on_result = &|entry: &_, details: &_, verdict: &_| {
        history::print_undo_result(console, entry, details, verdict, is_check, shows_diff)
    };
    let gate = &ChangeGate::default();
    let rollback = journal::Rollback { engine, playbooks, task_contexts, gate, is_check, is_forced, on_result };
    let verdicts = match signals.supervise(rollback.run(journal), gate.shutdown(), console).await {
        Ending::Finished(verdicts) => verdicts,
        Ending::Interrupted(_) | Ending::Aborted => {
            let error = Error::of_kind(ErrorKind::Interrupted, "the rollback was interrupted");
            return Err(error.hint("`runbook rollback` goes on with it"));
        }
    };
    engine.close().await;
    let verdicts = verdicts?;
    history::print_summary(console, &verdicts);
    Ok(if verdicts.iter().any(UndoResult::is_unresolved) { Exit::HostFailed } else { Exit::Success })
}
