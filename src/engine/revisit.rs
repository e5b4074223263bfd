//! Coming back to the target of an earlier run's task. Its credentials are found where the task found them.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::variables::{PlayView, TaskVariables};
use super::{Engine, arguments};
use crate::contract::{ConnectionKeywords, Context, LoopItem, TargetRef};
use crate::modules;
use crate::playbook::{Play, Playbook, Task};
use crate::template::Scope;
use crate::value::{Location, Map, Result};

/// Where in a project a change was made from. It is part of the journal's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub task: String,
    /// The host of the play, and the one that the task ran on.
    pub host: String,
    pub delegate: String,
    /// The file and line of the task, then of each include that led to it.
    pub places: Vec<(PathBuf, usize)>,
    pub search_path: Vec<PathBuf>,
}

impl Origin {
    pub fn of(context: &Context) -> Self {
        let folder = &context.controller().working_directory;
        let spot =
            |place: &Location| (place.path().strip_prefix(folder).unwrap_or(place.path()).to_owned(), place.line);
        Self {
            task: context.task.to_string(),
            host: context.inventory_hostname.to_string(),
            delegate: context.host.to_string(),
            places: context.location.iter().chain(context.included_by.iter().rev()).map(spot).collect(),
            search_path: context.scope.search_path().to_vec(),
        }
    }
}

impl Engine {
    /// The options and the context with which to open the target again. The playbooks may have changed since.
    pub fn revisit(&self, playbooks: &[Playbook], origin: &Origin, route: &TargetRef) -> Result<(Map, Context)> {
        let run = &self.0;
        if let Some(folder) = origin.search_path.last() {
            run.enter_playbook_folder(folder)?;
        }
        let host = run.inventory.read().find(&origin.host);
        let found = self.nearest_task(playbooks, origin);
        let variables = match found {
            Some((play, task)) => {
                let view = Arc::new(PlayView::new(run, play.public_roles.clone(), Map::new()));
                TaskVariables::new(run, view, task.inherited.clone(), host).with_vars_files()?
            }
            None => TaskVariables::of_host(run, host),
        };
        let scope_of =
            |variables| Scope::new(run.templar.clone(), Arc::new(variables), origin.search_path.as_slice().into());
        let host_scope =
            scope_of(variables.on_delegate(&origin.delegate)).with_extra_variables(route.variables.clone());
        let scope = scope_of(variables);
        let (mut options, mut environment) = (route.options.clone(), Map::new());
        if let Some(((_, task), module)) = found.zip(modules::find(&route.module)) {
            options.overlay(&arguments::some_of_module(task, module.spec, &route.withheld, &scope)?);
            environment = arguments::environment(task, &scope, true)?;
        }
        environment.overlay(&route.environment);
        let context = Context {
            task: origin.task.as_str().into(),
            inventory_hostname: origin.host.as_str().into(),
            included_by: Arc::default(),
            host: origin.delegate.as_str().into(),
            scope,
            host_scope,
            keywords: ConnectionKeywords::default(),
            environment,
            loop_item: LoopItem::default(),
            asynchronous: None,
            check_mode: run.options.mode.is_check(),
            diff_mode: false,
            no_log: false,
            location: None,
            run: run.shared.clone(),
        };
        Ok((options, modules::select_cluster(context)?))
    }

    /// The task itself, or else the include that brought it: the one in that file that is nearest to its line.
    fn nearest_task<'a>(&self, playbooks: &'a [Playbook], origin: &Origin) -> Option<(&'a Play, &'a Arc<Task>)> {
        let plays = playbooks.iter().flat_map(|playbook| &playbook.plays);
        let controller = &self.0.controller;
        origin.places.iter().find_map(|(file, line)| {
            let tasks = plays
                .clone()
                .flat_map(|play| play.tasks().chain(play.handlers.iter().flatten()).map(move |it| (&**play, it)));
            let file = controller.absolute(file);
            let distance = |task: &Task| {
                Some(task.location().filter(|it| controller.absolute(it.path()) == file)?.line.abs_diff(*line))
            };
            let near = tasks.filter_map(|(play, task)| {
                Some(((task.name_in_listing() != origin.task, distance(task)?), (play, task)))
            });
            near.min_by_key(|(distance, _)| *distance).map(|(_, found)| found)
        })
    }
}
