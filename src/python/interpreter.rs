//! Finding the Python that Ansible is installed in, without starting it.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use crate::controller::Controller;

pub const HOW_TO_INSTALL: &str = "install Ansible, as with `pipx install --include-deps ansible`, and put it on `PATH`";

/// `RUNBOOK_PYTHON`, or the program that runs `ansible-galaxy`. None if Ansible is not installed, or not to be used.
pub fn ansible_interpreter(controller: &Controller) -> Option<PathBuf> {
    if let Some(chosen) = controller.env("RUNBOOK_PYTHON") {
        return (chosen != "none").then(|| chosen.into());
    }
    let script = controller.find_program("ansible-galaxy")?.canonicalize().ok()?;
    let first_line = BufReader::new(std::fs::File::open(&script).ok()?.take(4096)).lines().next()?.ok()?;
    let named = first_line.strip_prefix("#!").and_then(|line| line.split_whitespace().next());
    // A wrapper script stands beside its Python, as in a virtual environment with a long path or among pyenv's shims.
    let beside = || Some(script.with_file_name("python3")).filter(|python| python.is_file());
    named
        .filter(|it| it.contains("python"))
        .map(PathBuf::from)
        .or_else(beside)
        .or_else(|| controller.find_program("python3"))
}

/// What `ansible_playbook_python` names.
pub fn controller_interpreter(controller: &Controller) -> PathBuf {
    ansible_interpreter(controller)
        .or_else(|| controller.find_program("python3"))
        .unwrap_or_else(|| "/usr/bin/python3".into())
}
