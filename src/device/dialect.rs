//! Per-device overrides of a platform's command-line behaviour, which come from the host's variables.

use std::sync::Arc;
use std::time::Duration;

use fancy_regex::Regex;

use super::PromptAnswer;
use crate::controller::Controller;
use crate::value::{Error, Result};

/// How one device's prompts and errors differ from those in its platform's table.
#[derive(Default)]
pub struct CliDialect {
    /// Answers to the questions that the device asks before its first prompt.
    pub initial_answers: Vec<PromptAnswer>,
    /// If true, every one of the initial questions is expected, in order.
    pub expects_all_initial: bool,
    /// Patterns for prompts that the platform's table does not know.
    pub prompts: Vec<Regex>,
    /// Patterns for a reply that rejects a command. If there are any, they replace the platform's patterns.
    pub errors: Vec<Regex>,
    /// Additional patterns for the question that asks for the enable password.
    pub enable_questions: Vec<Regex>,
    /// How long the device must stay silent after an ambiguous prompt for the prompt to count as real.
    pub quiet_period: Duration,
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
