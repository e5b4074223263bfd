//! Modules that drive Helm.

mod compare;
mod deployment;
mod drift;
mod errand;
mod info;
mod options;
mod plugin;
mod pull;
mod registry_auth;
mod release;
mod repository;
mod source;
mod target;
mod template;
mod undo;

pub(super) use self::source::prepare;
#[cfg(test)]
pub(in crate::modules) use self::target::Releases;
pub(in crate::modules) use self::undo::UNDO;
use crate::contract::ModuleEntry;

pub(in crate::modules) const MODULES: &[ModuleEntry] = &[
    ModuleEntry::module::<release::Manage>(),
    ModuleEntry::query::<info::Info>(),
    ModuleEntry::module::<template::Template>(),
    ModuleEntry::module::<repository::Repository>(),
    ModuleEntry::module::<pull::Pull>(),
    ModuleEntry::module::<registry_auth::RegistryAuth>(),
    ModuleEntry::module::<plugin::Plugin>(),
    ModuleEntry::query::<plugin::PluginInfo>(),
];
