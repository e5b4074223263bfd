//! Finds the connections, `become` methods and network platforms that cannot run, before any task does.
//!
//! Only the variables that exist before the run are known. So a finding stops a run only if its task is sure to run
//! with them, and is a warning of `validate` otherwise.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::known_values::hosts_of;
use crate::contract::{ConnectionNames, ModuleEntry, Transport};
use crate::controller::config::{self, Setting};
use crate::engine::run::RunState;
use crate::engine::selection;
use crate::engine::variables::{PlayState, TaskVariables};
use crate::modules::{self, ConnectionUse, Obstacle};
use crate::playbook::{ActionKind, Meta, Play, PlayStep, Playbook, Task, tasks_in};
use crate::value::{Error, Location, Map, Result, Text, Value};

const KEYWORDS: [&str; 4] = ["connection", "become", "become_method", "delegate_to"];
const VARIABLES: [&str; 5] =
    ["ansible_connection", "ansible_become", "ansible_become_method", "ansible_shell_type", "ansible_network_os"];
const MAX_HOSTS_NAMED: usize = 3;

/// What stands in the way of some hosts.
pub(super) struct Finding {
    pub obstacle: Obstacle,
    /// Whether a task that meets the obstacle is sure to run.
    pub is_reached: bool,
    pub location: Option<Location>,
    hosts: Vec<Text>,
}

impl Finding {
    /// The error, with the hosts that it concerns.
    pub(super) fn describe(&self, error: &Error) -> Error {
        let hosts = self.hosts.iter().unique().collect_vec();
        let named = hosts.iter().take(MAX_HOSTS_NAMED).map(|host| format!("`{host}`")).join(", ");
        let rest = hosts.len().saturating_sub(MAX_HOSTS_NAMED);
        let more = if rest > 0 { format!(" and {rest} more") } else { String::new() };
        error.clone().context(format!("tasks cannot run on {named}{more}")).at(self.location.as_ref())
    }
}

/// A connection, as far as it decides whether a task can run.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Needs {
    usage: ConnectionUse,
    names: ConnectionNames,
    network_os: Option<String>,
}

pub(super) struct ConnectionCheck<'a> {
    run: &'a Arc<RunState>,
    obstacles: HashMap<Needs, Option<Obstacle>>,
    /// By the connection, and by whether it is sure to be used.
    findings: IndexMap<(Needs, bool), Finding>,
    /// Whether an earlier task may set one of [`VARIABLES`].
    may_have_changed: bool,
}

/// Fails if a task that is sure to run cannot, so that the other hosts are not changed without its hosts.
pub(in crate::engine) fn check_before_run(run: &Arc<RunState>, playbooks: &[Playbook]) -> Result<()> {
    if run.options.start_at_task.is_some() || run.options.step {
        return Ok(());
    }
    let plays = playbooks.iter().flat_map(|playbook| &playbook.plays).collect_vec();
    let has_later_plays = plays.len() > 1;
    let mut check = ConnectionCheck::new(run);
    for play in plays {
        check.check_play(play, None);
    }
    // The inventory keeps the variable files that it has read, and one play may write those of the next.
    if has_later_plays {
        run.inventory.write().forget_variable_files();
    }
    let error = check.into_findings().find_map(|finding| match &finding.obstacle {
        Obstacle::Certain(error) if finding.is_reached => Some(finding.describe(error)),
        _ => None,
    });
    error.map_or(Ok(()), |error| Err(error.hint("nothing has run; `--limit` can leave hosts out")))
}

impl<'a> ConnectionCheck<'a> {
    pub(super) fn new(run: &'a Arc<RunState>) -> Self {
        Self { run, obstacles: HashMap::new(), findings: IndexMap::new(), may_have_changed: false }
    }

    pub(super) fn into_findings(self) -> impl Iterator<Item = Finding> {
        let reached: HashSet<_> = self.findings.keys().filter(|key| key.1).map(|key| key.0.clone()).collect();
        let findings = self.findings.into_iter();
        findings.filter(move |((needs, is_reached), _)| *is_reached || !reached.contains(needs)).map(|(_, found)| found)
    }

    /// Checks the tasks that are sure to run, and then the others, which only `validate` gives.
    pub(super) fn check_play(&mut self, play: &Play, other_tasks: Option<&[Arc<Task>]>) {
        let mut certain = Vec::new();
        let gathers = match play.fields.get("gather_facts") {
            Some(written) => written.to_boolean() == Some(true),
            None => self.run.controller.config.text(config::DEFAULT_GATHERING) != Some("explicit"),
        };
        let mut is_sure = !self.may_have_changed;
        if gathers {
            self.collect_task(&play.gather_facts_task, &mut is_sure, &mut certain);
        }
        for steps in &play.sections {
            self.collect_steps(steps, &mut is_sure, &mut certain);
        }
        let gathering = gathers.then_some(&play.gather_facts_task).filter(|_| other_tasks.is_some());
        let others = gathering.into_iter().chain(other_tasks.unwrap_or_default()).map(|task| (&**task, false));
        let tasks = certain.into_iter().map(|task| (task, true)).chain(others);
        // Most tasks of a play connect alike, so one stands for all that do.
        let tasks = tasks
            .filter_map(|(task, is_sure)| Some((task, entry_of(task)?, is_sure)))
            .filter_map(|(task, entry, is_sure)| Some((task, entry, ConnectionUse::of(entry)?, is_sure)))
            .unique_by(|(task, entry, usage, _)| {
                let is_fallback = matches!(task.action.kind, ActionKind::Fallback(_));
                (*usage, is_fallback.then(|| entry.spec.short_name().split('_').next()), connection_inputs(task))
            })
            .collect_vec();
        if tasks.is_empty() {
            return;
        }
        let play_state = Arc::new(PlayState::new(self.run, play.public_roles.clone(), Map::new()));
        for host in hosts_of(self.run, play).unwrap_or_default() {
            for (task, entry, usage, is_sure) in &tasks {
                let variables = TaskVariables::new(self.run, play_state.clone(), task.inherited.clone(), Some(host));
                // An earlier play may write the `vars_files`, so a run reads them only to confirm an obstacle.
                if other_tasks.is_none() && self.obstacle_of(task, entry, *usage, &variables).is_none() {
                    continue;
                }
                let Ok(variables) = variables.with_vars_files() else { continue };
                let Some((needs, read, obstacle)) = self.obstacle_of(task, entry, *usage, &variables) else { continue };
                let is_reached = *is_sure && read.is_literal;
                let location = read.location.or_else(|| task.location().cloned());
                let finding = Finding { obstacle, is_reached, location, hosts: Vec::new() };
                self.findings.entry((needs, is_reached)).or_insert(finding).hosts.push(read.host);
            }
        }
    }

    fn collect_steps<'p>(&mut self, steps: &'p [PlayStep], is_sure: &mut bool, certain: &mut Vec<&'p Task>) {
        for step in steps {
            match step {
                PlayStep::Task(task) => self.collect_task(task, is_sure, certain),
                PlayStep::Role(_, steps) => self.collect_steps(steps, is_sure, certain),
                PlayStep::Block(block) => {
                    // A `rescue` may be there for just this failure.
                    if block.rescue.is_empty() {
                        self.collect_steps(&block.body, is_sure, certain);
                    } else {
                        for task in tasks_in(&block.body).into_iter().chain(tasks_in(&block.rescue)) {
                            self.collect_task(task, is_sure, &mut Vec::new());
                        }
                    }
                    self.collect_steps(&block.always, is_sure, certain);
                }
            }
        }
    }

    fn collect_task<'p>(&mut self, task: &'p Task, is_sure: &mut bool, certain: &mut Vec<&'p Task>) {
        let inherited = &task.inherited;
        if !selection::is_selected(&inherited.tags, &self.run.controller.config) {
            return;
        }
        let may_be_set =
            |keyword| inherited.raw_keyword(keyword).is_some_and(|value| value.to_boolean() != Some(false));
        let is_optional = ["ignore_errors", "run_once"].into_iter().any(may_be_set);
        if *is_sure && inherited.when.is_empty() && task.task_loop.is_none() && !is_optional {
            certain.push(task);
        }
        self.may_have_changed |= VARIABLES.iter().any(|name| task.action.arguments.named.contains_key(*name));
        let may_end = matches!(
            task.action.kind,
            ActionKind::Meta(Meta::EndBatch | Meta::EndHost | Meta::EndPlay | Meta::EndRole | Meta::RefreshInventory)
        );
        // What an include brings, or a file of variables, is not known here.
        let sets_unknown = task.is_include() || entry_of(task).is_some_and(modules::loads_variables);
        *is_sure &= !self.may_have_changed && !may_end && !sets_unknown;
    }

    fn obstacle_of(
        &mut self,
        task: &Task,
        entry: &ModuleEntry,
        usage: ConnectionUse,
        variables: &TaskVariables,
    ) -> Option<(Needs, Reading, Obstacle)> {
        let (mut needs, read) = read_needs(task, usage, variables)?;
        if matches!(task.action.kind, ActionKind::Fallback(_)) {
            needs.usage = usage.on_platform(entry.spec.short_name(), needs.network_os.as_deref());
        }
        let obstacle = self.obstacles.entry(needs.clone()).or_insert_with_key(|needs| {
            let scope = variables.clone().into_scope();
            modules::find_obstacle(needs.usage, &needs.names, needs.network_os.as_deref(), &scope)
        });
        Some((needs, read, obstacle.clone()?))
    }
}

fn entry_of(task: &Task) -> Option<&'static ModuleEntry> {
    match task.action.kind {
        ActionKind::Native(entry) | ActionKind::Fallback(entry) => Some(entry),
        _ => None,
    }
}

/// All that a task adds to its host's variables for choosing a connection.
fn connection_inputs(task: &Task) -> Vec<Option<Value>> {
    let inherited = &task.inherited;
    let layers = [&inherited.role_defaults, &inherited.role_vars, &inherited.vars, &inherited.parameters];
    let innermost = |layers: &[Arc<Map>], name: &str| layers.iter().rev().find_map(|layer| layer.get(name).cloned());
    let variables = layers.into_iter().flat_map(|layers| VARIABLES.map(|name| innermost(layers, name)));
    KEYWORDS.iter().map(|keyword| inherited.raw_keyword(keyword).cloned()).chain(variables).collect()
}

/// How the [`Needs`] of a task were found.
struct Reading {
    /// The host that the task runs on.
    host: Text,
    /// A template may give something else once there are facts.
    is_literal: bool,
    /// Where the most unusual of the names is written.
    location: Option<Location>,
}

/// `None` if the connection cannot be told before the run.
fn read_needs(task: &Task, usage: ConnectionUse, own: &TaskVariables) -> Option<(Needs, Reading)> {
    let (controller, inherited) = (&own.run.controller, &task.inherited);
    let delegate = match inherited.raw_keyword("delegate_to") {
        Some(written) => Some(own.render_early(written)?).filter(Value::is_truthy).map(|name| name.to_string()),
        None => None,
    };
    let delegated = delegate.as_ref().map(|name| own.on_delegate(name));
    let variables = delegated.as_ref().unwrap_or(own);
    let mut is_literal = !inherited.raw_keyword("delegate_to").is_some_and(Value::needs_rendering);
    // A play may add the delegate, with variables of its own.
    is_literal &= variables.host.is_some();
    let mut read = |name: &str, setting: Option<&Setting>| {
        let keyword = || inherited.raw_keyword(name.strip_prefix("ansible_")?).cloned();
        let written = variables.defined_value(name).filter(|value| !value.is_null()).or_else(keyword);
        let written = written.or_else(|| Some(controller.config.value(setting?).clone())).unwrap_or_default();
        is_literal &= !written.needs_rendering();
        Some((variables.render_early(&written)?, written.location().cloned()))
    };
    let text = |value: &Value| value.is_truthy().then(|| value.to_string());
    let (connection, connection_location) = read("ansible_connection", Some(config::DEFAULT_TRANSPORT))?;
    let transport = Transport::named(&connection.to_string(), controller);
    let (method, method_location) = match read("ansible_become", Some(config::DEFAULT_BECOME))?.0.to_boolean() {
        Some(true) => read("ansible_become_method", Some(config::DEFAULT_BECOME_METHOD))?,
        _ => Default::default(),
    };
    let (shell_type, shell_location) = read("ansible_shell_type", None)?;
    let (network_os, platform_location) = match transport {
        Transport::NetworkCli => read("ansible_network_os", None)?,
        _ => Default::default(),
    };
    let names = ConnectionNames { transport, become_method: text(&method), shell_type: text(&shell_type) };
    let location = match names.needed_plugins(controller).next().map(|plugin| plugin.kind) {
        Some("become") => method_location,
        Some("shell") => shell_location,
        _ => platform_location.or(connection_location),
    };
    let host = delegate.map(Text::from).or_else(|| Some(own.run.host_name(own.host?)))?;
    Some((Needs { usage, names, network_os: text(&network_os) }, Reading { host, is_literal, location }))
}
