//! The user's health rules, in the form of Flux's `healthCheckExprs`, from the task and from a file.

use std::collections::HashMap;
use std::sync::Arc;

use crate::cluster::{ApiResource, Expression, HealthRule};
use crate::contract::{Args, Context, FileUse, Param, ParamKind, Spec};
use crate::value::{Error, Result, Value, yaml};

pub(super) const HEALTH_CHECK_EXPRS: Param = Param::new(
    "health_check_exprs",
    ParamKind::List(&ParamKind::Options(RULE_OPTIONS)),
    "Rules in CEL that say when a kind is healthy, as in Flux. They win over the shipped ones.",
)
.aliases(&[FLUX_FIELD]);

pub(in crate::modules::k8s) const HEALTH_CHECK_FILE: Param = Param::new(
    "health_check_file",
    ParamKind::Text,
    "A YAML file with more such rules: a list, or a Flux object that has them. It is not templated.",
)
.file(FileUse::Read("files"));

const FLUX_FIELD: &str = "healthCheckExprs";

const RULE_OPTIONS: &[Param] = &[
    Param::new("api_version", ParamKind::Text, "The objects' API. The rule holds for every version of its group.")
        .aliases(&["apiVersion"])
        .required(),
    Param::new("kind", ParamKind::Text, "The objects' kind. Without it, every kind of the group that has no rule."),
    Param::new("in_progress", ParamKind::Text, "True while an object is in progress. It is tried first.")
        .aliases(&["inProgress"]),
    Param::new("failed", ParamKind::Text, "True if it has failed, which ends the wait. It is tried second."),
    Param::new("current", ParamKind::Text, "True if it is healthy.").required(),
];

const FILE_SPEC: &Spec = &Spec { names: &[FLUX_FIELD], params: &[RULE_OPTIONS], ..Spec::BASE };

/// The rules by API group and kind. An empty kind stands for the whole group.
#[derive(Clone, Default)]
pub(in crate::modules::k8s) struct HealthChecks(HashMap<(String, String), Arc<HealthRule>>);

impl HealthChecks {
    /// A rule in the task wins over the file's for the same kind.
    pub(in crate::modules::k8s) fn load(args: &Args, context: &Context) -> Result<Self> {
        let mut checks = Self::default();
        if let Some(name) = args.text(HEALTH_CHECK_FILE.name) {
            let read = read_file(name, context).and_then(|rules| Self::parse(&rules));
            checks = read.map_err(|error| error.at(args.location(HEALTH_CHECK_FILE.name)))?;
        }
        let own = Self::parse(args.list(HEALTH_CHECK_EXPRS.name));
        checks.0.extend(own.map_err(|error| error.at(args.location(HEALTH_CHECK_EXPRS.name)))?.0);
        Ok(checks)
    }

    pub(in crate::modules::k8s) fn parse(entries: &[Value]) -> Result<Self> {
        let mut rules = HashMap::new();
        for entry in entries {
            let not_a_rule = || Error::new(format!("a health rule must be a mapping, not {}", entry.kind()));
            let options = entry.as_map().ok_or_else(not_a_rule).and_then(|given| Args::new(FILE_SPEC, given));
            let options = options.map_err(|error| error.at(entry.location()))?;
            let key = (parse_group(&options)?, options.required_text("kind").to_owned());
            let is_empty = || Error::new("a health rule needs an expression in `current`").at(entry.location());
            let rule = HealthRule {
                in_progress: parse_test(&options, "in_progress")?,
                failed: parse_test(&options, "failed")?,
                current: parse_test(&options, "current")?.ok_or_else(is_empty)?,
            };
            if rules.insert(key, Arc::new(rule)).is_some() {
                let subject = options.text("kind").unwrap_or(options.required_text("api_version"));
                return Err(Error::new(format!("there are two health rules for `{subject}`")).at(entry.location()));
            }
        }
        Ok(Self(rules))
    }

    pub(in crate::modules::k8s) fn rule_for(&self, resource: &ApiResource) -> Option<&Arc<HealthRule>> {
        [resource.kind.as_str(), ""].iter().find_map(|kind| self.0.get(&(resource.group().into(), (*kind).into())))
    }
}

fn read_file(name: &str, context: &Context) -> Result<Vec<Value>> {
    let source = context.controller().read_source(&context.scope.find_file("files", name)?)?;
    let mut rules = Vec::new();
    for document in yaml::load_documents(&source)?.iter().filter(|document| !document.is_null()) {
        let nested = document.get(FLUX_FIELD).or_else(|| document.get_path(&["spec", FLUX_FIELD]));
        // A file of Flux's objects also has some that take no rules, such as their repository.
        if nested.is_some() || document.get("metadata").is_none() {
            rules.extend_from_slice(nested.unwrap_or(document).as_items());
        }
    }
    if rules.is_empty() {
        return Err(Error::new(format!("`{name}` holds no health rule")));
    }
    Ok(rules)
}

/// A bare group would be read as a version of the core group, and its rule would silently match nothing.
fn parse_group(options: &Args) -> Result<String> {
    match options.required_text("api_version") {
        "v1" => Ok(String::new()),
        given if let Some((group, _)) = given.split_once('/') => Ok(group.into()),
        given => Err(Error::new(format!("`{given}` is not an `apiVersion`"))
            .hint("write the group and a version, as in `example.com/v1`")
            .at(options.location("api_version"))),
    }
}

fn parse_test(options: &Args, name: &str) -> Result<Option<Expression>> {
    let source = match options.required_text(name).trim() {
        "" => return Ok(None),
        // YAML has made a boolean of CEL's literal, and the option's type has made Python's word of that.
        "True" => "true",
        "False" => "false",
        source => source,
    };
    let invalid = |cause| {
        let place = options.get(name).and_then(Value::location);
        Error::new(format!("invalid CEL in a health rule: {cause}")).at(place).at(options.location(name))
    };
    Expression::parse_test(source).map(Some).map_err(invalid)
}
