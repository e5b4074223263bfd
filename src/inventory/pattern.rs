//! Selects hosts by patterns such as `web:&staging:!web[0]`.

use std::net::Ipv6Addr;

use indexmap::IndexSet;
use itertools::Itertools;

use super::graph::{ALL, InventoryGraph};
use super::{HostId, address};
use crate::controller::config;
use crate::text::pattern::{RegexFlags, compile_regex};
use crate::value::{Error, Result};

/// Splits a pattern into terms at its commas. A pattern without commas is split at colons and spaces, unless it is an
/// IPv6 address or a host with a port.
pub(super) fn split_terms(pattern: &str) -> Vec<&str> {
    let pattern = pattern.trim();
    let terms = if pattern.contains(',') {
        pattern.split(',').collect()
    } else if pattern.parse::<Ipv6Addr>().is_ok() || address::split_port(pattern).1.is_some() {
        vec![pattern]
    } else {
        let separators = address::outside_brackets(pattern).filter(|(_, c)| *c == ':' || c.is_ascii_whitespace());
        let ends = separators.map(|(position, _)| position).chain([pattern.len()]);
        ends.scan(0, |start, end| Some(&pattern[std::mem::replace(start, end + 1)..end])).collect_vec()
    };
    terms.into_iter().map(str::trim).filter(|term| !term.is_empty()).collect()
}

/// Returns the union of the plain terms (or `all` if there are none), intersected with each `&` term and without each
/// `!` term.
pub(super) fn select(graph: &InventoryGraph, terms: &[&str]) -> Result<Vec<HostId>> {
    select_with(graph, terms, report_mismatch)
}

/// What to do about a name that matches no host and no group.
type OnMismatch = fn(&InventoryGraph, &str) -> Result<()>;

pub(super) fn select_with(graph: &InventoryGraph, terms: &[&str], on_mismatch: OnMismatch) -> Result<Vec<HostId>> {
    let (narrowing, plain): (Vec<&str>, Vec<&str>) = terms.iter().partition(|term| term.starts_with(['&', '!']));
    let mut hosts = if plain.is_empty() { graph.members(ALL) } else { IndexSet::new() };
    for term in plain {
        match graph.listed().get(term) {
            Some(host) => hosts.extend([*host]),
            None => hosts.extend(select_term(graph, term, on_mismatch)?),
        }
    }
    for term in narrowing {
        let (sign, term) = term.split_at(1);
        if term.is_empty() {
            return Err(Error::new(format!("`{sign}` in a host pattern needs a name right after it")));
        }
        let named: IndexSet<_> = select_term(graph, term, on_mismatch)?.into_iter().collect();
        hosts.retain(|host| named.contains(host) == (sign == "&"));
    }
    Ok(hosts.into_iter().collect())
}

fn select_term(graph: &InventoryGraph, term: &str, on_mismatch: OnMismatch) -> Result<Vec<HostId>> {
    let Some((name, subscript)) = Subscript::split(term) else { return matching_hosts(graph, term, on_mismatch) };
    let hosts = matching_hosts(graph, name, on_mismatch)?;
    let count = hosts.len();
    match subscript {
        _ if count == 0 => Ok(hosts),
        Subscript::Range { first, last } => Ok(hosts.into_iter().take(last.saturating_add(1)).skip(first).collect()),
        Subscript::Index(index) => {
            let host = if index < 0 { count.checked_add_signed(index) } else { Some(index.unsigned_abs()) };
            let out_of_range = || Error::new(format!("`{term}` is past the end of `{name}`, which has only {count}"));
            Ok(vec![*host.and_then(|position| hosts.get(position)).ok_or_else(out_of_range)?])
        }
    }
}

/// The `[0]` or `[1:3]` at the end of a term.
enum Subscript {
    Index(isize),
    /// Both ends are included.
    Range {
        first: usize,
        last: usize,
    },
}

impl Subscript {
    fn split(term: &str) -> Option<(&str, Self)> {
        let (name, inside) = term.strip_suffix(']')?.rsplit_once('[')?;
        if name.is_empty() || name.starts_with('~') {
            return None;
        }
        if let Ok(index) = inside.parse() {
            return Some((name, Self::Index(index)));
        }
        let (first, last) = inside.split_once([':', '-'])?;
        let last = if last.is_empty() { usize::MAX } else { last.parse().ok()? };
        Some((name, Self::Range { first: first.parse().ok()?, last }))
    }
}

/// Returns the hosts of the groups that a name, a wildcard or a `~regex` matches, then the hosts that it matches
/// directly. A host may appear several times, and as in Ansible a subscript counts each appearance.
fn matching_hosts(graph: &InventoryGraph, name: &str, on_mismatch: OnMismatch) -> Result<Vec<HostId>> {
    let (groups, named): (Vec<_>, Vec<_>) = match build_matcher(name)? {
        Some(matches) => (
            graph.groups().filter(|group| matches(graph.group_name(*group))).collect(),
            graph.listed().iter().filter(|(name, _)| matches(name)).map(|(_, host)| *host).collect(),
        ),
        None => {
            let group = graph.find_group(name);
            let host = graph.listed().get(name).filter(|_| group.is_none() || name.contains('.'));
            (group.into_iter().collect(), host.into_iter().copied().collect())
        }
    };
    let mut hosts: Vec<_> = groups.iter().flat_map(|group| graph.members(*group)).chain(named).collect();
    if hosts.is_empty() {
        hosts.extend(graph.find_localhost(name));
    }
    if hosts.is_empty() && groups.is_empty() {
        on_mismatch(graph, name)?;
    }
    Ok(hosts)
}

type Matcher = Box<dyn Fn(&str) -> bool>;

/// Compiles a wildcard or a `~regex`. Returns `None` for a name that matches only itself.
fn build_matcher(name: &str) -> Result<Option<Matcher>> {
    if let Some(expression) = name.strip_prefix('~') {
        let regex = compile_regex(expression, RegexFlags::default())
            .map_err(|cause| Error::new(format!("the host pattern `{name}` is not a valid expression: {cause}")))?;
        return Ok(Some(Box::new(move |name| regex.find(name).ok().flatten().is_some_and(|found| found.start() == 0))));
    }
    if !name.contains(['*', '?', '[']) {
        return Ok(None);
    }
    let single_stars: String = name.chars().dedup_by(|a, b| (*a, *b) == ('*', '*')).collect();
    Ok(glob::Pattern::new(&single_stars).ok().map(|glob| Box::new(move |name: &str| glob.matches(name)) as Matcher))
}

fn report_mismatch(graph: &InventoryGraph, name: &str) -> Result<()> {
    let error = || {
        let known = graph.groups().map(|group| graph.group_name(group)).chain(graph.listed().keys());
        Error::new(format!("no host or group matches `{name}`")).suggest(name, known)
    };
    match graph.controller.config.text(config::HOST_PATTERN_MISMATCH) {
        Some("error") => return Err(error()),
        Some("ignore") => {}
        _ => super::warn_about(&graph.controller, &error()),
    }
    Ok(())
}
