//! Variables with their secrets masked by position, which works however short a secret is and whatever is made of it.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::variables::TaskVariables;
use crate::controller::Secrets;
use crate::template::{Hosts, Scope, Variable, Variables};
use crate::value::{Error, Map, Result, Text, Value};

/// A definition as it was written. One that only names another variable gives nothing away, and stays.
pub(super) fn written(key: &Value, value: &Value) -> Value {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\{\{\s*[A-Za-z_][\w.]*\s*\}\}$"));
    let is_reference = value.as_text().is_some_and(|text| text.is_template() && REFERENCE.is_match(text));
    if is_reference { value.clone() } else { masked(key, value, Secrecy::None, &|_| false) }
}

/// A variable's value. If it draws on a secret it is rendered twice, with masks and without, and only what the two
/// have in common is shown.
pub(super) fn rendered(variables: &TaskVariables, name: &str) -> Result<Value> {
    let met_secret = Arc::new(AtomicBool::new(false));
    let scope = variables.clone().into_scope();
    let masks = Masked { variables: variables.clone(), met_secret: met_secret.clone() };
    let with_masks =
        Scope::new(variables.run.templar.clone(), Arc::new(masks), scope.search_path().into()).variable(name);
    let value = match (met_secret.load(Relaxed).then(|| scope.variable(name)), with_masks) {
        (None, value) => value?,
        (Some(Ok(real)), with_masks) => real.map(|real| in_common(&real, with_masks.ok().flatten().as_ref())),
        (Some(Err(_)), Err(error)) => return Err(error),
        // The message may quote a secret.
        (Some(Err(error)), Ok(_)) if error.kind.is_undefined() => {
            return Err(Error::new("a secret in it uses something that is undefined"));
        }
        (Some(Err(_)), Ok(_)) => return Err(Error::new("the reason is hidden, since it may quote a secret")),
    };
    // Templates and lookups make mappings of their own, whose keys may name passwords too.
    let value = value.ok_or_else(|| Error::new("it comes to `omit`"))?;
    Ok(masked(&name.into(), &value, Secrecy::None, &|_| false))
}

fn in_common(real: &Value, with_masks: Option<&Value>) -> Value {
    match (real, with_masks) {
        (_, Some(same)) if same == real => real.clone(),
        (Value::List(real), Some(Value::List(other))) if real.len() == other.len() => {
            real.iter().zip(other.iter()).map(|(real, other)| in_common(real, Some(other))).collect()
        }
        (Value::Map(real), Some(Value::Map(other))) if real.keys().eq(other.keys()) => {
            real.iter().map(|(key, real)| (key, in_common(real, Some(&other[key])))).collect::<Map>().into()
        }
        (Value::Text(real), Some(Value::Text(other))) if fits(real, other) => other.into(),
        _ => Secrets::MASK.into(),
    }
}

/// Whether `real` is `with_masks` with something in the place of each mask.
fn fits(real: &str, with_masks: &str) -> bool {
    let parts = itertools::join(with_masks.split(Secrets::MASK).map(regex::escape), ".*");
    Regex::new(&format!("(?s)^{parts}$")).is_ok_and(|pattern| pattern.is_match(real))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Secrecy {
    None,
    /// Under a name such as `db_password`, where a switch or an empty value is no secret.
    ByName,
    Vault,
}

fn secrecy(key: &Value) -> Secrecy {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)passw(or)?d|passphrase|secret|token|(api|private)[_-]?key|(^|[_-])(pass|pwd|pw|psk)($|[_-])")
    });
    static ABOUT_ONE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(file|path|dir|name|length)$"));
    // The text of a flag is confidential too, but whoever asks has just typed it.
    if key.location().is_some_and(|place| place.source.is_confidential && !place.path().starts_with("--extra-vars")) {
        Secrecy::Vault
    } else if key.as_str().is_some_and(|name| SECRET.is_match(name) && !ABOUT_ONE.is_match(name)) {
        Secrecy::ByName
    } else {
        Secrecy::None
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// The same shape with a mask for each secret, apart from those that `keeps` picks.
fn masked(key: &Value, value: &Value, outer: Secrecy, keeps: &dyn Fn(&Value) -> bool) -> Value {
    let secrecy = outer.max(secrecy(key));
    match value {
        Value::List(items) => items.iter().map(|item| masked(key, item, secrecy, keeps)).collect(),
        Value::Map(map) => map.iter().map(|(key, it)| (key, masked(key, it, secrecy, keeps))).collect::<Map>().into(),
        kept if keeps(kept) => kept.clone(),
        Value::Encrypted(_) => Secrets::MASK.into(),
        _ if secrecy == Secrecy::None => value.clone(),
        Value::Null | Value::Bool(_) if secrecy == Secrecy::ByName => value.clone(),
        _ => Secrets::MASK.into(),
    }
}

#[derive(Clone)]
struct Masked {
    variables: TaskVariables,
    met_secret: Arc<AtomicBool>,
}

impl Variables for Masked {
    fn get(&self, name: &str) -> Option<Variable> {
        let value = match self.variables.get(name)? {
            Variable::Value(value) => value,
            Variable::Hosts(hosts) => return Some(Variable::Hosts(Arc::new(MaskedHosts(hosts, self.clone())))),
            unreadable => return Some(unreadable),
        };
        // Its keys are the names of groups, which say nothing about their hosts.
        if name == "groups" {
            return Some(Variable::Value(value));
        }
        let key = self.variables.each_layer(&mut |_, layer| match layer.get_key_value(name) {
            Some((key, _)) => ControlFlow::Break(key.clone()),
            None => ControlFlow::Continue(()),
        });
        // A vault that cannot be opened stays, so that rendering says why.
        let controller = &self.variables.run.controller;
        let is_locked = |value: &Value| matches!(value, Value::Encrypted(it) if controller.decrypt(it).is_err());
        let masked = masked(&key.break_value().unwrap_or_else(|| name.into()), &value, Secrecy::None, &is_locked);
        self.met_secret.fetch_or(masked != value, Relaxed);
        Some(Variable::Value(masked))
    }

    fn names(&self) -> Vec<Text> {
        self.variables.names()
    }
}

struct MaskedHosts(Arc<dyn Hosts>, Masked);

impl Hosts for MaskedHosts {
    fn names(&self) -> Vec<Text> {
        self.0.names()
    }

    fn variables(&self, host: &str) -> Option<Arc<dyn Variables>> {
        let run = &self.1.variables.run;
        let host = run.inventory.read().find(host)?;
        Some(Arc::new(Masked { variables: TaskVariables::of_host(run, Some(host)), ..self.1.clone() }))
    }

    fn matching(&self, pattern: &str) -> Result<Vec<Text>> {
        self.0.matching(pattern)
    }
}
