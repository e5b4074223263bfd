//! Decides how to undo a change to a Helm release, so that nothing goes that the change did not create.

use itertools::Itertools;

use super::drift::{locate_objects, read_objects};
use super::earlier_state::has_object;
use super::operation::HelmOperation;
use super::summary::is_kept;
use super::target::HelmReader;
use super::undo::{HelmUndo, is_deployed_as, read_alike, read_other};
use super::undo_schemas::ChangedSchemas;
use crate::cluster::helm::{ListedRelease, ReleaseDetails, StoredRevision};
use crate::cluster::{ClusterReader, Json, ObjectAddress, ObjectWrite, WriteAction, normalize};
use crate::contract::{StoredContent, UndoPlan, UndoRequest};
use crate::modules::k8s::object_undo::find_object;
use crate::modules::k8s::operation::ObjectOperation;
use crate::modules::k8s::recovery::is_terminating;
use crate::modules::k8s::undo::loss_on_deletion;
use crate::value::{Error, Result};

type Objects = Vec<(ObjectAddress, Json)>;

/// An undo while it is planned.
struct UndoPlanner<'a> {
    helm: &'a HelmReader,
    state: &'a HelmUndo,
    request: &'a UndoRequest<'a>,
    /// The cluster without the objects that the operations so far delete.
    cluster: ClusterReader,
    operations: Vec<HelmOperation>,
    /// The first reason not to go on.
    conflict: Option<String>,
    can_be_forced: bool,
}

pub(super) async fn plan_undo(
    helm: &HelmReader,
    state: &HelmUndo,
    request: &UndoRequest<'_>,
) -> Result<UndoPlan<HelmOperation>> {
    let cluster = helm.required_cluster()?.fork();
    let mut planner =
        UndoPlanner { helm, state, request, cluster, operations: Vec::new(), conflict: None, can_be_forced: true };
    planner.plan_release().await?;
    planner.plan_overwritten_objects().await?;
    let leftover = planner.plan_namespace().await?;
    let UndoPlanner { operations, conflict, can_be_forced, .. } = planner;
    Ok(match conflict {
        Some(reason) => UndoPlan::Conflict { reason, forced: can_be_forced.then_some(operations) },
        None if let Some(reason) = leftover => UndoPlan::Partial { operations, reason },
        None if operations.is_empty() => UndoPlan::NotNeeded,
        None => UndoPlan::Clean(operations),
    })
}

/// Whether this undo may have made the revision. Helm replaces the description of a rollback that fails.
fn is_rollback_attempt(state: &HelmUndo, listed: &ListedRelease, release: &ReleaseDetails) -> bool {
    state.is_rollback(release) || (listed.status == "failed" && release.description().starts_with("Rollback"))
}

impl UndoPlanner<'_> {
    fn write(&mut self, write: ObjectWrite) {
        self.operations.push(ObjectOperation::from(write).into());
    }

    fn add_conflict(&mut self, reason: impl Into<String>) {
        self.conflict.get_or_insert(reason.into());
    }

    /// Adds a conflict that `--force` cannot override.
    fn refuse(&mut self, reason: impl Into<String>) {
        (self.conflict, self.can_be_forced) = (Some(reason.into()), false);
    }

    async fn locate(&self, release: Option<&ReleaseDetails>) -> Result<Objects> {
        let manifests = release.map(ReleaseDetails::objects).transpose()?.unwrap_or_default();
        locate_objects(&self.cluster, manifests, &self.state.namespace).await
    }

    /// Refuses while a CRD that the run has changed has no room for one of the manifests. A rollback tries such an undo
    /// again after the others, among which is that of the CRD.
    async fn await_schemas(&mut self, manifests: &[Json]) -> Result<()> {
        if let Some(definition) =
            ChangedSchemas::of_run(self.helm, self.state, self.request).find_obstacle(manifests).await?
        {
            self.refuse(format!("{definition} has no room for its earlier objects"));
        }
        Ok(())
    }

    async fn plan_release(&mut self) -> Result<()> {
        let (helm, state) = (self.helm, self.state);
        let latest = state.read_latest(helm).await?;
        if let Some(history) = &state.history
            && self.plan_reinstall(history, latest.as_ref()).await?
        {
            return Ok(());
        }
        let Some((latest, release)) = latest else {
            if state.revision > 0 {
                self.refuse("someone has removed it since");
            }
            return Ok(());
        };
        let number: u64 = latest.revision.parse().unwrap_or_default();
        let earlier = if state.revision > 0 { read_other(helm, &latest, state.revision).await } else { None };
        let is_as_it_was = match latest.status.as_str() {
            "uninstalled" => state.uninstalled_revision.is_some(),
            "uninstalling" => false,
            _ => {
                number == state.abandoned_revision.unwrap_or(state.revision)
                    || (earlier.is_some() && is_deployed_as(helm, &latest, &release, state.revision).await)
            }
        };
        if is_as_it_was {
            // A remediation has rolled it back while its CRDs were still the new ones.
            if latest.status == "deployed" && release.description().starts_with("Rollback") {
                self.await_schemas(&release.objects()?).await?;
                let schemas = ChangedSchemas::of_run(helm, state, self.request);
                for write in schemas.plan_lost_fields(&(latest, release)).await? {
                    self.write(write);
                }
            }
            return Ok(());
        }
        if let Some(earlier) = &earlier {
            self.await_schemas(&earlier.objects()?).await?;
        }
        let made = state.last_revision() + 1;
        let is_unfinished_rollback = latest.status != "deployed" && is_rollback_attempt(state, &latest, &release);
        if number > made && !is_unfinished_rollback && read_alike(helm, &latest, &release, made).await.is_none() {
            self.add_conflict("someone has changed it since");
        }
        // Helm patches and deletes by the difference from the latest manifest. After a rollback that was cut off, that is the
        // wanted manifest already, although the objects may still be those of the revision before.
        let replaced = if is_unfinished_rollback { read_other(helm, &latest, number - 1).await } else { None };
        let mut objects = self.locate(replaced.as_ref()).await?;
        let mut of_latest = self.locate(Some(&release)).await?;
        of_latest.retain(|(address, _)| !has_object(&objects, address));
        objects.extend(of_latest);

        let staying = self.locate(earlier.as_ref()).await?;
        let leaving = objects.iter().filter(|(address, manifest)| !has_object(&staying, address) && !is_kept(manifest));
        let leaving = read_objects(&self.cluster, leaving.cloned().collect()).await?;
        // Without the earlier revision, Helm fails and deletes nothing.
        let leaving = if state.revision > 0 && earlier.is_none() { Vec::new() } else { leaving };
        let (adopted, deleted) = self.split_off_adopted(leaving, &latest, made).await;
        if is_unfinished_rollback || !adopted.is_empty() {
            objects.retain(|(address, _)| !has_object(&adopted, address));
            let manifests = objects.into_iter().map(|(_, manifest)| manifest).collect_vec();
            match (
                latest.read_stored(&self.cluster).await.and_then(|stored| stored.manifest_write(&manifests)),
                adopted.first(),
            ) {
                (Some(write), _) => self.write(write),
                (None, Some((address, _))) => {
                    self.refuse(format!("Helm would delete {address}, which was there before"));
                }
                (None, None) => {}
            }
        }
        if state.revision == 0 {
            // These go with the namespace, if the install has created that.
            let hooks = locate_objects(&self.cluster, release.hooks()?, &state.namespace).await?;
            for (address, _) in hooks.into_iter().chain(latest.read_history(&self.cluster).await.unwrap_or_default()) {
                self.cluster.record_simulated(&address, None, None);
            }
        }
        self.check_deletions(deleted).await?;
        self.operations.push(state.undo.clone().into());
        Ok(())
    }

    /// Splits the live objects that Helm would delete into those that were there before the revision `made`, and the rest.
    async fn split_off_adopted(&mut self, objects: Objects, latest: &ListedRelease, made: u64) -> (Objects, Objects) {
        let state = self.state;
        let stored = ListedRelease { revision: made.to_string(), ..latest.clone() }.read_stored(&self.cluster).await;
        objects.into_iter().partition(|(address, live)| {
            if state.overwritten.iter().any(|object| object.address.is_same_object(address)) {
                return true;
            }
            // Helm also takes over an object that has the release's annotations, and then the chart may not have been rendered.
            let is_own_namespace =
                state.creates_namespace && address.is_same_object(&ObjectAddress::of_namespace(&state.namespace));
            let is_older = !is_own_namespace && stored.as_ref().is_some_and(|stored| stored.is_younger_than(live));
            if is_older {
                self.add_conflict(format!(
                    "its {address} was there before, in a state that is not recorded; `--force` keeps it as it is"
                ));
            }
            is_older
        })
    }

    /// Adds a conflict if data or someone else's objects would go with these.
    async fn check_deletions(&mut self, mut objects: Objects) -> Result<()> {
        objects
            .sort_by_key(|(address, _)| (loss_on_deletion(&address.resource).is_some(), !address.resource.namespaced));
        for (address, live) in objects {
            if let Some(risk) = self.cluster.deletion_risk(&address, &live).await? {
                self.add_conflict(format!("its {address} {}", risk.strip_prefix("it ").unwrap_or(&risk)));
            }
            self.cluster.record_simulated(&address, Some(&live), None);
        }
        Ok(())
    }

    /// Puts a purged history back, from which Helm then rolls back. Returns false if there is no more to do than for an
    /// upgrade, because the release was never purged or Helm has begun that rollback.
    async fn plan_reinstall(
        &mut self,
        history: &StoredContent,
        latest: Option<&(ListedRelease, ReleaseDetails)>,
    ) -> Result<bool> {
        let bytes = tokio::fs::read(self.request.contents.load(history).await?).await;
        let mut recorded: Objects = bytes
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .map_err(|cause| Error::new(format!("cannot read the release's recorded history: {cause}")))?;
        let mut present = Objects::new();
        if let Some((latest, release)) = latest {
            present = latest.read_history(&self.cluster).await?;
            let shares = |pointer| {
                present
                    .iter()
                    .cartesian_product(&recorded)
                    .any(|((_, live), (_, old))| live.pointer(pointer) == old.pointer(pointer))
            };
            let is_past = latest.revision.parse().is_ok_and(|number: u64| number > self.state.last_revision());
            let has_begun_rollback = is_past && is_rollback_attempt(self.state, latest, release);
            if shares("/metadata/uid") || has_begun_rollback {
                return Ok(false);
            }
            // Otherwise an earlier attempt has put the history back, or a part of it.
            if is_past || !shares("/data") {
                self.refuse("someone has installed it again since");
                return Ok(true);
            }
        }
        let suffix = format!(".v{}", self.state.revision);
        if let Some((address, secret)) = recorded.iter().find(|(address, _)| address.name.ends_with(&suffix)) {
            self.await_schemas(&StoredRevision::try_decode(address.clone(), secret.clone())?.objects()?).await?;
        }
        // The newest comes first, so that Helm never takes an older revision for the latest.
        recorded.sort_by_key(|(address, _)| std::cmp::Reverse((address.name.len(), address.name.clone())));
        for (address, secret) in recorded.iter().filter(|(address, _)| !has_object(&present, address)) {
            self.write(ObjectWrite::new(address, WriteAction::Create(normalize(&address.resource, secret))));
        }
        self.operations.push(self.state.undo.clone().into());
        Ok(true)
    }

    async fn plan_overwritten_objects(&mut self) -> Result<()> {
        let (cluster, state) = (self.helm.required_cluster()?, self.state);
        for object in &state.overwritten {
            let live = find_object(cluster, &object.address).await?;
            let Some(undo) = object.undo(self.helm, live.as_ref()) else { continue };
            let operations = match undo.plan(cluster, live).await? {
                UndoPlan::NotNeeded => continue,
                UndoPlan::Clean(operations) | UndoPlan::Partial { operations, .. } => operations,
                UndoPlan::Conflict { reason, forced } => {
                    self.add_conflict(format!("{}: {reason}", object.address));
                    forced.unwrap_or_default()
                }
            };
            self.operations.extend(operations.into_iter().map(Into::into));
        }
        Ok(())
    }

    /// Returns why the namespace that the install created must stay, if it must. The release goes all the same.
    async fn plan_namespace(&mut self) -> Result<Option<String>> {
        let created = self.state.created_namespace(&self.cluster).await?;
        let Some((address, live)) = created.filter(|(_, live)| !is_terminating(live)) else { return Ok(None) };
        if !self.request.is_forced
            && let Some(risk) = self.cluster.deletion_risk(&address, &live).await?
        {
            return Ok(Some(format!("its {address} stays: {risk}")));
        }
        self.write(ObjectWrite::deletion(&address, &live));
        Ok(None)
    }
}
