//! Running git on a host.

use serde::{Deserialize, Serialize};

use crate::contract::Args;
use crate::modules::host::target::Reader;
use crate::shell::{Script, Shell};
use crate::value::{Error, Result, Value};

/// Defines `here`, which runs git in the clone. The names are unusual, to leave the user's environment as it is.
const PRELUDE: &str = r#"export LC_ALL=C GIT_TERMINAL_PROMPT=0 GIT_OPTIONAL_LOCKS=0
unset GIT_DIR GIT_WORK_TREE CDPATH
[ -z "$git_umask" ] || umask "$git_umask"
export GIT_SSH_COMMAND="${GIT_SSH_COMMAND:-${GIT_SSH:-ssh}} $git_ssh"
[ "$GIT_SSH_COMMAND" != "ssh " ] || unset GIT_SSH_COMMAND
command -v "$git_program" >/dev/null || { echo "the host has no program \`$git_program\`" >&2; exit 1; }
here() (cd -- "$git_folder" && exec "$git_program" "$@")"#;

const STEP: &str = r#"if [ "$1" = clone ]; then "$git_program" "$@"; else here "$@"; fi >&2"#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Git {
    pub folder: String,
    program: String,
    umask: String,
    /// Arguments for ssh, as a shell reads them.
    ssh: String,
}

impl Git {
    pub async fn of(args: &Args, host: &Reader) -> Result<Self> {
        let umask = match args.get("umask").filter(|it| !it.is_null()) {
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
            folder: host.expand(args.required_text("dest")).await?,
            program: host.expand(args.text("executable").unwrap_or("git")).await?,
            umask: umask.map(|bits| format!("{bits:04o}")).unwrap_or_default(),
            ssh: ssh.join(" "),
        })
    }

    pub fn script(&self) -> Script {
        let script = Script::new(PRELUDE).with_var("git_folder", &self.folder).with_var("git_program", &self.program);
        script.with_var("git_umask", &self.umask).with_var("git_ssh", &self.ssh).supervised()
    }
}

/// Calls of git, each as its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commands {
    pub git: Git,
    pub steps: Vec<Vec<String>>,
}

impl Commands {
    /// Runs them in one round trip, up to the first that fails. Returns the commit that is then checked out.
    pub async fn run(&self, shell: &Shell) -> Result<String> {
        let step = |words| Script::new(STEP).args(words).then(Script::new("[ $? = 0 ] || exit"));
        let script = self.steps.iter().map(step).fold(self.git.script(), Script::then);
        let printed = shell.run(&script.then(Script::new("here rev-parse HEAD"))).await?.into_stdout();
        let printed = printed.map_err(|error| error.context(format!("git failed in `{}`", self.git.folder)))?;
        Ok(String::from_utf8_lossy(&printed).trim().into())
    }
}
