//! Hides what a chart computes from the secrets in its values.
//!
//! A mark cannot follow a secret through Helm. So the chart is rendered again with stand-ins for the secrets, and the
//! text that only the real rendering has is secret.

use std::collections::HashSet;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::cluster::Json;
use crate::cluster::helm::{HelmCommand, stand_in_layer};
use crate::contract::{Diff, Effect};
use crate::controller::Secrets;
use crate::value::Result;

/// How much is known about the secrets in a chart's objects. A later variant hides more than an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ChartSecrets {
    /// The values hold no secret.
    #[default]
    Absent,
    /// What the chart computes from secrets has been added to the task's. What it computed earlier is not known.
    Found,
    /// A secret has left the values, so any text that goes may come from it.
    Gone,
    /// Any text may come from a secret.
    Unknown,
}

impl ChartSecrets {
    /// Adds to `secrets` what the chart has computed from them. `call` has rendered `rendered` from `values`, and
    /// `render` runs such a command. It is not called if the values hold no secret.
    pub(super) async fn find<F: Future<Output = Result<Vec<Json>>>>(
        secrets: &Secrets,
        call: &HelmCommand,
        values: &Json,
        rendered: &[Json],
        render: impl FnOnce(HelmCommand) -> F,
    ) -> Self {
        let Some(layer) = stand_in_layer(values, secrets) else { return Self::Absent };
        Self::compare(secrets, rendered, render(call.clone().with_stand_ins(layer, secrets)).await)
    }

    /// Adds to `secrets` the text that `rendered` has and a rendering with stand-ins lacks.
    pub(super) fn compare(secrets: &Secrets, rendered: &[Json], with_stand_ins: Result<Vec<Json>>) -> Self {
        match with_stand_ins {
            // If a secret decides whether an object exists, there is nothing to compare that object with.
            Ok(other) if other.len() == rendered.len() => {
                for part in differing_text(rendered, &other) {
                    secrets.add(&part);
                }
                Self::Found
            }
            _ => Self::Unknown,
        }
    }

    /// What is known about objects that were rendered from `values` in an earlier run.
    pub(super) fn of_earlier_values(values: &Json, secrets: &Secrets) -> Self {
        if stand_in_layer(values, secrets).is_some() { Self::Found } else { Self::Absent }
    }

    /// Removes from the diff of a chart's objects what the task's secrets cannot hide.
    pub(super) fn hide_in(self, effect: &mut Effect) {
        match (self, &mut *effect) {
            (Self::Found, Effect::Known(diff)) => diff.before = without_removed_values(diff, false),
            (Self::Gone, Effect::Known(diff)) => diff.before = without_removed_values(diff, true),
            (Self::Unknown, Effect::Known(_)) => *effect = Effect::Opaque,
            _ => {}
        }
    }
}

/// The lines that only `real` has, each without the words at its ends that it shares with a line of `other`.
fn differing_text(real: &[Json], other: &[Json]) -> Vec<String> {
    let [real, other] = [real, other].map(|objects| {
        let mut lines = HashSet::new();
        for object in objects {
            collect_lines(object, &mut lines);
        }
        lines
    });
    let counterparts = other.difference(&real).sorted().collect_vec();
    let trimmed = |line: &String| {
        let parts = counterparts.iter().map(|counterpart| without_common_ends(line, counterpart));
        parts.filter(|part| !part.is_empty()).min_by_key(|part| part.len()).unwrap_or(line).to_owned()
    };
    real.difference(&other).map(trimmed).collect()
}

fn collect_lines(json: &Json, lines: &mut HashSet<String>) {
    match json {
        Json::Object(fields) => {
            lines.extend(fields.keys().cloned());
            fields.values().for_each(|value| collect_lines(value, lines));
        }
        Json::Array(items) => items.iter().for_each(|item| collect_lines(item, lines)),
        Json::String(text) => lines.extend(text.lines().map(String::from)),
        Json::Number(number) => lines.extend([number.to_string()]),
        Json::Bool(_) | Json::Null => {}
    }
}

/// Only whole words are removed. Two digests may begin alike by chance, and a short secret is found only as a word.
fn without_common_ends<'a>(line: &'a str, other: &str) -> &'a str {
    let length = |(one, other): (char, char)| (one == other).then(|| one.len_utf8());
    let common: usize = line.chars().zip(other.chars()).map_while(length).sum();
    let start = line[..common].trim_end_matches(char::is_alphanumeric).len();
    let (line, other) = (&line[start..], &other[start..]);
    let common: usize = line.chars().rev().zip(other.chars().rev()).map_while(length).sum();
    &line[..line.len() - line[line.len() - common..].trim_start_matches(char::is_alphanumeric).len()]
}

/// The diff's old side, with a mask for each value that goes without a replacement. The chart no longer renders such a
/// value, so nothing tells whether it came from a secret. With `masks_replaced`, a value that has a replacement is masked too.
fn without_removed_values(diff: &Diff, masks_replaced: bool) -> String {
    const IDENTIFYING_KEYS: &[&str] = &["apiVersion:", "kind:", "name:", "namespace:"];
    let kept: HashSet<_> = diff.after.lines().collect();
    let [old, new] = [&diff.before, &diff.after].map(|side| side.lines().counts_by(label_of));
    let masked = diff.before.lines().map(|line| {
        let label = label_of(line);
        let is_public = line == label
            || line == "---"
            || line.starts_with("# ")
            || IDENTIFYING_KEYS.contains(&label.trim_matches([' ', '-']));
        if is_public || kept.contains(line) || (!masks_replaced && new.get(label) >= old.get(label)) {
            format!("{line}\n")
        } else {
            format!("{label}{}\n", Secrets::MASK)
        }
    });
    masked.collect()
}

/// The start of a line of YAML, up to its value.
fn label_of(line: &str) -> &str {
    static LABEL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^ *(- )*([\w./-]+:( |$))?").expect("a valid pattern"));
    LABEL.find(line).map_or("", |found| found.as_str())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use serde_json::json;

    use super::{Diff, differing_text, without_removed_values};

    #[test]
    fn only_the_words_that_differ_are_secret() {
        let rendered = |password: &str, digest: &str| {
            [json!({"file": format!("port=1\nurl=db://shop:{password}@db/é\n"), "sums": [digest], "kind": "Pod"})]
        };
        let found = differing_text(&rendered("wal%26nut", "ab12f"), &rendered("xbm_ovu", "ab98f"));
        assert_eq!(found.iter().sorted().collect_vec(), ["ab12f", "wal%26nut"]);
    }

    #[test]
    fn a_removed_value_is_masked_and_a_replaced_one_is_not() {
        let before = "tag: 1\nenv:\n- name: A\n  value: tunlaw\n- name: B\n  value: b\n".into();
        let diff = Diff { before, after: "tag: 2\nenv:\n- name: B\n  value: b\n".into(), commands: Vec::new() };
        assert_eq!(without_removed_values(&diff, false), diff.before.replace("tunlaw", "********"));
    }
}
