//! Writes a configuration tree as text.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use itertools::Itertools;

use super::banner::Banner;
use super::tree::{DeviceConfig, flatten};

impl DeviceConfig {
    /// The configuration as text for the user, with secrets hidden.
    pub fn display(&self) -> String {
        self.write_lines(|_, line| self.platform.grammar.hide_secrets(line))
    }

    /// Like [`Self::display`], for the old side of a diff. A line whose secret differs in `after` is marked, because
    /// the two lines would otherwise look the same and drop out of the diff.
    pub fn display_before(&self, after: &Self) -> String {
        let grammar = &self.platform.grammar;
        let place = |parents: &[&str], line: &str| {
            parents.iter().chain([&line]).flat_map(|line| line.split_whitespace()).join(" ")
        };
        let mut secret_lines = HashMap::<String, HashSet<String>>::new();
        after.visit_lines(|parents, line, _| {
            if let Cow::Owned(hidden) = grammar.hide_secrets(line) {
                secret_lines.entry(place(parents, &hidden)).or_default().insert(place(&[], line));
            }
        });
        let is_replaced = |parents: &[&str], hidden: &str, line: &str| {
            secret_lines.get(&place(parents, hidden)).is_some_and(|lines| !lines.contains(&place(&[], line)))
        };
        self.write_lines(|parents, line| match grammar.hide_secrets(line) {
            Cow::Owned(hidden) if is_replaced(parents, &hidden, line) => format!("{hidden} (old)").into(),
            shown => shown,
        })
    }

    /// The configuration as text for a parser, with its secrets.
    pub(crate) fn to_text(&self) -> String {
        self.write_lines(|_, line| line.into())
    }

    /// Calls `visit` for each line, with the lines of the sections around it.
    fn visit_lines(&self, mut visit: impl FnMut(&[&str], &str, Option<&Banner>)) {
        for (line, top) in self.platform.grammar.join_span_nodes(&self.lines) {
            visit(&[], &line, top.banner.as_ref());
            let mut parents = vec![line.as_str()];
            for (depth, node) in flatten(&top.children) {
                parents.truncate(depth + 1);
                visit(&parents, &node.raw_text, node.banner.as_ref());
                parents.push(&node.raw_text);
            }
        }
    }

    fn write_lines(&self, show: impl for<'a> Fn(&[&str], &'a str) -> Cow<'a, str>) -> String {
        let mut text = String::new();
        self.visit_lines(|parents, line, banner| {
            let block = |Banner { text, last_line, .. }: &Banner| match last_line {
                Some(last_line) => format!("\n{text}\n{last_line}"),
                None => format!(" ^C\n{text}\n^C"),
            };
            let (depth, line) = (parents.len(), show(parents, line));
            let _ = writeln!(text, "{:depth$}{line}{}", "", banner.map(block).unwrap_or_default());
        });
        text
    }
}
