//! Parses the tables in which IOS and NX-OS list their VLANs.

use super::sections::ParsedSections;
use super::syntax;
use crate::device::config::VlanSet;
use crate::map;
use crate::value::{Map, Value};

/// Parses the output of `show vlan` on IOS.
pub(super) fn parse_ios(output: &str) -> ParsedSections<'static> {
    let mut vlans = ParsedSections::new();
    let mut table = "";
    let tables = ["VLAN Name", "VLAN Type", "VLAN AREHops", "Remote SPAN", "Primary"];
    let mut lines = output.lines().peekable();
    while let Some(line) = lines.next() {
        if let Some(title) = tables.into_iter().find(|title| line.trim_start().starts_with(title)) {
            table = title;
            continue;
        }
        let mut words: Vec<_> = line.split_whitespace().collect();
        let mut add = |id: &str, more: Map| vlans.get_mut(id).map(|(vlan, _)| syntax::merge_appending(vlan, more));
        match (table, &words[..]) {
            ("VLAN Name", [id, ..]) if id.parse::<u16>().is_ok() => {
                // The status of a VLAN with a long name is on the next line.
                let wrapped = lines.next_if(|next| next.split_whitespace().next().is_some_and(is_status));
                words.extend(wrapped.into_iter().flat_map(str::split_whitespace));
                vlans.extend(ios_row(&words).map(|vlan| (words[0].to_owned(), (vlan, Vec::new()))));
            }
            ("VLAN Type", [id, _, _, mtu, ..]) => drop(mtu.parse::<i64>().map(|mtu| add(id, map! { "mtu" => mtu }))),
            ("Remote SPAN", [_, ..]) => {
                for id in VlanSet::parse(words.concat().trim_end_matches(',')).unwrap_or_default().0 {
                    add(&id.to_string(), map! { "remote_span" => true });
                }
            }
            ("Primary", [primary, secondary, kind, ..]) => {
                add(primary, syntax::nested("private_vlan.type", "primary"));
                if let Ok(id) = secondary.parse::<i64>() {
                    add(primary, syntax::nested("private_vlan.associated", vec![id]));
                    add(secondary, syntax::nested("private_vlan.type", *kind));
                }
            }
            ("Primary", [primary, "primary"]) => drop(add(primary, syntax::nested("private_vlan.type", "primary"))),
            _ => {}
        }
    }
    vlans
}

fn is_status(word: &str) -> bool {
    ["active", "suspended"].contains(&word) || word.starts_with("act/") || word.starts_with("sus/")
}

fn ios_row(words: &[&str]) -> Option<Map> {
    let status_index = words.iter().rposition(|word| is_status(word))?;
    Some(map! {
        "name" => words.get(1..status_index)?.join(" "),
        "vlan_id" => words[0].parse::<i64>().ok()?,
        "state" => if words[status_index].starts_with("sus") { "suspend" } else { "active" },
        "shutdown" => if words[status_index].contains('/') { "enabled" } else { "disabled" },
    })
}

/// Parses the output of `show vlan | json` on NX-OS, if the text starts with it.
pub(super) fn parse_nxos(text: &str) -> Vec<Map> {
    let json = serde_json::Deserializer::from_str(text).into_iter::<Value>().next().and_then(Result::ok);
    let rows = json.as_ref().and_then(|json| json.get_path(&["TABLE_vlanbrief", "ROW_vlanbrief"]));
    let vlan = |row: &Value| {
        Some(map! {
            "vlan_id" => row.get("vlanshowbr-vlanid")?.to_integer()?,
            "name" => row.get("vlanshowbr-vlanname")?,
            "state" => row.get("vlanshowbr-vlanstate")?,
            "enabled" => row.get("vlanshowbr-shutstate")?.as_str()? == "noshutdown",
        })
    };
    rows.map_or(&[][..], Value::as_items).iter().filter_map(vlan).collect()
}
