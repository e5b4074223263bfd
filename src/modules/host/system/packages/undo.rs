//! Plans and verifies the undo of a transaction of apt or dnf.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::listing::{Listing, Package, PackageManager};
use super::record::{PackageSteps, TransactionRecord};
use super::{apt_undo, dnf_undo};
use crate::contract::{Diff, UndoPlan};
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{program, read_output, shell_program};
use crate::modules::host::target::HostReader;
use crate::value::Result;

/// Runs a command, and then puts back those of the files in the input that it removed, except links that then lead nowhere.
/// Purging a package often removes its whole directory, with what others have put there.
const KEEP_FILES_SCRIPT: &str = r#"paths=$(cat)
each() { printf '%s\n' "$paths" | while IFS= read -r path; do [ -z "$path" ] || "$1" || exit; done; }
put_back() { cp -a --parents -- "${path#/}" /; }
drop_if_broken() { [ -e "$path" ] || [ ! -L "$path" ] || rm -f -- "$path"; }
print_if_present() { [ ! -e "$path" ] && [ ! -L "$path" ] || printf '%s\0' "${path#/}"; }
print_if_missing() { [ -e "$path" ] || [ -L "$path" ] || printf '%s\n' "$path"; }
cd / && saved=$(mktemp -d /var/tmp/runbook-etc.XXXXXX) || exit
each print_if_present | xargs -0r cp -a --parents -t "$saved" -- || { rm -rf "$saved"; exit 1; }
trap : HUP INT TERM
"$@" </dev/null
status=$?
paths=$(each print_if_missing)
cd "$saved" && each put_back || { echo "cannot put back what others added to /etc; $saved has a copy" >&2; exit 1; }
each drop_if_broken
cd / && rm -rf "$saved"
exit $status"#;

/// Removes the files and the empty directories that the input lists.
const REMOVE_PATHS_SCRIPT: &str = r#"while IFS= read -r path; do rm -f -- "$path" || rmdir -- "$path"; done 2>/dev/null
:"#;

/// Removes an account that nothing uses any more. The arguments are `user` or `group`, and the name. The next new account
/// would inherit whatever still belongs to this one, and dpkg stops working if an override names a missing one.
const REMOVE_UNUSED_ACCOUNT_SCRIPT: &str = r#"kind=$1 name=$2 home=
if [ "$kind" = user ]; then
  home=$(getent passwd "$name" | cut -d: -f6)
else
  members=$(getent group "$name") && [ -z "${members##*:}" ] || exit 0
fi
! grep -qw -- "$name" /var/lib/dpkg/statoverride 2>/dev/null || exit 0
owned() { find "$@" "-$kind" "$name" -print -quit 2>/dev/null; }
[ -z "$(owned /proc ${home:+"$home"} -maxdepth 1; owned /etc /var /srv /opt /home -maxdepth 4)" ] || exit 0
"${kind}del" "$name" || :"#;

/// Starts those of the services in `"$@"` that are not running. One whose configuration is still to be restored may fail
/// to, which the wait for health reports if it lasts.
const START_SCRIPT: &str = r#"for unit; do systemctl start -- "$unit" || :; done"#;

/// Runs `"$@"`, which lists the files of packages, and prints the names of the services among them.
const SERVICES_SCRIPT: &str = r#""$@" 2>/dev/null | sed -n 's|.*/systemd/system/\([^/@]*\.service\)$|\1|p'"#;

/// Stops the running services that the input does not list, if their name is in that of a file which `"$@"` lists. The
/// unit's own file may be in another package than the one that starts it.
const STOP_OTHERS_SCRIPT: &str = r#"[ -d /run/systemd/system ] || exit 0
kept=$(cat) files=$("$@")
systemctl list-units --type=service --state=running --plain --no-legend | cut -d' ' -f1 | grep -vxF -e "$kept" |
  while read -r unit; do
    ! printf '%s\n' "$files" | grep -qwF -- "${unit%.service}" || systemctl stop -- "$unit" || exit
  done"#;

/// The commands of one package manager for some [`PackageSteps`].
#[derive(Default)]
pub(super) struct ManagerUndo {
    pub commands: Vec<HostProgram>,
    /// The command that removes configuration. It runs after the others.
    pub purge: Option<HostProgram>,
    /// The files in `/etc` that belong to the packages, for a transaction that has no outcome to say so.
    pub own_files: Vec<String>,
    /// The packages outside the transaction that the commands would change.
    pub dependents: Vec<String>,
    /// Whether the packages are only removed, because purging them could delete data that was there before.
    pub keeps_configuration: bool,
}

/// The undo of one transaction. `command` is the package manager with the task's options.
pub(crate) struct TransactionUndo<'a> {
    pub record: &'a TransactionRecord,
    pub command: &'a [String],
    pub host: &'a HostReader,
}

impl TransactionUndo<'_> {
    /// In a preview, the listing shows the packages as the undos so far would have left them.
    async fn read(&self) -> Result<Listing> {
        let mut now = Listing::read(&self.record.manager, self.command, &self.record.names, self.host.shell()).await?;
        let restored = self.host.system().restored_packages.lock();
        now.packages.retain(|package| !restored.contains_key(&package.name));
        now.packages.extend(restored.values().flatten().cloned());
        Ok(now)
    }

    pub(crate) async fn plan(&self) -> Result<UndoPlan<HostProgram>> {
        let (record, now) = (self.record, self.read().await?);
        if record.differences(&now).iter().all(Vec::is_empty) {
            return Ok(UndoPlan::NotNeeded);
        }
        let steps = record.steps(&now);
        let planned = match &record.manager {
            PackageManager::Apt { policy_rc_d } => apt_undo::plan(self, &steps, &now, *policy_rc_d).await?,
            PackageManager::Dnf { root, .. } => dnf_undo::plan(self, &steps, &now, root).await?,
        };
        let planned = match planned {
            Ok(planned) => planned,
            Err(refusal) => return Ok(UndoPlan::Conflict { reason: refusal.message.clone(), forced: None }),
        };
        let restored = &self.host.system().restored_packages;
        let is_restored = |name: &str| restored.lock().contains_key(name.split(':').next().unwrap_or(name));
        let dependent = planned.dependents.iter().find(|name| !is_restored(name));
        let reason = match (steps.changed_since, dependent) {
            (Some(Package { name, version, .. }), _) => Some(format!("someone has installed `{name}` {version} since")),
            (_, dependent) => dependent.map(|name| format!("`{name}` needs it")),
        };
        let commands = self.commands(planned, &steps, &now).await?;
        if self.host.is_check_mode() && reason.is_none() {
            let versions = |name: &String| record.before.iter().filter(|old| old.name == *name).cloned().collect();
            restored.lock().extend(record.names.iter().map(|name| (name.clone(), versions(name))));
        }
        Ok(match reason {
            Some(reason) => UndoPlan::Conflict { reason, forced: Some(commands) },
            None => UndoPlan::Clean(commands),
        })
    }

    /// The package manager's commands, and then those that undo what the scripts of the packages did.
    async fn commands(
        &self,
        planned: ManagerUndo,
        steps: &PackageSteps<'_>,
        now: &Listing,
    ) -> Result<Vec<HostProgram>> {
        let (record, mut commands) = (self.record, planned.commands);
        let created = record.created_paths(now);
        commands.extend(planned.purge.map(|purge| {
            let foreign = record.foreign_files(now).filter(|path| !planned.own_files.iter().any(|own| own == path));
            with_lines(shell_program(&[KEEP_FILES_SCRIPT], purge.words), foreign)
        }));
        if !planned.keeps_configuration {
            commands.push(with_lines(shell_program(&[REMOVE_PATHS_SCRIPT], [""; 0]), created));
            for (kind, names) in ["user", "group"].into_iter().zip(record.created_accounts(now)) {
                commands.extend(names.iter().map(|name| shell_program(&[REMOVE_UNUSED_ACCOUNT_SCRIPT], [kind, name])));
            }
        }
        commands.extend(record.files_set_aside(now).iter().map(|[copy, path]| program(["mv", "-f", "--", copy, path])));
        // Installing a package again starts its service, whether or not that ran before.
        let is_missing = |old: &&Package| !now.packages.iter().any(|it| it.is_on_disk() && it.is_same_package(old));
        let (missing, replaced): (Vec<_>, Vec<_>) = steps.install.iter().copied().partition(is_missing);
        if !missing.is_empty() {
            let stop = shell_program(&[STOP_OTHERS_SCRIPT], self.list_files(&missing));
            commands.push(with_lines(stop, record.running.union(&now.running).map(String::as_str)));
        }
        let services = self.services_that_ran(&replaced).await?;
        commands.extend((!services.is_empty()).then(|| shell_program(&[START_SCRIPT], services)));
        Ok(commands)
    }

    fn list_files(&self, packages: &[&Package]) -> Vec<String> {
        match &self.record.manager {
            PackageManager::Apt { .. } => apt_undo::list_files(packages),
            PackageManager::Dnf { root, .. } => dnf_undo::list_files(root, packages),
        }
    }

    async fn services_that_ran(&self, packages: &[&Package]) -> Result<BTreeSet<String>> {
        if packages.is_empty() || self.record.running.is_empty() {
            return Ok(BTreeSet::new());
        }
        let list = shell_program(&[SERVICES_SCRIPT], self.list_files(packages));
        let services = read_output(&list, self.host.shell()).await?;
        Ok(services.lines().filter(|unit| self.record.running.contains(*unit)).map(str::to_owned).collect())
    }

    /// The services of the restored packages that ran before the transaction.
    pub(crate) async fn restored_services(&self) -> Result<BTreeSet<String>> {
        self.services_that_ran(&self.record.before.iter().filter(|old| old.is_on_disk()).collect_vec()).await
    }

    /// Whether none of the packages that the transaction added is installed any more.
    pub(crate) async fn has_removed_additions(&self) -> Result<bool> {
        Ok(self.record.steps(&self.read().await?).remove.is_empty())
    }

    pub(crate) async fn verify(&self) -> Result<Option<Diff>> {
        let now = self.read().await?;
        let [missing, mut extra] = self.record.differences(&now);
        if missing.is_empty() && extra.is_empty() {
            return Ok(None);
        }
        if let PackageManager::Apt { .. } = self.record.manager {
            let data = apt_undo::earlier_data(self, &self.record.steps(&now).purge).await?;
            extra.extend(data.map(|path| format!("(not purged, because that could delete what {path} held before)")));
        }
        let [before, after] = [missing, extra].map(|lines| lines.iter().map(|line| format!("{line}\n")).collect());
        Ok(Some(Diff { before, after, ..Diff::default() }))
    }
}

fn with_lines<'a>(program: HostProgram, lines: impl IntoIterator<Item = &'a str>) -> HostProgram {
    HostProgram { input: lines.into_iter().map(|line| format!("{line}\n")).collect(), ..program }
}
