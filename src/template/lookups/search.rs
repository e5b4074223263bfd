//! Lookups that find files by name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::{Call, Lookup};
use crate::template::filters::input::{self, expected};
use crate::template::filters::lists::flattened;
use crate::template::filters::paths::{matching_files, split};
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[
    Lookup::new(&["ansible.builtin.first_found"], &["files", "paths", "skip"], first_found),
    Lookup::new(&["ansible.builtin.fileglob"], &[], fileglob),
];

/// `with_first_found` looks first in the subfolder that goes with the task's module, which the plain lookup does not.
pub fn search_path_for(action: &str, search_path: &[PathBuf]) -> Arc<[PathBuf]> {
    let kinds = [("template", "templates"), ("var", "vars")];
    let subfolder = kinds.iter().find(|(word, _)| action.contains(word)).map_or("files", |(_, subfolder)| subfolder);
    search_path.iter().flat_map(|folder| [folder.join(subfolder), folder.clone()]).collect()
}

/// The names in a list, or in text with `separators` between them.
fn names(value: Option<&Value>, separators: &[char]) -> Result<Vec<String>> {
    let entries = flattened(value.map_or(&[], Value::as_items), usize::MAX, true);
    let names = entries.iter().map(|entry| input::text(entry).map(|text| text.split(separators).map(str::to_owned)));
    names.flatten_ok().collect()
}

/// The options that a term gives hold for the terms after it too.
fn first_found(call: &Call) -> Result<Vec<Value>> {
    let mut options = Call { named: call.named.clone(), rest: Vec::new(), ..*call };
    let terms =
        if call.rest.is_empty() { vec![call.named.clone().into()] } else { flattened(&call.rest, usize::MAX, false) };
    let mut candidates = Vec::new();
    for term in &terms {
        let files = match term {
            Value::Text(_) => Some(term),
            Value::Map(given) => {
                options.named.overlay(given);
                options.get("files")
            }
            other => return Err(expected("a file name, or a mapping with `files`", other)),
        };
        let (files, mut folders) = (names(files, &[',', ';'])?, names(options.get("paths"), &[',', ':', ';'])?);
        folders.extend(folders.is_empty().then(String::new));
        candidates.extend(folders.iter().cartesian_product(&files).map(|(folder, file)| Path::new(folder).join(file)));
    }
    match candidates.iter().find_map(|name| call.scope.find_to_read("", &name.to_string_lossy()).ok()) {
        Some(found) => Ok(vec![found.as_path().into()]),
        None if options.switch("skip", false)? => Ok(Vec::new()),
        None => Err(Error::new("none of the files was found")
            .hint(format!("looked for {}", candidates.iter().map(|name| format!("`{}`", name.display())).join(", ")))
            .hint("`skip: true` gives an empty list instead")),
    }
}

/// Only the last part of a pattern may have wildcards. The first folder with a match gives all the files.
fn fileglob(call: &Call) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for term in &call.rest {
        let (folder, pattern) = split(input::text(term)?, &['/']);
        let folders: Vec<PathBuf> = match folder {
            "" => call.scope.search_path().iter().flat_map(|base| [base.join("files"), base.clone()]).collect(),
            named => call.scope.find_to_read("files", named).into_iter().collect(),
        };
        let mut matches =
            folders.iter().map(|folder| matching_files(&call.scope.controller().absolute(folder), pattern));
        let files = matches.find(|files| !files.as_ref().is_ok_and(Vec::is_empty)).transpose()?;
        found.extend(files.iter().flatten().map(|file| Value::from(file.as_path())));
    }
    Ok(found)
}
