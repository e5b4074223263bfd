//! How a rollback decides what to do with a change to files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::HostUndo;
use crate::contract::{Context, Diff, StoredContent, UndoPlan, UndoRequest};
use crate::controller::Secrets;
use crate::modules::host::system::undo::{is_changed_by_run, is_of_removed_packages, is_written_by_run};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{FileUndo, HostPath, PathStatus, StatRequest};
use crate::value::Result;

/// The most paths that the diff of a failed verification describes.
const MAX_DIFF_PATHS: usize = 50;

#[derive(Serialize, Deserialize)]
pub(crate) struct FilesUndo {
    undo: FileUndo,
    contents: Option<StoredContent>,
    /// The file that `backup: true` made. It is filled in once the change is made.
    backup: Option<HostPath>,
}

impl From<FileUndo> for FilesUndo {
    fn from(undo: FileUndo) -> Self {
        Self { undo, contents: None, backup: None }
    }
}

impl FilesUndo {
    /// Reads and stores what the change is about to replace or remove. Returns `None` if none of it can be restored.
    pub(super) async fn new(mut undo: FileUndo, host: &HostReader, context: &Context) -> Result<Option<Self>> {
        let keep = async {
            match host.files().keep(&mut undo, host.created_files()).await? {
                Some(contents) => context.run.gate.store_content(contents).await.map(Some),
                None => Ok(None),
            }
        };
        let contents = keep.await.map_err(|error| error.context("the change was not made"))?;
        Ok((!undo.is_empty()).then_some(Self { undo, contents, backup: None }))
    }

    pub(super) fn lost(&self) -> Option<String> {
        self.undo.lost()
    }

    /// Whether all paths are in the controller's working directory or in its directory for temporary files.
    pub(super) fn is_scratch(&self, context: &Context) -> bool {
        let directories = [&context.controller().working_directory, &std::env::temp_dir()];
        self.undo.paths().all(|path| directories.iter().any(|directory| path.starts_with(directory)))
    }

    fn with_backup(mut self) -> Self {
        if let Some(backup) = self.backup.take() {
            self.undo.add_backup(&backup);
        }
        self
    }

    /// What someone else has changed stays, and the rest is undone.
    pub(in crate::modules::host) async fn plan(
        self,
        host: &HostReader,
        request: &UndoRequest<'_>,
    ) -> Result<UndoPlan<HostOperation>> {
        let Self { undo, contents, .. } = self.with_backup();
        let mut statuses = host.files().undo_status(&undo, request.is_committed).await?;
        let mut first_reason = None;
        for (path, status) in undo.paths().zip(&mut statuses) {
            match obstacle(path, status, host, request).await? {
                Some(_) if request.is_forced => *status = PathStatus::Overridden,
                Some(reason) => _ = first_reason.get_or_insert(reason),
                None if matches!(status, PathStatus::Conflict { .. }) => *status = PathStatus::Overridden,
                None => {}
            }
        }
        let allowed = undo.allowed_by(&statuses);
        let contents = match contents.filter(|_| allowed.needs_contents() && !host.is_check_mode()) {
            Some(stored) => Some(Arc::new(request.contents.load(&stored).await?)),
            None => None,
        };
        let operations = (!allowed.is_empty()).then(|| vec![HostOperation::Restore(allowed.with_contents(contents))]);
        Ok(match (operations, first_reason) {
            (None, None) => UndoPlan::NotNeeded,
            (Some(operations), None) => UndoPlan::Clean(operations),
            (operations, Some(reason)) => UndoPlan::Partial { operations: operations.unwrap_or_default(), reason },
        })
    }

    pub(in crate::modules::host) async fn verify(
        self,
        host: &HostReader,
        request: &UndoRequest<'_>,
    ) -> Result<Option<Diff>> {
        let (mut diff, mut count) = (Diff::default(), 0);
        for difference in host.files().differences(&self.with_backup().undo).await? {
            if difference.is_orphaned && is_written_by_run(host, &difference.path, request).await? {
                continue;
            }
            count += 1;
            if count <= MAX_DIFF_PATHS {
                diff.before += &difference.expected;
                diff.after += &difference.found;
            }
        }
        diff.after.extend((count > MAX_DIFF_PATHS).then(|| format!("(and {} more)\n", count - MAX_DIFF_PATHS)));
        Ok((count > 0).then_some(diff))
    }

    /// A path is out of use if it has gone with something else, such as its package. That is not so if only the run's
    /// own directory has gone, since a service may have to learn that its drop-in directory is no more.
    pub(super) async fn is_still_in_use(&self, host: &HostReader, request: &UndoRequest<'_>) -> Result<bool> {
        let Some(path) = self.undo.paths().next() else { return Ok(true) };
        if is_of_removed_packages(host, path, request).await? {
            return Ok(false);
        }
        let results = host.files().stat(&[StatRequest::literal(path).no_follow()], None, None).await?;
        let state = results.entries[0].unresolved();
        let topmost_missing = state.missing_directories().chain(state.node.is_none().then_some(path)).next();
        let mut of_run =
            request.records_of_target.iter().filter_map(|record| HostUndo::deserialize(&record.state).ok());
        Ok(topmost_missing
            .is_none_or(|missing| self.undo.has_created(missing) || of_run.any(|undo| undo.has_created(missing))))
    }

    pub(super) fn written_files(&self) -> impl Iterator<Item = &Path> {
        self.undo.written_files()
    }

    pub(super) fn has_created(&self, path: &Path) -> bool {
        self.undo.has_created(path)
    }
}

/// Why the path cannot be restored. What the run's own package or service has done is no reason.
async fn obstacle(
    path: &Path,
    status: &PathStatus,
    host: &HostReader,
    request: &UndoRequest<'_>,
) -> Result<Option<String>> {
    let is_subject = path == Path::new(&request.subject.name) || request.subject.name == Secrets::NO_LOG;
    let name = if is_subject { "it".into() } else { format!("`{}`", path.display()) };
    Ok(match status {
        PathStatus::Orphaned if !is_written_by_run(host, path, request).await? => {
            Some(format!("the directory above {name} is gone"))
        }
        PathStatus::Conflict { .. } if request.is_forced => None,
        PathStatus::Conflict { is_changed: true, .. } if !is_changed_by_run(host, path, request).await? => {
            Some(format!("someone has changed {name} since"))
        }
        PathStatus::Conflict { foreign, .. } => {
            first_of_others(foreign, host, request).await?.map(|other| format!("{name} holds `{}`", other.display()))
        }
        _ => None,
    })
}

/// The first of the paths that is not, with all that is under it, the work of the run's own packages and services.
pub(in crate::modules::host) async fn first_of_others(
    paths: &[PathBuf],
    host: &HostReader,
    request: &UndoRequest<'_>,
) -> Result<Option<PathBuf>> {
    for path in paths {
        if !is_written_by_run(host, path, request).await? {
            return Ok(Some(path.clone()));
        }
    }
    Ok(None)
}
