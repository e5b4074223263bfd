//! The machine that a request comes from. It supplies the connection, the proxy variables and the certificates.

use std::io;

use futures::future::BoxFuture;
use http::Uri;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::url::host_and_port;
use crate::controller::{Controller, Environment};
use crate::value::{Error, Result};

/// A connection that carries bytes both ways.
pub(crate) trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

/// The machine that sends a request: the controller, or a host that is reached through SSH.
pub(crate) trait RequestOrigin: Sync {
    /// Opens a TCP connection to the server of a URL.
    fn open_connection<'a>(&'a self, url: &'a Uri) -> BoxFuture<'a, Result<Box<dyn ByteStream>>>;

    /// The machine's environment variables, such as `https_proxy`.
    fn environment_variables(&self) -> BoxFuture<'_, Result<Environment>>;

    /// Reads a file that a request names, such as a client certificate. The path may start with `~`.
    fn read_file<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Vec<u8>>>;

    /// The CA certificates that the machine trusts.
    fn system_certificates(&self) -> BoxFuture<'_, Result<Vec<CertificateDer<'static>>>>;
}

impl RequestOrigin for Controller {
    fn open_connection<'a>(&'a self, url: &'a Uri) -> BoxFuture<'a, Result<Box<dyn ByteStream>>> {
        Box::pin(async {
            let (host, port) = host_and_port(url);
            let failed = |cause| Error::new(format!("cannot connect to `{host}:{port}`: {cause}"));
            Ok(Box::new(connect_directly(host, port).await.map_err(failed)?) as Box<dyn ByteStream>)
        })
    }

    fn environment_variables(&self) -> BoxFuture<'_, Result<Environment>> {
        Box::pin(async { Ok(self.environment.clone()) })
    }

    fn read_file<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async move { Ok(self.read(&self.absolute(path))?.0) })
    }

    fn system_certificates(&self) -> BoxFuture<'_, Result<Vec<CertificateDer<'static>>>> {
        Box::pin(async {
            let certificates = rustls_native_certs::load_native_certs().certs;
            if certificates.is_empty() {
                return Err(
                    Error::new("the controller has no CA certificates").hint("install the package `ca-certificates`")
                );
            }
            Ok(certificates)
        })
    }
}

/// Opens a TCP connection from the controller.
pub(crate) async fn connect_directly(host: &str, port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
