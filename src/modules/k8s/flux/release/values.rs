//! Combines a HelmRelease's `valuesFrom` and `values`.

use std::sync::Arc;

use serde_json::json;

use super::section::Section;
use crate::cluster::Json;
use crate::cluster::helm::{SetFlag, SetValues, merge_values, parse_set_values};
use crate::modules::k8s::flux::environment::{FluxEnvironment, missing};
use crate::modules::k8s::flux::object::ObjectId;
use crate::modules::k8s::gitops::fields::read_yaml;
use crate::value::{Error, Result, SourceText, Value};

const QUOTES: [char; 2] = ['\'', '"'];

pub(super) struct ValueSources {
    references: Vec<ValuesReference>,
    inline: Json,
}

struct ValuesReference {
    id: ObjectId,
    key: String,
    target_path: Option<String>,
    is_optional: bool,
    is_literal: bool,
}

/// The values of a release.
pub(super) struct Values {
    pub merged: Json,
    /// The large integers that a `targetPath` has set, as `path=number`. Helm would read them from a file as floats.
    pub integers: Vec<String>,
}

impl ValueSources {
    pub(super) fn parse(spec: &Section, namespace: &str) -> Result<Self> {
        let mut references = Vec::new();
        for given in spec.sections("valuesFrom", &["kind", "literal", "name", "optional", "targetPath", "valuesKey"])? {
            given.required_text("kind")?;
            let target_path = given.text("targetPath")?;
            if let Some(path) = target_path {
                let setting = assignment(SetFlag::Text, format!("{path}="), &Json::Null);
                setting.map_err(|_| given.invalid("targetPath", "a path such as `db.hosts[0].name`"))?;
            }
            let kind = given.choice("kind", &["ConfigMap", "Secret"])?;
            references.push(ValuesReference {
                id: ObjectId::new(kind, namespace, given.required_text("name")?),
                key: given.text("valuesKey")?.unwrap_or("values.yaml").into(),
                target_path: target_path.map(String::from),
                is_optional: given.flag("optional")?,
                is_literal: given.flag("literal")?,
            });
        }
        Ok(Self { references, inline: spec.mapping("values")?.into() })
    }

    /// A later reference wins over an earlier one, the inline values over both, and a `targetPath` over those too.
    pub(super) async fn read(&self, environment: &FluxEnvironment<'_>) -> Result<Values> {
        let (mut merged, mut inline, mut integers) = (json!({}), self.inline.clone(), Vec::new());
        for reference in &self.references {
            let Some(content) = reference.read(environment).await? else { continue };
            let in_key = |error: Error| error.context(format!("in `{}` of the {}", reference.key, reference.id));
            let layer = if let Some(path) = &reference.target_path {
                merge_values(&mut merged, inline.clone());
                let SetValues { layer, numbers } = reference.set_at(path, &content, &merged).map_err(in_key)?;
                override_existing(&mut inline, &layer);
                integers.extend(numbers);
                let alone = reference.set_at(path, &content, &Json::Null)?.layer;
                reference.keep_secret(environment, &alone);
                // After a comma, the content names keys of its own.
                let own_keys = keys_of(&alone).into_iter().filter(|key| content.contains(key) && !path.contains(key));
                reference.keep_secret(environment, &own_keys.collect());
                layer
            } else {
                let layer = reference.parse_file(content).map_err(in_key)?;
                reference.keep_secret(environment, &layer);
                layer
            };
            merge_values(&mut merged, layer);
        }
        merge_values(&mut merged, inline);
        integers.retain(|setting| still_holds(setting, &merged));
        Ok(Values { merged, integers })
    }
}

impl ValuesReference {
    fn is_secret(&self) -> bool {
        self.id.kind == "Secret"
    }

    fn keep_secret(&self, environment: &FluxEnvironment<'_>, values: &Json) {
        if self.is_secret() {
            environment.context.secrets().add_all(&Value::from(values));
        }
    }

    /// Returns `None` if the reference is optional, and the object or its key does not exist.
    async fn read(&self, environment: &FluxEnvironment<'_>) -> Result<Option<String>> {
        let Self { id, key, is_optional, .. } = self;
        let data = environment.data(id).await?;
        match data.as_ref().map(|data| (data.get(key), data.keys())) {
            Some((Some(content), _)) => String::from_utf8(content.clone())
                .map(Some)
                .map_err(|_| Error::new(format!("`{key}` of the {id} is not text"))),
            _ if *is_optional => Ok(None),
            Some((None, keys)) => Err(Error::new(format!("the {id} has no key `{key}`")).suggest(key, keys)),
            None => Err(missing(id)),
        }
    }

    fn parse_file(&self, content: String) -> Result<Json> {
        let text = content.strip_prefix('\u{feff}').map(String::from).unwrap_or(content);
        let source = SourceText { path: self.key.as_str().into(), text, is_confidential: self.is_secret() };
        match read_yaml(&Arc::new(source))? {
            Json::Null => Ok(json!({})),
            values @ Json::Object(_) => Ok(values),
            _ => Err(Error::new("the values are not a mapping").hint("give `targetPath` for a single value")),
        }
    }

    /// The content is read as Helm reads `--set`, and in quotes as `--set-string`.
    fn set_at(&self, path: &str, content: &str, below: &Json) -> Result<SetValues> {
        let is_quoted = QUOTES.iter().any(|quote| content.starts_with(*quote) && content.ends_with(*quote));
        let (flag, value) = if self.is_literal {
            (SetFlag::Json, json!(content).to_string())
        } else if is_quoted {
            (SetFlag::Text, content.trim_matches(QUOTES).into())
        } else {
            (SetFlag::Typed, content.into())
        };
        assignment(flag, format!("{path}={value}"), below)
    }
}

fn assignment(flag: SetFlag, line: String, below: &Json) -> Result<SetValues> {
    parse_set_values(&[(flag, line)], below, &|_| Ok(String::new()))
}

fn keys_of(values: &Json) -> Vec<&str> {
    match values {
        Json::Object(fields) => fields.keys().map(String::as_str).chain(fields.values().flat_map(keys_of)).collect(),
        Json::Array(list) => list.iter().flat_map(keys_of).collect(),
        _ => Vec::new(),
    }
}

fn still_holds(setting: &str, values: &Json) -> bool {
    assignment(SetFlag::Typed, setting.into(), values).is_ok_and(|set| {
        let mut after = values.clone();
        merge_values(&mut after, set.layer);
        after == *values
    })
}

/// Gives `values` those of `layer` for which it has a value of its own.
fn override_existing(values: &mut Json, layer: &Json) {
    match (values, layer) {
        (Json::Object(own), Json::Object(above)) => {
            for (key, value) in above {
                if let Some(slot) = own.get_mut(key) {
                    override_existing(slot, value);
                }
            }
        }
        (slot, value) => *slot = value.clone(),
    }
}
