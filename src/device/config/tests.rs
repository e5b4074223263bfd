//! Tests of comparing, changing and undoing a configuration, and helpers for the other test files.

use proptest::prelude::*;
use proptest::test_runner::{Config as Settings, RngSeed};

use super::*;
use crate::device::Platform;

const RUNNING: &str = "Building configuration...

Current configuration : 1 bytes
!
hostname sw1
no ip domain lookup
vtp mode transparent
vlan 10
 name staff
interface GigabitEthernet1/0/1
 description two  words
 switchport access vlan 10
 shutdown
interface GigabitEthernet1/0/2
 switchport mode access
interface GigabitEthernet1/0/3
 switchport trunk allowed vlan 1-3
 switchport trunk allowed vlan add 9
interface Vlan1
 ipv6 address 2001:DB8::1/64
router bgp 1
 address-family ipv4
  network 10.0.0.0
 exit-address-family
ip access-list extended WEB
 10 permit tcp any any eq www
 30 deny   ip any any
ip prefix-list OUT seq 5 permit 10.0.0.0/8
banner motd ^C
interface trap
^C
line vty 0 4
 login local
line vty 5 15
 login local
ntp server 192.0.2.1
end";

pub(super) fn ios() -> &'static Platform {
    Platform::named("ios").unwrap()
}

fn running() -> DeviceConfig {
    DeviceConfig::from_printed(ios(), RUNNING.into())
}

/// Parses statements from text in which `;` stands for a line break.
pub(super) fn statements(platform: &'static Platform, text: &str) -> Vec<Statement> {
    written(platform, text).finish()
}

pub(super) fn to_input(statements: &[Statement]) -> String {
    statements.iter().map(Statement::to_input).collect::<Vec<_>>().join(";").replace('\n', ";")
}

pub(super) fn written(platform: &'static Platform, text: &str) -> StatementParser {
    let mut parser = StatementParser::new(platform);
    parser.add_text(&text.replace(';', "\n")).unwrap();
    parser
}

/// Parses what a device shows. `;` stands for a line break.
pub(super) fn shown(platform: &str, text: &str) -> DeviceConfig {
    DeviceConfig::from_printed(Platform::named(platform).unwrap(), text.replace(';', "\n"))
}

pub(super) fn goal(running: &DeviceConfig, intent: &str, owns: &str) -> Goal {
    Goal::written(&written(running.platform, intent), running, &[owns.to_owned().try_into().unwrap()], &[])
}

fn missing(config: &DeviceConfig, text: &str) -> Vec<Statement> {
    config.missing_statements(&written(config.platform, text).statements_for(config), DiffOptions::default())
}

#[test]
fn a_line_that_is_in_effect_is_not_sent() {
    for text in [
        RUNNING,
        &format!("\u{feff}sw1#show run\r\n{}", RUNNING.replace('\n', "\r\n")),
        "int gi 1/0/1;desc two  words;sw acc vl 10;shut;exit;ntp server 192.0.2.1",
        "    interface Gi1/0/2;    \tno shutdown;    \tswitchport access vlan 1;    \tno description",
        "hostname sw1;  ntp server 192.0.2.1",
        "# Managed by CI\rvlan 10\r name staff\r",
        "no ip domain-lookup;no ntp server 192.0.2.9;no vlan 20-22;no ip prefix-list IN",
        "ip access-list extended WEB; deny ip any any; no 20",
        "interface range Gi1/0/1 - 2; speed auto",
        "line vty 0 15; login local",
        "interface Vlan1; ipv6 address 2001:db8:0::1/64",
        "banner motd #interface trap#",
        "ip access-list extended WEB; permit tcp any any eq 80",
        "int gi1/0/3; sw trunk allowed vlan 1,2,3; sw trunk allowed vlan add 9; sw trunk allowed vlan add 2",
        "int gi1/0/3; sw trunk allowed vlan add 2; sw trunk allowed vlan remove 5",
    ] {
        assert_eq!(to_input(&missing(&running(), text)), "", "{text}");
    }
}

#[test]
fn a_line_that_may_not_be_in_effect_is_sent() {
    for text in [
        "no cdp run",
        "cdp run",
        "no logging trap warnings;logging trap informational",
        "interface Gi1/0/2;load-interval 30",
        "interface Gi1/0/2;mtu 1500",
        "no logging trap",
        "no snmp-server user audit group v3",
        "line vty 0 16;login local",
        "ip domain lookup",
        "no ip source-route",
        "no ip prefix-list OUT",
        "no ntp server 192.0.2.1 prefer",
        "interface Gi1/0/1;description two words",
        "interface Gi1/0/1;switchport access vlan 1",
        "interface Gi1/0/2;shutdown;no shutdown",
        "interface Loopback9;no shutdown",
        "interface Vlan1;no ipv6 address 2001:db8::1/64",
        "interface range Gi1/0/1-2;switchport mode access",
        "ip access-list extended WEB;no permit tcp any any eq 80",
        "no ip access-list extended WEB;ip access-list extended WEB;30 deny ip any any",
        "default interface Gi1/0/1;interface Gi1/0/1;switchport access vlan 10",
        "router bgp 1;no network 10.0.0.0",
        "router bgp 1;no passive-interface Vlan1",
    ] {
        assert_eq!(to_input(&missing(&running(), text)), text);
    }
    assert_eq!(
        to_input(&missing(&DeviceConfig::from_printed(ios(), "hostname vtp-server".into()), "no vlan 20")),
        "no vlan 20"
    );
}

#[test]
fn a_section_is_left_before_a_line_that_it_would_take() {
    let frr = DeviceConfig::from_printed(Platform::named("frr").unwrap(), String::new());
    let sent = missing(&frr, "vrf red; ip route 10.0.0.0/8 Null0;ip route 10.1.0.0/16 Null0");
    assert_eq!(to_input(&sent), "vrf red;ip route 10.0.0.0/8 Null0;exit;ip route 10.1.0.0/16 Null0");
    let sent = missing(&frr, "router bgp 1; timers bgp 1 3;vrf red; vni 1");
    assert_eq!(to_input(&sent), "router bgp 1;timers bgp 1 3;exit;vrf red;vni 1");
}

#[test]
fn indentation_and_exits_decide_the_sections() {
    for text in [
        "router ospf 1;!;router bgp 1; neighbor 10.0.0.1 remote-as 2",
        "router bgp 1; address-family ipv4; neighbor 10.0.0.1 activate; exit-address-family; bgp scan-time 9",
        "router eigrp A; address-family ipv4 unicast autonomous-system 1;  topology base;  exit-af-topology;  network 10.0.0.0",
        "class-map match-all A; description x;  match dscp ef",
        "macro name DESK;interface trap;@;ntp server 10.0.0.1",
        "crypto pki certificate chain A; certificate ca 01;  3082 0A0B;  \tquit;vlan 5",
    ] {
        let running = shown("ios", text);
        assert!(running.read_written(&text.replace(';', "\n")).unwrap() == running, "{text}");
    }
    let old_style =
        shown("ios", "router bgp 1; address-family ipv4; network 10.0.0.0; exit-address-family; timers bgp 1 3");
    assert_eq!(old_style.display(), "router bgp 1\n address-family ipv4\n  network 10.0.0.0\n timers bgp 1 3\n");
}

#[test]
fn flat_lines_through_unknown_sections_are_sent_as_written() {
    let running =
        shown("ios", "policy-map P; class A;  bandwidth 10; class B;aaa group server tacacs+ G; server 10.0.0.1");
    for (text, sent) in [
        ("policy-map P;class A;bandwidth 10", ""),
        ("policy-map P;class A;bandwidth 10;class B;bandwidth 10", "policy-map P;class B;bandwidth 10"),
        (
            "policy-map Q;class A;bandwidth 5;class B;bandwidth 5",
            "policy-map Q;class A;bandwidth 5;class B;bandwidth 5",
        ),
        (
            "aaa group server tacacs+ G;server 10.0.0.1;ip vrf forwarding M",
            "aaa group server tacacs+ G;ip vrf forwarding M",
        ),
    ] {
        assert_eq!(to_input(&missing(&running, text)), sent, "{text}");
    }
}

#[test]
fn what_changes_by_itself_is_no_difference() {
    let chain = "crypto pki certificate chain A; certificate self-signed 01";
    let running = shown("ios", &format!("{chain};  3082 0A0B;  quit;ntp clock-period 17"));
    assert!(running == shown("ios", &format!("{chain} nvram:A.cer")));
    assert!(running != shown("ios", &format!("{chain};  3082 0A0C;  quit")));
}

#[test]
fn a_change_by_others_at_the_same_time_is_not_put_down_to_a_push() {
    let before = shown("frr", "router bgp 1 vrf a;router bgp 1 vrf b;route-map B permit 10");
    let after = shown(
        "frr",
        "router bgp 1 vrf a; bgp router-id 1.1.1.1;router bgp 1 vrf b; timers bgp 1 3;ip route 10.0.0.0/8 Null0",
    );
    let ours =
        after.with_untouched_from(&before, &statements(before.platform, "router bgp 1 vrf a; bgp router-id 1.1.1.1"));
    assert_eq!(to_input(&before.restore_from(&ours)), "router bgp 1 vrf a;no bgp router-id");
}

#[test]
fn a_banner_gets_a_delimiter_that_its_text_lacks() {
    let sent = missing(&running(), "banner motd ^C;  noc@example #1;!;end;^C");
    assert_eq!(to_input(&sent), "banner motd $;  noc@example #1;!;end;$");
}

#[test]
fn undo_is_the_inverse() {
    for (text, undo) in [
        (
            "int gi1/0/1; desc new; no shut; speed 100",
            "interface GigabitEthernet1/0/1;description two  words;shutdown;no speed",
        ),
        ("vlan 20; name x;no vlan 10", "vlan 10;name staff;no vlan 20"),
        ("no cdp run;ip domain lookup", "no ip domain lookup;cdp run"),
        ("banner motd #new#", "banner motd @;interface trap;@"),
        (
            "int gi1/0/1; sw trunk allowed vlan remove 5",
            "interface GigabitEthernet1/0/1;no switchport trunk allowed vlan",
        ),
        ("logging trap debugging", "logging trap informational"),
        ("line vty 0 1; transport input ssh", "line vty 0 1;default transport input"),
        ("router bgp 1; no passive-interface Vlan1", "router bgp 1;passive-interface Vlan1"),
        ("no ip source-route", "default ip source-route"),
    ] {
        let changed = running().after(&missing(&running(), text));
        assert_eq!(to_input(&running().restore_from(&changed)), undo, "{text}");
    }
}

const EDITS: &[&str] = &[
    "hostname other",
    "no ntp server 192.0.2.1",
    "ntp server 192.0.2.2",
    "no cdp run",
    "ip domain lookup",
    "no vlan 10",
    "vlan 20,21; state suspend",
    "int gi1/0/1; no shut; no description",
    "int gi1/0/2; sw mode trunk; no cdp enable",
    "interface Loopback1; ip address 10.0.0.1 255.255.255.255",
    "router bgp 1; address-family ipv4;  network 11.0.0.0",
    "ip access-list extended WEB; no 10; 20 permit ip any any",
    "banner motd #other#",
];

proptest! {
    #![proptest_config(Settings { rng_seed: RngSeed::Fixed(5), cases: 48, failure_persistence: None, ..Settings::default() })]

    #[test]
    fn a_change_converges_and_its_undo_restores(edits in prop::sample::subsequence(EDITS, 1..6).prop_shuffle()) {
        let (start, text) = (running(), edits.join(";"));
        let sent = missing(&start, &text);
        let changed = start.after(&sent);
        prop_assert!(changed != start);
        prop_assert_eq!(to_input(&missing(&changed, &text)), "");
        let restored = changed.after(&start.restore_from(&changed));
        prop_assert_eq!(to_input(&missing(&restored, &start.display())), "");
        prop_assert_eq!(to_input(&missing(&start, &restored.display())), "");
    }
}
