//! The conditions of `wait_for`, such as `result[0] contains 'is up'`.

use std::cmp::Ordering;

use serde_json::Value as Json;

use crate::text::pattern::{RegexFlags, compile_regex};
use crate::value::{Error, Result, Value};

pub struct Condition {
    output: usize,
    /// The keys and indexes that lead into an output that is JSON.
    path: Vec<String>,
    negated: bool,
    test: Test,
}

enum Test {
    Contains(String),
    Matches(fancy_regex::Regex),
    Equals(String),
    Compares(f64, fn(Ordering) -> bool),
}

impl Condition {
    /// `outputs` is how many commands there are.
    pub fn parse(text: &str, outputs: usize) -> Result<Self> {
        let fault = |cause: &str| Error::new(format!("the condition `{text}` {cause}"));
        let malformed = || fault("is not of the form `result[0] contains 'some text'`");
        // A `#` starts no comment here.
        let words = shlex::split(&text.replace('#', "\u{e000}")).ok_or_else(malformed)?;
        let words: Vec<_> = words.iter().map(|word| word.replace('\u{e000}', "#")).collect();
        let (subject, negated, operator, value) = match &words[..] {
            [subject, operator, value] => (subject, false, operator, value.clone()),
            [subject, not, operator, value] if not == "not" => (subject, true, operator, value.clone()),
            _ => return Err(malformed()),
        };
        let (index, path) = subject.strip_prefix("result[").and_then(|it| it.split_once(']')).ok_or_else(malformed)?;
        let (index, path) = index.parse::<isize>().ok().zip(steps(path)).ok_or_else(malformed)?;
        let output = usize::try_from(index).ok().or(outputs.checked_add_signed(index)).filter(|at| *at < outputs);
        let output = output.ok_or_else(|| fault("is about a command that is not there: the first is `result[0]`"))?;
        let compares = |is| value.parse().map(|it| Test::Compares(it, is)).map_err(|_| fault("needs a number"));
        let test = match operator.as_str() {
            "contains" => Test::Contains(value),
            "matches" => compile_regex(&value, RegexFlags { multiline: true, ..RegexFlags::default() })
                .map(Test::Matches)
                .map_err(|cause| fault(&format!("has no regular expression: {cause}")))?,
            "eq" | "==" | "neq" | "ne" | "!=" => Test::Equals(value),
            "gt" | ">" => compares(Ordering::is_gt)?,
            "ge" | ">=" => compares(Ordering::is_ge)?,
            "lt" | "<" => compares(Ordering::is_lt)?,
            "le" | "<=" => compares(Ordering::is_le)?,
            _ => return Err(fault("has an unknown operator").suggest(operator, ["contains", "matches"])),
        };
        Ok(Self { output, path, negated: negated != ["neq", "ne", "!="].contains(&operator.as_str()), test })
    }

    pub fn holds(&self, outputs: &[String]) -> bool {
        let found = if self.path.is_empty() { None } else { self.find_in(&outputs[self.output]) };
        let output = match &found {
            Some(Json::String(text)) => text,
            Some(other) => &other.to_string(),
            None if self.path.is_empty() => &outputs[self.output],
            None => return false,
        };
        let passes = match &self.test {
            Test::Contains(text) => match &found {
                Some(Json::Array(items)) => items.iter().any(|item| item == text),
                Some(Json::Object(fields)) => fields.contains_key(text),
                _ => output.contains(text),
            },
            Test::Matches(pattern) => pattern.is_match(output.as_str()).unwrap_or(false),
            Test::Equals(text) => match &found {
                Some(Json::Bool(flag)) => Value::from(text.as_str()).to_boolean() == Some(*flag),
                Some(Json::Number(number)) => text.parse().ok() == number.as_f64(),
                _ => output == text,
            },
            Test::Compares(number, is) => output.parse::<f64>().is_ok_and(|it| is(it.total_cmp(number))),
        };
        passes != self.negated
    }

    fn find_in(&self, output: &str) -> Option<Json> {
        let step = |mut data: Json, key: &String| match &mut data {
            Json::Array(items) => {
                let index: isize = key.parse().ok()?;
                let at = usize::try_from(index).ok().or(items.len().checked_add_signed(index))?;
                items.get_mut(at).map(Json::take)
            }
            other => other.get_mut(key).map(Json::take),
        };
        self.path.iter().try_fold(serde_json::from_str(output).ok()?, step)
    }
}

/// `.a[0][b.c]` as `a`, `0` and `b.c`.
fn steps(mut path: &str) -> Option<Vec<String>> {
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
    use super::Condition;

    #[test]
    fn judges_outputs() {
        let outputs = ["port #1\nis up".to_owned(), "15".to_owned()];
        for (text, holds) in [
            ("result[0] contains #1", true),
            ("result[0] not contains 'is up'", false),
            (r"result[0] matches '^is \w+$'", true),
            ("result[-1] ge 15", true),
            ("result[1] != 15", false),
            ("result[0] lt 1", false),
        ] {
            assert_eq!(Condition::parse(text, 2).unwrap().holds(&outputs), holds, "{text}");
        }
    }

    #[test]
    fn looks_into_json() {
        let outputs = [r#"{"ports": {"Et1.5": {"mtu": 1500, "up": true}}, "names": ["a", "bc"]}"#.to_owned()];
        for (text, holds) in [
            ("result[0].ports['Et1.5'].mtu ge 1500", true),
            ("result[0]['ports']['Et1.5']['up'] eq True", true),
            ("result[0].names[-1] eq bc", true),
            ("result[0].names contains b", false),
            ("result[0].absent neq x", false),
        ] {
            assert_eq!(Condition::parse(text, 1).unwrap().holds(&outputs), holds, "{text}");
        }
    }

    #[test]
    fn refuses_what_could_never_hold() {
        for text in
            ["result[2] eq 1", "result[-3] eq 1", "result[0] contains is up", "result[0] has x", "result[0] gt x", ""]
        {
            assert!(Condition::parse(text, 2).is_err(), "{text}");
        }
    }
}
