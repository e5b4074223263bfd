//! Lists without sequence numbers whose order counts. A device can only append to such a list.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Deserialize;

use super::grammar::{Grammar, capture_groups};
use super::tree::ConfigNode;
use crate::device::regexp::Regexp;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OrderedList {
    /// The sections that have such a list. Without this, it is at the top level.
    section: Option<Regexp>,
    /// Matches an entry. The first group is the list's name.
    line: Regexp,
    /// An entry that has a fixed place.
    #[serde(default)]
    except: Regexp,
}

impl Grammar {
    /// The name of the ordered list that the line is an entry of.
    pub(super) fn ordered_list<'a>(&self, section: &str, node: &'a ConfigNode) -> Option<&'a str> {
        let is_here = |list: &&OrderedList| list.section.as_ref().map_or(section.is_empty(), |it| it.is_match(section));
        let text = &node.parsed.text;
        let mut lists =
            self.ordered.iter().filter(is_here).filter(|list| !node.parsed.negated && !list.except.is_match(text));
        lists.find_map(|list| Some(capture_groups(&list.line, text)?.get(1)?.as_str()))
    }

    /// The entries of each ordered list among the top-level `lines`.
    pub(super) fn ordered_lists<'a>(&self, lines: &'a [ConfigNode]) -> HashMap<&'a str, Vec<String>> {
        lines.iter().filter_map(|node| Some((self.ordered_list("", node)?, node.parsed.line()))).into_group_map()
    }

    /// The `shown` entries that must be removed and appended again, each with its index in `wanted`.
    pub(super) fn misplaced_lines<'a>(
        &self,
        section: &str,
        shown: &[&'a ConfigNode],
        wanted: &[&ConfigNode],
    ) -> Vec<(usize, &'a ConfigNode)> {
        let lists = shown.iter().filter_map(|node| Some((self.ordered_list(section, node)?, *node))).into_group_map();
        // For each list, the shown entries after the last one that stays in its place.
        let mut later: HashMap<_, _> = lists.iter().map(|(name, entries)| (*name, entries.iter())).collect();
        let misplaced = |(at, node): (usize, &&ConfigNode)| {
            let name = self.ordered_list(section, node)?;
            let is_same = |old: &&ConfigNode| old.parsed == node.parsed;
            let stays = later.get_mut(name)?.any(is_same);
            Some((at, lists.get(name)?.iter().copied().find(|old| !stays && is_same(old))?))
        };
        if lists.is_empty() { Vec::new() } else { wanted.iter().enumerate().filter_map(misplaced).collect() }
    }
}
