//! Pushes one Kustomization or HelmRelease, and waits until a Kustomization is ready.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;
use tokio::sync::Mutex;

use super::environment::{FluxEnvironment, premature};
use super::health::{health_checks, is_among, wait_for_checks};
use super::object::{FluxObject, HELM_RELEASE};
use super::origin::Origin;
use super::tenancy::{require_permission, user_name};
use super::tree::{Node, Tree};
use super::{kustomization, release};
use crate::cluster::ObjectAddress;
use crate::contract::{AppStatus, Args, Outcome, RunMode};
use crate::modules::k8s::app::{AppOrigin, Conventions, SyncedApp, deploy_built, record_address};
use crate::modules::k8s::gitops::namespace::create_namespace;
use crate::value::{Error, Result, Value};

/// What the pushes of one task share.
pub(super) struct Pusher<'a> {
    pub environment: FluxEnvironment<'a>,
    /// See `task_owner`.
    pub owner: String,
    /// The namespaces that are known to exist. The lock keeps two pushes from creating the same one.
    pub namespaces: Mutex<HashSet<String>>,
}

/// The outcomes of a push's parts. Only the last can have failed.
#[derive(Default)]
pub(super) struct Pushed {
    pub outcomes: Vec<Outcome>,
    pub app: Option<SyncedApp>,
}

/// How hard a push tries.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attempt {
    Strict,
    /// For check mode: the kinds and the permissions that the run is still to bring about are taken for granted.
    Presuming,
    /// After all other pushes, for a namespace or a CRD that the first could not prune.
    Last,
}

impl Pusher<'_> {
    pub(super) async fn push(&self, tree: Arc<Tree>, node: Arc<Node>, attempt: Attempt) -> Pushed {
        let mut pushed = Pushed::default();
        if let Err(failure) = self.push_parts(&tree, &node, attempt, &mut pushed).await {
            pushed.outcomes.push(failure.into());
        }
        pushed
    }

    async fn push_parts(&self, tree: &Tree, node: &Node, attempt: Attempt, pushed: &mut Pushed) -> Result<()> {
        let environment = &self.environment.with_declared(tree.declared.clone()).with_fresh_reads();
        let (context, mut object) = (environment.context, FluxObject::clone(&node.object));
        if let Some(problem) = node.problem.as_ref().filter(|_| !node.is_waiting() || object.id.kind != HELM_RELEASE) {
            return Err(problem.clone());
        }
        if attempt == Attempt::Presuming {
            json_patch::merge(&mut object.body, &json!({"spec": {"serviceAccountName": null}}));
        }
        let origin = Origin::of(tree, node)?.stored_form(&self.owner);
        let record = environment.app_options(&object.id, json!({"state": "absent"}))?;
        let stored = if node.is_made_up { self.stored_origin(&record).await? } else { None };
        if node.is_made_up && node.documents().is_empty() && stored.is_none() {
            return Ok(());
        }
        pushed.outcomes.extend(self.provide_namespace(tree, node, &record).await?);
        if object.id.kind == HELM_RELEASE {
            // A user of `status` need not be able to read the record.
            if context.run.mode != RunMode::Status {
                pushed.outcomes.push(origin.store(&record, context).await?);
            }
            if !environment.args.flag("wait") {
                let no_wait = json!({"disableWait": true});
                json_patch::merge(&mut object.body, &json!({"spec": {"install": no_wait, "upgrade": no_wait}}));
            }
            pushed.outcomes.push(release::push(environment, &object, attempt).await);
            return Ok(());
        }
        let contents = node.contents.clone().unwrap_or_default();
        if let Some(user) = object.service_account().map(|account| user_name(&object.id.namespace, account)) {
            for foreign in contents.flux_objects.iter().filter(|inner| inner.id.namespace != object.id.namespace) {
                require_permission(environment, &user, foreign).await?;
            }
        }
        let mut options = origin.add_to(kustomization::app_options(environment, &object)?);
        // Another project may have a `src` of the same name, and its objects have not left anything.
        if stored.is_some_and(|stored| stored.owner != self.owner) {
            options = options.with("prune", false.into());
        }
        if attempt != Attempt::Last {
            options = Conventions::with_later_sync(options);
        }
        if attempt == Attempt::Presuming {
            let all = options.texts("sync_options").into_iter().chain(["SkipDryRunOnMissingResource=true".into()]);
            options = options.with("sync_options", all.map(Value::from).collect());
        }
        let (mut outcome, app) = deploy_built(&options, context, contents.documents, contents.revision).await;
        if let Some(failure) = outcome.failure.as_mut().filter(|it| node.is_made_up && it.message.ends_with(".src`")) {
            failure.hints =
                vec!["if `src` was renamed, delete that app's record, the Secret `runbook-app-NAME`".into()];
        }
        pushed.outcomes.push(outcome);
        pushed.app = app;
        Ok(())
    }

    async fn stored_origin(&self, options: &Args) -> Result<Option<AppOrigin>> {
        let cluster = self.environment.tolerant_reader().await?;
        Ok(cluster.get(&record_address(options)?).await?.as_ref().and_then(AppOrigin::of_record))
    }

    /// The record goes where Flux would store the object. That namespace is created unless the repository declares it.
    async fn provide_namespace(&self, tree: &Tree, node: &Node, options: &Args) -> Result<Option<Outcome>> {
        let name = &node.id().namespace;
        let declares = |other: &Node| other.documents().iter().any(|it| it.kind() == "Namespace" && it.name() == name);
        let mut known = self.namespaces.lock().await;
        if known.contains(name) || declares(node) {
            return Ok(None);
        }
        let (cluster, address) = (&self.environment.cluster, ObjectAddress::of_namespace(name));
        // A user who is confined to a namespace may not read it.
        let exists = cluster.get(&address).await.map_or(true, |found| found.is_some());
        let may_come_first = |other: &&Arc<Node>| other.is_pushed() && declares(other) && !tree.follows(other, node);
        let created = match tree.nodes.values().find(may_come_first) {
            _ if exists => None,
            Some(other) => {
                let message = format!("the namespace `{name}` does not exist, and the {} declares it", other.id());
                return Err(premature(Error::new(message), name));
            }
            None => Some(create_namespace(options, self.environment.context).await?),
        };
        known.insert(name.clone());
        Ok(created)
    }

    /// Waits for the Kustomization's objects, or for its health checks. `status` is brought up to date.
    pub(super) async fn wait_until_ready(
        &self,
        tree: &Tree,
        node: &Node,
        app: Option<SyncedApp>,
        status: &mut AppStatus,
    ) -> Result<()> {
        let options = kustomization::app_options(&self.environment, &node.object)?;
        if let Some(app) = app.filter(|_| node.object.spec()["wait"] == true) {
            return app.wait(&options, self.environment.context, status).await;
        }
        let is_applied = |check: &_| !tree.skipped.iter().any(|skipped| is_among(check, &skipped.body));
        let checks =
            health_checks(&node.object)?.into_iter().filter(|it| !it.is_of_flux() && is_applied(it)).collect_vec();
        if checks.is_empty() { Ok(()) } else { wait_for_checks(&self.environment, &options, &checks).await }
    }
}
