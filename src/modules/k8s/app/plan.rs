//! Compares an app's source with the cluster, to plan which objects to create, update and prune, and which hooks to
//! run.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::annotations::HelmAction;
use super::conventions::Conventions;
use super::denied_reads::{leave_out_denied, presumed_record};
use super::dry_run::{dry_run_creations, with_new_containers};
use super::handover::take_from_other_apps;
use super::health_checks::HealthChecks;
use super::helm_release::ReleaseTakeover;
use super::item::{ItemPlanner, SyncItem};
use super::members::{MemberKey, list_members, member_key, member_selections, resource_versions};
use super::namespace::plan_namespace;
use super::prune::{PruneCandidate, clear_the_way, plan_pruning};
use super::record::{AppRecord, ApplySet};
use super::source::RenderedSource;
use crate::cluster::{ClusterReader, Json, ObjectAddress, ObjectSelection};
use crate::contract::{Args, Context};
use crate::modules::k8s::manifests::Document;
use crate::modules::k8s::planned_write::PlannedWrite;
use crate::value::{Error, Result};

/// Everything that a sync of one app must do.
pub(super) struct SyncPlan {
    pub apply_set: ApplySet,
    /// The ApplySet's parent Secret and the record in it, if the Secret exists.
    pub stored: Option<(Json, AppRecord)>,
    /// The change to the app's namespace, if one is needed and the namespace is not in the source.
    pub namespace: Option<PlannedWrite>,
    pub items: Vec<SyncItem>,
    /// The source's Jobs that have run, and that their time to live has removed.
    pub cleared_jobs: Vec<SyncItem>,
    pub prune_candidates: Vec<PruneCandidate>,
    pub releases: ReleaseTakeover,
    pub action: Option<HelmAction>,
    /// Whether a removal leaves the record, because the app has objects that only a later run can hand over or prune.
    pub keeps_record: bool,
    pub health_checks: HealthChecks,
    pub revision: String,
    /// Whether the sync puts `revision` in the record. The items no longer tell that once they are written.
    pub records_revision: bool,
    pub hooks_digest: String,
    /// The lists in which the app's objects were found, and the resource version that each object had.
    selections: Vec<ObjectSelection>,
    versions: HashMap<MemberKey, Json>,
}

impl SyncPlan {
    pub(super) async fn build(
        args: &Args,
        context: &Context,
        cluster: &ClusterReader,
        rendered: &RenderedSource,
        stored: Option<(Json, AppRecord)>,
        action: Option<HelmAction>,
    ) -> Result<Self> {
        let apply_set = ApplySet::from_args(args)?;
        let record = stored.as_ref().map(|(_, record)| record.clone());
        let record = record.unwrap_or_else(|| presumed_record(cluster, &apply_set, &rendered.documents));
        let documents = &rendered.documents;
        let selections = member_selections(cluster, &apply_set, &record, documents).await?;
        let mut members = list_members(cluster, &apply_set, &selections).await?;
        let versions = resource_versions(&members);
        let planner = ItemPlanner { args, set: &apply_set, cluster, members: &members, documents, action };

        // Namespaces and CRDs are planned first, because the other objects may need them.
        let is_container = |document: &&Document| matches!(document.kind(), "Namespace" | "CustomResourceDefinition");
        let (first, rest): (Vec<_>, Vec<_>) = documents.iter().partition(is_container);
        let mut items = planner.plan_documents(first).await?;
        let namespace = plan_namespace(args, cluster, &items, stored.is_some()).await?;
        let overlay = with_new_containers(cluster, &items, namespace.as_ref());
        items.extend(ItemPlanner { cluster: &overlay, ..planner }.plan_documents(rest).await?);
        reject_duplicates(&items)?;
        items.sort_by_key(SyncItem::apply_order);
        take_from_other_apps(context, cluster, &mut items).await?;

        let releases = ReleaseTakeover::plan(args, cluster, &apply_set, stored.as_ref(), rendered, &items).await?;
        members.extend(releases.leftovers.iter().map(|object| (member_key(&object.0), object.clone())));
        let wanted: HashSet<_> = items.iter().map(|item| member_key(item.planned.address())).collect();
        let generated = items.iter().filter(|item| item.planned.has_generated_name).collect_vec();
        members.retain(|key, member| !wanted.contains(key) && !generated.iter().any(|hook| hook.is_origin_of(member)));
        let leftovers = members.into_values().collect();
        let prune_candidates =
            plan_pruning(args, context, &overlay.fork(), &apply_set, &items, documents, leftovers).await?;
        let has_run = |item: &mut SyncItem| {
            item.planned.live.is_none() && item.job_digest.as_ref().is_some_and(|digest| record.jobs.contains(digest))
        };
        let cleared_jobs = items.extract_if(.., has_run).collect();

        let hooks = documents.iter().filter(|document| Conventions::of(args).is_hook(&document.body));
        let hooks: String = hooks.map(Document::stable_text).collect();
        let hooks_digest = if hooks.is_empty() { hooks } else { hex::encode(Sha256::digest(hooks)) };
        let mut plan = Self {
            apply_set,
            stored,
            namespace,
            items,
            cleared_jobs,
            prune_candidates,
            releases,
            action,
            keeps_record: false,
            health_checks: HealthChecks::default(),
            revision: rendered.revision.clone(),
            records_revision: false,
            hooks_digest,
            selections,
            versions,
        };
        leave_out_denied(cluster, &mut plan);
        plan.records_revision = plan.needs_sync() || plan.stored.is_none();
        if plan.needs_sync() {
            dry_run_creations(cluster, &overlay, &mut plan.items).await?;
            clear_the_way(&mut plan.items, &mut plan.prune_candidates);
        }
        Ok(plan)
    }

    /// Whether the app's record and its objects are still as this plan found them.
    pub(super) async fn is_current(&self, cluster: &ClusterReader) -> Result<bool> {
        let (record, members) = tokio::try_join!(
            cluster.get(&self.apply_set.parent),
            list_members(cluster, &self.apply_set, &self.selections)
        )?;
        Ok(record.as_ref() == self.stored.as_ref().map(|(secret, _)| secret)
            && resource_versions(&members) == self.versions)
    }

    /// Whether there is anything to do besides updating the record. Hooks run only if there is.
    pub(super) fn needs_sync(&self) -> bool {
        self.items.iter().any(|item| item.hook.is_none() && item.needs_write)
            || self.prune_candidates.iter().any(|leftover| leftover.keep_reason.is_none())
            || !self.releases.writes.is_empty()
            || self.stored.as_ref().map_or("", |(_, record)| &record.hooks_digest) != self.hooks_digest
    }

    /// Whether any of the app's objects exists.
    pub(super) fn has_live_objects(&self) -> bool {
        self.items.iter().any(|item| item.current.is_some() && item.hook.is_none())
    }

    /// Whether another tool or another app has installed the app already.
    pub(super) fn is_installed_by_others(&self) -> bool {
        let was_deployed = |item: &SyncItem| {
            let mut tools = item.planned.write.transfer.iter().flat_map(|transfer| transfer.other_tools());
            // People create a Secret or a namespace by hand before they install a chart.
            let is_prerequisite = item.apply_order().1 == 0 || item.planned.address().resource.is_secret();
            item.hook.is_none() && !is_prerequisite && (tools.next().is_some() || item.previous_app.is_some())
        };
        self.releases.has_own_release || self.items.iter().any(was_deployed)
    }

    /// The addresses of all the source's objects.
    pub(super) fn source_addresses(&self) -> impl Iterator<Item = &ObjectAddress> {
        self.items.iter().chain(&self.cleared_jobs).map(|item| item.planned.address())
    }

    /// See [`AppRecord::jobs`].
    pub(super) fn job_digests(&self) -> BTreeSet<String> {
        self.items.iter().chain(&self.cleared_jobs).filter_map(|item| item.job_digest.clone()).collect()
    }
}

fn reject_duplicates(items: &[SyncItem]) -> Result<()> {
    let duplicate = items.iter().map(|item| item.planned.address()).duplicates_by(|address| member_key(address)).next();
    duplicate.map_or(Ok(()), |address| Err(Error::new(format!("{address} is in the source twice"))))
}
