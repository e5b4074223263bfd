//! `ios_l2_interfaces`, `nxos_l2_interfaces` and `eos_l2_interfaces`.

use itertools::Itertools;

use super::interfaces::NAME;
use super::options::{self, STATES, choice, flag, group, int, keywords, text, texts};
use super::sections::SectionModel;
use super::setting::{SectionSetting, line};
use super::trunk::{self, ALLOWED};
use super::{Resource, interface_names, syntax};
use crate::contract::{Param, ParamKind, Spec};
use crate::device::config::VlanSet;

const VLAN: Param = int("vlan", "The VLAN's number.");
const VLAN_NAME: Param = text("vlan_name", "The VLAN's name.");
const NATIVE_VLAN: Param = int("native_vlan", "The VLAN of frames without a tag.");
const ACCESS: Param = group("access", &[VLAN], "Its VLAN as an access port.");
const ALLOWED_HELP: &str = "The VLANs that it carries: numbers and ranges, `all` or `none`.";
const TRUNK_HELP: &str = "Its settings as a trunk.";
const MODE_HELP: &str = "The kind of switch port.";

const MODE_LINE: SectionSetting = line(&["switchport mode {mode}"]);
const ACCESS_LINE: SectionSetting = line(&["switchport access vlan {access.vlan:int}"]);
const NATIVE_LINE: SectionSetting = line(&["switchport trunk native vlan {trunk.native_vlan:int}"]);
const ALLOWED_LINES: SectionSetting = line(&["switchport trunk allowed vlan [add] {trunk.allowed_vlans:list}"])
    .edited_by(|edit| trunk::edit(edit, ALLOWED, "trunk.allowed_vlans", VlanSet::spans));

const IOS_MODES: &[&str] = &[
    "access",
    "trunk",
    "dot1q_tunnel",
    "dynamic",
    "dynamic_auto",
    "dynamic_desirable",
    "private_vlan_host",
    "private_vlan_promiscuous",
    "private_vlan_trunk",
];
const IOS_TRUNK: &[Param] = &[
    NATIVE_VLAN,
    texts("allowed_vlans", ALLOWED_HELP),
    texts("pruning_vlans", "The VLANs that VTP may prune."),
    choice("encapsulation", &["dot1q", "isl", "negotiate"], "How frames are tagged."),
];
const IOS_VOICE: &[Param] =
    &[VLAN, VLAN_NAME, choice("vlan_tag", &["dot1p", "none", "untagged"], "How a telephone tags, without a VLAN.")];
const IOS_PRIVATE_VLAN: &[Param] = &[
    flag("association", "Associates the VLANs."),
    flag("host_association", "Associates them for a host port."),
    flag("mapping", "Maps them for a promiscuous port."),
    flag("host", "Adds that keyword."),
    flag("add", "Adds the secondary VLANs."),
    flag("remove", "Removes them."),
    int("primary_range", "The primary VLAN."),
    int("secondary_range", "The secondary VLAN."),
    text("secondary_vlan_id", "A list of secondary VLANs."),
];
const COST: Param = text("cost", "The cost of the path.");
const PRIORITY: Param = int("port_priority", "The port's priority.");
const IOS_SPANNING_TREE: &[Param] = &[
    group("bpdufilter", keywords![enabled disabled], "Whether BPDUs are dropped."),
    group("bpduguard", keywords![enabled disabled], "Whether a BPDU shuts the port."),
    Param { kind: ParamKind::Int, ..COST },
    group("guard", keywords![loop none root], "What to guard against."),
    group("link_type", keywords![point_to_point shared], "The kind of link."),
    group("mst", &[text("instance_range", "The instances."), COST, PRIORITY], "For some MST instances."),
    PRIORITY,
    group("portfast", keywords![disabled trunk], "Whether it forwards at once."),
    flag("rootguard", "The older command for `guard.root`."),
    group("vlan", &[text("vlan_range", "The VLANs."), COST, PRIORITY], "For some VLANs."),
];
const IOS_CONFIG: &[Param] = &[
    NAME,
    choice("mode", IOS_MODES, MODE_HELP),
    Param { kind: ParamKind::Options(&[VLAN, VLAN_NAME]), ..ACCESS },
    group("voice", IOS_VOICE, "Its VLAN for telephones."),
    group("trunk", IOS_TRUNK, TRUNK_HELP),
    group("private_vlan", IOS_PRIVATE_VLAN, "Its private VLANs."),
    group("block_options", keywords![multicast unicast], "The unknown traffic that is not flooded to it."),
    group("spanning_tree", IOS_SPANNING_TREE, "Its part in the spanning tree."),
    flag("app_interface", "Makes it a port for hosted applications."),
    flag("host", "Runs the macro for a port to a host."),
    flag("nonegotiate", "Turns DTP off."),
    flag("protected", "Keeps it apart from other protected ports."),
    flag("vepa", "Turns reflective relay on."),
];

const IOS_SETTINGS: &[SectionSetting] = &[
    ACCESS_LINE.reset_by_keywords(),
    line(&["switchport access vlan name {access.vlan_name}"]),
    line(&["switchport voice vlan {voice.vlan:int}"]).reset_by_keywords(),
    line(&["switchport voice vlan {voice.vlan_tag}"]).reset_by_keywords(),
    line(&["switchport voice vlan name {voice.vlan_name}"]),
    line(&[
        "switchport mode dot1q-tunnel {mode=dot1q_tunnel}",
        "switchport mode dynamic auto {mode=dynamic_auto}",
        "switchport mode dynamic desirable {mode=dynamic_desirable}",
        "switchport mode private-vlan host {mode=private_vlan_host}",
        "switchport mode private-vlan promiscuous {mode=private_vlan_promiscuous}",
        "switchport mode private-vlan trunk secondary {mode=private_vlan_trunk}",
        "switchport mode {mode}",
    ])
    .reset_by("no switchport mode"),
    line(&["switchport trunk encapsulation {trunk.encapsulation}"]).reset_by_keywords(),
    NATIVE_LINE.reset_by_keywords(),
    line(&["switchport private-vlan [association {private_vlan.association=true}] \
         [host-association {private_vlan.host_association=true}] [mapping {private_vlan.mapping=true}] \
         [host {private_vlan.host=true}] [{private_vlan.primary_range:int}] [add {private_vlan.add=true}] \
         [remove {private_vlan.remove=true}] [{private_vlan.secondary_range:int}] [{private_vlan.secondary_vlan_id}]"]),
    line(&["switchport app-interface {app_interface=true}"]),
    line(&["switchport nonegotiate {nonegotiate=true}"]),
    line(&["switchport vepa enabled {vepa=true}"]),
    line(&["switchport host {host=true}"]),
    line(&["switchport protected {protected=true}"]),
    line(&["switchport block multicast {block_options.multicast=true}"]),
    line(&["switchport block unicast {block_options.unicast=true}"]),
    line(&[
        "~spanning-tree bpdufilter enable {spanning_tree.bpdufilter.enabled=true}",
        "~spanning-tree bpdufilter disable {spanning_tree.bpdufilter.disabled=true}",
        "~no spanning-tree bpdufilter {spanning_tree.bpdufilter.enabled=false}",
    ]),
    line(&[
        "~spanning-tree bpduguard enable {spanning_tree.bpduguard.enabled=true}",
        "~spanning-tree bpduguard disable {spanning_tree.bpduguard.disabled=true}",
        "~no spanning-tree bpduguard {spanning_tree.bpduguard.enabled=false}",
    ]),
    line(&["spanning-tree cost {spanning_tree.cost:int}"]),
    line(&[
        "spanning-tree guard loop {spanning_tree.guard.loop=true}",
        "spanning-tree guard root {spanning_tree.guard.root=true}",
        "spanning-tree guard none {spanning_tree.guard.none=true}",
    ]),
    line(&[
        "spanning-tree link-type point-to-point {spanning_tree.link_type.point_to_point=true}",
        "spanning-tree link-type shared {spanning_tree.link_type.shared=true}",
    ]),
    line(&["spanning-tree mst {spanning_tree.mst.instance_range} cost {spanning_tree.mst.cost}"]),
    line(&["spanning-tree mst {spanning_tree.mst.instance_range} port-priority {spanning_tree.mst.port_priority:int}"]),
    line(&["spanning-tree port-priority {spanning_tree.port_priority:int}"]),
    line(&[
        "spanning-tree portfast trunk {spanning_tree.portfast.trunk=true}",
        "~spanning-tree portfast disable {spanning_tree.portfast.disabled=true}",
    ]),
    line(&["spanning-tree rootguard {spanning_tree.rootguard=true}"]),
    line(&["spanning-tree vlan {spanning_tree.vlan.vlan_range} cost {spanning_tree.vlan.cost}"]).never_reset(),
    line(&["spanning-tree vlan {spanning_tree.vlan.vlan_range} port-priority {spanning_tree.vlan.port_priority:int}"])
        .never_reset(),
    ALLOWED_LINES,
    line(&["switchport trunk pruning vlan [add] {trunk.pruning_vlans:list}"])
        .edited_by(|edit| trunk::edit(edit, "switchport trunk pruning vlan", "trunk.pruning_vlans", VlanSet::spans)),
];

pub(super) const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_l2_interfaces"],
        summary: "Manages the access and trunk settings of an IOS device's ports.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(IOS_CONFIG)), STATES)],
        ..options::IOS
    },
    show_command: None,
    model: &SectionModel::interfaces(interface_names::IOS, IOS_SETTINGS),
};

const NXOS_LINK_FLAP: &[Param] = &[group(
    "error_disable",
    &[int("count", "That many flaps."), int("interval", "Within that many seconds.")],
    "When to shut the port.",
)];
const NXOS_CONFIG: &[Param] = &[
    NAME,
    choice("mode", &["access", "trunk", "dot1q-tunnel", "fex-fabric", "fabricpath"], MODE_HELP)
        .aliases(&["switchport_mode"]),
    ACCESS,
    group("trunk", &[NATIVE_VLAN, text("allowed_vlans", ALLOWED_HELP)], TRUNK_HELP),
    flag("beacon", "Flashes its light."),
    flag("cdp_enable", "Whether it runs CDP."),
    group("link_flap", NXOS_LINK_FLAP, "What to do when the link flaps."),
];

const NXOS_SETTINGS: &[SectionSetting] = &[
    line(&["no cdp enable {cdp_enable=false}"]),
    MODE_LINE,
    ACCESS_LINE,
    NATIVE_LINE,
    line(&["beacon {beacon=true}"]),
    line(&["link-flap error-disable [count {link_flap.error_disable.count:int}] \
         [interval {link_flap.error_disable.interval:int}]"]),
    ALLOWED_LINES,
];

pub(super) const NXOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.nxos.nxos_l2_interfaces"],
        summary: "Manages the access and trunk settings of an NX-OS device's ports.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(NXOS_CONFIG)), STATES)],
        ..options::NXOS
    },
    show_command: None,
    model: &SectionModel {
        after_parse: |port| {
            if let Some(list) = syntax::get(port, "trunk.allowed_vlans") {
                port.merge(&syntax::nested("trunk.allowed_vlans", list.as_items().iter().join(",")));
            }
        },
        ..SectionModel::interfaces(interface_names::NXOS, NXOS_SETTINGS)
    },
};

const EOS_CONFIG: &[Param] = &[
    NAME,
    choice("mode", &["access", "trunk"], MODE_HELP),
    ACCESS,
    group("trunk", &[NATIVE_VLAN, texts("trunk_allowed_vlans", ALLOWED_HELP)], TRUNK_HELP),
];

const EOS_SETTINGS: &[SectionSetting] = &[
    MODE_LINE.reset_by_keywords(),
    ACCESS_LINE.reset_by_keywords(),
    NATIVE_LINE.reset_by_keywords(),
    line(&["switchport trunk allowed vlan [add] {trunk.trunk_allowed_vlans:list}"])
        .edited_by(|edit| trunk::edit(edit, ALLOWED, "trunk.trunk_allowed_vlans", trunk::individual_numbers)),
];

pub(super) const EOS: Resource = Resource {
    spec: Spec {
        names: &["arista.eos.eos_l2_interfaces"],
        summary: "Manages the access and trunk settings of an EOS device's ports.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(EOS_CONFIG)), STATES)],
        ..options::EOS
    },
    show_command: None,
    model: &SectionModel { follows_task_order: true, ..SectionModel::interfaces(interface_names::EOS, EOS_SETTINGS) },
};
