//! The run's pool of connections to hosts, and how a task's connection settings select a shell from it.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use tokio::sync::OnceCell;

use super::overlay::Overlay;
use super::system::SystemRunState;
use crate::contract::{Become, Connection, Context, Pool, Transport};
use crate::shell::files::{CreatedFiles, HostFiles};
use crate::shell::{BecomeMethod, Escalation, HostConnection, Shell, ShellOptions};
use crate::ssh;
use crate::value::{Error, Result};

/// The connection and the state that the run keeps for one machine. All local connections share one `Machine`.
pub(super) struct Machine {
    connection: Arc<HostConnection>,
    pub overlay: Arc<Overlay>,
    pub system: SystemRunState,
    pub created_files: CreatedFiles,
    /// The path of the Python interpreter. It is discovered when a module first needs it.
    pub python: OnceCell<String>,
}

/// Returns the machine that the task runs on, and the task's shell on that machine.
pub(super) fn machine_and_shell(context: &Context) -> Result<(Arc<Machine>, Shell)> {
    let mut connection = context.connection()?;
    let key = match &connection.transport {
        Transport::Ssh => Some((context.host.to_string(), connection.ssh_settings())),
        Transport::Local => None,
        // A network device has no shell, so the controller's is used. The device's `become` must not apply there.
        Transport::NetworkCli => {
            connection.escalation = None;
            None
        }
        Transport::Other(name) => {
            return Err(Error::new(format!("runbook does not support the connection `{name}`"))
                .hint("hosts are reached by `ssh` or `local`"));
        }
    };
    let options = shell_options(&connection, context)?;
    let machines = context.run.pool::<MachinePool>();
    let machine = Arc::clone(machines.0.lock().entry(key).or_insert_with_key(|key| {
        let ssh = key.as_ref().map(|(_, settings)| settings.clone());
        if let Some(settings) = &ssh {
            context.count_connection(settings);
        }
        Arc::new(Machine {
            connection: Arc::new(HostConnection::new(ssh, context.controller().clone())),
            overlay: Arc::default(),
            system: SystemRunState::default(),
            created_files: CreatedFiles::default(),
            python: OnceCell::new(),
        })
    }));
    let environment = context.environment.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let shell = Shell::new(machine.connection.clone(), options, environment)?;
    Ok((machine, shell))
}

/// The task's shell, or `None` if the task runs on the controller.
pub(crate) fn remote_shell(context: &Context) -> Result<Option<Shell>> {
    (!runs_on_controller(context)?).then(|| machine_and_shell(context).map(|(_, shell)| shell)).transpose()
}

/// Reads a file of the remote host that the task runs on, or returns `None` if the task runs on the controller. In
/// check mode, the content includes the changes that earlier tasks simulated.
pub(crate) async fn read_remote_file(context: &Context, path: &str) -> Result<Option<Vec<u8>>> {
    if runs_on_controller(context)? {
        return Ok(None);
    }
    let (machine, shell) = machine_and_shell(context)?;
    if context.check_mode {
        let files =
            HostFiles { host: &context.host, shell: &shell, simulated: Some(&machine.overlay.files), prefetch: None };
        if let Some(bytes) = files.read_simulated(path).await? {
            return Ok(Some(bytes));
        }
    }
    shell.read(path).await.map(Some)
}

pub(super) fn runs_on_controller(context: &Context) -> Result<bool> {
    Ok(matches!(Transport::of(context)?, Transport::Local | Transport::NetworkCli))
}

fn shell_options(connection: &Connection, context: &Context) -> Result<ShellOptions> {
    // Only Ansible's `local` connection moves to the playbook's directory. `network_cli` stays where the run started.
    let is_local = connection.transport == Transport::Local;
    let playbook_directory = context.scope.variable("playbook_dir")?.filter(|_| is_local);
    Ok(ShellOptions {
        directory: context.controller().absolute(playbook_directory.map(|path| path.to_string()).unwrap_or_default()),
        escalation: connection.escalation.as_ref().map(escalation).transpose()?,
        timeout: connection.connect_timeout,
    })
}

fn escalation(settings: &Become) -> Result<Escalation> {
    let method = match settings.method.as_str() {
        "sudo" => BecomeMethod::Sudo,
        "su" => BecomeMethod::Su,
        other => {
            return Err(Error::new(format!("runbook does not support the `become_method` `{other}` on a host"))
                .hint("use `sudo` or `su`"));
        }
    };
    let split_words = |name: &str, text: &Option<String>| {
        let unclosed = || Error::new(format!("a quote in `{name}` is never closed"));
        text.as_ref().map(|text| shlex::split(text).ok_or_else(unclosed)).transpose()
    };
    Ok(Escalation {
        method,
        user: settings.user.clone(),
        password: settings.password.clone(),
        program: split_words("become_exe", &settings.exe)?,
        flags: split_words("become_flags", &settings.flags)?,
    })
}

/// A host's inventory name and SSH settings, or `None` for the controller.
type MachineKey = Option<(String, ssh::SshSettings)>;

#[derive(Default)]
struct MachinePool(parking_lot::Mutex<HashMap<MachineKey, Arc<Machine>>>);

impl MachinePool {
    fn disconnect(&self, is_selected: impl Fn(&MachineKey) -> bool) -> BoxFuture<'static, ()> {
        let machines = self.0.lock();
        let connections =
            machines.iter().filter(|(key, _)| is_selected(key)).map(|(_, machine)| machine.connection.clone());
        let all = join_all(connections.map(|connection| async move { connection.close().await }));
        Box::pin(async { drop(all.await) })
    }
}

impl Pool for MachinePool {
    fn reset<'a>(&'a self, host: &'a str) -> BoxFuture<'a, ()> {
        self.disconnect(|key| key.as_ref().is_none_or(|(name, _)| name == host))
    }

    fn release<'a>(&'a self, host: &'a str) -> BoxFuture<'a, ()> {
        self.disconnect(|key| key.as_ref().is_some_and(|(name, _)| name == host))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.disconnect(|_| true)
    }
}
