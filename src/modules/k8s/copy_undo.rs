//! Rolling back a copy of files into a container.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::copy::list_files;
use super::identity::ClusterIdentity;
use super::pod::{PodOperation, PodTarget};
use super::pod_description::content_digest;
use super::recovery::is_terminating;
use crate::cluster::{Container, ContainerFile, ContainerFiles, pack, unpack};
use crate::contract::{Context, Diff, Reversible, StoredContent, Target, UndoKind, UndoPlan, UndoRequest};
use crate::value::{Error, Result};

pub(crate) const COPY_UNDO: UndoKind = UndoKind::of::<PodTarget>("container");

/// What the journal stores about a copy into a container, in order to undo it.
#[derive(Serialize, Deserialize)]
pub(crate) struct CopyUndo {
    #[serde(flatten)]
    cluster: ClusterIdentity,
    container: Container,
    directory: String,
    /// The digest of each file that was copied, or `None` for a directory.
    written: BTreeMap<PathBuf, Option<String>>,
    /// A tar archive of those that existed, as they were.
    replaced: Option<StoredContent>,
}

impl CopyUndo {
    /// Returns `None` unless the operation copies files into a container.
    pub(super) async fn of(
        cluster: ClusterIdentity,
        operation: &PodOperation,
        context: &Context,
    ) -> Result<Option<Self>> {
        let PodOperation::Put { container, directory, tree, replaced, .. } = operation else { return Ok(None) };
        let archive = (!replaced.is_empty()).then(|| pack(replaced)).transpose().map_err(archive_error)?;
        let replaced = match archive {
            Some(archive) => Some(context.run.gate.store_content(archive.as_slice()).await?),
            None => None,
        };
        let written = tree.iter().map(|(path, file)| (path.clone(), content_digest(file))).collect();
        Ok(Some(Self { cluster, container: container.clone(), directory: directory.clone(), written, replaced }))
    }

    /// The files as they were before the copy, and as they are now. Returns `None` if they have gone with their pod.
    async fn read(&self, target: &PodTarget, request: &UndoRequest<'_>) -> Result<Option<[ContainerFiles; 2]>> {
        let cluster = target.reader();
        if cluster.get(&self.container.pod).await?.as_ref().is_none_or(is_terminating) {
            return Ok(None);
        }
        let mut before = ContainerFiles::new();
        if let Some(content) = &self.replaced {
            let archive = tokio::fs::read(request.contents.load(content).await?).await;
            before = archive.and_then(|archive| unpack(&archive, &["."])).map_err(archive_error)?;
        }
        let names = self.written.keys().filter_map(|path| path.iter().next()?.to_str()).dedup().collect_vec();
        Ok(Some([before, cluster.read_files(&self.container, &self.directory, &names).await?]))
    }

    /// The paths that were copied to, and are not as they were before.
    fn differing(&self, [before, now]: &[ContainerFiles; 2]) -> Vec<&PathBuf> {
        fn state(file: &ContainerFile) -> (&Option<Vec<u8>>, u32) {
            (&file.content, file.mode)
        }
        self.written.keys().filter(|path| before.get(*path).map(state) != now.get(*path).map(state)).collect()
    }
}

fn archive_error(cause: std::io::Error) -> Error {
    Error::new(format!("cannot archive the container's earlier files, or read that archive: {cause}"))
}

fn select(files: &ContainerFiles, paths: &[&PathBuf]) -> ContainerFiles {
    paths.iter().filter_map(|&path| Some((path.clone(), files.get(path)?.clone()))).collect()
}

impl Reversible for PodTarget {
    type UndoState = CopyUndo;

    async fn reopen(state: CopyUndo, request: &UndoRequest<'_>) -> Result<Self> {
        state.cluster.reopen::<Self>(request, |target| Ok(target.reader())).await
    }

    async fn plan_undo(&self, state: CopyUndo, request: &UndoRequest<'_>) -> Result<UndoPlan<PodOperation>> {
        let Some(files) = state.read(self, request).await? else { return Ok(UndoPlan::NotNeeded) };
        let ([before, now], differing) = (&files, state.differing(&files));
        if differing.is_empty() {
            return Ok(UndoPlan::NotNeeded);
        }
        let is_in_new_directory = |path: &&PathBuf| {
            path.ancestors().any(|parent| state.written.contains_key(parent) && !before.contains_key(parent))
        };
        let removed = now.keys().rev().filter(is_in_new_directory).collect_vec();
        let names = removed.iter().map(|path| path.to_string_lossy().into_owned()).collect_vec();
        let (container, directory, tree) =
            (state.container.clone(), state.directory.clone(), select(before, &differing));
        let mut undo = Vec::new();
        if !names.is_empty() {
            undo.push(PodOperation::Remove { container: container.clone(), directory: directory.clone(), names });
        }
        if !tree.is_empty() {
            undo.push(PodOperation::Put {
                container,
                directory,
                tree,
                replaced: ContainerFiles::new(),
                preserves: true,
            });
        }
        if let Some(foreign) = removed.iter().find(|path| !state.written.contains_key(**path)) {
            let reason = format!("it holds `{}`", Path::new(&state.directory).join(foreign).display());
            return Ok(UndoPlan::Conflict { reason, forced: Some(undo) });
        }
        // A copy that was cut off may have left any part of a file.
        let is_intact = |path: &&PathBuf| now.get(*path).map(content_digest).as_ref() == state.written.get(*path);
        let is_clean = !request.is_committed || differing.iter().all(is_intact);
        Ok(if is_clean { UndoPlan::Clean(undo) } else { UndoPlan::changed_since(undo) })
    }

    async fn verify_undo(&self, state: CopyUndo, request: &UndoRequest<'_>) -> Result<Option<Diff>> {
        let Some(files) = state.read(self, request).await? else { return Ok(None) };
        let differing = state.differing(&files);
        let list = |files, remark| list_files(state.directory.as_ref(), &select(files, &differing), remark);
        let diff = Diff { before: list(&files[0], ""), after: list(&files[1], ", differs"), commands: Vec::new() };
        Ok((!differing.is_empty()).then_some(diff))
    }
}
