//! Builds the HTTP stack under kube's client. kube's default stack cannot turn Nagle's algorithm off, and takes its
//! proxy from the environment of the process.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{HeaderMap, HeaderValue, USER_AGENT};
use http::{HeaderName, Uri};
use hyper::rt::{Read, Write};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ConfigExt};
use kube::config::AuthInfo;
use kube::{Client, Config};
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::ClusterAccess;
use super::errors::describe_causes;
use crate::value::{Error, Result};

/// Covers the TCP connection, the proxy handshake and the TLS handshake together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Builds a client, which connects when it is first used. `user` must hold credentials that are ready to send.
pub(super) fn build_client(access: &ClusterAccess, user: AuthInfo) -> Result<Client> {
    let config = client_config(access, user)?;
    if let Some(host) = &access.remote_host {
        return with_optional_proxy(host.clone(), access, config);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    with_optional_proxy(tcp, access, config)
}

/// Builds a client that connects through the proxy, if one applies to this server, and otherwise directly.
fn with_optional_proxy<C>(tcp: C, access: &ClusterAccess, config: Config) -> Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: std::error::Error + Send + Sync + 'static,
{
    let Some(url) = &access.cluster.proxy_url else { return with_connector(tcp, &config) };
    if Matcher::builder().all(url).build_lossy().intercept(&config.cluster_url).is_none() {
        return Err(Error::new("the proxy's address is not an `http`, `https` or `socks5` URL"));
    }
    let Some(proxy) = Matcher::builder().all(url).no(&access.no_proxy).build_lossy().intercept(&config.cluster_url)
    else {
        return with_connector(tcp, &config);
    };
    let address = proxy.uri().clone();
    if matches!(address.scheme_str(), Some("socks5" | "socks5h")) {
        let socks = SocksV5::new(address, tcp);
        return match proxy.raw_auth() {
            Some((name, password)) => with_connector(socks.with_auth(name.into(), password.into()), &config),
            None => with_connector(socks, &config),
        };
    }
    let mut headers = HeaderMap::new();
    headers.extend(proxy.basic_auth().map(|credentials| (http::header::PROXY_AUTHORIZATION, credentials.clone())));
    for (name, value) in &access.proxy_headers {
        let value = value.parse().map_err(|_| Error::new(format!("the proxy header `{name}` is not valid")))?;
        headers.insert(HeaderName::from_static(name), value);
    }
    if address.scheme_str() == Some("https") {
        let tls = Config::new(address.clone()).rustls_https_connector_with_connector(tcp).map_err(setup_error)?;
        return with_connector(Tunnel::new(address, tls).with_headers(headers), &config);
    }
    with_connector(Tunnel::new(address, tcp).with_headers(headers), &config)
}

fn client_config(access: &ClusterAccess, user: AuthInfo) -> Result<Config> {
    let is_web_address = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
    let url = access.server.parse().ok().filter(is_web_address);
    let mut config = Config::new(url.ok_or_else(|| Error::new("its address is not an `https` or `http` URL"))?);
    let cluster = &access.cluster;
    config.auth_info = user;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name.clone();
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("runbook/", env!("CARGO_PKG_VERSION")))));
    if config.accept_invalid_certs || access.server.starts_with("http://") {
        // Nothing is verified, so the system's certificates need not be loaded.
        config.root_cert = Some(Vec::new());
    } else if let Some(data) = &cluster.certificate_authority_data {
        config.root_cert = Some(parse_certificates(data).ok_or_else(|| Error::new("its CA is not a PEM certificate"))?);
    }
    Ok(config)
}

fn parse_certificates(base64: &str) -> Option<Vec<Vec<u8>>> {
    let blocks = pem::parse_many(BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()).ok()?).ok()?;
    let found = blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE").map(pem::Pem::into_contents);
    Some(found.collect::<Vec<_>>()).filter(|found| !found.is_empty())
}

fn with_connector<C>(connector: C, config: &Config) -> Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut tls = TimeoutConnector::new(config.rustls_https_connector_with_connector(connector).map_err(setup_error)?);
    tls.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer().map_err(setup_error)?)
        .layer(config.extra_headers_layer().map_err(setup_error)?)
        .map_err(BoxError::from)
        .service(hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build::<_, Body>(tls));
    Ok(Client::new(service, "default"))
}

fn setup_error(cause: kube::Error) -> Error {
    Error::new(describe_causes(&cause))
}
