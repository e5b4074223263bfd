//! Keeps two runs from changing one app at once, by a Lease in the app's namespace.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::cluster::Lease;
use crate::contract::{Args, Context, Pool, Target};
use crate::modules::k8s::target::Cluster;
use crate::value::Result;

/// Names an app within its cluster. It is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::modules::k8s) struct AppName {
    namespace: String,
    name: String,
}

/// A task's hold on an app.
pub(super) struct AppLock {
    /// `None` if no run can lock the app. See [`Lease::acquire`].
    pub lease: Option<Arc<Lease>>,
    /// Keeps a signal from ending the process before the Lease is released. It is taken when that begins.
    delay: Option<TaskTrackerToken>,
}

/// The outcome of a rollback's attempt to lock an app. A failure is kept, so that it does not wait again for each object.
type RollbackLock = Arc<tokio::sync::Mutex<Option<Result<Arc<Lease>>>>>;

/// The run's Leases. Those that are still held are released when the run ends.
#[derive(Default)]
struct LeasePool {
    all: Mutex<Vec<Weak<Lease>>>,
    /// By the cluster's server and the app.
    of_rollback: Mutex<HashMap<(String, AppName), RollbackLock>>,
}

impl AppName {
    pub(super) fn from_args(args: &Args) -> Self {
        Self { namespace: args.required_text("namespace").into(), name: args.required_text("name").into() }
    }

    async fn acquire(&self, cluster: &Cluster, context: &Context) -> Result<Option<Arc<Lease>>> {
        let Self { namespace, name } = self;
        let (lease_name, subject) = (format!("runbook-app-{name}"), format!("the app `{namespace}/{name}`"));
        let lease = Lease::acquire(cluster.writer()?, [namespace, &lease_name], subject, context.controller()).await?;
        context.run.pool::<LeasePool>().all.lock().extend(lease.as_ref().map(Arc::downgrade));
        Ok(lease)
    }

    pub(super) async fn lock(&self, cluster: &Cluster, context: &Context) -> Result<AppLock> {
        Ok(AppLock { lease: self.acquire(cluster, context).await?, delay: Some(context.run.gate.shutdown().delay()) })
    }

    /// Locks the app until the rollback ends.
    pub(in crate::modules::k8s) async fn lock_for_rollback(
        &self,
        cluster: &Cluster,
        context: &Context,
    ) -> Result<Option<Arc<Lease>>> {
        let key = (cluster.reader().server().into(), self.clone());
        let lock = context.run.pool::<LeasePool>().of_rollback.lock().entry(key).or_default().clone();
        let mut lock = lock.lock().await;
        if lock.is_none() {
            *lock = self.acquire(cluster, context).await.transpose();
        }
        lock.clone().transpose()
    }
}

impl AppLock {
    pub(super) async fn release(mut self) {
        if let Some((lease, _delay)) = self.lease.take().zip(self.delay.take()) {
            lease.release().await;
        }
    }
}

impl Drop for AppLock {
    /// A task is dropped when its `timeout` passes.
    fn drop(&mut self) {
        if let Some((lease, delay)) = self.lease.take().zip(self.delay.take()) {
            tokio::spawn(async move {
                lease.release().await;
                drop(delay);
            });
        }
    }
}

impl Pool for LeasePool {
    fn reset<'a>(&'a self, _host: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let leases: Vec<_> = self.all.lock().drain(..).filter_map(|lease| lease.upgrade()).collect();
        self.of_rollback.lock().clear();
        Box::pin(async move { drop(join_all(leases.iter().map(|lease| lease.release())).await) })
    }
}
