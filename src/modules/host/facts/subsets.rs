//! Which topics `gather_subset` asks for.

use super::TOPICS;
use super::survey::Topic;
use crate::value::{Error, ErrorKind, Result};

/// Ansible's subsets that runbook does not gather.
const REFUSED: &str = "caps facter fibre_channel_wwn iscsi nvme ohai system_capabilities system_capabilities_enforced";

/// The minimal topics unless they are left out, those that are asked for, and those that these need.
pub fn choose(subsets: &[String]) -> Result<Vec<&'static Topic>> {
    let words = || subsets.iter().map(|subset| subset.trim());
    let asked: Vec<_> = words().filter(|word| !word.starts_with('!')).collect();
    asked.iter().try_for_each(|name| check(name))?;
    let is_asked = |name| asked.contains(&name);
    let is_barred = |topic: &Topic| {
        words().filter_map(|word| word.strip_prefix('!')).any(|name| match name {
            "all" => !topic.is_minimal,
            "min" => topic.is_minimal,
            name => topic.is_called(name),
        })
    };
    let is_chosen = |topic: &&Topic| {
        asked.iter().any(|name| topic.is_called(name))
            || ((topic.is_minimal || is_asked("all") || subsets.is_empty()) && !is_barred(topic))
    };
    let needed: Vec<_> = TOPICS.iter().filter(is_chosen).flat_map(|topic| topic.needs.split_whitespace()).collect();
    Ok(TOPICS.iter().filter(|topic| is_chosen(topic) || needed.iter().any(|name| topic.is_called(name))).collect())
}

fn check(name: &str) -> Result<()> {
    let known = || TOPICS.iter().flat_map(|topic| topic.names.split_whitespace()).chain(["all", "min"]);
    if REFUSED.split_whitespace().any(|refused| refused == name) {
        Err(Error::of_kind(ErrorKind::Unsupported, format!("runbook does not gather the subset `{name}`")))
    } else if known().any(|known| known == name) {
        Ok(())
    } else {
        Err(Error::new(format!("there is no subset of facts `{name}`")).suggest(name, known()))
    }
}
