//! The servers between here and a host, and the connections to them that hosts share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use tokio::sync::Mutex;

use super::options::{Options, Proxy, Settings};
use super::role::ServerRole;
use super::{Session, tokens};
use crate::controller::Controller;
use crate::value::{Error, Result};

const MOST_JUMPS: usize = 16;

/// One server on the way, or the host at its end.
pub struct Stop {
    pub settings: Settings,
    pub options: Options,
    pub host: String,
    pub port: u16,
}

/// The whole way is worked out before anything is dialled, so a loop is an error and not a wait.
pub async fn connect(settings: &Settings, controller: &Controller) -> Result<Session> {
    let unplanned = |error: Error| error.context(format!("cannot connect to `{}`", settings.address));
    let target = Stop::new(settings.clone(), ServerRole::Destination, controller).map_err(unplanned)?;
    let jumps = target.jumps(controller).map_err(unplanned)?;
    let session = async {
        let mut via = None;
        for jump in jumps.iter().rev() {
            let session = settings.client.0.jumps.session(jump, via, controller).await;
            via = Some(session.map_err(|error| jump.explain_as_jump(error))?);
        }
        Session::establish(&target, via, controller).await
    };
    session.await.map_err(|error| error.context(format!("cannot connect to `{}:{}`", target.host, target.port)))
}

impl Stop {
    fn new(settings: Settings, role: ServerRole, controller: &Controller) -> Result<Self> {
        let options = Options::gather(&settings, role, controller)?;
        Ok(Self { host: options.host(), port: options.port()?, settings, options })
    }

    /// The one nearest to this stop comes first.
    fn jumps(&self, controller: &Controller) -> Result<Vec<Self>> {
        let mut jumps: Vec<Self> = Vec::new();
        while let Some(jump) = jumps.last().unwrap_or(self).previous(controller)? {
            if jumps.len() == MOST_JUMPS {
                return Err(Error::new(format!("`ProxyJump` goes round in a loop, through `{}`", jump.options.alias))
                    .hint("give the jump host `ProxyJump none`, above the section that names it"));
            }
            jumps.push(jump);
        }
        Ok(jumps)
    }

    /// As with OpenSSH, a jump host gets the configuration file, but not the host's user, key, password or options.
    fn previous(&self, controller: &Controller) -> Result<Option<Self>> {
        let Some(Proxy::Jump(list)) = self.options.proxy() else { return Ok(None) };
        let list = tokens::expand(list, &self.options, controller, |name| !name.contains(','))?;
        let (earlier, last) = list.rsplit_once(',').map_or((None, &*list), |(earlier, last)| (Some(earlier), last));
        let fault = || Error::new(format!("`ProxyJump` must be a list of `[user@]host[:port]`, not `{list}`"));
        let (user, address, port) = parse_jump(last).ok_or_else(fault)?;
        let file = self.options.config_file.iter().flat_map(|file| ["-F".to_owned(), file.clone()]);
        let earlier = earlier.into_iter().flat_map(|earlier| ["-J".to_owned(), earlier.replace('%', "%%")]);
        let settings = Settings {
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

    fn explain_as_jump(&self, error: Error) -> Error {
        let file = self.options.config_file.as_deref().unwrap_or("~/.ssh/config");
        let alias = &self.options.alias;
        error
            .context(format!("the jump host `{}:{}`", self.host, self.port))
            .hint(format!("a jump host's user, key and options belong under `Host {alias}` in `{file}`"))
    }
}

fn parse_jump(text: &str) -> Option<(Option<&str>, &str, Option<u16>)> {
    let text = text.trim().trim_start_matches("ssh://");
    let (user, place) = text.rsplit_once('@').map_or((None, text), |(user, place)| (Some(user), place));
    let (host, port) = match place.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => place.split_at(place.find(':').unwrap_or(place.len())),
    };
    let port = if port.is_empty() { None } else { Some(port.strip_prefix(':')?.parse().ok()?) };
    (!host.is_empty() && !host.contains(char::is_whitespace)).then_some((user, host, port))
}

/// The connections to jump hosts. Each lasts as long as a connection goes through it.
#[derive(Default)]
pub struct Jumps(parking_lot::Mutex<HashMap<JumpName, Arc<Mutex<Jump>>>>);

/// Address, port, user, the way there, and whether its key is checked.
type JumpName = (String, Option<u16>, Option<String>, Vec<String>, bool);

#[derive(Default)]
struct Jump {
    session: Weak<Session>,
    failure: Option<(Instant, Error)>,
}

impl Jumps {
    async fn session(&self, stop: &Stop, via: Option<Arc<Session>>, controller: &Controller) -> Result<Arc<Session>> {
        let Settings { address, port, user, arguments, host_key_checking, .. } = stop.settings.clone();
        let jump = self.0.lock().entry((address, port, user, arguments, host_key_checking)).or_default().clone();
        let waiting_since = Instant::now();
        let mut jump = jump.lock().await;
        if let Some(session) = jump.session.upgrade().filter(|session| session.is_open()) {
            return Ok(session);
        }
        // Those who waited for an attempt share its failure, so that a dead jump host costs one time limit.
        if let Some((_, error)) = jump.failure.as_ref().filter(|(at, _)| *at > waiting_since) {
            return Err(error.clone());
        }
        let session = Session::establish(stop, via, controller).await;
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
