//! A host's variables before any task has run: their values, and where each was defined.

use std::ops::ControlFlow;
use std::sync::Arc;

use itertools::Itertools;

use super::magic::{self, PlayHosts};
use super::run::Run;
use super::variables::{PlayView, TaskVariables};
use super::{Engine, masking, play};
use crate::inventory::HostId;
use crate::playbook::{InheritedContext, Play, Playbook, ScopeProvider};
use crate::template::Variables;
use crate::value::{Location, Map, Result, Text, Value};

/// The variables of a host at one spot.
pub struct View {
    pub spot: Spot,
    variables: TaskVariables,
}

pub enum Spot {
    Inventory,
    Play(String),
    /// A role of the play that came last.
    Role(Text),
}

/// A variable, with every secret masked.
pub struct Explanation {
    pub value: Result<Value>,
    /// The one that counts, then those that it overrides. Never empty.
    pub definitions: Vec<Definition>,
}

pub struct Definition {
    pub kind: &'static str,
    pub place: Option<Location>,
    pub written: Value,
}

impl Engine {
    /// The host's variables in each play that would run on it and in each of its roles, or else its own.
    pub fn views(&self, name: &str, playbooks: &[Playbook]) -> Result<Vec<View>> {
        let run = &self.0;
        let host = run.inventory.read().select_one(name)?;
        let mut views = Vec::new();
        for play in playbooks.iter().flat_map(|playbook| &playbook.plays) {
            views.extend(in_play(run, play, host)?);
        }
        if playbooks.is_empty() {
            run.inventory.write().set_playbook_directory(&run.controller.working_directory)?;
        } else if views.is_empty() {
            run.controller.warn(format!("no play would run on `{name}`, so these are its own variables"), None);
        }
        if views.is_empty() {
            run.inventory.read().layers(host)?;
            views.push(View { spot: Spot::Inventory, variables: TaskVariables::of_host(run, Some(host)) });
        }
        Ok(views)
    }
}

fn in_play(run: &Arc<Run>, play: &Play, host: HostId) -> Result<Vec<View>> {
    let cast = play::cast(run, play, &run.scope(&play.inherited, &play.public_roles))?;
    if !cast.hosts.contains(&host) {
        return Ok(Vec::new());
    }
    run.inventory.read().layers(host)?;
    let view = Arc::new(PlayView::new(run, play.public_roles.clone(), Map::new()));
    view.name.get_or_init(|| cast.name.as_str().into());
    *view.hosts.write() = PlayHosts::new(cast.hosts.clone());
    view.hosts.write().start_batch(cast.hosts);

    let in_roles = play.tasks().filter_map(|task| Some((task.inherited.role()?, &task.inherited)));
    let roles = in_roles.unique_by(|(role, _)| Arc::as_ptr(role)).map(|(role, inherited)| {
        let mut without_task = InheritedContext::clone(inherited);
        without_task.vars.clear();
        (Spot::Role(role.name.clone()), Arc::new(without_task))
    });
    let at_spot = |(spot, inherited)| {
        Ok(View { spot, variables: TaskVariables::new(run, view.clone(), inherited, Some(host)).with_vars_files()? })
    };
    [(Spot::Play(cast.name), play.inherited.clone())].into_iter().chain(roles).map(at_spot).collect()
}

impl View {
    /// The names that something defines, in order. The engine's own are left out.
    pub fn names(&self) -> Vec<Text> {
        let is_defined = |name: &Text| self.variables.layered(name).is_some();
        self.variables.names().into_iter().filter(is_defined).sorted().collect()
    }

    pub fn explain(&self, name: &str) -> Option<Explanation> {
        self.variables.get(name)?;
        let value = masking::rendered(&self.variables, name);
        let mut definitions = self.definitions(name);
        if definitions.is_empty() || magic::reserved(&self.variables, name).is_some() {
            let written = value.clone().unwrap_or_default();
            definitions.insert(0, Definition { kind: "built in", place: None, written });
        }
        Some(Explanation { value, definitions })
    }

    fn definitions(&self, name: &str) -> Vec<Definition> {
        let in_layer = |kind, layer: &Map| {
            let (key, value) = layer.get_key_value(name)?;
            Some(Definition { kind, place: key.location().cloned(), written: masking::written(key, value) })
        };
        let mut found = Vec::new();
        let _ = self.variables.each_layer::<()>(&mut |kind, layer| {
            found.extend(in_layer(kind, layer));
            ControlFlow::Continue(())
        });
        // The play holds the variables of all its roles as one layer, in which only the last role's is left.
        let roles = self.variables.task.as_ref().map(|(view, _)| view.public.read().roles.clone()).unwrap_or_default();
        let vars = roles.iter().flat_map(|role| &role.vars).collect_vec();
        let defaults = roles.iter().flat_map(|role| &role.defaults).collect_vec();
        for (kind, layers) in [("role variable", vars), ("role default", defaults)] {
            if let Some(last) = found.iter().rposition(|definition| definition.kind == kind) {
                found.splice(last + 1..last + 1, layers.iter().rev().filter_map(|layer| in_layer(kind, layer)));
            }
        }
        let identity = |it: &Definition| (it.kind, it.place.as_ref().map(Location::to_string), it.written.to_string());
        found.into_iter().unique_by(identity).collect()
    }
}
