//! Fetches the collections that come from Git, a URL or a path. Their names and versions are known only afterwards.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::build::build;
use super::manifest::{self, GALAXY_YML, MANIFEST, Metadata};
use crate::controller::archive;
use crate::controller::run_blocking;
use crate::galaxy::git::History;
use crate::galaxy::requirements::Source;
use crate::galaxy::staging::Staging;
use crate::galaxy::transfer::shown;
use crate::galaxy::{Installer, file_error, tree};
use crate::value::{Error, Result};

/// A collection that is complete and checked in the staging directory.
pub(super) struct StagedCollection {
    pub path: PathBuf,
    pub metadata: Metadata,
    /// The directory that it was made from, unless it came from an archive.
    pub source: Option<PathBuf>,
}

impl Installer<'_> {
    pub(super) async fn stage_source(
        &self,
        source: &Source,
        inner: &Path,
        staging: &Staging,
    ) -> Result<Vec<StagedCollection>> {
        match source {
            Source::Git(repository) => {
                let clone = staging.new_directory()?;
                self.check_out(repository, &clone, History::NotNeeded).await?;
                let boundary = clone.canonicalize().map_err(file_error("read", &clone))?;
                let staged = self.stage_directories(&clone.join(inner), &boundary, staging);
                staged.map_err(|error| error.context(format!("`{}`", shown(&repository.url))))
            }
            Source::Url(url) => {
                (self.print)(&format!("Downloading {}", shown(url)));
                let file = self.servers.transport.download(url, None, self.controller).await?;
                let staged = self.stage_archive(&file, staging);
                Ok(vec![staged.map_err(|error| error.context(format!("`{}`", shown(url))))?])
            }
            Source::Path(path) => {
                let staged = if path.is_dir() {
                    self.stage_directories(path, Path::new("/"), staging)
                } else {
                    self.stage_archive(path, staging).map(|staged| vec![staged])
                };
                staged.map_err(|error| error.context(format!("`{}`", path.display())))
            }
        }
    }

    pub(super) fn stage_archive(&self, file: &Path, staging: &Staging) -> Result<StagedCollection> {
        let path = staging.new_directory()?;
        archive::unpack(file, &path)?;
        Ok(StagedCollection {
            metadata: run_blocking(|| manifest::verify(&path, self.controller))?,
            path,
            source: None,
        })
    }

    /// Stages the collection in `directory`, or else each one that is directly below it.
    fn stage_directories(&self, directory: &Path, boundary: &Path, staging: &Staging) -> Result<Vec<StagedCollection>> {
        let below = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).sorted();
        let mut sources = if Metadata::is_in(directory) { vec![directory.to_owned()] } else { below.collect() };
        sources
            .retain(|path| Metadata::is_in(path) && path.canonicalize().is_ok_and(|path| path.starts_with(boundary)));
        if sources.is_empty() {
            return Err(Error::new(format!("neither it nor a directory in it has a `{GALAXY_YML}` or a `{MANIFEST}`")));
        }
        let stage = |source: &PathBuf| {
            let path = staging.new_directory()?;
            let metadata = if source.join(MANIFEST).is_file() {
                tree::copy_work_tree(source, &path, staging)?;
                manifest::verify(&path, self.controller)?
            } else {
                build(source, boundary, &path, staging, self.controller)?
            };
            Ok(StagedCollection { path, metadata, source: Some(source.clone()) })
        };
        run_blocking(|| sources.iter().map(stage).collect())
    }
}
