//! `dnf`, `dnf5` and `yum`.

use itertools::Itertools;

use super::dnf_options::{SPEC, flags_of, general_flags};
use super::transaction::{Move, SOME_VERSION, Transaction};
use crate::contract::{Args, Context, Module, Plan, Spec};
use crate::map;
use crate::modules::host::system::manage::{Step, plain_name, program, script};
use crate::modules::host::system::reading::{Reading, warn_of_missing};
use crate::modules::host::target::{Host, Operation, Reader};
use crate::shell::Script;
use crate::value::{Error, Result};

const KIND: &str = "rpm";

const READ: &str = r#"has dnf dnf5 dnf-3 yum
ask() { rpm --root "$root" -q --qf '%{VERSION}-%{RELEASE}\n' "$@" 2>/dev/null; }
for wanted; do
  case $wanted in @* | *.rpm | *://* | *[*?]*) continue ;; esac
  if found=$(ask -- "$wanted") || found=$(ask --whatprovides -- "$wanted"); then part "rpm/$wanted"; echo "$found"; fi
done"#;

const VERSIONS: &str = r#"root=$1; shift; rpm --root "$root" -q -- "$@" | sort"#;

pub struct Dnf;

pub struct Seen {
    pub(super) reading: Reading,
    pub(super) transactions: Vec<Transaction>,
}

impl Module for Dnf {
    const SPEC: &'static Spec = SPEC;
    type Target = Host;
    type Observation = Seen;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Seen> {
        let names = names(args)?;
        let probe = Script::new(READ).with_var("root", args.required_text("installroot")).args(&names);
        let reading = Reading::take(host, context, probe).await?;
        let mut transactions = Vec::new();
        for (verb, mut named) in requests(args, &reading)? {
            let mut moves = rehearse(verb, &named, args, &reading, context, host).await?;
            // A later version than the one that is asked for will do.
            let older = moves.iter().filter(|it| it.from == LATER).map(|it| format!("{}-", it.name)).collect_vec();
            if !older.is_empty() && !args.flag("allow_downgrade") {
                named.retain(|wanted| {
                    !older.iter().any(|name| wanted.rsplit('/').next().is_some_and(|it| it.starts_with(name)))
                });
                moves = if named.is_empty() {
                    Vec::new()
                } else {
                    rehearse(verb, &named, args, &reading, context, host).await?
                };
            }
            let command = program(words(args, &reading, &["-y", verb], &named)?);
            transactions.push(Transaction { command, named, moves }.without_assumed(KIND, &reading));
        }
        Ok(Seen { reading, transactions })
    }

    fn plan(args: &Args, Seen { reading: seen, transactions }: &Seen) -> Result<Plan<Operation>> {
        let (mut changes, mut results) = (Vec::new(), Vec::new());
        let probe = script(&[VERSIONS], [args.required_text("installroot")]);
        for transaction in transactions.iter().filter(|it| !it.moves.is_empty()) {
            let (added, removed) = (transaction.added(), transaction.removed('-'));
            let undo = match () {
                () if !added.is_empty() => Some(words(args, seen, &["-y", "remove"], &added)?),
                () if !removed.is_empty() => Some(words(args, seen, &["-y", "install"], &removed)?),
                () => None,
            };
            changes.push(transaction.change(KIND, seen, undo.map(program), None, probe.clone()));
            results.extend(transaction.moves.iter().map(|it| match it.to.as_str() {
                "" => format!("Removed: {}-{}", it.name, it.from),
                version => format!("Installed: {}-{version}", it.name),
            }));
        }
        let message = if changes.is_empty() { "Nothing to do" } else { "" };
        let result = map! { "changed" => !changes.is_empty(), "msg" => message, "rc" => 0, "results" => results };
        // A dry run has fetched the lists already.
        if args.flag("update_cache") && transactions.is_empty() {
            let refresh = program(words(args, seen, &["-y", "clean"], &["expire-cache"])?);
            let fetch = program(words(args, seen, &["-y", "makecache"], &[""; 0])?);
            let lists = seen.managed("package lists".into(), program(["true"]));
            changes.push(lists.change(Step { commands: vec![refresh, fetch], ..Step::default() }));
        }
        Ok(Plan { result, changes })
    }
}

fn names(args: &Args) -> Result<Vec<String>> {
    let names = args.texts("name").join(",");
    let names = names.split(',').map(str::trim).filter(|name| !name.is_empty());
    names.map(|name| plain_name(args, "name", name).map(str::to_owned)).collect()
}

/// Each verb that may have something to do, with its packages.
pub(super) fn requests(args: &Args, seen: &Reading) -> Result<Vec<(&'static str, Vec<String>)>> {
    let names = names(args)?;
    let (installed, others): (Vec<_>, Vec<_>) = names.iter().cloned().partition(|it| seen.about(KIND, it).is_some());
    let unsure = others.iter().filter(|name| name.starts_with('@') || name.contains(['*', '?'])).cloned().collect_vec();
    let requests = match args.text("state").unwrap_or(if args.flag("autoremove") { "absent" } else { "present" }) {
        _ if names.is_empty() && args.flag("autoremove") => return Ok(vec![("autoremove", names)]),
        "latest" if names == ["*"] => return Ok(vec![("upgrade", Vec::new())]),
        "latest" if args.flag("update_only") => vec![("upgrade", [installed, unsure].concat())],
        "latest" => vec![("install", others), ("upgrade", [installed, unsure].concat())],
        "absent" | "removed" => vec![("remove", [installed, unsure].concat())],
        _ => vec![("install", others)],
    };
    Ok(requests.into_iter().filter(|(_, names)| !names.is_empty()).collect())
}

/// `start` is the answer to dnf's question, and then the verb.
pub(super) fn words(
    args: &Args,
    seen: &Reading,
    start: &[&str; 2],
    packages: &[impl AsRef<str>],
) -> Result<Vec<String>> {
    let programs: &[_] = match args.required_text("use_backend") {
        "dnf5" => &["dnf5"],
        "dnf" | "dnf4" | "yum4" => &["dnf-3", "dnf"],
        _ => &["dnf", "dnf5", "yum"],
    };
    let program = programs.iter().find(|name| seen.has(&format!("has/{name}")));
    let program = program.ok_or_else(|| Error::new(format!("the host lacks the program `{}`", programs[0])))?;
    let own = if ["clean", "makecache"].contains(&start[1]) { Vec::new() } else { flags_of(start[1], args) };
    let start = [*program, start[0], start[1]].map(str::to_owned);
    Ok([start.into(), general_flags(args), own, packages.iter().map(|it| it.as_ref().to_owned()).collect()].concat())
}

async fn rehearse(
    verb: &str,
    named: &[String],
    args: &Args,
    seen: &Reading,
    context: &Context,
    host: &Reader,
) -> Result<Vec<Move>> {
    let mut words = words(args, seen, &["--assumeno", verb], named)?;
    words.extend(args.flag("update_cache").then(|| "--setopt=*.metadata_expire=0".into()));
    let output = host.probe(&Script::new(r#""$@""#).args(words)).await?;
    let (code, said) = (output.code, String::from_utf8_lossy(&output.stderr).trim().to_owned());
    let moves = moves(&String::from_utf8_lossy(&output.stdout), seen);
    let is_idle =
        verb != "install" && ["No packages marked for", "is not installed"].iter().any(|it| said.contains(it));
    let guess = |name: &String| match verb {
        "remove" => Move::new(name, seen.about(KIND, name).unwrap_or_default(), ""),
        _ => Move::new(name, "", SOME_VERSION),
    };
    if !moves.is_empty() {
        Ok(moves)
    } else if code == 0 || is_idle || said.contains("Operation aborted") {
        // dnf does not know what check mode has installed or removed.
        Ok(named.iter().filter(|name| verb != "upgrade" && seen.is_assumed(KIND, name)).map(guess).collect())
    } else if seen.is_behind && !named.is_empty() {
        warn_of_missing(context, &format!("what dnf lacks: {said}"));
        Ok(named.iter().map(guess).collect())
    } else {
        Err(Error::new(said).at(args.location("name")).field("rc", code).field("results", Vec::<String>::new()))
    }
}

/// The table names only the version that comes.
const EARLIER: &str = "(an earlier version)";
const LATER: &str = "(a later version)";

/// Reads the table of a transaction: headings, and under each a package's name, architecture, version and more.
pub(super) fn moves(printed: &str, seen: &Reading) -> Vec<Move> {
    let (mut moves, mut heading, mut row) = (Vec::new(), "", Vec::new());
    for line in printed.lines().take_while(|line| !line.starts_with("Transaction Summary")) {
        if !line.starts_with(' ') {
            // The rows under "Installing Groups:" and its like are not packages.
            let mut words = line.trim_end().strip_suffix(':').unwrap_or_default().split(' ');
            let first = words.next().unwrap_or_default();
            heading = if words.any(|it| it.eq_ignore_ascii_case("groups") || it == "profiles") { "" } else { first };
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
        moves.extend(match heading {
            "Installing" => Some(Move::new(name, "", version)),
            "Upgrading" | "Updating" => Some(Move::new(name, seen.about(KIND, name).unwrap_or(EARLIER), version)),
            "Downgrading" => Some(Move::new(name, LATER, version)),
            "Removing" => Some(Move::new(name, version, "")),
            _ => None,
        });
        row.clear();
    }
    moves
}
