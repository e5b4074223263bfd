//! Edits a trunk's lists of VLANs. A list is changed with `add` and `remove` instead of being replaced, so that traffic
//! on the VLANs that stay is never interrupted, and new VLANs are added before old ones are removed.

use itertools::Itertools;

use super::setting::SectionEdit;
use super::{ResourceCommand, ResourceState, listed_and_sent, syntax};
use crate::device::config::VlanSet;
use crate::value::{Error, Map, Result};

pub(super) const ALLOWED: &str = "switchport trunk allowed vlan";

/// A longer list continues in another command, because IOS truncates a line at 255 characters.
const MAX_LIST_LENGTH: usize = 220;

/// The commands that bring the list at `path` to the wanted state. `format_parts` writes the numbers and ranges of a
/// list as Ansible's module for the platform does.
pub(super) fn edit(
    edit: &SectionEdit,
    command: &str,
    path: &str,
    format_parts: fn(&VlanSet) -> Vec<String>,
) -> Result<Vec<ResourceCommand>> {
    let (want, have) = (parse_vlans(edit.want, path)?, parse_vlans(edit.have, path)?);
    let lines = |first: &str, further: &str, vlans: &VlanSet| {
        let verbs = std::iter::once(first).chain(std::iter::repeat(further));
        join_into_lists(format_parts(vlans))
            .iter()
            .zip(verbs)
            .map(|(row, verb)| format!("{command} {verb}{row}"))
            .collect_vec()
    };
    let merges = edit.state == ResourceState::Merged;
    let texts = match (want, have) {
        (None, Some(_)) if !merges => vec![format!("no {command}")],
        (None, _) => Vec::new(),
        (Some(want), Some(have)) if want == have => Vec::new(),
        (Some(want), _) if want.0.is_empty() => vec![format!("{command} none")],
        (Some(want), Some(have)) if !have.0.is_empty() => {
            let extra = if merges { VlanSet::default() } else { VlanSet(&have.0 - &want.0) };
            let [removals, additions] = [("remove ", extra), ("add ", VlanSet(&want.0 - &have.0))]
                .map(|(verb, vlans)| lines(verb, verb, &vlans).into_iter().map(ResourceCommand::nested));
            return Ok(listed_and_sent(removals.clone().chain(additions.clone()), additions.chain(removals)));
        }
        (Some(want), _) => lines("", "add ", &want),
    };
    Ok(texts.into_iter().map(ResourceCommand::nested).collect())
}

/// Each VLAN as a number of its own, unless the list holds all VLANs.
pub(super) fn individual_numbers(vlans: &VlanSet) -> Vec<String> {
    if *vlans == VlanSet::all() { vlans.spans() } else { vlans.0.iter().map(u16::to_string).collect() }
}

fn parse_vlans(data: &Map, path: &str) -> Result<Option<VlanSet>> {
    let Some(value) = syntax::get(data, path).filter(|value| value.is_truthy()) else { return Ok(None) };
    let text = value.as_items().iter().join(",");
    let invalid =
        || Error::new(format!("`{text}` is not a list of VLANs from 1 to 4094, `all` or `none`")).at(value.location());
    VlanSet::parse(&text.to_lowercase()).map(Some).ok_or_else(invalid)
}

/// Joins the parts with commas, into as many lists as [`MAX_LIST_LENGTH`] requires.
fn join_into_lists(parts: Vec<String>) -> Vec<String> {
    let join = |row: String, part: String| {
        if row.len() + part.len() < MAX_LIST_LENGTH { Ok(format!("{row},{part}")) } else { Err((row, part)) }
    };
    parts.into_iter().coalesce(join).collect()
}
