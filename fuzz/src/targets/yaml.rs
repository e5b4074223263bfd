//! YAML: what is loaded can be written, and loads back the same. JSON means what it means to serde_json.

use runbook::internal::value::yaml::emit::{Quoting, YamlStyle, dump};
use runbook::internal::value::{SourceText, Value, yaml};

use super::{Target, or_shown};
use crate::seeds;

pub const TARGET: Target = Target {
    name: "yaml",
    check,
    seeds: || {
        let files =
            [seeds::case_files("yaml", ".yml"), seeds::case_files("vars", ".yml"), seeds::case_files("", ".json")]
                .concat();
        [seeds::in_pieces(&files, 8), vec![seeds::file("tests/it/filters/variables.yml")]].concat()
    },
    words: || {
        seeds::words(
            r#"--- ... %YAML_PARAMETERS %TAG &a *a <<: ? |+ |- >2 ! !unsafe !vault !!str !!int !!float !!bool !!null !!binary
            !!timestamp !!set !!omap !!pairs ~ yes 0x1F 0b1 0644 1_0 1:30 1.5e+3 .inf .nan 2024-02-29
            2001-12-14T21:59:43.1-05:00 \x41 \u00e9 \ud83d\ude00 \U0001F600 \N \L {"__ansible_unsafe":"#,
        )
    },
};

fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let source = SourceText::new("vars.yml", text);
    let project = or_shown(yaml::load_project(&source, &|_, _| ()));
    for document in yaml::load_documents(&source).iter().flatten().filter(|_| !text.contains("vault")) {
        loads_back(document, input.iter().map(|byte| usize::from(*byte)).sum());
    }
    // serde_json rounds a whole number beyond 64 bits.
    let has_long_number = text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 18);
    if let Ok(json) = serde_json::from_str::<serde_json::Value>(text)
        && !(has_long_number || text.contains("__ansible"))
    {
        assert_eq!(project, Some(json.into()));
    }
}

fn loads_back(value: &Value, choice: usize) {
    let load = |text: &str| yaml::load_data(&SourceText::new("dump", text)).ok();
    let block = yaml::to_block(value);
    assert_eq!(load(&block).as_ref(), Some(value), "{block}");
    let style = YamlStyle {
        indent: 2 + choice % 7,
        width: 10 + choice % 31,
        flow: [None, Some(true), Some(false)][choice % 3],
        quoting: [Quoting::Plain, Quoting::Single, Quoting::Double, Quoting::Literal, Quoting::Folded][choice % 5],
        canonical: choice.is_multiple_of(11),
        ..YamlStyle::default()
    };
    let styled = dump(value, &style);
    assert_eq!(load(&styled).as_ref(), Some(value), "{style:?}\n{styled}");
}
