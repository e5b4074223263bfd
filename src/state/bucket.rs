//! A state store in S3, GCS or Azure.
//!
//! An object cannot be appended to. Each append therefore creates `NAME.parts/OFFSET`, on condition that it does not
//! exist. A merge writes the object `NAME`, which stands for the parts that it covers, and removes them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{Error as StoreError, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};

use super::{Backend, Update, store_error};
use crate::controller::Controller;
use crate::value::{Error, Result};

const PARTS: &str = ".parts";
const MAX_CONCURRENT_REQUESTS: usize = 16;
/// How often an update starts again because another process was quicker.
const MAX_UPDATE_ATTEMPTS: u64 = 60;

type StoreResult<T> = object_store::Result<T>;

pub(super) struct Bucket {
    store: Box<dyn ObjectStore>,
    prefix: Path,
    url: String,
    /// Whether the server has been seen to refuse a write whose condition does not hold.
    checks_conditions: AtomicBool,
}

impl Bucket {
    pub(super) fn open(url: &url::Url, controller: &Controller) -> Result<Self> {
        // This fails only if a provider has been installed already.
        #[expect(deprecated, reason = "ring is the one crypto backend, though it has no post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let is_option = |name: &str| ["AWS_", "GOOGLE_", "AZURE_"].iter().any(|prefix| name.starts_with(prefix));
        let given = controller.environment.iter().filter(|(name, value)| is_option(name) && !value.is_empty());
        let mut options = given.map(|(name, value)| (name.as_str(), value.as_str())).collect_vec();
        if options.iter().any(|(name, value)| name.contains("ENDPOINT") && value.starts_with("http://")) {
            options.insert(0, ("allow_http", "true"));
        }
        // Without this, the client would go on to the machine's own role, which may belong to another account.
        if url.scheme() == "s3"
            && controller.env("AWS_PROFILE").is_some()
            && controller.env("AWS_ACCESS_KEY_ID").is_none()
        {
            return Err(Error::new("the state store does not read the profile that `AWS_PROFILE` names")
                .hint("run `eval \"$(aws configure export-credentials --format env)\"` first"));
        }
        let (store, prefix) =
            object_store::parse_url_opts(url, options).map_err(|cause| store_error("open", url, &cause))?;
        Ok(Self { store, prefix, url: url.as_str().trim_end_matches('/').into(), checks_conditions: false.into() })
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }

    fn boxed<'a, T>(
        &'a self,
        verb: &'static str,
        name: &'a str,
        work: impl Future<Output = StoreResult<T>> + Send + 'a,
    ) -> BoxFuture<'a, Result<T>> {
        Box::pin(async move { work.await.map_err(|cause| store_error(verb, self.describe(name), &cause)) })
    }

    async fn fetch(&self, path: &Path) -> StoreResult<Option<(Vec<u8>, UpdateVersion)>> {
        let found = match self.store.get(path).await {
            Err(StoreError::NotFound { .. }) => return Ok(None),
            found => found?,
        };
        let version = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
        Ok(Some((found.bytes().await?.into(), version)))
    }

    /// Writes the object, and returns false if the condition does not hold.
    async fn put_if(&self, path: &Path, bytes: Vec<u8>, condition: PutMode) -> StoreResult<bool> {
        match self.store.put_opts(path, bytes.into(), condition.into()).await {
            Err(StoreError::AlreadyExists { .. } | StoreError::Precondition { .. }) => Ok(false),
            written => written.map(|_| true),
        }
    }

    /// The parts of a file with their offsets, in order.
    async fn parts(&self, name: &str) -> StoreResult<Vec<(u64, Path)>> {
        let listed: Vec<_> = self.store.list(Some(&self.path(&format!("{name}{PARTS}")))).try_collect().await?;
        let parts =
            listed.into_iter().filter_map(|part| Some((part.location.filename()?.parse().ok()?, part.location)));
        Ok(parts.sorted().collect())
    }

    async fn remove_all(&self, paths: Vec<Path>) -> StoreResult<()> {
        let mut results = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(result) = results.next().await {
            if !matches!(result, Err(StoreError::NotFound { .. })) {
                result?;
            }
        }
        Ok(())
    }

    /// The file's content, or `None` if a part is missing.
    async fn read_parts(&self, name: &str) -> StoreResult<Option<Vec<u8>>> {
        // The parts are listed first, because a merge removes them only after it has written the whole.
        let mut parts = self.parts(name).await?;
        let mut whole = self.fetch(&self.path(name)).await?.map(|(bytes, _)| bytes).unwrap_or_default();
        parts.retain(|(offset, _)| *offset >= whole.len() as u64);
        let fetch = |(offset, path): (u64, Path)| async move { (offset, self.fetch(&path).await) };
        let mut fetched = stream::iter(parts).map(fetch).buffered(MAX_CONCURRENT_REQUESTS);
        while let Some((offset, part)) = fetched.next().await {
            let Some((bytes, _)) = part?.filter(|_| offset == whole.len() as u64) else { return Ok(None) };
            whole.extend(bytes);
        }
        Ok(Some(whole))
    }

    /// Some stores that are compatible with S3 ignore conditions, and then a lock would keep nobody out.
    async fn require_conditions(&self, name: &str) -> Result<()> {
        if self.checks_conditions.load(Ordering::Relaxed) {
            return Ok(());
        }
        let probe = self.path(&format!("{name}.guard"));
        for _ in 0..2 {
            if !self.boxed("write", name, self.put_if(&probe, Vec::new(), PutMode::Create)).await? {
                self.checks_conditions.store(true, Ordering::Relaxed);
                return Ok(());
            }
        }
        Err(Error::new(format!("the server of `{}` ignores conditional writes, so it cannot hold a lock", self.url)))
    }
}

impl Backend for Bucket {
    fn describe(&self, name: &str) -> String {
        format!("{}/{name}", self.url)
    }

    fn list<'a>(&'a self, directory: &'a str) -> BoxFuture<'a, Result<Vec<String>>> {
        self.boxed("read", directory, async move {
            let listed = self.store.list_with_delimiter(Some(&self.path(directory))).await?;
            let paths = listed.objects.iter().map(|object| &object.location).chain(&listed.common_prefixes);
            Ok(paths.filter_map(Path::filename).map(|name| name.trim_end_matches(PARTS).to_owned()).unique().collect())
        })
    }

    fn read<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async move {
            // The first attempt may meet a merge.
            for _ in 0..2 {
                if let Some(whole) = self.boxed("read", name, self.read_parts(name)).await? {
                    return Ok(whole);
                }
            }
            Err(store_error("read", self.describe(name), &"a part of it is missing"))
        })
    }

    fn read_ranges<'a>(&'a self, name: &'a str, ranges: &'a [Range<u64>]) -> BoxFuture<'a, Result<Vec<Vec<u8>>>> {
        self.boxed("read", name, async move {
            let parts = self.parts(name).await?;
            let part_count_before = |range: &Range<u64>| parts.partition_point(|(offset, _)| *offset <= range.start);
            let mut found = Vec::new();
            for ranges in ranges.chunk_by(|one, next| part_count_before(one) == part_count_before(next)) {
                let part = parts[..part_count_before(&ranges[0])].last().cloned();
                let (offset, path) = part.unwrap_or_else(|| (0, self.path(name)));
                let within = ranges.iter().map(|range| range.start - offset..range.end - offset).collect_vec();
                found.extend(self.store.get_ranges(&path, &within).await?.into_iter().map(Vec::from));
            }
            Ok(found)
        })
    }

    fn append<'a>(&'a self, name: &'a str, offset: u64, bytes: Vec<u8>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let path = self.path(&format!("{name}{PARTS}/{offset:020}"));
            let is_written = self.boxed("write", name, async {
                // If the reply to the first attempt was lost, the client's next attempt finds the part there.
                Ok(self.put_if(&path, bytes.clone(), PutMode::Create).await?
                    || self.fetch(&path).await?.is_some_and(|(found, _)| found == bytes))
            });
            let conflict = || store_error("write", self.describe(name), &"another process has added to it");
            is_written.await?.then_some(()).ok_or_else(conflict)
        })
    }

    fn merge<'a>(&'a self, name: &'a str, whole: Vec<u8>, is_new: bool) -> BoxFuture<'a, Result<()>> {
        self.boxed("write", name, async move {
            let length = whole.len() as u64;
            if self.put_if(&self.path(name), whole, if is_new { PutMode::Create } else { PutMode::Overwrite }).await? {
                let covered = self.parts(name).await?.into_iter().filter(|(offset, _)| *offset < length);
                self.remove_all(covered.map(|(_, path)| path).collect()).await?;
            }
            Ok(())
        })
    }

    fn remove<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        self.boxed("remove", name, async move {
            let parts = self.parts(name).await?.into_iter().map(|(_, path)| path);
            self.remove_all(parts.chain([self.path(name)]).collect()).await
        })
    }

    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Vec<u8>>> {
        self.boxed("read", name, async move {
            Ok(self.fetch(&self.path(name)).await?.map(|(bytes, _)| bytes).unwrap_or_default())
        })
    }

    fn update<'a>(&'a self, name: &'a str, update: Update<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.require_conditions(name).await?;
            let path = self.path(name);
            for attempt in 1..=MAX_UPDATE_ATTEMPTS {
                let (old, version) = self.boxed("read", name, self.fetch(&path)).await?.unzip();
                let Some(new) = update(&old.unwrap_or_default())? else { return Ok(()) };
                let condition = version.map_or(PutMode::Create, PutMode::Update);
                if self.boxed("write", name, self.put_if(&path, new, condition)).await? {
                    return Ok(());
                }
                tokio::time::sleep(Duration::from_millis(rand::random_range(0..20 * attempt))).await;
            }
            Err(store_error("write", self.describe(name), &"other processes keep changing it"))
        })
    }
}
