//! Answers `show running-config` and its output filters from a configuration that check mode has predicted.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::device::ConfigStore;
use crate::device::config::DeviceConfig;

static SHOW: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^sh[a-z]* +ru[a-z-]*( +all)?(?: +(interface|section)\b *([^|]*?))?( +all)? *(?:\|(.*))?$")
        .expect("valid")
});

/// A command that shows the running configuration, or a part of it.
pub(super) struct ConfigQuery {
    pub store: ConfigStore,
    filters: Vec<(Filter, Regex)>,
}

#[derive(Clone, Copy)]
enum Filter {
    Include,
    Exclude,
    Begin,
    Section,
}

impl ConfigQuery {
    /// Returns `None` for any other command, and for a filter that only the device can apply.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let found = SHOW.captures(line)?;
        let mut filters = Vec::new();
        if let (Some(kind), Some(name)) = (found.get(2), found.get(3).map(|name| name.as_str())) {
            let pattern = match (kind.as_str(), name) {
                ("section", pattern) => pattern.to_owned(),
                (_, "") => "^interface ".to_owned(),
                (_, name) => format!("(?i)^interface {}$", regex::escape(name)),
            };
            filters.push((Filter::Section, Regex::new(&pattern).ok()?));
        }
        for pipe in found.get(5).into_iter().flat_map(|pipes| pipes.as_str().split(" | ")) {
            let (name, pattern) = pipe.trim().split_once(' ')?;
            let names = [
                ("include", Filter::Include),
                ("exclude", Filter::Exclude),
                ("begin", Filter::Begin),
                ("section", Filter::Section),
            ];
            let (_, filter) = names.into_iter().find(|(whole, _)| whole.starts_with(name))?;
            filters.push((filter, Regex::new(pattern.trim().trim_matches(['"', '\''])).ok()?));
        }
        let has_defaults = found.get(1).or(found.get(4)).is_some();
        Some(Self {
            store: if has_defaults { ConfigStore::RunningWithDefaults } else { ConfigStore::Running },
            filters,
        })
    }

    /// What a device with this configuration would print. Ansible's parsers rely on each platform's indentation.
    pub(super) fn output(&self, config: &DeviceConfig) -> String {
        let platform = config.platform().name;
        let width = match platform {
            "nxos" => 2,
            "eos" => 3,
            _ => 1,
        };
        let text = config.to_text();
        let mut lines = text.lines().map(|line| " ".repeat(indent(line) * width) + line.trim_start()).collect_vec();
        for (filter, pattern) in &self.filters {
            match filter {
                Filter::Include => lines.retain(|line| pattern.is_match(line)),
                Filter::Exclude => lines.retain(|line| !pattern.is_match(line)),
                Filter::Begin => lines = lines.into_iter().skip_while(|line| !pattern.is_match(line)).collect(),
                Filter::Section => lines = sections(&lines, pattern, platform == "eos"),
            }
        }
        lines.join("\n")
    }
}

/// The lines that match, each with the lines under it.
fn sections(lines: &[String], pattern: &Regex, with_parents: bool) -> Vec<String> {
    let (mut kept, mut parents, mut matched_indent) = (Vec::new(), Vec::<&String>::new(), None);
    for line in lines {
        parents.retain(|parent| indent(parent) < indent(line));
        matched_indent = matched_indent
            .filter(|matched| *matched < indent(line))
            .or_else(|| pattern.is_match(line).then(|| indent(line)));
        if matched_indent.is_some() {
            kept.extend(parents.drain(..).chain([line]).cloned());
        } else if with_parents {
            parents.push(line);
        }
    }
    kept
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
