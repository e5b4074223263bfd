//! The run's hosts, and how a task's connection settings lead to a shell on one.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use tokio::sync::OnceCell;

use super::system::Memory;
use crate::contract::{Become, Connection, Context, Pool, Transport};
use crate::shell::files::{HostFiles, SimulatedFiles, StatRequest};
use crate::shell::{BecomeMethod, Escalation, HostConnection, Shell, ShellOptions};
use crate::ssh;
use crate::value::{Error, Result};

/// What the run keeps about one machine. All hosts with a local connection are the same one.
pub struct Machine {
    link: Arc<HostConnection>,
    pub pending: SimulatedFiles,
    pub system: Memory,
    /// Looked for when a module first needs it.
    pub python: OnceCell<String>,
}

/// The machine that the task is aimed at, and the task's shell on it.
pub fn reach(context: &Context) -> Result<(Arc<Machine>, Shell)> {
    let mut connection = context.connection()?;
    let address = match &connection.transport {
        Transport::Ssh => Some((context.host.to_string(), connection.ssh_settings())),
        Transport::Local => None,
        // A device has no shell, and its `become` is not the controller's.
        Transport::NetworkCli => {
            connection.escalation = None;
            None
        }
        Transport::Other(name) => {
            return Err(Error::new(format!("runbook does not support the connection `{name}`"))
                .hint("hosts are reached by `ssh` or `local`"));
        }
    };
    let login = login(&connection, context)?;
    let machines = context.run.pool::<Machines>();
    let machine = Arc::clone(machines.0.lock().entry(address).or_insert_with_key(|address| {
        let ssh = address.as_ref().map(|(_, settings)| settings.clone());
        ssh.iter().for_each(|settings| context.count_connection(settings));
        Arc::new(Machine {
            link: Arc::new(HostConnection::new(ssh, context.controller().clone())),
            pending: SimulatedFiles::default(),
            system: Memory::default(),
            python: OnceCell::new(),
        })
    }));
    let added = context.environment.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let shell = Shell::new(machine.link.clone(), login, added)?;
    Ok((machine, shell))
}

/// The task's shell, if it is aimed at another machine than the controller.
pub fn remote_shell(context: &Context) -> Result<Option<Shell>> {
    (!is_here(context)?).then(|| reach(context).map(|(_, shell)| shell)).transpose()
}

/// A file of that machine, if there is one. In check mode, as the earlier tasks would have left it.
pub async fn remote_file(context: &Context, path: &str) -> Result<Option<Vec<u8>>> {
    const LARGEST_FORESEEN: u64 = 64 << 20;
    if is_here(context)? {
        return Ok(None);
    }
    let (machine, shell) = reach(context)?;
    if context.check_mode {
        let files = HostFiles { host: &context.host, shell: &shell, simulated: Some(&machine.pending), prefetch: None };
        let survey = files.stat(&[StatRequest::new(path).with_content(LARGEST_FORESEEN)], None, None).await?;
        if let Some(bytes) = &survey.entries[0].resolved().file()?.bytes {
            return Ok(Some(bytes.to_vec()));
        }
    }
    shell.read(path).await.map(Some)
}

pub(super) fn is_here(context: &Context) -> Result<bool> {
    Ok(matches!(Transport::of(context)?, Transport::Local | Transport::NetworkCli))
}

fn login(connection: &Connection, context: &Context) -> Result<ShellOptions> {
    let playbook_folder = context.scope.variable("playbook_dir")?.filter(|_| connection.transport != Transport::Ssh);
    Ok(ShellOptions {
        directory: context.controller().absolute(playbook_folder.map(|it| it.to_string()).unwrap_or_default()),
        escalation: connection.escalation.as_ref().map(escalation).transpose()?,
        timeout: connection.connect_timeout,
    })
}

fn escalation(given: &Become) -> Result<Escalation> {
    let method = match given.method.as_str() {
        "sudo" => BecomeMethod::Sudo,
        "su" => BecomeMethod::Su,
        other => {
            return Err(Error::new(format!("runbook does not support the `become_method` `{other}` on a host"))
                .hint("use `sudo` or `su`"));
        }
    };
    let words = |name: &str, text: &Option<String>| {
        let unclosed = || Error::new(format!("a quote in `{name}` is never closed"));
        text.as_ref().map(|text| shlex::split(text).ok_or_else(unclosed)).transpose()
    };
    Ok(Escalation {
        method,
        user: given.user.clone(),
        password: given.password.clone(),
        program: words("become_exe", &given.exe)?,
        flags: words("become_flags", &given.flags)?,
    })
}

/// A host's name and how it is reached, or none for the controller.
type Address = Option<(String, ssh::SshSettings)>;

#[derive(Default)]
struct Machines(parking_lot::Mutex<HashMap<Address, Arc<Machine>>>);

impl Machines {
    fn disconnect(&self, is_meant: impl Fn(&Address) -> bool) -> BoxFuture<'static, ()> {
        let machines = self.0.lock();
        let links = machines.iter().filter(|(address, _)| is_meant(address)).map(|(_, machine)| machine.link.clone());
        let all = join_all(links.map(|link| async move { link.close().await }));
        Box::pin(async { drop(all.await) })
    }
}

impl Pool for Machines {
    fn reset<'a>(&'a self, host: &'a str) -> BoxFuture<'a, ()> {
        self.disconnect(|address| address.as_ref().is_none_or(|(name, _)| name == host))
    }

    fn release<'a>(&'a self, host: &'a str) -> BoxFuture<'a, ()> {
        self.disconnect(|address| address.as_ref().is_some_and(|(name, _)| name == host))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.disconnect(|_| true)
    }
}
