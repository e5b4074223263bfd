//! The command lines of apt-get, and its dry run.

use itertools::Itertools;

use super::transaction::Move;
use crate::contract::Args;
use crate::modules::host::program::Program;
use crate::modules::host::system::manage::{flags, given, program, script};
use crate::modules::host::target::Reader;
use crate::shell::Script;
use crate::value::{Error, Result};

/// Takes the code with which policy-rc.d is to exit, and a command.
const WITH_POLICY: &str = r#"policy=/usr/sbin/policy-rc.d kept=/usr/sbin/policy-rc.d.runbook
[ ! -e $policy ] || [ -e $kept ] || mv $policy $kept || exit
trap 'rm -f $policy; [ ! -e $kept ] || mv $kept $policy' EXIT
trap 'exit 143' HUP INT TERM
printf '#!/bin/sh\nexit %d\n' "$1" >$policy && chmod 755 $policy && shift && "$@""#;

/// Without `Pattern-Only`, a mistyped name with a dot in it is taken as a regular expression.
const START: &str = "env DEBIAN_FRONTEND=noninteractive DEBIAN_PRIORITY=critical apt-get -q -y \
    -o APT::Cmd::Pattern-Only=true";

/// apt-get with the task's options. `verb` may have flags after it.
pub fn words(args: &Args, verb: &str, packages: &[impl AsRef<str>]) -> Vec<String> {
    let mut words: Vec<String> = START.split(' ').map(str::to_owned).collect();
    let for_dpkg = args.required_text("dpkg_options").split(',').map(str::trim).filter(|option| !option.is_empty());
    let settings = for_dpkg.map(|option| format!("Dpkg::Options::=--{option}"));
    let settings = settings.chain(args.int("lock_timeout").map(|seconds| format!("DPkg::Lock::Timeout={seconds}")));
    let recommends = args.get("install_recommends").map(|it| format!("APT::Install-Recommends={}", it.is_truthy()));
    words.extend(settings.chain(recommends).flat_map(|setting| ["-o".into(), setting]));
    words.extend(given(args, "default_release").into_iter().flat_map(|release| ["-t".into(), release.into()]));
    words.extend(flags(
        args,
        &[
            ("force", "--force-yes"),
            ("allow_unauthenticated", "--allow-unauthenticated"),
            ("allow_downgrade", "--allow-downgrades"),
            ("allow_change_held_packages", "--allow-change-held-packages"),
        ],
    ));
    words.extend(verb.split_whitespace().chain(["--"]).chain(packages.iter().map(AsRef::as_ref)).map(str::to_owned));
    words
}

/// The command, under the task's `policy_rc_d`.
pub fn command(args: &Args, words: Vec<String>) -> Program {
    match args.int("policy_rc_d") {
        Some(code) => script(&[WITH_POLICY], [code.to_string()].into_iter().chain(words)),
        None => program(words),
    }
}

/// What the words would do. The inner error is apt-get's own.
pub async fn simulate(host: &Reader, words: &[String]) -> Result<Result<Vec<Move>>> {
    let (start, rest) = words.split_at(words.iter().position(|word| word == "-q").unwrap_or_default());
    let dry_run = start.iter().map(String::as_str).chain(["--simulate"]).chain(rest.iter().map(String::as_str));
    let output = host.probe(&Script::new(r#""$@""#).args(dry_run)).await?;
    let (code, printed) = (output.code, String::from_utf8_lossy(&output.stdout).into_owned());
    Ok(output.into_stdout().map(|_| moves(&printed)).map_err(|error| explained(error, &printed).field("rc", code)))
}

fn explained(error: Error, printed: &str) -> Error {
    let unknown = error.message.lines().find_map(|line| line.strip_prefix("E: Unable to locate package "));
    match (unknown, printed.split_once("unmet dependencies:")) {
        (Some(name), _) => Error::new(format!("No package matching '{name}' is available")),
        (None, Some((_, unmet))) => Error::new(format!("{error}{}", unmet.trim_end())),
        (None, None) => error,
    }
}

/// Reads lines such as `Inst name [old] (new origin [architecture])` and `Remv name [old]`.
pub fn moves(printed: &str) -> Vec<Move> {
    let read = |line: &str| {
        let mut words = line.split(' ').peekable();
        let (verb, name) = (words.next()?, words.next()?);
        let old = words.next_if(|word| word.starts_with('[')).map(|word| word.trim_matches(['[', ']']));
        match verb {
            "Inst" => Some(Move::new(name, old.unwrap_or_default(), words.next()?.strip_prefix('(')?)),
            "Remv" | "Purg" => Some(Move::new(name, old.filter(|it| !it.is_empty()).unwrap_or(LEFTOVERS), "")),
            "Conf" => Some(Move::new(name, "(not configured)", words.next()?.strip_prefix('(')?)),
            _ => None,
        }
    };
    printed.lines().filter_map(read).unique_by(|moved| moved.name.clone()).collect()
}

/// Stands for the version of a package that was removed, but not purged.
pub const LEFTOVERS: &str = "(configuration files)";
