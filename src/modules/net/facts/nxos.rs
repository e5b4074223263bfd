//! The facts of NX-OS.

use std::collections::HashMap;

use super::json::{memory, renamed};
use super::text::{add_neighbor, all, first, with_all_addresses};
use super::{DEFAULT, GATHER_SUBSET, Printed, RETURNS, Subset, Survey};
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
const PORTS: &str = "show interface | json";
const IPV6: &str = "show ipv6 interface vrf all | json";
const LLDP: &str = "show lldp neighbors | json";
const CDP: &str = "show cdp neighbors detail | json";
const SYSTEM: &str = "show version | json";
const VLANS: &str = "show vlan brief | json";
const MODULES: &str = "show module | json";
const FANS: &str = "show environment fan | json";
const POWER: &str = "show environment power | json";

const PORT_FIELDS: &[(&str, &str)] = &[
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

pub struct Nxos;

impl Survey for Nxos {
    const SPEC: &'static Spec = &Spec {
        names: &["cisco.nxos.nxos_facts"],
        summary: "Gathers the facts of an NX-OS device: `hardware`, `interfaces`, `features`, `legacy` and `config`.",
        params: &[&[GATHER_SUBSET.default("min")], super::resources::facts::PARAMS],
        returns: RETURNS,
        groups: crate::modules::net::nxos::GROUPS,
        ..Spec::BASE
    };

    const SUBSETS: &'static [Subset] = &[
        Subset { name: DEFAULT, commands: &[VERSION, INVENTORY, LICENSE], read: identity },
        Subset { name: "hardware", commands: &[FILES, RESOURCES, CPU], read: hardware },
        Subset { name: "interfaces", commands: &[PORTS, IPV6, LLDP, CDP], read: interfaces },
        Subset { name: "features", commands: &[FEATURES], read: features },
        Subset { name: "legacy", commands: &[SYSTEM, PORTS, VLANS, MODULES, FANS, POWER], read: legacy },
    ];
}

/// A table of one row holds that row and not a list, and some commands print a list of tables.
fn rows<'a>(data: &'a Value, table: &str) -> Vec<&'a Value> {
    let tables = data.get(&format!("TABLE_{table}")).map_or(&[][..], Value::as_items);
    tables.iter().filter_map(|it| it.get(&format!("ROW_{table}"))).flat_map(Value::as_items).collect()
}

fn text<'a>(row: &'a Value, field: &str) -> &'a str {
    row.get(field).and_then(Value::as_str).unwrap_or_default()
}

fn identity(printed: &Printed) -> Map {
    let version = printed.of(VERSION);
    let mut facts = map! {
        "hostname" => first(version, r"Device name:\s*(\S+)"),
        "version" => first(version, r"^ +(?:system|NXOS):\s+version\s*(\S+)"),
        "model" => first(version, r"^Hardware\n\s+cisco(.+)"),
        "image" => first(version, r"(?:kickstart|NXOS) image file is:\s*(\S+)"),
        "serialnum" => first(version, r"Processor Board ID\s*(\S+)"),
        "platform" => first(printed.of(INVENTORY), r#"^NAME: "Chassis",.*\nPID:\s*([^\s,]+)"#),
        "license_hostid" => first(printed.of(LICENSE), r"License hostid: VDH=(.+)"),
    };
    facts.retain(|_, value| !value.is_null());
    facts
}

fn hardware(printed: &Printed) -> Map {
    let loads = [
        ("fivesec_percent", "five_seconds"),
        ("fivesec_intr_percent", "five_seconds_interrupt"),
        ("onemin_percent", "one_minute"),
        ("fivemin_percent", "five_minutes"),
    ];
    let loads = renamed(&printed.json(CPU), &loads).into_iter().map(|(name, percent)| (name, percent.to_integer()));
    let mut facts = memory(&printed.json(RESOURCES), "memory_usage_total", "memory_usage_free");
    facts.insert("filesystems", all(printed.of(FILES), r"^Usage for (\S+)//"));
    facts.insert("cpu_utilization", map! { "core" => loads.collect::<Map>() });
    facts
}

fn features(printed: &Printed) -> Map {
    map! { "features_enabled" => all(printed.of(FEATURES), "^feature (.+)") }
}

fn interfaces(printed: &Printed) -> Map {
    let [shown, ipv6, lldp, cdp] = [PORTS, IPV6, LLDP, CDP].map(|command| printed.json(command));
    let ipv6: HashMap<_, _> = rows(&ipv6, "intf").into_iter().rev().map(|it| (text(it, "intf-name"), it)).collect();
    let port = |row: &Value| {
        let name = text(row, "interface");
        let six = ipv6.get(name);
        let mut addresses = map! {
            "ipv4" => renamed(row, ADDRESS_FIELDS),
            "ipv6" => six.map(|it| renamed(it, &[("addr", "address"), ("prefix", "subnet")])),
        };
        addresses.retain(|_, address| address.is_truthy());
        addresses.overlay(&renamed(row, PORT_FIELDS));
        (name.to_owned(), addresses)
    };
    let mut facts = with_all_addresses(rows(&shown, "interface").into_iter().map(port).collect());
    let mut neighbors = Map::new();
    for row in rows(&lldp, "nbor") {
        let port = text(row, "l_port_id");
        let number = port.strip_prefix("Eth").filter(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
        let neighbor = renamed(row, &[("chassis_id", "host"), ("chassis_id", "sysname"), ("port_id", "port")]);
        add_neighbor(&mut neighbors, &number.map_or(port.into(), |number| format!("Ethernet{number}")), neighbor);
    }
    let mut by_cdp = Map::new();
    for row in rows(&cdp, "cdp_neighbor_detail_info") {
        let neighbor = renamed(row, &[("device_id", "host"), ("device_id", "sysname"), ("port_id", "port")]);
        add_neighbor(&mut by_cdp, text(row, "intf_id"), neighbor);
    }
    neighbors.overlay(&by_cdp);
    facts.insert("neighbors", neighbors);
    facts
}

fn legacy(printed: &Printed) -> Map {
    let [ports, vlans, modules, fans, power] = [PORTS, VLANS, MODULES, FANS, POWER].map(|it| printed.json(it));
    let column = |rows: Vec<&Value>, field| rows.into_iter().filter_map(|row| row.get(field)).collect::<Value>();
    let table = |data: Option<&Value>, name, fields: &[(&str, &str)]| {
        data.into_iter().flat_map(|data| rows(data, name)).map(|row| renamed(row, fields)).collect::<Value>()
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
    let mut facts = renamed(&printed.json(SYSTEM), &system);
    facts.overlay(&map! {
        "interfaces_list" => column(rows(&ports, "interface"), "interface"),
        "vlan_list" => column(rows(&vlans, "vlanbriefxbrief"), "vlanshowbr-vlanid-utf"),
        "module" => table(Some(&modules), "modinfo", &module),
        "fan_info" => table(fans.get("fandetails"), "faninfo", &fan),
        "power_supply_info" => table(power.get("powersup"), "psinfo", &supply),
    });
    facts
}
