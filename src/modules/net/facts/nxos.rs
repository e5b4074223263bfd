//! `nxos_facts`: the commands to run on NX-OS, and the parsers of their output.

use super::json::{memory_facts, rename_fields};
use super::text::{add_neighbor, all_matches, first_match, with_all_addresses};
use super::{CommandOutputs, DEFAULT_SUBSET, FactSubset, GATHER_SUBSET, PlatformFacts, RETURNS, nxos_text};
use crate::contract::Spec;
use crate::map;
use crate::value::{Map, Value};

const AS_JSON: &str = " | json";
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
];
const SVI_FIELDS: &[(&str, &str)] = &[
    ("state", "state"),
    ("type", "type"),
    ("svi_line_proto", "state"),
    ("svi_bw", "bandwidth"),
    ("svi_mac", "macaddress"),
    ("svi_mtu", "mtu"),
];
const IPV6_FIELDS: &[(&str, &str)] = &[("addr", "address"), ("prefix", "subnet")];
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
        FactSubset { name: "legacy", commands: &[INTERFACES, SYSTEM, VLANS, MODULES, FANS, POWER], parse: legacy },
    ];

    /// A command about a feature that is turned off prints no JSON either. So the list of interfaces, which is read
    /// first, decides for those.
    fn follow_up(command: &'static str, outputs: &CommandOutputs) -> Option<&'static str> {
        let witness = if command == RESOURCES { RESOURCES } else { INTERFACES };
        command.strip_suffix(AS_JSON).filter(|_| command != CPU && lacks_json(outputs, witness))
    }
}

/// Whether the command has been run, and has printed something other than JSON.
fn lacks_json(outputs: &CommandOutputs, command: &str) -> bool {
    outputs.0.get(command).is_some_and(|output| !output.trim_start().starts_with('{'))
}

/// The output of a command without its request for JSON, if that has been run.
fn plain_text<'a>(outputs: &'a CommandOutputs, command: &str) -> &'a str {
    outputs.text(command.trim_end_matches(AS_JSON))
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
        "image" => first_match(version, r"(?:system|NXOS) image file is:\s*(\S+)"),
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
    let cpu = outputs.json(CPU);
    let loads = loads.map(|(field, name)| (name, cpu.get(field).and_then(Value::to_integer).unwrap_or(0))).into_iter();
    let mut facts = if lacks_json(outputs, RESOURCES) {
        nxos_text::memory(plain_text(outputs, RESOURCES))
    } else {
        memory_facts(&outputs.json(RESOURCES), "memory_usage_total", "memory_usage_free")
    };
    facts.insert("filesystems", all_matches(outputs.text(FILES), r"^Usage for (\S+)//"));
    facts.insert("cpu_utilization", map! { "core" => loads.collect::<Map>() });
    facts
}

fn features(outputs: &CommandOutputs) -> Map {
    map! { "features_enabled" => all_matches(outputs.text(FEATURES), "^feature (.+)") }
}

fn interfaces(outputs: &CommandOutputs) -> Map {
    let mut facts = if lacks_json(outputs, INTERFACES) { ports_from_text(outputs) } else { ports_from_json(outputs) };
    facts.insert("neighbors", neighbors(outputs));
    facts
}

fn ports_from_json(outputs: &CommandOutputs) -> Map {
    let [listing, ipv6] = [INTERFACES, IPV6].map(|command| outputs.json(command));
    let port = |row: &Value| {
        let name = field_text(row, "interface");
        let mut port = rename_fields(row, if name.starts_with("Vlan") { SVI_FIELDS } else { INTERFACE_FIELDS });
        let address = rename_fields(row, ADDRESS_FIELDS);
        if !address.is_empty() {
            port.insert("ipv4", address);
        }
        (name.to_owned(), port)
    };
    let ipv6 = table_rows(&ipv6, "intf");
    // Newer releases list the addresses in a table of their own. Ansible then gives an interface only its subnet.
    let holders = ipv6.iter().flat_map(|row| [*row].into_iter().chain(table_rows(row, "addr")));
    let all_ipv6 = holders.filter_map(|row| row.get("addr")).flat_map(Value::as_items).collect();
    let ipv6 = ipv6.iter().map(|row| (field_text(row, "intf-name"), rename_fields(row, IPV6_FIELDS))).collect();
    with_ipv6(table_rows(&listing, "interface").into_iter().map(port).collect(), ipv6, all_ipv6)
}

fn ports_from_text(outputs: &CommandOutputs) -> Map {
    let ipv6 = nxos_text::ipv6(plain_text(outputs, IPV6));
    let all_ipv6 = ipv6.iter().filter_map(|(_, fact)| fact.get("address")).collect();
    with_ipv6(nxos_text::interfaces(plain_text(outputs, INTERFACES)), ipv6, all_ipv6)
}

fn with_ipv6(mut ports: Map, ipv6: Vec<(&str, Map)>, all_ipv6: Value) -> Map {
    for (name, fact) in ipv6 {
        if let Some(port) = ports.get_mut(name).and_then(Value::as_map_mut) {
            port.insert("ipv6", fact);
        }
    }
    let mut facts = with_all_addresses(ports);
    facts.insert("all_ipv6_addresses", all_ipv6);
    facts
}

/// If both protocols describe an interface, CDP's neighbors replace LLDP's.
fn neighbors(outputs: &CommandOutputs) -> Map {
    let [lldp, cdp] = [LLDP, CDP].map(|command| outputs.json(command));
    let lldp = table_rows(&lldp, "nbor").into_iter();
    let lldp = lldp.map(|row| ["chassis_id", "l_port_id", "port_id"].map(|field| field_text(row, field)));
    let mut neighbors = Map::new();
    for [host, port, remote_port] in lldp.chain(nxos_text::lldp_rows(plain_text(outputs, LLDP))) {
        let neighbor = map! { "host" => host, "sysname" => host, "port" => remote_port };
        add_neighbor(&mut neighbors, &full_name(port), neighbor);
    }
    let mut by_cdp = nxos_text::cdp_neighbors(plain_text(outputs, CDP));
    for row in table_rows(&cdp, "cdp_neighbor_detail_info") {
        let neighbor = rename_fields(row, &[("device_id", "host"), ("device_id", "sysname"), ("port_id", "port")]);
        add_neighbor(&mut by_cdp, field_text(row, "intf_id"), neighbor);
    }
    neighbors.overlay(&by_cdp);
    neighbors
}

fn full_name(port: &str) -> String {
    match port.split_at(port.find(|character: char| character.is_ascii_digit()).unwrap_or(0)) {
        ("Eth", number) => format!("Ethernet{number}"),
        ("Po", number) => format!("port-channel{number}"),
        _ => port.into(),
    }
}

fn legacy(outputs: &CommandOutputs) -> Map {
    if lacks_json(outputs, INTERFACES) {
        let commands = [SYSTEM, INTERFACES, VLANS, MODULES, FANS, POWER];
        return nxos_text::legacy(commands.map(|command| plain_text(outputs, command)));
    }
    let [ports, vlans, modules, fans, power] =
        [INTERFACES, VLANS, MODULES, FANS, POWER].map(|command| outputs.json(command));
    let column = |rows: Vec<&Value>, fields: &[&str]| {
        rows.into_iter().filter_map(|row| fields.iter().find_map(|field| row.get(field))).collect::<Value>()
    };
    // The Nexus 3000 adds a suffix to some names.
    let table = |data: Option<&Value>, name: &str, fields: &[(&str, &str)]| {
        data.into_iter()
            .flat_map(|data| [table_rows(data, name), table_rows(data, &format!("{name}_n3k"))].concat())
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
    let supply = [
        ("psnum", "number"),
        ("psmodel", "model"),
        ("actual_out", "actual_output"),
        ("actual_in", "actual_in"),
        ("total_capa", "total_capacity"),
        ("input_type", "input_type"),
        ("watts", "watts"),
        ("amps", "amps"),
        ("ps_status", "status"),
        ("ps_status_3k", "status"),
    ];
    let system = [("host_name", "_hostname"), ("kickstart_ver_str", "_os"), ("chassis_id", "_platform")];
    let mut facts = rename_fields(&outputs.json(SYSTEM), &system);
    facts.overlay(&map! {
        "interfaces_list" => column(table_rows(&ports, "interface"), &["interface"]),
        "vlan_list" => column(table_rows(&vlans, "vlanbriefxbrief"), &["vlanshowbr-vlanid-utf", "vlanshowbr-vlanid"]),
        "module" => table(Some(&modules), "modinfo", &module),
        "fan_info" => table(fans.get("fandetails").or(fans.get("fandetails_3k")), "faninfo", &fan),
        "power_supply_info" => table(power.get("powersup"), "psinfo", &supply),
    });
    facts
}
