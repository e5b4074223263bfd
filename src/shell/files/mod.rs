//! Reads and changes a host's files, using only the tools that both GNU and BusyBox provide.

mod archive;
mod description;
mod edit;
mod label;
mod node;
mod prefetch;
mod probe;
mod simulated;
mod stat;
mod stored;
mod transfer;
mod undo;
mod write;

use std::path::Path;

pub(crate) use archive::{Archive, ArchiveComparison, ArchiveMember, ArchiveSource, UnpackedMember};
pub(crate) use description::PriorPath;
pub(crate) use edit::{
    ContentSource, DesiredTime, FileAction, FileAttributes, FileContent, FileEdit, FileStep, ObservedPath, WriteOptions,
};
pub(crate) use label::SecurityLabel;
pub(crate) use node::{FileKind, FileNode, FileTime, UserOrGroup};
pub(crate) use prefetch::StatPrefetch;
pub(crate) use simulated::SimulatedFiles;
pub(crate) use stat::{PathState, StatEntry, StatRequest, StatResults};
pub(crate) use stored::HostPath;
pub(crate) use undo::{CreatedFiles, ExpectedPath, FileUndo, PathStatus};

use super::{Script, Shell};
use crate::value::{Map, Result};

/// The files of one host, as one task sees them. No method of this type changes them.
pub(crate) struct HostFiles<'a> {
    pub host: &'a str,
    pub shell: &'a Shell,
    /// In check mode, the changes that earlier steps would have made.
    pub simulated: Option<&'a SimulatedFiles>,
    /// Results that are read ahead for all the items of a loop.
    pub prefetch: Option<&'a StatPrefetch>,
}

impl HostFiles<'_> {
    /// Reads the state of the paths, and looks up a user and a group, in one round trip.
    pub(crate) async fn stat(
        &self,
        requests: &[StatRequest],
        user: Option<&str>,
        group: Option<&str>,
    ) -> Result<StatResults> {
        let prefetched = match self.prefetch {
            Some(prefetch) => prefetch.look_up(self.shell, requests, [user, group]).await?,
            None => None,
        };
        let mut results = match prefetched {
            Some(results) => results,
            None => probe::stat(self.shell, requests, user, group).await?,
        };
        results.host = self.host.to_owned();
        results.is_check_mode = self.simulated.is_some();
        if let Some(simulated) = self.simulated {
            for (request, entry) in requests.iter().zip(&mut results.entries) {
                simulated.overlay_entry(self.shell, request, entry).await?;
            }
        }
        Ok(results)
    }

    /// Reads the real state of a path, ignoring simulated changes, and runs a read-only script in the same round trip.
    /// The second result is the script's output.
    pub(crate) async fn stat_and_run(&self, request: StatRequest, script: Script) -> Result<(StatResults, String)> {
        probe::stat_and_run(self.shell, &[request], None, None, Some(script)).await
    }

    /// Makes the next read fresh, because a task with another connection to the same machine has changed something.
    pub(crate) async fn discard_prefetched(&self) {
        if let Some(prefetch) = self.prefetch {
            prefetch.discard().await;
        }
    }

    /// Whether check mode has simulated a change to the path, or to a directory above it.
    pub(crate) fn is_simulated(&self, real_path: &Path) -> bool {
        self.simulated.is_some_and(|simulated| simulated.has_changed(real_path))
    }

    /// The counterpart of [`FileEdit::apply`] in check mode: records the edit without making it.
    pub(crate) async fn simulate(&self, edit: &FileEdit) -> Result<Map> {
        let Some(simulated) = self.simulated else { return Ok(Map::new()) };
        for step in &edit.steps {
            simulated.record(self, step).await?;
        }
        let Some(path) = &edit.describe else { return Ok(Map::new()) };
        let results = self.stat(&[StatRequest::literal(path).no_follow()], None, None).await?;
        Ok(results.entries[0].unresolved().node.as_ref().map(FileNode::result_fields).unwrap_or_default())
    }
}
