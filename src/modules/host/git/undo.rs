//! The undo of a new clone. It removes the clone only if git finds nothing in it that the repository does not have.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::program::GitRunner;
use crate::contract::{Diff, UndoPlan, UndoRequest};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::modules::host::undo::{FilesUndo, first_of_others};
use crate::shell::Script;
use crate::shell::files::{FileUndo, StatRequest};
use crate::value::Result;

/// Prints the commit that is checked out. For the clone and for each submodule, it then prints the directory, the paths
/// in it that are new or edited, and `.git` if there are commits or stashes that no remote has. A NUL ends each.
const INSPECTION_SCRIPT: &str = r#"printf '%s\0' "$(here rev-parse -q --verify HEAD)"
git_look='printf "%s\0" "$PWD" && "$git_program" ls-files -z --others --directory &&
  "$git_program" diff -z --name-only --no-renames --diff-filter=d --ignore-submodules=dirty HEAD -- &&
  git_own=$("$git_program" rev-list -n 1 --branches --glob="refs/stas[h]" --not --remotes --tags HEAD) &&
  { [ -z "$git_own" ] || printf ".git\0"; }'
export git_program
(cd -- "$git_folder" && eval "$git_look") && here submodule --quiet foreach --recursive "$git_look""#;

#[derive(Serialize, Deserialize)]
pub(crate) struct CloneUndo {
    git: GitRunner,
    /// The clone's directory, and those above it that were missing.
    directories: FileUndo,
    /// The commit that was checked out. It is filled in once the clone is made.
    after: Option<String>,
}

impl CloneUndo {
    pub(in crate::modules::host) fn new(git: &GitRunner, directories: FileUndo) -> Self {
        let mut git = git.clone();
        // A relative path would mean another directory to a rollback that starts somewhere else.
        if let Some(real_path) = directories.paths().last().and_then(Path::to_str) {
            git.directory = real_path.into();
        }
        Self { git, directories, after: None }
    }

    pub(in crate::modules::host) async fn plan(
        mut self,
        host: &HostReader,
        request: &UndoRequest<'_>,
    ) -> Result<UndoPlan<HostOperation>> {
        let entries = self.entries(host).await?;
        if entries.iter().any(|entry| entry.ends_with(".git")) {
            if !request.is_forced
                && let Some(reason) = self.obstacle(host, request).await?
            {
                return Ok(UndoPlan::Conflict { reason, forced: None });
            }
            self.directories.claim(entries.iter().map(PathBuf::as_path));
        } else if !self.directories.has_created(Path::new(&self.git.directory)) {
            return Ok(UndoPlan::NotNeeded);
        }
        FilesUndo::from(self.directories).plan(host, request).await
    }

    pub(in crate::modules::host) async fn verify(
        mut self,
        host: &HostReader,
        request: &UndoRequest<'_>,
    ) -> Result<Option<Diff>> {
        let entries = self.entries(host).await?;
        self.directories.claim(entries.iter().map(PathBuf::as_path));
        FilesUndo::from(self.directories).verify(host, request).await
    }

    pub(in crate::modules::host) fn has_created(&self, path: &Path) -> bool {
        self.directories.has_created(path)
    }

    /// What the clone's directory holds now.
    async fn entries(&self, host: &HostReader) -> Result<Vec<PathBuf>> {
        let directory = Path::new(&self.git.directory);
        let request = StatRequest::literal(directory).no_follow().with_shallow_listing();
        let results = host.files().stat(&[request], None, None).await?;
        let names = results.entries[0].descendants.iter().filter_map(|state| state.real_path.file_name());
        Ok(names.map(|name| directory.join(name)).collect())
    }

    /// Why removing the clone would lose something.
    async fn obstacle(&self, host: &HostReader, request: &UndoRequest<'_>) -> Result<Option<String>> {
        let output = host.probe(&self.git.script().then(Script::new(INSPECTION_SCRIPT))).await?.into_stdout();
        let output = output.map_err(|error| error.context(format!("git failed in `{}`", self.git.directory)))?;
        let mut words = output.split(|byte| *byte == 0);
        let commit = words.next().unwrap_or_default();
        if self.after.as_ref().is_some_and(|after| after.as_bytes() != commit) {
            return Ok(Some("someone has changed it since".into()));
        }
        let (mut directory, mut paths) = (Path::new(""), Vec::new());
        for path in words.filter(|word| !word.is_empty()).map(|word| Path::new(OsStr::from_bytes(word))) {
            if path.is_absolute() {
                directory = path;
            } else if path == Path::new(".git") {
                return Ok(Some("it holds commits that no remote has".into()));
            } else {
                paths.push(directory.join(path).components().collect::<PathBuf>());
            }
        }
        // In check mode, git still sees what the undos so far would have removed or restored.
        paths.retain(|path| !host.files().is_simulated(path));
        Ok(first_of_others(&paths, host, request).await?.map(|path| format!("it holds `{}`", path.display())))
    }
}
