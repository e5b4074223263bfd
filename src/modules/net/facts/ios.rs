//! `ios_facts`: the commands to run on IOS and IOS-XE, and the parsers of their output.

use super::text::{
    add_neighbor, address_facts, all_matches, capture_groups, first_match, first_match_untrimmed, first_number,
    split_before,
};
use super::{CommandOutputs, DEFAULT_SUBSET, FactSubset, GATHER_SUBSET, PlatformFacts, RETURNS};
use crate::contract::Spec;
use crate::device::Platform;
use crate::map;
use crate::value::{Map, Value};

const VERSION: &str = "show version";
const VIRTUAL_SWITCH: &str = "show switch virtual";
const INVENTORY: &str = "show inventory";
const FILES: &str = "dir";
const MEMORY: &str = "show memory statistics";
const CPU: &str = "show processes cpu | include CPU utilization";
const INTERFACES: &str = "show interfaces";
const IPV4: &str = "show ip interface";
const IPV6: &str = "show ipv6 interface";
const LLDP: &str = "show lldp neighbors detail";
const CDP: &str = "show cdp neighbors detail";

const INTERFACE_HEADER: &str = r"^\S+ is ";
const VIRTUAL_SWITCH_DOMAIN: &str = r"^Virtual switch domain number : (\d+)";

pub(super) struct IosFacts;

impl PlatformFacts for IosFacts {
    const SPEC: &'static Spec = &Spec {
        names: &["cisco.ios.ios_facts"],
        summary: "Gathers the facts of an IOS device: `hardware`, `interfaces` and `config`.",
        params: &[&[GATHER_SUBSET.default("min")], super::resources::facts::PARAMS],
        returns: RETURNS,
        groups: &["cisco.ios.ios"],
        ..Spec::BASE
    };

    const SUBSETS: &'static [FactSubset] = &[
        FactSubset { name: DEFAULT_SUBSET, commands: &[VERSION, VIRTUAL_SWITCH], parse: identity },
        FactSubset { name: "hardware", commands: &[FILES, MEMORY, CPU], parse: hardware },
        FactSubset { name: "interfaces", commands: &[INTERFACES, IPV4, IPV6, LLDP, CDP], parse: interfaces },
    ];

    fn follow_up(command: &'static str, outputs: &CommandOutputs) -> Option<&'static str> {
        let is_virtual =
            command == VIRTUAL_SWITCH && first_match(outputs.text(command), VIRTUAL_SWITCH_DOMAIN).is_some();
        is_virtual.then_some(INVENTORY)
    }
}

fn identity(outputs: &CommandOutputs) -> Map {
    let text = outputs.text(VERSION);
    let model = first_match(text, r"^[Cc]isco (.+) \(revision")
        .or_else(|| first_match(text, r"^[Cc]isco (\S+).+bytes of .*memory"));
    let is_xe = first_match(text, "(IOS[ -]XE)").is_some();
    // As in Ansible, an IOS-XE device that names no mode counts as managed by a controller.
    let is_autonomous = !is_xe || first_match(text, r"operating mode: (\w+)") == Some("Autonomous");
    let mut facts = map! {
        "hostname" => first_match(text, r"^(.+) uptime"),
        "version" => first_match(text, r"Version ([^\s,]+)"),
        "model" => model.and_then(|model| model.split(' ').next()),
        "image" => first_match(text, r#"image file is "(.+)""#),
        "iostype" => if is_xe { "IOS-XE" } else { "IOS" },
        "operatingmode" => if is_autonomous { "autonomous" } else { "controller" },
    };
    facts.retain(|_, value| !value.is_null());
    facts.insert("serialnum", first_match(text, r"board ID (\S+)"));
    let models = all_matches(text, r"^Model [Nn]umber\s+: (\S+)");
    if !models.is_empty() {
        let serials = all_matches(text, r"^System [Ss]erial [Nn]umber\s+: (\S+)");
        facts.overlay(
            &map! { "stacked_models" => models, "stacked_serialnums" => serials, "virtual_switch" => "STACK" },
        );
    }
    if let Some(domain) = first_match(outputs.text(VIRTUAL_SWITCH), VIRTUAL_SWITCH_DOMAIN) {
        facts.overlay(&map! { "virtual_switch" => "VSS", "virtual_switch_domain" => domain });
        let serials = all_matches(outputs.text(INVENTORY), r#"^NAME: "Switch ?\d+ System".*\n.*SN: (\S+)"#);
        if !serials.is_empty() {
            facts.insert("virtual_switch_serialnums", serials);
        }
    }
    facts
}

fn hardware(outputs: &CommandOutputs) -> Map {
    let in_units = |unit: f64, bytes: &str| bytes.parse::<f64>().ok().map(|bytes| bytes / unit);
    let file_system = |text: &str| {
        let [total, free] = capture_groups(text, r"(\d+) bytes total \((\d+) bytes free\)").next().unwrap_or_default();
        let space = map! { "spacetotal_kb" => in_units(1024.0, total), "spacefree_kb" => in_units(1024.0, free) };
        (first_match(text, r"^Directory of (\S+)/").map(String::from), space)
    };
    let file_systems: Map = split_before(outputs.text(FILES), "^Directory of ").into_iter().map(file_system).collect();
    let mut facts =
        map! { "filesystems" => file_systems.keys().collect::<Value>(), "filesystems_info" => file_systems };
    if let Some([total, free]) = capture_groups(outputs.text(MEMORY), r"^Processor\s+\S+\s+(\d+)\s+\d+\s+(\d+)").next()
    {
        facts.overlay(
            &map! { "memtotal_mb" => in_units(1_048_576.0, total), "memfree_mb" => in_units(1_048_576.0, free) },
        );
    }
    let core = |line: &str| {
        let mut load = map! {
            "five_seconds" => first_number(line, r"five seconds: (\d+)"),
            "five_seconds_interrupt" => first_number(line, r"%/(\d+)%"),
            "one_minute" => first_number(line, r"one minute: (\d+)"),
            "five_minutes" => first_number(line, r"five minutes: (\d+)"),
        };
        load.retain(|_, value| !value.is_null());
        (first_match(line, r"^Core (\d+)").map_or("core".into(), |at| format!("core_{at}")), load)
    };
    facts.insert(
        "cpu_utilization",
        all_matches(outputs.text(CPU), "^(.*CPU utilization for.*)").into_iter().map(core).collect::<Map>(),
    );
    facts
}

fn interfaces(outputs: &CommandOutputs) -> Map {
    let by_port = |command| {
        split_before(outputs.text(command), INTERFACE_HEADER)
            .into_iter()
            .filter_map(|text| Some((first_match(text, r"^(\S+)")?, text)))
    };
    let mut ports: Map = by_port(INTERFACES).map(|(name, text)| (name, interface_facts(text))).collect();
    let mut facts = map! { "neighbors" => neighbors(outputs) };
    for (command, family, addresses_of) in
        [(IPV4, "ipv4", ipv4_addresses as AddressParser), (IPV6, "ipv6", ipv6_addresses)]
    {
        let mut all = Vec::new();
        for (name, text) in by_port(command) {
            let addresses = addresses_of(text);
            all.extend(addresses.iter().map(|[address, _]| *address));
            if let Some(port) = ports.entry(name.into()).or_insert_with(|| Map::new().into()).as_map_mut() {
                port.insert(family, address_facts(addresses));
            }
        }
        facts.insert(format!("all_{family}_addresses"), all);
    }
    facts.insert("interfaces", ports);
    facts
}

/// Finds the addresses of one interface, each with its subnet.
type AddressParser = fn(&str) -> Vec<[&str; 2]>;

fn ipv4_addresses(text: &str) -> Vec<[&str; 2]> {
    let secondary = capture_groups(text, r"Secondary address ([\d.]+)/(\d+)");
    secondary.chain(capture_groups(text, r"Internet address is ([\d.]+)/(\d+)")).collect()
}

fn ipv6_addresses(text: &str) -> Vec<[&str; 2]> {
    capture_groups(text, r"^\s+(\S+), subnet is (\S+)").collect()
}

fn interface_facts(text: &str) -> Map {
    map! {
        "description" => first_match_untrimmed(text, "Description: (.+)"),
        "macaddress" => first_match(text, r"Hardware is .*, address is (\S+)"),
        "mtu" => first_number(text, r"MTU (\d+)"),
        "bandwidth" => first_number(text, r"BW (\d+)"),
        "mediatype" => first_match(text, "media type is (.+)"),
        "duplex" => first_match(text, r"(\w+) Duplex"),
        "lineprotocol" => first_match(text, "line protocol is (up|down)"),
        "operstatus" => first_match(text, r"^\S+ is ([^,\n]+),"),
        "type" => first_match(text, "Hardware is (.+), address"),
    }
}

fn neighbors(outputs: &CommandOutputs) -> Map {
    let mut neighbors = Map::new();
    let full_name = |port: &str| {
        // A command would find `Tw` ambiguous, but the device prints `Twe` for 25 Gbit/s.
        if let Some(number) = port.strip_prefix("Tw").filter(|rest| rest.starts_with(char::is_numeric)) {
            return format!("TwoGigabitEthernet{number}");
        }
        Platform::named("ios").ok().and_then(|ios| ios.grammar.full_interface_name(port)).unwrap_or(port.into())
    };
    for text in split_before(outputs.text(LLDP), "^Local Intf: ") {
        let neighbor = map! {
            "host" => first_match(text, "^System Name: (.+)"),
            "port" => first_match(text, "^Port id: (.+)"),
            "chassis_id" => first_match(text, "^Chassis id: (.+)"),
            "ip" => first_match(text, r"^\s+IP: (.+)"),
        };
        add_neighbor(&mut neighbors, &full_name(first_match(text, "^Local Intf: (.+)").unwrap_or_default()), neighbor);
    }
    // If both protocols describe an interface, CDP's neighbors replace LLDP's.
    let mut by_cdp = Map::new();
    for text in split_before(outputs.text(CDP), "^Device ID: ") {
        let neighbor = map! {
            "host" => first_match(text, "^Device ID: (.+)"),
            "platform" => first_match_untrimmed(text, "^Platform: (.+),"),
            "port" => first_match(text, r"Port ID \(outgoing port\): (.+)"),
            "ip" => first_match(text, "IP address: (.+)"),
        };
        add_neighbor(&mut by_cdp, first_match(text, "^Interface: ([^,]+),").unwrap_or_default(), neighbor);
    }
    neighbors.overlay(&by_cdp);
    neighbors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_neighbors_and_ipv6_addresses() {
        let outputs = [
            (INTERFACES, "Vlan9 is up, line protocol is up\n  Hardware is Ethernet SVI, address is 0000.5e00.5301"),
            (
                IPV6,
                "Vlan9 is up, line protocol is up\n  Global unicast address(es):\n    2001:DB8::1, subnet is 2001:DB8::/64",
            ),
            (
                LLDP,
                "------\nLocal Intf: Gi1/0/1\nPort id: Et3\nSystem Name: leaf1\nManagement Addresses:\n    IP: 192.0.2.7",
            ),
            (
                CDP,
                "Device ID: core\nPlatform: cisco C9500,  Capabilities: Router\nInterface: Gi1/0/2,  Port ID (outgoing port): Te1/1",
            ),
        ];
        let facts =
            Value::from(interfaces(&CommandOutputs(outputs.map(|(command, text)| (command, text.into())).into())));
        assert_eq!(facts.get("all_ipv6_addresses").unwrap().to_string(), "['2001:DB8::1']");
        assert_eq!(
            facts.get("neighbors").unwrap().to_string(),
            "{'GigabitEthernet1/0/1': [{'host': 'leaf1', 'port': 'Et3', 'chassis_id': None, 'ip': '192.0.2.7'}], \
             'Gi1/0/2': [{'host': 'core', 'platform': 'cisco C9500', 'port': 'Te1/1', 'ip': None}]}"
        );
    }
}
