//! Lines that cannot be without another, such as the options of a BGP peer without its `remote-as`.
//!
//! The device would drop them and then refuse them. The change would be reverted, but only after it had done harm.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::grammar::capture_groups;
use super::shown::ShownLines;
use super::tree::{ConfigNode, DeviceConfig, extends};
use crate::device::regexp::Regexp;
use crate::value::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Prerequisite {
    line: Regexp,
    /// One of these lines must be in the same section or in one around it. They may use the groups of `line`, and one
    /// that ends in ` *` may go on with more words.
    needs: Vec<String>,
    /// Whether the device keeps the line regardless, so that an intent which owns it may want just that.
    #[serde(default)]
    unless_owned: bool,
}

/// Fails if a line stays while an owned line that it needs goes.
pub(super) fn require_prerequisites(
    before: &DeviceConfig,
    after: &DeviceConfig,
    owned: &BTreeSet<String>,
) -> Result<()> {
    let mut sections =
        vec![Section { before: ShownLines::top(before), after: ShownLines::top(after), gone: Vec::new() }];
    sections[0].find_gone(|node| owned.contains(&node.parsed.line()));
    check(&mut sections, owned, false)
}

struct Section<'a> {
    before: ShownLines<'a>,
    after: ShownLines<'a>,
    gone: Vec<&'a ConfigNode>,
}

impl Section<'_> {
    fn find_gone(&mut self, is_owned: impl Fn(&ConfigNode) -> bool) {
        self.gone =
            self.before.lines.iter().filter(|node| self.after.get(&node.parsed).is_none() && is_owned(node)).collect();
    }
}

/// Checks the lines of the last of the nested `sections`.
fn check(sections: &mut Vec<Section>, owned: &BTreeSet<String>, is_owned: bool) -> Result<()> {
    let at = sections.len() - 1;
    let has_losses = sections.iter().any(|section| !section.gone.is_empty());
    for node in sections[at].after.lines {
        if has_losses
            && sections[at].before.get(&node.parsed).is_some()
            && let Some(gone) = missing_prerequisite(sections, node, is_owned)
        {
            let [line, gone] = [node, gone].map(|node| sections[0].before.grammar.hide_secrets(&node.raw_text));
            return Err(Error::new(format!("`{gone}` would be removed, but `{line}` stays and needs it")));
        }
        if !node.children.is_empty() {
            let (before, after) = (sections[at].before.under(&node.parsed), sections[at].after.under(&node.parsed));
            let is_owned = is_owned || (at == 0 && owned.contains(&node.parsed.line()));
            let mut inside = Section { before, after, gone: Vec::new() };
            inside.find_gone(|_| is_owned);
            sections.push(inside);
            check(sections, owned, is_owned)?;
            sections.pop();
        }
    }
    Ok(())
}

fn missing_prerequisite<'a>(sections: &[Section<'a>], node: &ConfigNode, is_owned: bool) -> Option<&'a ConfigNode> {
    let line = node.parsed.line();
    sections[0].before.grammar.prerequisites.iter().filter(|rule| !(is_owned && rule.unless_owned)).find_map(|rule| {
        let found = capture_groups(&rule.line, &line)?;
        let expand = |template: &String| {
            let mut needed = String::new();
            found.expand(template, &mut needed);
            needed
        };
        let needs: Vec<_> = rule.needs.iter().map(expand).collect();
        let is_needed = |other: &ConfigNode| {
            let other = other.parsed.line();
            needs
                .iter()
                .any(|it| it.strip_suffix(" *").map_or(*it == other, |start| other == start || extends(&other, start)))
        };
        let gone = sections.iter().flat_map(|section| &section.gone).find(|other| is_needed(other))?;
        sections.iter().flat_map(|section| section.after.lines).all(|other| !is_needed(other)).then_some(*gone)
    })
}
