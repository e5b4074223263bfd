//! What a connection's bytes travel over: a socket, a jump host's channel or a proxy command's pipes.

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
use super::route::Stop;
use super::session::within;
use super::{Session, tokens};
use crate::controller::Controller;
use crate::controller::PipedChild;
use crate::value::{Error, Result};

/// How long a proxy command that has failed gets to say why.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub trait Wire: AsyncRead + AsyncWrite + Send + Unpin {
    /// Tells the other end at once what has arrived.
    fn acknowledge(&self) {}
}

impl Wire for TcpStream {
    /// Until it runs a command, sshd holds a short packet back while its last is not acknowledged, which takes 40 ms.
    #[cfg(target_os = "linux")]
    fn acknowledge(&self) {
        // Without it the connection is only slower.
        let _ = self.set_quickack(true);
    }
}

impl Wire for ChannelStream<Msg> {}

impl Wire for Join<ChildStdout, ChildStdin> {}

/// What must last as long as the connection does.
pub enum Carrier {
    Socket,
    Jump { _session: Arc<Session> },
    Command { child: Child, complaint: JoinHandle<String> },
}

pub async fn open(
    stop: &Stop,
    via: Option<Arc<Session>>,
    timeout: Duration,
    controller: &Controller,
) -> Result<(Box<dyn Wire>, Carrier)> {
    if let Some(session) = via {
        let stream = within(timeout, "no answer through the jump host", session.tunnel(&stop.host, stop.port)).await;
        let stream = stream?.map_err(|error| error.context("the jump host"))?;
        return Ok((Box::new(stream), Carrier::Jump { _session: session }));
    }
    if let Some(Proxy::Command(command)) = stop.options.proxy() {
        return start(command, stop, controller).map_err(|error| error.context("`ProxyCommand`"));
    }
    Ok((Box::new(dial(stop, timeout).await?), Carrier::Socket))
}

/// Each of the host's addresses gets the whole time limit, as with OpenSSH: one that is dead must not hide the next.
async fn dial(Stop { host, port, options, .. }: &Stop, timeout: Duration) -> Result<TcpStream> {
    let failed = |cause: io::Error| {
        options.role.hint_at_variables(
            Error::new(cause.to_string()),
            "check `ansible_host` and `ansible_port`, and that the host is up",
        )
    };
    let source = options.get("BindAddress").map(str::parse::<IpAddr>).transpose();
    let source = source.map_err(|_| Error::new("`BindAddress` must be an IP address"))?;
    let is_ruled_out =
        |address: &SocketAddr| options.is("AddressFamily", if address.is_ipv4() { "inet6" } else { "inet" });
    let mut failure = Error::new("it has no address in that `AddressFamily`");
    let addresses = within(timeout, "no address for its name", lookup_host((host.as_str(), *port))).await?;
    for address in addresses.map_err(failed)?.filter(|address| !is_ruled_out(address)) {
        let attempt = async {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_keepalive(!options.is("TCPKeepAlive", "no"))?;
            socket.set_nodelay(true)?;
            source.map_or(Ok(()), |source| socket.bind((source, 0).into()))?;
            socket.connect(address).await
        };
        match within(timeout, "no answer", attempt).await.and_then(|socket| socket.map_err(failed)) {
            Ok(stream) => return Ok(stream),
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

fn start(command: &str, stop: &Stop, controller: &Controller) -> Result<(Box<dyn Wire>, Carrier)> {
    // It may ask on the terminal, so it stays in our process group. But Ctrl-C is for runbook to act on.
    let line = format!("trap '' INT; exec {}", command.strip_prefix("exec ").unwrap_or(command));
    let proxy = tokens::command(&line, &stop.options, controller)?.spawn_piped(true);
    let PipedChild { child, stdin, stdout, stderr } = proxy.map_err(|cause| Error::new(cause.to_string()))?;
    let complaint = tokio::spawn(async {
        let (mut lines, mut last) = (BufReader::new(stderr).split(b'\n'), String::new());
        while let Ok(Some(line)) = lines.next_segment().await {
            if !line.trim_ascii().is_empty() {
                last = String::from_utf8_lossy(line.trim_ascii()).into_owned();
            }
        }
        last
    });
    Ok((Box::new(tokio::io::join(stdout, stdin)), Carrier::Command { child, complaint }))
}

impl Carrier {
    /// Adds what a proxy command has to say about a server that did not greet. The command itself may hold a secret.
    ///
    /// Also tells whether it names another cause than a server that hung up.
    pub async fn explain(self, error: Error) -> (Error, bool) {
        let Self::Command { mut child, complaint } = self else { return (error, false) };
        if tokio::time::timeout(LAST_WORDS, child.wait()).await.is_err() {
            drop(child);
        }
        match tokio::time::timeout(LAST_WORDS, complaint).await {
            Ok(Ok(said)) if !said.is_empty() => {
                let is_hang_up = ["Connection closed", "Connection reset"].iter().any(|words| said.contains(words));
                (error.context(format!("`ProxyCommand` said `{said}`")), !is_hang_up)
            }
            _ => (error.context("through `ProxyCommand`"), false),
        }
    }
}
