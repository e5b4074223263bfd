//! Delimiters and whitespace rules, from a task's options or a `#jinja2:` header.

use minijinja::syntax::SyntaxConfig;

use super::{Flaw, literal};
use crate::template::FileOptions;
use crate::value::Value;

const HEADER: &str = "#jinja2:";

/// All that decides how a text is read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Dialect {
    pub form: Form,
    pub syntax: Syntax,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Form {
    /// A value in a playbook or a file of variables.
    #[default]
    Inline,
    /// A condition, without braces.
    Expression,
    File,
    Included,
    /// Imported or included without context: it sees no variables.
    Isolated,
}

impl Form {
    pub fn is_included(self) -> bool {
        matches!(self, Self::Included | Self::Isolated)
    }
}

impl From<Form> for Dialect {
    fn from(form: Form) -> Self {
        Self { form, syntax: Syntax::default() }
    }
}

/// What differs from Ansible's defaults.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Syntax {
    options: FileOptions,
    line_statement_prefix: Option<String>,
    line_comment_prefix: Option<String>,
    keep_trailing_newline: Option<bool>,
}

impl From<&FileOptions> for Syntax {
    fn from(options: &FileOptions) -> Self {
        Self { options: FileOptions { name: None, ..options.clone() }, ..Self::default() }
    }
}

impl Syntax {
    pub fn newline(&self) -> &'static str {
        match self.options.newline_sequence.as_deref() {
            Some("\r\n" | r"\r\n") => "\r\n",
            Some("\r" | r"\r") => "\r",
            _ => "\n",
        }
    }

    pub(super) fn config(&self) -> Result<SyntaxConfig, Flaw> {
        let options = &self.options;
        if !matches!(options.newline_sequence.as_deref(), None | Some("\n" | r"\n")) && self.newline() == "\n" {
            return Err(Flaw::new(r"`newline_sequence` must be `\n`, `\r` or `\r\n`", 0));
        }
        let or = |given: &Option<String>, usual: &str| given.clone().unwrap_or_else(|| usual.to_owned());
        SyntaxConfig::builder()
            .block_delimiters(or(&options.block_start_string, "{%"), or(&options.block_end_string, "%}"))
            .variable_delimiters(or(&options.variable_start_string, "{{"), or(&options.variable_end_string, "}}"))
            .comment_delimiters(or(&options.comment_start_string, "{#"), or(&options.comment_end_string, "#}"))
            .line_statement_prefix(or(&self.line_statement_prefix, ""))
            .line_comment_prefix(or(&self.line_comment_prefix, ""))
            .trim_blocks(options.trim_blocks.unwrap_or(true))
            .lstrip_blocks(options.lstrip_blocks.unwrap_or(false))
            .keep_trailing_newline(self.keep_trailing_newline.unwrap_or(false))
            .build()
            .map_err(|_| Flaw::new("no delimiter may be empty, and those that start a tag must all differ", 0))
    }

    /// This syntax as changed by the header of `text`, and where the template proper starts.
    pub(super) fn with_header(&self, text: &str) -> Result<(Self, usize), Flaw> {
        let mut syntax = self.clone();
        let Some(rest) = text.strip_prefix(HEADER) else { return Ok((syntax, 0)) };
        let (line, _) = rest.split_once('\n').ok_or_else(|| Flaw::new("a `#jinja2:` header must end its line", 0))?;
        let mut offset = HEADER.len();
        for pair in line.split(',') {
            let at = offset + pair.len() - pair.trim_start().len();
            let (name, value) = pair.split_once(':').ok_or_else(|| Flaw::new("expected `name: value`", at))?;
            syntax.set(name.trim(), value.trim()).map_err(|message| Flaw::new(message, at))?;
            offset += pair.len() + 1;
        }
        Ok((syntax, offset))
    }

    fn set(&mut self, name: &str, written: &str) -> Result<(), String> {
        let quoted = written.starts_with(['"', '\'']).then(|| literal::text(written, false)).transpose()?;
        let flag = Value::from(quoted.as_deref().unwrap_or(written)).to_boolean();
        let flag = || flag.map(Some).ok_or_else(|| format!("`{name}` must be `True` or `False`"));
        let text = || quoted.clone().map(Some).ok_or_else(|| format!("`{name}` must be quoted text"));
        match name {
            "block_start_string" => self.options.block_start_string = text()?,
            "block_end_string" => self.options.block_end_string = text()?,
            "variable_start_string" => self.options.variable_start_string = text()?,
            "variable_end_string" => self.options.variable_end_string = text()?,
            "comment_start_string" => self.options.comment_start_string = text()?,
            "comment_end_string" => self.options.comment_end_string = text()?,
            "newline_sequence" => self.options.newline_sequence = text()?,
            "line_statement_prefix" => self.line_statement_prefix = text()?,
            "line_comment_prefix" => self.line_comment_prefix = text()?,
            "trim_blocks" => self.options.trim_blocks = flag()?,
            "lstrip_blocks" => self.options.lstrip_blocks = flag()?,
            "keep_trailing_newline" => self.keep_trailing_newline = flag()?,
            _ => return Err(format!("a `#jinja2:` header cannot set `{name}`")),
        }
        Ok(())
    }
}
