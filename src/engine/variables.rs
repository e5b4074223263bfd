//! The precedence of variables. Nothing is merged or copied for a task: a name is looked up layer by layer.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use parking_lot::RwLock;

use super::magic::{self, PlayHosts};
use super::run::Run;
use crate::contract::LoopTurn;
use crate::contract::ReadAhead;
use crate::controller::config;
use crate::inventory::{HostId, VariableLayers};
use crate::playbook::{InheritedContext, Role};
use crate::template::{Hosts, Lookahead, Scope, Variable, Variables};
use crate::value::{Error, Map, Result, Text, Value};

/// What a play adds to the variables of all its tasks.
pub(super) struct PlayView {
    pub public: RwLock<PublicRoles>,
    answers: Map,
    /// The contents of `vars_files`, if their names are the same for every host.
    fixed_files: OnceLock<Arc<[Arc<Map>]>>,
    pub name: OnceLock<Text>,
    pub hosts: RwLock<PlayHosts>,
    merges: bool,
}

#[derive(Default)]
pub(super) struct PublicRoles {
    pub roles: Vec<Arc<Role>>,
    /// Those, and the included roles that keep their variables to themselves.
    pub all: Vec<Arc<Role>>,
    defaults: Map,
    vars: Map,
}

impl PlayView {
    /// `answers` are those to `vars_prompt`.
    pub fn new(run: &Run, public_roles: Vec<Arc<Role>>, answers: Map) -> Self {
        let merges = run.controller.config.text(config::DEFAULT_HASH_BEHAVIOUR) == Some("merge");
        let (public, fixed_files, name, hosts) = Default::default();
        let view = Self { public, answers, fixed_files, name, hosts, merges };
        view.public.write().all.clone_from(&public_roles);
        view.publish(public_roles);
        view
    }

    pub fn publish(&self, roles: Vec<Arc<Role>>) {
        let combine = if self.merges { Map::merge } else { Map::overlay };
        let mut public = self.public.write();
        for role in roles {
            role.defaults.iter().for_each(|layer| combine(&mut public.defaults, layer));
            role.vars.iter().for_each(|layer| combine(&mut public.vars, layer));
            public.roles.push(role);
        }
    }
}

/// The variables of one task on one host. Without `task` they are the host's alone, as `hostvars` shows them.
#[derive(Clone)]
pub(super) struct TaskVariables {
    pub run: Arc<Run>,
    pub task: Option<(Arc<PlayView>, Arc<InheritedContext>)>,
    pub host: Option<HostId>,
    /// An error if a file of the host cannot be read, which is then what every variable of it comes to.
    inventory: Result<VariableLayers>,
    pub files: Arc<[Arc<Map>]>,
    /// Facts that earlier items of the task's loop have set, which are stored only when the task ends.
    pub pending: Option<Arc<Map>>,
    /// The loop's variables and the task's own registered result.
    pub local: Option<Arc<Map>>,
    /// The variables of the host that the task is delegated to.
    pub delegate: Option<Scope>,
    /// The item's turn, if the items of the loop overlap.
    pub turn: Option<Arc<LoopTurn>>,
    pub read_ahead: Option<Arc<ReadAhead>>,
    /// While an item is rendered ahead of time, the name under which the item before this one will register its result.
    pub unready: Option<Text>,
    /// Whether `set_fact` and its kin are in view. The names of `vars_files` do not see them.
    sees_stored: bool,
}

impl TaskVariables {
    pub fn new(run: &Arc<Run>, view: Arc<PlayView>, inherited: Arc<InheritedContext>, host: Option<HostId>) -> Self {
        Self { task: Some((view, inherited)), ..Self::of_host(run, host) }
    }

    pub fn of_host(run: &Arc<Run>, host: Option<HostId>) -> Self {
        let inventory = host.map_or(Ok(VariableLayers::default()), |host| run.inventory.read().layers(host));
        Self {
            run: run.clone(),
            task: None,
            host,
            inventory,
            files: Arc::default(),
            pending: None,
            local: None,
            delegate: None,
            turn: None,
            read_ahead: None,
            unready: None,
            sees_stored: true,
        }
    }

    /// The same task's variables on the host that it is delegated to, which need not be in the inventory.
    pub fn on_delegate(&self, name: &str) -> Self {
        let inventory = self.run.inventory.read();
        let host = inventory.find(name);
        let layers = host.map_or_else(|| inventory.all_group_layers(), |host| inventory.layers(host));
        let own_name = host.is_none().then(|| Arc::new(crate::map! { "inventory_hostname" => name }));
        Self {
            host,
            inventory: layers.map(|layers| layers.iter().cloned().chain(own_name).collect()),
            pending: None,
            ..self.clone()
        }
    }

    pub fn into_scope(self) -> Scope {
        let search_path = self.task.as_ref().map(|(_, inherited)| inherited.search_path.clone()).unwrap_or_default();
        Scope::new(self.run.templar.clone(), Arc::new(self), search_path)
    }

    /// Adds the play's `vars_files`, whose names may depend on the host and on the files before them.
    pub fn with_vars_files(mut self) -> Result<Self> {
        let Some((view, inherited)) = self.task.clone().filter(|(_, it)| !it.play.vars_files.is_empty()) else {
            return Ok(self);
        };
        if let Some(files) = view.fixed_files.get() {
            return Ok(Self { files: files.clone(), ..self });
        }
        let controller = self.run.controller.clone();
        for entry in &inherited.play.vars_files {
            let names = match (Self { sees_stored: false, ..self.clone() }).into_scope().render(entry) {
                // It may be known for another host, or once facts are gathered.
                Err(error) if error.kind.is_undefined() => continue,
                names => names?,
            };
            let folder = &inherited.play.directory;
            let candidates = names.as_items().iter().map(Value::to_string).flat_map(|name| {
                if name.starts_with('~') {
                    vec![controller.absolute(name)]
                } else {
                    vec![folder.join("vars").join(&name), folder.join(name)]
                }
            });
            let Some(path) = candidates.into_iter().find(|path| path.is_file()) else {
                controller.warn(format!("`vars_files` names `{names}`, which does not exist"), entry.location());
                continue;
            };
            let loaded = controller
                .load_variables(&path)
                .map_err(|error| error.with_related_location("named here", entry.location()))?;
            self.files = self.files.iter().cloned().chain([loaded]).collect();
        }
        if !inherited.play.vars_files.iter().any(Value::needs_rendering) {
            view.fixed_files.get_or_init(|| self.files.clone());
        }
        Ok(self)
    }

    /// Shows `visit` each layer, the strongest first, with a word for its kind, until it breaks off.
    pub fn each_layer<B>(&self, visit: &mut impl FnMut(&'static str, &Map) -> ControlFlow<B>) -> ControlFlow<B> {
        fn each<B>(
            kind: &'static str,
            layers: &[Arc<Map>],
            visit: &mut impl FnMut(&'static str, &Map) -> ControlFlow<B>,
        ) -> ControlFlow<B> {
            layers.iter().rev().try_for_each(|layer| visit(kind, layer))
        }
        let hosts = self.run.hosts.read();
        let state = self.host.and_then(|host| hosts.get(host));
        let public = self.task.as_ref().map(|(view, _)| view.public.read());
        let task = self.task.as_ref().zip(public.as_deref());

        each("loop", self.local.as_slice(), visit)?;
        each("extra variable", &self.run.options.extra_vars, visit)?;
        if let Some(((_, inherited), _)) = task {
            each("parameter", &inherited.parameters, visit)?;
        }
        each("set_fact", self.pending.as_slice(), visit)?;
        if let Some(state) = state.filter(|_| self.sees_stored) {
            visit("set_fact", &state.set)?;
            visit("include_vars", &state.included)?;
        }
        if let Some(((view, inherited), public)) = task {
            each("task variable", &inherited.vars, visit)?;
            each("role variable", &inherited.role_vars, visit)?;
            visit("role variable", &public.vars)?;
            each("vars_files", &self.files, visit)?;
            visit("vars_prompt", &view.answers)?;
            each("play variable", &inherited.play.vars, visit)?;
        }
        if let Some(state) =
            state.filter(|it| !it.facts.is_empty() && self.run.controller.config.flag(config::INJECT_FACTS_AS_VARS))
        {
            visit("fact", &state.facts)?;
        }
        each("inventory", self.inventory.as_deref().unwrap_or_default(), visit)?;
        if let Some(((_, inherited), public)) = task {
            each("role default", &inherited.role_defaults, visit)?;
            visit("role default", &public.defaults)?;
        }
        ControlFlow::Continue(())
    }

    /// In a plan, why the variable has no value yet.
    fn why_unknown(&self, name: &str) -> Option<Error> {
        let is_overridden = self.local.iter().chain(&self.run.options.extra_vars).any(|layer| layer.contains_key(name));
        self.run.hosts.read().get(self.host?).filter(|_| !is_overridden)?.doubts.why_unknown(name)
    }

    pub fn layered(&self, name: &str) -> Option<Value> {
        let mut first =
            |_, layer: &Map| (**layer).get(name).cloned().map_or(ControlFlow::Continue(()), ControlFlow::Break);
        let strongest = self.each_layer(&mut first).break_value()?;
        let merges = || self.run.controller.config.text(config::DEFAULT_HASH_BEHAVIOUR) == Some("merge");
        if strongest.as_map().is_none() || !merges() {
            return Some(strongest);
        }
        let mut maps = Vec::new();
        let _ = self.each_layer(&mut |kind, layer| match (**layer).get(name).cloned() {
            // A loop's item is not a definition that others add to.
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

impl Variables for TaskVariables {
    fn get(&self, name: &str) -> Option<Variable> {
        if let Err(error) = &self.inventory {
            return Some(Variable::Unreadable(error.clone()));
        }
        if self.unready.as_deref() == Some(name)
            && let Err(error) = Lookahead::invalidate_current()
        {
            return Some(Variable::Unreadable(error));
        }
        if name == "hostvars" {
            return Some(Variable::Hosts(Arc::new(HostVariables(self.run.clone()))));
        }
        if let Some(error) = self.run.options.mode.is_plan().then(|| self.why_unknown(name)).flatten() {
            return Some(Variable::Unreadable(error));
        }
        let value = magic::reserved(self, name).or_else(|| self.layered(name)).or_else(|| magic::fallback(self, name));
        value.map(Variable::Value)
    }

    fn names(&self) -> Vec<Text> {
        if self.unready.is_some() {
            let _ = Lookahead::invalidate_current();
        }
        let mut layers = Vec::new();
        let _ = self.each_layer::<()>(&mut |_, layer| {
            layers.push(layer.keys().filter_map(Value::as_text).cloned().collect_vec());
            ControlFlow::Continue(())
        });
        let reserved = magic::RESERVED.iter().filter(|name| magic::reserved(self, name).is_some());
        let reserved = reserved.chain(self.task.as_ref().map(|_| &"hostvars")).map(|name| Text::from(*name));
        layers.into_iter().rev().flatten().chain(reserved).unique().collect()
    }
}

struct HostVariables(Arc<Run>);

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
        Ok(inventory.select(pattern)?.into_iter().map(|host| inventory.name(host).clone()).collect())
    }
}
