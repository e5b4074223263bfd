//! A host's variables, with the places that set them.

use std::collections::HashSet;

use itertools::Itertools;

use super::Console;
use crate::engine::{VariableDefinition, VariableExplanation, VariableView, ViewLevel};
use crate::value::{Map, Value, json, yaml};

/// The most characters of a value that a list shows.
const BRIEF: usize = 60;

/// One line for each variable.
pub fn list(console: &Console, views: &[VariableView]) -> String {
    let line = |name: &str, VariableExplanation { value, definitions }: VariableExplanation| {
        let (shown, fault) = match &value {
            Ok(value) => (value, String::new()),
            Err(error) => (&definitions[0].unrendered, format!("; cannot be rendered: {error}")),
        };
        // A secret that is cut short would no longer be found.
        let text = console.hide(&on_one_line(shown));
        let text = text.char_indices().nth(BRIEF).map_or(text.clone(), |(at, _)| format!("{}...", &text[..at]));
        format!("{name}: {text}  # {}{fault}", origin(console, &definitions[0]))
    };
    let lines = |view: &VariableView| view.names().iter().filter_map(|it| Some(line(it, view.explain(it)?))).collect();
    sections(views, lines).join("\n\n")
}

/// One variable in full, or `None` if it is defined nowhere.
pub fn explain(console: &Console, views: &[VariableView], name: &str) -> Option<String> {
    let account = |view: &VariableView| Vec::from_iter(view.explain(name).map(|it| account(console, name, &it)));
    Some(sections(views, account).join("\n\n")).filter(|text| !text.is_empty())
}

/// Each view's entries under its heading. A role shows only what differs from its play.
fn sections(views: &[VariableView], entries_of: impl Fn(&VariableView) -> Vec<String>) -> Vec<String> {
    let (mut play, mut in_play) = ("", HashSet::new());
    let mut sections = Vec::new();
    for view in views {
        let mut entries = entries_of(view);
        let heading = match &view.level {
            ViewLevel::Inventory => String::new(),
            ViewLevel::Play(name) => {
                (play, in_play) = (name.as_str(), entries.iter().cloned().collect());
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

fn account(console: &Console, name: &str, VariableExplanation { value, definitions }: &VariableExplanation) -> String {
    let strongest = &definitions[0];
    let shown = value.as_ref().unwrap_or(&strongest.unrendered);
    let mut lines = vec![match shown {
        Value::List(_) | Value::Map(_) if shown.is_truthy() => {
            // YAML may quote a secret in a way that hides it from the filter, so the filter goes first.
            let block = yaml::to_block(&hidden(console, shown));
            format!("{name}:\n    {}", block.lines().join("\n    "))
        }
        scalar => format!("{name}: {}", on_one_line(scalar)),
    }];
    if let Err(error) = value {
        lines.push(format!("  cannot be rendered: {}", [&error.message].into_iter().chain(&error.hints).join("; ")));
    } else if strongest.unrendered.needs_rendering() {
        lines.push(format!("  written as {}", on_one_line(&strongest.unrendered)));
    }
    lines.push(format!("  set by {}", origin(console, strongest)));
    let overridden =
        |it: &VariableDefinition| format!("  overrides {}: {}", origin(console, it), on_one_line(&it.unrendered));
    lines.into_iter().chain(definitions[1..].iter().map(overridden)).join("\n")
}

fn hidden(console: &Console, value: &Value) -> Value {
    match value {
        Value::Text(text) => console.hide(text).into(),
        Value::List(items) => items.iter().map(|item| hidden(console, item)).collect(),
        Value::Map(map) => map.iter().map(|(key, it)| (key, hidden(console, it))).collect::<Map>().into(),
        other => other.clone(),
    }
}

fn origin(console: &Console, definition: &VariableDefinition) -> String {
    definition.location.as_ref().map_or(definition.kind.to_owned(), |place| {
        let path = place.path().strip_prefix(&console.working_folder).unwrap_or(place.path());
        format!("{}:{} ({})", path.display(), place.line, definition.kind)
    })
}

fn on_one_line(value: &Value) -> String {
    json::dump(value, &json::JsonStyle::default())
}
