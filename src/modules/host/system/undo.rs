//! The undo state of a change by a system module, and how a rollback decides what to do with it.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::SystemOperation;
use crate::contract::{Diff, UndoPlan, UndoRequest};
use crate::modules::host::program::HostProgram;
use crate::modules::host::target::{HostOperation, HostReader};
use crate::modules::host::undo::plan_from_states;
use crate::shell::{Script, Shell};
use crate::value::Result;

/// `before` and `after` are digests of the output of the change's probe. `after` is filled in once the change is made.
#[derive(Serialize, Deserialize)]
pub(crate) struct SystemUndo {
    before: String,
    after: Option<String>,
    undo: SystemOperation,
}

impl SystemUndo {
    pub(in crate::modules::host) async fn new(
        _change: &HostOperation,
        undo: SystemOperation,
        shell: &Shell,
    ) -> Result<Self> {
        Ok(Self { before: state_digest(&undo, shell).await?, after: None, undo })
    }

    /// See [`crate::contract::UndoRecord::is_deferred`].
    pub(in crate::modules::host) fn is_deferred(&self) -> bool {
        false
    }

    /// See [`crate::contract::Reversible::is_still_in_use`].
    pub(in crate::modules::host) async fn is_still_in_use(self, _: &HostReader, _: &UndoRequest<'_>) -> Result<bool> {
        Ok(true)
    }

    /// See [`crate::contract::Reversible::wait_until_healthy`].
    pub(in crate::modules::host) async fn wait_until_healthy(self, _: &HostReader, _: &UndoRequest<'_>) -> Result<()> {
        Ok(())
    }

    /// See [`crate::contract::Reversible::verify_undo`].
    pub(in crate::modules::host) async fn verify(self, host: &HostReader, _: &UndoRequest<'_>) -> Result<Option<Diff>> {
        Ok((state_digest(&self.undo, host.shell()).await? != self.before).then(Diff::default))
    }
}

/// The correction to the undo state that is known only after the change.
pub(in crate::modules::host) async fn amendment(undo: &SystemOperation, shell: &Shell) -> Option<Json> {
    Some(json!({"after": state_digest(undo, shell).await.ok()?}))
}

/// Whether what is now at the path, or its absence, is the work of a package, a service or a user that the run itself
/// brought, and so no change by someone else.
pub(in crate::modules::host) async fn is_written_by_run(
    _: &HostReader,
    _path: &std::path::Path,
    _: &UndoRequest<'_>,
) -> Result<bool> {
    Ok(false)
}

async fn state_digest(operation: &SystemOperation, shell: &Shell) -> Result<String> {
    Ok(hex::encode(Sha256::digest(run_probe(&operation.probe, shell).await?)))
}

async fn run_probe(probe: &HostProgram, shell: &Shell) -> Result<Vec<u8>> {
    Ok(shell.run(&Script::new(r#"exec "$@""#).args(&probe.words)).await?.stdout.clone())
}

/// Plans the undo of a system module's change. It is a conflict if a user or a package needs what the undo removes.
pub(in crate::modules::host) async fn plan_undo(
    host: &HostReader,
    SystemUndo { before, after, undo }: SystemUndo,
    _: &UndoRequest<'_>,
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
