//! Takes one task through its repository: renders and checks all of it, prunes what has left, and pushes the rest.

mod pruning;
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
use super::object::{KUSTOMIZATION, ObjectId};
use super::origin::{Origin, Recorded};
use super::prune::{Removal, find_removals};
use super::push::Pusher;
use super::root::{Root, is_bootstrap_name};
use super::tree::{Node, NodeState, Tree};
use crate::contract::{Outcome, RunMode};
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
        let checked = self.render().await?;
        let Checked { tree, recorded, removals } = &checked;
        report.order_by(tree);
        let mut schedule = Schedule::new(self, tree.clone())?;
        self.check_selection(tree, removals)?;
        if let Some(note) = tree.skipped_note() {
            self.environment().context.warn(note);
        }
        let incomplete = self.prune(&checked, report).await?;
        self.update_unpushed(tree, recorded, report).await?;
        schedule.run(report).await?;
        self.remove(&schedule.tree, incomplete, report).await?;
        self.prune_containers(&schedule.tree, &schedule.keeping_containers, report).await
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
            // The Flux Operator applies `src` through a Kustomization that it makes itself.
            let is_src =
                tree.nodes[0].is_made_up && id.kind == KUSTOMIZATION && is_bootstrap_name(environment.args, &id.name);
            let is_pushed = is_src || (!left.contains(id) && environment.has_record(id).await?);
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

    /// What a node says about its own removal belongs to its parent's sync, so it is recorded even if the node is not
    /// pushed. Otherwise a later run would delete what has been suspended or protected since.
    async fn update_unpushed(&self, tree: &Tree, recorded: &Recorded, report: &mut Report) -> Result<()> {
        let environment = self.environment();
        let is_declared_anew = |node: &Node| node.parent.as_ref().is_some_and(|parent| tree.nodes[parent].is_pushed());
        let unpushed =
            tree.nodes.values().filter(|node| matches!(node.state, NodeState::LeftOut | NodeState::Suspended));
        for node in unpushed {
            if node.state == NodeState::Suspended && self.selection.includes(&node.lineage) {
                report.add_suspended(node);
                if let Some(parent) = node.parent.as_ref().filter(|_| !node.object.is_suspended()) {
                    let message = format!("what the {parent} declares is suspended with it, unless `only` names it");
                    environment.context.warn(message);
                }
            }
            if !is_declared_anew(node) || node.is_provisional {
                continue;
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
