//! One line for a device, with the answers to what it will ask.

use serde::{Deserialize, Serialize};

use crate::text::pattern::{RegexFlags, compile_regex};
use crate::value::{Error, Result};

/// Ctrl-V, after which a device takes `?` as text and not as a call for help.
pub(super) const LITERAL_QUESTION_MARK: &str = "\u{16}?";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Command {
    pub line: String,
    pub answers: Vec<Answer>,
    /// Every question is expected, in order. Otherwise only the first one that comes is answered.
    pub answer_all: bool,
    /// Its reply is not waited for.
    pub send_only: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// A regular expression.
    pub prompt: String,
    pub reply: String,
    /// No Enter follows the reply.
    #[serde(default)]
    pub bare: bool,
}

impl Command {
    pub fn new(line: impl Into<String>) -> Self {
        Self { line: line.into(), ..Self::default() }
    }

    /// Whether it can be typed as the one command that it is.
    pub fn check(&self) -> Result<()> {
        one_line(&self.line, "a command")?;
        self.answers.iter().try_for_each(|answer| answer.question().and(answer.keys()).map(drop))
    }
}

impl Answer {
    pub(super) fn question(&self) -> Result<fancy_regex::Regex> {
        compile_regex(&self.prompt, RegexFlags { ignore_case: true, ..RegexFlags::default() })
            .map_err(|cause| Error::new(format!("the prompt `{}` is not a regular expression: {cause}", self.prompt)))
    }

    /// A reply may end with its own Enter, which is then the only one.
    pub(super) fn keys(&self) -> Result<String> {
        let text = self.reply.trim_end_matches(['\r', '\n']);
        one_line(text, "an answer")?;
        Ok(if self.bare && text == self.reply { text.to_owned() } else { format!("{text}\r") })
    }
}

/// The text may be secret, so the error names only the character.
pub(super) fn one_line(text: &str, what: &str) -> Result<()> {
    match text.replace(LITERAL_QUESTION_MARK, "").chars().find(|it| it.is_control()) {
        Some('\n' | '\r') => Err(Error::new(format!("{what} holds a line break, which would start a second command"))),
        Some(other) => Err(Error::new(format!("{what} holds the control character `{}`", other.escape_default()))),
        None => Ok(()),
    }
}
