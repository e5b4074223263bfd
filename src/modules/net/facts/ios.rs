//! The facts of IOS and IOS-XE.

use super::text::{add_neighbor, addresses, all, first, number, paragraphs, rows, with_all_addresses};
use super::{DEFAULT, GATHER_SUBSET, Printed, RETURNS, Subset, Survey};
use crate::contract::Spec;
use crate::device::Platform;
use crate::map;
use crate::value::{Map, Value};

const VERSION: &str = "show version";
const FILES: &str = "dir";
const MEMORY: &str = "show memory statistics";
const CPU: &str = "show processes cpu | include CPU utilization";
const PORTS: &str = "show interfaces";
const IPV4: &str = "show ip interface";
const IPV6: &str = "show ipv6 interface";
const LLDP: &str = "show lldp neighbors detail";
const CDP: &str = "show cdp neighbors detail";

const PORT: &str = r"^\S+ is .*line protocol";

pub struct Ios;

impl Survey for Ios {
    const SPEC: &'static Spec = &Spec {
        names: &["cisco.ios.ios_facts"],
        summary: "Gathers the facts of an IOS device: `hardware`, `interfaces` and `config`.",
        params: &[&[GATHER_SUBSET.default("min")], super::resources::facts::PARAMS],
        returns: RETURNS,
        groups: &["cisco.ios.ios"],
        ..Spec::BASE
    };

    const SUBSETS: &'static [Subset] = &[
        Subset { name: DEFAULT, commands: &[VERSION], read: identity },
        Subset { name: "hardware", commands: &[FILES, MEMORY, CPU], read: hardware },
        Subset { name: "interfaces", commands: &[PORTS, IPV4, IPV6, LLDP, CDP], read: interfaces },
    ];
}

fn identity(printed: &Printed) -> Map {
    let text = printed.of(VERSION);
    let model =
        first(text, r"^[Cc]isco (.+) \(revision").or_else(|| first(text, r"^[Cc]isco (\S+).+bytes of .*memory"));
    let is_autonomous = first(text, r"operating mode: (\w+)") == Some("Autonomous");
    let mut facts = map! {
        "hostname" => first(text, r"^(.+) uptime"),
        "version" => first(text, r"Version ([^\s,]+)"),
        "model" => model.and_then(|model| model.split(' ').next()),
        "image" => first(text, r#"image file is "(.+)""#),
        "serialnum" => first(text, r"board ID (\S+)"),
        "iostype" => if first(text, "(IOS[ -]XE)").is_some() { "IOS-XE" } else { "IOS" },
        "operatingmode" => if is_autonomous { "autonomous" } else { "controller" },
    };
    facts.retain(|_, value| !value.is_null());
    let models = all(text, r"^Model [Nn]umber\s+: (\S+)");
    if !models.is_empty() {
        let serials = all(text, r"^System [Ss]erial [Nn]umber\s+: (\S+)");
        facts.overlay(
            &map! { "stacked_models" => models, "stacked_serialnums" => serials, "virtual_switch" => "STACK" },
        );
    }
    facts
}

fn hardware(printed: &Printed) -> Map {
    let per = |unit: f64, bytes: &str| bytes.parse::<f64>().ok().map(|bytes| bytes / unit);
    let file_system = |text: &str| {
        let [total, free] = rows(text, r"(\d+) bytes total \((\d+) bytes free\)").next().unwrap_or_default();
        let space = map! { "spacetotal_kb" => per(1024.0, total), "spacefree_kb" => per(1024.0, free) };
        (first(text, r"^Directory of (\S+)/").map(String::from), space)
    };
    let file_systems: Map = paragraphs(printed.of(FILES), "^Directory of ").into_iter().map(file_system).collect();
    let mut facts =
        map! { "filesystems" => file_systems.keys().collect::<Value>(), "filesystems_info" => file_systems };
    if let Some([total, free]) = rows(printed.of(MEMORY), r"^Processor\s+\S+\s+(\d+)\s+\d+\s+(\d+)").next() {
        facts.overlay(&map! { "memtotal_mb" => per(1_048_576.0, total), "memfree_mb" => per(1_048_576.0, free) });
    }
    let core = |line: &str| {
        let mut load = map! {
            "five_seconds" => number(line, r"five seconds: (\d+)"),
            "five_seconds_interrupt" => number(line, r"%/(\d+)%"),
            "one_minute" => number(line, r"one minute: (\d+)"),
            "five_minutes" => number(line, r"five minutes: (\d+)"),
        };
        load.retain(|_, value| !value.is_null());
        (first(line, r"^Core (\d+)").map_or("core".into(), |at| format!("core_{at}")), load)
    };
    facts.insert(
        "cpu_utilization",
        all(printed.of(CPU), "^(.*CPU utilization for.*)").into_iter().map(core).collect::<Map>(),
    );
    facts
}

fn interfaces(printed: &Printed) -> Map {
    let by_port =
        |command| paragraphs(printed.of(command), PORT).into_iter().filter_map(|it| Some((first(it, r"^(\S+)")?, it)));
    let mut ports: Map = by_port(PORTS).map(|(name, text)| (name, port(text))).collect();
    let mut set = |name: &str, family: &str, list: Value| {
        ports.get_mut(name).and_then(Value::as_map_mut).map(|port| port.insert(family, list));
    };
    for (name, text) in by_port(IPV4) {
        let secondary = rows(text, r"Secondary address ([\d.]+)/(\d+)");
        set(name, "ipv4", addresses(secondary.chain(rows(text, r"Internet address is ([\d.]+)/(\d+)"))));
    }
    for (name, text) in by_port(IPV6) {
        set(name, "ipv6", addresses(rows(text, r"^\s+(\S+), subnet is (\S+)")));
    }
    let mut facts = with_all_addresses(ports);
    facts.insert("neighbors", neighbors(printed));
    facts
}

fn port(text: &str) -> Map {
    map! {
        "description" => first(text, "Description: (.+)"),
        "macaddress" => first(text, r"Hardware is .*, address is (\S+)"),
        "mtu" => number(text, r"MTU (\d+)"),
        "bandwidth" => number(text, r"BW (\d+)"),
        "mediatype" => first(text, "media type is (.+)"),
        "duplex" => first(text, r"(\w+) Duplex"),
        "lineprotocol" => first(text, "line protocol is (up|down)"),
        "operstatus" => first(text, r"^\S+ is ([^,]+),"),
        "type" => first(text, "Hardware is (.+), address"),
        "ipv4" => Vec::<Value>::new(),
    }
}

fn neighbors(printed: &Printed) -> Map {
    let mut neighbors = Map::new();
    let spelt_out = |port: &str| {
        Platform::named("ios").ok().and_then(|ios| ios.grammar.full_interface_name(port)).unwrap_or(port.into())
    };
    for text in paragraphs(printed.of(LLDP), "^Local Intf: ") {
        let neighbor = map! {
            "host" => first(text, "^System Name: (.+)"),
            "port" => first(text, "^Port id: (.+)"),
            "ip" => first(text, r"^\s+IP: (.+)"),
        };
        add_neighbor(&mut neighbors, &spelt_out(first(text, "^Local Intf: (.+)").unwrap_or_default()), neighbor);
    }
    // A port that both protocols describe keeps what CDP says.
    let mut by_cdp = Map::new();
    for text in paragraphs(printed.of(CDP), "^Device ID: ") {
        let neighbor = map! {
            "host" => first(text, "^Device ID: (.+)"),
            "platform" => first(text, "^Platform: (.+),"),
            "port" => first(text, r"Port ID \(outgoing port\): (.+)"),
            "ip" => first(text, "IP address: (.+)"),
        };
        add_neighbor(&mut by_cdp, first(text, "^Interface: ([^,]+),").unwrap_or_default(), neighbor);
    }
    neighbors.overlay(&by_cdp);
    neighbors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_neighbours_and_ipv6_addresses() {
        let printed = [
            (PORTS, "Vlan9 is up, line protocol is up\n  Hardware is Ethernet SVI, address is 0000.5e00.5301"),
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
        let facts = Value::from(interfaces(&Printed(printed.map(|(command, text)| (command, text.into())).into())));
        assert_eq!(facts.get("all_ipv6_addresses").unwrap().to_string(), "['2001:DB8::1']");
        assert_eq!(
            facts.get("neighbors").unwrap().to_string(),
            "{'GigabitEthernet1/0/1': [{'host': 'leaf1', 'port': 'Et3', 'ip': '192.0.2.7'}], \
             'Gi1/0/2': [{'host': 'core', 'platform': 'cisco C9500', 'port': 'Te1/1', 'ip': None}]}"
        );
    }
}
