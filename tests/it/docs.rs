//! The pages that must agree with the code.

use std::collections::BTreeMap;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::Regex;
use runbook::data::files_under;

use crate::support::Project;

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The text of each file, by its path in the directory.
fn texts(directory: &Path) -> BTreeMap<String, String> {
    let read = |file: PathBuf| Some((file.strip_prefix(directory).ok()?.to_str()?.into(), read_to_string(&file).ok()?));
    files_under(directory, usize::MAX).into_iter().filter_map(read).collect()
}

#[test]
fn the_module_reference_is_up_to_date() {
    let project = Project::new(&[]);
    project.run("doc --markdown fresh").exits(0);
    let (fresh, kept) = (texts(&project.path().join("fresh")), texts(&in_checkout("docs/modules")));
    let stale = fresh.keys().chain(kept.keys()).unique().filter(|name| fresh.get(*name) != kept.get(*name)).join(", ");
    assert!(stale.is_empty(), "run `make reference`: these are stale in docs/modules: {stale}");

    let all = fresh.values().join("");
    for spec in runbook::modules::all().map(|entry| entry.spec) {
        assert!(all.contains(&format!("\n## {}\n", spec.short_name())), "no {}", spec.name());
        spec.all_params().for_each(|param| assert!(all.contains(&format!("| `{}` |", param.name)), "{}", param.name));
    }
}

#[test]
fn imports_point_down_the_table_of_the_architecture() {
    let page = read_to_string(in_checkout("docs/architecture.md")).expect("the page is there");
    let layers = page.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0)).collect_vec();
    let depth = |directory: &str| layers.iter().position(|layer| *layer == directory);
    let import = Regex::new(r"\bcrate::(\w+|\{[^;]*)").expect("a valid pattern");
    let mut errors = Vec::new();
    for (file, code) in texts(&in_checkout("src")).iter().filter(|(file, _)| file.ends_with(".rs")) {
        let Some((directory, _)) = file.split_once('/') else { continue };
        let own = depth(directory).unwrap_or_else(|| panic!("`{directory}` is not in the table"));
        let paths = import.captures_iter(code).map(|found| found.extract::<1>().1[0]);
        let roots = paths.flat_map(|path| path.split(',')).filter_map(|it| it.split("::").next());
        let roots = roots.map(|root| root.trim_matches(|it: char| !it.is_alphanumeric()));
        errors
            .extend(roots.filter(|root| depth(root).is_some_and(|it| it < own)).map(|root| format!("{file}: {root}")));
    }
    assert!(errors.is_empty(), "these imports point up: {errors:#?}");
}
