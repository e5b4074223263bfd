//! A device's configuration beside the wanted one, section by section.

use std::collections::{BTreeSet, HashMap};

use super::access_list::AclLine;
use super::edit::{Edit, EditAction, LinePath};
use super::grammar::Grammar;
use super::shown::ShownLines;
use super::tree::{ConfigNode, DeviceConfig};

/// Both configurations are in the form that the device stores, so equal lines have equal text.
#[derive(Clone, Copy)]
pub(super) struct Comparison<'a> {
    pub shown: &'a DeviceConfig,
    pub wanted: &'a DeviceConfig,
    /// The top-level lines which must go unless they are wanted, and under which only wanted lines may be.
    pub owned: &'a BTreeSet<String>,
    /// How often the device has rejected the removal of each line.
    pub rejections: &'a HashMap<LinePath, usize>,
}

pub(super) struct SectionPair<'a> {
    pub parents: Vec<&'a ConfigNode>,
    pub shown: ShownLines<'a>,
    pub wanted: ShownLines<'a>,
    /// Whether all lines of the section are owned, which is never so for the top level.
    pub is_owned: bool,
}

impl Comparison<'_> {
    pub(super) fn grammar(&self) -> &'static Grammar {
        &self.shown.platform.grammar
    }

    pub(super) fn top(&self) -> SectionPair<'_> {
        let (shown, wanted) = (ShownLines::top(self.shown), ShownLines::top(self.wanted));
        SectionPair { parents: Vec::new(), shown, wanted, is_owned: false }
    }

    /// The section that `node` opens in `outer`.
    pub(super) fn inside<'a>(&self, outer: &SectionPair<'a>, node: &'a ConfigNode) -> SectionPair<'a> {
        SectionPair {
            parents: [&outer.parents[..], &[node]].concat(),
            shown: outer.shown.under(&node.parsed),
            wanted: outer.wanted.under(&node.parsed),
            is_owned: self.owns(outer, node),
        }
    }

    pub(super) fn owns(&self, section: &SectionPair, node: &ConfigNode) -> bool {
        // A word list that has taken new values is still the same line.
        let has_owned_part = |(name, values): (&str, Vec<&str>)| {
            let lists = self.owned.iter().filter_map(|line| self.grammar().word_list(line));
            lists.filter(|list| list.0 == name).any(|(_, owned)| owned.iter().any(|value| values.contains(value)))
        };
        let is_owned_list = || self.grammar().word_list(&node.parsed.text).is_some_and(has_owned_part);
        section.is_owned
            || (section.parents.is_empty() && (self.owned.contains(&node.parsed.line()) || is_owned_list()))
    }
}

impl<'a> SectionPair<'a> {
    pub(super) fn is_extra(&self, shown: &ConfigNode) -> bool {
        self.wanted.get(&shown.parsed).is_none()
    }

    /// Whether the line is one of those that are edited together, so that the list stays in order.
    pub(super) fn is_acl_entry(&self, node: &ConfigNode) -> bool {
        self.shown.mode.numbered && AclLine::of(node).is_some()
    }

    pub(super) fn opening_line(&self) -> &'a str {
        self.parents.last().map_or("", |parent| &parent.parsed.text)
    }

    pub(super) fn edit(&self, node: &'a ConfigNode, action: EditAction<'a>) -> Edit<'a> {
        Edit { parents: self.parents.clone(), node, action }
    }
}
