//! `postBuild`: substitutes variables in the YAML text of each object, so that a value's type follows from its text.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::derived_secrets::{PLACEHOLDER, add_derived_secrets};
use super::envsubst::{self, Expansion, Expression, Piece, SyntaxError};
use super::spec::Field;
use crate::cluster::{Json, text};
use crate::controller::Secrets;
use crate::modules::k8s::flux::environment::{FluxEnvironment, missing};
use crate::modules::k8s::flux::object::{FluxObject, ObjectId};
use crate::modules::k8s::gitops::fields::scalar_text;
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, Result, SourceText, Value, yaml};

const SUBSTITUTE: &str = "kustomize.toolkit.fluxcd.io/substitute";
/// A shorter secret in another case is likely to be an ordinary word.
const MIN_RECASED_LENGTH: usize = 8;
const QUOTE_HINT: &str = "Kustomize drops needless quotes before Flux substitutes; write `${quote}${name}${quote}`, \
                          and give the variable `quote` the value `\"`";

pub(super) struct PostBuild<'a> {
    inline: BTreeMap<&'a str, &'a str>,
    /// Each ConfigMap or Secret, and whether it is optional.
    references: Vec<(ObjectId, bool)>,
    /// Whether defaults and escapes apply even if there is no variable.
    is_always: bool,
}

impl<'a> PostBuild<'a> {
    pub(super) fn parse(kustomization: &'a FluxObject) -> Result<Self> {
        let given = Field::spec_of(kustomization).get("postBuild");
        let given = given.with_only(&["substitute", "substituteFrom", "substituteStrategy"])?;
        let reference = |entry: Field| {
            let entry = entry.with_only(&["kind", "name", "optional"])?;
            let (kind, name) =
                (entry.get("kind").one_of(&["ConfigMap", "Secret"])?, entry.get("name").required_text()?);
            Ok((ObjectId::new(kind, &kustomization.id.namespace, name), entry.get("optional").flag()?))
        };
        let strategy = given.get("substituteStrategy");
        Ok(Self {
            inline: given.get("substitute").texts_by_name()?,
            references: given.get("substituteFrom").items()?.into_iter().map(reference).collect::<Result<_>>()?,
            is_always: !strategy.value.is_null() && strategy.one_of(&["WithVariables", "Always"])? == "Always",
        })
    }

    /// Returns the error for the first required ConfigMap or Secret that does not exist yet.
    pub(super) async fn substitute(
        &self,
        environment: &FluxEnvironment<'_>,
        documents: &mut [Document],
    ) -> Result<Option<Error>> {
        if !documents.iter().any(is_enabled) {
            return Ok(None);
        }
        let variables = self.load_variables(environment).await?;
        if variables.values.is_empty() && !self.is_always {
            return Ok(variables.missing);
        }
        let earlier = self.load_earlier_variables(environment, &variables).await;
        for document in documents.iter_mut().filter(|document| is_enabled(document)) {
            // This only makes secrets of what the cluster's objects have derived from the earlier values.
            if let Some(earlier) = &earlier {
                earlier.substitute(&document.body).ok();
            }
            match variables.substitute(&document.body) {
                Ok(Some(body)) => document.body = body,
                // The missing variables may well mend it.
                Err(error) if variables.missing.is_none() => {
                    let doing = format!("cannot substitute variables in the {} `{}`", document.kind(), document.name());
                    return Err(error.context(doing).at(&document.location));
                }
                _ => {}
            }
        }
        Ok(variables.missing)
    }

    /// The variables with the values that the Secrets still have in the cluster, if the run changes one of those.
    async fn load_earlier_variables<'b>(
        &self,
        environment: &FluxEnvironment<'b>,
        current: &Variables<'b>,
    ) -> Option<Variables<'b>> {
        let mut earlier = Variables { values: current.values.clone(), missing: None, secrets: current.secrets };
        let mut has_changed = false;
        for (id, _) in &self.references {
            let Some(stored) = environment.earlier_secret_data(id).await else { continue };
            let declared = environment.data(id).await.ok().flatten().unwrap_or_default();
            for (name, value) in stored.into_iter().filter(|(name, value)| declared.get(name) != Some(value)) {
                current.secrets.add(&String::from_utf8_lossy(&value));
                has_changed |= earlier.set(&name, value, true).is_ok();
            }
        }
        has_changed.then_some(earlier)
    }

    async fn load_variables<'b>(&self, environment: &FluxEnvironment<'b>) -> Result<Variables<'b>> {
        let mut variables =
            Variables { values: BTreeMap::new(), missing: None, secrets: environment.context.secrets() };
        for (id, is_optional) in &self.references {
            let data = environment.data(id).await?;
            if data.is_none() && !is_optional {
                variables.missing.get_or_insert_with(|| missing(id));
            }
            for (name, value) in data.into_iter().flatten() {
                variables.set(&name, value, id.kind == "Secret").map_err(|error| error.context(format!("the {id}")))?;
            }
        }
        for (name, value) in &self.inline {
            let set = variables.set(name, value.as_bytes().into(), false);
            set.map_err(|error| error.context("`spec.postBuild.substitute`"))?;
        }
        Ok(variables)
    }
}

fn is_enabled(document: &Document) -> bool {
    ["labels", "annotations"].iter().all(|field| document.body["metadata"][field][SUBSTITUTE] != "disabled")
}

struct Variables<'a> {
    /// A value that is not UTF-8 is `None`. It is an error only where it is used.
    values: BTreeMap<String, Option<Expansion>>,
    missing: Option<Error>,
    secrets: &'a Secrets,
}

impl Variables<'_> {
    fn set(&mut self, name: &str, value: Vec<u8>, is_in_secret: bool) -> Result<()> {
        let is_valid = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_valid {
            return Err(Error::new(format!("`{name}` cannot be the name of a variable"))
                .hint("a name has only letters, digits and `_`, and does not start with a digit"));
        }
        // A ConfigMap may have been decrypted, and any value may have been substituted from a Secret in its turn.
        let expansion = String::from_utf8(value).ok().map(|text| Expansion {
            is_secret: !text.is_empty() && (is_in_secret || !self.secrets.find(&text).is_empty()),
            text: text.replace('\n', ""),
        });
        // An object in the cluster may have these from an expression that has left the repository.
        if let Some(secret) = expansion.as_ref().filter(|it| is_in_secret && it.text.len() >= MIN_RECASED_LENGTH) {
            self.secrets.add(&secret.text.to_uppercase());
            self.secrets.add(&secret.text.to_lowercase());
        }
        self.values.insert(name.into(), expansion);
        Ok(())
    }

    fn expand(&self, expression: &Expression) -> Result<Expansion> {
        let names = expression.names();
        if self.missing.is_some() && names.iter().any(|name| !self.values.contains_key(*name)) {
            return Ok(Expansion { text: expression.written.into(), is_secret: false });
        }
        if let Some(name) = names.iter().find(|name| self.values.get(**name).is_some_and(Option::is_none)) {
            return Err(Error::new(format!("the value of `{name}` is not valid UTF-8")));
        }
        let expansion = expression.expand(&|name| self.values.get(name).cloned().flatten().unwrap_or_default());
        let expansion = expansion.ok_or_else(|| {
            Error::new(format!(
                "a substring of `{}` has a negative length, or cuts a character in two",
                expression.name
            ))
        })?;
        if expansion.is_secret {
            self.secrets.add(&expansion.text);
        }
        Ok(expansion)
    }

    /// Returns `None` if the object has nothing to substitute.
    fn substitute(&self, body: &Json) -> Result<Option<Json>> {
        if find_text(body, &|text| text.contains("${") || text.contains("$$")).is_none() {
            return Ok(None);
        }
        let original = Value::from(body.clone());
        let written = yaml::emit::to_kustomize_style(&original);
        let pieces = envsubst::parse(&written).map_err(|_| self.syntax_error(body))?;
        let (mut real, mut public) = (String::new(), String::new());
        let mut offsets = Vec::new();
        for piece in &pieces {
            let expansion = match piece {
                Piece::Literal(text) => Expansion { text: text.clone(), is_secret: false },
                Piece::Expression(expression) => {
                    offsets.push((real.len(), expression.name));
                    self.expand(expression)?
                }
            };
            real += &expansion.text;
            public += if expansion.is_secret { PLACEHOLDER } else { &expansion.text };
        }
        let substituted = load(&real).map_err(|error| invalid_yaml_error(&error, &real, &offsets))?;
        if public != real {
            add_derived_secrets(&substituted, &load(&public).unwrap_or(original), self.secrets);
        }
        let mut substituted = substituted.to_json();
        check_identity(&substituted)?;
        settle_text_fields(&mut substituted)?;
        Ok(Some(substituted))
    }

    /// Names the field, and quotes the start of the expression unless it may be part of a secret.
    fn syntax_error(&self, body: &Json) -> Error {
        const MAX_QUOTED_CHARACTERS: usize = 60;
        let message = find_text(body, &|text| envsubst::parse(text).is_err()).map(|(path, text)| {
            let is_public = body["kind"] != "Secret" && self.secrets.find(text).is_empty();
            match envsubst::parse(text) {
                Err(SyntaxError(range)) if is_public => {
                    let line = text[range].lines().next().unwrap_or_default();
                    format!("`{path}` has the invalid expression `{line:.MAX_QUOTED_CHARACTERS$}`")
                }
                _ => format!("`{path}` has an invalid expression"),
            }
        });
        Error::new(message.unwrap_or_else(|| "it has an invalid expression".into()))
            .hint(format!("write `$${{` for a literal `${{`, or annotate the object with `{SUBSTITUTE}: disabled`"))
    }
}

/// The first key or value for which `is_wanted` holds, with the path of its field.
fn find_text<'a>(value: &'a Json, is_wanted: &dyn Fn(&str) -> bool) -> Option<(String, &'a str)> {
    let under = |step: &str, (path, found): (String, &'a str)| {
        (format!("{step}{}{path}", if path.is_empty() || path.starts_with('[') { "" } else { "." }), found)
    };
    match value {
        Json::String(text) => is_wanted(text).then(|| (String::new(), text.as_str())),
        Json::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| find_text(item, is_wanted).map(|found| under(&format!("[{index}]"), found))),
        Json::Object(fields) => fields.iter().find_map(|(key, inner)| {
            let in_key = is_wanted(key).then(|| (key.clone(), key.as_str()));
            in_key.or_else(|| find_text(inner, is_wanted).map(|found| under(key, found)))
        }),
        _ => None,
    }
}

fn load(text: &str) -> Result<Value> {
    let source = Arc::new(SourceText { path: "".into(), text: text.into(), is_confidential: true });
    Ok(yaml::load_as_kubectl(&source)?.into_iter().next().unwrap_or_default())
}

/// The parser's own message may quote a value, so this names only the variables at or before its line.
fn invalid_yaml_error(cause: &Error, text: &str, offsets: &[(usize, &str)]) -> Error {
    let line_of = |offset: usize| text[..offset].matches('\n').count() + 1;
    let failed_line = cause.location.as_ref().map_or(usize::MAX, |location| location.line);
    let lines = offsets.iter().map(|(offset, name)| (line_of(*offset), *name)).filter(|(line, _)| *line <= failed_line);
    let names = lines.max_set_by_key(|(line, _)| *line).into_iter().map(|(_, name)| name).unique().join("` and `");
    let suspects = if names.is_empty() { String::new() } else { format!(", at or after the value of `{names}`") };
    Error::new(format!("the result is not valid YAML{suspects}")).hint(QUOTE_HINT)
}

fn check_identity(body: &Json) -> Result<()> {
    for pointer in ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"] {
        let field = pointer[1..].replace('/', ".");
        let value = body.pointer(pointer).unwrap_or(&Json::Null);
        if !value.is_string() && !value.is_null() {
            return Err(not_text_error(&field));
        }
        match text(value) {
            "" if field != "metadata.namespace" => return Err(Error::new(format!("`{field}` would be empty"))),
            "." | ".." => return Err(Error::new(format!("`{field}` would be only dots"))),
            _ => {}
        }
    }
    Ok(())
}

/// Checks the mappings that hold only text, because the server's own error would quote the value.
fn settle_text_fields(body: &mut Json) -> Result<()> {
    let has_data = body["apiVersion"] == "v1" && (body["kind"] == "ConfigMap" || body["kind"] == "Secret");
    let data = ["/data", "/stringData", "/binaryData"].into_iter().filter(|_| has_data);
    for pointer in ["/metadata/labels", "/metadata/annotations"].into_iter().chain(data) {
        for (key, value) in body.pointer_mut(pointer).and_then(Json::as_object_mut).into_iter().flatten() {
            // `flux build` turns a label of another type into text.
            let is_label = pointer.ends_with("labels") && (value.is_number() || value.is_boolean());
            if value.is_null() || is_label {
                *value = scalar_text(value).into();
            } else if !value.is_string() {
                return Err(not_text_error(&format!("{}.{key}", pointer[1..].replace('/', "."))));
            }
        }
    }
    Ok(())
}

fn not_text_error(field: &str) -> Error {
    Error::new(format!("`{field}` must be text, but YAML reads its value as another type")).hint(QUOTE_HINT)
}
