//! Taking a change to a host back.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::git::Commands;
use super::program::Program;
use super::system::Manage;
use super::target::{Host, Operation, Reader};
use crate::contract::{Change, Target};
use crate::contract::{Reversible, UndoKind, UndoPlan};
use crate::shell::files::{ExpectedPath, FileEdit, FileEditStatus};
use crate::shell::{Script, Shell};
use crate::value::Result;

pub const UNDO: UndoKind = UndoKind::of::<Host>("host").local_meaning_controller();

#[derive(Serialize, Deserialize)]
#[serde(tag = "of")]
pub enum Trace {
    Files {
        made: Vec<ExpectedPath>,
        undo: FileEdit,
    },
    /// With digests of what the probe printed.
    Programs {
        before: String,
        after: Option<String>,
        undo: Manage,
    },
    /// With the commits that were checked out.
    Checkout {
        before: String,
        after: Option<String>,
        undo: Commands,
    },
}

impl Trace {
    pub async fn of(change: &Change<Operation>, shell: &Shell) -> Result<Option<Self>> {
        Ok(match (&change.operation, change.undo.clone()) {
            (Operation::File(edit), Some(Operation::File(undo))) => {
                Some(Self::Files { made: edit.expected_paths(), undo })
            }
            (_, Some(Operation::Manage(undo))) => {
                Some(Self::Programs { before: state(&undo, shell).await?, after: None, undo })
            }
            (_, Some(Operation::Git(undo))) => {
                Some(Self::Checkout { before: head(&undo, shell).await?, after: None, undo })
            }
            _ => None,
        })
    }
}

/// What there is to add to the trace once the change is made.
pub async fn learnt(change: &Change<Operation>, shell: &Shell) -> Option<Json> {
    let after = match change.undo.as_ref()? {
        Operation::Manage(undo) => state(undo, shell).await,
        Operation::Git(undo) => head(undo, shell).await,
        _ => return None,
    };
    Some(json!({"after": after.ok()?}))
}

async fn head(commands: &Commands, shell: &Shell) -> Result<String> {
    Commands { git: commands.git.clone(), steps: Vec::new() }.run(shell).await
}

fn judged(now: &str, before: &str, after: Option<String>, undo: Operation) -> UndoPlan<Operation> {
    match after {
        Some(after) if now == after => UndoPlan::Clean(vec![undo]),
        _ if now == before => UndoPlan::NotNeeded,
        Some(_) => UndoPlan::changed_since(vec![undo]),
        None => UndoPlan::Clean(vec![undo]),
    }
}

async fn state(manage: &Manage, shell: &Shell) -> Result<String> {
    Ok(hex::encode(Sha256::digest(printed(&manage.probe, shell).await?)))
}

async fn printed(probe: &Program, shell: &Shell) -> Result<Vec<u8>> {
    Ok(shell.run(&Script::new(r#"exec "$@""#).args(&probe.words)).await?.stdout.to_vec())
}

async fn of_programs(
    host: &Reader,
    before: String,
    after: Option<String>,
    undo: Manage,
) -> Result<UndoPlan<Operation>> {
    let (restored, probe) = (&host.system().restored, undo.probe.words.clone());
    let foreseen = restored.lock().get(&probe).cloned();
    let now = match foreseen {
        Some(state) => state,
        None => state(&undo, host.shell()).await?,
    };
    let dependents = undo.dependents.clone();
    let verdict = judged(&now, &before, after, Operation::Manage(undo));
    let UndoPlan::Clean(undo) = verdict else { return Ok(verdict) };
    if let Some(dependents) = dependents {
        let names = String::from_utf8_lossy(&printed(&dependents, host.shell()).await?).into_owned();
        // A probe names what its change touched.
        let is_ours = |name: &str| restored.lock().keys().chain([&probe]).flatten().any(|word| word == name);
        if let Some(name) = names.split_whitespace().find(|name| !is_ours(name)) {
            return Ok(UndoPlan::Conflict { reason: format!("`{name}` needs it"), forced: Some(undo) });
        }
    }
    if host.is_check() {
        restored.lock().insert(probe, before);
    }
    Ok(UndoPlan::Clean(undo))
}

impl Reversible for Host {
    type UndoState = Trace;

    async fn plan_undo(&self, trace: Trace, is_sure: bool) -> Result<UndoPlan<Operation>> {
        let shell = self.reader().shell();
        match trace {
            Trace::Files { made, undo } => Ok(match self.reader().files().edit_status(&made, &undo, is_sure).await? {
                FileEditStatus::NotInEffect => UndoPlan::NotNeeded,
                FileEditStatus::InEffect(edit) => UndoPlan::Clean(vec![Operation::File(edit)]),
                FileEditStatus::ChangedSince => UndoPlan::changed_since(vec![Operation::File(undo.forced())]),
                FileEditStatus::Occupied(stranger) => UndoPlan::Conflict {
                    reason: format!("it holds `{stranger}`"),
                    forced: Some(vec![Operation::File(undo.forced())]),
                },
            }),
            Trace::Programs { before, after, undo } => of_programs(self.reader(), before, after, undo).await,
            Trace::Checkout { before, after, undo } => {
                Ok(judged(&head(&undo, shell).await?, &before, after, Operation::Git(undo)))
            }
        }
    }
}
