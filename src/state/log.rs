//! A file in a state store that many tasks append to. Tasks that wait at the same time share one write.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Backend;
use crate::value::{Error, Result};

/// How long bytes that nobody waits for stay in memory. The next write that somebody waits for usually comes sooner.
const MAX_DELAY: Duration = Duration::from_millis(50);

pub(crate) struct AppendLog {
    backend: Arc<dyn Backend>,
    name: String,
    is_new: bool,
    buffer: Mutex<Buffer>,
    /// The length that is durable. After a failed write it is not known, so the error stays. It is locked while a write
    /// is in flight.
    durable_length: tokio::sync::Mutex<Result<u64>>,
}

#[derive(Default)]
struct Buffer {
    unwritten: Vec<u8>,
    length: u64,
    /// The whole file, if it is to be merged at the end.
    whole: Option<Vec<u8>>,
}

impl AppendLog {
    /// A new file that may grow large, and is only ever read in ranges.
    pub(crate) fn for_ranges(backend: Arc<dyn Backend>, name: String) -> Arc<Self> {
        Self::with_buffer(backend, name, Buffer::default())
    }

    /// A file that is read as a whole, with what it holds so far.
    pub(crate) fn with_content(backend: Arc<dyn Backend>, name: String, content: Vec<u8>) -> Arc<Self> {
        Self::with_buffer(
            backend,
            name,
            Buffer { length: content.len() as u64, whole: Some(content), unwritten: Vec::new() },
        )
    }

    fn with_buffer(backend: Arc<dyn Backend>, name: String, buffer: Buffer) -> Arc<Self> {
        let durable_length = Ok(buffer.length).into();
        Arc::new(Self { backend, name, is_new: buffer.length == 0, buffer: buffer.into(), durable_length })
    }

    /// Adds bytes in memory, and returns where in the file they will be.
    pub(crate) fn append(&self, bytes: &[u8]) -> Range<u64> {
        let mut buffer = self.buffer.lock();
        let start = buffer.length;
        buffer.length += bytes.len() as u64;
        buffer.unwritten.extend(bytes);
        if let Some(whole) = &mut buffer.whole {
            whole.extend(bytes);
        }
        start..buffer.length
    }

    /// Returns when all that has been appended so far is durable.
    pub(crate) async fn sync(self: &Arc<Self>) -> Result<()> {
        let (log, length) = (self.clone(), self.buffer.lock().length);
        // The write holds other tasks' bytes too, so it must go on if this task is dropped.
        tokio::spawn(async move { log.write_up_to(length).await })
            .await
            .map_err(|cause| Error::new(cause.to_string()))?
    }

    /// Like [`Self::sync`], but does not wait. The next `sync` reports a failure.
    pub(crate) fn sync_soon(self: &Arc<Self>) {
        let (log, length) = (self.clone(), self.buffer.lock().length);
        tokio::spawn(async move {
            tokio::time::sleep(MAX_DELAY).await;
            log.write_up_to(length).await
        });
    }

    async fn write_up_to(&self, length: u64) -> Result<()> {
        let mut durable_length = self.durable_length.lock().await;
        let offset = durable_length.clone()?;
        if offset < length {
            let bytes = std::mem::take(&mut self.buffer.lock().unwritten);
            let end = offset + bytes.len() as u64;
            *durable_length = self.backend.append(&self.name, offset, bytes).await.map(|()| end);
        }
        durable_length.clone().map(drop)
    }

    /// Writes what is left. Nothing may be appended afterwards.
    pub(crate) async fn close(self: &Arc<Self>) -> Result<()> {
        self.sync().await?;
        let Some(whole) = self.buffer.lock().whole.take() else { return Ok(()) };
        self.backend.merge(&self.name, whole, self.is_new).await
    }
}
