//! Sends requests to the API server, with timeouts, a limited number of retries, and renewal of credentials.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WARNING};
use http::{HeaderMap, Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

use super::address::percent_encode;
use super::errors::{NO_RESPONSE, describe_causes, is_broken_connection, is_refused_connection};
use super::outage::OutageTracker;
use super::writer::WritePermit;
use super::{ClusterAccess, Json, connect, credentials, text};
use crate::http::url::without_query;
use crate::value::{Error, Result};

pub(super) const MAX_ATTEMPTS: u32 = 5;
const INITIAL_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// Credentials are renewed this long before they expire.
pub(super) const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_secs(10);

/// Whether a write is a dry run or real. A real write needs a [`WritePermit`], which only a `ClusterWriter` has.
#[derive(Clone, Copy)]
pub(super) enum WriteMode {
    DryRun,
    Commit(WritePermit),
}

/// A request to the API server. Unless it is marked [`ApiRequest::non_idempotent`], it can be sent twice without harm,
/// because it is a read or it writes a final state.
pub(super) struct ApiRequest {
    method: Method,
    target: String,
    body: Option<(&'static str, Bytes)>,
    is_idempotent: bool,
    is_real_write: bool,
    user: Option<String>,
}

impl ApiRequest {
    pub(super) fn get(path: String) -> Self {
        Self { method: Method::GET, target: path, body: None, is_idempotent: true, is_real_write: false, user: None }
    }

    pub(super) fn write(
        mode: WriteMode,
        method: Method,
        path: String,
        content_type: &'static str,
        body: &Json,
    ) -> Self {
        let request = Self { method, body: Some((content_type, body.to_string().into())), ..Self::get(path) };
        match mode {
            WriteMode::DryRun => request.with_query("dryRun", "All"),
            WriteMode::Commit(_) => Self { is_real_write: true, ..request },
        }
    }

    /// Marks the request so that it is not retried if the server may have carried it out.
    pub(super) fn non_idempotent(self) -> Self {
        Self { is_idempotent: false, ..self }
    }

    pub(super) fn impersonating(self, user: Option<String>) -> Self {
        Self { user, ..self }
    }

    /// Adds a query parameter, unless its value is empty.
    pub(super) fn with_query(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            let joint = if self.target.contains('?') { '&' } else { '?' };
            self.target += &format!("{joint}{name}={}", percent_encode(value));
        }
        self
    }

    /// Adds to the error of a real write that got no response that the change may have been made.
    fn note_unknown_outcome(&self, mut error: Error) -> Error {
        error.message += if self.is_real_write { "; the change may have been made" } else { "" };
        error
    }

    fn build(&self) -> Result<http::Request<Body>> {
        let request = http::Request::builder().method(&self.method).uri(&self.target);
        let request = self.user.iter().fold(request, |request, user| request.header("Impersonate-User", user));
        let built = match &self.body {
            Some((content_type, body)) => request.header(CONTENT_TYPE, *content_type).body(body.clone().into()),
            None => request.body(Body::empty()),
        };
        built.map_err(|cause| Error::new(format!("cannot build the request: {cause}")))
    }
}

pub(super) struct ApiResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The request was retried, and the server may have carried out an earlier attempt.
    pub may_be_duplicate: bool,
    /// Set if a create became an update: the object that already existed, or null if it could not be read.
    pub existing: Option<Json>,
}

impl ApiResponse {
    /// The JSON body of a successful response. Any other response is an error.
    pub(super) fn json(&self) -> Result<Json> {
        if !self.status.is_success() {
            return Err(self.to_error());
        }
        let json = serde_json::from_slice(&self.body).ok().filter(Json::is_object);
        json.ok_or_else(|| Error::new(format!("the answer is not from a Kubernetes API: {}", self.excerpt())))
    }

    pub(super) fn to_error(&self) -> Error {
        let phrase = self.status.canonical_reason().unwrap_or_default();
        let code = self.status.as_u16();
        let message = self.status_object()["message"].as_str().map_or_else(|| self.excerpt(), str::to_owned);
        let error = Error::new(format!("{message} ({code} {phrase})")).field("status", code).field("reason", phrase);
        match self.status {
            StatusCode::UNAUTHORIZED => {
                error.hint("the cluster does not accept the credentials; they may have expired")
            }
            _ => error,
        }
    }

    /// The `Status` object that explains a failure, or null.
    pub(super) fn status_object(&self) -> Json {
        let failure = (!self.status.is_success()).then(|| serde_json::from_slice::<Json>(&self.body).ok());
        failure.flatten().filter(|json| json["kind"] == "Status").unwrap_or_default()
    }

    /// Whether the API itself says that there is no such object. A 404 from a proxy, or for a whole kind, does not
    /// count.
    pub(super) fn is_missing_object(&self) -> bool {
        let status_object = self.status_object();
        status_object["reason"] == "NotFound" && !text(&status_object["details"]["name"]).is_empty()
    }

    /// The texts of the response's `Warning: 299 - "text"` headers.
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let quoted = self.headers.get_all(WARNING).iter().filter_map(|value| value.as_bytes().strip_prefix(b"299 - "));
        quoted.filter_map(|quoted| serde_json::from_slice(quoted).ok())
    }

    fn excerpt(&self) -> String {
        let body = String::from_utf8_lossy(&self.body);
        let start: String = body.split_whitespace().flat_map(|word| word.chars().chain([' '])).take(160).collect();
        if start.is_empty() { "an empty answer".into() } else { format!("`{}`", start.trim_end()) }
    }

    fn retry_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?))
    }
}

/// The connection to one API server, through which every request passes.
pub(super) struct ApiTransport {
    access: ClusterAccess,
    /// The current client, and the time at which its credentials expire.
    session: Mutex<Option<(kube::Client, Option<Timestamp>)>>,
    request_slots: Semaphore,
    outages: OutageTracker,
}

impl ApiTransport {
    pub(super) fn new(access: ClusterAccess) -> Self {
        let request_slots = Semaphore::new(access.requests_at_once);
        Self { access, session: Mutex::default(), request_slots, outages: OutageTracker::default() }
    }

    pub(super) fn server(&self) -> &str {
        &self.access.server
    }

    /// Sends a request, with retries, and returns the server's final response whatever its status. An error means that
    /// there was no response.
    pub(super) async fn send(&self, request: &ApiRequest) -> Result<ApiResponse> {
        let _slot = self.request_slots.acquire().await;
        let (started, outages) = (Instant::now(), self.outages.count());
        let (mut attempt, mut repeated, mut has_waited) = (0, false, false);
        loop {
            attempt += 1;
            let response = self.send_once(request, repeated).await?;
            let (status, retry_after) =
                response.as_ref().map_or((0, None), |reply| (reply.status.as_u16(), reply.retry_after()));
            let is_refused = response.as_ref().is_err_and(is_refused_connection);
            let may_have_run = !is_refused && response.as_ref().is_err_and(is_broken_connection);
            let may_have_run = may_have_run || matches!(status, 500 | 502..=504);
            let has_stale_credentials = status == 401 && attempt == 1 && self.access.user.exec.is_some();
            let is_retryable =
                is_refused || has_stale_credentials || status == 429 || (may_have_run && request.is_idempotent);
            // A server that is starting responds to every request with 403.
            let is_starting = status == 403 && repeated;
            repeated |= may_have_run;
            let unanswered = |cause| match self.unreachable_error(&cause) {
                error if repeated => request.note_unknown_outcome(error),
                error => error,
            };
            if !is_retryable && !is_starting {
                return response.map_err(unanswered);
            }
            if has_stale_credentials {
                *self.session.lock().await = None;
            }
            // An eviction that a disruption budget forbids is also a 429, but has no `Retry-After`.
            let is_throttled = status == 429 && retry_after.is_some() && started.elapsed() < self.access.time_limit;
            let may_be_restarting =
                is_refused || is_starting || (may_have_run && status != 500 && attempt >= MAX_ATTEMPTS);
            if may_be_restarting
                && !has_waited
                && self.outages.wait_for_recovery(outages, self.access.time_limit, || self.is_ready()).await
            {
                has_waited = true;
                attempt = 1;
            } else if is_retryable && (attempt < MAX_ATTEMPTS || is_throttled) {
                let min_backoff = if attempt < MAX_ATTEMPTS { Duration::ZERO } else { INITIAL_BACKOFF };
                tokio::time::sleep(retry_after.unwrap_or(backoff(attempt)).clamp(min_backoff, MAX_BACKOFF)).await;
            } else {
                return response.map_err(unanswered);
            }
        }
    }

    async fn send_once(&self, request: &ApiRequest, may_be_duplicate: bool) -> Result<kube::Result<ApiResponse>> {
        if let (Some(user), Some(other)) = (&request.user, &self.access.user.impersonate) {
            return Err(Error::new(format!("`{user}` cannot be impersonated, since the task impersonates `{other}`")));
        }
        let (client, built) = (self.client().await?, request.build()?);
        let exchange = async {
            let (method, url) = (&request.method, || format!("{}{}", self.server(), request.target));
            tracing::debug!(%method, url = url(), "sending");
            let started = Instant::now();
            let (head, body) = client.send(built).await?.into_parts();
            let body = body.collect_bytes().await?;
            tracing::debug!(%method, url = url(), status = head.status.as_u16(), elapsed = ?started.elapsed(), "answered");
            if head.status.is_success() {
                self.outages.record_response();
            }
            Ok(ApiResponse { status: head.status, headers: head.headers, body, may_be_duplicate, existing: None })
        };
        self.with_timeout(exchange).await.map_err(|error| request.note_unknown_outcome(error))
    }

    /// A server that is starting listens before it has loaded its RBAC roles, and until then it forbids even `/readyz`.
    async fn is_ready(&self) -> bool {
        let response = self.send_once(&ApiRequest::get("/readyz".into()), false).await;
        matches!(response, Ok(Ok(reply)) if !reply.status.is_server_error() && reply.status != StatusCode::FORBIDDEN)
    }

    /// Sends a request and returns the response before its body has arrived. The caller limits how long it reads the
    /// body.
    pub(super) async fn stream(&self, request: &ApiRequest) -> Result<http::Response<Body>> {
        let client = self.client().await?;
        tracing::debug!(server = self.server(), path = request.target, "opening a stream");
        self.with_timeout(client.send(request.build()?)).await?.map_err(|cause| self.unreachable_error(&cause))
    }

    /// Like [`Self::stream`], for a request that Helm has made.
    pub(super) async fn forward(&self, request: http::Request<Body>) -> Result<http::Response<Body>> {
        let client = self.client().await?;
        self.with_timeout(client.send(request)).await?.map_err(|cause| self.unreachable_error(&cause))
    }

    /// Opens a WebSocket to `target`, which is a path with a query.
    pub(super) async fn open_websocket(&self, target: &str) -> Result<kube::client::Connection> {
        let request = http::Request::get(target).body(Vec::new());
        let request = request.map_err(|cause| Error::new(format!("cannot build the request: {cause}")))?;
        let client = self.client().await?;
        // The query is not logged, because it holds the command that is to run in a pod.
        tracing::debug!(server = self.server(), path = without_query(target), "opening a WebSocket");
        self.with_timeout(client.connect(request)).await?.map_err(|cause| match cause {
            kube::Error::Api(refusal) => Error::new(&refusal.message).field("status", refusal.code),
            cause => self.unreachable_error(&cause),
        })
    }

    pub(super) fn access(&self) -> &ClusterAccess {
        &self.access
    }

    async fn client(&self) -> Result<kube::Client> {
        let mut session = self.session.lock().await;
        if let Some((client, expiry)) = &*session
            && expiry.is_none_or(|expiry| Timestamp::now() + RENEWAL_MARGIN < expiry)
        {
            return Ok(client.clone());
        }
        let failed =
            |error: Error| error.context(format!("cannot log in to {}", self.server())).field("status", NO_RESPONSE);
        tracing::debug!(server = self.server(), "getting credentials");
        let (user, expiry) = credentials::fetch(&self.access).await.map_err(failed)?;
        let client = connect::build_client(&self.access, user).map_err(failed)?;
        *session = Some((client.clone(), expiry));
        Ok(client)
    }

    async fn with_timeout<T>(&self, exchange: impl Future<Output = kube::Result<T>>) -> Result<kube::Result<T>> {
        let limit = self.access.time_limit;
        tokio::time::timeout(limit, exchange).await.map_err(|_| {
            Error::new(format!("{} did not answer within {} s", self.server(), limit.as_secs()))
                .hint("`RUNBOOK_CLUSTER_TIMEOUT` sets this limit")
                .field("status", NO_RESPONSE)
        })
    }

    fn unreachable_error(&self, cause: &kube::Error) -> Error {
        let cause = describe_causes(cause);
        let error = Error::new(format!("cannot reach {}: {cause}", self.server())).field("status", NO_RESPONSE);
        if cause.contains("invalid peer certificate") {
            return error.hint("check the address, and the CA in `ca_cert` or in the kubeconfig");
        }
        error
    }
}

pub(super) fn backoff(attempt: u32) -> Duration {
    INITIAL_BACKOFF * (1 << (attempt.clamp(1, MAX_ATTEMPTS) - 1))
}
