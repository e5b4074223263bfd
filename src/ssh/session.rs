//! One SSH connection, from the socket to its channels.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{Stream, stream};
use russh::ChannelOpenFailure::{AdministrativelyProhibited, ConnectFailed};
use russh::client::{Handle, Msg};
use russh::{ChannelMsg, ChannelReadHalf, ChannelStream, ChannelWriteHalf};
use tokio::io::AsyncWrite;
use tokio::sync::oneshot;

use super::gate::{Gate, explain};
use super::greeting::Greeting;
use super::known_hosts::KnownHosts;
use super::login;
use super::options::Settings;
use super::role::ServerRole;
use super::route::{self, Stop};
use super::wire::Carrier;
use crate::controller::Controller;
use crate::value::{Error, ErrorKind, Result};

/// A connection that is logged in.
pub struct Session {
    handle: Handle<Gate>,
    timeout: Duration,
    forwards_agent: bool,
    disconnect_cause: Arc<OnceLock<String>>,
    _carrier: Carrier,
}

/// A piece of a program's output.
pub enum Printed {
    Stdout(Bytes),
    Stderr(Bytes),
}

impl Session {
    pub async fn connect(settings: &Settings, controller: &Controller) -> Result<Self> {
        // Boxed, or every task's future would have room for a whole login.
        Box::pin(route::connect(settings, controller)).await.map_err(|error| error.with_kind(ErrorKind::Unreachable))
    }

    /// A login that was refused is never tried again: that could lock the account.
    #[tracing::instrument(name = "ssh", level = "debug", skip_all, fields(server = %stop.host, port = stop.port))]
    pub(super) async fn establish(stop: &Stop, via: Option<Arc<Self>>, controller: &Controller) -> Result<Self> {
        let (options, began) = (&stop.options, Instant::now());
        tracing::debug!(through_proxy = options.proxy().is_some(), "connecting");
        let timeout = options.time("ConnectTimeout")?.unwrap_or(stop.settings.timeout);
        let known = KnownHosts::read(stop, controller)?;
        let forwarded_agent = options.forwarded_agent(controller)?.filter(|_| options.role == ServerRole::Destination);
        let forwards_agent = forwarded_agent.is_some();
        let gate = Gate { known, forwarded_agent, binding: Arc::default(), disconnect_cause: Arc::default() };
        let greeting = Greeting { stop, via, gate, timeout, controller };
        let (mut handle, carrier, _visit) = greeting.exchange().await?;
        if let Some(binding) = handle.agent_session_binding() {
            greeting.gate.binding.get_or_init(|| binding.clone());
        }
        tracing::debug!(user = options.user(controller).ok(), elapsed = ?began.elapsed(), "host key accepted, authenticating");
        login::log_in(&mut handle, stop, began, timeout, controller).await?;
        tracing::debug!(elapsed = ?began.elapsed(), "authenticated");
        Ok(Self {
            handle,
            timeout,
            forwards_agent,
            disconnect_cause: greeting.gate.disconnect_cause,
            _carrier: carrier,
        })
    }

    /// Why the connection ended, if it has and the cause is known.
    pub fn disconnect_cause(&self) -> Option<&str> {
        self.disconnect_cause.get().map(String::as_str)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.handle.is_closed()
    }

    /// A TCP stream from the server to that address. It ends with this connection.
    ///
    /// The error is `Unsupported` if the server forbids forwarding, and `Other` if it got no connection.
    pub async fn tunnel(&self, host: &str, port: u16) -> Result<ChannelStream<Msg>> {
        tracing::debug!(host, port, "opening a tunnel");
        let open = self.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0);
        let opened = within(self.timeout, "no answer", open).await;
        let kind = match &opened {
            Ok(Err(russh::Error::ChannelOpenFailure(AdministrativelyProhibited))) => ErrorKind::Unsupported,
            Ok(Err(russh::Error::ChannelOpenFailure(ConnectFailed))) => ErrorKind::Other,
            _ => ErrorKind::Unreachable,
        };
        let opened = opened.and_then(|channel| channel.map_err(explain));
        let failed = |error: Error| error.context(format!("cannot forward to `{host}:{port}`"));
        Ok(opened.map_err(|error| failed(error).with_kind(kind))?.into_stream())
    }

    /// The user's shell, on a terminal so wide that no line wraps.
    pub async fn terminal(&self) -> Result<ChannelStream<Msg>> {
        let open = async {
            let channel = self.handle.channel_open_session().await.map_err(explain)?;
            channel.request_pty(false, "vt100", 4096, 24, 0, 0, &[]).await.map_err(explain)?;
            // Waiting for the reply could lose output that comes before it.
            channel.request_shell(false).await.map_err(explain)?;
            Ok(channel.into_stream())
        };
        let opened: Result<_> = within(self.timeout, "no answer", open).await.flatten();
        opened.map_err(|error| error.context("cannot start a shell").with_kind(ErrorKind::Unreachable))
    }

    /// Starts a command with no terminal, and gives its input and its output. Dropping the output closes both.
    pub async fn execute(
        self: &Arc<Self>,
        command: &str,
    ) -> Result<(Pin<Box<dyn AsyncWrite + Send>>, impl Stream<Item = Printed> + use<>)> {
        let (reading, writing) = self.start(command, false).await?;
        let input: Pin<Box<dyn AsyncWrite + Send>> = Box::pin(writing.make_writer());
        let output = stream::unfold((reading, Closing(Some(writing)), self.clone()), |mut channel| async {
            loop {
                match channel.0.wait().await? {
                    ChannelMsg::Data { data } => return Some((Printed::Stdout(data), channel)),
                    ChannelMsg::ExtendedData { data, .. } => return Some((Printed::Stderr(data), channel)),
                    ChannelMsg::Eof | ChannelMsg::Close | ChannelMsg::Failure => return None,
                    _ => {}
                }
            }
        });
        Ok((input, output))
    }

    /// Starts a command that has no input. Its exit code, 255 after a signal, is there once its output has ended.
    pub async fn run(
        self: &Arc<Self>,
        command: &str,
        on_terminal: bool,
    ) -> Result<(impl Stream<Item = Printed> + use<>, oneshot::Receiver<i32>)> {
        let ((reading, writing), (tell, code)) = (self.start(command, on_terminal).await?, oneshot::channel());
        // A command that has ended already needs no telling.
        let _ = writing.eof().await;
        let output = stream::unfold((reading, Some(tell), Closing(Some(writing)), self.clone()), |mut channel| async {
            loop {
                let code = match channel.0.wait().await? {
                    ChannelMsg::Data { data } => return Some((Printed::Stdout(data), channel)),
                    ChannelMsg::ExtendedData { data, .. } => return Some((Printed::Stderr(data), channel)),
                    ChannelMsg::Close | ChannelMsg::Failure => return None,
                    ChannelMsg::ExitStatus { exit_status } => exit_status.cast_signed(),
                    ChannelMsg::ExitSignal { .. } => 255,
                    _ => continue,
                };
                channel.1.take()?.send(code).ok()?;
            }
        });
        Ok((output, code))
    }

    async fn start(&self, command: &str, on_terminal: bool) -> Result<(ChannelReadHalf, ChannelWriteHalf<Msg>)> {
        let open = async {
            let channel = self.handle.channel_open_session().await.map_err(explain)?;
            if self.forwards_agent {
                channel.agent_forward(false).await.map_err(explain)?;
            }
            if on_terminal {
                channel.request_pty(false, "vt100", 4096, 24, 0, 0, &[]).await.map_err(explain)?;
            }
            channel.exec(true, command).await.map_err(explain)?;
            Ok(channel.split())
        };
        let opened: Result<_> = within(self.timeout, "no answer", open).await.flatten();
        opened.map_err(|error| error.context("cannot start a command").with_kind(ErrorKind::Unreachable))
    }

    pub async fn close(self) {
        // It fails only if the connection has ended already.
        let _ = self.handle.disconnect(russh::Disconnect::ByApplication, "", "").await;
    }
}

/// Closes a channel when it is dropped.
struct Closing(Option<ChannelWriteHalf<Msg>>);

impl Drop for Closing {
    fn drop(&mut self) {
        if let (Some(channel), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { channel.close().await });
        }
    }
}

pub(super) async fn within<T>(limit: Duration, missing: &str, step: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(limit, step).await.map_err(|_| Error::new(format!("{missing} within {limit:?}")))
}
