//! Brings one release to the state that its HelmRelease declares.

use std::path::Path;

use itertools::Itertools;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::actions::{CrdPolicy, Remedy};
use super::commands::{Commands, seconds};
use super::drift::{Drift, DriftMode};
use super::rendering::{Rendering, lacks_kind};
use super::simulation::record_manifests;
use super::spec::ReleaseSpec;
use super::status::Goal;
use super::values::Values;
use super::{crds, prerequisites, status};
use crate::cluster::helm::{RELEASE_STATES, digest_files};
use crate::cluster::{Json, ObjectAddress, mentions_denied_read};
use crate::contract::{AppStatus, Args, Change, ChangeSession, Effect, Outcome, RunMode, Subject, Target};
use crate::modules::k8s::chart_secrets::ChartSecrets;
use crate::modules::k8s::flux::environment::{FluxEnvironment, premature};
use crate::modules::k8s::flux::push::Attempt;
use crate::modules::k8s::helm::{
    AbandonedRevision, HelmReader, KUSTOMIZATIONS, POST_RENDER_HOOKS, Release, ReleasePrediction, ReleaseTarget,
    ReleaseUpdate, inspect_without_storage, plan_change, read_when_idle,
};
use crate::modules::k8s::hidden_fields::HiddenFields;
use crate::modules::k8s::planned_write::PlannedWrite;
use crate::modules::k8s::target::Cluster;
use crate::value::{Error, Result};

type Session<'a> = ChangeSession<'a, ReleaseTarget>;

pub(super) struct Push<'a> {
    environment: &'a FluxEnvironment<'a>,
    spec: &'a ReleaseSpec,
    /// The options of `helm` that hold for an install and an upgrade alike.
    options: Args,
    /// A digest of all that the release is rendered from.
    inputs: String,
    attempt: Attempt,
}

/// What is left to do after an attempt to deploy.
enum Sequel {
    None,
    /// The release has a chart of another name.
    Reinstall,
    /// The upgrade has failed, and its remediation is an uninstall. That spares the objects that it has adopted.
    Uninstall(Error, Vec<(ObjectAddress, Json)>),
}

impl<'a> Push<'a> {
    pub(super) fn new(
        environment: &'a FluxEnvironment<'a>,
        spec: &'a ReleaseSpec,
        chart: &Path,
        values: &Values,
        attempt: Attempt,
    ) -> Result<Self> {
        let unreadable = || Error::new(format!("cannot read the chart `{}`", chart.display()));
        let rendering = &spec.post_rendering;
        let mut inputs = json!([
            digest_files(chart).ok_or_else(unreadable)?,
            [values.merged, values.integers, spec.upgrade.preserves_values],
            [rendering.kustomizations, rendering.strategy],
        ]);
        inputs.sort_all_objects();
        let integers = values.integers.iter().map(|setting| json!({"value": setting, "value_type": "raw"}));
        let timeout = spec.install.writing.timeout.max(spec.upgrade.writing.timeout);
        let options = (spec.installed.options(environment)?)
            .with("chart_ref", chart.display().to_string().into())
            .with("release_values", (&values.merged).into())
            .with("set_values", integers.collect::<Json>().into())
            .with("skip_crds", true.into())
            .with("create_namespace", spec.install.creates_namespace.into())
            .with("history_max", spec.max_history.into())
            .with("timeout", seconds(timeout).into())
            .with(KUSTOMIZATIONS, json!(rendering.kustomizations).into())
            .with(POST_RENDER_HOOKS, rendering.strategy.into());
        Ok(Self { environment, spec, options, attempt, inputs: hex::encode(&Sha256::digest(inputs.to_string())[..20]) })
    }

    pub(super) async fn run(&self, outcome: &mut Outcome, status: &mut AppStatus) -> Result<()> {
        let context = self.environment.context;
        let session = Session::open(&self.options, context).await?;
        let mut result = if context.run.mode == RunMode::Status {
            self.inspect(session.reader(), status).await
        } else {
            self.reconcile(&session, outcome, status).await
        };
        // The status is that of the release as it is now, also after a failure.
        let has_changed = !context.check_mode && (status.revision.is_none() || !outcome.changes.is_empty());
        if has_changed || result.is_err() {
            let report = async {
                let stored = self.spec.installed.read(&self.options, session.reader()).await?;
                let prediction = if result.is_ok() { ReleasePrediction::Unchanged } else { ReleasePrediction::Unknown };
                self.report(status, session.reader(), stored.as_ref(), Goal::Present(&prediction, &[])).await
            };
            let reported = report.await;
            result = result.and(reported);
        }
        outcome.absorb(session.finish());
        result
    }

    /// The manifests of the objects that the release has after this push, with its CRDs. Nothing is written.
    pub(super) async fn future_objects(&self) -> Result<Vec<Json>> {
        let FluxEnvironment { context, cluster, .. } = self.environment;
        // The account may not have its permissions yet.
        let options = match self.spec.installed.user {
            Some(_) => self.options.clone().with("impersonate_user", Json::Null.into()),
            None => self.options.clone(),
        };
        let target = ReleaseTarget::open(&options, context).await?;
        let stored = self.spec.installed.read(&options, target.reader()).await?;
        let commands = Commands::new(self.spec, &options, context, target.reader(), stored.as_ref()).await?;
        // Without taking ownership, it cannot get an object that exists.
        if self.is_deployed(&commands) || !commands.settings.takes_ownership {
            return stored.map_or(Ok(Vec::new()), |(_, release)| Ok([release.objects()?, release.crds()].concat()));
        }
        let mut objects = commands.preview(cluster).await?.release.objects()?;
        if commands.settings.crds != CrdPolicy::Skip {
            objects.extend(commands.definitions(cluster).await?);
        }
        Ok(objects)
    }

    fn is_deployed(&self, commands: &Commands) -> bool {
        commands.stored.is_some_and(|(listed, _)| listed.status == "deployed" && listed.has_inputs(&self.inputs))
    }

    async fn report(
        &self,
        status: &mut AppStatus,
        helm: &HelmReader,
        stored: Option<&Release>,
        goal: Goal<'_>,
    ) -> Result<()> {
        status::fill(status, helm, stored, goal, &self.spec.health_checks.clone().unwrap_or_default()).await
    }

    /// Under `runbook status`.
    async fn inspect(&self, helm: &HelmReader, status: &mut AppStatus) -> Result<()> {
        let context = self.environment.context;
        let stored = match helm.release(&self.options, RELEASE_STATES).await {
            Err(failure) if mentions_denied_read(&failure.message) => {
                return inspect_without_storage(&self.options, context, helm, status).await;
            }
            latest => self.installed(latest?.as_ref())?,
        };
        let commands = Commands::new(self.spec, &self.options, context, helm, stored.as_ref()).await?;
        let (prediction, drift) = match (self.predict(&commands).await?, &stored) {
            (Some(rendering), _) => (ReleasePrediction::Changed(Box::new(rendering.update)), Vec::new()),
            (None, Some(stored)) => (ReleasePrediction::Unchanged, self.find_drift(helm, stored).await?),
            (None, None) => (ReleasePrediction::Unknown, Vec::new()),
        };
        self.report(status, helm, stored.as_ref(), Goal::Present(&prediction, &drift)).await
    }

    async fn reconcile(&self, session: &Session<'_>, outcome: &mut Outcome, status: &mut AppStatus) -> Result<()> {
        let (failure, adopted) = match self.deploy(session, outcome, status).await? {
            Sequel::None => return Ok(()),
            Sequel::Reinstall => (None, Vec::new()),
            Sequel::Uninstall(failure, adopted) => (Some(failure), adopted),
        };
        let removed = self.spec.installed.remove(self.environment, &adopted, outcome).await;
        match (failure, removed) {
            (None, removed) => removed?,
            (Some(failure), Err(second)) => return Err(second.context(&failure.message)),
            (Some(mut failure), Ok(())) => {
                failure.message += "; then it was uninstalled";
                if self.spec.upgrade.remediation.retries == 0 {
                    return Err(failure);
                }
                self.environment.context.warn(format!("{} is installed again, since {}", status.name, failure.message));
            }
        }
        self.deploy(session, outcome, status).await.map(drop)
    }

    /// The latest revision, unless it is uninstalled.
    fn installed(&self, latest: Option<&Release>) -> Result<Option<Release>> {
        let wanted = &self.spec.installed;
        match latest.filter(|(listed, _)| listed.status != "uninstalled") {
            Some((listed, _)) if listed.namespace != wanted.target_namespace => Err(Error::new(format!(
                "the Helm release `{}` that is stored in `{}` is installed in `{}`, and not in `{}`",
                wanted.name, wanted.storage_namespace, listed.namespace, wanted.target_namespace
            ))
            .hint("uninstall it, or set `releaseName` to another name")),
            stored => Ok(stored.cloned()),
        }
    }

    fn bind_by_inputs(&self) {
        if let Some(binding) = &self.environment.context.binding {
            binding.bind_by_inputs();
        }
    }

    /// Returns `None` if the release is up to date. Like Flux, it renders nothing if the inputs are those of the deployed
    /// revision.
    async fn predict(&self, commands: &Commands<'_>) -> Result<Option<Rendering>> {
        if self.is_deployed(commands) {
            return Ok(None);
        }
        commands.require_features().await?;
        let cluster = &self.environment.cluster;
        let rendering = commands.render(cluster).await?;
        let may_see_changes = cluster.has_simulated_changes() && rendering.update.release.may_look_up();
        if rendering.is_preview || may_see_changes || !cluster.simulated_resources().is_empty() {
            self.bind_by_inputs();
        }
        let is_up_to_date = !rendering.is_preview && commands.is_up_to_date(&rendering.update).await?;
        Ok((!is_up_to_date).then_some(rendering))
    }

    async fn deploy(&self, session: &Session<'_>, outcome: &mut Outcome, status: &mut AppStatus) -> Result<Sequel> {
        let (FluxEnvironment { context, cluster, .. }, helm) = (self.environment, session.reader());
        let mut history = read_when_idle(&self.options, context, helm).await?;
        // Helm still finds a release that a check has uninstalled.
        if history.0.as_ref().is_some_and(|(listed, _)| cluster.is_simulated(&listed.storage_address())) {
            history = (None, None);
            self.bind_by_inputs();
        }
        let stored = self.installed(history.0.as_ref())?;
        let commands = Commands::new(self.spec, &self.options, context, helm, stored.as_ref()).await?;
        let Some(rendering) = self.predict(&commands).await? else {
            return self.maintain(session, &commands, outcome, status).await.map(|()| Sequel::None);
        };
        let has_other_chart = |(_, release): &Release| release.chart_name() != rendering.update.release.chart_name();
        if !self.spec.upgrade.updates_in_place && stored.as_ref().is_some_and(has_other_chart) {
            self.bind_by_inputs();
            return Ok(Sequel::Reinstall);
        }
        let mut update = self.prepare_cluster(&commands, rendering, outcome).await?;
        update.retention =
            Box::pin(self.spec.installed.retention(self.environment, helm, stored.as_ref(), &update)).await?;
        let sequel = self.make_revision(session, &commands, history, &update).await?;
        if context.check_mode {
            let namespace = &self.spec.installed.target_namespace;
            let mut new = update.release.objects()?;
            let created = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
            let is_missing = matches!(cluster.get(&ObjectAddress::of_namespace(namespace)).await, Ok(None));
            new.extend((commands.settings.creates_namespace && is_missing).then_some(created));
            let old = stored.as_ref().map(|(_, release)| release.objects()).transpose()?.unwrap_or_default();
            record_manifests(cluster, namespace, old, &new, &update.retention.kept).await?;
            let prediction = ReleasePrediction::Changed(Box::new(update));
            self.report(status, helm, stored.as_ref(), Goal::Present(&prediction, &[])).await?;
        }
        Ok(sequel)
    }

    /// Applies the chart's CRDs, once it is known that the cluster lacks nothing else. Returns what the chart renders then.
    async fn prepare_cluster(
        &self,
        commands: &Commands<'_>,
        rendering: Rendering,
        outcome: &mut Outcome,
    ) -> Result<ReleaseUpdate> {
        let FluxEnvironment { context, cluster, .. } = self.environment;
        let writes = crds::plan(commands, cluster).await?;
        let definitions = crds::manifests(&writes);
        let presumes = self.attempt == Attempt::Presuming;
        if !presumes {
            prerequisites::require(commands, cluster, &rendering.update.release, &definitions).await?;
        }
        let has_new_kinds = !writes.is_empty() || !cluster.simulated_resources().is_empty();
        match rendering.obstacle.filter(|_| !presumes && !has_new_kinds) {
            Some(failure) if lacks_kind(&failure) => return Err(premature(failure, "a kind")),
            failure => failure.map_or(Ok(()), Err)?,
        }
        if writes.is_empty() {
            return Ok(rendering.update);
        }
        self.write_objects(&writes, false, outcome).await?;
        if context.check_mode {
            self.bind_by_inputs();
            record_manifests(cluster, "", Vec::new(), &definitions, &[]).await?;
        } else {
            context.run.gate.shutdown().cancellable(Box::pin(crds::wait_until_established(cluster, &writes))).await?;
        }
        // A chart may render other objects now that the cluster has its kinds.
        let again = commands.render(cluster).await?;
        again.obstacle.filter(|_| !context.check_mode).map_or(Ok(again.update), Err)
    }

    async fn make_revision(
        &self,
        session: &Session<'_>,
        commands: &Commands<'_>,
        history: (Option<Release>, Option<AbandonedRevision>),
        update: &ReleaseUpdate,
    ) -> Result<Sequel> {
        let (context, helm, remediation) = (self.environment.context, session.reader(), &commands.settings.remediation);
        let mut change =
            plan_change(&commands.options, context, helm, history, commands.deployment()?, Some(update)).await?;
        let attempts = commands.attempts(&self.inputs).await?;
        let described = json!({
            "attempts": attempts.describe(helm.chart.as_deref()),
            "post_renderers": [self.spec.post_rendering.kustomizations, self.spec.post_rendering.strategy],
            "storage_namespace": self.spec.installed.storage_namespace,
        });
        change.operation.add_attempts(attempts, described);
        let may_uninstall = commands.stored.is_some()
            && remediation.remedy == Remedy::Uninstall
            && (remediation.retries > 0 || remediation.covers_last_failure);
        if may_uninstall {
            self.bind_by_inputs();
        }
        session.announce(&change)?;
        let applied = session.apply(&change).await?;
        session.report(&change, &applied);
        match applied.failure {
            None => Ok(Sequel::None),
            Some(failure) if may_uninstall && !applied.is_unchanged => {
                Ok(Sequel::Uninstall(failure, update.retention.adopted.clone()))
            }
            Some(failure) => Err(failure),
        }
    }

    async fn find_drift(&self, helm: &HelmReader, stored: &Release) -> Result<Vec<Drift>> {
        if self.spec.drift.mode == DriftMode::Disabled {
            return Ok(Vec::new());
        }
        self.spec.drift.find(&self.environment.cluster, stored, &helm.field_manager()).await
    }

    /// For a release that is up to date: corrects its drift, and runs the tests that it has not passed.
    async fn maintain(
        &self,
        session: &Session<'_>,
        commands: &Commands<'_>,
        outcome: &mut Outcome,
        status: &mut AppStatus,
    ) -> Result<()> {
        let (context, helm) = (self.environment.context, session.reader());
        let Some(stored @ (listed, release)) = commands.stored else { return Ok(()) };
        let subject = format!("Helm release {}/{}", listed.namespace, listed.name);
        let drift = self.find_drift(helm, stored).await?;
        if self.spec.drift.mode == DriftMode::Enabled {
            let writes = drift.iter().map(|drift| drift.correction.clone()).collect_vec();
            let has_secrets =
                ChartSecrets::of_earlier_values(&release.values(), context.secrets()) != ChartSecrets::Absent;
            self.write_objects(&writes, has_secrets, outcome).await?;
        } else if !drift.is_empty() {
            let names = drift.iter().map(|drift| drift.correction.address()).join(", ");
            context.warn(format!("the {subject} has drifted, which its mode `warn` leaves as it is: {names}"));
        }
        if let Some(test) = &self.spec.test {
            let is_ignored = commands.ignores_test_failure(test);
            let phases = release.tests().filter(|(name, _)| test.selects(name)).map(|(_, phase)| phase).collect_vec();
            // Helm runs no more tests after one that fails.
            if phases.iter().any(|phase| *phase != "Succeeded") && !(is_ignored && phases.contains(&"Failed")) {
                let subject = Subject { target: status.cluster.clone(), name: format!("the tests of {subject}") };
                let change =
                    Change { subject, effect: Effect::Opaque, operation: commands.test(test).into(), undo: None };
                match session.make(&change).await {
                    Err(failure) if is_ignored && failure.fields.contains_key("rc") => context.warn(&failure.message),
                    tested => tested?,
                }
            }
        }
        self.report(status, helm, Some(stored), Goal::Present(&ReleasePrediction::Unchanged, &drift)).await
    }

    /// With `has_secrets`, the chart may have computed any value from a secret, so the diffs show only names.
    async fn write_objects(&self, writes: &[PlannedWrite], has_secrets: bool, outcome: &mut Outcome) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let session = ChangeSession::<Cluster>::open(self.environment.args, self.environment.context).await?;
        let hidden = HiddenFields::default();
        let mut changes = Vec::new();
        for planned in writes {
            let mut change = planned.to_possible_change(session.reader().server(), &hidden);
            change.operation.write.user.clone_from(&self.spec.installed.user);
            change.operation.hints.has_chart_secrets = has_secrets;
            change.operation.hints.simulated = planned.predicted.clone();
            if has_secrets {
                change.effect = planned.diff(&hidden).without_values().effect();
            }
            session.announce(&change)?;
            changes.push(change);
        }
        let mut result = Ok(());
        for change in &changes {
            result = session.apply(change).await.map(|applied| session.report(change, &applied));
            if result.is_err() {
                break;
            }
        }
        outcome.absorb(session.finish());
        result
    }
}
