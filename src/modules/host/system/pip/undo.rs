//! The programs that take back what pip did, and the probes that tell whether they may and whether they have.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::environment::{Installed, PythonEnvironment};
use super::request::Request;
use crate::modules::host::program::HostProgram;

/// Defines `versions`, which prints the normalized name and the version of the packages that it is given, or of all.
const VERSIONS_FUNCTION: &str = r#"versions() {
  list=$(ask list --format=freeze) || return
  printf '%s\n' "$list" | awk -F '==+' -v names=" $* " '{ name = tolower($1); gsub(/[-_.]+/, "-", name) }
    NF > 1 && (names == "  " || index(names, " " name " ")) { print name, $2 }' | LC_ALL=C sort
}"#;

/// Each line of the input has a package, its earlier version, and the requirement that installs that or else `-`.
/// The arguments are whether packages without a line go, the task's requirements file, and options for pip.
///
/// Installing comes first, so that nothing has changed if an earlier version is no longer to be had.
const RESTORE_SCRIPT: &str = r#"removes_others=$1 requirements=$2; shift 2
unset PIP_CONSTRAINT
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
cat >"$work/earlier" && versions >"$work/now" || exit
awk 'FILENAME == ARGV[1] { now[$1] = $2; next }
  $3 != "-" && now[$1] "" != $2 "" { sub(/^[^ ]+ [^ ]+ /, ""); print }' "$work/now" "$work/earlier" >"$work/wanted"
if [ -s "$work/wanted" ]; then
  grep -sE '^(-[if]|--(extra-)?index-url|--find-links|--no-index|--trusted-host)' -- "$requirements" >>"$work/wanted"
  pip install --no-deps "$@" -r "$work/wanted" || exit
fi
extra=$(awk -v others="$removes_others" 'FILENAME == ARGV[1] { was[$1] = $2; from[$1] = $3; next }
  ($1 in was) ? from[$1] == "-" && was[$1] "" != $2 "" : others == "true" { print $1 }' "$work/earlier" "$work/now")
case " $* " in *' --break-system-packages '*) export PIP_BREAK_SYSTEM_PACKAGES=1 ;; esac
[ -z "$extra" ] || pip uninstall -y $extra"#;

/// Prints the packages that need one of the arguments, but for those in `$1`.
const DEPENDENTS_SCRIPT: &str = r#"known=$1; shift
ask show "$@" | awk -F '[ ,]+' -v known=" $known " '$1 == "Required-by:" { for (i = 2; i <= NF; i++) {
  name = tolower($i); gsub(/[-_.]+/, "-", name); if (name != "" && !index(known, " " name " ")) print name } }'"#;

/// What virtualenv, venv and pip put at the top of a virtualenv.
const VIRTUALENV_ENTRIES: [&str; 12] = [
    "bin",
    "lib",
    "lib64",
    "include",
    "local",
    "share",
    "man",
    "src",
    "etc",
    "pyvenv.cfg",
    ".gitignore",
    "CACHEDIR.TAG",
];

/// The arguments are the virtualenv and its own entries. With those, it also prints what else is in it.
const VIRTUALENV_PROBE: &str = r#"virtualenv=$1; shift
[ ! -e "$virtualenv/bin/activate" ] || { echo "$virtualenv"; versions; }
[ $# = 0 ] || ls -A "$virtualenv" 2>/dev/null | grep -vxF "$(printf '%s\n' "$@")""#;

/// The arguments are the virtualenv, the entries that go, and the directories that were made for it, innermost first.
const REMOVE_VIRTUALENV: &str = r#"virtualenv=$1 entries=$2; shift 2
for entry in $entries; do rm -rf -- "$virtualenv/$entry" || exit; done
[ $# = 0 ] || rm -rf -- "$1" || exit
for directory; do rmdir -- "$directory" 2>/dev/null; done; :"#;

pub(super) struct PipUndo {
    pub probe: HostProgram,
    pub command: HostProgram,
    pub dependents: Option<HostProgram>,
}

/// Removes the virtualenv that the task makes. That is impossible if it shares a directory such as `bin` with other files.
pub(super) fn of_new_virtualenv(python: &PythonEnvironment) -> Option<PipUndo> {
    let virtualenv = python.virtualenv()?;
    let existing = python.found.text("entries").lines().collect_vec();
    if existing.iter().any(|entry| matches!(*entry, "bin" | "lib")) {
        return None;
    }
    let missing = python.found.text("missing").lines().collect_vec();
    // A directory that was there before stays, so files that others put in it are no obstacle.
    let own: &[&str] = if missing.is_empty() { &[] } else { &VIRTUALENV_ENTRIES };
    let added = VIRTUALENV_ENTRIES.iter().filter(|entry| !existing.contains(entry)).join(" ");
    Some(PipUndo {
        probe: python.program(&[VERSIONS_FUNCTION, VIRTUALENV_PROBE], [&[virtualenv], own].concat()),
        command: python.program(&[REMOVE_VIRTUALENV], [virtualenv, &added].into_iter().chain(missing)),
        dependents: None,
    })
}

/// What was installed before a task.
#[derive(Default)]
pub(super) struct EarlierPackages {
    pub installed: BTreeMap<String, Installed>,
    pub origins: BTreeMap<String, String>,
}

impl EarlierPackages {
    /// Restores the packages with these names, or without names all of them.
    pub(super) fn undo(&self, names: &[&str], python: &PythonEnvironment, request: &Request, file: &str) -> PipUndo {
        let restored =
            if names.is_empty() { self.installed.keys().map(String::as_str).collect() } else { names.to_vec() };
        let line = |name: &&str| match self.installed.get(*name) {
            Some(package) => format!("{name} {} {}\n", package.version, self.requirement(name, package, python)),
            None => format!("{name} - -\n"),
        };
        let removes_others = names.is_empty().to_string();
        let values = [&removes_others, file].into_iter().chain(request.source_options());
        let command = python.program(&[VERSIONS_FUNCTION, RESTORE_SCRIPT], values);
        let added = names.iter().copied().filter(|name| !self.installed.contains_key(*name)).collect_vec();
        let known = self.installed.keys().join(" ");
        PipUndo {
            probe: python.program(&[VERSIONS_FUNCTION, r#"versions "$@""#], names.iter().copied()),
            command: HostProgram { input: restored.iter().map(line).collect(), ..command },
            dependents: (!added.is_empty())
                .then(|| python.program(&[DEPENDENTS_SCRIPT], [known.as_str()].into_iter().chain(added))),
        }
    }

    /// pip does not replace a package of the system, but hides it. Removing the newer version brings it back.
    fn requirement(&self, name: &str, package: &Installed, python: &PythonEnvironment) -> String {
        let Installed { version, location, installer, editable_project_location, .. } = package;
        let is_of_system = match python.virtualenv() {
            Some(virtualenv) => location.starts_with("/usr/") && !virtualenv.starts_with("/usr/"),
            None => location.starts_with("/usr/lib") && installer != "pip",
        };
        match (editable_project_location, self.origins.get(name)) {
            _ if is_of_system => "-".into(),
            (Some(directory), _) => format!("-e {}", shlex::try_quote(directory).unwrap_or_default()),
            (None, Some(origin)) => origin.clone(),
            (None, None) => format!("{name}=={version}"),
        }
    }
}
