//! How filters, tests and lookups are declared and called.

use super::limits::{MAX_LIST_ITEMS, MAX_TEXT_BYTES};
use super::{Read, Scope};
use crate::value::{Error, Map, Result, Value};

/// A filter (`T` is [`Value`]) or a test (`T` is `bool`) whose input and arguments are fully rendered.
pub(crate) struct PluginFunction<T> {
    /// The fully qualified name, then any aliases. The part after the last dot of each name works as a short name.
    pub names: &'static [&'static str],
    /// The names of the arguments after the input, in order. `*` accepts any further positional arguments, and `**` any
    /// keyword.
    pub parameters: &'static [&'static str],
    pub run: fn(&Value, &PluginCall) -> Result<T>,
}

/// A lookup plugin. It receives its terms in [`PluginCall::varargs`].
#[derive(Clone, Copy)]
pub struct Lookup {
    /// See [`PluginFunction::names`].
    pub names: &'static [&'static str],
    /// The keyword arguments that the lookup accepts, apart from `wantlist` and `errors`. `**` accepts any keyword.
    pub options: &'static [&'static str],
    pub run: fn(&PluginCall) -> Result<Vec<Value>>,
}

/// The arguments of one call, already checked against the declaration.
pub struct PluginCall<'a> {
    /// The fully qualified name of the plugin.
    pub name: &'static str,
    pub scope: &'a Scope,
    /// Arguments by name, whether they were given by position or by keyword.
    pub named: Map,
    /// Positional arguments that no parameter names.
    pub varargs: Vec<Value>,
}

type NameList = &'static [&'static str];

impl<T> PluginFunction<T> {
    pub(crate) const fn new(names: NameList, parameters: NameList, run: fn(&Value, &PluginCall) -> Result<T>) -> Self {
        Self { names, parameters, run }
    }
}

impl Lookup {
    pub const fn new(names: NameList, options: NameList, run: fn(&PluginCall) -> Result<Vec<Value>>) -> Self {
        Self { names, options, run }
    }
}

impl PluginCall<'_> {
    /// Returns an argument, unless it is missing or `none`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.named.get(name).filter(|value| !value.is_null())
    }

    /// Returns the argument that makes a random result repeatable, such as a seed or a salt. Without it, a plan cannot
    /// predict the result.
    pub fn seed(&self, name: &str) -> Option<&Value> {
        if self.get(name).is_none() {
            self.scope.reads().record(Read::Volatile("a random value"));
        }
        self.get(name)
    }

    /// Returns an argument that must be given. Its value may be `none`.
    pub fn required(&self, name: &str) -> Result<&Value> {
        self.named.get(name).ok_or_else(|| Error::new(format!("the argument `{name}` is missing")))
    }

    /// Reads a boolean argument of a filter or a test, by Python's truthiness.
    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.named.get(name).map_or(default, Value::is_truthy)
    }

    /// Reads a boolean option of a lookup, which may also be written as `yes`, `off` and the like.
    pub fn bool_option(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.get_as(name, "a boolean", Value::to_boolean)?.unwrap_or(default))
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        self.get_as(name, "text", Value::as_str)
    }

    pub fn text_or<'a>(&'a self, name: &str, default: &'a str) -> Result<&'a str> {
        Ok(self.text(name)?.unwrap_or(default))
    }

    pub fn required_text(&self, name: &str) -> Result<&str> {
        let value = self.required(name)?;
        value.as_str().ok_or_else(|| argument_type_error(name, "text", value))
    }

    /// Reads an argument that must be one of `choices`. The first choice is the default.
    pub fn choice(&self, name: &str, choices: NameList) -> Result<&'static str> {
        let given = self.text(name)?;
        choices.iter().copied().find(|choice| given.is_none_or(|given| given == *choice)).ok_or_else(|| {
            let given = given.unwrap_or_default();
            Error::new(format!("`{name}` must be one of `{}`, not `{given}`", choices.join("`, `")))
                .suggest(given, choices)
        })
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        self.get_as(name, "a whole number", |value| value.to_integer().or(value.as_bool().map(i64::from)))
    }

    pub fn required_integer(&self, name: &str) -> Result<i64> {
        let value = self.required(name)?;
        self.integer(name)?.ok_or_else(|| argument_type_error(name, "a whole number", value))
    }

    /// Reads a width or a count. A negative number means 0.
    pub fn size(&self, name: &str, default: usize) -> Result<usize> {
        Ok(self.integer(name)?.map_or(default, |number| usize::try_from(number).unwrap_or(0)))
    }

    fn get_as<'a, T>(&'a self, name: &str, kind: &str, convert: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.get(name).map(|value| convert(value).ok_or_else(|| argument_type_error(name, kind, value))).transpose()
    }
}

fn argument_type_error(name: &str, wanted: &str, given: &Value) -> Error {
    Error::new(format!("`{name}` must be {wanted}, not {}", given.kind()))
}

/// Fails if a list of `count` items would exceed the limit. Call this before building the list.
pub(super) fn check_result_items(count: usize) -> Result<usize> {
    if count > MAX_LIST_ITEMS {
        return Err(Error::new(format!("the result would be longer than the limit of {MAX_LIST_ITEMS} items")));
    }
    Ok(count)
}

/// Fails if `count` pieces of `length` bytes each would exceed the limit on text. Call this before building the text.
pub(super) fn check_result_size(count: usize, length: usize) -> Result<()> {
    if count.saturating_mul(length) > MAX_TEXT_BYTES {
        return Err(Error::new(format!("the result would be larger than the limit of {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    Ok(())
}
