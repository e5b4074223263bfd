//! The gate's part in saved plans. While a plan is made it records what the plan binds, and while one is applied it
//! checks each write against that.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::{
    Action, Approval, Bindings, BoundChange, BoundTask, Certainty, ChangeDescription, Context, Digest, TaskBinding,
};
use crate::value::Location;

/// One write, with all that a saved plan binds about it.
pub struct DescribedWrite {
    /// The machine or the cluster, and the user who makes the write. See [`super::Target::identity`].
    pub identity: Json,
    pub subject: String,
    pub action: Action,
    pub description: ChangeDescription,
}

impl DescribedWrite {
    /// A download to the controller. It is bound only by its name, because it changes no target.
    pub fn download(subject: &str) -> Self {
        let description = ChangeDescription::default();
        Self { identity: "controller".into(), subject: subject.into(), action: Action::Run, description }
    }
}

/// Records what a plan binds, or checks a run against a saved plan.
pub struct PlanBinder {
    project_directory: PathBuf,
    approval: Option<Arc<Approval>>,
    recorded: Mutex<Bindings>,
    batch_count: AtomicUsize,
    /// The includes whose tasks may change anything, by host and location.
    open_includes: Mutex<HashSet<(String, String)>>,
}

impl PlanBinder {
    /// `approval` is the saved plan, if the run applies one or plans again to compare with it.
    pub fn new(project_directory: PathBuf, approval: Option<Arc<Approval>>) -> Self {
        Self {
            project_directory,
            approval,
            recorded: Mutex::default(),
            batch_count: AtomicUsize::new(0),
            open_includes: Mutex::default(),
        }
    }

    pub fn digest(&self, description: Json) -> Digest {
        Digest::of(description, &self.project_directory)
    }

    fn digest_of_write(&self, write: &DescribedWrite) -> Digest {
        let DescribedWrite { identity, subject, action, description } = write;
        self.digest(json!([identity, subject, action, description.before, description.write]))
    }

    /// Adds a write to the task's entry in the plan that is being made.
    pub(super) fn record_write(&self, binding: &TaskBinding, write: &DescribedWrite, is_optional: bool) {
        let subject = (write.action != Action::Run).then(|| self.digest(json!([write.identity, write.subject])));
        if let Some(subject) = subject.filter(|_| !is_optional) {
            let before = self.digest(json!([subject, write.description.before]));
            self.recorded.lock().preconditions.entry(subject).or_insert(before);
        }
        binding.changes.lock().push(BoundChange { digest: self.digest_of_write(write), subject, is_optional });
    }

    /// Records something that must still be so when the plan is applied, before the first write.
    pub fn record_precondition(&self, name: &str, value: &Json) {
        let value = self.digest(json!([name, value]));
        self.recorded.lock().preconditions.entry(self.digest(name.into())).or_insert(value);
    }

    /// Records that the tasks from now on belong to another play, or to another batch of its `serial`.
    pub fn start_batch(&self) {
        self.batch_count.fetch_add(1, Ordering::Relaxed);
    }

    /// Adds a task to the plan that is being made, if it has changes or may turn out to have some.
    pub fn record_task(&self, name: &str, host: &str, binding: &TaskBinding, certainty: Certainty, is_include: bool) {
        let changes = std::mem::take(&mut *binding.changes.lock());
        let is_opaque = binding.is_opaque.load(Ordering::Relaxed);
        if changes.is_empty() && certainty == Certainty::Exact && !is_opaque {
            return;
        }
        // The description of a command covers its options, and leaves out the credentials among them.
        let is_known_command =
            certainty == Certainty::Exact && !is_opaque && changes.iter().all(|change| change.subject.is_none());
        let values =
            if is_known_command { binding.inputs.evaluate_keywords() } else { binding.inputs.evaluate(&|_| true) };
        let task = BoundTask {
            name: name.into(),
            host: host.into(),
            batch: self.batch_count.load(Ordering::Relaxed),
            certainty: if is_opaque { certainty.max(Certainty::Predicted) } else { certainty },
            definition: binding.inputs.definition(),
            inputs: values.iter().map(|(name, value)| self.digest_of_input(name, value)).collect(),
            input_names: values.into_keys().map(|name| (self.digest(name.as_str().into()), name)).collect(),
            changes,
            is_open_include: is_include,
        };
        self.recorded.lock().tasks.push(task);
    }

    fn digest_of_input(&self, name: &str, value: &Json) -> (Digest, Digest) {
        (self.digest(name.into()), self.digest(json!([name, value])))
    }

    /// Records that the plan cannot reach some tasks or hosts.
    pub fn record_incomplete(&self) {
        self.recorded.lock().is_incomplete = true;
    }

    /// Whether a lookup may run this command while a plan is made. The plan that `apply --plan` makes for comparison
    /// runs only the commands that the reviewed plan ran.
    pub fn allows_lookup_command(&self, command: &str) -> bool {
        let digest = self.digest(command.into());
        self.recorded.lock().lookup_commands.push(digest);
        self.approval.as_ref().is_none_or(|approval| approval.allows_lookup_command(digest))
    }

    /// Takes what the finished plan binds.
    pub fn take_bindings(&self) -> Bindings {
        let mut bindings = std::mem::take(&mut *self.recorded.lock());
        bindings.lookup_commands = bindings.lookup_commands.into_iter().unique().collect();
        relax_shared_subjects(&mut bindings.tasks);
        bindings
    }

    pub(super) fn is_enforcing(&self) -> bool {
        self.approval.is_some()
    }

    /// Whether the saved plan holds exactly this write, or allows its task to do whatever it finds necessary.
    pub(super) fn allows_write(&self, context: &Context, write: &DescribedWrite) -> bool {
        let is_planned = |approval: &Arc<Approval>| approval.allows_change(self.digest_of_write(write));
        self.approval.as_ref().is_none_or(is_planned) || self.allows_task(context)
    }

    /// Whether the saved plan binds the task by its definition and its inputs, and those are still the same.
    pub(super) fn allows_task(&self, context: &Context) -> bool {
        let host = context.inventory_hostname.as_str();
        let is_open = |include: &Location| self.open_includes.lock().contains(&(host.into(), include.to_string()));
        context.included_by.iter().any(is_open)
            || context.binding.as_ref().is_some_and(|binding| self.has_matching_entry(host, binding, false))
    }

    /// Tells the binder that an include starts. If the plan could not load it, its tasks are allowed from now on.
    pub fn enter_include(&self, host: &str, location: &Location, binding: &TaskBinding) {
        let include = (host.to_owned(), location.to_string());
        if self.has_matching_entry(host, binding, true) {
            self.open_includes.lock().insert(include);
        } else {
            self.open_includes.lock().remove(&include);
        }
    }

    fn has_matching_entry(&self, host: &str, binding: &TaskBinding, is_include: bool) -> bool {
        let Some(approval) = &self.approval else { return false };
        let mut entries = approval.open_entries(host, binding.inputs.definition());
        entries.retain(|entry| entry.is_open_include == is_include);
        let names: HashSet<_> = entries.iter().flat_map(|entry| entry.inputs.keys()).collect();
        let is_wanted = |name: &str| names.contains(&approval.key.apply(self.digest(name.into())));
        let values = if names.is_empty() { BTreeMap::new() } else { binding.inputs.evaluate(&is_wanted) };
        let digests = values.iter().map(|(name, value)| self.digest_of_input(name, value));
        let current = digests.map(|(name, value)| (approval.key.apply(name), approval.key.apply(value))).collect();
        Approval::matches_any(&entries, &current)
    }

    /// Records that the run has not skipped this task.
    pub fn record_run(&self, host: &str, binding: &TaskBinding) {
        if let Some(approval) = &self.approval {
            approval.record_run(host, binding.inputs.definition());
        }
    }
}

/// Lowers the certainty of tasks that write to the same subject. A later task found a simulated state and not a real
/// one. If the tasks run for different hosts, not even their order is certain.
fn relax_shared_subjects(tasks: &mut [BoundTask]) {
    let mut writers = HashMap::<Digest, Vec<usize>>::new();
    for (index, task) in tasks.iter().enumerate() {
        let required = task.changes.iter().filter(|change| !change.is_optional);
        for subject in required.filter_map(|change| change.subject).unique() {
            writers.entry(subject).or_default().push(index);
        }
    }
    for indexes in writers.into_values().sorted() {
        let is_one_host = indexes.iter().map(|index| &tasks[*index].host).all_equal();
        let mut floor = if is_one_host { Certainty::Exact } else { Certainty::Unknown };
        for index in indexes {
            let certainty = &mut tasks[index].certainty;
            *certainty = floor.max(*certainty);
            floor = if *certainty == Certainty::Unknown { Certainty::Unknown } else { Certainty::Predicted };
        }
    }
}
