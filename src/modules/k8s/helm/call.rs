//! The observation of the modules that make at most one Helm call, which changes only files on the controller.

use super::operation::HelmOperation;
use super::target::HelmReader;
use crate::cluster::Json;
use crate::cluster::helm::HelmCommand;
use crate::contract::{Action, Applied, Change, Effect, Plan, Subject};
use crate::value::Map;

/// One Helm command, and whether the task needs to run it.
#[derive(Default)]
pub(super) struct HelmCall {
    pub subject: String,
    pub operation: HelmOperation,
    pub is_needed: bool,
    /// The task's result if the command is not run.
    pub result: Map,
}

impl HelmCall {
    pub(super) fn new(helm: &HelmReader, subject: String, call: HelmCommand, is_needed: bool) -> Self {
        Self { subject, result: helm.result_if_not_run(&call), operation: call.into(), is_needed }
    }

    /// Says what the command does to its subject, and what that is like before.
    pub(super) fn with_action(self, action: Action, before: impl Into<Json>) -> Self {
        Self { operation: HelmOperation { action: Some(action), before: before.into(), ..self.operation }, ..self }
    }

    pub(super) fn plan(&self) -> Plan<HelmOperation> {
        let change = || Change {
            subject: Subject::on_controller(&self.subject),
            effect: Effect::Opaque,
            operation: self.operation.clone(),
            undo: None,
        };
        Plan { result: self.result.clone(), changes: self.is_needed.then(change).into_iter().collect() }
    }
}

/// Adds Helm's output to the task's result.
pub(super) fn report_output(applied: &[Applied], result: &mut Map) {
    for output in applied.iter().filter_map(|call| call.stored.as_map()) {
        result.overlay(output);
    }
}
