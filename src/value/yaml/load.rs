//! Builds values from the YAML parser's events.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, ScalarStyle, ScanError, Span, Tag};

use super::syntax::{self, Events, MAX_DEPTH};
use super::{kubectl, scalar};
use crate::value::vault::Encrypted;
use crate::value::{Error, Location, Map, Result, SourceText, Text, Value};

/// The most that aliases may add to a file's size. Each value counts as `NODE_SIZE` plus the bytes of its text.
const MAX_ALIAS_EXPANSION: usize = 64 << 20;
const NODE_SIZE: usize = 16;

/// Each workaround for the parser makes the whole text be parsed again. This limits the total of bytes parsed again.
const MAX_REPARSED_BYTES: usize = 64 << 20;

/// Loads the documents of one source, which is either a project file (trusted) or data (never a template).
#[derive(Clone, Copy)]
pub(super) struct YamlLoader<'a> {
    source: &'a Arc<SourceText>,
    warn: &'a dyn Fn(String, &Location),
    is_trusted: bool,
    is_json: bool,
    is_kubectl: bool,
}

impl<'a> YamlLoader<'a> {
    pub(super) fn for_project(source: &'a Arc<SourceText>, warn: &'a dyn Fn(String, &Location)) -> Self {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(without_bom(&source.text)).is_ok();
        Self { source, warn, is_trusted: true, is_json, is_kubectl: false }
    }

    pub(super) fn for_data(source: &'a Arc<SourceText>) -> Self {
        Self { source, warn: &|_, _| (), is_trusted: false, is_json: false, is_kubectl: false }
    }

    pub(super) fn for_kubectl(source: &'a Arc<SourceText>) -> Self {
        Self { is_kubectl: true, ..Self::for_data(source) }
    }

    pub(super) fn load_all(self) -> Result<Vec<Value>> {
        Ok(self.documents()?.into_iter().map(|(value, _)| value).collect())
    }

    pub(super) fn load_single(self) -> Result<Value> {
        let mut documents = self.documents()?.into_iter();
        match (documents.next(), documents.next()) {
            (_, Some((_, location))) => Err(Error::syntax("expected one YAML document, but a second starts here")
                .at(&location)
                .hint("remove this `---`")),
            (first, None) => Ok(first.map(|(value, _)| value).unwrap_or_default()),
        }
    }

    fn documents(self) -> Result<Vec<(Value, Location)>> {
        let mut text = Cow::from(without_bom(&self.source.text));
        let mut retries_left = MAX_REPARSED_BYTES / (text.len() + 1);
        loop {
            let builder =
                ValueBuilder { loader: self, events: syntax::events(&text), anchors: HashMap::new(), expanded_size: 0 };
            let error = match builder.documents() {
                Ok(documents) => return Ok(documents),
                Err(BuildError::Content(error)) => return Err(error),
                Err(BuildError::Parser(error)) => error,
            };
            match syntax::apply_workaround(&text, &error, self.is_json) {
                Some(fixed) if retries_left > 0 => {
                    text = fixed.into();
                    retries_left -= 1;
                }
                _ => return Err(syntax::describe_error(self.source, &error)),
            }
        }
    }
}

fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

enum BuildError {
    /// The parser rejected the text. There may be a workaround.
    Parser(Box<ScanError>),
    /// The text parses but cannot be loaded, for example because of an unknown tag.
    Content(Error),
}

impl From<Error> for BuildError {
    fn from(error: Error) -> Self {
        Self::Content(error)
    }
}

/// A value, with the size and height that it would have if its aliases were written out.
#[derive(Clone, Default)]
struct YamlNode {
    value: Value,
    size: usize,
    height: usize,
}

impl YamlNode {
    /// Adds the size and height of `child` to this node's, and returns the child's value.
    fn add_child(&mut self, child: YamlNode) -> Value {
        self.size += child.size;
        self.height = self.height.max(child.height + 1);
        child.value
    }
}

/// What a node inherits from its ancestors.
#[derive(Clone, Copy)]
struct NodeContext {
    depth: usize,
    is_trusted: bool,
    is_key: bool,
}

/// The state of one pass over the parser's events.
struct ValueBuilder<'a> {
    loader: YamlLoader<'a>,
    events: Events<'a>,
    anchors: HashMap<usize, YamlNode>,
    /// The total size that aliases have added so far.
    expanded_size: usize,
}

impl<'a> ValueBuilder<'a> {
    fn documents(mut self) -> Result<Vec<(Value, Location)>, BuildError> {
        let mut documents = Vec::new();
        loop {
            match self.next_event()? {
                (Event::StreamEnd { .. }, _) => return Ok(documents),
                (Event::DocumentStart { .. }, start) => {
                    let (event, span) = self.next_event()?;
                    let root = self.build_node(
                        event,
                        &span,
                        NodeContext { depth: 0, is_trusted: self.loader.is_trusted, is_key: false },
                    )?;
                    documents.push((root.value, self.location(&start)));
                }
                _ => {}
            }
        }
    }

    fn next_event(&mut self) -> Result<(Event<'a>, Span), BuildError> {
        let next = self.events.next().ok_or_else(|| Error::syntax("the YAML ends too early"))?;
        next.map_err(|error| BuildError::Parser(error.into()))
    }

    fn location(&self, span: &Span) -> Location {
        syntax::marker_location(self.loader.source, &span.start)
    }

    fn error_at(&self, error: Error, span: &Span) -> BuildError {
        error.at(&self.location(span)).into()
    }

    fn build_node(&mut self, event: Event<'a>, span: &Span, context: NodeContext) -> Result<YamlNode, BuildError> {
        // kubectl ignores the tag of a list or a mapping.
        let tag = event.tag().map(tag_name);
        let tag = tag.filter(|_| !self.loader.is_kubectl || matches!(event, Event::Scalar { .. }));
        let context = NodeContext { is_trusted: context.is_trusted && tag.as_deref() != Some("!unsafe"), ..context };
        let child_context = NodeContext { depth: context.depth + 1, is_key: false, ..context };
        let node = match (&event, tag.as_deref()) {
            (Event::Scalar { value, style, .. }, tag) => {
                let size = NODE_SIZE + value.len();
                let value =
                    self.build_scalar(value, style, tag, span, context).map_err(|error| self.error_at(error, span))?;
                YamlNode { value, size, height: 0 }
            }
            (Event::Alias { anchor_id, .. }, _) => {
                return self.resolve_alias(*anchor_id, context).map_err(|error| self.error_at(error, span));
            }
            (Event::UnresolvedAlias { name, .. }, _) => {
                let name = if self.loader.source.is_confidential { "…" } else { name };
                let error = Error::syntax(format!("no anchor `&{name}` comes before this alias"));
                return Err(self.error_at(error.hint("put quotes around text that starts with `*`"), span));
            }
            _ if child_context.depth > MAX_DEPTH => return Err(self.error_at(syntax::too_deep_error(), span)),
            (Event::SequenceStart { .. }, None | Some("!" | "!unsafe" | "!!seq")) => self.build_list(child_context)?,
            (Event::SequenceStart { .. }, Some("!!omap" | "!!pairs")) => {
                let list = self.build_list(child_context)?;
                let entries = list.value.as_items().iter().filter_map(Value::as_map).flatten();
                YamlNode { value: entries.map(|(key, value)| vec![key, value]).collect(), ..list }
            }
            (Event::MappingStart { .. }, None | Some("!" | "!unsafe" | "!!map")) => {
                self.build_mapping(child_context)?
            }
            (Event::MappingStart { .. }, Some("!!set")) => {
                let set = self.build_mapping(child_context)?;
                YamlNode { value: set.value.as_map().into_iter().flat_map(|map| map.keys()).collect(), ..set }
            }
            (_, tag) => {
                return Err(self.error_at(self.wrong_tag_error(tag.unwrap_or_default(), "a list or mapping"), span));
            }
        };
        if let Some(anchor) = event.anchor_id() {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn resolve_alias(&mut self, anchor: usize, context: NodeContext) -> Result<YamlNode> {
        let node = self.anchors.get(&anchor).ok_or_else(|| Error::syntax("this alias is inside its own anchor"))?;
        self.expanded_size += node.size;
        if self.expanded_size > MAX_ALIAS_EXPANSION {
            return Err(Error::syntax(format!("aliases expand past the limit of {} MiB", MAX_ALIAS_EXPANSION >> 20)));
        }
        if context.depth + node.height > MAX_DEPTH {
            return Err(syntax::too_deep_error());
        }
        let value =
            if context.is_trusted == self.loader.is_trusted { node.value.clone() } else { to_untrusted(&node.value) };
        Ok(YamlNode { value, ..*node })
    }

    fn build_scalar(
        &self,
        text: &str,
        style: &ScalarStyle,
        tag: Option<&str>,
        span: &Span,
        context: NodeContext,
    ) -> Result<Value> {
        let as_text = || {
            let mut location = self.location(span);
            if style.is_single_quoted() || style.is_double_quoted() {
                location.column += 1;
            } else if !style.is_plain() && !text.trim().is_empty() {
                // The parser's span leaves out the empty lines at the start of a block scalar.
                location.line -= text.bytes().take_while(|byte| *byte == b'\n').count().min(location.line - 1);
            }
            if context.is_trusted { Text::trusted(text, location) } else { Text::untrusted(text, location) }
        };
        let typed = match tag {
            Some("!vault" | "!vault-encrypted") => Some(Encrypted::new_value(as_text())),
            _ if self.loader.is_kubectl => {
                let wrong_tag = || self.wrong_tag_error(tag.unwrap_or_default(), "this value");
                let typed = kubectl::resolve(text, style.is_plain(), tag, wrong_tag)?;
                typed.map(if context.is_key { kubectl::to_key } else { kubectl::to_json_value }).transpose()?
            }
            None if style.is_plain() && self.loader.is_json => scalar::resolve_json(text),
            None | Some("!unsafe") if style.is_plain() => scalar::resolve_plain(text),
            Some("!!merge") if context.is_key => None,
            Some("!") => scalar::resolve_plain(text),
            None | Some("!unsafe" | "!!str" | "!!python/str" | "!!python/unicode") => None,
            Some(tag) => {
                let read = tag.strip_prefix("!!").and_then(scalar::parser_for_tag);
                Some(read.and_then(|read| read(text)).ok_or_else(|| self.wrong_tag_error(tag, "this value"))?)
            }
        };
        Ok(typed.unwrap_or_else(|| as_text().into()))
    }

    fn wrong_tag_error(&self, tag: &str, target: &str) -> Error {
        // In a vault, text after a `!` is most likely a password, so it is not shown.
        let tag = if self.loader.source.is_confidential { "!…" } else { tag };
        let error = Error::syntax(format!("the tag `{tag}` cannot be applied to {target}"));
        error.suggest(tag, ["!vault", "!unsafe"]).hint("put quotes around text that starts with `!`")
    }

    fn build_list(&mut self, context: NodeContext) -> Result<YamlNode, BuildError> {
        let mut list = YamlNode { size: NODE_SIZE, height: 1, ..YamlNode::default() };
        let mut items = Vec::new();
        loop {
            match self.next_event()? {
                (Event::SequenceEnd { .. }, _) => return Ok(YamlNode { value: Value::List(items.into()), ..list }),
                (event, span) => items.push(list.add_child(self.build_node(event, &span, context)?)),
            }
        }
    }

    fn build_mapping(&mut self, context: NodeContext) -> Result<YamlNode, BuildError> {
        let mut mapping = YamlNode { size: NODE_SIZE, height: 1, ..YamlNode::default() };
        let mut own = Map::new();
        let mut merged = Map::new();
        loop {
            let (event, key_span) = self.next_event()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let is_merge =
                matches!(&event, Event::Scalar { value, style, tag: None, .. } if value == "<<" && style.is_plain());
            let is_merge = is_merge || event.tag().is_some_and(|tag| tag_name(tag) == "!!merge");
            let key = mapping.add_child(self.build_node(event, &key_span, NodeContext { is_key: true, ..context })?);
            if matches!(key, Value::List(_) | Value::Map(_)) {
                let error = Error::syntax(format!("invalid YAML: {} cannot be a key", key.kind()));
                let error = if key.as_map().is_some() { error.hint(syntax::QUOTE_TEMPLATE_HINT) } else { error };
                return Err(self.error_at(error, &key_span));
            }
            let (event, span) = self.next_event()?;
            let value = mapping.add_child(self.build_node(event, &span, context)?);
            if is_merge {
                // For kubectl, a merge overrides the keys that come before it.
                let target = if self.loader.is_kubectl { &mut own } else { &mut merged };
                merge(target, &value).map_err(|error| self.error_at(error, &key_span))?;
                continue;
            }
            if own.contains_key(&key) && !self.loader.is_json {
                (self.loader.warn)(format!("the key `{key}` is given twice"), &self.location(&key_span));
            }
            own.replace(key, value);
        }
        if !merged.is_empty() {
            merged.overlay(&own);
            own = merged;
        }
        let tagged = if self.loader.is_json { decode_json_tag(&own) } else { None };
        Ok(YamlNode { value: tagged.unwrap_or_else(|| own.into()), ..mapping })
    }
}

/// The tag in its usual short form, such as `!!str`, whichever handle the document used for it.
fn tag_name(tag: &Tag) -> String {
    let full = [tag.handle(), tag.suffix()].concat();
    full.strip_prefix("tag:yaml.org,2002:").map(|name| format!("!!{name}")).unwrap_or(full)
}

/// Adds the mappings under a `<<` key to `merged`. If several have the same key, the first wins.
fn merge(merged: &mut Map, sources: &Value) -> Result<()> {
    for source in sources.as_list().unwrap_or(std::slice::from_ref(sources)).iter().rev() {
        let not_a_mapping =
            || Error::syntax(format!("`<<` takes a mapping or a list of mappings, not {}", source.kind()));
        merged.overlay(source.as_map().ok_or_else(not_a_mapping)?);
    }
    Ok(())
}

/// JSON has no tags, so Ansible writes `!vault` and `!unsafe` values as objects with one key.
fn decode_json_tag(object: &Map) -> Option<Value> {
    let (key, value) = object.first().filter(|_| object.len() == 1)?;
    match key.as_str()? {
        "__ansible_vault" => Some(Encrypted::new_value(value.as_text()?.clone())),
        "__ansible_unsafe" => Some(to_untrusted(value)),
        _ => None,
    }
}

/// Copies a value with all of its text marked as untrusted, so that none of it is rendered as a template.
fn to_untrusted(value: &Value) -> Value {
    match value {
        Value::Text(text) => {
            text.location().map_or(text.clone(), |location| Text::untrusted(text.to_shared(), location.clone())).into()
        }
        Value::List(items) => items.iter().map(to_untrusted).collect(),
        Value::Map(map) => {
            map.iter().map(|(key, value)| (to_untrusted(key), to_untrusted(value))).collect::<Map>().into()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
#[path = "load_tests.rs"]
mod tests;
