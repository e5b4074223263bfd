//! Masks the secrets in variables by their position, not by searching text. This works even for a very short secret,
//! and for values that are derived from a secret.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::variables::TaskVariables;
use crate::controller::Secrets;
use crate::template::{Hosts, Scope, Variable, Variables};
use crate::value::{Error, Map, Result, SecretOrigin, Text, Value};

/// Masks an unrendered definition. A definition that only refers to another variable reveals nothing, so it is kept.
pub(super) fn mask_definition(key: &Value, value: &Value) -> Value {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^\{\{\s*[A-Za-z_][\w.]*\s*\}\}$"));
    let is_reference = value.as_text().is_some_and(|text| text.is_template() && REFERENCE.is_match(text));
    if is_reference { value.clone() } else { mask_secrets(key, value, SecretOrigin::None, &|_| false) }
}

/// Renders a variable with its secrets masked. A variable that uses a secret is rendered twice, once with the secrets
/// masked and once without, and only what the two results have in common is shown.
pub(super) fn render_masked(variables: &TaskVariables, name: &str) -> Result<Value> {
    let met_secret = Arc::new(AtomicBool::new(false));
    let scope = variables.clone().into_scope();
    let masks = MaskedVariables { variables: variables.clone(), has_read_secret: met_secret.clone() };
    let with_masks =
        Scope::new(variables.run.templar.clone(), Arc::new(masks), scope.search_path().into()).variable(name);
    let value = match (met_secret.load(Relaxed).then(|| scope.variable(name)), with_masks) {
        (None, value) => value?,
        (Some(Ok(real)), with_masks) => real.map(|real| mask_differences(&real, with_masks.ok().flatten().as_ref())),
        (Some(Err(_)), Err(error)) => return Err(error),
        // The error's message may quote a secret.
        (Some(Err(error)), Ok(_)) if error.kind.is_undefined() => {
            return Err(Error::new("a secret in it uses something that is undefined"));
        }
        (Some(Err(_)), Ok(_)) => return Err(Error::new("the reason is hidden, since it may quote a secret")),
    };
    // Templates and lookups can build new mappings, whose keys may name passwords too.
    let value = value.ok_or_else(|| Error::new("it evaluates to `omit`"))?;
    Ok(mask_secrets(&name.into(), &value, SecretOrigin::None, &|_| false))
}

/// Masks each part of `real` that differs from the same part of `with_masks`.
fn mask_differences(real: &Value, with_masks: Option<&Value>) -> Value {
    match (real, with_masks) {
        (_, Some(same)) if same == real => real.clone(),
        (Value::List(real), Some(Value::List(other))) if real.len() == other.len() => {
            real.iter().zip(other.iter()).map(|(real, other)| mask_differences(real, Some(other))).collect()
        }
        (Value::Map(real), Some(Value::Map(other))) if real.keys().eq(other.keys()) => {
            real.iter().map(|(key, real)| (key, mask_differences(real, Some(&other[key])))).collect::<Map>().into()
        }
        (Value::Text(real), Some(Value::Text(other))) if matches_with_masks(real, other) => other.into(),
        _ => Secrets::MASK.into(),
    }
}

/// Whether `real` equals `with_masks` when each mask is treated as a wildcard.
fn matches_with_masks(real: &str, with_masks: &str) -> bool {
    let parts = itertools::join(with_masks.split(Secrets::MASK).map(regex::escape), ".*");
    Regex::new(&format!("(?s)^{parts}$")).is_ok_and(|pattern| pattern.is_match(real))
}

fn compile_regex(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// A copy of `value` with each secret replaced by a mask, except the values for which `keeps` returns true.
fn mask_secrets(key: &Value, value: &Value, outer: SecretOrigin, keeps: &dyn Fn(&Value) -> bool) -> Value {
    let secrecy = outer.of_entry(key);
    match value {
        Value::List(items) => items.iter().map(|item| mask_secrets(key, item, secrecy, keeps)).collect(),
        Value::Map(map) => {
            map.iter().map(|(key, item)| (key, mask_secrets(key, item, secrecy, keeps))).collect::<Map>().into()
        }
        kept if keeps(kept) => kept.clone(),
        Value::Encrypted(_) => Secrets::MASK.into(),
        _ if secrecy == SecretOrigin::Mark || secrecy.covers(value) => Secrets::MASK.into(),
        _ => value.clone(),
    }
}

/// A task's variables with their secrets masked. It records whether a template has read a secret.
#[derive(Clone)]
struct MaskedVariables {
    variables: TaskVariables,
    has_read_secret: Arc<AtomicBool>,
}

impl Variables for MaskedVariables {
    fn get(&self, name: &str) -> Option<Variable> {
        let value = match self.variables.get(name)? {
            Variable::Value(value) => value,
            Variable::Hosts(hosts) => return Some(Variable::Hosts(Arc::new(MaskedHosts(hosts, self.clone())))),
            unreadable => return Some(unreadable),
        };
        // The keys of `groups` are group names, so a key such as `secret` does not make its hosts secret.
        if name == "groups" {
            return Some(Variable::Value(value));
        }
        let key = self.variables.try_for_each_layer(&mut |_, layer| match layer.get_key_value(name) {
            Some((key, _)) => ControlFlow::Break(key.clone()),
            None => ControlFlow::Continue(()),
        });
        // A vault value that cannot be decrypted is kept, so that rendering reports the reason.
        let controller = &self.variables.run.controller;
        let is_locked = |value: &Value| matches!(value, Value::Encrypted(vault) if controller.decrypt(vault).is_err());
        let masked =
            mask_secrets(&key.break_value().unwrap_or_else(|| name.into()), &value, SecretOrigin::None, &is_locked);
        self.has_read_secret.fetch_or(masked != value, Relaxed);
        Some(Variable::Value(masked))
    }

    fn names(&self) -> Vec<Text> {
        self.variables.names()
    }
}

/// `hostvars`, with the secrets of every host masked.
struct MaskedHosts(Arc<dyn Hosts>, MaskedVariables);

impl Hosts for MaskedHosts {
    fn names(&self) -> Vec<Text> {
        self.0.names()
    }

    fn variables(&self, host: &str) -> Option<Arc<dyn Variables>> {
        let run = &self.1.variables.run;
        let host = run.inventory.read().find(host)?;
        Some(Arc::new(MaskedVariables { variables: TaskVariables::of_host(run, Some(host)), ..self.1.clone() }))
    }

    fn matching(&self, pattern: &str) -> Result<Vec<Text>> {
        self.0.matching(pattern)
    }
}
