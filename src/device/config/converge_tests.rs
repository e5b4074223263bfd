//! Tests of the statements that converge a configuration on an intent.

use super::DeviceConfig;
use super::tests::{ios, to_input};
use crate::device::Platform;

/// Parses a configuration in which `;` stands for a line break.
fn config(text: &str) -> DeviceConfig {
    DeviceConfig::from_written(ios(), &text.replace(';', "\n")).unwrap().with_acl_sections()
}

fn converge_commands(running: &str, intent: &str) -> String {
    to_input(&config(running).converge(&config(intent), &|_| true))
}

#[test]
fn the_new_is_made_before_the_old_goes_unless_the_old_is_in_its_way() {
    for (running, intent, commands) in [
        ("ntp server 10.0.0.1", "ntp server 10.0.0.2", "ntp server 10.0.0.2;no ntp server 10.0.0.1"),
        ("logging buffered 4096", "logging buffered 8192", "no logging buffered 4096;logging buffered 8192"),
        ("router bgp 1", "router bgp 2", "no router bgp 1;router bgp 2"),
        (
            "ip route 0.0.0.0 0.0.0.0 10.0.0.1",
            "ip route 0.0.0.0 0.0.0.0 10.0.0.1 5",
            "ip route 0.0.0.0 0.0.0.0 10.0.0.1 5",
        ),
        ("username a privilege 15 password 0 x", "username a password 0 x", "no username a;username a password 0 x"),
        ("username a password 0 x", "username a password 0 y", "username a password 0 y"),
        (
            "ip prefix-list A seq 5 permit 10.0.0.0/8",
            "ip prefix-list A deny 10.1.0.0/16;ip prefix-list A permit 10.0.0.0/8",
            "no ip prefix-list A seq 5 permit 10.0.0.0/8;ip prefix-list A seq 5 deny 10.1.0.0/16;\
             ip prefix-list A seq 10 permit 10.0.0.0/8",
        ),
        (
            "interface Vlan2;interface Vlan3; ip address 10.0.0.1 255.0.0.0",
            "interface Vlan2; ip address 10.1.0.1 255.255.0.0;interface Vlan3",
            "interface Vlan3;no ip address;interface Vlan2;ip address 10.1.0.1 255.255.0.0",
        ),
    ] {
        assert_eq!(converge_commands(running, intent), commands);
    }
}

#[test]
fn a_name_is_defined_before_its_use_and_removed_after_it() {
    let both = "line vty 0 4; access-class NOC in;ip access-list standard NOC; permit any";
    assert_eq!(
        converge_commands("line vty 0 4", both),
        "ip access-list standard NOC;permit any;line vty 0 4;access-class NOC in"
    );
    assert_eq!(converge_commands(both, ""), "line vty 0 4;no access-class NOC in;no ip access-list standard NOC");
}

#[test]
fn a_section_is_made_equal() {
    for (running, intent, commands) in [
        (" shutdown; speed 100", " description x", "no speed;description x;no shutdown"),
        (" no switchport; no ip address", " switchport mode access", "switchport;switchport mode access"),
        (
            " switchport trunk allowed vlan 1-3; switchport trunk allowed vlan add 5",
            " sw trunk allowed vlan 5,3,2,1",
            "",
        ),
        (
            " ip address 10.0.0.1 255.0.0.0",
            " vrf forwarding A; ip address 10.0.0.1 255.0.0.0",
            "vrf forwarding A;ip address 10.0.0.1 255.0.0.0",
        ),
    ] {
        let found = converge_commands(&format!("interface Gi1/0/1;{running}"), &format!("interface Gi1/0/1;{intent}"));
        assert_eq!(found.trim_start_matches("interface Gi1/0/1;"), commands);
    }
}

#[test]
fn what_is_not_owned_is_only_added_to() {
    let running = config("ntp server 10.0.0.1;vlan 5; name x;ip prefix-list A seq 7 permit 10.0.0.0/8");
    let intent = config("vlan 5; state suspend;ip prefix-list A permit 10.0.0.0/8");
    assert_eq!(to_input(&running.converge(&intent, &|_| false)), "vlan 5;state suspend");
}

#[test]
fn an_access_list_is_edited_in_place() {
    for (running, intent, commands) in [
        (
            "10 permit tcp any any eq www;20 deny ip host 10.0.0.1 any",
            "permit tcp any any eq 80;deny ip 10.0.0.1 0.0.0.0 any",
            "",
        ),
        (
            "10 permit tcp any any;20 deny ip any any",
            "permit udp any any;deny ip any any",
            "11 permit udp any any;no 10",
        ),
        (
            "10 permit tcp any any",
            "10 permit udp any any",
            "11 permit udp any any log;no 10;10 permit udp any any;no 11",
        ),
        (
            "1 permit tcp any any",
            "deny udp any any;permit tcp any any",
            "10 deny udp any any;21 permit tcp any any log;no 1;20 permit tcp any any;no 21",
        ),
        ("10 remark old;10 permit ip any any", "remark new;permit ip any any", "no 10 remark old;10 remark new"),
        (
            "permit tcp any any;deny ip any any",
            "permit tcp any any;permit ip any any",
            "permit ip any any;no deny ip any any",
        ),
    ] {
        let found = converge_commands(
            &format!("ip access-list extended A;{running}"),
            &format!("ip access-list extended A;{intent}"),
        );
        assert_eq!(found.trim_start_matches("ip access-list extended A;"), commands);
    }
}

#[test]
fn one_line_of_a_numbered_list_goes_without_the_whole_list() {
    let running = "access-list 10 permit 10.0.0.1;access-list 10 permit 10.0.0.2";
    assert_eq!(
        converge_commands(running, "access-list 10 permit host 10.0.0.1"),
        "ip access-list standard 10;no permit 10.0.0.2"
    );
}

#[test]
fn what_is_owned_is_found_in_any_spelling() {
    let running = config(
        "access-list 10 permit 10.0.0.1;access-list 10 permit 10.0.0.2;access-list 101 permit ip any any;\
         ip access-list extended A; 10 permit ip any any;route-map M permit 10;route-map M deny 20;\
         interface GigabitEthernet1/0/1; description x; speed 100;line vty 0 4; exec-timeout 5 0;line vty 5 15",
    );
    for (owned, intent, commands) in [
        ("access-list 10 ", "access-list 10 permit 10.0.0.1", "ip access-list standard 10;no permit 10.0.0.2"),
        ("int gi1/0/1", "int gi1/0/1; speed 100", "int gi1/0/1;no description"),
        ("line vty 0 15", "line vty 0 15", "line vty 0 4;exec-timeout 10 0"),
        (
            "ip access",
            "no ip access-list extended A;ip access-list extended A; permit ip any any;\
          no access-list 10;access-list 10 permit 10.0.0.1;access-list 10 permit 10.0.0.2;access-list 101 permit ip any any",
            "",
        ),
        ("-", "no route-map M;route-map M permit 10", "no route-map M deny 20"),
        ("-", "default interface gi1/0/1;int gi1/0/1; speed 100", "int gi1/0/1;no description"),
        ("-", "no route-map M", "no route-map M"),
    ] {
        assert_eq!(
            to_input(&running.converge_written(&config(intent), &|line| line.starts_with(owned))),
            commands,
            "{intent}"
        );
    }
}

#[test]
fn other_spellings_of_owned_lines_stay() {
    for (platform, running, intent) in [
        (
            "ios",
            "ipv6 access-list A; sequence 20 permit ipv6 any any",
            "ipv6 access-list A; permit ipv6 any any sequence 20",
        ),
        (
            "ios",
            "snmp-server community a RO;snmp-server community b RW 9",
            "snmp-server community a;snmp-server community b rw 9",
        ),
        ("frr", "ip route 10.0.0.0/8 Null0", "ip route 10.0.0.0 255.0.0.0 null0 1"),
        ("frr", "bgp as-path access-list A seq 5 permit _1_", "bgp as-path access-list A permit _1_"),
        ("frr", "bgp community-list standard A seq 5 permit 1:1", "bgp community-list standard A permit 1:1"),
    ] {
        let read = |text: &str| {
            DeviceConfig::from_written(Platform::named(platform).unwrap(), &text.replace(';', "\n")).unwrap()
        };
        assert_eq!(to_input(&read(running).converge(&read(intent), &|_| true)), "", "{intent}");
    }
}

#[test]
fn an_entry_that_went_with_its_other_spelling_comes_back_in_its_place() {
    let list = |entries| config(&format!("ip access-list extended A;{entries};90 deny ip any any"));
    let running = list("10 permit icmp any any mask-request");
    let sent = running.converge(&list("11 permit icmp any any 17"), &|_| true);
    assert_eq!(
        to_input(&running.statements_to_resend(&sent, &list(""))),
        "ip access-list extended A;11 permit icmp any any 17"
    );
    assert_eq!(to_input(&running.statements_to_resend(&sent, &list("11 permit icmp any any mask-request"))), "");
}

#[test]
fn an_edit_to_a_management_list_is_found() {
    let running = config("line vty 0 4; access-class NOC in;interface Vlan2; ip access-group WEB in");
    let edit = |name| running.converge(&config(&format!("ip access-list standard {name}; deny any")), &|_| false);
    assert_eq!(running.edited_management_acls(&edit("NOC")), ["NOC"]);
    assert!(running.edited_management_acls(&edit("WEB")).is_empty());
}
