//! An intended configuration in the shape in which a device would hold it, so that the two can be compared.

use std::collections::HashMap;

use itertools::Itertools;

use super::grammar::{Grammar, groups};
use super::tree::{Config, Node, flatten};

/// The distance at which a device numbers the lines of a prefix list.
const STEP: u32 = 5;

impl Config {
    /// With lines such as `access-list 10 permit any` as the sections that they stand for.
    pub fn in_sections(&self) -> Self {
        let grammar = &self.platform.grammar;
        let mut lines: Vec<Node> = Vec::with_capacity(self.lines.len());
        for node in &self.lines {
            let text = &node.meaning.text;
            let nest = grammar.nests.iter().find_map(|(line, section)| Some((groups(line, text)?, section)));
            let Some((found, section)) = nest else {
                lines.push(node.clone());
                continue;
            };
            let no = if node.meaning.negated { "no " } else { "" };
            let section = Node::of(grammar, grammar.top(), &format!("{no}{section} {}", &found[1]));
            let entry = found.get(2).filter(|_| no.is_empty());
            let entry = entry.map(|entry| Node::of(grammar, grammar.inside(&section.meaning), entry.as_str()));
            match lines.last_mut().filter(|last| last.meaning == section.meaning) {
                Some(last) => last.children.extend(entry),
                None => lines.push(Node { children: entry.into_iter().collect(), ..section }),
            }
        }
        self.with(lines)
    }

    /// The lines of `intent`. Each owned section stands once, and each owned list has its sequence numbers.
    pub(super) fn as_held(&self, intent: &Self, is_owned: &dyn Fn(&Node) -> bool) -> Vec<Node> {
        let grammar = &self.platform.grammar;
        let mut last_numbers = HashMap::new();
        let mut held = Vec::new();
        for node in &intent.lines {
            if let Some(parts) = self.parts_of(&node.meaning) {
                let part =
                    |line: &String| Node { children: node.children.clone(), ..Node::of(grammar, grammar.top(), line) };
                held.extend(parts.iter().map(part));
            } else if is_owned(node) && !node.meaning.negated {
                held.push(sequenced(grammar, node, &mut last_numbers).unwrap_or_else(|| node.clone()));
            } else {
                held.push(node.clone());
            }
        }
        merged(held, is_owned)
    }
}

fn sequenced(grammar: &'static Grammar, node: &Node, last_numbers: &mut HashMap<String, u32>) -> Option<Node> {
    let found = groups(grammar.sequenced.as_ref()?, &node.meaning.text)?;
    let last = last_numbers.entry(found["list"].to_owned()).or_default();
    if let Some(given) = found.name("number") {
        *last = given.as_str().parse().map_or(*last, |given: u32| given.max(*last));
        return None;
    }
    *last = last.saturating_add(STEP);
    Some(Node::of(grammar, grammar.top(), &format!("{} seq {last} {}", &found["list"], &found["rule"])))
}

fn merged(lines: Vec<Node>, is_meant: &dyn Fn(&Node) -> bool) -> Vec<Node> {
    let (mut merged, mut places) = (Vec::<Node>::new(), HashMap::new());
    for node in lines {
        let is_section = !node.children.is_empty() && is_meant(&node);
        match is_section.then(|| *places.entry(node.meaning.line()).or_insert(merged.len())) {
            Some(first) if first < merged.len() => merged[first].children.extend(node.children),
            _ => merged.push(node),
        }
    }
    for at in places.into_values() {
        merged[at].children = self::merged(std::mem::take(&mut merged[at].children), &|_| true);
    }
    merged
}

/// In the given order, but what defines a name (a list, a route map, a VRF) comes before the first line that uses it.
pub(super) fn definitions_first<'a>(grammar: &Grammar, lines: &[&'a Node]) -> Vec<&'a Node> {
    let defined = |node: &'a Node| grammar.definitions.iter().find_map(|it| groups(it, &node.meaning.text)?.get(1));
    let names = lines.iter().map(|node| defined(node).map(|name| name.as_str())).collect_vec();
    let mut definers = names.iter().enumerate().filter_map(|(at, name)| Some(((*name)?, at))).into_group_map();
    if definers.is_empty() {
        return lines.to_vec();
    }
    let (mut ordered, mut is_placed) = (Vec::with_capacity(lines.len()), vec![false; lines.len()]);
    let mut stack = (0..lines.len()).rev().collect_vec();
    while let Some(at) = stack.pop() {
        let in_force = flatten(std::slice::from_ref(lines[at])).into_iter().filter(|(_, it)| !it.meaning.negated);
        let used =
            in_force.flat_map(|(_, node)| node.meaning.text.split_whitespace()).filter(|word| Some(*word) != names[at]);
        let needed = used.filter_map(|word| definers.remove(word)).flatten().collect_vec();
        if !needed.is_empty() {
            stack.extend([at].into_iter().chain(needed.into_iter().rev()));
        } else if !std::mem::replace(&mut is_placed[at], true) {
            ordered.push(lines[at]);
        }
    }
    ordered
}
