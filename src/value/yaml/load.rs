//! Builds values from the parser's events.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, ScalarStyle, ScanError, Span, Tag};

use super::scalar;
use super::syntax::{self, DEEPEST, Events};
use crate::value::vault::Encrypted;
use crate::value::{Error, Map, Place, Result, Source, Text, Value};

/// How much the aliases of a file may add to it, counting the bytes of text and `NODE_SIZE` for each value.
const LARGEST_EXPANSION: usize = 64 << 20;
const NODE_SIZE: usize = 16;

/// Each mend reads the text again; this many bytes may be read again in all.
const MENDING_BUDGET: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(super) struct Loader<'a> {
    source: &'a Arc<Source>,
    warn: &'a dyn Fn(String, &Place),
    trusted: bool,
    is_json: bool,
}

impl<'a> Loader<'a> {
    pub(super) fn for_project(source: &'a Arc<Source>, warn: &'a dyn Fn(String, &Place)) -> Self {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(without_bom(&source.text)).is_ok();
        Self { source, warn, trusted: true, is_json }
    }

    pub(super) fn for_data(source: &'a Arc<Source>) -> Self {
        Self { source, warn: &|_, _| (), trusted: false, is_json: false }
    }

    pub(super) fn all(self) -> Result<Vec<Value>> {
        Ok(self.documents()?.into_iter().map(|(value, _)| value).collect())
    }

    pub(super) fn single(self) -> Result<Value> {
        let mut documents = self.documents()?.into_iter();
        match (documents.next(), documents.next()) {
            (_, Some((_, place))) => Err(Error::syntax("expected one YAML document, but a second starts here")
                .at(&place)
                .hint("remove this `---`")),
            (first, None) => Ok(first.map(|(value, _)| value).unwrap_or_default()),
        }
    }

    fn documents(self) -> Result<Vec<(Value, Place)>> {
        let mut text = Cow::from(without_bom(&self.source.text));
        let mut mends_left = MENDING_BUDGET / (text.len() + 1);
        loop {
            let builder = Builder { loader: self, events: syntax::events(&text), anchors: HashMap::new(), expanded: 0 };
            let error = match builder.documents() {
                Ok(documents) => return Ok(documents),
                Err(Fault::Content(error)) => return Err(error),
                Err(Fault::Grammar(error)) => error,
            };
            match syntax::mend(&text, &error, self.is_json) {
                Some(mended) if mends_left > 0 => (text, mends_left) = (mended.into(), mends_left - 1),
                _ => return Err(syntax::explain(self.source, &error)),
            }
        }
    }
}

fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

enum Fault {
    Grammar(Box<ScanError>),
    Content(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Content(error)
    }
}

/// A value, with the size and height that it would have if its aliases were written out.
#[derive(Clone, Default)]
struct Node {
    value: Value,
    size: usize,
    height: usize,
}

impl Node {
    /// Counts `child` in, and gives its value.
    fn adopt(&mut self, child: Node) -> Value {
        self.size += child.size;
        self.height = self.height.max(child.height + 1);
        child.value
    }
}

/// What a node inherits from those around it.
#[derive(Clone, Copy)]
struct Within {
    depth: usize,
    trusted: bool,
}

struct Builder<'a> {
    loader: Loader<'a>,
    events: Events<'a>,
    anchors: HashMap<usize, Node>,
    expanded: usize,
}

impl<'a> Builder<'a> {
    fn documents(mut self) -> Result<Vec<(Value, Place)>, Fault> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(documents),
                (Event::DocumentStart { .. }, start) => {
                    let (event, span) = self.next()?;
                    let root = self.node(event, &span, Within { depth: 0, trusted: self.loader.trusted })?;
                    documents.push((root.value, self.place(&start)));
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Fault> {
        let next = self.events.next().ok_or_else(|| Error::syntax("the YAML ends too early"))?;
        next.map_err(|error| Fault::Grammar(error.into()))
    }

    fn place(&self, span: &Span) -> Place {
        syntax::place(self.loader.source, &span.start)
    }

    fn refuse(&self, error: Error, span: &Span) -> Fault {
        error.at(&self.place(span)).into()
    }

    fn node(&mut self, event: Event<'a>, span: &Span, within: Within) -> Result<Node, Fault> {
        let tag = event.tag().map(tag_name);
        let within = Within { trusted: within.trusted && tag.as_deref() != Some("!unsafe"), ..within };
        let inside = Within { depth: within.depth + 1, ..within };
        let node = match (&event, tag.as_deref()) {
            (Event::Scalar { value, style, .. }, tag) => {
                let size = NODE_SIZE + value.len();
                let value = self.scalar(value, style, tag, span, within).map_err(|error| self.refuse(error, span))?;
                Node { value, size, height: 0 }
            }
            (Event::Alias { anchor_id, .. }, _) => {
                return self.alias(*anchor_id, within).map_err(|error| self.refuse(error, span));
            }
            (Event::UnresolvedAlias { name, .. }, _) => {
                let name = if self.loader.source.confidential { "…" } else { name };
                let error = Error::syntax(format!("no anchor `&{name}` comes before this alias"));
                return Err(self.refuse(error.hint("put quotes around text that starts with `*`"), span));
            }
            _ if inside.depth > DEEPEST => return Err(self.refuse(syntax::too_deep(), span)),
            (Event::SequenceStart { .. }, None | Some("!" | "!unsafe" | "!!seq")) => self.list(inside)?,
            (Event::SequenceStart { .. }, Some("!!omap" | "!!pairs")) => {
                let list = self.list(inside)?;
                let entries = list.value.as_items().iter().filter_map(Value::as_map).flatten();
                Node { value: entries.map(|(key, value)| vec![key, value]).collect(), ..list }
            }
            (Event::MappingStart { .. }, None | Some("!" | "!unsafe" | "!!map")) => self.mapping(inside)?,
            (Event::MappingStart { .. }, Some("!!set")) => {
                let set = self.mapping(inside)?;
                Node { value: set.value.as_map().into_iter().flat_map(|map| map.keys()).collect(), ..set }
            }
            (_, tag) => return Err(self.refuse(self.wrong_tag(tag.unwrap_or_default(), "a list or mapping"), span)),
        };
        if let Some(anchor) = event.anchor_id() {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, within: Within) -> Result<Node> {
        let node = self.anchors.get(&anchor).ok_or_else(|| Error::syntax("this alias is inside its own anchor"))?;
        self.expanded += node.size;
        if self.expanded > LARGEST_EXPANSION {
            return Err(Error::syntax(format!("aliases expand past the limit of {} MiB", LARGEST_EXPANSION >> 20)));
        }
        if within.depth + node.height > DEEPEST {
            return Err(syntax::too_deep());
        }
        let value = if within.trusted == self.loader.trusted { node.value.clone() } else { distrust(&node.value) };
        Ok(Node { value, ..*node })
    }

    fn scalar(&self, text: &str, style: &ScalarStyle, tag: Option<&str>, span: &Span, within: Within) -> Result<Value> {
        let as_text = || {
            let mut place = self.place(span);
            if style.is_single_quoted() || style.is_double_quoted() {
                place.column += 1;
            } else if !style.is_plain() && !text.trim().is_empty() {
                // The parser skips the empty lines with which a block scalar starts.
                place.line -= text.bytes().take_while(|byte| *byte == b'\n').count().min(place.line - 1);
            }
            if within.trusted { Text::written(text, place) } else { Text::literal(text, place) }
        };
        let typed = match tag {
            None if style.is_plain() && self.loader.is_json => scalar::resolve_json(text),
            None | Some("!unsafe") if style.is_plain() => scalar::resolve_plain(text),
            Some("!") => scalar::resolve_plain(text),
            None | Some("!unsafe" | "!!str" | "!!python/str" | "!!python/unicode") => None,
            Some("!vault" | "!vault-encrypted") => Some(Encrypted::value(as_text())),
            Some(tag) => {
                let read = tag.strip_prefix("!!").and_then(scalar::reader_for);
                Some(read.and_then(|read| read(text)).ok_or_else(|| self.wrong_tag(tag, "this value"))?)
            }
        };
        Ok(typed.unwrap_or_else(|| as_text().into()))
    }

    fn wrong_tag(&self, tag: &str, target: &str) -> Error {
        // What follows a `!` in a vault is most likely a password.
        let tag = if self.loader.source.confidential { "!…" } else { tag };
        let error = Error::syntax(format!("the tag `{tag}` cannot be applied to {target}"));
        error.suggest(tag, ["!vault", "!unsafe"]).hint("put quotes around text that starts with `!`")
    }

    fn list(&mut self, within: Within) -> Result<Node, Fault> {
        let (mut list, mut items) = (Node { size: NODE_SIZE, height: 1, ..Node::default() }, Vec::new());
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Node { value: Value::List(items.into()), ..list }),
                (event, span) => items.push(list.adopt(self.node(event, &span, within)?)),
            }
        }
    }

    fn mapping(&mut self, within: Within) -> Result<Node, Fault> {
        let mut mapping = Node { size: NODE_SIZE, height: 1, ..Node::default() };
        let (mut own, mut merged) = (Map::new(), Map::new());
        loop {
            let (event, key_span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let is_merge =
                matches!(&event, Event::Scalar { value, style, tag: None, .. } if value == "<<" && style.is_plain());
            let key = mapping.adopt(self.node(event, &key_span, within)?);
            if matches!(key, Value::List(_) | Value::Map(_)) {
                let error = Error::syntax(format!("invalid YAML: {} cannot be a key", key.kind()));
                let error = if key.as_map().is_some() { error.hint(syntax::QUOTE_TEMPLATES) } else { error };
                return Err(self.refuse(error, &key_span));
            }
            let (event, span) = self.next()?;
            let value = mapping.adopt(self.node(event, &span, within)?);
            if is_merge {
                merge(&mut merged, &value).map_err(|error| self.refuse(error, &key_span))?;
                continue;
            }
            if own.contains_key(&key) {
                (self.loader.warn)(format!("the key `{key}` is given twice; the last wins"), &self.place(&key_span));
            }
            own.replace(key, value);
        }
        if !merged.is_empty() {
            merged.overlay(&own);
            own = merged;
        }
        let tagged = if self.loader.is_json { tagged_in_json(&own) } else { None };
        Ok(Node { value: tagged.unwrap_or_else(|| own.into()), ..mapping })
    }
}

/// The tag as people write it, whatever handle the document gave it.
fn tag_name(tag: &Tag) -> String {
    let full = [tag.handle(), tag.suffix()].concat();
    full.strip_prefix("tag:yaml.org,2002:").map(|name| format!("!!{name}")).unwrap_or(full)
}

/// Adds what a `<<` key names. Of several mappings, the first wins.
fn merge(merged: &mut Map, sources: &Value) -> Result<()> {
    for source in sources.as_list().unwrap_or(std::slice::from_ref(sources)).iter().rev() {
        let wrong = || Error::syntax(format!("`<<` takes a mapping or a list of mappings, not {}", source.kind()));
        merged.overlay(source.as_map().ok_or_else(wrong)?);
    }
    Ok(())
}

/// JSON has no tags, so Ansible writes `!vault` and `!unsafe` values as objects with one key.
fn tagged_in_json(object: &Map) -> Option<Value> {
    let (key, value) = object.first().filter(|_| object.len() == 1)?;
    match key.as_str()? {
        "__ansible_vault" => Some(Encrypted::value(value.as_text()?.clone())),
        "__ansible_unsafe" => Some(distrust(value)),
        _ => None,
    }
}

fn distrust(value: &Value) -> Value {
    match value {
        Value::Text(text) => text.place().map_or(text.clone(), |at| Text::literal(text.shared(), at.clone())).into(),
        Value::List(items) => items.iter().map(distrust).collect(),
        Value::Map(map) => map.iter().map(|(key, value)| (distrust(key), distrust(value))).collect::<Map>().into(),
        other => other.clone(),
    }
}

#[cfg(test)]
#[path = "load_tests.rs"]
mod tests;
