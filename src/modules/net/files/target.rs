//! The files of a device as a target.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::content::{Content, ContentDigest};
use super::file_name;
use super::reader::{DeviceFile, FileReader, failure};
use super::undo::FileUndo;
use crate::contract::{
    Action, Applied, Args, Change, ChangeDescription, ChangeSummary, Context, Effect, Journaling, SideEffects, Target,
    UndoRecord,
};
use crate::controller::{replace_file_from, run_blocking};
use crate::modules::net::pool::DevicePool;
use crate::ssh::TransferProtocol;
use crate::value::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(crate) enum FileOperation {
    /// Writes a file on the device. `old` is what the task found there. An undo has none.
    Put {
        path: String,
        content: Content,
        #[serde(skip)]
        old: Option<DeviceFile>,
    },
    Remove {
        path: String,
    },
    /// Writes the device's file `source`, which has been downloaded already, to `path` on the controller.
    Get {
        source: String,
        path: PathBuf,
        content: Content,
        old: Option<ContentDigest>,
    },
}

pub(crate) struct FileTarget(pub(super) FileReader);

/// Whether the device takes what is written to the path as commands, which it merges into its configuration.
pub(super) fn is_running_config(path: &str) -> bool {
    file_name(path) == "running-config"
}

impl FileTarget {
    async fn put(&self, path: &str, content: &Content) -> Result<()> {
        let context = &self.0.context;
        let mut file = tokio::fs::File::from_std(content.open()?);
        let sent =
            self.0.transfer.lock().await.upload(path, &mut file, content.digest.size, context.controller()).await;
        // The file may be one of the device's configurations.
        context.run.pool::<DevicePool>().forget_configurations(&context.host).await;
        sent.map_err(|error| failure("write", path, error))?;
        content.ensure_unchanged()
    }
}

impl Target for FileTarget {
    type Reader = FileReader;
    type Operation = FileOperation;

    async fn open(args: &Args, context: &Context) -> Result<Self> {
        let is_sftp = args.text("protocol") == Some("sftp");
        FileReader::new(if is_sftp { TransferProtocol::Sftp } else { TransferProtocol::Scp }, context).map(Self)
    }

    fn reader(&self) -> &FileReader {
        &self.0
    }

    async fn apply(&self, change: &Change<FileOperation>) -> Result<Applied> {
        match &change.operation {
            FileOperation::Put { path, content, .. } => Box::pin(self.put(path, content)).await?,
            FileOperation::Remove { path } => {
                let removed = self.0.transfer.lock().await.remove(path, self.0.context.controller()).await;
                removed.map_err(|error| failure("remove", path, error))?;
            }
            FileOperation::Get { path, content, .. } => store(content, path)?,
        }
        Ok(Applied::default())
    }

    async fn simulate(&self, change: &Change<FileOperation>) -> Result<Applied> {
        let context = &self.0.context;
        match &change.operation {
            FileOperation::Put { path, content, .. } => {
                self.0.simulate(path, DeviceFile::Read(Content::new(content.digest.clone(), None)));
            }
            FileOperation::Remove { path } => self.0.simulate(path, DeviceFile::Missing),
            FileOperation::Get { path, .. } => {
                if context.run.mode.is_plan() && context.keeps_simulated_changes {
                    context.controller().pending_files.add(path, None);
                }
                return Ok(Applied::default());
            }
        }
        // The device's command line does not see the file, as a later `configure replace` would have to.
        Ok(Applied { side_effects: SideEffects::Target, ..Applied::default() })
    }

    fn journaling(change: &Change<FileOperation>) -> Journaling {
        if matches!(change.operation, FileOperation::Get { .. }) { Journaling::Omitted } else { Journaling::Change }
    }

    async fn undo_record(
        &self,
        change: &Change<FileOperation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        FileUndo::record(self, &change.operation, args, context).await
    }

    fn identity(&self, context: &Context) -> Result<Json> {
        context.connection()?.identity(context.controller())
    }

    fn action(change: &Change<FileOperation>) -> Action {
        match change.operation {
            FileOperation::Put { old: Some(DeviceFile::Missing), .. } | FileOperation::Get { old: None, .. } => {
                Action::Create
            }
            FileOperation::Put { .. } | FileOperation::Get { .. } => Action::Update,
            FileOperation::Remove { .. } => Action::Delete,
        }
    }

    fn describe(&self, change: &Change<FileOperation>, _: &Context) -> Result<ChangeDescription> {
        Ok(match &change.operation {
            FileOperation::Put { content, old, .. } => ChangeDescription {
                before: old.as_ref().map(DeviceFile::describe).unwrap_or_default(),
                write: json!({"put": content.digest, "protocol": self.0.protocol}),
            },
            FileOperation::Remove { .. } => ChangeDescription { before: Json::Null, write: "remove".into() },
            // Like a backup, a download copies whatever the device has by then.
            FileOperation::Get { source, .. } => {
                ChangeDescription { before: Json::Null, write: json!({"get": source}) }
            }
        })
    }

    fn summarize(&self, change: &Change<FileOperation>, effect: &Effect) -> Vec<ChangeSummary> {
        let summary = ChangeSummary::new(change.subject.clone(), Self::action(change), effect.clone());
        vec![ChangeSummary { can_be_undone: FileUndo::is_possible(self, &change.operation), ..summary }]
    }
}

/// Replaces the controller's file atomically. A new file is private to the user, because it may hold secrets.
fn store(content: &Content, path: &Path) -> Result<()> {
    let mut file = content.open()?;
    run_blocking(|| replace_file_from(path, &mut file, |_| Ok(())))
        .map_err(|cause| Error::new(format!("cannot write `{}`: {cause}", path.display())))
}
