//! Writes YAML as Ansible does, to the byte, so that no file changes on the day of a switch.

mod scalar;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use crate::value::{Map, Value};
use scalar::Scalar;

/// The arguments of PyYAML's `dump`.
#[derive(Clone, Debug)]
pub struct Style {
    /// From 2 to 9. Anything else means 2.
    pub indent: usize,
    /// The column after which lines are folded. Twice the indent or less means 80.
    pub width: usize,
    /// Whether collections go in brackets. With `None`, those that hold only scalars do.
    pub flow: Option<bool>,
    pub quoting: Quoting,
    pub sort_keys: bool,
    pub canonical: bool,
    pub explicit_start: bool,
    pub explicit_end: bool,
}

/// The form that a scalar takes where its content allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    Plain,
    Single,
    Double,
    Literal,
    Folded,
    /// Literal for text of several lines, else plain.
    Readable,
}

impl Default for Style {
    fn default() -> Self {
        let (canonical, explicit_start, explicit_end) = Default::default();
        let quoting = Quoting::Plain;
        Self { indent: 2, width: 80, flow: None, quoting, sort_keys: true, canonical, explicit_start, explicit_end }
    }
}

/// Block-style YAML with keys in their own order, for people to read in diffs.
pub fn to_block(value: &Value) -> String {
    let quoting = Quoting::Readable;
    dump(value, &Style { width: usize::MAX, flow: Some(false), quoting, sort_keys: false, ..Style::default() })
}

/// One document. A collection that appears twice is written twice, never as an alias.
pub fn dump(value: &Value, style: &Style) -> String {
    let mut style = style.clone();
    if !(2..=9).contains(&style.indent) {
        style.indent = 2;
    }
    if style.width <= style.indent * 2 {
        style.width = 80;
    }
    let mut emitter = Emitter { style, after_space: true, only_indentation: true, ..Emitter::default() };
    emitter.document(value);
    emitter.out
}

#[derive(Default)]
struct Emitter {
    style: Style,
    out: String,
    column: usize,
    /// `None` outside every node.
    margin: Option<usize>,
    in_flow: bool,
    after_space: bool,
    /// The line so far holds only spaces and the `-`, `?` and `:` that count as indentation.
    only_indentation: bool,
    /// The last block scalar keeps its final blank lines, so the document needs an end marker.
    open_ended: bool,
}

impl Emitter {
    fn document(&mut self, value: &Value) {
        if self.style.explicit_start || self.style.canonical {
            self.word("---");
        }
        if self.style.canonical {
            self.fresh_line();
        }
        self.node(value, false);
        self.fresh_line();
        if self.style.explicit_end || self.open_ended {
            self.out.push_str("...\n");
        }
    }

    fn node(&mut self, value: &Value, in_mapping: bool) {
        match value {
            Value::List(items) if self.wants_flow(items.iter()) => {
                self.flow_collection("!!seq", ["[", "]"], items.iter(), |this, item| this.node(item, false));
            }
            Value::List(items) => self.block_list(items, in_mapping),
            Value::Map(map) if self.wants_flow(map.iter().flat_map(|(key, value)| [key, value])) => {
                self.flow_collection("!!map", ["{", "}"], self.entries(map), Self::flow_entry);
            }
            Value::Map(map) => self.block_map(map),
            scalar => self.scalar(&Scalar::new(scalar, self.style.quoting), false),
        }
    }

    fn wants_flow<'a>(&self, children: impl Iterator<Item = &'a Value>) -> bool {
        let mut children = children.peekable();
        let is_bare = |child: &Value| !matches!(child, Value::List(_) | Value::Map(_) | Value::Bytes(_));
        let forced = self.in_flow || self.style.canonical || children.peek().is_none();
        forced || self.style.flow.unwrap_or_else(|| self.style.quoting == Quoting::Plain && children.all(is_bare))
    }

    /// Keys that cannot be compared with each other stay in their own order.
    fn entries<'a>(&self, map: &'a Map) -> Vec<(&'a Value, &'a Value)> {
        let mut entries: Vec<_> = map.iter().collect();
        let comparable = || map.keys().zip(map.keys().skip(1)).all(|(a, b)| a.compare(b).is_some());
        if self.style.sort_keys && comparable() {
            entries.sort_by(|(a, _), (b, _)| a.compare(b).unwrap_or(Ordering::Equal));
        }
        entries
    }

    fn block_list(&mut self, items: &[Value], in_mapping: bool) {
        let outer = self.margin;
        if !in_mapping || self.only_indentation {
            self.margin = Some(outer.map_or(0, |margin| margin + self.style.indent));
        }
        for item in items {
            self.bullet("-");
            self.node(item, false);
        }
        self.margin = outer;
    }

    fn block_map(&mut self, map: &Map) {
        let outer = self.margin;
        self.margin = Some(outer.map_or(0, |margin| margin + self.style.indent));
        for (key, value) in self.entries(map) {
            self.fresh_line();
            if !self.simple_key(key) {
                self.bullet("?");
                self.node(key, true);
                self.bullet(":");
            }
            self.node(value, true);
        }
        self.margin = outer;
    }

    fn flow_collection<T>(
        &mut self,
        tag: &str,
        [open, close]: [&str; 2],
        children: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) {
        if self.style.canonical {
            self.word(tag);
        }
        self.word(open);
        self.after_space = true;
        let (outer, was_in_flow) = (self.deepen(), std::mem::replace(&mut self.in_flow, true));
        let mut any = false;
        for child in children {
            if std::mem::replace(&mut any, true) {
                self.write(",");
            }
            self.fold_if_due();
            write(self, child);
        }
        (self.margin, self.in_flow) = (outer, was_in_flow);
        if self.style.canonical && any {
            self.write(",");
            self.fresh_line();
        }
        self.write(close);
    }

    fn flow_entry(&mut self, (key, value): (&Value, &Value)) {
        if self.style.canonical || !self.simple_key(key) {
            self.word("?");
            self.node(key, true);
            self.fold_if_due();
            self.word(":");
        }
        self.node(value, true);
    }

    /// Writes `key:`, if the key is a short scalar of one line.
    fn simple_key(&mut self, key: &Value) -> bool {
        if matches!(key, Value::List(_) | Value::Map(_)) {
            return false;
        }
        let scalar = Scalar::new(key, self.style.quoting);
        let simple = scalar.fits_a_simple_key();
        if simple {
            self.scalar(&scalar, true);
            self.write(":");
        }
        simple
    }

    /// Moves the margin in for a scalar or a bracketed collection, and returns the one before.
    fn deepen(&mut self) -> Option<usize> {
        self.margin.replace(self.margin.unwrap_or(0) + self.style.indent)
    }

    fn fold_if_due(&mut self) {
        if self.style.canonical || self.column > self.style.width {
            self.fresh_line();
        }
    }

    /// Goes to the margin, on a new line unless this one can still take it.
    fn fresh_line(&mut self) {
        let margin = self.margin.unwrap_or(0);
        if !self.only_indentation || self.column > margin || (self.column == margin && !self.after_space) {
            self.line_break('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', margin - self.column));
        (self.column, self.after_space) = (margin, true);
    }

    fn line_break(&mut self, line_break: char) {
        self.out.push(line_break);
        (self.column, self.after_space, self.only_indentation) = (0, true, true);
    }

    fn bullet(&mut self, bullet: &str) {
        self.fresh_line();
        self.write(bullet);
        self.only_indentation = true;
    }

    /// Writes `text` apart from what came before.
    fn word(&mut self, text: &str) {
        if !self.after_space {
            self.put(' ');
        }
        self.write(text);
    }

    fn write(&mut self, text: &str) {
        text.chars().for_each(|c| self.put(c));
    }

    fn put(&mut self, c: char) {
        self.out.push(c);
        (self.column, self.after_space, self.only_indentation) = (self.column + 1, false, false);
    }
}
