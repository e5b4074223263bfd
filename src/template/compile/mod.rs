//! The one rewriting pass.
//!
//! minijinja parses a template, and its tree is printed back as a template in which every operation on a value is a
//! call of one of the filters in `runtime::hooks`. minijinja then runs the loops, scopes, macros and inheritance,
//! while the hooks give values Python's meaning and Ansible's laziness.

mod expressions;
mod literal;
mod prepare;
mod statements;
mod syntax;

use minijinja::machinery::{self, ast};

use self::prepare::Prepared;
pub(super) use self::syntax::{Dialect, Form, Syntax};
use super::python::Step;
use super::registry::Kind;
use crate::value::Error;

/// What a template becomes. It depends on the text and the dialect alone, not on where the text was written.
pub(super) struct Rewritten {
    pub source: String,
    /// The syntax after any `#jinja2:` header, which included templates take on.
    pub syntax: Syntax,
    /// Set if the whole template is a variable and fixed steps from it, which needs no interpreter.
    pub path: Option<Path>,
    /// The filters, tests and lookups that it names.
    pub plugins: Vec<(Kind, String, usize)>,
}

pub(super) struct Path {
    pub name: String,
    pub steps: Vec<Step>,
    pub offset: usize,
}

/// A template that does not parse.
#[derive(Clone)]
pub(super) struct Flaw {
    pub error: Error,
    pub offset: usize,
}

impl Flaw {
    fn new(message: impl Into<String>, offset: usize) -> Self {
        Self { error: Error::syntax(message).context("syntax error in template"), offset }
    }

    pub fn of_parser(error: &minijinja::Error, offset: usize) -> Self {
        match error.detail().unwrap_or("it does not parse") {
            detail if detail.contains("recursion limits") => {
                Self::new("brackets and blocks are nested more deeply than the limit of 150 levels", offset)
            }
            detail => Self::new(detail, offset),
        }
    }

    fn hint(self, hint: impl Into<String>) -> Self {
        Self { error: self.error.hint(hint), ..self }
    }
}

/// A hook's first argument: the template's `id` and an offset in it.
pub(super) fn split_site(site: u64) -> (u32, usize) {
    ((site >> 32) as u32, site as u32 as usize)
}

/// Rewrites `text`. `id` goes into the sites, by which hooks tell where they were called.
pub(super) fn rewrite(text: &str, dialect: &Dialect, id: u32) -> Result<Rewritten, Flaw> {
    let (syntax, start) = match dialect.form {
        Form::Expression | Form::Included | Form::Isolated => (dialect.syntax.clone(), 0),
        Form::Inline | Form::File => dialect.syntax.with_header(text)?,
    };
    let prepared = Prepared::new(text, start, &syntax, dialect.form)?;
    let mut printer = Printer {
        prepared: &prepared,
        newline: syntax.newline(),
        id,
        form: dialect.form,
        source: String::new(),
        plugins: Vec::new(),
        keeps_backslashes: false,
        renders_literals: dialect.form == Form::Expression,

        macro_uses: Default::default(),
        can_leave_loop: false,
        loop_shape: String::new(),
    };
    let path = if dialect.form == Form::Expression {
        let expression = machinery::parse_expr(&prepared.source).map_err(|error| prepared.flaw(&error))?;
        printer.emit(&expression)?;
        printer.fixed_path(&expression)
    } else {
        let tree =
            machinery::parse(&prepared.source, "", prepared.config.clone()).map_err(|error| prepared.flaw(&error))?;
        printer.statement(&tree)?;
        let ast::Stmt::Template(template) = &tree else { unreachable!("`parse` returns a template") };
        match template.children.as_slice() {
            [ast::Stmt::EmitExpr(only)] => printer.fixed_path(&only.expr),
            _ => None,
        }
    };
    let Printer { source, plugins, .. } = printer;
    Ok(Rewritten { source, syntax, path, plugins })
}

struct Printer<'a> {
    prepared: &'a Prepared<'a>,
    newline: &'a str,
    id: u32,
    form: Form,
    source: String,
    plugins: Vec<(Kind, String, usize)>,
    /// In a playbook's `{{ }}`, YAML has had its turn at the backslashes, and Jinja gets none.
    keeps_backslashes: bool,
    /// In conditions and a lookup's terms, a quoted `'{{ name }}'` is itself a template.
    renders_literals: bool,

    /// Which of [`statements::MACRO_EXTRAS`] the macro being printed has named.
    macro_uses: [bool; 3],
    can_leave_loop: bool,
    /// How the innermost recursive loop unpacks its items.
    loop_shape: String,
}

impl Printer<'_> {
    fn write(&mut self, text: impl AsRef<str>) {
        self.source.push_str(text.as_ref());
    }

    fn quote(&mut self, text: &str) {
        self.write(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")));
    }

    /// Starts the call of a hook on what was printed last. The caller adds any arguments, and the `)`.
    fn hook(&mut self, name: &str, offset: usize) {
        self.write(format!("|{name}({}", u64::from(self.id) << 32 | offset as u64));
    }

    /// The whole call of a hook that takes no arguments.
    fn pipe(&mut self, name: &str, offset: usize) {
        self.hook(name, offset);
        self.write(")");
    }

    fn label(&mut self, label: &str) {
        self.write(",");
        self.quote(label);
    }

    fn start(&self, span: machinery::Span) -> usize {
        self.prepared.original_offset(span.start_offset as usize)
    }

    /// The text that the user wrote there.
    fn written(&self, span: machinery::Span) -> &str {
        &self.prepared.original[self.start(span)..self.prepared.original_offset(span.end_offset as usize)]
    }

    fn with_newlines(&self, text: &str) -> String {
        text.replace("\r\n", "\n").replace('\r', "\n").replace('\n', self.newline)
    }
}
