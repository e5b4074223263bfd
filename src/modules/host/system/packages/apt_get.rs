//! Builds the command lines of apt-get, and runs and parses its dry run.

use itertools::Itertools;

use super::transaction::VersionChange;
use crate::contract::Args;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{enabled_flags, program, shell_program};
use crate::modules::host::target::HostReader;
use crate::shell::Script;
use crate::value::{Error, Result};

/// Runs a command with a temporary `policy-rc.d`. The arguments are the exit code of that policy, then the command.
const WITH_POLICY_SCRIPT: &str = r#"policy=/usr/sbin/policy-rc.d kept=/usr/sbin/policy-rc.d.runbook
[ ! -e $policy ] || [ -e $kept ] || mv $policy $kept || exit
trap 'rm -f $policy; [ ! -e $kept ] || mv $kept $policy' EXIT
trap 'exit 143' HUP INT TERM
printf '#!/bin/sh\nexit %d\n' "$1" >$policy && chmod 755 $policy && shift && "$@""#;

/// The start of every command line. Without `Pattern-Only`, apt-get would take a mistyped name with a dot in it for a
/// regular expression.
const BASE_COMMAND: &str = "env DEBIAN_FRONTEND=noninteractive DEBIAN_PRIORITY=critical apt-get -q -y \
    -o APT::Cmd::Pattern-Only=true";

/// The command line of apt-get with the task's options. `verb` may include flags, separated by spaces.
pub(super) fn command_line(args: &Args, verb: &str, packages: &[impl AsRef<str>]) -> Vec<String> {
    let mut words: Vec<String> = BASE_COMMAND.split(' ').map(str::to_owned).collect();
    let for_dpkg = args.required_text("dpkg_options").split(',').map(str::trim).filter(|option| !option.is_empty());
    let settings = for_dpkg.map(|option| format!("Dpkg::Options::=--{option}"));
    let settings = settings.chain(args.int("lock_timeout").map(|seconds| format!("DPkg::Lock::Timeout={seconds}")));
    let recommends =
        args.get("install_recommends").map(|value| format!("APT::Install-Recommends={}", value.is_truthy()));
    words.extend(settings.chain(recommends).flat_map(|setting| ["-o".into(), setting]));
    words.extend(args.non_empty_text("default_release").into_iter().flat_map(|release| ["-t".into(), release.into()]));
    words.extend(enabled_flags(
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

/// The program for a command line. It applies the task's `policy_rc_d`, if there is one.
pub(super) fn command(args: &Args, words: Vec<String>) -> HostProgram {
    with_policy(args.int("policy_rc_d"), words)
}

pub(super) fn with_policy(policy_rc_d: Option<i64>, words: Vec<String>) -> HostProgram {
    match policy_rc_d {
        Some(code) => shell_program(&[WITH_POLICY_SCRIPT], [code.to_string()].into_iter().chain(words)),
        None => program(words),
    }
}

/// Runs the command line with `--simulate`. The inner error is apt-get's, and the outer one is the connection's.
pub(super) async fn simulate(host: &HostReader, words: &[String]) -> Result<Result<Vec<VersionChange>>> {
    let (start, rest) = words.split_at(words.iter().position(|word| word == "-q").unwrap_or_default());
    let dry_run = start.iter().map(String::as_str).chain(["--simulate"]).chain(rest.iter().map(String::as_str));
    let output = host.probe(&Script::new(r#""$@""#).args(dry_run)).await?;
    let code = output.code;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    Ok(output
        .into_stdout()
        .map(|_| parse_changes(&stdout))
        .map_err(|error| explain_error(error, &stdout).field("rc", code)))
}

fn explain_error(error: Error, stdout: &str) -> Error {
    let unknown = error.message.lines().find_map(|line| line.strip_prefix("E: Unable to locate package "));
    match (unknown, stdout.split_once("unmet dependencies:")) {
        (Some(name), _) => Error::new(format!("No package matching '{name}' is available")),
        (None, Some((_, unmet))) => Error::new(format!("{error}{}", unmet.trim_end())),
        (None, None) if error.message.contains("' was not found") => {
            error.context("no available installation candidate")
        }
        (None, None) if error.message.contains("has no installation candidate") => {
            let name = error.message.split('\'').nth(1).unwrap_or_default();
            Error::new(format!("No package matching '{name}' is available: {error}"))
        }
        (None, None) => error,
    }
}

/// Parses the dry run's lines, such as `Inst name [old] (new origin [architecture])` and `Remv name [old]`.
pub(super) fn parse_changes(stdout: &str) -> Vec<VersionChange> {
    let parse_line = |line: &str| {
        let mut words = line.split(' ').peekable();
        let (verb, name) = (words.next()?, words.next()?);
        let old = words.next_if(|word| word.starts_with('[')).map(|word| word.trim_matches(['[', ']']));
        match verb {
            "Inst" => Some(VersionChange::new(name, old.unwrap_or_default(), words.next()?.strip_prefix('(')?)),
            "Remv" | "Purg" => Some(VersionChange::new(
                name,
                old.filter(|version| !version.is_empty()).unwrap_or(CONFIG_FILES_ONLY),
                "",
            )),
            "Conf" => Some(VersionChange::new(name, NOT_CONFIGURED, words.next()?.strip_prefix('(')?)),
            _ => None,
        }
    };
    stdout.lines().filter_map(parse_line).unique_by(|change| change.name.clone()).collect()
}

/// The placeholder for the version of a package that was removed, but not purged.
pub(super) const CONFIG_FILES_ONLY: &str = "(configuration files)";

/// The placeholder for the old version of a package that an earlier transaction left unpacked.
pub(super) const NOT_CONFIGURED: &str = "(not configured)";
