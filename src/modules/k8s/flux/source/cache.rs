//! Remembers what has been downloaded for the whole run, and what has been made of it for one task.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{OnceCell, Semaphore};

use super::access::Access;
use super::artifact::Artifact;
use super::chart::Chart;
use super::declaration::Source;
use super::scratch::Scratch;
use crate::cluster::Json;
use crate::contract::Pool;
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::value::{Error, Result};

const CONCURRENT_DOWNLOADS: usize = 8;

/// Values that are each made once. A failure is not kept.
pub(super) struct OnceMap<T>(Mutex<HashMap<String, Arc<OnceCell<Arc<T>>>>>);

impl<T> Default for OnceMap<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> OnceMap<T> {
    pub(super) async fn get(&self, key: &Json, make: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let cell = self.0.lock().entry(key.to_string()).or_default().clone();
        cell.get_or_try_init(|| async { make.await.map(Arc::new) }).await.cloned()
    }
}

/// A run keeps its downloads, so that all its tasks and clusters get the same revision.
impl<T: Send + Sync + 'static> Pool for OnceMap<T> {
    fn reset<'a>(&'a self, _host: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.0.lock().clear();
        Box::pin(async {})
    }
}

/// What lasts for one task only, because the next may find a local checkout changed, or a server mended.
pub(in crate::modules::k8s::flux) struct SourceCache {
    pub(super) artifacts: OnceMap<Artifact>,
    pub(super) charts: OnceMap<Chart>,
    /// The downloads that have failed, by what was asked for and with which credentials.
    failures: Mutex<HashMap<(String, String), Error>>,
    downloads: Semaphore,
}

impl Default for SourceCache {
    fn default() -> Self {
        let downloads = Semaphore::new(CONCURRENT_DOWNLOADS);
        Self { artifacts: OnceMap::default(), charts: OnceMap::default(), failures: Mutex::default(), downloads }
    }
}

/// A checkout of Git, a layer of an OCI artifact, or the archive of a chart.
pub(super) struct Download {
    pub path: PathBuf,
    /// As Flux writes it, such as `main@sha1:...`.
    pub revision: String,
    pub _scratch: Scratch,
}

impl Download {
    pub(super) fn archive(content: &[u8], revision: String) -> Result<Self> {
        let scratch = Scratch::new()?;
        Ok(Self { path: scratch.write("archive.tgz", content)?, revision, _scratch: scratch })
    }
}

/// Runs `work` with the source's credentials, unless the run has already downloaded what `wanted` describes from there.
pub(super) async fn download<T, F>(
    environment: &FluxEnvironment<'_>,
    source: &Source,
    wanted: Json,
    work: impl FnOnce(Access) -> F,
) -> Result<Arc<T>>
where
    T: Send + Sync + 'static,
    F: Future<Output = Result<T>>,
{
    let key = json!([source.url(), source.secret(&source.spec()["secretRef"]), wanted]);
    let attempt = async {
        let cache = &environment.sources;
        let access = Access::resolve(environment, source).await?;
        let (attempt, absent) = ((key.to_string(), access.fingerprint(source)), access.absent.clone());
        let _turn = cache.downloads.acquire().await;
        let earlier = cache.failures.lock().get(&attempt).cloned();
        if let Some(failure) = earlier {
            return Err(failure);
        }
        let downloaded = Box::pin(work(access)).await.map_err(|error| Access::blame(absent.as_ref(), error));
        downloaded.inspect_err(|failure| _ = cache.failures.lock().insert(attempt, failure.clone()))
    };
    environment.context.run.pool::<OnceMap<T>>().get(&key, attempt).await
}
