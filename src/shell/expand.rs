//! `$NAME` and `~` in paths and arguments.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Script, Shell};
use crate::value::Result;

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:([[:word:]]+)|\{([^}]*)\})").expect("the pattern is valid"));

impl Shell {
    /// Replaces `$NAME`, `${NAME}` and then a leading `~` or `~user`, as the host knows them. What it does not know stays.
    pub async fn expand(&self, text: &str) -> Result<String> {
        if !text.contains('$') && !text.starts_with('~') {
            return Ok(text.to_owned());
        }
        let environment = self.environment().await?;
        let text = VARIABLE.replace_all(text, |found: &Captures| {
            let (whole, [name]) = found.extract();
            environment.get(name).map_or(whole, String::as_str).to_owned()
        });
        let (first, rest) = text.split_at(text.find('/').unwrap_or(text.len()));
        let home = match first.strip_prefix('~') {
            Some("") => environment.get("HOME").cloned(),
            Some(user) if is_name(&user.replace(['-', '.'], "_")) && !user.starts_with('-') => {
                let printed = self.run(&Script::new(r#"eval "printf %s ~$user""#).with("user", user)).await?;
                Some(String::from_utf8_lossy(&printed.success()?).into_owned())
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

pub(super) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}
