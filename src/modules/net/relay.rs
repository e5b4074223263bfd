//! Lets Ansible's Python modules use a device: they send one command at a time, over the run's own session.

use super::command_batch::{self, CommandBatch};
use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{Args, Change, Context, Effect, Spec, Target};
use crate::value::{Map, Result, Value};

const SEND_SPEC: &Spec = &Spec { names: &["send"], params: &[command_batch::COMMAND_PARAMS], ..Spec::BASE };

/// The device of a task that a Python module runs.
pub(crate) struct DeviceRelay(DeviceTarget);

impl DeviceRelay {
    pub(crate) async fn open(context: &Context) -> Result<Self> {
        DeviceTarget::open(&Args::default(), context).await.map(Self)
    }

    pub(crate) async fn prompt(&self) -> Result<String> {
        self.0.reader().prompt().await
    }

    /// Sends a command and returns the reply. `options` are those of `cli_command`.
    pub(crate) async fn send(&self, options: &Map) -> Result<Value> {
        let command = command_batch::command_from_args(&Args::new(SEND_SPEC, options)?)?;
        let subject = self.0.reader().subject("running-config");
        let batch = CommandBatch { commands: vec![command], ..CommandBatch::default() };
        let change = Change { subject, effect: Effect::Unknown, operation: DeviceOperation::Run(batch), undo: None };
        Ok(self.0.apply(&change).await?.stored.as_items().first().cloned().unwrap_or_default())
    }
}
