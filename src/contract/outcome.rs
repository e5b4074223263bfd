//! What a module returns to the engine.

use super::{AppStatus, ChangeSummary, EntryId, SideEffects};
use crate::map;
use crate::value::{Error, ErrorKind, Map, Value};

/// The result of one run of a module, with what the engine needs for reports, the journal and plans.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// What `register` stores. Its `ansible_facts` become facts of the host.
    pub result: Map,
    /// The changes that were made, including those before a failure. In check mode, the changes that would be made.
    pub changes: Vec<ChangeSummary>,
    pub failure: Option<Error>,
    pub directives: Vec<Directive>,
    pub display: ResultDisplay,
    pub access: TargetAccess,
    /// The journal entries of writes with an unknown effect. The engine discards them if the task reports no change.
    pub command_entries: Vec<EntryId>,
    /// In check mode, what the changes may alter besides their subjects.
    pub side_effects: SideEffects,
    /// Whether the module itself asks for its result to be hidden, as `no_log` hides it.
    pub no_log: bool,
    /// In check mode, whether the changes would have effects that later observations do not see.
    pub has_unknown_effects: bool,
    /// In a plan, whether the result lacks fields that only a real run can give.
    pub is_incomplete: bool,
    /// The status of each application that the task deploys.
    pub apps: Vec<AppStatus>,
}

/// How a task used its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TargetAccess {
    /// The task has no target, or failed before it opened one.
    #[default]
    None,
    Read,
    Write,
}

/// How much of a result is printed.
#[derive(Clone, Debug, Default)]
pub enum ResultDisplay {
    /// The whole result is printed, but only after a failure or with `-v`.
    #[default]
    OnRequest,
    Always,
    /// These fields are printed instead of the result, with no secret hidden, because the task asks to print them.
    Verbatim(Map),
}

/// A change to the run itself, which the engine makes when the task has succeeded.
#[derive(Clone, Debug)]
pub enum Directive {
    SetFacts { facts: Map, cacheable: bool },
    IncludeVariables(Map),
    AddHost { name: String, groups: Vec<String>, variables: Map },
    GroupBy { group: String, parents: Vec<String> },
    SetStats { data: Map, per_host: bool, aggregate: bool },
}

impl Outcome {
    /// Whether a shutdown has ended the task.
    pub fn is_interrupted(&self) -> bool {
        self.failure.as_ref().is_some_and(|error| error.kind == ErrorKind::Interrupted)
    }

    /// Adds the outcome of one part of a task, but not its result. The first failure stays.
    pub fn absorb(&mut self, part: Self) {
        self.changes.extend(part.changes);
        self.apps.extend(part.apps);
        self.command_entries.extend(part.command_entries);
        self.side_effects = self.side_effects.max(part.side_effects);
        self.has_unknown_effects |= part.has_unknown_effects;
        self.failure = self.failure.take().or(part.failure);
    }

    /// Copies the failure into the result, where playbooks look for it.
    pub fn copy_failure_to_result(&mut self) {
        let Some(error) = &self.failure else { return };
        let status_field = if error.kind == ErrorKind::Unreachable { "unreachable" } else { "failed" };
        // Playbooks look for `'name' is undefined`, with Ansible's quotes.
        let message = if error.kind.is_undefined() && error.ansible_message.is_some() {
            error.message.replace('`', "'")
        } else {
            error.message.clone()
        };
        self.result.overlay(&map! { status_field => true, "msg" => message });
        self.result.overlay(&error.fields);
        // A false `failed_when` excuses the module, but not an error that came after it.
        if self.result.get("failed_when_result").and_then(Value::as_bool) == Some(false) {
            self.result.remove("failed_when_result");
        }
        self.result.entry("changed".into()).or_insert(false.into());
    }

    /// The variables that the result sets. `debug` sets none, though it may show something called `ansible_facts`.
    pub fn facts(&self) -> Option<&Map> {
        self.result.get("ansible_facts")?.as_map().filter(|_| !matches!(self.display, ResultDisplay::Verbatim(_)))
    }
}

impl From<Map> for Outcome {
    fn from(result: Map) -> Self {
        Self { result, ..Self::default() }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { failure: Some(error), ..Self::default() }
    }
}
