//! Rolls back a change to a device.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, sleep_until};

use super::push;
use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{Args, Context, Diff, Reversible, Target, UndoKind, UndoPlan, UndoRequest};
use crate::device::config::{ConfigRevision, Goal, RevisionStatus};
use crate::device::{ConfigStore, PushGuard};
use crate::ssh::HostKey;
use crate::value::Result;

pub(crate) const RUNNING_CONFIG_UNDO: UndoKind = UndoKind::of::<DeviceTarget>("device").sharing_subject();
/// The startup configuration is a copy of the running one, so it is saved again after that has been restored.
pub(crate) const STARTUP_CONFIG_UNDO: UndoKind = UndoKind::of::<DeviceTarget>("startup").snapshot();

/// How long a device may take, after its revert timer has run out, to restore its configuration and its links.
const REVERT_DURATION: Duration = Duration::from_mins(1);
const TIMER_POLL_INTERVAL: Duration = Duration::from_secs(1);
const LOGIN_RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// What the journal stores about a change to a device.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum DeviceUndo {
    WithHostKey { host_key: Option<HostKey>, change: DeviceChange },
    Format1(DeviceChange),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum DeviceChange {
    /// The running configuration was changed in this way.
    Pushed(ConfigRevision),
    /// The running configuration was saved as the startup configuration.
    Saved,
}

impl DeviceUndo {
    fn into_parts(self) -> (Option<HostKey>, DeviceChange) {
        match self {
            Self::WithHostKey { host_key, change } => (host_key, change),
            Self::Format1(change) => (None, change),
        }
    }
}

impl DeviceTarget {
    /// Opens a device on which this process has left a revert timer running, once that has taken its change back.
    async fn open_after_revert(args: &Args, context: &Context, timer_end: Instant) -> Result<Self> {
        let seconds = timer_end.saturating_duration_since(Instant::now()).as_secs();
        context.warn(format!("waiting up to {seconds} s for the revert timer of `{}`", context.host));
        loop {
            let is_last_attempt = Instant::now() >= timer_end + REVERT_DURATION;
            match Self::open(args, context).await {
                Ok(target) => match target.reader().ensure_no_pending_confirmation().await {
                    Ok(()) => return Ok(target),
                    Err(error) if is_last_attempt => return Err(error),
                    Err(_) => sleep(TIMER_POLL_INTERVAL).await,
                },
                Err(error) if is_last_attempt => {
                    return Err(error.context("the device has not come back after its revert timer"));
                }
                // The change may have broken the login, and then each further attempt could lock the account.
                Err(_) => sleep_until(timer_end.max(Instant::now()) + LOGIN_RETRY_INTERVAL).await,
            }
        }
    }

    async fn plan_change_undo(&self, change: DeviceChange, is_committed: bool) -> Result<UndoPlan<DeviceOperation>> {
        let device = self.reader();
        device.ensure_no_pending_confirmation().await?;
        let running = device.configuration(ConfigStore::Running).await?;
        let DeviceChange::Pushed(revision) = change else {
            let is_saved = device.platform.has_startup_config()
                && *device.configuration(ConfigStore::Startup).await? == running.without_vlan_database();
            return Ok(if is_saved { UndoPlan::NotNeeded } else { UndoPlan::Clean(vec![DeviceOperation::Save]) });
        };
        let reach = |goal: Goal| {
            vec![DeviceOperation::Converge { statements: goal.statements(&running), goal, guard: PushGuard::default() }]
        };
        Ok(match running.revision_status(&revision, is_committed) {
            RevisionStatus::Absent => UndoPlan::NotNeeded,
            RevisionStatus::Undoable(goal) => UndoPlan::Clean(reach(goal)),
            RevisionStatus::Conflict(goal) => UndoPlan::changed_since(reach(goal)),
        })
    }
}

impl Reversible for DeviceTarget {
    type UndoState = DeviceUndo;

    async fn reopen(_: DeviceUndo, request: &UndoRequest<'_>) -> Result<Self> {
        let (args, context) = (Args::unchecked(request.options.clone()), &request.context);
        match Self::take_revert_timer_end(context).await? {
            Some(timer_end) => Self::open_after_revert(&args, context, timer_end).await,
            None => Self::open(&args, context).await,
        }
    }

    async fn plan_undo(&self, state: DeviceUndo, request: &UndoRequest<'_>) -> Result<UndoPlan<DeviceOperation>> {
        let ((recorded, change), current) = (state.into_parts(), self.reader().host_key().await);
        match recorded.filter(|recorded| !request.is_forced && Some(recorded) != current.as_ref()) {
            Some(HostKey { fingerprint, .. }) => Ok(UndoPlan::Conflict {
                reason: format!("the run changed it on another device, whose host key is {fingerprint}"),
                forced: None,
            }),
            None => self.plan_change_undo(change, request.is_committed).await,
        }
    }

    /// A push and a save both discard the configuration that was read before them.
    async fn verify_undo(&self, state: DeviceUndo, request: &UndoRequest<'_>) -> Result<Option<Diff>> {
        let device = self.reader();
        let running = device.configuration(ConfigStore::Running).await?;
        match state.into_parts().1 {
            DeviceChange::Pushed(revision) => {
                let is_undone =
                    matches!(running.revision_status(&revision, request.is_committed), RevisionStatus::Absent);
                let [before, _, now] = running.revision_sections(&revision);
                Ok((!is_undone).then(|| push::diff(&before, &now, &[])))
            }
            DeviceChange::Saved if device.platform.has_startup_config() => {
                let startup = device.configuration(ConfigStore::Startup).await?;
                let [running, startup] = [running, startup].map(|config| config.without(&is_kept_out_of_startup));
                Ok((!running.restore_from(&startup).is_empty()).then(|| push::diff(&running, &startup, &[])))
            }
            DeviceChange::Saved => Ok(None),
        }
    }
}

/// Whether a device may show the line differently in the startup configuration that it has just saved. IOS keeps
/// certificates in files of their own, and VLANs in its VLAN database.
fn is_kept_out_of_startup(line: &str) -> bool {
    ["crypto pki certificate chain ", "vlan ", "ntp clock-period "].iter().any(|start| line.starts_with(start))
}
