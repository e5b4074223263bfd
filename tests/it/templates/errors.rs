//! What an error says and where it points, and what is never evaluated.

use std::sync::Arc;

use runbook::internal::controller::{Controller, config};
use runbook::internal::template::{Templar, TemplateFileOptions};
use runbook::internal::value::{Error, ErrorKind, Value};
use runbook::map;

use super::{failure, render, scope, scope_of, written};
use crate::support::Project;

/// Its place and its trail, each as `file:line:column`.
fn places(error: &Error) -> Vec<String> {
    let places = error.location.iter().chain(error.related_locations.iter().map(|(_, place)| place));
    places.map(|place| place.to_string().rsplit('/').next().unwrap_or_default().to_owned()).collect()
}

#[test]
fn an_undefined_variable_is_named_by_its_whole_path() {
    let error = failure("a\n  {{ users[n - 2].nmae.first }}");
    assert_eq!(error.kind, ErrorKind::UndefinedAttribute);
    assert_eq!(
        error.message,
        "`users[1].nmae.first` is undefined: `users[1]` is a mapping that has no attribute `nmae`"
    );
    assert_eq!((places(&error), &error.hints[..]), (vec!["play.yml:2:6".into()], &["did you mean `name`?".into()][..]));
    assert_eq!(failure("{{ usres.x }}").hints, ["did you mean `users`?"]);
}

#[test]
fn an_error_leads_back_through_includes_and_variables() {
    let error = failure("{{ lookup('template', 'outer.j2') }}");
    assert_eq!(places(&error), ["vars.yml:12:14", "inner.j2:2:8", "outer.j2:2:4", "play.yml:1:4"]);
}

#[test]
fn a_place_is_found_in_quoted_folded_and_split_yaml() {
    let tasks = "- debug: {msg: \"a\\n \\\"{{ 1 | uper }}\"}\n  ignore_errors: true\n\
                 - debug: verbosity=0 msg={{ nope }}\n  ignore_errors: true\n\
                 - debug:\n    msg: >-\n      nope\n      {{ nope }}";
    Project::with_tasks(tasks).run("apply play.yml").says("play.yml:4:34").says("play.yml:6:33").says("play.yml:11:14");
}

#[test]
fn each_mistake_has_its_cause_and_column() {
    for (template, cause, column) in [
        ("{% for i in l %}{% if i %}{% endfor %}", "this `if` has no `endif`", 20),
        ("a {{ n", "never closed", 3),
        ("{{ '%s' % not is odd }}", "`not` stands where a value belongs", 11),
        ("{{ n == not (n) }}", "`not` stands where a value belongs", 9),
        ("{% for x in 1, 2 %}{{ x | uper }}{% endfor %}", "no filter named `uper`", 27),
        ("{{ s | default(bool=1) }}", "`default` has no argument `bool`", 8),
        ("{{ s | upper(1) }}", "at most 0 arguments", 8),
        ("x{{ 'port' + n }}", "`+` does not work on text and a number", 5),
        ("{{ d.items }}", "not a method", 4),
        ("{% for a, b in [[1]] %}{% endfor %}", "cannot unpack", 16),
        ("#jinja2:trim_block:True\n{{ n }}", "cannot set `trim_block`", 9),
    ] {
        let error = failure(template);
        assert!(error.message.contains(cause), "{template}: {error}");
        assert_eq!(places(&error), [format!("play.yml:1:{column}")], "{template}");
    }
    assert!(failure("{{ circle }}").message.contains("in terms of itself"));
    assert!(failure("{{ lookup('env', {{ key }}) }}").hints[0].contains("without `{{ }}`"));
}

#[test]
fn errors_are_listed_without_rendering() {
    let templar = Templar::new(Arc::default(), &[]);
    let messages = |findings: Vec<runbook::internal::template::TemplateProblem>| {
        findings.iter().map(|problem| problem.error.to_string()).collect::<Vec<_>>()
    };
    let unknown =
        ["filter named `uper`", "test named `od`", "lookup named `fiel`"].map(|name| format!("there is no {name}"));
    assert_eq!(
        messages(templar.check_template(&written("{{ a | uper | select('od') }} {{ q('fiel', b) | first }}"))),
        unknown
    );
    assert_eq!(messages(templar.check_expression(&written("a is od"))), unknown[1..2]);
    let project = Project::new(&[("a.j2", "fine {{ nope }}\n{% if %}")]);
    let findings = templar.check_file(&project.path().join("a.j2"), &TemplateFileOptions::default());
    assert_eq!(findings.iter().map(|problem| places(&problem.error)).collect::<Vec<_>>(), [["a.j2:2:7"]]);
}

#[test]
fn text_from_outside_is_never_evaluated() {
    let scope = scope().with_extra_variables(map! { "outside" => "n == 3", "braces" => "{{ n }}" });
    assert_eq!(render(&scope, "{{ [braces] }}").unwrap(), Value::from(vec!["{{ n }}"]));
    for condition in ["{{ outside }}", "true and {{ outside }}", "{{ outside | trim }}", "{{ [outside] }} == 1"] {
        let error = scope.evaluate_condition(&written(condition).into()).expect_err(condition);
        assert!(error.message.contains("not evaluated"), "{condition}: {error}");
    }
    assert!(scope.evaluate(&"n".into()).is_err());
    assert_eq!(scope.evaluate(&written("'{{ outside }}'")).unwrap(), Value::from("n == 3"));
    let raw = render(&scope, "{% raw %}{{ n }}{% endraw %}").unwrap();
    assert_eq!(scope.render(&raw).unwrap(), Value::from("{{ n }}"));
}

#[test]
fn a_condition_must_be_a_boolean_unless_the_switch_is_set() {
    let error = scope().evaluate_condition(&written("s").into()).unwrap_err();
    assert!(error.hints.iter().any(|hint| hint.contains("ANSIBLE_ALLOW_BROKEN_CONDITIONALS")), "{error:?}");
    let mut controller = Controller::default();
    controller.config.set(config::ALLOW_BROKEN_CONDITIONALS, true);
    let lenient = scope_of(controller);
    assert_eq!(["s", "nothing"].map(|text| lenient.evaluate_condition(&written(text).into()).unwrap()), [true, false]);
}

#[test]
fn inspecting_marks_only_what_is_undefined() {
    let marked = vec![Value::from(1), "<< error 1 - 'nope' is undefined >>".into()];
    assert_eq!(scope().evaluate_with_markers(&written("built")).unwrap(), Value::from(marked));
    assert!(scope().evaluate_with_markers(&written("partly")).is_err());
}
