//! Records which task made a change, and rebuilds that task's context for a rollback. The rollback thus finds the
//! target's credentials where the task found them.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::variables::{PlayState, TaskVariables};
use super::{Engine, arguments};
use crate::contract::{ConnectionKeywords, Context, LoopItem, TargetRef};
use crate::modules;
use crate::playbook::{Play, Playbook, Task};
use crate::template::Scope;
use crate::value::{Location, Map, Result};

/// The task and host that made a change. This type is part of the journal's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskOrigin {
    pub task: String,
    /// The host of the play, which is Ansible's `inventory_hostname`.
    pub host: String,
    /// The host that the task ran on. It equals `host` unless the task was delegated.
    pub delegate: String,
    /// The file and line of the task, then of each include that led to it.
    #[serde(rename = "places")]
    pub locations: Vec<(PathBuf, usize)>,
    pub search_path: Vec<PathBuf>,
    #[serde(default)]
    pub is_handler: bool,
}

impl TaskOrigin {
    pub fn of(context: &Context) -> Self {
        let directory = &context.controller().working_directory;
        let file_and_line = |location: &Location| {
            (location.path().strip_prefix(directory).unwrap_or(location.path()).to_owned(), location.line)
        };
        Self {
            task: context.task.to_string(),
            host: context.inventory_hostname.to_string(),
            delegate: context.host.to_string(),
            locations: context.location.iter().chain(context.included_by.iter().rev()).map(file_and_line).collect(),
            search_path: context.scope.search_path().to_vec(),
            is_handler: context.is_handler,
        }
    }
}

impl Engine {
    /// The module options and the context with which to open the change's target again. The playbooks may have been
    /// edited since the change was made.
    pub(crate) fn rebuild_context(
        &self,
        playbooks: &[Playbook],
        origin: &TaskOrigin,
        target: &TargetRef,
    ) -> Result<(Map, Context)> {
        let run = &self.0;
        if let Some(directory) = origin.search_path.last() {
            run.enter_playbook_directory(directory)?;
        }
        let host = run.inventory.read().find(&origin.host);
        let found = self.nearest_task(playbooks, origin);
        let variables = match found {
            Some((play, task)) => {
                let play_state = Arc::new(PlayState::new(run, play.public_roles.clone(), Map::new()));
                TaskVariables::new(run, play_state, task.inherited.clone(), host).with_vars_files()?
            }
            None => TaskVariables::of_host(run, host),
        };
        let scope_of =
            |variables| Scope::new(run.templar.clone(), Arc::new(variables), origin.search_path.as_slice().into());
        let host_scope =
            scope_of(variables.on_delegate(&origin.delegate)).with_extra_variables(target.variables.clone());
        let scope = scope_of(variables);
        let mut options = target.options.clone();
        let mut environment = Map::new();
        if let Some(((_, task), module)) = found.zip(modules::find(&target.module)) {
            options.overlay(&arguments::render_selected(task, module.spec, &target.withheld, &scope)?);
            environment = arguments::render_environment(task, &scope, true)?;
        }
        environment.overlay(&target.environment);
        let context = Context {
            task: origin.task.as_str().into(),
            inventory_hostname: origin.host.as_str().into(),
            included_by: Arc::default(),
            binding: None,
            play_calls: None,
            modules: None,
            is_handler: false,
            pace: Arc::default(),
            notification: None,
            hides_diff: false,
            keeps_simulated_changes: true,
            host: origin.delegate.as_str().into(),
            scope,
            host_scope,
            keywords: ConnectionKeywords::default(),
            environment,
            loop_item: LoopItem::default(),
            asynchronous: None,
            check_mode: run.options.mode.is_check(),
            diff_mode: false,
            returns_diff: false,
            no_log: false,
            location: None,
            run: run.run_context.clone(),
        };
        Ok((options, modules::select_cluster(context)?))
    }

    /// Finds the task that made the change, or else an include that led to it. Among the tasks of the recorded file,
    /// one with the recorded name wins, and then the one nearest to the recorded line.
    fn nearest_task<'a>(&self, playbooks: &'a [Playbook], origin: &TaskOrigin) -> Option<(&'a Play, &'a Arc<Task>)> {
        let plays = playbooks.iter().flat_map(|playbook| &playbook.plays);
        let controller = &self.0.controller;
        origin.locations.iter().find_map(|(file, line)| {
            let tasks = plays
                .clone()
                .flat_map(|play| play.tasks().chain(play.handlers.iter().flatten()).map(move |task| (&**play, task)));
            let file = controller.absolute(file);
            let distance = |task: &Task| {
                Some(
                    task.location()
                        .filter(|location| controller.absolute(location.path()) == file)?
                        .line
                        .abs_diff(*line),
                )
            };
            let candidates = tasks.filter_map(|(play, task)| {
                Some(((task.name_in_listing() != origin.task, distance(task)?), (play, task)))
            });
            candidates.min_by_key(|(distance, _)| *distance).map(|(_, found)| found)
        })
    }
}
