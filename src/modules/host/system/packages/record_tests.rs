//! Tests of what the undo of a transaction concludes from listings.

use itertools::Itertools;

use super::listing::{Listing, Package, PackageManager};
use super::record::TransactionRecord;
use crate::modules::host::system::snapshot::SystemSnapshot;

const APT: PackageManager = PackageManager::Apt { policy_rc_d: None };

/// Each package is `NAME ARCHITECTURE VERSION`, with an optional status.
fn packages(text: &str) -> Listing {
    let line = |package: &str| match package.split(' ').count() {
        3 => format!("{package} installed install"),
        _ => format!("{package} install"),
    };
    let lines = text.split_terminator(", ").map(line).join("\n");
    Listing::parse(&SystemSnapshot::from_sections([("packages", &*lines)]))
}

fn files(text: &str) -> Listing {
    let lines = text.split_terminator(", ").map(|file| file.replacen(' ', "  /etc/", 1)).join("\n");
    Listing::parse(&SystemSnapshot::from_sections([
        ("files", &*lines),
        ("named", "/etc/new\nmv /etc/old /etc/moved\n/etc/c"),
    ]))
}

/// What is installed, removed and purged, and what someone has changed since.
fn summary(record: &TransactionRecord, now: &str) -> String {
    let now = packages(now);
    let steps = record.steps(&now);
    let names =
        |list: Vec<&Package>| list.iter().map(|it| format!("{}:{}={}", it.name, it.architecture, it.version)).join(" ");
    [steps.install, steps.remove, steps.purge, Vec::from_iter(steps.changed_since)].map(names).join("|")
}

fn undo(before: &str, after: &str, now: &str) -> String {
    let names = ["a", "b", "k", "lib"].map(String::from).into();
    summary(&TransactionRecord::between(APT, &names, &packages(before), &packages(after)), now)
}

#[test]
fn only_what_the_transaction_added_is_purged() {
    let (before, after) = ("a all 1 config-files, lib i386 1", "a all 2, b all 1, lib i386 1, lib amd64 1");
    let expected = "|a:all=2 b:all=1 lib:amd64=1|b:all=1 lib:amd64=1|";
    assert_eq!(undo(before, after, &format!("{after}, theirs all 1")), expected);
    assert_eq!(undo(before, after, "a all 2 config-files, b all 1 config-files, lib i386 1"), "||b:all=1|");
    assert_eq!(undo(before, after, "a all 2 config-files, lib i386 1"), "|||");
}

#[test]
fn what_was_replaced_or_removed_is_installed_again() {
    let after = "a amd64 2, b all 1 config-files";
    assert_eq!(undo("a all 1, b all 1", after, after), "a:all=1 b:all=1|a:amd64=2||");
    assert_eq!(undo("theirs all 1", "theirs all 2", "theirs all 2"), "|||");
    assert_eq!(undo("a all 1", "a all 2", "a all 1 unpacked"), "a:all=1|||");
}

#[test]
fn a_version_in_the_place_of_ours_is_a_conflict_but_one_beside_it_is_left() {
    assert_eq!(undo("a all 1", "a all 2", "a all 3"), "a:all=1|a:all=3||a:all=3");
    assert_eq!(undo("a all 1", "", "a all 3"), "a:all=1|a:all=3||a:all=3");
    assert_eq!(undo("k x86 1", "k x86 1, k x86 2", "k x86 1, k x86 2, k x86 3"), "|k:x86=2||");
    assert_eq!(undo("", "lib amd64 1", "lib amd64 1, lib i386 1"), "|lib:amd64=1|lib:amd64=1|");
}

#[test]
fn a_failed_transaction_made_only_what_its_dry_run_named() {
    let record = TransactionRecord::begin(APT, ["a".to_owned()].into(), &packages("b all 1"));
    assert_eq!(summary(&record, "a all 1 half-configured, b all 2, c all 1"), "|a:all=1|a:all=1|");
}

#[test]
fn a_file_that_was_edited_or_only_moved_is_not_the_transactions() {
    let after = "directory new, 1 new/a, 2 new/b, 7 moved, 8 c.rpmsave, 9 theirs";
    let record = TransactionRecord::between(APT, &[].into(), &files("7 old, 8 c"), &files(after));
    let now = files(&after.replace("2 new/b", "3 new/b"));
    assert_eq!(record.created_paths(&now), ["/etc/new/a", "/etc/new"]);
    assert_eq!(record.foreign_files(&now).collect_vec(), ["/etc/moved", "/etc/new/b"]);
    assert_eq!(record.files_set_aside(&now), [["/etc/c.rpmsave", "/etc/c"]]);
    assert_eq!(record.differences(&now), [vec!["/etc/c", "/etc/old"], vec!["/etc/new/a"]]);
}
