//! Recovers a release that a killed Helm has left pending, and that Helm therefore refuses to upgrade.
//!
//! The revision is marked as failed, which is what Helm does itself when it has the time.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::deployment::step_timeout;
use super::target::{HelmReader, Release};
use crate::cluster::ObjectWrite;
use crate::cluster::helm::{HelmProcess, ListedRelease, RELEASE_STATES, StoredRevision};
use crate::contract::{Action, Args, Change, ChangeSummary, Context, Diff, Effect, Subject};
use crate::value::{Error, Result};

const HELM_DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
/// Helm's timeout does not cover the writes before a wait, and two machines' clocks may disagree.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A pending revision at which no Helm works any more.
#[derive(Clone)]
pub(in crate::modules::k8s) struct AbandonedRevision {
    listed: ListedRelease,
    /// Marks the revision as failed, unless it has changed since it was read.
    pub write: ObjectWrite,
    /// The revision that was deployed when the killed Helm began, if there was one.
    pub deployed: Option<Release>,
}

/// Reads the task's release. If it is pending, waits until its Helm has finished or must be dead. A check does not wait.
pub(in crate::modules::k8s) async fn read_when_idle(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
) -> Result<(Option<Release>, Option<AbandonedRevision>)> {
    let started = Instant::now();
    loop {
        let latest = helm.release(args, RELEASE_STATES).await?;
        let Some((listed, _)) = latest.as_ref().filter(|(listed, _)| listed.is_pending()) else {
            return Ok((latest, None));
        };
        let waiting = Box::pin(wait_for_helm(args, context, helm, listed, started));
        if let Some(stored) = context.run.gate.shutdown().cancellable(waiting).await? {
            let write = stored.failure_write(&format!("Abandoned as {}", listed.status));
            let write = write.ok_or_else(|| unreadable(listed))?;
            let deployed = read_newest(helm, listed, "deployed").await?;
            let abandoned = AbandonedRevision { listed: listed.clone(), write, deployed };
            return Ok((latest, Some(abandoned)));
        }
    }
}

fn describe(listed: &ListedRelease) -> String {
    let ListedRelease { revision, namespace, name, status, .. } = listed;
    format!("revision {revision} of the Helm release {namespace}/{name} is {status}")
}

fn unreadable(listed: &ListedRelease) -> Error {
    Error::new(format!("{}, and no Secret that holds it can be read", describe(listed)))
        .hint("if no Helm is at work on it, use `helm rollback` or `helm uninstall`")
}

/// Returns the revision if it is abandoned, and `None` if its Helm has finished.
async fn wait_for_helm(
    args: &Args,
    context: &Context,
    helm: &HelmReader,
    listed: &ListedRelease,
    started: Instant,
) -> Result<Option<StoredRevision>> {
    let cluster = helm.required_cluster()?;
    let mut stored = listed.read_stored(cluster).await.ok_or_else(|| unreadable(listed))?;
    loop {
        let process = helm.find_process(listed, stored.started_by());
        // The revision is read after the search, because its Helm may have finished just before that.
        let Some(again) = listed.read_stored(cluster).await.filter(|again| again.status() == listed.status) else {
            return Ok(None);
        };
        stored = again;
        let expiry = expiry(args, &stored);
        let warning = match process {
            HelmProcess::Ended => return Ok(Some(stored)),
            HelmProcess::Unknown if expiry <= Timestamp::now() => return Ok(Some(stored)),
            HelmProcess::Unknown => format!(
                "{}, and its Helm may be at work until {}, by the task's `timeout`",
                describe(listed),
                expiry.strftime("%FT%TZ")
            ),
            HelmProcess::Running => format!("{}, and its Helm is at work on this machine", describe(listed)),
        };
        if context.check_mode {
            context.warn(format!("{warning}; a real run waits for it"));
            return Ok(Some(stored));
        }
        if process == HelmProcess::Running {
            context.controller().pause_for_lock(started, warning, "or end that Helm").await?;
        } else {
            context.warn(format!("{warning}; waiting for it"));
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// When a Helm with the task's timeout would have given up. Helm records the start of the revision and of each hook, and
/// between two records it may wait both for a hook and for the release's objects.
fn expiry(args: &Args, stored: &StoredRevision) -> Timestamp {
    let timeout = step_timeout(args).and_then(|limit| limit.parse().ok()).unwrap_or(HELM_DEFAULT_TIMEOUT);
    let steps = if stored.has_run_hook() { 2 } else { 1 };
    let limit = timeout.saturating_mul(steps).saturating_add(MARGIN);
    stored.last_activity().checked_add(limit).unwrap_or(Timestamp::MAX)
}

/// The newest revision of the release that is in the given state.
pub(super) async fn read_newest(helm: &HelmReader, latest: &ListedRelease, state: &str) -> Result<Option<Release>> {
    let Some(revision) = latest.newest_revision(helm.required_cluster()?, state).await? else { return Ok(None) };
    let listed = ListedRelease { revision: revision.to_string(), status: state.into(), ..latest.clone() };
    let release = helm.read_revision(&listed).await?;
    Ok(Some((listed, release)))
}

impl AbandonedRevision {
    pub(super) fn warning(&self) -> String {
        format!("{} with no Helm at work on it, so it is marked as failed", describe(&self.listed))
    }

    /// The entry for reports, beside that of the change to the release. A rollback does not make it pending again.
    pub(super) fn summary<T>(&self, change: &Change<T>) -> ChangeSummary {
        let name = format!("{}, revision {}", change.subject.name, self.listed.revision);
        let [before, after] = [self.listed.status.as_str(), "failed"].map(|status| format!("status: {status}\n"));
        let effect = Effect::Known(Diff { before, after, commands: Vec::new() });
        ChangeSummary::new(Subject { name, ..change.subject.clone() }, Action::Update, effect)
    }
}
