//! The conditions of `wait_for`, such as `result[0] contains 'is up'`.

use std::cmp::Ordering;

use serde_json::Value as Json;

use crate::text::pattern::{RegexFlags, compile_regex};
use crate::value::{Error, Result, Value};

/// One parsed `wait_for` condition.
pub(super) struct WaitCondition {
    /// Which command's output is tested: the `0` of `result[0]`.
    output_index: usize,
    /// The keys and indexes that select a value in a JSON output. Empty if the whole output is tested.
    path: Vec<String>,
    is_negated: bool,
    predicate: OutputPredicate,
}

enum OutputPredicate {
    Contains(String),
    Matches(fancy_regex::Regex),
    Equals(String),
    Compares(f64, fn(Ordering) -> bool),
}

impl WaitCondition {
    /// Parses a condition for a task that has `command_count` commands.
    pub(super) fn parse(text: &str, command_count: usize) -> Result<Self> {
        let invalid = |cause: &str| Error::new(format!("the condition `{text}` {cause}"));
        let malformed = || invalid("is not of the form `result[0] contains 'some text'`");
        // `shlex` would treat `#` as the start of a comment, so a private-use character stands in for it.
        let words = shlex::split(&text.replace('#', "\u{e000}")).ok_or_else(malformed)?;
        let words: Vec<_> = words.iter().map(|word| word.replace('\u{e000}', "#")).collect();
        let (subject, negated, operator, value) = match &words[..] {
            [subject, operator, value] => (subject, false, operator, value.clone()),
            [subject, not, operator, value] if not == "not" => (subject, true, operator, value.clone()),
            _ => return Err(malformed()),
        };
        let (index, path) =
            subject.strip_prefix("result[").and_then(|rest| rest.split_once(']')).ok_or_else(malformed)?;
        let (index, path) = index.parse::<isize>().ok().zip(parse_path(path)).ok_or_else(malformed)?;
        let output_index = usize::try_from(index)
            .ok()
            .or(command_count.checked_add_signed(index))
            .filter(|position| *position < command_count);
        let output_index =
            output_index.ok_or_else(|| invalid("is about a command that is not there: the first is `result[0]`"))?;
        let compares = |accepts| {
            value
                .parse()
                .map(|number| OutputPredicate::Compares(number, accepts))
                .map_err(|_| invalid("needs a number"))
        };
        let predicate = match operator.as_str() {
            "contains" => OutputPredicate::Contains(value),
            "matches" => compile_regex(&value, RegexFlags { multiline: true, ..RegexFlags::default() })
                .map(OutputPredicate::Matches)
                .map_err(|cause| invalid(&format!("has an invalid regular expression: {cause}")))?,
            "eq" | "==" | "neq" | "ne" | "!=" => OutputPredicate::Equals(value),
            "gt" | ">" => compares(Ordering::is_gt)?,
            "ge" | ">=" => compares(Ordering::is_ge)?,
            "lt" | "<" => compares(Ordering::is_lt)?,
            "le" | "<=" => compares(Ordering::is_le)?,
            _ => return Err(invalid("has an unknown operator").suggest(operator, ["contains", "matches"])),
        };
        Ok(Self {
            output_index,
            path,
            is_negated: negated != ["neq", "ne", "!="].contains(&operator.as_str()),
            predicate,
        })
    }

    pub(super) fn is_met(&self, outputs: &[String]) -> bool {
        let found = if self.path.is_empty() { None } else { self.select_json(&outputs[self.output_index]) };
        let output = match &found {
            Some(Json::String(text)) => text,
            Some(other) => &other.to_string(),
            None if self.path.is_empty() => &outputs[self.output_index],
            None => return false,
        };
        let passes = match &self.predicate {
            OutputPredicate::Contains(text) => match &found {
                Some(Json::Array(items)) => items.iter().any(|item| item == text),
                Some(Json::Object(fields)) => fields.contains_key(text),
                _ => output.contains(text),
            },
            OutputPredicate::Matches(pattern) => pattern.is_match(output.as_str()).unwrap_or(false),
            OutputPredicate::Equals(text) => match &found {
                Some(Json::Bool(flag)) => Value::from(text.as_str()).to_boolean() == Some(*flag),
                Some(Json::Number(number)) => text.parse().ok() == number.as_f64(),
                _ => output == text,
            },
            OutputPredicate::Compares(number, accepts) => {
                output.parse::<f64>().is_ok_and(|actual| accepts(actual.total_cmp(number)))
            }
        };
        passes != self.is_negated
    }

    fn select_json(&self, output: &str) -> Option<Json> {
        let step = |mut data: Json, key: &String| match &mut data {
            Json::Array(items) => {
                let index: isize = key.parse().ok()?;
                let position = usize::try_from(index).ok().or(items.len().checked_add_signed(index))?;
                items.get_mut(position).map(Json::take)
            }
            other => other.get_mut(key).map(Json::take),
        };
        self.path.iter().try_fold(serde_json::from_str(output).ok()?, step)
    }
}

/// Splits a path into its keys: `.a[0][b.c]` becomes `a`, `0` and `b.c`.
fn parse_path(mut path: &str) -> Option<Vec<String>> {
    let mut steps = Vec::new();
    while !path.is_empty() {
        let (step, rest) = match path.strip_prefix('.') {
            Some(rest) => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
            None => path.strip_prefix('[')?.split_once(']')?,
        };
        steps.push(step.trim_matches(['\'', '"']).to_owned());
        path = rest;
    }
    Some(steps)
}

#[cfg(test)]
mod tests {
    use super::WaitCondition;

    #[test]
    fn tests_text_outputs() {
        let outputs = ["port #1\nis up".to_owned(), "15".to_owned()];
        for (text, expected) in [
            ("result[0] contains #1", true),
            ("result[0] not contains 'is up'", false),
            (r"result[0] matches '^is \w+$'", true),
            ("result[-1] ge 15", true),
            ("result[1] != 15", false),
            ("result[0] lt 1", false),
        ] {
            assert_eq!(WaitCondition::parse(text, 2).unwrap().is_met(&outputs), expected, "{text}");
        }
    }

    #[test]
    fn selects_values_in_json() {
        let outputs = [r#"{"ports": {"Et1.5": {"mtu": 1500, "up": true}}, "names": ["a", "bc"]}"#.to_owned()];
        for (text, expected) in [
            ("result[0].ports['Et1.5'].mtu ge 1500", true),
            ("result[0]['ports']['Et1.5']['up'] eq True", true),
            ("result[0].names[-1] eq bc", true),
            ("result[0].names contains b", false),
            ("result[0].absent neq x", false),
        ] {
            assert_eq!(WaitCondition::parse(text, 1).unwrap().is_met(&outputs), expected, "{text}");
        }
    }

    #[test]
    fn refuses_invalid_conditions() {
        for text in
            ["result[2] eq 1", "result[-3] eq 1", "result[0] contains is up", "result[0] has x", "result[0] gt x", ""]
        {
            assert!(WaitCondition::parse(text, 2).is_err(), "{text}");
        }
    }
}
