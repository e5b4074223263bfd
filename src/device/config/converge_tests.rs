//! Tests of the statements that converge a configuration on an intent.

use super::Goal;
use super::tests::{goal, shown, to_input, written};

fn commands_on(platform: &str, running: &str, intent: &str, owns: &str) -> String {
    let running = shown(platform, running);
    to_input(&goal(&running, intent, owns).statements(&running))
}

fn converge_commands(running: &str, intent: &str) -> String {
    commands_on("ios", running, intent, "^")
}

#[test]
fn the_new_is_made_before_the_old_goes_unless_the_old_is_in_its_way() {
    for (running, intent, commands) in [
        ("ntp server 10.0.0.1", "ntp server 10.0.0.2", "ntp server 10.0.0.2;no ntp server 10.0.0.1"),
        ("logging buffered 4096", "logging buffered 8192", "logging buffered 8192"),
        ("cdp timer 30", "cdp timer 9", "cdp timer 9;no cdp timer 30;cdp timer 9"),
        ("line vty 0; access-class A in", "line vty 0; access-class B in", "line vty 0;access-class B in"),
        ("tacacs server A; key 7 0822455D0A16", "tacacs server A; key other", "tacacs server A;key other"),
        (
            "ip name-server 10.0.0.1 10.0.0.2",
            "ip name-server 10.0.0.3",
            "ip name-server 10.0.0.3;no ip name-server 10.0.0.1 10.0.0.2",
        ),
        ("ip route 10.0.0.0 255.0.0.0 Null0", "ip route 10.0.0.0 255.0.0.0 null 0", ""),
        ("tacacs-server key 7 0822455D0A16", "tacacs-server key other", "tacacs-server key other"),
        ("key chain K; key 1;  key-string 7 0822455D0A16", "key chain K; key 1;  key-string cisco", ""),
        (
            "route-map M permit 10; match ip address prefix-list A B",
            "route-map M permit 10; match ip address prefix-list B C",
            "route-map M permit 10;match ip address prefix-list B C;no match ip address prefix-list A",
        ),
        (
            "router bgp 1; neighbor 10.0.0.1 remote-as 2; address-family ipv4;  neighbor 10.0.0.1 route-map M out",
            "router bgp 1; address-family ipv4",
            "router bgp 1;no neighbor 10.0.0.1 remote-as 2",
        ),
        (
            "router bgp 1; neighbor 10.0.0.1 remote-as 2; address-family ipv4;  network 10.0.0.0;  neighbor 10.0.0.1 activate",
            "router bgp 1; neighbor 10.0.0.1 remote-as 2; network 10.0.0.0",
            "",
        ),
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
            "ip prefix-list A seq 2 deny 10.1.0.0/16",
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
        (" shutdown; speed 100", " description x", "description x;no speed;no shutdown"),
        (" no switchport; no ip address", " switchport mode access", "switchport;switchport mode access"),
        (
            " switchport trunk allowed vlan 1-3; switchport trunk allowed vlan add 5",
            " sw trunk allowed vlan 5,3,2,1",
            "",
        ),
        (
            " ip address 10.0.0.1 255.0.0.0",
            " ip address 10.0.0.1 255.0.0.0; vrf forwarding A",
            "vrf forwarding A;ip address 10.0.0.1 255.0.0.0",
        ),
    ] {
        let found = converge_commands(&format!("interface Gi1/0/1;{running}"), &format!("interface Gi1/0/1;{intent}"));
        assert_eq!(found.trim_start_matches("interface Gi1/0/1;"), commands);
    }
}

#[test]
fn what_is_not_owned_is_only_added_to() {
    let running = "ntp server 10.0.0.1;vlan 5; name x;ip prefix-list A seq 7 permit 10.0.0.0/8";
    let intent = "vlan 5; state suspend;ip prefix-list A permit 10.0.0.0/8";
    assert_eq!(commands_on("ios", running, intent, "^$"), "vlan 5;state suspend");
    let address = "ip address 10.0.0.1 255.0.0.0";
    assert_eq!(
        commands_on("ios", &format!("interface Vlan5; {address}"), "interface Vlan5; vrf forwarding A", "^$"),
        format!("interface Vlan5;vrf forwarding A;{address}")
    );
}

#[test]
fn order_counts_where_it_does_on_the_device() {
    for (running, intent, commands) in [
        (
            "ip as-path access-list 1 permit .*;ip as-path access-list 1 deny _1_",
            "ip as-path access-list 1 deny _1_;ip as-path access-list 1 permit .*",
            "no ip as-path access-list 1 permit .*;ip as-path access-list 1 deny _1_;ip as-path access-list 1 permit .*",
        ),
        ("boot system a", "boot system b;boot system a", "boot system b;no boot system a;boot system a"),
        (
            "aaa group server tacacs+ G; server name A; server name B",
            "aaa group server tacacs+ G; server name B; server name A",
            "aaa group server tacacs+ G;no server name A;server name A",
        ),
        (
            "policy-map P; class A;  priority; class B; class class-default",
            "policy-map P; class B; class A;  priority; class class-default",
            "policy-map P;no class A;class A;priority",
        ),
        (
            "mac access-list extended M; permit any any; deny host 0000.0000.0001 any",
            "mac access-list extended M; deny host 0000.0000.0001 any; permit any any",
            "mac access-list extended M;no permit any any;permit any any",
        ),
        ("ntp server 10.0.0.1;ntp server 10.0.0.2", "ntp server 10.0.0.2;ntp server 10.0.0.1", ""),
    ] {
        assert_eq!(converge_commands(running, intent), commands);
    }
}

#[test]
fn a_later_value_overrides_an_earlier_one() {
    let running = "interface Gi1/0/1; switchport access vlan 20; shutdown;interface Gi1/0/2; switchport access vlan 10";
    let intent = "interface range Gi1/0/1-2; switchport access vlan 20; shutdown;\
                  interface Gi1/0/2; switchport access vlan 10; no shutdown";
    assert_eq!(converge_commands(running, intent), "");
    let both = "interface Vlan10; no ip igmp host-proxy; ip igmp host-proxy";
    assert_eq!(commands_on("eos", both, both, "^"), "");
}

#[test]
fn a_slip_in_the_indentation_removes_nothing() {
    for (platform, running, intent) in [
        (
            "ios",
            "interface Vlan5; description a;interface Vlan6; ip address 10.6.0.1 255.255.255.0;ntp server 10.0.0.1",
            "interface Vlan5; description a;  interface Vlan6; ip address 10.6.0.1 255.255.255.0; ntp server 10.0.0.1",
        ),
        ("ios", "policy-map P; class A;  set dscp ef; class B", "policy-map P; class A; set dscp ef; class B"),
        (
            "frr",
            "router bgp 1; neighbor ::1 remote-as 2; address-family ipv6 unicast;  neighbor ::1 activate",
            "router bgp 1; neighbor ::1 remote-as 2; address-family ipv6 unicast; neighbor ::1 activate",
        ),
    ] {
        assert_eq!(commands_on(platform, running, intent, "^"), "", "{intent}");
    }
}

#[test]
fn nxos_removes_a_user_and_a_community_whole() {
    let running = "username ann password 5 $5$a role network-admin;snmp-server community word group network-operator";
    assert_eq!(commands_on("nxos", running, "", "^"), "no snmp-server community word;no username ann");
}

#[test]
fn ignored_lines_stay_as_the_device_has_them() {
    let address = "ip address 10.0.0.1 255.0.0.0";
    for (running, intent, commands) in [
        (
            "interface Vlan2; description theirs; mtu 9000",
            "interface Vlan2; description ours",
            "interface Vlan2;no mtu",
        ),
        ("interface GigabitEthernet1; description theirs; mtu 9000", "", "interface GigabitEthernet1;no mtu"),
        (
            &format!("interface Vlan2; {address}"),
            "interface Vlan2; vrf forwarding A",
            &format!("interface Vlan2;vrf forwarding A;{address}"),
        ),
        ("ip access-list standard A; 10 deny 10.0.0.9; 20 permit any", "ip access-list standard A; permit any", ""),
        (
            "router bgp 1; neighbor ::1 remote-as 2; neighbor ::1 description x",
            "router bgp 1",
            "router bgp 1;no neighbor ::1 remote-as 2",
        ),
    ] {
        let running = shown("ios", running);
        let [owns, ignores] =
            ["^", "description |^ ip address|deny"].map(|pattern| [pattern.to_owned().try_into().unwrap()]);
        let goal = Goal::written(&written(running.platform, intent), &running, &owns, &ignores);
        assert_eq!(to_input(&goal.statements(&running)), commands);
    }
}

#[test]
fn a_line_that_a_kept_one_needs_is_not_removed() {
    for (running, intent, owns) in [
        (
            "router bgp 1; neighbor 10.0.0.1 remote-as 2; neighbor 10.0.0.1 shutdown",
            "router bgp 1; neighbor 10.0.0.1 shutdown",
            "^",
        ),
        (
            "interface Gi1; no switchport; ip address 10.0.0.1 255.0.0.0",
            "interface Gi1; ip address 10.0.0.1 255.0.0.0",
            "^",
        ),
        ("ip access-list standard A; 10 deny any;line vty 0; access-class A in", "", "^ip access-list"),
        ("vrf definition A;interface Vlan2; vrf forwarding A", "", "^vrf"),
    ] {
        let running = shown("ios", running);
        let goal = goal(&running, intent, owns);
        let error = goal.require_no_predicted_loss(&running, &goal.statements(&running)).unwrap_err();
        assert!(error.message.contains("stays and needs it"), "{error}");
    }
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
            &format!("ip access-list extended A;{running}").replace(';', "; "),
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
    let running = "access-list 10 permit 10.0.0.1;access-list 10 permit 10.0.0.2;access-list 101 permit ip any any;\
         ip access-list extended A; 10 permit ip any any;route-map M permit 10;route-map M deny 20;\
         interface GigabitEthernet1/0/1; description x; speed 100;line vty 0 4; exec-timeout 5 0;line vty 5 15";
    for (owned, intent, commands) in [
        ("access-list 10 ", "access-list 10 permit 10.0.0.1", "ip access-list standard 10;no permit 10.0.0.2"),
        ("int gi1/0/1", "int gi1/0/1; speed 100", "interface GigabitEthernet1/0/1;no description"),
        ("line vty 0 15", "line vty 0 15", "line vty 0 4;exec-timeout 10 0"),
        (
            "ip access",
            "no ip access-list extended A;ip access-list extended A; permit ip any any;\
          no access-list 10;access-list 10 permit 10.0.0.1;access-list 10 permit 10.0.0.2;access-list 101 permit ip any any",
            "",
        ),
        ("-", "no route-map M;route-map M permit 10", "no route-map M deny 20"),
        ("-", "default interface gi1/0/1;int gi1/0/1; speed 100", "interface GigabitEthernet1/0/1;no description"),
        ("-", "no route-map M", "no route-map M"),
    ] {
        assert_eq!(commands_on("ios", running, intent, &format!("^{owned}")), commands, "{intent}");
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
        assert_eq!(commands_on(platform, running, intent, "^"), "", "{intent}");
    }
}

#[test]
fn an_edit_to_a_management_list_is_found() {
    let running = shown("ios", "line vty 0 4; access-class NOC in;interface Vlan2; ip access-group WEB in");
    let edit = |name| goal(&running, &format!("ip access-list standard {name}; deny any"), "^$").statements(&running);
    assert_eq!(running.edited_management_acls(&edit("NOC")), ["NOC"]);
    assert!(running.edited_management_acls(&edit("WEB")).is_empty());
}
