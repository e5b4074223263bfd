//! Jinja's and Ansible's globals, such as `lookup`, `range` and `omit`. A variable of the same name hides a global.

use std::sync::Arc;

use super::RenderFrame;
use super::run::TemplateRun;
use crate::template::Read;
use crate::template::error::{TemplateError, TemplateResult};
use crate::template::semantics::{self, CallArguments, Dict, JinjaObject, JinjaValue, List, SequenceKind};

/// A global function's name and implementation.
#[derive(Clone, Copy)]
pub(crate) struct GlobalFunction(pub &'static str, pub(super) fn(&TemplateRun, CallArguments) -> TemplateResult);

const FUNCTIONS: &[GlobalFunction] = &[
    GlobalFunction("lookup", |run, arguments| run.call_lookup(arguments, false)),
    GlobalFunction("query", |run, arguments| run.call_lookup(arguments, true)),
    GlobalFunction("q", |run, arguments| run.call_lookup(arguments, true)),
    GlobalFunction("range", |_, arguments| range(arguments)),
    GlobalFunction("now", |run, arguments| {
        run.frame.scope.reads().record(Read::Volatile("the time"));
        semantics::now(arguments)
    }),
    GlobalFunction("dict", |_, arguments| arguments.into_entries("dict").map(Dict::of)),
    GlobalFunction("namespace", |_, arguments| {
        Ok(JinjaObject::Namespace(Dict::of(arguments.into_entries("namespace")?)).into())
    }),
    GlobalFunction("undef", |_, arguments| match arguments.bind("undef", ["hint"])? {
        [Some(hint)] if hint.is_true()? => Err(TemplateError::undefined(hint.to_text()?.as_str())),
        _ => Err(TemplateError::undefined("a mandatory variable has not been given a value")),
    }),
    GlobalFunction("cycler", |_, arguments| {
        let items = arguments.bind_with_rest("cycler", &["*"])?.1.positional;
        if items.is_empty() {
            return Err(CallArguments::missing_error("cycler", "items"));
        }
        Ok(JinjaObject::Cycler { items, position: 0.into() }.into())
    }),
    GlobalFunction("joiner", |_, arguments| {
        let [separator] = arguments.bind("joiner", ["sep"])?;
        Ok(JinjaObject::Joiner { separator: separator.unwrap_or(", ".into()), is_used: false.into() }.into())
    }),
];

pub(super) fn find(name: &str, frame: &Arc<RenderFrame>) -> Option<JinjaValue> {
    match name {
        "omit" => Some(JinjaValue::Omit),
        "vars" => Some(Dict::of_variables(frame)),
        _ => {
            FUNCTIONS.iter().find(|function| function.0 == name).map(|function| JinjaObject::Function(*function).into())
        }
    }
}

fn range(arguments: CallArguments) -> TemplateResult {
    let number = |given: JinjaValue| {
        i64::try_from(given.require_integer()?)
            .map_err(|_| TemplateError::new("a `range` goes past the limit of 64-bit numbers"))
    };
    let [start, stop, step] =
        arguments.bind("range", ["start", "stop", "step"])?.map(|given| given.map(number).transpose());
    let (start, stop, step) = match (start?, stop?, step?.unwrap_or(1)) {
        (_, _, 0) => return Err(TemplateError::new("the step of a `range` cannot be zero")),
        (Some(start), Some(stop), step) => (start, stop, step),
        (Some(stop), None, step) => (0, stop, step),
        (None, ..) => return Err(CallArguments::missing_error("range", "stop")),
    };
    Ok(List::of(SequenceKind::Range { start, stop, step }, Vec::new()))
}
