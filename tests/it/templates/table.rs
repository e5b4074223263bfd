//! Tables of templates and their values.
//!
//! A line is `TEMPLATE  ==>  JSON`, or `fails` or `omitted` in place of the JSON. `when: ` before a template makes it a
//! condition, and `⏎` and `␍` stand for line ends.

use runbook::internal::value::Value;

use super::{scope, written};

fn check(table: &str) {
    let scope = scope();
    let differs = |line: &&str| {
        let (template, expected) = line.split_once("  ==>  ").expect("a template and its value");
        let template = template.replace('⏎', "\n").replace('␍', "\r");
        let result = match template.strip_prefix("when: ") {
            Some(condition) => {
                scope.evaluate_condition(&written(condition).into()).map(|holds| Some(Value::from(holds)))
            }
            None => scope.render_unless_omitted(&written(&template).into()),
        };
        let is_same = match &result {
            Ok(Some(value)) => serde_json::from_str(expected).ok() == Some(value.to_json()),
            Ok(None) => expected == "omitted",
            Err(_) => expected == "fails",
        };
        (!is_same).then(|| format!("{line}\n    but got {result:?}"))
    };
    let lines: Vec<_> = table.lines().filter(|line| !line.is_empty() && !line.starts_with("# ")).collect();
    let differences: Vec<_> = lines.iter().filter_map(differs).collect();
    assert!(!lines.is_empty() && differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn values_are_those_of_ansible() {
    check(include_str!("same.txt"));
}

#[test]
fn deliberate_differences_hold() {
    check(include_str!("different.txt"));
}
