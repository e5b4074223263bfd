//! Modules that control the run itself and touch no target.

mod add_host;
mod assert;
mod debug;
mod fail;
mod group_by;
mod include_vars;
mod load_vars;
mod pause;
mod set_fact;
mod set_stats;
mod validate_argument_spec;

use crate::contract::ModuleEntry;

pub(super) const MODULES: &[ModuleEntry] = &[
    ModuleEntry::query::<add_host::AddHost>(),
    ModuleEntry::query::<assert::Assert>(),
    ModuleEntry::query::<debug::Debug>(),
    ModuleEntry::query::<fail::Fail>(),
    ModuleEntry::query::<group_by::GroupBy>(),
    ModuleEntry::query::<include_vars::IncludeVars>(),
    ModuleEntry::query::<load_vars::LoadVars>(),
    ModuleEntry::query::<pause::Pause>(),
    ModuleEntry::query::<set_fact::SetFact>(),
    ModuleEntry::query::<set_stats::SetStats>(),
    ModuleEntry::query::<validate_argument_spec::ValidateArgumentSpec>(),
];
