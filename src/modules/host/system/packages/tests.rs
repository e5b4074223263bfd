//! Tests of the commands that the package modules plan, and of their parsers.

use super::apt_request::{PackageSpec, apt_get_request};
use super::dnf::{self, Dnf, Observed};
use super::transaction::{Transaction, VersionChange};
use super::{apt_get, apt_options, facts};
use crate::contract::{Args, Module};
use crate::map;
use crate::modules::host::system::operation::{command_lines, program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::value::{Map, Value};

const DNF4: &str = "\
Dependencies resolved.
================================================================================
 Package              Arch       Version                  Repository       Size
================================================================================
Installing:
 nginx                x86_64     1:1.20.1-14.el9          appstream        36 k
     replacing  nginx-old.x86_64 1.0-1.el9
Installing dependencies:
 a-name-that-is-too-long-for-its-column
                      noarch     90.4-2.el9               appstream        24 k
Installing Groups:
 Basic Web Server

Transaction Summary
================================================================================
Install  2 Packages
";

const DNF5: &str = "\
Package               Arch   Version         Repository      Size
Upgrading:
 curl                 x86_64 0:8.9.1-3.fc41  updates    796.2 KiB
   replacing curl     x86_64 0:8.9.1-2.fc41  fedora     796.2 KiB
Removing unused dependencies:
 oniguruma            x86_64 6.9.9-4.fc41    fedora     751.3 KiB

Transaction Summary:
 Upgrading:          1 package
";

#[test]
fn dnf_installs_what_is_missing_and_keeps_its_options_for_the_undo() {
    let snapshot = SystemSnapshot::from_sections([("has/dnf", ""), ("rpm/curl", "8.9.1-2.fc41")]);
    let args = Args::new(Dnf::SPEC, &map! { "name" => "nginx,curl", "enablerepo" => "epel" }).unwrap();
    assert_eq!(dnf::requests(&args, &snapshot).unwrap(), [("install", vec!["nginx".to_owned()])]);
    let upgrade = [
        VersionChange::new("curl", "8.9.1-2.fc41", "8.9.1-3.fc41"),
        VersionChange::new("oniguruma", "6.9.9-4.fc41", ""),
    ];
    assert_eq!(dnf::parse_changes(DNF5, &snapshot), upgrade);

    let command = program(dnf::command_line(&args, &snapshot, &["-y", "install"], &["nginx"]).unwrap());
    let transaction =
        Transaction { command, named: vec!["nginx".into()], changes: dnf::parse_changes(DNF4, &snapshot) };
    let plan = Dnf::plan(&args, &Observed { snapshot, transactions: vec![transaction] }).unwrap();
    let results = ["Installed: nginx-1:1.20.1-14.el9", "Installed: a-name-that-is-too-long-for-its-column-90.4-2.el9"];
    assert_eq!(plan.result.get("results"), Some(&Value::from_iter(results)));
    let (commands, undo) = command_lines(&plan.changes);
    assert_eq!(commands, ["dnf -y install --enablerepo=epel nginx"]);
    assert_eq!(undo, ["dnf --enablerepo=epel"]);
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
        "bash": [{"name": "bash", "version": "5.1", "release": "9.el9", "epoch": null, "arch": "x86_64", "source": "rpm"}],
        "ca-certs": [{"name": "ca-certs", "version": "2.1", "release": "r0", "source": "apk"}],
    });
    assert_eq!(Value::from(found).to_json(), expected);
}
