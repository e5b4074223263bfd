//! `apt`.

use itertools::Itertools;

use super::apt_cache::{Cache, STAMP};
use super::apt_request::{Wanted, request};
use super::transaction::{Move, SOME_VERSION, Transaction};
use super::{apt_get, apt_options, deb};
use crate::contract::{Args, Change, Context, Module, ModuleEntry, Outcome, Plan, Spec};
use crate::contract::{SettleInput, run_module};
use crate::map;
use crate::modules::host::system::manage::{Step, after, given, program, report_output, script};
use crate::modules::host::system::reading::{Reading, warn_of_missing};
use crate::modules::host::target::{Host, Operation, Reader};
use crate::shell::Script;
use crate::value::{Error, Result};

pub const APT: ModuleEntry = ModuleEntry::composite(apt_options::SPEC, |args, context| Box::pin(run(args, context)));

pub(super) const KIND: &str = "dpkg";

/// Makes a part with the version of each package that matches `"$@"`. One that is half installed counts as missing.
pub(super) const INSTALLED: &str = r#"command -v apt-get >/dev/null || { echo 'the host lacks the program `apt-get`' >&2; exit 127; }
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

/// Finds the names in `"$@"` that no package has, but that an installed one stands in for.
const PROVIDED: &str = r#"[ $# = 0 ] || dpkg-query -W -f '${db:Status-Status},${Package},${Provides}\n' |
  names=" $* " awk -F', *' '$1 == "installed" {
    real[$2]
    for (at = 3; at <= NF; at++) { sub(/ .*/, "", $at); if (index(ENVIRON["names"], " " $at " ")) provided[$at] }
  } END { for (name in provided) if (name != "" && !(name in real)) print name }' |
  while read -r name; do apt-cache show -- "$name" 2>/dev/null | grep -qxF "Package: $name" || part "provided/$name"; done"#;

const OTHER: &str = r#"part stamp; stamp
part automatic; awk '$1 == "Package:" { name = $2 } $0 == "Auto-Installed: 1" { print name }' /var/lib/apt/extended_states 2>/dev/null
for wanted; do
  name=${wanted%%>=*} least=${wanted#*>=}
  if dpkg --compare-versions "$(dpkg-query -W -f '${Version}' -- "$name" 2>/dev/null)" ge "$least"; then part "enough/$name"; fi
done"#;

const COMPARE: &str = r#"while [ $# -gt 0 ]; do dpkg --compare-versions "$2" ge "$3" || echo "$1>=$3"; shift 3; done"#;
const VERSIONS: &str = r#"dpkg-query -W -f '${binary:Package} ${db:Status-Status} ${Version}\n' -- "$@" 2>/dev/null |
  grep -v ' not-installed ' || :"#;

/// The packages that someone asked for, and that would be removed with these.
const DEPENDENTS: &str = r#"apt-get --simulate remove -- "$@" | awk '$1 == "Remv" { print $2 }' |
  grep -vxF -e "$(apt-mark showauto)""#;

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    let updates = args.flag("update_cache") || args.int("cache_valid_time").is_some_and(|seconds| seconds > 0);
    let does_more = !args.list("name").is_empty()
        || args.text("upgrade") != Some("no")
        || ["deb", "autoremove", "autoclean", "clean"].iter().any(|option| args.flag(option));
    match (updates, does_more) {
        (true, true) => after::<Cache, Packages>(args, context).await,
        (true, false) => run_module::<Cache>(args, context).await,
        (false, _) => run_module::<Packages>(args, context).await,
    }
    .map(|mut outcome| {
        outcome.result.entry("cache_updated".into()).or_insert(false.into());
        outcome
    })
}

pub(super) struct Packages;

pub(super) struct Seen {
    pub reading: Reading,
    pub transaction: Option<Transaction>,
}

impl Module for Packages {
    const SPEC: &'static Spec = apt_options::SPEC;
    type Target = Host;
    type Observation = Seen;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Seen> {
        let (reading, transaction) = match given(args, "deb") {
            Some(source) => deb::observe(source, args, context, host).await?,
            None => {
                let wanted = Wanted::all(args)?;
                let floors = wanted.iter().filter(|it| it.least.is_some()).map(|it| it.written);
                let probe = Script::new(INSTALLED).args(wanted.iter().map(|it| it.name).filter(|name| *name != "*"));
                let probe =
                    probe.then(Script::new(PROVIDED)).then(Script::new(STAMP)).then(Script::new(OTHER).args(floors));
                let reading = Reading::take(host, context, probe).await?;
                let transaction = rehearse(&wanted, &reading, args, context, host).await?;
                (reading, transaction)
            }
        };
        Ok(Seen { transaction: transaction.map(|it| it.without_assumed(KIND, &reading)), reading })
    }

    fn plan(args: &Args, Seen { reading: seen, transaction }: &Seen) -> Result<Plan<Operation>> {
        let mut changes = Vec::from_iter(keep(args, seen)?);
        for verb in ["clean", "autoclean"] {
            let step = Step { commands: vec![program(["apt-get", "-q", "-y", verb])], ..Step::default() };
            let downloads = seen.managed("downloaded packages".into(), program(["ls", "/var/cache/apt/archives"]));
            changes.extend(args.flag(verb).then(|| downloads.change(step)));
        }
        let transaction = transaction.as_ref().filter(|it| !it.moves.is_empty());
        if let Some(transaction) = transaction {
            let (added, removed) = (transaction.added(), transaction.removed('='));
            let undo = match () {
                () if !added.is_empty() => Some(apt_get::words(args, "remove", &added)),
                () if !removed.is_empty() && !args.flag("purge") => Some(apt_get::words(args, "install", &removed)),
                () => None,
            };
            let undo = undo.map(|words| apt_get::command(args, words));
            let dependents = (!added.is_empty()).then(|| script(&[DEPENDENTS], added));
            changes.push(transaction.change(KIND, seen, undo, dependents, script(&[VERSIONS], [""; 0])));
        }
        let only_cleans = args.flag("clean") && args.list("name").is_empty() && given(args, "deb").is_none();
        let mut result = map! { "changed" => transaction.is_some() || only_cleans };
        result.extend(seen.text("stamp").parse::<i64>().ok().map(|stamp| ("cache_update_time".into(), stamp.into())));
        Ok(Plan { result, changes })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, applied: done, result, .. } = input;
        let printed = done.iter().filter_map(|done| done.stored.get("stdout")?.as_str());
        if args.flag("autoclean") && printed.flat_map(str::lines).any(|line| line.starts_with("Del ")) {
            result.insert("changed", true);
        }
        report_output(done, result);
        Ok(())
    }
}

/// A package that came as a dependency and is now asked for must outlive `autoremove`.
fn keep(args: &Args, seen: &Reading) -> Result<Option<Change<Operation>>> {
    let is_automatic = |name: &&str| {
        seen.text("automatic").lines().contains(name)
            && seen.about(KIND, name).is_some()
            && !seen.is_assumed("kept", name)
    };
    let names = Wanted::all(args)?.iter().map(|wanted| wanted.name).filter(is_automatic).collect_vec();
    if names.is_empty() || !matches!(args.text("state"), Some("present" | "latest")) || args.flag("only_upgrade") {
        return Ok(None);
    }
    // Like Ansible, it goes on if the user may not do this.
    let mark = |verb| script(&[r#"apt-mark "$@" >/dev/null || :"#], [verb].into_iter().chain(names.iter().copied()));
    let shown = |mark| names.iter().map(|name| format!("{name}: {mark}\n")).collect();
    let step = Step {
        commands: vec![mark("manual")],
        undo: vec![mark("auto")],
        diff: Some((shown("a dependency"), shown("asked for"))),
        assumed: names.iter().map(|name| (format!("kept/{name}"), String::new())).collect(),
        ..Step::default()
    };
    let probe = program(["apt-mark", "showauto"].into_iter().chain(names.iter().copied()));
    Ok(Some(seen.managed(format!("marks of packages {}", names.join(", ")), probe).change(step)))
}

async fn rehearse(
    wanted: &[Wanted<'_>],
    seen: &Reading,
    args: &Args,
    context: &Context,
    host: &Reader,
) -> Result<Option<Transaction>> {
    let Some((verb, packages)) = request(wanted, seen, args)? else { return Ok(None) };
    let words = apt_get::words(args, &verb, &packages);
    let named = packages.iter().map(|it| it.split('=').next().unwrap_or(it).to_owned()).collect_vec();
    let is_removal = verb.starts_with("remove");
    let guess = |name: &String| {
        Move::new(name, seen.about(KIND, name).unwrap_or_default(), if is_removal { "" } else { SOME_VERSION })
    };
    let mut moves = match apt_get::simulate(host, &words).await? {
        Err(failure) if seen.is_behind && !named.is_empty() => {
            warn_of_missing(context, &format!("what apt-get lacks: {failure}"));
            named.iter().map(guess).collect()
        }
        moves => moves.map_err(|failure| failure.at(args.location("name")))?,
    };
    // apt-get does not know what check mode has installed or removed.
    let is_unseen = |name: &&String| seen.is_assumed(KIND, name) && moves.iter().all(|it| it.name != **name);
    let unseen = named.iter().filter(is_unseen).map(guess).filter(|it| it.from.is_empty() != it.to.is_empty());
    moves.extend(unseen.collect_vec());
    let floor = |it: &Wanted| {
        let new = moves.iter().find(|moved| moved.name == it.name).map(|moved| &*moved.to);
        let version = new.or(seen.about(KIND, it.name)).filter(|version| *version != SOME_VERSION)?;
        Some([it.name, version, it.least.filter(|_| !is_removal)?].map(str::to_owned))
    };
    let floors = wanted.iter().filter_map(floor).flatten().collect_vec();
    if !floors.is_empty() {
        let unmet = host.probe(&Script::new(COMPARE).args(floors)).await?.into_stdout()?;
        if let Some(unmet) = String::from_utf8_lossy(&unmet).lines().next() {
            return Err(Error::new(format!("no available package satisfies `{unmet}`")).at(args.location("name")));
        }
    }
    Ok(Some(Transaction { command: apt_get::command(args, words), named, moves }))
}
