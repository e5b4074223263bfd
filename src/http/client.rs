//! Sending an HTTP request: proxies, authentication, cookies and redirects.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::TryFutureExt;
use futures::future::BoxFuture;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use indexmap::IndexMap;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

use super::response::{HttpResponse, cookie_header, error_with_causes, with_timeout};
use super::{ByteStream, HttpRequest, RequestOrigin, TlsOptions, netrc, tls, url};
use crate::controller::{Environment, block_on};
use crate::value::{Error, ErrorKind, Result};

const MAX_REDIRECTS: usize = 10;
const MAX_HEADERS: usize = 1000;

/// A response whose body has not been read, and the task that drives its connection.
type RawResponse = (http::Response<Incoming>, AbortOnDropHandle<hyper::Result<()>>);

#[derive(Clone, Debug)]
pub(crate) struct HttpClientOptions {
    pub tls: TlsOptions,
    /// Whether the origin's proxy variables apply.
    pub use_proxy: bool,
    /// The timeout for each step, such as connecting or reading a part of the body. The whole request may take longer.
    pub timeout: Duration,
}

/// Sends requests from one [`RequestOrigin`]. Each request uses a new connection.
pub(crate) struct HttpClient<'a> {
    origin: &'a dyn RequestOrigin,
    options: HttpClientOptions,
    tls: OnceCell<Arc<ClientConfig>>,
}

impl<'a> HttpClient<'a> {
    pub(crate) fn new(origin: &'a dyn RequestOrigin, options: HttpClientOptions) -> Self {
        Self { origin, options, tls: OnceCell::new() }
    }

    /// Sends a request and reads a body of at most `limit` bytes. Here the timeout also bounds the whole request.
    pub(crate) async fn fetch(&self, request: &HttpRequest<'_>, limit: usize) -> Result<http::Response<Vec<u8>>> {
        let fetch = async {
            let mut response = self.send(request).await?;
            let mut fetched = http::Response::new(response.bytes_up_to(limit).await?);
            *fetched.status_mut() = response.status;
            *fetched.headers_mut() = response.headers;
            Ok(fetched)
        };
        with_timeout(self.options.timeout, fetch).await
    }

    /// Like [`Self::fetch`], for code that is not `async`.
    pub(crate) fn fetch_blocking(&self, request: &HttpRequest<'_>, limit: usize) -> Result<http::Response<Vec<u8>>> {
        block_on(self.fetch(request, limit)).map_err(|cause| error_with_causes(&cause))?
    }

    /// Sends a request, answers a challenge for credentials, and follows redirects.
    pub(crate) async fn send(&self, request: &HttpRequest<'_>) -> Result<HttpResponse> {
        let environment = self.origin.environment_variables().await?;
        let mut url = request.url.clone();
        let first = url::parse(&request.url)?;
        let mut method = request.method.clone();
        let mut headers = initial_headers(request)?;
        let mut body = request.body;
        let (credentials, mut sends_credentials) = self.authorization(request, &first, &environment).await?;
        let mut jars: BTreeMap<String, IndexMap<String, String>> = BTreeMap::new();
        for _ in 0..=MAX_REDIRECTS {
            let address = url::parse(&url)?;
            let credentials = credentials.as_ref().filter(|_| may_receive_credentials(&first, &address));
            let jar = jars.entry(address.host().unwrap_or_default().into()).or_default();
            let mut sent = headers.clone();
            if !may_receive_credentials(&first, &address) {
                sent.remove(header::AUTHORIZATION);
                sent.remove(header::COOKIE);
            }
            if let Some(credentials) = credentials.filter(|_| sends_credentials) {
                // As in Ansible, the request's own header is sent unless the server has rejected it.
                let has_own = sent.contains_key(header::AUTHORIZATION) && request.force_basic_auth;
                if !has_own {
                    sent.insert(header::AUTHORIZATION, credentials.clone());
                }
            }
            if let Some(cookies) = HeaderValue::try_from(cookie_header(jar)).ok().filter(|line| !line.is_empty()) {
                sent.entry(header::COOKIE).or_insert(cookies);
            }
            let started = Instant::now();
            // The path is not logged, because the path of a webhook is its secret.
            tracing::debug!(%method, server = address.authority().map(tracing::field::display), "sending");
            let (response, connection) = self.send_once(&method, &address, sent, body, &environment).await?;
            tracing::debug!(status = response.status().as_u16(), elapsed = ?started.elapsed(), "answered");
            let header_values =
                |name| response.headers().get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            jar.extend(header_values(header::SET_COOKIE).filter_map(|cookie| {
                let (name, value) = cookie.split(';').next()?.split_once('=')?;
                Some((name.trim().to_owned(), value.trim().to_owned()))
            }));
            if response.status() == StatusCode::UNAUTHORIZED && credentials.is_some() && !sends_credentials {
                let asks_for = |scheme| {
                    header_values(header::WWW_AUTHENTICATE).any(|challenge| challenge.to_lowercase().contains(scheme))
                };
                if asks_for("basic") {
                    sends_credentials = true;
                    continue;
                } else if asks_for("digest") {
                    return Err(Error::of_kind(
                        ErrorKind::Unsupported,
                        "runbook does not support digest authentication",
                    ));
                }
            }
            let next = header_values(header::LOCATION).next().and_then(|location| url::join(&url, &location));
            let Some((next, next_method)) = next.zip(request.redirects.next_method(&method, response.status())) else {
                let cookies = jars.into_values().flatten().collect();
                return Ok(HttpResponse::new(
                    url,
                    cookies,
                    response,
                    connection,
                    request.decompress,
                    self.options.timeout,
                ));
            };
            if next_method != method {
                body = None;
                headers.remove(header::CONTENT_TYPE);
                headers.remove(header::CONTENT_LENGTH);
            }
            for name in request.unredirected_headers.iter().map(String::as_str).chain(["host"]) {
                headers.remove(name);
            }
            url = url::split_credentials(&next).0;
            method = next_method;
        }
        Err(Error::new(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    /// Returns the `Authorization` header, and whether to send it before the server asks for it.
    async fn authorization(
        &self,
        request: &HttpRequest<'_>,
        url: &Uri,
        environment: &Environment,
    ) -> Result<(Option<HeaderValue>, bool)> {
        let basic = |credentials: &String| format!("Basic {}", BASE64_STANDARD.encode(credentials)).try_into().ok();
        let has_header = request.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        if request.credentials.is_some() || !request.use_netrc || has_header {
            return Ok((request.credentials.as_ref().and_then(basic), request.force_basic_auth));
        }
        let file = match self.origin.read_file(environment.get("NETRC").map_or("~/.netrc", String::as_str)).await {
            Err(error) if error.kind == ErrorKind::Unreachable => return Err(error),
            file => file.unwrap_or_default(),
        };
        let credentials = netrc::find_credentials(&String::from_utf8_lossy(&file), url.host().unwrap_or_default());
        Ok((credentials.as_ref().and_then(basic), true))
    }

    fn proxy(&self, url: &Uri, environment: &Environment) -> Result<Option<Intercept>> {
        let variable = |name: &str| {
            let value = environment.get(name).or_else(|| environment.get(&name.to_uppercase()));
            value.cloned().unwrap_or_default()
        };
        let name = if url.scheme_str() == Some("https") { "https_proxy" } else { "http_proxy" };
        let address = variable(name);
        // The matcher's `*` does not cover IP addresses.
        let no_proxy = variable("no_proxy");
        let uses_proxy = self.options.use_proxy && no_proxy.trim() != "*";
        let through = |address: &str| Matcher::builder().all(address).no(&no_proxy).build_lossy().intercept(url);
        // The matcher passes over an address that it cannot read, so a valid one is used to ask whether a proxy applies.
        if !uses_proxy || address.trim().is_empty() || through("http://localhost").is_none() {
            return Ok(None);
        }
        match through(address.trim()) {
            // The address is not shown, because it may hold a password.
            None => {
                Err(Error::new(format!("`{name}` is not the URL of a proxy")).hint("write it as `http://HOST:PORT`"))
            }
            Some(proxy) if proxy.uri().scheme_str() != Some("http") => {
                Err(Error::of_kind(ErrorKind::Unsupported, "runbook supports only an `http://` proxy here"))
            }
            proxy => Ok(proxy),
        }
    }

    /// Opens a connection, through a proxy if one applies, and sends one request on it.
    async fn send_once(
        &self,
        method: &Method,
        url: &Uri,
        mut headers: HeaderMap,
        body: Option<&[u8]>,
        environment: &Environment,
    ) -> Result<RawResponse> {
        let proxy = self.proxy(url, environment)?;
        let timeout = self.options.timeout;
        let is_secure = url.scheme_str() == Some("https");
        let set_up_tls = || tls::client_config(&self.options.tls, self.origin);
        let tls = if is_secure { Some(self.tls.get_or_try_init(set_up_tls).await?.clone()) } else { None };
        let mut socket =
            with_timeout(timeout, self.origin.open_connection(proxy.as_ref().map_or(url, Intercept::uri))).await?;
        let mut target = url.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
        match proxy {
            Some(proxy) if is_secure => socket = with_timeout(timeout, tunnel(socket, &proxy, url)).await?,
            Some(proxy) => {
                headers
                    .extend(proxy.basic_auth().map(|credentials| (header::PROXY_AUTHORIZATION, credentials.clone())));
                target = url.clone();
            }
            None => {}
        }
        let server = url.authority().map(|authority| authority.as_str()).unwrap_or_default();
        headers.entry(header::HOST).or_insert(server.try_into().map_err(|cause| error_with_causes(&cause))?);
        if body.is_some() || matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(header::CONTENT_LENGTH, body.unwrap_or_default().len().into());
        }
        let mut message = http::Request::new(Full::new(Bytes::copy_from_slice(body.unwrap_or_default())));
        *message.method_mut() = method.clone();
        *message.uri_mut() = target;
        *message.headers_mut() = headers;
        let Some(config) = tls else {
            return with_timeout(timeout, send_on_stream(socket, message)).await;
        };
        let name = url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(name).map_err(|cause| error_with_causes(&cause))?;
        let secured =
            async { TlsConnector::from(config).connect(name, socket).await.map_err(|cause| error_with_causes(&cause)) };
        with_timeout(timeout, send_on_stream(Box::new(with_timeout(timeout, secured).await?), message)).await
    }
}

/// Credentials go only to the server that the request names, or to the same host after a move from HTTP to HTTPS.
pub(crate) fn may_receive_credentials(first: &Uri, current: &Uri) -> bool {
    match (first.scheme_str(), current.scheme_str()) {
        (Some("http"), Some("https")) => first.host() == current.host(),
        (before, now) => before == now && url::host_and_port(first) == url::host_and_port(current),
    }
}

fn initial_headers(request: &HttpRequest<'_>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    for (name, value) in &request.headers {
        let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, value) = parsed.ok_or_else(|| Error::new(format!("the header `{name}` is not valid")))?;
        headers.insert(name, value);
    }
    Ok(headers)
}

/// Sends `CONNECT` to the proxy at the other end of `socket`, to open a tunnel to the server of `url`.
fn tunnel(
    socket: Box<dyn ByteStream>,
    proxy: &Intercept,
    url: &Uri,
) -> BoxFuture<'static, Result<Box<dyn ByteStream>>> {
    let mut socket = Some(TokioIo::new(socket));
    let connected =
        tower::service_fn(move |_: Uri| ready(socket.take().ok_or_else(|| Error::new("the connection is in use"))));
    let mut tunnel = Tunnel::new(proxy.uri().clone(), connected);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let refused = |cause| error_with_causes(&cause).context("the proxy refuses");
    Box::pin(tunnel.oneshot(url.clone()).map_ok(TokioIo::into_inner).map_err(refused))
}

async fn send_on_stream(stream: Box<dyn ByteStream>, message: http::Request<Full<Bytes>>) -> Result<RawResponse> {
    let handshake =
        http1::Builder::new().title_case_headers(true).max_headers(MAX_HEADERS).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(|cause| error_with_causes(&cause))?;
    let connection = AbortOnDropHandle::new(tokio::spawn(connection));
    Ok((sender.send_request(message).await.map_err(|cause| error_with_causes(&cause))?, connection))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_follow_a_redirect_only_to_the_same_server() {
        for (first, current, expected) in [
            ("https://a/x", "https://a:443/y", true),
            ("http://a/", "https://a/", true),
            ("https://a/", "http://a/", false),
            ("http://a:8080/", "http://a:8081/", false),
            ("http://a/", "https://b/", false),
        ] {
            let [first, current] = [first, current].map(|url| url.parse().unwrap());
            assert_eq!(may_receive_credentials(&first, &current), expected, "{first} to {current}");
        }
    }
}
