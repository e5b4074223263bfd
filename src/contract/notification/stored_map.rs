//! Stores variables as JSON without losing what plain JSON cannot say: which text is a template or a secret, and the
//! types of keys and values.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value as Json, json};

use crate::value::vault::Encrypted;
use crate::value::{Location, Map, SourceText, Text, Value, yaml};

/// Unrendered variables that are read back as they were written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredMap(pub Map);

impl Serialize for StoredMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        encode_entries(&self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StoredMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = decode_entries(&Json::deserialize(deserializer)?);
        entries.map(Self).ok_or_else(|| serde::de::Error::custom("the stored variables are malformed"))
    }
}

fn encode_entries(map: &Map) -> Json {
    map.iter().map(|(key, value)| json!([encode(key), encode(value)])).collect()
}

/// A JSON object is never the value itself: its fields say what kind of value it stands for.
fn encode(value: &Value) -> Json {
    match value {
        Value::Text(text) if text.is_trusted() || text.has_secret() || text.is_secret_key() => json!({
            "text": text.as_str(),
            "is_trusted": text.is_trusted(),
            "is_secret_key": text.is_secret_key(),
            "secret_parts": text.secret_parts(),
        }),
        Value::List(items) => items.iter().map(encode).collect(),
        Value::Map(map) => json!({"entries": encode_entries(map)}),
        Value::Bytes(_) => json!({"bytes": value.to_json()}),
        Value::Timestamp(_) => json!({"date": value.to_json()}),
        Value::Encrypted(encrypted) => json!({"vault": encrypted.envelope()}),
        plain => plain.to_json(),
    }
}

fn decode_entries(entries: &Json) -> Option<Map> {
    entries.as_array()?.iter().map(|entry| decode(entry.get(0)?).zip(decode(entry.get(1)?))).collect()
}

fn decode(json: &Json) -> Option<Value> {
    let text_in = |field| json.get(field).and_then(Json::as_str);
    match json {
        Json::Array(items) => items.iter().map(decode).collect(),
        Json::Object(_) => text_in("text")
            .and_then(|text| decode_text(text, json))
            .or_else(|| decode_entries(json.get("entries")?).map(Value::from))
            .or_else(|| Some(Value::Bytes(BASE64_STANDARD.decode(text_in("bytes")?).ok()?.into())))
            .or_else(|| yaml::resolve_plain(text_in("date")?))
            .or_else(|| Some(Encrypted::new_value(text_in("vault")?.into()))),
        plain => Some(plain.into()),
    }
}

fn decode_text(text: &str, marks: &Json) -> Option<Value> {
    let parts = Vec::<Range<usize>>::deserialize(&marks["secret_parts"]).ok()?;
    parts.iter().try_for_each(|part| text.get(part.clone()).map(drop))?;
    let text = if marks["is_trusted"] == true {
        Text::trusted(text, Location::new(&SourceText::new("the journal", ""), 1, 1))
    } else {
        text.into()
    };
    let text = if parts == std::slice::from_ref(&(0..text.len())) {
        text.into_secret()
    } else {
        text.with_secret_parts(parts)
    };
    Some(if marks["is_secret_key"] == true { text.into_secret_key() } else { text }.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_templates_and_secrets_survive() {
        let text =
            "{1: [2020-01-02, 2020-01-02 03:04:05, 1.5, null], a: '{{ b }}', b: !unsafe '{{ c }}', c: {text: x}}";
        let mut map = yaml::load_project(&SourceText::new("vars", text), &|_, _| {}).unwrap().into_map().unwrap();
        map.insert(Text::from("pin").into_secret_key(), 4711);
        map.insert("url", Text::from("ann:hunter2@db").with_secret_parts(vec![0..3, 4..11]));
        map.insert("bytes", Value::from_bytes(vec![255]));
        map.insert("vault", Encrypted::new_value("$ANSIBLE_VAULT;1.1;AES256\n00".into()));
        let StoredMap(read) = serde_json::from_value(json!(StoredMap(map.clone()))).unwrap();
        assert_eq!(read, map);
        assert!(read["a"].needs_rendering() && !read["b"].needs_rendering());
        assert_eq!(read["url"].as_text().unwrap().secret_parts(), [0..3, 4..11]);
        assert!(read.get_key_value("pin").unwrap().0.as_text().unwrap().is_secret_key());
    }
}
