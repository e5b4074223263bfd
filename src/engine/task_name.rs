//! Renders task names for banners.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::template::Scope;
use crate::value::Value;

/// Renders a task's name. As in Ansible, this never fails: an expression that cannot be rendered becomes a marker.
pub(super) fn render(name: &Value, scope: &Scope) -> String {
    static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}").expect("a valid pattern"));
    let text = match (scope.render(name), name.as_text()) {
        (Ok(rendered), _) => return rendered.to_string(),
        (Err(_), Some(text)) => text,
        (Err(_), None) => return name.to_string(),
    };
    let mut errors = 0;
    let render_one = |expression: &Captures| match scope.render(&text.derive(&expression[0]).into()) {
        Ok(value) => value.to_string(),
        Err(error) => {
            errors += 1;
            error.to_error_marker(errors)
        }
    };
    EXPRESSION.replace_all(text, render_one).into_owned()
}
