//! Reads the fields of a Kustomization by their types. Flux leaves that check to the API server.

use std::collections::BTreeMap;

use crate::cluster::Json;
use crate::modules::k8s::flux::object::FluxObject;
use crate::modules::k8s::gitops::fields::reject_unknown_fields;
use crate::value::{Error, Result};

/// A part of a Kustomization. One that is absent reads as empty.
pub(super) struct Field<'a> {
    pub value: &'a Json,
    /// Such as `spec.images[0].name`.
    pub path: String,
}

impl<'a> Field<'a> {
    pub(super) fn spec_of(kustomization: &'a FluxObject) -> Self {
        Self { value: kustomization.spec(), path: "spec".into() }
    }

    pub(super) fn get(&self, name: &str) -> Self {
        Self { value: &self.value[name], path: format!("{}.{name}", self.path) }
    }

    /// Fails unless this is a mapping with only `known` fields.
    pub(super) fn with_only(self, known: &[&str]) -> Result<Self> {
        reject_unknown_fields(self.value, &self.path, known).map(|()| self)
    }

    /// Fails unless this is a mapping with only `known` fields, which all hold text.
    pub(super) fn with_only_texts(self, known: &[&str]) -> Result<Self> {
        known.iter().try_for_each(|name| self.get(name).text().map(drop))?;
        self.with_only(known)
    }

    pub(super) fn must_be(&self, what: &str) -> Error {
        Error::new(format!("`{}` must be {what}", self.path))
    }

    pub(super) fn text(&self) -> Result<&'a str> {
        match self.value {
            Json::Null => Ok(""),
            Json::String(text) => Ok(text),
            Json::Bool(_) | Json::Number(_) => Err(self.must_be("text").hint("put it in quotes")),
            _ => Err(self.must_be("text")),
        }
    }

    pub(super) fn required_text(&self) -> Result<&'a str> {
        Some(self.text()?).filter(|text| !text.is_empty()).ok_or_else(|| self.must_be("given"))
    }

    pub(super) fn one_of(&self, choices: &[&str]) -> Result<&'a str> {
        let given = self.text()?;
        let wrong = || self.must_be(&format!("`{}`", choices.join("` or `"))).suggest(given, choices);
        choices.contains(&given).then_some(given).ok_or_else(wrong)
    }

    pub(super) fn flag(&self) -> Result<bool> {
        self.value.as_bool().or(self.value.is_null().then_some(false)).ok_or_else(|| self.must_be("true or false"))
    }

    pub(super) fn items(&self) -> Result<Vec<Self>> {
        let item = |(index, value)| Self { value, path: format!("{}[{index}]", self.path) };
        match self.value {
            Json::Null => Ok(Vec::new()),
            Json::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            _ => Err(self.must_be("a list")),
        }
    }

    /// A mapping of names to text. The API server would drop a name whose value is null.
    pub(super) fn texts_by_name(&self) -> Result<BTreeMap<&'a str, &'a str>> {
        match self.value {
            Json::Null => Ok(BTreeMap::new()),
            Json::Object(fields) => {
                let names = fields.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| name.as_str());
                names.map(|name| Ok((name, self.get(name).text()?))).collect()
            }
            _ => Err(self.must_be("a mapping")),
        }
    }
}
