//! [`Value`], the one type that carries data from YAML to a module's result, with its file formats, its source
//! locations, and the errors that point at them.

mod compare;
mod convert;
mod error;
pub(crate) mod json;
mod location;
mod map;
mod name;
mod python;
mod secrecy;
pub mod sops;
mod text;
mod timestamp;
pub mod vault;
pub mod yaml;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub(crate) use self::error::closest_match;
pub use self::error::{Error, ErrorKind, Result};
pub use self::location::{Location, SourceText};
pub use self::map::Map;
pub(crate) use self::name::variable_name;
pub(crate) use self::secrecy::{SecretOrigin, is_secret_name, replace_ranges};
pub use self::text::Text;
pub(crate) use self::timestamp::Timestamp;
use self::vault::Encrypted;

/// A variable's value. It is cheap to clone, because text and collections are shared and copied on write.
///
/// `Display` gives Python's `str()`. An `Int` equals a `Float` of the same value, and maps are equal whatever the order
/// of their keys.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(Text),
    /// Content that is not UTF-8.
    Bytes(Arc<[u8]>),
    Timestamp(Timestamp),
    List(Arc<Vec<Value>>),
    Map(Arc<Map>),
    /// A `!vault` value. Rendering turns it into text, so a module never sees one.
    Encrypted(Arc<Encrypted>),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(number) = self { i64::try_from(*number).ok() } else { None }
    }

    /// The value of an `Int` or a `Float`, as a float.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&Text> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_text().map(Text::as_str)
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn as_list_mut(&mut self) -> Option<&mut Vec<Value>> {
        if let Self::List(items) = self { Some(Arc::make_mut(items)) } else { None }
    }

    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        if let Self::Map(map) = self { Some(Arc::make_mut(map)) } else { None }
    }

    pub fn into_map(self) -> Option<Map> {
        if let Self::Map(map) = self { Some(Arc::unwrap_or_clone(map)) } else { None }
    }

    /// Treats the value as a list: a list gives its items, null gives none, and any other value is the only item.
    pub fn as_items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            Self::Null => &[],
            single => std::slice::from_ref(single),
        }
    }

    /// Looks up `key`, if the value is a map.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.as_map()?.get(key)
    }

    /// Follows a path of keys through nested maps.
    pub fn get_path(&self, path: &[&str]) -> Option<&Value> {
        path.iter().try_fold(self, |value, key| value.get(key))
    }

    /// Where the value was written. Only text has a location, so a list uses its first item and a map uses its keys.
    pub fn location(&self) -> Option<&Location> {
        match self {
            Self::Text(text) => text.location(),
            Self::List(items) => items.first()?.location(),
            Self::Map(map) => map.location(),
            Self::Encrypted(encrypted) => encrypted.location(),
            _ => None,
        }
    }

    /// Whether the value is or contains a template or a `!vault` value.
    pub fn needs_rendering(&self) -> bool {
        match self {
            Self::Text(text) => text.is_template(),
            Self::List(items) => items.iter().any(Self::needs_rendering),
            Self::Map(map) => map.values().any(Self::needs_rendering),
            Self::Encrypted(_) => true,
            _ => false,
        }
    }

    /// Whether Python's `bool()` of the value is true.
    pub fn is_truthy(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Timestamp(_) | Self::Encrypted(_) => true,
        }
    }

    /// Converts the value of an option or keyword to a boolean. It accepts `yes`, `"off"`, `1` and the like.
    pub fn to_boolean(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            Self::Text(text) => match text.trim().to_ascii_lowercase().as_str() {
                "y" | "yes" | "on" | "1" | "true" | "t" => Some(true),
                "n" | "no" | "off" | "0" | "false" | "f" => Some(false),
                _ => None,
            },
            number => number.as_float().filter(|number| [0.0, 1.0].contains(number)).map(|number| number == 1.0),
        }
    }

    /// Converts the value of an option or keyword to a finite number. It accepts a number that is written as text.
    pub fn to_number(&self) -> Option<f64> {
        self.as_float().or_else(|| self.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
    }

    /// Converts the value of an option or keyword to an integer. It accepts text, and a float without a fraction.
    pub fn to_integer(&self) -> Option<i64> {
        let exact = self.as_int().or_else(|| self.as_str()?.trim().parse().ok());
        exact.or_else(|| self.to_number().filter(|number| number.fract() == 0.0).map(|number| number as i64))
    }

    /// The value's type in words for a message, such as "a list" or "text".
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "nothing",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Float(_) => "a number",
            Self::Text(_) | Self::Encrypted(_) => "text",
            Self::Bytes(_) => "binary data",
            Self::Timestamp(_) => "a date",
            Self::List(_) => "a list",
            Self::Map(_) => "a mapping",
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b || (a.is_nan() && b.is_nan()),
            (Self::Int(a), Self::Float(b)) | (Self::Float(b), Self::Int(a)) => b.fract() == 0.0 && *a == *b as i128,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::Timestamp(a), Self::Timestamp(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Encrypted(a), Self::Encrypted(b)) => a.envelope() == b.envelope(),
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            // Text hashes exactly as `str` does, so that a map can be searched without making a `Value`.
            Self::Text(text) => text.hash(state),
            Self::Bool(flag) => flag.hash(state),
            Self::Int(number) => number.hash(state),
            Self::Float(number) => (*number as i128).hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
            Self::Timestamp(timestamp) => timestamp.hash(state),
            Self::List(items) => items.hash(state),
            Self::Map(map) => map.values().filter_map(Self::as_str).min().hash(state),
            Self::Null | Self::Encrypted(_) => {}
        }
    }
}

impl indexmap::Equivalent<Value> for str {
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self)
    }
}
