//! Reads YAML as SOPS does. The MAC depends on its types and on keys such as `<<`, and its output keeps comments.

use std::collections::HashMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, Placement, Span, StrInput};
use regex::Regex;

use super::tree::Node;
use crate::value::yaml::{MAX_DEPTH, resolve_as_go};
use crate::value::{Error, Result, Value};

/// The most that aliases may add, in bytes of the file. SOPS writes none, but a plain document may have been added.
const MAX_ALIAS_EXPANSION: usize = 4 << 20;

/// What a scalar without quotes or a tag stands for, unless that is text.
pub(super) fn resolve(text: &str) -> Option<Node> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        let clock = r"[0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}(\.[0-9]+)?";
        let day = "[0-9]{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12][0-9]|3[01])";
        let zone = "(Z|[-+][0-9]{2}:[0-9]{2})";
        Regex::new(&format!("^{day}([Tt]{clock}{zone}| {clock})?$")).expect("a valid pattern")
    });
    match resolve_as_go(text) {
        Some(Value::Null) => Some(Node::Null),
        Some(Value::Bool(flag)) if text.eq_ignore_ascii_case(&flag.to_string()) => Some(Node::Bool(flag)),
        Some(Value::Int(number)) => Some(Node::Int(number)),
        Some(Value::Float(number)) => Some(Node::Float(number)),
        _ => TIME.is_match(text).then(|| Node::Time(text.into())),
    }
}

struct Comment {
    text: String,
    column: usize,
    is_inline: bool,
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    /// The comments that have no place yet.
    comments: Vec<Comment>,
    /// Each anchor's node, with its size and its height.
    anchors: HashMap<usize, (Node, usize, usize)>,
    size: usize,
    expanded_size: usize,
    deepest: usize,
}

pub(super) fn read(text: &str) -> Result<Vec<Node>> {
    let events = Parser::new_from_str(text);
    let mut reader =
        Reader { events, comments: Vec::new(), anchors: HashMap::new(), size: 0, expanded_size: 0, deepest: 0 };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(documents),
            (Event::DocumentStart { .. }, _) => {
                let (event, span) = reader.next()?;
                documents.extend(Some(reader.node(&event, &span, 0)?).filter(|document| *document != Node::Null));
            }
            _ => {}
        }
    }
}

fn invalid(span: &Span, cause: &str) -> Error {
    Error::syntax(format!("invalid YAML on line {}: {cause}", span.start.line()))
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        loop {
            let next = self.events.next().ok_or_else(|| Error::syntax("the YAML ends too early"))?;
            match next.map_err(|cause| Error::syntax(format!("invalid YAML on line {}", cause.marker().line())))? {
                (Event::Comment { value, .. }, _) if value.is_empty() => {}
                (Event::Comment { value, placement, .. }, span) => self.comments.push(Comment {
                    text: value.into_owned(),
                    column: span.start.col(),
                    is_inline: placement == Placement::Right,
                }),
                other => return Ok(other),
            }
        }
    }

    fn node(&mut self, event: &Event<'a>, span: &Span, depth: usize) -> Result<Node> {
        let (size_before, deepest_before) = (self.size, std::mem::replace(&mut self.deepest, depth));
        self.size += 1;
        let node = match event {
            _ if depth > MAX_DEPTH => return Err(invalid(span, "it is nested too deeply")),
            Event::Scalar { value, style, tag, .. } => {
                self.size += value.len();
                let typed = match tag.as_ref().map(|tag| tag.suffix()) {
                    Some("binary") => {
                        BASE64_STANDARD.decode(value.replace(char::is_whitespace, "")).ok().map(Node::Text)
                    }
                    None if style.is_plain() => resolve(value),
                    _ => None,
                };
                typed.unwrap_or_else(|| Node::Text(value.as_bytes().into()))
            }
            Event::Alias { anchor_id, .. } => {
                let anchor = self.anchors.get(anchor_id).ok_or_else(|| invalid(span, "an alias has no anchor"))?;
                self.size += anchor.1;
                self.expanded_size += anchor.1;
                self.deepest += anchor.2;
                if self.expanded_size > MAX_ALIAS_EXPANSION || self.deepest > MAX_DEPTH {
                    return Err(invalid(span, "its aliases expand too far"));
                }
                anchor.0.clone()
            }
            Event::SequenceStart { .. } => {
                Node::List(self.entries(false, span, depth)?.into_iter().map(|(_, item)| item).collect())
            }
            Event::MappingStart { .. } => Node::Map(self.entries(true, span, depth)?),
            _ => return Err(invalid(span, "a value is missing")),
        };
        if let Some(anchor) = event.anchor_id() {
            self.anchors.insert(anchor, (node.clone(), self.size - size_before, self.deepest - depth));
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    /// Reads a collection to its end. An item of a list has an empty key.
    fn entries(&mut self, has_keys: bool, start: &Span, depth: usize) -> Result<Vec<(String, Node)>> {
        let mut entries = Vec::new();
        loop {
            let (mut event, mut span) = self.next()?;
            let is_end = matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. });
            // At the end, a comment that is indented less belongs to an outer collection.
            let is_own = |comment: &&Comment| !is_end || comment.is_inline || comment.column >= start.start.col();
            let own = self.comments.iter().take_while(is_own).count();
            for comment in self.comments.drain(..own) {
                let place = entries.len().saturating_sub(usize::from(comment.is_inline));
                entries.insert(place, Node::comment_entry(&comment.text));
            }
            let mut key = String::new();
            if is_end {
                return Ok(entries);
            } else if has_keys {
                let Event::Scalar { value, .. } = event else { return Err(invalid(&span, "a key is not text")) };
                key = value.into_owned();
                self.size += key.len();
                (event, span) = self.next()?;
            }
            entries.push((key, self.node(&event, &span, depth + 1)?));
        }
    }
}
