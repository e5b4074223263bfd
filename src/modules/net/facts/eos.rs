//! `eos_facts`: the commands to run on EOS, and the parsers of their output.

use super::json::{memory_facts, rename_fields};
use super::text::{add_neighbor, all_matches, first_match, with_all_addresses};
use super::{CommandOutputs, DEFAULT_SUBSET, FactSubset, GATHER_SUBSET, PlatformFacts, RETURNS};
use crate::contract::Spec;
use crate::map;
use crate::value::{Map, Value};

const VERSION: &str = "show version | json";
const HOSTNAME: &str = "show hostname | json";
const BOOT: &str = "show boot-config";
const BOOT_FILE: &str = "bash timeout 5 cat /mnt/flash/boot-config";
const FILES: &str = "dir all-filesystems";
const INTERFACES: &str = "show interfaces | json";
const LLDP: &str = "show lldp neighbors | json";

const INTERFACE_FIELDS: &[(&str, &str)] = &[
    ("description", "description"),
    ("physicalAddress", "macaddress"),
    ("mtu", "mtu"),
    ("bandwidth", "bandwidth"),
    ("duplex", "duplex"),
    ("lineProtocolStatus", "lineprotocol"),
    ("interfaceStatus", "operstatus"),
    ("forwardingModel", "type"),
];

pub(super) struct EosFacts;

impl PlatformFacts for EosFacts {
    const SPEC: &'static Spec = &Spec {
        names: &["arista.eos.eos_facts"],
        summary: "Gathers the facts of an EOS device: `hardware`, `interfaces` and `config`.",
        params: &[&[GATHER_SUBSET.default("min")], super::resources::facts::PARAMS],
        returns: RETURNS,
        groups: crate::modules::net::eos::GROUPS,
        ..Spec::BASE
    };

    const SUBSETS: &'static [FactSubset] = &[
        FactSubset { name: DEFAULT_SUBSET, commands: &[VERSION, HOSTNAME, BOOT], parse: identity },
        FactSubset { name: "hardware", commands: &[VERSION, FILES], parse: hardware },
        FactSubset { name: "interfaces", commands: &[INTERFACES, LLDP], parse: interfaces },
    ];

    /// Reading the file takes a shell, which many users are denied, so it is only the second choice.
    fn follow_up(command: &'static str, outputs: &CommandOutputs) -> Option<&'static str> {
        (command == BOOT && outputs.text(BOOT).is_empty()).then_some(BOOT_FILE)
    }
}

fn identity(outputs: &CommandOutputs) -> Map {
    let fields = [("modelName", "model"), ("version", "version"), ("serialNumber", "serialnum")];
    let mut facts = rename_fields(&outputs.json(VERSION), &fields);
    facts.overlay(&rename_fields(&outputs.json(HOSTNAME), &[("hostname", "hostname"), ("fqdn", "fqdn")]));
    let image = first_match(outputs.text(BOOT), r"^Software image: (\w+:\S+)");
    if let Some(image) = image.or_else(|| first_match(outputs.text(BOOT_FILE), "^SWI=(.+)")) {
        facts.insert("image", image);
    }
    facts
}

fn hardware(outputs: &CommandOutputs) -> Map {
    let mut facts = memory_facts(&outputs.json(VERSION), "memTotal", "memFree");
    facts.insert("filesystems", all_matches(outputs.text(FILES), r"^Directory of (\S+)/"));
    facts
}

fn interfaces(outputs: &CommandOutputs) -> Map {
    let listing = outputs.json(INTERFACES);
    let lldp = outputs.json(LLDP);
    let ports = listing.get("interfaces").and_then(Value::as_map).into_iter().flat_map(|ports| ports.iter());
    let mut facts = with_all_addresses(ports.map(|(name, data)| (name, interface_facts(data))).collect());
    let mut neighbors = Map::new();
    for row in lldp.get("lldpNeighbors").map_or(&[][..], Value::as_items) {
        let neighbor = rename_fields(row, &[("neighborDevice", "host"), ("neighborPort", "port")]);
        add_neighbor(&mut neighbors, row.get("port").and_then(Value::as_str).unwrap_or_default(), neighbor);
    }
    facts.overlay(&map! { "neighbors" => neighbors });
    facts
}

fn interface_facts(data: &Value) -> Map {
    let mut port = rename_fields(data, INTERFACE_FIELDS);
    let primary = data.get("interfaceAddress").and_then(|all| all.as_items().last()?.get("primaryIp"));
    port.insert(
        "ipv4",
        primary
            .map(|address| rename_fields(address, &[("address", "address"), ("maskLen", "masklen")]))
            .unwrap_or_default(),
    );
    if let Some(global) =
        data.get_path(&["interfaceAddressIp6", "globalUnicastIp6s"]).and_then(|all| all.as_items().last())
    {
        port.insert("ipv6", rename_fields(global, &[("address", "address"), ("subnet", "subnet")]));
    }
    port
}
