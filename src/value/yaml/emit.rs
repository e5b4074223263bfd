//! Writes YAML byte for byte as Ansible does, so that switching from Ansible to runbook changes no generated file.

mod scalar;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use crate::value::{Map, Value};
use scalar::Scalar;

/// The arguments of PyYAML's `dump`.
#[derive(Clone, Debug)]
pub struct YamlStyle {
    /// The number of spaces for each level, from 2 to 9. Any other number is treated as 2.
    pub indent: usize,
    /// The column after which lines are folded. A width of twice the indent or less is treated as 80.
    pub width: usize,
    /// Whether collections use flow style (brackets). With `None`, only collections of scalars do.
    pub flow: Option<bool>,
    pub quoting: Quoting,
    pub sort_keys: bool,
    pub canonical: bool,
    pub explicit_start: bool,
    pub explicit_end: bool,
}

/// The preferred style of scalars. A scalar whose content does not allow that style is quoted instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    Plain,
    Single,
    Double,
    Literal,
    Folded,
    /// `Literal` for text of several lines, and `Plain` otherwise.
    Readable,
    /// The styles that Kustomize chooses, which also keep the type of text for kubectl.
    Kustomize,
}

impl Default for YamlStyle {
    fn default() -> Self {
        Self {
            indent: 2,
            width: 80,
            flow: None,
            quoting: Quoting::Plain,
            sort_keys: true,
            canonical: false,
            explicit_start: false,
            explicit_end: false,
        }
    }
}

/// Writes block-style YAML with unsorted keys, for people to read in diffs.
pub fn to_block(value: &Value) -> String {
    let quoting = Quoting::Readable;
    dump(value, &YamlStyle { width: usize::MAX, flow: Some(false), quoting, sort_keys: false, ..YamlStyle::default() })
}

/// Writes a manifest with the quotes and the line breaks that Kustomize gives its text.
pub fn to_kustomize_style(value: &Value) -> String {
    dump(value, &YamlStyle { flow: Some(false), quoting: Quoting::Kustomize, ..YamlStyle::default() })
}

/// Writes one YAML document. A collection that appears twice is written twice, never as an alias.
pub fn dump(value: &Value, style: &YamlStyle) -> String {
    let mut style = style.clone();
    if !(2..=9).contains(&style.indent) {
        style.indent = 2;
    }
    if style.width <= style.indent * 2 {
        style.width = 80;
    }
    let mut emitter = Emitter { style, after_space: true, is_only_indentation: true, ..Emitter::default() };
    emitter.write_document(value);
    emitter.out
}

#[derive(Default)]
struct Emitter {
    style: YamlStyle,
    out: String,
    column: usize,
    /// The column at which the lines of the current node start. It is `None` outside the root node.
    current_indent: Option<usize>,
    in_flow: bool,
    after_space: bool,
    /// Whether the line so far holds only spaces and the indicators `-`, `?` and `:`, which count as indentation.
    is_only_indentation: bool,
    /// Whether the last block scalar keeps its final blank lines. If so, the document needs an end marker.
    is_open_ended: bool,
}

impl Emitter {
    fn write_document(&mut self, value: &Value) {
        if self.style.explicit_start || self.style.canonical {
            self.write_token("---");
        }
        if self.style.canonical {
            self.write_indent();
        }
        self.write_node(value, false);
        self.write_indent();
        if self.style.explicit_end || self.is_open_ended {
            self.out.push_str("...\n");
        }
    }

    fn write_node(&mut self, value: &Value, in_mapping: bool) {
        match value {
            Value::List(items) if self.uses_flow_style(items.iter()) => {
                self.write_flow_collection("!!seq", ["[", "]"], items.iter(), |emitter, item| {
                    emitter.write_node(item, false);
                });
            }
            Value::List(items) => self.write_block_list(items, in_mapping),
            Value::Map(map) if self.uses_flow_style(map.iter().flat_map(|(key, value)| [key, value])) => {
                self.write_flow_collection("!!map", ["{", "}"], self.ordered_entries(map), Self::write_flow_entry);
            }
            Value::Map(map) => self.write_block_map(map),
            scalar => self.write_scalar(&Scalar::new(scalar, self.style.quoting), false),
        }
    }

    fn uses_flow_style<'a>(&self, children: impl Iterator<Item = &'a Value>) -> bool {
        let mut children = children.peekable();
        let is_inline_scalar = |child: &Value| !matches!(child, Value::List(_) | Value::Map(_) | Value::Bytes(_));
        let forced = self.in_flow || self.style.canonical || children.peek().is_none();
        forced
            || self.style.flow.unwrap_or_else(|| self.style.quoting == Quoting::Plain && children.all(is_inline_scalar))
    }

    /// The entries in the order in which to write them. They stay unsorted if the keys cannot be compared.
    fn ordered_entries<'a>(&self, map: &'a Map) -> Vec<(&'a Value, &'a Value)> {
        let mut entries: Vec<_> = map.iter().collect();
        let comparable = || map.keys().zip(map.keys().skip(1)).all(|(a, b)| a.compare(b).is_some());
        if self.style.sort_keys && comparable() {
            entries.sort_by(|(a, _), (b, _)| a.compare(b).unwrap_or(Ordering::Equal));
        }
        entries
    }

    fn write_block_list(&mut self, items: &[Value], in_mapping: bool) {
        let outer = self.current_indent;
        if !in_mapping || self.is_only_indentation {
            self.current_indent = Some(outer.map_or(0, |margin| margin + self.style.indent));
        }
        for item in items {
            self.write_block_indicator("-");
            self.write_node(item, false);
        }
        self.current_indent = outer;
    }

    fn write_block_map(&mut self, map: &Map) {
        let outer = self.current_indent;
        self.current_indent = Some(outer.map_or(0, |margin| margin + self.style.indent));
        for (key, value) in self.ordered_entries(map) {
            self.write_indent();
            if !self.try_write_simple_key(key) {
                self.write_block_indicator("?");
                self.write_node(key, true);
                self.write_block_indicator(":");
            }
            self.write_node(value, true);
        }
        self.current_indent = outer;
    }

    fn write_flow_collection<T>(
        &mut self,
        tag: &str,
        [open, close]: [&str; 2],
        children: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) {
        if self.style.canonical {
            self.write_token(tag);
        }
        self.write_token(open);
        self.after_space = true;
        let outer = self.increase_indent();
        let was_in_flow = std::mem::replace(&mut self.in_flow, true);
        let mut has_children = false;
        for child in children {
            if std::mem::replace(&mut has_children, true) {
                self.write(",");
            }
            self.fold_if_needed();
            write(self, child);
        }
        self.current_indent = outer;
        self.in_flow = was_in_flow;
        if self.style.canonical && has_children {
            self.write(",");
            self.write_indent();
        }
        self.write(close);
    }

    fn write_flow_entry(&mut self, (key, value): (&Value, &Value)) {
        if self.style.canonical || !self.try_write_simple_key(key) {
            self.write_token("?");
            self.write_node(key, true);
            self.fold_if_needed();
            self.write_token(":");
        }
        self.write_node(value, true);
    }

    /// Writes `key:` if the key is a short scalar on one line, and returns whether it did.
    fn try_write_simple_key(&mut self, key: &Value) -> bool {
        if matches!(key, Value::List(_) | Value::Map(_)) {
            return false;
        }
        let scalar = Scalar::new(key, self.style.quoting);
        let is_simple = scalar.fits_a_simple_key();
        if is_simple {
            self.write_scalar(&scalar, true);
            self.write(":");
        }
        is_simple
    }

    /// Indents one level further for a scalar or a flow collection, and returns the previous indentation.
    fn increase_indent(&mut self) -> Option<usize> {
        self.current_indent.replace(self.current_indent.unwrap_or(0) + self.style.indent)
    }

    fn fold_if_needed(&mut self) {
        if self.style.canonical || self.column > self.style.width {
            self.write_indent();
        }
    }

    /// Moves to the current indentation. It starts a new line first, unless the line so far is only indentation that
    /// ends at or before that column.
    fn write_indent(&mut self) {
        let margin = self.current_indent.unwrap_or(0);
        if !self.is_only_indentation || self.column > margin || (self.column == margin && !self.after_space) {
            self.write_line_break('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', margin - self.column));
        self.column = margin;
        self.after_space = true;
    }

    fn write_line_break(&mut self, line_break: char) {
        self.out.push(line_break);
        self.column = 0;
        self.after_space = true;
        self.is_only_indentation = true;
    }

    fn write_block_indicator(&mut self, indicator: &str) {
        self.write_indent();
        self.write(indicator);
        self.is_only_indentation = true;
    }

    /// Writes `text`, with a space before it unless the output already ends in whitespace or an opening bracket.
    fn write_token(&mut self, text: &str) {
        if !self.after_space {
            self.write_char(' ');
        }
        self.write(text);
    }

    fn write(&mut self, text: &str) {
        text.chars().for_each(|c| self.write_char(c));
    }

    fn write_char(&mut self, c: char) {
        self.out.push(c);
        self.column += 1;
        self.after_space = false;
        self.is_only_indentation = false;
    }
}
