//! Finding Ansible's programs and the Python that it is installed in, without starting them.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::controller::Controller;

pub(crate) const INSTALL_ANSIBLE_HINT: &str =
    "install Ansible, as with `pipx install --include-deps ansible`, and put it on `PATH`";

/// Returns `RUNBOOK_PYTHON`, or else the Python that runs `ansible-galaxy`. Returns `None` if Ansible is not installed,
/// or if `RUNBOOK_PYTHON` is `none`.
pub(crate) fn ansible_interpreter(controller: &Controller) -> Option<PathBuf> {
    if let Some(chosen) = controller.env("RUNBOOK_PYTHON") {
        return (chosen != "none").then(|| chosen.into());
    }
    let script = scripts_on_path(controller, "ansible-galaxy").next()?.canonicalize().ok()?;
    let start = ansible_script(&script)?;
    let shebang_program = start.split_whitespace().next();
    // If the script is a shell wrapper, its Python is in the same directory. That is the case for pyenv's shims, and in
    // a virtual environment with a long path.
    let sibling_python = || Some(script.with_file_name("python3")).filter(|python| python.is_file());
    shebang_program
        .filter(|program| program.contains("python"))
        .map(PathBuf::from)
        .or_else(sibling_python)
        .or_else(|| controller.find_program("python3"))
}

/// Ansible's own program of this name: the one beside `RUNBOOK_PYTHON`, or else the first on `PATH`. Returns `None` if
/// `RUNBOOK_PYTHON` is `none`.
pub(crate) fn ansible_program(controller: &Controller, name: &str) -> Option<PathBuf> {
    let chosen = controller.env("RUNBOOK_PYTHON");
    if chosen == Some("none") {
        return None;
    }
    let beside = chosen.and_then(|python| controller.find_program(python)).map(|python| python.with_file_name(name));
    beside.filter(|path| ansible_script(path).is_some()).or_else(|| scripts_on_path(controller, name).next())
}

/// The directories in which `RUNBOOK_PYTHON`, and the Python of each Ansible on `PATH`, may keep its packages.
pub(super) fn package_directories(controller: &Controller) -> impl Iterator<Item = PathBuf> {
    let scripts = scripts_on_path(controller, "ansible-galaxy").filter_map(|script| script.canonicalize().ok());
    let programs = controller.env("RUNBOOK_PYTHON").map(PathBuf::from).into_iter().chain(scripts);
    let libraries = programs.filter_map(|program| program.parent()?.parent()?.join("lib").read_dir().ok());
    let pythons =
        libraries.flatten().flatten().filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"));
    pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name)))
}

fn scripts_on_path(controller: &Controller, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let directory = &controller.working_directory;
    let found = which::which_in_all(name, controller.env("PATH"), directory).into_iter().flatten();
    let paths: Vec<_> = found.map(|path| directory.join(path)).collect();
    paths.into_iter().filter(|path| ansible_script(path).is_some())
}

/// The text after the `#!` of a program that may be Ansible's. Those are all scripts, which rules out any link to runbook
/// and any copy of it, of whatever version. A shell script that calls runbook is ruled out too.
fn ansible_script(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    std::fs::File::open(path).ok()?.take(4096).read_to_end(&mut start).ok()?;
    let text = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let mut words = text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace);
    let calls_runbook = words.any(|word| word.trim_matches(['"', '\'']).rsplit('/').next() == Some("runbook"));
    (!calls_runbook).then(|| text.into_owned())
}

/// The value of the variable `ansible_playbook_python`.
pub(crate) fn controller_interpreter(controller: &Controller) -> PathBuf {
    ansible_interpreter(controller)
        .or_else(|| controller.find_program("python3"))
        .unwrap_or_else(|| "/usr/bin/python3".into())
}
