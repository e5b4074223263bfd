//! Reads a unit of systemd.

use std::path::Path;

use super::links::{LINKS_FUNCTION, Listing};
use super::undo::ServiceSetting;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::shell_program;
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::shell::Script;
use crate::value::Map;

/// Sets `XDG_RUNTIME_DIR`, through which `systemctl` finds a user's systemd. `become` does not set it.
pub(super) const SET_RUNTIME_DIR: &str = r#"export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-/run/user/$(id -u)}""#;

/// Defines the shell function `unit_file`, which prints the word of `is-enabled` for a scope's flag and a unit. An alias, a
/// template and a unit with only `Also=` have the same word whether or not they are enabled, but then links follow it.
const UNIT_FILE_FUNCTION: &str = r#"unit_file() {
  said=$(systemctl "$1" is-enabled --full -- "$2" 2>/dev/null)
  case $said in alias?* | indirect?*) echo enabled ;; *) echo "${said%%[[:space:]]*}" ;; esac
}"#;

/// The arguments are the scope's flag, the unit's name and the task's `name`, which may be the path of the unit's file.
const READ_SCRIPT: &str = r#"command -v systemctl >/dev/null || { echo 'the host lacks the program `systemctl`' >&2; exit 127; }
shown=$(systemctl "$1" show -- "$2" 2>&1) state=$(unit_file "$1" "$2")
part show; printf '%s\n' "$shown"
if [ "$2" != "$3" ]; then
  [ "$(printf '%s\n' "$shown" | sed -n 's/^FragmentPath=//p')" -ef "$3" ] || state=disabled
  [ -f "$3" ] || part missing_file
fi
part unit_file; echo "$state"
[ "$state" != masked ] || { part links; links "$1"; }
if [ "$1" = --system ] && [ -e "/etc/init.d/${2%.service}" ]; then
  part init_script
  for link in /etc/rc?.d/S[0-9][0-9]"${2%.service}"; do [ ! -L "$link" ] || part init_link; done
fi
[ "${SYSTEMD_OFFLINE-}" != 1 ] && ! systemd-detect-virt -q --chroot 2>/dev/null || part offline"#;

/// The probe for whether a unit is enabled or masked. Its arguments are the scope's flag and the unit's name.
const UNIT_FILE_PROBE: &str = r#"state=$(unit_file "$1" "$2")
echo "$state"; links "$1"
case $state in '' | not-found) echo absent ;; esac"#;

const UNIT_TYPES: [&str; 11] =
    ["service", "socket", "target", "device", "mount", "automount", "swap", "timer", "path", "slice", "scope"];

fn has_unit_type(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, suffix)| UNIT_TYPES.contains(&suffix))
}

/// The name without its directory, if it is the path of a unit's file. To `systemctl`, another path is a mount or a device.
pub(super) fn unit_name(name: &str) -> &str {
    let file = Path::new(name).file_name().and_then(|file| file.to_str());
    file.filter(|file| name.starts_with('/') && has_unit_type(file)).unwrap_or(name)
}

pub(super) fn read_script(scope_flag: &str, name: &str) -> Script {
    let functions =
        Script::new(SET_RUNTIME_DIR).then(Script::new(UNIT_FILE_FUNCTION)).then(Script::new(LINKS_FUNCTION));
    functions.then(Script::new(READ_SCRIPT).args([scope_flag, unit_name(name), name]))
}

pub(super) fn unit_file_probe(scope_flag: &str, name: &str) -> HostProgram {
    shell_program(&[SET_RUNTIME_DIR, UNIT_FILE_FUNCTION, LINKS_FUNCTION, UNIT_FILE_PROBE], [scope_flag, name])
}

/// What [`read_script`] has found.
#[derive(Clone, Copy)]
pub(super) struct Unit<'a> {
    /// The task's `name`.
    pub given: &'a str,
    pub snapshot: &'a SystemSnapshot,
}

impl<'a> Unit<'a> {
    pub(super) fn property(self, name: &str) -> Option<&'a str> {
        self.snapshot.text("show").lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    }

    pub(super) fn status(self) -> Map {
        parse_properties(self.snapshot.text("show"))
    }

    /// The unit's own name, which outlives an alias.
    pub(super) fn id(self) -> &'a str {
        let name = unit_name(self.given);
        self.property("Id").filter(|id| id.strip_suffix(".service") != Some(name)).unwrap_or(name)
    }

    pub(super) fn exists(self) -> bool {
        let is_loaded = self.property("LoadState").is_some_and(|state| state != "not-found");
        let has_file = !["", "not-found"].contains(&self.snapshot.text("unit_file"));
        !self.snapshot.has("missing_file") && (is_loaded || has_file || self.snapshot.has("init_script"))
    }

    /// Why systemd cannot use the unit's file.
    pub(super) fn load_error(self) -> Option<&'a str> {
        self.property("LoadError").filter(|_| !matches!(self.property("LoadState"), Some("not-found" | "masked")))
    }

    pub(super) fn is_masked(self) -> bool {
        ServiceSetting::Masked.is_on(self.snapshot.text("unit_file"))
    }

    /// Whether it is enabled, or would be without its mask.
    pub(super) fn is_enabled(self) -> bool {
        if !self.is_masked() {
            return ServiceSetting::Enabled.is_on(self.snapshot.text("unit_file"));
        }
        let file = format!("{}{}", self.id(), if has_unit_type(self.id()) { "" } else { ".service" });
        Listing::parse(self.snapshot.text("links")).enables(&file)
    }

    pub(super) fn has_enabled_init_script(self) -> bool {
        self.snapshot.has("init_link")
    }

    /// Whether it is inactive again as soon as it has been started.
    pub(super) fn ends_at_once(self) -> bool {
        (self.property("Type"), self.property("RemainAfterExit")) == (Some("oneshot"), Some("no"))
    }
}

/// Parses the output of `systemctl show`. The value of an `Exec*` property is in braces, and may span several lines.
fn parse_properties(output: &str) -> Map {
    let mut properties = Map::new();
    let mut lines = output.lines();
    while let Some(line) = lines.next() {
        let Some((name, value)) = line.split_once('=').filter(|(name, _)| !name.contains(' ')) else { continue };
        let mut value = value.to_owned();
        while name.starts_with("Exec") && value.starts_with('{') && !value.trim_end().ends_with('}') {
            let Some(continuation) = lines.next() else { break };
            value.extend(["\n", continuation]);
        }
        properties.insert(name, value.trim());
    }
    properties
}
