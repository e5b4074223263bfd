//! Extracts facts from a device's text output with regular expressions.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};

use crate::value::{Map, Value};

/// Each pattern is compiled once, and only if it is used.
fn compiled(pattern: &'static str) -> &'static Regex {
    static COMPILED: LazyLock<Mutex<HashMap<&str, &Regex>>> = LazyLock::new(Mutex::default);
    let compile =
        || &*Box::leak(Box::new(RegexBuilder::new(pattern).multi_line(true).build().expect("a fixed pattern")));
    COMPILED.lock().entry(pattern).or_insert_with(compile)
}

/// The capture groups of each match.
pub(super) fn capture_groups<'a, const N: usize>(
    text: &'a str,
    pattern: &'static str,
) -> impl Iterator<Item = [&'a str; N]> {
    compiled(pattern).captures_iter(text).map(|found| found.extract().1)
}

/// The single capture group of each match, trimmed.
pub(super) fn all_matches<'a>(text: &'a str, pattern: &'static str) -> Vec<&'a str> {
    capture_groups(text, pattern).map(|[found]| found.trim()).collect()
}

/// The single capture group of the first match, trimmed.
pub(super) fn first_match<'a>(text: &'a str, pattern: &'static str) -> Option<&'a str> {
    first_match_untrimmed(text, pattern).map(str::trim)
}

/// For the facts in which Ansible keeps the spaces that a device prints.
pub(super) fn first_match_untrimmed<'a>(text: &'a str, pattern: &'static str) -> Option<&'a str> {
    capture_groups(text, pattern).next().map(|[found]| found)
}

pub(super) fn first_number(text: &str, pattern: &'static str) -> Option<i64> {
    first_match(text, pattern)?.parse().ok()
}

/// Splits the text before each match of `start`. Any text before the first match is dropped.
pub(super) fn split_before<'a>(text: &'a str, start: &'static str) -> Vec<&'a str> {
    let starts: Vec<_> = compiled(start).find_iter(text).map(|found| found.start()).chain([text.len()]).collect();
    starts.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect()
}

/// Converts pairs of an address and its subnet, such as `192.0.2.1` and `24`, to the form in which facts list them.
pub(super) fn address_facts<'a>(prefixes: impl IntoIterator<Item = [&'a str; 2]>) -> Value {
    prefixes.into_iter().map(|[address, subnet]| crate::map! { "address" => address, "subnet" => subnet }).collect()
}

/// The `interfaces` fact, together with `all_ipv4_addresses` and `all_ipv6_addresses`.
pub(super) fn with_all_addresses(ports: Map) -> Map {
    let all = |family| {
        let entries = ports.values().filter_map(|port| port.get(family)).flat_map(Value::as_items);
        entries.filter_map(|entry| entry.get("address")).collect::<Value>()
    };
    crate::map! { "all_ipv4_addresses" => all("ipv4"), "all_ipv6_addresses" => all("ipv6"), "interfaces" => ports }
}

/// Adds an entry to the list of an interface's neighbors.
pub(super) fn add_neighbor(neighbors: &mut Map, port: &str, neighbor: Map) {
    let list = neighbors.entry(port.into()).or_insert_with(|| Vec::<Value>::new().into());
    if let Some(list) = list.as_list_mut() {
        list.push(neighbor.into());
    }
}
