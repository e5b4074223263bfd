//! A task's arguments, checked against the module's declaration.

use itertools::Itertools;

use super::{FreeForm, Param, ParamKind, Rule, Spec};
use crate::text::words;
use crate::value::{Error, ErrorKind, Location, Map, Result, Text, Value};

/// Validated arguments: under their declared names, in their declared types, with defaults filled in. A null value
/// counts as not given, except that a text option which is required or has a default takes it as empty text.
#[derive(Clone, Debug, Default)]
pub struct Args {
    module: &'static str,
    values: Map,
    undeclared: Map,
    /// The options that were given as null.
    nulls: Vec<&'static str>,
}

impl Args {
    /// Validates rendered arguments, and fails with the first error.
    pub fn new(spec: &Spec, given: &Map) -> Result<Self> {
        let mut validator = ArgsValidator {
            errors: Vec::new(),
            before_rendering: false,
            is_complete: true,
            has_unsupported_option: false,
        };
        let args = validator.validate(spec, given);
        validator.errors.into_iter().next().map_or(Ok(args), Err)
    }

    /// Adds an option that one module passes to another, and that no task can give.
    pub fn with(mut self, name: &str, value: Value) -> Self {
        self.values.insert(name, value);
        self
    }

    /// Other options for the same module, by which a rollback finds the task's credentials again.
    pub fn only(&self, values: Map) -> Self {
        Self { module: self.module, ..Self::unchecked(values) }
    }

    /// Wraps options without validating them, because they were validated when the task first gave them.
    pub fn unchecked(values: Map) -> Self {
        Self { values, ..Self::default() }
    }

    /// Whether `given` has an option that the native module does not support but Ansible's module may.
    pub fn has_unsupported_option(spec: &Spec, given: &Map) -> bool {
        let mut validator = ArgsValidator {
            errors: Vec::new(),
            before_rendering: false,
            is_complete: true,
            has_unsupported_option: false,
        };
        validator.validate(spec, given);
        validator.has_unsupported_option
    }

    /// Every error that can be found in arguments that are not rendered yet.
    ///
    /// `is_complete` is false if more options may arrive at run time. Required options and the spec's rules are then
    /// not checked.
    pub fn errors_before_rendering(spec: &Spec, unrendered: &Map, is_complete: bool) -> Vec<Error> {
        let mut validator =
            ArgsValidator { errors: Vec::new(), before_rendering: true, is_complete, has_unsupported_option: false };
        validator.validate(spec, unrendered);
        validator.errors
    }

    /// The fully qualified name of the module that these arguments are for.
    pub fn module(&self) -> &'static str {
        self.module
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    /// Whether the option was given as null, which is also what a template gives that renders to nothing.
    pub fn is_given_as_null(&self, name: &str) -> bool {
        self.nulls.contains(&name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    /// Like [`Self::text`], but empty text counts as not given.
    pub fn non_empty_text(&self, name: &str) -> Option<&str> {
        self.text(name).filter(|text| !text.is_empty())
    }

    /// The text of an option that is required or has a default.
    pub fn required_text(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default()
    }

    /// Whether the option is truthy. An option that is not given and has no default is false.
    pub fn flag(&self, name: &str) -> bool {
        self.values.is_true(name)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.get(name)?.as_int()
    }

    pub fn float(&self, name: &str) -> Option<f64> {
        self.get(name)?.as_float()
    }

    /// The items of a list option. The list is empty if the option is not given.
    pub fn list(&self, name: &str) -> &[Value] {
        self.get(name).map_or(&[], Value::as_items)
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.list(name).iter().map(Value::to_string).collect()
    }

    pub fn map(&self, name: &str) -> Option<&Map> {
        self.get(name)?.as_map()
    }

    /// The options that the spec does not declare, for a module with [`FreeForm::AnyOption`].
    pub fn undeclared(&self) -> &Map {
        &self.undeclared
    }

    /// Where the option was written.
    pub fn location(&self, name: &str) -> Option<&Location> {
        self.values.location_of(name)
    }
}

/// Converts arguments to their declared types, and collects the errors that it finds on the way.
struct ArgsValidator {
    errors: Vec<Error>,
    /// Whether values may still be templates, whose type cannot be checked yet.
    before_rendering: bool,
    /// Whether all options are present, so that a missing one is an error.
    is_complete: bool,
    /// Whether an option was found that is marked as unsupported, or that is unknown and does not look misspelled.
    has_unsupported_option: bool,
}

impl ArgsValidator {
    fn validate(&mut self, spec: &Spec, given: &Map) -> Args {
        let (declared, others): (Vec<_>, Vec<_>) = given
            .iter()
            .partition(|(key, _)| spec.free_form != FreeForm::AnyOption || spec.param(&key.to_string()).is_some());
        let mut values = self.convert_given(spec.short_name(), spec.all_params(), declared);
        let given_count = values.len();
        self.fill_defaults(spec.short_name(), spec.all_params(), &mut values);
        let is_given = |name: &str| values.get_index_of(name).is_some_and(|index| index < given_count);
        if self.is_complete {
            self.errors.extend(spec.rules.iter().filter_map(|rule| rule_violation(rule, &values, &is_given)));
        }
        let nulls = given.iter().filter(|(_, value)| value.is_null());
        let nulls = nulls.filter_map(|(key, _)| Some(spec.param(&key.to_string())?.name)).collect();
        Args { module: spec.name(), values, undeclared: Map::from_iter(others), nulls }
    }

    /// Converts the given options and stores them under their declared names. `owner` is the module or the parent
    /// option that errors name.
    fn convert_given<'a>(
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
                    let error = Error::new(format!("`{owner}` has no option `{name}`")).suggest(&name, known);
                    self.has_unsupported_option |= !error.is_misspelling;
                    self.errors.push(error.at(key.location()));
                }
                continue;
            };
            let is_always_text = matches!(param.kind, ParamKind::Text) && (param.required || param.default.is_some());
            if value.is_null() && !matches!(param.kind, ParamKind::Any) && !is_always_text {
                continue;
            }
            let converted = self.convert(param.name, &param.kind, value).unwrap_or_else(|expected| {
                let actual =
                    if param.secret || value.as_text().is_none() { value.kind().into() } else { format!("`{value}`") };
                let mut error = Error::new(format!("`{name}` of `{owner}` must be {expected}, not {actual}"));
                if let ParamKind::Choice(choices) = param.kind {
                    error = error.suggest(&value.to_string(), choices);
                }
                self.errors.push(error.at(value.location()).at(key.location()));
                value.clone()
            });
            let is_still_template = self.before_rendering && value.needs_rendering();
            if param.unsupported && !is_still_template && self.default_value(param).as_ref() != Some(&converted) {
                let error = Error::new(format!("runbook does not support `{name}` of `{owner}`"));
                self.has_unsupported_option = true;
                self.errors.push(error.with_kind(ErrorKind::Unsupported).hint(param.help).at(key.location()));
            }
            values.insert(key.as_text().map_or_else(|| param.name.into(), |key| key.derive(param.name)), converted);
        }
        values
    }

    /// Adds the default of each option that was not given, and reports the required options that are missing.
    fn fill_defaults(&mut self, owner: &str, params: impl Iterator<Item = &'static Param>, values: &mut Map) {
        for param in params {
            if values.contains_key(param.name) {
                continue;
            }
            if let Some(default) = self.default_value(param) {
                values.insert(param.name, default);
            } else if param.required && self.is_complete {
                self.errors.push(Error::new(format!("`{owner}` needs the option `{}`", param.name)));
            }
        }
    }

    fn default_value(&mut self, param: &Param) -> Option<Value> {
        self.convert(param.name, &param.kind, &param.default?.into()).ok()
    }

    /// Converts the value to the declared type. The error describes the expected type, such as "a whole number".
    fn convert(&mut self, name: &str, kind: &ParamKind, value: &Value) -> Result<Value, String> {
        if self.before_rendering && value.as_list().is_none() && value.as_map().is_none() && value.needs_rendering() {
            return Ok(value.clone());
        }
        match (kind, value) {
            (ParamKind::Any | ParamKind::Unrendered, _) | (ParamKind::Text, Value::Text(_)) => Ok(value.clone()),
            (ParamKind::Text, Value::Null) => Ok("".into()),
            (ParamKind::Text, _) => Ok(value.to_string().into()),
            (ParamKind::Choice(choices), _) => {
                match_choice(choices, value).ok_or_else(|| format!("one of {}", quoted_list(choices)))
            }
            (ParamKind::Bool, _) => value.to_boolean().map(Value::from).ok_or_else(|| "true or false".into()),
            (ParamKind::Int, _) => value.to_integer().map(Value::from).ok_or_else(|| "a whole number".into()),
            (ParamKind::Float, _) => value.to_number().map(Value::from).ok_or_else(|| "a number".into()),
            (ParamKind::List(item_kind), Value::Text(text)) => {
                text.split(',').map(|part| self.convert(name, item_kind, &text.derive(part).into())).collect()
            }
            (ParamKind::List(ParamKind::Text), Value::Map(_)) => Err("a list".into()),
            (ParamKind::List(item_kind), _) => {
                let items = value.as_items().iter().map(|item| self.convert(name, item_kind, item));
                items.collect::<Result<_, _>>().map_err(|expected| format!("a list in which each item is {expected}"))
            }
            (ParamKind::Map, _) => to_mapping(value).map(Value::from),
            (ParamKind::Options(params), _) => {
                let mut values = self.convert_given(name, params.iter(), &to_mapping(value)?);
                self.fill_defaults(name, params.iter(), &mut values);
                Ok(values.into())
            }
        }
    }
}

/// YAML turns `yes` and `off` into booleans, so a boolean picks the choice that means the same.
fn match_choice(choices: &[&str], value: &Value) -> Option<Value> {
    let text = value.to_string();
    let means_same =
        |choice: &&&str| value.as_bool().is_some_and(|flag| Value::from(**choice).to_boolean() == Some(flag));
    choices
        .iter()
        .find(|choice| **choice == text)
        .or_else(|| choices.iter().find(means_same))
        .map(|&choice| choice.into())
}

/// Accepts a mapping, or text that is a JSON object or a list of `key=value` pairs.
fn to_mapping(value: &Value) -> Result<Map, String> {
    let from_text = |text: &Text| match serde_json::from_str::<Value>(text) {
        Ok(json) => json.into_map(),
        Err(_) => match words::split_arguments(&text.replace(',', " ").into(), &|_| true) {
            Ok((pairs, None)) if !pairs.is_empty() => Some(pairs),
            _ => None,
        },
    };
    value.as_map().cloned().or_else(|| from_text(value.as_text()?)).ok_or_else(|| "a mapping".into())
}

/// The error for a rule that the options violate, if they do.
fn rule_violation(rule: &Rule, values: &Map, is_given: &dyn Fn(&str) -> bool) -> Option<Error> {
    let has_value = |name: &&str| values.get(*name).is_some_and(|value| !value.is_null());
    let is_set = |name: &&str| is_given(name) && has_value(name);
    // A template may still render to `omit`, so its option is not certain to be set.
    let is_certainly_set =
        |name: &&str| is_set(name) && !values.get(*name).and_then(Value::as_text).is_some_and(Text::is_template);
    let (message, blamed_option) = match *rule {
        Rule::AtMostOne(names) => {
            let set: Vec<_> = names.iter().copied().filter(is_certainly_set).collect();
            (format!("{} cannot be given together", quoted_list(&set)), *set.get(1)?)
        }
        Rule::AtLeastOne(names) if !names.iter().any(has_value) => {
            (format!("one of {} is needed", quoted_list(names)), "")
        }
        Rule::Requires(name, needed) if is_certainly_set(&name) && !needed.iter().all(is_set) => {
            (format!("`{name}` needs {}", quoted_list(needed)), name)
        }
        Rule::RequiredIf(name, value, needed)
            if values.get(name).is_some_and(|set| match_choice(&[value], set).is_some())
                && !needed.iter().any(is_set) =>
        {
            let one_of = if needed.len() > 1 { "one of " } else { "" };
            (format!("`{name}: {value}` needs {one_of}{}", quoted_list(needed)), name)
        }
        _ => return None,
    };
    Some(Error::new(message).at(values.location_of(blamed_option)))
}

fn quoted_list(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).join(", ")
}
