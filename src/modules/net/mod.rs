//! Modules for network devices.

mod backup;
mod cli_backup;
mod cli_command;
mod cli_config;
mod cli_parse;
mod command_batch;
mod condition;
mod delivery;
mod description;
mod dialect;
mod eos;
pub(super) mod facts;
mod files;
mod ios;
mod ios_banner;
mod ios_user;
mod net_config;
mod nxos;
mod optional_device;
mod pool;
mod push;
mod reader;
mod relay;
mod resources;
mod target;
mod undo;
mod vendor_command;
mod vendor_config;

use crate::contract::{ModuleEntry, Spec};
pub(super) use files::FILE_UNDO;
#[cfg(test)]
pub(super) use files::FileTarget;
pub(super) use relay::{DeviceChanges, DeviceRelay, lists_commands};
pub(super) use resources::MODULES as RESOURCE_MODULES;
pub(crate) use target::ConfirmTimer;
#[cfg(test)]
pub(super) use target::DeviceTarget;
pub(super) use undo::{RUNNING_CONFIG_UNDO, STARTUP_CONFIG_UNDO};
use vendor_command::VendorCommand;
use vendor_config::VendorConfig;

pub(super) const MODULES: &[ModuleEntry] = &[
    ModuleEntry::module::<cli_backup::CliBackup>(),
    ModuleEntry::module::<cli_command::CliCommand>(),
    ModuleEntry::module::<cli_config::CliConfig>(),
    cli_parse::ENTRY,
    ModuleEntry::module::<ios_banner::IosBanner>(),
    ModuleEntry::module::<ios_user::IosUser>(),
    ModuleEntry::module::<net_config::NetConfig>(),
    ModuleEntry::module::<files::NetGet>(),
    ModuleEntry::module::<files::NetPut>(),
    ModuleEntry::module::<VendorCommand<ios::Ios>>(),
    ModuleEntry::module::<VendorConfig<ios::Ios>>(),
    ModuleEntry::module::<VendorCommand<eos::Eos>>(),
    ModuleEntry::module::<VendorConfig<eos::Eos>>(),
    ModuleEntry::module::<VendorCommand<nxos::Nxos>>(),
    ModuleEntry::module::<VendorConfig<nxos::Nxos>>(),
];

/// The `*_command` and `*_config` modules of one vendor's collection, and how they differ from other vendors'.
trait Vendor {
    const COMMAND: &'static Spec;
    const CONFIG: &'static Spec;
    /// Whether a command may ask for JSON output. A reply that is JSON is then returned as data.
    const SUPPORTS_JSON: bool = false;
    /// Whether `retries` is the total number of tries, rather than the number after the first.
    const RETRIES_INCLUDE_FIRST_TRY: bool = false;
}

const NETCOMMON_GROUPS: &[&str] = &["ansible.netcommon.network"];
