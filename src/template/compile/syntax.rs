//! Delimiters and whitespace rules, from a task's options or a `#jinja2:` header.

use minijinja::syntax::SyntaxConfig;

use super::{SyntaxError, literal};
use crate::template::TemplateFileOptions;
use crate::value::Value;

const HEADER_PREFIX: &str = "#jinja2:";

/// Everything, apart from its text, that decides how a template is compiled.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct TemplateDialect {
    pub form: TemplateForm,
    pub syntax: TemplateSyntax,
}

/// Where a template is used.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum TemplateForm {
    /// A value in a playbook or a file of variables.
    #[default]
    Inline,
    /// A condition or another expression without braces.
    Expression,
    /// A file that the `template` module or lookup renders.
    File,
    /// A file that another template loads, and that sees the variables.
    Included,
    /// A file that is imported or included without context, so it sees no variables.
    Isolated,
}

impl TemplateForm {
    pub(crate) fn is_included(self) -> bool {
        matches!(self, Self::Included | Self::Isolated)
    }
}

impl From<TemplateForm> for TemplateDialect {
    fn from(form: TemplateForm) -> Self {
        Self { form, syntax: TemplateSyntax::default() }
    }
}

/// The syntax options that were given. Any other option has Ansible's default.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct TemplateSyntax {
    options: TemplateFileOptions,
    line_statement_prefix: Option<String>,
    line_comment_prefix: Option<String>,
    keep_trailing_newline: Option<bool>,
}

impl From<&TemplateFileOptions> for TemplateSyntax {
    fn from(options: &TemplateFileOptions) -> Self {
        Self { options: TemplateFileOptions { name: None, ..options.clone() }, ..Self::default() }
    }
}

impl TemplateSyntax {
    pub(crate) fn newline(&self) -> &'static str {
        match self.options.newline_sequence.as_deref() {
            Some("\r\n" | r"\r\n") => "\r\n",
            Some("\r" | r"\r") => "\r",
            _ => "\n",
        }
    }

    pub(super) fn minijinja_config(&self) -> Result<SyntaxConfig, SyntaxError> {
        let options = &self.options;
        if !matches!(options.newline_sequence.as_deref(), None | Some("\n" | r"\n")) && self.newline() == "\n" {
            return Err(SyntaxError::new(r"`newline_sequence` must be `\n`, `\r` or `\r\n`", 0));
        }
        let or_default = |given: &Option<String>, default: &str| given.clone().unwrap_or_else(|| default.to_owned());
        SyntaxConfig::builder()
            .block_delimiters(
                or_default(&options.block_start_string, "{%"),
                or_default(&options.block_end_string, "%}"),
            )
            .variable_delimiters(
                or_default(&options.variable_start_string, "{{"),
                or_default(&options.variable_end_string, "}}"),
            )
            .comment_delimiters(
                or_default(&options.comment_start_string, "{#"),
                or_default(&options.comment_end_string, "#}"),
            )
            .line_statement_prefix(or_default(&self.line_statement_prefix, ""))
            .line_comment_prefix(or_default(&self.line_comment_prefix, ""))
            .trim_blocks(options.trim_blocks.unwrap_or(true))
            .lstrip_blocks(options.lstrip_blocks.unwrap_or(false))
            .keep_trailing_newline(self.keep_trailing_newline.unwrap_or(false))
            .build()
            .map_err(|_| SyntaxError::new("no delimiter may be empty, and those that start a tag must all differ", 0))
    }

    /// Applies the `#jinja2:` header of `text`, if it has one. Returns the resulting syntax and the offset after the
    /// header.
    pub(super) fn with_header(&self, text: &str) -> Result<(Self, usize), SyntaxError> {
        let mut syntax = self.clone();
        let Some(rest) = text.strip_prefix(HEADER_PREFIX) else { return Ok((syntax, 0)) };
        let (line, _) =
            rest.split_once('\n').ok_or_else(|| SyntaxError::new("a `#jinja2:` header must end its line", 0))?;
        let mut offset = HEADER_PREFIX.len();
        for pair in line.split(',') {
            let pair_offset = offset + pair.len() - pair.trim_start().len();
            let (name, value) =
                pair.split_once(':').ok_or_else(|| SyntaxError::new("expected `name: value`", pair_offset))?;
            syntax.set_option(name.trim(), value.trim()).map_err(|message| SyntaxError::new(message, pair_offset))?;
            offset += pair.len() + 1;
        }
        Ok((syntax, offset))
    }

    fn set_option(&mut self, name: &str, written: &str) -> Result<(), String> {
        let quoted = written.starts_with(['"', '\'']).then(|| literal::parse_string(written, false)).transpose()?;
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
