//! Requests and replies: time limits, bounded retries, and credentials that are renewed.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WARNING};
use http::{HeaderMap, Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

use super::address::escape;
use super::fault::{NO_ANSWER, causes, is_broken_connection, is_refused_connection};
use super::outage::Outages;
use super::writer::Permit;
use super::{Access, Json, connect, credential, text};
use crate::http::url::without_query;
use crate::value::{Error, Result};

pub(super) const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_secs(10);

/// Whether a write is for real. That takes a [`Permit`], which only a writer has.
#[derive(Clone, Copy)]
pub(super) enum Mode {
    DryRun,
    Commit(Permit),
}

/// Unless it is marked [`Request::once`], it can be sent twice without harm: a read, or a write of an end state.
pub(super) struct Request {
    method: Method,
    target: String,
    body: Option<(&'static str, Bytes)>,
    is_repeatable: bool,
    commits: bool,
}

impl Request {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, target: path, body: None, is_repeatable: true, commits: false }
    }

    pub fn write(mode: Mode, method: Method, path: String, content_type: &'static str, body: &Json) -> Self {
        let request = Self { method, body: Some((content_type, body.to_string().into())), ..Self::get(path) };
        match mode {
            Mode::DryRun => request.with("dryRun", "All"),
            Mode::Commit(_) => Self { commits: true, ..request },
        }
    }

    /// It is not sent again if it may have been carried out.
    pub fn once(self) -> Self {
        Self { is_repeatable: false, ..self }
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            let joint = if self.target.contains('?') { '&' } else { '?' };
            self.target += &format!("{joint}{name}={}", escape(value));
        }
        self
    }

    /// For a request that was sent, and not answered.
    fn in_doubt(&self, mut error: Error) -> Error {
        error.message += if self.commits { "; the change may have been made" } else { "" };
        error
    }

    fn build(&self) -> Result<http::Request<Body>> {
        let request = http::Request::builder().method(&self.method).uri(&self.target);
        let built = match &self.body {
            Some((content_type, body)) => request.header(CONTENT_TYPE, *content_type).body(body.clone().into()),
            None => request.body(Body::empty()),
        };
        built.map_err(|cause| Error::new(format!("cannot make a request of it: {cause}")))
    }
}

pub(super) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// An earlier attempt may have been carried out.
    pub repeated: bool,
    /// For a create that became an update: the object that was there, or null if it cannot be read.
    pub met: Option<Json>,
}

impl Reply {
    /// The JSON of a success; anything else is an error.
    pub fn json(&self) -> Result<Json> {
        if !self.status.is_success() {
            return Err(self.refusal());
        }
        let json = serde_json::from_slice(&self.body).ok().filter(Json::is_object);
        json.ok_or_else(|| Error::new(format!("the answer is not from a Kubernetes API: {}", self.excerpt())))
    }

    pub fn refusal(&self) -> Error {
        let phrase = self.status.canonical_reason().unwrap_or_default();
        let code = self.status.as_u16();
        let said = self.report()["message"].as_str().map_or_else(|| self.excerpt(), str::to_owned);
        let error = Error::new(format!("{said} ({code} {phrase})")).field("status", code).field("reason", phrase);
        match self.status {
            StatusCode::UNAUTHORIZED => {
                error.hint("the cluster does not accept the credentials; they may have expired")
            }
            _ => error,
        }
    }

    /// The `Status` object that explains a failure, or null.
    pub fn report(&self) -> Json {
        let failure = (!self.status.is_success()).then(|| serde_json::from_slice::<Json>(&self.body).ok());
        failure.flatten().filter(|json| json["kind"] == "Status").unwrap_or_default()
    }

    /// Whether the API itself says that there is no such object. A 404 from a proxy, or for a whole kind, does not.
    pub fn is_missing_object(&self) -> bool {
        let report = self.report();
        report["reason"] == "NotFound" && !text(&report["details"]["name"]).is_empty()
    }

    /// The texts of its `Warning: 299 - "text"` headers.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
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

pub(super) struct Transport {
    access: Access,
    session: Mutex<Option<(kube::Client, Option<Timestamp>)>>,
    turns: Semaphore,
    outages: Outages,
}

impl Transport {
    pub fn new(access: Access) -> Self {
        let turns = Semaphore::new(access.requests_at_once);
        Self { access, session: Mutex::default(), turns, outages: Outages::default() }
    }

    pub fn server(&self) -> &str {
        &self.access.server
    }

    /// The server's last word, whatever its status. An error means that there was none.
    pub async fn send(&self, request: &Request) -> Result<Reply> {
        let _turn = self.turns.acquire().await;
        let (started, outages) = (Instant::now(), self.outages.count());
        let (mut attempt, mut repeated, mut has_waited) = (0, false, false);
        loop {
            attempt += 1;
            let answer = self.exchange(request, repeated).await?;
            let (status, asked_pause) = answer.as_ref().map_or((0, None), |it| (it.status.as_u16(), it.retry_after()));
            let is_refused = answer.as_ref().is_err_and(is_refused_connection);
            let is_in_doubt = !is_refused && answer.as_ref().is_err_and(is_broken_connection);
            let is_in_doubt = is_in_doubt || matches!(status, 500 | 502..=504);
            let is_stale_login = status == 401 && attempt == 1 && self.access.user.exec.is_some();
            let may_pass = is_refused || is_stale_login || status == 429 || (is_in_doubt && request.is_repeatable);
            // A server that is starting forbids everything.
            let is_starting = status == 403 && repeated;
            repeated |= is_in_doubt;
            let unanswered = |cause| match self.unreachable(&cause) {
                error if repeated => request.in_doubt(error),
                error => error,
            };
            if !may_pass && !is_starting {
                return answer.map_err(unanswered);
            }
            if is_stale_login {
                *self.session.lock().await = None;
            }
            // An eviction that a budget forbids is a 429 too, and names no pause.
            let is_throttled = status == 429 && asked_pause.is_some() && started.elapsed() < self.access.time_limit;
            let may_be_away = is_refused || is_starting || (is_in_doubt && status != 500 && attempt >= ATTEMPTS);
            if may_be_away
                && !has_waited
                && self.outages.wait(outages, self.access.time_limit, || self.is_ready()).await
            {
                (has_waited, attempt) = (true, 1);
            } else if may_pass && (attempt < ATTEMPTS || is_throttled) {
                let least = if attempt < ATTEMPTS { Duration::ZERO } else { FIRST_PAUSE };
                tokio::time::sleep(asked_pause.unwrap_or(pause_after(attempt)).clamp(least, LONGEST_PAUSE)).await;
            } else {
                return answer.map_err(unanswered);
            }
        }
    }

    async fn exchange(&self, request: &Request, repeated: bool) -> Result<kube::Result<Reply>> {
        let (client, built) = (self.client().await?, request.build()?);
        let exchange = async {
            let (method, url) = (&request.method, || format!("{}{}", self.server(), request.target));
            tracing::debug!(%method, url = url(), "sending");
            let started = Instant::now();
            let (head, body) = client.send(built).await?.into_parts();
            let body = body.collect_bytes().await?;
            tracing::debug!(%method, url = url(), status = head.status.as_u16(), elapsed = ?started.elapsed(), "answered");
            if head.status.is_success() {
                self.outages.note_answer();
            }
            Ok(Reply { status: head.status, headers: head.headers, body, repeated, met: None })
        };
        self.in_time(exchange).await.map_err(|error| request.in_doubt(error))
    }

    /// A server that is starting listens before it has read its roles, and until then forbids even this.
    async fn is_ready(&self) -> bool {
        let answer = self.exchange(&Request::get("/readyz".into()), false).await;
        matches!(answer, Ok(Ok(reply)) if !reply.status.is_server_error() && reply.status != StatusCode::FORBIDDEN)
    }

    /// A reply whose body is still to come. The caller limits how long it reads.
    pub async fn stream(&self, request: &Request) -> Result<http::Response<Body>> {
        let client = self.client().await?;
        tracing::debug!(server = self.server(), path = request.target, "opening a stream");
        self.in_time(client.send(request.build()?)).await?.map_err(|cause| self.unreachable(&cause))
    }

    /// A WebSocket to that path and query.
    pub async fn socket(&self, target: &str) -> Result<kube::client::Connection> {
        let request = http::Request::get(target).body(Vec::new());
        let request = request.map_err(|cause| Error::new(format!("cannot make a request of it: {cause}")))?;
        let client = self.client().await?;
        // The query holds the command that is to run in a pod.
        tracing::debug!(server = self.server(), path = without_query(target), "opening a WebSocket");
        self.in_time(client.connect(request)).await?.map_err(|cause| match cause {
            kube::Error::Api(refusal) => Error::new(&refusal.message).field("status", refusal.code),
            cause => self.unreachable(&cause),
        })
    }

    pub fn access(&self) -> &Access {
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
            |error: Error| error.context(format!("cannot log in to {}", self.server())).field("status", NO_ANSWER);
        tracing::debug!(server = self.server(), "getting credentials");
        let (user, expiry) = credential::fetch(&self.access).await.map_err(failed)?;
        let client = connect::client(&self.access, user).map_err(failed)?;
        *session = Some((client.clone(), expiry));
        Ok(client)
    }

    async fn in_time<T>(&self, exchange: impl Future<Output = kube::Result<T>>) -> Result<kube::Result<T>> {
        let limit = self.access.time_limit;
        tokio::time::timeout(limit, exchange).await.map_err(|_| {
            Error::new(format!("{} did not answer within {} s", self.server(), limit.as_secs()))
                .hint("`RUNBOOK_CLUSTER_TIMEOUT` sets this limit")
                .field("status", NO_ANSWER)
        })
    }

    fn unreachable(&self, cause: &kube::Error) -> Error {
        let cause = causes(cause);
        let error = Error::new(format!("cannot reach {}: {cause}", self.server())).field("status", NO_ANSWER);
        if cause.contains("invalid peer certificate") {
            return error.hint("check the address, and the CA in `ca_cert` or in the kubeconfig");
        }
        error
    }
}

pub(super) fn pause_after(attempt: u32) -> Duration {
    FIRST_PAUSE * (1 << (attempt.clamp(1, ATTEMPTS) - 1))
}
