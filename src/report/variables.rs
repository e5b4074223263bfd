//! The output of `runbook vars`: a host's variables, with the locations that set them.

use std::collections::HashSet;

use itertools::Itertools;

use super::Console;
use crate::engine::{VariableDefinition, VariableExplanation, VariableView, ViewLevel};
use crate::value::{Map, Value, json, yaml};

/// The list of variables truncates each value to this many characters.
const MAX_LISTED_CHARACTERS: usize = 60;

/// Lists the variables, with one line for each.
pub(crate) fn list(console: &Console, views: &[VariableView]) -> String {
    let line = |name: &str, VariableExplanation { value, definitions }: VariableExplanation| {
        let (displayed, error_note) = match &value {
            Ok(value) => (value, String::new()),
            Err(error) => (&definitions[0].unrendered, format!("; cannot be rendered: {error}")),
        };
        // Mask before truncating, because a truncated secret would no longer be recognized.
        let text = console.sanitize(&to_json_line(displayed));
        let text = text
            .char_indices()
            .nth(MAX_LISTED_CHARACTERS)
            .map_or(text.clone(), |(offset, _)| format!("{}...", &text[..offset]));
        format!("{name}: {text}  # {}{error_note}", describe_source(console, &definitions[0]))
    };
    let lines =
        |view: &VariableView| view.names().iter().filter_map(|name| Some(line(name, view.explain(name)?))).collect();
    sections(views, lines).join("\n\n")
}

/// Explains one variable in full. Returns `None` if it is defined nowhere.
pub(crate) fn explain(console: &Console, views: &[VariableView], name: &str) -> Option<String> {
    let entries =
        |view: &VariableView| Vec::from_iter(view.explain(name).map(|found| render_explanation(console, name, &found)));
    Some(sections(views, entries).join("\n\n")).filter(|text| !text.is_empty())
}

/// Puts each view's entries under its heading. A role shows only the entries that differ from those of its play.
fn sections(views: &[VariableView], entries_of: impl Fn(&VariableView) -> Vec<String>) -> Vec<String> {
    let mut play = "";
    let mut in_play = HashSet::new();
    let mut sections = Vec::new();
    for view in views {
        let mut entries = entries_of(view);
        let heading = match &view.level {
            ViewLevel::Inventory => String::new(),
            ViewLevel::Play(name) => {
                play = name.as_str();
                in_play = entries.iter().cloned().collect();
                format!("PLAY [{name}]\n")
            }
            ViewLevel::Role(name) => {
                entries.retain(|entry| !in_play.contains(entry));
                format!("PLAY [{play}], ROLE [{name}]\n")
            }
        };
        sections.extend((!entries.is_empty()).then(|| heading + &entries.join("\n")));
    }
    sections
}

fn render_explanation(
    console: &Console,
    name: &str,
    VariableExplanation { value, definitions }: &VariableExplanation,
) -> String {
    let strongest = &definitions[0];
    let displayed = value.as_ref().unwrap_or(&strongest.unrendered);
    let mut lines = vec![match displayed {
        Value::List(_) | Value::Map(_) if displayed.is_truthy() => {
            // Mask first, because YAML may quote a secret in a form that is no longer recognized.
            let block = yaml::to_block(&hide_secrets(console, displayed));
            format!("{name}:\n    {}", block.lines().join("\n    "))
        }
        scalar => format!("{name}: {}", to_json_line(scalar)),
    }];
    if let Err(error) = value {
        lines.push(format!("  cannot be rendered: {}", [&error.message].into_iter().chain(&error.hints).join("; ")));
    } else if strongest.unrendered.needs_rendering() {
        lines.push(format!("  written as {}", to_json_line(&strongest.unrendered)));
    }
    lines.push(format!("  set by {}", describe_source(console, strongest)));
    let overridden = |definition: &VariableDefinition| {
        format!("  overrides {}: {}", describe_source(console, definition), to_json_line(&definition.unrendered))
    };
    lines.into_iter().chain(definitions[1..].iter().map(overridden)).join("\n")
}

fn hide_secrets(console: &Console, value: &Value) -> Value {
    match value {
        Value::Text(text) => console.sanitize(text).into(),
        Value::List(items) => items.iter().map(|item| hide_secrets(console, item)).collect(),
        Value::Map(map) => map.iter().map(|(key, item)| (key, hide_secrets(console, item))).collect::<Map>().into(),
        other => other.clone(),
    }
}

fn describe_source(console: &Console, definition: &VariableDefinition) -> String {
    definition.location.as_ref().map_or(definition.kind.to_owned(), |location| {
        let path = location.path().strip_prefix(&console.working_directory).unwrap_or(location.path());
        format!("{}:{} ({})", path.display(), location.line, definition.kind)
    })
}

fn to_json_line(value: &Value) -> String {
    json::dump(value, &json::JsonStyle::default())
}
