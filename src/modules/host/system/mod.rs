//! Packages, services, accounts and cron jobs, managed with the host's own programs.

mod accounts;
mod cron;
mod crontab;
mod daemon_files;
mod manager;
mod operation;
mod packages;
mod pip;
mod repositories;
mod services;
mod settings;
mod snapshot;
pub(super) mod undo;
mod written_by_run;

pub(super) use operation::SystemOperation;
pub(super) use snapshot::{SimulatedSystem, SystemRunState};

use crate::contract::ModuleEntry;

pub(crate) const MODULES: &[ModuleEntry] = &[
    ModuleEntry::query::<accounts::Getent>(),
    ModuleEntry::module::<accounts::Group>(),
    ModuleEntry::module::<accounts::User>(),
    ModuleEntry::module::<cron::Cron>(),
    packages::APT,
    packages::DNF,
    packages::PACKAGE,
    ModuleEntry::module::<pip::Pip>(),
    repositories::APT_KEY,
    repositories::APT_REPOSITORY,
    repositories::DEB822_REPOSITORY,
    repositories::RPM_KEY,
    repositories::YUM_REPOSITORY,
    ModuleEntry::query::<packages::PackageFacts>(),
    services::SERVICE,
    ModuleEntry::query::<services::ServiceFacts>(),
    services::SYSTEMD,
    ModuleEntry::module::<services::SysVInit>(),
    ModuleEntry::module::<settings::Alternatives>(),
    ModuleEntry::module::<settings::Hostname>(),
    ModuleEntry::module::<settings::LocaleGen>(),
    ModuleEntry::module::<settings::Modprobe>(),
    ModuleEntry::module::<settings::Mount>(),
    ModuleEntry::module::<settings::PamLimits>(),
    ModuleEntry::module::<settings::Sysctl>(),
    ModuleEntry::module::<settings::Timezone>(),
];
