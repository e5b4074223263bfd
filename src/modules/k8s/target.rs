//! A cluster as the target of a task, and the pool of API clients.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;

use super::auth::{AUTH_OPTIONS, CLUSTER_VARIABLES, resolve_access};
use super::hidden_fields::HiddenFields;
use super::planned_write::PlannedWrite;
use super::undo::{ClusterUndo, UNDO, unrecoverable_loss};
use crate::cluster::{
    ClusterAccess, ClusterClient, ClusterReader, ClusterWriter, Json, ObjectAddress, ObjectClaim, ObjectWrite,
    WarningHandler, WriteAction, WriteResponse,
};
use crate::contract::{self, Applied, Args, Change, Context, Effect, Pool, Target, TargetRef, UndoRecord};
use crate::contract::{Action, ChangeDescription};
use crate::value::{Error, Result};

/// An open cluster, which reads and writes objects through its API server.
pub(crate) struct Cluster {
    reader: ClusterReader,
    /// `None` in check mode.
    writer: Option<ClusterWriter>,
    hidden: HiddenFields,
}

impl Cluster {
    pub(crate) fn writer(&self) -> Result<&ClusterWriter> {
        self.writer.as_ref().ok_or_else(|| Error::new("a cluster cannot be changed in check mode"))
    }
}

impl Target for Cluster {
    type Reader = ClusterReader;
    type Operation = ObjectWrite;

    async fn open(args: &Args, context: &Context) -> Result<Self> {
        let access = resolve_access(args, context).await?;
        let client = context.run.pool::<ClientPool>().get(access);
        let controller = context.controller().clone();
        let location = context.location.clone();
        let warn: WarningHandler = Arc::new(move |message| controller.warn(message, &location));
        let hidden = HiddenFields::from_args(args);
        Ok(if context.check_mode {
            Self { reader: ClusterReader::for_check_mode(&client, warn), writer: None, hidden }
        } else {
            Self {
                reader: ClusterReader::live(&client, warn.clone()),
                writer: Some(ClusterWriter::new(&client, warn)),
                hidden,
            }
        })
    }

    fn reader(&self) -> &ClusterReader {
        &self.reader
    }

    async fn apply(&self, change: &Change<ObjectWrite>) -> Result<Applied> {
        Ok(applied_from_response(change, self.writer()?.write(&change.operation).await?, &self.hidden))
    }

    async fn simulate(&self, change: &Change<ObjectWrite>) -> Result<Applied> {
        Ok(Applied {
            stored: self.reader.simulate(&change.operation).await?.into(),
            is_fully_simulated: true,
            ..Applied::default()
        })
    }

    fn claim(change: &Change<ObjectWrite>) -> Option<Arc<dyn contract::LoopClaim>> {
        let ObjectAddress { resource, namespace, name } = &change.operation.address;
        Some(Arc::new(ObjectClaim::new(
            resource,
            namespace.as_deref().unwrap_or_default(),
            name,
            change.operation.body(),
        )))
    }

    async fn undo_record(
        &self,
        change: &Change<ObjectWrite>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        let Some(state) = ClusterUndo::of(change, None) else { return Ok(None) };
        let record = UNDO.record(TargetRef::new(args, context, AUTH_OPTIONS, CLUSTER_VARIABLES)?, json!(state));
        Ok(Some(UndoRecord { lost: unrecoverable_loss(change).map(String::from), ..record }))
    }

    fn amend_undo(change: &Change<ObjectWrite>, applied: &Applied) -> Option<Json> {
        change.undo.as_ref().map(|_| json!(ClusterUndo::of(change, Some(applied))))
    }

    fn identity(&self, _: &Context) -> Result<Json> {
        Ok(self.reader.server().into())
    }

    fn action(_: &Change<ObjectWrite>) -> Action {
        Action::Update
    }

    fn describe(&self, change: &Change<ObjectWrite>, _: &Context) -> Result<ChangeDescription> {
        Ok(ChangeDescription { before: Json::Null, write: json!(change.effect) })
    }
}

impl contract::LoopClaim for ObjectClaim {
    fn blocks_read(&self, later: &dyn contract::LoopClaim) -> bool {
        (later as &dyn Any).downcast_ref().is_none_or(|later| self.blocks_read_of(later))
    }

    fn blocks_write(&self, later: &dyn contract::LoopClaim) -> bool {
        (later as &dyn Any).downcast_ref().is_none_or(|later| self.blocks_write_of(later))
    }
}

/// Turns the server's response to a write into an [`Applied`].
///
/// A planned creation that found the object already there was really an update. Its effect and its undo are corrected
/// here, so that a rollback does not delete an object that someone else created.
pub(super) fn applied_from_response(
    change: &Change<ObjectWrite>,
    WriteResponse { response, existing: met }: WriteResponse,
    hidden: &HiddenFields,
) -> Applied {
    let was_creation = change.undo.as_ref().is_some_and(|undo| matches!(undo.action, WriteAction::Delete(_)));
    let mut applied = Applied { stored: (&response).into(), ..Applied::default() };
    let Some(existing) = met.filter(|_| was_creation) else { return applied };
    let (effect, undo) = if existing.is_null() {
        (Effect::Opaque, None)
    } else {
        let update =
            PlannedWrite { predicted: Some(response), ..PlannedWrite::new(change.operation.clone(), Some(existing)) };
        (update.diff(hidden).effect(), update.undo_write())
    };
    applied.effect = Some(effect);
    applied.undo = Some(json!(undo));
    applied
}

/// Holds one client for each set of connection settings and credentials. Each task reads its kubeconfig again, because
/// a play may rewrite the file.
#[derive(Default)]
pub(super) struct ClientPool;

/// The clients are global, because a lookup has no task through which to reach the run's pools.
static CLIENTS: LazyLock<Mutex<HashMap<String, Arc<ClusterClient>>>> = LazyLock::new(Mutex::default);

impl ClientPool {
    pub(super) fn get(&self, access: ClusterAccess) -> Arc<ClusterClient> {
        CLIENTS.lock().entry(access.cache_key()).or_insert_with(|| ClusterClient::new(access)).clone()
    }
}

impl Pool for ClientPool {
    /// Does nothing, because no client belongs to an inventory host.
    fn reset<'a>(&'a self, _host: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        CLIENTS.lock().clear();
        Box::pin(async {})
    }
}
