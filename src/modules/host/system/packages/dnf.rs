//! The `dnf`, `dnf5` and `yum` modules.

use itertools::Itertools;

use super::dnf_options::{SPEC, general_flags, verb_flags};
use super::listing::PackageManager;
use super::transaction::{Transaction, UNKNOWN_VERSION, VersionChange};
use crate::contract::{Args, Context, Module, Plan, SideEffects, Spec};
use crate::map;
use crate::modules::host::system::operation::{Prediction, SystemChange, program, safe_argument};
use crate::modules::host::system::snapshot::{SystemSnapshot, warn_of_missing};
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Result};

/// The kind of the snapshot sections that hold installed versions, as in `rpm/NAME`.
const SECTION_KIND: &str = "rpm";

const READ_SCRIPT: &str = r#"has dnf dnf5 dnf-3 yum
ask() { rpm --root "$root" -q --qf '%{VERSION}-%{RELEASE}\n' "$@" 2>/dev/null; }
for wanted; do
  case $wanted in @* | *.rpm | *://* | *[*?]*) continue ;; esac
  if found=$(ask -- "$wanted") || found=$(ask --whatprovides -- "$wanted"); then part "rpm/$wanted"; echo "$found"; fi
done"#;

pub(crate) struct Dnf;

pub(crate) struct Observed {
    pub(super) snapshot: SystemSnapshot,
    pub(super) transactions: Vec<Transaction>,
}

impl Module for Dnf {
    const SPEC: &'static Spec = SPEC;
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let names = package_names(args)?;
        let probe = Script::new(READ_SCRIPT).with_var("root", args.required_text("installroot")).args(&names);
        let snapshot = SystemSnapshot::take(host, context, probe).await?;
        let mut transactions = Vec::new();
        for (verb, mut named) in requests(args, &snapshot)? {
            let mut changes = dry_run(verb, &named, args, &snapshot, context, host).await?;
            // Without `allow_downgrade`, an installed version that is newer than the requested one satisfies the task.
            let downgrades = changes
                .iter()
                .filter(|change| change.from == LATER_VERSION)
                .map(|change| format!("{}-", change.name))
                .collect_vec();
            if !downgrades.is_empty() && !args.flag("allow_downgrade") {
                named.retain(|wanted| {
                    !downgrades
                        .iter()
                        .any(|name| wanted.rsplit('/').next().is_some_and(|file_name| file_name.starts_with(name)))
                });
                changes = if named.is_empty() {
                    Vec::new()
                } else {
                    dry_run(verb, &named, args, &snapshot, context, host).await?
                };
            }
            let command = program(command_line(args, &snapshot, &["-y", verb], &named)?);
            transactions.push(Transaction { command, named, changes }.without_simulated(SECTION_KIND, &snapshot));
        }
        Ok(Observed { snapshot, transactions })
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        let snapshot = &observed.snapshot;
        let transactions = &observed.transactions;
        let mut changes = Vec::new();
        let mut results = Vec::new();
        for transaction in transactions.iter().filter(|transaction| !transaction.changes.is_empty()) {
            let manager = PackageManager::Dnf {
                root: args.required_text("installroot").into(),
                reads_marks: transaction.changes.iter().any(|change| change.to.is_empty()),
            };
            let undo = [vec![find_program(args, snapshot)?.into()], general_flags(args)].concat();
            changes.push(transaction.to_change(SECTION_KIND, snapshot, manager, Some(undo), None));
            results.extend(transaction.changes.iter().map(|change| match change.to.as_str() {
                "" => format!("Removed: {}-{}", change.name, change.from),
                version => format!("Installed: {}-{version}", change.name),
            }));
        }
        let message = if changes.is_empty() { "Nothing to do" } else { "" };
        let result = map! { "changed" => !changes.is_empty(), "msg" => message, "rc" => 0, "results" => results };
        // If there is a transaction, its dry run has already refreshed the package lists.
        if args.flag("update_cache") && transactions.is_empty() {
            let refresh = program(command_line(args, snapshot, &["-y", "clean"], &["expire-cache"])?);
            let fetch = program(command_line(args, snapshot, &["-y", "makecache"], &[""; 0])?);
            let lists = snapshot.resource("package lists".into(), program(["true"]));
            let prediction = Prediction::default().with_side_effects(SideEffects::PackageIndex);
            let update = SystemChange { commands: vec![refresh, fetch], prediction, ..SystemChange::default() };
            changes.push(lists.plan_change(update));
        }
        Ok(Plan { result, changes })
    }
}

fn package_names(args: &Args) -> Result<Vec<String>> {
    let names = args.texts("name").join(",");
    let names = names.split(',').map(str::trim).filter(|name| !name.is_empty());
    names.map(|name| safe_argument(args, "name", name).map(str::to_owned)).collect()
}

/// Each dnf verb that may have something to do, with its packages.
pub(super) fn requests(args: &Args, snapshot: &SystemSnapshot) -> Result<Vec<(&'static str, Vec<String>)>> {
    let names = package_names(args)?;
    let (installed, others): (Vec<_>, Vec<_>) =
        names.iter().cloned().partition(|name| snapshot.entry(SECTION_KIND, name).is_some());
    let groups_and_globs =
        others.iter().filter(|name| name.starts_with('@') || name.contains(['*', '?'])).cloned().collect_vec();
    let requests = match args.text("state").unwrap_or(if args.flag("autoremove") { "absent" } else { "present" }) {
        _ if names.is_empty() && args.flag("autoremove") => return Ok(vec![("autoremove", names)]),
        "latest" if names == ["*"] => return Ok(vec![("upgrade", Vec::new())]),
        "latest" if args.flag("update_only") => vec![("upgrade", [installed, groups_and_globs].concat())],
        "latest" => vec![("install", others), ("upgrade", [installed, groups_and_globs].concat())],
        "absent" | "removed" => vec![("remove", [installed, groups_and_globs].concat())],
        _ => vec![("install", others)],
    };
    Ok(requests.into_iter().filter(|(_, names)| !names.is_empty()).collect())
}

fn find_program(args: &Args, snapshot: &SystemSnapshot) -> Result<&'static str> {
    let programs: &[_] = match args.required_text("use_backend") {
        "dnf5" => &["dnf5"],
        "dnf" | "dnf4" | "yum4" => &["dnf-3", "dnf"],
        _ => &["dnf", "dnf5", "yum"],
    };
    let program = programs.iter().copied().find(|name| snapshot.has(&format!("has/{name}")));
    program.ok_or_else(|| Error::new(format!("the host lacks the program `{}`", programs[0])))
}

/// The command line of dnf. `start` holds the flag that answers dnf's confirmation prompt, and then the verb.
pub(super) fn command_line(
    args: &Args,
    snapshot: &SystemSnapshot,
    start: &[&str; 2],
    packages: &[impl AsRef<str>],
) -> Result<Vec<String>> {
    let verb_specific =
        if ["clean", "makecache"].contains(&start[1]) { Vec::new() } else { verb_flags(start[1], args) };
    let start = [find_program(args, snapshot)?, start[0], start[1]].map(str::to_owned);
    Ok([
        start.into(),
        general_flags(args),
        verb_specific,
        packages.iter().map(|package| package.as_ref().to_owned()).collect(),
    ]
    .concat())
}

/// Runs dnf with `--assumeno`, to find out what the verb would change.
async fn dry_run(
    verb: &str,
    named: &[String],
    args: &Args,
    snapshot: &SystemSnapshot,
    context: &Context,
    host: &HostReader,
) -> Result<Vec<VersionChange>> {
    let mut words = command_line(args, snapshot, &["--assumeno", verb], named)?;
    words.extend(args.flag("update_cache").then(|| "--setopt=*.metadata_expire=0".into()));
    let output = host.probe(&Script::new(r#""$@""#).args(words)).await?;
    let code = output.code;
    let stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    let changes = parse_changes(&String::from_utf8_lossy(&output.stdout), snapshot);
    let has_nothing_to_do = verb != "install"
        && ["No packages marked for", "is not installed"].iter().any(|phrase| stderr.contains(phrase));
    let guess = |name: &String| match verb {
        "remove" => VersionChange::new(name, snapshot.entry(SECTION_KIND, name).unwrap_or_default(), ""),
        _ => VersionChange::new(name, "", UNKNOWN_VERSION),
    };
    if !changes.is_empty() {
        Ok(changes)
    } else if code == 0 || has_nothing_to_do || stderr.contains("Operation aborted") {
        // dnf does not know about the installations and removals that check mode simulated.
        Ok(named
            .iter()
            .filter(|name| verb != "upgrade" && snapshot.is_simulated(SECTION_KIND, name))
            .map(guess)
            .collect())
    } else if snapshot.has_simulated_changes && !named.is_empty() {
        warn_of_missing(context, &format!("what dnf lacks: {stderr}"));
        Ok(named.iter().map(guess).collect())
    } else {
        Err(Error::new(stderr).at(args.location("name")).field("rc", code).field("results", Vec::<String>::new()))
    }
}

/// Placeholders for the old version in an upgrade or a downgrade. dnf's table names only the new version.
const EARLIER_VERSION: &str = "(an earlier version)";
const LATER_VERSION: &str = "(a later version)";

/// Parses dnf's transaction table. Under each heading, a row starts with a package's name, architecture and version.
pub(super) fn parse_changes(stdout: &str, snapshot: &SystemSnapshot) -> Vec<VersionChange> {
    let mut changes = Vec::new();
    let mut heading = "";
    let mut row = Vec::new();
    for line in stdout.lines().take_while(|line| !line.starts_with("Transaction Summary")) {
        if !line.starts_with(' ') {
            // The rows under a heading such as "Installing Groups:" are not packages.
            let mut words = line.trim_end().strip_suffix(':').unwrap_or_default().split(' ');
            let first = words.next().unwrap_or_default();
            heading =
                if words.any(|word| word.eq_ignore_ascii_case("groups") || word == "profiles") { "" } else { first };
            row.clear();
            continue;
        }
        // A long name or version pushes the rest of its row onto the next line.
        if !line.starts_with("  ") {
            row.clear();
        } else if row.is_empty() {
            continue;
        }
        row.extend(line.split_whitespace());
        let [name, _, version, ..] = row[..] else { continue };
        let version = version.strip_prefix("0:").unwrap_or(version);
        changes.extend(match heading {
            "Installing" => Some(VersionChange::new(name, "", version)),
            "Upgrading" | "Updating" => {
                Some(VersionChange::new(name, snapshot.entry(SECTION_KIND, name).unwrap_or(EARLIER_VERSION), version))
            }
            "Downgrading" => Some(VersionChange::new(name, LATER_VERSION, version)),
            "Removing" => Some(VersionChange::new(name, version, "")),
            _ => None,
        });
        row.clear();
    }
    changes
}
