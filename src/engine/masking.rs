//! Masks the secrets in variables for `runbook vars`.

use std::sync::LazyLock;

use regex::Regex;

use super::variables::TaskVariables;
use crate::controller::Secrets;
use crate::template::TaskSecrets;
use crate::value::{Error, Map, Result, SecretOrigin, Value};

/// Masks an unrendered definition. A definition that only refers to another variable reveals nothing, so it is kept.
pub(super) fn mask_definition(key: &Value, value: &Value) -> Value {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\{\{\s*[A-Za-z_][\w.]*\s*\}\}$").expect("a valid pattern"));
    let is_reference = value.as_text().is_some_and(|text| text.is_template() && REFERENCE.is_match(text));
    if is_reference { value.clone() } else { mask_by_key(value, SecretOrigin::None.of_entry(key)) }
}

/// Renders the variable that is defined under `key`, with its secrets masked.
pub(super) fn render_masked(variables: &TaskVariables, key: &Value) -> Result<Value> {
    let mut variables = variables.clone();
    variables.secrets = TaskSecrets::new(&variables.run.controller.secrets);
    let scope = variables.into_scope();
    let secrets = scope.secrets();
    let name = key.to_string();
    let value = scope
        .marked_variable(&name)
        .map_err(|error| error.map_text(|text| secrets.hidden().hide(text).into_owned()))?;
    let value = value.ok_or_else(|| Error::new("it evaluates to `omit`"))?;
    // Templates and lookups can build new mappings, whose keys may name passwords too. Those of `groups` name groups.
    Ok(if name == "groups" { value } else { mask_by_key(&secrets.mask(&value), SecretOrigin::None.of_entry(key)) })
}

/// A copy of `value` with a mask for each part that `origin`, or a key inside it, makes secret.
fn mask_by_key(value: &Value, origin: SecretOrigin) -> Value {
    match value {
        Value::List(items) => items.iter().map(|item| mask_by_key(item, origin)).collect(),
        Value::Map(map) => {
            map.iter().map(|(key, item)| (key, mask_by_key(item, origin.of_entry(key)))).collect::<Map>().into()
        }
        Value::Encrypted(_) => Secrets::MASK.into(),
        _ if origin == SecretOrigin::Mark || origin.covers(value) => Secrets::MASK.into(),
        _ => value.clone(),
    }
}
