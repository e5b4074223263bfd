//! Security modules and the host's public keys.

use super::survey::{Survey, Topic};
use crate::map;
use crate::value::Map;

pub const SELINUX: Topic =
    Topic::minimal("selinux", "files /sys/fs/selinux/enforce /sys/fs/selinux/policyvers /etc/selinux/config", selinux);

pub const APPARMOR: Topic = Topic::minimal("apparmor", "found /sys/kernel/security/apparmor", |survey| {
    let status = if survey.has("/sys/kernel/security/apparmor") { "enabled" } else { "disabled" };
    map! { "apparmor" => map! { "status" => status } }
});

pub const FIPS: Topic = Topic::minimal("fips", "files /proc/sys/crypto/fips_enabled", |survey| {
    map! { "fips" => survey.text("/proc/sys/crypto/fips_enabled") == "1" }
});

pub const HOST_KEYS: Topic = Topic::minimal(
    "ssh_pub_keys ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_rsa_public ssh_host_key_ecdsa_public \
     ssh_host_key_ed25519_public",
    "files /etc/ssh/ssh_host_*_key.pub",
    host_keys,
);

fn selinux(survey: &Survey) -> Map {
    let configured = |key| survey.value("/etc/selinux/config", '=', key).unwrap_or("unknown");
    let selinux = match survey.text("/sys/fs/selinux/enforce") {
        "" => map! { "status" => "disabled" },
        enforce => map! {
            "status" => "enabled",
            "mode" => if enforce == "1" { "enforcing" } else { "permissive" },
            "config_mode" => configured("SELINUX"),
            "type" => configured("SELINUXTYPE"),
            "policyvers" => survey.text("/sys/fs/selinux/policyvers").parse::<u32>().ok(),
        },
    };
    map! { "selinux" => selinux }
}

fn host_keys(survey: &Survey) -> Map {
    let mut facts = Map::new();
    for (file, line) in survey.under("/etc/ssh/ssh_host_") {
        let name = format!("ssh_host_key_{}_public", file.trim_end_matches("_key.pub"));
        let mut words = line.split_whitespace();
        facts.insert(format!("{name}_keytype"), words.next());
        facts.insert(name, words.next());
    }
    facts
}
