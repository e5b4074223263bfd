//! Finds a native module by its name.

use super::{control, gather_facts, host, k8s, net};
use crate::contract::ModuleEntry;
use crate::text::names::{strip_builtin_prefix, strip_collection};

pub(crate) const FAMILIES: &[Family] = &[
    Family { name: "Control", lists: &[control::MODULES, gather_facts::MODULES] },
    Family { name: "Helm", lists: &[k8s::helm::MODULES] },
    Family { name: "Host", lists: &[host::MODULES, host::FILE_MODULES, host::SYSTEM_MODULES] },
    Family { name: "Kubernetes", lists: &[k8s::MODULES] },
    Family { name: "Network", lists: &[net::MODULES, net::RESOURCE_MODULES, net::facts::MODULES] },
];

/// The modules that share a page of the reference.
pub(crate) struct Family {
    pub name: &'static str,
    lists: &'static [&'static [ModuleEntry]],
}

impl Family {
    pub(crate) fn entries(&self) -> impl Iterator<Item = &'static ModuleEntry> + use<> {
        self.lists.iter().copied().flatten()
    }
}

pub(crate) fn all() -> impl Iterator<Item = &'static ModuleEntry> {
    FAMILIES.iter().flat_map(Family::entries)
}

/// The module with that short or fully qualified name.
pub(crate) fn find(name: &str) -> Option<&'static ModuleEntry> {
    // `ansible.builtin` and `ansible.legacy` also lead to the modules that have moved to collections.
    let name = strip_builtin_prefix(name);
    all().find(|entry| entry.spec.names.iter().any(|known| *known == name || strip_collection(known) == name))
}
