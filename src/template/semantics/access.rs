//! Attributes, items and slices.

use std::fmt;

use super::{Dict, JinjaObject, JinjaValue, List, SequenceKind, collection_methods, dates, text_methods};
use crate::template::error::{TemplateError, TemplateResult};
use crate::template::limits;
use crate::value::Value;

/// One `.name` or `[key]` in a path. As in Jinja, `.name` tries an attribute and then an item, and `[key]` tries an
/// item and then an attribute.
#[derive(Clone)]
pub(crate) struct PathStep {
    pub key: Value,
    is_attribute: bool,
}

impl PathStep {
    pub(crate) fn attribute(name: impl Into<Value>) -> Self {
        Self { key: name.into(), is_attribute: true }
    }

    pub(crate) fn item(key: impl Into<Value>) -> Self {
        Self { key: key.into(), is_attribute: false }
    }
}

impl fmt::Display for PathStep {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_attribute { write!(f, ".{}", self.key) } else { write!(f, "[{}]", self.key.repr()) }
    }
}

/// Follows `steps` from `start`. `name` is the variable that `start` came from, if any, for error messages.
pub(crate) fn follow_path(name: Option<&str>, start: JinjaValue, steps: &[PathStep]) -> JinjaValue {
    let mut current = start;
    for (index, step) in steps.iter().enumerate() {
        let attribute = || current.attribute(step.key.as_str()?);
        let next = match &current {
            JinjaValue::Error(_) => break,
            _ if step.is_attribute => attribute().or_else(|| current.item(&step.key)),
            _ => current.item(&step.key).or_else(attribute),
        };
        current =
            next.unwrap_or_else(|| JinjaValue::Error(TemplateError::undefined_attribute(name, steps, index, current)));
    }
    current
}

impl JinjaValue {
    pub(crate) fn attribute(&self, name: &str) -> Option<Self> {
        let methods = match self {
            Self::Scalar(Value::Text(_)) => text_methods::METHOD_NAMES,
            Self::Scalar(Value::Bytes(_)) => &["decode", "hex"],
            Self::Scalar(Value::Int(_)) => &["bit_length"],
            Self::Scalar(Value::Float(_)) => &["is_integer"],
            Self::Scalar(Value::Timestamp(timestamp)) => match dates::field(timestamp, name) {
                None => dates::methods(timestamp),
                field => return field,
            },
            Self::Duration(duration) => match dates::duration_field(*duration, name) {
                None => &["total_seconds"],
                field => return field,
            },
            Self::List(list) => match (list.sequence(), name) {
                (SequenceKind::List, _) => collection_methods::LIST_METHODS,
                // The pairs that `groupby` returns have these two attributes.
                (SequenceKind::Tuple, "grouper" | "list") if list.len() == 2 => {
                    return list.get((name == "list").into());
                }
                _ => &["count", "index"],
            },
            Self::Dict(_) => collection_methods::DICT_METHODS,
            Self::Object(object)
                if matches!(&**object, JinjaObject::Function(global) if global.0 == "dict") && name == "fromkeys" =>
            {
                return Dict::of([]).attribute(name);
            }
            Self::Object(object) => match object.field(name) {
                None => object.methods(),
                field => return field,
            },
            _ => &[],
        };
        methods.iter().find(|method| **method == name).map(|method| JinjaObject::Method(self.clone(), method).into())
    }

    pub(crate) fn item(&self, key: &Value) -> Option<Self> {
        let index = || {
            let index = Self::Scalar(key.clone()).as_integer()?;
            usize::try_from(if index < 0 { index + self.len().ok()? as i128 } else { index }).ok()
        };
        match self {
            Self::Dict(dict) => dict.get(key),
            Self::List(list) => list.get(index()?),
            Self::Scalar(Value::Text(text)) => text.chars().nth(index()?).map(|c| text.computed(c.to_string()).into()),
            Self::Scalar(Value::Bytes(bytes)) => bytes.get(index()?).map(|byte| i128::from(*byte).into()),
            _ => None,
        }
    }
}

/// Evaluates `input[start:stop:step]`.
pub(crate) fn slice(input: &JinjaValue, start: &JinjaValue, stop: &JinjaValue, step: &JinjaValue) -> TemplateResult {
    if !matches!(input, JinjaValue::List(_) | JinjaValue::Scalar(Value::Text(_) | Value::Bytes(_))) {
        return Err(input.type_error("text or a list to take a slice of"));
    }
    let bound = |bound: &JinjaValue| (!bound.is_none()).then(|| bound.require_integer()).transpose();
    let length = input.len()? as i128;
    let step = bound(step)?.unwrap_or(1);
    if step == 0 {
        return Err(TemplateError::new("the step of a slice cannot be zero"));
    }
    let (lowest, highest) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let clamp = |index: i128| if index < 0 { index + length } else { index }.clamp(lowest, highest);
    let (first, end) = if step > 0 { (lowest, highest) } else { (highest, lowest) };
    let (first, end) = (bound(start)?.map_or(first, clamp), bound(stop)?.map_or(end, clamp));
    let indexes = std::iter::successors(Some(first), |index| index.checked_add(step))
        .take_while(|index| if step > 0 { *index < end } else { *index > end })
        .map(|index| index as usize);
    Ok(match input {
        JinjaValue::List(list) => {
            limits::check_item_count("the slice", usize::try_from((end - first) / step).unwrap_or(0))?;
            let sequence =
                if list.sequence() == SequenceKind::Tuple { SequenceKind::Tuple } else { SequenceKind::List };
            List::of(sequence, indexes.filter_map(|index| list.get(index)).collect())
        }
        JinjaValue::Scalar(Value::Bytes(bytes)) => Value::Bytes(indexes.map(|index| bytes[index]).collect()).into(),
        text => {
            let chars: Vec<_> = text.require_text()?.chars().collect();
            indexes.map(|index| chars[index]).collect::<String>().into()
        }
    })
}
