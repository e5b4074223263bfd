//! One run of a package manager, and what its dry run says that it will do.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::listing::PackageManager;
use super::record::PendingTransaction;
use crate::contract::{Action, Change, SideEffects};
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{Prediction, Restores, SystemChange, program};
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

    /// Whether the transaction installs packages that the task names, and neither removes a package nor changes the version
    /// of a named one.
    fn only_adds(&self) -> bool {
        let is_named = |change: &&VersionChange| self.named.iter().any(|named| is_match(named, &change.name));
        let mut named = self.changes.iter().filter(is_named).peekable();
        named.peek().is_some()
            && named.all(|change| change.from.is_empty())
            && self.changes.iter().all(|change| !change.to.is_empty())
    }

    fn action(&self) -> Action {
        if self.changes.iter().all(|change| change.to.is_empty()) {
            Action::Delete
        } else if self.only_adds() || self.changes.iter().all(|change| change.from.is_empty()) {
            Action::Create
        } else {
            Action::Update
        }
    }

    /// The transaction as a change. `undo` is the start of the command lines that undo it, if any can.
    pub(super) fn to_change(
        &self,
        kind: &str,
        snapshot: &SystemSnapshot,
        manager: PackageManager,
        undo: Option<Vec<String>>,
        lost: Option<&'static str>,
    ) -> Change<HostOperation> {
        let names = self.changes.iter().filter_map(|change| change.name.split(':').next()).map(str::to_owned);
        // When one kernel makes room for another, the one that comes must have the last word in the simulation.
        let changes = self.changes.iter().sorted_by_key(|change| (&change.name, !change.to.is_empty())).collect_vec();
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
                can_interrupt: true,
                ..Prediction::default()
            },
            commands: vec![self.command.clone()],
            undo: undo.into_iter().map(program).collect(),
            dependents: None,
            restores: Restores::Packages(PendingTransaction::new(manager, names.collect())),
            lost,
            diff: Some((diff_text(|change| &change.from), diff_text(|change| &change.to))),
            simulated: changes.iter().map(|change| (format!("{kind}/{}", change.name), change.to.clone())).collect(),
        };
        snapshot
            .resource(format!("packages {}", self.named.join(", ")).trim_end().into(), program(["true"]))
            .plan_change(system_change)
    }
}

/// Matches text against a glob. A pattern that is not a valid glob matches only itself.
pub(super) fn is_match(pattern: &str, text: &str) -> bool {
    pattern == text || glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(text))
}
