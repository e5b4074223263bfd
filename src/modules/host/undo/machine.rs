//! Tells the machine that a run changed from another that has its name or its address.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::shell::{Script, Shell};
use crate::ssh::HostKey;
use crate::value::Result;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum MachineIdentity {
    Remote(HostKey),
    /// Machines that start from one image may share their id, and containers have none, so the name counts too.
    Controller {
        id: String,
        name: String,
    },
}

/// It is read once, so that a run which renames the controller can still roll itself back.
static CONTROLLER: LazyLock<MachineIdentity> = LazyLock::new(|| MachineIdentity::Controller {
    id: std::fs::read_to_string("/etc/machine-id").unwrap_or_default().trim().into(),
    name: rustix::system::uname().nodename().to_string_lossy().into(),
});

impl MachineIdentity {
    /// This costs no round trip once a shell is running.
    pub(super) async fn of(shell: &Shell) -> Result<Self> {
        Ok(shell.host_key().await?.map_or_else(|| CONTROLLER.clone(), Self::Remote))
    }

    /// If the shell is on another machine, says so in words for the user.
    pub(super) async fn mismatch(&self, shell: &Shell) -> Result<Option<String>> {
        let detail = match (self, &Self::of(shell).await?) {
            (recorded, current) if recorded == current => return Ok(None),
            // A server has a key for each algorithm, and which one it presents depends on the client's `known_hosts`.
            (Self::Remote(recorded), Self::Remote(current))
                if recorded.algorithm != current.algorithm && has_host_key(shell, recorded).await? =>
            {
                return Ok(None);
            }
            (Self::Remote(recorded), _) => format!("whose host key is {}", recorded.fingerprint),
            (Self::Controller { name, .. }, _) => format!("the controller `{name}`"),
        };
        Ok(Some(format!("the run changed it on another machine, {detail}")))
    }
}

async fn has_host_key(shell: &Shell, key: &HostKey) -> Result<bool> {
    let output = shell.run(&Script::new("cat /etc/ssh/ssh_host_*_key.pub")).await?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(HostKey::parse).any(|found| found == *key))
}
