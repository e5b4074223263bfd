//! `ios_l3_interfaces`.

use super::interfaces::NAME;
use super::options::{self, STATES, flag, group, int, keywords, list, text};
use super::sections::{SectionModel, fill_defaults};
use super::setting::{SectionSetting, line};
use super::{Resource, addresses, interface_names};
use crate::contract::{Param, ParamKind, Spec};
use crate::map;

const ENABLE: Param = flag("enable", "Turns it on.");
const CLIENT_ID: &str = "The port whose address identifies it to the DHCP server.";
const HOSTNAME: &str = "The name that it gives the DHCP server.";

const IPV4: &[Param] = &[
    text("address", "An address with its length, or `dhcp`."),
    flag("secondary", "It is a further address."),
    group("dhcp", &[ENABLE, text("client_id", CLIENT_ID), text("hostname", HOSTNAME)], "Takes the address from DHCP."),
    text("dhcp_client", CLIENT_ID),
    text("dhcp_hostname", HOSTNAME),
    text("pool", "The local pool to take the address from."),
    group(
        "source_interface",
        &[text("name", "The port."), flag("poll", "Polls for hosts."), flag("point_to_point", "It has one neighbour.")],
        "The port whose address it borrows.",
    ),
    int("mtu", "The largest packet, in bytes."),
    flag("redirects", "Whether it sends ICMP redirects."),
    flag("unreachables", "Whether it sends ICMP unreachables."),
    flag("proxy_arp", "Whether it answers ARP for others."),
];
const IPV6: &[Param] = &[
    text("address", "An address with its length, `dhcp` or `autoconfig`."),
    flag("anycast", "It is an anycast address."),
    flag("cga", "It is made cryptographically."),
    flag("eui", "Its second half comes from the MAC address."),
    flag("link_local", "It is the link-local address."),
    flag("enable", "Turns IPv6 on without an address."),
    group("autoconfig", keywords![enable default], "Takes the address from a router."),
    group("dhcp", keywords![enable rapid_commit], "Takes the address from DHCP."),
    group("segment_routing", keywords![enable default ipv6_sr], "Uses the address for segment routing."),
];
const HELPER: &[Param] = &[
    text("destination_ip", "The server's address."),
    flag("global", "It is in the global table."),
    text("vrf", "The VRF that it is in."),
];
const CONFIG: &[Param] = &[
    NAME,
    list("ipv4", &ParamKind::Options(IPV4), "Its IPv4 addresses and settings."),
    list("ipv6", &ParamKind::Options(IPV6), "Its IPv6 addresses."),
    group(
        "helper_addresses",
        &[list("ipv4", &ParamKind::Options(HELPER), "The servers.")],
        "Where broadcasts are relayed.",
    ),
    flag("autostate", "Whether a VLAN's interface is up only while one of its ports is."),
    text("mac_address", "The address to use in place of its own."),
];

const SETTINGS: &[SectionSetting] = &[
    line(&["no autostate {autostate=false}"]),
    line(&["~mac-address {mac_address}"]),
    line(addresses::HELPER_FORMS).items_of("helper_addresses.ipv4").edited_by(addresses::edit_helpers),
    line(addresses::IPV4_FORMS).items_of("ipv4").edited_by(addresses::edit_ipv4),
    line(addresses::IPV6_FORMS).items_of("ipv6").edited_by(addresses::edit_ipv6),
];

pub(super) const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_l3_interfaces"],
        summary: "Manages the addresses of an IOS device's ports.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(CONFIG)), STATES)],
        ..options::IOS
    },
    show_command: None,
    model: &SectionModel {
        after_parse: |port| {
            if super::option_text(port, "name").starts_with("Vlan") {
                fill_defaults(port, map! { "autostate" => true });
            }
        },
        is_sorted: true,
        ..SectionModel::interfaces(interface_names::IOS, SETTINGS)
    },
};
