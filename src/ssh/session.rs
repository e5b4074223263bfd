//! One SSH connection, from the socket to its channels.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{Stream, stream};
use russh::ChannelOpenFailure::{AdministrativelyProhibited, ConnectFailed};
use russh::client::{Handle, Msg};
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelStream, ChannelWriteHalf};
use tokio::io::AsyncWrite;
use tokio::sync::oneshot;

use super::handler::{SshHandler, describe_error};
use super::handshake::Handshake;
use super::known_hosts::KnownHostKeys;
use super::options::SshSettings;
use super::role::ServerRole;
use super::route::{self, Hop};
use super::transport::TransportOwner;
use super::{ChangedHostKey, HostKey, login};
use crate::controller::Controller;
use crate::value::{Error, ErrorKind, Result};

/// An authenticated SSH connection.
pub(crate) struct SshSession {
    handle: Handle<SshHandler>,
    host_key: Option<HostKey>,
    changed_key: Option<ChangedHostKey>,
    timeout: Duration,
    forwards_agent: bool,
    disconnect_cause: Arc<OnceLock<String>>,
    _transport_owner: TransportOwner,
}

/// A piece of a program's output.
pub(crate) enum OutputChunk {
    Stdout(Bytes),
    Stderr(Bytes),
}

impl SshSession {
    pub(crate) async fn connect(settings: &SshSettings, controller: &Controller) -> Result<Self> {
        // The future is boxed because a login's state is large, and every task's future would otherwise reserve room
        // for it.
        Box::pin(route::connect(settings, controller)).await.map_err(|error| error.with_kind(ErrorKind::Unreachable))
    }

    /// Connects to one server and logs in. A rejected login is never retried, because that could lock the account.
    #[tracing::instrument(name = "ssh", level = "debug", skip_all, fields(server = %hop.host, port = hop.port))]
    pub(super) async fn establish(hop: &Hop, via: Option<Arc<Self>>, controller: &Controller) -> Result<Self> {
        let options = &hop.options;
        let started = Instant::now();
        tracing::debug!(through_proxy = options.proxy().is_some(), "connecting");
        let timeout = options.duration("ConnectTimeout")?.unwrap_or(hop.settings.timeout);
        let host_keys = KnownHostKeys::read(hop, controller)?;
        let forwarded_agent = options.forwarded_agent(controller)?.filter(|_| options.role == ServerRole::Destination);
        let (accepted_key, changed_key, binding, disconnect_cause) = Default::default();
        let handler = SshHandler { host_keys, accepted_key, changed_key, forwarded_agent, binding, disconnect_cause };
        let handshake = Handshake { hop, via, handler, timeout, controller };
        let (mut handle, owner, _pending_login) = handshake.run().await?;
        if let Some(binding) = handle.agent_session_binding() {
            handshake.handler.binding.get_or_init(|| binding.clone());
        }
        tracing::debug!(user = options.user(controller).ok(), elapsed = ?started.elapsed(), "host key accepted, authenticating");
        let changed_key = handshake.handler.changed_key.get().cloned();
        if let Some(changed) = &changed_key {
            controller.warn(changed.warning(&hop.host, hop.port), None);
        }
        login::log_in(&mut handle, hop, changed_key.as_ref(), started, timeout, controller).await?;
        tracing::debug!(elapsed = ?started.elapsed(), "authenticated");
        Ok(Self {
            handle,
            host_key: handshake.handler.accepted_key.get().cloned(),
            forwards_agent: handshake.handler.forwarded_agent.is_some() && changed_key.is_none(),
            changed_key,
            timeout,
            disconnect_cause: handshake.handler.disconnect_cause,
            _transport_owner: owner,
        })
    }

    pub(crate) fn host_key(&self) -> Option<&HostKey> {
        self.host_key.as_ref()
    }

    /// Set if the server's key contradicts `known_hosts`. Such a server must not be sent any password.
    pub(crate) fn changed_key(&self) -> Option<&ChangedHostKey> {
        self.changed_key.as_ref()
    }

    /// Why the connection ended, if it has and the cause is known.
    pub(crate) fn disconnect_cause(&self) -> Option<&str> {
        self.disconnect_cause.get().map(String::as_str)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.handle.is_closed()
    }

    /// Opens a TCP stream from the server to `host` and `port`. The stream ends when this connection does.
    ///
    /// The error is `Unsupported` if the server forbids forwarding or its key has changed, and `Other` if the server
    /// could not connect.
    pub(crate) async fn tunnel(&self, host: &str, port: u16) -> Result<ChannelStream<Msg>> {
        if let Some(changed) = &self.changed_key {
            let consequence = format!("the server is not asked to forward to `{host}:{port}`");
            return Err(changed.refusal(&consequence).with_kind(ErrorKind::Unsupported));
        }
        tracing::debug!(host, port, "opening a tunnel");
        let open = self.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0);
        let opened = with_timeout(self.timeout, "no answer", open).await;
        let kind = match &opened {
            Ok(Err(russh::Error::ChannelOpenFailure(AdministrativelyProhibited))) => ErrorKind::Unsupported,
            Ok(Err(russh::Error::ChannelOpenFailure(ConnectFailed))) => ErrorKind::Other,
            _ => ErrorKind::Unreachable,
        };
        let opened = opened.and_then(|channel| channel.map_err(describe_error));
        let failed = |error: Error| error.context(format!("cannot forward to `{host}:{port}`"));
        Ok(opened.map_err(|error| failed(error).with_kind(kind))?.into_stream())
    }

    /// Opens the user's shell, on a terminal so wide that no line wraps.
    pub(crate) async fn open_shell(&self) -> Result<ChannelStream<Msg>> {
        let open = async {
            let channel = self.handle.channel_open_session().await.map_err(describe_error)?;
            channel.request_pty(false, "vt100", 4096, 24, 0, 0, &[]).await.map_err(describe_error)?;
            // No reply is requested, because waiting for it could lose output that arrives first.
            channel.request_shell(false).await.map_err(describe_error)?;
            Ok(channel.into_stream())
        };
        let opened: Result<_> = with_timeout(self.timeout, "no answer", open).await.flatten();
        opened.map_err(|error| error.context("cannot start a shell").with_kind(ErrorKind::Unreachable))
    }

    /// Starts a command without a terminal, and returns its input and its output. Dropping the output closes both.
    pub(crate) async fn run_with_input(
        self: &Arc<Self>,
        command: &str,
    ) -> Result<(Pin<Box<dyn AsyncWrite + Send>>, impl Stream<Item = OutputChunk> + use<>)> {
        let (read_half, write_half) = self.open_exec_channel(command, false).await?;
        let input: Pin<Box<dyn AsyncWrite + Send>> = Box::pin(write_half.make_writer());
        let output = stream::unfold((read_half, CloseOnDrop(Some(write_half)), self.clone()), |mut channel| async {
            loop {
                match channel.0.wait().await? {
                    ChannelMsg::Data { data } => return Some((OutputChunk::Stdout(data), channel)),
                    ChannelMsg::ExtendedData { data, .. } => return Some((OutputChunk::Stderr(data), channel)),
                    ChannelMsg::Eof | ChannelMsg::Close | ChannelMsg::Failure => return None,
                    _ => {}
                }
            }
        });
        Ok((input, output))
    }

    /// Starts a command that has no input. Returns its output, and a receiver that has the exit code once the output
    /// has ended. The code is 255 if a signal ended the command.
    pub(crate) async fn run(
        self: &Arc<Self>,
        command: &str,
        on_terminal: bool,
    ) -> Result<(impl Stream<Item = OutputChunk> + use<>, oneshot::Receiver<i32>)> {
        let (read_half, write_half) = self.open_exec_channel(command, on_terminal).await?;
        let (sender, code) = oneshot::channel();
        // Sending EOF fails if the command has ended already, which is harmless.
        let _ = write_half.eof().await;
        let output = stream::unfold(
            (read_half, Some(sender), CloseOnDrop(Some(write_half)), self.clone()),
            |mut channel| async {
                loop {
                    let code = match channel.0.wait().await? {
                        ChannelMsg::Data { data } => return Some((OutputChunk::Stdout(data), channel)),
                        ChannelMsg::ExtendedData { data, .. } => return Some((OutputChunk::Stderr(data), channel)),
                        ChannelMsg::Close | ChannelMsg::Failure => return None,
                        ChannelMsg::ExitStatus { exit_status } => exit_status.cast_signed(),
                        ChannelMsg::ExitSignal { .. } => 255,
                        _ => continue,
                    };
                    channel.1.take()?.send(code).ok()?;
                }
            },
        );
        Ok((output, code))
    }

    /// Opens a channel for a file transfer, which never gets the agent.
    pub(super) async fn open_channel(&self) -> Result<Channel<Msg>> {
        with_timeout(self.timeout, "no answer", self.handle.channel_open_session()).await?.map_err(describe_error)
    }

    async fn open_exec_channel(
        &self,
        command: &str,
        on_terminal: bool,
    ) -> Result<(ChannelReadHalf, ChannelWriteHalf<Msg>)> {
        let open = async {
            let channel = self.handle.channel_open_session().await.map_err(describe_error)?;
            if self.forwards_agent {
                channel.agent_forward(false).await.map_err(describe_error)?;
            }
            if on_terminal {
                channel.request_pty(false, "vt100", 4096, 24, 0, 0, &[]).await.map_err(describe_error)?;
            }
            channel.exec(true, command).await.map_err(describe_error)?;
            Ok(channel.split())
        };
        let opened: Result<_> = with_timeout(self.timeout, "no answer", open).await.flatten();
        opened.map_err(|error| error.context("cannot start a command").with_kind(ErrorKind::Unreachable))
    }

    pub(crate) async fn close(self) {
        // It fails only if the connection has ended already.
        let _ = self.handle.disconnect(russh::Disconnect::ByApplication, "", "").await;
    }
}

/// Closes a channel when it is dropped.
struct CloseOnDrop(Option<ChannelWriteHalf<Msg>>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        if let (Some(channel), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { channel.close().await });
        }
    }
}

/// Awaits `step` with a timeout. `missing` starts the error message, as in "no answer within 10s".
pub(super) async fn with_timeout<T>(timeout: Duration, missing: &str, step: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(timeout, step).await.map_err(|_| Error::new(format!("{missing} within {timeout:?}")))
}
