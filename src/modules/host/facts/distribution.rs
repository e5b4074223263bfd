//! Facts about the distribution, with the names that Ansible gives distributions and their families.

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::Map;

pub(super) const DISTRIBUTION: FactCollector = FactCollector::minimal(
    "distribution distribution_version distribution_major_version distribution_release os_family",
    r#"part os-release; cat /etc/os-release || cat /usr/lib/os-release
files /etc/debian_version /etc/centos-release
part kernel; system=$(uname -sr); echo "$system"
case $system in Darwin*) part macos; sw_vers -productVersion ;; esac"#,
    distribution,
);

pub(super) const LSB: FactCollector =
    FactCollector::minimal("lsb", "part lsb; lsb_release -a; files /etc/lsb-release", lsb);

/// Each row has the `ID` in os-release, then Ansible's names for the distribution and for its family.
const KNOWN_DISTRIBUTIONS: &[(&str, &str, &str)] = &[
    ("almalinux", "AlmaLinux", "RedHat"),
    ("alpine", "Alpine", "Alpine"),
    ("amzn", "Amazon", "RedHat"),
    ("arch", "Archlinux", "Archlinux"),
    ("archarm", "Archlinux", "Archlinux"),
    ("centos", "CentOS", "RedHat"),
    ("cloudlinux", "CloudLinux", "RedHat"),
    ("cumulus-linux", "Cumulus Linux", "Debian"),
    ("debian", "Debian", "Debian"),
    ("devuan", "Devuan", "Debian"),
    ("fedora", "Fedora", "RedHat"),
    ("flatcar", "Flatcar", "Flatcar"),
    ("freebsd", "FreeBSD", "FreeBSD"),
    ("gentoo", "Gentoo", "Gentoo"),
    ("kali", "Kali", "Debian"),
    ("linuxmint", "Linux Mint", "Debian"),
    ("manjaro", "Manjaro", "Archlinux"),
    ("nixos", "NixOS", "NixOS"),
    ("ol", "OracleLinux", "RedHat"),
    ("openeuler", "openEuler", "RedHat"),
    ("opensuse-leap", "openSUSE Leap", "Suse"),
    ("opensuse-tumbleweed", "openSUSE Tumbleweed", "Suse"),
    ("openwrt", "OpenWrt", "OpenWrt"),
    ("pop", "Pop!_OS", "Debian"),
    ("raspbian", "Debian", "Debian"),
    ("rhel", "RedHat", "RedHat"),
    ("rocky", "Rocky", "RedHat"),
    ("sles", "SLES", "Suse"),
    ("sles_sap", "SLES_SAP", "Suse"),
    ("ubuntu", "Ubuntu", "Debian"),
];

const UNKNOWN: &str = "NA";

fn os_release_field<'a>(sections: &'a FactSections, key: &str) -> Option<&'a str> {
    sections.value("os-release", '=', key)
}

/// The names of the distribution and of its family. An unknown distribution gets its family from `ID_LIKE`.
pub(super) fn name_and_family(sections: &FactSections) -> (&str, &str) {
    let known = |id: &str| KNOWN_DISTRIBUTIONS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(id));
    if let Some((_, name, family)) = os_release_field(sections, "ID").and_then(known) {
        return (name, family);
    }
    let system = sections.text("kernel").split(' ').next().unwrap_or_default();
    let name = os_release_field(sections, "NAME").unwrap_or(match system {
        "Linux" => "OtherLinux",
        "Darwin" => return ("MacOSX", "Darwin"),
        other => other,
    });
    let similar = os_release_field(sections, "ID_LIKE").and_then(|ids| ids.split(' ').find_map(known));
    (name, similar.map_or(name, |(.., family)| family))
}

fn version(sections: &FactSections) -> String {
    let is_number = |text: &&str| text.starts_with(|first: char| first.is_ascii_digit());
    let precise_version = match name_and_family(sections).0 {
        "Debian" => Some(sections.text("/etc/debian_version")).filter(is_number),
        "CentOS" => sections.text("/etc/centos-release").split(' ').find(is_number),
        "MacOSX" => Some(sections.text("macos")),
        _ => None,
    };
    match precise_version {
        Some(version) => version.split('.').take(2).collect::<Vec<_>>().join("."),
        None => os_release_field(sections, "VERSION_ID").unwrap_or(UNKNOWN).into(),
    }
}

fn distribution(sections: &FactSections) -> Map {
    let (name, family) = name_and_family(sections);
    let version = version(sections);
    let mut numbers = version.split('.');
    let (major, minor) = (numbers.next(), numbers.next());
    let in_brackets = || os_release_field(sections, "VERSION")?.split_once('(')?.1.strip_suffix(')');
    let release = match name {
        "CentOS" if os_release_field(sections, "NAME") == Some("CentOS Stream") => Some("Stream"),
        "Fedora" => Some(""),
        "MacOSX" => sections.text("kernel").split(' ').nth(1),
        _ if family == "Suse" => minor.or(Some("0")),
        _ => os_release_field(sections, "VERSION_CODENAME").or_else(in_brackets),
    };
    let mut facts = map! {
        "distribution" => name,
        "os_family" => family,
        "distribution_version" => &version,
        "distribution_major_version" => major,
        "distribution_release" => release.unwrap_or(UNKNOWN),
    };
    if matches!(family, "Debian" | "RedHat" | "Alpine") {
        facts.insert("distribution_file_variety", if name == "Amazon" { name } else { family });
    }
    if matches!(name, "Debian" | "Amazon") {
        facts.insert("distribution_minor_version", minor.unwrap_or(UNKNOWN));
    }
    facts
}

fn lsb(sections: &FactSections) -> Map {
    let mut lsb = Map::new();
    for (name, label, variable) in [
        ("id", "Distributor ID", "DISTRIB_ID"),
        ("description", "Description", "DISTRIB_DESCRIPTION"),
        ("release", "Release", "DISTRIB_RELEASE"),
        ("codename", "Codename", "DISTRIB_CODENAME"),
    ] {
        let Some(value) = sections.value("lsb", ':', label).or(sections.value("/etc/lsb-release", '=', variable))
        else {
            continue;
        };
        lsb.insert(name, value);
        if name == "release" {
            lsb.insert("major_release", value.split('.').next());
        }
    }
    map! { "lsb" => lsb }
}
