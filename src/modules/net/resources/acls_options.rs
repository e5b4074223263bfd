//! The options of `ios_acls`.

use super::options::{choice, flag, group, int, keywords, list, text, texts};
use super::static_routes::AFI;
use crate::contract::{Param, ParamKind};

pub(super) const CONFIG: &[Param] = &[AFI, list("acls", &ParamKind::Options(LIST), "Its access lists.")];

const LIST: &[Param] = &[
    text("name", "The list's name or number.").required(),
    choice("acl_type", &["extended", "standard"], "Without it, as on the device, or else as its number says."),
    list("aces", &ParamKind::Options(ENTRY), "Its entries."),
];

const ENTRY: &[Param] = &[
    int("sequence", "Its place in the list."),
    texts("remarks", "The comments before it."),
    choice("grant", &["permit", "deny"], "What happens to a packet that matches."),
    text("protocol", "The protocol, by name or number."),
    group("protocol_options", PROTOCOLS, "The protocol, and which of its packets match."),
    group("source", ENDPOINT, "Where the packet is from."),
    group("destination", ENDPOINT, "Where it goes."),
    text("dscp", "Its DSCP value."),
    text("precedence", "Its precedence."),
    flag("enable_fragments", "Matches fragments after the first."),
    text("evaluate", "The reflexive list to consult here."),
    group("log", LOG, "Logs the matches."),
    group("log_input", LOG, "Logs them with the port that they came in on."),
    group("option", IP_OPTIONS, "The IP option that it carries."),
    text("time_range", "The time range in which the entry holds."),
    group("tos", TYPES_OF_SERVICE, "Its type of service."),
    group("ttl", TIME_TO_LIVE, "Its time to live."),
];

const RANGE: Param = group("range", &[int("start", "The first."), int("end", "The last.")], "Within these.");
const PORTS: &[Param] =
    &[text("eq", "This port."), text("neq", "Any other."), text("gt", "Above it."), text("lt", "Below it."), RANGE];
const TIME_TO_LIVE: &[Param] =
    &[int("eq", "This value."), int("neq", "Any other."), int("gt", "Above it."), int("lt", "Below it."), RANGE];
const LOG: &[Param] = &[flag("set", "Turns it on."), text("user_cookie", "A word to add to each message.")];

const ENDPOINT: &[Param] = &[
    flag("any", "Any address."),
    text("host", "One address."),
    text("address", "A network."),
    text("wildcard_bits", "The bits of `address` that may differ."),
    text("object_group", "A named group of networks."),
    group("port_protocol", PORTS, "The TCP or UDP ports."),
];

const PROTOCOL: &str = "That protocol.";
pub(super) const PROTOCOLS: &[Param] = &[
    int("protocol_number", "The protocol by its number."),
    group("tcp", keywords![ack established fin psh rst syn urg], "TCP, with these flags."),
    group("icmp", ICMP_MESSAGES, "ICMP, and that message."),
    group("igmp", IGMP_MESSAGES, "IGMP, and that message."),
    flag("ahp", PROTOCOL),
    flag("eigrp", PROTOCOL),
    flag("esp", PROTOCOL),
    flag("gre", PROTOCOL),
    flag("hbh", PROTOCOL),
    flag("ip", PROTOCOL),
    flag("ipinip", PROTOCOL),
    flag("ipv6", PROTOCOL),
    flag("nos", PROTOCOL),
    flag("ospf", PROTOCOL),
    flag("pcp", PROTOCOL),
    flag("pim", PROTOCOL),
    flag("sctp", PROTOCOL),
    flag("udp", PROTOCOL),
];

const ICMP_MESSAGES: &[Param] = keywords![
    administratively_prohibited alternate_address conversion_error dod_host_prohibited dod_net_prohibited echo
    echo_reply general_parameter_problem host_isolated host_precedence_unreachable host_redirect host_tos_redirect
    host_tos_unreachable host_unknown host_unreachable information_reply information_request mask_reply mask_request
    mobile_redirect net_redirect net_tos_redirect net_tos_unreachable net_unreachable network_unknown
    no_room_for_option option_missing packet_too_big parameter_problem port_unreachable precedence_unreachable
    protocol_unreachable reassembly_timeout redirect router_advertisement router_solicitation source_quench
    source_route_failed time_exceeded timestamp_reply timestamp_request traceroute ttl_exceeded unreachable
];

const IGMP_MESSAGES: &[Param] = keywords![
    dvmrp host_query mtrace_resp mtrace_route pim trace v1host_report v2host_report v2leave_group v3host_report
];

pub(super) const IP_OPTIONS: &[Param] = keywords![
    add_ext any_options com_security dps encode eool ext_ip ext_security finn imitd lsr mtup mtur no_op nsapa
    record_route router_alert sdb security ssr stream_id timestamp traceroute ump visa zsu
];

const SERVICE: &str = "That type of service.";
pub(super) const TYPES_OF_SERVICE: &[Param] = &[
    int("service_value", "The type by its number."),
    flag("max_reliability", SERVICE),
    flag("max_throughput", SERVICE),
    flag("min_delay", SERVICE),
    flag("min_monetary_cost", SERVICE),
    flag("normal", SERVICE),
];
