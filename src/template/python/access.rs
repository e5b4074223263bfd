//! Attributes, items and slices.

use std::fmt;

use super::{Dict, List, Live, Object, Sequence, collection_methods, dates, text_methods};
use crate::template::fault::{Fault, Outcome};
use crate::template::limits;
use crate::value::Value;

/// One `.name` or `[key]`. Each finds what the other would, but only after looking for its own kind.
#[derive(Clone)]
pub struct Step {
    pub key: Value,
    is_attribute: bool,
}

impl Step {
    pub fn attribute(name: impl Into<Value>) -> Self {
        Self { key: name.into(), is_attribute: true }
    }

    pub fn item(key: impl Into<Value>) -> Self {
        Self { key: key.into(), is_attribute: false }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_attribute { write!(f, ".{}", self.key) } else { write!(f, "[{}]", self.key.repr()) }
    }
}

/// Takes the `steps` from `start`, which is the variable `name` if it has one.
pub fn follow(name: Option<&str>, start: Live, steps: &[Step]) -> Live {
    let mut holder = start;
    for (reached, step) in steps.iter().enumerate() {
        let attribute = || holder.attribute(step.key.as_str()?);
        let next = match &holder {
            Live::Fault(_) => break,
            _ if step.is_attribute => attribute().or_else(|| holder.item(&step.key)),
            _ => holder.item(&step.key).or_else(attribute),
        };
        holder = next.unwrap_or_else(|| Live::Fault(Fault::no_attribute(name, steps, reached, holder)));
    }
    holder
}

impl Live {
    pub fn attribute(&self, name: &str) -> Option<Self> {
        let methods = match self {
            Self::Scalar(Value::Text(_)) => text_methods::NAMES,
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
                (Sequence::List, _) => collection_methods::OF_LISTS,
                // The pairs that `groupby` makes.
                (Sequence::Tuple, "grouper" | "list") if list.len() == 2 => return list.get((name == "list").into()),
                _ => &["count", "index"],
            },
            Self::Dict(_) => collection_methods::OF_DICTS,
            Self::Object(object)
                if matches!(&**object, Object::Function(global) if global.0 == "dict") && name == "fromkeys" =>
            {
                return Dict::of([]).attribute(name);
            }
            Self::Object(object) => match object.field(name) {
                None => object.methods(),
                field => return field,
            },
            _ => &[],
        };
        methods.iter().find(|method| **method == name).map(|method| Object::Method(self.clone(), method).into())
    }

    pub fn item(&self, key: &Value) -> Option<Self> {
        let index = || {
            let index = Self::Scalar(key.clone()).as_integer()?;
            usize::try_from(if index < 0 { index + self.len().ok()? as i128 } else { index }).ok()
        };
        match self {
            Self::Dict(dict) => dict.get(key),
            Self::List(list) => list.get(index()?),
            Self::Scalar(Value::Text(text)) => text.chars().nth(index()?).map(|c| c.to_string().into()),
            Self::Scalar(Value::Bytes(bytes)) => bytes.get(index()?).map(|byte| i128::from(*byte).into()),
            _ => None,
        }
    }
}

/// `whole[start:stop:step]`.
pub fn slice(whole: &Live, start: &Live, stop: &Live, step: &Live) -> Outcome {
    if !matches!(whole, Live::List(_) | Live::Scalar(Value::Text(_) | Value::Bytes(_))) {
        return Err(whole.is_not("text or a list to take a slice of"));
    }
    let bound = |bound: &Live| (!bound.is_none()).then(|| bound.integer()).transpose();
    let (length, step) = (whole.len()? as i128, bound(step)?.unwrap_or(1));
    if step == 0 {
        return Err(Fault::new("the step of a slice cannot be zero"));
    }
    let (lowest, highest) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let clamp = |index: i128| if index < 0 { index + length } else { index }.clamp(lowest, highest);
    let (first, end) = if step > 0 { (lowest, highest) } else { (highest, lowest) };
    let (first, end) = (bound(start)?.map_or(first, clamp), bound(stop)?.map_or(end, clamp));
    let indexes = std::iter::successors(Some(first), |index| index.checked_add(step))
        .take_while(|index| if step > 0 { *index < end } else { *index > end })
        .map(|index| index as usize);
    Ok(match whole {
        Live::List(list) => {
            limits::check_items("the slice", usize::try_from((end - first) / step).unwrap_or(0))?;
            let sequence = if list.sequence() == Sequence::Tuple { Sequence::Tuple } else { Sequence::List };
            List::of(sequence, indexes.filter_map(|index| list.get(index)).collect())
        }
        Live::Scalar(Value::Bytes(bytes)) => Value::Bytes(indexes.map(|index| bytes[index]).collect()).into(),
        text => {
            let chars: Vec<_> = text.text()?.chars().collect();
            indexes.map(|index| chars[index]).collect::<String>().into()
        }
    })
}
