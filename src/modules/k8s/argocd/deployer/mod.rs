//! Takes one task through its applications: generates and translates them, pushes them wave by wave, and then prunes.

mod preview;
mod pruning;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use itertools::Itertools;

use super::application::{App, prunes, sync_options};
use super::declaration::{Declaration, DeclarationId, SetPolicy, forbids};
use super::environment::ArgoEnvironment;
use super::generators::generate_applications;
use super::origin::Origin;
use super::prune::{Declarations, Parent, PushedApp, RecordedApp};
use super::push::Push;
use super::strategy::{Trigger, apply_strategy};
use super::wave::Wave;
use crate::cluster::text;
use crate::contract::{Health, Outcome, RunMode, TargetAccess};
use crate::modules::k8s::app::{EMPTY_SOURCE, record_address};
use crate::modules::k8s::gitops::concurrency;
use crate::modules::k8s::gitops::fields::is_unsupported;
use crate::modules::k8s::gitops::owner::task_owner;
use crate::modules::k8s::gitops::selection::Selection;
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, ErrorKind, Result};

pub(super) struct AppDeployer<'a> {
    environment: ArgoEnvironment<'a>,
    selection: Selection,
    concurrency: usize,
    /// Every application that is to be pushed, as far as the apps of apps have been rendered.
    apps: Vec<Arc<App>>,
    /// The Application's own namespace for the context, host, namespace and name that locate an app's record. An app of
    /// apps often contains itself, and must not be deployed again.
    seen_apps: HashMap<[String; 4], String>,
    declarations: Declarations,
    /// The sets and Applications that are left out, and whose members are not known yet.
    unsearched: Vec<Declaration>,
    searched: HashSet<String>,
    /// Whether the pushes are over, so that whatever is found from now on is only listed.
    is_pruning: bool,
    /// For a set, the step of its rolling sync that waits for a manual sync.
    waiting_steps: HashMap<DeclarationId, usize>,
    owner: Option<String>,
    outcome: Outcome,
}

impl<'a> AppDeployer<'a> {
    pub(super) fn new(environment: ArgoEnvironment<'a>) -> Result<Self> {
        let args = environment.args;
        Ok(Self {
            selection: Selection::from_args(args)?,
            concurrency: concurrency(args)?,
            environment,
            apps: Vec::new(),
            seen_apps: HashMap::new(),
            declarations: Declarations::default(),
            unsearched: Vec::new(),
            searched: HashSet::new(),
            is_pruning: false,
            waiting_steps: HashMap::new(),
            owner: None,
            outcome: Outcome { access: TargetAccess::Write, ..Outcome::default() },
        })
    }

    pub(super) async fn run(mut self, documents: Vec<Document>) -> Outcome {
        let ended = self.deploy_and_prune(documents).await;
        self.outcome.failure = self.outcome.failure.or(ended.err());
        self.outcome
    }

    async fn deploy_and_prune(&mut self, documents: Vec<Document>) -> Result<()> {
        self.deploy_all(documents, None).await?;
        let mut search_failure = None;
        while self.selection.is_searching()
            && let Some(position) = self.next_to_search()
        {
            let declaration = self.unsearched.remove(position);
            match self.search(&declaration).await {
                Ok(members) => self.deploy_declarations(members).await?,
                Err(error) => search_failure = search_failure.or(Some(error)),
            }
        }
        if self.outcome.failure.is_none() {
            self.prune(search_failure.clone()).await?;
        }
        for name in self.selection.unmatched_skips().into_iter().filter(|_| self.outcome.failure.is_none()) {
            self.warn(format!("`{name}` in `skip` matches no application and no set that the task has read"));
        }
        self.selection.require_matches("application and no set").map_err(|error| {
            let error = search_failure.into_iter().fold(error, |error, failure| error.hint(&failure.message));
            error.at(self.environment.args.location("only"))
        })
    }

    fn next_to_search(&self) -> Option<usize> {
        let candidates =
            self.unsearched.iter().enumerate().filter(|(_, left)| self.selection.may_hold_matches(&left.lineage()));
        candidates.min_by_key(|(_, left)| left.stage.key()).map(|(position, _)| position)
    }

    fn warn(&self, message: String) {
        self.environment.context.warn(message);
    }

    /// Deploys the documents of `src`, or those in the source of `parent`.
    async fn deploy_all(&mut self, documents: Vec<Document>, parent: Option<&Declaration>) -> Result<()> {
        let declarations = self.declare(documents, parent)?;
        self.deploy_declarations(declarations).await
    }

    fn declare(&mut self, mut documents: Vec<Document>, parent: Option<&Declaration>) -> Result<Vec<Declaration>> {
        for project in documents.extract_if(.., |document| document.kind() == "AppProject") {
            self.warn(format!("the limits of the AppProject `{}` are not enforced", project.name()));
        }
        let members: Vec<_> =
            documents.into_iter().map(|document| Declaration::of_document(document, parent)).try_collect()?;
        if let Some(Declaration { body, link, .. }) = parent {
            let prunes = prunes(body) && !forbids(sync_options(body), "Prune");
            self.add_parent(&link.id, &members, Parent { prunes, ..Parent::default() });
        }
        Ok(members)
    }

    /// Parents of the same name count as one, which prunes only what all of them would.
    fn add_parent(&mut self, id: &DeclarationId, members: &[Declaration], mut parent: Parent) {
        parent.members = members.iter().map(|member| member.link.id.clone()).collect();
        if let Some(namesake) = self.declarations.parents.remove(id) {
            parent.members.extend(namesake.members);
            parent.prunes &= namesake.prunes;
            parent.preserves_resources |= namesake.preserves_resources;
            parent.doubt = parent.doubt.or(namesake.doubt);
        }
        self.declarations.parents.insert(id.clone(), parent);
    }

    /// Translates all the applications before it pushes the first.
    fn deploy_declarations(&mut self, declarations: Vec<Declaration>) -> BoxFuture<'_, Result<()>> {
        async move {
            let mut apps = Vec::new();
            let mut pending = declarations.into_iter().rev().collect_vec();
            while let Some(declaration) = pending.pop() {
                self.selection.note(declaration.name());
                self.declarations.declared.insert(declaration.link.id.clone());
                if self.is_pruning || !self.selection.includes(&declaration.lineage()) {
                    self.leave_out(declaration);
                } else if declaration.is_set() {
                    let generated = self.generate(&declaration).await.map_err(|error| declaration.locate(error))?;
                    pending.extend(generated.into_iter().rev());
                } else {
                    apps.extend(self.translate(&declaration).await.map_err(|error| declaration.locate(error))?);
                }
            }
            apps.sort_by_key(|app| app.declaration.stage.key());
            self.apps.extend(apps.iter().cloned());
            let same_wave =
                |one: &Arc<App>, next: &Arc<App>| one.declaration.stage.key() == next.declaration.stage.key();
            for wave in apps.chunk_by(same_wave).collect_vec() {
                let mut due = Vec::new();
                for app in wave {
                    match self.reason_to_hold(app).await.map_err(|error| app.declaration.locate(error))? {
                        Some(reason) => {
                            self.warn(format!("the application `{}` is not pushed: {reason}", app.name()));
                            self.apps.retain(|other| !Arc::ptr_eq(other, app));
                            self.leave_out(app.declaration.clone());
                        }
                        None => due.push(app.clone()),
                    }
                }
                self.push_wave(&due).await?;
            }
            Ok(())
        }
        .boxed()
    }

    fn leave_out(&mut self, declaration: Declaration) {
        if !declaration.is_set() {
            self.declarations.left_out.insert(declaration.name().into());
        }
        if self.searched.insert(declaration.body.to_string()) {
            self.unsearched.push(declaration);
        }
    }

    async fn generate(&mut self, set: &Declaration) -> Result<Vec<Declaration>> {
        let policy = SetPolicy::of(&set.body)?;
        let generated = generate_applications(&set.body, &self.environment).await?;
        let mut members: Vec<_> =
            generated.applications.into_iter().map(|body| set.generated(body, &policy)).try_collect()?;
        apply_strategy(&set.body["spec"]["strategy"], &mut members)?;
        let doubt = generated.empty_generator.filter(|_| !self.environment.args.flag("allow_empty")).map(|field| {
            format!("`{field}` of the ApplicationSet `{}` found nothing, and the task lacks `allow_empty`", set.name())
        });
        let SetPolicy { deletes: prunes, preserves_resources, .. } = policy;
        self.add_parent(
            &set.link.id,
            &members,
            Parent { is_set: true, prunes, preserves_resources, doubt, ..Parent::default() },
        );
        Ok(members)
    }

    fn owner(&mut self) -> Result<String> {
        let owner =
            self.owner.take().map_or_else(|| task_owner(self.environment.args, self.environment.context), Ok)?;
        Ok(self.owner.insert(owner).clone())
    }

    /// Returns `None` for an application that the task has already.
    async fn translate(&mut self, declaration: &Declaration) -> Result<Option<Arc<App>>> {
        let owner = if declaration.ancestors.is_empty() { None } else { Some(self.owner()?) };
        let app = App::translate(declaration.clone(), owner.as_deref(), &self.environment).await?;
        let key = ["context", "host", "namespace", "name"].map(|option| app.options.required_text(option).into());
        let namespace = text(&declaration.body["metadata"]["namespace"]);
        let Some(first) = self.seen_apps.get(&key) else {
            self.seen_apps.insert(key, namespace.into());
            return Ok(Some(Arc::new(app)));
        };
        if self.environment.args.get("argocd_namespace").is_some() && ![namespace, ""].contains(&first.as_str()) {
            return Err(Error::new(format!("an Application of this name in `{first}` has the same destination")));
        }
        self.warn(format!("the application `{}` is declared again, and only the first counts", app.name()));
        Ok(None)
    }

    /// Why Argo CD would not sync the application by itself, if it would not.
    async fn reason_to_hold(&mut self, app: &App) -> Result<Option<String>> {
        let Declaration { body, stage, ancestors, is_frozen, .. } = &app.declaration;
        if body["metadata"]["annotations"]["argocd.argoproj.io/skip-reconcile"] == "true" {
            return Ok(Some("it has the annotation `skip-reconcile`".into()));
        }
        if *is_frozen {
            let stored = Origin::read(&self.environment.reader(&app.cluster).await?, &app.options).await?;
            let stored = stored.and_then(|origin| origin.frozen_spec);
            let is_changed = match stored {
                Some(stored) => Some(stored) != Origin::of(&app.declaration, &app.cluster).frozen_spec,
                None => self.has_other_destination(app).await?,
            };
            if is_changed {
                return Ok(Some("its set's `applicationsSync` forbids the change to its `spec`".into()));
            }
        }
        // `status` pushes nothing, and must show the applications that wait for a manual sync too.
        let is_wanted = self.selection.names(app.name()) || self.environment.context.run.mode == RunMode::Status;
        let Some(set) = ancestors.last().filter(|_| !is_wanted) else { return Ok(None) };
        if let Some(step) = self.waiting_steps.get(&set.id).filter(|step| **step < stage.step) {
            return Ok(Some(format!("step {} of its set waits for a manual sync", step + 1)));
        }
        let reason = match stage.trigger {
            Trigger::Automatic => return Ok(None),
            Trigger::Manual => "it is in no step of its set",
            Trigger::ManualStep if self.is_synced_and_healthy(app).await => return Ok(None),
            Trigger::ManualStep => {
                self.waiting_steps.entry(set.id.clone()).or_insert(stage.step);
                "its step has `maxUpdate: 0`"
            }
        };
        Ok(Some(format!("{reason}; name it in `only` to sync it")))
    }

    /// Whether the application's set has deployed it to another cluster or namespace than the one that it has now.
    async fn has_other_destination(&mut self, app: &App) -> Result<bool> {
        let owner = self.owner()?;
        let recorded = RecordedApp::list(&self.environment, &owner, &self.declarations).await?;
        Ok(recorded.iter().any(|other| {
            other.origin.is_of(&app.declaration)
                && (other.namespace != app.namespace() || app.cluster["name"] != other.origin.cluster)
        }))
    }

    /// Checks the application in a way that no plan and no later task sees.
    async fn is_synced_and_healthy(&self, app: &App) -> bool {
        let mut context = self.environment.context.clone();
        (context.check_mode, context.keeps_simulated_changes) = (true, false);
        (context.binding, context.loop_item.read_ahead) = (None, None);
        let (outcome, _) = Push::start(&app.options, &context).await.finish().await;
        outcome.failure.is_none()
            && outcome.apps.iter().all(|status| status.in_sync && status.health == Health::Healthy)
    }

    /// After a failure no further push starts, and those under way are finished. The outcomes are listed in the wave's
    /// order, whichever ends first.
    async fn push_wave(&mut self, apps: &[Arc<App>]) -> Result<()> {
        let context = self.environment.context;
        let mut wave = Wave::render(apps, self.concurrency, context).await;
        for outcome in
            wave.create_namespaces(context).await.into_iter().sorted_by_key(|outcome| outcome.failure.is_some())
        {
            self.absorb(outcome)?;
        }
        let (mut running, mut ended, mut is_stopping) = (FuturesUnordered::new(), BTreeMap::new(), false);
        loop {
            while !is_stopping
                && running.len() < self.concurrency
                && let Some((position, app, push)) = wave.next()
            {
                running.push(
                    async move {
                        let push = if let Some(push) = push { push } else { Push::start(&app.options, context).await };
                        let (outcome, children) = push.finish_with_retries(&app, context).await;
                        (position, app, outcome, children)
                    }
                    .boxed(),
                );
            }
            let Some((position, app, mut outcome, children)) = running.next().await else {
                // Nothing is running, so the children of an app of apps can have their turn.
                if ended.is_empty() {
                    return Ok(());
                }
                self.conclude(&mut wave, std::mem::take(&mut ended)).await?;
                is_stopping = false;
                continue;
            };
            if children.is_none() && self.is_empty_and_new(&app, &outcome).await {
                self.warn(format!("the source of the application `{}` holds no object", app.name()));
                let doubt = Some(format!("the source of `{}` holds nothing, and it lacks `allowEmpty`", app.name()));
                let prunes = prunes(&app.declaration.body);
                self.add_parent(&app.declaration.link.id, &[], Parent { prunes, doubt, ..Parent::default() });
                outcome = Outcome::default();
            }
            let has_children = children.as_ref().is_some_and(|children| !children.is_empty());
            is_stopping |= has_children || (outcome.failure.is_some() && !context.check_mode);
            if !has_children {
                wave.finish(position, !outcome.changes.is_empty());
            }
            ended.insert(position, (app, outcome, children));
        }
    }

    /// Adds the outcomes of the pushes that have ended, and deploys their children.
    async fn conclude(&mut self, wave: &mut Wave, ended: BTreeMap<usize, EndedPush>) -> Result<()> {
        let (mut parents, mut first_failure) = (Vec::new(), Ok(()));
        for (position, (app, mut outcome, children)) in ended {
            let (has_failed, has_changed) = (outcome.failure.is_some(), !outcome.changes.is_empty());
            self.declarations.pushed.extend(outcome.apps.iter().map(|status| PushedApp::new(&app, &status.cluster)));
            outcome.failure = outcome.failure.map(|failure| {
                failure.context(format!("in the application `{}`", app.name())).at(&app.declaration.location)
            });
            first_failure = first_failure.and(self.absorb(outcome));
            parents.push((position, app, children.filter(|_| !has_failed), has_changed));
        }
        first_failure?;
        for (position, app, children, has_changed) in parents {
            let earlier_changes = self.outcome.changes.len();
            if let Some(children) = children {
                self.deploy_all(children, Some(&app.declaration)).await?;
            }
            wave.finish(position, has_changed || self.outcome.changes.len() > earlier_changes);
        }
        Ok(())
    }

    /// Adds an app's outcome to the task's. Check mode continues after a failure, so that it reports on every app.
    fn absorb(&mut self, Outcome { changes, side_effects, apps, failure, .. }: Outcome) -> Result<()> {
        self.outcome.changes.extend(changes);
        self.outcome.side_effects = self.outcome.side_effects.max(side_effects);
        self.outcome.apps.extend(apps);
        let Some(failure) = failure else { return Ok(()) };
        if !self.environment.context.check_mode || failure.kind == ErrorKind::Interrupted {
            return Err(failure);
        }
        self.outcome.failure.get_or_insert(failure);
        Ok(())
    }

    /// Argo CD refuses an empty source only where it would delete an app's objects.
    async fn is_empty_and_new(&self, app: &App, outcome: &Outcome) -> bool {
        let record = async { self.environment.reader(&app.cluster).await?.get(&record_address(&app.options)?).await };
        is_empty_source(outcome) && matches!(record.await, Ok(None))
    }

    /// The members of a set or an Application that is left out. Nothing is written for it.
    async fn search(&mut self, declaration: &Declaration) -> Result<Vec<Declaration>> {
        let members = if declaration.is_set() {
            self.generate(declaration).await
        } else if self.environment.find_cluster(&declaration.body["spec"]["destination"]).is_err() {
            Ok(Vec::new())
        } else {
            self.render_members(declaration).await
        };
        // What the task can never deploy has no member that it could have deployed.
        members.or_else(|error| if is_unsupported(&error) { Ok(Vec::new()) } else { Err(declaration.locate(error)) })
    }

    async fn render_members(&mut self, declaration: &Declaration) -> Result<Vec<Declaration>> {
        let app = App::translate(declaration.clone(), None, &self.environment).await?;
        match Push::start(&app.options, self.environment.context).await {
            Push::Paused(contents, ..) => self.declare(contents.children, Some(declaration)),
            Push::Ended(outcome) if is_empty_source(&outcome) => Ok(Vec::new()),
            Push::Ended(outcome) => outcome.failure.map_or(Ok(Vec::new()), Err),
        }
    }
}

/// An application, the outcome of its push, and the Argo CD objects in its source if that was rendered.
type EndedPush = (Arc<App>, Outcome, Option<Vec<Document>>);

fn is_empty_source(outcome: &Outcome) -> bool {
    outcome.failure.as_ref().is_some_and(|failure| failure.message.ends_with(EMPTY_SOURCE))
}
