//! Modules for Kubernetes clusters.

mod app;
mod argocd;
mod cluster_info;
mod copy;
mod diff;
mod drain;
mod edit;
mod exec;
mod fleet;
pub(super) mod helm;
mod hidden;
mod info;
mod json_patch;
mod log;
mod login;
mod lookup;
mod manage;
mod manifests;
mod options;
mod pod;
mod restart;
mod rollback;
mod scale;
mod service;
mod status;
mod step;
mod survey;
mod taint;
mod target;
#[cfg(test)]
mod tests;
mod undo;

pub use lookup::LOOKUP as K8S_LOOKUP;

pub use self::fleet::select_cluster;
use self::login::environment;
#[cfg(test)]
pub(super) use self::target::Cluster;
pub(super) use self::undo::UNDO;
use crate::contract::ModuleEntry;

pub(super) const MODULES: &[ModuleEntry] = &[
    ModuleEntry::module::<manage::Manage>(),
    ModuleEntry::module::<scale::Scale>(),
    ModuleEntry::query::<info::Info>(),
    ModuleEntry::module::<json_patch::JsonPatch>(),
    ModuleEntry::module::<service::Service>(),
    ModuleEntry::module::<taint::Taint>(),
    ModuleEntry::module::<rollback::Rollback>(),
    ModuleEntry::module::<restart::Restart>(),
    ModuleEntry::module::<status::Status>(),
    ModuleEntry::module::<drain::Drain>(),
    ModuleEntry::module::<exec::Exec>(),
    ModuleEntry::module::<copy::CopyFiles>(),
    ModuleEntry::query::<log::Log>(),
    ModuleEntry::query::<cluster_info::ClusterInfo>(),
    app::ENTRY,
    argocd::ENTRY,
];
