//! A saved plan while it is applied: which writes it allows, and which of its changes the run has left out.

use std::collections::{BTreeMap, HashMap, HashSet};

use parking_lot::Mutex;

use super::{Bindings, BoundTask, Certainty, Digest, DigestKey};

/// What `apply --plan` may change. Its methods take plain digests, and compare them in their saved form.
pub struct Approval {
    pub key: DigestKey,
    pub bindings: Bindings,
    changes: HashSet<Digest>,
    /// The positions in `bindings.tasks` of the tasks that are bound by their inputs, by host and definition.
    open_tasks: HashMap<(String, Digest), Vec<usize>>,
    progress: Mutex<RunProgress>,
}

#[derive(Default)]
struct RunProgress {
    made_changes: HashSet<Digest>,
    run_tasks: HashSet<(String, Digest)>,
}

impl Approval {
    pub(crate) fn new(key: DigestKey, bindings: Bindings) -> Self {
        let changes = bindings.tasks.iter().flat_map(|task| &task.changes).map(|change| change.digest).collect();
        let mut open_tasks = HashMap::<_, Vec<_>>::new();
        for (index, task) in bindings.tasks.iter().enumerate().filter(|(_, task)| task.certainty != Certainty::Exact) {
            open_tasks.entry((task.host.clone(), task.definition)).or_default().push(index);
        }
        Self { key, bindings, changes, open_tasks, progress: Mutex::default() }
    }

    pub(super) fn allows_change(&self, digest: Digest) -> bool {
        let digest = self.key.apply(digest);
        self.progress.lock().made_changes.insert(digest);
        self.changes.contains(&digest)
    }

    pub(super) fn allows_lookup_command(&self, digest: Digest) -> bool {
        self.bindings.lookup_commands.contains(&self.key.apply(digest))
    }

    /// The plan's entries for a task that it binds by its inputs. A loop has one for each item.
    pub(super) fn open_entries(&self, host: &str, definition: Digest) -> Vec<&BoundTask> {
        let indexes = self.open_tasks.get(&(host.to_owned(), self.key.apply(definition)));
        indexes.into_iter().flatten().map(|index| &self.bindings.tasks[*index]).collect()
    }

    /// Whether one of `entries` has only inputs that are among the `current` ones, which are in their saved form.
    pub(super) fn matches_any(entries: &[&BoundTask], current: &BTreeMap<Digest, Digest>) -> bool {
        entries.iter().any(|entry| entry.inputs.iter().all(|(name, value)| current.get(name) == Some(value)))
    }

    pub(super) fn record_run(&self, host: &str, definition: Digest) {
        let task = (host.to_owned(), definition);
        self.progress.lock().run_tasks.insert(task);
    }

    /// The tasks with certain changes that the run never ran. A task that ran and found its work done is not among them.
    pub(crate) fn skipped_tasks(&self) -> Vec<&BoundTask> {
        let progress = self.progress.lock();
        let is_unmade = |task: &&BoundTask| {
            let mut required = task.changes.iter().filter(|change| !change.is_optional);
            task.certainty == Certainty::Exact && required.any(|change| !progress.made_changes.contains(&change.digest))
        };
        let unmade: Vec<_> = self.bindings.tasks.iter().filter(is_unmade).collect();
        let has_run = |task: &BoundTask| {
            let mut of_host = progress.run_tasks.iter().filter(|(host, _)| *host == task.host);
            of_host.any(|(_, definition)| self.key.apply(*definition) == task.definition)
        };
        unmade.into_iter().filter(|task| !has_run(task)).collect()
    }
}
