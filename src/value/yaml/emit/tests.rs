//! Tests of the YAML emitter.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Quoting, YamlStyle, dump, to_block};
use crate::map;
use crate::value::{Map, SourceText, Value, yaml};

fn any_text() -> impl Strategy<Value = Value> {
    let word = "yes|~|null|0644|1e3|1:30|1_0|\\.inf|2024-01-05|<<|=|---|\\.\\.\\.|[a-z]{1,12}";
    let punctuation = "[ \n]{1,2}|[-?:,\\[\\]{}#&*!|>'\"%@`\\\\\t\r\u{85}\u{a0}\u{feff}é😀]";
    proptest::string::string_regex(&format!("({word}|{punctuation}| ){{0,12}}")).unwrap().prop_map(Value::from)
}

fn any_value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        1 => any::<Option<bool>>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_map(Value::from),
        6 => any_text(),
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((any_text(), inner), 0..4).prop_map(|entries| Map::from_iter(entries).into()),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn emitted_yaml_loads_back(value in any_value(), indent in 2..6usize, width in 10..90usize, flow: Option<bool>) {
        for text in [dump(&value, &YamlStyle { indent, width, flow, ..YamlStyle::default() }), to_block(&value)] {
            let loaded = yaml::load_data(&SourceText::new("test", text.as_str()));
            prop_assert_eq!(loaded.as_ref().ok(), Some(&value), "{}", text);
        }
    }
}

#[test]
fn a_diff_shows_text_line_by_line_and_keys_in_their_order() {
    let value = map! { "script" => "if x; then \n\ty\nfi\n", "args" => vec!["on", "a b"], "empty" => Map::new() };
    assert_eq!(to_block(&value.into()), "script: |\n  if x; then \n  \ty\n  fi\nargs:\n- 'on'\n- a b\nempty: {}\n");
}

#[test]
fn kept_blank_lines_end_the_document_with_a_marker() {
    let style = YamlStyle { quoting: Quoting::Literal, ..YamlStyle::default() };
    assert_eq!(dump(&"a\n\n".into(), &style), "|+\n  a\n\n...\n");
}

#[test]
fn line_and_paragraph_separators_are_escaped() {
    assert_eq!(dump(&"a\u{2028}b\u{2029}".into(), &YamlStyle::default()), "\"a\\Lb\\P\"\n");
}

#[test]
fn an_indented_line_is_not_folded() {
    let style = YamlStyle { quoting: Quoting::Folded, width: 10, ..YamlStyle::default() };
    assert_eq!(dump(&"a\n indented for long".into(), &style), ">-\n  a\n   indented for long\n");
}
