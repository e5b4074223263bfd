//! Rolls back a file that was copied to a device.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::content::{Content, ContentDigest};
use super::reader::{DeviceFile, FileReader};
use super::target::{FileOperation, FileTarget, is_running_config};
use crate::contract::{
    Args, Context, Diff, Reversible, StoredContent, TargetRef, UndoKind, UndoPlan, UndoRecord, UndoRequest,
};
use crate::ssh::{HostKey, TransferProtocol};
use crate::value::{Error, Result};

pub(crate) const FILE_UNDO: UndoKind = UndoKind::of::<FileTarget>("device_file");

/// The largest file that is kept for an undo. Keeping the old image of each switch would fill the state store, and
/// double the time of an upgrade.
pub(super) const MAX_KEPT_SIZE: u64 = 64 << 20;

/// What the journal stores about a file that was copied to a device.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileUndo {
    host_key: Option<HostKey>,
    protocol: TransferProtocol,
    path: String,
    written: ContentDigest,
    /// `None` if there was no file.
    replaced: Option<ReplacedFile>,
}

#[derive(Serialize, Deserialize)]
struct ReplacedFile {
    digest: ContentDigest,
    content: StoredContent,
}

impl FileUndo {
    pub(super) fn is_possible(target: &FileTarget, operation: &FileOperation) -> bool {
        match operation {
            // Merging the old configuration in again would not take the new lines out.
            FileOperation::Put { path, .. } if is_running_config(path) => false,
            FileOperation::Put { old: Some(DeviceFile::Missing), .. } => target.0.protocol == TransferProtocol::Sftp,
            FileOperation::Put { old: Some(DeviceFile::Read(old)), .. } => old.digest.size <= MAX_KEPT_SIZE,
            _ => false,
        }
    }

    pub(super) async fn record(
        target: &FileTarget,
        operation: &FileOperation,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        let (FileOperation::Put { path, content, old }, true) = (operation, Self::is_possible(target, operation))
        else {
            return Ok(None);
        };
        let replaced = match old {
            Some(DeviceFile::Read(old)) => {
                let content = context.run.gate.store_content(old.open()?).await?;
                Some(ReplacedFile { digest: old.digest.clone(), content })
            }
            _ => None,
        };
        let host_key = target.0.transfer.lock().await.host_key().cloned();
        let (protocol, path, written) = (target.0.protocol, path.clone(), content.digest.clone());
        let state = Self { host_key, protocol, path, written, replaced };
        Ok(Some(FILE_UNDO.record(TargetRef::of_connection(args, context)?, json!(state))))
    }

    /// Reads the file, unless its size shows that it is neither the old one nor the new one.
    async fn read(&self, device: &FileReader) -> Result<DeviceFile> {
        let old_size = self.replaced.as_ref().map(|old| old.digest.size);
        match device.read(&self.path, |size| size == self.written.size || Some(size) == old_size).await? {
            DeviceFile::Refused(reason) => Err(Error::new(format!("cannot read `{}`: {reason}", self.path))),
            file => Ok(file),
        }
    }

    fn is_undone(&self, file: &DeviceFile) -> bool {
        self.replaced.as_ref().map_or(matches!(file, DeviceFile::Missing), |old| file.has(&old.digest))
    }

    async fn operation(self, request: &UndoRequest<'_>) -> Result<FileOperation> {
        let Some(old) = self.replaced else { return Ok(FileOperation::Remove { path: self.path }) };
        let file = if request.context.check_mode { None } else { Some(request.contents.load(&old.content).await?) };
        Ok(FileOperation::Put { path: self.path, content: Content::new(old.digest, file), old: None })
    }
}

impl Reversible for FileTarget {
    type UndoState = FileUndo;

    async fn reopen(state: FileUndo, request: &UndoRequest<'_>) -> Result<Self> {
        FileReader::new(state.protocol, &request.context).map(Self)
    }

    async fn plan_undo(&self, state: FileUndo, request: &UndoRequest<'_>) -> Result<UndoPlan<FileOperation>> {
        let file = state.read(&self.0).await?;
        // There is no current key if check mode answered from its simulated changes.
        let current = self.0.transfer.lock().await.host_key().cloned();
        if let Some((recorded, _)) = state
            .host_key
            .as_ref()
            .zip(current)
            .filter(|(recorded, current)| !request.is_forced && *recorded != current)
        {
            let reason = format!("the run changed it on another device, whose host key is {}", recorded.fingerprint);
            return Ok(UndoPlan::Conflict { reason, forced: None });
        }
        if state.is_undone(&file) {
            return Ok(UndoPlan::NotNeeded);
        }
        // A transfer that broke off has left the start of the new file, or none.
        let is_partial = match &file {
            DeviceFile::Missing => true,
            DeviceFile::Unread { size } | DeviceFile::Read(Content { digest: ContentDigest { size, .. }, .. }) => {
                *size < state.written.size
            }
            DeviceFile::Directory | DeviceFile::Refused(_) => false,
        };
        let is_ours = file.has(&state.written) || (is_partial && !request.is_committed);
        let operations = vec![state.operation(request).await?];
        Ok(if is_ours { UndoPlan::Clean(operations) } else { UndoPlan::changed_since(operations) })
    }

    async fn verify_undo(&self, state: FileUndo, _: &UndoRequest<'_>) -> Result<Option<Diff>> {
        let file = state.read(&self.0).await?;
        let before = state.replaced.as_ref().map(|old| old.digest.summary()).unwrap_or_default();
        Ok((!state.is_undone(&file)).then(|| Diff { before, after: file.summary(), ..Diff::default() }))
    }
}
