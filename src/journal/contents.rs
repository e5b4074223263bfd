//! The earlier contents that a run's undos need, such as the files that it replaced.
//!
//! Content is cut into chunks at places that depend on the bytes around them, so that an edit alters few chunks. Each
//! distinct chunk is stored once for the run, compressed and encrypted.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::ops::Range;
use std::sync::Arc;

use fastcdc::v2020::StreamCDC;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use ring::digest::{Context as Hasher, SHA256, digest};
use tempfile::{NamedTempFile, TempPath};

use super::encryption::JournalKey;
use crate::contract::{ContentReader, StoredContent};
use crate::controller::run_blocking;
use crate::state::{AppendLog, Backend, store_error};
use crate::value::{Error, Result};

/// The smallest, the usual and the largest size of a chunk.
const CHUNK_SIZES: [usize; 3] = [8 << 10, 32 << 10, 256 << 10];
/// How many chunks are in memory at a time.
const BATCH_LENGTH: usize = 128;

pub(super) struct ContentWriter {
    log: Arc<AppendLog>,
    key: Arc<JournalKey>,
    label: String,
    /// Where each chunk is, by its SHA-256.
    known: Mutex<HashMap<Vec<u8>, Range<u64>>>,
}

fn label(run: &str) -> String {
    format!("{run}/contents")
}

impl ContentWriter {
    pub(super) fn new(log: Arc<AppendLog>, key: Arc<JournalKey>, run: &str) -> Self {
        Self { log, key, label: label(run), known: Mutex::default() }
    }

    /// Returns when the content is durable.
    pub(super) async fn store(&self, content: impl Read + Send) -> Result<StoredContent> {
        let [smallest, usual, largest] = CHUNK_SIZES;
        let mut source = StreamCDC::new(content, smallest, usual, largest);
        let (mut hasher, mut chunks) = (Hasher::new(&SHA256), Vec::new());
        loop {
            let count_before = chunks.len();
            run_blocking(|| {
                source.by_ref().take(BATCH_LENGTH).try_for_each(|chunk| {
                    let chunk =
                        chunk.map_err(|cause| Error::new(format!("cannot read the earlier content: {cause}")))?;
                    hasher.update(&chunk.data);
                    self.add_chunk(chunk.data).map(|range| chunks.push(range))
                })
            })?;
            if chunks.len() == count_before {
                return Ok(StoredContent { sha256: hex::encode(hasher.finish()), chunks });
            }
            self.log.sync().await?;
        }
    }

    fn add_chunk(&self, bytes: Vec<u8>) -> Result<Range<u64>> {
        let hash = digest(&SHA256, &bytes).as_ref().to_vec();
        if let Some(range) = self.known.lock().get(&hash) {
            return Ok(range.clone());
        }
        let sealed = self.key.compress_and_encrypt(&self.label, &bytes)?;
        Ok(self.known.lock().entry(hash).or_insert_with(|| self.log.append(&sealed)).clone())
    }
}

/// The contents of a run that has ended.
pub(super) struct StoredContents {
    pub backend: Arc<dyn Backend>,
    pub file: String,
    pub key: JournalKey,
    pub run: String,
}

impl ContentReader for StoredContents {
    fn load<'a>(&'a self, content: &'a StoredContent) -> BoxFuture<'a, Result<TempPath>> {
        Box::pin(async move {
            let damaged = || store_error("read", self.backend.describe(&self.file), &"it is damaged");
            let unwritable = |cause| Error::new(format!("cannot write a temporary file: {cause}"));
            let (mut file, mut hasher) = (NamedTempFile::new().map_err(unwritable)?, Hasher::new(&SHA256));
            for ranges in content.chunks.chunks(BATCH_LENGTH) {
                let sealed_chunks = self.backend.read_ranges(&self.file, ranges).await?;
                run_blocking(|| {
                    sealed_chunks.into_iter().try_for_each(|sealed| {
                        let bytes = self.key.decrypt_and_decompress(&label(&self.run), sealed).ok_or_else(damaged)?;
                        hasher.update(&bytes);
                        file.write_all(&bytes).map_err(unwritable)
                    })
                })?;
            }
            (hex::encode(hasher.finish()) == content.sha256).then(|| file.into_temp_path()).ok_or_else(damaged)
        })
    }
}
