//! Rolling back a change to a Helm release.

use serde::{Deserialize, Serialize};

use super::operation::HelmOperation;
use super::target::ReleaseTarget;
use crate::cluster::helm::{HelmCommand, ListedRelease, RELEASE_STATES};
use crate::cluster::{ApiResource, Json, ObjectAddress, is_bound_pvc, text};
use crate::contract::{Reversible, UndoPlan, UndoRequest};
use crate::contract::{Target, UndoKind};
use crate::value::{Error, Result};

pub(crate) const UNDO: UndoKind = UndoKind::of::<ReleaseTarget>("helm");

/// What the journal stores about one change to a release, in order to undo it.
#[derive(Serialize, Deserialize)]
pub(crate) struct HelmUndo {
    pub server: String,
    pub name: String,
    pub namespace: String,
    /// The revision before the change, or 0 if there was none.
    pub revision: u64,
    pub undo: HelmCommand,
}

impl Reversible for ReleaseTarget {
    type UndoState = HelmUndo;

    async fn plan_undo(&self, state: HelmUndo, _: &UndoRequest<'_>) -> Result<UndoPlan<HelmOperation>> {
        let helm = self.reader();
        let Some(cluster) = helm.cluster().filter(|cluster| cluster.server() == state.server) else {
            return Err(Error::new("the credentials now lead to another cluster"));
        };
        let Some(latest) = helm.find_release(&state.name, &state.namespace, RELEASE_STATES).await? else {
            let gone = UndoPlan::Conflict { reason: "someone has removed it since".into(), forced: None };
            return Ok(if state.revision == 0 { UndoPlan::NotNeeded } else { gone });
        };
        let content = async |revision: String| -> Option<(Vec<Json>, Json)> {
            let release = helm.read_revision(&ListedRelease { revision, ..latest.clone() }).await.ok()?;
            Some((release.objects().ok()?, release.values()))
        };
        let current = content(latest.revision.clone()).await;
        let undo = vec![state.undo.into()];
        if state.revision > 0 && latest.status == "deployed" && current == content(state.revision.to_string()).await {
            return Ok(UndoPlan::NotNeeded);
        }
        let is_untouched = latest.revision == state.revision.to_string();
        if !is_untouched && current != content((state.revision + 1).to_string()).await {
            return Ok(UndoPlan::changed_since(undo));
        }
        let claims =
            current.iter().flat_map(|(objects, _)| objects).filter(|object| object["kind"] == "PersistentVolumeClaim");
        for claim in claims.filter(|_| state.revision == 0) {
            let resource = ApiResource::core("PersistentVolumeClaim", "persistentvolumeclaims");
            let address = ObjectAddress {
                resource,
                namespace: Some(state.namespace.clone()),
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
