//! What is mounted at one path, and the commands that change it and that bring it back.

use itertools::Itertools;

use super::EXPLAINED_FUNCTION;
use super::fstab::{MountEntry, escape, unescape};
use crate::contract::{Action, Change, SideEffects};
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{Prediction, SystemChange, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::HostOperation;
use crate::shell::Script;

/// Takes the path, as it is and as the kernel escapes it. `show` prints a line for each mount there, the top one last:
/// source, type, the directory of the file system that is mounted, the mount's options, and the file system's.
const PRELUDE: &str = r#"path=$1 escaped=$2; shift 2
show() { P=$escaped awk '$5 == ENVIRON["P"] { print $(NF - 1), $(NF - 2), $4, $6, $NF }' /proc/self/mountinfo; }"#;

const PROBE: &str = r#"part "mount/$path"; show || exit
part "bound/$path"; [ ! "$1" -ef "$path" ] || printf %s "$1""#;

/// The options come on standard input, since they may hold a password.
const ENTRY_FUNCTIONS: &str = r#"source=$1 type=$2 options=$(cat); shift 2
attach() { mount -t "$type" -o "$1$options" -- "$source" "$path"; }"#;

/// Restores the mount's options, and then the file system's. A remount keeps a size that it is not given, and the kernel
/// does not show a tmpfs's default size, which is half of the pages of memory.
const RESTORE_OPTIONS: &str = r#"before=$1 source=$2 flags=$3 all=$4
case $5,$all in
  *size=*) ;;
  tmpfs,*) all=$all,nr_blocks=$(awk -v page="$(getconf PAGESIZE || echo 4096)" '/^MemTotal/ { printf "%d", $2 * 512 / page }' /proc/meminfo) ;;
esac
[ "$(show)" = "$before" ] || mount -o "remount,bind,$flags" -- "$source" "$path"
[ "$(show)" = "$before" ] || mount -o "remount,$all,$flags" -- "$source" "$path""#;

pub(super) fn probe(path: &str, source: &str) -> Script {
    Script::new(PRELUDE).args([path, &escape(path), source]).then(Script::new(PROBE))
}

pub(super) struct MountPoint<'a> {
    pub snapshot: &'a SystemSnapshot,
    /// An absolute path without links, as the kernel has it.
    pub path: &'a str,
    /// The entry that fstab has before the task. It knows what the kernel does not show, such as credentials.
    pub configured: Option<MountEntry>,
}

impl MountPoint<'_> {
    fn state(&self) -> &str {
        self.snapshot.entry("mount", self.path).unwrap_or_default()
    }

    /// The fields of the top mount, in the order of `show`.
    fn top(&self) -> Option<[String; 5]> {
        self.state().lines().last()?.split(' ').map(unescape).collect_array()
    }

    pub(super) fn is_mounted(&self) -> bool {
        !self.state().is_empty()
    }

    pub(super) fn has_source_of(&self, entry: &MountEntry) -> bool {
        if entry.is_bind() {
            self.is_mounted() && self.snapshot.entry("bound", self.path) == Some(entry.source.as_str())
        } else {
            self.top().is_some_and(|[source, ..]| source == entry.source)
        }
    }

    /// Whether unmounting discards the files.
    fn is_in_memory(&self) -> bool {
        !self.configured.as_ref().is_some_and(MountEntry::is_bind)
            && self.top().is_some_and(|[_, fstype, ..]| is_in_memory(&fstype))
    }

    fn program<'v>(&self, code: &[&'static str], values: impl IntoIterator<Item = &'v str>) -> HostProgram {
        let values = [self.path.to_owned(), escape(self.path)].into_iter().chain(values.into_iter().map(Into::into));
        shell_program(&[&[EXPLAINED_FUNCTION, PRELUDE], code].concat(), values)
    }

    fn program_for(&self, entry: &MountEntry, code: &'static str) -> HostProgram {
        let program = self.program(&[ENTRY_FUNCTIONS, code], [&*entry.source, &entry.fstype]);
        HostProgram { input: entry.options.clone(), ..program }
    }

    /// With `fstab`, the entry is in that file already, which also lets an ordinary user mount it.
    pub(super) fn mount(&self, entry: &MountEntry, fstab: Option<&str>) -> Change<HostOperation> {
        let command = match fstab {
            Some(fstab) => {
                self.program(&[r#"explained "Error mounting $path: " mount "$@" -- "$path""#], fstab_flags(fstab))
            }
            None => self.program_for(entry, r#"explained "Error mounting $path: " attach "" "#),
        };
        // After a failure, what was there before must stay.
        let undo = self.program(&[r#"[ "$(show)" = "$1" ] || umount -- "$path""#], [self.state()]);
        // Unmounting discards the files of a file system in memory, so those that the rollback has left stand in its way.
        let dependents = (!entry.is_bind() && is_in_memory(&entry.fstype))
            .then(|| self.program(&[r#"find "$path" -mindepth 1 -maxdepth 1"#], []));
        let change = SystemChange { commands: vec![command], undo: vec![undo], dependents, ..SystemChange::default() };
        self.plan(Action::Create, self.state(), Some(entry), change)
    }

    /// With `may_unmount`, options that a remount cannot change are applied by mounting anew.
    pub(super) fn remount(&self, entry: &MountEntry, may_unmount: bool) -> Change<HostOperation> {
        let code = if may_unmount && !self.is_in_memory() {
            r#"again() { attach remount, || { umount -- "$path" && attach ""; }; }
explained "Error mounting $path: " again"#
        } else {
            r#"explained "Error mounting $path: " attach remount,"#
        };
        let commands = vec![self.program_for(entry, code)];
        let change = SystemChange { commands, undo: self.restore(), ..SystemChange::default() };
        // A remount changes only options, whatever source and type it is given.
        let kept = self.top().filter(|_| !entry.is_bind()).map(|[source, fstype, ..]| MountEntry {
            source,
            fstype,
            ..entry.clone()
        });
        self.plan(Action::Update, self.below_top(), Some(kept.as_ref().unwrap_or(entry)), change)
    }

    /// Remounts with the options of fstab, and any further ones.
    pub(super) fn refresh(&self, options: Option<&str>, fstab: &str) -> Change<HostOperation> {
        const AGAIN: &str = r#"options=$(cat) may_unmount=$1; shift
again() {
  mount -o "remount${options:+,$options}" "$@" -- "$path" || { [ "$may_unmount" ] && umount -- "$path" && mount "$@" -- "$path"; }
}
explained "Error remounting $path: " again "$@""#;
        let may_unmount =
            if options.is_none() && self.configured.is_some() && !self.is_in_memory() { "yes" } else { "" };
        let program = self.program(&[AGAIN], [may_unmount].into_iter().chain(fstab_flags(fstab)));
        self.snapshot.resource(self.subject(), self.program(&["show"], [])).plan_change(SystemChange {
            commands: vec![HostProgram { input: options.unwrap_or_default().into(), ..program }],
            undo: self.restore(),
            prediction: Prediction { can_interrupt: true, ..Prediction::default() },
            ..SystemChange::default()
        })
    }

    pub(super) fn unmount(&self) -> Change<HostOperation> {
        let change = SystemChange {
            commands: vec![self.program(&[r#"explained "Error unmounting $path: " umount -- "$path""#], [])],
            undo: if self.earlier_entry().is_some() { self.restore() } else { Vec::new() },
            lost: self.is_in_memory().then_some("the files of a file system in memory"),
            ..SystemChange::default()
        };
        self.plan(Action::Delete, self.below_top(), None, change)
    }

    fn below_top(&self) -> &str {
        self.state().rsplit_once('\n').map_or("", |(below, _)| below)
    }

    /// How to mount the top mount again. The kernel does not say where a bind mount came from.
    fn earlier_entry(&self) -> Option<MountEntry> {
        let [source, fstype, root, flags, options] = self.top()?;
        let shown = MountEntry { source, path: self.path.into(), fstype, options: format!("{options},{flags}") };
        self.configured.clone().or((root == "/").then_some(shown))
    }

    /// Commands that bring back the top mount with its options, from whatever a change or its failure has left.
    fn restore(&self) -> Vec<HostProgram> {
        let Some([source, fstype, _, flags, options]) = self.top() else { return Vec::new() };
        let mount = self.earlier_entry().map(|entry| {
            let mut program = self.program_for(&entry, r#"[ "$(show)" != "$1" ] || attach """#);
            program.words.push(self.below_top().into());
            program
        });
        mount
            .into_iter()
            .chain([self.program(&[RESTORE_OPTIONS], [self.state(), &source, &flags, &options, &fstype])])
            .collect()
    }

    fn subject(&self) -> String {
        format!("mount at {}", self.path)
    }

    /// Completes a change that leaves `entry` on top of the mounts `below`.
    fn plan(
        &self,
        action: Action,
        below: &str,
        entry: Option<&MountEntry>,
        change: SystemChange,
    ) -> Change<HostOperation> {
        let line = entry.map(|entry| [&*entry.source, &entry.fstype, "/", &entry.options, "rw"].map(escape).join(" "));
        let after = below.lines().chain(line.as_deref()).join("\n");
        let bound = entry.filter(|entry| entry.is_bind()).map(|entry| entry.source.clone()).unwrap_or_default();
        let prediction = Prediction::new(action, self.state()).with_side_effects(SideEffects::Target);
        self.snapshot.resource(self.subject(), self.program(&["show"], [])).plan_change(SystemChange {
            diff: Some((described(self.state()), described(&after))),
            simulated: vec![(format!("mount/{}", self.path), after), (format!("bound/{}", self.path), bound)],
            prediction: Prediction { can_interrupt: action != Action::Create, ..prediction },
            ..change
        })
    }
}

fn is_in_memory(fstype: &str) -> bool {
    matches!(fstype, "tmpfs" | "ramfs")
}

/// BusyBox's `mount` may lack the flag, so it is given only where it is needed.
fn fstab_flags(fstab: &str) -> Vec<&str> {
    if fstab == "/etc/fstab" { Vec::new() } else { vec!["-T", fstab] }
}

/// The lines of `show` as `mount` words them.
fn described(state: &str) -> String {
    let line = |[source, fstype, _, flags, options]: [&str; 5]| {
        let options = flags.split(',').chain(options.split(',').skip(1)).join(",");
        format!("{source} type {fstype} ({options})\n")
    };
    state.lines().filter_map(|line| line.split(' ').collect_array()).map(line).collect()
}
