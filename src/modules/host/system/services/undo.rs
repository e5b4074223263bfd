//! Restores whether a service runs, is enabled or is masked, and waits for one that is to run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::contract::{Diff, UndoPlan};
use crate::controller::Deadline;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{SystemOperation, read_output};
use crate::shell::Shell;
use crate::value::{Error, Result};

/// How long systemd itself gives a service to start, unless its unit says otherwise.
const START_TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// It is part of the journal's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ServiceSetting {
    Running,
    Enabled,
    Masked,
}

impl ServiceSetting {
    /// The labels for off and for on, as a diff shows them.
    pub(super) fn labels(self) -> [&'static str; 2] {
        match self {
            Self::Running => ["stopped", "running"],
            Self::Enabled => ["disabled", "enabled"],
            Self::Masked => ["unmasked", "masked"],
        }
    }

    /// Interprets the word that `systemctl is-active`, `systemctl is-enabled` or the probe of an init script prints.
    pub(super) fn is_on(self, state: &str) -> bool {
        match self {
            Self::Running => ["running", "active", "activating", "reloading"].contains(&state),
            Self::Enabled => ["enabled", "static", "generated", "transient"].contains(&state),
            Self::Masked => state == "masked",
        }
    }
}

/// One setting of a service before a change. It is part of the journal's format.
///
/// The commands of its undo restore the setting, unless the journal knows which links the change altered. The probe prints
/// the state first, and `absent` last if there is no such service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ServiceRecord {
    pub service: String,
    pub setting: ServiceSetting,
    pub was_on: bool,
    /// If the change restarted or reloaded the running service, the commands that do so again.
    pub restart: Vec<HostProgram>,
    /// Disabling a masked unit removes only some of its links, so that it may still seem enabled once it is unmasked.
    pub was_masked: bool,
}

/// What the rest of the run means for the undo of a change to a service.
pub(crate) struct RestOfRun {
    /// Whether an earlier change set the same setting, so that this one does not know how it was before the run.
    pub has_set_it_earlier: bool,
    /// Whether the run changed anything but services, such as the service's configuration or its package.
    pub has_other_changes: bool,
    pub is_from_handler: bool,
}

pub(super) struct ServiceState {
    pub word: String,
    pub exists: bool,
}

impl ServiceState {
    pub(super) const ABSENT: &str = "absent";

    pub(super) fn parse(output: &str) -> Self {
        let word = output.lines().next().unwrap_or_default().to_owned();
        Self { word, exists: output.lines().last() != Some(Self::ABSENT) }
    }

    async fn read(probe: &HostProgram, shell: &Shell) -> Result<Self> {
        Ok(Self::parse(&read_output(probe, shell).await?))
    }
}

impl ServiceRecord {
    /// The service's name, and the flag of its scope in systemd.
    pub(super) fn name_and_scope(&self) -> (&str, &'static str) {
        let split = |scope| Some((self.service.strip_suffix(scope)?, scope));
        ["--user", "--global"].into_iter().find_map(split).unwrap_or((&self.service, "--system"))
    }

    /// A service that is to be started or enabled again may have gone with another undo, such as that of its package.
    pub(super) fn plan_for_missing_service(has_other_changes: bool) -> UndoPlan<HostProgram> {
        if has_other_changes {
            UndoPlan::NotNeeded
        } else {
            UndoPlan::Conflict { reason: "someone has removed the service since".into(), forced: None }
        }
    }

    /// Whether the undo starts or enables the service, which must then exist.
    pub(crate) fn needs_service(&self) -> bool {
        self.was_on && self.setting != ServiceSetting::Masked
    }

    /// Starting a service waits until its configuration is back and it is unmasked.
    pub(crate) fn is_deferred(&self) -> bool {
        self.was_on && self.setting == ServiceSetting::Running
    }

    pub(crate) fn is_same_setting(&self, other: &Self) -> bool {
        (&self.service, self.setting) == (&other.service, other.setting)
    }

    pub(crate) async fn plan_undo(
        &self,
        undo: &SystemOperation,
        run: RestOfRun,
        shell: &Shell,
    ) -> Result<UndoPlan<HostProgram>> {
        // The undo of the earlier change may be done already, and it has the last word.
        if self.needs_service() && run.has_set_it_earlier {
            return Ok(UndoPlan::NotNeeded);
        }
        let state = ServiceState::read(&undo.probe, shell).await?;
        // A unit that fails again and again is `activating` between its attempts.
        let is_unsettled = ["activating", "failed"].contains(&&*state.word) || (self.was_masked && self.was_on);
        Ok(match () {
            () if self.needs_service() && !state.exists => Self::plan_for_missing_service(run.has_other_changes),
            () if is_unsettled || self.setting.is_on(&state.word) != self.was_on => {
                UndoPlan::Clean(undo.commands.clone())
            }
            () if self.restart.is_empty() || !run.has_other_changes => UndoPlan::NotNeeded,
            // The handler runs again by itself. That leaves only the wait for the service's health.
            () if run.is_from_handler => UndoPlan::Clean(Vec::new()),
            () => UndoPlan::Clean(self.restart.clone()),
        })
    }

    pub(crate) async fn verify(&self, probe: &HostProgram, shell: &Shell) -> Result<Option<Diff>> {
        let state = ServiceState::read(probe, shell).await?;
        Ok((self.setting.is_on(&state.word) != self.was_on).then(|| Diff {
            before: format!("{}\n", self.setting.labels()[usize::from(self.was_on)]),
            after: format!("{}\n", state.word),
            ..Diff::default()
        }))
    }

    pub(crate) async fn wait_until_healthy(&self, probe: &HostProgram, shell: &Shell) -> Result<()> {
        if self.setting == ServiceSetting::Running && self.was_on {
            wait_until_running(probe, shell).await
        } else {
            Ok(())
        }
    }
}

/// A service counts as started as soon as its process is, so it must be seen running twice in a row.
pub(super) async fn wait_until_running(probe: &HostProgram, shell: &Shell) -> Result<()> {
    let deadline = Deadline::new(START_TIMEOUT, POLL_INTERVAL);
    let mut was_running = false;
    loop {
        let ServiceState { word, exists } = ServiceState::read(probe, shell).await?;
        let is_running = ["running", "active"].contains(&&*word);
        if !exists || (is_running && was_running) {
            return Ok(());
        }
        if ["stopped", "inactive", "failed"].contains(&&*word) || !deadline.pause_for_retry().await {
            return Err(Error::new(format!("the state of the service is `{word}`")));
        }
        was_running = is_running;
    }
}
