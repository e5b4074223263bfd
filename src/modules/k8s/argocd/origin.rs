//! What an app's record says about the task, the sets and the parents that deployed it. `docs/argocd.md` gives its format.
//!
//! It is part of the app's own record, so it is written before the app's objects and deleted after them, and whoever
//! deploys the app next replaces it.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::application::sync_options;
use super::declaration::{Declaration, Link, forbids};
use crate::cluster::{ClusterReader, Json, text};
use crate::contract::Args;
use crate::modules::k8s::app::{AppOrigin, is_record_of, list_records, record_address, record_name};
use crate::modules::k8s::gitops::owner::digest;
use crate::value::{Error, Result};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    format: u32,
    /// The name of the destination among the task's `clusters`.
    pub cluster: String,
    /// The outermost set or parent first, and the application itself last.
    pub lineage: Vec<Link>,
    /// Whether the application's own sync options forbid deleting its objects.
    pub keeps_objects: bool,
    /// A digest of the Application's `spec`, if its set forbids changing that.
    pub frozen_spec: Option<String>,
}

impl Origin {
    pub(super) fn of(declaration: &Declaration, cluster: &Json) -> Self {
        let frozen_spec = declaration.is_frozen.then(|| {
            let mut spec = declaration.body["spec"].clone();
            spec.sort_all_objects();
            digest(&spec)
        });
        Self {
            format: FORMAT,
            cluster: text(&cluster["name"]).into(),
            lineage: declaration.lineage(),
            keeps_objects: forbids(sync_options(&declaration.body), "Delete"),
            frozen_spec,
        }
    }

    pub(super) fn add_to(&self, options: Args, owner: &str) -> Args {
        self.stored_form(owner).add_to(options)
    }

    pub(super) fn stored_form(&self, owner: &str) -> AppOrigin {
        AppOrigin { owner: owner.into(), description: json!(self).to_string() }
    }

    /// Whether it is the origin of this application, under the same sets and parents.
    pub(super) fn is_of(&self, declaration: &Declaration) -> bool {
        self.lineage.iter().map(|link| &link.id).eq(declaration.lineage().iter().map(|link| &link.id))
    }

    /// The same origin, with what `declaration` says today about deleting the application.
    pub(super) fn with_policies_of(&self, declaration: &Declaration) -> Self {
        Self { frozen_spec: self.frozen_spec.clone(), ..Self::of(declaration, &json!({"name": self.cluster})) }
    }

    fn parse(record: &Json) -> Result<Option<Self>> {
        let Some(stored) = AppOrigin::of_record(record) else { return Ok(None) };
        let origin = serde_json::from_str::<Self>(&stored.description).ok().filter(|origin| origin.format == FORMAT);
        origin.map(Some).ok_or_else(|| {
            let address = record_name(record);
            Error::new(format!("{address} names its sets and parents in a format that this runbook cannot read"))
        })
    }

    /// The origin in the record of the app with these options of `k8s_app`.
    pub(super) async fn read(cluster: &ClusterReader, options: &Args) -> Result<Option<Self>> {
        cluster.get(&record_address(options)?).await?.as_ref().map_or(Ok(None), Self::parse)
    }

    /// The apps that `owner` has deployed in a namespace, or in all, each with the namespace of its record.
    pub(super) async fn list(
        cluster: &ClusterReader,
        owner: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<(String, Self)>> {
        let mut found = Vec::new();
        for record in list_records(cluster, &[owner], namespace).await? {
            let origin = Self::parse(&record)?.filter(|origin| is_record_of(&record, origin.name()));
            found.extend(origin.map(|origin| (text(&record["metadata"]["namespace"]).into(), origin)));
        }
        Ok(found)
    }

    pub(super) fn name(&self) -> &str {
        self.lineage.last().map_or("", |link| &link.id.name)
    }
}
