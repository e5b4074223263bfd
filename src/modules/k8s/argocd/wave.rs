//! Decides when each application of a wave is pushed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, future, stream};
use itertools::Itertools;

use super::application::App;
use super::footprint::Footprint;
use super::push::Push;
use crate::cluster::ObjectAddress;
use crate::contract::{Context, Outcome};
use crate::modules::k8s::gitops::namespace::create_namespace;

/// The rendered applications of one wave, in an order in which they could be pushed one after another.
pub(super) struct Wave {
    members: Vec<Member>,
    /// The applications whose destination is missing, and is needed by others too.
    namespace_creators: Vec<Arc<App>>,
}

struct Member {
    app: Arc<App>,
    footprint: Footprint,
    /// It is `None` once the push has been handed out.
    push: Option<Push>,
    /// The positions of the members that it waits for.
    predecessors: Vec<usize>,
    is_finished: bool,
    /// Whether it may have brought APIs that the others' charts did not see when they were rendered.
    has_extended_api: bool,
}

impl Wave {
    pub(super) async fn render(apps: &[Arc<App>], concurrency: usize, context: &Context) -> Self {
        let render = |app: Arc<App>| async move {
            let push = Push::start(&app.options, context).await;
            let footprint = Footprint::of(&app, push.contents().filter(|_| apps.len() > 1)).await;
            let push = Some(push);
            Member { app, footprint, push, predecessors: Vec::new(), is_finished: false, has_extended_api: false }
        };
        let renders = apps.iter().map(|app| render(app.clone()).boxed()).collect_vec();
        // The renders end in any order, so that a slow one does not hold up those after it.
        let numbered =
            renders.into_iter().enumerate().map(|(at, render)| render.map(move |member| (at, member)).boxed());
        let members: BTreeMap<_, _> =
            stream::iter(numbered.collect_vec()).buffer_unordered(concurrency).collect().await;
        let mut wave = Self { members: members.into_values().collect(), namespace_creators: Vec::new() };
        wave.share_namespaces().await;
        wave.order();
        wave
    }

    /// Decides who makes each missing namespace that several members need.
    async fn share_namespaces(&mut self) {
        let mut users = BTreeMap::<_, Vec<usize>>::new();
        for (position, Member { footprint, .. }) in self.members.iter().enumerate() {
            for name in footprint.used_namespaces.union(&footprint.declared_namespaces) {
                users.entry((footprint.server.clone(), name.clone())).or_default().push(position);
            }
        }
        let mut lookups = Vec::new();
        for ((_, name), users) in users.into_iter().filter(|(_, users)| users.len() > 1) {
            let footprint = |position: &usize| &self.members[*position].footprint;
            let declarer = users.iter().copied().find(|user| footprint(user).declared_namespaces.contains(&name));
            let creator = users.iter().copied().find(|user| footprint(user).created_namespace.as_ref() == Some(&name));
            let Some(provider) = declarer.or(creator) else { continue };
            let Some(contents) = self.members[provider].push.as_ref().and_then(Push::contents) else { continue };
            let cluster = contents.cluster.clone();
            lookups.push(async move {
                let is_missing = matches!(cluster.get(&ObjectAddress::of_namespace(&name)).await, Ok(None));
                is_missing.then_some((name, users, provider, declarer.is_some()))
            });
        }
        for (name, users, provider, is_declared) in future::join_all(lookups).await.into_iter().flatten() {
            if !is_declared {
                self.namespace_creators.push(self.members[provider].app.clone());
                continue;
            }
            for user in users {
                let footprint = &mut self.members[user].footprint;
                if !footprint.declared_namespaces.contains(&name) {
                    footprint.awaited_namespaces.insert(name.clone());
                }
            }
        }
    }

    /// Keeps the declared order, except that a member comes after those that it needs. A cycle is broken anywhere.
    fn order(&mut self) {
        fn visit(position: usize, members: &[Member], seen: &mut HashSet<usize>, order: &mut Vec<usize>) {
            if seen.insert(position) {
                for needed in members.iter().positions(|other| members[position].footprint.needs(&other.footprint)) {
                    visit(needed, members, seen, order);
                }
                order.push(position);
            }
        }
        let (mut seen, mut order) = (HashSet::new(), Vec::new());
        for position in 0..self.members.len() {
            visit(position, &self.members, &mut seen, &mut order);
        }
        let mut unordered = self.members.drain(..).map(Some).collect_vec();
        for mut member in order.into_iter().filter_map(|position| unordered[position].take()) {
            member.predecessors =
                self.members.iter().positions(|earlier| member.footprint.waits_for(&earlier.footprint)).collect();
            self.members.push(member);
        }
    }

    /// Creates the shared namespaces, so that their applications neither race for them nor wait for each other.
    pub(super) async fn create_namespaces(&mut self, context: &Context) -> Vec<Outcome> {
        let creations = self.namespace_creators.iter().map(|app| {
            let locate = |error| Outcome::from(app.declaration.locate(error));
            create_namespace(&app.options, context).map(move |created| created.unwrap_or_else(locate)).boxed()
        });
        future::join_all(creations.collect_vec()).await
    }

    /// The first member that waits for no other, with its position. Its push is missing if it must be rendered again.
    pub(super) fn next(&mut self) -> Option<(usize, Arc<App>, Option<Push>)> {
        let is_ready = |member: &Member| {
            member.push.is_some() && member.predecessors.iter().all(|earlier| self.members[*earlier].is_finished)
        };
        let position = self.members.iter().position(is_ready)?;
        let is_stale =
            self.members[position].predecessors.iter().any(|earlier| self.members[*earlier].has_extended_api);
        let member = &mut self.members[position];
        Some((position, member.app.clone(), member.push.take().filter(|_| !is_stale)))
    }

    /// Records the end of a member's push, with that of its children.
    pub(super) fn finish(&mut self, position: usize, has_changed: bool) {
        let member = &mut self.members[position];
        member.is_finished = true;
        member.has_extended_api = has_changed && (member.footprint.extends_api || member.footprint.is_parent);
    }
}
