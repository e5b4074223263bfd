//! A trunk's lists of VLANs, which are edited and not replaced, so that the VLANs that stay never stop.

use itertools::Itertools;

use super::setting::Edit;
use super::{Line, State, syntax};
use crate::device::config::VlanSet;
use crate::value::{Error, Map, Result};

pub const ALLOWED: &str = "switchport trunk allowed vlan";

/// A longer list goes on in another line, since IOS cuts a line off at 255 characters.
const LONGEST_LIST: usize = 220;

/// `spell` gives the parts of a list as the platform's module writes them.
pub fn edit(edit: &Edit, command: &str, path: &str, spell: fn(&VlanSet) -> Vec<String>) -> Result<Vec<Line>> {
    let (want, have) = (list(edit.want, path)?, list(edit.have, path)?);
    let lines = |first: &str, further: &str, vlans: &VlanSet| {
        let verbs = std::iter::once(first).chain(std::iter::repeat(further));
        rows(spell(vlans)).iter().zip(verbs).map(|(row, verb)| format!("{command} {verb}{row}")).collect_vec()
    };
    let merges = edit.state == State::Merged;
    let texts = match (want, have) {
        (None, Some(_)) if !merges => vec![format!("no {command}")],
        (None, _) => Vec::new(),
        (Some(want), Some(have)) if want == have => Vec::new(),
        (Some(want), _) if want.0.is_empty() => vec![format!("{command} none")],
        (Some(want), Some(have)) if !have.0.is_empty() => {
            let extra = if merges { VlanSet::default() } else { VlanSet(&have.0 - &want.0) };
            [lines("remove ", "remove ", &extra), lines("add ", "add ", &VlanSet(&want.0 - &have.0))].concat()
        }
        (Some(want), _) => lines("", "add ", &want),
    };
    Ok(texts.into_iter().map(Line::inner).collect())
}

pub fn each_number(vlans: &VlanSet) -> Vec<String> {
    if *vlans == VlanSet::all() { vlans.spans() } else { vlans.0.iter().map(u16::to_string).collect() }
}

fn list(data: &Map, path: &str) -> Result<Option<VlanSet>> {
    let Some(value) = syntax::get(data, path).filter(|it| it.is_truthy()) else { return Ok(None) };
    let text = value.as_items().iter().join(",");
    let fault =
        || Error::new(format!("`{text}` is not a list of VLANs from 1 to 4094, `all` or `none`")).at(value.location());
    VlanSet::parse(&text.to_lowercase()).map(Some).ok_or_else(fault)
}

fn rows(parts: Vec<String>) -> Vec<String> {
    let join = |row: String, part: String| match row.len() + part.len() < LONGEST_LIST {
        true => Ok(format!("{row},{part}")),
        false => Err((row, part)),
    };
    parts.into_iter().coalesce(join).collect()
}
