//! Tests of paths on the controller.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Call, Test};
use crate::template::filters::input;
use crate::value::{Error, Result, Value, vault};

pub(super) const TESTS: &[Test] = &[
    Test::new(&["ansible.builtin.exists"], &[], |path, call| Ok(located(path, call)?.exists())),
    Test::new(&["ansible.builtin.file", "ansible.builtin.is_file"], &[], |path, call| {
        Ok(located(path, call)?.is_file())
    }),
    Test::new(&["ansible.builtin.directory", "ansible.builtin.is_dir"], &[], |path, call| {
        Ok(located(path, call)?.is_dir())
    }),
    Test::new(&["ansible.builtin.link", "ansible.builtin.is_link"], &[], |path, call| {
        Ok(located(path, call)?.is_symlink())
    }),
    Test::new(&["ansible.builtin.link_exists"], &[], |path, call| Ok(located(path, call)?.symlink_metadata().is_ok())),
    Test::new(&["ansible.builtin.abs", "ansible.builtin.is_abs"], &[], |path, _| {
        Ok(input::text(path)?.starts_with('/'))
    }),
    Test::new(&["ansible.builtin.same_file", "ansible.builtin.is_same_file"], &["f2"], same_file),
    Test::new(&["ansible.builtin.mount", "ansible.builtin.is_mount"], &[], mount),
    Test::new(&["ansible.builtin.vaulted_file"], &[], vaulted_file),
];

/// As in Ansible, a relative path starts at the working folder and not at the playbook's.
fn located(path: &Value, call: &Call) -> Result<PathBuf> {
    let path = input::text(path)?;
    Ok(if path.is_empty() { PathBuf::new() } else { call.scope.controller().working_directory.join(path) })
}

fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    Error::new(format!("cannot read `{}`: {cause}", path.display()))
}

/// The device and the inode.
fn identity(path: &Path) -> Result<(u64, u64)> {
    path.metadata().map(|found| (found.dev(), found.ino())).map_err(|cause| unreadable(path, &cause))
}

fn same_file(path: &Value, call: &Call) -> Result<bool> {
    Ok(identity(&located(path, call)?)? == identity(&located(call.required("f2")?, call)?)?)
}

fn mount(path: &Value, call: &Call) -> Result<bool> {
    let path = located(path, call)?;
    let (Ok(own), Ok(parent)) = (identity(&path), identity(&path.join(".."))) else { return Ok(false) };
    Ok(!path.is_symlink() && (own.0 != parent.0 || own == parent))
}

fn vaulted_file(path: &Value, call: &Call) -> Result<bool> {
    let (path, mut start) = (located(path, call)?, Vec::new());
    let read = std::fs::File::open(&path).and_then(|file| file.take(64).read_to_end(&mut start));
    read.map(|_| vault::is_encrypted(&start)).map_err(|cause| unreadable(&path, &cause))
}
