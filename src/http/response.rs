//! A server's answer, whose body is still to be read.

use std::error::Error as StdError;
use std::io::{self, Write};
use std::time::Duration;

use flate2::write::MultiGzDecoder;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::ext::ReasonPhrase;
use indexmap::IndexMap;
use itertools::Itertools;
use tempfile::{NamedTempFile, TempPath};
use tokio_util::task::AbortOnDropHandle;

use super::url;
use crate::value::{Error, Result};

/// The largest body that is held in memory.
const LARGEST: usize = 256 << 20;

pub struct Response {
    /// Where the redirects ended.
    pub url: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub cookies: IndexMap<String, String>,
    reason: String,
    body: Incoming,
    is_packed: bool,
    timeout: Duration,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

impl Response {
    pub(super) fn new(
        url: String,
        cookies: IndexMap<String, String>,
        response: http::Response<Incoming>,
        connection: AbortOnDropHandle<hyper::Result<()>>,
        decompress: bool,
        timeout: Duration,
    ) -> Self {
        let (head, body) = response.into_parts();
        let own_reason = head.extensions.get::<ReasonPhrase>().map(|it| String::from_utf8_lossy(it.as_bytes()));
        let is_gzip =
            head.headers.get("content-encoding").is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"gzip"));
        Self {
            url,
            status: head.status,
            reason: own_reason.as_deref().or(head.status.canonical_reason()).unwrap_or_default().into(),
            headers: head.headers,
            cookies,
            is_packed: is_gzip && decompress && !body.is_end_stream(),
            body,
            timeout,
            _connection: connection,
        }
    }

    /// All headers of that name as one.
    pub fn header(&self, name: &str) -> Option<String> {
        let mut all = self.headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).peekable();
        all.peek().is_some().then(|| all.join(", "))
    }

    /// A parameter of a header, such as the `charset` of `content-type`.
    pub fn parameter(&self, header: &str, name: &str) -> Option<String> {
        let value = self.header(header)?;
        let mut parameters = value.split(';').filter_map(|part| part.split_once('='));
        let (_, found) = parameters.find(|(known, _)| known.trim().eq_ignore_ascii_case(name))?;
        Some(found.trim().trim_matches('"').into())
    }

    /// The `msg` of a result.
    pub fn message(&self) -> String {
        if self.status.is_success() {
            format!("OK ({} bytes)", self.header("content-length").as_deref().unwrap_or("unknown"))
        } else {
            format!("HTTP Error {}: {}", self.status.as_u16(), self.reason)
        }
    }

    /// The name for it in a folder. A server cannot lead it out of that folder.
    pub fn file_name(&self) -> String {
        let offered = self.parameter("content-disposition", "filename");
        let offered = offered.as_deref().and_then(|path| path.rsplit('/').next());
        offered.filter(|name| !matches!(*name, "" | "." | "..")).unwrap_or(url::file_name(&self.url)).into()
    }

    pub async fn bytes(&mut self) -> Result<Vec<u8>> {
        self.bytes_up_to(LARGEST).await
    }

    pub(super) async fn bytes_up_to(&mut self, limit: usize) -> Result<Vec<u8>> {
        let mut buffer = Bounded { bytes: Vec::new(), limit };
        self.save(&mut buffer).await?;
        Ok(buffer.bytes)
    }

    /// Stores the body in a private temporary file.
    pub async fn spool(&mut self) -> Result<TempPath> {
        let mut file = NamedTempFile::with_prefix("runbook-").map_err(|cause| failed(&cause))?;
        self.save(&mut file).await?;
        Ok(file.into_temp_path())
    }

    async fn save(&mut self, sink: &mut (dyn Write + Send)) -> Result<()> {
        if !self.is_packed {
            return self.pour(sink).await;
        }
        let mut unpacker = MultiGzDecoder::new(sink);
        self.pour(&mut unpacker).await?;
        unpacker.try_finish().map_err(|cause| failed(&cause))
    }

    async fn pour(&mut self, sink: &mut (dyn Write + Send)) -> Result<()> {
        let limit = self.timeout;
        loop {
            let next = async {
                match self.body.frame().await.transpose() {
                    // Many servers end a body of no stated length by closing, without TLS's `close_notify`.
                    Err(cause) if is_unexpected_eof(&cause) && self.runs_until_close() => Ok(None),
                    frame => frame.map_err(|cause| failed(&cause)),
                }
            };
            let Some(frame) = within(limit, next).await? else { return Ok(()) };
            sink.write_all(frame.data_ref().map_or(&[], |data| data)).map_err(|cause| failed(&cause))?;
        }
    }

    fn runs_until_close(&self) -> bool {
        !self.headers.contains_key("content-length") && !self.headers.contains_key("transfer-encoding")
    }
}

struct Bounded {
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() > self.limit {
            return Err(io::Error::other(format!("the reply is over {} MiB; use `get_url`", self.limit >> 20)));
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn cookie_line(cookies: &IndexMap<String, String>) -> String {
    cookies.iter().map(|(name, value)| format!("{name}={value}")).join("; ")
}

fn is_unexpected_eof(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
}

/// The error with all its causes.
pub(super) fn failed(error: &(dyn StdError + 'static)) -> Error {
    Error::new(std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).dedup().join(": "))
}

pub(super) async fn within<T>(limit: Duration, step: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, step).await.unwrap_or_else(|_| Err(Error::new(format!("timed out after {limit:?}"))))
}
