//! Removes the applications that have left their sets and parents, once all others are pushed.

use itertools::Itertools;
use serde_json::json;

use super::AppDeployer;
use crate::contract::{AppStatus, Health, RunMode};
use crate::modules::k8s::app::RunApps;
use crate::modules::k8s::argocd::prune::{Fate, RecordedApp};
use crate::modules::k8s::argocd::push::Push;
use crate::value::{Error, Result};

impl AppDeployer<'_> {
    /// `search_failure` is why a set or a parent that was left out could not be read.
    pub(super) async fn prune(&mut self, mut search_failure: Option<Error>) -> Result<()> {
        let context = self.environment.context;
        let is_status = context.run.mode == RunMode::Status;
        if !self.declarations.parents.values().any(|parent| parent.prunes || is_status) {
            return Ok(());
        }
        let owner = self.owner()?;
        let mut recorded = RecordedApp::list(&self.environment, &owner, &self.declarations).await?;
        self.update_left_out(&recorded, &owner).await?;
        recorded.retain(|app| match self.declarations.fate(app) {
            Fate::Stays => false,
            Fate::NotPruned => is_status,
            _ => true,
        });
        recorded.iter().flat_map(|app| &app.origin.lineage).for_each(|link| self.selection.note(&link.id.name));
        recorded.retain(|app| self.selection.includes(&app.origin.lineage));
        // An application may have moved to a set or a parent that this run leaves out.
        self.is_pruning = true;
        while !recorded.is_empty()
            && let Some(declaration) = self.unsearched.pop()
        {
            match self.search(&declaration).await {
                Ok(members) => self.deploy_declarations(members).await?,
                Err(error) => search_failure = search_failure.or(Some(error)),
            }
        }
        for app in recorded {
            let name = app.origin.name();
            if RunApps::of(context).is_deployed_by_play(context, [&app.server, &app.namespace, name]).await {
                continue;
            }
            let cascade = match (self.declarations.fate(&app), &search_failure) {
                (Fate::Stays, _) => continue,
                (Fate::NotPruned, _) => Err("its parent lacks `automated.prune`".into()),
                (Fate::InDoubt(doubt), _) => Err(doubt),
                (_, Some(failure)) => Err(format!("it may have moved to what cannot be read: {}", failure.message)),
                (Fate::Released, None) => Ok(None),
                (Fate::Deleted(cascade), None) => Ok(Some(cascade)),
            };
            match cascade {
                Err(reason) if is_status => self.outcome.apps.push(AppStatus {
                    name: name.into(),
                    cluster: app.server.clone(),
                    namespace: app.namespace.clone(),
                    health: Health::Unknown,
                    problems: vec![format!("it has left its set or its parent, and stays: {reason}")],
                    ..AppStatus::default()
                }),
                Err(doubt) => self.warn(format!("the application `{name}` is not pruned: {doubt}")),
                Ok(cascade) => {
                    let options = app.removal(&self.environment, cascade)?;
                    let (mut outcome, _) = Push::start(&options, self.environment.context).await.finish().await;
                    outcome.failure = outcome
                        .failure
                        .map(|failure| failure.context(format!("cannot prune the application `{name}`")));
                    self.absorb(outcome)?;
                }
            }
        }
        Ok(())
    }

    /// An Application's finalizer and prune options belong to its parent's sync, so they are recorded even if the
    /// application itself is left out. Otherwise a later run would delete by what they used to be.
    async fn update_left_out(&mut self, recorded: &[RecordedApp], owner: &str) -> Result<()> {
        let of_synced_parent = self.unsearched.iter().filter(|left| self.selection.includes(&left.ancestors));
        let mut outcomes = Vec::new();
        for (declaration, app) in of_synced_parent.cartesian_product(recorded).collect_vec() {
            let origin = app.origin.with_policies_of(declaration);
            if app.origin.is_of(declaration) && json!(origin) != json!(app.origin) {
                let options = app.removal(&self.environment, None)?;
                outcomes.push(origin.stored_form(owner).store(&options, self.environment.context).await?);
            }
        }
        outcomes.into_iter().try_for_each(|outcome| self.absorb(outcome))
    }
}
