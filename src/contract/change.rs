//! A change to a target, as plain data. Check mode, the diff and the real run all work from it.

use serde::{Deserialize, Serialize};

use super::Diff;
use crate::controller::{Secrets, hide_recognizable_secrets};
use crate::value::{Error, Value};

/// One planned write. `Operation` is the target's own description of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change<Operation> {
    pub subject: Subject,
    pub effect: Effect,
    pub operation: Operation,
    /// The write that undoes this change, if there is one.
    pub undo: Option<Operation>,
}

/// What a change is made to, in words that stay the same from run to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    /// The name or address of the target.
    pub target: String,
    /// The thing on the target: `Deployment shop/web`, `running-config`, `/etc/motd`.
    pub name: String,
}

impl Subject {
    /// Something on the machine that runs the play.
    pub fn on_controller(name: impl Into<String>) -> Self {
        Self { target: "localhost".into(), name: name.into() }
    }

    /// The name without secrets. A command's name is its whole text, in which a secret may also be known by its form.
    pub fn masked_name(&self, effect: &Effect, secrets: &Secrets) -> String {
        let name = secrets.hide(&self.name);
        if matches!(effect, Effect::Known(_)) { name.into_owned() } else { hide_recognizable_secrets(&name).concat() }
    }
}

/// What a change does to its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Delete,
    /// A command, a request or a restart: something that is done, and not a state that is reached.
    Run,
}

/// A change as reports list it.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangeSummary {
    pub subject: Subject,
    /// The name by which people know the target, if that is not `subject.target`: a cluster's context.
    pub target_name: Option<String>,
    pub action: Action,
    pub effect: Effect,
    pub can_be_undone: bool,
    /// Whether the change only keeps runbook's own records. Reports list it only if its task changes nothing else.
    pub is_bookkeeping: bool,
}

impl ChangeSummary {
    /// A change that has no undo.
    pub fn new(subject: Subject, action: Action, effect: Effect) -> Self {
        Self { subject, target_name: None, action, effect, can_be_undone: false, is_bookkeeping: false }
    }
}

/// What else a change may alter, which check mode cannot foresee. A plan cannot be sure of later tasks that read it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SideEffects {
    /// Nothing is expected. This goes for an ordinary command too: a saved plan refuses what only a command's effect
    /// makes necessary.
    #[default]
    None,
    /// The lists of packages that can be installed.
    PackageIndex,
    /// Anything on the target, as with a package, which brings files, users and services.
    Target,
}

/// How much is known beforehand about what a change does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Known(Diff),
    /// It will change something, but there is no diff to show, as for a command whose `creates` file is missing.
    Opaque,
    /// Only running it would tell, as for any other command. Check mode skips it.
    Unknown,
}

/// The result of applying a change, or in check mode of simulating it.
#[derive(Clone, Debug, Default)]
pub struct Applied {
    /// What the target stored or answered, for the module's `settle` to read.
    pub stored: Value,
    /// The real effect, if it is not the planned one.
    pub effect: Option<Effect>,
    /// What the write revealed about its undo. `Target::amend_undo` reads it.
    pub undo: Option<serde_json::Value>,
    /// A target sets this when it made the change only in part. The driver sets it when the change failed and the
    /// module continues after such a failure.
    pub failure: Option<Error>,
    /// The target shows that the write changed nothing, so it is neither reported nor kept in the journal.
    pub is_unchanged: bool,
    /// In check mode, whether later observations see the change and everything that follows from it.
    pub is_fully_simulated: bool,
    /// In check mode, what else the change may alter.
    pub side_effects: SideEffects,
}
