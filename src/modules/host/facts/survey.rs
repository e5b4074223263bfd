//! The one script that gathers facts, and the named parts of what it prints.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::shell::Script;
use crate::value::Map;

/// What probes are written with: `part NAME` starts a part, `files` and `found` make one for each path that exists.
const TOOLS: &str = r#"part() { printf '\0\036%s\0' "$1"; }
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

pub struct Topic {
    /// The words for it in `gather_subset`, its own name first.
    pub names: &'static str,
    /// Whether `min` holds it.
    pub is_minimal: bool,
    /// The names of the topics that come with it, and whose parts it may read.
    pub needs: &'static str,
    pub probe: &'static str,
    /// Its facts, without the `ansible_` of their names.
    pub read: fn(&Survey) -> Map,
}

impl Topic {
    pub const fn minimal(names: &'static str, probe: &'static str, read: fn(&Survey) -> Map) -> Self {
        Self { names, is_minimal: true, needs: "", probe, read }
    }

    pub const fn further(names: &'static str, probe: &'static str, read: fn(&Survey) -> Map) -> Self {
        Self { is_minimal: false, ..Self::minimal(names, probe, read) }
    }

    pub const fn needs(self, needs: &'static str) -> Self {
        Self { needs, ..self }
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.names.split_whitespace().any(|known| known == name)
    }
}

/// It is supervised because local facts may be programs.
pub fn script(topics: &[&Topic], fact_path: &str, seconds: i64) -> Script {
    let tools = Script::new(TOOLS).with_var("fact_path", fact_path).with_var("seconds", seconds.to_string());
    topics.iter().fold(tools, |script, topic| script.then(Script::new(topic.probe))).then(Script::new(":")).supervised()
}

pub struct Survey {
    parts: IndexMap<String, String>,
    pub environment: BTreeMap<String, String>,
}

impl Survey {
    pub fn new(printed: &str, environment: BTreeMap<String, String>) -> Self {
        let parts = printed.split("\0\x1e").filter_map(|part| part.split_once('\0'));
        Self { parts: parts.map(|(name, text)| (name.into(), text.trim().into())).collect(), environment }
    }

    pub fn has(&self, name: &str) -> bool {
        self.parts.contains_key(name)
    }

    /// Empty if it is not there.
    pub fn text(&self, name: &str) -> &str {
        self.parts.get(name).map_or("", String::as_str)
    }

    /// The parts whose names start with `prefix`, by the rest of their names.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.parts.iter().filter_map(move |(name, text)| Some((name.strip_prefix(prefix)?, text.as_str())))
    }

    /// The lines of a part that are a key and a value, without the spaces and quotes around them.
    pub fn pairs(&self, name: &str, separator: char) -> impl Iterator<Item = (&str, &str)> + use<'_> {
        let pairs = self.text(name).lines().filter_map(move |line| line.split_once(separator));
        pairs.map(|(key, value)| (key.trim(), value.trim().trim_matches(['"', '\''])))
    }

    /// The first of [`Survey::pairs`] with that key, unless its value is empty.
    pub fn value(&self, name: &str, separator: char, key: &str) -> Option<&str> {
        self.pairs(name, separator).find(|(known, _)| *known == key).map(|(_, value)| value).filter(|it| !it.is_empty())
    }
}
