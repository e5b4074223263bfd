//! The modules that run Helm.

mod attempts;
mod call;
mod compare;
mod deployment;
mod description;
mod drift;
mod earlier_state;
mod field_takeover;
mod info;
mod live_state;
mod operation;
mod options;
mod pending;
mod plugin;
mod pull;
mod registry_auth;
mod release;
mod repository;
mod secret_values;
mod source;
mod status;
mod summary;
mod target;
mod template;
mod undo;
mod undo_plan;
mod undo_schemas;

pub(super) use self::attempts::Attempts;
pub(super) use self::compare::ReleaseContent;
pub(super) use self::deployment::{
    ReleasePrediction, ReleaseUpdate, is_difference_volatile, release_command, release_content, rendered_content,
    rendering_command,
};
pub(super) use self::drift::{MAX_CONCURRENT_CHECKS, correction_write, find_address, locate_objects, read_objects};
pub(super) use self::earlier_state::read_last_deployed;
pub(super) use self::options::{FLUX_STORAGE, KUSTOMIZATIONS, POST_RENDER_HOOKS, with_values};
pub(super) use self::pending::{AbandonedRevision, read_when_idle};
pub(super) use self::release::{plan_change, plan_removal, uninstall_command};
pub(super) use self::source::prepare_chart;
pub(super) use self::status::{
    Expectation, expect_by_prediction, expect_by_state, inspect_objects, inspect_without_storage, status_outcome,
};
pub(super) use self::summary::is_kept;
pub(in crate::modules) use self::target::ReleaseTarget;
pub(super) use self::target::{HelmReader, Release};
pub(in crate::modules) use self::undo::UNDO;
use crate::contract::ModuleEntry;

pub(in crate::modules) const MODULES: &[ModuleEntry] = &[
    status::HELM_ENTRY,
    ModuleEntry::query::<info::HelmInfo>(),
    ModuleEntry::module::<template::HelmTemplate>(),
    ModuleEntry::module::<repository::HelmRepository>(),
    ModuleEntry::module::<pull::HelmPull>(),
    ModuleEntry::module::<registry_auth::HelmRegistryAuth>(),
    ModuleEntry::module::<plugin::HelmPlugin>(),
    ModuleEntry::query::<plugin::HelmPluginInfo>(),
];
