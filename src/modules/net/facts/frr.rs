//! `frr_facts`: the commands to run on FRR, and the parsers of their output.

use super::text::{
    add_neighbor, address_facts, capture_groups, first_match, first_number, split_before, with_all_addresses,
};
use super::{CommandOutputs, DEFAULT_SUBSET, FactSubset, GATHER_SUBSET, PlatformFacts, RETURNS};
use crate::contract::Spec;
use crate::map;
use crate::value::Map;

const VERSION: &str = "show version";
const MEMORY: &str = "show memory";
const INTERFACES: &str = "show interface";
const LDP: &str = "show mpls ldp discovery";

pub(super) struct Frr;

impl PlatformFacts for Frr {
    const SPEC: &'static Spec = &Spec {
        names: &["frr.frr.frr_facts"],
        summary: "Gathers the facts of an FRR router: `hardware`, `interfaces` and `config`.",
        params: &[&[GATHER_SUBSET.default("!config")]],
        returns: RETURNS,
        groups: &["frr.frr.frr"],
        ..Spec::BASE
    };

    const SUBSETS: &'static [FactSubset] = &[
        FactSubset { name: DEFAULT_SUBSET, commands: &[VERSION], parse: identity },
        FactSubset { name: "hardware", commands: &[MEMORY], parse: hardware },
        FactSubset { name: "interfaces", commands: &[INTERFACES, LDP], parse: interfaces },
    ];
}

fn identity(outputs: &CommandOutputs) -> Map {
    let found = capture_groups(outputs.text(VERSION), r"^FRRouting (\S+) \(([^)]*)\)").next();
    found.map(|[version, hostname]| map! { "version" => version, "hostname" => hostname }).unwrap_or_default()
}

fn hardware(outputs: &CommandOutputs) -> Map {
    let daemon = |text| {
        let figures = capture_groups(text, r"^  (\w[\w ]+): +(\d.*)")
            .map(|[name, amount]| (name.to_lowercase().replace(' ', "_"), amount.trim()));
        (first_match(text, r"for (\w+):"), figures.collect::<Map>())
    };
    map! { "mem_stats" => split_before(outputs.text(MEMORY), "^Memory statistics for ").into_iter().map(daemon).collect::<Map>() }
}

fn interfaces(outputs: &CommandOutputs) -> Map {
    let ports = split_before(outputs.text(INTERFACES), "^Interface ").into_iter();
    let mut facts =
        with_all_addresses(ports.map(|text| (first_match(text, r"^Interface (\S+)"), interface_facts(text))).collect());
    let mut neighbors = Map::new();
    for [neighbor, source] in capture_groups(outputs.text(LDP), r"^ipv[46] +(\S+) +\S+ +(\S+)") {
        add_neighbor(&mut neighbors, source, map! { "neighbor" => neighbor, "source" => source });
    }
    if !neighbors.is_empty() {
        facts.insert("mpls_ldp_neighbors", neighbors);
    }
    facts
}

fn interface_facts(text: &str) -> Map {
    map! {
        "description" => first_match(text, "Description: (.+)"),
        "macaddress" => first_match(text, r"HWaddr: (\S+)"),
        "mtu" => first_match(text, r"mtu (\d+)"),
        "bandwidth" => first_number(text, r"bandwidth (\d+)"),
        "lineprotocol" => first_match(text, "line protocol is (.+)"),
        "operstatus" => first_match(text, r"^Interface \S+ is (\w+)"),
        "type" => first_match(text, "Type: (.+)"),
        "vrf" => first_match(text, "vrf: (.+)"),
        "ipv4" => address_facts(capture_groups(text, r"inet ([\d.]+)/(\d+)")),
        "ipv6" => address_facts(capture_groups(text, r"inet6 (\S+)/(\d+)")),
    }
}
