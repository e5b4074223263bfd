//! How one device's command line differs from its platform's, as its variables say.

use std::sync::Arc;
use std::time::Duration;

use fancy_regex::Regex;

use super::Answer;
use crate::controller::Controller;
use crate::value::{Error, Result};

#[derive(Default)]
pub struct Dialect {
    /// For what the device asks before its first prompt.
    pub initial_answers: Vec<Answer>,
    /// Every one of those questions comes, in order.
    pub expects_all_initial: bool,
    /// Prompts that the platform does not know.
    pub prompts: Vec<Regex>,
    /// If there are any, they alone tell a rejection.
    pub errors: Vec<Regex>,
    /// Further ways to ask for the enable password.
    pub enable_questions: Vec<Regex>,
    /// How long a prompt that is in doubt must be followed by nothing.
    pub lull: Duration,
    pub on_terminal_failure: OnFailure,
    pub on_enable_failure: OnFailure,
}

#[derive(Default)]
pub enum OnFailure {
    #[default]
    Fail,
    Warn(Arc<Controller>),
    Ignore,
}

impl OnFailure {
    pub(super) fn handle(&self, error: Error) -> Result<()> {
        match self {
            Self::Fail => return Err(error),
            Self::Warn(controller) => controller.warn(&error.message, None),
            Self::Ignore => {}
        }
        Ok(())
    }
}

pub(super) fn any_matches(patterns: &[Regex], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.is_match(text).unwrap_or(false))
}
