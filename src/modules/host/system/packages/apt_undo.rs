//! The commands of apt and dpkg that undo a transaction.

use itertools::Itertools;

use super::apt_get::{self, NOT_CONFIGURED};
use super::listing::{Listing, Package};
use super::record::PackageSteps;
use super::undo::{ManagerUndo, TransactionUndo};
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{program, read_output, shell_program};
use crate::value::Result;

/// The verb and the flags with which apt-get changes the named packages and as little else as it can.
pub(super) const VERB: &str = "install --allow-downgrades --no-install-recommends --no-auto-remove";

/// Prints those of the files in `"$@"` that apt has kept. A repository often drops a version once there is a newer one.
const CACHED_SCRIPT: &str = r#"for file; do [ ! -f "$file" ] || echo "$file"; done"#;

/// Prints the configuration files of the packages in `"$@"` that are as the packages brought them.
const OWN_FILES_SCRIPT: &str = r#"dpkg-query -W -f '${Conffiles}\n' -- "$@" | while read -r path sum _; do
  [ "$path" ] || continue
  [ ! -f "$path" ] || [ "$(md5sum <"$path")" != "$sum  -" ] || echo "$path"
  echo "$path.dpkg-new"
done"#;

/// Prints the first path that some packages treat as theirs alone: they hold it, or their script for removal names it. The
/// first argument lists the packages, and the others are the paths.
const CLAIMED_PATH_SCRIPT: &str = r#"packages=$1; shift
files=$(dpkg-query -L $packages 2>/dev/null)
scripts=$(for package in $packages; do dpkg-query --control-show "$package" postrm 2>/dev/null; done)
names=$(printf '%s\n' $packages | cut -d: -f1)
for path; do
  case "$files$scripts" in *"$path"*) ;; *) continue ;; esac
  printf '%s\n' "$files" "$scripts" | grep -qwF -- "$path" && [ "$(ls -A -- "$path" 2>/dev/null)" ] || continue
  dpkg-query -S -- "$path" 2>/dev/null | sed 's|: /.*||; s/, /\n/g' | cut -d: -f1 | grep -qvxF -e "$names" ||
    { echo "$path"; exit; }
done"#;

/// The inner error says why apt-get cannot make the steps.
pub(super) async fn plan(
    undo: &TransactionUndo<'_>,
    steps: &PackageSteps<'_>,
    now: &Listing,
    policy_rc_d: Option<i64>,
) -> Result<Result<ManagerUndo>> {
    let mut planned = ManagerUndo::default();
    let removed = steps.remove.iter().filter(|new| !steps.install.iter().any(|old| old.is_same_package(new)));
    let mut packages = installable(undo, &steps.install).await?;
    packages.extend(removed.map(|package| format!("{}-", qualified_name(package))));
    if !packages.is_empty() {
        let words = [undo.command, &packages].concat();
        let changes = match apt_get::simulate(undo.host, &words).await? {
            Ok(changes) => changes,
            Err(refusal) => return Ok(Err(refusal.context("apt-get cannot undo it"))),
        };
        let is_expected = |name: &str| {
            let (name, architecture) = name.split_once(':').unwrap_or((name, &now.native_architecture));
            let mut expected = steps.install.iter().chain(&steps.remove);
            expected.any(|package| package.name == name && [architecture, "all"].contains(&&*package.architecture))
        };
        let others = changes.into_iter().filter(|change| change.from != NOT_CONFIGURED && !is_expected(&change.name));
        planned.dependents = others.sorted_by_key(|change| !change.to.is_empty()).map(|change| change.name).collect();
        planned.commands.push(apt_get::with_policy(policy_rc_d, words));
    }
    let marked = steps.install.iter().copied().chain(undo.record.wrongly_marked(now));
    planned.commands.extend(restore_marks(&marked.sorted().dedup().collect_vec()));
    planned.keeps_configuration = earlier_data(undo, &steps.purge).await?.is_some();
    if !steps.purge.is_empty() && !planned.keeps_configuration {
        let names = steps.purge.iter().map(|package| qualified_name(package)).collect_vec();
        if undo.record.outcome.is_none() {
            let own_files = read_output(&shell_program(&[OWN_FILES_SCRIPT], &names), undo.host.shell()).await?;
            planned.own_files = own_files.lines().map(str::to_owned).collect();
        }
        // With `--purge`, apt-get would also purge the dependents that a forced undo removes.
        let purge = ["env", "DEBIAN_FRONTEND=noninteractive", "dpkg", "--purge", "--"].map(str::to_owned);
        planned.purge = Some(program(purge.into_iter().chain(names)));
    }
    Ok(Ok(planned))
}

/// A directory such as `/var/lib/redis` that held data before the transaction, and that purging the packages may delete.
pub(super) async fn earlier_data(undo: &TransactionUndo<'_>, packages: &[&Package]) -> Result<Option<String>> {
    if packages.is_empty() {
        return Ok(None);
    }
    let names = packages.iter().map(|package| qualified_name(package)).join(" ");
    let find = shell_program(&[CLAIMED_PATH_SCRIPT], [&names].into_iter().chain(&undo.record.data));
    Ok(read_output(&find, undo.host.shell()).await?.lines().next().map(str::to_owned))
}

pub(super) fn list_files(packages: &[&Package]) -> Vec<String> {
    let names = packages.iter().map(|package| qualified_name(package));
    ["dpkg-query".into(), "-L".into()].into_iter().chain(names).collect()
}

/// The argument of apt-get for each version.
async fn installable(undo: &TransactionUndo<'_>, packages: &[&Package]) -> Result<Vec<String>> {
    if packages.is_empty() {
        return Ok(Vec::new());
    }
    let cache_file = |Package { name, version, architecture, .. }: &Package| {
        format!("/var/cache/apt/archives/{name}_{}_{architecture}.deb", version.replace(':', "%3a"))
    };
    let find = shell_program(&[CACHED_SCRIPT], packages.iter().map(|package| cache_file(package)));
    let cached = read_output(&find, undo.host.shell()).await?;
    let argument = |package: &&Package| {
        let file = Some(cache_file(package)).filter(|file| cached.lines().contains(file.as_str()));
        file.unwrap_or_else(|| format!("{}={}", qualified_name(package), package.version))
    };
    Ok(packages.iter().map(argument).collect())
}

fn restore_marks(packages: &[&Package]) -> Vec<HostProgram> {
    let marks = packages.iter().flat_map(|package| {
        let verbs =
            [if package.is_automatic { "auto" } else { "manual" }, if package.is_held { "hold" } else { "unhold" }];
        verbs.map(|verb| (verb, qualified_name(package)))
    });
    let by_verb = marks.into_group_map().into_iter().sorted();
    by_verb.map(|(verb, names)| program(["apt-mark".into(), verb.into()].into_iter().chain(names))).collect()
}

fn qualified_name(Package { name, architecture, .. }: &Package) -> String {
    format!("{name}:{architecture}")
}
