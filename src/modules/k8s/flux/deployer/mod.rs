//! Takes one task through its repository: renders and checks all of it, prunes what has left, and pushes the rest.

mod report;
mod schedule;

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;

use self::report::Report;
use self::schedule::Schedule;
use super::controllers::require_no_controller;
use super::dependencies::{awaited_nodes, check_ready_expressions, order};
use super::environment::FluxEnvironment;
use super::object::ObjectId;
use super::origin::{Origin, Recorded};
use super::prune::{OtherTasks, Removal, find_removals, replaced_releases};
use super::push::Pusher;
use super::release;
use super::root::Root;
use super::tree::{Node, NodeState, Tree};
use crate::contract::{Outcome, RunMode};
use crate::modules::k8s::app::{RunApps, record_address};
use crate::modules::k8s::gitops::owner::task_owner;
use crate::modules::k8s::gitops::selection::Selection;
use crate::value::{Error, Result};

pub(super) struct FluxDeployer<'a> {
    pusher: Pusher<'a>,
    root: &'a Root,
    selection: Selection,
}

/// A tree that has passed the checks, with what the cluster has recorded of it.
struct Checked {
    tree: Arc<Tree>,
    recorded: Recorded,
    removals: Vec<Removal>,
}

impl<'a> FluxDeployer<'a> {
    pub(super) fn new(environment: FluxEnvironment<'a>, root: &'a Root) -> Result<Self> {
        let (selection, owner) =
            (Selection::from_args(environment.args)?, task_owner(environment.args, environment.context)?);
        Ok(Self { pusher: Pusher { environment, owner, namespaces: Default::default() }, root, selection })
    }

    fn environment(&self) -> &FluxEnvironment<'a> {
        &self.pusher.environment
    }

    pub(super) async fn run(self) -> Outcome {
        let mut report = Report::new(self.environment());
        let ended = self.prune_and_push(&mut report).await;
        report.finish(ended.err())
    }

    async fn prune_and_push(&self, report: &mut Report) -> Result<()> {
        let Checked { tree, recorded, removals } = self.render().await?;
        report.order_by(&tree);
        let mut schedule = Schedule::new(self, tree.clone())?;
        self.check_selection(&tree, &removals)?;
        if let Some(note) = tree.skipped_note() {
            self.environment().context.warn(note);
        }
        self.prune(&tree, &recorded, &removals, report).await?;
        self.update_unpushed(&tree, &recorded, report).await?;
        schedule.run(report).await
    }

    /// Renders the tree. Unless this is check mode, which reports on each node, it fails if any cannot be pushed.
    async fn render(&self) -> Result<Checked> {
        let environment = self.environment();
        let mut tree = Tree::render(environment, self.root, &self.selection).await?;
        let recorded = Origin::list(environment, &self.pusher.owner, &tree).await?;
        let removals = find_removals(&tree, &recorded);
        let left: HashSet<_> = removals.iter().map(|removal| &removal.origin.id).collect();
        for index in 0..tree.nodes.len() {
            let node = &tree.nodes[index];
            let is_checked = node.is_pushed() && !node.is_provisional && (node.problem.is_none() || node.is_waiting());
            if is_checked && let Err(problem) = self.check_dependencies(&tree, node, &left).await {
                Arc::make_mut(&mut tree.nodes[index]).problem = Some(problem);
            }
        }
        if !environment.context.check_mode {
            let mut certain =
                tree.nodes.values().filter(|node| node.is_pushed() && !node.is_provisional && !node.is_waiting());
            if let Some(failure) = certain.find_map(|node| Some(node.locate(node.problem.clone()?))) {
                return Err(failure);
            }
            order(&tree)?;
            let removed = removals.iter().filter(|it| it.deletes && it.is_selected(&self.selection));
            require_no_controller(environment, &tree, &removed.map(|it| &it.origin.id).collect_vec()).await?;
        }
        tree.announce(environment, false);
        Ok(Checked { tree: Arc::new(tree), recorded, removals })
    }

    /// What the node waits for must be in the tree, in `skip`, or pushed by another task.
    async fn check_dependencies(&self, tree: &Tree, node: &Node, left: &HashSet<&ObjectId>) -> Result<()> {
        let environment = self.environment();
        for id in awaited_nodes(node)?.iter().filter(|id| !tree.nodes.contains_key(*id)) {
            let record = record_address(&environment.app_options(id, json!({"state": "absent"}))?)?;
            let cluster = environment.tolerant_reader().await?;
            let is_pushed = !left.contains(id) && (cluster.get(&record).await?.is_some() || cluster.is_denied(&record));
            if is_pushed || self.selection.skips(&id.name) {
                continue;
            }
            let error = Error::new(format!("it depends on the {id}, which is not in the repository"));
            let others = tree.nodes.keys().filter(|other| other.kind == id.kind);
            let error = match others.clone().find(|other| other.name == id.name) {
                Some(namesake) => error.hint(format!("there is one of that name in `{}`", namesake.namespace)),
                None => error.suggest(&id.name, others.map(|other| &other.name)),
            };
            return Err(tree.doubt().into_iter().fold(error, |error, unread| {
                error.hint(format!("the {unread} cannot be read; if it declares that, put `{}` in `skip`", id.name))
            }));
        }
        check_ready_expressions(tree, node)
    }

    fn check_selection(&self, tree: &Tree, removals: &[Removal]) -> Result<()> {
        let (environment, mut selection) = (self.environment(), self.selection.clone());
        let awaited = tree.nodes.values().flat_map(|node| awaited_nodes(node).unwrap_or_default()).map(|id| id.name);
        let lineages = tree.nodes.values().map(|node| &node.lineage).chain(removals.iter().map(|it| &it.lineage));
        lineages.flatten().for_each(|name| selection.note(name));
        let unread = tree.doubt().and_then(|id| Some(tree.nodes[id].locate(tree.nodes[id].problem.clone()?)));
        selection.require_matches("Kustomization and no HelmRelease").map_err(|error| {
            unread.iter().fold(error, |error, unread| error.hint(&unread.message)).at(environment.args.location("only"))
        })?;
        awaited.for_each(|name| selection.note(&name));
        for name in selection.unmatched_skips() {
            environment.context.warn(format!("`{name}` in `skip` matches no Kustomization and no HelmRelease"));
        }
        Ok(())
    }

    async fn prune(&self, tree: &Tree, recorded: &Recorded, removals: &[Removal], report: &mut Report) -> Result<()> {
        let (environment, context) = (self.environment(), self.environment().context);
        for Removal { origin: Origin { id, .. }, .. } in removals {
            RunApps::of(context).expect_removal(environment.cluster.server(), &id.namespace, &id.app_name());
        }
        for removal in removals.iter().filter(|removal| removal.is_selected(&self.selection)) {
            let id = &removal.origin.id;
            if let Some(unread) = tree.doubt() {
                context
                    .warn(format!("the {id} is not pruned: it may have moved to the {unread}, which cannot be read"));
                continue;
            }
            if let Some(doubt) = RunApps::of(context).preview_play(context).await {
                context.warn(format!(
                    "the {id} is not pruned: its objects may have moved to what cannot be read: {doubt}"
                ));
                continue;
            }
            if !OtherTasks::of(context).will_push(environment.cluster.server(), id) {
                let outcomes = removal.carry_out(environment, tree).await?;
                report.add(None, outcomes, |error| error.context(format!("cannot prune the {id}")))?;
            }
        }
        for (id, release) in replaced_releases(tree, recorded) {
            let outcome = release::uninstall(environment, release).await;
            report
                .add(None, vec![outcome], |error| error.context(format!("cannot replace the release of the {id}")))?;
        }
        Ok(())
    }

    /// What a node says about its own removal belongs to its parent's sync, so it is recorded even if the node is not
    /// pushed. Otherwise a later run would delete what has been suspended or protected since.
    async fn update_unpushed(&self, tree: &Tree, recorded: &Recorded, report: &mut Report) -> Result<()> {
        let environment = self.environment();
        let is_declared_anew = |node: &Node| node.parent.as_ref().is_some_and(|parent| tree.nodes[parent].is_pushed());
        let unpushed =
            tree.nodes.values().filter(|node| matches!(node.state, NodeState::LeftOut | NodeState::Suspended));
        for node in unpushed.filter(|node| is_declared_anew(node) && !node.is_provisional) {
            if node.state == NodeState::Suspended {
                report.add_suspended(node);
            }
            let (Some(stored), Ok(origin)) = (recorded.get(node.id()), Origin::of(tree, node)) else { continue };
            // The release that is installed stays the one to uninstall.
            let origin = origin.with_release_of(stored);
            if origin != *stored && environment.context.run.mode != RunMode::Status {
                let options = environment.app_options(node.id(), json!({"state": "absent"}))?;
                let outcome = origin.stored_form(&self.pusher.owner).store(&options, environment.context).await?;
                report.add(None, vec![outcome], |error| node.locate(error))?;
            }
        }
        Ok(())
    }
}
