//! One run of one template, with the templates that it includes.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use itertools::Itertools;
use parking_lot::Mutex;

use super::output::Output;
use super::{Frame, Rendered};
use crate::template::compile::{Dialect, Form, split_site};
use crate::template::fault::{Fault, Outcome};
use crate::template::limits::{self, Level, Nesting};
use crate::template::python::Live;
use crate::template::site::Site;
use crate::template::templar::Compiled;
use crate::value::{Error, Text};

/// The one name in minijinja's context, by which hooks find their run.
pub(super) const RUN: &str = "_runbook";

/// Renders `text`, which must be trusted.
pub fn render(frame: &Arc<Frame>, text: &Text, dialect: &Dialect) -> Outcome<Rendered> {
    let site = |offset| Site { template: text.clone(), offset };
    let _level = Nesting::Variables.enter().map_err(|error| Fault::from(error).at(site(0)))?;
    let compiled = frame.scope.templar().compile(text, dialect)?;
    let newline = compiled.syntax.newline();
    let mut rendered = match &compiled.path {
        Some(path) => {
            let value = frame.follow(&path.name, frame.resolve(&path.name), &path.steps);
            let mut output = Output::default();
            output.value(value, || site(path.offset)).map_err(|fault| fault.at(site(path.offset)))?;
            output.finish()
        }
        None => Run::execute(frame, text, compiled, dialect.form == Form::File)?,
    };
    // Text gets back the final newlines that the lexer and `trim_blocks` took from the template.
    if let Some(result) = rendered.value.as_text().filter(|_| dialect.form != Form::Expression && text.ends_with('\n'))
    {
        let newlines = |text: &str| text.len() - text.trim_end_matches('\n').len();
        let missing = newlines(text).saturating_sub(newlines(result));
        if missing > 0 {
            rendered.value = format!("{result}{}", newline.repeat(missing)).into();
        }
    }
    Ok(rendered)
}

pub struct Run {
    pub frame: Arc<Frame>,
    text: Text,
    compiled: Arc<Compiled>,
    is_file: bool,
    steps: AtomicUsize,
    /// Of the latest hook, for the errors and warnings that are raised outside of one.
    pub(super) latest_site: AtomicU64,
    /// The collections among the variables used so far, kept so that a change to one of them lasts.
    variables: Mutex<HashMap<Box<str>, Live>>,
    /// The template's own output, and above it that of each open macro call or block.
    outputs: Mutex<Vec<(Output, Option<Level>)>>,
    /// Each template that has been included, by the name that it was asked for under.
    included: Mutex<HashMap<(Text, Form), (u32, Text)>>,
    open_includes: Mutex<Vec<(Site, Level)>>,
    /// The results of `escape` and `safe`.
    pub(super) markup: Mutex<HashMap<usize, Text>>,
}

impl Run {
    fn execute(frame: &Arc<Frame>, text: &Text, compiled: Arc<Compiled>, is_file: bool) -> Outcome<Rendered> {
        let run = Arc::new(Self {
            frame: frame.clone(),
            text: text.clone(),
            compiled,
            is_file,
            steps: AtomicUsize::new(0),
            latest_site: AtomicU64::new(0),
            variables: Mutex::default(),
            outputs: Mutex::new(vec![Default::default()]),
            included: Mutex::default(),
            open_includes: Mutex::default(),
            markup: Mutex::default(),
        });
        let context = minijinja::Value::from_dyn_object(run.clone());
        if let Err(error) = run.compiled.template().and_then(|template| template.render(context)) {
            return Err(run.unwind(&error, 0));
        }
        let rendered = run.outputs.lock().swap_remove(0).0.finish();
        rendered.value.defined()?;
        Ok(rendered)
    }

    pub(super) fn site(&self, site: u64) -> Site {
        let (id, offset) = split_site(site);
        let included = || self.included.lock().values().find(|(known, _)| *known == id).map(|(_, text)| text.clone());
        let template = (id != self.compiled.id).then(included).flatten().unwrap_or_else(|| self.text.clone());
        Site { template, offset }
    }

    pub(super) fn latest_site(&self) -> Site {
        self.site(self.latest_site.load(Relaxed))
    }

    /// The fault behind an error of minijinja's, which ended all includes but the first `includes_left`.
    fn unwind(&self, error: &minijinja::Error, includes_left: usize) -> Fault {
        let causes = || std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let fault = causes().find_map(|cause| cause.downcast_ref::<Fault>().cloned()).unwrap_or_else(|| {
            let innermost =
                causes().filter_map(|cause| cause.downcast_ref::<minijinja::Error>()).last().unwrap_or(error);
            let message = match innermost.detail() {
                Some("recursion limit exceeded") => {
                    "blocks, macros and includes are nested past the limit of 500 scopes"
                }
                Some(detail) if detail.starts_with("cycle") => "a template `extends` itself, or one that extends it",
                detail => detail.unwrap_or("the template cannot be rendered"),
            };
            Fault::new(message).at(self.latest_site())
        });
        self.open_includes.lock().drain(includes_left..).rev().fold(fault, |fault, (site, _)| fault.at(site))
    }

    pub(super) fn count_steps(&self, steps: usize) -> Outcome<()> {
        Ok(limits::check_steps(self.steps.fetch_add(steps, Relaxed) + steps)?)
    }

    pub(super) fn resolve(&self, name: &str) -> Option<Live> {
        if let Some(known) = self.variables.lock().get(name) {
            return Some(known.clone());
        }
        let value = self.frame.resolve(name)?;
        if matches!(value, Live::List(_) | Live::Dict(_)) {
            self.variables.lock().insert(name.into(), value.clone());
        }
        Some(value)
    }

    /// Writes to the innermost output. A failure in a captured one becomes its value, and counts only if that is used.
    pub(super) fn output(&self, site: u64, write: impl FnOnce(&mut Output) -> Outcome<()>) -> Outcome<()> {
        let mut outputs = self.outputs.lock();
        let is_captured = outputs.len() > 1;
        let Some((output, _)) = outputs.last_mut() else { return Ok(()) };
        match write(output) {
            Err(fault) if is_captured && fault.is_undefined() => output.fail(fault.at(self.site(site))),
            other => return other,
        }
        Ok(())
    }

    pub(super) fn begin_capture(&self, level: Option<Level>) {
        self.outputs.lock().push((Output::default(), level));
    }

    pub(super) fn end_capture(&self) -> Live {
        let mut outputs = self.outputs.lock();
        let is_captured = outputs.len() > 1;
        outputs.pop_if(|_| is_captured).map_or(Live::NONE, |(output, _)| output.finish().value)
    }

    /// What `call` outputs, as a value.
    pub(super) fn capture(&self, call: impl FnOnce() -> Result<minijinja::Value, minijinja::Error>) -> Outcome {
        let (outputs, includes) = (self.outputs.lock().len(), self.open_includes.lock().len());
        self.count_steps(1)?;
        self.begin_capture(Some(Nesting::Macros.enter()?));
        let result = call();
        self.outputs.lock().truncate(outputs + 1);
        let value = self.end_capture();
        result.map(|_| value).map_err(|error| self.unwind(&error, includes))
    }

    /// Compiles the first of `names` that is found, and returns what minijinja's loader knows it as.
    pub(super) fn enter(&self, names: &Live, is_optional: bool, form: Form, site: u64) -> Outcome<Option<u32>> {
        let names = if let Live::List(names) = names { names.items()? } else { vec![names.clone()] };
        let names: Vec<_> = names.iter().map(Live::text).try_collect()?;
        let found = names.iter().find_map(|name| self.load(name, form).transpose()).transpose()?;
        if found.is_none() && !is_optional {
            let folders = self.folders().iter().map(|folder| format!("`{}`", folder.display())).join(", ");
            let error = Error::new(format!("cannot find the template `{}`", names.iter().join("` or `")));
            return Err(error.hint(format!("looked in {folders}")).into());
        }
        self.count_steps(1)?;
        self.open_includes.lock().push((self.site(site), Nesting::Includes.enter()?));
        Ok(found)
    }

    pub(super) fn leave(&self) {
        self.open_includes.lock().pop();
    }

    fn load(&self, name: &Text, form: Form) -> Outcome<Option<u32>> {
        let key = (name.clone(), form);
        if let Some((id, _)) = self.included.lock().get(&key) {
            return Ok(Some(*id));
        }
        let templar = self.frame.scope.templar();
        let mut candidates = self.folders().into_iter().map(|folder| folder.join(name.trim_start_matches('/')));
        let Some(path) = candidates.find(|path| path.is_file()) else { return Ok(None) };
        let text = templar.read(&path)?;
        let id = templar.compile(&text, &Dialect { form, syntax: self.compiled.syntax.clone() })?.id;
        self.included.lock().insert(key, (id, text));
        Ok(Some(id))
    }

    fn folders(&self) -> Vec<PathBuf> {
        let scope = &self.frame.scope;
        let own = self.text.location().filter(|_| self.is_file).and_then(|place| place.path().parent());
        let folders = scope.search_path().iter().map(PathBuf::as_path).chain(own);
        let both = |folder: &Path| [folder.join("templates"), folder.to_owned()];
        folders.flat_map(both).map(|folder| scope.controller().absolute(folder)).unique().collect()
    }
}

impl minijinja::value::Object for Run {
    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<minijinja::Value> {
        (name == RUN).then(|| minijinja::Value::from_dyn_object(self.clone()))
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Run").field(&self.text).finish()
    }
}
