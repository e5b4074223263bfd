//! The undo state of a change to a host, and how a rollback decides what to do with it.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::git::GitCommands;
use super::program::HostProgram;
use super::system::SystemOperation;
use super::target::{HostOperation, HostReader, HostTarget};
use crate::contract::{Change, Target};
use crate::contract::{Reversible, UndoKind, UndoPlan, UndoRequest};
use crate::shell::files::{ExpectedPath, FileEdit, FileEditStatus};
use crate::shell::{Script, Shell};
use crate::value::Result;

pub(crate) const UNDO: UndoKind = UndoKind::of::<HostTarget>("host").local_meaning_controller();

/// What the journal stores about a change to a host. In the variants that have `after`, it is filled in once the change
/// is made.
#[derive(Serialize, Deserialize)]
#[serde(tag = "of")]
pub(crate) enum HostUndo {
    /// A change to files. `made` describes what the change leaves at each path.
    Files { made: Vec<ExpectedPath>, undo: FileEdit },
    /// A change by a system module. `before` and `after` are digests of the output of the change's probe.
    #[serde(rename = "Programs")]
    System { before: String, after: Option<String>, undo: SystemOperation },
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
                Some(Self::System { before: state_digest(&undo, shell).await?, after: None, undo })
            }
            (_, Some(HostOperation::Git(undo))) => {
                Some(Self::Checkout { before: head_commit(&undo, shell).await?, after: None, undo })
            }
            _ => None,
        })
    }
}

/// The correction to the undo state that is known only after the change: the value of `after`.
pub(super) async fn amendment(change: &Change<HostOperation>, shell: &Shell) -> Option<Json> {
    let after = match change.undo.as_ref()? {
        HostOperation::System(undo) => state_digest(undo, shell).await,
        HostOperation::Git(undo) => head_commit(undo, shell).await,
        _ => return None,
    };
    Some(json!({"after": after.ok()?}))
}

async fn head_commit(commands: &GitCommands, shell: &Shell) -> Result<String> {
    GitCommands { steps: Vec::new(), ..commands.clone() }.run(shell).await
}

/// Decides on the undo by comparing the current state with the states before and after the change.
fn plan_from_states(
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

async fn state_digest(operation: &SystemOperation, shell: &Shell) -> Result<String> {
    Ok(hex::encode(Sha256::digest(run_probe(&operation.probe, shell).await?)))
}

async fn run_probe(probe: &HostProgram, shell: &Shell) -> Result<Vec<u8>> {
    Ok(shell.run(&Script::new(r#"exec "$@""#).args(&probe.words)).await?.stdout.clone())
}

/// Plans the undo of a system module's change. It is a conflict if a user or a package needs what the undo removes.
async fn plan_system_undo(
    host: &HostReader,
    before: String,
    after: Option<String>,
    undo: SystemOperation,
) -> Result<UndoPlan<HostOperation>> {
    let restored = &host.system().restored_digests;
    let probe = undo.probe.words.clone();
    let simulated = restored.lock().get(&probe).cloned();
    let current = match simulated {
        Some(state) => state,
        None => state_digest(&undo, host.shell()).await?,
    };
    let dependents = undo.dependents.clone();
    let plan = plan_from_states(&current, &before, after, HostOperation::System(undo));
    let UndoPlan::Clean(undo) = plan else { return Ok(plan) };
    if let Some(dependents) = dependents {
        let names = String::from_utf8_lossy(&run_probe(&dependents, host.shell()).await?).into_owned();
        // A dependent does not count if this undo or a simulated one covers it. The arguments of a change's probe name
        // what the change touched.
        let is_covered = |name: &str| restored.lock().keys().chain([&probe]).flatten().any(|word| word == name);
        if let Some(name) = names.split_whitespace().find(|name| !is_covered(name)) {
            return Ok(UndoPlan::Conflict { reason: format!("`{name}` needs it"), forced: Some(undo) });
        }
    }
    if host.is_check_mode() {
        restored.lock().insert(probe, before);
    }
    Ok(UndoPlan::Clean(undo))
}

impl Reversible for HostTarget {
    type UndoState = HostUndo;

    async fn plan_undo(&self, state: HostUndo, request: &UndoRequest<'_>) -> Result<UndoPlan<HostOperation>> {
        let is_committed = request.is_committed;
        let shell = self.reader().shell();
        match state {
            HostUndo::Files { made, undo } => {
                Ok(match self.reader().files().edit_status(&made, &undo, is_committed).await? {
                    FileEditStatus::NotInEffect => UndoPlan::NotNeeded,
                    FileEditStatus::InEffect(edit) => UndoPlan::Clean(vec![HostOperation::File(edit)]),
                    FileEditStatus::ChangedSince => UndoPlan::changed_since(vec![HostOperation::File(undo.forced())]),
                    FileEditStatus::Occupied(foreign_path) => UndoPlan::Conflict {
                        reason: format!("it holds `{foreign_path}`"),
                        forced: Some(vec![HostOperation::File(undo.forced())]),
                    },
                })
            }
            HostUndo::System { before, after, undo } => plan_system_undo(self.reader(), before, after, undo).await,
            HostUndo::Checkout { before, after, undo } => {
                Ok(plan_from_states(&head_commit(&undo, shell).await?, &before, after, HostOperation::Git(undo)))
            }
        }
    }
}
