//! Parses configuration text into a list of statements, each with its nesting depth.

use serde::{Deserialize, Serialize};

use super::banner::Banner;
use super::mode::{ConfigLineKind, ConfigMode};
use crate::device::command::{LITERAL_QUESTION_MARK, require_single_line};
use crate::device::{DeviceCommand, Platform};
use crate::value::{Error, Result};

/// One line of configuration, or one whole banner. Its parent is the nearest earlier statement with a smaller depth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub depth: usize,
    pub command: DeviceCommand,
    pub banner: Option<Banner>,
}

impl Statement {
    pub fn new(depth: usize, line: impl Into<String>) -> Self {
        Self { depth, command: DeviceCommand::new(line), banner: None }
    }

    pub fn banner(name: &str, text: &str) -> Self {
        Self { banner: Some(Banner::new(text, None)), ..Self::new(0, name) }
    }

    /// The text that is typed on the device for this statement.
    pub fn to_input(&self) -> String {
        let Some(banner) = &self.banner else { return self.command.line.clone() };
        let (opening, text) = banner.to_input(&self.command.line);
        format!("{opening}\n{text}")
    }

    /// Fails unless the device would receive the statement exactly as it is written.
    pub fn validate(&self) -> Result<()> {
        self.command.validate()?;
        if self.command.line.replace(LITERAL_QUESTION_MARK, "").contains('?') {
            return Err(Error::new("a device takes `?` for a call for help, and leaves it out of the line")
                .hint(r#"remove it, or put Ctrl-V before it: `"\x16?"`"#));
        }
        self.banner
            .iter()
            .flat_map(|banner| banner.text.split(['\n', '\t']))
            .try_for_each(|line| require_single_line(line, "a banner"))
    }
}

/// Builds statements from configuration that people write.
///
/// A device ignores indentation: it tries a line in the current mode, and then in the enclosing modes. This parser does
/// the same for a line that the platform's table knows, and follows the indentation for any other line.
pub struct StatementParser {
    platform: &'static Platform,
    statements: Vec<Statement>,
    /// The last line and its parents, outermost first.
    open: Vec<OpenLine>,
    /// How many of the `open` lines are the task's `parents`. Indentation cannot leave those sections, but `exit` can.
    parent_count: usize,
}

/// A line that later lines may be nested under.
struct OpenLine {
    indent: usize,
    kind: ConfigLineKind<'static>,
    child_mode: &'static ConfigMode,
    has_indented_lines: bool,
}

impl StatementParser {
    pub fn new(platform: &'static Platform) -> Self {
        Self { platform, statements: Vec::new(), open: Vec::new(), parent_count: 0 }
    }

    pub fn finish(self) -> Vec<Statement> {
        self.statements
    }

    /// Opens a section that contains all further lines.
    pub fn add_parent(&mut self, line: &str) -> Result<()> {
        let line = line.trim();
        require_single_line(line, "a parent")?;
        if !line.is_empty() {
            self.push(Statement::new(self.open.len(), line), 0);
            self.parent_count = self.open.len();
        }
        Ok(())
    }

    /// Adds statements whose depths are already known. Further lines start in the section in which these statements
    /// end.
    pub fn add_statements(&mut self, statements: impl IntoIterator<Item = Statement>) {
        statements.into_iter().for_each(|statement| self.push(statement, 0));
    }

    /// Adds commands, each of which must be one line or one whole banner.
    pub fn add_commands(&mut self, commands: &[DeviceCommand]) -> Result<()> {
        let mut lines = Vec::new();
        for command in commands {
            let line = command.line.trim_end();
            let mut rest = line.split('\n');
            let opening = rest.next().and_then(|first| self.platform.grammar.banner_opening(first.trim_start()));
            let is_one_banner =
                opening.is_some_and(|opening| opening.read_text(&mut rest).is_none() || rest.next().is_none());
            if !is_one_banner {
                require_single_line(&line.replace(['\t', '\u{3}'], " "), "a line")?;
            }
            lines.extend(line.split('\n').map(|line| (line, Some(command))));
        }
        self.add_lines(lines, false)
    }

    pub fn add_text(&mut self, text: &str) -> Result<()> {
        let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().map(|line| (line, None)).collect();
        let indents = lines.iter().filter(|(line, _)| !self.is_noise(line)).map(|(line, _)| indent(line));
        let is_indented = !itertools::Itertools::all_equal(&mut { indents });
        self.add_lines(lines, is_indented)
    }

    fn is_noise(&self, line: &str) -> bool {
        line.trim().is_empty() || self.platform.grammar.noise.is_match(line.trim())
    }

    fn add_lines(&mut self, lines: Vec<(&str, Option<&DeviceCommand>)>, is_indented: bool) -> Result<()> {
        let grammar = &self.platform.grammar;
        let mut lines = lines.into_iter();
        while let Some((line, command)) = lines.next() {
            let (indent, text) = (indent(line), line.trim().replace('\t', " "));
            if let Some(opening) = grammar.banner_opening(line.trim_start()) {
                let banner =
                    opening.read_text(lines.by_ref().map(|(line, _)| line)).ok_or_else(|| opening.unclosed_error())?;
                self.push(Statement { banner: Some(banner), ..Statement::new(0, opening.name) }, indent);
            } else if text == self.platform.end {
                self.open = Vec::new();
                self.parent_count = 0;
            } else if grammar.exit_commands.is_match(&text) {
                self.exit_section(text, indent);
            } else if !self.is_noise(line) {
                let depth = self.depth_of(&text, indent, is_indented);
                let command = DeviceCommand { line: text, ..command.cloned().unwrap_or_default() };
                self.push(Statement { depth, command, banner: None }, indent);
            }
        }
        Ok(())
    }

    /// Handles an `exit`, which is kept as the last line of its section. An `exit` outside any section is dropped,
    /// because it would end configuration mode.
    fn exit_section(&mut self, line: String, indent: usize) {
        let is_section = |(at, open): &(usize, &OpenLine)| {
            *at < self.parent_count || open.has_indented_lines || matches!(open.kind, ConfigLineKind::Section(_))
        };
        let sections: Vec<_> = self.open.iter().enumerate().filter(is_section).collect();
        let aligned = sections.iter().rfind(|(_, open)| open.indent <= indent);
        let Some(&(section, _)) = aligned.or(sections.last()) else { return };
        self.statements.push(Statement::new(section + 1, line));
        self.open.truncate(section);
        self.parent_count = self.parent_count.min(section);
    }

    fn mode_at(&self, depth: usize) -> &'static ConfigMode {
        depth.checked_sub(1).map_or(self.platform.grammar.top_mode(), |parent| self.open[parent].child_mode)
    }

    fn depth_of(&self, line: &str, indent: usize, is_indented: bool) -> usize {
        let parse = |depth| self.platform.grammar.parse_line(self.mode_at(depth), line);
        let belongs = |depth| self.mode_at(depth).knows_command(&parse(depth).words());
        let by_indent =
            self.parent_count + self.open[self.parent_count..].iter().take_while(|open| open.indent < indent).count();
        let takes_flat_lines =
            |open: &&OpenLine| matches!(open.kind, ConfigLineKind::Section(_)) && !open.has_indented_lines;
        let deepest = by_indent + self.open[by_indent..].iter().take_while(takes_flat_lines).count();
        if let Some(depth) = (by_indent..=deepest).rev().find(|depth| belongs(*depth)) {
            return depth;
        }
        // A line that the table does not know may be a section with any contents, so a line under it is never moved
        // out.
        let may_leave =
            |depth: usize| self.open[depth..by_indent].iter().all(|open| open.kind != ConfigLineKind::Unknown);
        let is_described = |depth| parse(depth).kind != ConfigLineKind::Unknown;
        let outer = (self.parent_count..by_indent).rev().find(|depth| may_leave(*depth) && is_described(*depth));
        outer.unwrap_or(if is_indented { by_indent } else { deepest })
    }

    fn push(&mut self, statement: Statement, indent: usize) {
        let grammar = &self.platform.grammar;
        self.open.truncate(statement.depth);
        if grammar.exit_commands.is_match(&statement.command.line) {
            self.open.pop();
        } else {
            if let Some(parent) = self.open.last_mut() {
                parent.has_indented_lines |= indent > parent.indent;
            }
            let parsed = grammar.parse_expanded(self.mode_at(self.open.len()), &statement.command.line).swap_remove(0);
            let kind = if parsed.negated { ConfigLineKind::Additive } else { parsed.kind };
            self.open.push(OpenLine {
                indent,
                kind,
                child_mode: grammar.child_mode(&parsed),
                has_indented_lines: false,
            });
        }
        self.statements.push(statement);
    }
}

/// Parses a configuration that a device printed, whose indentation can be trusted.
pub(super) fn parse_printed(platform: &Platform, text: &str) -> Vec<Statement> {
    let grammar = &platform.grammar;
    let (mut statements, mut indents) = (Vec::new(), Vec::new());
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        let text = line.trim();
        if let Some(opening) = grammar.banner_opening(line) {
            statements.push(Statement { banner: opening.read_text(&mut lines), ..Statement::new(0, opening.name) });
            indents.clear();
        } else if !(text.is_empty() || grammar.noise.is_match(text) || grammar.exit_commands.is_match(text)) {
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
