//! Makes an installable collection from its source: a directory with a `galaxy.yml`.

use std::fs;
use std::path::Path;

use glob::Pattern;
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Value as Json, json};
use walkdir::DirEntry;

use super::manifest::{FILE_LIST, FileEntry, FileList, GALAXY_YML, MANIFEST, Manifest, Metadata};
use crate::controller::Controller;
use crate::galaxy::staging::Staging;
use crate::galaxy::{file_error, tree, unsupported};
use crate::value::{Error, Result, Value};

const IGNORED_PATHS: [&str; 8] =
    [MANIFEST, FILE_LIST, GALAXY_YML, "galaxy.yaml", ".git", "*.pyc", "*.retry", "tests/output"];
const IGNORED_DIRECTORIES: [&str; 7] = ["CVS", ".bzr", ".git", ".hg", ".svn", ".tox", "__pycache__"];

/// Fills the empty directory `built`. A link may lead to a file anywhere under `boundary`, which is then copied.
pub(super) fn build(
    source: &Path,
    boundary: &Path,
    built: &Path,
    staging: &Staging,
    controller: &Controller,
) -> Result<Metadata> {
    let fields = controller.load(&source.join(GALAXY_YML))?;
    let metadata = Metadata::from_fields(&fields, GALAXY_YML)?;
    if fields.get("manifest").is_some() {
        return Err(unsupported(&format!("the `manifest` directives in the `{GALAXY_YML}` of `{}`", metadata.name)));
    }
    let own = fields.get("build_ignore").map_or(&[][..], Value::as_items).iter().map(Value::to_string);
    let archives = format!("{}-*.tar.gz", metadata.name.replace('.', "-"));
    let patterns = IGNORED_PATHS.map(String::from).into_iter().chain([archives]).chain(own);
    let patterns: Vec<_> = patterns.filter_map(|pattern| parse_pattern(&pattern)).collect();
    let is_wanted = |inner: &Path, entry: &DirEntry| {
        let is_ignored_directory =
            IGNORED_DIRECTORIES.iter().any(|name| entry.file_name() == *name) && entry.path().is_dir();
        !is_ignored_directory
            && !staging.holds_installations(entry)
            && !patterns.iter().any(|pattern| pattern.matches_path(inner))
    };
    let mut files = vec![FileEntry::of(".", source)?];
    for (inner, entry) in tree::list(source, is_wanted)? {
        let (path, copy) = (entry.path(), built.join(&inner));
        if !entry.path_is_symlink() || tree::stays_inside(source, &inner) {
            tree::copy_entry(&entry, &copy)?;
        } else if path.is_file() && path.canonicalize().is_ok_and(|target| target.starts_with(boundary)) {
            tree::copy_file(path, &copy).map_err(file_error("copy", &inner))?;
        } else {
            let (name, inner) = (&metadata.name, inner.display());
            controller.warn(format!("the link `{inner}` is left out of `{name}`, since it leads outside"), None);
            continue;
        }
        files.push(FileEntry::of(&inner.to_string_lossy(), path)?);
    }
    tree::check_links(built)?;
    write_json(&built.join(FILE_LIST), &FileList { files, format: 1 })?;
    let file_manifest_file = FileEntry::of(FILE_LIST, &built.join(FILE_LIST))?;
    let collection_info = collection_info(&fields, &metadata);
    write_json(&built.join(MANIFEST), &Manifest { collection_info, file_manifest_file, format: 1 })?;
    Ok(metadata)
}

/// As in Python's `fnmatch`, a star matches slashes too, and a bracket that is not closed stands for itself.
fn parse_pattern(pattern: &str) -> Option<Pattern> {
    let mut letters: Vec<char> = pattern.chars().collect();
    letters.dedup_by(|letter, before| *letter == '*' && *before == '*');
    let pattern = String::from_iter(letters);
    Pattern::new(&pattern).or_else(|_| Pattern::new(&Pattern::escape(&pattern))).ok()
}

fn collection_info(fields: &Value, metadata: &Metadata) -> Json {
    let one = |key| fields.get(key).filter(|value| value.is_truthy()).map(Value::to_json);
    let list = |key| fields.get(key).map_or(&[][..], Value::as_items).iter().map(Value::to_json).collect::<Json>();
    json!({
        "namespace": one("namespace"),
        "name": one("name"),
        "version": metadata.version_text(),
        "authors": list("authors"),
        "readme": one("readme"),
        "tags": list("tags"),
        "description": one("description"),
        "license": list("license"),
        "license_file": one("license_file"),
        "dependencies": metadata.dependencies,
        "repository": one("repository"),
        "documentation": one("documentation"),
        "homepage": one("homepage"),
        "issues": one("issues"),
    })
}

fn write_json(path: &Path, content: &impl Serialize) -> Result<()> {
    let mut text = Vec::new();
    let mut serializer = serde_json::Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(b" "));
    content.serialize(&mut serializer).map_err(|cause| Error::new(cause.to_string()))?;
    fs::write(path, text).map_err(file_error("write", path))
}
