//! Fact collectors, the single script that runs their probes, and the named sections of that script's output.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::shell::Script;
use crate::value::Map;

/// The shell functions that probes use. `part NAME` starts a section. `files` makes a section with the content of each
/// readable file, and `found` makes an empty one for each path that exists. `patiently` runs a command under
/// `gather_timeout`.
const PRELUDE: &str = r#"part() { printf '\0\036%s\0' "$1"; }
files() { for path; do [ -f "$path" ] && [ -r "$path" ] && part "$path" && cat "$path"; done; }
found() { for path; do [ -e "$path" ] && part "$path"; done; }
task_path=$PATH task_locale=${LC_ALL-}
export LC_ALL=C PATH="$PATH:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
if [ "$seconds" -gt 0 ] && command -v timeout >/dev/null; then
  patiently() { timeout -s KILL "$seconds" "$@"; }
else
  patiently() { "$@"; }
fi
exec 2>/dev/null"#;

/// A group of facts that are gathered together.
pub(super) struct FactCollector {
    /// The names that select the collector in `gather_subset`, separated by spaces. Its main name comes first.
    pub names: &'static str,
    /// Whether the collector is in the subset `min`.
    pub is_minimal: bool,
    /// The names of the collectors that always run with this one, so that it may read their sections.
    pub dependencies: &'static str,
    /// Shell code that prints the collector's sections.
    pub probe: &'static str,
    /// Parses the sections into facts, whose names do not have the `ansible_` prefix yet.
    pub parse: fn(&FactSections) -> Map,
}

impl FactCollector {
    pub(super) const fn minimal(names: &'static str, probe: &'static str, parse: fn(&FactSections) -> Map) -> Self {
        Self { names, is_minimal: true, dependencies: "", probe, parse }
    }

    pub(super) const fn optional(names: &'static str, probe: &'static str, read: fn(&FactSections) -> Map) -> Self {
        Self { is_minimal: false, ..Self::minimal(names, probe, read) }
    }

    pub(super) const fn depending_on(self, dependencies: &'static str) -> Self {
        Self { dependencies, ..self }
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.names.split_whitespace().any(|known| known == name)
    }
}

/// The script that runs the probes of all these collectors. It is supervised, because local facts may be programs.
pub(super) fn script(
    collectors: &[&FactCollector],
    find_python: Script,
    fact_path: &str,
    timeout_seconds: i64,
) -> Script {
    let prelude =
        Script::new(PRELUDE).with_var("fact_path", fact_path).with_var("seconds", timeout_seconds.to_string());
    let prelude = prelude.then(Script::new("part interpreter")).then(find_python);
    collectors
        .iter()
        .fold(prelude, |script, collector| script.then(Script::new(collector.probe)))
        .then(Script::new(":"))
        .supervised()
}

/// The output of the probes, by section name, and the environment that the task's programs get.
pub(super) struct FactSections {
    sections: IndexMap<String, String>,
    pub environment: BTreeMap<String, String>,
}

impl FactSections {
    pub(super) fn new(stdout: &str, environment: BTreeMap<String, String>) -> Self {
        let sections = stdout.split("\0\x1e").filter_map(|section| section.split_once('\0'));
        Self { sections: sections.map(|(name, text)| (name.into(), text.trim().into())).collect(), environment }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.sections.contains_key(name)
    }

    /// The text of a section, which is empty if there is no such section.
    pub(super) fn text(&self, name: &str) -> &str {
        self.sections.get(name).map_or("", String::as_str)
    }

    /// The sections whose names start with `prefix`, each as the rest of its name and its text.
    pub(super) fn with_prefix<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.sections.iter().filter_map(move |(name, text)| Some((name.strip_prefix(prefix)?, text.as_str())))
    }

    /// The lines of a section that are a key and a value. Spaces around both, and quotes around the value, are removed.
    pub(super) fn pairs(&self, name: &str, separator: char) -> impl Iterator<Item = (&str, &str)> + use<'_> {
        let pairs = self.text(name).lines().filter_map(move |line| line.split_once(separator));
        pairs.map(|(key, value)| (key.trim(), value.trim().trim_matches(['"', '\''])))
    }

    /// The value of the first of [`Self::pairs`] that has this key, unless the value is empty.
    pub(super) fn value(&self, name: &str, separator: char, key: &str) -> Option<&str> {
        self.pairs(name, separator)
            .find(|(known, _)| *known == key)
            .map(|(_, value)| value)
            .filter(|value| !value.is_empty())
    }
}
