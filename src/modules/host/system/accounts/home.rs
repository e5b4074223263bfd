//! A user's home folder, and the SSH key in it.

use super::LOOKUP;
use crate::contract::{Args, Change};
use crate::modules::host::program::Program;
use crate::modules::host::system::manage::{Step, given, script};
use crate::modules::host::system::reading::Reading;
use crate::modules::host::target::Operation;

/// Takes the user and the key's file.
pub const LOCATE: &str = r#"name=$1 key=$2
home=$(entry passwd "$name" | cut -d: -f6) owner=$(entry passwd "$name" | cut -d: -f3,4)
case $key in /*) ;; *) key=$home/$key ;; esac"#;

const MAKE_HOME: &str = r#"[ ! -e "$home" ] || exit 0
setting() { awk -v name="$1" '$1 == name { print $2 }' /etc/login.defs 2>/dev/null; }
mode=$(setting HOME_MODE) mask=$(setting UMASK)
mkdir -p -- "$home" && { [ ! -d "$3" ] || cp -RPp -- "$3/." "$home"; } && chown -hR -- "$owner" "$home" &&
  chmod -- "${mode:-$(printf %o $((0777 & ~0${mask:-22})))}" "$home""#;

/// The pair is made in a private folder, so that a failure leaves the old one whole.
const MAKE_KEY: &str = r#"folder=${key%/*}
[ -d "$home" ] || [ -d "$folder" ] || { echo "the home folder $home does not exist" >&2; exit 1; }
[ -d "$folder" ] || { mkdir -m 700 -- "$folder" && chown -- "$owner" "$folder"; } || exit
new=$(mktemp -d) || exit
trap 'rm -rf "$new"' EXIT
ssh-keygen -q -N '' -t "$3" ${4:+-b "$4"} -C "${5:-ansible-generated on $(uname -n)}" -f "$new/key" &&
  chown -- "$owner" "$new/key" "$new/key.pub" && mv -fT -- "$new/key" "$key" && mv -fT -- "$new/key.pub" "$key.pub" || exit
! command -v restorecon >/dev/null || restorecon "$folder" "$key" "$key.pub""#;

/// Takes the user, the skeleton and the command that removes the user. A home that holds anything else stays.
const WITH_UNUSED_HOME: &str = r#"home=$(entry passwd "$1" | cut -d: -f6) uid=$(entry passwd "$1" | cut -d: -f3) skeleton=$2
shift 2
"$@" || exit
[ -d "$home" ] && [ ! -L "$home" ] && [ "$(stat -c %u -- "$home")" = "$uid" ] || exit 0
compare='for file; do [ -f "$file" ] && cmp -s "$file" "$0/$file" || echo used; done'
used=$(cd -- "$home" && find . ! -type d -exec sh -c "$compare" "$skeleton" {} +) || exit 0
[ "$used" ] || rm -rf -- "$home""#;

/// The removal of a new user, and then of the home that was made for it.
pub fn with_unused_home(args: &Args, removal: Program) -> Program {
    let values = [args.required_text("name"), args.text("skeleton").unwrap_or("/etc/skel")];
    script(&[LOOKUP, WITH_UNUSED_HOME], values.into_iter().map(String::from).chain(removal.words))
}

pub fn key_file(args: &Args) -> String {
    let usual = || format!(".ssh/id_{}", args.required_text("ssh_key_type"));
    given(args, "ssh_key_file").map_or_else(usual, str::to_owned)
}

pub fn make_home(args: &Args, seen: &Reading, home: &str) -> Change<Operation> {
    let values = [args.required_text("name"), "", args.text("skeleton").unwrap_or("/etc/skel")];
    let step = Step {
        commands: vec![script(&[LOOKUP, LOCATE, MAKE_HOME], values)],
        diff: Some((String::new(), "(home folder)\n".into())),
        assumed: vec![(format!("folder/{home}"), "there".into())],
        ..Step::default()
    };
    seen.managed(home.into(), script(&[r#"[ ! -e "$1" ] || echo there"#], [home])).change(step)
}

pub fn make_key(args: &Args, seen: &Reading) -> Option<Change<Operation>> {
    let (name, file, kind) = (args.required_text("name"), key_file(args), args.required_text("ssh_key_type"));
    let part = format!("key/{name}/{file}");
    let exists = seen.has(&part);
    if !args.flag("generate_ssh_key") || (exists && !args.flag("force")) {
        return None;
    }
    let bits = args.int("ssh_key_bits").filter(|bits| *bits > 0).map(|bits| bits.to_string()).unwrap_or_default();
    let run = |code| script(&[LOOKUP, LOCATE, code], [name, &file, kind, &bits, args.required_text("ssh_key_comment")]);
    let step = Step {
        commands: vec![run(MAKE_KEY)],
        undo: Vec::from_iter((!exists).then(|| run(r#"rm -f -- "$key" "$key.pub""#))),
        diff: Some((if exists { "(a key)\n" } else { "" }.into(), format!("(a new {kind} key)\n"))),
        assumed: vec![(part, String::new())],
        ..Step::default()
    };
    let probe = run(r#"[ ! -e "$key.pub" ] || cat -- "$key.pub""#);
    Some(seen.managed(format!("SSH key {file} of {name}"), probe).change(step))
}
