//! Renders what a task passes to its module: the arguments, their `module_defaults`, and the environment.

use crate::contract::{FreeForm, ParamKind, Spec};
use crate::modules::KnownOptions;
use crate::playbook::{Catalog, Task};
use crate::template::Scope;
use crate::text::names::strip_builtin_prefix;
use crate::value::{Error, Map, Result, SecretOrigin, Text, Value};

/// Renders a task's arguments on top of its `module_defaults`, and registers the values of secret options as secrets.
pub(super) fn render_for_module(task: &Task, spec: &Spec, scope: &Scope) -> Result<Map> {
    let written = &task.action.arguments;
    let mut arguments = Map::new();
    for defaults in module_defaults(task, spec, scope)? {
        add_rendered(&mut arguments, &defaults, spec, scope)?;
    }
    if let Some(template) = &written.templated {
        arguments.overlay(&render_mapping(template, "`args`", scope)?);
    }
    match (&written.free_form, spec.free_form) {
        (None, _) => {}
        (Some(words), FreeForm::Words(option)) => {
            arguments
                .extend(scope.render_unless_omitted(&words.into())?.map(|value| (words.derive(option).into(), value)));
        }
        (Some(words), _) => match scope.render(&words.into())? {
            Value::Map(all) => arguments.overlay(&all),
            _ => return Err(free_form_error(words, spec)),
        },
    }
    add_rendered(&mut arguments, &written.named, spec, scope)?;
    Ok(mark_secrets(arguments, spec, scope))
}

/// Renders only the `module_defaults` that the task has for a module.
pub(super) fn render_defaults(task: &Task, spec: &Spec, scope: &Scope) -> Result<Map> {
    let mut arguments = Map::new();
    for defaults in module_defaults(task, spec, scope)? {
        add_rendered(&mut arguments, &defaults, spec, scope)?;
    }
    Ok(mark_secrets(arguments, spec, scope))
}

fn mark_secrets(arguments: Map, spec: &Spec, scope: &Scope) -> Map {
    for (name, value) in &arguments {
        if name.as_str().and_then(|name| spec.param(name)).is_some_and(|param| param.secret) {
            scope.secrets().hidden().add_all(value);
        }
        // An option in an encrypted file is secret without being a template.
        scope.secrets().hide_in_output(value);
    }
    scope.secrets().mark_keys(arguments)
}

/// The task's options with their `module_defaults`, each as it is written. A condition among them is left out.
pub(super) fn written_options(task: &Task, spec: &Spec, scope: &Scope) -> Map {
    let written = &task.action.arguments;
    let mut options = Map::new();
    module_defaults(task, spec, scope).iter().flatten().for_each(|defaults| options.overlay(defaults));
    if let Some(words) = &written.free_form {
        options.insert(if let FreeForm::Words(option) = spec.free_form { option } else { "_raw_params" }, words);
    }
    options.overlay(&written.named);
    options.retain(|name, _| {
        !spec.param(&name.to_string()).is_some_and(|param| matches!(param.kind, ParamKind::Unrendered))
    });
    options
}

/// Renders each option on its own, for a task whose options a plan cannot all render.
pub(super) fn render_known(task: &Task, spec: &Spec, scope: &Scope) -> KnownOptions {
    let mut known =
        KnownOptions { has_unknown_names: task.action.arguments.templated.is_some(), ..KnownOptions::default() };
    for (name, written) in written_options(task, spec, scope) {
        match scope.render_unless_omitted(&written) {
            Ok(value) => known.values.extend(value.map(|value| (name, value))),
            Err(_) => known.unknown.push(name.to_string()),
        }
    }
    known
}

/// Renders only the options in `names`. A rollback uses this for the credentials that the journal does not store.
pub(super) fn render_selected(task: &Task, spec: &Spec, names: &[String], scope: &Scope) -> Result<Map> {
    let mut arguments = Map::new();
    if names.is_empty() {
        return Ok(arguments);
    }
    for written in module_defaults(task, spec, scope)?.iter().chain([&task.action.arguments.named]) {
        let declared = written.iter().filter_map(|(name, value)| Some((spec.param(name.as_str()?)?.name, value)));
        add_rendered(
            &mut arguments,
            &declared.filter(|(name, _)| names.iter().any(|wanted| wanted == name)).collect(),
            spec,
            scope,
        )?;
    }
    Ok(arguments)
}

pub(super) fn render_for_include(task: &Task, scope: &Scope) -> Result<Map> {
    let written = &task.action.arguments;
    let mut arguments =
        written.templated.as_ref().map(|all| render_mapping(all, "`args`", scope)).transpose()?.unwrap_or_default();
    if let Some(words) = &written.free_form {
        match scope.render(&words.into())? {
            Value::Map(all) => arguments.overlay(&all),
            name => drop(arguments.insert("_raw_params", name)),
        }
    }
    for (name, value) in &written.named {
        // The keywords under `apply` are rendered by the included tasks, each for itself.
        let is_deferred = name.as_str() == Some("apply") && value.as_map().is_some();
        let value = if is_deferred { Some(value.clone()) } else { scope.render_unless_omitted(value)? };
        arguments.extend(value.map(|value| (name.clone(), value)));
    }
    Ok(arguments)
}

/// Renders the `environment` keyword. With `is_gathering`, an entry that uses an undefined variable is skipped, because
/// it may need the facts that are being gathered.
pub(super) fn render_environment(task: &Task, scope: &Scope, is_gathering: bool) -> Result<Map> {
    let mut environment = Map::new();
    for level in &task.inherited.environment {
        match render_mapping(level, "`environment`", scope) {
            Err(error) if is_gathering && error.kind.is_undefined() => {
                for (name, value) in level.as_map().into_iter().flatten() {
                    match scope.render_unless_omitted(value) {
                        Err(error) if error.kind.is_undefined() => {}
                        value => environment.extend(value?.map(|value| (name.clone(), value))),
                    }
                }
            }
            level => environment.overlay(&level?),
        }
    }
    scope.secrets().hide_in_output(&scope.secrets().mark_variable(environment.clone().into(), SecretOrigin::None));
    Ok(environment)
}

fn add_rendered(arguments: &mut Map, written: &Map, spec: &Spec, scope: &Scope) -> Result<()> {
    for (name, value) in written {
        let name = if name.needs_rendering() { scope.render(name)? } else { name.clone() };
        let param = name.as_str().and_then(|name| spec.param(name));
        let is_deferred = param.is_some_and(|param| matches!(param.kind, ParamKind::Unrendered));
        match if is_deferred { Some(value.clone()) } else { scope.render_unless_omitted(value)? } {
            Some(value) => arguments.replace(name, value),
            None => drop(arguments.shift_remove(&name)),
        }
    }
    Ok(())
}

/// The unrendered `module_defaults` for this module: first the defaults of each of its groups, then its own. Defaults in
/// an inner block replace those of an outer block for the same module or group as a whole.
pub(super) fn module_defaults(task: &Task, spec: &Spec, scope: &Scope) -> Result<Vec<Map>> {
    let catalog = Catalog { controller: scope.controller(), inherited: &task.inherited };
    let mut of_groups = Map::new();
    let mut own = None;
    for level in &task.inherited.module_defaults {
        let rendered =
            if level.as_map().is_none() { Some(render_mapping(level, "`module_defaults`", scope)?) } else { None };
        for (key, defaults) in rendered.as_ref().or(level.as_map()).into_iter().flatten() {
            let key = key.as_str().unwrap_or_default();
            match key.strip_prefix("group/") {
                _ if !catalog.takes_defaults(spec, key)? => {}
                Some(group) => _ = of_groups.insert(strip_builtin_prefix(group), defaults),
                None => own = Some(defaults.clone()),
            }
        }
    }
    let as_map = |defaults: &Value| {
        defaults.as_map().cloned().map_or_else(|| render_mapping(defaults, "`module_defaults`", scope), Ok)
    };
    let mut layers = of_groups.values().map(as_map).collect::<Result<Vec<_>>>()?;
    for defaults in layers.iter_mut().filter(|_| spec.filters_group_defaults) {
        defaults.retain(|name, _| spec.param(&name.to_string()).is_some());
    }
    layers.extend(own.as_ref().map(as_map).transpose()?);
    Ok(layers)
}

fn render_mapping(written: &Value, what: &str, scope: &Scope) -> Result<Map> {
    match scope.render_unless_omitted(written)?.unwrap_or_default() {
        Value::Map(map) => Ok(std::sync::Arc::unwrap_or_clone(map)),
        empty if !empty.is_truthy() => Ok(Map::new()),
        other => Err(Error::new(format!("{what} must be a mapping, not {}", other.kind())).at(written.location())),
    }
}

/// The error for free-form text that is given to a module which takes only `key=value` arguments.
pub(super) fn free_form_error(words: &Text, spec: &Spec) -> Error {
    Error::new(format!("`{}` takes `key=value` arguments, and `{words}` is not one", spec.short_name()))
        .at(words.location())
        .hint("put quotes around a value that has spaces")
}
