//! Reads a mapping of a HelmRelease, with errors that name the field.

use std::time::Duration;

use itertools::Itertools;

use crate::cluster::Json;
use crate::modules::k8s::flux::object::parse_duration;
use crate::modules::k8s::gitops::fields::reject_unknown_fields;
use crate::value::{Error, Result};

/// A mapping whose fields are all known. One that is not given has none.
pub(super) struct Section<'a> {
    pub json: &'a Json,
    path: String,
}

impl<'a> Section<'a> {
    pub(super) fn new(json: &'a Json, path: String, known: &[&str]) -> Result<Self> {
        reject_unknown_fields(json, &path, known)?;
        Ok(Self { json, path })
    }

    pub(super) fn path_of(&self, field: &str) -> String {
        format!("{}.{field}", self.path)
    }

    pub(super) fn invalid(&self, field: &str, wanted: &str) -> Error {
        Error::new(format!("`{}` must be {wanted}", self.path_of(field)))
    }

    /// Returns `None` if the field is not given.
    fn read<T>(&self, field: &str, wanted: &str, convert: impl FnOnce(&'a Json) -> Option<T>) -> Result<Option<T>> {
        let given = Some(&self.json[field]).filter(|given| !given.is_null());
        given.map(|given| convert(given).ok_or_else(|| self.invalid(field, wanted))).transpose()
    }

    pub(super) fn section(&self, field: &str, known: &[&str]) -> Result<Self> {
        Self::new(&self.json[field], self.path_of(field), known)
    }

    pub(super) fn list(&self, field: &str) -> Result<&'a [Json]> {
        Ok(self.read(field, "a list", Json::as_array)?.map_or(&[], Vec::as_slice))
    }

    pub(super) fn sections(&self, field: &str, known: &[&str]) -> Result<Vec<Self>> {
        let section = |(index, item)| Self::new(item, format!("{}[{index}]", self.path_of(field)), known);
        self.list(field)?.iter().enumerate().map(section).collect()
    }

    pub(super) fn mapping(&self, field: &str) -> Result<serde_json::Map<String, Json>> {
        Ok(self.read(field, "a mapping", Json::as_object)?.cloned().unwrap_or_default())
    }

    pub(super) fn optional_flag(&self, field: &str) -> Result<Option<bool>> {
        self.read(field, "true or false", Json::as_bool)
    }

    pub(super) fn flag(&self, field: &str) -> Result<bool> {
        Ok(self.optional_flag(field)? == Some(true))
    }

    pub(super) fn number(&self, field: &str) -> Result<Option<i64>> {
        self.read(field, "a whole number", Json::as_i64)
    }

    /// Empty text counts as not given.
    pub(super) fn text(&self, field: &str) -> Result<Option<&'a str>> {
        Ok(self.read(field, "text", Json::as_str)?.filter(|text| !text.is_empty()))
    }

    pub(super) fn required_text(&self, field: &str) -> Result<&'a str> {
        self.text(field)?.ok_or_else(|| Error::new(format!("`{}` has no `{field}`", self.path)))
    }

    /// The first of the `choices` is the default.
    pub(super) fn choice(&self, field: &str, choices: &[&'static str]) -> Result<&'static str> {
        let given = self.text(field)?;
        let found = choices.iter().find(|choice| given.is_none_or(|given| given == **choice));
        found.copied().ok_or_else(|| {
            let wanted = format!("one of {}", choices.iter().map(|choice| format!("`{choice}`")).join(", "));
            self.invalid(field, &wanted).suggest(given.unwrap_or_default(), choices)
        })
    }

    pub(super) fn duration(&self, field: &str) -> Result<Option<Duration>> {
        parse_duration(&self.json[field], &self.path_of(field))
    }
}
