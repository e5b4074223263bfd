//! `key=value` and a command's words: nothing is lost, and any text can be quoted.

use runbook::internal::text::words::{split_arguments, split_command};
use runbook::internal::value::{Text, Value};

use super::{Target, or_shown, written};
use crate::seeds;

pub const TARGET: Target = Target {
    name: "arguments",
    check,
    seeds: || {
        let plays = seeds::case_files("", ".yml");
        ["shell: ", "command: ", "debug: ", "set_fact: "].iter().flat_map(|task| seeds::after(task, &plays)).collect()
    },
    words: || seeds::words(r#"chdir= a= \= {{ }} {% %} {# #} \" \' \\ \n \x41 \u00e9 \ud800 \U0001F600"#),
};

fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    or_shown(split_arguments(&written(text), &|key| key == "chdir"));
    if let Ok((options, rest)) = split_arguments(&Text::from(text), &|_| true) {
        assert!(!options.values().filter_map(Value::as_text).chain(&rest).any(Text::is_trusted));
    }
    if let Ok((_, rest)) = split_arguments(&written(text), &|_| false)
        && !text.contains('\\')
    {
        assert_eq!(rest.as_ref().map_or("", |rest| rest.trim()), text.trim());
    }

    let escape = |c: char| if c.is_alphanumeric() { c.into() } else { format!("\\U{:08x}", u32::from(c)) };
    let option = format!("a=\"{}\" b=1", String::from_iter(text.chars().map(escape)));
    let (options, _) = split_arguments(&written(&option), &|_| true).expect("all is escaped");
    assert_eq!(options.get("a").and_then(Value::as_str), Some(text));

    if let Some(words) = split_command(text) {
        let quoted = Vec::from_iter(words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))));
        assert_eq!(split_command(&quoted.join(" ")), Some(words));
    }
}
