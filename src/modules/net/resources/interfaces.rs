//! `ios_interfaces`, `nxos_interfaces` and `eos_interfaces`.

use super::options::{self, STATES, STATES_WITH_PURGED, choice, flag, group, int, keywords, text};
use super::sections::{SectionModel, fill_defaults};
use super::setting::{SectionEdit, SectionSetting, line};
use super::{DeviceSnapshot, Resource, ResourceCommand, interface_names};
use crate::contract::{Param, ParamKind, Spec};
use crate::map;
use crate::value::{Error, Map, Result};

pub(super) const NAME: Param = text("name", "The port, in full or abbreviated.").required();
const DESCRIPTION: Param = text("description", "What the port is for.");
const ENABLED: Param = flag("enabled", "False shuts it down.");
const MODE: Param = choice("mode", &["layer2", "layer3"], "Whether it is switched or routed.");
const SPEED: Param = text("speed", "As the device writes it.");
const DUPLEX: Param = choice("duplex", &["full", "half", "auto"], "Its duplex.");
const MTU: Param = int("mtu", "The largest frame, in bytes.");
const MAC_ADDRESS: Param = text("mac_address", "The address to use in place of its own.");
const INPUT: Param = text("input", "The policy map for what comes in.");
const OUTPUT: Param = text("output", "The policy map for what goes out.");

const DESCRIPTION_LINE: SectionSetting = line(&["description {description:rest}"]);
const SHUTDOWN_LINE: SectionSetting = line(&["shutdown {enabled=false}", "no shutdown {enabled=true}"]);
const MODE_LINE: SectionSetting = line(&["switchport {mode=layer2}", "no switchport {mode=layer3}"]);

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

const IOS_SETTINGS: &[SectionSetting] = &[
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
    SHUTDOWN_LINE.never_reset(),
    MODE_LINE.reset_by("switchport"),
];

pub(super) const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_interfaces"],
        summary: "Manages the description, speed, mode and state of an IOS device's ports.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(IOS_CONFIG)), STATES_WITH_PURGED)],
        ..options::IOS
    },
    show_command: None,
    model: &SectionModel {
        after_parse: |port| fill_defaults(port, map! { "enabled" => true }),
        after_delete: Some(|_, _| map! { "enabled" => false }),
        is_sorted: true,
        ..SectionModel::interfaces(interface_names::IOS, IOS_SETTINGS)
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

const NXOS_SETTINGS: &[SectionSetting] = &[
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
    SHUTDOWN_LINE.never_reset(),
    MODE_LINE.never_reset(),
    line(&[]).edited_by(restate_shutdown),
];

/// An interface that changes between layer 2 and layer 3 takes on the new layer's default for `shutdown`, so the wanted
/// state is sent again.
fn restate_shutdown(edit: &SectionEdit) -> Result<Vec<ResourceCommand>> {
    let exists = edit.have.contains_key("name");
    let mode = edit.want.get("mode");
    if !exists || mode.is_none() || mode == edit.have.get("mode") {
        return Ok(Vec::new());
    }
    SHUTDOWN_LINE.edit(&SectionEdit { have: &Map::new(), device_lines: &[], ..*edit })
}

pub(super) const NXOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.nxos.nxos_interfaces"],
        summary: "Manages the description, speed, mode and state of an NX-OS device's ports.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(NXOS_CONFIG)), STATES_WITH_PURGED)],
        ..options::NXOS
    },
    show_command: Some("show running-config all | include switchport"),
    model: &SectionModel {
        normalize: |_, have, snapshot| {
            fill_defaults(have, nxos_default_mode(snapshot));
            Ok(())
        },
        after_delete: Some(|have, snapshot| {
            let mut remaining = nxos_default_mode(snapshot);
            if have.contains_key("enabled") {
                remaining.insert("enabled", false);
            }
            remaining
        }),
        ..SectionModel::interfaces(interface_names::NXOS, NXOS_SETTINGS)
    },
};

/// The device-wide default for `mode`. An interface shows its mode only if it differs from this default.
fn nxos_default_mode(snapshot: &DeviceSnapshot) -> Map {
    let has_default_switchport = || snapshot.show_output.lines().any(|line| line.trim() == "system default switchport");
    let is_layer2 = *snapshot.is_layer2_by_default.get_or_init(has_default_switchport);
    map! { "mode" => if is_layer2 { "layer2" } else { "layer3" } }
}

const EOS_CONFIG: &[Param] = &[NAME, DESCRIPTION, ENABLED, MODE, SPEED, Param { kind: ParamKind::Text, ..DUPLEX }, MTU];

const EOS_SETTINGS: &[SectionSetting] = &[
    MODE_LINE.reset_by("switchport"),
    line(&["mtu {mtu:int}"]).reset_by_keywords(),
    SHUTDOWN_LINE.reset_by("no shutdown"),
    DESCRIPTION_LINE.reset_by_keywords(),
    line(&["speed {speed:rest}"]).reset_by("speed auto"),
];

pub(super) const EOS: Resource = Resource {
    spec: Spec {
        names: &["arista.eos.eos_interfaces"],
        summary: "Manages the description, speed, mode and state of an EOS device's ports.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(EOS_CONFIG)), STATES)],
        ..options::EOS
    },
    show_command: None,
    model: &SectionModel {
        after_parse: |port| {
            fill_defaults(port, map! { "enabled" => true });
            split_speed(port);
        },
        normalize: |want, have, _| join_speeds(want, have),
        follows_task_order: true,
        ..SectionModel::interfaces(interface_names::EOS, EOS_SETTINGS)
    },
};

/// Splits the one word in which EOS shows both speed and duplex, such as `100full`, into the two options.
fn split_speed(port: &mut Map) {
    let word = super::option_text(port, "speed");
    let Some(duplex) = ["full", "half", "auto"].into_iter().find(|suffix| word.ends_with(suffix)) else { return };
    match word.trim_end_matches(duplex) {
        "" => port.remove("speed"),
        speed => port.insert("speed", speed),
    };
    port.insert("duplex", duplex);
}

/// Joins `speed` and `duplex` into EOS's one word, in both `want` and `have`. A half that the task leaves out may come
/// from the device.
fn join_speeds(want: &mut Map, have: &mut Map) -> Result<()> {
    let parts = |port: &Map| (super::option_text(port, "speed"), super::option_text(port, "duplex"));
    let (mut speed, mut duplex) = parts(want);
    let (old_speed, old_duplex) = parts(have);
    let is_given = !(speed.is_empty() && duplex.is_empty());
    if speed == "auto" || (speed.is_empty() && duplex == "auto") {
        speed = "auto".into();
        duplex = String::new();
    } else if speed.is_empty() && is_given {
        speed.clone_from(&old_speed);
    } else if duplex.is_empty() && old_speed.trim_start_matches("forced ") == speed {
        duplex.clone_from(&old_duplex);
    }
    let (new, old) = (format!("{speed}{duplex}"), format!("{old_speed}{old_duplex}"));
    if is_given && speed.is_empty() {
        return Err(Error::new("on EOS, `duplex` needs `speed`").at(want.location_of("duplex")));
    } else if is_given {
        want.insert("speed", if old.strip_prefix("forced ") == Some(&new) { &old } else { &new });
    }
    have.insert("speed", old);
    Ok(())
}
