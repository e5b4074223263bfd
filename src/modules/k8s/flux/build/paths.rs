//! Finds a Kustomization's files in its artifact, and keeps a build from reading any other file.

use std::path::{Component, Path, PathBuf};

use crate::modules::k8s::app::source::kustomization_files::{KustomizationFiles, find_kustomization, without_dots};
use crate::modules::k8s::flux::source::Artifact;
use crate::value::{Error, Result};

/// The real path that `spec.path` names. As in Flux, a leading `/` stands for the top of the artifact.
pub(super) fn resolve(artifact: &Artifact, path: &str) -> Result<PathBuf> {
    let resolved = without_dots(&artifact.directory.join(path.trim_start_matches('/')));
    if !resolved.starts_with(&artifact.directory) {
        return Err(Error::new(format!("the path `{path}` leads out of the source")));
    }
    if !resolved.exists() {
        return Err(Error::new(format!("the path `{path}` does not exist in the source")));
    }
    check_path(artifact, &resolved).map(|()| resolved)
}

/// The directory's kustomization file, unless the artifact lacks it.
pub(super) fn own_kustomization(artifact: &Artifact, directory: &Path) -> Option<PathBuf> {
    find_kustomization(directory).filter(|file| !artifact.ignores(file))
}

/// The resources of a directory that has no kustomization file: the YAML files at any depth, and as a whole each
/// directory that has one.
pub(super) fn find_resources(artifact: &Artifact, directory: &Path) -> Result<Vec<PathBuf>> {
    let mut resources = Vec::new();
    let mut entries = walkdir::WalkDir::new(directory).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(|cause| Error::new(format!("cannot list `{}`: {cause}", directory.display())))?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
        if !entry.file_type().is_dir() {
            let is_yaml = name.ends_with(".yaml") || name.ends_with(".yml");
            resources.extend((is_yaml && entry.file_type().is_file() && !artifact.ignores(path)).then(|| path.into()));
        } else if name == ".git" || artifact.ignores(path) {
            entries.skip_current_dir();
        } else if own_kustomization(artifact, path).is_some() {
            resources.push(path.to_owned());
            entries.skip_current_dir();
        }
    }
    Ok(resources)
}

/// Fails if the build would read something that is not in the artifact.
///
/// Kustomize can only be limited to each kustomization's own directory, which is too narrow for Flux's repositories.
pub(super) fn check_files(artifact: &Artifact, files: &KustomizationFiles) -> Result<()> {
    files.paths().try_for_each(|(named, _)| check_path(artifact, named))?;
    for name in &files.unresolved {
        // The copy lies deeper than the artifact, so there a name with `..` may lead to a file after all.
        let goes_up = name.components().any(|part| part == Component::ParentDir);
        let is_device = name.exists() && !name.is_dir();
        let is_outside = (goes_up || is_device) && !without_dots(name).starts_with(&artifact.directory);
        if is_outside || name.to_string_lossy().to_lowercase().contains("file://") {
            return Err(outside_error(name));
        }
    }
    files.load_error.clone().map_or(Ok(()), Err)
}

/// An artifact holds no symlink, so a path that passes is a real one.
fn check_path(artifact: &Artifact, path: &Path) -> Result<()> {
    let inner = path.strip_prefix(&artifact.directory).map_err(|_| outside_error(path))?;
    if !artifact.ignores(path) {
        return Ok(());
    }
    Err(Error::new(format!("`{}` is needed, but is left out of the source", inner.display()))
        .hint("Flux leaves out symlinks, and what `.sourceignore`, the source's `ignore` or its own defaults list"))
}

fn outside_error(path: &Path) -> Error {
    Error::new(format!("a kustomization names `{}`, which is outside the source", path.display()))
}
