//! The VLANs that IOS and NX-OS list in their tables, as the options of their modules.

use super::sections::ParsedSections;
use super::syntax;
use crate::device::config::ListedVlan;
use crate::map;
use crate::value::{Map, Value};

/// Parses the output of `show vlan` on IOS.
pub(super) fn parse_ios(output: &str) -> ParsedSections<'static> {
    let vlans = ListedVlan::parse_all(output).into_iter();
    vlans.map(|(id, vlan)| (id.to_string(), (ios_options(id, &vlan), Vec::new()))).collect()
}

fn ios_options(id: u16, vlan: &ListedVlan) -> Map {
    let mut options = map! {
        "name" => &vlan.name,
        "vlan_id" => i64::from(id),
        "state" => if vlan.is_suspended() { "suspend" } else { "active" },
        "shutdown" => if vlan.status.contains('/') { "enabled" } else { "disabled" },
    };
    let associated: Vec<_> = vlan.associated.iter().copied().map(i64::from).collect();
    let optional = [
        vlan.mtu.map(|mtu| map! { "mtu" => i64::from(mtu) }),
        vlan.is_remote_span.then(|| map! { "remote_span" => true }),
        vlan.private_type.as_deref().map(|kind| syntax::nested("private_vlan.type", kind)),
        (!associated.is_empty()).then(|| syntax::nested("private_vlan.associated", associated)),
    ];
    for more in optional.into_iter().flatten() {
        syntax::merge_appending(&mut options, more);
    }
    options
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
