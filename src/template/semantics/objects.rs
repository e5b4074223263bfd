//! The template values that are not data: functions, bound methods, namespaces, cyclers, joiners and minijinja's
//! objects.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::{CallArguments, JinjaValue, collection_methods, dates, encodings, text_methods};
use crate::template::error::{TemplateError, TemplateResult};
use crate::template::runtime::{GlobalFunction, from_minijinja};
use crate::value::{Error, Value};

pub(crate) enum JinjaObject {
    Function(GlobalFunction),
    Method(JinjaValue, &'static str),
    /// The result of `namespace()`. The value is the mapping of its attributes.
    Namespace(JinjaValue),
    Cycler {
        items: Vec<JinjaValue>,
        position: AtomicUsize,
    },
    Joiner {
        separator: JinjaValue,
        is_used: AtomicBool,
    },
    /// One of minijinja's own objects: a macro, an imported template or `loop`.
    Minijinja(minijinja::Value),
}

impl JinjaObject {
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Function(_) | Self::Joiner { .. } => "a function",
            Self::Method(..) => "a method",
            Self::Namespace(_) => "a namespace",
            Self::Cycler { .. } => "a cycler",
            Self::Minijinja(_) if self.is_loop() => "a loop",
            Self::Minijinja(_) if self.is_callable() => "a macro",
            Self::Minijinja(_) => "an imported template",
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Function(_) => "function",
            Self::Method(..) => "method",
            Self::Namespace(_) => "Namespace",
            Self::Cycler { .. } => "Cycler",
            Self::Joiner { .. } => "Joiner",
            Self::Minijinja(_) if self.is_loop() => "LoopContext",
            Self::Minijinja(_) if self.is_callable() => "Macro",
            Self::Minijinja(_) => "TemplateModule",
        }
    }

    fn is_loop(&self) -> bool {
        matches!(self, Self::Minijinja(_)) && self.field("revindex0").is_some()
    }

    pub(crate) fn is_callable(&self) -> bool {
        match self {
            Self::Minijinja(_) => self.is_loop() || self.field("arguments").and(self.field("caller")).is_some(),
            other => matches!(other, Self::Function(_) | Self::Method(..) | Self::Joiner { .. }),
        }
    }

    pub(super) fn type_error(&self, wanted: &str) -> TemplateError {
        let error = Error::new(format!("expected {wanted}, not {}", self.kind()));
        match self {
            Self::Method(JinjaValue::Dict(dict), name) if dict.contains(&(*name).into()) => {
                error.hint(format!("`.{name}` is the mapping's method; for its key, write `['{name}']`"))
            }
            Self::Method(_, name) => error.hint(format!("to call it, write `.{name}()`")),
            Self::Function(global) => error.hint(format!("no variable is named `{}`, only a function", global.0)),
            _ => error,
        }
        .into()
    }

    pub(super) fn field(&self, name: &str) -> Option<JinjaValue> {
        match self {
            Self::Namespace(attributes) => attributes.item(&name.into()),
            Self::Cycler { items, position } if name == "current" => {
                Some(items[position.load(Relaxed) % items.len()].clone())
            }
            Self::Minijinja(object) => {
                object.get_attr(name).ok().filter(|value| !value.is_undefined()).map(|value| from_minijinja(&value))
            }
            _ => None,
        }
    }

    pub(super) fn methods(&self) -> &'static [&'static str] {
        match self {
            Self::Cycler { .. } => &["next", "reset"],
            _ if self.is_loop() => &["cycle", "changed"],
            _ => &[],
        }
    }
}

impl JinjaValue {
    /// Calls one of the methods that [`Self::attribute`] finds.
    pub(crate) fn call_method(&self, name: &str, arguments: CallArguments) -> TemplateResult {
        match self {
            Self::Scalar(Value::Text(text)) => text_methods::call(text, name, arguments),
            Self::Scalar(Value::Bytes(bytes)) => encodings::call_on_bytes(bytes, name, arguments),
            Self::Scalar(Value::Timestamp(timestamp)) => dates::call(timestamp, name, arguments),
            Self::List(list) => collection_methods::call_on_list(list, name, arguments),
            Self::Dict(dict) => collection_methods::call_on_dict(dict, name, arguments),
            _ => self.call_simple_method(name, arguments),
        }
    }

    fn call_simple_method(&self, name: &str, arguments: CallArguments) -> TemplateResult {
        if let ("cycle", Some(iteration)) = (name, self.attribute("index0")) {
            let index = (iteration.require_integer()? as usize).checked_rem(arguments.positional.len());
            return index
                .map(|index| arguments.positional[index].clone())
                .ok_or_else(|| CallArguments::missing_error(name, "items"));
        }
        arguments.bind(name, [])?;
        match self {
            Self::Scalar(Value::Int(number)) => Ok(i128::from(128 - number.unsigned_abs().leading_zeros()).into()),
            Self::Scalar(Value::Float(number)) => Ok((number.fract() == 0.0).into()),
            Self::Duration(duration) => Ok(duration.as_secs_f64().into()),
            Self::Object(object) => match (&**object, name) {
                (JinjaObject::Cycler { items, position }, "next") => {
                    Ok(items[position.fetch_add(1, Relaxed) % items.len()].clone())
                }
                (JinjaObject::Cycler { position, .. }, _) => {
                    position.store(0, Relaxed);
                    Ok(Self::NONE)
                }
                _ => Err(self.type_error("something with methods")),
            },
            _ => Err(self.type_error("something with methods")),
        }
    }
}
