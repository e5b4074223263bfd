//! Host patterns, and the translation of Python's regular expressions. A second line is text for the latter.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use runbook::internal::inventory::Inventory;
use runbook::internal::text::pattern::{PythonRegex, RegexFlags};

use super::{Target, inventory, or_shown};
use crate::seeds;

const HOSTS: &str =
    "lone\nfe80::1\n[web]\nweb[1:3].lab\né\n[db]\ndb[a:b]:22\nweb1.lab\n[prod:children]\nweb\ndb\n[empty]";

pub const TARGET: Target = Target {
    name: "patterns",
    check,
    seeds: || {
        let plays = seeds::case_files("", ".yml");
        let expressions = seeds::after("regexp: '", &plays);
        let with_text =
            expressions.iter().map(|expression| format!("{}\nport = 22 \\1", expression.trim_end_matches(['\'', '}'])));
        seeds::after("hosts: ", &plays).into_iter().chain(with_text).collect()
    },
    words: || {
        seeds::words(
            r"all web db prod empty lone localhost fe80::1 :& :! ~ ** [0] [-1] [1:] [0:2] [!a] (?P<n> (?P=n) (?i) (?x)
            (?a) (?# (?: (?= (?<! (?(1) \Z \A \b \d \w \1 \g<n> \g<0> \0 \101 \x41 \u00e9 [^] [[:alpha:]] {,2} {2} *? ++",
        )
    },
};

fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    match text.split_once('\n') {
        Some((expression, text)) => regular(expression, text),
        None => hosts(text),
    }
}

fn hosts(pattern: &str) {
    static INVENTORY: LazyLock<Inventory> = LazyLock::new(|| inventory(HOSTS.as_bytes()).expect("it is valid"));
    let Some(selected) = or_shown(INVENTORY.select(pattern)) else { return };
    assert_eq!(BTreeSet::from_iter(&selected).len(), selected.len());
    assert_eq!(INVENTORY.select_list(&[pattern, pattern]).ok(), Some(selected));
    let narrowed = |sign| INVENTORY.select(&format!("all,{sign}{pattern}")).ok().filter(|_| !pattern.contains(','));
    if let Some((with, without)) = narrowed('&').zip(narrowed('!')) {
        let mut both = [with, without].concat();
        both.sort();
        assert_eq!(both, INVENTORY.hosts());
    }
}

fn regular(expression: &str, text: &str) {
    let flags = RegexFlags { ignore_case: text.starts_with('i'), multiline: text.starts_with('m') };
    let Some(pattern) = or_shown(PythonRegex::new(expression, flags)) else {
        let escaped = PythonRegex::new(&PythonRegex::escape(expression), flags).expect("all is escaped");
        return assert_eq!(escaped.matches_whole(expression).ok(), Some(true));
    };
    or_shown(pattern.matches_whole(text));
    or_shown(pattern.replace(text, text, 0));
    if let Ok((same, _)) = pattern.replace(text, r"\g<0>", 0) {
        assert_eq!(same, text);
    }
}
