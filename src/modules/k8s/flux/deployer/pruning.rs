//! Removes what has left the repository before the pushes, and finishes after them what had to wait for them.

use std::sync::Arc;

use itertools::Itertools;

use super::report::Report;
use super::{Checked, FluxDeployer};
use crate::modules::k8s::app::RunApps;
use crate::modules::k8s::flux::object::ObjectId;
use crate::modules::k8s::flux::prune::{OtherTasks, Removal, replaced_releases};
use crate::modules::k8s::flux::push::Attempt;
use crate::modules::k8s::flux::release;
use crate::modules::k8s::flux::tree::Tree;
use crate::value::Result;

impl FluxDeployer<'_> {
    /// Returns the removals that are not complete.
    pub(super) async fn prune<'c>(&self, checked: &'c Checked, report: &mut Report) -> Result<Vec<&'c Removal>> {
        let (environment, context) = (self.environment(), self.environment().context);
        let Checked { tree, recorded, removals } = checked;
        for id in removals.iter().map(|removal| &removal.origin.id) {
            RunApps::of(context).expect_removal(environment.cluster.server(), &id.namespace, &id.app_name());
        }
        let incomplete = self.remove(tree, removals.iter().collect(), report).await?;
        for (id, release) in replaced_releases(tree, recorded) {
            let outcome = release::uninstall(environment, release).await;
            report
                .add(None, vec![outcome], |error| error.context(format!("cannot replace the release of the {id}")))?;
        }
        Ok(incomplete)
    }

    /// A record stays until its objects are handed over, and until the records that name it as their parent are gone.
    /// Otherwise a failed or a partial run would leave objects that nothing prunes. Returns the removals that remain.
    pub(super) async fn remove<'c>(
        &self,
        tree: &Tree,
        removals: Vec<&'c Removal>,
        report: &mut Report,
    ) -> Result<Vec<&'c Removal>> {
        let (environment, context) = (self.environment(), self.environment().context);
        let mut remaining: Vec<&Removal> = Vec::new();
        for removal in removals {
            let id = &removal.origin.id;
            let has_children = remaining.iter().any(|other| other.origin.parent.as_ref() == Some(id));
            if has_children || !removal.is_selected(&self.selection) {
                remaining.push(removal);
                continue;
            } else if let Some(unread) = tree.doubt() {
                context
                    .warn(format!("the {id} is not pruned: it may have moved to the {unread}, which cannot be read"));
                continue;
            } else if let Some(doubt) = RunApps::of(context).preview_play(context).await {
                context.warn(format!(
                    "the {id} is not pruned: its objects may have moved to what cannot be read: {doubt}"
                ));
                continue;
            }
            if OtherTasks::of(context).will_push(environment.cluster.server(), id) {
                continue;
            }
            let mut outcomes = removal.carry_out(environment, tree).await?;
            for outcome in &mut outcomes {
                outcome.apps.retain(|status| !report.lists_removed(status));
            }
            let has_failed = outcomes.iter().any(|outcome| outcome.failure.is_some());
            report.add(None, outcomes, |error| error.context(format!("cannot prune the {id}")))?;
            if !has_failed && environment.has_record(id).await? {
                remaining.push(removal);
            }
        }
        Ok(remaining)
    }

    /// Syncs the Kustomizations again that have kept a namespace or a CRD, which later pushes may have emptied.
    pub(super) async fn prune_containers(&self, tree: &Arc<Tree>, ids: &[ObjectId], report: &mut Report) -> Result<()> {
        for node in tree.nodes.values().filter(|node| ids.contains(node.id())).rev().collect_vec() {
            let mut pushed = self.pusher.push(tree.clone(), node.clone(), Attempt::Last).await;
            // A check reports the state before its changes, and a run the state after them.
            let status = pushed.outcomes.iter_mut().filter_map(|outcome| outcome.apps.pop()).last();
            let status = status.filter(|_| !self.environment().context.check_mode);
            if let Some((listed, status)) = report.status_mut(node.id()).zip(status) {
                *listed = status;
            }
            report.add(Some(node.id()), pushed.outcomes, |failure| node.locate(failure))?;
        }
        Ok(())
    }
}
