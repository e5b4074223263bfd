//! Picking values out of what a device printed.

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

/// The groups of each match.
pub fn rows<'a, const N: usize>(text: &'a str, pattern: &'static str) -> impl Iterator<Item = [&'a str; N]> {
    compiled(pattern).captures_iter(text).map(|found| found.extract().1)
}

/// The one group of each match.
pub fn all<'a>(text: &'a str, pattern: &'static str) -> Vec<&'a str> {
    rows(text, pattern).map(|[found]| found.trim()).collect()
}

/// The one group of the first match.
pub fn first<'a>(text: &'a str, pattern: &'static str) -> Option<&'a str> {
    rows(text, pattern).next().map(|[found]| found.trim())
}

pub fn number(text: &str, pattern: &'static str) -> Option<i64> {
    first(text, pattern)?.parse().ok()
}

/// The text, cut before each match.
pub fn paragraphs<'a>(text: &'a str, start: &'static str) -> Vec<&'a str> {
    let starts: Vec<_> = compiled(start).find_iter(text).map(|found| found.start()).chain([text.len()]).collect();
    starts.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect()
}

/// Addresses such as `192.0.2.1/24`, as facts list them.
pub fn addresses<'a>(prefixes: impl IntoIterator<Item = [&'a str; 2]>) -> Value {
    prefixes.into_iter().map(|[address, subnet]| crate::map! { "address" => address, "subnet" => subnet }).collect()
}

/// The ports, with the lists of all their addresses.
pub fn with_all_addresses(ports: Map) -> Map {
    let all = |family| {
        let entries = ports.values().filter_map(|port| port.get(family)).flat_map(Value::as_items);
        entries.filter_map(|entry| entry.get("address")).collect::<Value>()
    };
    crate::map! { "all_ipv4_addresses" => all("ipv4"), "all_ipv6_addresses" => all("ipv6"), "interfaces" => ports }
}

/// Adds an entry to the list of a port's neighbours.
pub fn add_neighbor(neighbors: &mut Map, port: &str, neighbor: Map) {
    let list = neighbors.entry(port.into()).or_insert_with(|| Vec::<Value>::new().into());
    list.as_list_mut().into_iter().for_each(|list| list.push(neighbor.clone().into()));
}
