//! Edits access lists (ACLs), in which the order of the entries matters.
//!
//! After each single command, the list treats every packet as the old list did or as the new one will.

mod line;
mod management;
mod numbering;
mod prediction;
mod remarks;
mod rule;
mod steps;

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use itertools::Itertools;

pub(super) use self::line::AclLine;
pub(crate) use self::line::without_log_notes;
use self::numbering::SEQUENCE_STEP;
use self::rule::Rule;
use self::steps::{Entry, Step};
use super::grammar::Grammar;
use super::mode::ConfigMode;
use super::statement::Statement;
use super::tree::ConfigNode;

const RESEQUENCE: &str = "ip access-list resequence";

/// The statements, from the top level down, that give the list `present` the entries of `wanted`. Lines that are not
/// entries, such as `statistics per-entry`, are left alone. There are none if the lists differ only in ways that the
/// device does not keep, such as spelling, or the numbers of a list that is shown without any.
pub(super) fn edit_statements(grammar: &Grammar, present: &ConfigNode, wanted: &ConfigNode) -> Vec<Statement> {
    let [old, new] = [present, wanted].map(|list| list.children.iter().filter_map(AclLine::of).collect_vec());
    if old == new {
        return Vec::new();
    }
    let edit = ListSyntax::of(grammar, present).edit(&old, &new);
    let opening = (!edit.inside.is_empty()).then(|| Statement::new(0, &wanted.raw_text));
    let [before, after] = [edit.before, edit.after].map(|line| line.map(|line| Statement::new(0, line)));
    itertools::chain!(before, opening, edit.inside.into_iter().map(|line| Statement::new(1, line)), after).collect()
}

impl Grammar {
    /// The statements that give the access list which `header` opens the lines `wanted` in place of `present`.
    pub fn edit_access_list(&'static self, header: &str, present: &[String], wanted: &[String]) -> Vec<Statement> {
        let list = ConfigNode::parse(self, self.top_mode(), header);
        let parse = |line: &String| ConfigNode::parse(self, self.child_mode(&list.parsed), line);
        let [present, wanted] = [present, wanted].map(|lines| list.with_children(lines.iter().map(parse).collect()));
        edit_statements(self, &present, &wanted)
    }
}

/// How the entries of one list are written and numbered.
struct ListSyntax<'a> {
    grammar: &'a Grammar,
    mode: &'a ConfigMode,
    header: &'a str,
}

/// The commands inside a list, and the top-level commands that renumber it before and after them.
#[derive(Default)]
struct ListEdit {
    before: Option<String>,
    inside: Vec<String>,
    after: Option<String>,
}

impl<'a> ListSyntax<'a> {
    fn of(grammar: &'a Grammar, list: &'a ConfigNode) -> Self {
        Self { grammar, mode: grammar.child_mode(&list.parsed), header: &list.parsed.text }
    }

    fn is_standard(&self) -> bool {
        self.header.contains(" access-list standard ")
    }

    /// Whether this is an IPv4 list of IOS, which has sequence numbers even where it shows none.
    fn is_ios_ipv4(&self) -> bool {
        self.mode.remarks_share_numbers && self.header.starts_with("ip access-list ")
    }

    /// Whether the device ignores an entry that the list already has, as IOS does.
    fn ignores_repeats(&self) -> bool {
        self.mode.remarks_share_numbers || !self.mode.before_number.is_empty()
    }

    fn name(&self) -> &'a str {
        self.header.rsplit(' ').next().unwrap_or_default()
    }

    fn has_own_number(&self, line: &AclLine) -> bool {
        !(self.mode.remarks_share_numbers && line.is_remark())
    }

    fn numbered(&self, number: Option<u32>, text: &str) -> String {
        number.map_or_else(|| text.into(), |number| format!("{}{number} {text}", self.mode.before_number))
    }

    fn resequence(&self, first: u32, step: u32) -> String {
        format!("{RESEQUENCE} {} {first} {step}", self.name())
    }

    /// The lines that have a number of their own, in their given order, numbered as a device would number them.
    fn entries(&self, lines: &[AclLine]) -> Vec<Entry> {
        let mut last = 0_u32;
        let entry = |line: &AclLine| {
            let number = line.number.unwrap_or(last.saturating_add(SEQUENCE_STEP));
            last = last.max(number);
            Entry { number, is_number_shown: line.number.is_some(), rule: Rule::parse(self, line.text).into() }
        };
        lines.iter().filter(|line| self.has_own_number(line)).map(entry).collect()
    }

    fn edit(&self, present: &[AclLine], wanted: &[AclLine]) -> ListEdit {
        if present.is_empty() {
            let inside = wanted.iter().map(|line| self.numbered(line.number, line.text)).collect();
            return ListEdit { inside, ..ListEdit::default() };
        }
        let (shown, mut written) = (self.entries(present), self.entries(wanted));
        let old = numbering::in_order(shown.clone());
        let mut new = numbering::in_order(written.clone());
        if self.ignores_repeats() && old.iter().map(|entry| &entry.rule.key).all_unique() {
            let mut seen = HashSet::new();
            new.retain(|entry| entry.rule.is_remark() || seen.insert(entry.rule.key.clone()));
        }
        if self.is_ios_ipv4() && !old.is_empty() && present.iter().all(|line| line.number.is_none()) {
            return self.edit_without_numbers(present, wanted, old, new);
        }
        if !new.iter().any(|entry| entry.is_number_shown) {
            let given = new.iter().map(|entry| entry.number).collect_vec();
            new = numbering::fit_between(&old, &new, self.is_standard());
            for entry in &mut written {
                entry.number =
                    new.get(given.partition_point(|number| *number < entry.number)).map_or(0, |at| at.number);
            }
        }

        // An entry such as `evaluate` has no stand-in, so only resequencing can give it another number without a gap.
        let must_stay = |entry: &Entry| {
            entry.rule.must_stay_in_place() && old.iter().any(|had| had.rule.key == entry.rule.key && had != entry)
        };
        let spacing = numbering::even_spacing(&new).filter(|_| self.is_ios_ipv4() && new.iter().any(must_stay));
        if let Some((first, step)) = spacing {
            let steps = steps::between(self, &old, &numbering::fit_between(&old, &new, false));
            let inside = steps.iter().map(|step| self.command(step, &old)).collect();
            return ListEdit { before: None, inside, after: Some(self.resequence(first, step)) };
        }

        let steps = steps::between(self, &old, &new);
        let (stale, fresh) = if self.mode.remarks_share_numbers {
            remarks::edit_numbered((present, &shown), (wanted, &written), &steps)
        } else {
            Default::default()
        };
        let inside = itertools::chain!(stale, steps.iter().map(|step| self.command(step, &old)), fresh).collect();
        ListEdit { inside, ..ListEdit::default() }
    }

    /// Edits a list that IOS shows without its numbers. Entries are removed by their text and appended. Only if one
    /// must go between others is the list resequenced, which makes its numbers known.
    fn edit_without_numbers(
        &self,
        present: &[AclLine],
        wanted: &[AclLine],
        mut old: Vec<Entry>,
        mut new: Vec<Entry>,
    ) -> ListEdit {
        if self.is_standard() {
            new = numbering::in_shown_order(&old, &new).unwrap_or(new);
        }
        let appended = steps::by_appending(&old, &new, self.is_standard());
        let mut edit = ListEdit::default();
        let steps = appended.unwrap_or_else(|| {
            let step = numbering::spread_out(&mut old, &new);
            edit.before = Some(self.resequence(step, step));
            steps::between(self, &old, &numbering::fit_between(&old, &new, self.is_standard()))
        });
        let command = |step: &Step| match step {
            Step::Add(entry) if edit.before.is_none() => entry.rule.text.clone(),
            _ => self.command(step, &old),
        };
        edit.inside = remarks::around_unnumbered(self, present, wanted, &steps, &command);
        edit
    }

    fn command(&self, step: &Step, old: &[Entry]) -> String {
        match step {
            Step::Add(entry) => self.numbered(Some(entry.number), &entry.rule.text),
            // The text is safer than a number that the device did not show, unless several lines have that text.
            Step::Remove(entry)
                if !entry.is_number_shown && old.iter().filter(|had| had.rule.key == entry.rule.key).count() == 1 =>
            {
                format!("no {}", entry.rule.text)
            }
            Step::Remove(entry) => format!("no {}{}", self.mode.before_number, entry.number),
        }
    }
}
