//! What a template can hold that is not data: functions, methods, and the helpers that some of them make.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::{Arguments, Live, collection_methods, dates, encodings, text_methods};
use crate::template::fault::{Fault, Outcome};
use crate::template::runtime::{Global, import};
use crate::value::{Error, Value};

pub enum Object {
    Function(Global),
    Method(Live, &'static str),
    /// Holds a mapping.
    Namespace(Live),
    Cycler {
        items: Vec<Live>,
        position: AtomicUsize,
    },
    Joiner {
        separator: Live,
        is_used: AtomicBool,
    },
    /// One of minijinja's own: a macro, an imported template or `loop`.
    Foreign(minijinja::Value),
}

impl Object {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Function(_) | Self::Joiner { .. } => "a function",
            Self::Method(..) => "a method",
            Self::Namespace(_) => "a namespace",
            Self::Cycler { .. } => "a cycler",
            Self::Foreign(_) if self.is_loop() => "a loop",
            Self::Foreign(_) if self.is_callable() => "a macro",
            Self::Foreign(_) => "an imported template",
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Function(_) => "function",
            Self::Method(..) => "method",
            Self::Namespace(_) => "Namespace",
            Self::Cycler { .. } => "Cycler",
            Self::Joiner { .. } => "Joiner",
            Self::Foreign(_) if self.is_loop() => "LoopContext",
            Self::Foreign(_) if self.is_callable() => "Macro",
            Self::Foreign(_) => "TemplateModule",
        }
    }

    fn is_loop(&self) -> bool {
        matches!(self, Self::Foreign(_)) && self.field("revindex0").is_some()
    }

    pub fn is_callable(&self) -> bool {
        match self {
            Self::Foreign(_) => self.is_loop() || self.field("arguments").and(self.field("caller")).is_some(),
            other => matches!(other, Self::Function(_) | Self::Method(..) | Self::Joiner { .. }),
        }
    }

    pub(super) fn is_not(&self, wanted: &str) -> Fault {
        let error = Error::new(format!("expected {wanted}, not {}", self.kind()));
        match self {
            Self::Method(Live::Dict(dict), name) if dict.contains(&(*name).into()) => {
                error.hint(format!("`.{name}` is the mapping's method; for its key, write `['{name}']`"))
            }
            Self::Method(_, name) => error.hint(format!("to call it, write `.{name}()`")),
            Self::Function(global) => error.hint(format!("no variable is named `{}`, only a function", global.0)),
            _ => error,
        }
        .into()
    }

    pub(super) fn field(&self, name: &str) -> Option<Live> {
        match self {
            Self::Namespace(attributes) => attributes.item(&name.into()),
            Self::Cycler { items, position } if name == "current" => {
                Some(items[position.load(Relaxed) % items.len()].clone())
            }
            Self::Foreign(object) => {
                object.get_attr(name).ok().filter(|value| !value.is_undefined()).map(|value| import(&value))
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

impl Live {
    /// Calls one of the methods that [`Live::attribute`] finds.
    pub fn call_method(&self, name: &str, arguments: Arguments) -> Outcome {
        match self {
            Self::Scalar(Value::Text(text)) => text_methods::call(text, name, arguments),
            Self::Scalar(Value::Bytes(bytes)) => encodings::call_on_bytes(bytes, name, arguments),
            Self::Scalar(Value::Timestamp(timestamp)) => dates::call(timestamp, name, arguments),
            Self::List(list) => collection_methods::call_on_list(list, name, arguments),
            Self::Dict(dict) => collection_methods::call_on_dict(dict, name, arguments),
            _ => self.call_simple_method(name, arguments),
        }
    }

    fn call_simple_method(&self, name: &str, arguments: Arguments) -> Outcome {
        if let ("cycle", Some(turn)) = (name, self.attribute("index0")) {
            let at = (turn.integer()? as usize).checked_rem(arguments.positional.len());
            return at.map(|at| arguments.positional[at].clone()).ok_or_else(|| Arguments::lacking(name, "items"));
        }
        arguments.bind(name, [])?;
        match self {
            Self::Scalar(Value::Int(number)) => Ok(i128::from(128 - number.unsigned_abs().leading_zeros()).into()),
            Self::Scalar(Value::Float(number)) => Ok((number.fract() == 0.0).into()),
            Self::Duration(duration) => Ok(duration.as_secs_f64().into()),
            Self::Object(object) => match (&**object, name) {
                (Object::Cycler { items, position }, "next") => {
                    Ok(items[position.fetch_add(1, Relaxed) % items.len()].clone())
                }
                (Object::Cycler { position, .. }, _) => {
                    position.store(0, Relaxed);
                    Ok(Self::NONE)
                }
                _ => Err(self.is_not("something with methods")),
            },
            _ => Err(self.is_not("something with methods")),
        }
    }
}
