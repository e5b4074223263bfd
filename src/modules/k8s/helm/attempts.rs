//! Installs or upgrades as Flux does: with health checks and tests, and after a failure with a remediation and retries.
//!
//! All of that is one change, so that a rollback returns to the state before it and not to a failed attempt.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::drift::{locate_objects, read_objects};
use super::earlier_state::EarlierState;
use super::field_takeover::take_fields_from_flux;
use super::operation::HelmOperation;
use super::target::{HelmReader, Release};
use crate::cluster::helm::{HelmCli, HelmCommand, RELEASE_STATES};
use crate::cluster::{AwaitedObject, ClusterWriter, Json, items};
use crate::contract::{Applied, Change, Diff, Effect, RunContext};
use crate::controller::Deadline;
use crate::modules::k8s::app::HealthChecks;
use crate::value::Result;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// What has just been started, such as a webhook, may be ready after this time.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What follows the command of a change.
pub(in crate::modules::k8s) struct Attempts {
    /// The digest of all that the release is rendered from, with which its revisions are labelled.
    pub inputs: String,
    /// The rules and the time limit of a wait for what Helm's own wait does not cover.
    pub health: Option<(HealthChecks, Duration)>,
    pub test: Option<HelmCommand>,
    pub ignores_test_failure: bool,
    pub retries: u32,
    /// The command of each attempt after the first.
    pub retry: HelmCommand,
    /// The rollback or the uninstall that follows a failed attempt.
    pub remediation: Option<HelmCommand>,
    pub remediates_last_failure: bool,
    pub run: Arc<RunContext>,
}

/// The attempts while they are made.
pub(super) struct AttemptRunner<'a> {
    pub attempts: &'a Attempts,
    pub earlier: &'a EarlierState,
    pub program: &'a HelmCli,
    pub helm: &'a HelmReader,
    pub writer: &'a ClusterWriter,
}

impl Attempts {
    /// What a saved plan binds.
    pub(in crate::modules::k8s) fn describe(&self, chart: Option<&str>) -> Json {
        let [test, remediation] =
            [&self.test, &self.remediation].map(|command| command.as_ref().map(|command| command.describe(chart)));
        json!({
            "test": [test, self.ignores_test_failure],
            "retries": [self.retries, self.retry.describe(chart)],
            "remediation": [remediation, self.remediates_last_failure],
        })
    }
}

fn revision_of(release: Option<&Release>) -> u64 {
    release.and_then(|(listed, _)| listed.revision.parse().ok()).unwrap_or(0)
}

fn state_of(release: Option<&Release>) -> String {
    release.map_or("it is not installed".into(), |(listed, release)| {
        let what = Some(release.description()).filter(|what| what.starts_with("Rollback to"));
        let what = what.map(|what| format!(" ({what})")).unwrap_or_default();
        format!("revision {} of {} is {}{what}", listed.revision, listed.chart, listed.status)
    })
}

impl AttemptRunner<'_> {
    /// A failure is a part of the result, because the journal must learn what has become of the release.
    pub(super) async fn make(&self, change: &Change<HelmOperation>) -> Result<Applied> {
        let Self { attempts, earlier, .. } = *self;
        take_fields_from_flux(self.helm, self.writer, earlier).await?;
        let (mut command, mut remediation) = (&change.operation.command, attempts.remediation.clone());
        let (mut latest, mut count, mut restored) = (earlier.latest.clone(), 0, None);
        let failure = loop {
            let before = revision_of(latest.as_ref());
            let Err(mut failure) = self.attempt(command, before + 1).await else { break None };
            latest = self.read_latest().await?;
            if revision_of(latest.as_ref()) == before {
                // Helm has failed before it began a revision, and would do so again.
                break Some(failure);
            }
            count += 1;
            let is_last = count > attempts.retries;
            let is_stopping = || attempts.run.gate.shutdown().is_requested();
            if let Some(remedy) = remediation.as_mut().filter(|_| !is_last || attempts.remediates_last_failure)
                && !is_stopping()
            {
                let remedied = self.program.run(remedy).await;
                latest = self.read_latest().await?;
                if let Err(second) = remedied {
                    failure.message += &format!("; then {}", second.message);
                    break Some(failure);
                }
                // The revision that was rolled back to may leave the history, and the new one has the same content.
                if remedy.is_rollback() {
                    *remedy = remedy.clone().with_revision(revision_of(latest.as_ref()));
                    restored = Some(revision_of(latest.as_ref()));
                }
            }
            if is_last || is_stopping() {
                break Some(failure);
            }
            self.writer.warn(format!("{} is tried again, since {}", change.subject.name, failure.message));
            tokio::time::sleep(RETRY_PAUSE).await;
            command = &attempts.retry;
        };
        let mut applied = Applied { undo: self.amendment(change, restored).await, ..Applied::default() };
        let Some(mut failure) = failure else { return Ok(applied) };
        let [before, after] = [&earlier.latest, &latest].map(|release| state_of(release.as_ref()));
        if count > 0 {
            failure.message += &format!("; after {count} attempt{}, {after}", if count == 1 { "" } else { "s" });
        }
        let diff =
            Diff { before: format!("# {before}\n"), after: format!("# failed; {after}\n"), commands: Vec::new() };
        applied.effect = Some(Effect::Known(diff));
        applied.is_unchanged = count == 0 && earlier.abandoned.is_none();
        Ok(Applied { failure: Some(failure), ..applied })
    }

    /// If a remediation has `restored` the earlier state as a new revision, the undo returns to that one.
    async fn amendment(&self, change: &Change<HelmOperation>, restored: Option<u64>) -> Option<Json> {
        let mut fields = self.earlier.amendment(self.helm).await;
        let undo = change.undo.as_ref().map(|undo| &undo.command);
        let has_same_goal = |undo: &&HelmCommand| {
            self.attempts.remediation.as_ref().is_some_and(|remediation| remediation.has_operands_of(undo))
        };
        if let Some((revision, undo)) = restored.zip(undo.filter(has_same_goal)) {
            let fields = fields.get_or_insert_default();
            fields["revision"] = revision.into();
            fields["abandoned_revision"] = Json::Null;
            fields["undo"] = json!(undo.clone().with_revision(revision));
        }
        fields
    }

    async fn read_latest(&self) -> Result<Option<Release>> {
        self.helm.read_latest(&self.earlier.name, &self.earlier.namespace, RELEASE_STATES).await
    }

    async fn attempt(&self, command: &HelmCommand, revision: u64) -> Result<()> {
        let Attempts { inputs, health, test, ignores_test_failure, .. } = self.attempts;
        let command = command.clone().labelled_with_secret_values(&self.earlier.secret_values);
        self.program.run(&command.labelled_as_ours(revision).labelled_with_inputs(inputs, revision)).await?;
        if let Some((checks, timeout)) = health {
            self.wait_for_health(checks, *timeout).await?;
        }
        let Some(test) = test else { return Ok(()) };
        match self.program.run(test).await {
            Err(failure) if *ignores_test_failure => self.writer.warn(failure.message.clone()),
            tested => drop(tested?),
        }
        Ok(())
    }

    /// Waits for the objects that have a rule, and for the custom resources that report conditions. If that fails, the
    /// revision is marked as Helm marks it when its own wait fails.
    async fn wait_for_health(&self, checks: &HealthChecks, timeout: Duration) -> Result<()> {
        let cluster = self.helm.required_cluster()?;
        let Some((listed, release)) = self.read_latest().await? else { return Ok(()) };
        let mut located = locate_objects(cluster, release.objects()?, &listed.namespace).await?;
        located.retain(|(address, _)| !address.resource.is_built_in() || checks.rule_for(&address.resource).is_some());
        let mut awaited = Vec::new();
        for (address, live) in read_objects(cluster, located).await? {
            let rule = checks.rule_for(&address.resource).cloned();
            if rule.is_some() || !items(&live["status"]["conditions"]).is_empty() {
                awaited.push(AwaitedObject { rule, ..(address, live).into() });
            }
        }
        let deadline = Deadline::new(timeout, POLL_INTERVAL);
        let waiting = Box::pin(cluster.wait_for_health(&mut awaited, &deadline, &|_, _| {}));
        let Err(failure) = self.attempts.run.gate.shutdown().cancellable(waiting).await else { return Ok(()) };
        let stored = listed.read_stored(cluster).await;
        if let Some(write) = stored.and_then(|stored| stored.failure_write("Its objects have not become healthy")) {
            self.writer.write(&write).await?;
        }
        Err(failure)
    }
}
