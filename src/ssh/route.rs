//! The route to a host through its jump hosts, and the connections to jump hosts that several hosts share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use tokio::sync::Mutex;

use super::options::{Proxy, SshOptions, SshSettings};
use super::role::ServerRole;
use super::{SshSession, tokens};
use crate::controller::Controller;
use crate::value::{Error, Result};

const MAX_JUMP_HOSTS: usize = 16;

/// One server on a route: a jump host or the destination.
pub(super) struct Hop {
    pub settings: SshSettings,
    pub options: SshOptions,
    pub host: String,
    pub port: u16,
}

/// Connects to a host through its jump hosts. The whole route is resolved first, so that a loop of jump hosts is an
/// error and not a hang.
pub(super) async fn connect(settings: &SshSettings, controller: &Controller) -> Result<SshSession> {
    let route_error = |error: Error| error.context(format!("cannot connect to `{}`", settings.address));
    let target = Hop::new(settings.clone(), ServerRole::Destination, controller).map_err(route_error)?;
    let jumps = target.jump_hosts(controller).map_err(route_error)?;
    let session = async {
        let mut via = None;
        for jump in jumps.iter().rev() {
            let session = settings.client.0.jump_pool.session(jump, via, controller).await;
            via = Some(session.map_err(|error| jump.add_jump_host_context(error))?);
        }
        SshSession::establish(&target, via, controller).await
    };
    session.await.map_err(|error| error.context(format!("cannot connect to `{}:{}`", target.host, target.port)))
}

/// The user, host and port of each server on the route, starting with the destination. A user is named only if the
/// settings name one, because the default is whoever runs runbook.
pub(crate) fn describe_route(settings: &SshSettings, controller: &Controller) -> Result<Vec<String>> {
    let target = Hop::new(settings.clone(), ServerRole::Destination, controller)?;
    let jumps = target.jump_hosts(controller)?;
    let describe = |hop: &Hop| {
        let via = if let Some(Proxy::Command(command)) = hop.options.proxy() { command } else { "" };
        format!("{}@{}:{} {via}", hop.options.get("User").unwrap_or_default(), hop.host, hop.port)
    };
    Ok([&target].into_iter().chain(&jumps).map(describe).collect())
}

impl Hop {
    fn new(settings: SshSettings, role: ServerRole, controller: &Controller) -> Result<Self> {
        let options = SshOptions::resolve(&settings, role, controller)?;
        Ok(Self { host: options.host(), port: options.port()?, settings, options })
    }

    /// The jump hosts that lead to this hop, starting with the one nearest to it.
    fn jump_hosts(&self, controller: &Controller) -> Result<Vec<Self>> {
        let mut jumps: Vec<Self> = Vec::new();
        while let Some(jump) = jumps.last().unwrap_or(self).previous_hop(controller)? {
            if jumps.len() == MAX_JUMP_HOSTS {
                return Err(Error::new(format!("`ProxyJump` goes round in a loop, through `{}`", jump.options.alias))
                    .hint("give the jump host `ProxyJump none`, above the section that names it"));
            }
            jumps.push(jump);
        }
        Ok(jumps)
    }

    /// The jump host directly before this hop. As in OpenSSH, it inherits the configuration file, but not this hop's
    /// user, key, password or options.
    fn previous_hop(&self, controller: &Controller) -> Result<Option<Self>> {
        let Some(Proxy::Jump(list)) = self.options.proxy() else { return Ok(None) };
        let list = tokens::expand(list, &self.options, controller, |name| !name.contains(','))?;
        let (earlier, last) = list.rsplit_once(',').map_or((None, &*list), |(earlier, last)| (Some(earlier), last));
        let invalid = || Error::new(format!("`ProxyJump` must be a list of `[user@]host[:port]`, not `{list}`"));
        let (user, address, port) = parse_jump(last).ok_or_else(invalid)?;
        let file = self.options.config_file.iter().flat_map(|file| ["-F".to_owned(), file.clone()]);
        let earlier = earlier.into_iter().flat_map(|earlier| ["-J".to_owned(), earlier.replace('%', "%%")]);
        let settings = SshSettings {
            address: address.into(),
            port,
            user: user.map(str::to_owned),
            arguments: file.chain(earlier).collect(),
            password: None,
            password_prompt: None,
            private_key_file: None,
            private_key: None,
            is_device: false,
            ..self.settings.clone()
        };
        Self::new(settings, ServerRole::JumpHost, controller).map(Some)
    }

    fn add_jump_host_context(&self, error: Error) -> Error {
        let file = self.options.config_file.as_deref().unwrap_or("~/.ssh/config");
        let alias = &self.options.alias;
        error
            .context(format!("the jump host `{}:{}`", self.host, self.port))
            .hint(format!("a jump host's user, key and options belong under `Host {alias}` in `{file}`"))
    }
}

fn parse_jump(text: &str) -> Option<(Option<&str>, &str, Option<u16>)> {
    let text = text.trim().trim_start_matches("ssh://");
    let (user, address) = text.rsplit_once('@').map_or((None, text), |(user, address)| (Some(user), address));
    let (host, port) = match address.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => address.split_at(address.find(':').unwrap_or(address.len())),
    };
    let port = if port.is_empty() { None } else { Some(port.strip_prefix(':')?.parse().ok()?) };
    (!host.is_empty() && !host.contains(char::is_whitespace)).then_some((user, host, port))
}

/// The connections to jump hosts. Each stays open as long as another connection goes through it.
#[derive(Default)]
pub(super) struct JumpPool(parking_lot::Mutex<HashMap<JumpKey, Arc<Mutex<JumpConnection>>>>);

/// A jump host's address, port, user and ssh arguments (which hold the route to it), and whether its key is checked.
type JumpKey = (String, Option<u16>, Option<String>, Vec<String>, bool);

#[derive(Default)]
struct JumpConnection {
    session: Weak<SshSession>,
    failure: Option<(Instant, Error)>,
}

impl JumpPool {
    async fn session(
        &self,
        hop: &Hop,
        via: Option<Arc<SshSession>>,
        controller: &Controller,
    ) -> Result<Arc<SshSession>> {
        let SshSettings { address, port, user, arguments, host_key_checking, .. } = hop.settings.clone();
        let jump = self.0.lock().entry((address, port, user, arguments, host_key_checking)).or_default().clone();
        let waiting_since = Instant::now();
        let mut jump = jump.lock().await;
        if let Some(session) = jump.session.upgrade().filter(|session| session.is_open()) {
            return Ok(session);
        }
        // Hosts that were waiting during a failed attempt share its error, so that a dead jump host costs only one
        // timeout.
        if let Some((_, error)) = jump.failure.as_ref().filter(|(failed_at, _)| *failed_at > waiting_since) {
            return Err(error.clone());
        }
        let session = SshSession::establish(hop, via, controller).await;
        let session = Arc::new(session.inspect_err(|error| jump.failure = Some((Instant::now(), error.clone())))?);
        jump.session = Arc::downgrade(&session);
        Ok(session)
    }
}

#[cfg(test)]
mod tests {
    use super::parse_jump;

    #[test]
    fn reads_each_form_of_a_jump_host() {
        assert_eq!(parse_jump("gate"), Some((None, "gate", None)));
        assert_eq!(parse_jump("ssh://me@corp@gate:2200"), Some((Some("me@corp"), "gate", Some(2200))));
        assert_eq!(parse_jump("[2001:db8::1]:2200"), Some((None, "2001:db8::1", Some(2200))));
        assert_eq!(["", "me@", "gate:ssh", "[::1", "a b"].map(parse_jump), [None; 5]);
    }
}
