//! Selects objects by name, label and field. The same selectors are sent to the server and evaluated locally.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use itertools::Itertools;
use kube::core::{Expression, Selector, SelectorExt};
use regex::{Captures, Regex};

use super::{ApiResource, Json, ObjectAddress, text};
use crate::value::{Error, Result};

/// Matches one requirement of a label selector at the start of the text, with the comma after it.
static LABEL_REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let (key, word) = ("[A-Za-z0-9_./-]+", "[A-Za-z0-9_.-]*");
    let test = format!(r" *(?<op>==|!=|=) *(?<value>{word})| +(?<set_op>in|notin) *\((?<set>[A-Za-z0-9_., -]*)\)");
    Regex::new(&format!("^(?:! *(?<absent>{key})|(?<key>{key})(?:{test})?) *(?:,|$)")).expect("a valid pattern")
});

/// Matches one requirement of a field selector. In the value, `\`, `,` and `=` are escaped with a backslash.
static FIELD_REQUIREMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?<path>[^,!=]+)(?<op>!=|==?)(?<value>(?:\\.|[^,])*)").expect("a valid pattern"));
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\(.)").expect("a valid pattern"));

/// A label selector. The default value matches every object.
#[derive(Clone, Debug, Default)]
pub(crate) struct LabelSelector(Selector);

impl LabelSelector {
    /// Parses label selectors, all of which an object must match.
    pub(crate) fn parse(selectors: &[String]) -> Result<Self> {
        let joined = selectors.iter().filter(|selector| !selector.trim().is_empty()).join(",");
        let (mut rest, mut expressions) = (joined.trim(), Vec::new());
        while !rest.is_empty() {
            let found = LABEL_REQUIREMENT.captures(rest).ok_or_else(|| {
                Error::new(format!("`{rest}` is not a label selector"))
                    .hint("write `key=value`, `key!=value`, `key in (a, b)`, `key notin (a, b)`, `key` or `!key`")
            })?;
            let part = |name: &str| found.name(name).map_or("", |part| part.as_str());
            let key = part("key").to_owned();
            let set = || part("set").split(',').map(|value| value.trim().to_owned()).collect();
            expressions.push(match (part("op"), part("set_op")) {
                ("!=", _) => Expression::NotEqual(key, part("value").into()),
                ("=" | "==", _) => Expression::Equal(key, part("value").into()),
                (_, "in") => Expression::In(key, set()),
                (_, "notin") => Expression::NotIn(key, set()),
                _ if key.is_empty() => Expression::DoesNotExist(part("absent").into()),
                _ => Expression::Exists(key),
            });
            rest = rest[found[0].len()..].trim_start();
        }
        Ok(Self(expressions.into_iter().collect()))
    }

    /// The selector in a workload's `spec.selector`.
    pub(crate) fn of_workload(object: &Json) -> Option<Self> {
        let mut selector = object["spec"]["selector"].clone();
        // A Service, a ReplicationController and a DeploymentConfig have bare labels there.
        if selector.as_object()?.values().all(Json::is_string) {
            selector = serde_json::json!({"matchLabels": selector});
        }
        Self::of_selector(&selector).filter(|labels| !labels.matches_all())
    }

    /// Parses a selector that consists of `matchLabels` and `matchExpressions`. Null matches every object.
    pub(crate) fn of_selector(selector: &Json) -> Option<Self> {
        use k8s_openapi::apimachinery::pkg::apis::meta::v1;
        if selector.as_object().is_some_and(|fields| fields.keys().any(|key| !key.starts_with("match"))) {
            return None;
        }
        let selector: Option<v1::LabelSelector> = serde_json::from_value(selector.clone()).ok()?;
        Some(Self(selector.unwrap_or_default().try_into().ok()?))
    }

    pub(crate) fn matches_all(&self) -> bool {
        self.0.selects_all()
    }

    pub(crate) fn matches(&self, object: &Json) -> bool {
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        self.0.matches(&labels.map(|(key, value)| (key.clone(), scalar_text(value))).collect::<BTreeMap<_, _>>())
    }
}

/// Selects objects of one kind by namespace, name, labels and fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct ObjectSelection {
    pub resource: ApiResource,
    /// `None` selects all namespaces.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub labels: LabelSelector,
    /// Field selectors, such as `status.phase!=Running`.
    pub fields: Vec<String>,
}

impl ObjectSelection {
    /// The address of the one selected object, if the selection has a name.
    pub(crate) fn address(&self) -> Option<ObjectAddress> {
        let namespace = self.namespace.clone().filter(|_| self.resource.namespaced);
        Some(ObjectAddress { resource: self.resource.clone(), namespace, name: self.name.clone()? })
    }

    pub(super) fn label_selector(&self) -> String {
        self.labels.0.to_string()
    }

    pub(super) fn field_selector(&self) -> String {
        // The name of a role or a group may contain these characters, as in `cn=admins,ou=groups`.
        let escaped = |name: &String| name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let named = self.name.iter().map(|name| format!("metadata.name={}", escaped(name)));
        named.chain(self.fields.iter().cloned()).join(",")
    }

    /// Whether the server would include `object`, which must be of the selection's kind, in its list.
    pub(super) fn matches(&self, object: &Json) -> bool {
        let is_met = |test: Captures| {
            (field_value(object, test["path"].trim()) == ESCAPE.replace_all(test["value"].trim(), "$1"))
                != (&test["op"] == "!=")
        };
        let namespace = self.namespace.as_deref().filter(|_| self.resource.namespaced);
        namespace.is_none_or(|namespace| object["metadata"]["namespace"] == namespace)
            && self.labels.matches(object)
            && FIELD_REQUIREMENT.captures_iter(&self.field_selector()).all(is_met)
            && self.fields.iter().all(|tests| tests.contains('=') || tests.trim().is_empty())
    }
}

impl From<&ObjectAddress> for ObjectSelection {
    fn from(address: &ObjectAddress) -> Self {
        let ObjectAddress { resource, namespace, name } = address.clone();
        Self { resource, namespace, name: Some(name), ..Self::default() }
    }
}

impl fmt::Display for ObjectSelection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.resource.kind)?;
        let tests = [self.label_selector(), self.field_selector()]
            .into_iter()
            .filter(|selector| !selector.is_empty())
            .join(",");
        if !tests.is_empty() {
            write!(f, " with `{tests}`")?;
        }
        self.namespace.iter().filter(|_| self.resource.namespaced).try_for_each(|name| write!(f, " in `{name}`"))
    }
}

/// The value of a field as a field selector compares it. The server omits a false flag from the object, but still
/// selects by it.
fn field_value(object: &Json, path: &str) -> String {
    match path.split('.').fold(object, |inner, key| &inner[key]) {
        Json::Null if matches!(path, "spec.unschedulable" | "spec.hostNetwork") => "false".into(),
        value => scalar_text(value),
    }
}

fn scalar_text(value: &Json) -> String {
    if value.is_string() || value.is_null() { text(value).to_owned() } else { value.to_string() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{LabelSelector, ObjectSelection};

    #[test]
    fn field_selectors_match_as_on_the_server() {
        let named = |test: &str| ObjectSelection {
            name: Some(r"cn=a,ou=b\c".into()),
            fields: vec![test.into()],
            ..ObjectSelection::default()
        };
        assert_eq!(named("a=b").field_selector(), r"metadata.name=cn\=a\,ou\=b\\c,a=b");
        let object = json!({"metadata": {"name": r"cn=a,ou=b\c"}, "status": {"phase": "Running"}});
        for (test, is_match) in [
            ("", true),
            ("status.phase==Running,spec.nodeName=", true),
            ("status.phase!=Running", false),
            ("spec.unschedulable=false", true),
            ("status.phase", false),
        ] {
            assert_eq!(named(test).matches(&object), is_match, "{test}");
        }
    }

    #[test]
    fn every_label_selector_form_matches_as_on_the_server() {
        let object = json!({"metadata": {"labels": {"tier": "web", "app.kubernetes.io/name": "shop"}}});
        for (selector, is_match) in [
            ("tier = web", true),
            ("tier==db", false),
            ("stage!=test", true),
            ("tier in (web, api), !canary", true),
            ("tier notin (web)", false),
            ("app.kubernetes.io/name", true),
            ("tier,stage", false),
        ] {
            assert_eq!(LabelSelector::parse(&[selector.into()]).unwrap().matches(&object), is_match, "{selector}");
        }
    }

    #[test]
    fn what_does_not_parse_is_refused() {
        for selector in ["tier: web", "tier in (web", "=web", "a=b,,c"] {
            assert!(LabelSelector::parse(&[selector.into()]).is_err(), "{selector}");
        }
    }
}
