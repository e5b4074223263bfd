//! The lines of a section while they are edited, kept so that no edit has to go through all of them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::grammar::Meaning;
use super::tree::{Node, first_word};
use crate::device::regexp::Regexp;

/// Where a line stands. A line that is put next to another joins its group, so no other has to move.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    group: usize,
    /// Its sequence number, in a section that has them.
    number: Option<u32>,
    slot: usize,
}

/// It borrows the lines that stay, and looks into a section only when that is entered.
#[derive(Default)]
pub(super) struct Draft<'a> {
    is_numbered: bool,
    slots: Vec<Option<Slot<'a>>>,
    /// Each line by its text, and by its text without a sequence number.
    names: BTreeSet<(Cow<'a, str>, Place)>,
    /// Made when the first line needs a place.
    order: Option<Order>,
    /// The lines that match, for each pattern that was asked about.
    searches: RefCell<Vec<(Search, BTreeSet<Place>)>>,
}

struct Slot<'a> {
    place: Place,
    node: Cow<'a, Node>,
    /// Stands for the node's children.
    inner: Option<Box<Draft<'a>>>,
    /// The change in hand makes this section, and what a new section starts with is not known.
    is_new: bool,
}

/// A pattern for lines as they are shown, or else as they are meant.
#[derive(Clone, Copy)]
pub(super) struct Search {
    pub pattern: &'static Regexp,
    pub as_shown: bool,
}

impl Search {
    fn finds(self, node: &Node) -> bool {
        if self.as_shown { self.pattern.is_match(&node.shown) } else { self.pattern.is_match(&node.meaning.line()) }
    }
}

impl<'a> Draft<'a> {
    pub fn of(lines: &'a [Node], is_numbered: bool) -> Self {
        let slot = |(at, node): (usize, &'a Node)| {
            let place = Place { group: at, number: number(&node.meaning, is_numbered), slot: at };
            Some(Slot { place, node: Cow::Borrowed(node), inner: None, is_new: false })
        };
        let slots = lines.iter().enumerate().map(slot).collect_vec();
        let names = slots.iter().flatten().flat_map(|slot| slot.names(is_numbered)).collect();
        Self { is_numbered, slots, names, ..Self::default() }
    }

    pub fn finish(self) -> Vec<Node> {
        let node = |slot: Slot| match slot.inner {
            Some(inner) => slot.node.over(inner.finish()),
            None => slot.node.into_owned(),
        };
        self.slots.into_iter().flatten().sorted_by_key(|slot| slot.place).map(node).collect()
    }

    pub fn all(&self) -> impl Iterator<Item = (Place, &Node)> {
        self.slots.iter().flatten().map(|slot| (slot.place, &*slot.node))
    }

    /// The lines of that name, and `with_longer` those with more words too. They come in no order, and may come twice.
    pub fn named<'s>(&'s self, name: Cow<'s, str>, with_longer: bool) -> impl Iterator<Item = (Place, &'s Node)> {
        let names: &'s BTreeSet<(Cow<'s, str>, Place)> = &self.names;
        let from = names.range((name.clone(), Place::default())..);
        let fits = move |rest: &str| rest.bytes().next().is_none_or(|next| with_longer && next <= b' ');
        from.take_while(move |(text, _)| text.strip_prefix(&*name).is_some_and(fits))
            .filter_map(move |(_, place)| Some((*place, &*self.slots[place.slot].as_ref()?.node)))
    }

    /// The first of the lines that start with these words and are `wanted`.
    pub fn first<'s>(&'s self, words: &'s str, wanted: impl Fn(&Node) -> bool) -> Option<(Place, &'s Node)> {
        self.named(words.into(), true).filter(|(_, node)| wanted(node)).min_by_key(|(place, _)| *place)
    }

    pub fn places_of(&self, meaning: &Meaning) -> Vec<Place> {
        let named = self.named(meaning.text.as_str().into(), false);
        named.filter(|(_, node)| node.meaning == *meaning).map(|(place, _)| place).collect()
    }

    pub fn search(&self, search: Search) -> Option<Place> {
        let mut searches = self.searches.borrow_mut();
        let is_it = |it: &Search| std::ptr::eq(it.pattern, search.pattern) && it.as_shown == search.as_shown;
        let at = searches.iter().position(|(it, _)| is_it(it)).unwrap_or_else(|| {
            let found = self.all().filter(|(_, node)| search.finds(node)).map(|(place, _)| place).collect();
            searches.push((search, found));
            searches.len() - 1
        });
        searches[at].1.first().copied()
    }

    /// The lines under that one, and whether it is new.
    pub fn open(&mut self, place: Place, is_numbered: bool) -> Option<(&mut Self, bool)> {
        let slot = self.slots[place.slot].as_mut()?;
        let lines: &'a [Node] = match slot.node {
            Cow::Borrowed(node) => &node.children,
            Cow::Owned(_) => &[],
        };
        let inner = slot.inner.get_or_insert_with(|| Box::new(Self::of(lines, is_numbered)));
        Some((&mut **inner, slot.is_new))
    }

    /// Removes the lines under that one. With `renew` it counts as new.
    pub fn empty(&mut self, place: Place, is_numbered: bool, renew: bool) {
        if let Some(slot) = &mut self.slots[place.slot] {
            slot.inner = Some(Box::new(Self::of(&[], is_numbered)));
            slot.is_new |= renew;
        }
    }

    pub fn remove(&mut self, place: Place) {
        let Some(slot) = self.slots[place.slot].take() else { return };
        for name in slot.names(self.is_numbered) {
            self.names.remove(&name);
        }
        if let Some(order) = &mut self.order {
            order.remove(place, &slot.node.meaning);
        }
        for (_, found) in self.searches.get_mut() {
            found.remove(&place);
        }
    }

    /// Puts a line with none under it in the place of one that was removed, or else where the device would.
    pub fn insert(&mut self, node: Node, freed: Option<Place>) {
        let place = freed.unwrap_or_else(|| self.new_place(&node.meaning));
        if let Some(order) = &mut self.order {
            order.insert(place, &node.meaning);
        }
        for (_, found) in self.searches.get_mut().iter_mut().filter(|(search, _)| search.finds(&node)) {
            found.insert(place);
        }
        let slot = Slot { place, node: Cow::Owned(node), inner: None, is_new: true };
        self.names.extend(slot.names(self.is_numbered));
        self.slots[place.slot] = Some(slot);
    }

    fn new_place(&mut self, meaning: &Meaning) -> Place {
        let order = self.order.take().unwrap_or_else(|| Order::of(self));
        let (slot, number) = (self.slots.len(), number(meaning, self.is_numbered));
        let group = order.neighbour(meaning, number).map_or(slot, |it| it.group);
        self.order = Some(order);
        self.slots.push(None);
        Place { group, number, slot }
    }
}

impl<'a> Slot<'a> {
    fn names(&self, is_numbered: bool) -> impl Iterator<Item = (Cow<'a, str>, Place)> + use<'a> {
        let text: Cow<'a, str> = match &self.node {
            Cow::Borrowed(node) => Cow::Borrowed(&node.meaning.text),
            Cow::Owned(node) => Cow::Owned(node.meaning.text.clone()),
        };
        let unnumbered = self.node.unnumbered().filter(|_| is_numbered).map(str::to_owned);
        let unsequenced = self.node.unsequenced().map(|(list, rule)| [list, rule].join(" "));
        let place = self.place;
        [Some(text), unnumbered.map(Cow::Owned), unsequenced.map(Cow::Owned)]
            .into_iter()
            .flatten()
            .map(move |name| (name, place))
    }
}

fn number(meaning: &Meaning, is_numbered: bool) -> Option<u32> {
    is_numbered.then(|| first_word(&meaning.text).parse().ok()).flatten()
}

/// What decides where a new line goes.
enum Order {
    /// Before the first line with a higher number. IOS shows some lists in another order than that of their numbers.
    Numbers { lines: BTreeSet<(u32, Place)>, ascend: bool },
    /// After the last line with the same first word.
    Kinds(HashMap<String, BTreeSet<Place>>),
}

impl Order {
    fn of(draft: &Draft) -> Self {
        if draft.is_numbered {
            let lines: BTreeSet<_> = draft.all().filter_map(|(place, _)| Some((place.number?, place))).collect();
            return Self::Numbers { ascend: lines.iter().map(|(_, place)| place).is_sorted(), lines };
        }
        let kinds = draft.all().map(|(place, node)| (first_word(&node.meaning.text), place)).into_group_map();
        Self::Kinds(kinds.into_iter().map(|(kind, places)| (kind.to_owned(), BTreeSet::from_iter(places))).collect())
    }

    fn neighbour(&self, meaning: &Meaning, number: Option<u32>) -> Option<Place> {
        match self {
            Self::Numbers { lines, ascend } => {
                let mut higher = lines.range((number?.checked_add(1)?, Place::default())..).map(|(_, place)| *place);
                if *ascend { higher.next() } else { higher.min() }
            }
            Self::Kinds(kinds) => kinds.get(first_word(&meaning.text))?.last().copied(),
        }
    }

    fn insert(&mut self, place: Place, meaning: &Meaning) {
        match self {
            Self::Numbers { lines, .. } => lines.extend(place.number.map(|number| (number, place))),
            Self::Kinds(kinds) => kinds.entry(first_word(&meaning.text).to_owned()).or_default().extend([place]),
        }
    }

    fn remove(&mut self, place: Place, meaning: &Meaning) {
        match self {
            Self::Numbers { lines, .. } => place.number.map(|number| lines.remove(&(number, place))),
            Self::Kinds(kinds) => kinds.get_mut(first_word(&meaning.text)).map(|places| places.remove(&place)),
        };
    }
}
