//! What holds for each answer of a registry or its token service: retries, bodies, and the form of errors.

use std::time::Duration;

use http::header::RETRY_AFTER;
use serde_json::Value as Json;

use crate::cluster::{items, text};
use crate::value::{Error, Result};

pub(super) type Response = http::Response<Vec<u8>>;

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A quota of pulls is renewed only after hours.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_COMPLAINT: usize = 300;

/// Sends again while the server says that it is busy.
pub(super) fn patiently(send: impl Fn() -> Result<Response>) -> Result<Response> {
    for attempt in 1..ATTEMPTS {
        let response = send()?;
        let asked = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let pause = asked.map_or(FIRST_PAUSE * (1 << (attempt - 1)), Duration::from_secs);
        if !matches!(response.status().as_u16(), 408 | 429 | 500 | 502..=504) || pause > LONGEST_PAUSE {
            return Ok(response);
        }
        std::thread::sleep(pause);
    }
    send()
}

/// The status, and the server's own words if it has any.
pub(super) fn complaint(response: &Response) -> String {
    let (status, report) = (response.status(), json(response).unwrap_or_default());
    let said = items(&report["errors"]).iter().map(|error| text(&error["message"])).find(|said| !said.is_empty());
    let shown = |said: &str| said.chars().filter(|it| !it.is_control()).take(LONGEST_COMPLAINT).collect::<String>();
    said.map_or(status.to_string(), |said| format!("{status}: {}", shown(said)))
}

/// The scheme, host and port, spelled in one way.
pub(super) fn origin(url: &str) -> Option<String> {
    let url: http::Uri = url.parse().ok()?;
    let scheme = url.scheme_str()?;
    let port = url.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
    Some(format!("{scheme}://{}:{port}", url.host()?.to_lowercase()))
}

pub(super) fn json(response: &Response) -> Result<Json> {
    serde_json::from_slice(response.body()).map_err(|cause| Error::new(format!("the answer is not JSON: {cause}")))
}
