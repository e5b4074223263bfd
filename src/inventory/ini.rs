//! Reads inventories in INI format.

use std::sync::Arc;

use indexmap::IndexMap;

use super::graph::{GroupId, InventoryGraph, UNGROUPED};
use super::{address, literal};
use crate::value::{Error, Location, Map, Result, SourceText, Text, Value};

pub(super) fn read(graph: &mut InventoryGraph, source: &Arc<SourceText>) -> Result<()> {
    let mut reader = IniReader {
        graph,
        group: UNGROUPED,
        section: SectionKind::Hosts,
        variables: Map::new(),
        undeclared_groups: IndexMap::new(),
    };
    let mut lines = (1..).zip(lines(&source.text)).filter_map(|(number, line)| {
        let place = Location::new(source, number, line.chars().take_while(|c| c.is_whitespace()).count() + 1);
        Some(IniLine { text: line.trim(), place }).filter(|line| !is_blank_or_comment(line.text))
    });
    let result = lines.try_for_each(|line| reader.read_line(&line).map_err(|error| error.at(&line.place)));
    result.and(reader.end_section())?;
    let Some(UndeclaredGroup { name, .. }) = reader.undeclared_groups.values().next() else { return Ok(()) };
    let known = reader.graph.groups().map(|group| reader.graph.group_name(group));
    Err(Error::syntax(format!("the group `{name}` is never declared"))
        .at(name.location())
        .suggest(name, known)
        .hint(format!("add a `[{name}]` section, even an empty one")))
}

/// As in Python, a carriage return on its own ends a line too.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

pub(super) fn is_blank_or_comment(text: &str) -> bool {
    text.trim_start().chars().next().is_none_or(|first| matches!(first, '#' | ';'))
}

#[derive(Clone, Copy, PartialEq)]
enum SectionKind {
    Hosts,
    Children,
    Variables,
}

struct IniLine<'a> {
    text: &'a str,
    place: Location,
}

impl IniLine<'_> {
    /// Returns `text` with the location that is `offset` bytes into this line.
    fn text_at(&self, offset: usize, text: &str) -> Text {
        let column = self.place.column + self.text[..offset].chars().count();
        Text::trusted(text, Location { column, ..self.place.clone() })
    }
}

/// A group that was named as a child or in a `:vars` header before the section that declares it.
struct UndeclaredGroup {
    name: Text,
    parents: Vec<GroupId>,
}

struct IniReader<'a> {
    graph: &'a mut InventoryGraph,
    group: GroupId,
    section: SectionKind,
    /// The variables of the `:vars` section that is being read.
    variables: Map,
    undeclared_groups: IndexMap<Text, UndeclaredGroup>,
}

impl IniReader<'_> {
    fn read_line(&mut self, line: &IniLine) -> Result<()> {
        let header = line.text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        match (header.filter(|(_, after)| is_blank_or_comment(after)), self.section) {
            (Some((header, _)), _) => self.start_section(header, line),
            (None, SectionKind::Hosts) => self.read_hosts(line),
            (None, SectionKind::Children) => self.read_child(line),
            (None, SectionKind::Variables) => self.read_variable(line),
        }
    }

    fn read_variable(&mut self, line: &IniLine) -> Result<()> {
        let (key, value) = line.text.split_once('=').ok_or_else(|| Error::syntax("expected `name=value`"))?;
        let written = line.text_at(line.text.len() - value.trim_start().len(), value.trim_start());
        let value = self.parse_value(&written);
        if written.contains(" # ") && value.as_text() == Some(&written) {
            let message = "what follows `#` is a part of this value; put quotes around the value to say where it ends";
            self.graph.controller.warn(message, written.location());
        }
        self.variables.replace(line.text_at(0, key.trim_end()).into(), value);
        Ok(())
    }

    fn start_section(&mut self, header: &str, line: &IniLine) -> Result<()> {
        self.end_section()?;
        let (name, kind) = header.split_once(':').unwrap_or((header, "hosts"));
        let name = validate_group_name(line.text_at(1, name))?;
        self.section = match kind {
            "hosts" => SectionKind::Hosts,
            "children" => SectionKind::Children,
            "vars" => SectionKind::Variables,
            _ => {
                return Err(Error::syntax(format!("`:{kind}` is not a kind of section"))
                    .hint(format!("write `[{name}]`, `[{name}:vars]` or `[{name}:children]`")));
            }
        };
        let groups_before = self.graph.groups().len();
        self.group = self.graph.add_group(&name);
        if self.section == SectionKind::Variables && self.graph.groups().len() > groups_before {
            self.expect_declaration(&name);
        }
        if self.section != SectionKind::Variables {
            for parent in self.undeclared_groups.swap_remove(&name).into_iter().flat_map(|awaited| awaited.parents) {
                self.graph.add_child_group(parent, self.group)?;
            }
        }
        Ok(())
    }

    fn end_section(&mut self) -> Result<()> {
        self.graph.add_group_variables(self.group, std::mem::take(&mut self.variables).into())
    }

    fn expect_declaration(&mut self, name: &Text) -> &mut UndeclaredGroup {
        self.undeclared_groups
            .entry(name.clone())
            .or_insert_with(|| UndeclaredGroup { name: name.clone(), parents: Vec::new() })
    }

    fn read_child(&mut self, line: &IniLine) -> Result<()> {
        let name = validate_group_name(line.text_at(0, line.text.split('#').next().unwrap_or_default().trim_end()))?;
        let parent = self.group;
        match self.graph.find_group(&self.graph.valid_group_name(&name)) {
            Some(child) => drop(self.graph.add_child_group(parent, child)?),
            None => self.expect_declaration(&name).parents.push(parent),
        }
        Ok(())
    }

    fn read_hosts(&mut self, line: &IniLine) -> Result<()> {
        let words = self.split_words(line)?;
        let Some(((_, name), assignments)) = words.split_first() else { return Ok(()) };
        if name.is_empty() || name == "---" || (name.ends_with(':') && !name.ends_with("::")) {
            return Err(Error::syntax(format!("`{name}` is not the name of a host"))
                .hint("the name of a YAML inventory ends in `.yml`, `.yaml` or `.json`, or has no extension"));
        }
        let mut variables = Map::new();
        for (offset, word) in assignments {
            let (key, value) = word.split_once('=').ok_or_else(|| {
                Error::syntax("expected `name=value` after the host")
                    .at(line.text_at(*offset, "").location())
                    .hint("put no spaces around `=`, and quotes around a value that has spaces")
            })?;
            let value_offset = offset + line.text[*offset..].find('=').map_or(0, |index| index + 1);
            variables.replace(line.text_at(*offset, key).into(), self.parse_value(&line.text_at(value_offset, value)));
        }
        let variables = Arc::new(variables);
        for host in address::add_hosts(self.graph, &line.text_at(0, name))? {
            self.graph.add_to_group(self.group, host);
            self.graph.add_host_variables(host, &variables);
        }
        Ok(())
    }

    /// Splits a host's line as Python's `shlex` does, and returns each word with its offset.
    fn split_words(&self, line: &IniLine) -> Result<Vec<(usize, String)>> {
        let mut words = Vec::new();
        let mut word = None::<(usize, String)>;
        let mut quote = None;
        let mut characters = line.text.char_indices().peekable();
        while let Some((offset, c)) = characters.next() {
            let kept = match (quote, c) {
                (None, ' ' | '\t') => {
                    words.extend(word.take());
                    continue;
                }
                (None, '#') => {
                    if word.is_some() {
                        let message = "this `#` starts a comment; put quotes around the value if it is a part of it";
                        self.graph.controller.warn(message, line.text_at(offset, "").location());
                    }
                    break;
                }
                (None, '"' | '\'') => quote.replace(c),
                (Some(open), _) if c == open => quote.take().and(None),
                (None, '\\') => characters.next().map(|(_, next)| next).or(Some(c)),
                (Some('"'), '\\') => Some(characters.next_if(|(_, c)| matches!(c, '"' | '\\')).map_or(c, |(_, c)| c)),
                _ => Some(c),
            };
            word.get_or_insert((offset, String::new())).1.extend(kept);
        }
        if let Some(quote) = quote {
            return Err(Error::syntax(format!("a `{quote}` on this line is never closed")));
        }
        words.extend(word);
        Ok(words)
    }

    fn parse_value(&self, written: &Text) -> Value {
        let value = literal::parse(written);
        let is_secret = written.location().is_some_and(|location| location.source.is_confidential);
        if is_secret { self.graph.controller.secrets.add_and_mark(value) } else { value }
    }
}

fn validate_group_name(name: Text) -> Result<Text> {
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || matches!(c, ':' | ']')) {
        return Err(Error::syntax("expected the name of a group, which has no spaces, `:` or `]`"));
    }
    Ok(name)
}
