//! The parsers of NX-OS's text output, for releases that cannot print JSON.

use super::text::{add_neighbor, all_matches, capture_groups, first_match, first_number, split_before};
use crate::map;
use crate::value::{Map, Value};

const INTERFACE_HEADER: &str = r"^\S*\d is ";

pub(super) fn memory(text: &str) -> Map {
    let megabytes = |pattern| first_number(text, pattern).map(|kilobytes| kilobytes as f64 / 1024.0);
    map! { "memtotal_mb" => megabytes(r"(\d+)K total"), "memfree_mb" => megabytes(r"(\d+)K free") }
}

/// The facts of each interface in `show interface`.
pub(super) fn interfaces(text: &str) -> Map {
    let port = |text| {
        let name = first_match(text, r"^(\S+)").unwrap_or_default();
        let mut port = map! {
            "state" => first_match(text, r"line protocol is (\w+)").or_else(|| first_match(text, r"^\S+ is (\w+)")),
            "macaddress" => first_match(text, r"address(?::| is)\s+(\S+)"),
            "mtu" => first_match(text, r"MTU (\d+)"),
            "bandwidth" => first_match(text, r"BW (\d+)"),
            "type" => first_match(text, r"Hardware(?::| is) ([^,\n]+)"),
        };
        if !name.starts_with("Vlan") {
            port.overlay(&map! {
                "description" => first_match(text, "Description: (.+)"),
                "mode" => first_match(text, r"Port mode is (\S+)"),
                "duplex" => first_match(text, r"(\S+)-duplex"),
                "speed" => first_match(text, "duplex, (.+)"),
            });
        }
        if let Some([address, length]) = capture_groups(text, r"Internet Address is ([\d.]+)/(\d+)").next() {
            port.insert("ipv4", map! { "address" => address, "masklen" => length });
        }
        (name, port)
    };
    split_before(text, INTERFACE_HEADER).into_iter().map(port).collect()
}

/// Each interface in `show ipv6 interface`, with its `ipv6` fact.
pub(super) fn ipv6(text: &str) -> Vec<(&str, Map)> {
    let port = |text| {
        let address = first_match(text, r"IPv6 address:\s+(\S*:\S+)")?;
        let subnet = first_match(text, r"IPv6 subnet:\s+(\S+)");
        Some((first_match(text, "^([^,]+),")?, map! { "address" => address, "subnet" => subnet }))
    };
    split_before(text, r"^\S+, Interface status").into_iter().filter_map(port).collect()
}

/// The device, the local port and the remote port of each row of `show lldp neighbors`. A long name has a line of its
/// own.
pub(super) fn lldp_rows(text: &str) -> impl Iterator<Item = [&str; 3]> {
    capture_groups(text, r"^(\S+)\s+((?:Eth|mgmt)\S+) +\d+ +(?:\S+ +)?(\S+) *$")
}

pub(super) fn cdp_neighbors(text: &str) -> Map {
    let mut neighbors = Map::new();
    for text in split_before(text, "^Device ID:") {
        let neighbor = map! {
            "sysname" => first_match(text, "^Device ID:(.+)"),
            "port" => first_match(text, r"Port ID \(outgoing port\): (.+)"),
        };
        add_neighbor(&mut neighbors, first_match(text, "^Interface: ([^,]+),").unwrap_or_default(), neighbor);
    }
    neighbors
}

pub(super) fn legacy([version, ports, vlans, modules, fans, power]: [&str; 6]) -> Map {
    let module = |[ports, kind, model, status]: [&str; 4]| {
        map! { "ports" => ports, "type" => kind, "model" => model, "status" => status }
    };
    let fan = |[name, model, hardware, status]: [&str; 4]| {
        map! { "name" => name, "model" => model, "hw_ver" => hardware, "status" => status }
    };
    let supply = |[number, model, status]: [&str; 3]| map! { "number" => number, "model" => model, "status" => status };
    let modules = capture_groups(modules, r"^\d+ +(\d+) +(\S.*?) +((?:[A-Z]\S*-\S+)?) +([a-z]\S*(?: \*)?) *$");
    let fans = capture_groups(fans, r"^((?:Fan|PS|Chassis)\S+) +(\S+) +([\d.]+|--) +(?:\S+ +)?(\S+) *$");
    let supplies = power.split("\nMod").next().unwrap_or_default();
    map! {
        "os" => first_match(version, r"^ +system:\s+version\s*(\S+)"),
        "interfaces_list" => all_matches(ports, r"^(\S*\d) is "),
        "vlan_list" => all_matches(vlans, r"^(\d+) +\S.* (?:active|suspend|act/|sus/)"),
        "module" => modules.map(module).collect::<Value>(),
        "fan_info" => fans.map(fan).collect::<Value>(),
        "power_supply_info" => capture_groups(supplies, r"^(\d+) +(\S+) .* (\S+) *$").map(supply).collect::<Value>(),
    }
}
