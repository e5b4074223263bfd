//! Passes Helm's requests on to the cluster over runbook's own connection.
//!
//! Flux may store a release in another namespace than its objects, while the `helm` program has one namespace for both.
//! The relay sends the requests for the stored revisions to the other one. It also lets Helm use the settings for a proxy
//! that a kubeconfig cannot hold.

use std::io;
use std::sync::Arc;

use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST, HeaderName, TRANSFER_ENCODING, USER_AGENT,
};
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use memchr::memmem;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::storage::revision_prefix;
use crate::cluster::ClusterClient;
use crate::value::{Error, Result};

const MAX_HEAD_SIZE: usize = 64 << 10;
const MAX_BODY_SIZE: usize = 64 << 20;
/// The headers that concern only one of the two connections.
const OWN_HEADERS: [HeaderName; 7] =
    [ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, USER_AGENT];

/// A release, with the namespace that Helm is given and the one in which its revisions are stored.
pub(crate) struct ReleaseStorage {
    pub name: String,
    pub namespace: String,
    pub storage_namespace: String,
}

/// A server on the loopback interface, which ends when this value is dropped.
pub(super) struct Relay {
    pub url: String,
    _server: AbortOnDropHandle<()>,
}

struct Route {
    client: Arc<ClusterClient>,
    storage: ReleaseStorage,
    /// Every path starts with this, which keeps out the machine's other users. Helm sends no token without TLS.
    key: String,
}

impl Relay {
    pub(super) async fn start(client: Arc<ClusterClient>, storage: ReleaseStorage) -> Result<Self> {
        let failed = |cause| Error::new(format!("cannot listen for Helm on the loopback interface: {cause}"));
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
        let key = format!("/{}", hex::encode(rand::random::<[u8; 16]>()));
        let url = format!("http://{}{key}", listener.local_addr().map_err(failed)?);
        let route = Arc::new(Route { client, storage, key });
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                // Helm reports a connection that breaks.
                while connections.try_join_next().is_some() {}
                connections.spawn(route.clone().serve(stream));
            }
        });
        Ok(Self { url, _server: AbortOnDropHandle::new(server) })
    }
}

impl Route {
    /// Answers one request. The end of the connection marks the end of the answer, so that a watch can stream.
    async fn serve(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut request = read_request(&mut stream, &self.key).await?;
        if let Some(target) = self.storage.redirect(&request) {
            *request.uri_mut() = target.parse().map_err(io::Error::other)?;
        }
        let (head, mut body) = match self.client.transport.forward(request.map(Into::into)).await {
            Ok(response) => response.into_parts(),
            Err(failure) => {
                let status = json!({
                    "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 502, "message": failure.message,
                });
                let head = format!("HTTP/1.0 {}\r\nContent-Type: application/json", StatusCode::BAD_GATEWAY);
                return stream.write_all(format!("{head}\r\n\r\n{status}").as_bytes()).await;
            }
        };
        let mut lines = format!("HTTP/1.0 {}\r\n", head.status).into_bytes();
        for (name, value) in head.headers.iter().filter(|(name, _)| !OWN_HEADERS.contains(name)) {
            lines.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        lines.extend(b"\r\n");
        stream.write_all(&lines).await?;
        while let Some(frame) = body.frame().await {
            stream.write_all(&frame.map_err(io::Error::other)?.into_data().unwrap_or_default()).await?;
        }
        Ok(())
    }
}

impl ReleaseStorage {
    /// The path and query that a request gets instead of its own, if it is for the stored revisions.
    fn redirect(&self, request: &Request<Vec<u8>>) -> Option<String> {
        let secrets = |namespace: &str| format!("/api/v1/namespaces/{namespace}/secrets");
        let rest = request.uri().path_and_query()?.as_str().strip_prefix(&secrets(&self.namespace))?;
        let prefix = revision_prefix(&self.name);
        let is_for_revisions = if let Some(name) = rest.strip_prefix('/') {
            name.starts_with(&prefix)
        } else if request.method() == Method::POST {
            // The body is JSON or Protocol Buffers, and both hold the Secret's name and its type as they are.
            [prefix.as_str(), "helm.sh/release.v1"]
                .iter()
                .all(|text| memmem::find(request.body(), text.as_bytes()).is_some())
        } else {
            let mut query = form_urlencoded::parse(request.uri().query()?.as_bytes());
            query.any(|(name, value)| name == "labelSelector" && value.split(',').any(|label| label == "owner=helm"))
        };
        is_for_revisions.then(|| secrets(&self.storage_namespace) + rest)
    }
}

/// Reads a request whose path starts with `key`, and returns it without that.
async fn read_request(stream: &mut TcpStream, key: &str) -> io::Result<Request<Vec<u8>>> {
    let invalid = || io::Error::from(io::ErrorKind::InvalidData);
    let mut received = Vec::with_capacity(4096);
    let (request, start, length) = loop {
        if received.len() > MAX_HEAD_SIZE || stream.read_buf(&mut received).await? == 0 {
            return Err(invalid());
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(&received).map_err(io::Error::other)? else { continue };
        let target = head.path.and_then(|path| path.strip_prefix(key)).filter(|path| path.starts_with('/'));
        let mut request = Request::builder().method(head.method.unwrap_or_default()).uri(target.ok_or_else(invalid)?);
        let mut length = 0;
        for header in &*head.headers {
            let name: HeaderName = header.name.parse().map_err(io::Error::other)?;
            if name == TRANSFER_ENCODING {
                // Helm knows the length of all that it sends.
                return Err(invalid());
            } else if name == CONTENT_LENGTH {
                let given = String::from_utf8_lossy(header.value).parse().ok();
                length = given.filter(|length| *length <= MAX_BODY_SIZE).ok_or_else(invalid)?;
            } else if !OWN_HEADERS.contains(&name) {
                request = request.header(name, header.value);
            }
        }
        break (request, start, length);
    };
    let mut body = received.split_off(start);
    let known = body.len().min(length);
    body.resize(length, 0);
    stream.read_exact(&mut body[known..]).await?;
    request.body(body).map_err(io::Error::other)
}
