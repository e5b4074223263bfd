//! The `apt` module.

use itertools::Itertools;

use super::apt_cache::{self, STAMP_FUNCTION};
use super::apt_request::{PackageSpec, apt_get_request};
use super::listing::PackageManager;
use super::transaction::{Transaction, UNKNOWN_VERSION, VersionChange};
use super::{apt_get, apt_options, apt_undo, deb};
use crate::contract::{
    Action, Args, Change, Context, Module, ModuleEntry, Outcome, Plan, SettleInput, Spec, run_module,
};
use crate::map;
use crate::modules::host::system::operation::{
    Prediction, SystemChange, program, report_output, run_after, shell_program,
};
use crate::modules::host::system::snapshot::{SystemSnapshot, warn_of_missing};
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Result};

pub(crate) const APT: ModuleEntry =
    ModuleEntry::composite(apt_options::SPEC, |args, context| Box::pin(run(args, context)));

/// The kind of the snapshot sections that hold installed versions, as in `dpkg/NAME`.
pub(super) const SECTION_KIND: &str = "dpkg";

/// Makes a section with the version of each package that matches `"$@"`. A half-installed package gets a `broken/`
/// section instead, and so counts as missing.
pub(super) const INSTALLED_SCRIPT: &str = r#"command -v apt-get >/dev/null || { echo 'the host lacks the program `apt-get`' >&2; exit 127; }
[ $# = 0 ] || dpkg-query -W -f '${Package} ${Architecture} ${db:Status-Status} ${Version}\n' -- "$@" 2>/dev/null | {
  native=$(dpkg --print-architecture)
  while read -r name architecture status version; do
    case $architecture in all | "$native") ;; *) name=$name:$architecture ;; esac
    case $status in
      installed | triggers-*) ;;
      config-files) version='(configuration files)' ;;
      not-installed) continue ;;
      *) part "broken/$name"; echo "$version"; continue ;;
    esac
    part "dpkg/$name"; echo "$version"
    [ "$architecture" != "$native" ] || { part "native/$name:$native"; echo "$name"; }
  done
}"#;

/// Finds the virtual packages in `"$@"`: names that no real package has, but that an installed package provides.
const PROVIDED_SCRIPT: &str = r#"[ $# = 0 ] || dpkg-query -W -f '${db:Status-Status},${Package},${Provides}\n' |
  names=" $* " awk -F', *' '$1 == "installed" {
    real[$2]
    for (at = 3; at <= NF; at++) { sub(/ .*/, "", $at); if (index(ENVIRON["names"], " " $at " ")) provided[$at] }
  } END { for (name in provided) if (name != "" && !(name in real)) print name }' |
  while read -r name; do apt-cache show -- "$name" 2>/dev/null | grep -qxF "Package: $name" || part "provided/$name"; done"#;

/// Prints the time of the last cache update and the automatically installed packages. It also makes the section
/// `enough/NAME` for each argument `NAME>=VERSION` that the installed version satisfies.
const DETAILS_SCRIPT: &str = r#"part stamp; stamp
part automatic; awk '$1 == "Package:" { name = $2 } $0 == "Auto-Installed: 1" { print name }' /var/lib/apt/extended_states 2>/dev/null
for wanted; do
  name=${wanted%%>=*} least=${wanted#*>=}
  if dpkg --compare-versions "$(dpkg-query -W -f '${Version}' -- "$name" 2>/dev/null)" ge "$least"; then part "enough/$name"; fi
done"#;

/// Takes triples of a name, a version and a minimum version, and prints each requirement that is not met.
const COMPARE_VERSIONS_SCRIPT: &str =
    r#"while [ $# -gt 0 ]; do dpkg --compare-versions "$2" ge "$3" || echo "$1>=$3"; shift 3; done"#;

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    let updates_cache = args.flag("update_cache") || args.int("cache_valid_time").is_some_and(|seconds| seconds > 0);
    let manages_packages = !args.list("name").is_empty()
        || args.text("upgrade") != Some("no")
        || ["deb", "autoremove", "autoclean", "clean"].iter().any(|option| args.flag(option));
    match (updates_cache, manages_packages) {
        (true, true) => run_after::<AptPackages>(apt_cache::run(args, context).await?, args, context).await,
        (true, false) => apt_cache::run(args, context).await,
        (false, _) => run_module::<AptPackages>(args, context).await,
    }
    .map(|mut outcome| {
        outcome.result.entry("cache_updated".into()).or_insert(false.into());
        outcome
    })
}

/// The second half of `apt`, which installs, upgrades and removes packages.
pub(super) struct AptPackages;

pub(super) struct Observed {
    pub snapshot: SystemSnapshot,
    pub transaction: Option<Transaction>,
}

impl Module for AptPackages {
    const SPEC: &'static Spec = apt_options::SPEC;
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let (reading, transaction) = match args.non_empty_text("deb") {
            Some(source) => deb::observe(source, args, context, host).await?,
            None => {
                let wanted = PackageSpec::parse_all(args)?;
                let minimums = wanted.iter().filter(|spec| spec.min_version.is_some()).map(|spec| spec.written);
                let probe =
                    Script::new(INSTALLED_SCRIPT).args(wanted.iter().map(|spec| spec.name).filter(|name| *name != "*"));
                let probe = probe
                    .then(Script::new(PROVIDED_SCRIPT))
                    .then(Script::new(STAMP_FUNCTION))
                    .then(Script::new(DETAILS_SCRIPT).args(minimums));
                let snapshot = SystemSnapshot::take(host, context, probe).await?;
                let transaction = dry_run(&wanted, &snapshot, args, context, host).await?;
                (snapshot, transaction)
            }
        };
        Ok(Observed {
            transaction: transaction.map(|transaction| transaction.without_simulated(SECTION_KIND, &reading)),
            snapshot: reading,
        })
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        let snapshot = &observed.snapshot;
        let mut changes = Vec::from_iter(mark_manual(args, snapshot)?);
        for verb in ["clean", "autoclean"] {
            let change =
                SystemChange { commands: vec![program(["apt-get", "-q", "-y", verb])], ..SystemChange::default() };
            let downloads = snapshot.resource("downloaded packages".into(), program(["ls", "/var/cache/apt/archives"]));
            changes.extend(args.flag(verb).then(|| downloads.plan_change(change)));
        }
        let transaction = observed.transaction.as_ref().filter(|transaction| !transaction.changes.is_empty());
        if let Some(transaction) = transaction {
            let changed = || transaction.changes.iter();
            let has_undo = changed().any(|change| change.from != apt_get::CONFIG_FILES_ONLY);
            let undo = has_undo.then(|| apt_get::command_line(args, apt_undo::VERB, &[""; 0]));
            let purges = args.flag("purge") && changed().any(|change| change.to.is_empty());
            let lost = purges.then_some("the configuration and the data that it purges");
            let manager = PackageManager::Apt { policy_rc_d: args.int("policy_rc_d") };
            changes.push(transaction.to_change(SECTION_KIND, snapshot, manager, undo, lost));
        }
        let only_cleans = args.flag("clean") && args.list("name").is_empty() && args.non_empty_text("deb").is_none();
        let mut result = map! { "changed" => transaction.is_some() || only_cleans };
        result
            .extend(snapshot.text("stamp").parse::<i64>().ok().map(|stamp| ("cache_update_time".into(), stamp.into())));
        Ok(Plan { result, changes })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, applied, result, .. } = input;
        let stdout = applied.iter().filter_map(|change| change.stored.get("stdout")?.as_str());
        if args.flag("autoclean") && stdout.flat_map(str::lines).any(|line| line.starts_with("Del ")) {
            result.insert("changed", true);
        }
        report_output(applied, result);
        Ok(())
    }
}

/// Marks a package as manually installed if it came as a dependency and the task now names it, so that `autoremove`
/// keeps it.
fn mark_manual(args: &Args, snapshot: &SystemSnapshot) -> Result<Option<Change<HostOperation>>> {
    let is_automatic = |name: &&str| {
        snapshot.text("automatic").lines().contains(name)
            && snapshot.entry(SECTION_KIND, name).is_some()
            && !snapshot.is_simulated("kept", name)
    };
    let names = PackageSpec::parse_all(args)?.iter().map(|wanted| wanted.name).filter(is_automatic).collect_vec();
    if names.is_empty() || !matches!(args.text("state"), Some("present" | "latest")) || args.flag("only_upgrade") {
        return Ok(None);
    }
    // As in Ansible, the task continues if the user is not allowed to run `apt-mark`.
    let mark =
        |verb| shell_program(&[r#"apt-mark "$@" >/dev/null || :"#], [verb].into_iter().chain(names.iter().copied()));
    let diff_text = |mark| names.iter().map(|name| format!("{name}: {mark}\n")).collect();
    let change = SystemChange {
        commands: vec![mark("manual")],
        undo: vec![mark("auto")],
        diff: Some((diff_text("a dependency"), diff_text("asked for"))),
        simulated: names.iter().map(|name| (format!("kept/{name}"), String::new())).collect(),
        prediction: Prediction::new(Action::Update, "auto"),
        ..SystemChange::default()
    };
    let probe = program(["apt-mark", "showauto"].into_iter().chain(names.iter().copied()));
    Ok(Some(snapshot.resource(format!("marks of packages {}", names.join(", ")), probe).plan_change(change)))
}

/// Finds out from apt-get's dry run what the task would change. Returns `None` if apt-get need not run.
async fn dry_run(
    wanted: &[PackageSpec<'_>],
    snapshot: &SystemSnapshot,
    args: &Args,
    context: &Context,
    host: &HostReader,
) -> Result<Option<Transaction>> {
    let Some((verb, packages)) = apt_get_request(wanted, snapshot, args)? else { return Ok(None) };
    let words = apt_get::command_line(args, &verb, &packages);
    let named = packages.iter().map(|package| package.split('=').next().unwrap_or(package).to_owned()).collect_vec();
    let is_removal = verb.starts_with("remove");
    let guess = |name: &String| {
        VersionChange::new(
            name,
            snapshot.entry(SECTION_KIND, name).unwrap_or_default(),
            if is_removal { "" } else { UNKNOWN_VERSION },
        )
    };
    let mut moves = match apt_get::simulate(host, &words).await? {
        Err(failure) if snapshot.has_simulated_changes && !named.is_empty() => {
            warn_of_missing(context, &format!("what apt-get lacks: {failure}"));
            named.iter().map(guess).collect()
        }
        changes => changes.map_err(|failure| failure.at(args.location("name")))?,
    };
    // apt-get does not know about the installations and removals that check mode simulated.
    let is_only_simulated =
        |name: &&String| snapshot.is_simulated(SECTION_KIND, name) && moves.iter().all(|change| change.name != **name);
    let only_simulated = named
        .iter()
        .filter(is_only_simulated)
        .map(guess)
        .filter(|change| change.from.is_empty() != change.to.is_empty());
    moves.extend(only_simulated.collect_vec());
    let minimum = |spec: &PackageSpec| {
        let new = moves.iter().find(|change| change.name == spec.name).map(|change| &*change.to);
        let version = new.or(snapshot.entry(SECTION_KIND, spec.name)).filter(|version| *version != UNKNOWN_VERSION)?;
        Some([spec.name, version, spec.min_version.filter(|_| !is_removal)?].map(str::to_owned))
    };
    let minimums = wanted.iter().filter_map(minimum).flatten().collect_vec();
    if !minimums.is_empty() {
        let unmet = host.probe(&Script::new(COMPARE_VERSIONS_SCRIPT).args(minimums)).await?.into_stdout()?;
        if let Some(unmet) = String::from_utf8_lossy(&unmet).lines().next() {
            return Err(Error::new(format!("no available package satisfies `{unmet}`")).at(args.location("name")));
        }
    }
    Ok(Some(Transaction { command: apt_get::command(args, words), named, changes: moves }))
}
