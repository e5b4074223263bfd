//! One line of configuration, with its nesting depth.

use serde::{Deserialize, Serialize};

use super::banner::Banner;
use crate::device::DeviceCommand;
use crate::device::command::{LITERAL_QUESTION_MARK, require_single_line};
use crate::value::{Error, Result};

/// One line of configuration, or one whole block of text such as a banner. Its parent is the nearest earlier statement
/// with a smaller depth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub depth: usize,
    pub command: DeviceCommand,
    pub banner: Option<Banner>,
}

impl Statement {
    pub fn new(depth: usize, line: impl Into<String>) -> Self {
        Self { depth, command: DeviceCommand::new(line), banner: None }
    }

    pub fn banner(name: &str, text: &str) -> Self {
        Self { banner: Some(Banner::new(text, None)), ..Self::new(0, name) }
    }

    /// The text that is typed on the device for this statement.
    pub fn to_input(&self) -> String {
        let Some(banner) = &self.banner else { return self.command.line.clone() };
        let (opening, text) = banner.to_input(&self.command.line);
        format!("{opening}\n{text}")
    }

    /// Fails unless the device would receive the statement exactly as it is written.
    pub fn validate(&self) -> Result<()> {
        self.command.validate()?;
        if self.command.line.replace(LITERAL_QUESTION_MARK, "").contains('?') {
            return Err(Error::new("a device takes `?` for a call for help, and leaves it out of the line")
                .hint(r#"remove it, or put Ctrl-V before it: `"\x16?"`"#));
        }
        self.banner
            .iter()
            .flat_map(|banner| banner.text.split(['\n', '\t']))
            .try_for_each(|line| require_single_line(line, "a banner"))
    }
}

/// Splits statements into blocks, each of which is an outermost statement and the statements under it.
pub(super) fn blocks(statements: &[Statement]) -> impl Iterator<Item = &[Statement]> {
    let depth = statements.first().map_or(0, |first| first.depth);
    statements.chunk_by(move |_, next| next.depth > depth)
}
