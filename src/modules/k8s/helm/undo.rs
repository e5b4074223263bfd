//! Rolling back a change to a Helm release: what the journal stores, and checking the result.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::drift::{find_address, find_drift, read_workloads};
use super::earlier_state::{EarlierState, OverwrittenObject};
use super::operation::HelmOperation;
use super::options::FLUX_STORAGE;
use super::target::{HelmReader, Release, ReleaseTarget};
use super::undo_plan::plan_undo;
use super::undo_schemas::ChangedSchemas;
use crate::cluster::helm::{HelmCommand, ListedRelease, RELEASE_STATES, ReleaseDetails};
use crate::cluster::{ClusterReader, Json, ObjectAddress, PatchType, health_problem, runs_pods};
use crate::contract::{
    Action, Args, Change, ChangeSummary, Context, Diff, Reversible, StoredContent, Target, UndoKind, UndoPlan,
    UndoRequest,
};
use crate::modules::k8s::diff::ObjectDiff;
use crate::modules::k8s::hidden_fields::HiddenFields;
use crate::modules::k8s::identity::ClusterIdentity;
use crate::modules::k8s::object_undo::find_object;
use crate::modules::k8s::recovery::{WaitTimeout, is_terminating, wait_until_gone};
use crate::value::Result;

pub(crate) const UNDO: UndoKind = UndoKind::of::<ReleaseTarget>("helm");

/// What the journal stores about one change to a release, in order to undo it.
#[derive(Serialize, Deserialize)]
pub(crate) struct HelmUndo {
    #[serde(flatten)]
    cluster: ClusterIdentity,
    pub(super) name: String,
    pub(super) namespace: String,
    /// The revision before the change, or 0 if the release was not installed.
    pub(super) revision: u64,
    pub(super) undo: HelmCommand,
    /// The last revision of a release that was uninstalled with its history kept.
    pub(super) uninstalled_revision: Option<u64>,
    /// The revision that a killed Helm had left pending, or the failed one of a release that is uninstalled. `revision`
    /// is then the deployed one, if there was one.
    #[serde(default)]
    pub(super) abandoned_revision: Option<u64>,
    /// If the change purges the history, the Secrets that hold it, as a JSON list of addresses and objects.
    pub(super) history: Option<StoredContent>,
    #[serde(default)]
    pub(super) overwritten: Vec<OverwrittenObject>,
    #[serde(default)]
    pub(super) creates_namespace: bool,
    /// The workloads that were not healthy before the change.
    #[serde(default)]
    unhealthy: Vec<ObjectAddress>,
    #[serde(default)]
    wait_timeout: WaitTimeout,
    /// For a release of Flux's, the options that say where it is stored and who is impersonated. They are not with the
    /// target's options, which lose any that looks like a secret, because the task could not give them again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    flux_options: BTreeMap<String, String>,
}

impl HelmUndo {
    /// Returns `None` if the change cannot be undone.
    pub(super) async fn of(
        identity: ClusterIdentity,
        helm: &HelmReader,
        change: &Change<HelmOperation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<Self>> {
        let Some((earlier, undo)) = change.operation.earlier.clone().zip(change.undo.as_ref()) else { return Ok(None) };
        let (EarlierState { name, namespace, latest, abandoned, restored, overwritten, .. }, cluster) =
            (*earlier, helm.required_cluster()?);
        let number = |(listed, _): &(ListedRelease, ReleaseDetails)| listed.revision.parse().ok();
        let abandoned_revision = latest.as_ref().and_then(number).filter(|_| abandoned.is_some() || restored.is_some());
        let latest = restored.or(latest);
        let revision = latest.as_ref().and_then(number);
        let installed = latest.filter(|(listed, _)| listed.status != "uninstalled");
        let uninstalled_revision = revision.filter(|_| installed.is_none());
        let mut state = Self {
            cluster: identity,
            name,
            namespace,
            revision: revision.filter(|_| installed.is_some()).unwrap_or(0),
            undo: undo.command.clone().switch("keep-history", uninstalled_revision.is_some()),
            uninstalled_revision,
            abandoned_revision,
            history: None,
            overwritten,
            creates_namespace: false,
            unhealthy: Vec::new(),
            wait_timeout: WaitTimeout::of(args),
            flux_options: [FLUX_STORAGE, "release_name", "release_namespace", "impersonate_user"]
                .into_iter()
                .filter(|_| args.get(FLUX_STORAGE).is_some())
                .filter_map(|option| Some((option.into(), args.text(option)?.into())))
                .collect(),
        };
        let Some((listed, release)) = installed else {
            // A namespace that the user may not read is not taken to be missing.
            state.creates_namespace = args.flag("create_namespace")
                && matches!(cluster.get(&ObjectAddress::of_namespace(&state.namespace)).await, Ok(None));
            return Ok(Some(state));
        };
        let workloads = read_workloads(cluster, &release, &state.namespace).await.unwrap_or_default();
        let unhealthy =
            workloads.into_iter().filter(|(address, live)| health_problem(&address.resource, live).is_some());
        state.unhealthy = unhealthy.map(|(address, _)| address).collect();
        if change.operation.action == Some(Action::Delete) && args.flag("purge") {
            // Helm's other drivers keep the history elsewhere.
            let Some(history) = listed.read_history(cluster).await.ok().filter(|history| !history.is_empty()) else {
                return Ok(None);
            };
            state.history = Some(context.run.gate.store_content(json!(history).to_string().as_bytes()).await?);
        }
        Ok(Some(state))
    }

    pub(super) async fn read_latest(&self, helm: &HelmReader) -> Result<Option<(ListedRelease, ReleaseDetails)>> {
        helm.read_latest(&self.name, &self.namespace, RELEASE_STATES).await
    }

    /// The newest revision that the history had before the change.
    pub(super) fn last_revision(&self) -> u64 {
        self.uninstalled_revision.or(self.abandoned_revision).unwrap_or(self.revision)
    }

    /// Whether Helm made this revision by rolling back to the one before the change.
    pub(super) fn is_rollback(&self, release: &ReleaseDetails) -> bool {
        release.description() == format!("Rollback to {}", self.revision)
    }

    /// The namespace that the install created, if it is still there.
    pub(super) async fn created_namespace(&self, cluster: &ClusterReader) -> Result<Option<(ObjectAddress, Json)>> {
        let address = ObjectAddress::of_namespace(&self.namespace);
        let live = if self.creates_namespace { cluster.get(&address).await? } else { None };
        Ok(live.map(|live| (address, live)))
    }

    /// Adds to `diff` how the release, and the objects that its undo has written, differ from the earlier revision.
    async fn compare_release(&self, helm: &HelmReader, latest: Option<&Release>, diff: &mut Diff) -> Result<()> {
        if let Some((listed, release)) = latest.filter(|_| self.revision > 0) {
            if listed.status == "deployed" && self.is_rollback(release) {
                return self.compare_objects(helm.required_cluster()?, release, diff).await;
            }
            if listed.revision == self.last_revision().to_string()
                || is_deployed_as(helm, listed, release, self.revision).await
            {
                return Ok(());
            }
        } else if latest.is_none() && self.revision == 0 {
            return Ok(());
        }
        diff.before += &if self.revision == 0 {
            "# not installed\n".into()
        } else {
            format!("# as in revision {}\n", self.revision)
        };
        diff.after += &latest.map_or("# not installed\n".into(), |(listed, _)| {
            format!("# revision {} of {} is {}\n", listed.revision, listed.chart, listed.status)
        });
        Ok(())
    }

    async fn compare_objects(&self, cluster: &ClusterReader, release: &ReleaseDetails, diff: &mut Diff) -> Result<()> {
        for (live, wanted) in find_drift(cluster, release, &self.namespace, &[PatchType::Strategic]).await? {
            if let Some(address) = find_address(cluster, &wanted, &self.namespace).await?
                && !self.overwritten.iter().any(|object| object.address.is_same_object(&address))
            {
                let hidden = HiddenFields::default();
                add_object(
                    diff,
                    &address,
                    ObjectDiff::between(&address.resource, Some(&wanted), live.as_ref(), &hidden),
                );
            }
        }
        Ok(())
    }
}

/// Reads another revision of the same release, unless it has left the history.
pub(super) async fn read_other(helm: &HelmReader, latest: &ListedRelease, revision: u64) -> Option<ReleaseDetails> {
    helm.read_revision(&ListedRelease { revision: revision.to_string(), ..latest.clone() }).await.ok()
}

/// Reads another revision, if it has the same chart, values and objects as the latest.
pub(super) async fn read_alike(
    helm: &HelmReader,
    latest: &ListedRelease,
    release: &ReleaseDetails,
    revision: u64,
) -> Option<ReleaseDetails> {
    let other = read_other(helm, latest, revision).await?;
    let is_alike = release.values() == other.values()
        && release.objects().ok()? == other.objects().ok()?
        && helm.chart_of(latest, revision).await? == (latest.chart.clone(), latest.app_version.clone());
    is_alike.then_some(other)
}

pub(super) async fn is_deployed_as(
    helm: &HelmReader,
    listed: &ListedRelease,
    release: &ReleaseDetails,
    revision: u64,
) -> bool {
    listed.status == "deployed"
        && read_alike(helm, listed, release, revision)
            .await
            .is_some_and(|other| other.hooks().ok() == release.hooks().ok())
}

/// The values are hidden, because a chart may compute any of them from a secret that a rollback does not know.
fn add_object(diff: &mut Diff, address: &ObjectAddress, object: ObjectDiff) {
    let Diff { before, after, .. } = object.without_values().to_diff();
    diff.before += &format!("# {address}\n{before}");
    diff.after += &format!("# {address}\n{after}");
}

/// What the undo of a change with these report entries does not restore.
pub(super) fn unrecoverable_loss(summaries: &[ChangeSummary]) -> Option<String> {
    let losses = summaries.iter().filter(|entry| !entry.can_be_undone).filter_map(|entry| match entry.action {
        Action::Create => Some(format!("the creation of {}", entry.subject.name)),
        Action::Delete => Some(format!("what {} held", entry.subject.name)),
        Action::Update | Action::Run => None,
    });
    Some(losses.format(", ").to_string()).filter(|text| !text.is_empty())
}

impl Reversible for ReleaseTarget {
    type UndoState = HelmUndo;

    async fn reopen(state: HelmUndo, request: &UndoRequest<'_>) -> Result<Self> {
        let mut options = request.options.clone();
        options.extend(state.flux_options.into_iter().map(|(name, value)| (name.into(), value.into())));
        let request = UndoRequest { options, context: request.context.clone(), ..*request };
        state.cluster.reopen::<Self>(&request, |target| target.reader().required_cluster()).await
    }

    async fn plan_undo(&self, state: HelmUndo, request: &UndoRequest<'_>) -> Result<UndoPlan<HelmOperation>> {
        plan_undo(self.reader(), &state, request).await
    }

    async fn verify_undo(&self, state: HelmUndo, request: &UndoRequest<'_>) -> Result<Option<Diff>> {
        let (helm, cluster) = (self.reader(), self.reader().required_cluster()?);
        let mut diff = Diff::default();
        let latest = state.read_latest(helm).await?.filter(|(listed, _)| listed.status != "uninstalled");
        state.compare_release(helm, latest.as_ref(), &mut diff).await?;
        if let Some(restored) = latest.filter(|_| state.revision > 0) {
            let schemas = ChangedSchemas::of_run(helm, &state, request);
            for write in schemas.plan_lost_fields(&restored).await? {
                add_object(&mut diff, &write.address, ObjectDiff { before: write.body().clone(), after: json!({}) });
            }
        }
        for object in &state.overwritten {
            let live = find_object(cluster, &object.address).await?;
            if let Some(difference) = object.undo(helm, live.as_ref()).and_then(|undo| undo.difference(live.as_ref())) {
                add_object(&mut diff, &object.address, difference);
            }
        }
        if let Some((address, _)) = state.created_namespace(cluster).await?.filter(|(_, live)| !is_terminating(live)) {
            diff.after += &format!("# {address} exists\n");
        }
        Ok(Some(diff).filter(|diff| diff.before != diff.after))
    }

    async fn wait_until_healthy(&self, state: HelmUndo, _: &UndoRequest<'_>) -> Result<()> {
        let (helm, cluster) = (self.reader(), self.reader().required_cluster()?);
        if let Some((address, live)) = state.created_namespace(cluster).await? {
            return wait_until_gone(cluster, &address, Some(live)).await;
        }
        let (mut workloads, mut unhealthy) = (Vec::new(), state.unhealthy.clone());
        if state.revision > 0
            && let Some((_, release)) = state.read_latest(helm).await?
        {
            workloads = read_workloads(cluster, &release, &state.namespace).await?;
        }
        for OverwrittenObject { address, before, .. } in
            state.overwritten.iter().filter(|object| runs_pods(&object.before))
        {
            workloads.extend(cluster.get(address).await?.map(|live| (address.clone(), live)));
            unhealthy.extend(health_problem(&address.resource, before).map(|_| address.clone()));
        }
        let (doubtful, sound) = workloads.into_iter().partition(|(address, _)| unhealthy.contains(address));
        let wait = |workloads, was_healthy| state.wait_timeout.wait_for_health(cluster, workloads, was_healthy);
        let (sound, doubtful) = tokio::join!(wait(sound, true), wait(doubtful, false));
        sound.and(doubtful)
    }
}
