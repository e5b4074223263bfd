//! One command line for a device, with the answers to the questions that it may ask.

use serde::{Deserialize, Serialize};

use crate::text::pattern::{RegexFlags, compile_regex};
use crate::value::{Error, Result};

/// Ctrl-V and `?`. After Ctrl-V, a device takes `?` as text and not as a request for help.
pub(super) const LITERAL_QUESTION_MARK: &str = "\u{16}?";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceCommand {
    pub line: String,
    pub answers: Vec<PromptAnswer>,
    /// If true, every question is expected, in order. Otherwise only the first question that appears is answered.
    pub answer_all: bool,
    /// If true, runbook does not wait for the reply.
    pub send_only: bool,
}

/// A question that the device may ask, and the reply to type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptAnswer {
    /// A regular expression that matches the question.
    pub prompt: String,
    pub reply: String,
    /// If true, the reply is typed without Enter.
    #[serde(default)]
    pub bare: bool,
}

impl DeviceCommand {
    pub fn new(line: impl Into<String>) -> Self {
        Self { line: line.into(), ..Self::default() }
    }

    /// Fails unless the line and each answer can be typed as a single line, and each prompt is a valid pattern.
    pub fn validate(&self) -> Result<()> {
        require_single_line(&self.line, "a command")?;
        self.answers.iter().try_for_each(|answer| answer.prompt_regex().and(answer.keystrokes()).map(drop))
    }
}

impl PromptAnswer {
    pub(super) fn prompt_regex(&self) -> Result<fancy_regex::Regex> {
        compile_regex(&self.prompt, RegexFlags { ignore_case: true, ..RegexFlags::default() })
            .map_err(|cause| Error::new(format!("the prompt `{}` is not a regular expression: {cause}", self.prompt)))
    }

    /// The keys to type. If the reply ends with its own line break, Enter is still pressed only once.
    pub(super) fn keystrokes(&self) -> Result<String> {
        let text = self.reply.trim_end_matches(['\r', '\n']);
        require_single_line(text, "an answer")?;
        Ok(if self.bare && text == self.reply { text.to_owned() } else { format!("{text}\r") })
    }
}

/// Fails if `text` has a line break or another control character. The text may be secret, so the error names only the
/// character.
pub(super) fn require_single_line(text: &str, what: &str) -> Result<()> {
    match text.replace(LITERAL_QUESTION_MARK, "").chars().find(|character| character.is_control()) {
        Some('\n' | '\r') => Err(Error::new(format!("{what} holds a line break, which would start a second command"))),
        Some(other) => Err(Error::new(format!("{what} holds the control character `{}`", other.escape_default()))),
        None => Ok(()),
    }
}
