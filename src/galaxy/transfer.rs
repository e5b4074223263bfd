//! Requests to Galaxy servers and downloads: credentials, redirects, retries and the limit on size.

use std::io::{self, Write};
use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::Value as Json;
use tempfile::{NamedTempFile, TempPath};

use super::servers::Server;
use crate::controller::Controller;
use crate::controller::archive::MAX_SIZE;
use crate::http::{
    HttpClient, HttpClientOptions, HttpRequest, HttpResponse, RedirectPolicy, TlsOptions, may_receive_credentials, url,
};
use crate::value::{Error, Result};

const USER_AGENT: &str = concat!("runbook/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 10;
/// The public server limits the rate of requests, and its gateway fails now and then.
const PASSING_FAILURES: [u16; 5] = [429, 502, 503, 504, 520];
const RETRY_SECONDS: [u64; 4] = [1, 2, 5, 15];
const MAX_RETRY_SECONDS: u64 = 60;

#[derive(Clone, Copy)]
pub(super) struct Transport {
    /// Whether the server's certificate is checked.
    pub validates: bool,
    pub timeout: Duration,
}

impl Transport {
    /// Returns `None` if there is nothing at the URL.
    pub(super) async fn get_json(self, url: &str, server: &Server, controller: &Controller) -> Result<Option<Json>> {
        let fetch = async {
            let response = self.get(url, Some(server), controller).await?;
            if response.status == StatusCode::NOT_FOUND { Ok(None) } else { read_json(response).await.map(Some) }
        };
        fetch.await.map_err(|error: Error| error.context(format!("`{}`", shown(url))))
    }

    /// A redirect is not followed, because the form holds a secret.
    pub(super) async fn post_form(self, url: &str, form: &str, controller: &Controller) -> Result<Json> {
        let mut request = HttpRequest { method: Method::POST, body: Some(form.as_bytes()), ..request_for(url) };
        request.headers.push(("Content-Type".into(), "application/x-www-form-urlencoded".into()));
        read_json(self.send(&request, controller).await?).await
    }

    pub(super) async fn download(
        self,
        url: &str,
        server: Option<&Server>,
        controller: &Controller,
    ) -> Result<TempPath> {
        let fetch = async {
            let mut response = successful(self.get(url, server, controller).await?).await?;
            let file = NamedTempFile::with_prefix("runbook-").map_err(|cause| Error::new(cause.to_string()))?;
            let mut sink = BoundedFile { file, size: 0 };
            response.write_body(&mut sink).await?;
            Ok(sink.file.into_temp_path())
        };
        fetch.await.map_err(|error: Error| error.context(format!("cannot download `{}`", shown(url))))
    }

    /// Follows redirects itself, so that each request carries only the credentials that belong to its own host.
    async fn get(self, first: &str, server: Option<&Server>, controller: &Controller) -> Result<HttpResponse> {
        let (first, credentials) = url::split_credentials(first);
        let mut current = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let address = url::parse(&current)?;
            let is_on = |owner: &str| url::parse(owner).is_ok_and(|owner| may_receive_credentials(&owner, &address));
            let mut request = HttpRequest { force_basic_auth: true, use_netrc: true, ..request_for(&current) };
            request.credentials = credentials.clone().filter(|_| is_on(&first));
            if let Some(server) = server.filter(|server| is_on(&server.url)) {
                request
                    .headers
                    .extend(server.authorization(controller).await?.map(|value| ("Authorization".into(), value)));
            }
            let response = self.send(&request, controller).await?;
            let location = response.header("location").filter(|_| response.status.is_redirection());
            match location.and_then(|location| url::join(&current, &location)) {
                Some(next) => current = url::split_credentials(&next).0,
                None => return Ok(response),
            }
        }
        Err(Error::new(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    async fn send(self, request: &HttpRequest<'_>, controller: &Controller) -> Result<HttpResponse> {
        let tls = TlsOptions { validates: self.validates, ca: None, certificate: None, key: None };
        let client = HttpClient::new(controller, HttpClientOptions { tls, use_proxy: true, timeout: self.timeout });
        for seconds in RETRY_SECONDS {
            let response = client.send(request).await?;
            if !PASSING_FAILURES.contains(&response.status.as_u16()) {
                return Ok(response);
            }
            let asked = response.header("retry-after").and_then(|seconds| seconds.parse().ok());
            tokio::time::sleep(Duration::from_secs(asked.unwrap_or(seconds).min(MAX_RETRY_SECONDS))).await;
        }
        client.send(request).await
    }
}

fn request_for(url: &str) -> HttpRequest<'static> {
    let headers = [("User-Agent", USER_AGENT), ("Accept", "application/json, */*")];
    let headers = headers.map(|(name, value)| (name.into(), value.into())).into();
    HttpRequest { url: url.into(), headers, redirects: RedirectPolicy::None, ..HttpRequest::default() }
}

async fn read_json(response: HttpResponse) -> Result<Json> {
    let body = successful(response).await?.bytes().await?;
    serde_json::from_slice(&body).map_err(|_| Error::new("the reply is not JSON"))
}

/// Turns any other status than a success into an error, with the server's explanation.
async fn successful(mut response: HttpResponse) -> Result<HttpResponse> {
    const EXPLANATIONS: [&str; 5] =
        ["/errors/0/detail", "/errors/0/title", "/detail", "/message", "/error_description"];
    if response.status.is_success() {
        return Ok(response);
    }
    let reply: Json = serde_json::from_slice(&response.bytes().await.unwrap_or_default()).unwrap_or_default();
    let explanation = EXPLANATIONS.iter().find_map(|pointer| reply.pointer(pointer)?.as_str());
    let error = Error::new(response.message() + &explanation.map(|text| format!(": {text}")).unwrap_or_default());
    Err(match response.status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => error.hint(format!(
            "`{}` wants other credentials; a server's token goes only to the host of its `url`",
            shown(&response.url)
        )),
        _ => error,
    })
}

struct BoundedFile {
    file: NamedTempFile,
    size: u64,
}

impl Write for BoundedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.size += written as u64;
        if self.size > MAX_SIZE {
            return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_SIZE >> 20)));
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// A URL without its credentials and its query, either of which may hold a token.
pub(super) fn shown(url: &str) -> String {
    url::without_query(&url::split_credentials(url).0).into()
}

/// Keeps the credentials in a URL out of all output, such as the line of a requirements file that an error quotes.
pub(super) fn hide_credentials(url: &str, controller: &Controller) {
    let Some((scheme, rest)) = url.split_once("://") else { return };
    let userinfo = rest.split('/').next().and_then(|authority| authority.rsplit_once('@'));
    // Without a password, the user of an HTTP URL is a token, and that of an SSH URL is only a user.
    if let Some((userinfo, _)) = userinfo.filter(|(userinfo, _)| userinfo.contains(':') || scheme.contains("http")) {
        controller.secrets.add(&format!("{userinfo}@"));
        controller.secrets.add(userinfo.split_once(':').map_or(userinfo, |(_, password)| password));
    }
    if let Some((_, query)) = rest.split_once('?') {
        controller.secrets.add(query);
    }
}
