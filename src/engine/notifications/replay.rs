//! Runs the handlers that changes notified, after a rollback has undone those changes.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::position;
use super::reads::HandlerReads;
use super::rounds::{self, Round};
use crate::contract::{Notification, RecordedHost, RecordedInclude, SourcePosition, StoredMap};
use crate::engine::batch::{Batch, StopScope};
use crate::engine::magic::PlayHosts;
use crate::engine::run::RunState;
use crate::engine::strategy::StepContext;
use crate::engine::variables::{PlayState, TaskVariables};
use crate::engine::{Engine, Event, RunOutcome, TaskOrigin, play, task_name};
use crate::inventory::HostId;
use crate::playbook::{Play, Playbook, Task, tasks_in};
use crate::value::{Error, Map, Result, Text, Value};

const NOT_FOUND_HINT: &str =
    "roll back from the commit that the run had, with its `--extra-vars`; `runbook validate` shows errors in playbooks";

/// The handlers of one rollback, while they run.
struct HandlerReplay<'a> {
    engine: &'a Engine,
    playbooks: &'a [Playbook],
    outcome: RunOutcome,
    /// One error does not keep the other handlers from running, so that as many services as possible come back.
    errors: Vec<Error>,
    /// The plays that failures have stopped, each with the batch that failed.
    stopped_plays: HashMap<&'a SourcePosition, usize>,
}

impl Engine {
    /// Runs the notified handlers, play by play and batch by batch. In check mode it only lists them.
    pub(crate) async fn run_handlers(
        &self,
        playbooks: &[Playbook],
        notified: &[(&TaskOrigin, &Notification)],
    ) -> Result<RunOutcome> {
        // Without a source, a handler could get other values than it had in the run.
        if let Some(failure) = self.0.inventory.read().failure().filter(|_| !notified.is_empty()) {
            return Err(failure.clone().hint("roll back again when it can be read, or finish with `--skip-handlers`"));
        }
        self.0.recorded_extra_vars.get_or_init(|| merge(notified.iter().map(|(_, one)| &one.extra_vars)));
        let (errors, stopped_plays) = Default::default();
        let mut replay =
            HandlerReplay { engine: self, playbooks, outcome: RunOutcome::Succeeded, errors, stopped_plays };
        for round in rounds::group(notified) {
            if let Err(error) = replay.run_round(&round).await {
                replay.errors.push(error);
            }
        }
        let errors = replay.errors.into_iter().unique_by(|error| error.message.clone());
        errors.reduce(|first, next| first.hint(format!("also: {next}"))).map_or(Ok(replay.outcome), Err)
    }
}

impl<'a> HandlerReplay<'a> {
    async fn run_round(&mut self, round: &Round<'a>) -> Result<()> {
        let run = &self.engine.0;
        let Some(first) = round.notifications.first().copied().filter(|_| !run.is_shutting_down()) else {
            return Ok(());
        };
        // `serial` is there to keep a restart that fails from taking every host down.
        if self.stopped_plays.get(&first.play).is_some_and(|failed| *failed != first.batch) {
            let hosts = round.topics.keys().join(", ");
            return Err(Error::new(format!(
                "they have failed in an earlier batch of the play, and so not run on {hosts}"
            )));
        }
        let plays = self.playbooks.iter().flat_map(|playbook| &playbook.plays);
        let play = position::find(&first.play, plays, |play| position::of_play(play, &run.controller));
        let batch = self.restore_batch(play.ok_or_else(|| not_found("play", &first.play))?, round)?;
        for include in &round.includes {
            self.errors.extend(batch.restore_include(include, &first.directory).err());
        }
        let due = batch.hosts.iter().map(|host| (*host, self.notify(&batch, *host, round))).collect_vec();
        if run.options.mode.is_check() {
            return batch.list_handlers(&due);
        }
        run.reporter.report(Event::PlayStarted {
            name: batch.play_state.name.get().map_or("", Text::as_str),
            description: None,
        });
        if round.notifications.iter().any(|notification| notification.has_facts) {
            let hosts = due.into_iter().filter(|(host, handlers)| batch.lacks_facts(*host, handlers));
            batch.gather_facts_of(&hosts.map(|(host, _)| host).collect_vec()).await?;
        }
        // As in a play, a handler that a later one notifies runs at the next flush.
        for _ in 0..2 {
            batch.flush_handlers(&batch.hosts, StepContext::default()).await?;
        }
        if batch.finish() == Some(StopScope::Run) {
            self.stopped_plays.insert(&first.play, first.batch);
        }
        if batch.hosts.iter().any(|host| run.hosts.read().is_failed_or_unreachable(*host)) {
            self.outcome = RunOutcome::HostsFailed;
        }
        Ok(())
    }

    /// A batch of the notifying hosts, with the variables that they had in the run.
    fn restore_batch(&mut self, play: &Arc<Play>, round: &Round) -> Result<Arc<Batch>> {
        let run = &self.engine.0;
        run.enter_playbook_directory(&play.inherited.play.directory)?;
        for (name, records) in round.hosts.iter().sorted_by_key(|(name, _)| **name) {
            records.iter().try_for_each(|recorded| restore_host(run, name, recorded))?;
        }
        let mut hosts = Vec::new();
        for name in round.topics.keys() {
            let found = run.inventory.read().find(name);
            self.errors.extend(found.is_none().then(|| Error::new(format!("`{name}` is no longer in the inventory"))));
            hosts.extend(found);
        }
        for host in &hosts {
            let mut states = run.hosts.write();
            let state = states.get_mut(*host);
            (state.has_failed, state.is_unreachable) = (false, false);
        }
        let answers = merge(round.notifications.iter().map(|notification| &notification.prompt_answers));
        let play_state = Arc::new(PlayState::new(run, play.public_roles.clone(), answers));
        let variables = TaskVariables::new(run, play_state.clone(), play.inherited.clone(), None);
        let scope = variables.with_vars_files()?.into_scope();
        let written_name = Value::from(play.fields.get("name").or(play.fields.get("hosts")));
        play_state
            .name
            .get_or_init(|| scope.secrets().hidden().hide(&task_name::render(&written_name, &scope)).as_ref().into());
        let recorded_hosts = round.notifications.iter().find_map(|notification| notification.play_hosts.as_ref());
        let find_all = |names: &Vec<String>| names.iter().filter_map(|name| run.inventory.read().find(name)).collect();
        let mut play_hosts = PlayHosts::new(recorded_hosts.map_or_else(|| hosts.clone(), find_all));
        play_hosts.start_batch(if play.fields.is_true("serial") { hosts.clone() } else { play_hosts.all().to_vec() });
        *play_state.hosts.write() = play_hosts;
        Ok(Arc::new(Batch::new(run, play, &play_state, &hosts, play::batch_policy(run, play, &scope)?)))
    }

    /// Notifies the host's topics, and returns their handlers.
    fn notify(&mut self, batch: &Batch, host: HostId, round: &Round) -> Vec<Arc<Task>> {
        let mut due = Vec::new();
        for topic in round.topics.get(batch.run.host_name(host).as_str()).into_iter().flatten() {
            let topic = Text::from(*topic);
            let notified = batch.handlers_of(&topic).and_then(|handlers| {
                if handlers.is_empty() {
                    return Err(Error::new(format!("no handler is named `{topic}` or listens to it")));
                }
                due.extend(handlers);
                batch.notify(&[topic], host, &batch.play.gather_facts_task, None)
            });
            self.errors.extend(notified.err().map(|error| error.hint(NOT_FOUND_HINT)));
        }
        due
    }
}

impl Batch {
    /// Loads an include again, for its handlers and its public variables. `directory` is where the run had the project.
    fn restore_include(&self, include: &RecordedInclude, directory: &Path) -> Result<()> {
        let controller = &self.run.controller;
        let mut relocate = |value: &Value| {
            let text = value.as_text()?;
            let within_project = Path::new(text.as_str()).strip_prefix(directory).ok()?;
            Some(text.derive(controller.working_directory.join(within_project).to_string_lossy()).into())
        };
        let mut tasks = self.play.tasks().cloned().chain(self.handlers.lock().all()).collect_vec();
        for (depth, call) in include.calls.iter().enumerate() {
            let includes = tasks.iter().filter(|task| task.is_include());
            let task = position::find(&call.task, includes, |task| position::of_task(task, controller));
            let task = task.ok_or_else(|| not_found("include", &call.task))?;
            let arguments = Value::from(call.arguments.0.clone());
            let arguments =
                arguments.replace_scalars(&mut relocate).unwrap_or(arguments).into_map().unwrap_or_default();
            let loaded = self.load_include(task, &arguments, &call.loop_variables.0)?;
            if depth + 1 == include.calls.len() {
                self.add_included(task, &loaded);
            }
            tasks = tasks_in(&loaded.steps).into_iter().cloned().collect();
        }
        Ok(())
    }

    /// Whether the handlers may read a fact that is neither in the journal nor gathered by this process.
    fn lacks_facts(&self, host: HostId, handlers: &[Arc<Task>]) -> bool {
        if handlers.is_empty() || self.run.hosts.read().get(host).is_some_and(|state| state.has_gathered_facts) {
            return false;
        }
        let reads = HandlerReads::of(self, host, handlers.to_vec());
        let Ok(variables) = self.task_variables(&self.play.gather_facts_task, Some(host)) else { return true };
        let scope = variables.into_scope();
        let is_missing = |name: &String| name == "ansible_facts" || scope.variables().get(name).is_none();
        reads.reads_any_variable || reads.named_facts().any(is_missing)
    }

    fn list_handlers(&self, due: &[(HostId, Vec<Arc<Task>>)]) -> Result<()> {
        let all = self.handlers.lock().all();
        for handler in &all {
            let notified = due.iter().filter(|(_, handlers)| handlers.iter().any(|due| Arc::ptr_eq(due, handler)));
            let hosts = notified.map(|(host, _)| self.run.host_name(*host)).join(", ");
            if !hosts.is_empty() {
                let name = Self::task_title(handler, &self.task_variables(handler, None)?.into_scope());
                self.run.run_context.print(&format!("would run the handler `{name}` for {hosts}"));
            }
        }
        Ok(())
    }
}

fn restore_host(run: &RunState, name: &str, recorded: &RecordedHost) -> Result<()> {
    let mut inventory = run.inventory.write();
    if let Some(StoredMap(variables)) = &recorded.added_vars {
        inventory.add_host(name, &[], variables)?;
    }
    let Some(host) = inventory.find(name) else { return Ok(()) };
    for (group, parents) in &recorded.groups {
        inventory.add_to_group(host, group, parents)?;
    }
    drop(inventory);
    let mut states = run.hosts.write();
    let state = states.get_mut(host);
    state.stored_vars.overlay(&recorded.stored_vars.0);
    state.included_vars.overlay(&recorded.included_vars.0);
    state.add_facts(&recorded.facts.0);
    Ok(())
}

fn merge<'a>(maps: impl Iterator<Item = &'a StoredMap>) -> Map {
    maps.flat_map(|StoredMap(map)| map.iter()).collect()
}

fn not_found(kind: &str, SourcePosition { file, line, name, .. }: &SourcePosition) -> Error {
    Error::new(format!("the {kind} `{name}` is no longer at {}:{line}", file.display())).hint(NOT_FOUND_HINT)
}
