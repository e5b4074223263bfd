//! Lines that a task leaves as the device has them. They are wanted as they are shown, so one that a change wipes is
//! sent again, and an ignored entry keeps its place in a list.

use serde::{Deserialize, Serialize};

use super::likeness::may_be_one_setting;
use super::patterns::LinePattern;
use super::shown::ShownLines;
use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig, extends, flatten, to_node_statements};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct IgnoredLines {
    patterns: Vec<LinePattern>,
    /// The top-level sections that had an ignored line at the start.
    sections: Vec<Statement>,
}

impl IgnoredLines {
    pub(super) fn of(start: &DeviceConfig, patterns: &[LinePattern]) -> Self {
        let mut ignored = Self { patterns: patterns.to_vec(), sections: Vec::new() };
        if !patterns.is_empty() {
            let has_ignored = |node: &&ConfigNode| flatten(&node.children).iter().any(|(_, it)| ignored.matches(it));
            let sections: Vec<_> = start.lines.iter().filter(has_ignored).cloned().collect();
            ignored.sections = to_node_statements(&start.platform.grammar, &sections);
        }
        ignored
    }

    fn matches(&self, node: &ConfigNode) -> bool {
        // A pattern for a line inside a section may well start with a space.
        let lines = [node.raw_text.clone(), format!(" {}", node.raw_text), node.parsed.line()];
        self.patterns.iter().any(|pattern| lines.iter().any(|line| pattern.is_match(line)))
    }

    /// Replaces the ignored lines of `wanted` by those of the device.
    pub(super) fn keep_as_shown(&self, mut wanted: DeviceConfig, shown: &DeviceConfig) -> DeviceConfig {
        if !self.patterns.is_empty() {
            let start = DeviceConfig::from_shown(shown.platform, &self.sections);
            self.keep_in_section(&mut wanted.lines, &ShownLines::top(shown), &ShownLines::top(&start), 0, &[]);
        }
        wanted
    }

    fn keep_in_section(
        &self,
        wanted: &mut Vec<ConfigNode>,
        now: &ShownLines,
        start: &ShownLines,
        depth: usize,
        dropped_peers: &[String],
    ) {
        wanted.retain(|node| !self.matches(node));
        // The options of a peer go with the peer, in the address families too.
        let peer = |node: &ConfigNode| {
            now.grammar.taken_along(&format!("no {}", node.parsed.text)).filter(|_| !self.matches(node))
        };
        let is_dropped = |peer: &String| wanted.iter().all(|node| !extends(&node.parsed.text, peer));
        let dropped_peers: Vec<_> =
            now.lines.iter().filter_map(peer).filter(is_dropped).chain(dropped_peers.to_vec()).collect();
        let is_of_dropped_peer =
            |node: &ConfigNode| depth > 0 && dropped_peers.iter().any(|peer| extends(&node.parsed.text, peer));
        let is_wiped = |old: &&ConfigNode| {
            self.matches(old)
                && !now.lines.iter().any(|node| self.matches(node) && may_be_one_setting(&old.parsed, &node.parsed))
        };
        let has_numbers = wanted.iter().any(|node| node.without_number().is_some());
        let mut next = 0;
        for node in now.lines.iter().chain(start.lines.iter().filter(is_wiped)) {
            let position = wanted.iter().position(|it| node.is_equivalent_to(&it.parsed, now.mode));
            if let Some(at) = position {
                next = at + 1;
            } else if self.matches(node) && !is_of_dropped_peer(node) {
                let rule = node.without_number().filter(|_| now.mode.numbered && !has_numbers);
                wanted.insert(
                    next,
                    rule.map_or_else(|| node.clone(), |rule| ConfigNode::parse(now.grammar, now.mode, rule)),
                );
                next += 1;
            } else if now.grammar.is_permanent(depth, &node.parsed)
                && flatten(&node.children).iter().any(|(_, it)| self.matches(it))
            {
                wanted.push(node.with_children(Vec::new()));
            }
        }
        for node in wanted.iter_mut().filter(|node| !self.matches(node)) {
            self.keep_in_section(
                &mut node.children,
                &now.under(&node.parsed),
                &start.under(&node.parsed),
                depth + 1,
                &dropped_peers,
            );
        }
    }
}
