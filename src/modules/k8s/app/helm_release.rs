//! Takes an app's objects away from the Helm releases that have them, so that `helm uninstall` cannot delete them.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use serde_json::json;

use super::conventions::Conventions;
use super::is_removal;
use super::item::SyncItem;
use super::members::{MemberKey, member_key};
use super::record::{AppRecord, ApplySet};
use super::source::RenderedSource;
use crate::cluster::helm::StoredRevision;
use crate::cluster::{ClusterReader, Json, ObjectAddress, ObjectWrite, WriteAction};
use crate::contract::Args;
use crate::modules::k8s::helm::{find_address, read_objects};
use crate::modules::k8s::planned_write::PlannedWrite;
use crate::value::Result;

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

#[derive(Default)]
pub(super) struct ReleaseTakeover {
    /// See [`AppRecord::releases`].
    pub names: BTreeSet<String>,
    /// Whether a release has the name of the app or of its chart's release, and so is the app's earlier life.
    pub has_own_release: bool,
    /// The objects of such a release that are not in the source. They have left it, and become the app's to prune.
    pub leftovers: Vec<(ObjectAddress, Json)>,
    /// The changes to Helm's storage. They come last, so that Helm can still undo a takeover that fails.
    pub writes: Vec<PlannedWrite>,
}

/// The names, each as `namespace/name`, under which the release that has the object may be stored. Flux stores one in
/// the namespace of its HelmRelease.
pub(in crate::modules::k8s) fn releases_of(live: &Json) -> Vec<String> {
    let metadata = &live["metadata"];
    let namespaces =
        [&metadata["annotations"][RELEASE_NAMESPACE], &metadata["labels"]["helm.toolkit.fluxcd.io/namespace"]];
    let name = metadata["annotations"][RELEASE_NAME].as_str();
    namespaces.iter().filter_map(|namespace| Some(format!("{}/{}", namespace.as_str()?, name?))).collect()
}

pub(super) fn is_of_release(live: &Json, name: &str) -> bool {
    live["metadata"]["annotations"][RELEASE_NAME] == name
}

/// The write that makes a release's object, which the app keeps although its source lacks it, a member of the app.
pub(super) fn adoption_write(set: &ApplySet, address: &ObjectAddress) -> ObjectWrite {
    let mut marks = json!({});
    set.mark_as_member(address, &mut marks);
    for annotation in [RELEASE_NAME, RELEASE_NAMESPACE] {
        marks["metadata"]["annotations"][annotation] = Json::Null;
    }
    ObjectWrite::new(address, WriteAction::merge_patch(marks))
}

impl ReleaseTakeover {
    pub(super) async fn plan(
        args: &Args,
        cluster: &ClusterReader,
        set: &ApplySet,
        stored: Option<&(Json, AppRecord)>,
        rendered: &RenderedSource,
        items: &[SyncItem],
    ) -> Result<Self> {
        let mut takeover = Self::default();
        // Flux leaves a release alone even if a Kustomization declares one of its objects.
        if is_removal(args) || Conventions::of(args) == Conventions::Flux {
            return Ok(takeover);
        }
        // Helm's annotations go when an object is written, so one that is in sync has nothing to tell.
        let adopted = items.iter().filter(|item| item.needs_write && item.hook.is_none());
        let named = adopted.filter_map(|item| item.current.as_ref()).flat_map(releases_of);
        let unfinished = stored.iter().flat_map(|(_, record)| record.releases.iter().cloned());
        let wanted = items.iter().map(|item| member_key(item.planned.address())).collect();
        for release in named.chain(unfinished).sorted().dedup() {
            let name = release.split_once('/').map_or("", |(_, name)| name);
            let has_own_name = name == args.required_text("name") || rendered.releases.iter().any(|own| own == name);
            let planned = takeover.add_release(cluster, set, &release, has_own_name, &wanted).await;
            planned.map_err(|error| error.context(format!("cannot take over the Helm release `{release}`")))?;
        }
        Ok(takeover)
    }

    /// A release is retired if it is the app's own, or if the app has all its objects. Any other loses only those.
    async fn add_release(
        &mut self,
        cluster: &ClusterReader,
        set: &ApplySet,
        release: &str,
        has_own_name: bool,
        wanted: &HashSet<MemberKey>,
    ) -> Result<()> {
        let (namespace, name) = release.split_once('/').unwrap_or_default();
        let mut revisions = StoredRevision::read_all(cluster, name, namespace).await?;
        let Some(latest) = revisions.last() else { return Ok(()) };
        let is_own = has_own_name && latest.namespace() == set.namespace;
        // An upgrade that has failed may have left objects of its own, beside those of the deployed revision.
        let first_current = revisions.iter().rposition(StoredRevision::is_deployed).unwrap_or_default();
        let (mut others, mut shortened) = (Vec::new(), Vec::new());
        for revision in &revisions[first_current..] {
            let (objects, mut rest) = (revision.objects()?, Vec::new());
            for manifest in &objects {
                let address = find_address(cluster, manifest, revision.namespace()).await?;
                if !address.as_ref().is_some_and(|address| wanted.contains(&member_key(address))) {
                    others.extend(address.map(|address| (address, Json::Null)));
                    rest.push(manifest.clone());
                }
            }
            shortened.push((rest.len() < objects.len()).then_some(rest));
        }
        let others = others.into_iter().unique_by(|(address, _)| member_key(address)).collect();
        let mut others = read_objects(cluster, others).await?;
        others.retain(|(_, live)| is_of_release(live, name) && set.other_owner(live).is_none());
        let count_before = self.writes.len();
        if is_own || others.is_empty() {
            self.has_own_release = true;
            self.leftovers.extend(others);
            for (address, live) in revisions.iter().map(StoredRevision::storage) {
                self.push(ObjectWrite::deletion(address, live), live, format!("retires the Helm release `{name}`"));
            }
        } else {
            for (revision, rest) in revisions.drain(first_current..).zip(shortened) {
                let live = revision.storage().1.clone();
                if let Some(write) = rest.and_then(|rest| revision.manifest_write(&rest)) {
                    self.push(write, &live, format!("the Helm release `{name}` loses the app's objects"));
                }
            }
        }
        self.names.extend((self.writes.len() > count_before).then(|| release.to_owned()));
        Ok(())
    }

    fn push(&mut self, write: ObjectWrite, live: &Json, note: String) {
        let mut planned = PlannedWrite::new(write, Some(live.clone()));
        planned.hints.note = Some(note);
        self.writes.push(planned);
    }
}
