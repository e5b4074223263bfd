//! The modules that manage Kubernetes clusters.

mod app;
mod argocd;
mod auth;
mod chart_secrets;
mod cluster_info;
mod copy;
mod copy_undo;
mod decryption;
mod description;
mod diff;
mod drain;
mod edit;
mod exec;
mod findings;
mod fleet;
mod flux;
mod gitops;
pub(super) mod helm;
mod hidden_fields;
mod identity;
mod info;
mod json_patch;
mod log;
mod lookup;
mod manifests;
mod object;
mod object_undo;
mod observation;
mod operation;
mod options;
mod planned_write;
mod pod;
mod pod_description;
mod random_fields;
mod recovery;
mod restart;
mod rollback;
mod scale;
mod service;
mod status;
mod taint;
mod target;
#[cfg(test)]
mod tests;
mod undo;

pub(super) use self::auth::{AUTH_OPTIONS, server_of};
pub(crate) use self::gitops::owner::ProjectIdentity;
pub(crate) use lookup::LOOKUP as K8S_LOOKUP;

use self::auth::task_environment;
pub(super) use self::copy_undo::COPY_UNDO;
pub(crate) use self::fleet::select_cluster;
#[cfg(test)]
pub(super) use self::pod::PodTarget;
#[cfg(test)]
pub(super) use self::target::Cluster;
pub(super) use self::undo::UNDO;
use crate::contract::ModuleEntry;

pub(super) const MODULES: &[ModuleEntry] = &[
    ModuleEntry::module::<object::K8sModule>(),
    ModuleEntry::module::<scale::K8sScale>(),
    ModuleEntry::query::<info::K8sInfo>(),
    ModuleEntry::module::<json_patch::K8sJsonPatch>(),
    ModuleEntry::module::<service::K8sService>(),
    ModuleEntry::module::<taint::K8sTaint>(),
    ModuleEntry::module::<rollback::K8sRollback>(),
    ModuleEntry::module::<restart::K8sRestart>(),
    ModuleEntry::module::<status::K8sStatus>(),
    ModuleEntry::module::<drain::K8sDrain>(),
    ModuleEntry::module::<exec::K8sExec>(),
    ModuleEntry::module::<copy::K8sCopy>(),
    ModuleEntry::query::<log::K8sLog>(),
    ModuleEntry::query::<cluster_info::K8sClusterInfo>(),
    app::ENTRY,
    argocd::ENTRY,
    flux::ENTRY,
];
