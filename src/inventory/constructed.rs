//! The `constructed` plugin: variables and groups that are computed from the hosts of earlier sources.

use std::path::Path;
use std::sync::Arc;

use super::HostId;
use super::graph::{Graph, identifier};
use super::layers::{self, Layers, VariableFiles};
use super::options::Options;
use crate::controller::Controller;
use crate::template::{self, Scope, Templar, Variable};
use crate::value::{Error, Map, Result, Text, Value};

pub(super) const NAMES: [&str; 2] = ["constructed", "ansible.builtin.constructed"];

pub(super) const OPTIONS: [&str; 8] = [
    "plugin",
    "strict",
    "compose",
    "groups",
    "keyed_groups",
    "leading_separator",
    "use_vars_plugins",
    "use_extra_vars",
];
const KEYED_OPTIONS: [&str; 6] = ["key", "prefix", "separator", "parent_group", "default_value", "trailing_separator"];

pub(super) fn read(graph: &mut Graph, options: &Map, files: &[VariableFiles], templar: &Arc<Templar>) -> Result<()> {
    let rules = Rules::new(Options::checked(options, &OPTIONS, &graph.controller), graph.controller.clone())?;
    let hosts = graph.listed().values().copied().collect::<Vec<_>>();
    hosts.into_iter().try_for_each(|host| rules.apply(graph, host, files, templar))
}

/// For the options of a plugin, which may use lookups but have no variables.
pub(super) fn bare_scope(templar: &Arc<Templar>, folder: &Path) -> Scope {
    Scope::new(templar.clone(), Arc::new(Stack(Layers::default())), Arc::new([folder.to_owned()]))
}

struct Stack(Layers);

impl template::Variables for Stack {
    fn get(&self, name: &str) -> Option<Variable> {
        self.0.iter().rev().find_map(|layer| layer.get(name))
    }

    fn names(&self) -> Vec<Text> {
        self.0.iter().flat_map(|layer| layer.names()).collect()
    }
}

pub(super) struct Rules<'a> {
    controller: Arc<Controller>,
    is_strict: bool,
    uses_files: bool,
    compose: Option<&'a Map>,
    groups: Option<&'a Map>,
    keyed_groups: Vec<KeyedGroup<'a>>,
}

impl<'a> Rules<'a> {
    pub fn new(options: Options<'a>, controller: Arc<Controller>) -> Result<Self> {
        if options.flag("use_extra_vars")? == Some(true) {
            return Err(Error::new("`use_extra_vars` is not supported").at(options.0.location_of("use_extra_vars")));
        }
        let leading_separator = options.flag("leading_separator")?.unwrap_or(true);
        let mappings = |list: &'a Value| list.as_list()?.iter().map(Value::as_map).collect::<Option<Vec<_>>>();
        let keyed_groups = options.typed("keyed_groups", "a list of mappings", mappings)?.into_iter().flatten();
        Ok(Self {
            is_strict: options.flag("strict")?.unwrap_or(false),
            uses_files: options.flag("use_vars_plugins")?.unwrap_or(false),
            compose: options.typed("compose", "a mapping", Value::as_map)?,
            groups: options.typed("groups", "a mapping", Value::as_map)?,
            keyed_groups: keyed_groups
                .map(|entry| KeyedGroup::new(Options::checked(entry, &KEYED_OPTIONS, &controller), leading_separator))
                .collect::<Result<_>>()?,
            controller,
        })
    }

    pub fn apply(
        &self,
        graph: &mut Graph,
        host: HostId,
        files: &[VariableFiles],
        templar: &Arc<Templar>,
    ) -> Result<()> {
        let files = if self.uses_files { files } else { &[] };
        let scope = |graph: &Graph| {
            let layers = layers::of_host(graph, host, files, None)?;
            Ok::<_, Error>(Scope::new(templar.clone(), Arc::new(Stack(layers)), Arc::new([])))
        };
        let mut apply = || {
            let composed = self.compose(&scope(graph)?)?;
            graph.give_host(host, &composed.into());
            self.sort_into_groups(&scope(graph)?, graph, host)
        };
        apply().map_err(|error| error.context(format!("for the host `{}`", graph.host_name(host))))
    }

    /// Without `strict` a rule that fails is skipped: quietly if the host only lacks a variable.
    fn tolerate<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if !self.is_strict => {
                if !error.kind.is_undefined() {
                    super::warn(&self.controller, &error.context("a rule of `constructed` is skipped"));
                }
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn compose(&self, scope: &Scope) -> Result<Map> {
        let mut composed = Map::new();
        for (name, expression) in self.compose.into_iter().flatten() {
            let wrong =
                || Error::syntax(format!("`{name}` must be an expression, written as text")).at(name.location());
            let value = expression.as_text().ok_or_else(wrong).and_then(|expression| scope.evaluate(expression));
            composed.extend(self.tolerate(value)?.map(|value| (name.clone(), value)));
        }
        Ok(composed)
    }

    fn sort_into_groups(&self, scope: &Scope, graph: &mut Graph, host: HostId) -> Result<()> {
        let add_group = |graph: &mut Graph, name: &str| graph.add_group(&identifier(name).into());
        for (name, condition) in self.groups.into_iter().flatten() {
            if self.tolerate(scope.evaluate_condition(condition))? == Some(true) {
                let group = add_group(graph, &name.to_string());
                graph.join(group, host);
            }
        }
        for rule in &self.keyed_groups {
            let found = || Ok((scope.evaluate(rule.key)?, rule.parent.map(|name| scope.render(name)).transpose()?));
            let Some((key, parent)) = self.tolerate(found())? else { continue };
            let names = rule.names(&key)?;
            if names.is_empty() && self.is_strict && !matches!(key, Value::List(_) | Value::Map(_)) {
                return Err(Error::new(format!("the key `{}` is empty", rule.key)).at(rule.key.location()));
            }
            for name in names {
                let group = add_group(graph, &name);
                graph.join(group, host);
                if let Some(parent) = parent.as_ref().filter(|parent| parent.is_truthy()) {
                    let parent = add_group(graph, &parent.to_string());
                    graph.nest(parent, group).map_err(|error| error.at(rule.key.location()))?;
                }
            }
        }
        Ok(())
    }
}

struct KeyedGroup<'a> {
    key: &'a Text,
    parent: Option<&'a Value>,
    /// The prefix, with its separator.
    start: String,
    separator: String,
    default: Option<String>,
    trailing_separator: bool,
}

impl<'a> KeyedGroup<'a> {
    fn new(options: Options<'a>, leading_separator: bool) -> Result<Self> {
        let text = |name| options.given(name).map(Value::to_string);
        let wrong = |message| Error::syntax(message).at(options.0.location());
        let (default, trailing_separator) = (text("default_value"), options.flag("trailing_separator")?);
        if default.is_some() && trailing_separator.is_some() {
            return Err(wrong("`default_value` and `trailing_separator` exclude each other"));
        }
        let (prefix, separator) = (text("prefix").unwrap_or_default(), text("separator").unwrap_or("_".to_owned()));
        Ok(Self {
            key: options.typed("key", "text", Value::as_text)?.ok_or_else(|| wrong("a keyed group needs a `key`"))?,
            parent: options.given("parent_group"),
            start: if prefix.is_empty() && !leading_separator { prefix } else { prefix + &separator },
            separator,
            default,
            trailing_separator: trailing_separator.unwrap_or(true),
        })
    }

    fn names(&self, key: &Value) -> Result<Vec<String>> {
        let is_blank = |value: &Value| value.is_null() || value.as_str() == Some("");
        let word = |value: &Value| self.default.clone().filter(|_| is_blank(value)).unwrap_or(value.to_string());
        let pair = |(name, value): (&Value, &Value)| match is_blank(value) && !self.trailing_separator {
            true => name.to_string(),
            false => format!("{name}{}{}", self.separator, word(value)),
        };
        let words = match key {
            _ if is_blank(key) => self.default.iter().cloned().collect(),
            Value::Text(text) => vec![text.to_string()],
            Value::List(items) => items.iter().map(word).collect(),
            Value::Map(entries) => entries.iter().map(pair).collect(),
            _ if !key.is_truthy() => Vec::new(),
            _ => {
                return Err(Error::new(format!("a key must be text, a list or a mapping, not {}", key.kind()))
                    .at(self.key.location())
                    .hint("add `| string`"));
            }
        };
        Ok(words.into_iter().map(|word| self.start.clone() + &word).filter(|name| !name.is_empty()).collect())
    }
}
