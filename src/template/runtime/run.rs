//! The state of one rendering of a template, including the templates that it includes.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use itertools::Itertools;
use parking_lot::Mutex;

use super::output::OutputBuffer;
use super::{RenderFrame, RenderedValue};
use crate::template::compile::{TemplateDialect, TemplateForm, split_call_site};
use crate::template::error::{TemplateError, TemplateResult};
use crate::template::limits::{self, Nesting, NestingGuard};
use crate::template::position::TemplatePosition;
use crate::template::semantics::JinjaValue;
use crate::template::templar::CompiledTemplate;
use crate::value::{Error, Location, Text};

/// The only variable in minijinja's context. Hooks use it to find their [`TemplateRun`].
pub(super) const RUN_VARIABLE: &str = "_runbook";

/// Renders `text`, which must be trusted.
pub(crate) fn render(
    frame: &Arc<RenderFrame>,
    text: &Text,
    dialect: &TemplateDialect,
) -> TemplateResult<RenderedValue> {
    let position_at = |offset| TemplatePosition { template: text.clone(), offset };
    let _guard = Nesting::Variables.enter().map_err(|error| TemplateError::from(error).at(position_at(0)))?;
    let compiled = frame.scope.templar().compile(text, dialect)?;
    let newline = compiled.syntax.newline();
    let mut rendered = match &compiled.path {
        Some(path) => {
            let value = frame.follow_path(&path.name, frame.resolve(&path.name), &path.steps);
            let mut output = OutputBuffer::new(frame.scope.secrets());
            output
                .push_value(value, || position_at(path.offset))
                .map_err(|error| error.at(position_at(path.offset)))?;
            output.finish()
        }
        None => TemplateRun::execute(frame, text, compiled, dialect.form == TemplateForm::File)?,
    };
    // Restore the trailing newlines that the lexer and `trim_blocks` removed from the template.
    if let Some(result) =
        rendered.value.as_text().filter(|_| dialect.form != TemplateForm::Expression && text.ends_with('\n'))
    {
        let newlines = |text: &str| text.len() - text.trim_end_matches('\n').len();
        let missing = newlines(text).saturating_sub(newlines(result));
        if missing > 0 {
            rendered.value = Text::from(format!("{result}{}", newline.repeat(missing)))
                .with_secret_parts(result.secret_parts())
                .into();
        }
    }
    if text.has_secret() && dialect.form != TemplateForm::Expression {
        rendered.value = frame.mark_as_secret(rendered.value);
    }
    Ok(rendered)
}

/// The state that the hooks share while minijinja renders one template.
pub(super) struct TemplateRun {
    pub frame: Arc<RenderFrame>,
    text: Text,
    compiled: Arc<CompiledTemplate>,
    is_file: bool,
    /// The loop iterations, macro calls and includes so far.
    steps: AtomicUsize,
    /// The call site of the latest hook, for errors and warnings that are raised where no call site is at hand.
    pub(super) latest_call_site: AtomicU64,
    /// The lists and mappings that variables have resolved to. They are kept so that a template's changes to them last.
    resolved_collections: Mutex<HashMap<Box<str>, JinjaValue>>,
    /// A stack of buffers: the template's own output, then one capture for each open macro call or block.
    outputs: Mutex<Vec<(OutputBuffer, Option<NestingGuard>)>>,
    /// The id and the text of each included template, by the name and the form that it was requested with.
    included: Mutex<HashMap<(Text, TemplateForm), (u32, Text)>>,
    open_includes: Mutex<Vec<(TemplatePosition, NestingGuard)>>,
    /// The results of `escape` and `safe`, by address. They correspond to Jinja's `Markup` strings.
    pub(super) markup: Mutex<HashMap<usize, Text>>,
}

impl TemplateRun {
    fn execute(
        frame: &Arc<RenderFrame>,
        text: &Text,
        compiled: Arc<CompiledTemplate>,
        is_file: bool,
    ) -> TemplateResult<RenderedValue> {
        let run = Arc::new(Self {
            frame: frame.clone(),
            text: text.clone(),
            compiled,
            is_file,
            steps: AtomicUsize::new(0),
            latest_call_site: AtomicU64::new(0),
            resolved_collections: Mutex::default(),
            outputs: Mutex::new(vec![(OutputBuffer::new(frame.scope.secrets()), None)]),
            included: Mutex::default(),
            open_includes: Mutex::default(),
            markup: Mutex::default(),
        });
        let context = minijinja::Value::from_dyn_object(run.clone());
        if let Err(error) = run.compiled.template().and_then(|template| template.render(context)) {
            return Err(run.recover_error(&error, 0));
        }
        let mut rendered = run.outputs.lock().swap_remove(0).0.finish();
        rendered.value.require_defined()?;
        if run.included.lock().values().any(|(_, included)| included.has_secret()) {
            rendered.value = frame.mark_as_secret(rendered.value);
        }
        Ok(rendered)
    }

    /// Resolves a hook's call site to a position in this template or in an included one.
    pub(super) fn position(&self, call_site: u64) -> TemplatePosition {
        let (id, offset) = split_call_site(call_site);
        let included = || self.included.lock().values().find(|(known, _)| *known == id).map(|(_, text)| text.clone());
        let template = (id != self.compiled.id).then(included).flatten().unwrap_or_else(|| self.text.clone());
        TemplatePosition { template, offset }
    }

    pub(super) fn latest_position(&self) -> TemplatePosition {
        self.position(self.latest_call_site.load(Relaxed))
    }

    /// Recovers the [`TemplateError`] behind an error from minijinja. The error has aborted all open includes but the
    /// first `includes_left`, so those are closed and their positions are added to it.
    fn recover_error(&self, error: &minijinja::Error, includes_left: usize) -> TemplateError {
        let causes = || std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let recovered =
            causes().find_map(|cause| cause.downcast_ref::<TemplateError>().cloned()).unwrap_or_else(|| {
                let innermost =
                    causes().filter_map(|cause| cause.downcast_ref::<minijinja::Error>()).last().unwrap_or(error);
                let message = match innermost.detail() {
                    Some("recursion limit exceeded") => {
                        "blocks, macros and includes are nested past the limit of 500 scopes"
                    }
                    Some(detail) if detail.starts_with("cycle") => {
                        "a template `extends` itself, or one that extends it"
                    }
                    detail => detail.unwrap_or("the template cannot be rendered"),
                };
                TemplateError::new(message).at(self.latest_position())
            });
        self.open_includes
            .lock()
            .drain(includes_left..)
            .rev()
            .fold(recovered, |recovered, (position, _)| recovered.at(position))
    }

    pub(super) fn count_steps(&self, steps: usize) -> TemplateResult<()> {
        Ok(limits::check_step_count(self.steps.fetch_add(steps, Relaxed) + steps)?)
    }

    pub(super) fn resolve(&self, name: &str) -> Option<JinjaValue> {
        if let Some(known) = self.resolved_collections.lock().get(name) {
            return Some(known.clone());
        }
        let value = self.frame.resolve(name)?;
        if matches!(value, JinjaValue::List(_) | JinjaValue::Dict(_)) {
            self.resolved_collections.lock().insert(name.into(), value.clone());
        }
        Some(value)
    }

    /// Writes to the innermost buffer. In a capture, an "undefined" error becomes the captured value, so it is raised
    /// only if that value is used.
    pub(super) fn write_output(
        &self,
        call_site: u64,
        write: impl FnOnce(&mut OutputBuffer) -> TemplateResult<()>,
    ) -> TemplateResult<()> {
        let mut outputs = self.outputs.lock();
        let is_captured = outputs.len() > 1;
        let Some((output, _)) = outputs.last_mut() else { return Ok(()) };
        match write(output) {
            Err(error) if is_captured && error.is_undefined() => output.fail(error.at(self.position(call_site))),
            other => return other,
        }
        Ok(())
    }

    pub(super) fn begin_capture(&self, guard: Option<NestingGuard>) {
        self.outputs.lock().push((OutputBuffer::new(self.frame.scope.secrets()), guard));
    }

    pub(super) fn end_capture(&self) -> JinjaValue {
        let mut outputs = self.outputs.lock();
        let is_captured = outputs.len() > 1;
        outputs.pop_if(|_| is_captured).map_or(JinjaValue::NONE, |(output, _)| output.finish().value)
    }

    /// Runs `call` and returns its output as a value.
    pub(super) fn capture(&self, call: impl FnOnce() -> Result<minijinja::Value, minijinja::Error>) -> TemplateResult {
        let output_depth = self.outputs.lock().len();
        let include_depth = self.open_includes.lock().len();
        self.count_steps(1)?;
        self.begin_capture(Some(Nesting::Macros.enter()?));
        let result = call();
        self.outputs.lock().truncate(output_depth + 1);
        let value = self.end_capture();
        result.map(|_| value).map_err(|error| self.recover_error(&error, include_depth))
    }

    /// Compiles the first of `names` that exists, and returns its id for minijinja's loader.
    pub(super) fn enter_include(
        &self,
        names: &JinjaValue,
        is_optional: bool,
        form: TemplateForm,
        call_site: u64,
    ) -> TemplateResult<Option<u32>> {
        let names = if let JinjaValue::List(names) = names { names.items()? } else { vec![names.clone()] };
        let names: Vec<_> = names.iter().map(JinjaValue::require_text).try_collect()?;
        let found = names.iter().find_map(|name| self.load_include(name, form).transpose()).transpose()?;
        if found.is_none() && !is_optional {
            let directories = self.frame.scope.include_directories(self.file());
            let directories = directories.iter().map(|directory| format!("`{}`", directory.display())).join(", ");
            let error = Error::new(format!("cannot find the template `{}`", names.iter().join("` or `")));
            return Err(error.hint(format!("looked in {directories}")).into());
        }
        self.count_steps(1)?;
        self.open_includes.lock().push((self.position(call_site), Nesting::Includes.enter()?));
        Ok(found)
    }

    pub(super) fn leave_include(&self) {
        self.open_includes.lock().pop();
    }

    fn load_include(&self, name: &Text, form: TemplateForm) -> TemplateResult<Option<u32>> {
        let key = (name.clone(), form);
        if let Some((id, _)) = self.included.lock().get(&key) {
            return Ok(Some(*id));
        }
        let templar = self.frame.scope.templar();
        let Some(path) = self.frame.scope.find_included_template(name, self.file()) else { return Ok(None) };
        let text = templar.read_template(&path)?;
        let id = templar.compile(&text, &TemplateDialect { form, syntax: self.compiled.syntax.clone() })?.id;
        self.included.lock().insert(key, (id, text));
        Ok(Some(id))
    }

    /// The file that is being rendered, if the template is one.
    fn file(&self) -> Option<&Path> {
        self.text.location().filter(|_| self.is_file).map(Location::path)
    }
}

impl minijinja::value::Object for TemplateRun {
    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<minijinja::Value> {
        (name == RUN_VARIABLE).then(|| minijinja::Value::from_dyn_object(self.clone()))
    }
}

impl fmt::Debug for TemplateRun {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Run").field(&self.text).finish()
    }
}
