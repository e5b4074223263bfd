//! What the variables that exist before the run say about a play: where its includes lead, and which tasks no host reaches.
//!
//! Those variables are the inventory's, the roles', `--extra-vars` and the cached facts.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use crate::engine::run::RunState;
use crate::engine::variables::{PlayState, TaskVariables};
use crate::inventory::HostId;
use crate::playbook::{InheritedContext, Play, Task};
use crate::template::{Reference, Scope};
use crate::value::{Map, Value};

/// `None` if the play's hosts cannot be told yet. The play itself reports an error in its pattern.
pub(super) fn hosts_of(run: &Arc<RunState>, play: &Play) -> Option<Vec<HostId>> {
    let play_state = Arc::new(PlayState::new(run, Vec::new(), Map::new()));
    let rendered =
        TaskVariables::new(run, play_state, play.inherited.clone(), None).render_early(play.fields.get("hosts")?)?;
    run.enter_playbook_directory(&play.inherited.play.directory).ok()?;
    let patterns = rendered.as_items().iter().flat_map(Value::as_items).map(Value::to_string).collect_vec();
    let mut hosts = run.inventory.read().select_if_known(&patterns)?;
    let allowed = run.limit_hosts().ok()?;
    hosts.retain(|host| run.is_selectable(*host, allowed.as_ref()));
    Some(hosts)
}

pub(super) struct KnownValues<'a> {
    run: &'a Arc<RunState>,
    play_state: Arc<PlayState>,
    /// Without any known host, the one entry `None` stands for whichever the play will have.
    hosts: Vec<Option<HostId>>,
    /// The names that the tasks so far may set, whose present values therefore say nothing.
    assigned: HashSet<String>,
}

impl<'a> KnownValues<'a> {
    pub(super) fn new(run: &'a Arc<RunState>, play: &Play, assigned: HashSet<String>) -> Self {
        let known = hosts_of(run, play).filter(|hosts| !hosts.is_empty());
        let hosts = known.map_or(vec![None], |hosts| hosts.into_iter().map(Some).collect());
        Self { run, play_state: Arc::new(PlayState::new(run, play.public_roles.clone(), Map::new())), hosts, assigned }
    }

    pub(super) fn note_assignments(&mut self, task: &Task) {
        let sets_facts = crate::text::names::strip_collection(&task.action.name) == "set_fact";
        let facts = task.action.arguments.named.keys().filter(|_| sets_facts).map(Value::to_string);
        self.assigned.extend(facts.chain(task.register.as_ref().map(ToString::to_string)));
    }

    /// The names that have been noted, which hold for the later plays too.
    pub(super) fn into_assigned(self) -> HashSet<String> {
        self.assigned
    }

    fn variables(&self, inherited: &Arc<InheritedContext>, host: Option<HostId>) -> Option<TaskVariables> {
        TaskVariables::new(self.run, self.play_state.clone(), inherited.clone(), host).with_vars_files().ok()
    }

    /// What an include's arguments are on each host, without repeats. An entry is `None` where that depends on the run.
    pub(super) fn renderings(&self, task: &Task, arguments: &Value) -> Vec<Option<Value>> {
        let render = |host: &Option<HostId>| self.variables(&task.inherited, *host)?.render_early(arguments);
        self.hosts.iter().map(render).unique().collect()
    }

    /// Whether some host may run a task. `path` holds the task and the includes that lead to it.
    pub(super) fn may_reach(&self, path: &[&Task]) -> bool {
        self.hosts.iter().any(|host| host.is_none() || !path.iter().any(|task| self.is_skipped(task, *host)))
    }

    fn is_skipped(&self, task: &Task, host: Option<HostId>) -> bool {
        let Some(variables) = self.variables(&task.inherited, host) else { return false };
        let is_false = |condition: &Value| {
            let holds =
                |scope: &Scope| Ok(!self.reads_only_known(condition, scope) || scope.evaluate_condition(condition)?);
            variables.evaluate_early(holds) == Some(false)
        };
        task.inherited.when.iter().any(is_false)
    }

    /// A test such as `x is defined` is false now, but may not be once a task has loaded or gathered `x`.
    fn reads_only_known(&self, condition: &Value, scope: &Scope) -> bool {
        let is_known = |reference: &Reference| {
            let Reference::Variable { name, keys } = reference else { return false };
            let value = scope.variable(name).ok().flatten().filter(|_| !self.assigned.contains(name));
            value.is_some_and(|value| {
                name != "ansible_facts" || keys.first().is_some_and(|key| value.get(&key.to_string()).is_some())
            })
        };
        condition.as_text().is_none_or(|text| scope.condition_references(text).iter().all(is_known))
    }
}
