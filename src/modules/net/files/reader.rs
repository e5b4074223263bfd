//! Reads files of a device.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{BoxFuture, ready};
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;

use super::content::{Content, ContentDigest, ContentWriter};
use crate::contract::{Context, Pool, Subject, Transport};
use crate::ssh::{FileTransfer, RemoteFile, TransferProtocol};
use crate::value::{Error, ErrorKind, Result};

/// What is at a path of a device.
#[derive(Clone)]
pub(crate) enum DeviceFile {
    Missing,
    Directory,
    /// The device does not hand the file out, for this reason.
    Refused(String),
    /// A file that was not downloaded, because its size told enough.
    Unread {
        size: u64,
    },
    Read(Content),
}

impl DeviceFile {
    pub(super) fn has(&self, digest: &ContentDigest) -> bool {
        matches!(self, Self::Read(content) if content.digest == *digest)
    }

    /// One side of a diff.
    pub(super) fn summary(&self) -> String {
        match self {
            Self::Missing => String::new(),
            Self::Directory => "(directory)\n".into(),
            Self::Refused(reason) => format!("(cannot be read: {reason})\n"),
            Self::Unread { size } => format!("({size} bytes)\n"),
            Self::Read(content) => content.digest.summary(),
        }
    }

    /// What a saved plan binds.
    pub(super) fn describe(&self) -> Json {
        match self {
            Self::Missing => Json::Null,
            Self::Directory | Self::Refused(_) => "unreadable".into(),
            Self::Unread { size } => json!({"size": size}),
            Self::Read(content) => json!(content.digest),
        }
    }
}

/// The files that check mode would have written or removed, by host and path.
#[derive(Default)]
struct SimulatedFiles(parking_lot::Mutex<HashMap<(String, String), DeviceFile>>);

impl Pool for SimulatedFiles {
    fn reset<'a>(&'a self, _: &'a str) -> BoxFuture<'a, ()> {
        self.close()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }
}

/// Read-only access to the files of one task's device.
pub(crate) struct FileReader {
    pub(super) context: Context,
    pub(super) protocol: TransferProtocol,
    pub(super) transfer: Mutex<FileTransfer>,
    simulated: Arc<SimulatedFiles>,
}

impl FileReader {
    pub(super) fn new(protocol: TransferProtocol, context: &Context) -> Result<Self> {
        let connection = context.connection()?;
        if connection.transport != Transport::NetworkCli {
            return Err(Error::new(format!("this module needs a `network_cli` connection to `{}`", context.host))
                .hint("for a host, use `copy` or `fetch`"));
        }
        let transfer = FileTransfer::new(connection.ssh_settings(), protocol, connection.command_timeout).into();
        Ok(Self { context: context.clone(), protocol, transfer, simulated: context.run.pool() })
    }

    /// Reads the file if `is_wanted` accepts its size. Check mode keeps only its digest, and sees simulated changes.
    pub(super) async fn read(&self, path: &str, is_wanted: impl Fn(u64) -> bool + Sync) -> Result<DeviceFile> {
        let check_mode = self.context.check_mode;
        if let Some(file) = self.simulated.0.lock().get(&self.key(path)).filter(|_| check_mode) {
            return Ok(file.clone());
        }
        let mut writer = ContentWriter::new(!check_mode)?;
        let mut transfer = self.transfer.lock().await;
        let mut receive = |bytes: &[u8]| writer.write(bytes);
        let download = transfer.download(path, &is_wanted, &mut receive, self.context.controller());
        // A download can take minutes, and abandoning it leaves nothing behind.
        let found = self.context.run.gate.shutdown().cancellable(Box::pin(download)).await;
        Ok(match found.map_err(|error| failure("read", path, error))? {
            RemoteFile::Missing => DeviceFile::Missing,
            RemoteFile::Directory => DeviceFile::Directory,
            RemoteFile::Refused(reason) => DeviceFile::Refused(reason),
            RemoteFile::Skipped { size } => DeviceFile::Unread { size },
            RemoteFile::Received => DeviceFile::Read(writer.finish()),
        })
    }

    pub(super) fn simulate(&self, path: &str, file: DeviceFile) {
        if self.context.keeps_simulated_changes {
            self.simulated.0.lock().insert(self.key(path), file);
        }
    }

    fn key(&self, path: &str) -> (String, String) {
        (self.context.host.to_string(), path.to_owned())
    }

    pub(super) fn subject(&self, path: &str) -> Subject {
        Subject { target: self.context.host.to_string(), name: path.into() }
    }
}

/// Ansible counts a device that cannot be reached as failed, not as unreachable.
pub(super) fn failure(verb: &str, path: &str, error: Error) -> Error {
    let kind = if error.kind == ErrorKind::Unreachable { ErrorKind::Other } else { error.kind };
    error.context(format!("cannot {verb} `{path}` on the device")).with_kind(kind)
}
