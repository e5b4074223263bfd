//! What a server may do: show a key that is trusted, and use the agent if that is forwarded.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use russh::client::{self, Msg};
use russh::keys::PublicKeyOrCertificate;
use russh::keys::agent::AgentSessionBinding;

use super::crowd::Rebuff;
use super::known_hosts::KnownHosts;
use super::{agent, algorithms};
use crate::data::Error;

#[derive(Clone)]
pub struct Gate {
    pub known: KnownHosts,
    pub forwarded_agent: Option<PathBuf>,
    /// Known once the server has greeted.
    pub binding: Arc<OnceLock<AgentSessionBinding>>,
}

/// Why a server was not greeted.
#[derive(Debug)]
pub struct Refusal {
    pub error: Error,
    /// Another attempt would end in the same way.
    pub is_lasting: bool,
    pub rebuff: Option<Rebuff>,
}

impl From<russh::Error> for Refusal {
    fn from(error: russh::Error) -> Self {
        Self { is_lasting: matches!(error, russh::Error::NoCommonAlgo { .. }), error: explain(error), rebuff: None }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, is_lasting: false, rebuff: None }
    }
}

impl client::Handler for Gate {
    type Error = Refusal;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Refusal> {
        let verdict = match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => self.known.check(key),
            PublicKeyOrCertificate::Certificate(certificate) => self.known.check_certificate(certificate),
        };
        verdict.map(|()| true).map_err(|error| Refusal { error, is_lasting: true, rebuff: None })
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: russh::Channel<Msg>,
        reply: client::ChannelOpenHandle,
        _: &mut client::Session,
    ) -> Result<(), Refusal> {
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
        russh::Error::NoCommonAlgo { kind, theirs, .. } => algorithms::none_in_common(&kind, &theirs),
        russh::Error::Version => Error::new("it does not speak SSH 2").hint("check `ansible_port`"),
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
