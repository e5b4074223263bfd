//! The lines of a section while they are edited, indexed so that no edit has to scan all of them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::grammar::ParsedLine;
use super::mode::ConfigMode;
use super::passwords::stored_prefixes;
use super::tree::{ConfigNode, first_word};
use crate::device::regexp::Regexp;

/// The sort key of a line within its section. A line that is inserted next to another joins that line's group, so no
/// other line has to move.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LinePosition {
    group: usize,
    /// The line's sequence number, in a section that has them.
    number: Option<u32>,
    /// The line's index in [`IndexedLines::slots`].
    slot: usize,
}

/// An editable view of a section's lines. It borrows the unchanged lines, and indexes a subsection only when that
/// subsection is entered.
#[derive(Default)]
pub(super) struct IndexedLines<'a> {
    is_numbered: bool,
    slots: Vec<Option<LineSlot<'a>>>,
    /// An index of the lines by their text, and also by their text without a sequence number.
    names: BTreeSet<(Cow<'a, str>, LinePosition)>,
    /// Built when the first new line needs a position.
    insertion_index: Option<InsertionIndex>,
    /// A cache of the matching lines for each pattern that has been searched for.
    searches: RefCell<Vec<(LineSearch, BTreeSet<LinePosition>)>>,
}

/// One line of [`IndexedLines`].
struct LineSlot<'a> {
    position: LinePosition,
    node: Cow<'a, ConfigNode>,
    /// The edited children, once the section has been entered. They replace the node's own children.
    edited_children: Option<Box<IndexedLines<'a>>>,
    /// The current change creates this section, so the lines that the device puts in it by default are not known.
    is_new: bool,
}

/// A pattern to search for, either in the raw text of lines or in their normalized text.
#[derive(Clone, Copy)]
pub(super) struct LineSearch {
    pub pattern: &'static Regexp,
    pub in_raw_text: bool,
}

impl LineSearch {
    fn matches(self, node: &ConfigNode) -> bool {
        if self.in_raw_text {
            self.pattern.is_match(&node.raw_text)
        } else {
            self.pattern.is_match(&node.parsed.line())
        }
    }
}

impl<'a> IndexedLines<'a> {
    pub(super) fn of(lines: &'a [ConfigNode], is_numbered: bool) -> Self {
        let slot = |(at, node): (usize, &'a ConfigNode)| {
            let position = LinePosition { group: at, number: sequence_number(&node.parsed, is_numbered), slot: at };
            Some(LineSlot { position, node: Cow::Borrowed(node), edited_children: None, is_new: false })
        };
        let slots = lines.iter().enumerate().map(slot).collect_vec();
        let names = slots.iter().flatten().flat_map(|slot| slot.names(is_numbered)).collect();
        Self { is_numbered, slots, names, ..Self::default() }
    }

    pub(super) fn finish(self) -> Vec<ConfigNode> {
        let node = |slot: LineSlot| match slot.edited_children {
            Some(inner) => slot.node.with_children(inner.finish()),
            None => slot.node.into_owned(),
        };
        self.slots.into_iter().flatten().sorted_by_key(|slot| slot.position).map(node).collect()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (LinePosition, &ConfigNode)> {
        self.slots.iter().flatten().map(|slot| (slot.position, &*slot.node))
    }

    /// Finds the lines whose text is `name` and, if `with_longer`, also those that continue with more words. The lines
    /// come in no particular order, and a line may come twice.
    pub(super) fn with_text<'s>(
        &'s self,
        name: Cow<'s, str>,
        with_longer: bool,
    ) -> impl Iterator<Item = (LinePosition, &'s ConfigNode)> {
        let names: &'s BTreeSet<(Cow<'s, str>, LinePosition)> = &self.names;
        let from = names.range((name.clone(), LinePosition::default())..);
        let fits = move |rest: &str| rest.bytes().next().is_none_or(|next| with_longer && next <= b' ');
        from.take_while(move |(text, _)| text.strip_prefix(&*name).is_some_and(fits))
            .filter_map(move |(_, position)| Some((*position, &*self.slots[position.slot].as_ref()?.node)))
    }

    /// Returns a superset of the lines that are equivalent to `parsed`.
    pub(super) fn possible_equivalents<'s>(
        &'s self,
        parsed: &'s ParsedLine,
    ) -> impl Iterator<Item = (LinePosition, &'s ConfigNode)> {
        let stored = stored_prefixes(&parsed.text).flat_map(move |start| self.with_text(start.into(), true));
        self.with_text(parsed.text.as_str().into(), false).chain(stored)
    }

    pub(super) fn equivalents<'s>(
        &'s self,
        parsed: &'s ParsedLine,
        mode: &'s ConfigMode,
    ) -> impl Iterator<Item = &'s ConfigNode> {
        let lines = self.possible_equivalents(parsed).map(|(_, node)| node);
        lines.filter(|node| node.parsed.negated == parsed.negated && node.is_equivalent_to(parsed, mode))
    }

    /// Whether the current change has entered this line.
    pub(super) fn has_entered(&self, parsed: &ParsedLine) -> bool {
        self.positions_of(parsed)
            .iter()
            .filter_map(|position| self.slots[position.slot].as_ref())
            .any(|slot| slot.is_new)
    }

    /// Finds the first line that starts with `words` and satisfies `wanted`.
    pub(super) fn find_first<'s>(
        &'s self,
        words: &'s str,
        wanted: impl Fn(&ConfigNode) -> bool,
    ) -> Option<(LinePosition, &'s ConfigNode)> {
        self.with_text(words.into(), true).filter(|(_, node)| wanted(node)).min_by_key(|(position, _)| *position)
    }

    pub(super) fn positions_of(&self, parsed: &ParsedLine) -> Vec<LinePosition> {
        let named = self.with_text(parsed.text.as_str().into(), false);
        named.filter(|(_, node)| node.parsed == *parsed).map(|(position, _)| position).collect()
    }

    pub(super) fn search(&self, search: LineSearch) -> Option<LinePosition> {
        let mut searches = self.searches.borrow_mut();
        let is_same = |cached: &LineSearch| {
            std::ptr::eq(cached.pattern, search.pattern) && cached.in_raw_text == search.in_raw_text
        };
        let at = searches.iter().position(|(cached, _)| is_same(cached)).unwrap_or_else(|| {
            let found = self.all().filter(|(_, node)| search.matches(node)).map(|(position, _)| position).collect();
            searches.push((search, found));
            searches.len() - 1
        });
        searches[at].1.first().copied()
    }

    /// Returns the children of the line at `position`, and whether the current change creates that section.
    pub(super) fn open(&mut self, position: LinePosition, is_numbered: bool) -> Option<(&mut Self, bool)> {
        let slot = self.slots[position.slot].as_mut()?;
        let lines: &'a [ConfigNode] = match slot.node {
            Cow::Borrowed(node) => &node.children,
            Cow::Owned(_) => &[],
        };
        let inner = slot.edited_children.get_or_insert_with(|| Box::new(Self::of(lines, is_numbered)));
        Some((&mut **inner, slot.is_new))
    }

    /// Removes the children of the line at `position`. With `mark_new`, the section then counts as newly created.
    pub(super) fn clear_children(&mut self, position: LinePosition, is_numbered: bool, mark_new: bool) {
        if let Some(slot) = &mut self.slots[position.slot] {
            slot.edited_children = Some(Box::new(Self::of(&[], is_numbered)));
            slot.is_new |= mark_new;
        }
    }

    pub(super) fn remove(&mut self, position: LinePosition) {
        let Some(slot) = self.slots[position.slot].take() else { return };
        for name in slot.names(self.is_numbered) {
            self.names.remove(&name);
        }
        if let Some(order) = &mut self.insertion_index {
            order.remove(position, &slot.node.parsed);
        }
        for (_, found) in self.searches.get_mut() {
            found.remove(&position);
        }
    }

    /// Inserts a line that has no children. It takes the position `freed`, of a line that it replaces, or else goes
    /// where the device would put it.
    pub(super) fn insert(&mut self, node: ConfigNode, freed: Option<LinePosition>) {
        let position = freed.unwrap_or_else(|| self.new_position(&node.parsed));
        if let Some(order) = &mut self.insertion_index {
            order.insert(position, &node.parsed);
        }
        for (_, found) in self.searches.get_mut().iter_mut().filter(|(search, _)| search.matches(&node)) {
            found.insert(position);
        }
        let slot = LineSlot { position, node: Cow::Owned(node), edited_children: None, is_new: true };
        self.names.extend(slot.names(self.is_numbered));
        self.slots[position.slot] = Some(slot);
    }

    fn new_position(&mut self, parsed: &ParsedLine) -> LinePosition {
        let order = self.insertion_index.take().unwrap_or_else(|| InsertionIndex::of(self));
        let (slot, number) = (self.slots.len(), sequence_number(parsed, self.is_numbered));
        let group = order.neighbour(parsed, number).map_or(slot, |neighbour| neighbour.group);
        self.insertion_index = Some(order);
        self.slots.push(None);
        LinePosition { group, number, slot }
    }
}

impl<'a> LineSlot<'a> {
    fn names(&self, is_numbered: bool) -> impl Iterator<Item = (Cow<'a, str>, LinePosition)> + use<'a> {
        let text: Cow<'a, str> = match &self.node {
            Cow::Borrowed(node) => Cow::Borrowed(&node.parsed.text),
            Cow::Owned(node) => Cow::Owned(node.parsed.text.clone()),
        };
        let unnumbered = self.node.without_number().filter(|_| is_numbered).map(str::to_owned);
        let unsequenced = self.node.split_at_seq().map(|(list, rule)| [list, rule].join(" "));
        let position = self.position;
        [Some(text), unnumbered.map(Cow::Owned), unsequenced.map(Cow::Owned)]
            .into_iter()
            .flatten()
            .map(move |name| (name, position))
    }
}

fn sequence_number(parsed: &ParsedLine, is_numbered: bool) -> Option<u32> {
    is_numbered.then(|| first_word(&parsed.text).parse().ok()).flatten()
}

/// The first word, except that the entries of an access list are all of one kind.
fn kind_of(parsed: &ParsedLine) -> &str {
    Some(first_word(&parsed.text)).filter(|word| *word != "deny").unwrap_or("permit")
}

/// An index that decides where a new line goes.
enum InsertionIndex {
    /// A new line goes before the first line with a higher sequence number. IOS shows some lists out of numerical
    /// order, and then `is_ascending` is false.
    ByNumber { lines: BTreeSet<(u32, LinePosition)>, is_ascending: bool },
    /// A new line goes after the last line with the same first word.
    ByFirstWord(HashMap<String, BTreeSet<LinePosition>>),
}

impl InsertionIndex {
    fn of(draft: &IndexedLines) -> Self {
        if draft.is_numbered {
            let lines: BTreeSet<_> =
                draft.all().filter_map(|(position, _)| Some((position.number?, position))).collect();
            return Self::ByNumber { is_ascending: lines.iter().map(|(_, position)| position).is_sorted(), lines };
        }
        let kinds = draft.all().map(|(position, node)| (kind_of(&node.parsed), position)).into_group_map();
        Self::ByFirstWord(
            kinds.into_iter().map(|(kind, positions)| (kind.to_owned(), BTreeSet::from_iter(positions))).collect(),
        )
    }

    fn neighbour(&self, parsed: &ParsedLine, number: Option<u32>) -> Option<LinePosition> {
        match self {
            Self::ByNumber { lines, is_ascending } => {
                let mut higher =
                    lines.range((number?.checked_add(1)?, LinePosition::default())..).map(|(_, position)| *position);
                if *is_ascending { higher.next() } else { higher.min() }
            }
            Self::ByFirstWord(kinds) => kinds.get(kind_of(parsed))?.last().copied(),
        }
    }

    fn insert(&mut self, position: LinePosition, parsed: &ParsedLine) {
        match self {
            Self::ByNumber { lines, .. } => lines.extend(position.number.map(|number| (number, position))),
            Self::ByFirstWord(kinds) => {
                kinds.entry(kind_of(parsed).to_owned()).or_default().extend([position]);
            }
        }
    }

    fn remove(&mut self, position: LinePosition, parsed: &ParsedLine) {
        match self {
            Self::ByNumber { lines, .. } => position.number.map(|number| lines.remove(&(number, position))),
            Self::ByFirstWord(kinds) => kinds.get_mut(kind_of(parsed)).map(|positions| positions.remove(&position)),
        };
    }
}
