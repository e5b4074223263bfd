//! Parses the tables of `show vlan` on IOS.

use std::collections::BTreeMap;

use super::VlanSet;

const TITLES: [&str; 5] = ["VLAN Name", "VLAN Type", "VLAN AREHops", "Remote SPAN", "Primary"];

/// What the tables say about one VLAN.
#[derive(Default)]
pub(crate) struct ListedVlan {
    pub name: String,
    /// A word such as `active`, `suspended` or `act/lshut`.
    pub status: String,
    pub mtu: Option<u32>,
    pub is_remote_span: bool,
    /// The type of a private VLAN, such as `primary` or `isolated`.
    pub private_type: Option<String>,
    /// The secondary VLANs of a primary one.
    pub associated: Vec<u16>,
}

impl ListedVlan {
    /// The VLANs in the output of `show vlan`, by their numbers. Any other text has none.
    pub(crate) fn parse_all(output: &str) -> BTreeMap<u16, Self> {
        let mut vlans = BTreeMap::new();
        let mut table = "";
        let mut lines = output.lines().peekable();
        while let Some(line) = lines.next() {
            if let Some(title) = TITLES.into_iter().find(|title| line.trim_start().starts_with(title)) {
                table = title;
                continue;
            }
            let mut words: Vec<_> = line.split_whitespace().collect();
            if table == "Remote SPAN" {
                for id in VlanSet::parse(words.concat().trim_end_matches(',')).unwrap_or_default().0 {
                    vlans.entry(id).and_modify(|vlan: &mut Self| vlan.is_remote_span = true);
                }
            }
            let Some(id) = words.first().and_then(|id| id.parse::<u16>().ok()) else { continue };
            match (table, &words[1..]) {
                ("VLAN Name", _) => {
                    // The status of a VLAN with a long name is on the next line.
                    let wrapped = lines.next_if(|next| next.split_whitespace().next().is_some_and(is_status));
                    words.extend(wrapped.into_iter().flat_map(str::split_whitespace));
                    vlans.extend(Self::from_row(&words[1..]).map(|vlan| (id, vlan)));
                }
                ("VLAN Type", [_, _, mtu, ..]) => {
                    vlans.entry(id).and_modify(|vlan| vlan.mtu = mtu.parse().ok().or(vlan.mtu));
                }
                ("Primary", [secondary, kind, ..]) => {
                    let secondary = secondary.parse().ok();
                    vlans.entry(id).and_modify(|vlan| vlan.make_primary(secondary));
                    if let Some(vlan) = secondary.and_then(|id| vlans.get_mut(&id)) {
                        vlan.private_type = Some((*kind).to_owned());
                    }
                }
                ("Primary", ["primary"]) => {
                    vlans.entry(id).and_modify(|vlan| vlan.make_primary(None));
                }
                _ => {}
            }
        }
        vlans
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.status.starts_with("sus")
    }

    fn from_row(words: &[&str]) -> Option<Self> {
        let status_index = words.iter().rposition(|word| is_status(word))?;
        Some(Self { name: words[..status_index].join(" "), status: words[status_index].into(), ..Self::default() })
    }

    fn make_primary(&mut self, secondary: Option<u16>) {
        self.private_type = Some("primary".into());
        self.associated.extend(secondary);
    }
}

fn is_status(word: &str) -> bool {
    ["active", "suspended"].contains(&word) || word.starts_with("act/") || word.starts_with("sus/")
}
