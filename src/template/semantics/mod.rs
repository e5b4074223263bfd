//! The values that templates work on, with Python's semantics for their operators, attributes and methods.

mod access;
mod arguments;
mod collection_methods;
mod convert;
mod dates;
mod dict;
mod encodings;
mod format;
mod list;
mod objects;
mod operators;
mod text_methods;

use std::sync::{Arc, Weak};

use jiff::SignedDuration;

pub(super) use self::access::{PathStep, follow_path, slice};
pub(super) use self::arguments::CallArguments;
pub(super) use self::convert::{ValueConverter, needs_rendering};
pub(super) use self::dates::now;
pub(super) use self::dict::Dict;
pub(super) use self::format::percent_format;
pub(super) use self::list::{List, SequenceKind};
pub(super) use self::objects::JinjaObject;
pub(super) use self::operators::{apply_operator, equal, negate};
use super::error::{TemplateError, TemplateResult};
use super::limits;
use super::runtime::RenderFrame;
use crate::value::{Text, Value};

/// A value inside a running template. Unlike a [`Value`], its collections can be modified in place, and the templates
/// in them are rendered only when they are read.
#[derive(Clone)]
pub(super) enum JinjaValue {
    /// Never a list, a map or an encrypted value.
    Scalar(Value),
    List(Arc<List>),
    Dict(Arc<Dict>),
    Duration(SignedDuration),
    Object(Arc<JinjaObject>),
    Omit,
    /// The result of a false inline `if` without `else`. It is undefined, but using it is no error: it acts as false
    /// and empty.
    LenientUndefined,
    /// An error, such as an undefined variable, that is raised only when the value is used.
    Error(TemplateError),
}

/// The frame that renders the templates in a collection when they are read. It is `None` if the collection is already
/// rendered.
type LazyRenderer = Option<Weak<RenderFrame>>;

impl JinjaValue {
    pub(super) const NONE: Self = Self::Scalar(Value::Null);

    /// Wraps an unrendered value. A template is rendered in `frame` at once, and the items of a collection when they
    /// are read.
    pub(super) fn from_unrendered(value: &Value, frame: &Arc<RenderFrame>) -> Self {
        Self::with_renderer(value, &Some(Arc::downgrade(frame)))
    }

    fn with_renderer(value: &Value, renderer: &LazyRenderer) -> Self {
        let frame = || renderer.as_ref().and_then(Weak::upgrade);
        let rendered = match value {
            Value::List(items) => return Self::List(List::shared(items.clone(), renderer.clone())),
            Value::Map(map) => return Self::Dict(Dict::shared(map.clone(), renderer.clone())),
            Value::Text(text) if text.is_template() => frame().map(|frame| frame.render_template(text)),
            Value::Encrypted(encrypted) => frame().map(|frame| frame.decrypt(encrypted)),
            _ => None,
        };
        rendered.map_or_else(|| Self::Scalar(value.clone()), Self::from)
    }

    pub(super) fn tuple(items: impl IntoIterator<Item = Self>) -> Self {
        List::of(SequenceKind::Tuple, items.into_iter().collect())
    }

    /// Replaces this value by `marked`, which is its plain form with the secrets marked. A tuple stays one.
    pub(super) fn with_marks_of(self, marked: Value) -> Self {
        match (&self, marked) {
            (Self::List(list), Value::List(items)) if list.sequence() == SequenceKind::Tuple => {
                Self::tuple(items.iter().cloned().map(Self::from))
            }
            (Self::Scalar(Value::Text(_)) | Self::List(_) | Self::Dict(_), marked) => marked.into(),
            _ => self,
        }
    }

    /// Returns this value, or raises the error that it holds.
    pub(super) fn require_defined(&self) -> TemplateResult<&Self> {
        if let Self::Error(error) = self { Err(error.clone()) } else { Ok(self) }
    }

    /// Returns false for an undefined value. Any other error is raised, because `default` must not hide a broken
    /// template.
    pub(super) fn is_defined(&self) -> TemplateResult<bool> {
        match self {
            Self::Error(error) => error.clone().defer_if_undefined().map(|_| false),
            other => Ok(!matches!(other, Self::LenientUndefined)),
        }
    }

    pub(super) fn is_true(&self) -> TemplateResult<bool> {
        Ok(match self.require_defined()? {
            Self::Scalar(value) => value.is_truthy(),
            Self::List(list) => list.len() > 0,
            Self::Dict(dict) => dict.len() > 0,
            Self::Duration(duration) => !duration.is_zero(),
            other => !matches!(other, Self::LenientUndefined),
        })
    }

    pub(super) fn is_none(&self) -> bool {
        matches!(self, Self::Scalar(Value::Null))
    }

    pub(super) fn as_text(&self) -> Option<&Text> {
        if let Self::Scalar(Value::Text(text)) = self { Some(text) } else { None }
    }

    /// Booleans count as integers, as they do in Python.
    pub(super) fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Scalar(Value::Int(number)) => Some(*number),
            Self::Scalar(Value::Bool(flag)) => Some((*flag).into()),
            _ => None,
        }
    }

    fn as_float(&self) -> Option<f64> {
        if let Self::Scalar(Value::Float(number)) = self { Some(*number) } else { self.as_integer().map(|n| n as f64) }
    }

    pub(super) fn require_text(&self) -> TemplateResult<&Text> {
        self.as_text().ok_or_else(|| self.type_error("text"))
    }

    pub(super) fn require_integer(&self) -> TemplateResult<i128> {
        self.as_integer().ok_or_else(|| self.type_error("a whole number"))
    }

    pub(super) fn require_dict(&self) -> TemplateResult<&Dict> {
        if let Self::Dict(dict) = self { Ok(dict) } else { Err(self.type_error("a mapping")) }
    }

    /// The error for finding this value where `wanted` was expected. If the value holds an error, this is that error.
    pub(super) fn type_error(&self, wanted: &str) -> TemplateError {
        match self {
            Self::Error(error) => error.clone(),
            Self::Object(object) => object.type_error(wanted),
            _ => TemplateError::new(format!("expected {wanted}, not {}", self.kind())),
        }
    }

    pub(super) fn len(&self) -> TemplateResult<usize> {
        match self {
            Self::Scalar(Value::Text(text)) => Ok(text.chars().count()),
            Self::Scalar(Value::Bytes(bytes)) => Ok(bytes.len()),
            Self::List(list) => Ok(list.len()),
            Self::Dict(dict) => Ok(dict.len()),
            Self::LenientUndefined => Ok(0),
            other => Err(other.type_error("text, a list or a mapping")),
        }
    }

    /// The items that a loop over this value sees.
    pub(super) fn items(&self) -> TemplateResult<Vec<Self>> {
        match self {
            Self::Scalar(Value::Text(text)) => {
                limits::check_item_count("the list of characters", text.chars().count())?;
                Ok(text.chars().map(|c| text.computed(&*c.encode_utf8(&mut [0; 4])).into()).collect())
            }
            Self::Scalar(Value::Bytes(bytes)) => Ok(bytes.iter().map(|byte| i128::from(*byte).into()).collect()),
            Self::List(list) => list.items(),
            Self::Dict(dict) => Ok(dict.keys().iter().map(Self::from_key).collect()),
            Self::LenientUndefined => Ok(Vec::new()),
            other => Err(other.type_error("a list or something else with items")),
        }
    }

    /// Converts this value for use as a key of a mapping.
    pub(super) fn to_key(&self) -> TemplateResult<Value> {
        match self {
            Self::Scalar(value) => Ok(value.clone()),
            Self::List(list) if list.sequence() == SequenceKind::Tuple => self.to_value(),
            Self::Omit => ValueConverter::for_plugin().convert(self),
            other => Err(other.type_error("text, a number or a tuple as a key")),
        }
    }

    fn from_key(key: &Value) -> Self {
        key.as_list().map_or_else(|| key.clone().into(), |parts| Self::tuple(parts.iter().map(Self::from_key)))
    }

    /// The value's kind in words, for messages.
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Scalar(Value::Null) => "`None`",
            Self::Scalar(value) => value.kind(),
            Self::List(_) => "a list",
            Self::Dict(_) => "a mapping",
            Self::Duration(_) => "a length of time",
            Self::Object(object) => object.kind(),
            Self::Omit => "`omit`",
            Self::LenientUndefined | Self::Error(_) => "an undefined value",
        }
    }

    /// The name of the value's type in Python.
    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Scalar(Value::Null) => "NoneType",
            Self::Scalar(Value::Bool(_)) => "bool",
            Self::Scalar(Value::Int(_)) => "int",
            Self::Scalar(Value::Float(_)) => "float",
            Self::Scalar(Value::Bytes(_)) => "bytes",
            Self::Scalar(Value::Timestamp(timestamp)) => timestamp.time.map_or("date", |_| "datetime"),
            Self::Scalar(_) => "str",
            Self::List(list) => match list.sequence() {
                SequenceKind::List => "list",
                SequenceKind::Tuple => "tuple",
                SequenceKind::Range { .. } => "range",
            },
            Self::Dict(_) => "dict",
            Self::Duration(_) => "timedelta",
            Self::Object(object) => object.type_name(),
            Self::Omit => "_OmitType",
            Self::LenientUndefined => "Undefined",
            Self::Error(_) => "UndefinedMarker",
        }
    }
}

/// Wraps a value that is already rendered.
impl From<Value> for JinjaValue {
    fn from(value: Value) -> Self {
        if matches!(value, Value::List(_) | Value::Map(_)) {
            Self::with_renderer(&value, &None)
        } else {
            Self::Scalar(value)
        }
    }
}

impl From<TemplateResult> for JinjaValue {
    fn from(result: TemplateResult) -> Self {
        result.unwrap_or_else(Self::Error)
    }
}

impl From<JinjaObject> for JinjaValue {
    fn from(object: JinjaObject) -> Self {
        Self::Object(Arc::new(object))
    }
}

impl<T: Into<JinjaValue>> FromIterator<T> for JinjaValue {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        List::of(SequenceKind::List, items.into_iter().map(Into::into).collect())
    }
}

macro_rules! scalars {
    ($($source:ty),*) => {$(
        impl From<$source> for JinjaValue {
            fn from(scalar: $source) -> Self {
                Self::Scalar(scalar.into())
            }
        }
    )*};
}

scalars!(bool, i128, usize, f64, &str, String, Text, crate::value::Timestamp);
