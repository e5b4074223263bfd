//! Rules in the format of `.gitignore`, which leave files out of an artifact or a chart.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use itertools::Itertools;

use super::artifact::Files;
use crate::controller::file_error;
use crate::value::{Error, Result};

const GIT_FILES: &str = ".git .gitignore .gitmodules .gitattributes";
/// What Flux leaves out of a source that has no rules of its own.
const DEFAULT_EXCLUSIONS: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml \
    .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml \
    .sops.yaml .flux.yaml";

/// The last rule that matches a path, or a directory above it, decides. So unlike in Git, a rule can bring back a file
/// from a directory that an earlier rule has left out.
#[derive(Default)]
pub(super) struct IgnoreRules(Vec<RuleGroup>);

/// Consecutive rules that all leave out, or all bring back.
struct RuleGroup {
    directory: PathBuf,
    patterns: Gitignore,
    leaves_out: bool,
}

impl IgnoreRules {
    /// The rules of the `.sourceignore` files among `files`, and then those of the source's `ignore`.
    pub(super) fn of_source(files: &Files, ignore: &str) -> Result<Self> {
        let mut rules = Self::default();
        let found = files.iter().filter(|(name, _)| name.ends_with(".sourceignore"));
        for (name, file) in found.sorted_by_key(|(name, _)| name.iter().count()) {
            rules.add_file(name.parent().unwrap_or(name), file)?;
        }
        rules.add(Path::new(""), ignore.lines()).map_err(|error| error.context("`spec.ignore`"))?;
        if rules.0.is_empty() {
            rules.add(Path::new(""), DEFAULT_EXCLUSIONS.split(' '))?;
        }
        let mut all = Self::default();
        all.add(Path::new(""), GIT_FILES.split(' '))?;
        all.0.extend(rules.0);
        Ok(all)
    }

    /// Adds the rules of a file, which apply under `directory`.
    pub(super) fn add_file(&mut self, directory: &Path, file: &Path) -> Result<()> {
        let content = std::fs::read(file).map_err(file_error("read", file))?;
        let content = encoding_rs::UTF_8.decode(&content).0;
        self.add(directory, content.lines()).map_err(|error| error.context(format!("`{}`", file.display())))
    }

    pub(super) fn add<'a>(&mut self, directory: &Path, lines: impl Iterator<Item = &'a str>) -> Result<()> {
        let invalid = |cause: ignore::Error| Error::new(cause.to_string());
        let rules = lines.filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
        for (is_negated, group) in &rules.chunk_by(|line| line.starts_with('!')) {
            let mut builder = GitignoreBuilder::new(".");
            for line in group {
                builder.add_line(None, line).map_err(invalid)?;
            }
            let patterns = builder.build().map_err(invalid)?;
            self.0.push(RuleGroup { directory: directory.into(), patterns, leaves_out: !is_negated });
        }
        Ok(())
    }

    /// `path` is relative.
    pub(super) fn leave_out(&self, path: &Path, is_directory: bool) -> bool {
        let matches = |group: &&RuleGroup| {
            let inner = path.strip_prefix(&group.directory).ok().filter(|inner| !inner.as_os_str().is_empty());
            inner.is_some_and(|inner| !group.patterns.matched_path_or_any_parents(inner, is_directory).is_none())
        };
        self.0.iter().rfind(matches).is_some_and(|group| group.leaves_out)
    }
}
