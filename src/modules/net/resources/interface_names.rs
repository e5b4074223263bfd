//! Expands abbreviated interface names, such as `Gi1/0/1`.

/// A platform's interface types, as Ansible spells them in commands. An abbreviation stands for the first type that it
/// is a prefix of.
pub(super) type InterfaceTypes = &'static [&'static str];

pub(super) const IOS: InterfaceTypes = &[
    "GigabitEthernet",
    "TenGigabitEthernet",
    "FastEthernet",
    "FortyGigabitEthernet",
    "FiveGigabitEthernet",
    "TwoGigabitEthernet",
    "TwentyFiveGigE",
    "HundredGigE",
    "Ethernet",
    "Vlan",
    "loopback",
    "Port-channel",
    "nve",
    "Serial",
    "Tunnel",
];
pub(super) const NXOS: InterfaceTypes = &["Ethernet", "Vlan", "loopback", "port-channel", "nve", "mgmt"];
pub(super) const EOS: InterfaceTypes =
    &["Ethernet", "Vlan", "Loopback", "Port-Channel", "Tunnel", "Management", "Vxlan"];

/// The interface's name with its type written in full. A name of an unknown type is only trimmed.
pub(super) fn full_name(kinds: InterfaceTypes, name: &str) -> String {
    let name = name.trim();
    let (kind, number) = name.split_at(name.find(|character: char| character.is_ascii_digit()).unwrap_or_default());
    let kind = kind.trim_end();
    let is_abbreviated =
        |full: &&&str| kind.len() > 1 && full.get(..kind.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(kind));
    kinds.iter().find(is_abbreviated).map_or_else(|| name.into(), |full| format!("{full}{number}"))
}
