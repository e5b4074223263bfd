//! What a template may read, taken from its syntax. This covers the branches that a plan cannot follow because they
//! depend on an unknown value.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::compile::{TemplateDialect, TemplateForm};
use super::{Scope, TemplateFileOptions};
use crate::value::{Text, Value};

/// One thing that a template refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    /// A variable, followed by the attributes and keys that are constant.
    Variable { name: String, keys: Vec<Value> },
    /// The source of a lookup that only reads, or of a path with a computed key.
    Expression(String),
    /// The source of the expression that names an included template.
    Template(String),
}

impl Scope {
    /// The references of a value's template. A template that does not compile has none.
    pub fn references(&self, text: &Text) -> Vec<Reference> {
        if text.is_template() { self.references_in(text, &TemplateForm::Inline.into()) } else { Vec::new() }
    }

    /// Like [`Scope::references`], for a condition.
    pub fn condition_references(&self, text: &Text) -> Vec<Reference> {
        if text.is_trusted() && self.templar().is_expression(text) {
            self.references_in(text, &TemplateForm::Expression.into())
        } else {
            self.references(text)
        }
    }

    /// Like [`Scope::references`], for a template file.
    pub fn file_references(&self, path: &Path, options: &TemplateFileOptions) -> Vec<Reference> {
        let dialect = TemplateDialect { form: TemplateForm::File, syntax: options.into() };
        self.templar().read_template(path).map(|text| self.references_in(&text, &dialect)).unwrap_or_default()
    }

    fn references_in(&self, text: &Text, dialect: &TemplateDialect) -> Vec<Reference> {
        self.templar().compile(text, dialect).map(|compiled| compiled.references.clone()).unwrap_or_default()
    }

    /// Finds a template that the template file `including` includes or imports.
    pub fn find_included_template(&self, name: &str, including: Option<&Path>) -> Option<PathBuf> {
        let pending_files = &self.controller().pending_files;
        let mut candidates = self
            .include_directories(including)
            .into_iter()
            .map(|directory| directory.join(name.trim_start_matches('/')));
        candidates.find(|path| path.is_file() || pending_files.affects(path))
    }

    pub(super) fn include_directories(&self, including: Option<&Path>) -> Vec<PathBuf> {
        let directories = self.search_path().iter().map(PathBuf::as_path).chain(including.and_then(Path::parent));
        let with_templates = |directory: &Path| [directory.join("templates"), directory.to_owned()];
        directories.flat_map(with_templates).map(|directory| self.controller().absolute(directory)).unique().collect()
    }
}
