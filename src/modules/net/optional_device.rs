//! The target of modules that can also work on text alone, with no connection.

use std::marker::PhantomData;

use serde_json::Value as Json;

use super::description;
use super::reader::DeviceReader;
use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{
    Action, Applied, Args, Change, ChangeDescription, ChangeSummary, Context, Effect, Journaling, Target, UndoRecord,
};
use crate::value::{Error, Result};

/// Tells from a task's options whether it connects.
pub(super) trait MayWorkOffline: Send + Sync + 'static {
    fn needs_device(args: &Args) -> Result<bool>;
}

/// The task's device, or none. Without one, the only change is a [`DeviceOperation::Report`].
pub(super) struct OptionalDevice<M>(OptionalDeviceReader, PhantomData<M>);

/// Read-only access to an [`OptionalDevice`].
pub(super) struct OptionalDeviceReader(Option<DeviceTarget>);

impl OptionalDeviceReader {
    pub(super) fn device(&self) -> Option<&DeviceReader> {
        self.0.as_ref().map(DeviceTarget::reader)
    }

    fn target_for(&self, change: &Change<DeviceOperation>) -> Result<Option<&DeviceTarget>> {
        if self.0.is_none() && change.operation != DeviceOperation::Report {
            return Err(Error::new("a task without a device has nothing to change"));
        }
        Ok(self.0.as_ref())
    }
}

impl<M: MayWorkOffline> Target for OptionalDevice<M> {
    type Reader = OptionalDeviceReader;
    type Operation = DeviceOperation;

    async fn open(args: &Args, context: &Context) -> Result<Self> {
        let target = if M::needs_device(args)? { Some(DeviceTarget::open(args, context).await?) } else { None };
        Ok(Self(OptionalDeviceReader(target), PhantomData))
    }

    fn reader(&self) -> &OptionalDeviceReader {
        &self.0
    }

    async fn apply(&self, change: &Change<DeviceOperation>) -> Result<Applied> {
        let Some(target) = self.0.target_for(change)? else { return Ok(Applied::default()) };
        target.apply(change).await
    }

    async fn simulate(&self, change: &Change<DeviceOperation>) -> Result<Applied> {
        let Some(target) = self.0.target_for(change)? else { return Ok(Applied::default()) };
        target.simulate(change).await
    }

    fn journaling(change: &Change<DeviceOperation>) -> Journaling {
        DeviceTarget::journaling(change)
    }

    async fn undo_record(
        &self,
        change: &Change<DeviceOperation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        let Some(target) = self.0.target_for(change)? else { return Ok(None) };
        target.undo_record(change, args, context).await
    }

    fn identity(&self, context: &Context) -> Result<Json> {
        context.connection()?.identity(context.controller())
    }

    fn action(change: &Change<DeviceOperation>) -> Action {
        description::action(&change.operation)
    }

    fn describe(&self, change: &Change<DeviceOperation>, context: &Context) -> Result<ChangeDescription> {
        match self.0.target_for(change)? {
            Some(target) => target.describe(change, context),
            None => Ok(ChangeDescription { before: Json::Null, write: "report".into() }),
        }
    }

    fn summarize(&self, change: &Change<DeviceOperation>, effect: &Effect) -> Vec<ChangeSummary> {
        vec![description::summary(change, effect)]
    }
}
