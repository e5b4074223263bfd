//! What the integration tests and the fuzzer use, under the name of its layer. None of it is a public interface.

pub mod controller {
    pub use crate::controller::{Controller, config, files_under, try_files_under};
}

pub mod device {
    pub use crate::device::{Conversation, DeviceCommand, Platform, PromptAnswer};

    pub mod config {
        pub use crate::device::config::{
            Convergence, DeviceConfig, DiffOptions, Goal, MatchMode, RevisionStatus, Statement, StatementParser,
            VlanSet,
        };
    }
}

pub mod inventory {
    pub use crate::inventory::{Inventory, InventoryExport, VariablePlacement};
}

pub mod journal {
    pub use crate::journal::{EntryDetails, EntryState, Journal, JournalStore, SavedPlan};
}

pub mod modules {
    use crate::contract::{Spec, UndoRecord};
    use crate::value::Result;

    /// The declaration of every native module.
    pub fn specs() -> impl Iterator<Item = &'static Spec> {
        crate::modules::all().map(|entry| entry.spec)
    }

    /// Fails unless this release can read the record.
    pub fn validate_undo(record: &UndoRecord) -> Result<()> {
        crate::modules::undo_kind(record)?.validate(record)
    }
}

pub mod report {
    pub use crate::report::{Console, module_docs};
}

pub mod ssh {
    #[cfg(fuzzing)]
    pub use crate::ssh::check_host_key;
    pub use crate::ssh::host_field_matches;
}

pub mod state {
    pub use crate::state::StateStore;
}

pub mod template {
    pub use crate::template::{PluginKind, Scope, Templar, TemplateFileOptions, TemplateProblem};
}

pub mod text {
    pub use crate::text::{pattern, words};
}

pub mod value {
    pub use crate::value::{Error, ErrorKind, Location, Map, Result, SourceText, Text, Value, sops, vault, yaml};
}
