//! Handles russh's callbacks for a connection: it checks the host key, serves a forwarded agent, and records why the
//! connection ended.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use russh::client::{self, DisconnectReason, Msg};
use russh::keys::PublicKeyOrCertificate;
use russh::keys::agent::AgentSessionBinding;

use super::known_hosts::KnownHostKeys;
use super::role::ServerRole;
use super::startup_limiter::Rejection;
use super::{ChangedHostKey, HostKey, agent, algorithms};
use crate::value::Error;

const NO_RESPONSE_MESSAGE: &str = "the server stopped answering";

#[derive(Clone)]
pub(super) struct SshHandler {
    pub host_keys: KnownHostKeys,
    /// The key that the server presented, once it has been accepted.
    pub accepted_key: Arc<OnceLock<HostKey>>,
    /// Set if that key was accepted although `known_hosts` has another.
    pub changed_key: Arc<OnceLock<ChangedHostKey>>,
    pub forwarded_agent: Option<PathBuf>,
    /// Identifies this session to a forwarded agent. It is set after the handshake.
    pub binding: Arc<OnceLock<AgentSessionBinding>>,
    /// Why the connection ended, once it has.
    pub disconnect_cause: Arc<OnceLock<String>>,
}

/// Why the handshake with a server failed.
#[derive(Debug)]
pub(super) struct HandshakeError {
    pub error: Error,
    /// Whether another attempt would fail in the same way.
    pub is_permanent: bool,
    pub rejection: Option<Rejection>,
}

/// An error that ends russh's task for a connection.
#[derive(Debug)]
pub(super) enum HandlerError {
    Protocol(russh::Error),
    HostKey(Error),
}

impl From<russh::Error> for HandlerError {
    fn from(error: russh::Error) -> Self {
        Self::Protocol(error)
    }
}

impl HandlerError {
    pub(super) fn into_handshake_error(self, role: ServerRole) -> HandshakeError {
        let permanent = |error| HandshakeError { error, is_permanent: true, rejection: None };
        match self {
            Self::HostKey(error) => permanent(error),
            Self::Protocol(russh::Error::NoCommonAlgo { kind, theirs, .. }) => {
                permanent(algorithms::no_common_algorithm_error(&kind, &theirs, role))
            }
            Self::Protocol(russh::Error::Version) => {
                role.add_inventory_hint(Error::new("it does not speak SSH 2"), "check `ansible_port`").into()
            }
            Self::Protocol(other) => describe_error(other).into(),
        }
    }
}

impl From<Error> for HandshakeError {
    fn from(error: Error) -> Self {
        Self { error, is_permanent: false, rejection: None }
    }
}

impl client::Handler for SshHandler {
    type Error = HandlerError;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, HandlerError> {
        let checked = match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => self.host_keys.check(key),
            PublicKeyOrCertificate::Certificate(certificate) => self.host_keys.check_certificate(certificate),
        };
        if let Some(changed) = checked.map_err(HandlerError::HostKey)? {
            self.changed_key.get_or_init(|| changed);
        }
        self.accepted_key.get_or_init(|| HostKey::of(presented));
        Ok(true)
    }

    async fn disconnected(&mut self, reason: DisconnectReason<HandlerError>) -> Result<(), HandlerError> {
        let cause = match reason {
            DisconnectReason::ReceivedDisconnect(_) => describe_error(russh::Error::Disconnect),
            DisconnectReason::Error(HandlerError::Protocol(error)) => describe_error(error),
            DisconnectReason::Error(HandlerError::HostKey(error)) => error,
        };
        self.disconnect_cause.get_or_init(|| cause.to_string());
        Ok(())
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: russh::Channel<Msg>,
        reply: client::ChannelOpenHandle,
        _: &mut client::Session,
    ) -> Result<(), HandlerError> {
        // A server can open this channel unasked. Dropping `reply` rejects it.
        let socket = self.forwarded_agent.clone().filter(|_| self.changed_key.get().is_none());
        let (Some(socket), binding) = (socket, self.binding.clone()) else { return Ok(()) };
        tokio::spawn(async move {
            let mut agent = agent::connect(&socket, binding.get(), true).await.ok()?;
            reply.accept().await;
            tokio::io::copy_bidirectional(&mut channel.into_stream(), &mut agent).await.ok()
        });
        Ok(())
    }
}

/// Turns a russh error into an error for the user.
pub(super) fn describe_error(error: russh::Error) -> Error {
    match error {
        russh::Error::KeepaliveTimeout => Error::new(NO_RESPONSE_MESSAGE),
        russh::Error::IO(cause) if cause.kind() == std::io::ErrorKind::TimedOut => Error::new(NO_RESPONSE_MESSAGE),
        russh::Error::Disconnect | russh::Error::HUP | russh::Error::SendError => {
            Error::new("the server closed the connection")
        }
        russh::Error::ChannelOpenFailure(russh::ChannelOpenFailure::AdministrativelyProhibited) => {
            Error::new("the server does not allow it")
        }
        russh::Error::ChannelOpenFailure(russh::ChannelOpenFailure::ConnectFailed) => {
            Error::new("the server could not connect to it")
        }
        other => Error::new(other.to_string()),
    }
}
