//! Jsonnet files as sources. They are evaluated in this process.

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

use super::SourceRenderer;
use crate::cluster::Json;
use crate::contract::Context;
use crate::modules::k8s::decryption::Decryptor;
use crate::value::{Error, Location, Result, SourceText};

/// Loads files for the Jsonnet interpreter, and keeps their text so that errors can point into it.
struct JsonnetLoader<'a, 'p> {
    context: &'a Context,
    decryptor: &'a Decryptor,
    libraries: Vec<PathBuf>,
    sources: Vec<(SpanContextId, Arc<SourceText>)>,
    loaded: HashMap<PathBuf, Thunk<'p>>,
    /// Why the last import failed. The interpreter's `ImportError` cannot carry a reason.
    import_error: Option<Error>,
}

impl SourceRenderer<'_> {
    /// Evaluates the file, and returns the manifests in its value as a list in JSON.
    pub(super) fn evaluate_jsonnet(&self, file: &Path, directory: &Path) -> Result<String> {
        let libraries = self
            .options
            .texts("jsonnet_libs")
            .iter()
            .map(|library| self.find_file(library, Some(directory)))
            .try_collect()?;
        let arena = Arena::new();
        let program = &mut Program::new(&arena);
        let mut loader = JsonnetLoader {
            context: self.context,
            decryptor: &self.decryptor,
            libraries,
            sources: Vec::new(),
            loaded: HashMap::new(),
            import_error: None,
        };
        let mut load_variables = |values_option, code_option| {
            let entries = |option| self.options.map(option).into_iter().flatten();
            let values = entries(values_option).map(|(name, value)| (name.to_string(), value.to_json().to_string()));
            let code = entries(code_option).map(|(name, value)| (name.to_string(), value.to_string()));
            let all = values.chain(code).unique_by(|(name, _)| name.clone()).map(|(name, text)| {
                Ok((
                    program.intern_str(&name),
                    loader.load(program, SourceText::new(format!("the variable `{name}`"), text))?,
                ))
            });
            all.collect::<Result<Vec<_>>>()
        };
        let variables = load_variables("ext_vars", "ext_code")?;
        let arguments = load_variables("tla_vars", "tla_code")?;
        for (name, thunk) in &variables {
            program.add_ext_var(*name, thunk);
        }
        let main = loader.load(program, self.context.controller().read_source(file)?)?;
        let mut evaluate = || {
            let mut value = program.eval_value(&main, &mut loader)?;
            if value.is_function() {
                value = program.eval_call(&main, &[], &arguments, &mut loader)?;
            }
            program.manifest_json(&value, true)
        };
        let value = evaluate().map_err(|error| loader.convert_error(program, error));
        let manifests = value.and_then(|value| list_manifests(&value));
        manifests.map_err(|error| error.context(format!("cannot evaluate `{}`", file.display())))
    }
}

/// Lists the manifests at any depth of `value`. A file with none, such as one of parameters, is other data. Anything
/// else beside manifests is an error, because it may be an object that has lost its `kind`.
fn list_manifests(value: &str) -> Result<String> {
    let value: Json = serde_json::from_str(value).map_err(|cause| Error::new(cause.to_string()))?;
    let (mut manifests, mut stray) = (Vec::new(), None);
    let mut pending = vec![(String::from("$"), &value)];
    while let Some((path, value)) = pending.pop() {
        match value {
            Json::Null => {}
            Json::Object(fields) if fields.contains_key("apiVersion") || fields.contains_key("kind") => {
                manifests.push(value);
            }
            Json::Object(fields) => {
                pending.extend(fields.iter().rev().map(|(key, inner)| (format!("{path}.{key}"), inner)));
            }
            Json::Array(items) => {
                pending.extend(items.iter().enumerate().rev().map(|(index, item)| (format!("{path}[{index}]"), item)));
            }
            // This is what `std.manifestYamlDoc` gives.
            Json::String(text) if text.contains("apiVersion") && text.contains("kind") => manifests.push(value),
            _ => stray = stray.or(Some(path)),
        }
    }
    match stray.filter(|_| !manifests.is_empty()) {
        Some(path) => Err(Error::new(format!("`{path}` is in no manifest"))
            .hint("give its object an `apiVersion` and a `kind`, or hide the field with `::`")),
        None => Ok(format!("{:#}", serde_json::json!(manifests))),
    }
}

impl<'p> JsonnetLoader<'_, 'p> {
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
                LoadError::Analyze(other) => (describe_error(&other), None),
                LoadError::Lex(other) => (describe_error(&other), None),
            };
            match span.and_then(|span| self.location(program, span)) {
                Some(location) => Error::new(message).at(&location),
                None => Error::new(message).context(format!("cannot read `{name}`")),
            }
        })
    }

    fn location(&self, program: &Program<'p>, span: SpanId) -> Option<Location> {
        let (id, start, _) = program.span_manager().get_span(span);
        let (_, source) = self.sources.iter().find(|(known, _)| *known == id)?;
        let before = source.text.get(..start)?;
        let column = before.chars().rev().take_while(|character| *character != '\n').count();
        Some(Location::new(source, before.matches('\n').count() + 1, column + 1))
    }

    fn convert_error(&mut self, program: &Program<'p>, error: EvalError) -> Error {
        use EvalErrorKind::{AssertFailed, CallParamNotBound, ExplicitError, Other, UnknownExtVar, UnknownObjectField};
        let (message, span) = match error.kind {
            _ if let Some(import_error) = self.import_error.take() => return import_error,
            ExplicitError { span, message } | AssertFailed { span, message: Some(message) } => (message, Some(span)),
            UnknownObjectField { span, field_name } => (format!("there is no field `{field_name}`"), Some(span)),
            UnknownExtVar { name } => (format!("`ext_vars` has no `{name}`"), None),
            CallParamNotBound { span, param_name } => (format!("the argument `{param_name}` is missing"), span),
            Other { span, message } => (message, span),
            other => (describe_error(&other), None),
        };
        let innermost = error.stack_trace.iter().rev().find_map(|item| match item {
            EvalStackTraceItem::Expr { span } => Some(*span),
            EvalStackTraceItem::Call { span, .. } | EvalStackTraceItem::ObjectField { span, .. } => *span,
            _ => None,
        });
        Error::new(message).at(&span.or(innermost).and_then(|span| self.location(program, span)))
    }

    /// Finds an import beside the importing file, or else in the last library directory that has it, and calls `read`
    /// on it.
    fn resolve_import<T>(
        &mut self,
        program: &mut Program<'p>,
        from: SpanId,
        name: &str,
        read: impl FnOnce(&mut Self, &mut Program<'p>, PathBuf) -> Result<T>,
    ) -> Result<T, ImportError> {
        let location = self.location(program, from);
        let beside = location.as_ref().and_then(|location| location.path().parent());
        let directories = beside.into_iter().chain(self.libraries.iter().rev().map(PathBuf::as_path));
        let found = directories.into_iter().find_map(|directory| directory.join(name).canonicalize().ok());
        let missing =
            || Error::new(format!("cannot find `{name}`")).hint("name its directory in `jsonnet_libs`").at(&location);
        found.ok_or_else(missing).and_then(|file| read(self, program, file)).map_err(|error| {
            self.import_error = Some(error);
            ImportError
        })
    }
}

/// Turns the name of an error, such as `DivByZero`, into words. The interpreter's errors have no messages.
fn describe_error(error: &impl Debug) -> String {
    let spaced = |character: char| {
        if character.is_uppercase() { format!(" {}", character.to_lowercase()) } else { character.into() }
    };
    format!("{error:?}").chars().take_while(|character| character.is_alphanumeric()).map(spaced).join("").trim().into()
}

impl<'p> Callbacks<'p> for JsonnetLoader<'_, 'p> {
    fn import(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Thunk<'p>, ImportError> {
        self.resolve_import(program, from, path, |loader, program, file| {
            if let Some(thunk) = loader.loaded.get(&file) {
                return Ok(thunk.clone());
            }
            let source = loader.decryptor.decrypt_source(loader.context.controller().read_source(&file)?)?;
            let thunk = loader.load(program, source)?;
            loader.loaded.insert(file, thunk.clone());
            Ok(thunk)
        })
    }

    fn import_str(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<String, ImportError> {
        self.import_bin(program, from, path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    fn import_bin(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Vec<u8>, ImportError> {
        self.resolve_import(program, from, path, |loader, _, file| loader.decryptor.read(&file))
    }

    fn trace(&mut self, _: &mut Program<'p>, message: &str, _: &[EvalStackTraceItem]) {
        self.context.warn(format!("std.trace: {message}"));
    }

    /// Always fails, because no native function is registered.
    fn native_call(
        &mut self,
        _: &mut Program<'p>,
        _: InternedStr<'p>,
        _: &[Value<'p>],
    ) -> Result<Value<'p>, NativeError> {
        Err(NativeError)
    }
}
