//! Which part of its target a task reads and writes, as far as its module and its options tell. A plan uses this to
//! find the tasks that an unpredictable task may affect.

use std::path::PathBuf;

use serde_json::Value as Json;

use super::k8s;
use super::registry::FAMILIES;
use crate::contract::{Context, FreeForm, ModuleEntry, Spec};
use crate::controller::Secrets;
use crate::value::{Map, Value};

/// A part of what can be reached through one inventory host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    /// Everything on the host or the device.
    Machine,
    /// The objects and the releases in any cluster.
    Clusters,
    /// A file, or a directory with all that is in it.
    Path(PathBuf),
    /// The lists of packages that can be installed.
    PackageIndex,
    /// All things of one kind, such as services.
    Kind(&'static str),
}

impl Resource {
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Path(one), Self::Path(other)) => one.starts_with(other) || other.starts_with(one),
            (Self::Machine, part) | (part, Self::Machine) => *part != Self::Clusters,
            _ => self == other,
        }
    }
}

/// What a task reads, and what it may alter if it changes something.
#[derive(Default)]
pub(crate) struct Footprint {
    pub reads: Vec<Resource>,
    pub writes: Vec<Resource>,
}

/// The options of the package modules that ask for more than an update of the package lists.
const PACKAGE_OPTIONS: &[&str] = &["name", "pkg", "package", "deb", "upgrade", "autoremove"];

/// The options of a task that could be rendered, and the names of those that could not.
#[derive(Default)]
pub(crate) struct KnownOptions {
    pub values: Map,
    pub unknown: Vec<String>,
    /// Whether not even the names of all options are known.
    pub has_unknown_names: bool,
}

impl KnownOptions {
    /// The value of an option, under its name or an alias. The inner `None` stands for an unknown value.
    fn get(&self, spec: &Spec, option: &'static str) -> Option<Option<&Value>> {
        // A module such as `package` declares no options, and hands them on to another.
        let is_taken = spec.param(option).is_some() || spec.free_form == FreeForm::AnyOption;
        let names = || spec.param(option).into_iter().flat_map(|param| param.names()).chain(is_taken.then_some(option));
        let is_unknown = self.has_unknown_names || names().any(|name| self.unknown.iter().any(|known| known == name));
        let value = names().find_map(|name| self.values.get(name)).filter(|value| !value.is_null());
        value.map(Some).or((is_unknown && is_taken).then_some(None))
    }

    /// Whether the task may update the package lists before it does anything else.
    pub(crate) fn updates_package_index(&self, spec: &Spec) -> bool {
        let may_be_set = |value: Option<&Value>| value.is_none_or(|value| value.to_boolean() != Some(false));
        ["update_cache", "cache_valid_time"].iter().any(|option| self.get(spec, option).is_some_and(may_be_set))
    }

    /// The paths that these options name. An unknown path could be anywhere.
    fn paths(&self, spec: &Spec, options: &[&'static str]) -> Vec<Resource> {
        let of_option = |value: Option<&Value>| match value {
            Some(paths) => paths.as_items().iter().map(|path| Resource::Path(path.to_string().into())).collect(),
            None => vec![Resource::Machine],
        };
        options.iter().filter_map(|option| self.get(spec, option)).flat_map(of_option).collect()
    }
}

impl Footprint {
    /// `needs_packages` says whether the task was found to change a package, or failed to find one.
    pub(crate) fn of(entry: &ModuleEntry, options: &KnownOptions, needs_packages: bool) -> Self {
        let same = |resources: Vec<Resource>| Self { reads: resources.clone(), writes: resources };
        let footprint = match family_of(entry) {
            Some("Control") => Self::default(),
            Some("Kubernetes" | "Helm") => same(vec![Resource::Clusters]),
            Some("Host") => Self::of_host_module(entry.spec, options, needs_packages),
            _ => same(vec![Resource::Machine]),
        };
        if entry.may_change() { footprint } else { Self { writes: Vec::new(), ..footprint } }
    }

    fn of_host_module(spec: &Spec, options: &KnownOptions, needs_packages: bool) -> Self {
        let kind = |name| Self { reads: vec![Resource::Kind(name)], writes: vec![Resource::Kind(name)] };
        let with_side_effects = |reads| Self { reads, writes: vec![Resource::Machine] };
        let of_repositories = |directory: &str, paths| {
            let reads = [options.paths(spec, paths), vec![Resource::Path(directory.into())]].concat();
            Self { writes: [reads.clone(), vec![Resource::PackageIndex]].concat(), reads }
        };
        match spec.short_name() {
            // A command that is guarded by a file is there to install something.
            "command" | "shell" | "script" => match options.paths(spec, &["creates", "removes"]) {
                guards if guards.is_empty() => Self::default(),
                guards => with_side_effects(guards),
            },
            "apt" | "dnf" | "package" if PACKAGE_OPTIONS.iter().all(|option| options.get(spec, option).is_none()) => {
                Self { reads: Vec::new(), writes: vec![Resource::PackageIndex] }
            }
            "apt" | "dnf" | "package" | "package_facts" => {
                let is_plain = |state: &Value| matches!(state.as_str(), Some("present" | "installed" | "absent"));
                let wants_newest = options.get(spec, "state").is_some_and(|state| !state.is_some_and(is_plain))
                    || options.get(spec, "upgrade").is_some();
                let index = (needs_packages || wants_newest).then_some(Resource::PackageIndex);
                with_side_effects([Resource::Kind("packages")].into_iter().chain(index).collect())
            }
            "pip" => {
                let files = options.paths(spec, &["requirements", "chdir", "virtualenv"]);
                with_side_effects([Resource::Kind("packages")].into_iter().chain(files).collect())
            }
            "apt_key" => of_repositories("/etc/apt", &["keyring", "file"]),
            "apt_repository" | "deb822_repository" => of_repositories("/etc/apt", &[]),
            "yum_repository" => of_repositories("/etc/yum.repos.d", &["reposdir"]),
            "rpm_key" => Self { reads: vec![Resource::Kind("packages")], writes: vec![Resource::PackageIndex] },
            "user" => with_side_effects(vec![Resource::Kind("accounts")]),
            "group" | "getent" => kind("accounts"),
            "service" | "systemd" | "systemd_service" | "sysvinit" | "service_facts" => kind("services"),
            "cron" => kind("cron"),
            "sysctl" | "hostname" | "timezone" | "locale_gen" | "pam_limits" => {
                let named = options.paths(spec, &["sysctl_file", "dest"]);
                let files: Vec<_> = named.into_iter().chain([Resource::Path("/etc".into())]).collect();
                Self { reads: files.clone(), writes: files }
            }
            "mount" | "modprobe" | "alternatives" => with_side_effects(vec![Resource::Machine]),
            "authorized_key" | "known_hosts" => kind("SSH keys"),
            _ => Self {
                reads: options
                    .paths(spec, &["path", "paths", "dest", "creates"])
                    .into_iter()
                    .chain(remote_source(spec, options))
                    .collect(),
                writes: options.paths(spec, &["path", "dest"]),
            },
        }
    }
}

/// Whether the module runs a command or sends a request, instead of reaching a state.
pub(crate) fn runs_command(spec: &Spec) -> bool {
    let name = spec.short_name();
    matches!(name, "command" | "shell" | "script" | "raw" | "uri" | "reboot" | "k8s_exec") || name.ends_with("_command")
}

/// The file on the host that the task copies or reads.
fn remote_source(spec: &Spec, options: &KnownOptions) -> Vec<Resource> {
    let is_remote =
        options.get(spec, "remote_src").is_some_and(|remote| remote.and_then(Value::to_boolean) != Some(false))
            || matches!(spec.short_name(), "slurp" | "fetch" | "assemble");
    if is_remote { options.paths(spec, &["src"]) } else { Vec::new() }
}

/// `None` for one of Ansible's own modules.
pub(super) fn family_of(entry: &ModuleEntry) -> Option<&'static str> {
    let family = FAMILIES.iter().find(|family| family.entries().any(|known| known.spec.name() == entry.spec.name()));
    family.map(|family| family.name)
}

/// Whether the option only says how to log in to a cluster. A plan may be made with other credentials than its run.
pub(crate) fn is_credential(entry: &ModuleEntry, option: &str) -> bool {
    const CREDENTIALS: &[&str] =
        &["kubeconfig", "api_key", "username", "password", "client_cert", "client_key", "ca_cert"];
    entry.spec.param("kubeconfig").is_some()
        && entry.spec.param(option).is_some_and(|param| CREDENTIALS.contains(&param.name))
}

/// The connection of a task, found without running the task. It is `None` if the module needs none.
pub(crate) fn connection_identity(entry: &ModuleEntry, context: &Context) -> Option<Json> {
    let connection = (family_of(entry) != Some("Control")).then(|| context.connection().ok())??;
    connection.identity(context.controller()).ok()
}

/// The API server of a task, found without running the task. It is `None` if there is none, or it is not known yet.
pub(crate) fn cluster_identity(entry: &ModuleEntry, options: &KnownOptions, context: &Context) -> Option<Json> {
    entry.spec.param("kubeconfig")?;
    let mut known = Map::new();
    for param in k8s::AUTH_OPTIONS {
        let Some(value) = options.get(entry.spec, param.name) else { continue };
        // Whether a token is given decides if the kubeconfig is used. Its value does not matter, so it may be unknown.
        known.insert(param.name, if param.secret { Secrets::MASK.into() } else { value?.clone() });
    }
    k8s::server_of(known, context)
}

/// Whether the module reads a host's files, packages or settings and then changes them to fit.
pub(crate) fn edits_host_state(entry: &ModuleEntry) -> bool {
    let mut stateful = super::host::FILE_MODULES.iter().chain(super::host::SYSTEM_MODULES);
    entry.may_change() && stateful.any(|known| known.spec.name() == entry.spec.name())
}
