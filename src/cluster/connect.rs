//! The HTTP stack. kube's own cannot turn Nagle's algorithm off, and takes its proxy from the process.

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

use super::Access;
use super::fault::causes;
use crate::value::{Error, Result};

/// For TCP, a proxy and TLS together.
const CONNECT_TIME_LIMIT: Duration = Duration::from_secs(10);

/// A client that connects when it is first used. `user` holds credentials that can be sent as they are.
pub(super) fn client(access: &Access, user: AuthInfo) -> Result<Client> {
    let config = config(access, user)?;
    if let Some(host) = &access.route {
        return by_way_of(host.clone(), access, config);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    by_way_of(tcp, access, config)
}

/// Through the proxy, if there is one for this server.
fn by_way_of<C>(tcp: C, access: &Access, config: Config) -> Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: std::error::Error + Send + Sync + 'static,
{
    let Some(url) = &access.cluster.proxy_url else { return over(tcp, &config) };
    if Matcher::builder().all(url).build().intercept(&config.cluster_url).is_none() {
        return Err(Error::new("the proxy's address is not an `http`, `https` or `socks5` URL"));
    }
    let Some(proxy) = Matcher::builder().all(url).no(&access.no_proxy).build().intercept(&config.cluster_url) else {
        return over(tcp, &config);
    };
    let address = proxy.uri().clone();
    if matches!(address.scheme_str(), Some("socks5" | "socks5h")) {
        let socks = SocksV5::new(address, tcp);
        return match proxy.raw_auth() {
            Some((name, password)) => over(socks.with_auth(name.into(), password.into()), &config),
            None => over(socks, &config),
        };
    }
    let mut headers = HeaderMap::new();
    headers.extend(proxy.basic_auth().map(|login| (http::header::PROXY_AUTHORIZATION, login.clone())));
    for (name, value) in &access.proxy_headers {
        let value = value.parse().map_err(|_| Error::new(format!("the proxy header `{name}` is not valid")))?;
        headers.insert(HeaderName::from_static(name), value);
    }
    if address.scheme_str() == Some("https") {
        let tls = Config::new(address.clone()).rustls_https_connector_with_connector(tcp).map_err(unusable)?;
        return over(Tunnel::new(address, tls).with_headers(headers), &config);
    }
    over(Tunnel::new(address, tcp).with_headers(headers), &config)
}

fn config(access: &Access, user: AuthInfo) -> Result<Config> {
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
        config.root_cert = Some(certificates(data).ok_or_else(|| Error::new("its CA is not a PEM certificate"))?);
    }
    Ok(config)
}

fn certificates(base64: &str) -> Option<Vec<Vec<u8>>> {
    let blocks = pem::parse_many(BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()).ok()?).ok()?;
    let found = blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE").map(pem::Pem::into_contents);
    Some(found.collect::<Vec<_>>()).filter(|found| !found.is_empty())
}

fn over<C>(connector: C, config: &Config) -> Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut tls = TimeoutConnector::new(config.rustls_https_connector_with_connector(connector).map_err(unusable)?);
    tls.set_connect_timeout(Some(CONNECT_TIME_LIMIT));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer().map_err(unusable)?)
        .layer(config.extra_headers_layer().map_err(unusable)?)
        .map_err(BoxError::from)
        .service(hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build::<_, Body>(tls));
    Ok(Client::new(service, "default"))
}

fn unusable(cause: kube::Error) -> Error {
    Error::new(causes(&cause))
}
