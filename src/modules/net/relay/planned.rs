//! Matches what a Python module sends with the changes that it reported in check mode, to which a saved plan binds it.
//!
//! The two cannot be compared as wholes, because a module reports one list of commands and may send it in several
//! pushes, with answers to the device's questions.

use super::transcript::comparable;
use crate::contract::Change;
use crate::modules::net::target::DeviceOperation;

/// The changes that a Python module has made to a device, or in check mode would make.
#[derive(Clone, Default)]
pub(crate) struct DeviceChanges {
    pub(super) changes: Vec<Change<DeviceOperation>>,
    /// How many of their lines have been matched.
    matched: usize,
}

impl DeviceChanges {
    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        self.changes.iter().flat_map(|change| lines(&change.operation))
    }

    /// The change that holds `operation`, if that sends exactly the lines that are due next.
    pub(super) fn take_match(&mut self, operation: &DeviceOperation) -> Option<&Change<DeviceOperation>> {
        let all =
            self.changes.iter().flat_map(|change| lines(&change.operation).into_iter().map(move |line| (line, change)));
        let sent = lines(operation);
        let due: Vec<_> = all.skip(self.matched).take(sent.len()).collect();
        let (_, change) = due.first().filter(|_| due.iter().map(|(line, _)| line).eq(&sent))?;
        self.matched += sent.len();
        Some(change)
    }
}

fn lines(operation: &DeviceOperation) -> Vec<String> {
    match operation {
        DeviceOperation::Configure(statements) => {
            statements.iter().filter_map(|statement| comparable(&statement.to_input())).collect()
        }
        DeviceOperation::Run(batch) => batch.commands.iter().filter_map(|command| comparable(&command.line)).collect(),
        DeviceOperation::Save => vec!["copy running-config startup-config".into()],
        _ => Vec::new(),
    }
}
