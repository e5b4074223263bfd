//! Taking a change to a device back.

use serde::{Deserialize, Serialize};

use super::target::{Network, Operation};
use crate::contract::{Reversible, UndoPlan};
use crate::contract::{Target, UndoKind};
use crate::device::ConfigStore;
use crate::device::config::{ConfigRevision, RevisionStatus};
use crate::value::Result;

pub const RUNNING_CONFIG_UNDO: UndoKind = UndoKind::of::<Network>("device").sharing_subject();
/// The startup configuration is a copy of the running one, so it is saved again after that has been restored.
pub const STARTUP_CONFIG_UNDO: UndoKind = UndoKind::of::<Network>("startup").snapshot();

#[derive(Serialize, Deserialize)]
pub enum Trace {
    Pushed(ConfigRevision),
    Saved,
}

impl Reversible for Network {
    type UndoState = Trace;

    async fn plan_undo(&self, trace: Trace, is_sure: bool) -> Result<UndoPlan<Operation>> {
        let device = self.reader();
        device.require_settled().await?;
        let running = device.configuration(ConfigStore::Running).await?;
        let Trace::Pushed(revision) = trace else {
            let is_saved =
                device.platform.has_startup_config() && device.configuration(ConfigStore::Startup).await? == running;
            return Ok(if is_saved { UndoPlan::NotNeeded } else { UndoPlan::Clean(vec![Operation::Save]) });
        };
        Ok(match running.revision_status(&revision, is_sure) {
            RevisionStatus::Absent => UndoPlan::NotNeeded,
            RevisionStatus::Undoable(undo) => UndoPlan::Clean(vec![Operation::Configure(undo)]),
            RevisionStatus::Conflict(undo) => UndoPlan::changed_since(vec![Operation::Configure(undo)]),
        })
    }
}
