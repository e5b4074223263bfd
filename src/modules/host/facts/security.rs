//! Facts about SELinux, AppArmor, FIPS mode and the host's public SSH keys.

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::Map;

pub(super) const SELINUX: FactCollector = FactCollector::minimal(
    "selinux",
    "files /sys/fs/selinux/enforce /sys/fs/selinux/policyvers /etc/selinux/config",
    selinux,
);

pub(super) const APPARMOR: FactCollector =
    FactCollector::minimal("apparmor", "found /sys/kernel/security/apparmor", |sections| {
        let status = if sections.has("/sys/kernel/security/apparmor") { "enabled" } else { "disabled" };
        map! { "apparmor" => map! { "status" => status } }
    });

pub(super) const FIPS: FactCollector =
    FactCollector::minimal("fips", "files /proc/sys/crypto/fips_enabled", |sections| {
        map! { "fips" => sections.text("/proc/sys/crypto/fips_enabled") == "1" }
    });

pub(super) const HOST_KEYS: FactCollector = FactCollector::minimal(
    "ssh_pub_keys ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_rsa_public ssh_host_key_ecdsa_public \
     ssh_host_key_ed25519_public",
    "files /etc/ssh/ssh_host_*_key.pub",
    host_keys,
);

fn selinux(sections: &FactSections) -> Map {
    let configured = |key| sections.value("/etc/selinux/config", '=', key).unwrap_or("unknown");
    let selinux = match sections.text("/sys/fs/selinux/enforce") {
        "" => map! { "status" => "disabled" },
        enforce => map! {
            "status" => "enabled",
            "mode" => if enforce == "1" { "enforcing" } else { "permissive" },
            "config_mode" => configured("SELINUX"),
            "type" => configured("SELINUXTYPE"),
            "policyvers" => sections.text("/sys/fs/selinux/policyvers").parse::<u32>().ok(),
        },
    };
    map! { "selinux" => selinux }
}

fn host_keys(sections: &FactSections) -> Map {
    let mut facts = Map::new();
    for (file, line) in sections.with_prefix("/etc/ssh/ssh_host_") {
        let name = format!("ssh_host_key_{}_public", file.trim_end_matches("_key.pub"));
        let mut words = line.split_whitespace();
        facts.insert(format!("{name}_keytype"), words.next());
        facts.insert(name, words.next());
    }
    facts
}
