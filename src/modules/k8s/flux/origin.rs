//! What a record says about a Kustomization or a HelmRelease, so that it can be pruned once it has left the repository.
//! `docs/flux.md` gives the format.
//!
//! Flux keeps this in the objects themselves, which runbook does not store. A HelmRelease gets an app with no objects.

use std::collections::HashMap;

use futures::future::join_all;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::dependencies::depends_on;
use super::environment::FluxEnvironment;
use super::object::{HELM_RELEASE, ObjectId};
use super::release::{self, InstalledRelease};
use super::tree::{Node, Tree};
use crate::cluster::{Json, is_forbidden};
use crate::modules::k8s::app::{AppOrigin, has_flux_policy, is_record_of, list_records, record_name};
use crate::value::{Error, Result};

const FORMAT: u32 = 1;
/// The owner of what a Kustomization declares. Its name is unique in the cluster, whichever task pushes it.
const ANY_TASK: &str = "flux";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Origin {
    flux_format: u32,
    pub id: ObjectId,
    /// The Kustomization that declares it. It is `None` for `src` and for what only `src` declares.
    pub parent: Option<ObjectId>,
    /// Whether it is the record of a `src` that no Kustomization applies.
    pub is_src: bool,
    /// Whether an annotation keeps its parent from pruning it.
    pub is_protected: bool,
    /// Whether its objects stay when it is pruned.
    pub keeps_objects: bool,
    pub waits_for_termination: bool,
    pub depends_on: Vec<ObjectId>,
    pub service_account: Option<String>,
    pub release: Option<InstalledRelease>,
}

/// The origins in the cluster that may be this task's.
pub(super) type Recorded = HashMap<ObjectId, Origin>;

impl Origin {
    pub(super) fn of(tree: &Tree, node: &Node) -> Result<Self> {
        let (object, is_release) = (&node.object, node.id().kind == HELM_RELEASE);
        let policy = object.spec()["deletionPolicy"].as_str().unwrap_or("MirrorPrune");
        let deletes =
            is_release || if policy == "MirrorPrune" { object.spec()["prune"] == true } else { policy != "Orphan" };
        let is_disabled = |name| has_flux_policy(&object.body, name, "disabled");
        Ok(Self {
            flux_format: FORMAT,
            id: object.id.clone(),
            parent: node.parent.clone().filter(|parent| !tree.nodes[parent].is_made_up),
            is_src: node.is_made_up,
            is_protected: is_disabled("prune") || is_disabled("reconcile"),
            keeps_objects: !deletes || object.is_suspended(),
            waits_for_termination: policy == "WaitForTermination",
            depends_on: depends_on(object)?,
            service_account: object.service_account().map(String::from),
            release: is_release.then(|| release::parse(object)).transpose()?,
        })
    }

    pub(super) fn with_release_of(self, other: &Self) -> Self {
        Self { release: other.release.clone(), ..self }
    }

    pub(super) fn stored_form(&self, task: &str) -> AppOrigin {
        let owner = if self.parent.is_some() { ANY_TASK } else { task };
        AppOrigin { owner: owner.into(), description: json!(self).to_string() }
    }

    fn parse(record: &Json) -> Result<Option<Self>> {
        let stored =
            AppOrigin::of_record(record).and_then(|stored| serde_json::from_str::<Json>(&stored.description).ok());
        // An `argocd_app` task may have the same `owner`.
        let Some(stored) = stored.filter(|stored| !stored["fluxFormat"].is_null()) else { return Ok(None) };
        let origin = serde_json::from_value::<Self>(stored).ok().filter(|origin| origin.flux_format == FORMAT);
        let unreadable = || Error::new(format!("{} is in a format that this runbook cannot read", record_name(record)));
        Ok(Some(origin.ok_or_else(unreadable)?).filter(|origin| is_record_of(record, &origin.id.app_name())))
    }

    /// A user who may not list the Secrets of all namespaces finds those in the namespaces that are still in use.
    pub(super) async fn list(environment: &FluxEnvironment<'_>, task: &str, tree: &Tree) -> Result<Recorded> {
        let (cluster, owners) = (&environment.cluster, [task, ANY_TASK]);
        let records = match list_records(cluster, &owners, None).await {
            Err(error) if is_forbidden(&error) => {
                environment.context.warn(
                    "the cluster's Secrets may not be listed, so a Kustomization or a HelmRelease that has left may not be seen",
                );
                let namespaces = tree.nodes.keys().map(|id| id.namespace.as_str()).unique();
                let lists = join_all(namespaces.map(|name| list_records(cluster, &owners, Some(name))).collect_vec());
                let lists = lists.await.into_iter().filter(|list| !list.as_ref().is_err_and(is_forbidden));
                lists.flatten_ok().try_collect()?
            }
            listed => listed?,
        };
        records.iter().map(Self::parse).flatten_ok().map_ok(|origin| (origin.id.clone(), origin)).collect()
    }
}
