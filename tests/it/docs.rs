//! The pages that must agree with the code.

use std::collections::BTreeMap;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use runbook::internal::controller::files_under;

use crate::support::Project;

pub(crate) fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The text of each file, by its path in the directory.
pub(crate) fn texts(directory: &Path) -> BTreeMap<String, String> {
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
    for spec in runbook::internal::modules::specs() {
        assert!(all.contains(&format!("\n## {}\n", spec.short_name())), "no {}", spec.name());
        spec.all_params().for_each(|param| assert!(all.contains(&format!("| `{}` |", param.name)), "{}", param.name));
    }
}
