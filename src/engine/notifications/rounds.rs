//! Groups the notifications of the undone changes into flushes of handlers.

use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use crate::contract::{Notification, RecordedHost, RecordedInclude, StoredMap};
use crate::engine::TaskOrigin;

/// Notifications whose handlers run together, each once for a host.
///
/// A batch has one round, unless it has flushed its handlers with different variables, as when it includes one role for
/// each of two services.
#[derive(Default)]
pub(super) struct Round<'a> {
    pub notifications: Vec<&'a Notification>,
    /// The topics of each notifying host, in the order of the batch.
    pub topics: IndexMap<&'a str, IndexSet<&'a str>>,
    pub hosts: HashMap<&'a str, Vec<&'a RecordedHost>>,
    pub includes: Vec<&'a RecordedInclude>,
}

/// The rounds, in the order of the run.
pub(super) fn group<'a>(notified: &[(&'a TaskOrigin, &'a Notification)]) -> Vec<Round<'a>> {
    let mut batches = BTreeMap::<usize, Vec<Round>>::new();
    for (origin, notification) in notified.iter().sorted_by_key(|(_, notification)| notification.host_order) {
        let rounds = batches.entry(notification.batch).or_default();
        // A host never goes back to an earlier round, so that its handlers keep the order that they had in the run.
        let earliest = rounds.iter().rposition(|round| round.topics.contains_key(origin.host.as_str())).unwrap_or(0);
        let index =
            (earliest..rounds.len()).find(|index| rounds[*index].agrees_with(notification)).unwrap_or_else(|| {
                rounds.push(Round::default());
                rounds.len() - 1
            });
        rounds[index].add(&origin.host, notification);
    }
    batches.into_values().flatten().collect()
}

impl<'a> Round<'a> {
    fn add(&mut self, host: &'a str, notification: &'a Notification) {
        self.notifications.push(notification);
        self.topics.entry(host).or_default().extend(notification.topics.iter().map(String::as_str));
        for (name, recorded) in &notification.hosts {
            let known = self.hosts.entry(name).or_default();
            known.extend(Some(recorded).filter(|recorded| !known.contains(recorded)));
        }
        for include in &notification.includes {
            if self.includes.iter().all(|known| known.calls != include.calls) {
                self.includes.insert(self.includes.partition_point(|known| known.order <= include.order), include);
            }
        }
    }

    fn agrees_with(&self, notification: &Notification) -> bool {
        let includes_differ = |(one, other): (&&RecordedInclude, &RecordedInclude)| {
            one.calls != other.calls
                && one.roles.iter().any(|role| other.roles.contains(role))
                && notification.includes.iter().all(|own| own.calls != one.calls)
        };
        let host_differs = |(name, recorded): (&String, &RecordedHost)| {
            self.hosts.get(name.as_str()).into_iter().flatten().any(|known| {
                differ(&known.stored_vars, &recorded.stored_vars)
                    || differ(&known.included_vars, &recorded.included_vars)
            })
        };
        !self.includes.iter().cartesian_product(&notification.includes).any(includes_differ)
            && !notification.hosts.iter().any(host_differs)
    }
}

fn differ(StoredMap(one): &StoredMap, StoredMap(other): &StoredMap) -> bool {
    one.iter().any(|(name, value)| other.get(name).is_some_and(|other| other != value))
}
