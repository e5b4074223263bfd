//! Lookups that find files by name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::{Lookup, PluginCall};
use crate::template::filters::input::{self, type_error};
use crate::template::filters::lists::flattened;
use crate::template::filters::paths::{matching_files, split};
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[
    Lookup::new(&["ansible.builtin.first_found"], &["files", "paths", "skip"], first_found),
    Lookup::new(&["ansible.builtin.fileglob"], &[], fileglob),
];

/// The search path of `with_first_found`. Unlike the plain lookup, it looks first in the subdirectory that goes with
/// the task's module.
pub(crate) fn search_path_for(action: &str, search_path: &[PathBuf]) -> Arc<[PathBuf]> {
    let kinds = [("template", "templates"), ("var", "vars")];
    let subdirectory =
        kinds.iter().find(|(word, _)| action.contains(word)).map_or("files", |(_, subdirectory)| subdirectory);
    search_path.iter().flat_map(|directory| [directory.join(subdirectory), directory.clone()]).collect()
}

/// The names in a list, or in text with `separators` between them.
fn names(value: Option<&Value>, separators: &[char]) -> Result<Vec<String>> {
    let entries = flattened(value.map_or(&[], Value::as_items), usize::MAX, true);
    let names = entries.iter().map(|entry| input::text(entry).map(|text| text.split(separators).map(str::to_owned)));
    names.flatten_ok().collect()
}

/// Options that one term sets also apply to the terms after it.
fn first_found(call: &PluginCall) -> Result<Vec<Value>> {
    let mut options = PluginCall { named: call.named.clone(), varargs: Vec::new(), ..*call };
    let terms = if call.varargs.is_empty() {
        vec![call.named.clone().into()]
    } else {
        flattened(&call.varargs, usize::MAX, false)
    };
    let mut candidates = Vec::new();
    for term in &terms {
        let files = match term {
            Value::Text(_) => Some(term),
            Value::Map(given) => {
                options.named.overlay(given);
                options.get("files")
            }
            other => return Err(type_error("a file name, or a mapping with `files`", other)),
        };
        let files = names(files, &[',', ';'])?;
        let mut directories = names(options.get("paths"), &[',', ':', ';'])?;
        directories.extend(directories.is_empty().then(String::new));
        candidates.extend(
            directories.iter().cartesian_product(&files).map(|(directory, file)| Path::new(directory).join(file)),
        );
    }
    match candidates.iter().find_map(|name| call.scope.find_file_or_pending("", &name.to_string_lossy()).ok()) {
        Some(found) => Ok(vec![found.as_path().into()]),
        None if options.bool_option("skip", false)? => Ok(Vec::new()),
        None => Err(Error::new("none of the files was found")
            .hint(format!("looked for {}", candidates.iter().map(|name| format!("`{}`", name.display())).join(", ")))
            .hint("`skip: true` gives an empty list instead")),
    }
}

/// Only the last component of a pattern may have wildcards. All results come from the first directory that has a match.
fn fileglob(call: &PluginCall) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for term in &call.varargs {
        let (directory, pattern) = split(input::text(term)?, &['/']);
        let directories: Vec<PathBuf> = match directory {
            "" => call.scope.search_path().iter().flat_map(|base| [base.join("files"), base.clone()]).collect(),
            named => call.scope.find_file_or_pending("files", named).into_iter().collect(),
        };
        let mut matches =
            directories.iter().map(|directory| matching_files(&call.scope.controller().absolute(directory), pattern));
        let files = matches.find(|files| !files.as_ref().is_ok_and(Vec::is_empty)).transpose()?;
        found.extend(files.iter().flatten().map(|file| Value::from(file.as_path())));
    }
    Ok(found)
}
