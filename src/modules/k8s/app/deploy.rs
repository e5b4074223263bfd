//! Takes one app from its options to its sync: renders the source, plans, and plans again when that is outdated.

use std::borrow::Cow;

use futures::future::BoxFuture;
use itertools::Itertools;

use super::annotations::HelmAction;
use super::conventions::Conventions;
use super::wait::WaveWaiter;
use crate::modules::k8s::options::wait_deadline;

use super::handover::{DeclaredObjects, RunApps};
use super::health_checks::HealthChecks;
use super::ignore_differences::validate_rules;
use super::lock::AppLock;
use super::plan::SyncPlan;
use super::prune::PruneCandidate;
use super::record::{AppRecord, ApplySet};
use super::source::{self, RenderedSource};
use super::status::fill_status;
use super::sync::{SyncOutcome, sync};
use super::sync_options::validate_sync_options;
use super::{generated, is_removal};
use crate::cluster::{ClusterReader, Json};
use crate::contract::{AppStatus, Args, ChangeSession, Context, Outcome, RunMode};
use crate::modules::k8s::chart_secrets::ChartSecrets;
use crate::modules::k8s::manifests::Document;
use crate::modules::k8s::target::Cluster;
use crate::value::{Error, Result};

/// Receives the source's documents before they are applied, and may remove some. The sync goes on when its future
/// ends, which gives false if no document is left.
type DocumentFilter<'a> = dyn FnMut(&mut Vec<Document>, &ClusterReader) -> BoxFuture<'static, bool> + Send + 'a;

/// How the error for an empty source ends.
pub(in crate::modules::k8s) const EMPTY_SOURCE: &str = "holds no object";

/// Syncs or removes one app. The outcome holds the app's status, unless `filter` left nothing to deploy.
///
/// A rollback's handler deploys nothing, since that would make again what the rollback has undone.
pub(in crate::modules::k8s) async fn deploy(
    args: &Args,
    context: &Context,
    filter: &mut DocumentFilter<'_>,
) -> Outcome {
    deploy_source(args, context, None, filter).await.0
}

/// Like [`deploy`], with objects that the caller has rendered. The caller can wait for them later.
pub(in crate::modules::k8s) async fn deploy_built(
    args: &Args,
    context: &Context,
    documents: Vec<Document>,
    revision: String,
) -> (Outcome, Option<SyncedApp>) {
    let mut built = RenderedSource::default();
    (built.documents, built.revision) = (documents, revision);
    deploy_source(args, context, Some(built), &mut |_, _| Box::pin(async { true })).await
}

async fn deploy_source(
    args: &Args,
    context: &Context,
    built: Option<RenderedSource>,
    filter: &mut DocumentFilter<'_>,
) -> (Outcome, Option<SyncedApp>) {
    if context.run.gate.is_rolling_back() {
        return (Outcome::default(), None);
    }
    let mut synced = None;
    let [name, namespace] = ["name", "namespace"].map(|option| args.required_text(option).to_owned());
    let mut status = AppStatus { name, namespace, ..AppStatus::default() };
    let mut outcome = match ChangeSession::<Cluster>::open(args, context).await {
        Ok(session) => {
            status.cluster = session.reader().server().into();
            if context.run.mode == RunMode::Status {
                session.reader().tolerate_denials();
            }
            match render_and_sync(args, &session, built, filter, &mut status).await {
                Ok(None) => return (session.finish(), None),
                ended => Outcome { failure: ended.map(|app| synced = app).err(), ..session.finish() },
            }
        }
        Err(failure) => failure.into(),
    };
    if let Some(failure) = &outcome.failure {
        status.problems.push(failure.message.clone());
    }
    outcome.apps.push(status);
    (outcome, synced)
}

/// An app whose objects have been applied.
pub(in crate::modules::k8s) struct SyncedApp {
    plan: SyncPlan,
    waiter: WaveWaiter,
}

impl SyncedApp {
    pub(in crate::modules::k8s) fn keeps_containers(&self) -> bool {
        self.plan.prune_candidates.iter().any(PruneCandidate::is_blocked_container)
    }

    /// Waits until all its objects are healthy, and brings `status` up to date.
    pub(in crate::modules::k8s) async fn wait(
        mut self,
        args: &Args,
        context: &Context,
        status: &mut AppStatus,
    ) -> Result<()> {
        let session = ChangeSession::<Cluster>::open(args, context).await?;
        let mut items = self.plan.items.iter_mut().collect_vec();
        let waited = self.waiter.wait(&session, &wait_deadline(args), &mut items, true).await;
        fill_status(&self.plan, session.reader(), true, status).await;
        waited
    }
}

/// Renders, plans and syncs the app, and fills in `status`. Returns `None` if `filter` leaves no document and the app
/// has no record, so that there is nothing to prune either.
async fn render_and_sync(
    args: &Args,
    session: &ChangeSession<'_, Cluster>,
    built: Option<RenderedSource>,
    filter: &mut DocumentFilter<'_>,
    status: &mut AppStatus,
) -> Result<Option<SyncedApp>> {
    let (cluster, context, conventions) = (session.reader(), session.context, Conventions::of(args));
    validate_sync_options(args)?;
    let stored = ApplySet::from_args(args)?.read_record(cluster).await?;
    let action = (conventions == Conventions::Helm).then(|| action_after(stored.as_ref()));
    let mut rendered = RenderedSource::default();
    if !is_removal(args) {
        rendered = match built {
            Some(built) => built,
            None => source::render(args, context, cluster, action == Some(HelmAction::Upgrade)).await?,
        };
        if !args.flag("allow_empty") && rendered.documents.iter().all(|document| conventions.is_skipped(&document.body))
        {
            return Err(Error::new(format!("the source of `{}` {EMPTY_SOURCE}", status.name))
                .hint("to delete the app, use `state: absent`"));
        }
    }
    RunApps::of(context).record(DeclaredObjects::of_app(cluster, args, &rendered.documents));
    if !is_removal(args) {
        if !filter(&mut rendered.documents, cluster).await && stored.is_none() {
            return Ok(None);
        }
        validate_rules(args, cluster, &rendered.documents).await?;
    }
    let action = action.filter(|_| !rendered.releases.is_empty());
    let mut deployment = Deployment { args, session, conventions, rendered, stored, action, lock: None };
    let synced = deployment.plan_and_sync(status).await;
    if let Some(lock) = deployment.lock {
        lock.release().await;
    }
    synced.map(Some)
}

fn action_after(stored: Option<&(Json, AppRecord)>) -> HelmAction {
    if stored.is_none_or(|(_, record)| record.is_installing) { HelmAction::Install } else { HelmAction::Upgrade }
}

/// An app whose source is rendered.
struct Deployment<'a> {
    args: &'a Args,
    session: &'a ChangeSession<'a, Cluster>,
    conventions: Conventions,
    rendered: RenderedSource,
    stored: Option<(Json, AppRecord)>,
    /// `None` if the app has no chart, or follows other conventions than Helm's.
    action: Option<HelmAction>,
    lock: Option<AppLock>,
}

impl Deployment<'_> {
    /// The first plan is made without the app's lock, so that a run with nothing to change takes none. If another run
    /// has changed the app by the time that this one has the lock, it plans again.
    async fn plan_and_sync(&mut self, status: &mut AppStatus) -> Result<SyncedApp> {
        let Self { args, session, .. } = *self;
        let (cluster, context) = (session.reader(), session.context);
        let health_checks = HealthChecks::load(args, context)?;
        loop {
            let (mut plan, secrets) = self.plan().await?;
            let is_installed = match &self.stored {
                None if cluster.is_denied(&plan.apply_set.parent) => plan.has_live_objects(),
                None => plan.is_installed_by_others(),
                stored => action_after(stored.as_ref()) == HelmAction::Upgrade,
            };
            if is_installed && self.action == Some(HelmAction::Install) {
                self.action = Some(HelmAction::Upgrade);
                self.rendered = source::render(args, context, cluster, true).await?;
                continue;
            }
            plan.health_checks = health_checks.clone();
            // `argocd_app` and `flux_app` find the app again by its record, if the handover does not come about.
            plan.keeps_record = self.conventions != Conventions::Helm
                && plan.prune_candidates.iter().any(PruneCandidate::may_be_handed_over);
            if context.check_mode {
                fill_status(&plan, cluster, false, status).await;
            }
            let waiter = WaveWaiter::new(&plan, secrets);
            // The plan takes what the user of `status` may not read for missing, so later tasks must not see its changes.
            if cluster.has_denied_objects() {
                return Ok(SyncedApp { plan, waiter });
            }
            if sync(args, session, &mut plan, &waiter, secrets, &mut self.lock).await? == SyncOutcome::Synced {
                if !context.check_mode {
                    fill_status(&plan, cluster, true, status).await;
                }
                return Ok(SyncedApp { plan, waiter });
            }
            self.stored = plan.apply_set.read_record(cluster).await?;
        }
    }

    async fn plan(&self) -> Result<(SyncPlan, ChartSecrets)> {
        let (args, cluster, context) = (self.args, self.session.reader(), self.session.context);
        let build = |source| async move {
            let source: Cow<'_, RenderedSource> = source;
            SyncPlan::build(args, context, cluster, &source, self.stored.clone(), self.action).await
        };
        let plan = generated::plan(args, context, cluster, &self.rendered, build).await;
        let mut secrets = ChartSecrets::Absent;
        // The server's refusal of an object may quote it, as a diff does.
        if plan.as_ref().map_or(true, SyncPlan::needs_sync) {
            for chart in &self.rendered.charts {
                secrets = secrets.max(chart.find_secrets(context.secrets()).await);
            }
        }
        Ok((plan?, secrets))
    }
}
