//! Values while a template runs, with Python's meaning: their operators, attributes and methods.

mod access;
mod arguments;
mod collection_methods;
mod dates;
mod dict;
mod encodings;
mod export;
mod format;
mod list;
mod objects;
mod operators;
mod text_methods;

use std::sync::{Arc, Weak};

use jiff::SignedDuration;

pub(super) use self::access::{Step, follow, slice};
pub(super) use self::arguments::Arguments;
pub(super) use self::dates::now;
pub(super) use self::dict::Dict;
pub(super) use self::export::{Export, needs_rendering};
pub(super) use self::format::percent;
pub(super) use self::list::{List, Sequence};
pub(super) use self::objects::Object;
pub(super) use self::operators::{equal, negative, operate};
use super::fault::{Fault, Outcome};
use super::limits;
use super::runtime::Frame;
use crate::value::{Text, Value};

/// Unlike a [`Value`], its collections can be changed in place, and render their templates only when these are read.
#[derive(Clone)]
pub(super) enum Live {
    /// Never a list, a map or an encrypted value.
    Scalar(Value),
    List(Arc<List>),
    Dict(Arc<Dict>),
    Duration(SignedDuration),
    Object(Arc<Object>),
    Omit,
    /// What an `if` without `else` gives: undefined, yet false and empty where it is used.
    Blank,
    Fault(Fault),
}

/// The frame that renders the templates in a collection. There is none for what has been rendered already.
type Renderer = Option<Weak<Frame>>;

impl Live {
    pub const NONE: Self = Self::Scalar(Value::Null);

    /// A value as it was written, to be rendered in `frame`.
    pub fn written(value: &Value, frame: &Arc<Frame>) -> Self {
        Self::open(value, &Some(Arc::downgrade(frame)))
    }

    fn open(value: &Value, renderer: &Renderer) -> Self {
        let frame = || renderer.as_ref().and_then(Weak::upgrade);
        let rendered = match value {
            Value::List(items) => return Self::List(List::shared(items.clone(), renderer.clone())),
            Value::Map(map) => return Self::Dict(Dict::shared(map.clone(), renderer.clone())),
            Value::Text(text) if text.is_template() => frame().map(|frame| frame.template(text)),
            Value::Encrypted(encrypted) => frame().map(|frame| frame.decrypt(encrypted)),
            _ => None,
        };
        rendered.map_or_else(|| Self::Scalar(value.clone()), Self::from)
    }

    pub fn tuple(items: impl IntoIterator<Item = Self>) -> Self {
        List::of(Sequence::Tuple, items.into_iter().collect())
    }

    /// Itself, unless it stands for a failure.
    pub fn defined(&self) -> Outcome<&Self> {
        if let Self::Fault(fault) = self { Err(fault.clone()) } else { Ok(self) }
    }

    /// Any other failure is raised: `default` must not hide a broken template.
    pub fn is_defined(&self) -> Outcome<bool> {
        match self {
            Self::Fault(fault) => fault.clone().pass_on().map(|_| false),
            other => Ok(!matches!(other, Self::Blank)),
        }
    }

    pub fn is_true(&self) -> Outcome<bool> {
        Ok(match self.defined()? {
            Self::Scalar(value) => value.is_truthy(),
            Self::List(list) => list.len() > 0,
            Self::Dict(dict) => dict.len() > 0,
            Self::Duration(duration) => !duration.is_zero(),
            other => !matches!(other, Self::Blank),
        })
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::Scalar(Value::Null))
    }

    pub fn as_text(&self) -> Option<&Text> {
        if let Self::Scalar(Value::Text(text)) = self { Some(text) } else { None }
    }

    /// Booleans count, as they do in Python.
    pub fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Scalar(Value::Int(number)) => Some(*number),
            Self::Scalar(Value::Bool(flag)) => Some((*flag).into()),
            _ => None,
        }
    }

    fn as_float(&self) -> Option<f64> {
        if let Self::Scalar(Value::Float(number)) = self { Some(*number) } else { self.as_integer().map(|n| n as f64) }
    }

    pub fn text(&self) -> Outcome<&Text> {
        self.as_text().ok_or_else(|| self.is_not("text"))
    }

    pub fn integer(&self) -> Outcome<i128> {
        self.as_integer().ok_or_else(|| self.is_not("a whole number"))
    }

    pub fn dict(&self) -> Outcome<&Dict> {
        if let Self::Dict(dict) = self { Ok(dict) } else { Err(self.is_not("a mapping")) }
    }

    /// The failure of finding this where `wanted` was needed.
    pub fn is_not(&self, wanted: &str) -> Fault {
        match self {
            Self::Fault(fault) => fault.clone(),
            Self::Object(object) => object.is_not(wanted),
            _ => Fault::new(format!("expected {wanted}, not {}", self.kind())),
        }
    }

    pub fn len(&self) -> Outcome<usize> {
        match self {
            Self::Scalar(Value::Text(text)) => Ok(text.chars().count()),
            Self::Scalar(Value::Bytes(bytes)) => Ok(bytes.len()),
            Self::List(list) => Ok(list.len()),
            Self::Dict(dict) => Ok(dict.len()),
            Self::Blank => Ok(0),
            other => Err(other.is_not("text, a list or a mapping")),
        }
    }

    /// What a loop over it sees.
    pub fn items(&self) -> Outcome<Vec<Self>> {
        match self {
            Self::Scalar(Value::Text(text)) => {
                limits::check_items("the list of characters", text.chars().count())?;
                Ok(text.chars().map(|c| Self::from(&*c.encode_utf8(&mut [0; 4]))).collect())
            }
            Self::Scalar(Value::Bytes(bytes)) => Ok(bytes.iter().map(|byte| i128::from(*byte).into()).collect()),
            Self::List(list) => list.items(),
            Self::Dict(dict) => Ok(dict.keys().iter().map(Self::from_key).collect()),
            Self::Blank => Ok(Vec::new()),
            other => Err(other.is_not("a list or something else with items")),
        }
    }

    /// As the key of a mapping.
    pub fn to_key(&self) -> Outcome<Value> {
        match self {
            Self::Scalar(value) => Ok(value.clone()),
            Self::List(list) if list.sequence() == Sequence::Tuple => self.to_value(),
            Self::Omit => Export::for_plugin().value(self),
            other => Err(other.is_not("text, a number or a tuple as a key")),
        }
    }

    fn from_key(key: &Value) -> Self {
        key.as_list().map_or_else(|| key.clone().into(), |parts| Self::tuple(parts.iter().map(Self::from_key)))
    }

    /// Its kind in words, for messages.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Scalar(Value::Null) => "`None`",
            Self::Scalar(value) => value.kind(),
            Self::List(_) => "a list",
            Self::Dict(_) => "a mapping",
            Self::Duration(_) => "a length of time",
            Self::Object(object) => object.kind(),
            Self::Omit => "`omit`",
            Self::Blank | Self::Fault(_) => "an undefined value",
        }
    }

    /// The name of its type in Python.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Scalar(Value::Null) => "NoneType",
            Self::Scalar(Value::Bool(_)) => "bool",
            Self::Scalar(Value::Int(_)) => "int",
            Self::Scalar(Value::Float(_)) => "float",
            Self::Scalar(Value::Bytes(_)) => "bytes",
            Self::Scalar(Value::Timestamp(timestamp)) => timestamp.time.map_or("date", |_| "datetime"),
            Self::Scalar(_) => "str",
            Self::List(list) => match list.sequence() {
                Sequence::List => "list",
                Sequence::Tuple => "tuple",
                Sequence::Range { .. } => "range",
            },
            Self::Dict(_) => "dict",
            Self::Duration(_) => "timedelta",
            Self::Object(object) => object.type_name(),
            Self::Omit => "_OmitType",
            Self::Blank => "Undefined",
            Self::Fault(_) => "UndefinedMarker",
        }
    }
}

/// A value that has been rendered already.
impl From<Value> for Live {
    fn from(value: Value) -> Self {
        if matches!(value, Value::List(_) | Value::Map(_)) { Self::open(&value, &None) } else { Self::Scalar(value) }
    }
}

impl From<Outcome> for Live {
    fn from(outcome: Outcome) -> Self {
        outcome.unwrap_or_else(Self::Fault)
    }
}

impl From<Object> for Live {
    fn from(object: Object) -> Self {
        Self::Object(Arc::new(object))
    }
}

impl<T: Into<Live>> FromIterator<T> for Live {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        List::of(Sequence::List, items.into_iter().map(Into::into).collect())
    }
}

macro_rules! scalars {
    ($($source:ty),*) => {$(
        impl From<$source> for Live {
            fn from(scalar: $source) -> Self {
                Self::Scalar(scalar.into())
            }
        }
    )*};
}

scalars!(bool, i128, usize, f64, &str, String, Text, crate::value::Timestamp);
