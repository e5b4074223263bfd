//! The output of a system module's probe, in named sections. In check mode, simulated changes replace sections.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use parking_lot::Mutex;

use super::daemon_files::DaemonFiles;
use super::operation::{ManagedResource, SystemOperation};
use super::packages::Package;
use crate::contract::{Context, Subject};
use crate::modules::host::description::bind_by_inputs;
use crate::modules::host::program::HostProgram;
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::{Script, Shell};
use crate::value::Result;

/// The shell functions that probes use. `part NAME` starts a section, and `has PROGRAM...` makes the section
/// `has/PROGRAM` for each program that exists.
const PRELUDE: &str = r#"part() { printf '\0\036%s\0' "$1"; }
has() { for program; do command -v "$program" >/dev/null && part "has/$program"; done; }"#;

/// The state that the system modules keep about one machine for the whole run.
#[derive(Default)]
pub(crate) struct SystemRunState {
    /// In the preview of a rollback: the digest of what each probe would print after the undos so far. The key is the
    /// probe's command line.
    pub restored_digests: Mutex<HashMap<Vec<String>, String>>,
    /// In the preview of a rollback: the versions that each package would have after the undos so far.
    pub(super) restored_packages: Mutex<HashMap<String, Vec<Package>>>,
    /// In a rollback: the files of the run's services.
    pub(super) daemon_files: Mutex<DaemonFiles>,
    /// Caches the facts `pkg_mgr` and `service_mgr`.
    pub(super) managers: Mutex<HashMap<&'static str, String>>,
}

/// The sections that the changes which check mode has simulated on one machine would have produced, by name. There is
/// no map until the first change of any kind.
#[derive(Default)]
pub(crate) struct SimulatedSystem(Mutex<Option<BTreeMap<String, String>>>);

impl Clone for SimulatedSystem {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

impl SimulatedSystem {
    /// Records a change that check mode did not make, so that later snapshots include it.
    pub(crate) fn record(&self, operation: &HostOperation) {
        let mut sections = self.0.lock();
        let sections = sections.get_or_insert_default();
        if let HostOperation::System(operation) = operation {
            sections.extend(operation.simulated.clone());
        }
    }

    /// Whether check mode has simulated a change of any kind.
    pub(super) fn has_changes(&self) -> bool {
        self.0.lock().is_some()
    }

    /// Whether an earlier change has set one of the sections that the operation sets.
    pub(crate) fn has_changed_subject_of(&self, operation: &SystemOperation) -> bool {
        let sections = self.0.lock();
        sections.as_ref().is_some_and(|sections| operation.simulated.keys().any(|name| sections.contains_key(name)))
    }
}

/// The state of a host as one probe saw it, in named sections of text.
#[derive(Default)]
pub(crate) struct SystemSnapshot {
    host: String,
    sections: BTreeMap<String, String>,
    /// The names of the sections that come from simulated changes, not from the host.
    simulated: BTreeSet<String>,
    /// Whether check mode has simulated a change, which in a real run might create a missing package, service or group.
    pub has_simulated_changes: bool,
    /// Whether the task is a handler that a rollback runs.
    pub is_rolling_back: bool,
}

impl SystemSnapshot {
    /// Runs the probe in one round trip. The status of its last command is ignored, so it must call `exit` to fail.
    pub(super) async fn read(shell: &Shell, script: Script) -> Result<Self> {
        let stdout = shell.run(&Script::new(PRELUDE).then(script).then(Script::new(":"))).await?.into_stdout()?;
        let stdout = String::from_utf8_lossy(&stdout);
        Ok(Self::from_sections(stdout.split("\0\x1e").filter_map(|section| section.split_once('\0'))))
    }

    /// Like [`Self::read`], for a task, which in check mode also sees the simulated changes.
    pub(super) async fn take(host: &HostReader, context: &Context, script: Script) -> Result<Self> {
        let mut snapshot = Self::read(host.shell(), script).await?;
        snapshot.host = context.host.to_string();
        snapshot.is_rolling_back = context.run.gate.is_rolling_back();
        if context.check_mode
            && let Some(simulated) = host.simulated_system().0.lock().clone()
        {
            snapshot.simulated = simulated.keys().cloned().collect();
            snapshot.sections.extend(simulated);
            snapshot.has_simulated_changes = true;
        }
        Ok(snapshot)
    }

    /// A snapshot without sections, for a module that need not read the host.
    pub(super) fn empty(context: &Context) -> Self {
        Self { host: context.host.to_string(), ..Self::default() }
    }

    pub(super) fn is_simulated(&self, kind: &str, name: &str) -> bool {
        self.simulated.contains(&format!("{kind}/{name}"))
    }

    pub(super) fn from_sections<'a>(sections: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self {
            sections: sections.into_iter().map(|(name, text)| (name.into(), text.into())).collect(),
            ..Self::default()
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.sections.contains_key(name)
    }

    /// The text of a section, exactly as it was printed.
    pub(super) fn raw_text(&self, name: &str) -> &str {
        self.sections.get(name).map_or("", String::as_str)
    }

    /// The trimmed text of a section, which is empty if there is no such section.
    pub(super) fn text(&self, name: &str) -> &str {
        self.raw_text(name).trim()
    }

    /// The text of the section `kind/name`, unless it is missing or empty.
    pub(super) fn entry(&self, kind: &str, name: &str) -> Option<&str> {
        Some(self.text(&format!("{kind}/{name}"))).filter(|text| !text.is_empty())
    }

    /// Each `name` for which there is a section `kind/name`.
    pub(super) fn names<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        self.sections.keys().filter_map(move |name| name.strip_prefix(kind)?.strip_prefix('/'))
    }

    pub(super) fn resource(&self, name: String, probe: HostProgram) -> ManagedResource {
        ManagedResource { subject: Subject { target: self.host.clone(), name }, probe }
    }
}

/// Warns that check mode continues without something that a real run needs. What the task plans is then a guess.
pub(super) fn warn_of_missing(context: &Context, what: &str) {
    bind_by_inputs(context);
    context.warn(format!("a real run needs an earlier change to bring {what}"));
}
