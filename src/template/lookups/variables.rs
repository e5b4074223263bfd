//! Lookups that read variables, hosts and settings.

use itertools::Itertools;

use super::{Lookup, PluginCall, each_term};
use crate::controller::config;
use crate::template::Variable;
use crate::template::filters::lists::flattened;
use crate::template::filters::{input, keys};
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[
    Lookup::new(&["ansible.builtin.vars"], &["default"], vars),
    Lookup::new(&["ansible.builtin.varnames"], &[], varnames),
    Lookup::new(&["ansible.builtin.inventory_hostnames"], &[], inventory_hostnames),
    Lookup::new(&["ansible.builtin.config"], &["on_missing"], settings),
    Lookup::new(&["ansible.utils.to_paths"], &["var", "prepend"], to_paths),
];

fn vars(call: &PluginCall) -> Result<Vec<Value>> {
    each_term(call, |name| {
        call.scope.marked_variable(name)?.or_else(|| call.get("default").cloned()).ok_or_else(|| {
            input::undefined_error(format!("`{name}` is undefined")).suggest(name, call.scope.variables().names())
        })
    })
}

fn varnames(call: &PluginCall) -> Result<Vec<Value>> {
    let names = call.scope.variables().names();
    let mut found = Vec::new();
    for term in &call.varargs {
        let pattern = PythonRegex::new(input::text(term)?, RegexFlags::default())?;
        for name in &names {
            found.extend(pattern.is_found_in(name)?.then(|| name.as_str().into()));
        }
    }
    Ok(found)
}

fn inventory_hostnames(call: &PluginCall) -> Result<Vec<Value>> {
    let Some(Variable::Hosts(hosts)) = call.scope.variables().get("hostvars") else {
        return Err(Error::new("there is no inventory to look in yet"));
    };
    let names = hosts.matching(&flattened(&call.varargs, usize::MAX, true).iter().join(","))?;
    Ok(names.iter().map(Value::from).collect())
}

fn settings(call: &PluginCall) -> Result<Vec<Value>> {
    let controller = call.scope.controller();
    let on_missing = call.choice("on_missing", &["error", "warn", "skip"])?;
    let mut values = Vec::new();
    for term in &call.varargs {
        let name = input::text(term)?;
        let unknown = || format!("runbook has no setting `{name}`");
        match (config::ALL.iter().find(|setting| setting.name == name), on_missing) {
            (Some(setting), _) if matches!(setting.kind, config::SettingKind::Paths(_)) => {
                let located = |path: &str| if path.starts_with('~') { controller.absolute(path) } else { path.into() };
                values.push(controller.config.list(setting).map(|path| Value::from(located(path).as_path())).collect());
            }
            (Some(setting), _) => values.push(controller.config.value(setting).clone()),
            (None, _) if name == "CONFIG_FILE" => values.push(controller.config.file.as_deref().into()),
            (None, "skip") => {}
            (None, "warn") => controller.warn(unknown(), term.location()),
            (None, _) => return Err(Error::new(unknown()).suggest(name, config::ALL.iter().map(|known| known.name))),
        }
    }
    Ok(values)
}

fn to_paths(call: &PluginCall) -> Result<Vec<Value>> {
    let mut named = call.named.clone();
    named.extend(["var", "prepend"].map(Value::from).into_iter().zip(call.varargs.iter().cloned()));
    let call = PluginCall { named, varargs: Vec::new(), ..*call };
    Ok(vec![keys::to_paths(call.required("var")?, &call)?])
}
