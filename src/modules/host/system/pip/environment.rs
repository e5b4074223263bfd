//! Finds the pip that a task means, and asks it what is installed and what it would do.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::request::{Request, normalize, split_words};
use crate::contract::{Args, Context};
use crate::modules::host::interpreter;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::shell_program;
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::HostReader;
use crate::shell::{Script, ScriptOutput};
use crate::value::{Error, Result};

/// As in Ansible, pip runs in the temporary directory unless the task names another.
const FIND_SCRIPT: &str = r#"CDPATH= cd -- "${directory:-${TMPDIR:-/tmp}}" 2>/dev/null && part directory && pwd
python=$(command -v -- "${python:-$found}"); part python; echo "$python"
if [ "$virtualenv" ]; then
  case $virtualenv in /*) ;; *) virtualenv=$PWD/$virtualenv ;; esac
  part virtualenv; echo "$virtualenv"
  if [ -e "$virtualenv/bin/activate" ]; then
    part activate; part pip
    for name in pip3 pip; do [ -x "$virtualenv/bin/$name" ] && echo "$virtualenv/bin/$name" && break; done
  else
    part creator; command -v -- "$creator"
    part entries; ls -A "$virtualenv" 2>/dev/null
    part missing; path=$virtualenv; while [ ! -e "$path" ]; do echo "$path"; path=$(dirname "$path"); done
  fi
elif [ -z "$executable" ] && (cd / && "$python" -c 'import pip') 2>/dev/null; then
  part module; part pip; echo "$python"
else
  part pip; command -v -- "${executable:-pip3}"
fi"#;

/// Starts every program, and takes its first four arguments. `python -m` would import from the working directory, to
/// which other users may be able to write.
const PRELUDE: &str = r#"directory=$1 mask=$2 pip=$3 is_module=$4; shift 4
[ -z "$mask" ] || umask "$mask"
cd -- "$directory" 2>/dev/null || cd /
pip() {
  [ -z "$is_module" ] || set -- -c 'import runpy, sys
sys.path = [path for path in sys.path if path]
runpy.run_module("pip", run_name="__main__", alter_sys=True)' "$@"
  if [ -x "$pip" ]; then "$pip" "$@"; else "${pip%3}" "$@"; fi
}
ask() { (export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_INPUT=1; pip "$@"); }"#;

/// Prints pip's output, a NUL and its report. A checkout that a requirements file asks for goes to a scratch directory.
const DRY_RUN_SCRIPT: &str = r#"work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
export PIP_SRC="$work/src"
ask "$@" --dry-run --report "$work/report" && printf '\0' && cat "$work/report""#;

/// What pip says before version 22.2.
pub(super) const NO_DRY_RUN: &str = "no such option: --dry-run";

/// With nowhere to get a package from, an installation succeeds only if there is nothing to do.
const IS_SATISFIED_SCRIPT: &str = r#"export PIP_CONFIG_FILE=/dev/null; ask --isolated install --no-index "$@""#;

/// A Python installation or a virtualenv, with the way to run its pip.
pub(super) struct PythonEnvironment {
    pub found: SystemSnapshot,
    /// The arguments for [`PRELUDE`].
    start: [String; 4],
    /// The task's environment, which a rollback does not have.
    variables: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Installed {
    pub name: String,
    pub version: String,
    #[serde(default)]
    pub location: String,
    #[serde(default)]
    pub installer: String,
    pub editable_project_location: Option<String>,
}

/// The versions that an installation would bring, by name, and what pip says about it.
pub(super) struct DryRun {
    pub versions: BTreeMap<String, String>,
    pub stdout: String,
}

#[derive(Deserialize)]
struct Report {
    install: Vec<ReportItem>,
}

#[derive(Deserialize)]
struct ReportItem {
    metadata: Installed,
}

impl PythonEnvironment {
    pub(super) async fn find(args: &Args, context: &Context, host: &HostReader) -> Result<Self> {
        let mask = args.required_text("umask").trim_start_matches("0o");
        if !mask.is_empty() && !u32::from_str_radix(mask, 8).is_ok_and(|mask| mask <= 0o777) {
            return Err(Error::new("umask must be an octal integer").at(args.location("umask")));
        }
        let chosen = interpreter::chosen(context)?.map(|python| python.to_string()).unwrap_or_default();
        let creator = creator_words(args, host).await?.into_iter().next().unwrap_or_default();
        // The interpreter may be a command line, such as `/usr/bin/env python3`.
        let python = chosen.split_whitespace().rfind(|word| !word.starts_with('-')).unwrap_or_default();
        let mut script = Script::new(FIND_SCRIPT).with_var("python", python).with_var("creator", creator);
        for (variable, option) in [("directory", "chdir"), ("virtualenv", "virtualenv"), ("executable", "executable")] {
            script = script.with_var(variable, host.expand(args.required_text(option)).await?);
        }
        let search = Script::new(r#"for name; do found=$(command -v -- "$name") && break; done"#);
        let script = search.args(interpreter::candidates(context)?).then(script);
        let found = SystemSnapshot::take(host, context, script).await?;
        let pip = match found.text("virtualenv") {
            virtualenv if found.has("creator") => format!("{virtualenv}/bin/pip3"),
            _ => found.text("pip").into(),
        };
        let is_module = if found.has("module") { "yes" } else { "" };
        let variables = context.environment.iter().map(|(name, value)| format!("{name}={value}"));
        let breaks = args.flag("break_system_packages").then(|| "PIP_BREAK_SYSTEM_PACKAGES=1".into());
        let start = [found.text("directory").into(), mask.into(), pip, is_module.into()];
        Ok(Self { found, start, variables: variables.chain(breaks).collect() })
    }

    pub(super) fn pip(&self) -> &str {
        &self.start[2]
    }

    pub(super) fn virtualenv(&self) -> Option<&str> {
        Some(self.found.text("virtualenv")).filter(|path| !path.is_empty())
    }

    pub(super) fn lacks_virtualenv(&self) -> bool {
        self.found.has("creator")
    }

    pub(super) fn name(&self) -> String {
        match self.virtualenv() {
            Some(path) => format!("packages of the virtualenv {path}"),
            None => format!("packages of {}", Some(self.pip()).filter(|pip| !pip.is_empty()).unwrap_or("pip")),
        }
    }

    /// The command line as the task's result shows it.
    pub(super) fn command_line<'a>(&'a self, request: &'a Request) -> Vec<&'a str> {
        let module: &[&str] = if self.found.has("module") { &["-m", "pip"] } else { &[] };
        [self.pip()].into_iter().chain(module.iter().copied()).chain(request.words.iter().map(String::as_str)).collect()
    }

    /// A program whose code can call `pip`, and `ask` for what only reads.
    pub(super) fn program(
        &self,
        code: &[&'static str],
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> HostProgram {
        let values = self.start.iter().cloned().chain(values.into_iter().map(Into::into));
        let mut program = shell_program(&[&[PRELUDE], code].concat(), values);
        program.words.splice(..0, ["env".into()].into_iter().chain(self.variables.iter().cloned()));
        program
    }

    async fn run(&self, code: &'static str, values: &[String], host: &HostReader) -> Result<ScriptOutput> {
        host.probe(&Script::new(r#"exec "$@""#).args(self.program(&[code], values).words).supervised()).await
    }

    /// The installed packages by their normalized names.
    pub(super) async fn installed(&self, host: &HostReader) -> Result<BTreeMap<String, Installed>> {
        let stdout = self.run("ask list -v --format=json", &[], host).await?.into_stdout()?;
        let stdout = String::from_utf8_lossy(&stdout);
        let list = stdout.lines().find_map(|line| serde_json::from_str::<Vec<Installed>>(line).ok());
        let list = list.ok_or_else(|| Error::new(format!("`{} list` printed no list: {stdout}", self.pip())))?;
        Ok(list.into_iter().map(|package| (normalize(&package.name), package)).collect())
    }

    /// The requirements of the packages that came from a URL or a file, by their normalized names.
    pub(super) async fn origins(&self, host: &HostReader) -> Result<BTreeMap<String, String>> {
        // It also asks git about each editable package, and a failure there is no reason to fail the task.
        let output = self.run("ask freeze --all", &[], host).await?;
        let origin = |line: &str| Some((normalize(line.split_once(" @ ")?.0), line.to_owned()));
        Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(origin).collect())
    }

    /// The inner error is pip's. Before version 22.2 it has no dry run, and only `are_plain_names` can then be checked.
    pub(super) async fn dry_run(
        &self,
        request: &Request,
        are_plain_names: bool,
        host: &HostReader,
    ) -> Result<Result<DryRun>> {
        let output = self.run(DRY_RUN_SCRIPT, &request.words, host).await?;
        if are_plain_names && String::from_utf8_lossy(&output.stderr).contains(NO_DRY_RUN) {
            let stdout = self.run(IS_SATISFIED_SCRIPT, &request.packages, host).await?.into_stdout();
            let stdout = stdout.map_err(|_| Error::new(NO_DRY_RUN));
            return Ok(
                stdout.map(|it| DryRun { versions: BTreeMap::new(), stdout: String::from_utf8_lossy(&it).into() })
            );
        }
        Ok(output.into_stdout().and_then(|stdout| {
            let stdout = String::from_utf8_lossy(&stdout);
            let (stdout, report) = stdout.rsplit_once('\0').unwrap_or_default();
            let report: Report = serde_json::from_str(report)
                .map_err(|cause| Error::new(format!("pip's report is not valid: {cause}")))?;
            let versions =
                report.install.into_iter().map(|item| (normalize(&item.metadata.name), item.metadata.version));
            Ok(DryRun { versions: versions.collect(), stdout: stdout.into() })
        }))
    }
}

pub(super) async fn creator_words(args: &Args, host: &HostReader) -> Result<Vec<String>> {
    let command = args.non_empty_text("virtualenv_command").unwrap_or("virtualenv");
    split_words(args, "virtualenv_command", &host.expand(command).await?)
}
