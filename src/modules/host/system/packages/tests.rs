//! Tests of the commands that the package modules plan, and of their parsers.

use super::apt_request::{PackageSpec, apt_get_request};
use super::dnf_table::{self, Rpm, RpmChange};
use super::transaction::VersionChange;
use super::{apt_get, apt_options, facts};
use crate::contract::Args;
use crate::map;
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::value::{Map, Value};

/// The lab has dnf 4, so only this covers the table of dnf 5.
const DNF5: &str = "\
Package               Arch   Version         Repository      Size
Upgrading:
 curl                 x86_64 0:8.9.1-3.fc41  updates    796.2 KiB
   replacing curl     x86_64 0:8.9.1-2.fc41  fedora     796.2 KiB
Installing:
 newtool              noarch 1:2.0-1.fc41    updates      6.0 KiB
   replacing oldtool  noarch 0:1.0-1.fc41    fedora       6.0 KiB
Removing unused dependencies:
 oniguruma            x86_64 6.9.9-4.fc41    fedora     751.3 KiB

Transaction Summary:
 Upgrading:          1 package
";

#[test]
fn the_table_of_dnf_5_is_read() {
    let installed = ["curl i686 8.8-1.fc41", "curl x86_64 8.9.1-2.fc41"].map(|line| Rpm::parse(line).unwrap());
    let changes: Vec<_> = dnf_table::parse_changes(DNF5, &installed).iter().map(RpmChange::versions).collect();
    let expected = [
        VersionChange::new("curl", "8.9.1-2.fc41", "8.9.1-3.fc41"),
        VersionChange::new("newtool", "", "1:2.0-1.fc41"),
        VersionChange::new("oniguruma", "6.9.9-4.fc41", ""),
        VersionChange::new("oldtool", "1.0-1.fc41", ""),
    ];
    assert_eq!(changes, expected);
}

#[test]
fn versions_are_in_the_order_of_rpm() {
    let ascending = ["1~rc1-1", "1-1", "1-2.el9", "1-10.el9", "1^git-1", "1.a-1", "1.09-1", "1.10-1", "1:0.1-1"];
    let versions = ascending.map(|version| Rpm::parse(&format!("a noarch {version}")).unwrap());
    assert!(versions.is_sorted_by(|one, next| one.compare_version(next).is_lt()));
}

#[test]
fn apt_get_is_asked_only_for_what_dpkg_lacks() {
    let snapshot = SystemSnapshot::from_sections([
        ("dpkg/a", "1.2-1"),
        ("dpkg/ab", apt_get::CONFIG_FILES_ONLY),
        ("broken/c", "3"),
    ]);
    let planned = |given: Map| {
        let args = Args::new(apt_options::SPEC, &given).unwrap();
        let request = PackageSpec::parse_all(&args).and_then(|wanted| apt_get_request(&wanted, &snapshot, &args));
        request.map_or("error".into(), |request| {
            request.map(|(verb, names)| format!("{verb} {}", names.join(" "))).unwrap_or_default()
        })
    };
    assert_eq!(planned(map! { "name" => "a,a=1.2*" }), "");
    assert_eq!(planned(map! { "name" => "a=2*,ab,c,a>=2" }), "install a=2* ab c a");
    assert_eq!(planned(map! { "name" => "a*" }), "install --no-upgrade a*");
    assert_eq!(planned(map! { "name" => "a*,x", "state" => "absent" }), "remove a");
    assert_eq!(planned(map! { "name" => "a*", "state" => "absent", "purge" => true }), "remove --purge a ab");
    assert_eq!(
        planned(map! { "name" => "a,x", "state" => "latest", "only_upgrade" => true }),
        "install --only-upgrade a"
    );
    assert_eq!(planned(map! { "name" => "a-" }), "error");
    assert_eq!(apt_get::parse_changes("Conf c (3 [all])"), [VersionChange::new("c", "(not configured)", "3")]);
    let stdout =
        "Remv x [1]\nInst a [1.2-1] (2 Debian:12/stable [amd64]) []\nInst b (1 local-deb [all])\nConf b (1 [all])";
    assert_eq!(
        apt_get::parse_changes(stdout),
        [VersionChange::new("x", "1", ""), VersionChange::new("a", "1.2-1", "2"), VersionChange::new("b", "", "1")]
    );
}

#[test]
fn the_facts_of_rpm_and_apk_are_read() {
    let found = facts::parse_packages(&SystemSnapshot::from_sections([
        ("rpm", "bash\t5.1\t9.el9\t(none)\tx86_64\n"),
        ("apk", "ca-certs-2.1-r0\n"),
    ]));
    let expected = serde_json::json!({
        "bash": [{"name": "bash", "version": "5.1", "release": "9.el9", "epoch": "None", "arch": "x86_64", "source": "rpm"}],
        "ca-certs": [{"name": "ca-certs", "version": "2.1", "release": "r0", "source": "apk"}],
    });
    assert_eq!(Value::from(found).to_json(), expected);
}
