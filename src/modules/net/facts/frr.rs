//! The facts of FRR.

use super::text::{add_neighbor, addresses, first, number, paragraphs, rows, with_all_addresses};
use super::{DEFAULT, GATHER_SUBSET, Printed, RETURNS, Subset, Survey};
use crate::contract::Spec;
use crate::map;
use crate::value::Map;

const VERSION: &str = "show version";
const MEMORY: &str = "show memory";
const PORTS: &str = "show interface";
const LDP: &str = "show mpls ldp discovery";

pub struct Frr;

impl Survey for Frr {
    const SPEC: &'static Spec = &Spec {
        names: &["frr.frr.frr_facts"],
        summary: "Gathers the facts of an FRR router: `hardware`, `interfaces` and `config`.",
        params: &[&[GATHER_SUBSET.default("!config")]],
        returns: RETURNS,
        groups: &["frr.frr.frr"],
        ..Spec::BASE
    };

    const SUBSETS: &'static [Subset] = &[
        Subset { name: DEFAULT, commands: &[VERSION], read: identity },
        Subset { name: "hardware", commands: &[MEMORY], read: hardware },
        Subset { name: "interfaces", commands: &[PORTS, LDP], read: interfaces },
    ];
}

fn identity(printed: &Printed) -> Map {
    let found = rows(printed.of(VERSION), r"^FRRouting (\S+) \(([^)]*)\)").next();
    found.map(|[version, hostname]| map! { "version" => version, "hostname" => hostname }).unwrap_or_default()
}

fn hardware(printed: &Printed) -> Map {
    let daemon = |text| {
        let figures =
            rows(text, r"^  (\w[\w ]+): +(\d.*)").map(|[name, it]| (name.to_lowercase().replace(' ', "_"), it.trim()));
        (first(text, r"for (\w+):"), figures.collect::<Map>())
    };
    map! { "mem_stats" => paragraphs(printed.of(MEMORY), "^Memory statistics for ").into_iter().map(daemon).collect::<Map>() }
}

fn interfaces(printed: &Printed) -> Map {
    let ports = paragraphs(printed.of(PORTS), "^Interface ").into_iter();
    let mut facts = with_all_addresses(ports.map(|text| (first(text, r"^Interface (\S+)"), port(text))).collect());
    let mut neighbors = Map::new();
    for [neighbor, source] in rows(printed.of(LDP), r"^ipv[46] +(\S+) +\S+ +(\S+)") {
        add_neighbor(&mut neighbors, source, map! { "neighbor" => neighbor, "source" => source });
    }
    if !neighbors.is_empty() {
        facts.insert("mpls_ldp_neighbors", neighbors);
    }
    facts
}

fn port(text: &str) -> Map {
    map! {
        "description" => first(text, "Description: (.+)"),
        "macaddress" => first(text, r"HWaddr: (\S+)"),
        "mtu" => first(text, r"mtu (\d+)"),
        "bandwidth" => number(text, r"bandwidth (\d+)"),
        "lineprotocol" => first(text, "line protocol is (.+)"),
        "operstatus" => first(text, r"^Interface \S+ is (\w+)"),
        "type" => first(text, "Type: (.+)"),
        "vrf" => first(text, "vrf: (.+)"),
        "ipv4" => addresses(rows(text, r"inet ([\d.]+)/(\d+)")),
        "ipv6" => addresses(rows(text, r"inet6 (\S+)/(\d+)")),
    }
}
