//! A document as SOPS sees it: in order, with its comments, and with `<<` as an ordinary key.

use itertools::Itertools;

use super::cipher;
use crate::value::{Map, Value, yaml};

pub(super) const MERGE_KEY: &str = "<<";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    /// As RFC 3339 writes it.
    Time(String),
    Text(Vec<u8>),
    /// In a mapping, it has an empty key.
    Comment(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub(super) fn comment_entry(text: &str) -> (String, Self) {
        (String::new(), Self::Comment(text.into()))
    }

    pub(super) fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => std::str::from_utf8(text).ok(),
            Self::Time(text) => Some(text),
            _ => None,
        }
    }

    /// An encrypted comment in a list is stored as an item.
    pub(super) fn is_comment(&self) -> bool {
        matches!(self, Self::Comment(_)) || self.as_str().is_some_and(cipher::is_comment)
    }

    /// A scalar as SOPS encrypts and hashes it.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Bool(flag) => (if *flag { "True" } else { "False" }).into(),
            Self::Int(number) => number.to_string().into(),
            Self::Float(number) if number.is_infinite() => (if *number > 0.0 { "+Inf" } else { "-Inf" }).into(),
            Self::Float(number) => number.to_string().into(),
            Self::Time(text) | Self::Comment(text) => text.as_str().into(),
            Self::Text(text) => text.clone(),
            Self::Null | Self::List(_) | Self::Map(_) => Vec::new(),
        }
    }

    pub(super) fn to_value(&self) -> Value {
        match self {
            Self::Null | Self::Comment(_) => Value::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number) => (*number).into(),
            // SOPS prints a whole number without a fraction, and takes every number of a JSON file for a float.
            Self::Float(number) if number.fract() == 0.0 && number.abs() < 1e21 => Value::Int(*number as i128),
            Self::Float(number) => (*number).into(),
            Self::Time(text) => yaml::resolve_plain(text).unwrap_or_else(|| text.into()),
            Self::Text(text) => Value::from_bytes(text.clone()),
            Self::List(items) => items.iter().filter(|item| !item.is_comment()).map(Self::to_value).collect(),
            Self::Map(entries) => {
                let values = entries.iter().filter(|(_, value)| !value.is_comment());
                values.map(|(key, value)| (Value::from(key), value.to_value())).collect::<Map>().into()
            }
        }
    }
}

/// A finite float in Go's shortest form, which has an exponent unless that is in `plain_exponents`. The exponent has at
/// least `width` characters, with its sign.
pub(super) fn format_float(number: f64, plain_exponents: std::ops::Range<i32>, width: usize) -> String {
    let scientific = format!("{number:e}");
    let parts = scientific.split('e').collect_tuple();
    match parts.and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !plain_exponents.contains(&exponent) => format!("{digits}e{exponent:+0width$}"),
        _ => number.to_string(),
    }
}
