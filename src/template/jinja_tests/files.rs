//! Jinja tests for paths on the controller.

use std::io::Read as _;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{JinjaTest, PluginCall};
use crate::template::Read;
use crate::template::filters::input;
use crate::value::{Error, Result, Value, vault};

pub(super) const TESTS: &[JinjaTest] = &[
    JinjaTest::new(&["ansible.builtin.exists"], &[], |path, call| Ok(resolve_path(path, call)?.exists())),
    JinjaTest::new(&["ansible.builtin.file", "ansible.builtin.is_file"], &[], |path, call| {
        Ok(resolve_path(path, call)?.is_file())
    }),
    JinjaTest::new(&["ansible.builtin.directory", "ansible.builtin.is_dir"], &[], |path, call| {
        Ok(resolve_path(path, call)?.is_dir())
    }),
    JinjaTest::new(&["ansible.builtin.link", "ansible.builtin.is_link"], &[], |path, call| {
        Ok(resolve_path(path, call)?.is_symlink())
    }),
    JinjaTest::new(&["ansible.builtin.link_exists"], &[], |path, call| {
        Ok(resolve_path(path, call)?.symlink_metadata().is_ok())
    }),
    JinjaTest::new(&["ansible.builtin.abs", "ansible.builtin.is_abs"], &[], |path, _| {
        Ok(input::text(path)?.starts_with('/'))
    }),
    JinjaTest::new(&["ansible.builtin.same_file", "ansible.builtin.is_same_file"], &["f2"], same_file),
    JinjaTest::new(&["ansible.builtin.mount", "ansible.builtin.is_mount"], &[], mount),
    JinjaTest::new(&["ansible.builtin.vaulted_file"], &[], vaulted_file),
];

/// As in Ansible, a relative path starts at the working directory, not at the playbook's directory.
fn resolve_path(path: &Value, call: &PluginCall) -> Result<PathBuf> {
    call.scope.reads().record(Read::FileListing);
    let path = input::text(path)?;
    Ok(if path.is_empty() { PathBuf::new() } else { call.scope.controller().working_directory.join(path) })
}

fn read_error(path: &Path, cause: &std::io::Error) -> Error {
    Error::new(format!("cannot read `{}`: {cause}", path.display()))
}

/// Returns the file's device and inode numbers.
fn file_identity(path: &Path) -> Result<(u64, u64)> {
    path.metadata().map(|found| (found.dev(), found.ino())).map_err(|cause| read_error(path, &cause))
}

fn same_file(path: &Value, call: &PluginCall) -> Result<bool> {
    Ok(file_identity(&resolve_path(path, call)?)? == file_identity(&resolve_path(call.required("f2")?, call)?)?)
}

fn mount(path: &Value, call: &PluginCall) -> Result<bool> {
    let path = resolve_path(path, call)?;
    let (Ok(own), Ok(parent)) = (file_identity(&path), file_identity(&path.join(".."))) else { return Ok(false) };
    Ok(!path.is_symlink() && (own.0 != parent.0 || own == parent))
}

fn vaulted_file(path: &Value, call: &PluginCall) -> Result<bool> {
    let path = resolve_path(path, call)?;
    let mut start = Vec::new();
    let read = std::fs::File::open(&path).and_then(|file| file.take(64).read_to_end(&mut start));
    read.map(|_| vault::is_encrypted(&start)).map_err(|cause| read_error(&path, &cause))
}
