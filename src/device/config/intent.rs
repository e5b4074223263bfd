//! Reshapes an intended configuration into the form in which a device would store it, so that the two can be compared.

use std::collections::HashMap;

use itertools::Itertools;

use super::grammar::{Grammar, capture_groups};
use super::tree::{ConfigNode, DeviceConfig, flatten};

/// The gap that a device leaves between the sequence numbers of a prefix list.
const SEQUENCE_STEP: u32 = 5;

impl DeviceConfig {
    /// Returns the configuration with lines such as `access-list 10 permit any` rewritten as the sections that they
    /// stand for.
    pub fn with_acl_sections(&self) -> Self {
        let grammar = &self.platform.grammar;
        let mut lines: Vec<ConfigNode> = Vec::with_capacity(self.lines.len());
        for node in &self.lines {
            let text = &node.parsed.text;
            let nest = grammar.nests.iter().find_map(|(line, section)| Some((capture_groups(line, text)?, section)));
            let Some((found, section)) = nest else {
                lines.push(node.clone());
                continue;
            };
            let no = if node.parsed.negated { "no " } else { "" };
            let section = ConfigNode::parse(grammar, grammar.top_mode(), &format!("{no}{section} {}", &found[1]));
            let entry = found.get(2).filter(|_| no.is_empty());
            let entry =
                entry.map(|entry| ConfigNode::parse(grammar, grammar.child_mode(&section.parsed), entry.as_str()));
            match lines.last_mut().filter(|last| last.parsed == section.parsed) {
                Some(last) => last.children.extend(entry),
                None => lines.push(ConfigNode { children: entry.into_iter().collect(), ..section }),
            }
        }
        self.with_lines(lines)
    }

    /// Returns the lines of `intent` as this device would store them. Each owned section appears once, and each owned
    /// list has its sequence numbers.
    pub(super) fn as_stored(&self, intent: &Self, is_owned: &dyn Fn(&ConfigNode) -> bool) -> Vec<ConfigNode> {
        let grammar = &self.platform.grammar;
        let mut last_numbers = HashMap::new();
        let mut stored = Vec::new();
        for node in &intent.lines {
            if let Some(parts) = self.split_parts(&node.parsed) {
                let part = |line: &String| ConfigNode {
                    children: node.children.clone(),
                    ..ConfigNode::parse(grammar, grammar.top_mode(), line)
                };
                stored.extend(parts.iter().map(part));
            } else if is_owned(node) && !node.parsed.negated {
                stored.push(with_sequence_number(grammar, node, &mut last_numbers).unwrap_or_else(|| node.clone()));
            } else {
                stored.push(node.clone());
            }
        }
        merge_sections(stored, is_owned)
    }
}

/// Adds the next `seq` number to a list entry that has none. Returns `None` for any other line.
fn with_sequence_number(
    grammar: &'static Grammar,
    node: &ConfigNode,
    last_numbers: &mut HashMap<String, u32>,
) -> Option<ConfigNode> {
    let found = capture_groups(grammar.sequenced.as_ref()?, &node.parsed.text)?;
    let last = last_numbers.entry(found["list"].to_owned()).or_default();
    if let Some(given) = found.name("number") {
        *last = given.as_str().parse().map_or(*last, |given: u32| given.max(*last));
        return None;
    }
    *last = last.saturating_add(SEQUENCE_STEP);
    Some(ConfigNode::parse(grammar, grammar.top_mode(), &format!("{} seq {last} {}", &found["list"], &found["rule"])))
}

/// Merges repeated sections for which `should_merge` is true into their first occurrence.
fn merge_sections(lines: Vec<ConfigNode>, should_merge: &dyn Fn(&ConfigNode) -> bool) -> Vec<ConfigNode> {
    let (mut merged, mut positions) = (Vec::<ConfigNode>::new(), HashMap::new());
    for node in lines {
        let is_section = !node.children.is_empty() && should_merge(&node);
        match is_section.then(|| *positions.entry(node.parsed.line()).or_insert(merged.len())) {
            Some(first) if first < merged.len() => merged[first].children.extend(node.children),
            _ => merged.push(node),
        }
    }
    for at in positions.into_values() {
        merged[at].children = self::merge_sections(std::mem::take(&mut merged[at].children), &|_| true);
    }
    merged
}

/// Keeps the order of `lines`, except that a line which defines a name (a list, a route map, a VRF) moves before the
/// first line that uses the name.
pub(super) fn definitions_first<'a>(grammar: &Grammar, lines: &[&'a ConfigNode]) -> Vec<&'a ConfigNode> {
    let defined = |node: &'a ConfigNode| {
        grammar.definitions.iter().find_map(|pattern| capture_groups(pattern, &node.parsed.text)?.get(1))
    };
    let names = lines.iter().map(|node| defined(node).map(|name| name.as_str())).collect_vec();
    let mut definers = names.iter().enumerate().filter_map(|(at, name)| Some(((*name)?, at))).into_group_map();
    if definers.is_empty() {
        return lines.to_vec();
    }
    let (mut ordered, mut is_placed) = (Vec::with_capacity(lines.len()), vec![false; lines.len()]);
    let mut stack = (0..lines.len()).rev().collect_vec();
    while let Some(at) = stack.pop() {
        let in_force = flatten(std::slice::from_ref(lines[at])).into_iter().filter(|(_, node)| !node.parsed.negated);
        let used =
            in_force.flat_map(|(_, node)| node.parsed.text.split_whitespace()).filter(|word| Some(*word) != names[at]);
        let needed = used.filter_map(|word| definers.remove(word)).flatten().collect_vec();
        if !needed.is_empty() {
            stack.extend([at].into_iter().chain(needed.into_iter().rev()));
        } else if !std::mem::replace(&mut is_placed[at], true) {
            ordered.push(lines[at]);
        }
    }
    ordered
}
