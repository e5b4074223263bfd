//! Jsonnet, evaluated in process.

use std::collections::HashMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use rsjsonnet_lang::arena::Arena;
use rsjsonnet_lang::interner::InternedStr;
use rsjsonnet_lang::parser::ParseError;
use rsjsonnet_lang::program::{
    AnalyzeError, Callbacks, EvalError, EvalErrorKind, EvalStackTraceItem, ImportError, LoadError, NativeError,
    Program, Thunk, Value,
};
use rsjsonnet_lang::span::{SpanContextId, SpanId};

use super::Job;
use crate::contract::Context;
use crate::value::{Error, Location, Result, SourceText};

struct Files<'a, 'p> {
    context: &'a Context,
    libraries: Vec<PathBuf>,
    sources: Vec<(SpanContextId, Arc<SourceText>)>,
    loaded: HashMap<PathBuf, Thunk<'p>>,
    /// Why an import failed, which the interpreter has no room for.
    fault: Option<Error>,
}

impl Job<'_> {
    /// The file's value, as JSON.
    pub(super) fn jsonnet(&self, file: &Path, folder: &Path) -> Result<String> {
        let libraries =
            self.options.texts("jsonnet_libs").iter().map(|it| self.find(it, Some(folder))).try_collect()?;
        let arena = Arena::new();
        let program = &mut Program::new(&arena);
        let mut files =
            Files { context: self.context, libraries, sources: Vec::new(), loaded: HashMap::new(), fault: None };
        let mut named = |of_values, of_code| {
            let entries = |option| self.options.map(option).into_iter().flatten();
            let values = entries(of_values).map(|(name, value)| (name.to_string(), value.to_json().to_string()));
            let code = entries(of_code).map(|(name, value)| (name.to_string(), value.to_string()));
            let all = values.chain(code).unique_by(|(name, _)| name.clone()).map(|(name, text)| {
                Ok((
                    program.intern_str(&name),
                    files.load(program, SourceText::new(format!("the variable `{name}`"), text))?,
                ))
            });
            all.collect::<Result<Vec<_>>>()
        };
        let (variables, arguments) = (named("ext_vars", "ext_code")?, named("tla_vars", "tla_code")?);
        variables.iter().for_each(|(name, thunk)| program.add_ext_var(*name, thunk));
        let main = files.load(program, self.context.controller().read_source(file)?)?;
        let mut evaluate = || {
            let mut value = program.eval_value(&main, &mut files)?;
            if value.is_function() {
                value = program.eval_call(&main, &[], &arguments, &mut files)?;
            }
            program.manifest_json(&value, true)
        };
        evaluate()
            .map_err(|error| files.explain(program, error).context(format!("cannot evaluate `{}`", file.display())))
    }
}

impl<'p> Files<'_, 'p> {
    fn load(&mut self, program: &mut Program<'p>, source: Arc<SourceText>) -> Result<Thunk<'p>> {
        let (id, _) = program.span_manager_mut().insert_source_context(source.text.len());
        self.sources.push((id, source.clone()));
        let name = source.path.display().to_string();
        program.load_source(id, source.text.as_bytes(), true, &name).map_err(|error| {
            let (message, span) = match error {
                LoadError::Parse(ParseError::Expected { span, .. }) => {
                    ("Jsonnet does not expect this here".into(), Some(span))
                }
                LoadError::Analyze(AnalyzeError::UnknownVariable { span, name }) => {
                    (format!("there is no variable `{name}`"), Some(span))
                }
                LoadError::Analyze(other) => (in_words(&other), None),
                LoadError::Lex(other) => (in_words(&other), None),
            };
            match span.and_then(|span| self.place(program, span)) {
                Some(place) => Error::new(message).at(&place),
                None => Error::new(message).context(format!("cannot read `{name}`")),
            }
        })
    }

    fn place(&self, program: &Program<'p>, span: SpanId) -> Option<Location> {
        let (id, start, _) = program.span_manager().get_span(span);
        let (_, source) = self.sources.iter().find(|(known, _)| *known == id)?;
        let before = source.text.get(..start)?;
        let column = before.chars().rev().take_while(|it| *it != '\n').count();
        Some(Location::new(source, before.matches('\n').count() + 1, column + 1))
    }

    fn explain(&mut self, program: &Program<'p>, error: EvalError) -> Error {
        use EvalErrorKind::{AssertFailed, CallParamNotBound, ExplicitError, Other, UnknownExtVar, UnknownObjectField};
        let (message, span) = match error.kind {
            _ if let Some(fault) = self.fault.take() => return fault,
            ExplicitError { span, message } | AssertFailed { span, message: Some(message) } => (message, Some(span)),
            UnknownObjectField { span, field_name } => (format!("there is no field `{field_name}`"), Some(span)),
            UnknownExtVar { name } => (format!("`ext_vars` has no `{name}`"), None),
            CallParamNotBound { span, param_name } => (format!("the argument `{param_name}` is missing"), span),
            Other { span, message } => (message, span),
            other => (in_words(&other), None),
        };
        let innermost = error.stack_trace.iter().rev().find_map(|item| match item {
            EvalStackTraceItem::Expr { span } => Some(*span),
            EvalStackTraceItem::Call { span, .. } | EvalStackTraceItem::ObjectField { span, .. } => *span,
            _ => None,
        });
        Error::new(message).at(&span.or(innermost).and_then(|span| self.place(program, span)))
    }

    /// Finds an import beside the file that asks for it, or else in the last library that has it.
    fn imported<T>(
        &mut self,
        program: &mut Program<'p>,
        from: SpanId,
        name: &str,
        read: impl FnOnce(&mut Self, &mut Program<'p>, PathBuf) -> Result<T>,
    ) -> Result<T, ImportError> {
        let place = self.place(program, from);
        let beside = place.as_ref().and_then(|place| place.path().parent());
        let folders = beside.into_iter().chain(self.libraries.iter().rev().map(PathBuf::as_path));
        let found = folders.into_iter().find_map(|folder| folder.join(name).canonicalize().ok());
        let missing =
            || Error::new(format!("cannot find `{name}`")).hint("name its folder in `jsonnet_libs`").at(&place);
        found.ok_or_else(missing).and_then(|file| read(self, program, file)).map_err(|fault| {
            self.fault = Some(fault);
            ImportError
        })
    }
}

/// The library's errors have only names, such as `DivByZero`.
fn in_words(error: &impl Debug) -> String {
    let spaced = |it: char| if it.is_uppercase() { format!(" {}", it.to_lowercase()) } else { it.into() };
    format!("{error:?}").chars().take_while(|it| it.is_alphanumeric()).map(spaced).join("").trim().into()
}

impl<'p> Callbacks<'p> for Files<'_, 'p> {
    fn import(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Thunk<'p>, ImportError> {
        self.imported(program, from, path, |files, program, file| {
            if let Some(thunk) = files.loaded.get(&file) {
                return Ok(thunk.clone());
            }
            let thunk = files.load(program, files.context.controller().read_source(&file)?)?;
            files.loaded.insert(file, thunk.clone());
            Ok(thunk)
        })
    }

    fn import_str(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<String, ImportError> {
        self.import_bin(program, from, path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    fn import_bin(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Vec<u8>, ImportError> {
        self.imported(program, from, path, |files, _, file| Ok(files.context.controller().read(&file)?.0))
    }

    fn trace(&mut self, _: &mut Program<'p>, message: &str, _: &[EvalStackTraceItem]) {
        self.context.warn(format!("std.trace: {message}"));
    }

    /// None is registered.
    fn native_call(
        &mut self,
        _: &mut Program<'p>,
        _: InternedStr<'p>,
        _: &[Value<'p>],
    ) -> Result<Value<'p>, NativeError> {
        Err(NativeError)
    }
}
