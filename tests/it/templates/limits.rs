//! Templates that would never end or never fit, and the work that must not be done.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use runbook::internal::value::{Map, Value};
use runbook::map;

use super::{failure, render, scope, written};

#[test]
fn each_limit_names_itself() {
    let doubling = |start: &str, next: &str| {
        format!(
            "{{% set a = namespace(x={start}) %}}{{% for i in range(600) %}}{{% set a.x = {next} %}}{{% endfor %}}{{{{ a.x }}}}"
        )
    };
    for (template, limit) in [
        ("{{ 'a' * 10 ** 12 }}", "64 MiB"),
        ("{{ 'a'.center(10 ** 12) }}", "64 MiB"),
        ("{{ ['a' * 10 ** 7] * 99 }}", "256 MiB"),
        ("{{ [1] * 10 ** 12 }}", "1000000 items"),
        ("{{ range(10 ** 12) | list }}", "1000000 items"),
        ("{{ '%999999999999d' % 1 }}", "10000 characters"),
        ("{{ 2 ** 999 }}", "128 bits"),
        (
            "{% for i in range(99) %}{% for j in range(10 ** 6) %}{% break %}{% endfor %}{% endfor %}",
            "10000000 loop iterations",
        ),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "50 levels"),
        ("{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}", "50 levels"),
        ("{{ lookup('template', 'self.j2') }}", "32 levels"),
        ("{{ lookup('template', 'look.j2') }}", "100 levels"),
        ("{% set _ = l.append(l) %}{{ l }}", "512 levels"),
        (&doubling("1", "[a.x]"), "512 levels"),
        (&doubling("'a'", "a.x ~ a.x"), "64 MiB"),
        (&format!("{{{{ {}1{} }}}}", "(".repeat(200), ")".repeat(200)), "150 levels"),
        (&format!("{{{{ {}1 }}}}", "-".repeat(50_000)), "1000 operators"),
        (&format!("{{% if n %}}{}{{% endif %}}", "{% elif n %}".repeat(5000)), "1000 `elif`s"),
    ] {
        let error = failure(template);
        assert!(error.message.contains(&format!("limit of {limit}")), "{template:.80}: {error}");
    }
}

/// `v0` is `last`, and each of the others is `link` with `@` standing for the one before it.
fn chain(length: usize, link: &str, last: &str) -> Map {
    let template = |at: usize| if at == 0 { last.to_owned() } else { link.replace('@', &format!("v{}", at - 1)) };
    (0..=length).map(|at| (format!("v{at}"), written(&template(at)))).collect()
}

#[test]
fn all_limits_together_fit_the_stack() {
    let last = "{% macro f(k) %}{{ f(k - 1) if k else lookup('template', 'self.j2') }}{% endmacro %}{{ f(45) }}";
    let scope = scope().with_extra_variables(chain(90, "{{ [@] | first }}", last));
    assert!(render(&scope, "{{ v90 }}").unwrap_err().message.contains("limit of 32 levels"));
}

#[test]
fn a_variable_is_rendered_once_however_often_it_is_used() {
    let scope = scope().with_extra_variables(chain(90, "{{ @ + @ }}", "{{ 1 }}"));
    assert_eq!(render(&scope, "{{ v90 }}").unwrap(), Value::from(1_i128 << 90));
}

#[test]
fn plain_collections_come_back_without_being_copied() {
    let names: Arc<Vec<Value>> = Arc::new((0..1000).map(|at| written(&format!("n{at}")).into()).collect());
    let scope = scope().with_extra_variables(
        map! { "groups" => map! { "all" => Value::List(names.clone()), "other" => written("{{ nope }}") } },
    );
    for template in
        ["{{ groups['all'] }}", "{{ groups.all | default([]) | list }}", "{% set g = groups.all %}{{ g if g[0] }}"]
    {
        let result = render(&scope, template).unwrap();
        assert!(matches!(result, Value::List(items) if Arc::ptr_eq(&items, &names)), "{template}");
    }
}

#[test]
fn no_jumble_of_syntax_panics() {
    const PIECES: &str = "{{ {{ }} }} {% %} {%- -%} {# #} ( ) [ ] { } , , : . | ~ + - * ** / % == < = ' \" \\ é \u{a0} \n 0 1 2.5 \
                          'é' '%s' n s l d day nope omit loop if else in is not and for set with macro call raw endraw endif \
                          endfor endset endmacro break default map first split pop format range";
    let pieces: Vec<_> = PIECES.split(' ').collect();
    let jumble = prop::collection::vec(prop::sample::select(pieces), 1..7).prop_map(|pieces| pieces.join(" "));
    let scope = scope();
    let config = Config { cases: 3000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    proptest!(config, |(jumble in jumble)| {
        for template in [format!("{{{{ {jumble} }}}}"), format!("{{% for i in l %}}{{% {jumble} %}}{{% endfor %}}"), jumble] {
            if let Err(error) = scope.render_unless_omitted(&written(&template).into()) {
                prop_assert!(error.location.is_some(), "{template}: {error}");
            }
        }
    });
}
