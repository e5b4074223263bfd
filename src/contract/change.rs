//! A change to a target, as plain data. Check mode, the diff and the real run all work from it.

use serde::{Deserialize, Serialize};

use super::Diff;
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
    /// In check mode, whether later observations see the change and everything that follows from it.
    pub is_fully_simulated: bool,
}
