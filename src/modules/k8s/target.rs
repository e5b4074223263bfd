//! A cluster as the target of a task.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;

use super::hidden::Hidden;
use super::login::{CLUSTER_VARIABLES, LOGIN, access};
use super::step::Step;
use super::undo::{Trace, UNDO, lost_for_good};
use crate::cluster::{
    ClusterAccess, ClusterClient, ClusterReader, ClusterWriter, Json, ObjectAddress, ObjectClaim, ObjectWrite,
    WarningHandler, WriteAction, WriteResponse,
};
use crate::contract::{self, Applied, Args, Change, Context, Effect, Pool, Target, TargetRef, UndoRecord};
use crate::value::{Error, Result};

pub struct Cluster {
    reader: ClusterReader,
    /// There is none in check mode.
    writer: Option<ClusterWriter>,
    hidden: Hidden,
}

impl Cluster {
    pub fn writer(&self) -> Result<&ClusterWriter> {
        self.writer.as_ref().ok_or_else(|| Error::new("a cluster cannot be changed in check mode"))
    }
}

impl Target for Cluster {
    type Reader = ClusterReader;
    type Operation = ObjectWrite;

    async fn open(args: &Args, context: &Context) -> Result<Self> {
        let access = access(args, context).await?;
        let client = context.run.pool::<Clients>().get(access);
        let (controller, place) = (context.controller().clone(), context.location.clone());
        let warn: WarningHandler = Arc::new(move |message| controller.warn(message, &place));
        let hidden = Hidden::of(args);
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
        Ok(as_it_went(change, self.writer()?.write(&change.operation).await?, &self.hidden))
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
        let Some(trace) = Trace::of(change, None) else { return Ok(None) };
        let record = UNDO.record(TargetRef::new(args, context, LOGIN, CLUSTER_VARIABLES)?, json!(trace));
        Ok(Some(UndoRecord { lost: lost_for_good(change).map(String::from), ..record }))
    }

    fn amend_undo(change: &Change<ObjectWrite>, made: &Applied) -> Option<Json> {
        change.undo.as_ref().map(|_| json!(Trace::of(change, Some(made))))
    }

    fn fingerprint_data(change: &Change<ObjectWrite>) -> Json {
        let values = |write: &ObjectWrite| json!([write.body().get("data"), write.body().get("stringData")]);
        json!([values(&change.operation), change.undo.as_ref().map(values)])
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

/// A planned creation that met an object was an update, and its undo must not delete what someone else made.
pub(super) fn as_it_went(
    change: &Change<ObjectWrite>,
    WriteResponse { response, existing }: WriteResponse,
    hidden: &Hidden,
) -> Applied {
    let was_to_create = change.undo.as_ref().is_some_and(|undo| matches!(undo.action, WriteAction::Delete(_)));
    let mut applied = Applied { stored: (&response).into(), ..Applied::default() };
    let Some(existing) = existing.filter(|_| was_to_create) else { return applied };
    let (effect, undo) = if existing.is_null() {
        (Effect::Opaque, None)
    } else {
        let step = Step { forecast: Some(response), ..Step::new(change.operation.clone(), Some(existing)) };
        (step.difference(hidden).effect(), step.undo())
    };
    (applied.effect, applied.undo) = (Some(effect), Some(json!(undo)));
    applied
}

/// A client for each way of logging in. A kubeconfig is read for each task, since a play may rewrite it.
#[derive(Default)]
pub(super) struct Clients;

/// They belong to the process, since a lookup has no task through which to reach the run's pools.
static CLIENTS: LazyLock<Mutex<HashMap<String, Arc<ClusterClient>>>> = LazyLock::new(Mutex::default);

impl Clients {
    pub fn get(&self, access: ClusterAccess) -> Arc<ClusterClient> {
        CLIENTS.lock().entry(access.cache_key()).or_insert_with(|| ClusterClient::new(access)).clone()
    }
}

impl Pool for Clients {
    /// No client belongs to a host.
    fn reset<'a>(&'a self, _host: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        CLIENTS.lock().clear();
        Box::pin(async {})
    }
}
