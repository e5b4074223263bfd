//! The controller's users, from the system's user database, which may be LDAP as well as `/etc/passwd`.

use std::path::PathBuf;

use nix::unistd::{Uid, User};

pub(crate) fn name_of(uid: u32) -> Option<String> {
    Some(User::from_uid(Uid::from_raw(uid)).ok()??.name)
}

pub(crate) fn current_name() -> Option<String> {
    name_of(Uid::effective().as_raw())
}

pub(crate) fn home_of(name: &str) -> Option<PathBuf> {
    Some(User::from_name(name).ok()??.dir)
}
