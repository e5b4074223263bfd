//! Tells the machine that a run changed from another that has its name or its address.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::shell::{Script, Shell};
use crate::ssh::HostKey;
use crate::value::Result;

/// Machines that start from one image may share any one of these, so all that are known must match.
#[derive(Serialize, Deserialize)]
pub(crate) struct MachineIdentity {
    /// The content of `/etc/machine-id`. A container usually has none, and a package may bring one.
    id: String,
    reached_as: Endpoint,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Endpoint {
    Server(HostKey),
    /// The controller with this host name.
    Controller(String),
    /// The container or the pod with this id. It is empty if it is not known.
    Container(String),
}

/// It is read once, so that a run which renames the controller can still roll itself back.
static CONTROLLER_NAME: LazyLock<String> =
    LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into());

impl MachineIdentity {
    /// This costs no round trip once a shell is running, but for the first time in a container.
    pub(super) async fn of(shell: &Shell) -> Result<Self> {
        let controller = || Endpoint::Controller(CONTROLLER_NAME.clone());
        let reached_as = match shell.container_id().await? {
            Some(id) => Endpoint::Container(id),
            None => shell.host_key().await?.map_or_else(controller, Endpoint::Server),
        };
        Ok(Self { id: shell.machine_id().await?, reached_as })
    }

    /// The same machine, under the name that the controller has now.
    pub(super) fn renamed(self) -> Self {
        match self.reached_as {
            Endpoint::Controller(_) => Self { reached_as: Endpoint::Controller(CONTROLLER_NAME.clone()), ..self },
            _ => self,
        }
    }

    /// If the shell is on another machine, says so in words for the user.
    pub(super) async fn mismatch(&self, shell: &Shell) -> Result<Option<String>> {
        let current = Self::of(shell).await?;
        let is_same_endpoint = match (&self.reached_as, &current.reached_as) {
            // A server has a key for each algorithm, and which one it presents depends on the client's `known_hosts`.
            (Endpoint::Server(recorded), Endpoint::Server(presented)) if recorded.algorithm != presented.algorithm => {
                has_host_key(shell, recorded).await?
            }
            (Endpoint::Container(recorded), Endpoint::Container(_)) if recorded.is_empty() => true,
            (recorded, current) => recorded == current,
        };
        let detail = match &self.reached_as {
            Endpoint::Server(key) if !is_same_endpoint => format!("whose host key is {}", key.fingerprint),
            Endpoint::Controller(name) if !is_same_endpoint => format!("the controller `{name}`"),
            Endpoint::Container(id) if !is_same_endpoint => format!("the container or pod with the id `{id}`"),
            _ if self.id == current.id || self.id.is_empty() || current.id.is_empty() => return Ok(None),
            _ => "which has another `/etc/machine-id`".into(),
        };
        Ok(Some(format!("the run changed it on another machine, {detail}")))
    }
}

async fn has_host_key(shell: &Shell, key: &HostKey) -> Result<bool> {
    let output = shell.run(&Script::new("cat /etc/ssh/ssh_host_*_key.pub")).await?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(HostKey::parse).any(|found| found == *key))
}
