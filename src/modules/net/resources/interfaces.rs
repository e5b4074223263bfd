//! `ios_interfaces`, `nxos_interfaces` and `eos_interfaces`.

use super::options::{self, STATES, STATES_WITH_PURGED, choice, flag, group, int, keywords, text};
use super::sections::{Sections, fill_in};
use super::setting::{Edit, Setting, line};
use super::{Line, Resource, Shown, ports};
use crate::contract::{Param, ParamKind, Spec};
use crate::map;
use crate::value::{Error, Map, Result};

pub const NAME: Param = text("name", "The port, in full or abbreviated.").required();
const DESCRIPTION: Param = text("description", "What the port is for.");
const ENABLED: Param = flag("enabled", "False shuts it down.");
const MODE: Param = choice("mode", &["layer2", "layer3"], "Whether it is switched or routed.");
const SPEED: Param = text("speed", "As the device writes it.");
const DUPLEX: Param = choice("duplex", &["full", "half", "auto"], "Its duplex.");
const MTU: Param = int("mtu", "The largest frame, in bytes.");
const MAC_ADDRESS: Param = text("mac_address", "The address to use in place of its own.");
const INPUT: Param = text("input", "The policy map for what comes in.");
const OUTPUT: Param = text("output", "The policy map for what goes out.");

const DESCRIPTION_LINE: Setting = line(&["description {description:rest}"]);
const SHUTDOWN_LINE: Setting = line(&["shutdown {enabled=false}", "no shutdown {enabled=true}"]);
const MODE_LINE: Setting = line(&["switchport {mode=layer2}", "no switchport {mode=layer3}"]);

const fn policies(name: &'static str) -> Param {
    group(name, &[INPUT, OUTPUT], "The policy maps of that type.")
}

const IOS_POLICY_TYPES: &[Param] = &[
    policies("access_control"),
    policies("epbr"),
    policies("nwpi"),
    policies("packet_service"),
    policies("service_chain"),
];
const IOS_SNMP: &[Param] = &[
    group("ifindex", keywords![clear persist], "Whether its index outlasts a restart."),
    group("trap", keywords![ip link_status mac_notification_added mac_notification_removed], "The traps to send."),
];
const IOS_CONFIG: &[Param] = &[
    NAME,
    DESCRIPTION,
    ENABLED,
    MODE,
    SPEED,
    DUPLEX,
    MTU,
    MAC_ADDRESS,
    text("template", "The interface template to take settings from."),
    group(
        "logging",
        keywords![bundle_status link_status nfas_status spanning_tree status subif_link_status trunk_status],
        "The events to log.",
    ),
    group("service_policy", &[INPUT, OUTPUT, group("type_options", IOS_POLICY_TYPES, "By type.")], "Its policy maps."),
    group("snmp", IOS_SNMP, "Its SNMP settings."),
];

const IOS_SETTINGS: &[Setting] = &[
    DESCRIPTION_LINE,
    line(&["speed {speed:rest}"]),
    line(&["mtu {mtu:int}"]),
    line(&["duplex {duplex}"]),
    line(&["source template {template}"]),
    line(&["mac-address {mac_address}"]),
    line(&["service-policy input {service_policy.input}"]),
    line(&["service-policy output {service_policy.output}"]),
    line(&["service-policy type access-control input {service_policy.type_options.access_control.input}"]),
    line(&["service-policy type access-control output {service_policy.type_options.access_control.output}"]),
    line(&["service-policy type epbr input {service_policy.type_options.epbr.input}"]),
    line(&["service-policy type epbr output {service_policy.type_options.epbr.output}"]),
    line(&["service-policy type nwpi input {service_policy.type_options.nwpi.input}"]),
    line(&["service-policy type nwpi output {service_policy.type_options.nwpi.output}"]),
    line(&["service-policy type packet-service input {service_policy.type_options.packet_service.input}"]),
    line(&["service-policy type packet-service output {service_policy.type_options.packet_service.output}"]),
    line(&["service-policy type service-chain input {service_policy.type_options.service_chain.input}"]),
    line(&["service-policy type service-chain output {service_policy.type_options.service_chain.output}"]),
    line(&["logging event trunk-status {logging.trunk_status=true}"]),
    line(&["logging event subif-link-status {logging.subif_link_status=true}"]),
    line(&["logging event status {logging.status=true}"]),
    line(&["logging event spanning-tree {logging.spanning_tree=true}"]),
    line(&["logging event nfas-status {logging.nfas_status=true}"]),
    line(&["logging event bundle-status {logging.bundle_status=true}"]),
    line(&["logging event link-status {logging.link_status=true}"]),
    line(&["snmp ifindex clear {snmp.ifindex.clear=true}"]),
    line(&["snmp ifindex persist {snmp.ifindex.persist=true}"]),
    line(&["snmp trap ip verify drop-rate {snmp.trap.ip=true}"]),
    line(&[
        "snmp trap link-status permit duplicates {snmp.trap.link_status=true}",
        "~no snmp trap link-status {snmp.trap.link_status=false}",
    ]),
    line(&["snmp trap mac-notification change added {snmp.trap.mac_notification_added=true}"]),
    line(&["snmp trap mac-notification change removed {snmp.trap.mac_notification_removed=true}"]),
    SHUTDOWN_LINE.kept(),
    MODE_LINE.reset_by("switchport"),
];

pub const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_interfaces"],
        summary: "Manages the description, speed, mode and state of an IOS device's ports.",
        params: &[&options::module(ParamKind::List(&ParamKind::Options(IOS_CONFIG)), STATES_WITH_PURGED)],
        ..options::IOS
    },
    show: None,
    model: &Sections {
        complete: |port| fill_in(port, map! { "enabled" => true }),
        cleared: Some(|_, _| map! { "enabled" => false }),
        is_sorted: true,
        ..Sections::ports(ports::IOS, IOS_SETTINGS)
    },
};

const NXOS_CONFIG: &[Param] = &[
    NAME,
    DESCRIPTION,
    ENABLED,
    MODE,
    SPEED,
    DUPLEX,
    Param { kind: ParamKind::Text, ..MTU },
    MAC_ADDRESS,
    flag("ip_forward", "Forwards IP without an address of its own."),
    flag("fabric_forwarding_anycast_gateway", "Makes it an anycast gateway."),
    group("logging", keywords![link_status trunk_status], "The events to log."),
    group(
        "service_policy",
        &[INPUT, OUTPUT, group("type_options", &[policies("qos"), policies("queuing")], "By type.")],
        "Its policy maps.",
    ),
    group("snmp", &[group("trap", keywords![link_status], "The traps to send.")], "Its SNMP settings."),
];

const NXOS_SETTINGS: &[Setting] = &[
    DESCRIPTION_LINE,
    line(&["speed {speed:rest}"]),
    line(&["mtu {mtu}"]),
    line(&["duplex {duplex}"]),
    line(&["ip forward {ip_forward=true}"]),
    line(&["fabric forwarding mode anycast-gateway {fabric_forwarding_anycast_gateway=true}"]),
    line(&["mac-address {mac_address}"]),
    line(&["logging event port link-status {logging.link_status=true}"]),
    line(&["logging event port trunk-status {logging.trunk_status=true}"]),
    line(&[
        "snmp trap link-status {snmp.trap.link_status=true}",
        "~no snmp trap link-status {snmp.trap.link_status=false}",
    ]),
    line(&["service-policy input {service_policy.input}"]),
    line(&["service-policy output {service_policy.output}"]),
    line(&["service-policy type qos input {service_policy.type_options.qos.input}"]),
    line(&["service-policy type qos output {service_policy.type_options.qos.output}"]),
    line(&["service-policy type queuing input {service_policy.type_options.queuing.input}"]),
    line(&["service-policy type queuing output {service_policy.type_options.queuing.output}"]),
    SHUTDOWN_LINE.kept(),
    MODE_LINE.kept(),
    line(&[]).edited_by(restate_shutdown),
];

/// A port that changes its layer takes on that layer's default of being shut or not.
fn restate_shutdown(edit: &Edit) -> Result<Vec<Line>> {
    let (exists, mode) = (edit.have.contains_key("name"), edit.want.get("mode"));
    if !exists || mode.is_none() || mode == edit.have.get("mode") {
        return Ok(Vec::new());
    }
    SHUTDOWN_LINE.edit(&Edit { have: &Map::new(), shown: &[], ..*edit })
}

pub const NXOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.nxos.nxos_interfaces"],
        summary: "Manages the description, speed, mode and state of an NX-OS device's ports.",
        params: &[&options::module(ParamKind::List(&ParamKind::Options(NXOS_CONFIG)), STATES_WITH_PURGED)],
        ..options::NXOS
    },
    show: Some("show running-config all | include switchport"),
    model: &Sections {
        prepare: |_, have, shown| {
            fill_in(have, nxos_default_mode(shown));
            Ok(())
        },
        cleared: Some(|have, shown| {
            let mut left = nxos_default_mode(shown);
            if have.contains_key("enabled") {
                left.insert("enabled", false);
            }
            left
        }),
        ..Sections::ports(ports::NXOS, NXOS_SETTINGS)
    },
};

/// A port shows its mode only where that is not the default of the whole device.
fn nxos_default_mode(shown: &Shown) -> Map {
    let is_said = || shown.output.lines().any(|line| line.trim() == "system default switchport");
    let switches = *shown.switches_by_default.get_or_init(is_said);
    map! { "mode" => if switches { "layer2" } else { "layer3" } }
}

const EOS_CONFIG: &[Param] = &[NAME, DESCRIPTION, ENABLED, MODE, SPEED, Param { kind: ParamKind::Text, ..DUPLEX }, MTU];

const EOS_SETTINGS: &[Setting] = &[
    MODE_LINE.reset_by("switchport"),
    line(&["mtu {mtu:int}"]).bare(),
    SHUTDOWN_LINE.reset_by("no shutdown"),
    DESCRIPTION_LINE.bare(),
    line(&["speed {speed:rest}"]).reset_by("speed auto"),
];

pub const EOS: Resource = Resource {
    spec: Spec {
        names: &["arista.eos.eos_interfaces"],
        summary: "Manages the description, speed, mode and state of an EOS device's ports.",
        params: &[&options::module(ParamKind::List(&ParamKind::Options(EOS_CONFIG)), STATES)],
        ..options::EOS
    },
    show: None,
    model: &Sections {
        complete: |port| {
            fill_in(port, map! { "enabled" => true });
            split_speed(port);
        },
        prepare: |want, have, _| join_speeds(want, have),
        follows_task: true,
        ..Sections::ports(ports::EOS, EOS_SETTINGS)
    },
};

/// EOS has one word for both speed and duplex: `100full`.
fn split_speed(port: &mut Map) {
    let word = super::text(port, "speed");
    let Some(duplex) = ["full", "half", "auto"].into_iter().find(|it| word.ends_with(it)) else { return };
    match word.trim_end_matches(duplex) {
        "" => port.remove("speed"),
        speed => port.insert("speed", speed),
    };
    port.insert("duplex", duplex);
}

fn join_speeds(want: &mut Map, have: &mut Map) -> Result<()> {
    let parts = |port: &Map| (super::text(port, "speed"), super::text(port, "duplex"));
    let ((mut speed, mut duplex), (old_speed, old_duplex)) = (parts(want), parts(have));
    let is_named = !(speed.is_empty() && duplex.is_empty());
    if speed == "auto" || (speed.is_empty() && duplex == "auto") {
        (speed, duplex) = ("auto".into(), String::new());
    } else if speed.is_empty() && is_named {
        speed.clone_from(&old_speed);
    } else if duplex.is_empty() && old_speed.trim_start_matches("forced ") == speed {
        duplex.clone_from(&old_duplex);
    }
    let (new, old) = (format!("{speed}{duplex}"), format!("{old_speed}{old_duplex}"));
    if is_named && speed.is_empty() {
        return Err(Error::new("on EOS, `duplex` needs `speed`").at(want.location_of("duplex")));
    } else if is_named {
        want.insert("speed", if old.strip_prefix("forced ") == Some(&new) { &old } else { &new });
    }
    have.insert("speed", old);
    Ok(())
}
