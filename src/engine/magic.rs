//! The variables that the engine itself defines.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use itertools::Itertools;

use super::variables::{PlayView, TaskVariables};
use crate::controller::config;
use crate::inventory::HostId;
use crate::map;
use crate::playbook::{InheritedContext, Role};
use crate::value::Value;

/// The release of ansible-core whose behaviour runbook has. Roles compare it with the least that they need.
const ANSIBLE_VERSION: [i32; 3] = [2, 19, 15];

/// Names that no definition overrides, apart from `ansible_facts`.
pub(super) const RESERVED: &[&str] = &[
    "ansible_check_mode",
    "ansible_collection_name",
    "ansible_config_file",
    "ansible_dependent_role_names",
    "ansible_diff_mode",
    "ansible_facts",
    "ansible_forks",
    "ansible_inventory_sources",
    "ansible_limit",
    "ansible_parent_role_names",
    "ansible_parent_role_paths",
    "ansible_play_batch",
    "ansible_play_hosts",
    "ansible_play_hosts_all",
    "ansible_play_name",
    "ansible_play_role_names",
    "ansible_playbook_python",
    "ansible_role_name",
    "ansible_role_names",
    "ansible_run_tags",
    "ansible_search_path",
    "ansible_skip_tags",
    "ansible_verbosity",
    "ansible_version",
    "groups",
    "play_hosts",
    "playbook_dir",
    "role_name",
    "role_names",
    "role_path",
];

/// The hosts of a play, with the lists of their names kept until a host drops out.
#[derive(Default)]
pub(super) struct PlayHosts {
    all: Vec<HostId>,
    batch: Vec<HostId>,
    /// Hosts that have left this play, though not the run.
    removed: HashSet<HostId>,
    names: [Option<Value>; 3],
}

#[derive(Clone, Copy)]
enum HostList {
    All,
    Remaining,
    Batch,
}

impl PlayHosts {
    pub fn new(all: Vec<HostId>) -> Self {
        Self { all, ..Self::default() }
    }

    pub fn all(&self) -> &[HostId] {
        &self.all
    }

    pub fn start_batch(&mut self, batch: Vec<HostId>) {
        self.batch = batch;
        self.names[HostList::Batch as usize] = None;
    }

    pub fn remove(&mut self, hosts: &[HostId]) {
        self.removed.extend(hosts);
        self.forget_names();
    }

    pub fn forget_names(&mut self) {
        self.names = Default::default();
    }
}

pub(super) fn reserved(variables: &TaskVariables, name: &str) -> Option<Value> {
    let run = &variables.run;
    let config = &run.controller.config;
    Some(match name {
        "ansible_check_mode" => run.options.mode.is_check().into(),
        "ansible_config_file" => config.file.as_deref().into(),
        "ansible_diff_mode" => config.flag(config::DIFF_ALWAYS).into(),
        "ansible_facts" => return facts(variables),
        "ansible_forks" => config.value(config::DEFAULT_FORKS).clone(),
        "ansible_inventory_sources" => run.inventory.read().sources().iter().collect(),
        "ansible_limit" => run.options.limit.as_ref()?.into(),
        "ansible_playbook_python" => crate::python::controller_interpreter(&run.controller).as_path().into(),
        "ansible_run_tags" => config.value(config::TAGS_RUN).clone(),
        "ansible_skip_tags" => config.value(config::TAGS_SKIP).clone(),
        "ansible_verbosity" => config.value(config::DEFAULT_VERBOSITY).clone(),
        "ansible_version" => {
            let ([major, minor, revision], full) = (ANSIBLE_VERSION, ANSIBLE_VERSION.iter().join("."));
            map! { "full" => &full, "major" => major, "minor" => minor, "revision" => revision, "string" => &full }
                .into()
        }
        "groups" => run.inventory.read().groups(),
        "playbook_dir" => match &variables.task {
            Some((_, inherited)) => inherited.play.directory.as_path().into(),
            None => run.playbook_folder.read().as_path().into(),
        },
        _ => return variables.task.as_ref().and_then(|(view, inherited)| of_task(variables, view, inherited, name)),
    })
}

/// The gathered facts, unless a definition that outranks facts takes their name, as one that corrects a fact does.
fn facts(variables: &TaskVariables) -> Option<Value> {
    let redefined = variables.each_layer(&mut |kind, layer| match (kind, layer.get("ansible_facts")) {
        ("fact" | "inventory" | "role default", _) => ControlFlow::Break(None),
        (_, Some(value)) => ControlFlow::Break(Some(value.clone())),
        (_, None) => ControlFlow::Continue(()),
    });
    redefined.break_value().flatten().or_else(|| {
        let hosts = variables.run.hosts.read();
        Some(hosts.get(variables.host?).map(|host| host.namespaced_facts.clone()).unwrap_or_default().into())
    })
}

fn of_task(variables: &TaskVariables, view: &PlayView, inherited: &InheritedContext, name: &str) -> Option<Value> {
    let names = |roles: &[Arc<Role>]| roles.iter().map(|role| Value::from(&role.name)).collect_vec();
    let in_play = || names(&view.public.read().all);
    let including = || Some(inherited.roles[..inherited.including_roles].iter().rev()).filter(|roles| roles.len() > 0);
    Some(match name {
        "ansible_collection_name" => inherited.role()?.collection.as_ref().into(),
        "ansible_dependent_role_names" => dependencies(&view.public.read().all).into_iter().unique().collect(),
        "ansible_parent_role_names" => including()?.map(|role| &role.name).collect(),
        "ansible_parent_role_paths" => including()?.map(|role| role.path.as_path()).collect(),
        "ansible_play_batch" | "play_hosts" => host_names(variables, view, HostList::Batch),
        "ansible_play_hosts" => host_names(variables, view, HostList::Remaining),
        "ansible_play_hosts_all" => host_names(variables, view, HostList::All),
        "ansible_play_name" => view.name.get()?.into(),
        "ansible_play_role_names" | "role_names" => in_play().into(),
        "ansible_role_name" => (&inherited.role()?.name).into(),
        "ansible_role_names" => {
            let dependent = dependencies(&view.public.read().all);
            in_play().into_iter().chain(dependent).unique().collect()
        }
        "ansible_search_path" => inherited.search_path.iter().map(|folder| folder.as_path()).collect(),
        "role_name" => inherited.role()?.short_name().into(),
        "role_path" => inherited.role()?.path.as_path().into(),
        _ => return None,
    })
}

fn dependencies(roles: &[Arc<Role>]) -> Vec<Value> {
    let with_its_own =
        |role: &Arc<Role>| dependencies(std::slice::from_ref(role)).into_iter().chain([(&role.name).into()]);
    roles.iter().flat_map(|role| &role.dependencies).flat_map(with_its_own).collect()
}

fn host_names(variables: &TaskVariables, view: &PlayView, list: HostList) -> Value {
    let PlayHosts { all, batch, removed, names } = &mut *view.hosts.write();
    let collect = || {
        let hosts = if matches!(list, HostList::Batch) { batch } else { all };
        let remains = |host: &&HostId| {
            matches!(list, HostList::All) || !(removed.contains(host) || variables.run.hosts.read().is_lost(**host))
        };
        hosts.iter().filter(remains).map(|host| variables.run.host_name(*host)).collect()
    };
    names[list as usize].get_or_insert_with(collect).clone()
}

/// What a task can read even where nothing defines it: its `environment`, and its own or its delegate's connection.
pub(super) fn fallback(variables: &TaskVariables, name: &str) -> Option<Value> {
    let (_, inherited) = variables.task.as_ref()?;
    if name == "environment" {
        return Some(inherited.environment.iter().collect());
    }
    let property = name.strip_prefix("ansible_ssh_").or(name.strip_prefix("ansible_"));
    let property = property.filter(|property| matches!(*property, "host" | "user" | "port" | "connection"))?;
    if let Some(delegate) = &variables.delegate {
        return delegate.variable(name).ok()?;
    }
    let setting = |setting| variables.run.controller.config.value(setting);
    let synonym =
        ["ansible_ssh_", "ansible_"].iter().find_map(|prefix| variables.layered(&format!("{prefix}{property}")));
    synonym
        .or_else(|| match property {
            "host" => Some(variables.run.host_name(variables.host?).into()),
            "user" => {
                Some(inherited.raw_keyword("remote_user").unwrap_or(setting(config::DEFAULT_REMOTE_USER)).clone())
            }
            "connection" => {
                Some(inherited.raw_keyword("connection").unwrap_or(setting(config::DEFAULT_TRANSPORT)).clone())
            }
            _ => None,
        })
        .filter(|value| !value.is_null())
}
