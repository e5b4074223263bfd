//! The lines that a device shows in one section, which decide how a typed line is read.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::grammar::{Grammar, ParsedLine};
use super::mode::ConfigMode;
use super::tree::{ConfigNode, DeviceConfig};

pub(super) struct ShownLines<'a> {
    pub grammar: &'static Grammar,
    pub mode: &'static ConfigMode,
    pub lines: &'a [ConfigNode],
    index: OnceCell<HashMap<(&'a str, bool), &'a ConfigNode>>,
}

impl<'a> ShownLines<'a> {
    pub(super) fn top(config: &'a DeviceConfig) -> Self {
        let grammar = &config.platform.grammar;
        Self { grammar, mode: grammar.top_mode(), lines: &config.lines, index: OnceCell::new() }
    }

    pub(super) fn at(config: &'a DeviceConfig, parents: &[&ConfigNode]) -> Self {
        parents.iter().fold(Self::top(config), |lines, parent| lines.under(&parent.parsed))
    }

    /// The lines under `section`. There are none if the device does not show it.
    pub(super) fn under(&self, section: &ParsedLine) -> Self {
        let lines = self.get(section).filter(|_| !section.negated).map_or(&[][..], |node| &node.children);
        Self { grammar: self.grammar, mode: self.grammar.child_mode(section), lines, index: OnceCell::new() }
    }

    pub(super) fn get(&self, parsed: &ParsedLine) -> Option<&'a ConfigNode> {
        self.lookup(&parsed.text, parsed.negated)
    }

    /// Finds the line or its opposite.
    pub(super) fn find(&self, parsed: &ParsedLine) -> Option<&'a ConfigNode> {
        self.get(parsed).or_else(|| self.lookup(&parsed.text, !parsed.negated))
    }

    fn lookup(&self, text: &str, negated: bool) -> Option<&'a ConfigNode> {
        let entry = |node: &'a ConfigNode| ((node.parsed.text.as_str(), node.parsed.negated), node);
        let index: &HashMap<_, &'a ConfigNode> =
            self.index.get_or_init(|| self.lines.iter().rev().map(entry).collect());
        index.get(&(text, negated)).copied()
    }

    /// The lines that a typed line stands for. A line that the device shows is no abbreviation of another.
    pub(super) fn read(&self, line: &str) -> Vec<ParsedLine> {
        self.grammar.parse_typed(self.mode, line, |literal| self.find(literal).is_some())
    }
}
