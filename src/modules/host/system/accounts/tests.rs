//! Tests of the commands that the `user` module plans.

use super::user::{Observed, User};
use crate::contract::{Args, Module};
use crate::map;
use crate::modules::host::system::operation::command_lines;
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::value::Map;

#[test]
fn a_change_is_undone_and_its_hash_is_only_in_the_input() {
    let sections = [
        ("has/useradd", ""),
        ("passwd/ann", "ann:x:1000:1000::/home/ann:/bin/sh"),
        ("shadow/ann", "ann:$6$old:19000:0:99999:7:::"),
        ("groups/ann", "adm\n"),
        ("group/8", "mail:x:8:"),
        ("folder//home/ann", "there"),
    ];
    let given = map! { "name" => "ann", "groups" => "8", "password" => "$6$new", "expires" => 86400 };
    let observed = Observed { snapshot: SystemSnapshot::from_sections(sections), paths: Default::default() };
    let changes = User::plan(&Args::new(User::SPEC, &given).unwrap(), &observed).unwrap().changes;
    let (commands, undo) = command_lines(&changes);
    assert_eq!(commands, ["usermod -G mail ann", "chpasswd -e", "chage -E 1 ann"]);
    assert_eq!(undo, ["usermod -G adm ann", "chpasswd -e", "chage -E -1 ann"]);
    assert!(!format!("{:?}", changes[0].effect).contains("$6$"));
}

#[test]
fn busybox_creates_a_user_with_its_own_flags() {
    let given: Map = map! { "name" => "ann", "group" => "10", "groups" => "wheel", "system" => true, "comment" => "A" };
    let sections = [("group/10", "wheel:x:10:"), ("group/wheel", "wheel:x:10:")];
    let observed = Observed { snapshot: SystemSnapshot::from_sections(sections), paths: Default::default() };
    let (commands, undo) =
        command_lines(&User::plan(&Args::new(User::SPEC, &given).unwrap(), &observed).unwrap().changes);
    assert_eq!(commands, ["adduser -D -S -G wheel -g A ann", "addgroup ann wheel"]);
    assert!(matches!(&undo[..], [only] if only.ends_with(" ann /etc/skel deluser ann")), "{undo:?}");
}
