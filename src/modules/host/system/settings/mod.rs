//! The modules for a host's own settings, most of which are a line in a system file and a command that applies it.

mod alternatives;
mod fstab;
mod hostname;
mod lines;
mod link_group;
mod locale_gen;
mod modprobe;
mod mount;
mod mount_point;
mod pam_limits;
mod sysctl;
mod timezone;

pub(super) use alternatives::Alternatives;
pub(super) use hostname::{Hostname, is_hostname_probe};
pub(super) use locale_gen::LocaleGen;
pub(super) use modprobe::Modprobe;
pub(super) use mount::Mount;
pub(super) use pam_limits::PamLimits;
pub(super) use sysctl::Sysctl;
pub(super) use timezone::Timezone;

use super::manager::unsupported;
use super::snapshot::{SystemSnapshot, warn_of_missing};
use crate::contract::{Context, Param, ParamKind};
use crate::modules::host::files::system_file::SystemFiles;
use crate::modules::host::target::HostReader;
use crate::shell::Script;
use crate::value::{Error, Result};

const STATE_PARAM: Param =
    Param::new("state", ParamKind::Choice(&["present", "absent"]), "Whether it is there.").default("present");

/// Makes the section `distribution`, which holds the `ID` of os-release.
const DISTRIBUTION_PROBE: &str = r#"part distribution
for file in /etc/os-release /usr/lib/os-release; do [ ! -r "$file" ] || { (. "$file"; echo "$ID"); break; }; done"#;

/// Defines the shell function `explained WORDS PROGRAM...`, which puts the words before the output of a program that
/// fails. Playbooks test for these words of Ansible's.
const EXPLAINED_FUNCTION: &str = r#"explained() {
  words=$1; shift
  output=$("$@" 2>&1) || { printf '%s%s\n' "$words" "$output" >&2; exit 1; }
}"#;

/// The files that a task may edit, and the state that its commands may change.
pub(super) struct Observed {
    files: SystemFiles,
    snapshot: SystemSnapshot,
}

/// Runs a probe that is written for Linux. On another system, the task goes to Ansible's module.
async fn probe_linux(host: &HostReader, context: &Context, probe: Script) -> Result<SystemSnapshot> {
    let guard = Script::new(r#"[ -d /proc/sys/kernel ] || [ "$(uname)" = Linux ] || { part other_system; exit 0; }"#);
    let snapshot = SystemSnapshot::take(host, context, guard.then(probe)).await?;
    if snapshot.has("other_system") {
        Err(unsupported("this module on systems other than Linux"))
    } else {
        Ok(snapshot)
    }
}

/// Fails for something that the host lacks, unless a change that check mode has only simulated may bring it.
fn report_missing(snapshot: &SystemSnapshot, context: &Context, what: &str, error: Error) -> Result<()> {
    if !snapshot.has_simulated_changes {
        return Err(error);
    }
    warn_of_missing(context, what);
    Ok(())
}

/// The probe must have asked for the program with `has`.
fn require_program(snapshot: &SystemSnapshot, context: &Context, program: &str) -> Result<()> {
    if snapshot.has(&format!("has/{program}")) {
        return Ok(());
    }
    let error = Error::new(format!("Failed to find required executable \"{program}\" on the host"));
    report_missing(snapshot, context, &format!("the program `{program}`"), error)
}
