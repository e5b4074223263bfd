//! The byte stream under an SSH connection: a TCP socket, a channel of a jump host, or the pipes of a proxy command.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use russh::ChannelStream;
use russh::client::Msg;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader, Join};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;

use super::options::Proxy;
use super::route::Hop;
use super::session::with_timeout;
use super::{SshSession, tokens};
use crate::controller::Controller;
use crate::controller::PipedChild;
use crate::value::{Error, Result};

/// How long to wait for a failed proxy command to exit, and then for its error message.
const PROXY_EXIT_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) trait SshTransport: AsyncRead + AsyncWrite + Send + Unpin {
    /// Acknowledges the received data at once, where the transport would otherwise delay that.
    fn acknowledge(&self) {}
}

impl SshTransport for TcpStream {
    /// Before it runs a command, sshd holds back a small packet until its previous one is acknowledged. A delayed
    /// acknowledgement therefore costs 40 ms.
    #[cfg(target_os = "linux")]
    fn acknowledge(&self) {
        // If this fails, the connection is only slower.
        let _ = self.set_quickack(true);
    }
}

impl SshTransport for ChannelStream<Msg> {}

impl SshTransport for Join<ChildStdout, ChildStdin> {}

/// Whatever provides a transport, and must therefore be kept alive as long as the connection.
pub(super) enum TransportOwner {
    Socket,
    Jump { _session: Arc<SshSession> },
    Command { child: Child, last_stderr_line: JoinHandle<String> },
}

pub(super) async fn open(
    hop: &Hop,
    via: Option<Arc<SshSession>>,
    timeout: Duration,
    controller: &Controller,
) -> Result<(Box<dyn SshTransport>, TransportOwner)> {
    if let Some(session) = via {
        let stream =
            with_timeout(timeout, "no answer through the jump host", session.tunnel(&hop.host, hop.port)).await;
        let stream = stream?.map_err(|error| error.context("the jump host"))?;
        return Ok((Box::new(stream), TransportOwner::Jump { _session: session }));
    }
    if let Some(Proxy::Command(command)) = hop.options.proxy() {
        return spawn_proxy_command(command, hop, controller).map_err(|error| error.context("`ProxyCommand`"));
    }
    Ok((Box::new(connect_tcp(hop, timeout).await?), TransportOwner::Socket))
}

/// Tries each of the host's addresses. As in OpenSSH, each gets the whole timeout, so that a dead address does not
/// prevent trying the next.
async fn connect_tcp(Hop { host, port, options, .. }: &Hop, timeout: Duration) -> Result<TcpStream> {
    let failed = |cause: io::Error| {
        options.role.add_inventory_hint(
            Error::new(cause.to_string()),
            "check `ansible_host` and `ansible_port`, and that the host is up",
        )
    };
    let source = options.get("BindAddress").map(str::parse::<IpAddr>).transpose();
    let source = source.map_err(|_| Error::new("`BindAddress` must be an IP address"))?;
    let is_ruled_out =
        |address: &SocketAddr| options.has_value("AddressFamily", if address.is_ipv4() { "inet6" } else { "inet" });
    let mut failure = Error::new("it has no address in that `AddressFamily`");
    let addresses = with_timeout(timeout, "no address for its name", lookup_host((host.as_str(), *port))).await?;
    for address in addresses.map_err(failed)?.filter(|address| !is_ruled_out(address)) {
        let attempt = async {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_keepalive(!options.has_value("TCPKeepAlive", "no"))?;
            socket.set_nodelay(true)?;
            source.map_or(Ok(()), |source| socket.bind((source, 0).into()))?;
            socket.connect(address).await
        };
        match with_timeout(timeout, "no answer", attempt).await.and_then(|socket| socket.map_err(failed)) {
            Ok(stream) => return Ok(stream),
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

fn spawn_proxy_command(
    command: &str,
    hop: &Hop,
    controller: &Controller,
) -> Result<(Box<dyn SshTransport>, TransportOwner)> {
    // The command stays in runbook's process group so that it can prompt on the terminal. It ignores SIGINT, because
    // runbook decides what Ctrl-C does.
    let line = format!("trap '' INT; exec {}", command.strip_prefix("exec ").unwrap_or(command));
    let proxy = tokens::shell_command(&line, &hop.options, controller)?.spawn_piped(true);
    let PipedChild { child, stdin, stdout, stderr } = proxy.map_err(|cause| Error::new(cause.to_string()))?;
    let last_stderr_line = tokio::spawn(async {
        let mut lines = BufReader::new(stderr).split(b'\n');
        let mut last = String::new();
        while let Ok(Some(line)) = lines.next_segment().await {
            if !line.trim_ascii().is_empty() {
                last = String::from_utf8_lossy(line.trim_ascii()).into_owned();
            }
        }
        last
    });
    Ok((Box::new(tokio::io::join(stdout, stdin)), TransportOwner::Command { child, last_stderr_line }))
}

impl TransportOwner {
    /// Adds a proxy command's last line of standard error to a handshake error. The command itself is not shown,
    /// because it may hold a secret.
    ///
    /// Also returns whether that line names a cause other than the server closing the connection.
    pub(super) async fn add_error_context(self, error: Error) -> (Error, bool) {
        let Self::Command { mut child, last_stderr_line } = self else { return (error, false) };
        if tokio::time::timeout(PROXY_EXIT_TIMEOUT, child.wait()).await.is_err() {
            drop(child);
        }
        match tokio::time::timeout(PROXY_EXIT_TIMEOUT, last_stderr_line).await {
            Ok(Ok(line)) if !line.is_empty() => {
                let is_hang_up = ["Connection closed", "Connection reset"].iter().any(|phrase| line.contains(phrase));
                (error.context(format!("`ProxyCommand` said `{line}`")), !is_hang_up)
            }
            _ => (error.context("through `ProxyCommand`"), false),
        }
    }
}
