//! The host's dnf with a task's options: its command lines, its dry run and its errors.

use itertools::Itertools;

use super::dnf_table::{Rpm, RpmChange, parse_changes};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::HostReader;
use crate::shell::Script;
use crate::value::{Error, Result};

/// Runs the command line in `"$@"`, and lists the installed packages if it has shown a transaction.
const DRY_RUN_SCRIPT: &str = r#"part stdout
{ errors=$("$@" 2>&1 >&3 </dev/null); code=$?; } 3>&1
part stderr; printf %s "$errors"
part code; echo $code
part installed
[ $code = 0 ] || rpm --root "$root" -qa --qf '%{NAME} %{ARCH} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\n'"#;

/// How dnf 4 and dnf 5 say that a flag names no repository.
const UNKNOWN_REPOSITORY: [&str; 2] = ["Unknown repo", "No matching repositories"];

const NOT_ALL_INSTALLED: &str = "Failed to install some of the specified packages";

pub(super) struct DnfProgram<'a> {
    /// The program, and the flags that every verb takes.
    pub words: Vec<String>,
    pub root: &'a str,
}

/// What dnf says when its question is answered with no.
pub(super) struct DryRun {
    pub changes: Vec<RpmChange>,
    /// The installed packages that already are what an argument asks for.
    pub satisfying: Vec<Rpm>,
    pub stdout: String,
    pub stderr: String,
    pub has_failed: bool,
}

impl DnfProgram<'_> {
    /// `rest` is the verb with its flags and packages.
    pub(super) fn command_line(&self, rest: &[impl AsRef<str>]) -> Vec<String> {
        self.answering("-y", rest)
    }

    fn answering(&self, answer: &str, rest: &[impl AsRef<str>]) -> Vec<String> {
        let rest = [answer].into_iter().chain(rest.iter().map(AsRef::as_ref));
        self.words.iter().cloned().chain(rest.map(str::to_owned)).collect()
    }

    /// Finds out what the verb would change. Ansible passes over a repository that does not exist, while dnf stops, so
    /// the flags that name one are dropped from this and all later command lines.
    pub(super) async fn dry_run(&mut self, rest: &[String], host: &HostReader) -> Result<DryRun> {
        let mut has_fetched_keys = false;
        loop {
            let found = self.run(self.answering("--assumeno", rest), host).await?;
            if self.drop_unknown_repositories(&found.stderr) {
                continue;
            }
            if has_fetched_keys || !found.stderr.contains("repomd.xml GPG signature verification error") {
                return Ok(found);
            }
            // The answer no has also declined the key of a new repository's metadata. That key only goes into dnf's cache.
            has_fetched_keys = true;
            self.run(self.command_line(&["makecache"]), host).await?;
        }
    }

    fn drop_unknown_repositories(&mut self, stderr: &str) -> bool {
        let complaints = stderr.lines().filter(|line| UNKNOWN_REPOSITORY.iter().any(|phrase| line.contains(phrase)));
        let named = complaints.flat_map(|line| line.split(['\'', '"']).skip(1).step_by(2)).collect_vec();
        let count = self.words.len();
        self.words.retain(|word| {
            !matches!(word.split_once('='), Some(("--enablerepo" | "--disablerepo", name)) if named.contains(&name))
        });
        self.words.len() < count
    }

    async fn run(&self, words: Vec<String>, host: &HostReader) -> Result<DryRun> {
        let script = Script::new(DRY_RUN_SCRIPT).with_var("root", self.root).args(words);
        let output = SystemSnapshot::read(host.shell(), script).await?;
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| output.text(name).to_owned());
        let mut installed = output.text("installed").lines().filter_map(Rpm::parse).collect_vec();
        let changes = parse_changes(&stdout, &installed);
        let notes = stdout.lines().chain(stderr.lines()).filter(|line| line.ends_with("is already installed."));
        let noted = notes.flat_map(|line| line.split([' ', '"'])).collect_vec();
        installed.retain(|rpm| noted.contains(&rpm.full_name().as_str()));
        let has_failed = output.text("code") != "0" && changes.is_empty() && !stderr.contains("Operation aborted");
        Ok(DryRun { changes, satisfying: installed, stdout, stderr, has_failed })
    }
}

impl DryRun {
    /// The arguments for which dnf has found no package.
    pub(super) fn unmatched(&self) -> impl Iterator<Item = &str> {
        let lines = self.stdout.lines().chain(self.stderr.lines());
        lines.filter_map(|line| line.strip_prefix("No match for argument: ")).unique()
    }

    /// The failure, with the words and the fields of Ansible's that playbooks test for.
    pub(super) fn error(&self) -> Error {
        let failures = self.unmatched().map(|name| format!("No package {name} available.")).collect_vec();
        let group = self
            .stderr
            .lines()
            .find_map(|line| line.strip_prefix("Module or Group '")?.strip_suffix("' is not available."));
        if let Some(group) = group {
            return Error::new(format!("No group {group} available."));
        }
        let message = match self.stderr.split_once("Problem") {
            _ if !failures.is_empty() => NOT_ALL_INSTALLED.into(),
            Some((_, problem)) => format!("Depsolve Error occurred: \n Problem{problem}"),
            None => self.stderr.clone(),
        };
        Error::new(message).field("rc", 1).field("failures", failures)
    }
}

/// Gives the failure of a real transaction Ansible's words, and the reasons that dnf prints on its standard output.
pub(super) fn explain_failure(mut error: Error) -> Error {
    let stdout = error.fields.get("stdout").map(ToString::to_string).unwrap_or_default();
    let reasons = ["is not signed", "is not installed", "error: ", "scriptlet failed"];
    let lines = stdout.lines().filter(|line| reasons.iter().any(|reason| line.contains(reason)));
    let message = lines.chain([error.message.as_str()]).join("\n");
    error.message = message;
    if ["GPG check FAILED", "Signature verification failed"].iter().any(|phrase| error.message.contains(phrase)) {
        error.context("Failed to validate GPG signature")
    } else if error.message.contains("scriptlet") {
        let failures = error.message.lines().filter(|line| line.contains("script")).map(str::to_owned).collect_vec();
        error.context(NOT_ALL_INSTALLED).field("failures", failures)
    } else {
        error
    }
}
