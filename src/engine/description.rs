//! Describes plays and tasks for callbacks, with their secrets masked. A run whose reporters do not ask for
//! descriptions makes none.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use uuid::Uuid;

use super::batch::Batch;
use super::execution::TaskExecution;
use super::host_task::HostTask;
use super::masking::mask_definition;
use super::run::RunState;
use super::{Event, TaskInfo};
use crate::contract::{Context, Outcome};
use crate::controller::{Secrets, config};
use crate::inventory::HostId;
use crate::playbook::{ActionKind, InheritedContext, Play, Role, Task};
use crate::template::Scope;
use crate::text::names::strip_collection;
use crate::value::{Location, Map, Value};

/// The keywords that callbacks see, with the value that applies after inheritance.
const INHERITED_KEYWORDS: &str = "any_errors_fatal become become_method become_user connection delegate_facts \
    delegate_to ignore_errors ignore_unreachable notify port remote_user run_once throttle timeout";
const TASK_KEYWORDS: &str = "async changed_when delay failed_when listen poll register retries until vars";
const PLAY_KEYWORDS: &str = "force_handlers gather_facts max_fail_percentage order serial strategy";

pub(crate) struct PlayDescription<'a> {
    /// The same for every batch of the play.
    pub uuid: Uuid,
    pub name: &'a str,
    pub location: Option<&'a Location>,
    pub is_check: bool,
    /// The keywords, unrendered but for `hosts`.
    pub keywords: Map,
    /// Gives the variables of the play and of its hosts, unrendered. They may be many, and few callbacks read them.
    pub variables: &'a dyn Fn() -> Map,
}

#[derive(Debug)]
pub(crate) struct TaskDescription {
    /// The same for every run of a task, unless an include has loaded it.
    pub uuid: Uuid,
    /// The name that the banner shows.
    pub title: String,
    /// The rendered name without the role. It is empty if the task has none.
    pub name: String,
    pub action: String,
    /// The module's fully qualified name, where that is known.
    pub resolved_action: String,
    pub role: Option<Arc<Role>>,
    pub location: Option<Location>,
    pub is_handler: bool,
    /// Whether [`Event::TaskStarted`] is sent for the task.
    pub is_announced: bool,
    pub is_check: bool,
    pub no_log: bool,
    /// The arguments, unrendered. `no_log` leaves none.
    pub arguments: Map,
    /// The keywords, unrendered.
    pub keywords: Map,
}

impl TaskDescription {
    /// The module's name without its collection.
    pub(crate) fn module(&self) -> &str {
        strip_collection(&self.action)
    }

    /// The arguments as `name=value`, separated by commas.
    pub(crate) fn arguments_text(&self) -> String {
        itertools::join(self.arguments.iter().map(|(name, value)| format!("{name}={value}")), ", ")
    }
}

/// A UUID that is the same for equal keys within this process, and different in any other.
fn uuid_of(key: &str) -> Uuid {
    static NAMESPACE: LazyLock<Uuid> = LazyLock::new(|| Uuid::from_bytes(rand::random()));
    Uuid::new_v5(&NAMESPACE, key.as_bytes())
}

fn masked(definitions: &Map, scope: &Scope) -> Map {
    definitions.iter().map(|(key, value)| (key, scope.secrets().mask(&mask_definition(key, value)))).collect()
}

fn keywords_of(inherited: &InheritedContext, fields: &Map, own: &str) -> Map {
    let shared = INHERITED_KEYWORDS.split_whitespace().filter_map(|name| Some((name, inherited.raw_keyword(name)?)));
    let own = own.split_whitespace().filter_map(|name| Some((name, fields.get(name)?)));
    let mut keywords: Map = shared.chain(own).collect();
    keywords.insert("tags", Value::from_iter(&inherited.tags));
    keywords
}

impl RunState {
    /// Reports that a play, or another batch of it, starts. `hosts` are those of all its batches.
    pub(super) fn report_play_start(&self, play: &Play, name: &str, hosts: &[HostId], scope: &Scope) {
        let variables = || self.describe_variables(play, hosts, scope);
        let description = self.reporter.wants_descriptions().then(|| {
            let mut keywords = keywords_of(&play.inherited, &play.fields, PLAY_KEYWORDS);
            keywords.insert("hosts", play.fields.get("hosts").and_then(|patterns| scope.render(patterns).ok()));
            PlayDescription {
                uuid: uuid_of(&format!("play {}", play.gather_facts_task.index)),
                name,
                location: play.fields.location(),
                is_check: self.options.mode.checks_task(play.inherited.flag("check_mode", scope).unwrap_or_default()),
                keywords: masked(&keywords, scope),
                variables: &variables,
            }
        });
        self.reporter.report(Event::PlayStarted { name, description: description.as_ref() });
    }

    /// Hosts share most of their variables, so each host lists its layers by their indexes.
    fn describe_variables(&self, play: &Play, hosts: &[HostId], scope: &Scope) -> Map {
        let merged =
            |layers: &mut dyn Iterator<Item = &Arc<Map>>| layers.flat_map(|layer| layer.iter()).collect::<Map>();
        let inventory = self.inventory.read();
        let mut layers = IndexMap::new();
        let mut indexes_by_host = Map::new();
        for host in hosts {
            let own = inventory.layers(*host).unwrap_or_default();
            let indexes = own.iter().map(|layer| layers.insert_full(Arc::as_ptr(layer), layer.clone()).0);
            indexes_by_host.insert(inventory.name(*host), Value::from_iter(indexes));
        }
        crate::map! {
            "play" => masked(&merged(&mut play.inherited.play.vars.iter()), scope),
            "extra" => masked(&merged(&mut self.options.extra_vars.iter()), scope),
            "groups" => inventory.groups(),
            "layers" => Value::from_iter(layers.values().map(|layer| masked(layer, scope))),
            "hosts" => indexes_by_host,
        }
    }
}

impl Batch {
    /// Describes a task, if a reporter wants that. `run_id` is the id of its [`TaskInfo`].
    pub(super) fn describe_task(
        &self,
        task: &Task,
        title: &str,
        run_id: usize,
        scope: &Scope,
    ) -> Option<Arc<TaskDescription>> {
        if !self.run.reporter.wants_descriptions() {
            return None;
        }
        let (inherited, config) = (&task.inherited, &self.run.controller.config);
        let flag = |keyword| inherited.flag(keyword, scope);
        let no_log = flag("no_log").unwrap_or(Some(true)).unwrap_or(config.flag(config::DEFAULT_NO_LOG));
        let mut keywords = keywords_of(inherited, &task.fields, TASK_KEYWORDS);
        keywords.insert("when", inherited.when.clone());
        keywords.insert("diff", flag("diff").unwrap_or_default().unwrap_or(config.flag(config::DIFF_ALWAYS)));
        if let Some(task_loop) = &task.task_loop {
            keywords.insert("loop", if no_log { Secrets::MASK.into() } else { task_loop.items.clone() });
            keywords.insert("loop_with", task_loop.lookup.as_ref());
        }
        if no_log {
            keywords.remove("vars");
        }
        let key =
            if inherited.included_by.is_empty() { format!("task {}", task.index) } else { format!("run {run_id}") };
        let name = title.strip_prefix(&task.with_role_prefix("")).unwrap_or(title);
        Some(Arc::new(TaskDescription {
            uuid: uuid_of(&key),
            title: title.into(),
            name: if task.fields.is_true("name") { name.into() } else { String::new() },
            action: task.action.name.to_string(),
            resolved_action: resolved_action(task),
            role: inherited.role().cloned(),
            location: task.location().or(self.play.fields.location()).cloned(),
            is_handler: inherited.is_handler,
            is_announced: self.is_lockstep(),
            is_check: self.run.options.mode.checks_task(flag("check_mode").unwrap_or_default()),
            no_log,
            arguments: if no_log { Map::new() } else { masked(&written_arguments(task), scope) },
            keywords: masked(&keywords, scope),
        }))
    }

    /// Reports that a `meta` task starts for one more host.
    pub(super) fn report_meta_repeat(&self, first: &TaskInfo) {
        if self.is_lockstep() {
            self.run.reporter.report(Event::MetaRepeated(first));
        }
    }

    /// Reports that a host has notified a handler.
    pub(super) fn report_notification(&self, handler: &Task, host: HostId) {
        let Ok(variables) = self.task_variables(handler, None) else { return };
        let scope = variables.into_scope();
        if let Some(handler) = self.describe_task(handler, &Self::task_title(handler, &scope), usize::MAX, &scope) {
            self.run.reporter.report(Event::Notified { handler: &handler, host: &self.run.host_name(host) });
        }
    }
}

impl HostTask {
    /// Reports an attempt after which the task is tried again.
    pub(super) fn report_retry(&self, outcome: &Outcome, context: &Context, retries_left: usize) {
        let (task_info, host) = (&*self.task_info, self.host_name.as_str());
        let execution = TaskExecution {
            outcome: outcome.clone(),
            delegate: Some(context.host.clone()).filter(|delegate| *delegate != self.host_name),
            no_log: context.no_log || outcome.no_log,
            secrets: context.scope.secrets().clone(),
            ..TaskExecution::default()
        };
        let attempt = execution.to_result(task_info, host);
        self.batch.run.reporter.report(Event::Retrying { task_info, host, retries_left, attempt });
    }
}

fn resolved_action(task: &Task) -> String {
    let name = &task.action.name;
    match task.action.kind {
        _ if name.contains('.') => name.to_string(),
        ActionKind::Native(entry) => {
            let is_named = |full: &&&str| strip_collection(full) == name.as_str();
            entry.spec.names.iter().find(is_named).map_or_else(|| name.to_string(), |full| (*full).into())
        }
        ActionKind::Fallback(_) | ActionKind::Templated => name.to_string(),
        _ => format!("ansible.builtin.{name}"),
    }
}

fn written_arguments(task: &Task) -> Map {
    let written = &task.action.arguments;
    let mut arguments = written.named.clone();
    if let ActionKind::Native(entry) = task.action.kind {
        let is_secret = |name: &Value| entry.spec.param(&name.to_string()).is_some_and(|param| param.secret);
        for name in written.named.keys().filter(|name| is_secret(name)) {
            arguments.insert(name, Secrets::MASK);
        }
    }
    arguments.extend(written.free_form.as_ref().map(|words| ("_raw_params".into(), words.into())));
    arguments
}
