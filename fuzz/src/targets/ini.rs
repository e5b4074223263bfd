//! INI inventories: each host is in `all`, is found by its name, and has variables that can be shown.

use std::collections::BTreeSet;

use runbook::internal::inventory::{InventoryExport, VariablePlacement};

use super::{Target, inventory, or_shown};
use crate::seeds;

const MOST_HOSTS: usize = 100;

pub const TARGET: Target = Target {
    name: "ini",
    check,
    seeds: || seeds::case_files("", ".ini"),
    words: || {
        seeds::words(
            r#"[all] [ungrouped] [a] [b] :vars] :children] [01:03] [a:c] [0:6:2] [::1]:22 localhost all ungrouped
            ansible_group_priority= True None 0x1F 0o7 1_0 1e3 r'a' """ {'a':1} (1,) \x41"#,
        )
    },
};

fn check(input: &[u8]) {
    let Some(inventory) = or_shown(inventory(input)).filter(|inventory| inventory.hosts().len() <= MOST_HOSTS) else {
        return;
    };
    for host in inventory.hosts() {
        assert_eq!(inventory.find(inventory.name(host)), Some(host));
        or_shown(inventory.layers(host));
    }
    let export = InventoryExport::new(&inventory, None, VariablePlacement::WhereDefined).expect("there is no limit");
    or_shown(export.as_script_output());
    or_shown(export.as_yaml_source());
    or_shown(export.graph_with_variables("all"));
    // A host of that name wins over the group.
    if inventory.find("all").is_none() {
        let all = inventory.select("all").expect("there is such a group");
        assert_eq!(BTreeSet::from_iter(all), BTreeSet::from_iter(inventory.hosts()));
    }
}
