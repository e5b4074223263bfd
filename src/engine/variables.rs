//! Variable precedence. The layers are not merged or copied for a task: a name is looked up layer by layer.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use itertools::Itertools;
use parking_lot::RwLock;

use super::added_hosts::AddedHosts;
use super::magic::{self, PlayHosts};
use super::run::RunState;
use crate::contract::LoopTurn;
use crate::contract::ReadAhead;
use crate::controller::{Controller, config};
use crate::inventory::{HostId, VariableLayers};
use crate::playbook::{InheritedContext, Role};
use crate::template::{Hosts, Lookahead, Read, Reads, Scope, TaskSecrets, Variable, Variables};
use crate::value::{Error, Map, Result, Text, Value};

/// What a running play adds to the variables of all its tasks.
pub(super) struct PlayState {
    pub roles: RwLock<PlayRoles>,
    pub prompt_answers: Map,
    /// The contents of `vars_files`, if their names are the same for every host.
    cached_vars_files: OnceLock<Arc<[Arc<Map>]>>,
    pub name: OnceLock<Text>,
    pub hosts: RwLock<PlayHosts>,
    /// Whether `hash_behaviour` is `merge`.
    merges_maps: bool,
}

/// The roles of a play, and the combined defaults and variables of the public ones.
#[derive(Default)]
pub(super) struct PlayRoles {
    /// The roles whose variables every task of the play can see.
    pub public: Vec<Arc<Role>>,
    /// The public roles, and also the included roles whose variables are private.
    pub all: Vec<Arc<Role>>,
    defaults: Map,
    vars: Map,
}

impl PlayState {
    /// `prompt_answers` are the user's answers to `vars_prompt`.
    pub(super) fn new(run: &RunState, public_roles: Vec<Arc<Role>>, prompt_answers: Map) -> Self {
        let merges_maps = run.controller.config.merges_maps();
        let (roles, cached_vars_files, name, hosts) = Default::default();
        let play_state = Self { roles, prompt_answers, cached_vars_files, name, hosts, merges_maps };
        play_state.roles.write().all.clone_from(&public_roles);
        play_state.add_public_roles(public_roles);
        play_state
    }

    pub(super) fn add_public_roles(&self, roles: Vec<Arc<Role>>) {
        let combine = if self.merges_maps { Map::merge } else { Map::overlay };
        let mut play_roles = self.roles.write();
        for role in roles {
            role.defaults.iter().for_each(|layer| combine(&mut play_roles.defaults, layer));
            role.vars.iter().for_each(|layer| combine(&mut play_roles.vars, layer));
            play_roles.public.push(role);
        }
    }
}

/// The variables of one task on one host. Without `task` they are the host's alone, as `hostvars` shows them.
#[derive(Clone)]
pub(super) struct TaskVariables {
    pub run: Arc<RunState>,
    pub task: Option<(Arc<PlayState>, Arc<InheritedContext>)>,
    pub host: Option<HostId>,
    /// The host's inventory variables. If one of its files cannot be read, reading any variable gives this error.
    inventory: Result<VariableLayers>,
    pub vars_files: Arc<[Arc<Map>]>,
    /// Facts that earlier items of the task's loop have set. They are stored on the host only when the task ends.
    pub pending_facts: Option<Arc<Map>>,
    /// Likewise, what earlier items will add to the inventory.
    pub added_hosts: Option<Arc<AddedHosts>>,
    /// The loop's variables and the task's own registered result.
    pub local_vars: Option<Arc<Map>>,
    /// The variables of the host that the task is delegated to.
    pub delegate: Option<Scope>,
    /// The item's turn, if the items of the loop run concurrently.
    pub turn: Option<Arc<LoopTurn>>,
    pub read_ahead: Option<Arc<ReadAhead>>,
    /// While an item is rendered ahead of time: the task's `register` name. The previous item has not set that variable
    /// yet, so reading it cancels the lookahead.
    pub unready_register: Option<Text>,
    /// Whether the variables from `set_fact`, `register` and `include_vars` are visible. They are hidden while the
    /// names of `vars_files` are rendered.
    sees_stored_vars: bool,
    /// What the task's templates have read. Every scope that is made from these variables records here.
    pub reads: Arc<Reads>,
    pub secrets: Arc<TaskSecrets>,
    /// In a plan, what the loop's list relies on, and so each item.
    pub loop_read: Option<Read>,
    /// In a plan, the variables that the task defines for itself and that have no value yet.
    pub unknown_locals: Arc<[Text]>,
}

impl TaskVariables {
    pub(super) fn new(
        run: &Arc<RunState>,
        play_state: Arc<PlayState>,
        inherited: Arc<InheritedContext>,
        host: Option<HostId>,
    ) -> Self {
        let mut variables = Self::of_host(run, host);
        if let Some((host, roots)) = host.zip(vars_roots(&inherited, &run.controller)) {
            variables.inventory = run.inventory.read().layers_under(host, roots);
        }
        Self { task: Some((play_state, inherited)), ..variables }
    }

    pub(super) fn of_host(run: &Arc<RunState>, host: Option<HostId>) -> Self {
        let inventory = host.map_or(Ok(VariableLayers::default()), |host| run.layers_with_cached_facts(host));
        Self {
            run: run.clone(),
            task: None,
            host,
            inventory,
            vars_files: Arc::default(),
            pending_facts: None,
            added_hosts: None,
            local_vars: None,
            delegate: None,
            turn: None,
            read_ahead: None,
            unready_register: None,
            sees_stored_vars: true,
            reads: Arc::default(),
            secrets: TaskSecrets::new(&run.controller.secrets),
            loop_read: None,
            unknown_locals: Arc::default(),
        }
    }

    /// The same task's variables on the host that it is delegated to, which need not be in the inventory.
    pub(super) fn on_delegate(&self, name: &str) -> Self {
        let host = self.run.inventory.read().find(name);
        let layers = match host {
            Some(host) => self.run.layers_with_cached_facts(host),
            None => self.run.inventory.read().all_group_layers(),
        };
        let own_name = host.is_none().then(|| Arc::new(crate::map! { "inventory_hostname" => name }));
        Self {
            host,
            inventory: layers.map(|layers| layers.iter().cloned().chain(own_name).collect()),
            pending_facts: None,
            ..self.clone()
        }
    }

    pub(super) fn into_scope(self) -> Scope {
        let search_path = self.task.as_ref().map(|(_, inherited)| inherited.search_path.clone()).unwrap_or_default();
        let (reads, secrets) = (self.reads.clone(), self.secrets.clone());
        Scope::of_task(self.run.templar.clone(), Arc::new(self), search_path, reads, secrets)
    }

    /// Renders a value before its task runs. Returns `None` if that fails, or needs what must wait, such as a lookup.
    pub(super) fn render_early(&self, written: &Value) -> Option<Value> {
        if written.needs_rendering() {
            self.evaluate_early(|scope| scope.render(written))
        } else {
            Some(written.clone())
        }
    }

    pub(super) fn evaluate_early<T>(&self, evaluate: impl FnOnce(&Scope) -> Result<T>) -> Option<T> {
        let lookahead = Lookahead::default();
        let value = lookahead.track(async { evaluate(&self.clone().into_scope()) }).now_or_never()?;
        value.ok().filter(|_| !lookahead.is_invalidated())
    }

    /// Adds the play's `vars_files`, whose names may depend on the host and on the files before them.
    pub(super) fn with_vars_files(mut self) -> Result<Self> {
        let Some((play_state, inherited)) =
            self.task.clone().filter(|(_, inherited)| !inherited.play.vars_files.is_empty())
        else {
            return Ok(self);
        };
        if let Some(files) = play_state.cached_vars_files.get() {
            return Ok(Self { vars_files: files.clone(), ..self });
        }
        let controller = self.run.controller.clone();
        for entry in &inherited.play.vars_files {
            let names = match (Self { sees_stored_vars: false, ..self.clone() }).into_scope().render(entry) {
                // The variable may be defined for another host, or once facts are gathered.
                Err(error) if error.kind.is_undefined() => continue,
                names => names?,
            };
            let directory = &inherited.play.directory;
            let candidates = names.as_items().iter().map(Value::to_string).flat_map(|name| {
                if name.starts_with('~') {
                    vec![controller.absolute(name)]
                } else {
                    vec![directory.join("vars").join(&name), directory.join(name)]
                }
            });
            let Some(path) = candidates.into_iter().find(|path| path.is_file()) else {
                controller.warn(format!("`vars_files` names `{names}`, which does not exist"), entry.location());
                continue;
            };
            // The file may hold a list of mappings.
            let layers = |loaded: Value| {
                loaded.as_items().iter().map(|layer| controller.to_variables(layer.clone(), &path)).collect()
            };
            let loaded: Vec<_> = controller
                .load(&path)
                .and_then(layers)
                .map_err(|error| error.with_related_location("named here", entry.location()))?;
            self.vars_files = self.vars_files.iter().cloned().chain(loaded).collect();
        }
        if !inherited.play.vars_files.iter().any(Value::needs_rendering) {
            play_state.cached_vars_files.get_or_init(|| self.vars_files.clone());
        }
        Ok(self)
    }

    /// Calls `visit` with the kind and the content of each layer, from the highest precedence down, until it breaks.
    pub(super) fn try_for_each_layer<B>(
        &self,
        visit: &mut impl FnMut(&'static str, &Map) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        fn each<B>(
            kind: &'static str,
            layers: &[Arc<Map>],
            visit: &mut impl FnMut(&'static str, &Map) -> ControlFlow<B>,
        ) -> ControlFlow<B> {
            layers.iter().rev().try_for_each(|layer| visit(kind, layer))
        }
        let hosts = self.run.hosts.read();
        let state = self.host.and_then(|host| hosts.get(host));
        let play_roles = self.task.as_ref().map(|(play_state, _)| play_state.roles.read());
        let task = self.task.as_ref().zip(play_roles.as_deref());

        each("loop", self.local_vars.as_slice(), visit)?;
        each("extra variable", &self.run.options.extra_vars, visit)?;
        if let Some(recorded) = self.run.recorded_extra_vars.get() {
            visit("extra variable", recorded)?;
        }
        if let Some(((_, inherited), _)) = task {
            each("parameter", &inherited.parameters, visit)?;
        }
        each("set_fact", self.pending_facts.as_slice(), visit)?;
        if let Some(state) = state.filter(|_| self.sees_stored_vars) {
            visit("set_fact", &state.stored_vars)?;
            visit("include_vars", &state.included_vars)?;
        }
        if let Some(((play_state, inherited), play_roles)) = task {
            each("task variable", &inherited.vars, visit)?;
            each("role variable", &inherited.role_vars, visit)?;
            visit("role variable", &play_roles.vars)?;
            each("vars_files", &self.vars_files, visit)?;
            visit("vars_prompt", &play_state.prompt_answers)?;
            each("play variable", &inherited.play.vars, visit)?;
        }
        if let Some(state) = state
            .filter(|state| !state.facts.is_empty() && self.run.controller.config.flag(config::INJECT_FACTS_AS_VARS))
        {
            visit("fact", &state.facts)?;
        }
        each("inventory", self.inventory.as_deref().unwrap_or_default(), visit)?;
        if let Some(((_, inherited), play_roles)) = task {
            each("role default", &inherited.role_defaults, visit)?;
            visit("role default", &play_roles.defaults)?;
        }
        ControlFlow::Continue(())
    }

    /// The variable's name as it is stored in the layer with the highest precedence, with its location and its marks.
    pub(super) fn key_of(&self, name: &str) -> Option<Value> {
        let mut find = |_, layer: &Map| match layer.get_key_value(name) {
            Some((key, _)) => ControlFlow::Break(key.clone()),
            None => ControlFlow::Continue(()),
        };
        self.try_for_each_layer(&mut find).break_value()
    }

    /// The variable's value from the layer with the highest precedence. With `hash_behaviour: merge`, mappings from
    /// lower layers are merged in.
    pub(super) fn defined_value(&self, name: &str) -> Option<Value> {
        let mut first =
            |_, layer: &Map| (**layer).get(name).cloned().map_or(ControlFlow::Continue(()), ControlFlow::Break);
        let strongest = self.try_for_each_layer(&mut first).break_value()?;
        let merges = || self.run.controller.config.merges_maps();
        if strongest.as_map().is_none() || !merges() {
            return Some(strongest);
        }
        let mut maps = Vec::new();
        let _ = self.try_for_each_layer(&mut |kind, layer| match (**layer).get(name).cloned() {
            // A loop's item is never merged with other definitions of the same name.
            Some(Value::Map(map)) if kind == "loop" => {
                maps.push(map);
                ControlFlow::Break(())
            }
            Some(Value::Map(map)) => {
                maps.push(map);
                ControlFlow::Continue(())
            }
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        });
        let mut merged = Map::new();
        maps.iter().rev().for_each(|map| merged.merge(map));
        Some(merged.into())
    }
}

/// The directories whose `group_vars` and `host_vars` a task sees, if `playbook_vars_root` puts others in the place of
/// the playbook's. They are those of the task's roles and of its file.
fn vars_roots<'a>(inherited: &'a InheritedContext, controller: &Controller) -> Option<&'a [PathBuf]> {
    let (_, own) = inherited.search_path.split_last().filter(|(_, own)| !own.is_empty())?;
    match controller.config.text(config::PLAYBOOK_VARS_ROOT)? {
        "bottom" => own.get(..1),
        "all" => Some(own),
        _ => None,
    }
}

impl Variables for TaskVariables {
    fn get(&self, name: &str) -> Option<Variable> {
        if let Err(error) = &self.inventory {
            return Some(Variable::Unreadable(error.clone()));
        }
        if self.unready_register.as_deref() == Some(name)
            && let Err(error) = Lookahead::invalidate_current()
        {
            return Some(Variable::Unreadable(error));
        }
        if name == "hostvars" {
            return Some(Variable::Hosts(Arc::new(HostVariables(self.run.clone(), self.added_hosts.clone()))));
        }
        if let Some(error) = self.run.options.mode.is_plan().then(|| self.unknown_variable_error(name)).flatten() {
            return Some(Variable::Unreadable(error));
        }
        let value = magic::reserved_variable(self, name)
            .or_else(|| self.defined_value(name))
            .or_else(|| magic::fallback_variable(self, name));
        value.map(Variable::Value)
    }

    fn names(&self) -> Vec<Text> {
        if self.unready_register.is_some() {
            let _ = Lookahead::invalidate_current();
        }
        let mut layers = Vec::new();
        let _ = self.try_for_each_layer::<()>(&mut |_, layer| {
            layers.push(layer.keys().filter_map(Value::as_text).cloned().collect_vec());
            ControlFlow::Continue(())
        });
        let reserved = magic::RESERVED_NAMES.iter().filter(|name| magic::reserved_variable(self, name).is_some());
        let reserved = reserved.chain(self.task.as_ref().map(|_| &"hostvars")).map(|name| Text::from(*name));
        layers.into_iter().rev().flatten().chain(reserved).unique().collect()
    }

    fn read_kind(&self, name: &str, field: Option<&str>) -> Option<Read> {
        self.run.options.mode.is_plan().then(|| self.planned_read_kind(name, field)).flatten()
    }

    fn has_secret_key(&self, name: &str) -> bool {
        self.key_of(name).as_ref().and_then(Value::as_text).is_some_and(Text::is_secret_key)
    }
}

/// The `hostvars` variable.
struct HostVariables(Arc<RunState>, Option<Arc<AddedHosts>>);

impl Hosts for HostVariables {
    fn names(&self) -> Vec<Text> {
        let inventory = self.0.inventory.read();
        inventory.hosts().into_iter().map(|host| inventory.name(host).clone()).collect()
    }

    fn variables(&self, host: &str) -> Option<Arc<dyn Variables>> {
        let host = self.0.inventory.read().find(host)?;
        Some(Arc::new(TaskVariables::of_host(&self.0, Some(host))))
    }

    fn matching(&self, pattern: &str) -> Result<Vec<Text>, Error> {
        let inventory = self.0.inventory.read();
        Ok(inventory.select_existing(pattern)?.into_iter().map(|host| inventory.name(host).clone()).collect())
    }

    fn has_host(&self, name: &str, groups: &[String], variables: &Map) -> bool {
        let none = AddedHosts::default();
        self.1.as_deref().unwrap_or(&none).has_host(&self.0.inventory.read(), name, groups, variables)
    }
}
