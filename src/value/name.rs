//! Validating the names of variables.

use super::{Error, Result, Text, Value};

/// Returns the name as text. Fails unless a template could refer to a variable by that name.
pub(crate) fn variable_name(name: &Value) -> Result<&Text> {
    let is_valid = |name: &&Text| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
            && !["true", "false", "none", "True", "False", "None", "not"].contains(&name.as_str())
    };
    name.as_text().filter(is_valid).ok_or_else(|| {
        Error::new(format!("`{name}` cannot be the name of a variable"))
            .at(name.location())
            .hint("use letters, digits and underscores, and do not start with a digit")
    })
}
