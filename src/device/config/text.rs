//! Reads configuration text into lines, before it is known which section each belongs to.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::placement;
use super::statement::Statement;
use super::tree::DeviceConfig;
use crate::device::command::require_single_line;
use crate::device::{DeviceCommand, Platform};
use crate::value::Result;

/// One line of text, or one whole block such as a banner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct TextLine {
    pub indent: usize,
    /// Whether the text that the line comes from shows its sections by indentation.
    pub is_in_indented_text: bool,
    pub content: LineContent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum LineContent {
    Command(Statement),
    /// One of a task's `parents`. Indentation cannot leave that section, but `exit` can.
    Parent(Statement),
    /// A statement whose depth is already known.
    Placed(Statement),
    Exit(String),
    End,
    /// A `!` alone, or an empty line in indented text.
    Separator,
}

impl From<LineContent> for TextLine {
    fn from(content: LineContent) -> Self {
        Self { indent: 0, is_in_indented_text: false, content }
    }
}

/// Collects configuration that people write, and turns it into statements.
#[derive(Clone)]
pub struct StatementParser {
    platform: &'static Platform,
    pub(super) lines: Vec<TextLine>,
}

impl StatementParser {
    pub fn new(platform: &'static Platform) -> Self {
        Self { platform, lines: Vec::new() }
    }

    /// The statements, for a device whose configuration is not known.
    pub fn finish(self) -> Vec<Statement> {
        self.statements_for(&DeviceConfig::from_lines(self.platform, Vec::new()))
    }

    /// The statements for a device with this configuration, which shows where flat lines belong.
    pub fn statements_for(&self, shown: &DeviceConfig) -> Vec<Statement> {
        placement::place(&self.lines, shown)
    }

    /// The line of each command that has been added.
    pub(crate) fn commands(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().filter_map(|line| match &line.content {
            LineContent::Command(it) | LineContent::Parent(it) | LineContent::Placed(it) => Some(&it.command.line),
            LineContent::Exit(_) | LineContent::End | LineContent::Separator => None,
        })
    }

    /// Opens a section that contains all further lines.
    pub fn add_parent(&mut self, line: &str) -> Result<()> {
        let line = line.trim();
        require_single_line(line, "a parent")?;
        if !line.is_empty() {
            self.lines.push(LineContent::Parent(Statement::new(0, line)).into());
        }
        Ok(())
    }

    /// Adds statements whose depths are already known. Further lines start in the section in which these statements
    /// end.
    pub fn add_statements(&mut self, statements: impl IntoIterator<Item = Statement>) {
        self.lines.extend(statements.into_iter().map(|statement| TextLine::from(LineContent::Placed(statement))));
    }

    /// Adds commands, each of which must be one line or one whole block of text.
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
        self.lines.extend(read_lines(self.platform, &lines, Source::Commands)?);
        Ok(())
    }

    pub fn add_text(&mut self, text: &str) -> Result<()> {
        self.lines.extend(read_lines(self.platform, &split(text), Source::Written)?);
        Ok(())
    }
}

/// Parses a configuration that a device printed. Only its indentation and its `exit-…` lines decide the sections.
pub(super) fn parse_printed(platform: &Platform, text: &str) -> Vec<Statement> {
    let mut indents = Vec::new();
    let place = |line: TextLine| {
        let LineContent::Command(statement) = line.content else { return None };
        indents.retain(|open| *open < line.indent);
        indents.push(line.indent);
        Some(Statement { depth: indents.len() - 1, ..statement })
    };
    read_lines(platform, &split(text), Source::Printed).into_iter().flatten().filter_map(place).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Commands,
    Written,
    /// Reading never fails for what a device printed.
    Printed,
}

type SourceLine<'a> = (&'a str, Option<&'a DeviceCommand>);

fn split(text: &str) -> Vec<SourceLine<'_>> {
    // A terminal's log may end its lines with CR alone. In other text, a CR inside a line is refused when it is sent.
    let end = if text.trim_end().contains('\n') { '\n' } else { '\r' };
    let lines = text.trim_start_matches('\u{feff}').split(end);
    lines.map(|line| (line.trim_end_matches(['\r', '\n']), None)).collect()
}

fn read_lines(platform: &Platform, lines: &[SourceLine], source: Source) -> Result<Vec<TextLine>> {
    let grammar = &platform.grammar;
    let (mut read, mut rest) = (Vec::with_capacity(lines.len()), lines.iter());
    while let Some((line, command)) = rest.next() {
        let (indent, text) = (line.len() - line.trim_start().len(), line.trim());
        let mut block = None;
        if let Some(opening) = grammar.banner_opening(line.trim_start()) {
            let mut following = rest.clone();
            match opening.read_text(following.by_ref().map(|(line, _)| *line)) {
                Some(banner) => {
                    block = Some(Statement { banner: Some(banner), ..Statement::new(0, opening.name) });
                    rest = following;
                }
                None if source == Source::Printed || opening.may_stand_alone() => {}
                None => return Err(opening.unclosed_error()),
            }
        }
        let content = match (block, text) {
            (Some(block), _) => LineContent::Command(block),
            (_, "!" | "") => LineContent::Separator,
            _ if text == platform.end => LineContent::End,
            _ if grammar.exit_commands.is_match(text) => LineContent::Exit(text.into()),
            _ if grammar.noise.is_match(text) => continue,
            _ => {
                let command = DeviceCommand { line: text.replace('\t', " "), ..command.cloned().unwrap_or_default() };
                LineContent::Command(Statement { depth: 0, command, banner: None })
            }
        };
        read.push((TextLine { indent, ..content.into() }, text.is_empty()));
    }
    let commands = read.iter().filter(|(line, _)| matches!(line.content, LineContent::Command(_)));
    let is_in_indented_text = source != Source::Commands && !commands.map(|(line, _)| line.indent).all_equal();
    // Templates leave empty lines anywhere, so in flat text they mean nothing.
    let kept = read.into_iter().filter(|(_, is_empty)| is_in_indented_text || !is_empty);
    let mut read = kept.map(|(line, _)| TextLine { is_in_indented_text, ..line }).collect_vec();
    indent_before_named_exits(&mut read);
    align_descriptions(&mut read);
    Ok(read)
}

/// Keeps lines from falling under a description. In some sections, IOS indents it less than its siblings.
fn align_descriptions(lines: &mut [TextLine]) {
    for at in 1..lines.len() {
        if matches!(&lines[at - 1].content, LineContent::Command(it) if it.command.line.starts_with("description "))
            && matches!(lines[at].content, LineContent::Command(_))
            && lines[at - 1].indent > 0
        {
            lines[at - 1].indent = lines[at - 1].indent.max(lines[at].indent);
        }
    }
}

/// Indents the lines between, say, `address-family` and `exit-address-family`. IOS 12 shows them all in one column.
fn indent_before_named_exits(lines: &mut [TextLine]) {
    for at in 0..lines.len() {
        let (earlier, [TextLine { indent, content: LineContent::Exit(exit), .. }, ..]) = lines.split_at_mut(at) else {
            continue;
        };
        if !exit.contains('-') {
            continue;
        }
        let ends_search = |line: &TextLine| match &line.content {
            LineContent::Command(statement) => {
                line.indent < *indent || (line.indent == *indent && is_closed_by(&statement.command.line, exit))
            }
            LineContent::Exit(other) => other == exit,
            _ => false,
        };
        if let Some(opening) = earlier.iter().rposition(ends_search)
            && earlier[opening].indent == *indent
            && matches!(earlier[opening].content, LineContent::Command(_))
            && earlier[opening..].iter().skip(1).any(|line| line.indent == *indent)
        {
            earlier[opening..].iter_mut().skip(1).for_each(|line| line.indent += 1);
        }
    }
}

/// Whether `exit` names the section that `line` opens, as `exit-af-topology` names `topology base`.
pub(super) fn is_closed_by(line: &str, exit: &str) -> bool {
    let name = line.split_whitespace().find(|word| *word != "template").unwrap_or_default();
    exit.strip_suffix(name).is_some_and(|start| start.ends_with('-'))
}
