//! The operation of a change that Helm makes: a command, and what a plan needs to know about it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::attempts::Attempts;
use super::earlier_state::EarlierState;
use super::retention::Retention;
use crate::cluster::Json;
use crate::cluster::helm::HelmCommand;
use crate::contract::{Action, ChangeSummary};
use crate::modules::k8s::operation::ObjectOperation;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct HelmOperation {
    pub(super) command: HelmCommand,
    /// `None` if the command is run each time, instead of reaching a state.
    #[serde(skip)]
    pub(super) action: Option<Action>,
    /// The state of the subject before the command.
    #[serde(skip)]
    pub(super) before: Json,
    /// The content of what the command only names, such as its chart. It is read only for a saved plan.
    #[serde(skip)]
    pub(super) sources: Json,
    /// The entries that reports list in place of the change, if there are any.
    #[serde(skip)]
    pub(super) summaries: Vec<ChangeSummary>,
    /// Set if a real run changes a release.
    #[serde(skip)]
    pub(super) earlier: Option<Box<EarlierState>>,
    /// Set if the command is only the first attempt.
    #[serde(skip)]
    pub(super) attempts: Option<Arc<Attempts>>,
    #[serde(skip)]
    pub(super) retention: Box<Retention>,
    /// In an undo, a write that is made in place of a command.
    #[serde(skip)]
    pub(super) object: Option<Box<ObjectOperation>>,
}

impl HelmOperation {
    /// `described` is what a saved plan binds beside the chart and the command.
    pub(in crate::modules::k8s) fn add_attempts(&mut self, attempts: Attempts, described: Json) {
        self.sources["flux"] = described;
        self.attempts = Some(Arc::new(attempts));
    }
}

impl From<ObjectOperation> for HelmOperation {
    fn from(operation: ObjectOperation) -> Self {
        Self { object: Some(Box::new(operation)), ..Self::default() }
    }
}

impl From<HelmCommand> for HelmOperation {
    fn from(command: HelmCommand) -> Self {
        Self { command, ..Self::default() }
    }
}
