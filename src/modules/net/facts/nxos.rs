//! `nxos_facts`: the commands to run on NX-OS, and the parsers of their output.

use std::collections::HashMap;

use super::json::{memory_facts, rename_fields};
use super::text::{add_neighbor, all_matches, first_match, with_all_addresses};
use super::{CommandOutputs, DEFAULT_SUBSET, FactSubset, GATHER_SUBSET, PlatformFacts, RETURNS};
use crate::contract::Spec;
use crate::map;
use crate::value::{Map, Value};

const VERSION: &str = "show version";
const INVENTORY: &str = "show inventory";
const LICENSE: &str = "show license host-id";
const FILES: &str = "dir";
const RESOURCES: &str = "show system resources | json";
const CPU: &str = "show processes cpu | json";
const FEATURES: &str = "show running-config | include ^feature";
const INTERFACES: &str = "show interface | json";
const IPV6: &str = "show ipv6 interface vrf all | json";
const LLDP: &str = "show lldp neighbors | json";
const CDP: &str = "show cdp neighbors detail | json";
const SYSTEM: &str = "show version | json";
const VLANS: &str = "show vlan brief | json";
const MODULES: &str = "show module | json";
const FANS: &str = "show environment fan | json";
const POWER: &str = "show environment power | json";

const INTERFACE_FIELDS: &[(&str, &str)] = &[
    ("state", "state"),
    ("desc", "description"),
    ("eth_bw", "bandwidth"),
    ("eth_duplex", "duplex"),
    ("eth_speed", "speed"),
    ("eth_mode", "mode"),
    ("eth_hw_addr", "macaddress"),
    ("eth_mtu", "mtu"),
    ("eth_hw_desc", "type"),
    ("svi_line_proto", "state"),
    ("svi_desc", "description"),
    ("svi_bw", "bandwidth"),
    ("svi_mac", "macaddress"),
    ("svi_mtu", "mtu"),
];
const ADDRESS_FIELDS: &[(&str, &str)] =
    &[("eth_ip_addr", "address"), ("eth_ip_mask", "masklen"), ("svi_ip_addr", "address"), ("svi_ip_mask", "masklen")];

pub(super) struct NxosFacts;

impl PlatformFacts for NxosFacts {
    const SPEC: &'static Spec = &Spec {
        names: &["cisco.nxos.nxos_facts"],
        summary: "Gathers the facts of an NX-OS device: `hardware`, `interfaces`, `features`, `legacy` and `config`.",
        params: &[&[GATHER_SUBSET.default("min")], super::resources::facts::PARAMS],
        returns: RETURNS,
        groups: crate::modules::net::nxos::GROUPS,
        ..Spec::BASE
    };

    const SUBSETS: &'static [FactSubset] = &[
        FactSubset { name: DEFAULT_SUBSET, commands: &[VERSION, INVENTORY, LICENSE], parse: identity },
        FactSubset { name: "hardware", commands: &[FILES, RESOURCES, CPU], parse: hardware },
        FactSubset { name: "interfaces", commands: &[INTERFACES, IPV6, LLDP, CDP], parse: interfaces },
        FactSubset { name: "features", commands: &[FEATURES], parse: features },
        FactSubset { name: "legacy", commands: &[SYSTEM, INTERFACES, VLANS, MODULES, FANS, POWER], parse: legacy },
    ];
}

/// The rows of a table in NX-OS's JSON. A table with one row holds that row instead of a list, and some commands print
/// a list of tables.
fn table_rows<'a>(data: &'a Value, table: &str) -> Vec<&'a Value> {
    let tables = data.get(&format!("TABLE_{table}")).map_or(&[][..], Value::as_items);
    tables.iter().filter_map(|entry| entry.get(&format!("ROW_{table}"))).flat_map(Value::as_items).collect()
}

fn field_text<'a>(row: &'a Value, field: &str) -> &'a str {
    row.get(field).and_then(Value::as_str).unwrap_or_default()
}

fn identity(outputs: &CommandOutputs) -> Map {
    let version = outputs.text(VERSION);
    let mut facts = map! {
        "hostname" => first_match(version, r"Device name:\s*(\S+)"),
        "version" => first_match(version, r"^ +(?:system|NXOS):\s+version\s*(\S+)"),
        "model" => first_match(version, r"^Hardware\n\s+cisco(.+)"),
        "image" => first_match(version, r"(?:kickstart|NXOS) image file is:\s*(\S+)"),
        "serialnum" => first_match(version, r"Processor Board ID\s*(\S+)"),
        "platform" => first_match(outputs.text(INVENTORY), r#"^NAME: "Chassis",.*\nPID:\s*([^\s,]+)"#),
        "license_hostid" => first_match(outputs.text(LICENSE), r"License hostid: VDH=(.+)"),
    };
    facts.retain(|_, value| !value.is_null());
    facts
}

fn hardware(outputs: &CommandOutputs) -> Map {
    let loads = [
        ("fivesec_percent", "five_seconds"),
        ("fivesec_intr_percent", "five_seconds_interrupt"),
        ("onemin_percent", "one_minute"),
        ("fivemin_percent", "five_minutes"),
    ];
    let loads =
        rename_fields(&outputs.json(CPU), &loads).into_iter().map(|(name, percent)| (name, percent.to_integer()));
    let mut facts = memory_facts(&outputs.json(RESOURCES), "memory_usage_total", "memory_usage_free");
    facts.insert("filesystems", all_matches(outputs.text(FILES), r"^Usage for (\S+)//"));
    facts.insert("cpu_utilization", map! { "core" => loads.collect::<Map>() });
    facts
}

fn features(outputs: &CommandOutputs) -> Map {
    map! { "features_enabled" => all_matches(outputs.text(FEATURES), "^feature (.+)") }
}

fn interfaces(outputs: &CommandOutputs) -> Map {
    let [listing, ipv6, lldp, cdp] = [INTERFACES, IPV6, LLDP, CDP].map(|command| outputs.json(command));
    let ipv6: HashMap<_, _> =
        table_rows(&ipv6, "intf").into_iter().rev().map(|row| (field_text(row, "intf-name"), row)).collect();
    let port = |row: &Value| {
        let name = field_text(row, "interface");
        let ipv6_row = ipv6.get(name);
        let mut addresses = map! {
            "ipv4" => rename_fields(row, ADDRESS_FIELDS),
            "ipv6" => ipv6_row.map(|row| rename_fields(row, &[("addr", "address"), ("prefix", "subnet")])),
        };
        addresses.retain(|_, address| address.is_truthy());
        addresses.overlay(&rename_fields(row, INTERFACE_FIELDS));
        (name.to_owned(), addresses)
    };
    let mut facts = with_all_addresses(table_rows(&listing, "interface").into_iter().map(port).collect());
    let mut neighbors = Map::new();
    for row in table_rows(&lldp, "nbor") {
        let port = field_text(row, "l_port_id");
        let number =
            port.strip_prefix("Eth").filter(|rest| rest.starts_with(|character: char| character.is_ascii_digit()));
        let neighbor = rename_fields(row, &[("chassis_id", "host"), ("chassis_id", "sysname"), ("port_id", "port")]);
        add_neighbor(&mut neighbors, &number.map_or(port.into(), |number| format!("Ethernet{number}")), neighbor);
    }
    let mut by_cdp = Map::new();
    for row in table_rows(&cdp, "cdp_neighbor_detail_info") {
        let neighbor = rename_fields(row, &[("device_id", "host"), ("device_id", "sysname"), ("port_id", "port")]);
        add_neighbor(&mut by_cdp, field_text(row, "intf_id"), neighbor);
    }
    neighbors.overlay(&by_cdp);
    facts.insert("neighbors", neighbors);
    facts
}

fn legacy(outputs: &CommandOutputs) -> Map {
    let [ports, vlans, modules, fans, power] =
        [INTERFACES, VLANS, MODULES, FANS, POWER].map(|command| outputs.json(command));
    let column = |rows: Vec<&Value>, field| rows.into_iter().filter_map(|row| row.get(field)).collect::<Value>();
    let table = |data: Option<&Value>, name, fields: &[(&str, &str)]| {
        data.into_iter()
            .flat_map(|data| table_rows(data, name))
            .map(|row| rename_fields(row, fields))
            .collect::<Value>()
    };
    let module = [("model", "model"), ("modtype", "type"), ("ports", "ports"), ("status", "status")];
    let fan = [
        ("fanname", "name"),
        ("fanmodel", "model"),
        ("fanhwver", "hw_ver"),
        ("fandir", "direction"),
        ("fanstatus", "status"),
    ];
    let supply = [("psnum", "number"), ("psmodel", "model"), ("actual_out", "actual_output"), ("ps_status", "status")];
    let system = [("host_name", "_hostname"), ("kickstart_ver_str", "_os"), ("chassis_id", "_platform")];
    let mut facts = rename_fields(&outputs.json(SYSTEM), &system);
    facts.overlay(&map! {
        "interfaces_list" => column(table_rows(&ports, "interface"), "interface"),
        "vlan_list" => column(table_rows(&vlans, "vlanbriefxbrief"), "vlanshowbr-vlanid-utf"),
        "module" => table(Some(&modules), "modinfo", &module),
        "fan_info" => table(fans.get("fandetails"), "faninfo", &fan),
        "power_supply_info" => table(power.get("powersup"), "psinfo", &supply),
    });
    facts
}
