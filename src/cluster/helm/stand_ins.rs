//! Replaces the secrets in a chart's values with other text of the same shape.

use serde_json::json;

use crate::cluster::Json;
use crate::controller::Secrets;

/// A layer that overrides each secret in `values`, or `None` if they hold none. It has no other keys, because a value
/// may change its type on its way through a file.
pub(crate) fn stand_in_layer(values: &Json, secrets: &Secrets) -> Option<Json> {
    match values {
        Json::Object(fields) => {
            let layer = fields.iter().filter_map(|(key, value)| Some((key.clone(), stand_in_layer(value, secrets)?)));
            Some(layer.collect()).filter(|layer| *layer != json!({}))
        }
        other => Some(with_stand_ins(other, secrets)).filter(|replaced| replaced != other),
    }
}

fn with_stand_ins(value: &Json, secrets: &Secrets) -> Json {
    match value {
        Json::Object(fields) => fields.iter().map(|(key, value)| (key, with_stand_ins(value, secrets))).collect(),
        Json::Array(items) => items.iter().map(|item| with_stand_ins(item, secrets)).collect(),
        Json::String(text) => replace_secrets(text, secrets, stand_in).into(),
        Json::Number(number) => {
            let replaced = replace_secret_digits(&number.to_string(), secrets);
            serde_json::from_str(&replaced).unwrap_or_else(|_| replaced.into())
        }
        Json::Bool(_) | Json::Null => value.clone(),
    }
}

pub(super) fn replace_secret_digits(number: &str, secrets: &Secrets) -> String {
    replace_secrets(number, secrets, |digit| if digit.is_ascii_digit() { stand_in(digit) } else { digit })
}

fn replace_secrets(text: &str, secrets: &Secrets, replace: fn(char) -> char) -> String {
    let found = secrets.find(text);
    let is_secret = |at| found.get(found.partition_point(|range| range.end <= at)).is_some_and(|next| next.start <= at);
    text.char_indices().map(|(at, character)| if is_secret(at) { replace(character) } else { character }).collect()
}

/// Another character of the same class. Hexadecimal digits stay so, and no number gets a leading zero.
fn stand_in(character: char) -> char {
    match character {
        '9' => '1',
        'f' => 'a',
        'F' => 'A',
        'z' => 'g',
        'Z' => 'G',
        // These two mean nothing to YAML, wherever a chart puts them.
        '_' => '/',
        'é' => 'è',
        _ if character.is_whitespace() => character,
        _ if character.is_ascii_alphanumeric() => char::from(character as u8 + 1),
        _ if character.is_ascii() => '_',
        _ => 'é',
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Secrets, stand_in_layer};

    #[test]
    fn the_layer_holds_only_secrets_and_the_whole_of_their_lists() {
        let secrets = Secrets::default();
        secrets.add("Fizz&9_ü");
        secrets.add("90817263");
        let values = json!({"db": {"url": "u:Fizz&9_ü@db", "port": 1}, "pins": [{"a": 90817263, "b": 2}], "tag": "x"});
        let layer = json!({"db": {"url": "u:Ajgg_1/é@db"}, "pins": [{"a": 11928374, "b": 2}]});
        assert_eq!(stand_in_layer(&values, &secrets), Some(layer));
        assert_eq!(stand_in_layer(&json!({"db": {"port": 1}, "hosts": ["a"]}), &secrets), None);
    }
}
