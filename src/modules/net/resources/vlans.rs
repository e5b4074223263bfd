//! `ios_vlans`, `nxos_vlans` and `eos_vlans`.

use super::options::{self, STATES, STATES_WITH_PURGED, choice, flag, group, int, list};
use super::sections::{self, Present, Sections, fill_in};
use super::setting::{Setting, line};
use super::{Line, Model, Resource, Shown, State, text, vlan_table};
use crate::contract::{Param, ParamKind, Spec};
use crate::map;
use crate::value::{Map, Result, Value};

const ID: Param = int("vlan_id", "The VLAN's number.").required();
const NAME: Param = options::text("name", "Its name.");
const STATE: Param = choice("state", &["active", "suspend"], "Whether it forwards.");

const NAME_LINE: Setting = line(&["name {name:rest}"]);
const STATE_LINE: Setting = line(&["state {state}"]).usually("state active");

/// The name of a VLAN that was given none.
fn default_name(vlan: &Map) -> String {
    let id = text(vlan, "vlan_id");
    if id == "1" { "default".into() } else { format!("VLAN{id:0>4}") }
}

/// A default name is neither set nor taken back.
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

const IOS_VLANS: Sections = Sections {
    complete: |vlan| {
        let name = default_name(vlan);
        fill_in(vlan, map! { "name" => name, "state" => "active", "shutdown" => "disabled", "mtu" => 1500 });
    },
    prepare: |want, have, _| {
        // The VLANs for FDDI and Token Ring have names and states that cannot be taken back.
        if have.get("vlan_id").and_then(Value::as_int).is_some_and(|id| IOS_BUILT_IN[1..].contains(&id)) {
            fill_in(want, have.clone());
        }
        forget_default_name(want, have);
        fill_in(have, map! { "mtu" => 1500 });
        Ok(())
    },
    cleared: Some(|_, _| map! { "shutdown" => "enabled" }),
    ..Sections::vlans(
        IOS_BUILT_IN,
        &[
            NAME_LINE,
            STATE_LINE,
            line(&["mtu {mtu:int}"]).kept(),
            line(&["remote-span {remote_span=true}"]),
            line(&["private-vlan {private_vlan.type}"]),
            line(&["private-vlan association {private_vlan.associated:list}"]),
            line(&["shutdown {shutdown=enabled}", "no shutdown {shutdown=disabled}"]).reset_by("no shutdown"),
        ],
    )
};

const IOS_MEMBERS: Sections = Sections {
    opens: "vlan configuration",
    cleared: Some(|_, _| Map::new()),
    ..Sections::vlans(&[], &[line(&["member [evpn-instance {member.evi:int}] vni {member.vni:int}"])])
};

pub const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_vlans"],
        summary: "Manages the VLANs of an IOS device.",
        params: &[&options::module(ParamKind::List(&ParamKind::Options(IOS_CONFIG)), STATES_WITH_PURGED)],
        ..options::IOS
    },
    // A VTP server keeps its VLANs out of the configuration.
    show: Some("show vlan"),
    model: &IosVlans,
};

struct IosVlans;

impl IosVlans {
    fn present(shown: &Shown) -> Present<'static> {
        let mut vlans = vlan_table::ios(&shown.output);
        let Some(unchanged) = &shown.unchanged else { return vlans };
        // The table does not know what the earlier tasks of a check run would have done.
        let (real, assumed) = (IOS_VLANS.present(unchanged), IOS_VLANS.present(&shown.config));
        vlans.retain(|id, _| assumed.contains_key(id) || !real.contains_key(id));
        let changed = assumed.into_iter().filter(|(id, (vlan, _))| real.get(id).is_none_or(|(old, _)| old != vlan));
        vlans.extend(changed.map(|(id, (vlan, _))| (id, (vlan, Vec::new()))));
        vlans.sort_by_cached_key(|id, _| id.parse::<u16>().ok());
        vlans
    }
}

impl Model for IosVlans {
    fn read(&self, shown: &Shown) -> Value {
        let mut vlans = Self::present(shown);
        for (id, (member, _)) in IOS_MEMBERS.present(&shown.config) {
            vlans.entry(id).or_default().0.merge(&member);
        }
        sections::data(vlans)
    }

    fn edit(&self, state: State, wanted: &[Map], shown: &Shown) -> Result<Vec<Line>> {
        let mut lines = IOS_VLANS.edit_all(state, wanted, &Self::present(shown), shown)?;
        lines.extend(IOS_MEMBERS.edit(state, wanted, shown)?);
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

const NXOS_VLANS: Sections = Sections {
    complete: |vlan| fill_in(vlan, map! { "state" => "active", "enabled" => true, "mode" => "ce" }),
    prepare: |want, have, _| {
        forget_default_name(want, have);
        Ok(())
    },
    follows_task: true,
    ..Sections::vlans(
        &[1],
        &[
            NAME_LINE.bare(),
            STATE_LINE.bare(),
            line(&["shutdown {enabled=false}", "no shutdown {enabled=true}"]).reset_by("no shutdown"),
            line(&["mode fabricpath {mode=fabricpath}"]).reset_by("no mode"),
            line(&["vn-segment {mapped_vni:int}"]).bare(),
        ],
    )
};

pub const NXOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.nxos.nxos_vlans"],
        summary: "Manages the VLANs of an NX-OS device.",
        params: &[&options::module(ParamKind::List(&ParamKind::Options(NXOS_CONFIG)), STATES)],
        ..options::NXOS
    },
    show: None,
    model: &NxosVlans,
};

struct NxosVlans;

impl Model for NxosVlans {
    fn read(&self, shown: &Shown) -> Value {
        let mut vlans = NXOS_VLANS.present(&shown.config);
        for mut listed in vlan_table::nxos(&shown.output) {
            forget_default_name(&mut Map::new(), &mut listed);
            let (vlan, _) = vlans.entry(text(&listed, "vlan_id")).or_default();
            vlan.merge(&listed);
            (NXOS_VLANS.complete)(vlan);
        }
        if let Some((first, _)) = vlans.get_mut("1") {
            fill_in(first, map! { "name" => "default" });
        }
        vlans.sort_by_cached_key(|id, _| id.parse::<u16>().ok());
        sections::data(vlans)
    }

    fn edit(&self, state: State, wanted: &[Map], shown: &Shown) -> Result<Vec<Line>> {
        NXOS_VLANS.edit(state, wanted, shown)
    }
}

pub const EOS: Resource = Resource {
    spec: Spec {
        names: &["arista.eos.eos_vlans"],
        summary: "Manages the VLANs of an EOS device.",
        params: &[&options::module(ParamKind::List(&ParamKind::Options(&[ID, NAME, STATE])), STATES)],
        ..options::EOS
    },
    show: None,
    model: &Sections {
        complete: |vlan| fill_in(vlan, map! { "state" => "active" }),
        follows_task: true,
        ..Sections::vlans(&[1], &[NAME_LINE.bare(), STATE_LINE.bare()])
    },
};
