//! An HTTP request as plain data, and the options from which `uri` and `get_url` build it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::contract::{Args, Context, Param, ParamKind};
use crate::http::url::{parse, split_credentials, without_query};
use crate::http::{HttpClient, HttpClientOptions, HttpResponse, RedirectPolicy, TlsOptions};
use crate::modules::host::polling::duration_option;
use crate::shell::Shell;
use crate::shell::files::{FileContent, FileNode};
use crate::value::{Error, Result};

pub(super) const REQUEST_PARAMS: &[Param] = &[
    Param::new("url", ParamKind::Text, "The address.").required(),
    Param::new("headers", ParamKind::Map, "Headers to send."),
    Param::new("unredirected_headers", ParamKind::List(&ParamKind::Text), "The headers that do not follow a redirect."),
    Param::new("http_agent", ParamKind::Text, "The `User-Agent` header.").default("ansible-httpget"),
    Param::new("url_username", ParamKind::Text, "The user for basic authentication.").aliases(&["user", "username"]),
    Param::new("url_password", ParamKind::Text, "That user's password.").aliases(&["password"]).secret(),
    Param::new("force_basic_auth", ParamKind::Bool, "Send the credentials before the server asks.").default("false"),
    Param::new("use_netrc", ParamKind::Bool, "Without credentials, use those in the host's `~/.netrc`.")
        .default("true"),
    Param::new("use_proxy", ParamKind::Bool, "Use the proxy that the host's environment names.").default("true"),
    Param::new("validate_certs", ParamKind::Bool, "Check the server's certificate.").default("true"),
    Param::new(
        "client_cert",
        ParamKind::Text,
        "A PEM file on the host with the client's certificate, and maybe its key.",
    ),
    Param::new("client_key", ParamKind::Text, "A PEM file on the host with that key."),
    Param::new("decompress", ParamKind::Bool, "Unpack a reply whose `Content-Encoding` is gzip.").default("true"),
    Param::new("force", ParamKind::Bool, "Fetch it afresh, whatever a cache or `dest` holds.").default("false"),
    Param::new(
        "ciphers",
        ParamKind::List(&ParamKind::Text),
        "runbook offers the ciphers of TLS 1.2 and 1.3 that are safe",
    )
    .unsupported(),
    Param::new("use_gssapi", ParamKind::Bool, "runbook has no Kerberos").default("false").unsupported(),
];

/// The headers whose values only say who sends the request.
const CREDENTIAL_HEADERS: &[&str] = &["authorization", "proxy-authorization", "cookie"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RequestSpec {
    pub method: String,
    /// The URL, without credentials.
    pub url: String,
    /// If two headers have the same name, the later one is sent.
    pub headers: Vec<(String, String)>,
    pub body: Option<FileContent>,
    pub unredirected: Vec<String>,
    /// The value of the `follow_redirects` option.
    pub redirects: String,
    /// The credentials for basic authentication, as `user:password`.
    #[serde(rename = "login")]
    pub credentials: Option<String>,
    #[serde(rename = "sends_login_unasked")]
    pub force_basic_auth: bool,
    pub uses_netrc: bool,
    pub uses_proxy: bool,
    pub decompresses: bool,
    pub tls: TlsOptions,
    /// The time limit for each step of the request, not for the whole request.
    pub timeout: Duration,
}

impl RequestSpec {
    pub(super) fn new(args: &Args, context: &Context, url: &str) -> Result<Self> {
        let text = |name| args.text(name).filter(|value| !value.is_empty()).map(str::to_owned);
        let (url, url_credentials) = split_credentials(url.trim());
        if let Some((_, password)) = url_credentials.as_ref().and_then(|credentials| credentials.split_once(':')) {
            context.controller().secrets.add(password);
        }
        parse(&url).map_err(|error| error.at(args.location("url")))?;
        let option_credentials =
            text("url_username").map(|user| format!("{user}:{}", args.required_text("url_password")));
        let mut headers = vec![("User-Agent".into(), args.required_text("http_agent").into())];
        headers.extend(args.flag("force").then(|| ("Cache-Control".into(), "no-cache".into())));
        let given = args.map("headers").into_iter().flatten();
        headers.extend(given.map(|(name, value)| (name.to_string(), value.to_string())));
        Ok(Self {
            method: args.text("method").unwrap_or("GET").to_uppercase(),
            url,
            headers,
            body: None,
            unredirected: args.texts("unredirected_headers"),
            redirects: args.text("follow_redirects").unwrap_or("urllib2").into(),
            credentials: option_credentials.or(url_credentials),
            force_basic_auth: args.flag("force_basic_auth"),
            uses_netrc: args.flag("use_netrc"),
            uses_proxy: args.flag("use_proxy"),
            decompresses: args.flag("decompress"),
            tls: TlsOptions {
                validates: args.flag("validate_certs"),
                ca: text("ca_path"),
                certificate: text("client_cert"),
                key: text("client_key"),
            },
            timeout: duration_option(args, "timeout"),
        })
    }

    pub(super) fn only_reads(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD" | "OPTIONS")
    }

    /// What a saved plan binds about the request. That is all but the credentials, which may differ in the run.
    pub(super) fn description(&self) -> Json {
        let mut bound = Self { body: None, credentials: None, ..self.clone() };
        bound.headers.retain(|(name, _)| !CREDENTIAL_HEADERS.contains(&name.to_lowercase().as_str()));
        json!({"request": bound, "body": self.body.as_ref().map(|body| &body.sha1)})
    }

    /// Sends the request from the shell's host.
    pub(super) async fn send(&self, shell: &Shell) -> Result<HttpResponse> {
        let options = HttpClientOptions { tls: self.tls.clone(), use_proxy: self.uses_proxy, timeout: self.timeout };
        let request = crate::http::HttpRequest {
            method: self.method.parse().map_err(|_| Error::new("`method` must be a single word"))?,
            url: self.url.clone(),
            headers: self.headers.clone(),
            body: self.body.as_ref().and_then(FileContent::bytes),
            redirects: RedirectPolicy::from_option(&self.redirects),
            unredirected_headers: self.unredirected.clone(),
            credentials: self.credentials.clone(),
            force_basic_auth: self.force_basic_auth,
            use_netrc: self.uses_netrc,
            decompress: self.decompresses,
        };
        HttpClient::new(shell, options).send(&request).await
    }

    /// Adds `If-Modified-Since`, so that the server can answer 304 if it has nothing newer than the file.
    pub(super) fn set_if_modified_since(&mut self, file: &FileNode) {
        let time = jiff::Timestamp::from_second(file.modified.seconds).ok();
        let date =
            time.and_then(|time| jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&time).ok());
        self.headers.splice(0..0, date.map(|date| ("If-Modified-Since".into(), date)));
    }

    /// The method and the URL, without the query, which may be secret.
    pub(super) fn subject_name(&self) -> String {
        format!("{} {}", self.method, without_query(&self.url))
    }
}

/// The message for a request that got no response. Playbooks look for Python's words in it.
pub(super) fn failure_message(error: &Error) -> String {
    format!("Request failed: <urlopen error {error}>")
}
