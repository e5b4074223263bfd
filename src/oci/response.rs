//! Helpers for the responses of a registry or its token service: retries, JSON bodies, and error messages.

use std::time::Duration;

use http::header::RETRY_AFTER;
use serde_json::Value as Json;

use crate::cluster::{items, text};
use crate::http::url::host_and_port;
use crate::http::{HttpClient, HttpRequest};
use crate::value::{Error, Result};

pub(crate) type Response = http::Response<Vec<u8>>;

const MAX_BODY_SIZE: usize = 256 << 20;
const MAX_ATTEMPTS: u32 = 5;
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(250);
/// A longer `Retry-After` is not waited for, because a quota of pulls is renewed only after hours.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
const MAX_MESSAGE_LENGTH: usize = 300;

/// Sends a request, and repeats it while the server reports a temporary failure.
pub(crate) async fn send_with_retries(client: &HttpClient<'_>, request: &HttpRequest<'_>) -> Result<Response> {
    for attempt in 1..MAX_ATTEMPTS {
        let response = client.fetch(request, MAX_BODY_SIZE).await?;
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let pause = retry_after.map_or(INITIAL_RETRY_DELAY * (1 << (attempt - 1)), Duration::from_secs);
        if !matches!(response.status().as_u16(), 408 | 429 | 500 | 502..=504) || pause > MAX_RETRY_DELAY {
            return Ok(response);
        }
        tokio::time::sleep(pause).await;
    }
    client.fetch(request, MAX_BODY_SIZE).await
}

/// The response's status, followed by the server's error message if there is one.
pub(crate) fn describe_failure(response: &Response) -> String {
    let status = response.status();
    let report = parse_json(response).unwrap_or_default();
    let message =
        items(&report["errors"]).iter().map(|error| text(&error["message"])).find(|message| !message.is_empty());
    let sanitize =
        |message: &str| message.chars().filter(|c| !c.is_control()).take(MAX_MESSAGE_LENGTH).collect::<String>();
    message.map_or(status.to_string(), |message| format!("{status}: {}", sanitize(message)))
}

/// The scheme, host and port of a URL, in a normalized form.
pub(super) fn origin(url: &str) -> Option<String> {
    let url: http::Uri = url.parse().ok()?;
    let scheme = url.scheme_str()?;
    let (host, port) = host_and_port(&url);
    Some(format!("{scheme}://{}:{port}", host.to_lowercase()))
}

pub(super) fn parse_json(response: &Response) -> Result<Json> {
    serde_json::from_slice(response.body()).map_err(|cause| Error::new(format!("the answer is not JSON: {cause}")))
}
