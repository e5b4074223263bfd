//! SSH user authentication: by key, certificate, password or keyboard-interactive, or by several of them in a row.

mod keys;
mod password;

use std::time::{Duration, Instant};

use russh::MethodKind;
use russh::client::{AuthResult, Handle};
use russh::keys::ssh_key::public::KeyData;

use super::ChangedHostKey;
use super::handler::{SshHandler, describe_error};
use super::identity::Identities;
use super::role::ServerRole;
use super::route::Hop;
use super::session::with_timeout;
use crate::controller::Controller;
use crate::value::{Error, Result};

/// A server may require several credentials in a row. This limit keeps it from asking for ever.
const MAX_CREDENTIALS_IN_A_ROW: usize = 4;

pub(super) async fn log_in(
    handle: &mut Handle<SshHandler>,
    hop: &Hop,
    changed_key: Option<&ChangedHostKey>,
    started: Instant,
    timeout: Duration,
    controller: &Controller,
) -> Result<()> {
    let user = hop.options.user(controller)?;
    let identities = Identities::load(hop, controller)?;
    let mut authenticator = Authenticator {
        handle,
        user,
        hop,
        changed_key,
        started,
        timeout,
        unsent_password: hop.settings.password.as_deref().filter(|_| changed_key.is_none()),
        server_methods: None,
        accepted: Vec::new(),
        rejected: Vec::new(),
        tried_keys: Vec::new(),
        hints: identities.read_errors.clone(),
        has_tried_none: false,
        is_authenticated: false,
        is_abandoned: false,
    };
    match authenticator.authenticate(&identities, controller).await {
        Ok(()) if authenticator.is_authenticated => Ok(()),
        // Some servers close the connection instead of rejecting a credential. After a rejection, that is what is
        // reported.
        Err(error) if authenticator.rejected.is_empty() => Err(error),
        _ => Err(authenticator.into_error()),
    }
}

/// The state of one login. Each `try_*` method returns whether the server accepted a credential, even if it wants more.
struct Authenticator<'a> {
    handle: &'a mut Handle<SshHandler>,
    user: &'a str,
    hop: &'a Hop,
    /// If this is set, only keys are tried.
    changed_key: Option<&'a ChangedHostKey>,
    /// When connecting started. A list of the agent's keys from before that time is not reused.
    started: Instant,
    timeout: Duration,
    /// The password, until it has been sent. It is sent once and by one method only, because each failure counts
    /// towards locking the account.
    unsent_password: Option<&'a str>,
    /// The methods that the server allows, once it has listed them.
    server_methods: Option<Vec<MethodKind>>,
    /// Descriptions of the credentials that the server accepted as a partial success.
    accepted: Vec<String>,
    /// Descriptions of the credentials that the server rejected.
    rejected: Vec<String>,
    /// The keys tried so far. A key that is both in a file and in the agent must not use up two of the few attempts
    /// that a server allows.
    tried_keys: Vec<KeyData>,
    hints: Vec<String>,
    has_tried_none: bool,
    is_authenticated: bool,
    /// Whether a keyboard-interactive exchange was left unanswered, after which no other method can be tried.
    is_abandoned: bool,
}

impl Authenticator<'_> {
    async fn authenticate(&mut self, identities: &Identities, controller: &Controller) -> Result<()> {
        while !self.is_authenticated
            && self.accepted.len() < MAX_CREDENTIALS_IN_A_ROW
            && self.try_next_credential(identities, controller).await?
        {}
        // Some servers need no credentials. They trust the client's network, or ask for a name later on the terminal.
        let is_settled = self.is_authenticated || self.has_tried_none || self.is_abandoned || !self.accepted.is_empty();
        if !is_settled && !self.handle.is_closed() {
            self.try_none().await?;
        }
        Ok(())
    }

    /// Tries the `none` method. A server that rejects it replies with the methods that it allows.
    async fn try_none(&mut self) -> Result<bool> {
        self.has_tried_none = true;
        match await_reply(self.timeout, self.handle.authenticate_none(self.user)).await? {
            AuthResult::Failure { remaining_methods, .. } => self.server_methods = Some(remaining_methods.to_vec()),
            _ => self.is_authenticated = true,
        }
        Ok(self.is_authenticated)
    }

    /// Tries credentials until the server accepts one. Those that were configured for this host go first, because
    /// servers allow only a few attempts. Those that prompt the user go last.
    async fn try_next_credential(&mut self, identities: &Identities, controller: &Controller) -> Result<bool> {
        let has_passphrase = self.hop.settings.passphrase.is_some();
        Ok((identities.are_configured && self.try_unencrypted_keys(identities).await?)
            || (identities.are_configured && has_passphrase && self.try_encrypted_keys(identities).await?)
            || (self.unsent_password.is_some() && self.try_password().await?)
            || self.try_agent(identities, controller).await?
            || self.try_unencrypted_keys(identities).await?
            || self.try_encrypted_keys(identities).await?
            || ((self.hop.options.role == ServerRole::JumpHost || !self.accepted.is_empty())
                && self.try_password().await?))
    }

    /// The position of `method` in `PreferredAuthentications`, or `None` if the server, an option or a changed host
    /// key rules it out.
    fn method_rank(&self, method: MethodKind) -> Option<usize> {
        if self.changed_key.is_some() && method != MethodKind::PublicKey {
            return None;
        }
        let keyword = match method {
            MethodKind::PublicKey => "PubkeyAuthentication",
            MethodKind::Password => "PasswordAuthentication",
            _ => "KbdInteractiveAuthentication",
        };
        let options = &self.hop.options;
        let preferred = options.get("PreferredAuthentications").unwrap_or("publickey,password,keyboard-interactive");
        let is_offered = self.server_methods.as_ref().is_none_or(|offered| offered.contains(&method));
        let rank = preferred.split(',').position(|name| name == <&str>::from(&method));
        rank.filter(|_| is_offered && !self.is_abandoned && !options.has_value(keyword, "no"))
    }

    fn is_untried(&self, credential: &String) -> bool {
        !self.rejected.contains(credential) && !self.accepted.contains(credential)
    }

    /// Records the server's reply to a credential, and returns whether it was a full or partial success.
    fn record_result(&mut self, credential: String, result: AuthResult) -> bool {
        tracing::debug!(accepted = result.success(), "tried {credential}");
        let AuthResult::Failure { remaining_methods, partial_success } = result else {
            self.is_authenticated = true;
            return true;
        };
        if remaining_methods.is_empty() {
            self.add_hint("the server hung up: if that was after too many keys, name one and set `IdentitiesOnly=yes`");
        }
        self.server_methods = Some(remaining_methods.to_vec());
        if partial_success { &mut self.accepted } else { &mut self.rejected }.push(credential);
        partial_success
    }

    fn add_hint(&mut self, hint: impl Into<String>) {
        let hint = hint.into();
        if !self.hints.contains(&hint) {
            self.hints.push(hint);
        }
    }

    fn into_error(mut self) -> Error {
        let user = self.user;
        let mut error = if let Some(changed) = self.changed_key {
            changed.refusal(&format!("no key is enough to log in as `{user}`, and no password is sent"))
        } else if !self.rejected.is_empty() {
            Error::new(format!("the login as `{user}` was refused, with {}", self.rejected.join(", ")))
        } else if !self.accepted.is_empty() {
            let wanted: Vec<_> = self.server_methods.iter().flatten().map(<&str>::from).collect();
            let accepted = self.accepted.join(", ");
            let wanted = wanted.join("` or `");
            Error::new(format!("the server accepted {accepted} for `{user}`, but also wants `{wanted}`"))
        } else {
            let error = Error::new(format!("there is no password or key with which `{user}` can log in"));
            let hint = "set `ansible_password` or `ansible_ssh_private_key_file`, or add a key to ssh-agent";
            self.hop.options.role.add_inventory_hint(error, hint)
        };
        error.hints.append(&mut self.hints);
        error
    }
}

/// Waits for one reply from the server. The timeout applies to each reply and not to the whole login, so the user can
/// take any time to answer a prompt.
async fn await_reply<T>(timeout: Duration, request: impl Future<Output = Result<T, russh::Error>>) -> Result<T> {
    with_timeout(timeout, "no answer to the login", request).await?.map_err(describe_error)
}
