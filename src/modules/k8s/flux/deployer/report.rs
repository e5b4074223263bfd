//! Adds up the outcomes of a task's pushes, in the repository's order whichever ends first.

use indexmap::IndexMap;

use crate::contract::{
    Action, AppKind, AppStatus, ChangeSummary, Effect, Health, Outcome, SideEffects, Subject, SyncState, TargetAccess,
};
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::modules::k8s::flux::object::{HELM_RELEASE, ObjectId};
use crate::modules::k8s::flux::tree::{Node, Tree};
use crate::value::{Error, ErrorKind, Result};

pub(super) struct Report {
    server: String,
    check_mode: bool,
    /// What belongs to no node of the tree comes first.
    parts: IndexMap<Option<ObjectId>, Outcome>,
}

impl Report {
    pub(super) fn new(environment: &FluxEnvironment<'_>) -> Self {
        let (server, check_mode) = (environment.cluster.server().into(), environment.context.check_mode);
        Self { server, check_mode, parts: IndexMap::from([(None, Outcome::default())]) }
    }

    pub(super) fn order_by(&mut self, tree: &Tree) {
        for id in tree.nodes.keys() {
            self.parts.entry(Some(id.clone())).or_default();
        }
    }

    fn part(&mut self, id: Option<&ObjectId>) -> &mut Outcome {
        self.parts.entry(id.cloned()).or_default()
    }

    /// Check mode continues after a failure, so that it reports on every node.
    pub(super) fn add(
        &mut self,
        id: Option<&ObjectId>,
        outcomes: Vec<Outcome>,
        locate: impl Fn(Error) -> Error,
    ) -> Result<()> {
        let (check_mode, mut ended) = (self.check_mode, Ok(()));
        for mut outcome in outcomes {
            outcome.failure = outcome.failure.map(&locate);
            if let Some(failure) = outcome.failure.clone().filter(|it| !check_mode || it.kind == ErrorKind::Interrupted)
            {
                ended = Err(failure);
            }
            self.part(id).absorb(outcome);
        }
        ended
    }

    /// The status of a node that has none from a push.
    pub(super) fn bare_status(&self, node: &Node) -> AppStatus {
        let ObjectId { kind, namespace, name } = node.id().clone();
        let mut status = AppStatus { name, namespace, cluster: self.server.clone(), ..AppStatus::default() };
        status.details.kind = if kind == HELM_RELEASE { AppKind::HelmRelease } else { AppKind::App };
        status
    }

    /// Whether an earlier step of a removal has given the status already.
    pub(super) fn lists_removed(&self, status: &AppStatus) -> bool {
        let is_same = |other: &AppStatus| {
            (&other.namespace, &other.name, other.details.kind)
                == (&status.namespace, &status.name, status.details.kind)
        };
        self.parts[0].apps.iter().any(is_same)
    }

    pub(super) fn status_mut(&mut self, id: &ObjectId) -> Option<&mut AppStatus> {
        self.part(Some(id)).apps.last_mut()
    }

    /// Flux does not compare what is suspended, so it is not out of sync.
    pub(super) fn add_suspended(&mut self, node: &Node) {
        let mut status = AppStatus { in_sync: true, health: Health::Suspended, ..self.bare_status(node) };
        status.details.sync = SyncState::InSync;
        status.details.unchecked.push("its objects, as it is suspended".into());
        self.part(Some(node.id())).apps.push(status);
    }

    /// Lists a node whose changes only the run can tell, because it `lacks` something that the run brings about.
    pub(super) fn add_unknown(&mut self, node: &Node, lacks: &str) {
        let mut status = AppStatus { problems: vec![lacks.into()], ..self.bare_status(node) };
        status.details.sync = SyncState::Unknown;
        let subject = Subject { target: self.server.clone(), name: node.id().to_string() };
        let part = self.part(Some(node.id()));
        part.changes
            .push(ChangeSummary { can_be_undone: true, ..ChangeSummary::new(subject, Action::Run, Effect::Opaque) });
        part.apps.push(status);
        (part.has_unknown_effects, part.side_effects) = (true, SideEffects::Target);
    }

    pub(super) fn finish(self, failure: Option<Error>) -> Outcome {
        let mut all = Outcome { access: TargetAccess::Write, failure, ..Outcome::default() };
        for part in self.parts.into_values() {
            all.absorb(part);
        }
        all
    }
}
