//! Reads the options in an inventory plugin's configuration file.

use crate::controller::Controller;
use crate::template::Scope;
use crate::value::{Error, Map, Result, Value};

#[derive(Clone, Copy)]
pub(super) struct InventoryPluginOptions<'a>(pub &'a Map);

impl<'a> InventoryPluginOptions<'a> {
    /// Warns about each option that is not in `known`. This is for the `constructed` plugin.
    pub(super) fn lenient(options: &'a Map, known: &[&str], controller: &Controller) -> Self {
        for key in unknown_keys(options, known) {
            let error = Error::new(format!("`{key}` is not an option of `constructed`, and is ignored"));
            super::warn_about(controller, &error.at(key.location()).suggest(&key.to_string(), known));
        }
        Self(options)
    }

    /// Fails on an option that is not in `known`, since a misspelt option could select the wrong hosts.
    pub(super) fn strict(options: &'a Map, known: &[&str], plugin: &str) -> Result<Self> {
        let Some(key) = unknown_keys(options, known).next() else { return Ok(Self(options)) };
        let error = Error::syntax(format!("`{key}` is not an option of `{plugin}`"));
        Err(error.at(key.location()).suggest(&key.to_string(), known))
    }

    pub(super) fn get(self, name: &str) -> Option<&'a Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    pub(super) fn get_as<T>(self, name: &str, kind: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.get(name).map(|value| read(value).ok_or_else(|| self.type_error(name, kind))).transpose()
    }

    pub(super) fn flag(self, name: &str) -> Result<Option<bool>> {
        self.get_as(name, "a boolean", Value::to_boolean)
    }

    /// Renders a text option. Empty text counts as not given.
    pub(super) fn text(self, name: &str, scope: &Scope) -> Result<Option<String>> {
        let written = self.get_as(name, "text", |value| value.as_text().and(Some(value)))?;
        let rendered = written.map(|value| scope.render(value)).transpose()?;
        Ok(rendered.map(|value| value.to_string()).filter(|text| !text.is_empty()))
    }

    /// Renders an option that is one string or a list of strings.
    pub(super) fn text_list(self, name: &str, scope: &Scope) -> Result<Option<Vec<String>>> {
        let Some(written) = self.get(name) else { return Ok(None) };
        let texts: Option<_> =
            scope.render(written)?.as_items().iter().map(|item| Some(item.as_str()?.into())).collect();
        texts.map(Some).ok_or_else(|| self.type_error(name, "text, or a list of texts"))
    }

    fn type_error(self, name: &str, kind: &str) -> Error {
        Error::syntax(format!("`{name}` must be {kind}")).at(self.0.location_of(name))
    }
}

fn unknown_keys<'a>(options: &'a Map, known: &[&str]) -> impl Iterator<Item = &'a Value> {
    options.keys().filter(move |key| !key.as_str().is_some_and(|key| known.contains(&key)))
}
