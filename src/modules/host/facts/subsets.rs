//! Selects the fact collectors that `gather_subset` asks for.

use super::COLLECTORS;
use super::probe::FactCollector;
use crate::value::{Error, ErrorKind, Result};

/// Ansible's subsets that runbook does not gather.
const UNSUPPORTED_SUBSETS: &str =
    "caps facter fibre_channel_wwn iscsi nvme ohai system_capabilities system_capabilities_enforced";

/// Selects the minimal collectors unless they are excluded, the requested ones, and the ones that these depend on.
pub(super) fn select_collectors(subsets: &[String]) -> Result<Vec<&'static FactCollector>> {
    let words = || subsets.iter().map(|subset| subset.trim());
    let requested: Vec<_> = words().filter(|word| !word.starts_with('!')).collect();
    requested.iter().try_for_each(|name| validate_subset(name))?;
    let is_requested = |name| requested.contains(&name);
    let is_excluded = |collector: &FactCollector| {
        words().filter_map(|word| word.strip_prefix('!')).any(|name| match name {
            "all" => !collector.is_minimal,
            "min" => collector.is_minimal,
            name => collector.has_name(name),
        })
    };
    let is_selected = |collector: &&FactCollector| {
        requested.iter().any(|name| collector.has_name(name))
            || ((collector.is_minimal || is_requested("all") || subsets.is_empty()) && !is_excluded(collector))
    };
    let needed: Vec<_> =
        COLLECTORS.iter().filter(is_selected).flat_map(|collector| collector.dependencies.split_whitespace()).collect();
    Ok(COLLECTORS
        .iter()
        .filter(|collector| is_selected(collector) || needed.iter().any(|name| collector.has_name(name)))
        .collect())
}

fn validate_subset(name: &str) -> Result<()> {
    let known = || COLLECTORS.iter().flat_map(|collector| collector.names.split_whitespace()).chain(["all", "min"]);
    if UNSUPPORTED_SUBSETS.split_whitespace().any(|refused| refused == name) {
        Err(Error::of_kind(ErrorKind::Unsupported, format!("runbook does not gather the subset `{name}`")))
    } else if known().any(|known| known == name) {
        Ok(())
    } else {
        Err(Error::new(format!("there is no subset of facts `{name}`")).suggest(name, known()))
    }
}
