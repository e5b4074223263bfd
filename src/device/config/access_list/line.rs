//! One line of an access list: its sequence number and its text.

use std::borrow::Cow;

use itertools::Itertools;

use crate::device::config::grammar::Grammar;
use crate::device::config::mode::ConfigMode;
use crate::device::config::tree::ConfigNode;

/// One entry or remark of an access list.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::device::config) struct AclLine<'a> {
    pub number: Option<u32>,
    /// The line without its sequence number.
    pub(super) text: &'a str,
}

impl<'a> AclLine<'a> {
    pub(in crate::device::config) fn of(node: &'a ConfigNode) -> Option<Self> {
        Some(Self::split(&node.parsed.text)).filter(|line| line.is_entry_or_remark() && !node.parsed.negated)
    }

    pub(super) fn split(whole: &'a str) -> Self {
        let (first, rest) = whole.split_once(' ').unwrap_or((whole, ""));
        first.parse().map_or(Self { number: None, text: whole }, |number| Self { number: Some(number), text: rest })
    }

    pub(super) fn is_entry_or_remark(&self) -> bool {
        self.is_remark() || ["permit ", "deny ", "evaluate ", "dynamic "].iter().any(|word| self.text.starts_with(word))
    }

    pub(super) fn is_remark(&self) -> bool {
        self.text == "remark" || self.text.starts_with("remark ")
    }
}

/// Rewrites `log (tag = NAME)`, which IOS shows but does not accept, as `log NAME`, and drops the `(hash = VALUE)` that
/// IOS generates.
pub(crate) fn without_log_notes(entry: &str) -> Cow<'_, str> {
    let rewritten = || {
        let (before, note) = entry.split_once(" (").filter(|_| !AclLine::split(entry).is_remark())?;
        let (note, after) = note.split_once(')')?;
        match note.split_once(" = ").filter(|_| before.ends_with(" log") || before.ends_with(" log-input"))? {
            ("tag", name) => Some(format!("{before} {name}{after}")),
            ("hash", _) => Some(format!("{before}{after}")),
            _ => None,
        }
    };
    rewritten().map_or(entry.into(), Cow::Owned)
}

impl Grammar {
    /// Rewrites an entry in a form that the device accepts, with well-known TCP and UDP ports by name.
    pub(in crate::device::config) fn normalize_acl_entry(&self, mode: &ConfigMode, text: &str) -> String {
        let text = without_log_notes(text.strip_prefix(&mode.before_number).unwrap_or(text));
        let words = text.split(' ').collect_vec();
        let protocol =
            words.iter().take(2).position(|word| ["permit", "deny"].contains(word)).and_then(|at| words.get(at + 1));
        let names = protocol.and_then(|protocol| self.services.get(*protocol));
        let mut is_port = false;
        let normalize_word = |word: &&str| {
            let name = names.filter(|_| is_port).and_then(|names| names.get(&word.parse().ok()?));
            is_port = ["eq", "neq", "gt", "lt", "range"].contains(word) || (is_port && !word.contains(['.', ':']));
            is_port &= !["any", "host", "dscp", "precedence", "tos", "ttl", "sequence"].contains(word);
            name.map_or(*word, String::as_str).to_owned()
        };
        words.iter().map(normalize_word).join(" ")
    }
}
