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
use crate::cluster::{Access, Action, Address, Claim, Client, Json, Reader, Warn, Write, Writer, Written};
use crate::contract::{self, Applied, Args, Change, Context, Effect, Pool, Target, TargetRef, UndoRecord};
use crate::value::{Error, Result};

pub struct Cluster {
    reader: Reader,
    /// There is none in check mode.
    writer: Option<Writer>,
    hidden: Hidden,
}

impl Cluster {
    pub fn writer(&self) -> Result<&Writer> {
        self.writer.as_ref().ok_or_else(|| Error::new("a cluster cannot be changed in check mode"))
    }
}

impl Target for Cluster {
    type Reader = Reader;
    type Operation = Write;

    async fn open(args: &Args, context: &Context) -> Result<Self> {
        let access = access(args, context).await?;
        let client = context.run.pool::<Clients>().get(access);
        let (controller, place) = (context.controller().clone(), context.place.clone());
        let warn: Warn = Arc::new(move |message| controller.warn(message, &place));
        let hidden = Hidden::of(args);
        Ok(if context.check_mode {
            Self { reader: Reader::checking(&client, warn), writer: None, hidden }
        } else {
            Self { reader: Reader::live(&client, warn.clone()), writer: Some(Writer::new(&client, warn)), hidden }
        })
    }

    fn reader(&self) -> &Reader {
        &self.reader
    }

    async fn apply(&self, change: &Change<Write>) -> Result<Applied> {
        Ok(as_it_went(change, self.writer()?.write(&change.operation).await?, &self.hidden))
    }

    async fn simulate(&self, change: &Change<Write>) -> Result<Applied> {
        Ok(Applied {
            stored: self.reader.assume(&change.operation).await?.into(),
            is_fully_simulated: true,
            ..Applied::default()
        })
    }

    fn claim(change: &Change<Write>) -> Option<Arc<dyn contract::Claim>> {
        let Address { resource, namespace, name } = &change.operation.address;
        Some(Arc::new(Claim::new(resource, namespace.as_deref().unwrap_or_default(), name, change.operation.body())))
    }

    async fn undo_record(&self, change: &Change<Write>, args: &Args, context: &Context) -> Result<Option<UndoRecord>> {
        let Some(trace) = Trace::of(change, None) else { return Ok(None) };
        let record = UNDO.record(TargetRef::new(args, context, LOGIN, CLUSTER_VARIABLES)?, json!(trace));
        Ok(Some(UndoRecord { lost: lost_for_good(change).map(String::from), ..record }))
    }

    fn amend_undo(change: &Change<Write>, made: &Applied) -> Option<Json> {
        change.undo.as_ref().map(|_| json!(Trace::of(change, Some(made))))
    }

    fn fingerprint_data(change: &Change<Write>) -> Json {
        let values = |write: &Write| json!([write.body().get("data"), write.body().get("stringData")]);
        json!([values(&change.operation), change.undo.as_ref().map(values)])
    }
}

impl contract::Claim for Claim {
    fn blocks_read(&self, later: &dyn contract::Claim) -> bool {
        (later as &dyn Any).downcast_ref().is_none_or(|later| self.bears_on(later))
    }

    fn blocks_write(&self, later: &dyn contract::Claim) -> bool {
        (later as &dyn Any).downcast_ref().is_none_or(|later| self.precedes(later))
    }
}

/// A planned creation that met an object was an update, and its undo must not delete what someone else made.
pub(super) fn as_it_went(change: &Change<Write>, Written { answer, met }: Written, hidden: &Hidden) -> Applied {
    let was_to_create = change.undo.as_ref().is_some_and(|undo| matches!(undo.action, Action::Delete(_)));
    let mut applied = Applied { stored: (&answer).into(), ..Applied::default() };
    let Some(met) = met.filter(|_| was_to_create) else { return applied };
    let (effect, undo) = if met.is_null() {
        (Effect::Opaque, None)
    } else {
        let step = Step { forecast: Some(answer), ..Step::new(change.operation.clone(), Some(met)) };
        (step.difference(hidden).effect(), step.undo())
    };
    (applied.effect, applied.undo) = (Some(effect), Some(json!(undo)));
    applied
}

/// A client for each way of logging in. A kubeconfig is read for each task, since a play may rewrite it.
#[derive(Default)]
pub(super) struct Clients;

/// They belong to the process, since a lookup has no task through which to reach the run's pools.
static CLIENTS: LazyLock<Mutex<HashMap<String, Arc<Client>>>> = LazyLock::new(Mutex::default);

impl Clients {
    pub fn get(&self, access: Access) -> Arc<Client> {
        CLIENTS.lock().entry(access.identity()).or_insert_with(|| Client::new(access)).clone()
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
