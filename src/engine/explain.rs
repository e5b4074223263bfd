//! A host's variables before any task has run, for `runbook vars`: their values, and where each was defined.

use std::ops::ControlFlow;
use std::sync::Arc;

use itertools::Itertools;

use super::magic::{self, PlayHosts};
use super::run::RunState;
use super::variables::{PlayState, TaskVariables};
use super::{Engine, masking, play};
use crate::inventory::HostId;
use crate::playbook::{InheritedContext, Play, Playbook, ScopeProvider};
use crate::template::Variables;
use crate::value::{Location, Map, Result, Text, Value};

/// The variables that a host has at one level: in the inventory, in a play, or in a role.
pub(crate) struct VariableView {
    pub level: ViewLevel,
    variables: TaskVariables,
}

pub(crate) enum ViewLevel {
    Inventory,
    Play(String),
    /// A role of the play in the nearest preceding `Play` view.
    Role(Text),
}

/// A variable's value and its definitions, with every secret masked.
pub(crate) struct VariableExplanation {
    pub value: Result<Value>,
    /// The definition that wins, then the definitions that it overrides. Never empty.
    pub definitions: Vec<VariableDefinition>,
}

pub(crate) struct VariableDefinition {
    /// The kind of layer that holds the definition, such as `role default`.
    pub kind: &'static str,
    pub location: Option<Location>,
    pub unrendered: Value,
}

impl Engine {
    /// The host's variables in each play that would run on it, and in each role of those plays. If there is no such
    /// play, the only view is that of the inventory.
    pub(crate) fn variable_views(&self, name: &str, playbooks: &[Playbook]) -> Result<Vec<VariableView>> {
        let run = &self.0;
        let host = run.inventory.read().select_one(name)?;
        let mut views = Vec::new();
        for play in playbooks.iter().flat_map(|playbook| &playbook.plays) {
            views.extend(views_in_play(run, play, host)?);
        }
        if playbooks.is_empty() {
            run.inventory.write().set_playbook_directory(&run.controller.working_directory)?;
        } else if views.is_empty() {
            run.controller.warn(format!("no play would run on `{name}`, so these are its own variables"), None);
        }
        if views.is_empty() {
            run.inventory.read().layers(host)?;
            views
                .push(VariableView { level: ViewLevel::Inventory, variables: TaskVariables::of_host(run, Some(host)) });
        }
        Ok(views)
    }
}

fn views_in_play(run: &Arc<RunState>, play: &Play, host: HostId) -> Result<Vec<VariableView>> {
    let resolved = play::resolve(run, play, &run.scope(&play.inherited, &play.public_roles))?;
    if !resolved.hosts.contains(&host) {
        return Ok(Vec::new());
    }
    run.inventory.read().layers(host)?;
    let play_state = Arc::new(PlayState::new(run, play.public_roles.clone(), Map::new()));
    play_state.name.get_or_init(|| resolved.name.as_str().into());
    *play_state.hosts.write() = PlayHosts::new(resolved.hosts.clone());
    play_state.hosts.write().start_batch(resolved.hosts);

    let in_roles = play.tasks().filter_map(|task| Some((task.inherited.role()?, &task.inherited)));
    let roles = in_roles.unique_by(|(role, _)| Arc::as_ptr(role)).map(|(role, inherited)| {
        let mut without_task = InheritedContext::clone(inherited);
        without_task.vars.clear();
        (ViewLevel::Role(role.name.clone()), Arc::new(without_task))
    });
    let to_view = |(level, inherited)| {
        Ok(VariableView {
            level,
            variables: TaskVariables::new(run, play_state.clone(), inherited, Some(host)).with_vars_files()?,
        })
    };
    [(ViewLevel::Play(resolved.name), play.inherited.clone())].into_iter().chain(roles).map(to_view).collect()
}

impl VariableView {
    /// The sorted names of the defined variables, without the magic variables that only the engine provides.
    pub(crate) fn names(&self) -> Vec<Text> {
        let is_defined = |name: &Text| self.variables.defined_value(name).is_some();
        self.variables.names().into_iter().filter(is_defined).sorted().collect()
    }

    pub(crate) fn explain(&self, name: &str) -> Option<VariableExplanation> {
        self.variables.get(name)?;
        let key = self.variables.key_of(name).unwrap_or_else(|| name.into());
        let value = masking::render_masked(&self.variables, &key);
        let mut definitions = self.definitions(name);
        if definitions.is_empty() || magic::reserved_variable(&self.variables, name).is_some() {
            let unrendered = value.clone().unwrap_or_default();
            definitions.insert(0, VariableDefinition { kind: "built in", location: None, unrendered });
        }
        Some(VariableExplanation { value, definitions })
    }

    fn definitions(&self, name: &str) -> Vec<VariableDefinition> {
        let in_layer = |kind, layer: &Map| {
            let (key, value) = layer.get_key_value(name)?;
            Some(VariableDefinition {
                kind,
                location: key.location().cloned(),
                unrendered: masking::mask_definition(key, value),
            })
        };
        let mut found = Vec::new();
        let _ = self.variables.try_for_each_layer::<()>(&mut |kind, layer| {
            found.extend(in_layer(kind, layer));
            ControlFlow::Continue(())
        });
        // The play merges the variables of all its roles into one layer, which keeps only the last role's definition.
        // The definitions of the other roles are therefore added here.
        let roles = self
            .variables
            .task
            .as_ref()
            .map(|(play_state, _)| play_state.roles.read().public.clone())
            .unwrap_or_default();
        let vars = roles.iter().flat_map(|role| &role.vars).collect_vec();
        let defaults = roles.iter().flat_map(|role| &role.defaults).collect_vec();
        for (kind, layers) in [("role variable", vars), ("role default", defaults)] {
            if let Some(last) = found.iter().rposition(|definition| definition.kind == kind) {
                found.splice((last + 1)..=last, layers.iter().rev().filter_map(|layer| in_layer(kind, layer)));
            }
        }
        let identity = |definition: &VariableDefinition| {
            (definition.kind, definition.location.as_ref().map(Location::to_string), definition.unrendered.to_string())
        };
        found.into_iter().unique_by(identity).collect()
    }
}
