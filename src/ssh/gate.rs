//! What a server may do: show a key that is trusted, and use the agent if that is forwarded.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use russh::client::{self, DisconnectReason, Msg};
use russh::keys::PublicKeyOrCertificate;
use russh::keys::agent::AgentSessionBinding;

use super::crowd::Rebuff;
use super::known_hosts::KnownHosts;
use super::role::ServerRole;
use super::{agent, algorithms};
use crate::value::Error;

const SILENT: &str = "the server stopped answering";

#[derive(Clone)]
pub struct Gate {
    pub known: KnownHosts,
    pub forwarded_agent: Option<PathBuf>,
    /// Known once the server has greeted.
    pub binding: Arc<OnceLock<AgentSessionBinding>>,
    /// Why the connection ended, once it has.
    pub disconnect_cause: Arc<OnceLock<String>>,
}

/// Why a server was not greeted.
#[derive(Debug)]
pub struct Refusal {
    pub error: Error,
    /// Another attempt would end in the same way.
    pub is_lasting: bool,
    pub rebuff: Option<Rebuff>,
}

/// What ends russh's task for a connection.
#[derive(Debug)]
pub enum HandlerError {
    Protocol(russh::Error),
    HostKey(Error),
}

impl From<russh::Error> for HandlerError {
    fn from(error: russh::Error) -> Self {
        Self::Protocol(error)
    }
}

impl HandlerError {
    pub fn into_refusal(self, role: ServerRole) -> Refusal {
        let lasting = |error| Refusal { error, is_lasting: true, rebuff: None };
        match self {
            Self::HostKey(error) => lasting(error),
            Self::Protocol(russh::Error::NoCommonAlgo { kind, theirs, .. }) => {
                lasting(algorithms::none_in_common(&kind, &theirs, role))
            }
            Self::Protocol(russh::Error::Version) => {
                role.hint_at_variables(Error::new("it does not speak SSH 2"), "check `ansible_port`").into()
            }
            Self::Protocol(other) => explain(other).into(),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, is_lasting: false, rebuff: None }
    }
}

impl client::Handler for Gate {
    type Error = HandlerError;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, HandlerError> {
        let verdict = match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => self.known.check(key),
            PublicKeyOrCertificate::Certificate(certificate) => self.known.check_certificate(certificate),
        };
        verdict.map(|()| true).map_err(HandlerError::HostKey)
    }

    async fn disconnected(&mut self, reason: DisconnectReason<HandlerError>) -> Result<(), HandlerError> {
        let cause = match reason {
            DisconnectReason::ReceivedDisconnect(_) => explain(russh::Error::Disconnect),
            DisconnectReason::Error(HandlerError::Protocol(error)) => explain(error),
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
        // A reply that is dropped says no.
        let (Some(socket), binding) = (self.forwarded_agent.clone(), self.binding.clone()) else { return Ok(()) };
        tokio::spawn(async move {
            let mut agent = agent::connect(&socket, binding.get(), true).await.ok()?;
            reply.accept().await;
            tokio::io::copy_bidirectional(&mut channel.into_stream(), &mut agent).await.ok()
        });
        Ok(())
    }
}

pub fn explain(error: russh::Error) -> Error {
    match error {
        russh::Error::KeepaliveTimeout => Error::new(SILENT),
        russh::Error::IO(cause) if cause.kind() == std::io::ErrorKind::TimedOut => Error::new(SILENT),
        russh::Error::Disconnect | russh::Error::HUP | russh::Error::SendError => {
            Error::new("the server closed the connection")
        }
        russh::Error::ChannelOpenFailure(russh::ChannelOpenFailure::AdministrativelyProhibited) => {
            Error::new("the server does not allow it")
        }
        russh::Error::ChannelOpenFailure(russh::ChannelOpenFailure::ConnectFailed) => {
            Error::new("it got no connection")
        }
        other => Error::new(other.to_string()),
    }
}
