//! The commands of dnf that undo a transaction.

use itertools::Itertools;

use super::dnf_program::DnfProgram;
use super::listing::{Listing, Package};
use super::record::PackageSteps;
use super::undo::{ManagerUndo, TransactionUndo};
use crate::modules::host::system::operation::{program, read_output, shell_program};
use crate::value::{Error, Result};

/// With these, dnf takes the named versions although something obsoletes them, and neither adds nor removes others. It
/// would otherwise remove an old kernel to make room for the one that it restores.
const EXACT_FLAGS: [&str; 4] = [
    "--setopt=clean_requirements_on_remove=0",
    "--setopt=install_weak_deps=0",
    "--setopt=installonly_limit=0",
    "--setopt=obsoletes=0",
];

/// Prints the names of the packages that need those in `"$@"`. The first argument is the root.
const DEPENDENTS_SCRIPT: &str = r#"root=$1; shift
LC_ALL=C rpm --root "$root" -e --test -- "$@" 2>&1 | sed -n 's/.* is needed by (installed) \(.*\)-[^-]*-[^-]*$/\1/p'"#;

/// Runs dnf with those of the versions that are still installed. The arguments are the root, the versions separated by
/// spaces, and the command.
const REMOVE_INSTALLED_SCRIPT: &str = r#"root=$1 versions=$2 installed=; shift 2
for version in $versions; do ! rpm --root "$root" --quiet -q -- "$version" || installed="$installed $version"; done
[ -z "$installed" ] || exec "$@" $installed"#;

/// Marks packages as dependencies, for which dnf 5 and dnf 4 have different words. The first argument lists the packages.
const MARK_SCRIPT: &str = r#"packages=$1; shift
"$@" -y mark dependency $packages 2>/dev/null || "$@" -y mark remove $packages"#;

/// The inner error says why dnf cannot make the steps.
pub(super) async fn plan(
    undo: &TransactionUndo<'_>,
    steps: &PackageSteps<'_>,
    now: &Listing,
    root: &str,
) -> Result<Result<ManagerUndo>> {
    let mut dnf = DnfProgram { words: undo.command.to_vec(), root };
    let exactly = |words: &[&str]| words.iter().copied().chain(EXACT_FLAGS).map(str::to_owned).collect_vec();
    let mut planned = ManagerUndo::default();
    // The old versions come first, because the new ones may need what is to be removed.
    if !steps.install.is_empty() {
        let install = [exactly(&["install", "--allowerasing"]), full_names(&steps.install)].concat();
        let found = dnf.dry_run(&install, undo.host).await?;
        if found.has_failed {
            return Ok(Err(Error::new(format!("dnf cannot undo it: {}", found.stderr))));
        }
        planned.dependents.extend(found.changes.iter().map(|change| change.versions().name));
        planned.commands.push(program(dnf.command_line(&install)));
    }
    let automatic = undo.record.wrongly_marked(now).filter(|old| old.is_automatic).collect_vec();
    if !automatic.is_empty() {
        let arguments = [full_names(&automatic).join(" ")].into_iter().chain(dnf.words.iter().cloned());
        planned.commands.push(shell_program(&[MARK_SCRIPT], arguments));
    }
    if !steps.remove.is_empty() {
        let is_replaced = |new: &&Package| steps.install.iter().any(|old| old.is_same_package(new));
        let gone = steps.remove.iter().copied().filter(|new| !is_replaced(new)).collect_vec();
        let find = shell_program(&[DEPENDENTS_SCRIPT], [root.to_owned()].into_iter().chain(full_names(&gone)));
        planned.dependents.extend(read_output(&find, undo.host.shell()).await?.lines().map(str::to_owned));
        let arguments =
            [vec![root.to_owned(), full_names(&steps.remove).join(" ")], dnf.command_line(&exactly(&["remove"]))]
                .concat();
        let remove = shell_program(&[REMOVE_INSTALLED_SCRIPT], arguments);
        // Without an outcome, nothing tells the packages' own files from others. rpm itself saves those that were edited.
        match undo.record.outcome.as_ref().filter(|_| root == "/") {
            Some(_) => planned.purge = Some(remove),
            None => planned.commands.push(remove),
        }
    }
    planned.dependents.retain(|name| !undo.record.names.contains(name));
    Ok(Ok(planned))
}

pub(super) fn list_files(root: &str, packages: &[&Package]) -> Vec<String> {
    let names = packages.iter().map(|package| package.name.as_str());
    ["rpm", "--root", root, "-ql", "--"].into_iter().chain(names).map(str::to_owned).collect()
}

fn full_names(packages: &[&Package]) -> Vec<String> {
    packages.iter().map(|package| format!("{}-{}.{}", package.name, package.version, package.architecture)).collect()
}
