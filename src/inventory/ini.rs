//! Inventories in INI form.

use std::sync::Arc;

use indexmap::IndexMap;

use super::graph::{Graph, GroupId, UNGROUPED};
use super::{address, literal};
use crate::value::{Error, Location, Map, Result, SourceText, Text, Value};

pub(super) fn read(graph: &mut Graph, source: &Arc<SourceText>) -> Result<()> {
    let (variables, awaited) = Default::default();
    let mut reader = Reader { graph, group: UNGROUPED, section: Section::Hosts, variables, awaited };
    let mut lines = (1..).zip(lines(&source.text)).filter_map(|(number, line)| {
        let place = Location::new(source, number, line.chars().take_while(|c| c.is_whitespace()).count() + 1);
        Some(Line { text: line.trim(), place }).filter(|line| !is_blank_or_comment(line.text))
    });
    let outcome = lines.try_for_each(|line| reader.line(&line).map_err(|error| error.at(&line.place)));
    outcome.and(reader.end_section())?;
    let Some(Awaited { name, .. }) = reader.awaited.values().next() else { return Ok(()) };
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
enum Section {
    Hosts,
    Children,
    Variables,
}

struct Line<'a> {
    text: &'a str,
    place: Location,
}

impl Line<'_> {
    /// Text that is placed that many bytes into the line.
    fn piece(&self, offset: usize, text: &str) -> Text {
        let column = self.place.column + self.text[..offset].chars().count();
        Text::trusted(text, Location { column, ..self.place.clone() })
    }
}

/// A group that was named before its own section.
struct Awaited {
    name: Text,
    parents: Vec<GroupId>,
}

struct Reader<'a> {
    graph: &'a mut Graph,
    group: GroupId,
    section: Section,
    /// Those of the `:vars` section that is being read.
    variables: Map,
    awaited: IndexMap<Text, Awaited>,
}

impl Reader<'_> {
    fn line(&mut self, line: &Line) -> Result<()> {
        let header = line.text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        match (header.filter(|(_, after)| is_blank_or_comment(after)), self.section) {
            (Some((header, _)), _) => self.start_section(header, line),
            (None, Section::Hosts) => self.hosts(line),
            (None, Section::Children) => self.child(line),
            (None, Section::Variables) => self.variable(line),
        }
    }

    fn variable(&mut self, line: &Line) -> Result<()> {
        let (key, value) = line.text.split_once('=').ok_or_else(|| Error::syntax("expected `name=value`"))?;
        let written = line.piece(line.text.len() - value.trim_start().len(), value.trim_start());
        let value = self.typed(&written);
        if written.contains(" # ") && value.as_text() == Some(&written) {
            let message = "what follows `#` is a part of this value; put quotes around the value to say where it ends";
            self.graph.controller.warn(message, written.location());
        }
        self.variables.replace(line.piece(0, key.trim_end()).into(), value);
        Ok(())
    }

    fn start_section(&mut self, header: &str, line: &Line) -> Result<()> {
        self.end_section()?;
        let (name, kind) = header.split_once(':').unwrap_or((header, "hosts"));
        let name = group_name(line.piece(1, name))?;
        self.section = match kind {
            "hosts" => Section::Hosts,
            "children" => Section::Children,
            "vars" => Section::Variables,
            _ => {
                return Err(Error::syntax(format!("`:{kind}` is not a kind of section"))
                    .hint(format!("write `[{name}]`, `[{name}:vars]` or `[{name}:children]`")));
            }
        };
        let groups_before = self.graph.groups().len();
        self.group = self.graph.add_group(&name);
        if self.section == Section::Variables && self.graph.groups().len() > groups_before {
            self.wait_for(&name);
        }
        if self.section != Section::Variables {
            for parent in self.awaited.swap_remove(&name).into_iter().flat_map(|awaited| awaited.parents) {
                self.graph.nest(parent, self.group)?;
            }
        }
        Ok(())
    }

    fn end_section(&mut self) -> Result<()> {
        self.graph.give_group(self.group, std::mem::take(&mut self.variables).into())
    }

    fn wait_for(&mut self, name: &Text) -> &mut Awaited {
        self.awaited.entry(name.clone()).or_insert_with(|| Awaited { name: name.clone(), parents: Vec::new() })
    }

    fn child(&mut self, line: &Line) -> Result<()> {
        let name = group_name(line.piece(0, line.text.split('#').next().unwrap_or_default().trim_end()))?;
        let parent = self.group;
        match self.graph.find_group(&self.graph.valid_group_name(&name)) {
            Some(child) => drop(self.graph.nest(parent, child)?),
            None => self.wait_for(&name).parents.push(parent),
        }
        Ok(())
    }

    fn hosts(&mut self, line: &Line) -> Result<()> {
        let words = self.words(line)?;
        let Some(((_, name), assignments)) = words.split_first() else { return Ok(()) };
        if name.is_empty() || name == "---" || (name.ends_with(':') && !name.ends_with("::")) {
            return Err(Error::syntax(format!("`{name}` is not the name of a host"))
                .hint("the name of a YAML inventory ends in `.yml`, `.yaml` or `.json`, or has no extension"));
        }
        let mut variables = Map::new();
        for (offset, word) in assignments {
            let (key, value) = word.split_once('=').ok_or_else(|| {
                Error::syntax("expected `name=value` after the host")
                    .at(line.piece(*offset, "").location())
                    .hint("put no spaces around `=`, and quotes around a value that has spaces")
            })?;
            let value_offset = offset + line.text[*offset..].find('=').map_or(0, |at| at + 1);
            variables.replace(line.piece(*offset, key).into(), self.typed(&line.piece(value_offset, value)));
        }
        let variables = Arc::new(variables);
        for host in address::add_hosts(self.graph, &line.piece(0, name))? {
            self.graph.join(self.group, host);
            self.graph.give_host(host, &variables);
        }
        Ok(())
    }

    /// The words of a host's line as Python's `shlex` finds them, each with its offset.
    fn words(&self, line: &Line) -> Result<Vec<(usize, String)>> {
        let (mut words, mut word, mut quote) = (Vec::new(), None::<(usize, String)>, None);
        let mut characters = line.text.char_indices().peekable();
        while let Some((at, c)) = characters.next() {
            let kept = match (quote, c) {
                (None, ' ' | '\t') => {
                    words.extend(word.take());
                    continue;
                }
                (None, '#') => {
                    if word.is_some() {
                        let message = "this `#` starts a comment; put quotes around the value if it is a part of it";
                        self.graph.controller.warn(message, line.piece(at, "").location());
                    }
                    break;
                }
                (None, '"' | '\'') => quote.replace(c),
                (Some(open), _) if c == open => quote.take().and(None),
                (None, '\\') => characters.next().map(|(_, next)| next).or(Some(c)),
                (Some('"'), '\\') => Some(characters.next_if(|(_, c)| matches!(c, '"' | '\\')).map_or(c, |(_, c)| c)),
                _ => Some(c),
            };
            word.get_or_insert((at, String::new())).1.extend(kept);
        }
        if let Some(quote) = quote {
            return Err(Error::syntax(format!("a `{quote}` on this line is never closed")));
        }
        words.extend(word);
        Ok(words)
    }

    fn typed(&self, written: &Text) -> Value {
        let value = literal::read(written);
        if written.location().is_some_and(|place| place.source.is_confidential) {
            self.graph.controller.secrets.add_all(&value);
        }
        value
    }
}

fn group_name(name: Text) -> Result<Text> {
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || matches!(c, ':' | ']')) {
        return Err(Error::syntax("expected the name of a group, which has no spaces, `:` or `]`"));
    }
    Ok(name)
}
