//! The changes that an approved plan allows.

use std::collections::HashSet;

use super::{Context, Subject};
use crate::value::Location;

/// What `apply --plan` may change. A task is identified by its location and its host.
#[derive(Default)]
pub struct Approval {
    /// The tasks and includes whose changes the plan could not predict. They may change anything.
    unrestricted: HashSet<TaskKey>,
    /// The tasks for which the plan lists at least one change.
    changing: HashSet<TaskKey>,
    subjects: HashSet<(TaskKey, Subject)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct TaskKey {
    location: String,
    host: String,
}

impl TaskKey {
    fn new(location: Option<&Location>, host: &str) -> Self {
        Self { location: location.map(Location::to_string).unwrap_or_default(), host: host.into() }
    }

    fn of(context: &Context) -> Self {
        Self::new(context.location.as_ref(), &context.inventory_hostname)
    }
}

impl Approval {
    /// Lets a task, or every task of an include, change anything on behalf of `host`.
    pub fn allow_anything(&mut self, location: Option<&Location>, host: &str) {
        self.unrestricted.insert(TaskKey::new(location, host));
    }

    /// Lets a task make a change that the plan lists.
    pub fn allow(&mut self, location: Option<&Location>, host: &str, subject: &Subject) {
        let task = TaskKey::new(location, host);
        self.changing.insert(task.clone());
        self.subjects.insert((task, subject.clone()));
    }

    /// Lets a task make a write that is part of its work but is not listed as a change.
    pub(super) fn allow_unlisted(&mut self, context: &Context, subject: &Subject) {
        self.subjects.insert((TaskKey::of(context), subject.clone()));
    }

    pub fn merge(&mut self, other: Self) {
        self.unrestricted.extend(other.unrestricted);
        self.changing.extend(other.changing);
        self.subjects.extend(other.subjects);
    }

    pub(super) fn allows(&self, context: &Context, subject: &Subject) -> bool {
        self.is_unrestricted(context) || self.subjects.contains(&(TaskKey::of(context), subject.clone()))
    }

    /// Whether the plan expects the task to change something, whatever that is.
    pub(super) fn expects_changes(&self, context: &Context) -> bool {
        self.is_unrestricted(context) || self.changing.contains(&TaskKey::of(context))
    }

    fn is_unrestricted(&self, context: &Context) -> bool {
        let mut locations = context.included_by.iter().map(Some).chain([context.location.as_ref()]);
        locations.any(|location| self.unrestricted.contains(&TaskKey::new(location, &context.inventory_hostname)))
    }
}
