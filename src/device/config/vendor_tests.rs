//! Tests of the ways in which NX-OS and EOS differ from IOS.

use super::tests::{goal, shown, to_input};
use super::{DeviceConfig, DiffOptions, StatementParser};

fn missing(config: &DeviceConfig, wanted: &str) -> Vec<String> {
    let mut parser = StatementParser::new(config.platform());
    parser.add_text(wanted).unwrap();
    config
        .missing_statements(&parser.finish(), DiffOptions::default())
        .iter()
        .map(|statement| statement.to_input())
        .collect()
}

#[test]
fn whether_an_nxos_port_is_shut_depends_on_the_port_and_the_system() {
    let (switching, routing) = ("system default switchport", "no system default switchport");
    let (up, down) = ("no system default switchport shutdown", "system default switchport shutdown");
    for (system, port, in_effect) in [
        ([switching, up], "Ethernet1/1", Some("no shutdown")),
        ([switching, down], "Ethernet1/1", Some("shutdown")),
        ([switching, up], "Ethernet1/1\n  no switchport", Some("shutdown")),
        ([routing, up], "Ethernet1/1", Some("shutdown")),
        ([routing, up], "Ethernet1/1\n  switchport", Some("no shutdown")),
        ([switching, up], "Vlan10", Some("shutdown")),
        (["", ""], "loopback0", Some("no shutdown")),
        (["", ""], "Ethernet1/1", None),
    ] {
        let mut config = shown("nxos", &format!("interface {port}"));
        config.set_system_defaults(&system.map(String::from));
        let name = port.lines().next().unwrap();
        let is_in_effect = |line: &&str| missing(&config, &format!("interface {name}\n  {line}")).is_empty();
        let found: Vec<_> = ["shutdown", "no shutdown"].into_iter().filter(is_in_effect).collect();
        assert_eq!(found, Vec::from_iter(in_effect), "{system:?} {port}");
    }
}

#[test]
fn other_spellings_are_recognised() {
    for (platform, running, wanted) in [
        ("nxos", "vlan 1,10-11\nvlan 10\n  name ten", "vlan 11\nvlan 10\n  name ten"),
        ("nxos", "ip route 0.0.0.0/0 192.0.2.1", "ip route 0.0.0.0 0.0.0.0 192.0.2.1"),
        ("eos", "interface Ethernet1\ninterface Ethernet2\ninterface Ethernet4", "int e1-2,4\n no shut"),
        (
            "eos",
            "ip access-list A\n   10 permit tcp 10.0.0.0/24 host 10.1.0.1 eq ssh",
            "ip access-list A\n permit tcp 10.0.0.0 0.0.0.255 10.1.0.1/32 eq 22",
        ),
    ] {
        assert_eq!(missing(&shown(platform, running), wanted), [""; 0], "{wanted}");
    }
}

#[test]
fn an_eos_banner_ends_only_at_a_line_of_its_own() {
    let banner = "banner login\nno EOF here\nEOF";
    assert_eq!(missing(&shown("eos", ""), banner), [banner]);
    assert_eq!(missing(&shown("eos", banner), banner), [""; 0]);
}

#[test]
fn an_eos_port_that_routes_loses_its_switching_lines_one_by_one() {
    let running = shown("eos", "interface Ethernet1\n   switchport mode trunk");
    let sent = goal(&running, "interface Ethernet1; no switchport", "^").statements(&running);
    assert_eq!(to_input(&sent), "interface Ethernet1;no switchport;no switchport mode");
}
