//! The text of `runbook doc`: a module's documentation, rendered from its `Spec`.

use itertools::Itertools;

use crate::contract::{FreeForm, Param, ParamKind, Rule, Spec};

/// The list of modules, with one line for each.
pub fn index(specs: impl Iterator<Item = &'static Spec>) -> String {
    let specs = specs.sorted_by_key(|spec| spec.name()).collect_vec();
    let width = specs.iter().map(|spec| spec.name().len()).max().unwrap_or(0);
    specs.iter().map(|spec| format!("{:width$}  {}", spec.name(), spec.summary)).join("\n")
}

pub fn page(spec: &Spec) -> String {
    let names = [spec.short_name()].into_iter().chain(spec.names.iter().skip(1).copied());
    let (refused, supported): (Vec<_>, Vec<_>) = spec.all_params().partition(|param| param.unsupported);
    let options = |params: Vec<&Param>| params.into_iter().flat_map(option_lines).collect_vec();
    let sections = [
        ("Also named", names.map(str::to_owned).collect()),
        ("Options", options(supported)),
        ("Not supported", options(refused)),
        ("Rules", describe_rules(spec).collect()),
        ("Results", spec.returns.iter().flat_map(|(name, help)| [(*name).into(), format!("    {help}")]).collect()),
    ];
    let sections = sections.iter().filter(|(_, lines)| !lines.is_empty());
    let sections = sections.map(|(title, lines)| format!("{title}:\n  {}", lines.join("\n  ")));
    [format!("{}\n  {}", spec.name(), spec.summary)].into_iter().chain(sections).join("\n\n")
}

fn option_lines(param: &Param) -> Vec<String> {
    let inner = inner_options(&param.kind).iter().flat_map(option_lines);
    let below = [param.help.to_owned()].into_iter().chain(inner).map(|line| format!("    {line}"));
    [format!("{} ({})", param.name, option_attributes(param))].into_iter().chain(below).collect()
}

/// An option's type, whether it is required or secret, its default and its aliases.
pub(super) fn option_attributes(param: &Param) -> String {
    let facts = [
        Some(describe_kind(&param.kind)),
        param.required.then(|| "required".into()),
        param.default.map(|default| format!("default: `{default}`")),
        (!param.aliases.is_empty()).then(|| format!("aliases: {}", quote_names(param.aliases))),
        param.secret.then(|| "hidden in output".into()),
    ];
    facts.iter().flatten().join("; ")
}

pub(super) fn inner_options(kind: &ParamKind) -> &'static [Param] {
    match kind {
        ParamKind::Options(params) => params,
        ParamKind::List(item) => inner_options(item),
        _ => &[],
    }
}

fn describe_kind(option_kind: &ParamKind) -> String {
    match option_kind {
        ParamKind::Text => "text".into(),
        ParamKind::Choice(choices) => format!("one of {}", quote_names(choices)),
        ParamKind::Bool => "boolean".into(),
        ParamKind::Int => "whole number".into(),
        ParamKind::Float => "number".into(),
        ParamKind::List(item) => format!("list, each {}", describe_kind(item)),
        ParamKind::Map | ParamKind::Options(_) => "mapping".into(),
        ParamKind::Any => "any value".into(),
        ParamKind::Unrendered => "expression".into(),
    }
}

fn describe_rule(rule: &Rule) -> String {
    match rule {
        Rule::AtMostOne(names) => format!("Give at most one of {}.", quote_names(names)),
        Rule::AtLeastOne(names) => format!("Give at least one of {}.", quote_names(names)),
        Rule::Requires(name, others) => format!("`{name}` needs {}.", quote_names(others)),
        Rule::RequiredIf(name, value, others) => format!("`{name}: {value}` needs one of {}.", quote_names(others)),
    }
}

pub(super) fn describe_rules(spec: &Spec) -> impl Iterator<Item = String> {
    let free_form = match spec.free_form {
        FreeForm::Nothing => None,
        FreeForm::Words(name) => Some(format!("Words that are not `key=value` are the value of `{name}`.")),
        FreeForm::AnyOption => Some("It takes options of any name.".into()),
    };
    let once = spec.runs_once.then(|| "It runs for the first host only.".to_owned());
    let groups = spec.groups.iter().map(|group| format!("It takes the `module_defaults` of `group/{group}`."));
    spec.rules.iter().map(describe_rule).chain(free_form).chain(once).chain(groups)
}

pub(super) fn quote_names(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).join(", ")
}
