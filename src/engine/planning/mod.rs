//! What makes a plan more than a check: it tracks what it cannot know, and binds the tasks that it cannot predict.

mod conditions;
mod definition;
mod doubt;
mod input_files;
mod inputs;
mod review;
mod side_effects;
mod unknowns;

pub(super) use self::conditions::Precondition;
pub(super) use self::doubt::Doubt;
pub(super) use self::input_files::FileDigests;
pub(super) use self::inputs::evaluate;
pub(crate) use self::review::PlanStatus;
pub(super) use self::side_effects::SideEffectLog;
pub(super) use self::unknowns::Unknowns;
use crate::value::{Error, ErrorKind};

/// An error which means that the task depends on a change that has not been made yet.
pub(super) fn pending_error(reason: String) -> Error {
    Error::of_kind(ErrorKind::UnknownInPlan, reason)
}
