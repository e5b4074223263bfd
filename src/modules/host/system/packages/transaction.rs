//! One run of a package manager, and what its dry run says that it will do.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::contract::{Action, Change, SideEffects};
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{Prediction, SystemChange};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::HostOperation;

/// The placeholder for the version of a package that check mode cannot find yet.
pub(super) const UNKNOWN_VERSION: &str = "(some version)";

/// The snapshot section with the checksum of the file that a package is installed from.
const FILE_CHECKSUM_SECTION: &str = "file_checksum";

/// The change of one package's version. An empty version means that the package is not installed.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct VersionChange {
    pub name: String,
    pub from: String,
    pub to: String,
}

impl VersionChange {
    pub(super) fn new(name: &str, from: &str, to: &str) -> Self {
        Self { name: name.into(), from: from.into(), to: to.into() }
    }
}

pub(super) struct Transaction {
    pub command: HostProgram,
    /// The packages that the task names.
    pub named: Vec<String>,
    pub changes: Vec<VersionChange>,
}

impl Transaction {
    /// Drops the changes that check mode has already simulated. `kind` is the kind of the sections that hold versions.
    pub(super) fn without_simulated(mut self, kind: &str, snapshot: &SystemSnapshot) -> Self {
        let is_simulated = |change: &VersionChange| {
            snapshot.is_simulated(kind, &change.name) && snapshot.entry(kind, &change.name).unwrap_or("") == change.to
        };
        self.changes.retain(|change| !is_simulated(change));
        self
    }

    /// The packages that the task names and the transaction installs. The list is empty if the transaction removes a
    /// package or changes the version of a named one.
    pub(super) fn added(&self) -> Vec<&str> {
        let is_named = |name: &&str| self.named.is_empty() || self.named.iter().any(|named| is_match(named, name));
        let names = self.changes.iter().map(|change| change.name.as_str()).filter(is_named);
        let is_new = |name: &str| self.changes.iter().any(|change| change.name == name && change.from.is_empty());
        let names = names.collect_vec();
        let only_adds =
            names.iter().all(|name| is_new(name)) && self.changes.iter().all(|change| !change.to.is_empty());
        if only_adds && !self.named.is_empty() { names } else { Vec::new() }
    }

    /// Each removed package, joined to its version by `separator`. The list is empty if the transaction does more than
    /// remove.
    pub(super) fn removed(&self, separator: char) -> Vec<String> {
        let versioned =
            |change: &VersionChange| change.to.is_empty().then(|| format!("{}{separator}{}", change.name, change.from));
        self.changes.iter().map(versioned).collect::<Option<_>>().unwrap_or_default()
    }

    fn action(&self) -> Action {
        if self.changes.iter().all(|change| change.to.is_empty()) {
            Action::Delete
        } else if !self.added().is_empty() || self.changes.iter().all(|change| change.from.is_empty()) {
            Action::Create
        } else {
            Action::Update
        }
    }

    /// The transaction as a change. The names of the affected packages are appended to the arguments of `probe`.
    pub(super) fn to_change(
        &self,
        kind: &str,
        snapshot: &SystemSnapshot,
        undo: Option<HostProgram>,
        dependents: Option<HostProgram>,
        mut probe: HostProgram,
    ) -> Change<HostOperation> {
        let changes = self.changes.iter().sorted_by_key(|change| &change.name).collect_vec();
        let diff_text = |version: fn(&VersionChange) -> &String| {
            let installed = changes.iter().filter(|change| !version(change).is_empty());
            installed.map(|change| format!("{} {}\n", change.name, version(change))).collect()
        };
        let versions = |version: fn(&VersionChange) -> &String| {
            changes.iter().map(|change| json!([change.name, version(change)])).collect::<Json>()
        };
        let system_change = SystemChange {
            prediction: Prediction {
                action: self.action(),
                before: versions(|change| &change.from),
                after: json!([versions(|change| &change.to), snapshot.text(FILE_CHECKSUM_SECTION)]),
                side_effects: SideEffects::Target,
            },
            commands: vec![self.command.clone()],
            undo: undo.into_iter().collect(),
            dependents,
            diff: Some((diff_text(|change| &change.from), diff_text(|change| &change.to))),
            simulated: changes.iter().map(|change| (format!("{kind}/{}", change.name), change.to.clone())).collect(),
        };
        probe.words.extend(changes.iter().map(|change| change.name.clone()));
        snapshot
            .resource(format!("packages {}", self.named.join(", ")).trim_end().into(), probe)
            .plan_change(system_change)
    }
}

/// Matches text against a glob. A pattern that is not a valid glob matches only itself.
pub(super) fn is_match(pattern: &str, text: &str) -> bool {
    pattern == text || glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(text))
}
