//! Rolls back a change to a device.

use serde::{Deserialize, Serialize};

use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{Reversible, UndoPlan, UndoRequest};
use crate::contract::{Target, UndoKind};
use crate::device::ConfigStore;
use crate::device::config::{ConfigRevision, RevisionStatus};
use crate::value::Result;

pub(crate) const RUNNING_CONFIG_UNDO: UndoKind = UndoKind::of::<DeviceTarget>("device").sharing_subject();
/// The startup configuration is a copy of the running one, so it is saved again after that has been restored.
pub(crate) const STARTUP_CONFIG_UNDO: UndoKind = UndoKind::of::<DeviceTarget>("startup").snapshot();

/// What the journal stores about a change to a device.
#[derive(Serialize, Deserialize)]
pub(crate) enum DeviceUndo {
    /// The running configuration was changed in this way.
    Pushed(ConfigRevision),
    /// The running configuration was saved as the startup configuration.
    Saved,
}

impl Reversible for DeviceTarget {
    type UndoState = DeviceUndo;

    async fn plan_undo(&self, state: DeviceUndo, request: &UndoRequest<'_>) -> Result<UndoPlan<DeviceOperation>> {
        let is_committed = request.is_committed;
        let device = self.reader();
        device.ensure_no_pending_confirmation().await?;
        let running = device.configuration(ConfigStore::Running).await?;
        let DeviceUndo::Pushed(revision) = state else {
            let is_saved =
                device.platform.has_startup_config() && device.configuration(ConfigStore::Startup).await? == running;
            return Ok(if is_saved { UndoPlan::NotNeeded } else { UndoPlan::Clean(vec![DeviceOperation::Save]) });
        };
        Ok(match running.revision_status(&revision, is_committed) {
            RevisionStatus::Absent => UndoPlan::NotNeeded,
            RevisionStatus::Undoable(undo) => UndoPlan::Clean(vec![DeviceOperation::Configure(undo)]),
            RevisionStatus::Conflict(undo) => UndoPlan::changed_since(vec![DeviceOperation::Configure(undo)]),
        })
    }
}
