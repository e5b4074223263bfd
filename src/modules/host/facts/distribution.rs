//! The distribution, under the names that Ansible gives it.

use super::survey::{Survey, Topic};
use crate::map;
use crate::value::Map;

pub const DISTRIBUTION: Topic = Topic::minimal(
    "distribution distribution_version distribution_major_version distribution_release os_family",
    r#"part os-release; cat /etc/os-release || cat /usr/lib/os-release
files /etc/debian_version /etc/centos-release
part kernel; system=$(uname -sr); echo "$system"
case $system in Darwin*) part macos; sw_vers -productVersion ;; esac"#,
    distribution,
);

pub const LSB: Topic = Topic::minimal("lsb", "part lsb; lsb_release -a; files /etc/lsb-release", lsb);

/// The `ID` in os-release, the distribution and its family.
const KNOWN: &[(&str, &str, &str)] = &[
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

fn field<'a>(survey: &'a Survey, key: &str) -> Option<&'a str> {
    survey.value("os-release", '=', key)
}

/// The distribution and its family. One that is not known joins the family that it says it is like.
pub fn identity(survey: &Survey) -> (&str, &str) {
    let known = |id: &str| KNOWN.iter().find(|(known, ..)| known.eq_ignore_ascii_case(id));
    if let Some((_, name, family)) = field(survey, "ID").and_then(known) {
        return (name, family);
    }
    let system = survey.text("kernel").split(' ').next().unwrap_or_default();
    let name = field(survey, "NAME").unwrap_or(match system {
        "Linux" => "OtherLinux",
        "Darwin" => return ("MacOSX", "Darwin"),
        other => other,
    });
    let alike = field(survey, "ID_LIKE").and_then(|ids| ids.split(' ').find_map(known));
    (name, alike.map_or(name, |(.., family)| family))
}

fn version(survey: &Survey) -> String {
    let is_number = |text: &&str| text.starts_with(|first: char| first.is_ascii_digit());
    let finer = match identity(survey).0 {
        "Debian" => Some(survey.text("/etc/debian_version")).filter(is_number),
        "CentOS" => survey.text("/etc/centos-release").split(' ').find(is_number),
        "MacOSX" => Some(survey.text("macos")),
        _ => None,
    };
    match finer {
        Some(version) => version.split('.').take(2).collect::<Vec<_>>().join("."),
        None => field(survey, "VERSION_ID").unwrap_or(UNKNOWN).into(),
    }
}

fn distribution(survey: &Survey) -> Map {
    let ((name, family), version) = (identity(survey), version(survey));
    let mut numbers = version.split('.');
    let (major, minor) = (numbers.next(), numbers.next());
    let in_brackets = || field(survey, "VERSION")?.split_once('(')?.1.strip_suffix(')');
    let release = match name {
        "CentOS" if field(survey, "NAME") == Some("CentOS Stream") => Some("Stream"),
        "Fedora" => Some(""),
        "MacOSX" => survey.text("kernel").split(' ').nth(1),
        _ if family == "Suse" => minor.or(Some("0")),
        _ => field(survey, "VERSION_CODENAME").or_else(in_brackets),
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

fn lsb(survey: &Survey) -> Map {
    let mut lsb = Map::new();
    for (name, label, variable) in [
        ("id", "Distributor ID", "DISTRIB_ID"),
        ("description", "Description", "DISTRIB_DESCRIPTION"),
        ("release", "Release", "DISTRIB_RELEASE"),
        ("codename", "Codename", "DISTRIB_CODENAME"),
    ] {
        let Some(value) = survey.value("lsb", ':', label).or(survey.value("/etc/lsb-release", '=', variable)) else {
            continue;
        };
        lsb.insert(name, value);
        if name == "release" {
            lsb.insert("major_release", value.split('.').next());
        }
    }
    map! { "lsb" => lsb }
}
