//! The undo state of a change to a host, and how a rollback decides what to do with it.

mod files;
mod machine;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

pub(super) use self::files::{FilesUndo, first_of_others};
use self::machine::MachineIdentity;
use super::git::{CloneUndo, GitCommands};
use super::system::undo::{self as system_undo, SystemUndo};
use super::target::{HostOperation, HostReader, HostTarget};
use crate::contract::{
    Args, Change, Context, Diff, Reversible, Target, TargetRef, UndoKind, UndoPlan, UndoRecord, UndoRequest,
};
use crate::shell::Shell;
use crate::shell::files::{ExpectedPath, FileEdit, FileUndo};
use crate::value::{Result, Value};

pub(crate) const UNDO: UndoKind = UndoKind::of::<HostTarget>("host").local_meaning_controller();

/// What the journal stores about a change to a host.
#[derive(Serialize, Deserialize)]
pub(crate) struct HostUndoState {
    #[serde(flatten)]
    undo: HostUndo,
    /// Format 1 does not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    machine: Option<MachineIdentity>,
}

/// In the variants that have `after`, it is filled in once the change is made.
#[derive(Serialize, Deserialize)]
#[serde(tag = "of")]
pub(crate) enum HostUndo {
    #[serde(rename = "Paths")]
    Files(FilesUndo),
    /// A change to files in format 1. `made` describes what the change leaves at each path.
    #[serde(rename = "Files")]
    FileSteps {
        made: Vec<ExpectedPath>,
        undo: FileEdit,
    },
    #[serde(rename = "Programs")]
    System(Box<SystemUndo>),
    Clone(CloneUndo),
    /// A change by `git` to a clone that was there. `before` and `after` are the commits that were checked out.
    Checkout {
        before: String,
        after: Option<String>,
        undo: GitCommands,
    },
}

impl HostUndo {
    async fn for_change(change: &Change<HostOperation>, host: &HostReader, context: &Context) -> Result<Option<Self>> {
        let shell = host.shell();
        Ok(match (&change.operation, change.undo.clone()) {
            (HostOperation::Git(commands), Some(HostOperation::Restore(undo))) => {
                Some(Self::Clone(CloneUndo::new(&commands.git, undo)))
            }
            (_, Some(HostOperation::Restore(undo))) => FilesUndo::new(undo, host, context).await?.map(Self::Files),
            (_, Some(HostOperation::System(undo))) => {
                Some(Self::System(SystemUndo::new(&change.operation, *undo, shell).await?.into()))
            }
            (_, Some(HostOperation::Git(undo))) => {
                Some(Self::Checkout { before: head_commit(&undo, shell).await?, after: None, undo })
            }
            _ => None,
        })
    }

    fn has_created(&self, path: &Path) -> bool {
        match self {
            Self::Files(state) => state.has_created(path),
            Self::FileSteps { made, undo } => FileUndo::from_format_1(made, undo).has_created(path),
            Self::Clone(state) => state.has_created(path),
            Self::System(_) | Self::Checkout { .. } => false,
        }
    }
}

pub(super) async fn record(
    change: &Change<HostOperation>,
    host: &HostReader,
    args: &Args,
    context: &Context,
) -> Result<Option<UndoRecord>> {
    let Some(undo) = HostUndo::for_change(change, host, context).await? else { return Ok(None) };
    let is_deferred = matches!(&undo, HostUndo::System(state) if state.is_deferred());
    let lost = match &undo {
        HostUndo::Files(state) => state.lost(),
        HostUndo::System(state) => state.lost(),
        _ => None,
    };
    let state = HostUndoState { undo, machine: Some(MachineIdentity::of(host.shell()).await?) };
    Ok(Some(UndoRecord { lost, is_deferred, ..UNDO.record(TargetRef::of_connection(args, context)?, json!(state)) }))
}

/// The correction to the undo state that is known only after the change. `stored` is what the operation returned.
pub(super) async fn amendment(change: &Change<HostOperation>, stored: &Value, shell: &Shell) -> Option<Json> {
    match (&change.operation, change.undo.as_ref()?) {
        (_, HostOperation::System(undo)) => system_undo::amendment(undo, stored, shell).await,
        (HostOperation::Git(_), _) => Some(json!({"after": stored.as_str()?})),
        _ => Some(json!({"backup": stored.as_map()?.get("backup_file")?.as_str()?})),
    }
}

/// The files to which the change gave their content.
pub(super) fn written_files(record: &UndoRecord) -> Vec<PathBuf> {
    match HostUndo::deserialize(&record.state) {
        Ok(HostUndo::Files(state)) => state.written_files().map(Path::to_owned).collect(),
        _ => Vec::new(),
    }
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

fn from_format_1(made: &[ExpectedPath], undo: &FileEdit) -> FilesUndo {
    FileUndo::from_format_1(made, undo).into()
}

impl Reversible for HostTarget {
    type UndoState = HostUndoState;

    async fn plan_undo(&self, state: HostUndoState, request: &UndoRequest<'_>) -> Result<UndoPlan<HostOperation>> {
        let host = self.reader();
        let is_renamed = request.record.target.is_local() && system_undo::is_named_by_run(host, request).await?;
        let machine = state.machine.map(|machine| if is_renamed { machine.renamed() } else { machine });
        if let Some(machine) = machine.filter(|_| !request.is_forced)
            && let Some(reason) = machine.mismatch(host.shell()).await?
        {
            // What a run leaves in a CI runner's checkout goes with that checkout, and must not fail every rollback.
            let is_gone = match state.undo {
                HostUndo::Files(state) if request.record.target.is_local() && state.is_scratch(&request.context) => {
                    matches!(state.plan(host, request).await?, UndoPlan::NotNeeded)
                }
                _ => false,
            };
            return Ok(if is_gone { UndoPlan::NotNeeded } else { UndoPlan::Conflict { reason, forced: None } });
        }
        system_undo::survey_daemon_files(host, request).await?;
        match state.undo {
            HostUndo::Files(state) => state.plan(host, request).await,
            HostUndo::FileSteps { made, undo } => from_format_1(&made, &undo).plan(host, request).await,
            HostUndo::System(state) => system_undo::plan_undo(host, *state, request).await,
            HostUndo::Clone(state) => state.plan(host, request).await,
            HostUndo::Checkout { before, after, undo } => {
                Ok(plan_from_states(&head_commit(&undo, host.shell()).await?, &before, after, HostOperation::Git(undo)))
            }
        }
    }

    async fn verify_undo(&self, state: HostUndoState, request: &UndoRequest<'_>) -> Result<Option<Diff>> {
        let host = self.reader();
        match state.undo {
            HostUndo::Files(state) => state.verify(host, request).await,
            HostUndo::FileSteps { made, undo } => from_format_1(&made, &undo).verify(host, request).await,
            HostUndo::System(state) => state.verify(host, request).await,
            HostUndo::Clone(state) => state.verify(host, request).await,
            HostUndo::Checkout { before, undo, .. } => {
                let [before, after] =
                    [before, head_commit(&undo, host.shell()).await?].map(|commit| format!("commit {commit}\n"));
                Ok((before != after).then(|| Diff { before, after, ..Diff::default() }))
            }
        }
    }

    async fn is_still_in_use(&self, state: HostUndoState, request: &UndoRequest<'_>) -> Result<bool> {
        let host = self.reader();
        match state.undo {
            HostUndo::Files(state) => state.is_still_in_use(host, request).await,
            HostUndo::FileSteps { made, undo } => from_format_1(&made, &undo).is_still_in_use(host, request).await,
            HostUndo::System(state) => state.is_still_in_use(host, request).await,
            HostUndo::Clone(_) | HostUndo::Checkout { .. } => Ok(true),
        }
    }

    async fn wait_until_healthy(&self, state: HostUndoState, request: &UndoRequest<'_>) -> Result<()> {
        match state.undo {
            HostUndo::System(state) => state.wait_until_healthy(self.reader(), request).await,
            _ => Ok(()),
        }
    }
}
