//! Tests of the resource modules, without a device. The conformance cases cover what Ansible does, and these tests
//! cover where runbook does more.

use std::collections::BTreeMap;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config as Settings, RngSeed};

use super::*;
use crate::contract::{Args, Param, ParamKind};
use crate::map;
use crate::value::{SourceText, yaml};

fn load(text: &str) -> Value {
    yaml::load_data(&SourceText::new("test", text)).unwrap()
}

/// Runs a module against `device_text`, in which `;` stands for a newline.
fn run(module: &str, state: &str, config: Value, device_text: &str) -> Result<Map> {
    let resource = RESOURCES.iter().find(|resource| resource.spec.short_name() == module).unwrap();
    let args = Args::new(&resource.spec, &map! { "state" => state, "config" => config })?;
    Ok(module::evaluate_state(resource, &args, &DeviceSnapshot::from_text(&device_text.replace(';', "\n")))?.0)
}

/// The commands joined with `;`, or the error message.
fn commands(module: &str, state: &str, config: &str, device_text: &str) -> String {
    run(module, state, load(config), device_text)
        .map_or_else(|error| error.message.clone(), |result| result["commands"].as_items().iter().join(";"))
}

/// The commands that the device is sent, joined with `;`.
fn sent(module: &str, state: &str, config: Value, device_text: &str) -> String {
    let resource = RESOURCES.iter().find(|resource| resource.spec.short_name() == module).unwrap();
    let args = Args::new(&resource.spec, &map! { "state" => state, "config" => config }).unwrap();
    let snapshot = DeviceSnapshot::from_text(&device_text.replace(';', "\n"));
    let (_, lines) = module::evaluate_state(resource, &args, &snapshot).unwrap();
    statements(&lines).iter().map(|statement| &statement.command.line).join(";")
}

fn parsed(module: &str, device_text: &str) -> Value {
    run(module, "parsed", Value::Null, device_text).unwrap()["parsed"].clone()
}

fn list(name: &str, entries: &str) -> String {
    format!("[{{afi: ipv4, acls: [{{name: {name}, aces: [{entries}]}}]}}]")
}

/// The path and type of each option that has no options of its own.
fn leaves(params: &'static [Param]) -> Vec<(String, ParamKind)> {
    let leaves_of = |param: &Param| match param.kind {
        ParamKind::Options(inner) | ParamKind::List(&ParamKind::Options(inner)) => {
            leaves(inner).into_iter().map(|(path, kind)| (format!("{}.{path}", param.name), kind)).collect()
        }
        kind => vec![(param.name.to_owned(), kind)],
    };
    params.iter().flat_map(leaves_of).collect()
}

/// Sets the option in the first item of each list on its path.
fn set(data: &mut Value, params: &[Param], path: &str, value: &Value) {
    let (name, rest) = path.split_once('.').unwrap_or((path, ""));
    let map = data.as_map_mut().unwrap();
    match params.iter().find(|param| param.name == name).unwrap().kind {
        ParamKind::Options(inner) => set(map.entry(name.into()).or_insert(load("{}")), inner, rest, value),
        ParamKind::List(ParamKind::Options(inner)) => {
            set(&mut map.entry(name.into()).or_insert(load("[{}]")).as_list_mut().unwrap()[0], inner, rest, value);
        }
        _ => drop(map.insert(name, value)),
    }
}

#[test]
fn no_option_is_ignored() {
    let mut ignored = Vec::new();
    for resource in RESOURCES {
        let base = load(match resource.name() {
            "acls" => "{afi: ipv4, acls: [{name: A, aces: [{grant: deny, source: {address: 10.0.0.0}}]}]}",
            "static_routes" => {
                "{address_families: [{afi: ipv4, routes: [{dest: 0.0.0.0/0, next_hops: [{interface: Null0}]}]}]}"
            }
            "l3_interfaces" => {
                "{name: Vlan1, ipv4: [{address: 10.0.0.1/8, source_interface: {name: Lo0}}], ipv6: [{address: '::1/64'}]}"
            }
            "hostname" => "{}",
            "vlans" => "{vlan_id: 5}",
            _ => "{name: Ethernet1}",
        });
        let (ParamKind::Options(params) | ParamKind::List(&ParamKind::Options(params))) =
            resource.spec.param("config").unwrap().kind
        else {
            panic!("`config` has no options");
        };
        let rendered = |config: &Value| run(resource.spec.short_name(), "rendered", config.clone(), "").ok();
        for (path, kind) in leaves(params).into_iter().filter(|(path, _)| path != "name") {
            let values: Vec<Value> = match kind {
                ParamKind::Bool => vec![true.into(), false.into()],
                ParamKind::Choice(choices) => choices.iter().map(|choice| (*choice).into()).collect(),
                _ => vec!["7".into()],
            };
            let has_effect = values.iter().any(|value| {
                let mut config = base.clone();
                set(&mut config, params, &path, value);
                rendered(&config) != rendered(&base)
            });
            ignored.extend((!has_effect).then(|| format!("{}: {path}", resource.spec.short_name())));
        }
    }
    assert!(ignored.is_empty(), "{ignored:?}");
}

#[test]
fn what_is_parsed_is_rendered_as_it_was_and_needs_no_change() {
    let samples = [
        (
            "ios_interfaces",
            "interface Vlan1; description a  b; service-policy type epbr input P; snmp ifindex persist; shutdown",
        ),
        (
            "ios_l2_interfaces",
            "interface Ethernet1; switchport mode dynamic auto; switchport private-vlan mapping 7 8-9",
        ),
        (
            "ios_l3_interfaces",
            "interface Vlan1; ip helper-address vrf A 10.0.0.1; ip address dhcp hostname h; ip mtu 1400",
        ),
        ("ios_static_routes", "ip route vrf A 0.0.0.0 0.0.0.0 Vlan5 10.0.0.1 global 5 tag 3 name \"a b\" track 4"),
        ("ios_static_routes", "ip route 0.0.0.0 0.0.0.0 dhcp 9;ipv6 route 2001:DB8::/32 Null0"),
        (
            "ios_acls",
            "ip access-list extended A; 5 remark r; 5 permit tcp any range 1 80 object-group G eq 22 443 ack syn",
        ),
        (
            "ios_acls",
            "ip access-list extended A; 7 deny icmp any any echo-reply log-input c option add-ext tos 3 ttl gt 3",
        ),
        ("ios_acls", "ip access-list extended A; 8 evaluate R; 9 permit object-group S any host 10.0.0.1"),
        ("ios_acls", "ipv6 access-list B; permit tcp 2001:DB8::/32 any eq www sequence 20 log"),
        ("nxos_l2_interfaces", "interface Ethernet1/1; no cdp enable; link-flap error-disable count 3 interval 40"),
        ("eos_interfaces", "interface Ethernet1; no switchport; shutdown; speed forced 100full"),
    ];
    for (module, device_text) in samples {
        let data = parsed(module, device_text);
        let rendered = run(module, "rendered", data.clone(), "").unwrap()["rendered"].as_items().iter().join(";");
        assert_eq!(rendered, device_text.replace("; ", ";"));
        for state in ["merged", "replaced", "overridden"] {
            assert!(
                !run(module, state, data.clone(), device_text).unwrap().is_true("commands"),
                "{state}: {device_text}"
            );
        }
    }
}

#[test]
fn another_spelling_is_no_change() {
    let rule = "{sequence: 10, grant: permit, protocol: '17', source: {address: 10.0.0.1, wildcard_bits: 0.0.0.0}, \
                destination: {any: true, port_protocol: {eq: 123}}}";
    let route =
        "[{address_families: [{afi: ipv6, routes: [{dest: '2001:db8:0::/32', next_hops: [{interface: Gi1}]}]}]}]";
    let samples = [
        ("ios_acls", &*list("A", rule), "ip access-list extended A; 10 permit udp host 10.0.0.1 any eq ntp"),
        ("ios_acls", &list("7", "{grant: deny, source: {host: 10.0.0.1}}"), "access-list 7 deny   10.0.0.1"),
        ("ios_static_routes", route, "ipv6 route 2001:DB8::/32 GigabitEthernet1;ip route static bfd Vlan5 10.0.0.1"),
        ("ios_static_routes", &route.replace("interface", "forward_router_address"), "ipv6 route 2001:DB8::/32 Gi1"),
        ("ios_interfaces", "[{name: gi 1, description: a}]", "interface GigabitEthernet1; description a"),
        ("ios_l3_interfaces", "[{name: Lo1, ipv4: [{address: dhcp}]}]", "interface Loopback1; ip address dhcp"),
        ("eos_interfaces", "[{name: Et1, speed: 100, duplex: full}]", "interface Ethernet1; speed forced 100full"),
    ];
    for (module, config, device_text) in samples {
        assert_eq!(commands(module, "replaced", config, device_text), "", "{device_text}");
    }
}

#[test]
fn only_what_was_asked_for_is_shut_or_removed() {
    let table = "VLAN Name Status Ports;1 default active;5 old active;6 VLAN0006 act/lshut;1002 fddi-default act/unsup";
    let vlans = |state, config| commands("ios_vlans", state, config, table);
    assert_eq!(vlans("overridden", "[{vlan_id: 5, name: new}, {vlan_id: 1002}]"), "no vlan 6;vlan 5;name new");
    assert_eq!(vlans("merged", "[{vlan_id: 5, shutdown: enabled}, {vlan_id: 7}]"), "vlan 5;shutdown;vlan 7");
    assert_eq!(vlans("deleted", "null"), "vlan 5;no name old;no state active;shutdown");
    let port = "interface Vlan1; ip address 10.0.0.1 255.0.0.0; no ip redirects;banner motd ^C;interface Vlan2;^C";
    assert_eq!(
        commands("ios_l3_interfaces", "deleted", "null", port),
        "interface Vlan1;no ip address 10.0.0.1 255.0.0.0"
    );
    let route = "[{address_families: [{afi: ipv4, routes: [{dest: 10.0.0.0/8}]}]}]";
    assert_eq!(commands("ios_static_routes", "deleted", route, "ip route 0.0.0.0 0.0.0.0 10.0.0.1"), "");
}

#[test]
fn the_new_is_sent_before_the_old_goes_while_the_result_lists_the_order_of_ansible() {
    let ports = "interface Vlan1; ip address 10.0.1.1 255.255.255.0;interface Vlan2; ip address 10.0.2.1 255.255.255.0";
    let route = |vrf| {
        format!(
            "{{{vrf}address_families: [{{afi: ipv4, routes: [{{dest: 0.0.0.0/0, next_hops: [{{interface: Null0}}]}}]}}]}}"
        )
    };
    let samples = [
        (
            "ios_l2_interfaces",
            "[{name: Gi1, trunk: {allowed_vlans: [6]}}]",
            "interface GigabitEthernet1; switchport trunk allowed vlan 5",
            [0, 2, 1].as_slice(),
        ),
        ("ios_l3_interfaces", "[{name: Vlan3, ipv4: [{address: 10.0.2.9/25}]}]", ports, &[2, 3, 4, 5, 0, 1]),
        (
            "ios_static_routes",
            &format!("[{},{}]", route(""), route("vrf: A, ")),
            "ip route 0.0.0.0 0.0.0.0 10.0.0.1",
            &[0, 2, 1],
        ),
        (
            "ios_acls",
            &list("A", "{grant: permit, protocol: ip, source: {any: true}, destination: {any: true}}"),
            "ipv6 access-list B",
            &[1, 2, 0],
        ),
    ];
    for (module, config, device_text, order) in samples {
        let listed = commands(module, "overridden", config, device_text);
        let listed = listed.split(';').collect_vec();
        assert_eq!(sent(module, "overridden", load(config), device_text), order.iter().map(|at| listed[*at]).join(";"));
    }
}

#[test]
fn a_gathered_access_list_loses_only_the_entry_that_is_taken_out_of_it() {
    let entries =
        "remark a; permit icmp any any nd-ns; permit icmp any any nd-na; remark b; deny ipv6 any any log (tag = x)";
    let device_text = format!("ipv6 access-list A; {entries}");
    let data = parsed("ios_acls", &device_text);
    assert_eq!(sent("ios_acls", "replaced", data.clone(), &device_text), "");
    let longer = device_text.replace("; remark b", "; permit udp any any; remark b");
    assert_eq!(sent("ios_acls", "replaced", data, &longer), "ipv6 access-list A;no permit udp any any");

    let standard = "ip access-list standard 7; 10 permit 10.0.0.1; 20 permit 10.0.0.2";
    let config = list("7", "{sequence: 20, grant: permit, source: {host: 10.0.0.2}}");
    assert_eq!(
        commands("ios_acls", "replaced", &config, standard),
        "ip access-list standard 7;no 10 permit host 10.0.0.1"
    );
    assert_eq!(
        sent("ios_acls", "replaced", load(&config.replace("sequence: 20, ", "")), standard),
        "ip access-list standard 7;no 10"
    );
    let dynamic = format!("{standard}; 30 dynamic A permit any");
    assert!(commands("ios_acls", "replaced", &config, &dynamic).contains("`30 dynamic A permit any`"));
}

#[test]
fn a_tracked_route_and_a_floating_one_may_share_a_next_hop() {
    let tracked = "ip route 0.0.0.0 0.0.0.0 10.0.0.1 10 track 1";
    let both = format!("{tracked};ip route 0.0.0.0 0.0.0.0 10.0.0.1 250");
    let replace = |from: &str, to: &str| sent("ios_static_routes", "replaced", parsed("ios_static_routes", to), from);
    assert_eq!(replace(&both, &both), "");
    assert_eq!(replace(tracked, &both), "ip route 0.0.0.0 0.0.0.0 10.0.0.1 250");
    assert_eq!(replace(&both, tracked), "no ip route 0.0.0.0 0.0.0.0 10.0.0.1 250");
}

#[test]
fn a_secondary_address_can_become_the_primary_one() {
    let port = "interface Vlan1; ip address 10.0.1.1 255.255.255.0 secondary; ip address 10.0.0.1 255.255.255.0";
    assert_eq!(
        commands("ios_l3_interfaces", "merged", "[{name: Vlan1, ipv4: [{address: 10.0.1.1/24}]}]", port),
        "interface Vlan1;no ip address 10.0.1.1 255.255.255.0 secondary;ip address 10.0.1.1 255.255.255.0"
    );
}

#[test]
fn the_table_of_nxos_is_parsed_with_its_configuration() {
    let row = r#"{"vlanshowbr-vlanid": "5", "vlanshowbr-vlanname": "VLAN0005", "vlanshowbr-vlanstate": "suspend",
        "vlanshowbr-shutstate": "shutdown"}"#;
    let device_text = format!(r#"{{"TABLE_vlanbrief": {{"ROW_vlanbrief": {row}}}}};;vlan 5;  vn-segment 9"#);
    assert_eq!(
        parsed("nxos_vlans", &device_text),
        load("[{vlan_id: 5, state: suspend, enabled: false, mode: ce, mapped_vni: 9}]")
    );
}

#[test]
fn bad_data_is_refused() {
    let rule = |number| format!("{{sequence: {number}, grant: permit, source: {{any: true}}}}");
    let samples = [
        ("ios_interfaces", r#"[{name: Gi1, description: "a\nshutdown"}]"#, "line break"),
        ("ios_interfaces", "[{name: 'range Gi1 - 4', enabled: false}]", "not the name of one port"),
        ("ios_vlans", "[{vlan_id: 5000}]", "not a VLAN"),
        ("ios_l2_interfaces", "[{name: Gi1, trunk: {allowed_vlans: 9-2}}]", "not a list of VLANs"),
        ("ios_l2_interfaces", "[{name: Gi1, spanning_tree: {mst: {cost: 2}}}]", "`spanning_tree.mst.cost` lacks"),
        ("ios_l3_interfaces", "[{name: Gi1, ipv4: [{address: 10.0.0.1}]}]", "not an IPv4 address"),
        ("ios_static_routes", "[{address_families: [{afi: ipv4, routes: [{dest: '::/0'}]}]}]", "not an ipv4 network"),
        ("ios_acls", &list("A", "{grant: permit, source: {any: true, host: 10.0.0.1}}"), "one of `any`"),
        ("ios_acls", &list("A", &[rule(5), rule(5)].join(",")), "two entries"),
        ("ios_acls", &list("A", &rule(10)), "`merged` cannot change"),
    ];
    for (module, config, expected) in samples {
        let message = commands(module, "merged", config, "ip access-list standard A; 10 deny any");
        assert!(message.contains(expected), "{config}: {message}");
    }
}

proptest! {
    #![proptest_config(Settings { rng_seed: RngSeed::Fixed(5), cases: 96, failure_persistence: None, ..Settings::default() })]

    /// The commands are applied to a model of a device, which accepts no sequence number and no rule twice.
    #[test]
    fn a_replaced_access_list_frees_its_numbers_first_and_ends_as_intended(
        old in prop::sample::subsequence((0..6).collect_vec(), 1..6).prop_shuffle(),
        new in prop::sample::subsequence((0..6).collect_vec(), 1..6).prop_shuffle(),
        is_numbered in prop::array::uniform6(any::<bool>()),
    ) {
        let rule = |host: &u8| format!("permit host 10.0.0.{host}");
        let entry = |(index, host): (usize, &u8)| {
            let number = if is_numbered[index] { format!("sequence: {}0, ", index + 1) } else { String::new() };
            format!("{{{number}grant: permit, source: {{host: 10.0.0.{host}}}}}")
        };
        let config = list("7", &new.iter().enumerate().map(entry).join(","));
        let sent = |device: &BTreeMap<u32, String>| {
            let lines = device.iter().map(|(number, rule)| format!("; {number} {rule}")).join("");
            commands("ios_acls", "replaced", &config, &format!("ip access-list standard 7{lines}"))
        };
        let mut device: BTreeMap<_, _> = (1..).map(|position| position * 10).zip(old.iter().map(rule)).collect();
        for line in sent(&device).split(';').skip(1) {
            let (first, rest) = line.split_once(' ').unwrap();
            if first == "no" {
                let (number, rule) = rest.split_once(' ').unwrap();
                prop_assert_eq!(device.remove(&number.parse().unwrap()), Some(rule.to_owned()));
                continue;
            }
            let last = device.keys().last().copied().unwrap_or_default();
            let (number, rule) = first.parse().map_or((last + 10, line), |number| (number, rest));
            prop_assert!(!device.values().any(|existing| existing == rule));
            prop_assert!(device.insert(number, rule.into()).is_none());
        }
        prop_assert_eq!(device.values().cloned().collect_vec(), new.iter().map(rule).collect_vec());
        prop_assert_eq!(sent(&device), "");
    }
}
