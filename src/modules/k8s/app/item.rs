//! Plans the write of one object of an app's source.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use json_patch::jsonptr::{Pointer, PointerBuf};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::MAX_CONCURRENT_REQUESTS;
use super::annotations::{HelmAction, Hook, SyncRole, is_hook, kind_rank};
use super::autoscaling::{REPLICAS, passes_to_autoscaler};
use super::conventions::{Conventions, has_flux_policy};
use super::dry_run::DryRun;
use super::helm_release::is_of_release;
use super::ignore_differences::{ignore_differences, keep_live_values};
use super::members::{Members, member_key};
use super::record::{ApplySet, FIELD_MANAGER, server_side_apply};
use super::sync_options::SyncOptions;
use crate::cluster::{
    ApiResource, ClusterReader, FieldTransfer, FieldValidation, Json, ObjectAddress, ObjectWrite, Takeover,
    WriteAction, fold_string_data, is_access_error, is_invalid, items, normalize, text,
};
use crate::contract::{Args, Change};
use crate::modules::k8s::manifests::Document;
use crate::modules::k8s::operation::{ObjectOperation, PlanHints, WriteRole};
use crate::modules::k8s::planned_write::{PlannedWrite, generate_name};
use crate::modules::k8s::recovery::is_terminating;
use crate::value::{Error, Location, Result};

/// One object of the source, with its planned write and its progress in the sync.
pub(super) struct SyncItem {
    pub planned: PlannedWrite,
    /// Whether the object still needs to be written.
    pub needs_write: bool,
    /// The planned write as a change. It is set from when it is announced until it is applied.
    pub announced: Option<Change<ObjectOperation>>,
    pub dry_run: DryRun,
    pub hook: Option<Hook>,
    /// Whether this is a hook that the current sync has created.
    pub has_run: bool,
    pub wave: i64,
    /// The objects that must be deleted before this one is created, such as an earlier run of a hook.
    pub predecessors: Vec<(ObjectAddress, Json)>,
    /// The object as it was last seen in the cluster.
    pub current: Option<Json>,
    /// The other app that has the object now.
    pub previous_app: Option<String>,
    /// Set for a Job with a time to live that has not failed.
    pub job_digest: Option<String>,
    /// Set while the cluster lacks the object's kind. The item is planned again once it has it.
    pub postponed: Option<Document>,
    pub location: Option<Location>,
}

impl SyncItem {
    pub(super) fn apply_order(&self) -> (i64, u8) {
        (self.wave, kind_rank(&self.planned.address().resource))
    }

    /// Whether the live object was created from this hook, which has a `generateName`.
    pub(super) fn is_origin_of(&self, (address, live): &(ObjectAddress, Json)) -> bool {
        let (kind, namespace, _) = member_key(address);
        let (hook_kind, hook_namespace, _) = member_key(self.planned.address());
        (kind, namespace) == (hook_kind, hook_namespace)
            && live["metadata"]["generateName"] == self.planned.write.body()["metadata"]["generateName"]
    }
}

/// Turns the documents of an app's source into [`SyncItem`]s.
#[derive(Clone, Copy)]
pub(super) struct ItemPlanner<'a> {
    pub args: &'a Args,
    pub set: &'a ApplySet,
    pub cluster: &'a ClusterReader,
    pub members: &'a Members,
    /// The whole source.
    pub documents: &'a [Document],
    pub action: Option<HelmAction>,
}

impl ItemPlanner<'_> {
    pub(super) async fn plan_documents(&self, documents: Vec<&Document>) -> Result<Vec<SyncItem>> {
        let mut futures = Vec::new();
        for document in documents {
            let locate = |error: Error| if is_access_error(&error) { error } else { error.at(&document.location) };
            futures.push(self.plan_document(document).map(move |item| item.map_err(locate)).boxed());
        }
        let items: Vec<_> = stream::iter(futures).buffered(MAX_CONCURRENT_REQUESTS).try_collect().await?;
        Ok(items.into_iter().flatten().collect())
    }

    /// Returns `None` for a document that is never applied.
    async fn plan_document(&self, document: &Document) -> Result<Option<SyncItem>> {
        let conventions = Conventions::of(self.args);
        let hook = match conventions.role(&document.body, self.action)? {
            SyncRole::Skipped => return Ok(None),
            SyncRole::Regular => None,
            SyncRole::Hook(hook) => Some(hook),
        };
        let is_idle = hook.as_ref().is_some_and(|hook| hook.phases.is_empty());
        let (resource, is_served) = self.find_resource(document, is_idle).await?;
        let (write, has_generated_name) = self.build_write(&resource, document, hook.is_some())?;
        let address = write.address.clone();
        let live = if is_served && !has_generated_name && !is_idle { self.find_live(&address).await? } else { None };
        let mut item = SyncItem {
            planned: PlannedWrite { has_generated_name, ..PlannedWrite::new(write.clone(), None) },
            needs_write: !is_idle,
            announced: None,
            dry_run: if is_served { DryRun::Untried } else { DryRun::Impossible },
            has_run: false,
            wave: conventions.wave(&document.body)?,
            predecessors: Vec::from_iter(live.clone().map(|live| (address.clone(), live))),
            previous_app: live.as_ref().and_then(|live| self.set.other_owner(live)).map(String::from),
            job_digest: job_digest(&resource, document, live.as_ref()).filter(|_| hook.is_none()),
            postponed: (!is_served).then(|| document.clone()),
            location: document.location.clone(),
            current: live.clone(),
            hook,
        };
        let mut ignored = Vec::new();
        let is_replaceable = |object| SyncOptions::of(self.args, object).is_replaceable(&resource);
        match &live {
            Some(old) if item.hook.is_some() && is_replaceable(old) => {
                let is_foreign = !self.set.owns(&address, old)
                    && !is_hook(old)
                    && !is_of_release(old, self.args.required_text("name"));
                if is_foreign {
                    return Err(Error::new(format!("the hook {address} would replace an object that is not a hook")));
                }
            }
            Some(old) if conventions.leaves_alone(&document.body, old) => {
                (item.needs_write, item.previous_app) = (false, None);
                (item.planned.live, item.predecessors) = (live.clone(), Vec::new());
            }
            Some(old) if !is_terminating(old) => self.plan_update(&mut item, &mut ignored, old).await?,
            _ => {}
        }
        if has_generated_name && item.hook.as_ref().is_some_and(|hook| hook.delete_before_creation) {
            item.predecessors = self.members.values().filter(|member| item.is_origin_of(member)).cloned().collect();
        }
        let runs_anew = item.hook.is_some() && is_replaceable(&document.body);
        item.planned.hints = plan_hints(document, &item.planned, runs_anew, ignored);
        Ok(Some(item))
    }

    /// Also returns whether the cluster has the kind. If it has not, the resource only stands in for it.
    async fn find_resource(&self, document: &Document, is_idle: bool) -> Result<(ApiResource, bool)> {
        let (api_version, kind) = (document.api_version(), document.kind());
        if !is_idle && !SyncOptions::of(self.args, &document.body).may_skip_dry_run() {
            return Ok((self.cluster.resource(api_version, kind).await?, true));
        }
        let stand_in = || ApiResource {
            api_version: api_version.into(),
            kind: kind.into(),
            namespaced: true,
            ..Default::default()
        };
        let found = self.cluster.find_resource(api_version, kind).await?;
        Ok(found.map_or_else(|| (stand_in(), false), |resource| (resource, true)))
    }

    /// The apply of the document as a member of the app. Also returns whether the name has been generated.
    fn build_write(&self, resource: &ApiResource, document: &Document, is_hook: bool) -> Result<(ObjectWrite, bool)> {
        let mut body = document.body.clone();
        let declared = text(&body["metadata"]["namespace"]);
        // Flux has no default namespace, and a kind that the cluster lacks has no plural yet.
        let needs_namespace = resource.namespaced && !resource.plural.is_empty();
        if needs_namespace && declared.is_empty() && Conventions::of(self.args) == Conventions::Flux {
            return Err(Error::new(format!("the {} `{}` has no namespace", resource.kind, document.name()))
                .hint("give it one, or set `targetNamespace` in its Kustomization"));
        }
        let namespace = resource.namespaced.then_some(if declared.is_empty() { &self.set.namespace } else { declared });
        let patch = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {
            "namespace": namespace, "creationTimestamp": null, "managedFields": null, "resourceVersion": null, "uid": null,
        }});
        json_patch::merge(&mut body, &patch);
        if resource.is_secret() {
            fold_string_data(&mut body);
        }
        // A controller writes the rules of an aggregated role, and applying any would empty it for a moment.
        if resource.is("rbac.authorization.k8s.io", "ClusterRole") && !body["aggregationRule"].is_null() {
            json_patch::merge(&mut body, &json!({"rules": null}));
        }
        let prefix = text(&body["metadata"]["generateName"]);
        let has_generated_name = document.name().is_empty() && is_hook && !prefix.is_empty();
        if has_generated_name {
            body["metadata"]["name"] = generate_name(prefix).into();
        } else if document.name().is_empty() {
            return Err(
                Error::new(format!("the {} has no name", resource.kind)).hint("only a hook may use `generateName`")
            );
        }
        let address = ObjectAddress::of(resource, &body);
        if address.is_same_object(&self.set.parent) {
            return Err(Error::new(format!("{address} is the app's own record, and cannot be in its source")));
        }
        self.set.mark_as_member(&address, &mut body);
        // Flux passes a built-in kind through its Go type, which drops unknown fields.
        let drops_unknown = Conventions::of(self.args) == Conventions::Flux && resource.is_built_in();
        let validates = SyncOptions::of(self.args, &body).validates() && !drops_unknown;
        let write = ObjectWrite {
            validation: if validates { FieldValidation::default() } else { FieldValidation::Ignore },
            transfer: Some(FieldTransfer::default()),
            user: Conventions::writer(self.args),
            ..server_side_apply(&address, body)
        };
        Ok((write, has_generated_name))
    }

    async fn find_live(&self, address: &ObjectAddress) -> Result<Option<Json>> {
        let member = self.members.get(&member_key(address));
        if let Some((_, live)) = member.filter(|(listed, _)| listed == address) {
            return Ok(Some(live.clone()));
        }
        // The server cannot show the object in a version that only this sync's change to a CRD adds.
        let in_new_version = member.map(|(_, live)| {
            let mut live = live.clone();
            live["apiVersion"] = address.resource.api_version.as_str().into();
            live
        });
        Ok(self.cluster.get(address).await?.or(in_new_version))
    }

    /// Turns the item's creation into an update of `live`, unless the object must be made anew.
    async fn plan_update(&self, item: &mut SyncItem, ignored: &mut Vec<PointerBuf>, live: &Json) -> Result<()> {
        let mut creation = item.planned.write.clone();
        if let WriteAction::Apply { object, .. } = &mut creation.action {
            *ignored = ignore_differences(self.args, &creation.address, object, live)?;
        }
        let (address, resource) = (&creation.address, &creation.address.resource);
        let options = SyncOptions::of(self.args, creation.body());
        let takeover = match (options.migrates_fields(), self.set.owns(address, live)) {
            _ if Conventions::of(self.args) == Conventions::Flux => {
                Takeover::Flux { keeps_edits: has_flux_policy(creation.body(), "ssa", "Merge") }
            }
            (false, _) => Takeover::Nobody,
            (true, true) => Takeover::Deployers,
            (true, false) => Takeover::Adoption,
        };
        let update = |ignored: &[PointerBuf], live: &Json| {
            let mut write = creation.clone();
            keep_ignored_fields(&mut write, ignored, live, takeover);
            write
        };
        if passes_to_autoscaler(self.cluster, self.documents, &update(ignored, live), live).await? {
            ignored.push(REPLICAS.to_buf());
        }
        let propose = |live: Option<Json>| {
            let write = live.as_ref().map_or_else(|| creation.clone(), |live| update(ignored, live));
            Ok(PlannedWrite::new(write, live))
        };
        let (planned, rejection) =
            PlannedWrite::with_dry_run(self.cluster, Some(live.clone()), propose, |_| true).await?;
        // The server has many words for an immutable field. What tells one is that a new object would be valid.
        let is_forced = options.forces_change() && SyncOptions::of(self.args, live).is_replaceable(resource);
        if is_forced && rejection.as_ref().is_some_and(is_invalid) {
            return Ok(());
        }
        let [before, after] =
            [&planned.live, &planned.predicted].map(|side| side.as_ref().map(|object| normalize(resource, object)));
        item.needs_write = rejection.is_some() || planned.is_takeover() || before != after;
        item.dry_run = rejection.map_or(DryRun::Accepted(planned.predicted.clone()), DryRun::Rejected);
        item.planned = planned;
        item.predecessors.clear();
        Ok(())
    }
}

/// Makes an apply leave the `ignored` fields as they are in `live`, and sets what it takes from other managers.
fn keep_ignored_fields(write: &mut ObjectWrite, ignored: &[PointerBuf], live: &Json, takeover: Takeover) {
    let plan_transfer =
        |write: &ObjectWrite| FieldTransfer::plan(&write.address.resource, live, FIELD_MANAGER, write.body(), takeover);
    write.transfer = Some(plan_transfer(write));
    if ignored.is_empty() {
        return;
    }
    let kept = write.without_dropped_fields(live.clone(), live);
    let mut object = write.body().clone();
    keep_live_values(ignored, &mut object, live);
    // The apply would remove an ignored field that only an earlier source declared.
    for pointer in ignored.iter().filter(|pointer| pointer.resolve(&kept).is_err()) {
        if let (Ok(value), Err(_)) = (pointer.resolve(live), pointer.resolve(&object)) {
            drop(pointer.assign(&mut object, value.clone()));
        }
    }
    write.action = server_side_apply(&write.address, object).action;
    write.transfer = Some(plan_transfer(write));
}

fn job_digest(resource: &ApiResource, document: &Document, live: Option<&Json>) -> Option<String> {
    let expires = resource.is("batch", "Job") && !document.body["spec"]["ttlSecondsAfterFinished"].is_null();
    let conditions = live.map_or(&[][..], |live| items(&live["status"]["conditions"]));
    let has_failed = conditions.iter().any(|condition| condition["type"] == "Failed" && condition["status"] == "True");
    (expires && !has_failed).then(|| hex::encode(Sha256::digest(document.stable_text())))
}

fn plan_hints(document: &Document, planned: &PlannedWrite, runs_anew: bool, ignored: Vec<PointerBuf>) -> PlanHints {
    let mut volatile = document.volatile.clone();
    // The request has a Secret's `stringData` under `data`.
    for pointer in volatile.pointers.iter_mut().filter(|_| planned.address().resource.is_secret()) {
        if let Some(key) = pointer.strip_prefix(Pointer::from_static("/stringData")) {
            *pointer = key.with_leading_token("data");
        }
    }
    let tools = planned.write.transfer.iter().flat_map(FieldTransfer::other_tools).join(", ");
    PlanHints {
        role: if runs_anew { WriteRole::Hook } else { WriteRole::Ordinary },
        ignored,
        volatile,
        note: planned.is_takeover().then(|| format!("taken over from {tools}")),
        ..PlanHints::default()
    }
}
