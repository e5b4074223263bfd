//! The facts of EOS.

use super::json::{memory, renamed};
use super::text::{add_neighbor, all, first, with_all_addresses};
use super::{DEFAULT, GATHER_SUBSET, Printed, RETURNS, Subset, Survey};
use crate::contract::Spec;
use crate::map;
use crate::value::{Map, Value};

const VERSION: &str = "show version | json";
const NAMES: &str = "show hostname | json";
const BOOT: &str = "show boot-config";
const FILES: &str = "dir all-filesystems";
const PORTS: &str = "show interfaces | json";
const LLDP: &str = "show lldp neighbors | json";

const PORT_FIELDS: &[(&str, &str)] = &[
    ("description", "description"),
    ("physicalAddress", "macaddress"),
    ("mtu", "mtu"),
    ("bandwidth", "bandwidth"),
    ("duplex", "duplex"),
    ("lineProtocolStatus", "lineprotocol"),
    ("interfaceStatus", "operstatus"),
    ("forwardingModel", "type"),
];

pub struct Eos;

impl Survey for Eos {
    const SPEC: &'static Spec = &Spec {
        names: &["arista.eos.eos_facts"],
        summary: "Gathers the facts of an EOS device: `hardware`, `interfaces` and `config`.",
        params: &[&[GATHER_SUBSET.default("min")], super::resources::facts::PARAMS],
        returns: RETURNS,
        groups: crate::modules::net::eos::GROUPS,
        ..Spec::BASE
    };

    const SUBSETS: &'static [Subset] = &[
        Subset { name: DEFAULT, commands: &[VERSION, NAMES, BOOT], read: identity },
        Subset { name: "hardware", commands: &[VERSION, FILES], read: hardware },
        Subset { name: "interfaces", commands: &[PORTS, LLDP], read: interfaces },
    ];
}

fn identity(printed: &Printed) -> Map {
    let fields = [("modelName", "model"), ("version", "version"), ("serialNumber", "serialnum")];
    let mut facts = renamed(&printed.json(VERSION), &fields);
    facts.overlay(&renamed(&printed.json(NAMES), &[("hostname", "hostname"), ("fqdn", "fqdn")]));
    if let Some(image) = first(printed.of(BOOT), r"^Software image: (\w+:\S+)") {
        facts.insert("image", image);
    }
    facts
}

fn hardware(printed: &Printed) -> Map {
    let mut facts = memory(&printed.json(VERSION), "memTotal", "memFree");
    facts.insert("filesystems", all(printed.of(FILES), r"^Directory of (\S+)/"));
    facts
}

fn interfaces(printed: &Printed) -> Map {
    let (shown, lldp) = (printed.json(PORTS), printed.json(LLDP));
    let ports = shown.get("interfaces").and_then(Value::as_map).into_iter().flat_map(|ports| ports.iter());
    let mut facts = with_all_addresses(ports.map(|(name, data)| (name, port(data))).collect());
    let mut neighbors = Map::new();
    for row in lldp.get("lldpNeighbors").map_or(&[][..], Value::as_items) {
        let neighbor = renamed(row, &[("neighborDevice", "host"), ("neighborPort", "port")]);
        add_neighbor(&mut neighbors, row.get("port").and_then(Value::as_str).unwrap_or_default(), neighbor);
    }
    facts.overlay(&map! { "neighbors" => neighbors });
    facts
}

fn port(data: &Value) -> Map {
    let mut port = renamed(data, PORT_FIELDS);
    let primary = data.get("interfaceAddress").and_then(|all| all.as_items().last()?.get("primaryIp"));
    port.insert(
        "ipv4",
        primary.map(|it| renamed(it, &[("address", "address"), ("maskLen", "masklen")])).unwrap_or_default(),
    );
    if let Some(global) =
        data.get_path(&["interfaceAddressIp6", "globalUnicastIp6s"]).and_then(|all| all.as_items().last())
    {
        port.insert("ipv6", renamed(global, &[("address", "address"), ("subnet", "subnet")]));
    }
    port
}
