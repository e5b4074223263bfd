//! Tells the effects of a push from what others have changed at the same time.

use std::collections::HashSet;

use itertools::Itertools;

use super::likeness::{common_word_count, may_be_one_setting, word_set};
use super::mode::ConfigLineKind;
use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig};

impl DeviceConfig {
    /// This configuration, with the top-level lines and sections that `sent` cannot have changed as they are in `other`.
    /// On most platforms a command may change any line, so all differences are put down to `sent`.
    pub(crate) fn with_untouched_from(&self, other: &Self, sent: &[Statement]) -> Self {
        let grammar = &self.platform.grammar;
        if !grammar.has_independent_sections {
            return self.clone();
        }
        let parse =
            |statement: &Statement| (statement.depth, grammar.parse_line(grammar.top_mode(), &statement.command.line));
        let sent = sent.iter().map(parse).map(|(depth, line)| (depth, word_set(&line.text), line)).collect_vec();
        let is_touched = |node: &ConfigNode| {
            let (text, words) = (&node.parsed.text, word_set(&node.parsed.text));
            let is_section = matches!(node.parsed.kind, ConfigLineKind::Section(_));
            // A command may also name a section from outside, as `passive-interface eth0` does.
            let name = text.strip_prefix("interface ").or(text.strip_prefix("vrf ")).map(str::to_ascii_lowercase);
            sent.iter().any(|(depth, sent_words, line)| {
                let is_alike = if is_section {
                    (sent_words.is_subset(&words)
                        || common_word_count(text, &line.text) > 1 && !text.starts_with("router "))
                        && words.contains("vrf") == sent_words.contains("vrf")
                } else {
                    sent_words.is_subset(&words)
                        || may_be_one_setting(&node.parsed, line)
                        || common_word_count(text, &line.text) > 2
                };
                (*depth == 0 && is_alike)
                    || *sent_words == words
                    || name.as_ref().is_some_and(|name| sent_words.contains(name))
            })
        };
        let differing = self.differing_sections(other);
        let all = self.lines.iter().chain(&other.lines);
        let theirs = all.filter(|node| differing.contains(&node.parsed.line()) && !is_touched(node));
        let theirs: HashSet<_> = theirs.map(|node| &node.parsed).collect();
        if theirs.is_empty() {
            return self.clone();
        }
        let ours = self.lines.iter().filter(|node| !theirs.contains(&node.parsed));
        self.with_lines(ours.chain(other.lines.iter().filter(|node| theirs.contains(&node.parsed))).cloned().collect())
    }
}
