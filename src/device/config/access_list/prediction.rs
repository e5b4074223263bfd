//! Predicts the edits of an access list that depend on sequence numbers which the text does not show.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::numbering::SEQUENCE_STEP;
use super::{AclLine, ListSyntax, RESEQUENCE};
use crate::device::config::grammar::Grammar;
use crate::device::config::statement::blocks;
use crate::device::config::tree::ConfigNode;
use crate::device::config::{DeviceConfig, Statement};

impl DeviceConfig {
    /// Corrects the access lists in `after`, which is this configuration with `statements` entered line by line.
    pub(in crate::device::config) fn with_predicted_acls(&self, statements: &[Statement], mut after: Self) -> Self {
        let grammar = &self.platform.grammar;
        let is_reset = |statement: &Statement| grammar.reset.as_ref() == Some(&statement.command.line);
        let edits = blocks(statements).filter(|block| block[0].command.line.contains("acc")).collect_vec();
        if edits.is_empty() || statements.iter().any(is_reset) {
            return after;
        }
        let before = self.only_acls().with_acl_sections();
        let mut lists = HashMap::<&str, ListModel>::new();
        let known = before.lines.iter().filter(|list| grammar.child_mode(&list.parsed).numbered);
        let by_header: HashMap<_, _> = known.map(|list| (list.parsed.text.as_str(), list)).collect();
        for block in edits {
            let top = ConfigNode::parse(grammar, grammar.top_mode(), &block[0].command.line);
            if let Some((list, first, step)) = resequenced(&top.parsed.text, &by_header) {
                lists.entry(&list.parsed.text).or_insert_with(|| ListModel::of(grammar, list)).resequence(first, step);
                continue;
            }
            let Some(top) = self.with_lines(vec![top]).with_acl_sections().lines.pop() else { continue };
            let Some(list) = by_header.get(top.parsed.text.as_str()) else { continue };
            let model = lists.entry(&list.parsed.text).or_insert_with(|| ListModel::of(grammar, list));
            if top.parsed.negated {
                model.clear();
            }
            let mode = grammar.child_mode(&list.parsed);
            let inner = block[1..].iter().map(|statement| ConfigNode::parse(grammar, mode, &statement.command.line));
            top.children.into_iter().chain(inner).for_each(|line| model.enter(&line));
        }
        for model in lists.into_values().filter(|model| model.uses_hidden_numbers) {
            model.write(grammar, &mut after.lines);
        }
        after
    }

    fn only_acls(&self) -> Self {
        self.with_lines(self.lines.iter().filter(|node| node.parsed.text.contains("access-list ")).cloned().collect())
    }
}

/// The list that a command resequences, with the first number and the step.
fn resequenced<'a>(line: &str, lists: &HashMap<&str, &'a ConfigNode>) -> Option<(&'a ConfigNode, u32, u32)> {
    let arguments = line.strip_prefix(RESEQUENCE).or_else(|| line.strip_prefix("resequence ip access-list"))?;
    let (name, first, step) = arguments.split_whitespace().collect_tuple()?;
    let list =
        ["standard ", "extended ", ""].iter().find_map(|kind| lists.get(&*format!("ip access-list {kind}{name}")))?;
    Some((list, first.parse().ok()?, step.parse().ok()?))
}

/// A line's place in a list: its number, whether it has that number for itself, and when it was entered.
type Place = (u32, bool, usize);

/// An access list with all its numbers, as the device holds it.
struct ListModel<'a> {
    header: &'a ConfigNode,
    syntax: ListSyntax<'a>,
    /// Each line's text, and whether the device shows its number.
    lines: BTreeMap<Place, (String, bool)>,
    places: HashMap<String, Vec<Place>>,
    /// The remarks that were just entered without a number, and wait for the entry that they describe.
    waiting: Vec<String>,
    shows_numbers: bool,
    /// Whether the result may differ from that of entering the lines one by one.
    uses_hidden_numbers: bool,
    entered: usize,
}

impl<'a> ListModel<'a> {
    fn of(grammar: &'a Grammar, header: &'a ConfigNode) -> Self {
        let shown = header.children.iter().filter_map(AclLine::of).collect_vec();
        let mut model = Self {
            header,
            syntax: ListSyntax::of(grammar, header),
            lines: BTreeMap::new(),
            places: HashMap::new(),
            waiting: Vec::new(),
            shows_numbers: shown.is_empty() || shown.iter().any(|line| line.number.is_some()),
            uses_hidden_numbers: false,
            entered: 0,
        };
        for line in shown {
            model.add(line, line.number.is_some());
        }
        model.attach_waiting(model.next_number());
        model
    }

    fn clear(&mut self) {
        self.lines.clear();
        self.places.clear();
        self.waiting.clear();
    }

    fn next_number(&self) -> u32 {
        self.lines.keys().rfind(|(_, is_own, _)| *is_own).map_or(0, |place| place.0).saturating_add(SEQUENCE_STEP)
    }

    fn insert(&mut self, number: u32, is_own: bool, text: String, is_number_shown: bool) {
        self.entered += 1;
        self.places.entry(text.clone()).or_default().push((number, is_own, self.entered));
        self.lines.insert((number, is_own, self.entered), (text, is_number_shown));
    }

    fn attach_waiting(&mut self, number: u32) {
        for remark in std::mem::take(&mut self.waiting) {
            self.insert(number, false, remark, false);
        }
    }

    fn add(&mut self, line: AclLine, is_number_shown: bool) {
        self.uses_hidden_numbers |= line.number.is_none();
        let is_own = self.syntax.has_own_number(&line);
        if !is_own && line.number.is_none() {
            self.waiting.push(line.text.into());
            return;
        }
        let number = line.number.unwrap_or_else(|| self.next_number());
        self.attach_waiting(number);
        self.insert(number, is_own, line.text.into(), is_number_shown);
    }

    fn find(&self, text: &str) -> impl Iterator<Item = Place> {
        self.places.get(text).into_iter().flatten().copied().filter(|place| self.lines.contains_key(place))
    }

    fn enter(&mut self, node: &ConfigNode) {
        let line = AclLine::split(&node.parsed.text);
        if !node.parsed.negated {
            // A remark may repeat, but one that is restated without a new entry after it is taken for the same.
            if line.is_entry_or_remark() && (line.is_remark() || self.find(line.text).next().is_none()) {
                self.add(line, self.shows_numbers);
            } else {
                self.drop_restated_remarks();
            }
            return;
        }
        let places = match line.number {
            Some(number) if line.is_remark() => {
                let group = self.lines.range((number, false, 0)..=(number, true, usize::MAX));
                let is_named =
                    |text: &str| AclLine::split(text).is_remark() && (line.text == "remark" || text == line.text);
                group.filter(|(_, (text, _))| is_named(text)).map(|(place, _)| *place).collect_vec()
            }
            Some(number) => {
                let group = self.lines.range((number, false, 0)..=(number, true, usize::MAX));
                group.filter(|(place, (_, is_shown))| place.1 || *is_shown).map(|(place, _)| *place).collect()
            }
            None => self.find(line.text).min().into_iter().collect(),
        };
        for place in places {
            self.lines.remove(&place);
        }
    }

    fn drop_restated_remarks(&mut self) {
        let waiting = std::mem::take(&mut self.waiting);
        self.waiting = waiting.into_iter().filter(|remark| self.find(remark).next().is_none()).collect();
    }

    fn resequence(&mut self, first: u32, step: u32) {
        self.uses_hidden_numbers = true;
        let mut number = first;
        self.places.clear();
        for ((_, is_own, _), (text, is_number_shown)) in std::mem::take(&mut self.lines) {
            self.insert(number, is_own, text, is_number_shown);
            number = number.saturating_add(if is_own { step } else { 0 });
        }
    }

    /// Replaces the list in `config`, in the form in which it is shown there: as a section, or as `access-list` lines.
    fn write(mut self, grammar: &'static Grammar, config: &mut Vec<ConfigNode>) {
        self.drop_restated_remarks();
        self.attach_waiting(self.next_number());
        let prefix = format!("access-list {} ", self.syntax.name());
        let is_single = |node: &ConfigNode| self.syntax.is_ios_ipv4() && node.parsed.text.starts_with(&prefix);
        let is_section = |node: &ConfigNode| node.parsed == self.header.parsed;
        let mode = grammar.child_mode(&self.header.parsed);
        // A line that stays keeps the device's spelling.
        let spelling: HashMap<_, _> = self.header.children.iter().map(|node| (&node.parsed.text, node)).collect();
        let child = |((number, ..), (text, is_number_shown)): (&Place, &(String, bool))| {
            let line = self.syntax.numbered(is_number_shown.then_some(*number), text);
            let node = ConfigNode::parse(grammar, mode, &line);
            spelling.get(&node.parsed.text).map_or(node, |shown| (*shown).clone())
        };
        if let Some(at) = config.iter().position(is_single) {
            let single =
                |(text, _): &(String, bool)| ConfigNode::parse(grammar, grammar.top_mode(), &format!("{prefix}{text}"));
            let mut later = config.split_off(at);
            let singles = later
                .iter()
                .filter(|node| is_single(node))
                .map(|node| (grammar.parse_line(mode, &node.parsed.text[prefix.len()..]).text, node.clone()));
            let singles: HashMap<_, _> = singles.collect();
            config.retain(|node| !is_section(node));
            later.retain(|node| !is_single(node) && !is_section(node));
            config
                .extend(self.lines.values().map(|line| singles.get(&line.0).cloned().unwrap_or_else(|| single(line))));
            config.extend(later);
        } else if let Some(section) = config.iter_mut().find(|node| is_section(node)) {
            section.children.retain(|node| {
                let line = AclLine::split(&node.parsed.text);
                line.number.is_none() && !line.is_entry_or_remark()
            });
            section.children.extend(self.lines.iter().map(child));
        }
    }
}
