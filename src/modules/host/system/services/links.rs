//! Undoes a change to whether a service is enabled or masked, by putting its symbolic links back.
//!
//! The opposite verb is not enough: `disable` also removes aliases, every instance of a template and the link to a unit
//! that is outside systemd's directories, and both verbs follow `Also=` to units that may have been enabled already.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::undo::{ServiceRecord, ServiceSetting, ServiceState};
use super::unit::SET_RUNTIME_DIR;
use crate::contract::{Diff, UndoPlan};
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{read_output, shell_program};
use crate::shell::Shell;
use crate::value::Result;

/// Defines the shell function `links`, which prints a [`Listing`] for the scope whose flag is its argument.
pub(super) const LINKS_FUNCTION: &str = r#"links() {
  case $1 in
    --user) set -- "${XDG_CONFIG_HOME:-$HOME/.config}/systemd/user/" ;;
    --global) set -- /etc/systemd/user/ ;;
    *) set -- /etc/systemd/system/ /etc/rc?.d/ /etc/runlevels/ ;;
  esac
  if find / -maxdepth 0 -printf ''; then find "$@" -printf '%p\t%y%l\n'; return; fi
  find "$@" | while IFS= read -r path; do
    if [ -L "$path" ]; then kind=l$(readlink "$path"); elif [ -d "$path" ]; then kind=d; else kind=f; fi
    printf '%s\t%s\n' "$path" "$kind"
  done
} 2>/dev/null"#;

/// The arguments are the scope's flag, and then pairs of a path and the [`Listing`]'s entry that it is to have.
const RESTORE_SCRIPT: &str = r#"scope=$1; shift
while [ "$1" ]; do
  case $2 in
    l*) mkdir -p -- "${1%/*}" && ln -sfn -- "${2#l}" "$1" ;;
    d) mkdir -p -- "$1" ;;
    *) if [ -L "$1" ] || [ ! -d "$1" ]; then rm -f -- "$1"; else rmdir -- "$1" 2>/dev/null || :; fi ;;
  esac || exit
  shift 2
done
[ "$scope" = --global ] || [ ! -d /run/systemd/system ] || systemctl "$scope" daemon-reload || :"#;

const DIRECTORY: &str = "d";

/// What is at each path: `l` and a link's target, [`DIRECTORY`], or another letter of `find -type`. As text, it has a line
/// for each path, with a tab before the entry. That is part of the journal's format.
pub(super) struct Listing<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Listing<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        Self(text.lines().filter_map(|line| line.split_once('\t')).collect())
    }

    /// The entry is empty if there is nothing at the path.
    fn entry(&self, path: &str) -> &'a str {
        self.0.get(path).unwrap_or(&"")
    }

    fn text_of<'p>(&self, paths: impl IntoIterator<Item = &'p str>) -> String {
        paths.into_iter().map(|path| format!("{path}\t{}\n", self.entry(path))).join("")
    }

    /// Whether there is a link that `enable` makes for the unit. systemd does not tell that while the unit is masked.
    pub(super) fn enables(&self, unit: &str) -> bool {
        let is_unit = |path: &str| Path::new(path).ends_with(unit);
        self.0.iter().any(|(path, entry)| {
            entry.strip_prefix('l').is_some_and(|target| target != "/dev/null" && (is_unit(path) || is_unit(target)))
        })
    }
}

/// A change to the links that is about to be made. Its probe prints a [`Listing`] after the state.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PendingLinks {
    record: ServiceRecord,
    /// The journal gets only what the change altered, so the whole listing waits here for the one after the change.
    output_before: Arc<OnceLock<String>>,
}

impl PendingLinks {
    pub(super) fn new(record: ServiceRecord) -> Self {
        Self { record, output_before: Arc::default() }
    }

    /// The record as it is just before the change. The task may have masked or unmasked the unit since it read it.
    pub(crate) async fn record_before(&self, probe: &HostProgram, shell: &Shell) -> Result<ServiceRecord> {
        let output = read_output(probe, shell).await?;
        let state = ServiceState::parse(self.output_before.get_or_init(|| output));
        let mut record = self.record.clone();
        if record.setting == ServiceSetting::Enabled {
            record.was_on |= record.setting.is_on(&state.word);
            record.was_masked = ServiceSetting::Masked.is_on(&state.word);
        }
        Ok(record)
    }

    /// The texts of [`ChangedLinks`], if there are any. Others may change links at the same time, so a link counts only if
    /// it has the service's name or the commands `reported` it.
    pub(crate) async fn amendment(&self, reported: &str, probe: &HostProgram, shell: &Shell) -> Option<Json> {
        let output = read_output(probe, shell).await.ok()?;
        let (before, after) = (Listing::parse(self.output_before.get()?), Listing::parse(&output));
        let all = before.0.keys().chain(after.0.keys()).copied();
        let differing: BTreeSet<_> = all.filter(|path| before.entry(path) != after.entry(path)).collect();
        let entries = |path: &str| [before.entry(path), after.entry(path)];
        let name = self.record.name_and_scope().0;
        let is_own_link = |path: &str| {
            entries(path).iter().all(|entry| entry.is_empty() || entry.starts_with('l'))
                && (reported.contains(path) || path.rsplit('/').next().is_some_and(|file| file.contains(name)))
        };
        let links: Vec<_> = differing.iter().copied().filter(|path| is_own_link(path)).collect();
        let holds_link = |path: &&str| links.iter().any(|link| Path::new(link).starts_with(path));
        let paths: Vec<_> = differing.iter().copied().filter(holds_link).collect();
        let state = ServiceState::parse(&output);
        let after = after.text_of(paths.clone()) + if state.exists { "" } else { ServiceState::ABSENT };
        (!links.is_empty()).then(|| json!({"before": before.text_of(paths), "after": after}))
    }
}

/// The links that a change altered, and the directories that came or went with them.
pub(crate) struct ChangedLinks<'a> {
    record: &'a ServiceRecord,
    before: Listing<'a>,
    after: Listing<'a>,
    /// An alias, or a unit outside systemd's directories, is gone once it is disabled.
    has_left_service: bool,
}

impl<'a> ChangedLinks<'a> {
    pub(crate) fn new(record: &'a ServiceRecord, before: &'a str, after: &'a str) -> Self {
        let has_left_service = ServiceState::parse(after).exists;
        Self { record, before: Listing::parse(before), after: Listing::parse(after), has_left_service }
    }

    /// The links that are not as they were before the change. A directory may stay, for the links of other units.
    fn unrestored(&self, now: &Listing) -> Vec<&'a str> {
        let is_link = |path: &&str| ![self.before.entry(path), self.after.entry(path)].contains(&DIRECTORY);
        self.before
            .0
            .keys()
            .copied()
            .filter(is_link)
            .filter(|path| now.entry(path) != self.before.entry(path))
            .collect()
    }

    pub(crate) async fn plan_undo(
        &self,
        probe: &HostProgram,
        has_other_changes: bool,
        shell: &Shell,
    ) -> Result<UndoPlan<HostProgram>> {
        let output = read_output(probe, shell).await?;
        let now = Listing::parse(&output);
        let unrestored = self.unrestored(&now);
        if unrestored.is_empty() {
            return Ok(UndoPlan::NotNeeded);
        }
        if self.record.needs_service() && self.has_left_service && !ServiceState::parse(&output).exists {
            return Ok(ServiceRecord::plan_for_missing_service(has_other_changes));
        }
        // In reverse order, a directory comes after what it holds.
        let pairs = self.before.0.iter().rev().flat_map(|(path, entry)| [*path, *entry]);
        let arguments = [self.record.name_and_scope().1].into_iter().chain(pairs);
        let commands = vec![shell_program(&[SET_RUNTIME_DIR, RESTORE_SCRIPT], arguments)];
        Ok(match unrestored.iter().find(|path| now.entry(path) != self.after.entry(path)) {
            Some(path) => {
                UndoPlan::Conflict { reason: format!("someone has changed `{path}` since"), forced: Some(commands) }
            }
            None => UndoPlan::Clean(commands),
        })
    }

    pub(crate) async fn verify(&self, probe: &HostProgram, shell: &Shell) -> Result<Option<Diff>> {
        let output = read_output(probe, shell).await?;
        let now = Listing::parse(&output);
        let unrestored = self.unrestored(&now);
        let show = |listing: &Listing| {
            let links = unrestored.iter().filter_map(|path| Some((path, listing.entry(path).strip_prefix('l')?)));
            links.map(|(path, target)| format!("{path} -> {target}\n")).join("")
        };
        Ok((!unrestored.is_empty()).then(|| Diff { before: show(&self.before), after: show(&now), ..Diff::default() }))
    }
}
