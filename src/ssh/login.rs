//! Proving who we are: by key, certificate, password or the server's questions, or by several in turn.

mod keys;
mod password;

use std::time::{Duration, Instant};

use russh::MethodKind;
use russh::client::{AuthResult, Handle};
use russh::keys::ssh_key::public::KeyData;

use super::gate::{Gate, explain};
use super::identity::Identities;
use super::role::ServerRole;
use super::route::Stop;
use super::session::within;
use crate::controller::Controller;
use crate::value::{Error, Result};

/// A server may ask for several proofs, but not for ever.
const MOST_PROOFS: usize = 4;

pub async fn log_in(
    handle: &mut Handle<Gate>,
    stop: &Stop,
    began: Instant,
    timeout: Duration,
    controller: &Controller,
) -> Result<()> {
    let user = stop.options.user(controller)?;
    let identities = Identities::gather(stop, controller)?;
    let mut login = Login {
        handle,
        user,
        stop,
        began,
        timeout,
        unsent_password: stop.settings.password.as_deref(),
        offered: None,
        proofs: Vec::new(),
        refused: Vec::new(),
        shown_keys: Vec::new(),
        hints: identities.faults.clone(),
        has_tried_no_proof: false,
        is_in: false,
        is_abandoned: false,
    };
    match login.prove(&identities, controller).await {
        Ok(()) if login.is_in => Ok(()),
        // Some servers hang up instead of saying no.
        Err(error) if login.refused.is_empty() => Err(error),
        _ => Err(login.failure()),
    }
}

/// Each of its ways to log in tells whether the server took a proof.
struct Login<'a> {
    handle: &'a mut Handle<Gate>,
    user: &'a str,
    stop: &'a Stop,
    /// When the connection was first asked for.
    began: Instant,
    timeout: Duration,
    /// It is sent once, and one way only: each failure counts towards locking the account.
    unsent_password: Option<&'a str>,
    /// The methods that the server takes, once it has said so.
    offered: Option<Vec<MethodKind>>,
    /// What the server took, though it wanted more.
    proofs: Vec<String>,
    refused: Vec<String>,
    /// A key that is in a file and in the agent must not use up two of the few attempts that a server allows.
    shown_keys: Vec<KeyData>,
    hints: Vec<String>,
    has_tried_no_proof: bool,
    is_in: bool,
    is_abandoned: bool,
}

impl Login<'_> {
    async fn prove(&mut self, identities: &Identities, controller: &Controller) -> Result<()> {
        while !self.is_in && self.proofs.len() < MOST_PROOFS && self.one_proof(identities, controller).await? {}
        // Some servers want no proof: they know the caller by its network, or ask for a name on the terminal.
        let is_settled = self.is_in || self.has_tried_no_proof || self.is_abandoned || !self.proofs.is_empty();
        if !is_settled && !self.handle.is_closed() {
            self.no_proof().await?;
        }
        Ok(())
    }

    /// If the server does not take that, it says what it would.
    async fn no_proof(&mut self) -> Result<bool> {
        self.has_tried_no_proof = true;
        match reply(self.timeout, self.handle.authenticate_none(self.user)).await? {
            AuthResult::Failure { remaining_methods, .. } => self.offered = Some(remaining_methods.to_vec()),
            _ => self.is_in = true,
        }
        Ok(self.is_in)
    }

    /// What was given for this host goes first, since servers allow only a few attempts. What needs a person goes last.
    async fn one_proof(&mut self, identities: &Identities, controller: &Controller) -> Result<bool> {
        let has_passphrase = self.stop.settings.passphrase.is_some();
        Ok((identities.are_named && self.open_keys(identities).await?)
            || (identities.are_named && has_passphrase && self.locked_keys(identities).await?)
            || (self.unsent_password.is_some() && self.password().await?)
            || self.agent(identities, controller).await?
            || self.open_keys(identities).await?
            || self.locked_keys(identities).await?
            || ((self.stop.options.role == ServerRole::JumpHost || !self.proofs.is_empty()) && self.password().await?))
    }

    /// Its place among the preferred methods, if both sides allow it.
    fn rank(&self, method: MethodKind) -> Option<usize> {
        let switch = match method {
            MethodKind::PublicKey => "PubkeyAuthentication",
            MethodKind::Password => "PasswordAuthentication",
            _ => "KbdInteractiveAuthentication",
        };
        let options = &self.stop.options;
        let preferred = options.get("PreferredAuthentications").unwrap_or("publickey,password,keyboard-interactive");
        let is_offered = self.offered.as_ref().is_none_or(|offered| offered.contains(&method));
        let rank = preferred.split(',').position(|name| name == <&str>::from(&method));
        rank.filter(|_| is_offered && !self.is_abandoned && !options.is(switch, "no"))
    }

    fn is_untried(&self, proof: &String) -> bool {
        !self.refused.contains(proof) && !self.proofs.contains(proof)
    }

    fn took(&mut self, proof: String, result: AuthResult) -> bool {
        tracing::debug!(accepted = result.success(), "tried {proof}");
        let AuthResult::Failure { remaining_methods, partial_success } = result else {
            self.is_in = true;
            return true;
        };
        if remaining_methods.is_empty() {
            self.hint("the server hung up: if that was after too many keys, name one and set `IdentitiesOnly=yes`");
        }
        self.offered = Some(remaining_methods.to_vec());
        if partial_success { &mut self.proofs } else { &mut self.refused }.push(proof);
        partial_success
    }

    fn hint(&mut self, hint: impl Into<String>) {
        let hint = hint.into();
        if !self.hints.contains(&hint) {
            self.hints.push(hint);
        }
    }

    fn failure(mut self) -> Error {
        let user = self.user;
        let mut error = if !self.refused.is_empty() {
            Error::new(format!("the login as `{user}` was refused, with {}", self.refused.join(", ")))
        } else if !self.proofs.is_empty() {
            let wanted: Vec<_> = self.offered.iter().flatten().map(<&str>::from).collect();
            let (proofs, wanted) = (self.proofs.join(", "), wanted.join("` or `"));
            Error::new(format!("the server took {proofs} for `{user}`, but also wants `{wanted}`"))
        } else {
            let error = Error::new(format!("there is no password or key with which `{user}` can log in"));
            let hint = "set `ansible_password` or `ansible_ssh_private_key_file`, or add a key to ssh-agent";
            self.stop.options.role.hint_at_variables(error, hint)
        };
        error.hints.append(&mut self.hints);
        error
    }
}

/// The time limit is on each answer of the server, so a person may take as long as they need.
async fn reply<T>(limit: Duration, request: impl Future<Output = Result<T, russh::Error>>) -> Result<T> {
    within(limit, "no answer to the login", request).await?.map_err(explain)
}
