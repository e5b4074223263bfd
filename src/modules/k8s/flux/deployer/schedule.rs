//! Runs the steps in their order, independent ones concurrently, and tries a push again that lacks a prerequisite.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::json;

use super::FluxDeployer;
use super::report::Report;
use crate::contract::{Action, AppStatus, ChangeDescription, DescribedWrite, Outcome};
use crate::modules::k8s::app::SyncedApp;
use crate::modules::k8s::flux::dependencies::{Step, Steps, order};
use crate::modules::k8s::flux::object::{KUSTOMIZATION, ObjectId, parse_duration};
use crate::modules::k8s::flux::prerequisite::{Prerequisite, may_cause_more};
use crate::modules::k8s::flux::push::{Attempt, Pushed};
use crate::modules::k8s::flux::tree::{Node, Tree};
use crate::modules::k8s::gitops::concurrency;
use crate::modules::k8s::options::wait_deadline;
use crate::value::{Error, Result};

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

enum Event {
    Pushed(Arc<Node>, Attempt, Box<Pushed>),
    Waited(Arc<Node>, Box<AppStatus>, Result<()>),
    Rendered(Result<Arc<Tree>>),
}

/// A push that has failed for lack of something, and waits for its next try.
struct Postponed {
    lacks: Prerequisite,
    /// Its outcome, in case there is no next try.
    outcome: Outcome,
    /// What `Schedule::progress` was when it started.
    progress: usize,
}

pub(super) struct Schedule<'a> {
    deployer: &'a FluxDeployer<'a>,
    concurrency: usize,
    pub tree: Arc<Tree>,
    steps: Steps,
    /// Each step that has started, with what `progress` was then.
    started: HashMap<Step, usize>,
    done: HashSet<Step>,
    writing: FuturesUnordered<BoxFuture<'a, Event>>,
    /// What only reads takes no share of `concurrency`, and is dropped after a failure.
    reading: FuturesUnordered<BoxFuture<'a, Event>>,
    is_rendering: bool,
    postponed: IndexMap<ObjectId, Postponed>,
    presuming: HashSet<ObjectId>,
    synced: HashMap<ObjectId, SyncedApp>,
    /// The Kustomizations that have kept a namespace or a CRD which has left them.
    pub keeping_containers: Vec<ObjectId>,
    /// How many pushes have changed something.
    progress: usize,
    last_event: Instant,
    /// Whether something has been changed that may bring about more.
    expects_more: bool,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(deployer: &'a FluxDeployer<'a>, tree: Arc<Tree>) -> Result<Self> {
        Ok(Self {
            deployer,
            concurrency: concurrency(deployer.environment().args)?,
            steps: order(&tree)?,
            tree,
            started: HashMap::new(),
            done: HashSet::new(),
            writing: FuturesUnordered::new(),
            reading: FuturesUnordered::new(),
            is_rendering: false,
            postponed: IndexMap::new(),
            presuming: HashSet::new(),
            synced: HashMap::new(),
            keeping_containers: Vec::new(),
            progress: 0,
            last_event: Instant::now(),
            expects_more: deployer.environment().cluster.has_simulated_changes(),
        })
    }

    fn check_mode(&self) -> bool {
        self.deployer.environment().context.check_mode
    }

    /// After a failure no further push starts, and those under way are finished.
    pub(super) async fn run(&mut self, report: &mut Report) -> Result<()> {
        let ended = self.run_steps(report).await;
        self.reading.clear();
        while let Some(event) = self.writing.next().await {
            drop(self.handle(event, report));
        }
        ended
    }

    async fn run_steps(&mut self, report: &mut Report) -> Result<()> {
        let shutdown = self.deployer.environment().context.run.gate.shutdown();
        loop {
            self.start_due_steps(report);
            if self.writing.is_empty() && self.reading.is_empty() {
                if self.postponed.is_empty() {
                    return Ok(());
                } else if !self.resolve_standstill(report)? {
                    continue;
                }
            }
            // A push that is under way may be waiting for one that is postponed.
            let retries = !self.check_mode() && !self.postponed.is_empty();
            let pause = shutdown.cancellable(tokio::time::sleep(RETRY_INTERVAL).map(Ok).boxed());
            tokio::select! {
                Some(event) = self.writing.next() => self.handle(event, report)?,
                Some(event) = self.reading.next() => self.handle(event, report)?,
                paused = pause, if retries => {
                    paused?;
                    self.retry(|_| true);
                }
            }
        }
    }

    fn start_due_steps(&mut self, report: &mut Report) {
        loop {
            let is_due = |(step, earlier): &(&Step, &Vec<Step>)| {
                let has_room = matches!(step, Step::Ready(_)) || self.writing.len() < self.concurrency;
                has_room && !self.started.contains_key(step) && earlier.iter().all(|it| self.done.contains(it))
            };
            let Some((step, _)) = self.steps.iter().find(is_due) else { return };
            self.start(step.clone(), report);
        }
    }

    fn start(&mut self, step: Step, report: &mut Report) {
        let (pusher, tree) = (&self.deployer.pusher, self.tree.clone());
        let node = tree.nodes[step.id()].clone();
        let waits = !self.check_mode() && pusher.environment.args.flag("wait") && node.id().kind == KUSTOMIZATION;
        self.started.insert(step.clone(), self.progress);
        match &step {
            Step::Push(_) if node.is_pushed() && node.is_provisional => {
                self.list_as_unknown(&node, "the Kustomization that declares it lacks its variables", report);
            }
            Step::Push(id) if node.is_pushed() => {
                let attempt = if self.presuming.contains(id) { Attempt::Presuming } else { Attempt::Strict };
                let push = pusher.push(tree, node.clone(), attempt);
                self.writing.push(push.map(move |pushed| Event::Pushed(node, attempt, Box::new(pushed))).boxed());
            }
            Step::Ready(id) if node.is_pushed() && waits => {
                let (app, mut status) = (self.synced.remove(id), report.status_mut(id).cloned().unwrap_or_default());
                let wait = async move {
                    let waited = pusher.wait_until_ready(&tree, &node, app, &mut status).await;
                    Event::Waited(node, Box::new(status), waited)
                };
                self.reading.push(wait.boxed());
            }
            _ => drop(self.done.insert(step)),
        }
    }

    fn handle(&mut self, event: Event, report: &mut Report) -> Result<()> {
        match event {
            Event::Pushed(node, attempt, pushed) => self.handle_push(&node, attempt, *pushed, report),
            Event::Waited(node, status, waited) => {
                if let Some(listed) = report.status_mut(node.id()) {
                    *listed = *status;
                    listed.problems.extend(waited.as_ref().err().map(|failure| failure.message.clone()));
                }
                self.complete(Step::Ready(node.id().clone()));
                waited.map_err(|failure| node.locate(failure))
            }
            Event::Rendered(tree) => {
                (self.tree, self.is_rendering) = (tree?, false);
                self.steps = order(&self.tree)?;
                report.order_by(&self.tree);
                let is_unbuilt = |id: &ObjectId| id.kind == KUSTOMIZATION;
                self.restart(|id, postponed| postponed.lacks == Prerequisite::Object && is_unbuilt(id));
                Ok(())
            }
        }
    }

    fn handle_push(&mut self, node: &Node, attempt: Attempt, pushed: Pushed, report: &mut Report) -> Result<()> {
        let (id, Pushed { mut outcomes, app }) = (node.id(), pushed);
        let progress = self.started[&Step::Push(id.clone())];
        if outcomes.iter().flat_map(|outcome| &outcome.changes).any(|change| !change.is_bookkeeping) {
            self.progress += 1;
            self.expects_more |= may_cause_more(node);
        }
        let lacks = outcomes.last().and_then(|outcome| Prerequisite::of(outcome.failure.as_ref()?));
        if let Some((lacks, mut outcome)) = lacks.and_then(|lacks| Some((lacks, outcomes.pop()?))) {
            outcomes.push(Outcome { changes: std::mem::take(&mut outcome.changes), ..Outcome::default() });
            self.postponed.insert(id.clone(), Postponed { lacks, outcome, progress });
            return report.add(Some(id), outcomes, |failure| failure);
        }
        if let Some(binding) =
            self.deployer.environment().context.binding.as_ref().filter(|_| attempt == Attempt::Presuming)
        {
            binding.bind_by_inputs();
        }
        self.keeping_containers.extend(app.as_ref().is_some_and(SyncedApp::keeps_containers).then(|| id.clone()));
        self.synced.extend(app.map(|app| (id.clone(), app)));
        self.conclude(node, outcomes, report)
    }

    fn conclude(&mut self, node: &Node, mut outcomes: Vec<Outcome>, report: &mut Report) -> Result<()> {
        if let Some(Outcome { failure: Some(failure), apps, .. }) = outcomes.last_mut().filter(|it| it.apps.is_empty())
        {
            apps.push(AppStatus { problems: vec![failure.message.clone()], ..report.bare_status(node) });
        }
        self.complete(Step::Push(node.id().clone()));
        report.add(Some(node.id()), outcomes, |failure| node.locate(failure))
    }

    fn complete(&mut self, step: Step) {
        self.done.insert(step);
        self.last_event = Instant::now();
    }

    /// Has the chosen pushes tried again. A Kustomization that lacks an object must be built again first.
    fn retry(&mut self, is_chosen: impl Fn(&Postponed) -> bool) {
        let needs_build = |id: &ObjectId, it: &Postponed| id.kind == KUSTOMIZATION && it.lacks == Prerequisite::Object;
        if !self.is_rendering && self.postponed.iter().any(|(id, it)| needs_build(id, it) && is_chosen(it)) {
            self.is_rendering = true;
            let render = self.deployer.render().map(|checked| Event::Rendered(checked.map(|checked| checked.tree)));
            self.reading.push(render.boxed());
        }
        self.restart(|id, it| !needs_build(id, it) && is_chosen(it));
    }

    fn restart(&mut self, is_chosen: impl Fn(&ObjectId, &Postponed) -> bool) {
        for (id, _) in self.postponed.extract_if(.., |id, postponed| is_chosen(id, postponed)) {
            self.started.remove(&Step::Push(id));
        }
    }

    /// Decides what becomes of the postponed pushes when nothing else can run. Returns whether to wait for them.
    fn resolve_standstill(&mut self, report: &mut Report) -> Result<bool> {
        let progress = self.progress;
        if self.postponed.values().any(|postponed| postponed.progress < progress) {
            self.retry(|postponed| postponed.progress < progress);
            return Ok(false);
        }
        // The first in the repository's order is taken, and one that lacks only what another may bring comes last.
        let rank = |(id, it): &(&ObjectId, &Postponed)| (!it.lacks.may_come_late(), self.tree.nodes.get_index_of(*id));
        let Some((id, lacks)) = self.postponed.iter().min_by_key(rank).map(|(id, it)| (id.clone(), it.lacks)) else {
            return Ok(false);
        };
        let (environment, node) = (self.deployer.environment(), self.tree.nodes.get(&id).cloned());
        let may_come = self.expects_more && lacks.may_come_late();
        let timeout = node.as_ref().and_then(|node| parse_duration(&node.object.spec()["timeout"], "").ok()?);
        let timeout = timeout.unwrap_or(wait_deadline(environment.args).timeout);
        if !self.check_mode() && may_come && self.last_event.elapsed() < timeout {
            environment.context.report_activity(|| format!("waiting for what the {id} lacks"));
            return Ok(true);
        }
        let Some((node, Postponed { mut outcome, .. })) = node.zip(self.postponed.shift_remove(&id)) else {
            return Ok(false);
        };
        let message = outcome.failure.as_ref().map(|failure| failure.message.clone()).unwrap_or_default();
        let may_be_granted = lacks == Prerequisite::Permission && self.expects_permissions();
        if !self.check_mode() || !(may_come || may_be_granted) {
            let waited = |failure: Error| failure.hint(format!("it has been tried for {} s", timeout.as_secs()));
            outcome.failure = outcome.failure.map(|failure| if may_come { waited(failure) } else { failure });
            self.conclude(&node, vec![outcome], report)?;
        } else if matches!(lacks, Prerequisite::Kind | Prerequisite::Permission) && self.presuming.insert(id.clone()) {
            environment.context.warn(format!("the {id} counts on an earlier push: {message}"));
            self.started.remove(&Step::Push(id));
        } else {
            environment.context.warn(format!("only the run can tell what the {id} changes: {message}"));
            self.list_as_unknown(&node, &message, report);
        }
        Ok(false)
    }

    /// Whether check mode has simulated a change to who may do what.
    fn expects_permissions(&self) -> bool {
        self.expects_more || self.deployer.environment().cluster.has_simulated_changes_of("rbac.authorization.k8s.io")
    }

    /// A saved plan binds such a node by what it declares, and the task by its inputs.
    fn list_as_unknown(&mut self, node: &Node, lacks: &str, report: &mut Report) {
        let context = self.deployer.environment().context;
        let declared = json!([node.object.body, node.documents().iter().map(|it| &it.body).collect_vec()]);
        let write = DescribedWrite {
            description: ChangeDescription { write: declared, ..ChangeDescription::default() },
            identity: self.deployer.environment().cluster.server().into(),
            subject: node.id().to_string(),
            action: Action::Run,
        };
        // Only a real run can be refused, and it lists nothing as unknown.
        drop(context.run.gate.announce(context, || Ok(write)));
        context.binding.iter().for_each(|binding| binding.bind_by_inputs());
        report.add_unknown(node, lacks);
        self.expects_more = true;
        self.complete(Step::Push(node.id().clone()));
    }
}
