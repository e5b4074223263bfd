//! An Application's `syncPolicy.retry`.

use std::time::Duration;

use jiff::SignedDuration;

use crate::cluster::Json;
use crate::contract::Outcome;
use crate::modules::k8s::gitops::fields::{reject_unknown_fields, scalar_text};
use crate::value::{Error, ErrorKind, Result, Value};

pub(super) struct RetryPolicy {
    /// There is no limit if it is negative.
    limit: i64,
    duration: Duration,
    factor: u32,
    max_duration: Duration,
}

impl RetryPolicy {
    /// `refresh` lets a controller pick up a newer commit, and a run has only one.
    pub(super) fn parse(retry: &Json) -> Result<Self> {
        let backoff = &retry["backoff"];
        reject_unknown_fields(retry, "retry", &["limit", "backoff", "refresh"])?;
        reject_unknown_fields(backoff, "backoff", &["duration", "factor", "maxDuration"])?;
        let number = |parent: &Json, name: &str, default| match &parent[name] {
            Json::Null => Ok(default),
            given => given.as_i64().ok_or_else(|| Error::new(format!("`{name}` of `retry` must be a whole number"))),
        };
        let duration = |name: &str, default| {
            let written = scalar_text(&backoff[name]);
            let seconds = if written.is_empty() { Ok(default) } else { written.parse() };
            let parsed = seconds.map(Duration::from_secs).ok();
            let parsed = parsed.or_else(|| written.parse::<SignedDuration>().ok()?.try_into().ok());
            parsed
                .ok_or_else(|| Error::new(format!("`{name}` of `retry` must be a time such as `5s`, not `{written}`")))
        };
        Ok(Self {
            limit: number(retry, "limit", 0)?,
            duration: duration("duration", 5)?,
            factor: number(backoff, "factor", 2)?.max(1).try_into().unwrap_or(u32::MAX),
            max_duration: duration("maxDuration", 180)?,
        })
    }

    /// How long to wait after `retries` earlier ones, or `None` if they are used up.
    pub(super) fn delay(&self, retries: u32) -> Option<Duration> {
        let delay = self.duration.saturating_mul(self.factor.saturating_pow(retries)).min(self.max_duration);
        (self.limit < 0 || i64::from(retries) < self.limit).then_some(delay)
    }
}

/// Whether another try may end differently. An invalid object, a lack of permission, and an error that runbook itself
/// finds before it writes would only come again.
pub(super) fn may_pass_later(outcome: &Outcome) -> bool {
    let Some(failure) = outcome.failure.as_ref().filter(|failure| failure.kind != ErrorKind::Interrupted) else {
        return false;
    };
    match failure.fields.get("status").and_then(Value::as_int) {
        Some(400 | 401 | 405 | 413 | 415 | 422) => false,
        // A full quota and a missing service account are forbidden too.
        Some(403) => !failure.message.contains("\" cannot "),
        Some(_) => true,
        None => !outcome.changes.is_empty() || failure.message.contains("the cluster has no kind"),
    }
}
