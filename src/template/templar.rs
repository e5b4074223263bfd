//! The template engine of a run.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use minijinja::Environment;
use parking_lot::RwLock;

use super::cache::Cache;
use super::compile::{self, Dialect, Flaw, Form, Syntax};
use super::fault::{Fault, Outcome};
use super::registry::{Kind, Registry};
use super::site::Site;
use super::{FileOptions, Lookup, runtime};
use crate::controller::Controller;
use crate::python::PythonWorker;
use crate::value::{Error, Location, Result, Text};

/// Compiles templates, and shares them among hosts and threads.
pub struct Templar {
    pub(super) controller: Arc<Controller>,
    pub(super) registry: Registry,
    pub(super) python: PythonWorker,
    /// Each template gets a copy of this one, so that no lock is shared by all of them.
    environment: Environment<'static>,
    compiled: Cache<Result<Arc<Compiled>, Flaw>>,
    /// The rewritten text of included templates, by id, for minijinja's loader.
    included: Arc<RwLock<HashMap<String, String>>>,
    next_id: AtomicU32,
}

pub(super) struct Compiled {
    pub id: u32,
    pub syntax: Syntax,
    pub path: Option<compile::Path>,
    plugins: Vec<(Kind, String, usize)>,
    environment: Environment<'static>,
}

impl Compiled {
    pub fn template(&self) -> Result<minijinja::Template<'_, '_>, minijinja::Error> {
        self.environment.get_template("")
    }
}

impl Templar {
    /// `lookups` are those that other layers bring.
    pub fn new(controller: Arc<Controller>, lookups: &[Lookup]) -> Arc<Self> {
        let included = Arc::<RwLock<HashMap<String, String>>>::default();
        let (mut environment, sources) = (runtime::environment(), included.clone());
        environment.set_loader(move |id| Ok(sources.read().get(id).cloned()));
        let (registry, compiled, next_id) = (Registry::new(lookups), Cache::new(), 0.into());
        let python = PythonWorker::new(controller.clone());
        Arc::new(Self { controller, registry, python, environment, compiled, included, next_id })
    }

    /// The short and the full names of all filters, tests or lookups, in no order.
    pub fn names(&self, kind: Kind) -> Vec<&'static str> {
        self.registry.names(kind)
    }

    /// Forgets filters, tests and lookups by their short names.
    #[cfg(fuzzing)]
    pub fn retain(&mut self, is_kept: fn(Kind, &str) -> bool) {
        self.registry.retain(is_kept);
    }

    pub fn check_name(&self, kind: Kind, name: &str) -> Result<()> {
        self.registry.check(kind, name)
    }

    /// What is wrong with a value's template, as far as can be told without rendering it:
    /// its syntax, and the filters, tests and lookups that it names.
    pub fn faults(&self, text: &Text) -> Vec<Finding> {
        if text.is_template() { self.faults_in(text, &Form::Inline.into()) } else { Vec::new() }
    }

    /// As [`Templar::faults`], for a condition or another expression without braces.
    pub fn expression_faults(&self, text: &Text) -> Vec<Finding> {
        if self.is_expression(text) { self.faults_in(text, &Form::Expression.into()) } else { self.faults(text) }
    }

    /// As [`Templar::faults`], for a template file.
    pub fn file_faults(&self, path: &Path, options: &FileOptions) -> Vec<Finding> {
        let dialect = Dialect { form: Form::File, syntax: options.into() };
        self.read(path).map_or_else(|error| vec![error.into()], |text| self.faults_in(&text, &dialect))
    }

    /// As [`Templar::faults`], for the name of a `with_*` loop.
    pub fn lookup_faults(&self, name: &Text) -> Vec<Finding> {
        let unknown = |error: Error| Finding {
            error: error.at(name.location()),
            unknown: Some((Kind::Lookup, name.to_string())),
        };
        Vec::from_iter(self.registry.check(Kind::Lookup, name).err().map(unknown))
    }

    fn faults_in(&self, text: &Text, dialect: &Dialect) -> Vec<Finding> {
        let unknown = |(kind, name, offset): &(Kind, String, usize)| {
            let error = self.registry.check(*kind, name).err()?;
            Some(Finding {
                error: error.at(&Site { template: text.clone(), offset: *offset }.place()),
                unknown: Some((*kind, name.clone())),
            })
        };
        match self.compile(text, dialect) {
            Ok(compiled) => compiled.plugins.iter().filter_map(unknown).collect(),
            Err(fault) => vec![Error::from(fault).into()],
        }
    }

    /// Whether any braces in it are inside its quotes, rather than around some of it.
    pub(super) fn is_expression(&self, text: &Text) -> bool {
        !text.is_template() || self.compile(text, &Form::Expression.into()).is_ok()
    }

    /// A template file is read each time, since the play may write it.
    pub(super) fn read(&self, path: &Path) -> Result<Text> {
        let source = self.controller.read_source(path)?;
        Ok(Text::trusted(source.text.as_str(), Location::new(&source, 1, 1)))
    }

    pub(super) fn compile(&self, text: &Text, dialect: &Dialect) -> Outcome<Arc<Compiled>> {
        let compiled = self.compiled.get_or(text, dialect, || self.compile_afresh(text, dialect));
        compiled.map_err(|flaw| Fault::from(flaw.error).at(Site { template: text.clone(), offset: flaw.offset }))
    }

    fn compile_afresh(&self, text: &str, dialect: &Dialect) -> Result<Arc<Compiled>, Flaw> {
        let id = self.next_id.fetch_add(1, Relaxed);
        let compile::Rewritten { source, syntax, path, plugins } = compile::rewrite(text, dialect, id)?;
        let mut environment = self.environment.clone();
        if dialect.form.is_included() {
            self.included.write().insert(id.to_string(), source);
        } else if path.is_none() {
            environment.add_template_owned("", source).map_err(|error| Flaw::of_parser(&error, 0))?;
        }
        Ok(Arc::new(Compiled { id, syntax, path, plugins, environment }))
    }
}

/// Something wrong with a template that was not rendered.
pub struct Finding {
    pub error: Error,
    /// The filter, test or lookup that is not there, if that is what is wrong.
    pub unknown: Option<(Kind, String)>,
}

impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        Self { error, unknown: None }
    }
}
