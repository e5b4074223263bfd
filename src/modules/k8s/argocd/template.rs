//! The two template syntaxes of an ApplicationSet.

use std::sync::LazyLock;

use gtmpl_ng::{Context, Template};
use regex::{Captures, Regex};
use serde_json::json;

use super::functions::{MissingKey, add_functions, from_json};
use crate::cluster::{Json, items, text};
use crate::modules::k8s::gitops::fields::{scalar_text, unsupported};
use crate::value::{Error, Result};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\{\{(.*?)\}\}").expect("the pattern is valid"));
/// Matches a call that changes a mapping in place and drops the result, with the variable that holds the mapping.
static MUTATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\{\{-?\s*)\$_\s*:?=\s*(set|unset|(?:mustM|m)erge(?:Overwrite)?)\s+(\$\w+\s)?").expect("it is valid")
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AppSetSyntax {
    /// `{{path.basename}}`, where the parameters are flat and their names contain dots.
    Flat,
    /// `{{.path.basename}}`, where the parameters are nested.
    Go(MissingKey),
}

impl AppSetSyntax {
    /// The syntax of the ApplicationSet with this `spec`.
    pub(super) fn of(spec: &Json) -> Result<Self> {
        let mut missing_key = MissingKey::Default;
        for option in items(&spec["goTemplateOptions"]) {
            missing_key = match text(option) {
                "missingkey=default" | "missingkey=invalid" => MissingKey::Default,
                "missingkey=zero" => MissingKey::Zero,
                "missingkey=error" => MissingKey::Error,
                _ => return Err(Error::new(format!("{option} in `goTemplateOptions` is not an option of Go's"))),
            };
        }
        Ok(if spec["goTemplate"] == true { Self::Go(missing_key) } else { Self::Flat })
    }

    /// Converts nested parameters to the form that this syntax reads.
    pub(super) fn parameters(self, nested: Json) -> Json {
        if self == Self::Flat { flatten(&nested) } else { nested }
    }

    /// Renders every string in `value`, including the keys of mappings.
    pub(super) fn render(self, value: &Json, parameters: &Json) -> Result<Json> {
        let Self::Go(missing_key) = self else {
            // As in Argo CD, an unknown parameter is left as it is, so that a chart's values can contain the chart's
            // own templates.
            let fill = |found: &Captures| parameters.get(found[1].trim()).map_or(found[0].into(), scalar_text);
            return render_strings(value, &mut |text| Ok(PLACEHOLDER.replace_all(text, fill).into()));
        };
        let context = Context::from(from_json(parameters, missing_key));
        let mut template = Template::default();
        add_functions(&mut template);
        render_strings(value, &mut |text| {
            let rendered = render_go(&mut template, text, &context)?;
            Ok(if missing_key == MissingKey::Zero { rendered.replace("<no value>", "") } else { rendered })
        })
    }
}

fn render_strings(value: &Json, render: &mut dyn FnMut(&str) -> Result<String>) -> Result<Json> {
    Ok(match value {
        Json::String(text) if text.contains("{{") => render(text)?.into(),
        Json::Array(items) => items.iter().map(|item| render_strings(item, render)).collect::<Result<_>>()?,
        Json::Object(fields) => {
            let filled = fields.iter().map(|(key, inner)| {
                let key = if key.contains("{{") { render(key)? } else { key.clone() };
                Ok((key, render_strings(inner, render)?))
            });
            filled.collect::<Result<_>>()?
        }
        other => other.clone(),
    })
}

fn render_go(template: &mut Template, text: &str, context: &Context) -> Result<String> {
    // The library's values cannot be changed in place, so the result is assigned to the mapping's variable instead.
    if let Some(found) = MUTATION.captures_iter(text).find(|found| found.get(3).is_none()) {
        return Err(unsupported(&format!("$_ := {}", &found[2])).hint("only a mapping in a variable can be changed"));
    }
    // A template with nothing but definitions would leave the one before it in place, so it gets an empty action.
    let source = MUTATION.replace_all(text, "${1}${3}= ${2} ${3}") + r#"{{""}}"#;
    let describe = |message: String| {
        let first_line = text.trim().lines().next().unwrap_or_default();
        // The library would list all parameters, which may be secret.
        let message =
            match message.split_once("no field ").and_then(|(place, rest)| Some((place, rest.split_once(' ')?))) {
                Some((place, (name, _))) => format!("{place}the generator gives no parameter {name}"),
                None => message,
            };
        let more = if first_line.len() < text.trim().len() { " ..." } else { "" };
        Error::new(format!("in `{first_line}{more}`: {}", message.trim_start_matches("template: :")))
    };
    template.parse(source).map_err(|error| describe(error.to_string()))?;
    template.render(context).map_err(|error| describe(error.to_string()))
}

/// Flattens nested parameters into a mapping from each scalar's dotted path to its text.
pub(super) fn flatten(nested: &Json) -> Json {
    fn add(path: &str, value: &Json, flat: &mut Json) {
        let child_path =
            |key: &dyn std::fmt::Display| if path.is_empty() { key.to_string() } else { format!("{path}.{key}") };
        match value {
            Json::Object(fields) => fields.iter().for_each(|(key, inner)| add(&child_path(key), inner, flat)),
            Json::Array(items) => {
                items.iter().enumerate().for_each(|(index, inner)| add(&child_path(&index), inner, flat));
            }
            scalar => flat[path] = scalar_text(scalar).into(),
        }
    }
    let mut flat = json!({});
    add("", nested, &mut flat);
    flat
}
