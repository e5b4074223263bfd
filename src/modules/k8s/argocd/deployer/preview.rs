//! Finds out what a task's applications declare before they are pushed, so that objects can move between them.

use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;

use super::AppDeployer;
use crate::cluster::is_access_error;
use crate::modules::k8s::app::{Doubt, RunApps};
use crate::modules::k8s::argocd::application::App;
use crate::modules::k8s::argocd::is_argocd_object;
use crate::modules::k8s::argocd::prune::{Fate, PushedApp, RecordedApp};
use crate::modules::k8s::gitops::fields::is_unsupported;
use crate::modules::k8s::manifests::Document;
use crate::value::Result;

impl AppDeployer<'_> {
    /// Also looks at what `only` and `skip` leave out, since an object that has moved there must not be pruned. Nor may one
    /// be pruned while an application cannot be read, unless the task could never deploy that.
    pub(in crate::modules::k8s::argocd) async fn preview(mut self, documents: Vec<Document>) -> Result<Doubt> {
        let context = self.environment.context;
        let run_apps = RunApps::of(context);
        let (mut pending, mut failures) = (self.declare(documents, None)?, Vec::new());
        while !pending.is_empty() {
            let mut apps = Vec::new();
            while let Some(declaration) = pending.pop() {
                self.declarations.declared.insert(declaration.link.id.clone());
                // An app of apps often contains itself.
                if !self.searched.insert(declaration.body.to_string()) {
                    continue;
                }
                let name = declaration.name().to_owned();
                let read = if declaration.is_set() {
                    self.generate(&declaration).await.map(|members| pending.extend(members))
                } else if self.environment.find_cluster(&declaration.body["spec"]["destination"]).is_ok() {
                    App::translate(declaration, None, &self.environment).await.map(|app| apps.push(app))
                } else {
                    Ok(())
                };
                failures.extend(read.err().map(|error| (name, error)));
            }
            let previews = apps.iter().map(|app| run_apps.preview(&app.options, context).boxed()).collect_vec();
            let previews: Vec<_> = stream::iter(previews).buffered(self.concurrency).collect().await;
            for (app, preview) in apps.iter().zip(previews) {
                let (cluster, mut documents) = match preview {
                    Ok(previewed) => previewed,
                    Err(error) => {
                        failures.push((app.name().into(), error));
                        continue;
                    }
                };
                self.declarations.pushed.push(PushedApp::new(app, cluster.server()));
                documents.retain(is_argocd_object);
                pending.extend(self.declare(documents, Some(&app.declaration))?);
            }
        }
        // A cluster that cannot be reached must not keep the others from being pruned.
        if let Some((name, _)) = failures.iter().find(|(_, error)| !is_unsupported(error) && !is_access_error(error)) {
            return Ok(Some(format!("`{name}`")));
        }
        if self.declarations.parents.values().any(|parent| parent.prunes) {
            let owner = self.owner()?;
            for app in RecordedApp::list(&self.environment, &owner, &self.declarations).await? {
                if matches!(self.declarations.fate(&app), Fate::Released | Fate::Deleted(_)) {
                    run_apps.expect_removal(&app.server, &app.namespace, app.origin.name());
                }
            }
        }
        Ok(None)
    }
}
