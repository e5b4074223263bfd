//! `runbook run`: runs one module on some hosts, without a playbook.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::flags::{PlaybookDirFlag, ProjectFlags, RunFlags, SettingOverrides};
use super::play::{callback_flags, run_with_callbacks};
use super::record_flags::LockFlags;
use super::setup::CommandSetup;
use super::signals::Signals;
use super::{Exit, fail, fail_to_start};
use crate::contract::ChangeGate;
use crate::controller::Controller;
use crate::controller::config::{self, Setting};
use crate::engine::{EngineOptions, Reporter};
use crate::map;
use crate::report::{Callbacks, MinimalLayout, ResultFilter, RunKind, TreeReporter};
use crate::text::names::strip_collection;
use crate::value::{Error, Location, Map, Result, SourceText, Text, Value};

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true)]
pub(super) struct RunCommand {
    /// The hosts to run on
    pattern: String,
    /// The module [default: command]
    #[arg(short, long, value_name = "MODULE")]
    module_name: Option<String>,
    /// Its arguments: key=value words, a JSON object, or a command
    #[arg(short, long, allow_hyphen_values = true)]
    args: Option<String>,
    /// Only list the hosts
    #[arg(long)]
    list_hosts: bool,
    /// Print each result on one line
    #[arg(short, long)]
    one_line: bool,
    /// Fail the task where it takes longer than this
    #[arg(long, value_name = "SECONDS")]
    task_timeout: Option<u32>,
    /// Run in the background for at most this long, as `async` does
    #[arg(short = 'B', long, value_name = "SECONDS")]
    background: Option<u32>,
    /// How often to check whether the task has ended; 0 leaves it running
    #[arg(short = 'P', long, value_name = "SECONDS", requires = "background")]
    poll: Option<u32>,
    /// Also save each host's result as JSON, in a file of this directory
    #[arg(short, long, value_name = "DIRECTORY")]
    tree: Option<PathBuf>,
    #[command(flatten)]
    playbook_dir: PlaybookDirFlag,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    running: RunFlags,
    #[command(flatten)]
    lock: LockFlags,
}

impl SettingOverrides for RunCommand {
    fn settings(&self, _: &Controller) -> Vec<(&'static Setting, Value)> {
        vec![
            (config::DEFAULT_MODULE_NAME, self.module_name.as_ref().into()),
            (config::DEFAULT_MODULE_ARGS, self.args.as_ref().into()),
            (config::TASK_TIMEOUT, self.task_timeout.into()),
        ]
    }
}

impl RunCommand {
    pub(super) async fn run(self) -> Exit {
        let setup = CommandSetup::new(
            &[&self, &self.playbook_dir, &self.project, &self.running, &self.lock],
            &self.project.vault,
        );
        match setup {
            Ok(setup) => self.run_with(&setup).await.unwrap_or_else(|error| fail(&setup.console, &error)),
            Err(error) => fail_to_start(error),
        }
    }

    async fn run_with(&self, setup: &CommandSetup) -> Result<Exit> {
        if [".yml", ".yaml"].iter().any(|extension| self.pattern.ends_with(extension)) && self.args.is_none() {
            let error = Error::bad_options(format!("`{}` looks like a playbook, not like hosts", self.pattern));
            return Err(error.hint("`runbook apply` runs playbooks"));
        }
        let CommandSetup { controller, console, .. } = setup;
        let layout = if self.one_line { MinimalLayout::OneLine } else { MinimalLayout::Indented };
        console.open_log(controller);
        let callbacks = Arc::new(Callbacks::new(controller.clone(), console.clone()));
        let tree = self.tree.as_ref().filter(|_| !self.list_hosts).map(|directory| controller.absolute(directory));
        let tree = tree.map(|directory| TreeReporter::new(console.clone(), directory).map(Arc::new)).transpose()?;
        let mut reporters: Vec<Arc<dyn Reporter>> = vec![callbacks.clone()];
        reporters.extend(tree.clone().map(|tree| tree as _));
        let lock = if self.running.check { None } else { setup.lock_without_journal(&self.project.inventory)? };
        let gate = Arc::new(ChangeGate::default().with_lock(lock.clone().map(|lock| lock as _)));
        let options = self.running.apply_to(EngineOptions { gate, ..EngineOptions::default() });
        setup.add_plugins_of_playbook_dir();
        let engine = setup.engine(&self.project, options, Arc::new(reporters))?;
        let tasks = if self.list_hosts { Vec::new() } else { vec![self.build_task(controller)?] };
        let pattern = Text::trusted(&*self.pattern, Location::new(&SourceText::new("PATTERN", &self.pattern), 1, 1));
        let play = map! { "name" => "Ansible Ad-Hoc", "hosts" => pattern, "gather_facts" => false, "tasks" => tasks };
        let directory = controller.config.text(config::PLAYBOOK_DIR).map_or(&*controller.working_directory, Path::new);
        let playbook = engine.load_play(play, directory)?;
        let (.., hosts) = engine.describe_play(&playbook.plays[0])?;
        if hosts.is_empty() {
            controller.warn(format!("no host matches `{}`, so there is nothing to do", self.pattern), None);
        }
        if !self.list_hosts {
            let flags = callback_flags(controller, std::slice::from_ref(&self.pattern), &self.project, &self.running);
            callbacks.start(&engine, RunKind::AdHoc(layout), ResultFilter::All, flags)?;
            let exit = run_with_callbacks(&engine, &[playbook], &callbacks, console, &mut Signals::listen()?).await;
            if let Some(lock) = lock {
                lock.release().await;
            }
            return exit.and_then(|exit| tree.map_or(Ok(()), |tree| tree.finish()).map(|()| exit));
        }
        console.print(&format!("  hosts ({}):", hosts.len()));
        for host in &hosts {
            console.print(&format!("    {host}"));
        }
        Ok(Exit::Success)
    }

    fn build_task(&self, controller: &Controller) -> Result<Map> {
        let [module, arguments] = [config::DEFAULT_MODULE_NAME, config::DEFAULT_MODULE_ARGS]
            .map(|setting| controller.config.text(setting).unwrap_or_default());
        if arguments.is_empty() && ["command", "shell", "raw", "script"].contains(&strip_collection(module)) {
            return Err(Error::bad_options(format!("`{module}` is given nothing to run")).hint("give it with `-a`"));
        }
        let module = Text::trusted(module, Location::new(&SourceText::new("--module-name", module), 1, 1));
        // The arguments may hold a secret, so an error never shows their text. Extra variables are treated the same
        // way.
        let source = Arc::new(SourceText { path: "--args".into(), text: arguments.into(), is_confidential: true });
        // Only strict JSON is a mapping: `{ a; b; }` is for the shell, and `{{ a }}` is a template.
        let arguments = match serde_json::from_str(arguments) {
            Ok(serde_json::Value::Object(_)) => controller.parse_project_text(&source)?,
            _ => Text::trusted(arguments, Location::new(&source, 1, 1)).into(),
        };
        let mut task = map! { "action" => map! { "module" => module, "args" => arguments } };
        for (keyword, seconds) in [("async", self.background), ("poll", self.poll)] {
            let keyword = Text::untrusted(keyword, Location::new(&SourceText::new("--background", ""), 1, 1));
            task.extend(seconds.map(|seconds| (keyword.into(), seconds.into())));
        }
        Ok(task)
    }
}
