//! A task's arguments, checked against the module's declaration.

use itertools::Itertools;

use super::{FreeForm, Kind, Param, Rule, Spec};
use crate::text::words;
use crate::value::{Error, ErrorKind, Location, Map, Result, Text, Value};

/// Arguments under their declared names, in their declared types, with defaults filled in. Null counts as not given.
#[derive(Clone, Debug, Default)]
pub struct Args {
    module: &'static str,
    values: Map,
    others: Map,
}

impl Args {
    pub fn new(spec: &Spec, given: &Map) -> Result<Self> {
        let mut check = Check { faults: Vec::new(), before_rendering: false, is_complete: true, is_lacking: false };
        let args = check.module(spec, given);
        check.faults.into_iter().next().map_or(Ok(args), Err)
    }

    /// Options that were checked when they were first given.
    pub fn unchecked(values: Map) -> Self {
        Self { values, ..Self::default() }
    }

    /// Whether they hold an option that the module lacks, and that Ansible's may have.
    pub fn go_beyond(spec: &Spec, given: &Map) -> bool {
        let mut check = Check { faults: Vec::new(), before_rendering: false, is_complete: true, is_lacking: false };
        check.module(spec, given);
        check.is_lacking
    }

    /// Every fault that can be seen in arguments that are not rendered yet. Unless they are complete, none is missed.
    pub fn faults(spec: &Spec, written: &Map, is_complete: bool) -> Vec<Error> {
        let mut check = Check { faults: Vec::new(), before_rendering: true, is_complete, is_lacking: false };
        check.module(spec, written);
        check.faults
    }

    /// The full name of the module that they are for.
    pub fn module(&self) -> &'static str {
        self.module
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    /// An option that is required or has a default.
    pub fn required_text(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default()
    }

    /// False if it is not given and has no default.
    pub fn flag(&self, name: &str) -> bool {
        self.values.is_true(name)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.get(name)?.as_int()
    }

    pub fn float(&self, name: &str) -> Option<f64> {
        self.get(name)?.as_float()
    }

    /// Empty if it is not given.
    pub fn list(&self, name: &str) -> &[Value] {
        self.get(name).map_or(&[], Value::as_items)
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.list(name).iter().map(Value::to_string).collect()
    }

    pub fn map(&self, name: &str) -> Option<&Map> {
        self.get(name)?.as_map()
    }

    /// The undeclared options of a module that takes any.
    pub fn others(&self) -> &Map {
        &self.others
    }

    /// Where that option was written.
    pub fn place(&self, name: &str) -> Option<&Location> {
        self.values.location_of(name)
    }
}

struct Check {
    faults: Vec<Error>,
    before_rendering: bool,
    is_complete: bool,
    /// It met an option that is refused, or that is unknown and no misspelling.
    is_lacking: bool,
}

impl Check {
    fn module(&mut self, spec: &Spec, given: &Map) -> Args {
        let (declared, others): (Vec<_>, Vec<_>) = given
            .iter()
            .partition(|(key, _)| spec.free_form != FreeForm::AnyOption || spec.param(&key.to_string()).is_some());
        let mut values = self.given(spec.short_name(), spec.all_params(), declared);
        let given_count = values.len();
        self.fill_in(spec.short_name(), spec.all_params(), &mut values);
        let is_given = |name: &str| values.get_index_of(name).is_some_and(|at| at < given_count);
        if self.is_complete {
            self.faults.extend(spec.rules.iter().filter_map(|rule| broken(rule, &values, &is_given)));
        }
        Args { module: spec.name(), values, others: Map::from_iter(others) }
    }

    fn given<'a>(
        &mut self,
        owner: &str,
        params: impl Iterator<Item = &'static Param> + Clone,
        given: impl IntoIterator<Item = (&'a Value, &'a Value)>,
    ) -> Map {
        let mut values = Map::new();
        for (key, value) in given {
            let name = key.to_string();
            let Some(param) = params.clone().find(|param| param.names().any(|known| known == name)) else {
                if !(self.before_rendering && key.needs_rendering()) {
                    let known = params.clone().flat_map(Param::names);
                    let fault = Error::new(format!("`{owner}` has no option `{name}`")).suggest(&name, known);
                    self.is_lacking |= !fault.is_misspelling;
                    self.faults.push(fault.at(key.location()));
                }
                continue;
            };
            if value.is_null() && !matches!(param.kind, Kind::Any) {
                continue;
            }
            let converted = self.convert(param.name, &param.kind, value).unwrap_or_else(|wanted| {
                let shown =
                    if param.secret || value.as_text().is_none() { value.kind().into() } else { format!("`{value}`") };
                let mut fault = Error::new(format!("`{name}` of `{owner}` must be {wanted}, not {shown}"));
                if let Kind::Choice(choices) = param.kind {
                    fault = fault.suggest(&value.to_string(), choices);
                }
                self.faults.push(fault.at(value.location()).at(key.location()));
                value.clone()
            });
            let undecided = self.before_rendering && value.needs_rendering();
            if param.refused && !undecided && self.default(param).as_ref() != Some(&converted) {
                let fault = Error::new(format!("runbook does not support `{name}` of `{owner}`"));
                self.is_lacking = true;
                self.faults.push(fault.with_kind(ErrorKind::Unsupported).hint(param.help).at(key.location()));
            }
            values.insert(key.as_text().map_or_else(|| param.name.into(), |key| key.derive(param.name)), converted);
        }
        values
    }

    fn fill_in(&mut self, owner: &str, params: impl Iterator<Item = &'static Param>, values: &mut Map) {
        for param in params {
            if values.contains_key(param.name) {
                continue;
            }
            if let Some(default) = self.default(param) {
                values.insert(param.name, default);
            } else if param.required && self.is_complete {
                self.faults.push(Error::new(format!("`{owner}` needs the option `{}`", param.name)));
            }
        }
    }

    fn default(&mut self, param: &Param) -> Option<Value> {
        self.convert(param.name, &param.kind, &param.default?.into()).ok()
    }

    /// The value in the declared type, or else what was wanted, in words.
    fn convert(&mut self, name: &str, kind: &Kind, value: &Value) -> Result<Value, String> {
        if self.before_rendering && value.as_list().is_none() && value.as_map().is_none() && value.needs_rendering() {
            return Ok(value.clone());
        }
        match (kind, value) {
            (Kind::Any | Kind::Unrendered, _) | (Kind::Text, Value::Text(_)) => Ok(value.clone()),
            (Kind::Text, Value::Null) => Ok("".into()),
            (Kind::Text, _) => Ok(value.to_string().into()),
            (Kind::Choice(choices), _) => choose(choices, value).ok_or_else(|| format!("one of {}", listed(choices))),
            (Kind::Bool, _) => value.to_boolean().map(Value::from).ok_or_else(|| "true or false".into()),
            (Kind::Int, _) => value.to_integer().map(Value::from).ok_or_else(|| "a whole number".into()),
            (Kind::Float, _) => value.to_number().map(Value::from).ok_or_else(|| "a number".into()),
            (Kind::List(each), Value::Text(text)) => {
                text.split(',').map(|part| self.convert(name, each, &text.derive(part).into())).collect()
            }
            (Kind::List(Kind::Text), Value::Map(_)) => Err("a list".into()),
            (Kind::List(each), _) => {
                let items = value.as_items().iter().map(|item| self.convert(name, each, item));
                items.collect::<Result<_, _>>().map_err(|wanted| format!("a list in which each item is {wanted}"))
            }
            (Kind::Map, _) => mapping(value).map(Value::from),
            (Kind::Options(params), _) => {
                let mut values = self.given(name, params.iter(), &mapping(value)?);
                self.fill_in(name, params.iter(), &mut values);
                Ok(values.into())
            }
        }
    }
}

/// YAML turns `yes` and `off` into booleans, so a boolean picks the choice that means the same.
fn choose(choices: &[&str], value: &Value) -> Option<Value> {
    let text = value.to_string();
    let means_it =
        |choice: &&&str| value.as_bool().is_some_and(|flag| Value::from(**choice).to_boolean() == Some(flag));
    choices.iter().find(|choice| **choice == text).or_else(|| choices.iter().find(means_it)).map(|&it| it.into())
}

fn mapping(value: &Value) -> Result<Map, String> {
    let from_text = |text: &Text| match serde_json::from_str::<Value>(text) {
        Ok(json) => json.into_map(),
        Err(_) => match words::split_arguments(&text.replace(',', " ").into(), &|_| true) {
            Ok((pairs, None)) if !pairs.is_empty() => Some(pairs),
            _ => None,
        },
    };
    value.as_map().cloned().or_else(|| from_text(value.as_text()?)).ok_or_else(|| "a mapping".into())
}

fn broken(rule: &Rule, values: &Map, is_given: &dyn Fn(&str) -> bool) -> Option<Error> {
    let is_set = |name: &&str| is_given(name) && values.get(*name).is_some_and(|value| !value.is_null());
    // A template may yet come to `omit`.
    let is_sure =
        |name: &&str| is_set(name) && !values.get(*name).and_then(Value::as_text).is_some_and(Text::is_template);
    let (message, about) = match *rule {
        Rule::AtMostOne(names) => {
            let set: Vec<_> = names.iter().copied().filter(is_sure).collect();
            (format!("{} cannot be given together", listed(&set)), *set.get(1)?)
        }
        Rule::AtLeastOne(names) if !names.iter().any(is_set) => (format!("one of {} is needed", listed(names)), ""),
        Rule::Requires(name, needed) if is_sure(&name) && !needed.iter().all(is_set) => {
            (format!("`{name}` needs {}", listed(needed)), name)
        }
        Rule::RequiredIf(name, value, needed)
            if values.get(name).is_some_and(|set| choose(&[value], set).is_some()) && !needed.iter().any(is_set) =>
        {
            let one_of = if needed.len() > 1 { "one of " } else { "" };
            (format!("`{name}: {value}` needs {one_of}{}", listed(needed)), name)
        }
        _ => return None,
    };
    Some(Error::new(message).at(values.location_of(about)))
}

fn listed(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).join(", ")
}
