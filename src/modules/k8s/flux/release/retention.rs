//! Decides which objects a release must not delete: those that another app or release takes, and those that hold data.

use super::installed::InstalledRelease;
use crate::cluster::helm::StoredRevision;
use crate::cluster::{ClusterReader, Json, ObjectAddress, text};
use crate::modules::k8s::app::{RunApps, data_at_stake, is_in_app, releases_of};
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::modules::k8s::helm::{
    HelmReader, Release, ReleaseUpdate, Retention, has_object, is_kept, locate_objects, read_last_deployed,
    read_objects,
};
use crate::modules::k8s::recovery::is_terminating;
use crate::value::Result;

type Objects = Vec<(ObjectAddress, Json)>;

impl InstalledRelease {
    /// For an install, or an upgrade of `stored`.
    pub(super) async fn retention(
        &self,
        environment: &FluxEnvironment<'_>,
        helm: &HelmReader,
        stored: Option<&Release>,
        update: &ReleaseUpdate,
    ) -> Result<Retention> {
        let (cluster, namespace) = (&environment.cluster, &self.target_namespace);
        let (mut old, mut working) = (Objects::new(), Objects::new());
        if let Some((listed, release)) = stored {
            old = locate_objects(cluster, release.objects()?, namespace).await?;
            if listed.status == "deployed" {
                working.clone_from(&old);
            } else if let Some((_, deployed)) = read_last_deployed(helm, listed).await? {
                // After a failure, Helm deletes by the manifest of the revision that has worked.
                working = locate_objects(cluster, deployed.objects()?, namespace).await?;
                old.retain(|(address, _)| !has_object(&working, address));
                old.extend(working.iter().cloned());
            }
        }
        let mut new = locate_objects(cluster, update.release.objects()?, namespace).await?;
        old.retain(|(address, _)| !has_object(&new, address));
        new.retain(|(address, _)| !has_object(&working, address));
        let definitions = locate_objects(cluster, update.release.crds(), namespace).await?;
        let kept = self.find_kept(environment, cluster.fork(), old, &definitions, true).await?;
        Ok(Retention { kept, adopted: read_present(cluster, new).await? })
    }

    /// For an uninstall, which leaves the `spared` objects too.
    pub(super) async fn retention_on_removal(
        &self,
        environment: &FluxEnvironment<'_>,
        (listed, release): &Release,
        spared: &[(ObjectAddress, Json)],
    ) -> Result<Retention> {
        let cluster = environment.cluster.fork();
        let old = locate_objects(&cluster, release.objects()?, &self.target_namespace).await?;
        if old.iter().any(|(address, _)| address.resource.is("", "Namespace")) {
            for (address, _) in listed.read_history(&cluster).await? {
                cluster.record_simulated(&address, None, None);
            }
        }
        Ok(Retention { kept: self.find_kept(environment, cluster, old, spared, false).await?, adopted: Vec::new() })
    }

    /// Those of the `leaving` manifests whose objects stay. The others' deletion is recorded in the overlay `cluster`.
    async fn find_kept(
        &self,
        environment: &FluxEnvironment<'_>,
        cluster: ClusterReader,
        mut leaving: Objects,
        spared: &[(ObjectAddress, Json)],
        heeds_doubt: bool,
    ) -> Result<Objects> {
        let FluxEnvironment { args, context, .. } = *environment;
        leaving.retain(|(_, manifest)| !is_kept(manifest));
        let own = leaving.first().map(|(_, manifest)| helm_release_of(manifest)).unwrap_or_default();
        let mut present = read_present(&cluster, leaving).await?;
        let is_container = |address: &ObjectAddress| address.resource.is_crd() || address.resource.is("", "Namespace");
        present.sort_by_key(|(address, _)| is_container(address));
        let apps = RunApps::of(context);
        let doubt = if present.is_empty() { None } else { apps.preview_play(context).await };
        let mut kept = Objects::new();
        for (address, live) in present {
            let is_taken = has_object(spared, &address)
                || is_in_app(&live)
                || apps.is_declared_beside(cluster.server(), &own, &address, &live)
                || self.is_in_other_release(&cluster, &address, &live).await?;
            if is_taken {
                // What each of the two pushes finds depends on which comes first.
                context.binding.iter().for_each(|binding| binding.bind_by_inputs());
                kept.push((address, live));
                continue;
            }
            let reason = match (data_at_stake(args, &address, &live), doubt.as_ref().filter(|_| heeds_doubt)) {
                (Some(reason), _) => Some(reason),
                (None, Some(doubt)) => Some(format!("it may have moved to what cannot be read: {doubt}")),
                (None, None) if is_container(&address) => cluster.deletion_risk(&address, &live).await?,
                (None, None) => None,
            };
            if let Some(reason) = reason {
                context.warn(format!("{address} is not deleted: {reason}"));
                kept.push((address, live));
            } else {
                cluster.record_simulated(&address, Some(&live), None);
            }
        }
        Ok(kept)
    }

    /// Whether another release has taken the object, and still has it.
    async fn is_in_other_release(&self, cluster: &ClusterReader, address: &ObjectAddress, live: &Json) -> Result<bool> {
        let names = releases_of(live);
        if names.first() == Some(&format!("{}/{}", self.target_namespace, self.name)) {
            return Ok(false);
        }
        for (namespace, name) in names.iter().filter_map(|release| release.split_once('/')) {
            // A release that may not be read counts as having it.
            let Ok(latest) = StoredRevision::read_latest(cluster, name, namespace).await else { return Ok(true) };
            if let Some(latest) = latest.filter(|latest| latest.status() != "uninstalled")
                && has_object(&locate_objects(cluster, latest.objects()?, latest.namespace()).await?, address)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The HelmRelease, as `namespace/name`, that a manifest has been rendered for.
fn helm_release_of(manifest: &Json) -> String {
    let label = |name| text(&manifest["metadata"]["labels"][format!("helm.toolkit.fluxcd.io/{name}")]);
    format!("{}/{}", label("namespace"), label("name"))
}

async fn read_present(cluster: &ClusterReader, manifests: Objects) -> Result<Objects> {
    let mut present = read_objects(cluster, manifests).await?;
    present.retain(|(_, live)| !is_terminating(live));
    Ok(present)
}
