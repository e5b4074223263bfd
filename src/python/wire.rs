//! Encodes values as JSON that preserves their types. `worker/wire.py` implements the same format in Python.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::value::{Map, Value, yaml};

pub(super) fn encode(value: &Value) -> Json {
    match value {
        Value::Null | Value::Encrypted(_) => Json::Null,
        Value::Bool(flag) => json!(flag),
        Value::Int(number) => value.as_int().map_or_else(|| json!({"int": number.to_string()}), Json::from),
        Value::Float(number) if number.is_finite() => json!(number),
        Value::Float(number) => json!({"float": number.to_string()}),
        Value::Text(text) => json!(text.as_str()),
        Value::Bytes(bytes) => json!({"bytes": BASE64_STANDARD.encode(bytes)}),
        Value::Timestamp(time) => json!({"time": time.to_iso('T')}),
        Value::List(items) => items.iter().map(encode).collect(),
        Value::Map(map) => {
            json!({"map": Json::from_iter(map.iter().map(|(key, item)| vec![encode(key), encode(item)]))})
        }
    }
}

pub(super) fn decode(json: &Json) -> Option<Value> {
    Some(match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map(Value::from).or(number.as_f64().map(Value::from))?,
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(decode).collect::<Option<_>>()?,
        Json::Object(tagged) => match tagged.iter().next().map(|(tag, value)| (tag.as_str(), value))? {
            ("map", Json::Array(entries)) => {
                entries.iter().map(|entry| decode(&entry[0]).zip(decode(&entry[1]))).collect::<Option<Map>>()?.into()
            }
            ("bytes", Json::String(text)) => Value::Bytes(BASE64_STANDARD.decode(text).ok()?.into()),
            ("float", Json::String(text)) => Value::Float(text.parse().ok()?),
            ("int" | "time", Json::String(text)) => yaml::resolve_plain(text).unwrap_or_else(|| text.as_str().into()),
            _ => return None,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map;

    #[test]
    fn values_keep_their_types() {
        let unusual = [Value::Int(1 << 80), f64::NEG_INFINITY.into(), 2.0.into(), Value::Bytes([0, 255].into())];
        let value =
            map! { 1 => Value::from_iter(unusual), "map" => yaml::resolve_plain("2024-02-29T10:00:00Z") }.into();
        assert_eq!(decode(&encode(&value)).unwrap().to_string(), Value::to_string(&value));
    }
}
