//! Expands `$NAME` and `~` in paths and arguments.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Script, Shell};
use crate::value::Result;

static VARIABLE_REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:([[:word:]]+)|\{([^}]*)\})").expect("the pattern is valid"));

impl Shell {
    /// Replaces `$NAME`, `${NAME}` and then a leading `~` or `~user` with their values on the host. An unknown variable
    /// or user is left unexpanded.
    pub(crate) async fn expand(&self, text: &str) -> Result<String> {
        if !text.contains('$') && !text.starts_with('~') {
            return Ok(text.to_owned());
        }
        let environment = self.environment().await?;
        let text = VARIABLE_REFERENCE.replace_all(text, |found: &Captures| {
            let (whole, [name]) = found.extract();
            environment.get(name).map_or(whole, String::as_str).to_owned()
        });
        let (first, rest) = text.split_at(text.find('/').unwrap_or(text.len()));
        let home = match first.strip_prefix('~') {
            Some("") => environment.get("HOME").cloned(),
            Some(user) if is_variable_name(&user.replace(['-', '.'], "_")) && !user.starts_with('-') => {
                let output = self.run(&Script::new(r#"eval "printf %s ~$user""#).with_var("user", user)).await?;
                Some(String::from_utf8_lossy(&output.into_stdout()?).into_owned())
            }
            _ => None,
        };
        Ok(match home {
            Some(home) if home == "/" && !rest.is_empty() => rest.to_owned(),
            Some(home) => home + rest,
            None => text.into_owned(),
        })
    }
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
