//! Imports point down the table in `docs/architecture.md`, so no cycle can span two of its rows.

use std::collections::BTreeSet;

use itertools::Itertools;
use regex::Regex;

use crate::docs::{in_checkout, texts};

/// The rows of the table, from the top.
fn layers() -> Vec<String> {
    let page = std::fs::read_to_string(in_checkout("docs/architecture.md")).expect("the page is there");
    let table = page.lines().skip_while(|line| !line.starts_with("| Directory")).take_while(|line| !line.is_empty());
    table.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0.to_owned())).collect()
}

/// The row with the longest prefix of a module's path, so `modules/k8s` and not `modules`.
fn row_of(path: &str, layers: &[String]) -> Option<usize> {
    let rows = layers.iter().enumerate().filter(|(_, layer)| format!("{path}/").starts_with(&format!("{layer}/")));
    rows.max_by_key(|(_, layer)| layer.len()).map(|(row, _)| row)
}

/// Every path from `crate` or `super` that a module's code names, from the crate's root and joined with slashes.
fn imports(module: &str, code: &str) -> BTreeSet<String> {
    let not_imports = Regex::new(r"//.*|pub\(in [^)]*\)|(?s)\nmod tests \{.*").expect("a valid pattern");
    let path = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*))?").expect("a valid pattern");
    let mut found = BTreeSet::new();
    for captures in path.captures_iter(&not_imports.replace_all(code, "")) {
        let mut resolved = module.split('/').collect_vec();
        for segment in captures[1].split("::") {
            match segment {
                "crate" => resolved.clear(),
                "super" => _ = resolved.pop(),
                name => resolved.push(name),
            }
        }
        match captures.get(2) {
            Some(group) => {
                let members = group.as_str().split(',').map(|member| member.trim().trim_end_matches('}'));
                let members = members.filter(|member| !member.is_empty());
                found.extend(members.map(|member| resolved.iter().copied().chain(member.split("::")).join("/")));
            }
            // A bare `crate` or `super` is part of a visibility.
            None if captures[1].contains("::") => _ = found.insert(resolved.join("/")),
            None => {}
        }
    }
    found
}

fn upward_imports(file: &str, code: &str, layers: &[String]) -> Vec<String> {
    let module = file.trim_end_matches(".rs").trim_end_matches("/mod");
    let own = row_of(module, layers).unwrap_or_else(|| panic!("`{file}` is in no row of the table"));
    let is_above = |import: &String| row_of(import, layers).is_some_and(|row| row < own);
    imports(module, code).into_iter().filter(is_above).map(|import| format!("{file}: {import}")).collect()
}

#[test]
fn imports_point_down_the_table() {
    let (layers, sources) = (layers(), texts(&in_checkout("src")));
    let in_layers = sources.iter().filter(|(file, _)| file.contains('/') && file.ends_with(".rs"));
    let upward = in_layers.flat_map(|(file, code)| upward_imports(file, code, &layers)).collect_vec();
    assert!(upward.is_empty(), "these imports point up: {upward:#?}");
}

#[test]
fn each_module_family_has_a_row_of_its_own_above_the_contract() {
    let layers = layers();
    let row = |name: &str| layers.iter().position(|layer| layer == name).unwrap_or_else(|| panic!("no row `{name}`"));
    let entries = in_checkout("src/modules").read_dir().expect("the directory is there").flatten();
    for family in entries.filter(|entry| entry.path().is_dir()) {
        let own = row(&format!("modules/{}", family.file_name().display()));
        assert!(row("modules") < own && own < row("contract"));
    }
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let count = |file, code| upward_imports(file, code, &layers()).len();
    assert_eq!(count("contract/gate.rs", "use crate::modules::host::Host;"), 1);
    assert_eq!(count("contract/gate.rs", "use crate::{map, modules};"), 1);
    assert_eq!(count("modules/host/mod.rs", "use super::{k8s, net};"), 2);
    assert_eq!(count("modules/host/ping.rs", "fn f() { super::super::registry::find() }"), 1);
    assert_eq!(count("modules/k8s/mod.rs", "pub(in crate::modules) use crate::modules::host::Host;"), 0);
}
