//! ExternalArtifact, which an ArtifactGenerator puts together from the files of other sources.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use itertools::Itertools;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::artifact::{Artifact, Files, files_under, joined, list_files};
use super::declaration::undeclared;
use super::fetch_for;
use super::schema::{self, given, required};
use super::scratch::Scratch;
use crate::cluster::helm::merge_values;
use crate::cluster::{Json, items, text};
use crate::controller::archive::inner_path;
use crate::controller::{Controller, file_checksum, file_error, run_blocking};
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::modules::k8s::flux::object::{FluxObject, ObjectId};
use crate::modules::k8s::gitops::fields::unsupported;
use crate::value::{Error, Result, yaml};

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', ']'];

pub(super) async fn generate(
    environment: &FluxEnvironment<'_>,
    id: &ObjectId,
    chain: &[ObjectId],
) -> Result<Arc<Artifact>> {
    let (generator, output) = find_generator(environment, id)?;
    generate_output(environment, generator, output, chain).await.map_err(|error| generator.locate(error))
}

/// The generator that makes the artifact, and its entry in `artifacts`.
fn find_generator<'a>(environment: &'a FluxEnvironment<'_>, id: &ObjectId) -> Result<(&'a FluxObject, &'a Json)> {
    let is_near = |object: &&FluxObject| object.id.kind == "ArtifactGenerator" && object.id.namespace == id.namespace;
    let generators =
        environment.declared.values().map(Arc::as_ref).filter(is_near).sorted_by_key(|object| &object.id).collect_vec();
    let outputs =
        generators.iter().flat_map(|object| items(&object.spec()["artifacts"]).iter().map(|output| (*object, output)));
    match outputs.filter(|(_, output)| output["name"] == id.name).collect_vec()[..] {
        [found] => Ok(found),
        [(first, _), (second, _), ..] => {
            Err(Error::new(format!("the {} and the {} both make the {id}", first.id, second.id)))
        }
        [] => Err(match generators.iter().find(|object| !object.spec()["pathPattern"].is_null()) {
            Some(generator) => generator.locate(unsupported("spec.pathPattern")),
            None => undeclared(environment, id).hint("no ArtifactGenerator in its namespace makes it"),
        }),
    }
}

async fn generate_output(
    environment: &FluxEnvironment<'_>,
    generator: &FluxObject,
    output: &Json,
    chain: &[ObjectId],
) -> Result<Arc<Artifact>> {
    schema::GENERATOR.check(generator.spec(), "spec")?;
    let copies: Vec<_> = items(&output["copy"]).iter().map(CopyOperation::parse).collect::<Result<_>>()?;
    let revision_alias = given(&output["revision"]).map(|alias| alias.trim_start_matches('@'));
    let aliases = copies.iter().map(|copy| copy.alias).chain(revision_alias).unique().collect_vec();
    let mut inputs = BTreeMap::new();
    for alias in aliases {
        let source = items(&generator.spec()["sources"]).iter().find(|source| source["alias"] == alias);
        let source = source.ok_or_else(|| Error::new(format!("`spec.sources` has no alias `{alias}`")))?;
        inputs.insert(alias, fetch_for(environment, &generator.reference(source, "spec.sources[]", "")?, chain).await?);
    }
    let key = json!(["generated", output, inputs.values().map(Artifact::identity).collect_vec()]);
    let assemble = async {
        let mut staged =
            Staged { files: Files::new(), scratch: Vec::new(), controller: environment.context.controller() };
        for copy in &copies {
            let copied = run_blocking(|| copy.apply(&inputs[copy.alias].files, &mut staged));
            copied.map_err(|error| error.context(format!("cannot copy `@{}/{}`", copy.alias, copy.pattern)))?;
        }
        let revision = match revision_alias {
            Some(alias) => inputs[alias].revision.clone(),
            None => format!("latest@sha256:{}", run_blocking(|| digest(&staged.files))?),
        };
        Artifact::assemble(&staged.files, revision, inputs.values().any(|input| input.is_local))
    };
    environment.sources.artifacts.get(&key, assemble).await
}

/// Flux takes the digest of its own archive, which depends on its compressor. This one depends only on the files.
fn digest(files: &Files) -> Result<String> {
    let mut hasher = Sha256::new();
    for (name, file) in files {
        let checksum = File::open(file).and_then(file_checksum::<Sha256>).map_err(file_error("read", file))?;
        hasher.update(format!("{checksum} {}\0", name.display()));
    }
    Ok(hex::encode(hasher.finalize()))
}

/// The artifact's files so far.
struct Staged<'a> {
    files: Files,
    /// Holds the files that were merged or extracted.
    scratch: Vec<Scratch>,
    controller: &'a Controller,
}

impl Staged<'_> {
    fn extract(&mut self, archive: &Path, to: &Path) -> Result<()> {
        let unpacked = Scratch::unpacked(archive)?;
        self.files.extend(list_files(&unpacked.path)?.into_iter().map(|(name, file)| (to.join(name), file)));
        self.scratch.push(unpacked);
        Ok(())
    }

    /// Merges a YAML file into the one at `to`, as Helm merges values.
    fn merge(&mut self, file: &Path, to: PathBuf) -> Result<()> {
        let Some(below) = self.files.get(&to) else {
            self.files.insert(to, file.into());
            return Ok(());
        };
        let mut merged = json!({});
        for layer in [below, file] {
            let source = self.controller.read_source(layer)?;
            for document in yaml::load_as_kubectl(&source)? {
                match document.to_json() {
                    Json::Null => {}
                    values if source.is_confidential || !values["sops"]["mac"].is_null() => {
                        return Err(file_error("merge", layer)("it is encrypted"));
                    }
                    values @ Json::Object(_) => merge_values(&mut merged, values),
                    _ => return Err(file_error("merge", layer)("it is not a mapping")),
                }
            }
        }
        let scratch = Scratch::new()?;
        self.files.insert(to, scratch.write("merged", format!("{merged:#}\n").as_bytes())?);
        self.scratch.push(scratch);
        Ok(())
    }
}

/// An entry of `copy`.
struct CopyOperation<'a> {
    alias: &'a str,
    pattern: &'a str,
    to: PathBuf,
    /// Whether `to` ends in a slash.
    is_to_directory: bool,
    exclude: Gitignore,
    strategy: &'a str,
}

impl<'a> CopyOperation<'a> {
    fn parse(copy: &'a Json) -> Result<Self> {
        let (from, to) = (required(&copy["from"], "copy[].from")?, required(&copy["to"], "copy[].to")?);
        let source = from.strip_prefix('@').and_then(|rest| rest.split_once('/'));
        let source = source.filter(|(_, pattern)| inner_path(Path::new(pattern)).is_some());
        let (alias, pattern) = source.ok_or_else(|| Error::new(format!("`{from}` is not a path under `@ALIAS/`")))?;
        let inner = to.strip_prefix("@artifact/").and_then(|path| inner_path(Path::new(path)));
        let inner = inner.ok_or_else(|| Error::new(format!("`{to}` is not a path under `@artifact/`")))?;
        let invalid = |cause| Error::new(format!("`exclude` of `{from}` is not valid: {cause}"));
        let mut exclude = GitignoreBuilder::new(".");
        for pattern in items(&copy["exclude"]).iter().map(text).filter(|pattern| !pattern.is_empty()) {
            let start = if pattern.contains('/') { "/" } else { "**/" };
            exclude.add_line(None, &format!("{start}{pattern}")).map_err(invalid)?;
        }
        let (exclude, strategy) = (exclude.build().map_err(invalid)?, text(&copy["strategy"]));
        Ok(Self { alias, pattern, to: inner, is_to_directory: to.ends_with('/'), exclude, strategy })
    }

    fn apply(&self, source: &Files, staged: &mut Staged) -> Result<()> {
        if self.pattern.contains(GLOB_CHARACTERS) {
            return self.copy_matches(source, staged);
        }
        let path = inner_path(Path::new(self.pattern)).unwrap_or_default();
        let beside = joined(&self.to, Path::new(path.file_name().unwrap_or_default()));
        let is_directory =
            |files: &Files, path: &Path| files_under(files, path).any(|(inner, _)| inner != Path::new(""));
        match source.get(&path) {
            Some(_) if self.is_excluded(&path, Path::new("")) => Ok(()),
            Some(file) if self.strategy == "Extract" && is_archive(&path) => staged.extract(file, &self.to),
            None if !is_directory(source, &path) => Err(Error::new("the source has no such path, or ignores it")),
            _ if self.strategy == "Extract" => Err(Error::new("`Extract` needs a `.tar.gz` or `.tgz` file")),
            Some(_) if !self.is_to_directory && !is_directory(&staged.files, &self.to) => {
                self.copy(source, (&path, &path), &self.to, staged)
            }
            _ => self.copy(source, (&path, &path), &beside, staged),
        }
    }

    fn copy_matches(&self, source: &Files, staged: &mut Staged) -> Result<()> {
        let is_extract = self.strategy == "Extract";
        // Except for archives, Flux takes `**` for `*`, and then copies each directory that matches whole.
        let written = if is_extract { self.pattern.into() } else { self.pattern.replace("**", "*") };
        let pattern = Pattern::new(written.trim_start_matches("./")).map_err(|cause| Error::new(cause.msg))?;
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let base: PathBuf = self
            .pattern
            .split('/')
            .take_while(|part| !part.contains(GLOB_CHARACTERS))
            .filter(|part| *part != ".")
            .collect();
        let entries = source.keys().filter(|name| name.starts_with(&base)).flat_map(|name| name.ancestors()).unique();
        let matches = entries
            .filter(|name| *name != base && pattern.matches_path_with(name, options) && !self.is_excluded(name, &base));
        let matches = matches.collect_vec();
        if matches.is_empty() {
            return Err(Error::new("no file of the source matches"));
        }
        for name in matches {
            if !is_extract {
                // Only a pattern that ends in `/**` drops the directories before it.
                let inner = self.pattern.strip_suffix("/**").and_then(|before| name.strip_prefix(before).ok());
                self.copy(source, (name, &base), &self.to.join(inner.unwrap_or(name)), staged)?;
            } else if let Some(file) = source.get(name).filter(|_| is_archive(name)) {
                staged.extract(file, &self.to)?;
            }
        }
        Ok(())
    }

    /// Copies the file or directory `path`. The patterns of `exclude` may also start at `base`.
    fn copy(&self, source: &Files, (path, base): (&Path, &Path), to: &Path, staged: &mut Staged) -> Result<()> {
        if let Some(file) = source.get(path).filter(|_| self.strategy == "Merge") {
            return staged.merge(file, to.into());
        }
        for (inner, file) in files_under(source, path) {
            let mut below = inner.ancestors().filter(|part| !part.as_os_str().is_empty());
            if !below.any(|part| self.is_excluded(&path.join(part), base)) {
                staged.files.insert(joined(to, inner), file.clone());
            }
        }
        Ok(())
    }

    fn is_excluded(&self, path: &Path, base: &Path) -> bool {
        let matches = |path: &Path| self.exclude.matched(path, false).is_ignore();
        matches(path) || path.strip_prefix(base).is_ok_and(matches)
    }
}

fn is_archive(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    [".tgz", ".tar.gz"].iter().any(|ending| name.ends_with(ending))
}
