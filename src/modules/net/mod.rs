//! Modules for network devices.

mod backup;
mod cli_backup;
mod cli_command;
mod cli_config;
mod cli_parse;
mod condition;
mod delivery;
mod dialect;
mod eos;
pub(super) mod facts;
mod ios;
mod ios_banner;
mod ios_user;
mod net_config;
mod nxos;
mod pool;
mod push;
mod relay;
mod resources;
mod script;
mod target;
mod undo;
mod vendor_command;
mod vendor_config;

use crate::contract::{ModuleEntry, Spec};
pub(super) use relay::Relay;
pub(super) use resources::MODULES as RESOURCE_MODULES;
pub use target::ConfirmTimer;
#[cfg(test)]
pub(super) use target::Network;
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
    ModuleEntry::module::<VendorCommand<ios::Ios>>(),
    ModuleEntry::module::<VendorConfig<ios::Ios>>(),
    ModuleEntry::module::<VendorCommand<eos::Eos>>(),
    ModuleEntry::module::<VendorConfig<eos::Eos>>(),
    ModuleEntry::module::<VendorCommand<nxos::Nxos>>(),
    ModuleEntry::module::<VendorConfig<nxos::Nxos>>(),
];

/// The modules that each vendor's collection has under its own names.
trait Vendor {
    const COMMAND: &'static Spec;
    const CONFIG: &'static Spec;
    /// A command may ask for JSON, and a reply that is JSON is returned as data.
    const SPEAKS_JSON: bool = false;
    /// Whether `retries` is the number of all tries.
    const COUNTS_FIRST_TRY: bool = false;
}

const NETCOMMON: &[&str] = &["ansible.netcommon.network"];
