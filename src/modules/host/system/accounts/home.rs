//! Creates a user's home directory and SSH key.

use itertools::Itertools;
use serde_json::Value as Json;

use super::LOOKUP_FUNCTIONS;
use crate::contract::{Action, Args, Change, SideEffects};
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{Prediction, SystemChange, program, read_output, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::HostOperation;
use crate::shell::Shell;
use crate::value::Result;

/// Sets `$home`, `$owner` and the absolute path `$key`. The arguments are the user and the key's file.
pub(super) const LOCATE_SCRIPT: &str = r#"name=$1 key=$2
home=$(entry passwd "$name" | cut -d: -f6) owner=$(entry passwd "$name" | cut -d: -f3,4)
case $key in /*) ;; *) key=$home/$key ;; esac"#;

const CREATE_HOME_SCRIPT: &str = r#"[ ! -e "$home" ] || exit 0
setting() { awk -v name="$1" '$1 == name { print $2 }' /etc/login.defs 2>/dev/null; }
mode=$(setting HOME_MODE) mask=$(setting UMASK)
mkdir -p -- "$home" && { [ ! -d "$3" ] || cp -RPp -- "$3/." "$home"; } && chown -hR -- "$owner" "$home" &&
  chmod -- "${mode:-$(printf %o $((0777 & ~0${mask:-22})))}" "$home""#;

/// Generates the key pair in a private directory first, so that a failure leaves the old pair intact.
const GENERATE_KEY_SCRIPT: &str = r#"folder=${key%/*}
[ -d "$home" ] || [ -d "$folder" ] || { echo "the home folder $home does not exist" >&2; exit 1; }
[ -d "$folder" ] || { mkdir -m 700 -- "$folder" && chown -- "$owner" "$folder"; } || exit
new=$(mktemp -d) || exit
trap 'rm -rf "$new"' EXIT
ssh-keygen -q -N '' -t "$3" ${4:+-b "$4"} -C "${5:-ansible-generated on $(uname -n)}" -f "$new/key" &&
  chown -- "$owner" "$new/key" "$new/key.pub" && mv -fT -- "$new/key" "$key" && mv -fT -- "$new/key.pub" "$key.pub" || exit
! command -v restorecon >/dev/null || restorecon "$folder" "$key" "$key.pub""#;

/// Sets `$home`, `$uid` and `$skeleton`. The arguments are the user and the skeleton directory.
const FIND_HOME_SCRIPT: &str =
    r#"home=$(entry passwd "$1" | cut -d: -f6) uid=$(entry passwd "$1" | cut -d: -f3) skeleton=$2"#;

/// Ends the script unless the home directory is the user's and holds only files from the skeleton.
const EXIT_IF_USED_SCRIPT: &str = r#"[ -d "$home" ] && [ ! -L "$home" ] && [ "$(stat -c %u -- "$home")" = "$uid" ] || exit 0
compare='for file; do [ -f "$file" ] && cmp -s "$file" "$0/$file" || echo used; done'
used=$(cd -- "$home" && find . ! -type d -exec sh -c "$compare" "$skeleton" {} +) || exit 0
[ -z "$used" ] || exit 0"#;

const REMOVE_HOME_SCRIPT: &str = r#"rm -rf -- "$home""#;

/// Extends the removal of a new user, so that it also removes the user's home directory if that is unused.
pub(super) fn remove_with_unused_home(args: &Args, removal: HostProgram) -> HostProgram {
    let values = [args.required_text("name"), args.text("skeleton").unwrap_or("/etc/skel")];
    shell_program(
        &[LOOKUP_FUNCTIONS, FIND_HOME_SCRIPT, r#"shift 2; "$@" || exit"#, EXIT_IF_USED_SCRIPT, REMOVE_HOME_SCRIPT],
        values.into_iter().map(String::from).chain(removal.words),
    )
}

/// The home directory that the commands of an undo will leave in place, if [`remove_with_unused_home`] made one of them.
pub(crate) async fn used_home(commands: &[HostProgram], shell: &Shell) -> Result<Option<String>> {
    let values = commands.iter().find_map(|command| match &command.words[..] {
        [_, _, code, _, user, skeleton, ..] if code.ends_with(REMOVE_HOME_SCRIPT) => Some([user, skeleton]),
        _ => None,
    });
    let Some(values) = values else { return Ok(None) };
    let code =
        [LOOKUP_FUNCTIONS, FIND_HOME_SCRIPT, r#"[ ! -d "$home" ] || echo "$home""#, EXIT_IF_USED_SCRIPT, "echo unused"];
    let output = read_output(&shell_program(&code, values), shell).await?;
    Ok(output.lines().exactly_one().ok().map(str::to_owned))
}

pub(super) fn key_file(args: &Args) -> String {
    let default_file = || format!(".ssh/id_{}", args.required_text("ssh_key_type"));
    args.non_empty_text("ssh_key_file").map_or_else(default_file, str::to_owned)
}

pub(super) fn plan_home(args: &Args, snapshot: &SystemSnapshot, home: &str) -> Change<HostOperation> {
    let values = [args.required_text("name"), "", args.text("skeleton").unwrap_or("/etc/skel")];
    let change = SystemChange {
        commands: vec![shell_program(&[LOOKUP_FUNCTIONS, LOCATE_SCRIPT, CREATE_HOME_SCRIPT], values)],
        undo: vec![remove_with_unused_home(args, program(["true"]))],
        diff: Some((String::new(), "(home folder)\n".into())),
        simulated: vec![(format!("folder/{home}"), "there".into())],
        prediction: Prediction::new(Action::Create, Json::Null).with_side_effects(SideEffects::Target),
        ..SystemChange::default()
    };
    snapshot.resource(home.into(), shell_program(&[r#"[ ! -e "$1" ] || echo there"#], [home])).plan_change(change)
}

pub(super) fn plan_ssh_key(args: &Args, snapshot: &SystemSnapshot) -> Option<Change<HostOperation>> {
    let name = args.required_text("name");
    let file = key_file(args);
    let kind = args.required_text("ssh_key_type");
    let section = format!("key/{name}/{file}");
    let exists = snapshot.has(&section);
    if !args.flag("generate_ssh_key") || (exists && !args.flag("force")) {
        return None;
    }
    let bits = args.int("ssh_key_bits").filter(|bits| *bits > 0).map(|bits| bits.to_string()).unwrap_or_default();
    let run = |code| {
        shell_program(
            &[LOOKUP_FUNCTIONS, LOCATE_SCRIPT, code],
            [name, &file, kind, &bits, args.required_text("ssh_key_comment")],
        )
    };
    let action = if exists { Action::Update } else { Action::Create };
    let change = SystemChange {
        prediction: Prediction::new(action, snapshot.text("public_key")).with_side_effects(SideEffects::Target),
        commands: vec![run(GENERATE_KEY_SCRIPT)],
        undo: Vec::from_iter((!exists).then(|| run(r#"rm -f -- "$key" "$key.pub""#))),
        diff: Some((if exists { "(a key)\n" } else { "" }.into(), format!("(a new {kind} key)\n"))),
        simulated: vec![(section, String::new())],
        ..SystemChange::default()
    };
    let probe = run(r#"[ ! -e "$key.pub" ] || cat -- "$key.pub""#);
    Some(snapshot.resource(format!("SSH key {file} of {name}"), probe).plan_change(change))
}
