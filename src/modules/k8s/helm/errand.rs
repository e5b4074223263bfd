//! A task that is at most one call of Helm, on this machine's files.

use super::target::Reader;
use crate::cluster::helm::HelmCommand;
use crate::contract::{Applied, Change, Effect, Plan, Subject};
use crate::value::Map;

#[derive(Default)]
pub(super) struct Errand {
    pub subject: String,
    pub call: HelmCommand,
    pub is_needed: bool,
    /// The result, until the call is made.
    pub result: Map,
}

impl Errand {
    pub fn new(helm: &Reader, subject: String, call: HelmCommand, is_needed: bool) -> Self {
        Self { subject, result: helm.not_run(&call), call, is_needed }
    }

    pub fn plan(&self) -> Plan<HelmCommand> {
        let change = || Change {
            subject: Subject::on_controller(&self.subject),
            effect: Effect::Opaque,
            operation: self.call.clone(),
            undo: None,
        };
        Plan { result: self.result.clone(), changes: self.is_needed.then(change).into_iter().collect() }
    }
}

/// Puts what Helm printed into the result.
pub(super) fn report_output(applied: &[Applied], result: &mut Map) {
    applied.iter().filter_map(|done| done.stored.as_map()).for_each(|output| result.overlay(output));
}
