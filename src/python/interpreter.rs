//! Finding the Python that Ansible is installed in, without starting it.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use crate::controller::Controller;

pub(crate) const INSTALL_ANSIBLE_HINT: &str =
    "install Ansible, as with `pipx install --include-deps ansible`, and put it on `PATH`";

/// Returns `RUNBOOK_PYTHON`, or else the Python that runs `ansible-galaxy`. Returns `None` if Ansible is not installed,
/// or if `RUNBOOK_PYTHON` is `none`.
pub(crate) fn ansible_interpreter(controller: &Controller) -> Option<PathBuf> {
    if let Some(chosen) = controller.env("RUNBOOK_PYTHON") {
        return (chosen != "none").then(|| chosen.into());
    }
    let script = controller.find_program("ansible-galaxy")?.canonicalize().ok()?;
    let first_line = BufReader::new(std::fs::File::open(&script).ok()?.take(4096)).lines().next()?.ok()?;
    let shebang_program = first_line.strip_prefix("#!").and_then(|line| line.split_whitespace().next());
    // If the script is a shell wrapper, its Python is in the same directory. That is the case for pyenv's shims, and in
    // a virtual environment with a long path.
    let sibling_python = || Some(script.with_file_name("python3")).filter(|python| python.is_file());
    shebang_program
        .filter(|program| program.contains("python"))
        .map(PathBuf::from)
        .or_else(sibling_python)
        .or_else(|| controller.find_program("python3"))
}

/// The value of the variable `ansible_playbook_python`.
pub(crate) fn controller_interpreter(controller: &Controller) -> PathBuf {
    ansible_interpreter(controller)
        .or_else(|| controller.find_program("python3"))
        .unwrap_or_else(|| "/usr/bin/python3".into())
}
