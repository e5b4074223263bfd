//! The files of a source, as Flux's controllers hand them to each other.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::ignore_rules::IgnoreRules;
use super::scratch::Scratch;
use crate::cluster::{Json, items, text};
use crate::controller::{file_error, run_blocking};
use crate::modules::k8s::app::local_revision;
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::value::Result;

/// Regular files by their paths in an artifact, each with the place where it really is.
pub(super) type Files = BTreeMap<PathBuf, PathBuf>;

/// The files of a source at one revision.
pub(in crate::modules::k8s::flux) struct Artifact {
    /// A real path. Nothing may be written under it.
    pub directory: PathBuf,
    pub revision: String,
    /// Whether `repos` has put a local checkout in the source's place.
    pub is_local: bool,
    pub(super) files: Files,
    /// What is left out of a local checkout. Any other directory holds only the artifact's files.
    rules: IgnoreRules,
    _scratch: Option<Scratch>,
}

impl Artifact {
    /// A local directory, as it is.
    pub(in crate::modules::k8s::flux) async fn local(
        environment: &FluxEnvironment<'_>,
        directory: PathBuf,
    ) -> Result<Arc<Self>> {
        Self::checkout(environment, &directory, &Json::Null).await
    }

    /// A local directory or archive in the place of the source with this `spec`.
    pub(super) async fn checkout(environment: &FluxEnvironment<'_>, path: &Path, spec: &Json) -> Result<Arc<Self>> {
        let directory = path.canonicalize().map_err(file_error("read", path))?;
        let is_copied = spec["layerSelector"]["operation"] == "copy";
        let key = json!(["checkout", directory.to_string_lossy(), spec["ignore"], spec["sparseCheckout"], is_copied]);
        let read = async {
            if directory.is_file() {
                return Ok(Self { is_local: true, ..Self::unpacked(&directory, "local".into())? });
            }
            let revision = local_revision(&directory, environment.context).await;
            let files = run_blocking(|| list_checkout(&directory, spec))?;
            let (files, rules) =
                if is_copied { (files, IgnoreRules::default()) } else { without_ignored(files, spec)? };
            Ok(Self { directory, revision, is_local: true, files, rules, _scratch: None })
        };
        environment.sources.artifacts.get(&key, read).await
    }

    /// All regular files of an archive.
    pub(super) fn unpacked(archive: &Path, revision: String) -> Result<Self> {
        let unpacked = Scratch::unpacked(archive)?;
        Self::assemble(&list_files(&unpacked.path)?, revision, false)
    }

    /// Copies the files into a directory of their own, so that a build cannot reach one that Flux would leave out.
    pub(super) fn assemble(originals: &Files, revision: String, is_local: bool) -> Result<Self> {
        let scratch = Scratch::new()?;
        let copy = |(name, original): (&PathBuf, &PathBuf)| {
            let path = scratch.path.join(name);
            let copied = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::copy(original, &path));
            copied.map(|_| (name.clone(), path)).map_err(file_error("copy", name))
        };
        let files = run_blocking(|| originals.iter().map(copy).collect::<Result<_>>())?;
        let (directory, rules) = (scratch.path.clone(), IgnoreRules::default());
        Ok(Self { directory, revision, is_local, files, rules, _scratch: Some(scratch) })
    }

    /// Whether the file or directory is left out of the artifact, by `.sourceignore` or by the source's `ignore`. Flux
    /// also leaves out every symbolic link.
    pub(in crate::modules::k8s::flux) fn ignores(&self, path: &Path) -> bool {
        let whole = self.directory.join(path);
        let Ok(inner) = whole.strip_prefix(&self.directory).map(confined) else { return false };
        if inner.as_os_str().is_empty() || files_under(&self.files, &inner).next().is_some() {
            return false;
        }
        let is_link = inner.ancestors().any(|above| self.directory.join(above).is_symlink());
        is_link || whole.is_file() || self.rules.leave_out(&inner, whole.is_dir())
    }

    /// The hash in the revision, which a checkout without a commit lacks.
    pub(super) fn short_hash(&self) -> Option<&str> {
        self.revision.rsplit(':').next()?.get(..12).filter(|hash| hex::decode(hash).is_ok())
    }

    /// Tells the artifacts of one task apart. Two local ones may have the same directory.
    pub(super) fn identity(self: &Arc<Self>) -> usize {
        Arc::as_ptr(self).addr()
    }
}

/// Resolves a path inside an artifact as Flux does, for which the artifact is the root of the file system.
pub(super) fn confined(path: &Path) -> PathBuf {
    let mut inner = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => inner.push(name),
            Component::ParentDir => _ = inner.pop(),
            _ => {}
        }
    }
    inner
}

/// The files at or under `path`, by their paths from there.
pub(super) fn files_under<'a>(files: &'a Files, path: &'a Path) -> impl Iterator<Item = (&'a Path, &'a PathBuf)> {
    files.range(path.to_owned()..).map_while(move |(name, file)| Some((name.strip_prefix(path).ok()?, file)))
}

/// The regular files under a directory, without Git's own.
pub(super) fn list_files(directory: &Path) -> Result<Files> {
    let mut files = Files::new();
    for entry in walkdir::WalkDir::new(directory).into_iter().filter_entry(|entry| entry.file_name() != ".git") {
        let path = match &entry {
            Ok(entry) if entry.file_type().is_file() => entry.path(),
            Ok(_) => continue,
            // A directory that cannot be read is listed as a file, so that it is an error only where it is needed.
            Err(cause) => {
                cause.path().filter(|path| *path != directory).ok_or_else(|| file_error("read", directory)(cause))?
            }
        };
        files.insert(path.strip_prefix(directory).unwrap_or(path).into(), path.into());
    }
    Ok(files)
}

/// The files of a Git checkout that its source's `sparseCheckout` asks for.
pub(super) fn list_checkout(directory: &Path, spec: &Json) -> Result<Files> {
    let wanted: Vec<_> = items(&spec["sparseCheckout"]).iter().map(|path| confined(Path::new(text(path)))).collect();
    let mut files = list_files(directory)?;
    if let Some(absent) = wanted.iter().find(|path| files_under(&files, path).next().is_none()) {
        return Err(file_error("check out", absent)("the repository has no such directory"));
    }
    files.retain(|name, _| wanted.is_empty() || wanted.iter().any(|path| name.starts_with(path)));
    Ok(files)
}

/// The files that the source with this `spec` keeps, and the rules by which it leaves out the others.
pub(super) fn without_ignored(mut files: Files, spec: &Json) -> Result<(Files, IgnoreRules)> {
    let rules = IgnoreRules::of_source(&files, text(&spec["ignore"]))?;
    files.retain(|name, _| !rules.leave_out(name, false));
    Ok((files, rules))
}

/// Like [`Path::join`], but an empty `inner` adds no slash.
pub(super) fn joined(path: &Path, inner: &Path) -> PathBuf {
    path.iter().chain(inner).collect()
}
