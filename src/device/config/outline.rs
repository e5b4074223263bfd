//! Text as a list of statements, each at its depth.

use serde::{Deserialize, Serialize};

use super::banner::Banner;
use super::mode::{Mode, Role};
use crate::device::command::{LITERAL_QUESTION_MARK, one_line};
use crate::device::{Command, Platform};
use crate::value::{Error, Result};

/// One line of configuration, or one whole banner. It belongs to the last statement that is less deep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub depth: usize,
    pub command: Command,
    pub banner: Option<Banner>,
}

impl Statement {
    pub fn new(depth: usize, line: impl Into<String>) -> Self {
        Self { depth, command: Command::new(line), banner: None }
    }

    pub fn banner(name: &str, text: &str) -> Self {
        Self { banner: Some(Banner::new(text, None)), ..Self::new(0, name) }
    }

    /// What is typed for it.
    pub fn typed(&self) -> String {
        let Some(banner) = &self.banner else { return self.command.line.clone() };
        let (opening, text) = banner.typed(&self.command.line);
        format!("{opening}\n{text}")
    }

    /// Whether the device would take it as it is written.
    pub fn check(&self) -> Result<()> {
        self.command.check()?;
        if self.command.line.replace(LITERAL_QUESTION_MARK, "").contains('?') {
            return Err(Error::new("a device takes `?` for a call for help, and leaves it out of the line")
                .hint(r#"remove it, or put Ctrl-V before it: `"\x16?"`"#));
        }
        self.banner.iter().flat_map(|it| it.text.split(['\n', '\t'])).try_for_each(|line| one_line(line, "a banner"))
    }
}

/// Builds statements from what people write.
///
/// A device ignores indentation: it tries a line in the current mode, and then in those around it. So does this, where
/// the platform's table knows the line, and goes by the indentation where it does not.
pub struct Outline {
    platform: &'static Platform,
    statements: Vec<Statement>,
    /// The last line and those that it is under.
    open: Vec<Open>,
    /// That many of them are the task's parents, which only `exit` leaves.
    floor: usize,
}

struct Open {
    indent: usize,
    role: Role<'static>,
    inside: &'static Mode,
    has_indented_lines: bool,
}

impl Outline {
    pub fn new(platform: &'static Platform) -> Self {
        Self { platform, statements: Vec::new(), open: Vec::new(), floor: 0 }
    }

    pub fn finish(self) -> Vec<Statement> {
        self.statements
    }

    /// Opens a section that all further lines are in.
    pub fn parent(&mut self, line: &str) -> Result<()> {
        let line = line.trim();
        one_line(line, "a parent")?;
        if !line.is_empty() {
            self.push(Statement::new(self.open.len(), line), 0);
            self.floor = self.open.len();
        }
        Ok(())
    }

    /// Takes statements whose depths are settled. Further lines start in the section in which these end.
    pub fn statements(&mut self, statements: impl IntoIterator<Item = Statement>) {
        statements.into_iter().for_each(|statement| self.push(statement, 0));
    }

    /// Takes commands that are one line each, or one whole banner.
    pub fn commands(&mut self, commands: &[Command]) -> Result<()> {
        let mut lines = Vec::new();
        for command in commands {
            let line = command.line.trim_end();
            let mut rest = line.split('\n');
            let opening = rest.next().and_then(|first| self.platform.grammar.banner_opening(first.trim_start()));
            let is_one_banner = opening.is_some_and(|it| it.read(&mut rest).is_none() || rest.next().is_none());
            if !is_one_banner {
                one_line(&line.replace(['\t', '\u{3}'], " "), "a line")?;
            }
            lines.extend(line.split('\n').map(|line| (line, Some(command))));
        }
        self.lines(lines, false)
    }

    pub fn text(&mut self, text: &str) -> Result<()> {
        let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().map(|line| (line, None)).collect();
        let indents = lines.iter().filter(|(line, _)| !self.is_noise(line)).map(|(line, _)| indent(line));
        let is_indented = !itertools::Itertools::all_equal(&mut { indents });
        self.lines(lines, is_indented)
    }

    fn is_noise(&self, line: &str) -> bool {
        line.trim().is_empty() || self.platform.grammar.noise.is_match(line.trim())
    }

    fn lines(&mut self, lines: Vec<(&str, Option<&Command>)>, is_indented: bool) -> Result<()> {
        let grammar = &self.platform.grammar;
        let mut lines = lines.into_iter();
        while let Some((line, command)) = lines.next() {
            let (indent, text) = (indent(line), line.trim().replace('\t', " "));
            if let Some(opening) = grammar.banner_opening(line.trim_start()) {
                let banner = opening.read(lines.by_ref().map(|(line, _)| line)).ok_or_else(|| opening.unclosed())?;
                self.push(Statement { banner: Some(banner), ..Statement::new(0, opening.name) }, indent);
            } else if text == self.platform.end {
                (self.open, self.floor) = Default::default();
            } else if grammar.leaves.is_match(&text) {
                self.leave(text, indent);
            } else if !self.is_noise(line) {
                let depth = self.depth_of(&text, indent, is_indented);
                let command = Command { line: text, ..command.cloned().unwrap_or_default() };
                self.push(Statement { depth, command, banner: None }, indent);
            }
        }
        Ok(())
    }

    /// An `exit` is kept as the last line of its section. Outside any, it would end configuration mode.
    fn leave(&mut self, line: String, indent: usize) {
        let is_section = |(at, open): &(usize, &Open)| {
            *at < self.floor || open.has_indented_lines || matches!(open.role, Role::Section(_))
        };
        let sections: Vec<_> = self.open.iter().enumerate().filter(is_section).collect();
        let aligned = sections.iter().rfind(|(_, open)| open.indent <= indent);
        let Some(&(section, _)) = aligned.or(sections.last()) else { return };
        self.statements.push(Statement::new(section + 1, line));
        self.open.truncate(section);
        self.floor = self.floor.min(section);
    }

    fn mode_at(&self, depth: usize) -> &'static Mode {
        depth.checked_sub(1).map_or(self.platform.grammar.top(), |parent| self.open[parent].inside)
    }

    fn depth_of(&self, line: &str, indent: usize, is_indented: bool) -> usize {
        let meaning = |depth| self.platform.grammar.read(self.mode_at(depth), line);
        let belongs = |depth| self.mode_at(depth).has(&meaning(depth).words());
        let by_indent = self.floor + self.open[self.floor..].iter().take_while(|open| open.indent < indent).count();
        let takes_flat_lines = |open: &&Open| matches!(open.role, Role::Section(_)) && !open.has_indented_lines;
        let deepest = by_indent + self.open[by_indent..].iter().take_while(takes_flat_lines).count();
        if let Some(depth) = (by_indent..=deepest).rev().find(|depth| belongs(*depth)) {
            return depth;
        }
        // Nothing is known of the lines under an unknown one, which may well be a section.
        let may_leave = |depth: usize| self.open[depth..by_indent].iter().all(|open| open.role != Role::Unknown);
        let is_described = |depth| meaning(depth).role != Role::Unknown;
        let outer = (self.floor..by_indent).rev().find(|depth| may_leave(*depth) && is_described(*depth));
        outer.unwrap_or(if is_indented { by_indent } else { deepest })
    }

    fn push(&mut self, statement: Statement, indent: usize) {
        let grammar = &self.platform.grammar;
        self.open.truncate(statement.depth);
        if grammar.leaves.is_match(&statement.command.line) {
            self.open.pop();
        } else {
            if let Some(parent) = self.open.last_mut() {
                parent.has_indented_lines |= indent > parent.indent;
            }
            let meaning = grammar.read_all(self.mode_at(self.open.len()), &statement.command.line).swap_remove(0);
            let role = if meaning.negated { Role::Entry } else { meaning.role };
            self.open.push(Open { indent, role, inside: grammar.inside(&meaning), has_indented_lines: false });
        }
        self.statements.push(statement);
    }
}

/// The statements of a configuration that a device printed, whose indentation is right.
pub(super) fn as_shown(platform: &Platform, text: &str) -> Vec<Statement> {
    let grammar = &platform.grammar;
    let (mut statements, mut indents) = (Vec::new(), Vec::new());
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        let text = line.trim();
        if let Some(opening) = grammar.banner_opening(line) {
            statements.push(Statement { banner: opening.read(&mut lines), ..Statement::new(0, opening.name) });
            indents.clear();
        } else if !(text.is_empty() || grammar.noise.is_match(text) || grammar.leaves.is_match(text)) {
            indents.retain(|open| *open < indent(line));
            statements.push(Statement::new(indents.len(), text));
            indents.push(indent(line));
        }
    }
    statements
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
