//! How filters, tests and lookups are declared and called.

use super::Scope;
use super::limits::{LONGEST_LIST, LONGEST_TEXT};
use crate::value::{Error, Map, Result, Value};

/// A filter (`T` is [`Value`]) or a test (`T` is `bool`) whose input and arguments are fully rendered.
pub struct Function<T> {
    /// Its fully qualified name, then its other names. The last part of each is a short name for it too.
    pub names: &'static [&'static str],
    /// The names of its arguments after the input, in order. `*` takes any more positional ones, `**` any keyword.
    pub parameters: &'static [&'static str],
    pub run: fn(&Value, &Call) -> Result<T>,
}

/// A lookup. Its terms are the call's [`Call::rest`].
#[derive(Clone, Copy)]
pub struct Lookup {
    /// As [`Function::names`].
    pub names: &'static [&'static str],
    /// The keyword arguments that it takes, apart from `wantlist` and `errors`. `**` takes any.
    pub options: &'static [&'static str],
    pub run: fn(&Call) -> Result<Vec<Value>>,
}

/// The arguments of one call, already checked against the declaration.
pub struct Call<'a> {
    /// The full name of what is called.
    pub name: &'static str,
    pub scope: &'a Scope,
    /// Arguments by name, whether they were given by position or by keyword.
    pub named: Map,
    /// Positional arguments that no parameter names.
    pub rest: Vec<Value>,
}

type Names = &'static [&'static str];

impl<T> Function<T> {
    pub const fn new(names: Names, parameters: Names, run: fn(&Value, &Call) -> Result<T>) -> Self {
        Self { names, parameters, run }
    }
}

impl Lookup {
    pub const fn new(names: Names, options: Names, run: fn(&Call) -> Result<Vec<Value>>) -> Self {
        Self { names, options, run }
    }
}

impl Call<'_> {
    /// An argument that was given and is not `none`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.named.get(name).filter(|value| !value.is_null())
    }

    /// An argument that must be given, if only as `none`.
    pub fn required(&self, name: &str) -> Result<&Value> {
        self.named.get(name).ok_or_else(|| Error::new(format!("the argument `{name}` is missing")))
    }

    /// A filter's or test's switch, by Python's truth.
    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.named.get(name).map_or(default, Value::is_truthy)
    }

    /// A lookup's switch, which may be written as `yes`, `off` and the like.
    pub fn switch(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.converted(name, "a boolean", Value::to_boolean)?.unwrap_or(default))
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        self.converted(name, "text", Value::as_str)
    }

    pub fn text_or<'a>(&'a self, name: &str, default: &'a str) -> Result<&'a str> {
        Ok(self.text(name)?.unwrap_or(default))
    }

    pub fn required_text(&self, name: &str) -> Result<&str> {
        let value = self.required(name)?;
        value.as_str().ok_or_else(|| wrong_kind(name, "text", value))
    }

    /// One of `choices`, of which the first is the default.
    pub fn choice(&self, name: &str, choices: Names) -> Result<&'static str> {
        let given = self.text(name)?;
        choices.iter().copied().find(|choice| given.is_none_or(|given| given == *choice)).ok_or_else(|| {
            let given = given.unwrap_or_default();
            Error::new(format!("`{name}` must be one of `{}`, not `{given}`", choices.join("`, `")))
                .suggest(given, choices)
        })
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        self.converted(name, "a whole number", |value| value.to_integer().or(value.as_bool().map(i64::from)))
    }

    pub fn required_integer(&self, name: &str) -> Result<i64> {
        let value = self.required(name)?;
        self.integer(name)?.ok_or_else(|| wrong_kind(name, "a whole number", value))
    }

    /// A width or a count, for which a negative number means 0.
    pub fn size(&self, name: &str, default: usize) -> Result<usize> {
        Ok(self.integer(name)?.map_or(default, |number| usize::try_from(number).unwrap_or(0)))
    }

    fn converted<'a, T>(&'a self, name: &str, kind: &str, to: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.get(name).map(|value| to(value).ok_or_else(|| wrong_kind(name, kind, value))).transpose()
    }
}

fn wrong_kind(name: &str, wanted: &str, given: &Value) -> Error {
    Error::new(format!("`{name}` must be {wanted}, not {}", given.kind()))
}

/// Refuses a list that is too long, before it is made.
pub(super) fn limit_items(count: usize) -> Result<usize> {
    if count > LONGEST_LIST {
        return Err(Error::new(format!("the result would be longer than the limit of {LONGEST_LIST} items")));
    }
    Ok(count)
}

/// Refuses `count` pieces of text of `length` bytes each if they are too much, before they are made.
pub(super) fn limit_text(count: usize, length: usize) -> Result<()> {
    if count.saturating_mul(length) > LONGEST_TEXT {
        return Err(Error::new(format!("the result would be larger than the limit of {} MiB", LONGEST_TEXT >> 20)));
    }
    Ok(())
}
