//! What `apply`, `plan` and `watch` share: their flags, and one pass over the playbooks.

use std::sync::Arc;

use clap::Args;

use super::flags::{Overrides, ProjectFlags, RunFlags, on};
use super::setup::Setup;
use super::signals::Signals;
use super::{Exit, fail};
use crate::controller::Controller;
use crate::controller::config::{self, Setting};
use crate::engine::{Engine, EngineOptions, Reporter, Shard};
use crate::journal::RunInvocation;
use crate::journal::run_report::{RunReport, RunReportBuilder};
use crate::playbook::Playbook;
use crate::report::{DefaultReporter, LiveView, ResultFilter};
use crate::value::{Error, Result, Value};

#[derive(Args)]
pub(super) struct PlayFlags {
    /// The playbooks, in the order in which they run
    #[arg(required = true, value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// Run only the tasks with these tags
    #[arg(short, long)]
    tags: Vec<String>,
    /// Leave out the tasks with these tags
    #[arg(long, value_name = "TAGS")]
    skip_tags: Vec<String>,
    /// Leave out the tasks before the one of this name
    #[arg(long, value_name = "NAME")]
    start_at_task: Option<String>,
    /// Run notified handlers even on hosts that have failed
    #[arg(long)]
    force_handlers: bool,
    /// Keep to the Ith of N parts of the hosts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Ask before each task
    #[arg(long)]
    step: bool,
    /// Start with no facts from earlier runs, as runbook always does
    #[arg(long = "flush-cache", hide = true)]
    _flush_cache: bool,
    #[command(flatten)]
    pub project: ProjectFlags,
    #[command(flatten)]
    pub running: RunFlags,
}

impl Overrides for PlayFlags {
    fn settings(&self, controller: &Controller) -> Vec<(&'static Setting, Value)> {
        let tags = |given: &[String]| {
            let each = given.iter().flat_map(|list| list.split(',')).map(str::trim);
            (!given.is_empty()).then(|| Value::from_iter(each)).into()
        };
        let own = vec![
            (config::TAGS_RUN, tags(&self.tags)),
            (config::TAGS_SKIP, tags(&self.skip_tags)),
            (config::DEFAULT_FORCE_HANDLERS, on(self.force_handlers)),
        ];
        [own, self.project.settings(controller), self.running.settings(controller)].concat()
    }
}

/// Playbooks that are loaded and ready to run.
pub(super) struct Staged {
    pub engine: Engine,
    pub playbooks: Vec<Playbook>,
}

/// How a pass ended.
pub(super) struct Pass {
    pub exit: Exit,
    /// It lacks the tasks unless they were asked for.
    pub transcript: RunReport,
    pub staged: Option<Staged>,
}

impl PlayFlags {
    pub fn start(&self) -> Result<(Setup, Signals)> {
        Ok((Setup::new(&[self], &self.project.vault)?, Signals::listen()?))
    }

    pub fn invocation(&self) -> RunInvocation {
        let (project, vault) = (&self.project, &self.project.vault);
        RunInvocation {
            playbooks: self.playbooks.clone(),
            inventory: project.inventory.clone(),
            variable_files: project
                .extra_vars
                .iter()
                .filter_map(|text| text.strip_prefix('@'))
                .map(String::from)
                .collect(),
            vault_ids: vault.vault_id.iter().chain(&vault.vault_password_file).cloned().collect(),
            password_files: self.running.password_files(),
        }
    }

    pub fn stage(
        &self,
        setup: &Setup,
        options: EngineOptions,
        reporter: Arc<dyn Reporter>,
        live: Option<Arc<LiveView>>,
    ) -> Result<Staged, Vec<Error>> {
        let options = EngineOptions {
            shard: self.shard,
            start_at_task: self.start_at_task.clone(),
            step: self.step && !options.mode.is_plan(),
            ..self.running.complete(options)
        };
        let engine = setup.engine_with_view(&self.project, options, reporter, live).map_err(|error| vec![error])?;
        Ok(Staged { playbooks: engine.load(&self.playbooks)?, engine })
    }

    /// Runs the playbooks once, and shows any error that ends them.
    pub async fn pass(
        &self,
        setup: &Setup,
        options: EngineOptions,
        detail: ResultFilter,
        is_transcribed: bool,
        signals: &mut Signals,
    ) -> Pass {
        let Setup { controller, console, .. } = setup;
        let command = if options.mode.is_plan() {
            "plan"
        } else if self.running.check {
            "check"
        } else {
            "apply"
        };
        let scribe = Arc::new(RunReportBuilder::new(controller.clone(), command));
        let live = console.is_live().then(Arc::<LiveView>::default);
        let mut reporters: Vec<Arc<dyn Reporter>> =
            vec![Arc::new(DefaultReporter::new(console.clone(), &controller.config, detail))];
        reporters.extend(is_transcribed.then(|| scribe.clone() as _));
        reporters.extend(live.clone().map(|live| live as _));
        let (ended, staged) = match self.stage(setup, options, Arc::new(reporters), live.clone()) {
            Ok(staged) => {
                let _showing = live.as_ref().map(|live| live.show(console));
                (
                    signals.oversee(&staged.engine, &staged.playbooks, console).await.map_err(|error| vec![error]),
                    Some(staged),
                )
            }
            Err(faults) => (Err(faults), None),
        };
        controller.pending_files.clear();
        let mut pass = Pass { exit: *ended.as_ref().unwrap_or(&Exit::Error), transcript: scribe.finish(), staged };
        ended.err().iter().flatten().for_each(|error| pass.fail(setup, error));
        pass
    }
}

impl Pass {
    pub fn unstarted(setup: &Setup) -> Self {
        Self {
            exit: Exit::Error,
            transcript: RunReportBuilder::new(setup.controller.clone(), "apply").finish(),
            staged: None,
        }
    }

    /// Shows an error, and keeps it for the reports. The first one decides the exit code.
    pub fn fail(&mut self, setup: &Setup, error: &Error) {
        let exit = fail(&setup.console, error);
        if self.transcript.errors.is_empty() && matches!(self.exit, Exit::Success | Exit::Error | Exit::ChangesPending)
        {
            self.exit = exit;
        }
        let place = error.location.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        self.transcript.errors.push(setup.controller.secrets.hide(&format!("{place}{error}")).into_owned());
    }
}
