//! Reshapes an intended configuration into the form in which a device would store it, so that the two can be compared.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use serde::Deserialize;
use similar::{Algorithm, DiffOp};

use super::edit::LinePath;
use super::grammar::{Grammar, capture_groups};
use super::indexed_lines::IndexedLines;
use super::mode::ConfigLineKind;
use super::shown::ShownLines;
use super::tree::{ConfigNode, DeviceConfig, extends, flatten};
use crate::device::regexp::Regexp;

/// The gap that a device leaves between the sequence numbers of a prefix list.
const SEQUENCE_STEP: u32 = 5;

/// For a wanted line, the lines that the device was seen to make of it.
pub(super) type Spellings = HashMap<LinePath, Vec<ConfigNode>>;

/// The address family in which a device shows the lines that were typed directly under a router.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DefaultFamily {
    router: Regexp,
    section: String,
    /// A line that the device adds to the family for the peer in the first group.
    #[serde(default)]
    activation: Regexp,
}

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

    /// The form in which configurations are compared: each section once, and no line that changes by itself.
    pub(super) fn comparable(&self) -> Self {
        let mut config = self.with_acl_sections();
        config.lines.retain(|node| !self.platform.grammar.volatile.is_match(&node.parsed.text));
        config.lines = merge_sections(config.lines);
        config
    }

    /// Moves the wanted lines that this device shows in a router's default address family there.
    pub(super) fn with_default_families(&self, mut wanted: Vec<ConfigNode>) -> Vec<ConfigNode> {
        let (grammar, top) = (&self.platform.grammar, ShownLines::top(self));
        let Some(default) = &grammar.default_family else { return wanted };
        for router in wanted.iter_mut().filter(|node| default.router.is_match(&node.parsed.line())) {
            let shown = top.under(&router.parsed);
            let mut family = ConfigNode::parse(grammar, shown.mode, &default.section);
            let inside = shown.under(&family.parsed);
            let shown_inside = |node: &ConfigNode| {
                let is_outside = shown.get(&node.parsed).is_some();
                inside.get(&inside.read(&node.raw_text)[0]).filter(|_| !is_outside)
            };
            if router.children.iter().all(|node| node.parsed != family.parsed) {
                let is_for_wanted_peer = |node: &&ConfigNode| {
                    let peer = capture_groups(&default.activation, &node.raw_text).and_then(|found| found.get(1));
                    peer.is_some_and(|peer| router.children.iter().any(|it| extends(&it.raw_text, peer.as_str())))
                };
                family.children.extend(inside.lines.iter().filter(is_for_wanted_peer).cloned());
            }
            router
                .children
                .retain(|node| shown_inside(node).map(|moved| family.children.push(moved.clone())).is_none());
            if !family.children.is_empty() {
                family.children = family.children.into_iter().unique_by(|node| node.parsed.clone()).collect();
                router.children.push(family);
            }
        }
        wanted
    }
}

/// Gives the entries of owned lists, such as prefix lists, the `seq` numbers that they lack.
pub(super) fn with_sequence_numbers(
    mut wanted: Vec<ConfigNode>,
    shown: &DeviceConfig,
    owned: &BTreeSet<String>,
) -> Vec<ConfigNode> {
    let grammar = &shown.platform.grammar;
    let lists = |lines: &[ConfigNode]| {
        let entry = |(at, node): (usize, &ConfigNode)| {
            let found =
                capture_groups(grammar.sequenced.as_ref()?, &node.parsed.text).filter(|_| !node.parsed.negated)?;
            let number = found.name("number").and_then(|number| number.as_str().parse::<u32>().ok());
            Some((found["list"].to_owned(), (at, number, found["rule"].to_owned())))
        };
        lines.iter().enumerate().filter_map(entry).into_group_map()
    };
    let shown_lists = LazyCell::new(|| lists(&shown.lines));
    for (list, entries) in lists(&wanted) {
        let is_open = |at: usize, number: Option<u32>| number.is_none() && owned.contains(&wanted[at].parsed.text);
        let open = entries.iter().map(|(at, number, _)| is_open(*at, *number)).collect_vec();
        if !open.contains(&true) {
            continue;
        }
        let old = shown_lists.get(&list).into_iter().flatten();
        let old = old.filter_map(|(_, number, rule)| Some(((*number)?, rule.as_str()))).sorted().collect_vec();
        let rules = entries.iter().map(|(_, _, rule)| rule.as_str()).collect_vec();
        let counted = || {
            let next = |last: &mut u32, (_, given, _): &(_, Option<u32>, _)| {
                *last = given.map_or(last.saturating_add(SEQUENCE_STEP), |given| given.max(*last));
                Some(*last)
            };
            entries.iter().scan(0, next).collect()
        };
        let numbers = (!open.contains(&false)).then(|| numbers_in_gaps(&old, &rules)).flatten().unwrap_or_else(counted);
        for (((at, _, rule), number), _) in entries.iter().zip(numbers).zip(open).filter(|(_, is_open)| *is_open) {
            wanted[*at] = ConfigNode::parse(grammar, grammar.top_mode(), &format!("{list} seq {number} {rule}"));
        }
    }
    wanted
}

/// Numbers for `rules` with which the `old` entries that stay are not touched, and no old number is used again.
/// Returns `None` if there is no room.
fn numbers_in_gaps(old: &[(u32, &str)], rules: &[&str]) -> Option<Vec<u32>> {
    let mut kept = vec![None; rules.len()];
    for run in similar::capture_diff_slices(Algorithm::Myers, &old.iter().map(|(_, rule)| *rule).collect_vec(), rules) {
        if let DiffOp::Equal { old_index, new_index, len } = run {
            (0..len).for_each(|at| kept[new_index + at] = Some(old[old_index + at].0));
        }
    }
    let (used, mut numbers) = (old.iter().map(|(number, _)| *number).collect::<HashSet<_>>(), Vec::<u32>::new());
    for run in kept.split_inclusive(Option::is_some) {
        let (bound, count) = (run[run.len() - 1], run.iter().filter(|number| number.is_none()).count());
        let mut last = numbers.last().copied().unwrap_or_default();
        let room = bound.unwrap_or(u32::MAX).checked_sub(last)?;
        let step = (room / u32::try_from(count + 1).ok()?).clamp(1, SEQUENCE_STEP);
        for _ in 0..count {
            last = (last.checked_add(step)?..bound.unwrap_or(u32::MAX)).find(|number| !used.contains(number))?;
            numbers.push(last);
        }
        numbers.extend(bound);
    }
    Some(numbers)
}

/// Replaces each wanted line that the device shows in another form, such as a password that it has hashed, by that form.
pub(super) fn in_shown_words(wanted: Vec<ConfigNode>, shown: &DeviceConfig, spellings: &Spellings) -> Vec<ConfigNode> {
    fn reword(
        wanted: Vec<ConfigNode>,
        shown: &ShownLines,
        spellings: &Spellings,
        path: &mut LinePath,
    ) -> Vec<ConfigNode> {
        let index = LazyCell::new(|| IndexedLines::of(shown.lines, shown.mode.numbered));
        let mut reworded = Vec::with_capacity(wanted.len());
        for mut node in wanted {
            let children = std::mem::take(&mut node.children);
            let mut forms = Vec::new();
            if shown.get(&node.parsed).is_none() {
                forms = spellings.get(&[&path[..], &[node.parsed.line()]].concat()).cloned().unwrap_or_default();
                if forms.is_empty() && !shown.mode.numbered && !shown.lines.is_empty() && node.banner.is_none() {
                    forms.extend(
                        index.equivalents(&node.parsed, shown.mode).take(1).map(|it| it.with_children(Vec::new())),
                    );
                }
            }
            let mut last = forms.pop().unwrap_or(node);
            if !children.is_empty() {
                path.push(last.parsed.line());
                last.children = reword(children, &shown.under(&last.parsed), spellings, path);
                path.pop();
            }
            reworded.extend(forms.into_iter().chain([last]));
        }
        reworded
    }
    reword(wanted, &ShownLines::top(shown), spellings, &mut Vec::new())
}

/// Leaves out each line that is followed by its opposite, unless the device shows both.
pub(super) fn without_reversed(lines: &mut Vec<ConfigNode>, shown: &ShownLines) {
    if lines.iter().any(|node| node.parsed.negated) {
        let last: HashMap<_, _> = lines.iter().map(|node| (node.parsed.text.clone(), node.parsed.clone())).collect();
        lines.retain(|node| {
            let last = &last[&node.parsed.text];
            last.negated == node.parsed.negated || (shown.get(last).is_some() && shown.get(&node.parsed).is_some())
        });
    }
    for node in lines.iter_mut().filter(|node| !node.children.is_empty()) {
        without_reversed(&mut node.children, &shown.under(&node.parsed));
    }
}

/// Merges each repeated section into its first occurrence, at every depth.
fn merge_sections(lines: Vec<ConfigNode>) -> Vec<ConfigNode> {
    let is_section =
        |node: &&ConfigNode| !node.children.is_empty() || matches!(node.parsed.kind, ConfigLineKind::Section(_));
    let mut positions: HashMap<_, _> =
        lines.iter().filter(is_section).map(|node| (node.parsed.clone(), None)).collect();
    if positions.is_empty() {
        return lines;
    }
    let mut merged = Vec::<ConfigNode>::with_capacity(lines.len());
    for node in lines {
        match positions.get_mut(&node.parsed).map(|position| *position.get_or_insert(merged.len())) {
            Some(first) if first < merged.len() => {
                // A later value overrides an earlier one, as when a port differs from the range that it is in.
                let is_overridden = |old: &ConfigNode| {
                    old.parsed.kind.is_setting() && node.children.iter().any(|new| new.parsed.key() == old.parsed.key())
                };
                merged[first].children.retain(|old| !is_overridden(old));
                merged[first].children.extend(node.children);
            }
            _ => merged.push(node),
        }
    }
    for node in &mut merged {
        node.children = merge_sections(std::mem::take(&mut node.children));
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
