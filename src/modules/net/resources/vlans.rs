//! `ios_vlans`, `nxos_vlans` and `eos_vlans`.

use super::options::{self, STATES, STATES_WITH_PURGED, choice, flag, group, int, list};
use super::sections::{self, ParsedSections, SectionModel, fill_defaults};
use super::setting::{SectionSetting, line};
use super::{DeviceSnapshot, Resource, ResourceCommand, ResourceModel, ResourceState, option_text, vlan_table};
use crate::contract::{Param, ParamKind, Spec};
use crate::map;
use crate::value::{Map, Result, Value};

const ID: Param = int("vlan_id", "The VLAN's number.").required();
const NAME: Param = options::text("name", "Its name.");
const STATE: Param = choice("state", &["active", "suspend"], "Whether it forwards.");

const NAME_LINE: SectionSetting = line(&["name {name:rest}"]);
const STATE_LINE: SectionSetting = line(&["state {state}"]).with_default("state active");

/// The name that a device gives to a VLAN that has none.
fn default_name(vlan: &Map) -> String {
    let id = option_text(vlan, "vlan_id");
    if id == "1" { "default".into() } else { format!("VLAN{id:0>4}") }
}

/// Drops a VLAN's default name from both sides, so that the name is neither set nor reset.
fn forget_default_name(want: &mut Map, have: &mut Map) {
    let default = default_name(have);
    if have.get("name").is_none_or(|name| name.to_string() == default) && !have.is_empty() {
        have.remove("name");
        want.retain(|option, value| option.as_str() != Some("name") || value.to_string() != default);
    }
}

const IOS_BUILT_IN: &[i64] = &[1, 1002, 1003, 1004, 1005];
const IOS_PRIVATE_VLAN: &[Param] = &[
    choice("type", &["primary", "isolated", "community"], "Its role."),
    list("associated", &ParamKind::Int, "The secondary VLANs of a primary one."),
];
const IOS_CONFIG: &[Param] = &[
    ID,
    NAME,
    STATE,
    int("mtu", "The largest frame, in bytes."),
    flag("remote_span", "Makes it a VLAN for remote SPAN."),
    choice("shutdown", &["enabled", "disabled"], "`enabled` shuts it down."),
    group("private_vlan", IOS_PRIVATE_VLAN, "Makes it a private VLAN."),
    group("member", &[int("vni", "Its VXLAN.").required(), int("evi", "Its EVPN instance.")], "Its place in EVPN."),
];

const IOS_VLANS: SectionModel = SectionModel {
    after_parse: |vlan| {
        let name = default_name(vlan);
        fill_defaults(vlan, map! { "name" => name, "state" => "active", "shutdown" => "disabled", "mtu" => 1500 });
    },
    normalize: |want, have, _| {
        // The names and states of the built-in VLANs for FDDI and Token Ring cannot be reset.
        if have.get("vlan_id").and_then(Value::as_int).is_some_and(|id| IOS_BUILT_IN[1..].contains(&id)) {
            fill_defaults(want, have.clone());
        }
        forget_default_name(want, have);
        fill_defaults(have, map! { "mtu" => 1500 });
        Ok(())
    },
    after_delete: Some(|_, _| map! { "shutdown" => "enabled" }),
    ..SectionModel::vlans(
        IOS_BUILT_IN,
        &[
            NAME_LINE,
            STATE_LINE,
            line(&["mtu {mtu:int}"]).never_reset(),
            line(&["remote-span {remote_span=true}"]),
            line(&["private-vlan {private_vlan.type}"]),
            line(&["private-vlan association {private_vlan.associated:list}"]),
            line(&["shutdown {shutdown=enabled}", "no shutdown {shutdown=disabled}"]).reset_by("no shutdown"),
        ],
    )
};

/// The `vlan configuration` sections, which hold the `member` option.
const IOS_MEMBERS: SectionModel = SectionModel {
    header_prefix: "vlan configuration",
    after_delete: Some(|_, _| Map::new()),
    ..SectionModel::vlans(&[], &[line(&["member [evpn-instance {member.evi:int}] vni {member.vni:int}"])])
};

pub(super) const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_vlans"],
        summary: "Manages the VLANs of an IOS device.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(IOS_CONFIG)), STATES_WITH_PURGED)],
        ..options::IOS
    },
    // A VTP server keeps its VLANs out of the running configuration.
    show_command: Some("show vlan"),
    model: &IosVlanModel,
};

/// Combines the table of `show vlan` with the `vlan configuration` sections.
struct IosVlanModel;

impl IosVlanModel {
    fn parse(snapshot: &DeviceSnapshot) -> ParsedSections<'static> {
        let mut vlans = vlan_table::parse_ios(&snapshot.show_output);
        let Some(unchanged) = &snapshot.actual_config else { return vlans };
        // In check mode the table lacks the simulated changes of earlier tasks, so they are applied to it here.
        let real = IOS_VLANS.parse(unchanged);
        let simulated = IOS_VLANS.parse(&snapshot.config);
        vlans.retain(|id, _| simulated.contains_key(id) || !real.contains_key(id));
        let changed = simulated.into_iter().filter(|(id, (vlan, _))| real.get(id).is_none_or(|(old, _)| old != vlan));
        vlans.extend(changed.map(|(id, (vlan, _))| (id, (vlan, Vec::new()))));
        vlans.sort_by_cached_key(|id, _| id.parse::<u16>().ok());
        vlans
    }
}

impl ResourceModel for IosVlanModel {
    fn gather(&self, snapshot: &DeviceSnapshot) -> Value {
        let mut vlans = Self::parse(snapshot);
        for (id, (member, _)) in IOS_MEMBERS.parse(&snapshot.config) {
            vlans.entry(id).or_default().0.merge(&member);
        }
        sections::to_list(vlans)
    }

    fn commands(
        &self,
        state: ResourceState,
        wanted: &[Map],
        snapshot: &DeviceSnapshot,
    ) -> Result<Vec<ResourceCommand>> {
        let mut lines = IOS_VLANS.edit_all(state, wanted, &Self::parse(snapshot), snapshot)?;
        lines.extend(IOS_MEMBERS.commands(state, wanted, snapshot)?);
        Ok(lines)
    }
}

const NXOS_CONFIG: &[Param] = &[
    ID,
    NAME,
    STATE,
    flag("enabled", "False shuts it down."),
    choice("mode", &["ce", "fabricpath"], "Classical Ethernet or FabricPath."),
    int("mapped_vni", "Its VXLAN."),
];

const NXOS_VLANS: SectionModel = SectionModel {
    after_parse: |vlan| fill_defaults(vlan, map! { "state" => "active", "enabled" => true, "mode" => "ce" }),
    normalize: |want, have, _| {
        forget_default_name(want, have);
        Ok(())
    },
    follows_task_order: true,
    ..SectionModel::vlans(
        &[1],
        &[
            NAME_LINE.reset_by_keywords(),
            STATE_LINE.reset_by_keywords(),
            line(&["shutdown {enabled=false}", "no shutdown {enabled=true}"]).reset_by("no shutdown"),
            line(&["mode fabricpath {mode=fabricpath}"]).reset_by("no mode"),
            line(&["vn-segment {mapped_vni:int}"]).reset_by_keywords(),
        ],
    )
};

pub(super) const NXOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.nxos.nxos_vlans"],
        summary: "Manages the VLANs of an NX-OS device.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(NXOS_CONFIG)), STATES)],
        ..options::NXOS
    },
    show_command: None,
    model: &NxosVlanModel,
};

/// Combines the `vlan` sections with the JSON table, if the text has one.
struct NxosVlanModel;

impl ResourceModel for NxosVlanModel {
    fn gather(&self, snapshot: &DeviceSnapshot) -> Value {
        let mut vlans = NXOS_VLANS.parse(&snapshot.config);
        for mut listed in vlan_table::parse_nxos(&snapshot.show_output) {
            forget_default_name(&mut Map::new(), &mut listed);
            let (vlan, _) = vlans.entry(option_text(&listed, "vlan_id")).or_default();
            vlan.merge(&listed);
            (NXOS_VLANS.after_parse)(vlan);
        }
        if let Some((first, _)) = vlans.get_mut("1") {
            fill_defaults(first, map! { "name" => "default" });
        }
        vlans.sort_by_cached_key(|id, _| id.parse::<u16>().ok());
        sections::to_list(vlans)
    }

    fn commands(
        &self,
        state: ResourceState,
        wanted: &[Map],
        snapshot: &DeviceSnapshot,
    ) -> Result<Vec<ResourceCommand>> {
        NXOS_VLANS.commands(state, wanted, snapshot)
    }
}

pub(super) const EOS: Resource = Resource {
    spec: Spec {
        names: &["arista.eos.eos_vlans"],
        summary: "Manages the VLANs of an EOS device.",
        params: &[&options::module_params(ParamKind::List(&ParamKind::Options(&[ID, NAME, STATE])), STATES)],
        ..options::EOS
    },
    show_command: None,
    model: &SectionModel {
        after_parse: |vlan| fill_defaults(vlan, map! { "state" => "active" }),
        follows_task_order: true,
        ..SectionModel::vlans(&[1], &[NAME_LINE.reset_by_keywords(), STATE_LINE.reset_by_keywords()])
    },
};
