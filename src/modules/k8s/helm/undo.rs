//! Taking a change to a release back.

use serde::{Deserialize, Serialize};

use super::target::Releases;
use crate::cluster::helm::{HelmCommand, ListedRelease, RELEASE_STATES};
use crate::cluster::{ApiResource, Json, ObjectAddress, is_bound_pvc, text};
use crate::contract::{Reversible, UndoPlan};
use crate::contract::{Target, UndoKind};
use crate::value::{Error, Result};

pub const UNDO: UndoKind = UndoKind::of::<Releases>("helm");

#[derive(Serialize, Deserialize)]
pub struct Trace {
    pub server: String,
    pub name: String,
    pub namespace: String,
    /// The revision before the change, or 0 if there was none.
    pub revision: u64,
    pub undo: HelmCommand,
}

impl Reversible for Releases {
    type UndoState = Trace;

    async fn plan_undo(&self, trace: Trace, _: bool) -> Result<UndoPlan<HelmCommand>> {
        let helm = self.reader();
        let Some(cluster) = helm.cluster().filter(|cluster| cluster.server() == trace.server) else {
            return Err(Error::new("the login now leads to another cluster"));
        };
        let Some(now) = helm.find(&trace.name, &trace.namespace, RELEASE_STATES).await? else {
            let gone = UndoPlan::Conflict { reason: "someone has removed it since".into(), forced: None };
            return Ok(if trace.revision == 0 { UndoPlan::NotNeeded } else { gone });
        };
        let content = async |revision: String| -> Option<(Vec<Json>, Json)> {
            let release = helm.revision(&ListedRelease { revision, ..now.clone() }).await.ok()?;
            Some((release.objects().ok()?, release.values()))
        };
        let (present, undo) = (content(now.revision.clone()).await, vec![trace.undo]);
        if trace.revision > 0 && now.status == "deployed" && present == content(trace.revision.to_string()).await {
            return Ok(UndoPlan::NotNeeded);
        }
        let is_untouched = now.revision == trace.revision.to_string();
        if !is_untouched && present != content((trace.revision + 1).to_string()).await {
            return Ok(UndoPlan::changed_since(undo));
        }
        let claims = present.iter().flat_map(|(objects, _)| objects).filter(|it| it["kind"] == "PersistentVolumeClaim");
        for claim in claims.filter(|_| trace.revision == 0) {
            let resource = ApiResource::core("PersistentVolumeClaim", "persistentvolumeclaims");
            let address = ObjectAddress {
                resource,
                namespace: Some(trace.namespace.clone()),
                name: text(&claim["metadata"]["name"]).into(),
            };
            if cluster.get(&address).await?.as_ref().is_some_and(is_bound_pvc) {
                return Ok(UndoPlan::Conflict {
                    reason: format!("its {address} is bound to a volume"),
                    forced: Some(undo),
                });
            }
        }
        Ok(UndoPlan::Clean(undo))
    }
}
