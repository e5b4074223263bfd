//! Decides which section each line of written text belongs to.
//!
//! Indented text is believed, unless no device could take it that way. A flat line is placed as a device would take it: in the innermost open section that has
//! such a line. Without proof that it leaves a section, it stays there, so that it is sent after the same lines as in
//! the text.

use super::grammar::ParsedLine;
use super::mode::ConfigLineKind;
use super::shown::ShownLines;
use super::statement::Statement;
use super::text::{LineContent, TextLine, is_closed_by};
use super::tree::{DeviceConfig, first_word};

pub(super) fn place(lines: &[TextLine], shown: &DeviceConfig) -> Vec<Statement> {
    let mut placement =
        Placement { top: ShownLines::top(shown), open: Vec::new(), parent_count: 0, statements: Vec::new() };
    for (at, line) in lines.iter().enumerate() {
        match &line.content {
            LineContent::Command(statement) => {
                let depth = placement.depth_of(&statement.command.line, line);
                if line.is_in_indented_text && placement.is_indented_by_mistake(&statement.command.line, depth) {
                    placement.push(statement.clone(), placement.open[0].indent);
                } else {
                    placement.push(Statement { depth, ..statement.clone() }, line.indent);
                }
            }
            LineContent::Parent(statement) => {
                placement.push(Statement { depth: placement.open.len(), ..statement.clone() }, 0);
                placement.parent_count = placement.open.len();
            }
            LineContent::Placed(statement) => placement.push(statement.clone(), 0),
            LineContent::Exit(exit) => {
                let next = lines[at..].iter().find(|line| matches!(line.content, LineContent::Command(_)));
                placement.exit_section(exit, line, next);
            }
            LineContent::End => (placement.open, placement.parent_count) = (Vec::new(), 0),
            LineContent::Separator => {
                placement.open.iter_mut().skip(placement.parent_count).for_each(|open| open.is_ended = true);
            }
        }
    }
    placement.statements
}

struct Placement<'a> {
    top: ShownLines<'a>,
    /// The last line and its parents, outermost first.
    open: Vec<OpenLine<'a>>,
    /// How many of the `open` lines are the task's `parents`.
    parent_count: usize,
    statements: Vec<Statement>,
}

/// A line that later lines may be nested under.
struct OpenLine<'a> {
    indent: usize,
    parsed: ParsedLine,
    inside: ShownLines<'a>,
    is_shown: bool,
    children: Children,
    /// Whether a `!` has followed the line.
    is_ended: bool,
    /// Whether this line and the one before it are both new to the device and to the table.
    continues_unknown_lines: bool,
}

/// The lines that the text has put under a line so far.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Children {
    None,
    Flat,
    Indented,
}

impl OpenLine<'_> {
    fn is_section(&self) -> bool {
        let is_known = matches!(self.parsed.kind, ConfigLineKind::Section(_)) && !self.parsed.negated;
        is_known || !self.inside.lines.is_empty() || self.children != Children::None
    }

    /// Whether nothing says if the line opens a section.
    fn may_be_section(&self) -> bool {
        !self.is_section() && self.parsed.kind == ConfigLineKind::Unknown && !self.parsed.negated
    }
}

impl<'a> Placement<'a> {
    fn level(&self, depth: usize) -> &ShownLines<'a> {
        depth.checked_sub(1).map_or(&self.top, |parent| &self.open[parent].inside)
    }

    fn read(&self, depth: usize, line: &str) -> ParsedLine {
        self.level(depth).read(line).swap_remove(0)
    }

    fn shows(&self, depth: usize, line: &str) -> bool {
        self.level(depth).find(&self.read(depth, line)).is_some()
    }

    /// Whether the device shows a line with the same first word.
    fn shows_alike(&self, depth: usize, line: &str) -> bool {
        self.level(depth).lines.iter().any(|node| first_word(&node.parsed.text) == command_word(line))
    }

    fn knows(&self, depth: usize, line: &str) -> bool {
        self.level(depth).mode.knows_command(&self.read(depth, line).words())
    }

    fn depth_of(&self, line: &str, text: &TextLine) -> usize {
        let unparented = &self.open[self.parent_count..];
        let by_indent = self.parent_count + unparented.iter().take_while(|open| open.indent < text.indent).count();
        let takes_flat_lines = |open: &&OpenLine| open.is_section() && open.children != Children::Indented;
        let deepest = by_indent + self.open[by_indent..].iter().take_while(takes_flat_lines).count();
        if let Some(depth) = self.depth_outside_leaves(line, by_indent) {
            depth
        } else if !text.is_in_indented_text || (deepest > by_indent && self.takes_unindented(line, by_indent)) {
            self.flat_depth(line, by_indent, deepest)
        } else {
            by_indent
        }
    }

    /// Whether a top-level line is indented under sections that cannot have it, as a template's loop may leave it. The
    /// device would take it at the top level, and the lines after it too.
    fn is_indented_by_mistake(&self, line: &str, depth: usize) -> bool {
        let cannot_have = |at: usize| {
            self.open[at].parsed.kind != ConfigLineKind::Unknown
                && !self.knows(at + 1, line)
                && !self.shows(at + 1, line)
        };
        depth > 0
            && self.parent_count == 0
            && (0..depth).rev().all(cannot_have)
            && !matches!(self.read(0, line).kind, ConfigLineKind::Unknown | ConfigLineKind::OnByDefault)
    }

    /// Where a line belongs that is indented under a line which opens no section.
    fn depth_outside_leaves(&self, line: &str, by_indent: usize) -> Option<usize> {
        let is_leaf = |open: &&OpenLine| !open.is_section() && open.parsed.kind != ConfigLineKind::Unknown;
        let depth = by_indent - self.open[self.parent_count..by_indent].iter().rev().take_while(is_leaf).count();
        (depth < by_indent && self.read(depth, line).kind != ConfigLineKind::Unknown).then_some(depth)
    }

    /// Whether the section at `depth` is a flat part of an otherwise indented text.
    fn takes_unindented(&self, line: &str, depth: usize) -> bool {
        let (section, inner) = (&self.open[depth], depth + 1);
        let fits_inside = || {
            self.shows(inner, line)
                || (self.knows(inner, line) && (depth > 0 || !self.knows(depth, line)))
                || (depth > 0 && self.shows_alike(inner, line) && !self.shows_alike(depth, line))
        };
        !section.is_ended && (section.children == Children::Flat || (!self.shows(depth, line) && fits_inside()))
    }

    fn flat_depth(&self, line: &str, outermost: usize, deepest: usize) -> usize {
        let unended = outermost + self.open[outermost..deepest].iter().take_while(|open| !open.is_ended).count();
        let order = || (outermost..=unended).rev().chain(unended + 1..=deepest);
        // A word in full comes before an abbreviation, or else `router` would be taken for `router-id`.
        let has_in_full = |depth: &usize| {
            let ShownLines { grammar, mode, .. } = self.level(*depth);
            self.shows(*depth, line) || mode.knows_command(&grammar.parse_shown(mode, line)[0].words())
        };
        match order().find(has_in_full).or_else(|| order().find(|depth| self.knows(*depth, line))) {
            Some(depth) if depth >= unended || self.leaves_sections(line, depth, unended) => depth,
            Some(_) => unended,
            None => self.depth_of_unknown(line, outermost, unended),
        }
    }

    /// Whether a line that is valid at `depth` is surely not meant for the sections inside, down to `deepest`.
    fn leaves_sections(&self, line: &str, depth: usize, deepest: usize) -> bool {
        let parsed = self.read(depth, line);
        let are_known = self.open[depth..deepest].iter().all(|open| open.parsed.kind != ConfigLineKind::Unknown);
        let is_next_section = first_word(&parsed.text) == first_word(&self.open[depth].parsed.text);
        self.shows(depth, line)
            || is_next_section
            || (are_known && parsed.kind != ConfigLineKind::Unknown)
            || self.level(depth).mode.opens_section(&parsed.words())
    }

    /// Where a line belongs that neither the table nor the device has.
    fn depth_of_unknown(&self, line: &str, outermost: usize, deepest: usize) -> usize {
        let is_unknown_sibling = |open: &OpenLine| {
            open.parsed.kind == ConfigLineKind::Unknown && first_word(&open.parsed.text) == command_word(line)
        };
        if self.shows_alike(deepest, line) {
            return deepest;
        }
        if let Some(sibling) = self.open[outermost..deepest].iter().rposition(is_unknown_sibling) {
            return outermost + sibling;
        }
        // A line that the device shows with nothing under it may be an empty section.
        let may_be_empty = |last: &OpenLine| last.is_shown && last.may_be_section() && !last.is_ended;
        deepest + usize::from(self.open.get(deepest).is_some_and(may_be_empty))
    }

    /// Keeps an `exit` as the last line of its section. An `exit` outside any section is dropped, because it would end
    /// configuration mode.
    fn exit_section(&mut self, exit: &str, text: &TextLine, next: Option<&TextLine>) {
        let named = self.open.iter().rposition(|open| is_closed_by(&open.parsed.text, exit));
        let sections =
            || (0..self.open.len()).rev().filter(|at| *at < self.parent_count || self.open[*at].is_section());
        let aligned = || sections().find(|at| self.open[*at].indent <= text.indent).or(sections().next());
        let unknown = || self.unknown_section().filter(|_| !text.is_in_indented_text);
        let Some(section) = named.or_else(unknown).or_else(aligned) else { return };
        if text.is_in_indented_text && next.is_some_and(|next| next.indent > self.open[section].indent) {
            return;
        }
        self.statements.push(Statement::new(section + 1, exit));
        self.open.truncate(section);
        self.parent_count = self.parent_count.min(section);
    }

    /// The depth of the last line, if it may be in a new section that the table does not know. An `exit` is then sent
    /// with that line, and leaves no section that is known.
    fn unknown_section(&self) -> Option<usize> {
        let (last, parents) = self.open.split_last().filter(|_| self.open.len() > self.parent_count)?;
        let is_in_unknown_mode = parents.last().is_none_or(|parent| parent.parsed.kind == ConfigLineKind::Unknown);
        (is_in_unknown_mode && last.continues_unknown_lines).then_some(parents.len())
    }

    fn push(&mut self, statement: Statement, indent: usize) {
        let is_new_and_unknown = |open: &OpenLine| !open.is_shown && open.may_be_section();
        let follows_unknown_line = self.open.get(statement.depth).is_some_and(is_new_and_unknown);
        self.open.truncate(statement.depth);
        if self.top.grammar.exit_commands.is_match(&statement.command.line) {
            self.open.pop();
        } else {
            if let Some(parent) = self.open.last_mut().filter(|parent| parent.children != Children::Indented) {
                parent.children = if indent > parent.indent { Children::Indented } else { Children::Flat };
                parent.is_ended = false;
            }
            let (level, parsed) = (self.level(self.open.len()), self.read(self.open.len(), &statement.command.line));
            let (inside, is_shown) = (level.under(&parsed), level.get(&parsed).is_some());
            let continues_unknown_lines = follows_unknown_line && !is_shown && parsed.kind == ConfigLineKind::Unknown;
            let children = Children::None;
            self.open.push(OpenLine {
                indent,
                parsed,
                inside,
                is_shown,
                children,
                is_ended: false,
                continues_unknown_lines,
            });
        }
        self.statements.push(statement);
    }
}

fn command_word(line: &str) -> &str {
    first_word(line.strip_prefix("no ").unwrap_or(line))
}
