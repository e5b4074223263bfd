//! Runs git commands on a host.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::contract::Args;
use crate::http::url::split_credentials;
use crate::modules::host::target::HostReader;
use crate::shell::{Script, Shell};
use crate::value::{Error, Result, Value};

/// Sets up git's environment and defines the function `here`, which runs git in the clone. The variables have a `git_`
/// prefix, so that they do not overwrite variables of the user's environment.
const PRELUDE: &str = r#"export LC_ALL=C GIT_TERMINAL_PROMPT=0 GIT_OPTIONAL_LOCKS=0
unset GIT_DIR GIT_WORK_TREE CDPATH
[ -z "$git_umask" ] || umask "$git_umask"
export GIT_SSH_COMMAND="${GIT_SSH_COMMAND:-${GIT_SSH:-ssh}} $git_ssh"
[ "$GIT_SSH_COMMAND" != "ssh " ] || unset GIT_SSH_COMMAND
command -v "$git_program" >/dev/null || { echo "the host has no program \`$git_program\`" >&2; exit 1; }
here() (cd -- "$git_folder" && exec "$git_program" "$@")"#;

/// Runs one git command, in the clone unless the command is `clone`.
const STEP_SCRIPT: &str = r#"if [ "$1" = clone ]; then "$git_program" "$@"; else here "$@"; fi >&2"#;

/// How to run git for one clone on a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GitRunner {
    #[serde(rename = "folder")]
    pub directory: String,
    program: String,
    umask: String,
    /// Extra arguments for ssh, quoted for a shell.
    ssh: String,
}

impl GitRunner {
    pub(crate) async fn from_args(args: &Args, host: &HostReader) -> Result<Self> {
        let umask = match args.get("umask").filter(|umask| !umask.is_null()) {
            None => Some(None),
            Some(Value::Text(digits)) => i64::from_str_radix(digits, 8).ok().map(Some),
            Some(number) => number.as_int().map(Some),
        };
        let umask = umask.filter(|umask| umask.is_none_or(|bits| (0..=0o777).contains(&bits)));
        let umask = umask.ok_or_else(|| Error::new("`umask` must be an octal number").at(args.location("umask")))?;
        let key = host.expand(args.required_text("key_file")).await?;
        let key = shlex::try_quote(&key).map_err(|_| Error::new("`key_file` cannot hold a NUL character"))?;
        let ssh = [
            ("ssh_opts", args.required_text("ssh_opts").into()),
            ("accept_hostkey", "-o StrictHostKeyChecking=no".into()),
            ("accept_newhostkey", "-o StrictHostKeyChecking=accept-new".into()),
            ("key_file", format!("-i {key} -o IdentitiesOnly=yes")),
        ];
        let ssh: Vec<_> = ssh.into_iter().filter(|(option, _)| args.flag(option)).map(|(_, words)| words).collect();
        Ok(Self {
            directory: host.expand(args.required_text("dest")).await?,
            program: host.expand(args.text("executable").unwrap_or("git")).await?,
            umask: umask.map(|bits| format!("{bits:04o}")).unwrap_or_default(),
            ssh: ssh.join(" "),
        })
    }

    pub(crate) fn script(&self) -> Script {
        let script =
            Script::new(PRELUDE).with_var("git_folder", &self.directory).with_var("git_program", &self.program);
        script.with_var("git_umask", &self.umask).with_var("git_ssh", &self.ssh).supervised()
    }
}

/// A sequence of git commands. Each step holds the arguments of one command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GitCommands {
    pub git: GitRunner,
    pub steps: Vec<Vec<String>>,
    /// The clone as it is beforehand, for a saved plan. It is null if there is no clone.
    #[serde(skip)]
    pub before: Json,
}

impl GitCommands {
    /// What a saved plan binds about the commands. A URL's credentials are left out, since each CI job has its own.
    pub(crate) fn description(&self) -> Json {
        let without_credentials =
            |step: &Vec<String>| step.iter().map(|word| split_credentials(word).0).collect::<Json>();
        json!({"git": self.git, "steps": self.steps.iter().map(without_credentials).collect::<Json>()})
    }

    /// Runs the commands in one round trip, up to the first that fails. Returns the commit that is then checked out.
    pub(crate) async fn run(&self, shell: &Shell) -> Result<String> {
        let step = |words| Script::new(STEP_SCRIPT).args(words).then(Script::new("[ $? = 0 ] || exit"));
        let script = self.steps.iter().map(step).fold(self.git.script(), Script::then);
        let stdout = shell.run(&script.then(Script::new("here rev-parse HEAD"))).await?.into_stdout();
        let stdout = stdout.map_err(|error| error.context(format!("git failed in `{}`", self.git.directory)))?;
        Ok(String::from_utf8_lossy(&stdout).trim().into())
    }
}
