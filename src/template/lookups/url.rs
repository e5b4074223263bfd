//! The `url` lookup.

use std::time::Duration;

use super::{Lookup, PluginCall};
use crate::http::url::{split_credentials, without_query};
use crate::http::{HttpClient, HttpClientOptions, HttpRequest, RedirectPolicy, TlsOptions};
use crate::template::filters::input;
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[Lookup::new(&["ansible.builtin.url"], OPTIONS, url)];

const OPTIONS: &[&str] = &[
    "split_lines",
    "headers",
    "username",
    "password",
    "force_basic_auth",
    "force",
    "http_agent",
    "timeout",
    "follow_redirects",
    "use_proxy",
    "validate_certs",
    "ca_path",
];

const MAX_BODY_SIZE: usize = 64 << 20;

fn url(call: &PluginCall) -> Result<Vec<Value>> {
    let client = build_client(call)?;
    let mut results = Vec::new();
    for term in &call.varargs {
        let url = input::text(term)?;
        // The URL's credentials and its query may be secret, so errors show neither.
        let redacted = without_query(url).rsplit('@').next().unwrap_or_default();
        let body = fetch(&client, url, call).map_err(|error| error.context(format!("cannot get `{redacted}`")))?;
        match Value::from_bytes(body) {
            Value::Text(text) if call.bool_option("split_lines", true)? => {
                results.extend(text.lines().map(Value::from));
            }
            whole => results.push(whole),
        }
    }
    Ok(results)
}

/// A client with the lookup's `ca_path`, `validate_certs`, `use_proxy` and `timeout`.
pub(super) fn build_client<'a>(call: &'a PluginCall) -> Result<HttpClient<'a>> {
    let seconds = call.get("timeout").map_or(Some(10.0), Value::to_number).filter(|seconds| *seconds <= 1e9);
    let timeout = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let options = HttpClientOptions {
        tls: TlsOptions {
            validates: call.bool_option("validate_certs", true)?,
            ca: call.text("ca_path")?.map(String::from),
            certificate: None,
            key: None,
        },
        use_proxy: call.bool_option("use_proxy", true)?,
        timeout: timeout.ok_or_else(|| Error::new("`timeout` must be a number of seconds"))?,
    };
    Ok(HttpClient::new(&**call.scope.controller(), options))
}

/// A `GET` request with the headers that Ansible's lookups send.
fn get_request(url: &str, call: &PluginCall) -> Result<HttpRequest<'static>> {
    Ok(HttpRequest {
        url: url.into(),
        headers: vec![
            ("User-Agent".into(), call.text_or("http_agent", "ansible-httpget")?.into()),
            ("Accept".into(), "*/*".into()),
        ],
        ..HttpRequest::default()
    })
}

fn fetch(client: &HttpClient, url: &str, call: &PluginCall) -> Result<Vec<u8>> {
    let (url, credentials_in_url) = split_credentials(url);
    let password = call.get("password").map(Value::to_string).unwrap_or_default();
    let mut credentials = call.get("username").map(|user| format!("{user}:{password}"));
    let redirects = call.choice("follow_redirects", &["urllib2", "all", "safe", "yes", "none", "no"])?;
    let mut request = HttpRequest {
        redirects: RedirectPolicy::from_option(redirects),
        credentials: credentials_in_url,
        force_basic_auth: true,
        ..get_request(&url, call)?
    };
    let headers = call.get("headers").map(input::mapping).transpose()?.into_iter().flatten();
    request.headers.extend(headers.map(|(name, value)| (name.to_string(), value.to_string())));
    if call.bool_option("force", false)? {
        request.headers.push(("Cache-Control".into(), "no-cache".into()));
    }
    if call.bool_option("force_basic_auth", false)? && credentials.is_some() {
        request.credentials = credentials.take();
    }
    let mut response = client.fetch_blocking(&request, MAX_BODY_SIZE)?;
    // Unlike `uri`, the lookup also answers a 401 that has no `WWW-Authenticate` header.
    if response.status() == http::StatusCode::UNAUTHORIZED && credentials.is_some() {
        response = client.fetch_blocking(&HttpRequest { credentials, ..request }, MAX_BODY_SIZE)?;
    }
    if !response.status().is_success() {
        return Err(Error::new(format!("the server answered {}", response.status())));
    }
    Ok(response.into_body())
}
