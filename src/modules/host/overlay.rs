//! What check mode has simulated on one machine.

use super::system::SimulatedSystem;
use super::target::HostOperation;
use crate::shell::files::SimulatedFiles;

/// The changes that check mode lays over what it reads from the machine.
#[derive(Clone, Default)]
pub(super) struct Overlay {
    pub files: SimulatedFiles,
    pub system: SimulatedSystem,
}

impl Overlay {
    /// Whether the operation starts from a state that was simulated. The real state may then differ in details, such as
    /// a backup that lies in a directory, or a service that has stopped by itself.
    pub(super) fn underlies(&self, operation: &HostOperation) -> bool {
        match operation {
            HostOperation::File(edit) => {
                edit.before.iter().any(|prior| prior.exists() && self.files.has_changed(&prior.path))
            }
            HostOperation::System(operation) => self.system.has_changed_subject_of(operation),
            _ => false,
        }
    }
}
