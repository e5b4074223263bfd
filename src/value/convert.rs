//! Conversions between [`Value`] and Rust's own types, including JSON values and serde.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Map, Text, Timestamp, Value};

macro_rules! value_from {
    ($($source:ty => |$name:ident| $value:expr;)*) => {$(
        impl From<$source> for Value {
            fn from($name: $source) -> Self {
                $value
            }
        }
    )*};
}

value_from! {
    bool => |flag| Self::Bool(flag);
    i32 => |number| Self::Int(number.into());
    i64 => |number| Self::Int(number.into());
    i128 => |number| Self::Int(number);
    u16 => |number| Self::Int(number.into());
    u32 => |number| Self::Int(number.into());
    u64 => |number| Self::Int(number.into());
    usize => |number| Self::Int(number as i128);
    f64 => |number| Self::Float(number);
    Text => |text| Self::Text(text);
    &Text => |text| Self::Text(text.clone());
    &str => |text| Self::Text(text.into());
    String => |text| Self::Text(text.into());
    &String => |text| Self::Text(text.as_str().into());
    &Path => |path| Self::Text(path.to_string_lossy().as_ref().into());
    Timestamp => |timestamp| Self::Timestamp(timestamp);
    Map => |map| Self::Map(Arc::new(map));
    Arc<Map> => |map| Self::Map(map);
    &Value => |value| value.clone();
}

impl Value {
    /// Returns text if the bytes are UTF-8, and binary data otherwise.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|invalid| Self::Bytes(invalid.into_bytes().into()), Self::from)
    }

    /// Converts the value to JSON. Keys become text, dates become ISO 8601, and binary data becomes base64.
    pub fn to_json(&self) -> serde_json::Value {
        use serde_json::Value as Json;
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number) => serde_json::Number::from_i128(*number).map_or((*number as f64).into(), Json::Number),
            Self::Float(number) => (*number).into(),
            Self::Text(text) => text.as_str().into(),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
            Self::Timestamp(timestamp) => timestamp.to_iso('T').into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(map) => map.iter().map(|(key, value)| (key.to_json_key(), value.to_json())).collect(),
            Self::Encrypted(encrypted) => serde_json::json!({ "__ansible_vault": encrypted.envelope() }),
        }
    }

    /// The text that this value becomes when it is a key of a JSON object.
    pub fn to_json_key(&self) -> String {
        match self {
            Self::Null | Self::Bool(_) => self.to_json().to_string(),
            other => other.to_string(),
        }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(Arc::new(items.into_iter().map(Into::into).collect()))
    }
}

impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Self::Int),
            Json::String(text) => text.into(),
            Json::Array(items) => items.iter().collect(),
            Json::Object(entries) => Map::from_iter(entries).into(),
        }
    }
}

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        Self::from(&json)
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_json::Value::deserialize(deserializer).map(Self::from)
    }
}
