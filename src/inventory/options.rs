//! The options in the file of an inventory plugin.

use crate::controller::Controller;
use crate::template::Scope;
use crate::value::{Error, Map, Result, Value};

#[derive(Clone, Copy)]
pub(super) struct Options<'a>(pub &'a Map);

impl<'a> Options<'a> {
    /// Warns of those that `constructed` does not know.
    pub fn checked(options: &'a Map, known: &[&str], controller: &Controller) -> Self {
        for key in unknown(options, known) {
            let error = Error::new(format!("`{key}` is not an option of `constructed`, and is passed over"));
            super::warn(controller, &error.at(key.location()).suggest(&key.to_string(), known));
        }
        Self(options)
    }

    /// Refuses those that are not known: a misspelt one could select other machines than were meant.
    pub fn exact(options: &'a Map, known: &[&str], plugin: &str) -> Result<Self> {
        let Some(key) = unknown(options, known).next() else { return Ok(Self(options)) };
        let error = Error::syntax(format!("`{key}` is not an option of `{plugin}`"));
        Err(error.at(key.location()).suggest(&key.to_string(), known))
    }

    pub fn given(self, name: &str) -> Option<&'a Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    pub fn typed<T>(self, name: &str, kind: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.given(name).map(|value| read(value).ok_or_else(|| self.wrong(name, kind))).transpose()
    }

    pub fn flag(self, name: &str) -> Result<Option<bool>> {
        self.typed(name, "a boolean", Value::to_boolean)
    }

    /// Rendered. Empty text is as good as none.
    pub fn text(self, name: &str, scope: &Scope) -> Result<Option<String>> {
        let written = self.typed(name, "text", |value| value.as_text().and(Some(value)))?;
        let rendered = written.map(|value| scope.render(value)).transpose()?;
        Ok(rendered.map(|value| value.to_string()).filter(|text| !text.is_empty()))
    }

    /// One text or a list of them, rendered.
    pub fn texts(self, name: &str, scope: &Scope) -> Result<Option<Vec<String>>> {
        let Some(written) = self.given(name) else { return Ok(None) };
        let texts: Option<_> = scope.render(written)?.as_items().iter().map(|it| Some(it.as_str()?.into())).collect();
        texts.map(Some).ok_or_else(|| self.wrong(name, "text, or a list of texts"))
    }

    fn wrong(self, name: &str, kind: &str) -> Error {
        Error::syntax(format!("`{name}` must be {kind}")).at(self.0.location_of(name))
    }
}

fn unknown<'a>(options: &'a Map, known: &[&str]) -> impl Iterator<Item = &'a Value> {
    options.keys().filter(move |key| !key.as_str().is_some_and(|key| known.contains(&key)))
}
