//! An HTTP response, and the ways to read its body.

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
const MAX_BODY_SIZE: usize = 256 << 20;

/// A response whose body has not been read yet.
pub(crate) struct HttpResponse {
    /// The final URL, after any redirects.
    pub url: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub cookies: IndexMap<String, String>,
    reason: String,
    body: Incoming,
    needs_decompression: bool,
    timeout: Duration,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

impl HttpResponse {
    pub(super) fn new(
        url: String,
        cookies: IndexMap<String, String>,
        response: http::Response<Incoming>,
        connection: AbortOnDropHandle<hyper::Result<()>>,
        decompress: bool,
        timeout: Duration,
    ) -> Self {
        let (head, body) = response.into_parts();
        let own_reason = head.extensions.get::<ReasonPhrase>().map(|phrase| String::from_utf8_lossy(phrase.as_bytes()));
        let is_gzip = head
            .headers
            .get("content-encoding")
            .is_some_and(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"gzip"));
        Self {
            url,
            status: head.status,
            reason: own_reason.as_deref().or(head.status.canonical_reason()).unwrap_or_default().into(),
            headers: head.headers,
            cookies,
            needs_decompression: is_gzip && decompress && !body.is_end_stream(),
            body,
            timeout,
            _connection: connection,
        }
    }

    /// The values of all headers with this name, joined by commas.
    pub(crate) fn header(&self, name: &str) -> Option<String> {
        let mut all =
            self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).peekable();
        all.peek().is_some().then(|| all.join(", "))
    }

    /// A parameter of a header, such as the `charset` of `content-type`.
    pub(crate) fn header_parameter(&self, header: &str, name: &str) -> Option<String> {
        let value = self.header(header)?;
        let mut parameters = value.split(';').filter_map(|part| part.split_once('='));
        let (_, found) = parameters.find(|(known, _)| known.trim().eq_ignore_ascii_case(name))?;
        Some(found.trim().trim_matches('"').into())
    }

    /// The status in the words of the `msg` field of a task's result.
    pub(crate) fn message(&self) -> String {
        if self.status.is_success() {
            format!("OK ({} bytes)", self.header("content-length").as_deref().unwrap_or("unknown"))
        } else {
            format!("HTTP Error {}: {}", self.status.as_u16(), self.reason)
        }
    }

    /// The name under which to save the body in a directory. It is a single path component, so that a server cannot
    /// make runbook write outside that directory.
    pub(crate) fn file_name(&self) -> String {
        let offered = self.header_parameter("content-disposition", "filename");
        let offered = offered.as_deref().and_then(|path| path.rsplit('/').next());
        offered.filter(|name| !matches!(*name, "" | "." | "..")).unwrap_or(url::file_name(&self.url)).into()
    }

    pub(crate) async fn bytes(&mut self) -> Result<Vec<u8>> {
        self.bytes_up_to(MAX_BODY_SIZE).await
    }

    pub(super) async fn bytes_up_to(&mut self, limit: usize) -> Result<Vec<u8>> {
        let mut buffer = BoundedBuffer { bytes: Vec::new(), limit };
        self.write_body(&mut buffer).await?;
        Ok(buffer.bytes)
    }

    /// Stores the body in a private temporary file.
    pub(crate) async fn save_to_temporary_file(&mut self) -> Result<TempPath> {
        let mut file = NamedTempFile::with_prefix("runbook-").map_err(|cause| error_with_causes(&cause))?;
        self.write_body(&mut file).await?;
        Ok(file.into_temp_path())
    }

    pub(crate) async fn write_body(&mut self, sink: &mut (dyn Write + Send)) -> Result<()> {
        if !self.needs_decompression {
            return self.write_raw_body(sink).await;
        }
        let mut unpacker = MultiGzDecoder::new(sink);
        self.write_raw_body(&mut unpacker).await?;
        unpacker.try_finish().map_err(|cause| error_with_causes(&cause))
    }

    async fn write_raw_body(&mut self, sink: &mut (dyn Write + Send)) -> Result<()> {
        let timeout = self.timeout;
        loop {
            let next = async {
                match self.body.frame().await.transpose() {
                    // If the body has no stated length, many servers end it by closing the socket without TLS's
                    // `close_notify`.
                    Err(cause) if is_unexpected_eof(&cause) && self.has_unknown_length() => Ok(None),
                    frame => frame.map_err(|cause| error_with_causes(&cause)),
                }
            };
            let Some(frame) = with_timeout(timeout, next).await? else { return Ok(()) };
            sink.write_all(frame.data_ref().map_or(&[], |data| data)).map_err(|cause| error_with_causes(&cause))?;
        }
    }

    fn has_unknown_length(&self) -> bool {
        !self.headers.contains_key("content-length") && !self.headers.contains_key("transfer-encoding")
    }
}

/// A buffer that refuses a write that would take it over `limit` bytes.
struct BoundedBuffer {
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(io::Error::other(format!("the reply is over {} MiB; use `get_url`", self.limit >> 20)));
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Formats cookies as the value of a `Cookie` header.
pub(crate) fn cookie_header(cookies: &IndexMap<String, String>) -> String {
    cookies.iter().map(|(name, value)| format!("{name}={value}")).join("; ")
}

fn is_unexpected_eof(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
}

/// Converts a library's error to an [`Error`] whose message lists the whole chain of causes.
pub(super) fn error_with_causes(error: &(dyn StdError + 'static)) -> Error {
    Error::new(std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).dedup().join(": "))
}

pub(super) async fn with_timeout<T>(timeout: Duration, step: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(timeout, step)
        .await
        .unwrap_or_else(|_| Err(Error::new(format!("timed out after {timeout:?}"))))
}
