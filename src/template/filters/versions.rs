//! Compares version numbers, for the `version_sort` filter and the `version` test.

use itertools::Itertools;

use super::{Filter, PluginCall, input};
use crate::text::pattern::{Captures, PythonRegex, RegexFlags};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[Filter::new(&["community.general.version_sort"], &["reverse"], version_sort)];

const STRICT: &str = r"(?a)^(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?$";
const SEMANTIC: &str = r"(?ax) ^ (0|[1-9]\d*) \. (0|[1-9]\d*) \. (0|[1-9]\d*)
    (?: - ([0-9A-Za-z-]+ (?:\.[0-9A-Za-z-]+)*) )?  (?: \+ [0-9A-Za-z-]+ (?:\.[0-9A-Za-z-]+)* )? $";
const PEP_440: &str = r"(?aix) ^ \s* v? (?:(\d+)!)? (\d+(?:\.\d+)*)
    (?: [-_.]? (alpha|a|beta|b|preview|pre|c|rc) [-_.]? (\d*) )?
    (?: -(\d+) | [-_.]? (?:post|rev|r) [-_.]? (\d*) )?
    (?: [-_.]? dev [-_.]? (\d*) )?
    (?: \+ ([a-z0-9]+ (?:[-_.][a-z0-9]+)*) )? \s* $";

/// A value that sorts as the version does under `scheme`.
pub(crate) fn sort_key(version: &str, scheme: &str) -> Result<Value> {
    let (grammar, key): (_, fn(&Captures) -> Vec<Value>) = match scheme {
        "loose" => return Ok(loose_key(version)),
        "strict" => (STRICT, strict_key),
        "pep440" => (PEP_440, pep_440_key),
        _ => (SEMANTIC, semantic_key),
    };
    let parts = PythonRegex::new(grammar, RegexFlags::default())?.search(version)?;
    parts.map(|parts| key(&parts).into()).ok_or_else(|| Error::new(format!("`{version}` is not a {scheme} version")))
}

fn number_or_text(part: &str) -> Value {
    let number = part.parse::<i128>().ok().filter(|_| part.starts_with(|c: char| c.is_ascii_digit()));
    number.map_or_else(|| part.into(), Value::from)
}

/// Splits a version into runs of digits, of lower-case letters and of other characters, and drops the dots.
fn loose_key(version: &str) -> Value {
    let runs = version.chars().chunk_by(|c| (c.is_ascii_digit(), c.is_ascii_lowercase(), *c == '.'));
    runs.into_iter()
        .filter(|((.., is_dot), _)| !is_dot)
        .map(|(_, run)| number_or_text(&String::from_iter(run)))
        .collect()
}

fn group<'t>(parts: &Captures<'t>, index: usize) -> Option<&'t str> {
    parts.get(index).map(|part| part.as_str())
}

fn number(parts: &Captures, index: usize) -> Value {
    group(parts, index).filter(|digits| !digits.is_empty()).map_or(0.into(), number_or_text)
}

fn strict_key(parts: &Captures) -> Vec<Value> {
    let stage = group(parts, 4).unwrap_or("final");
    vec![number(parts, 1), number(parts, 2), number(parts, 3), stage.into(), number(parts, 5)]
}

/// Pairs each identifier with a rank, which orders numbers against text. `is_higher` selects the kind that sorts last.
fn rank_identifiers<'a>(identifiers: impl Iterator<Item = &'a str>, is_higher: fn(&Value) -> bool) -> Value {
    identifiers.map(number_or_text).map(|identifier| vec![is_higher(&identifier).into(), identifier]).collect()
}

fn semantic_key(parts: &Captures) -> Vec<Value> {
    let prerelease = group(parts, 4);
    let identifiers = rank_identifiers(prerelease.into_iter().flat_map(|prerelease| prerelease.split('.')), |part| {
        part.as_str().is_some()
    });
    vec![number(parts, 1), number(parts, 2), number(parts, 3), prerelease.is_none().into(), identifiers]
}

fn pep_440_key(parts: &Captures) -> Vec<Value> {
    let mut release = group(parts, 2).unwrap_or_default().split('.').map(number_or_text).collect_vec();
    while release.pop_if(|part| !part.is_truthy()).is_some() {}
    let post = [5, 6].into_iter().find(|index| parts.get(*index).is_some()).map(|index| number(parts, index));
    let is_development = parts.get(7).is_some();
    let stage = match group(parts, 3).map(str::to_lowercase).as_deref() {
        None if post.is_none() && is_development => 0,
        Some("a" | "alpha") => 1,
        Some("b" | "beta") => 2,
        Some(_) => 3,
        None => 4,
    };
    let local = group(parts, 8).map(str::to_lowercase);
    let local =
        rank_identifiers(local.iter().flat_map(|local| local.split(['-', '_', '.'])), |part| part.as_str().is_none());
    let post = post.unwrap_or((-1).into());
    let development = vec![(!is_development).into(), number(parts, 7)];
    vec![number(parts, 1), release.into(), stage.into(), number(parts, 4), post, development.into(), local]
}

fn version_sort(value: &Value, call: &PluginCall) -> Result<Value> {
    let pairs =
        input::list(value)?.iter().map(|item| input::text(item).map(|text| (loose_key(text), item))).try_collect()?;
    Ok(Value::sort_keyed(pairs, call.flag("reverse", false))?.into_iter().map(|(_, item)| item).collect())
}
