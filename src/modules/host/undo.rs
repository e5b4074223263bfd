//! The undo state of a change to a host, and how a rollback decides what to do with it.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::git::GitCommands;
use super::system::undo::{self as system_undo, SystemUndo};
use super::target::{HostOperation, HostTarget};
use crate::contract::{Change, Diff, Reversible, Target, UndoKind, UndoPlan, UndoRequest};
use crate::shell::Shell;
use crate::shell::files::{ExpectedPath, FileEdit, FileEditStatus};
use crate::value::Result;

pub(crate) const UNDO: UndoKind = UndoKind::of::<HostTarget>("host").local_meaning_controller();

/// What the journal stores about a change to a host. In the variants that have `after`, it is filled in once the change
/// is made.
#[derive(Serialize, Deserialize)]
#[serde(tag = "of")]
pub(crate) enum HostUndo {
    /// A change to files. `made` describes what the change leaves at each path.
    Files { made: Vec<ExpectedPath>, undo: FileEdit },
    #[serde(rename = "Programs")]
    System(SystemUndo),
    /// A change by `git`. `before` and `after` are the commits that were checked out.
    Checkout { before: String, after: Option<String>, undo: GitCommands },
}

impl HostUndo {
    pub(crate) async fn for_change(change: &Change<HostOperation>, shell: &Shell) -> Result<Option<Self>> {
        Ok(match (&change.operation, change.undo.clone()) {
            (HostOperation::File(edit), Some(HostOperation::File(undo))) => {
                Some(Self::Files { made: edit.expected_paths(), undo })
            }
            (_, Some(HostOperation::System(undo))) => {
                Some(Self::System(SystemUndo::new(&change.operation, undo, shell).await?))
            }
            (_, Some(HostOperation::Git(undo))) => {
                Some(Self::Checkout { before: head_commit(&undo, shell).await?, after: None, undo })
            }
            _ => None,
        })
    }

    pub(super) fn lost(&self) -> Option<String> {
        if let Self::System(state) = self { state.lost() } else { None }
    }

    pub(super) fn is_deferred(&self) -> bool {
        matches!(self, Self::System(state) if state.is_deferred())
    }
}

/// The correction to the undo state that is known only after the change: the value of `after`.
pub(super) async fn amendment(change: &Change<HostOperation>, shell: &Shell) -> Option<Json> {
    let after = match change.undo.as_ref()? {
        HostOperation::System(undo) => return system_undo::amendment(undo, shell).await,
        HostOperation::Git(undo) => head_commit(undo, shell).await,
        _ => return None,
    };
    Some(json!({"after": after.ok()?}))
}

async fn head_commit(commands: &GitCommands, shell: &Shell) -> Result<String> {
    GitCommands { steps: Vec::new(), ..commands.clone() }.run(shell).await
}

/// Decides on the undo by comparing the current state with the states before and after the change.
pub(super) fn plan_from_states(
    current: &str,
    before: &str,
    after: Option<String>,
    undo: HostOperation,
) -> UndoPlan<HostOperation> {
    match after {
        Some(after) if current == after => UndoPlan::Clean(vec![undo]),
        _ if current == before => UndoPlan::NotNeeded,
        Some(_) => UndoPlan::changed_since(vec![undo]),
        None => UndoPlan::Clean(vec![undo]),
    }
}

impl Reversible for HostTarget {
    type UndoState = HostUndo;

    async fn plan_undo(&self, state: HostUndo, request: &UndoRequest<'_>) -> Result<UndoPlan<HostOperation>> {
        let is_committed = request.is_committed;
        let shell = self.reader().shell();
        match state {
            HostUndo::Files { made, undo } => {
                let host = self.reader();
                let status = host.files().edit_status(&made, &undo, is_committed).await?;
                Ok(match &status {
                    FileEditStatus::NotInEffect => UndoPlan::NotNeeded,
                    FileEditStatus::InEffect(edit) => UndoPlan::Clean(vec![HostOperation::File(edit.clone())]),
                    FileEditStatus::ChangedSince(path) | FileEditStatus::Occupied(path)
                        if system_undo::is_written_by_run(host, path, request).await? =>
                    {
                        if host.files().has_parent(path).await? {
                            UndoPlan::Clean(vec![HostOperation::File(undo.forced())])
                        } else {
                            UndoPlan::NotNeeded
                        }
                    }
                    FileEditStatus::ChangedSince(_) => UndoPlan::changed_since(vec![HostOperation::File(undo.forced())]),
                    FileEditStatus::Occupied(foreign_path) => UndoPlan::Conflict {
                        reason: format!("it holds `{}`", foreign_path.display()),
                        forced: Some(vec![HostOperation::File(undo.forced())]),
                    },
                })
            }
            HostUndo::System(state) => system_undo::plan_undo(self.reader(), state, request).await,
            HostUndo::Checkout { before, after, undo } => {
                Ok(plan_from_states(&head_commit(&undo, shell).await?, &before, after, HostOperation::Git(undo)))
            }
        }
    }

    async fn verify_undo(&self, state: HostUndo, request: &UndoRequest<'_>) -> Result<Option<Diff>> {
        match state {
            HostUndo::System(state) => state.verify(self.reader(), request).await,
            _ => Ok(None),
        }
    }

    async fn is_still_in_use(&self, state: HostUndo, request: &UndoRequest<'_>) -> Result<bool> {
        match state {
            HostUndo::System(state) => state.is_still_in_use(self.reader(), request).await,
            HostUndo::Files { undo, .. } => match undo.steps.last() {
                Some(step) => self.reader().files().has_parent(&step.path).await,
                None => Ok(true),
            },
            HostUndo::Checkout { .. } => Ok(true),
        }
    }

    async fn wait_until_healthy(&self, state: HostUndo, request: &UndoRequest<'_>) -> Result<()> {
        match state {
            HostUndo::System(state) => state.wait_until_healthy(self.reader(), request).await,
            _ => Ok(()),
        }
    }
}
