//! TCP connections that come from a host: through its SSH connection, or directly if it is the controller.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Shell;
use crate::controller::Environment;
use crate::http::url::host_and_port;
use crate::http::{ByteStream, RequestOrigin, connect_directly, parse_certificates};
use crate::ssh::SshSession;
use crate::value::{Error, ErrorKind, Result};

/// Where systems keep the certificates that they trust.
const BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    "/usr/local/etc/ssl/cert.pem",
];

pub struct Socket {
    stream: Pin<Box<dyn ByteStream>>,
    /// Keeps the connection open for as long as the stream is.
    _session: Option<Arc<SshSession>>,
}

impl Shell {
    /// The host resolves the name. The error is `Unreachable` only if the host itself is.
    pub async fn connect(&self, host: &str, port: u16) -> Result<Socket> {
        let host = host.trim_matches(['[', ']']);
        let failed = |cause: &dyn std::fmt::Display| Error::new(format!("cannot connect to `{host}:{port}`: {cause}"));
        let Some(session) = self.link.session(&self.login).await? else {
            let stream = connect_directly(host, port).await;
            return Ok(Socket { stream: Box::pin(stream.map_err(|cause| failed(&cause))?), _session: None });
        };
        match session.tunnel(host, port).await {
            Ok(stream) => {
                self.link.has_forwarded.store(true, Ordering::Relaxed);
                Ok(Socket { stream: Box::pin(stream), _session: Some(session) })
            }
            Err(error) if error.kind == ErrorKind::Unsupported => {
                Err(failed(&"the host's SSH server does not allow forwarding").with_kind(ErrorKind::Unsupported))
            }
            Err(error) if error.kind == ErrorKind::Other => {
                Err(failed(&"Connection refused, or the host cannot find it"))
            }
            Err(error) => Err(error.with_kind(ErrorKind::Other)),
        }
    }

    /// As [`Shell::connect`], to the server of a URL.
    pub async fn connect_to(&self, url: &Uri) -> Result<Socket> {
        let (host, port) = host_and_port(url);
        self.connect(host, port).await
    }

    /// Fails if the host's server refuses to forward. Once it has forwarded, this costs nothing.
    pub async fn check_forwarding(&self, url: &Uri) -> Result<()> {
        if self.link.has_forwarded.load(Ordering::Relaxed) {
            return Ok(());
        }
        match self.connect_to(url).await {
            Err(error) if error.kind != ErrorKind::Other => Err(error),
            _ => Ok(()),
        }
    }

    /// Equal for the shells of one host, for as long as one of them lives.
    pub fn route_id(&self) -> usize {
        Arc::as_ptr(&self.link).addr()
    }
}

impl RequestOrigin for Shell {
    fn open_connection<'a>(&'a self, url: &'a Uri) -> BoxFuture<'a, Result<Box<dyn ByteStream>>> {
        Box::pin(async { Ok(Box::new(self.connect_to(url).await?) as Box<dyn ByteStream>) })
    }

    fn environment_variables(&self) -> BoxFuture<'_, Result<Environment>> {
        Box::pin(self.environment())
    }

    fn read_file<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(self.read(path))
    }

    fn system_certificates(&self) -> BoxFuture<'_, Result<Vec<CertificateDer<'static>>>> {
        Box::pin(async {
            let own = self.environment().await?.remove("SSL_CERT_FILE");
            let paths: Vec<_> = own.as_deref().into_iter().chain(BUNDLES).collect();
            let missing =
                || Error::new("the host has no CA certificates").hint("install its package `ca-certificates`");
            parse_certificates(&self.read_first(&paths).await?.ok_or_else(missing)?, "the host's CA bundle")
        })
    }
}

/// A shell is also a connector for kube's client.
impl tower::Service<Uri> for Shell {
    type Response = TokioIo<Socket>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        let shell = self.clone();
        Box::pin(async move { shell.connect_to(&url).await.map(TokioIo::new) })
    }
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_read(task, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(task)
    }
}
