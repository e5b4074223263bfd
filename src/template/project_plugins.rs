//! Finds the project's own filters, tests and lookups without starting Python, because they replace native ones of the
//! same short name.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use parking_lot::RwLock;
use regex::Regex;

use super::registry::PluginKind;
use crate::controller::{Controller, PluginSearch};
use crate::text::names::strip_legacy_prefix;

/// The names of the filters, of the tests and of the lookups.
#[derive(Default)]
pub(super) struct ProjectPlugins([RwLock<(PluginSearch, HashSet<String>)>; 3]);

impl ProjectPlugins {
    pub(super) fn has(&self, kind: PluginKind, name: &str, controller: &Controller) -> bool {
        let found = &self.0[kind as usize];
        if !found.read().0.is_up_to_date(controller) {
            let (search, names) = &mut *found.write();
            names.extend(search.new_files(kind.plugin_type(), controller).iter().flat_map(|file| names_in(file, kind)));
        }
        found.read().1.contains(strip_legacy_prefix(name))
    }
}

/// A lookup is named after its file. Filters and tests are the keys that the method `filters` or `tests` spells out.
fn names_in(file: &Path, kind: PluginKind) -> Vec<String> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"["'](\w+)["']\s*:"#).expect("a valid pattern"));
    if kind == PluginKind::Lookup {
        return file.file_stem().map(|stem| stem.to_string_lossy().into_owned()).into_iter().collect();
    }
    let source = std::fs::read_to_string(file).unwrap_or_default();
    let Some((_, method)) = source.split_once(&format!("def {}s(", kind.as_str())) else { return Vec::new() };
    let body = method.split("def ").next().unwrap_or_default().lines();
    let code = body.filter(|line| !line.trim_start().starts_with('#'));
    code.flat_map(|line| KEY.captures_iter(line)).map(|key| key[1].to_owned()).collect()
}
