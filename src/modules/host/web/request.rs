//! A request as plain data, and the options that `uri` and `get_url` make it from.

use std::time::Duration;

use percent_encoding::{percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::data::url::UNSAFE;
pub use crate::data::url::join;
use crate::data::{Error, ErrorKind, Result};
use crate::modules::host::patience::seconds;
use crate::modules::{Args, Context, Kind, Param};
use crate::shell::files::{Content, Node};

pub const OPTIONS: &[Param] = &[
    Param::new("url", Kind::Text, "The address.").required(),
    Param::new("headers", Kind::Map, "Headers to send."),
    Param::new("unredirected_headers", Kind::List(&Kind::Text), "The headers that do not follow a redirect."),
    Param::new("http_agent", Kind::Text, "The `User-Agent` header.").default("ansible-httpget"),
    Param::new("url_username", Kind::Text, "The user for basic authentication.").aliases(&["user", "username"]),
    Param::new("url_password", Kind::Text, "That user's password.").aliases(&["password"]).secret(),
    Param::new("force_basic_auth", Kind::Bool, "Send the login before the server asks for it.").default("false"),
    Param::new("use_netrc", Kind::Bool, "Without a login, use one from the host's `~/.netrc`.").default("true"),
    Param::new("use_proxy", Kind::Bool, "Use the proxy that the host's environment names.").default("true"),
    Param::new("validate_certs", Kind::Bool, "Check the server's certificate.").default("true"),
    Param::new("client_cert", Kind::Text, "A PEM file on the host with the client's certificate, and maybe its key."),
    Param::new("client_key", Kind::Text, "A PEM file on the host with that key."),
    Param::new("decompress", Kind::Bool, "Unpack a reply whose `Content-Encoding` is gzip.").default("true"),
    Param::new("force", Kind::Bool, "Fetch it afresh, whatever a cache or `dest` holds.").default("false"),
    Param::new("ciphers", Kind::List(&Kind::Text), "runbook offers the ciphers of TLS 1.2 and 1.3 that are safe")
        .refused(),
    Param::new("use_gssapi", Kind::Bool, "runbook has no Kerberos").default("false").refused(),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    /// With no login in it.
    pub url: String,
    /// Of two with the same name, the later counts.
    pub headers: Vec<(String, String)>,
    pub body: Option<Content>,
    pub unredirected: Vec<String>,
    /// As `follow_redirects`.
    pub redirects: String,
    /// `user:password`.
    pub login: Option<String>,
    pub sends_login_unasked: bool,
    pub uses_netrc: bool,
    pub uses_proxy: bool,
    pub decompresses: bool,
    pub tls: Tls,
    /// For each step, not for the whole.
    pub timeout: Duration,
}

/// The files are on the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tls {
    pub validates: bool,
    pub ca: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl Request {
    pub fn new(args: &Args, context: &Context, url: &str) -> Result<Self> {
        let text = |name| args.text(name).filter(|it| !it.is_empty()).map(str::to_owned);
        let (url, own_login) = without_login(url.trim());
        own_login.iter().filter_map(|it| it.split_once(':')).for_each(|(_, it)| context.controller().secrets.add(it));
        parse(&url).map_err(|error| error.at(args.place("url")))?;
        let login = text("url_username").map(|user| format!("{user}:{}", args.required_text("url_password")));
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
            login: login.or(own_login),
            sends_login_unasked: args.flag("force_basic_auth"),
            uses_netrc: args.flag("use_netrc"),
            uses_proxy: args.flag("use_proxy"),
            decompresses: args.flag("decompress"),
            tls: Tls {
                validates: args.flag("validate_certs"),
                ca: text("ca_path"),
                certificate: text("client_cert"),
                key: text("client_key"),
            },
            timeout: seconds(args, "timeout"),
        })
    }

    /// Lets the server answer 304 if it has nothing newer than that file.
    pub fn unless_as_old_as(&mut self, file: &Node) {
        let time = jiff::Timestamp::from_second(file.modified.seconds).ok();
        let date =
            time.and_then(|time| jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&time).ok());
        self.headers.splice(0..0, date.map(|date| ("If-Modified-Since".into(), date)));
    }

    /// Without its query, which may be secret.
    pub fn shown(&self) -> String {
        format!("{} {}", self.method, self.url.split(['?', '#']).next().unwrap_or_default())
    }
}

pub fn parse(url: &str) -> Result<http::Uri> {
    let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_lowercase()).unwrap_or_default();
    if matches!(scheme.as_str(), "ftp" | "file") {
        return Err(Error::of_kind(ErrorKind::Unsupported, format!("runbook does not support a `{scheme}` URL here")));
    }
    let parsed = utf8_percent_encode(url, UNSAFE).to_string().parse::<http::Uri>().ok();
    // What is not a port would count as the usual one.
    let has_sound_port = |url: &http::Uri| url.port().is_some() || url.authority().map(|it| it.as_str()) == url.host();
    let parsed = parsed.filter(|url| matches!(scheme.as_str(), "http" | "https") && has_sound_port(url));
    parsed.ok_or_else(|| Error::new("the address is not a valid `http` or `https` URL"))
}

/// The last part of the URL's path.
pub fn file_name(url: &str) -> &str {
    let path = url.split(['?', '#']).next().unwrap_or_default().splitn(4, '/').nth(3).unwrap_or_default();
    path.rsplit('/').next().filter(|name| !matches!(*name, "" | "." | "..")).unwrap_or("index.html")
}

/// The URL, and the `user:password` that was in it.
pub fn without_login(url: &str) -> (String, Option<String>) {
    let split = url.split_once("://").and_then(|(scheme, rest)| {
        let (login, rest) = rest.split_at(rest[..rest.find(['/', '?', '#']).unwrap_or(rest.len())].rfind('@')?);
        let login = percent_decode_str(login).decode_utf8_lossy() + if login.contains(':') { "" } else { ":" };
        Some((format!("{scheme}://{}", &rest[1..]), Some(login.into_owned())))
    });
    split.unwrap_or_else(|| (url.into(), None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_taken_apart_and_joined() {
        assert_eq!(without_login("https://me:p%40@ss@a/b@c"), ("https://a/b@c".into(), Some("me:p@@ss".into())));
        assert_eq!(join("http://a/b/c?x[]=1#f", "../d e").unwrap(), "http://a/d%20e");
        assert_eq!(
            ["http://a", "http://a/b/..", "http://a/b/c.tgz?d/e"].map(file_name),
            ["index.html", "index.html", "c.tgz"]
        );
        for wrong in ["", "a/b", "http://", "http://a:99999/", "gopher://a"] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
