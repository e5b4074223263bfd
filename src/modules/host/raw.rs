//! `raw` and `script`: a line that a shell on the host reads.

use serde::{Deserialize, Serialize};

use super::echo::Echo;
use super::guard::Guard;
use super::program::{self, LAUNCH};
use super::target::{Host, Operation, Reader};
use crate::contract::{
    Args, Change, Context, Effect, FreeForm, Module, Param, ParamKind, Plan, SettleInput, Spec, Transport,
};
use crate::map;
use crate::shell::files::FileContent;
use crate::shell::{Script, ScriptInput, ScriptOutput, Shell};
use crate::text::words::split_command;
use crate::value::{Error, Map, Result};

const RAW: Spec = Spec {
    names: &["ansible.builtin.raw"],
    summary: "Runs a line in the login shell of a host.",
    params: &[&[
        Param::new("free_form", ParamKind::Text, "What to run. It is written straight after the module's name.")
            .aliases(&["_raw_params"]),
        Param::new("executable", ParamKind::Text, "The shell to use."),
    ]],
    returns: &[
        ("rc", "Its exit code."),
        ("stdout", "Its output. Over SSH it is as on a terminal: both streams, with `\\r\\n` after each line."),
        ("stdout_lines", "The lines of `stdout`."),
        ("stderr", "Its standard error, on a local connection."),
        ("stderr_lines", "The lines of `stderr`."),
    ],
    free_form: FreeForm::Words("free_form"),
    ..Spec::BASE
};

const SCRIPT: Spec = Spec {
    names: &["ansible.builtin.script"],
    summary: "Sends one of the project's scripts to a host and runs it there.",
    params: &[&[
        Param::new(
            "cmd",
            ParamKind::Text,
            "The script, looked for in `files/`, and its arguments, which a shell reads.",
        ),
        Param::new("chdir", ParamKind::Text, "The folder to run it in."),
        Param::new("creates", ParamKind::Text, "A path. If it exists, the task is skipped."),
        Param::new("removes", ParamKind::Text, "A path. Unless it exists, the task is skipped."),
        Param::new("executable", ParamKind::Text, "The program that reads the script."),
        Param::new("decrypt", ParamKind::Bool, "Decrypt a script that is a vault.").default("true"),
    ]],
    free_form: FreeForm::Words("cmd"),
    ..RAW
};

/// Stores its input as the script, where it can be run: a temporary folder may be mounted `noexec`.
const STORE: &str = r#"script_path=$PATH PATH=$PATH:/usr/bin:/bin script_home=
trap 'rm -rf -- "$script_home"' EXIT
trap 'exit 143' TERM HUP
for script_place in "${TMPDIR:-/tmp}" /var/tmp "$HOME"; do
  script_home=$(mktemp -d "$script_place/runbook.XXXXXXXX" 2>/dev/null) || continue
  script_file=$script_home/$script_name
  touch "$script_file" && chmod 700 "$script_file" && [ -x "$script_file" ] && break
  rm -rf -- "$script_home"
  script_home=
done
[ "$script_home" ] || { echo "there is no temporary folder in which a script can be run" >&2; exit 13; }
cat >"$script_file" && [ "$(wc -c <"$script_file")" -eq "$script_size" ] ||
  { echo "the script did not arrive whole" >&2; exit 5; }
PATH=$script_path /bin/sh -c "$script_launch" sh "$@" "$script_file""#;

pub type Raw = Run<false>;
pub type SendScript = Run<true>;

pub struct Run<const IS_SCRIPT: bool>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// None for the login shell, with no `/bin/sh` in between.
    shell: Option<String>,
    /// It finds the path of `script` in `$0`.
    text: String,
    folder: String,
    /// A file's name and content.
    script: Option<(String, FileContent)>,
    /// Ansible runs these two modules on a terminal, and playbooks count on what that does to the output.
    as_on_terminal: bool,
}

impl Line {
    pub async fn run(&self, shell: &Shell, echo: &Echo) -> Result<Map> {
        let output = match &self.shell {
            None => echo.run_bare(shell, &self.text, self.as_on_terminal).await?,
            Some(program) => self.run_in(program, shell, echo).await?,
        };
        let mut result =
            program::streams(&String::from_utf8_lossy(&output.stdout), &String::from_utf8_lossy(&output.stderr));
        result.overlay(&map! { "changed" => true, "rc" => output.code });
        if output.code != 0 {
            result.overlay(&map! { "failed" => true, "msg" => "non-zero return code" });
        }
        Ok(result)
    }

    async fn run_in(&self, program: &str, shell: &Shell, echo: &Echo) -> Result<ScriptOutput> {
        let merging = ["/bin/sh", "-c", r#"exec "$@" 2>&1"#, "sh"].into_iter().filter(|_| self.as_on_terminal);
        let words = [self.folder.as_str()].into_iter().chain(merging).chain([program, "-c", &self.text]);
        let (script, input) = match &self.script {
            None => (Script::new(LAUNCH), &[][..]),
            Some((name, content)) => {
                let store = Script::new(STORE).with_var("script_name", name).with_var("script_launch", LAUNCH);
                (store.with_var("script_size", content.size.to_string()), content.bytes().unwrap_or_default())
            }
        };
        let output = echo.launch(shell, &script.args(words).supervised(), ScriptInput::Bytes(input)).await?;
        let stdout = String::from_utf8_lossy(output.stdout.strip_prefix(b"+").unwrap_or(&output.stdout));
        let stdout = if self.as_on_terminal { stdout.replace('\n', "\r\n") } else { stdout.into_owned() };
        Ok(ScriptOutput { stdout: stdout.into(), ..output })
    }
}

impl<const IS_SCRIPT: bool> Module for Run<IS_SCRIPT> {
    const SPEC: &'static Spec = if IS_SCRIPT { &SCRIPT } else { &RAW };
    type Target = Host;
    /// The change, or why it is skipped.
    type Observation = Result<Change<Operation>, String>;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Self::Observation> {
        let written = args.required_text(if IS_SCRIPT { "cmd" } else { "free_form" }).trim();
        if written.is_empty() {
            return Err(Error::new("no command given"));
        }
        let connection = context.connection()?;
        let is_remote = connection.transport == Transport::Ssh;
        let executable = args.text("executable").filter(|it| !it.is_empty());
        let mut line = Line { shell: Some("/bin/sh".into()), text: written.into(), ..Line::default() };
        let uses_terminal = context.host_scope.variable("ansible_ssh_use_tty")?.and_then(|it| it.to_boolean());
        line.as_on_terminal = is_remote && uses_terminal != Some(false);
        let mut effect = Effect::Unknown;
        if IS_SCRIPT {
            match Guard::observe(args, "", context, host).await? {
                Guard::Exists(path) => return Ok(Err(format!("{path} exists, matching creates option"))),
                Guard::Missing(path) => return Ok(Err(format!("{path} does not exist, matching removes option"))),
                Guard::Open => effect = Effect::Opaque,
                Guard::None | Guard::NoFolder(_) => {}
            }
            let (name, arguments) = first_word(written).map_err(|error| error.at(args.location("cmd")))?;
            line.script = Some(read(&name, args, context).map_err(|error| error.at(args.location("cmd")))?);
            line.text = format!("{} \"$0\"{arguments}", executable.unwrap_or_default());
            line.folder = host.expand(args.required_text("chdir")).await?;
        } else if let Some(executable) = executable {
            line.shell = Some(executable.into());
        } else if is_remote && connection.escalation.is_none() {
            line.shell = None;
        }
        Ok(Ok(Change { subject: host.subject(written), effect, operation: Operation::Line(line), undo: None }))
    }

    fn plan(_: &Args, seen: &Self::Observation) -> Result<Plan<Operation>> {
        Ok(match seen {
            Ok(change) => Plan { result: Map::new(), changes: vec![change.clone()] },
            Err(reason) => Plan { result: map! { "skipped" => true, "msg" => reason }, changes: Vec::new() },
        })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        program::conclude(applied, result)
    }
}

/// The first word without its quotes, and the rest as it was written.
fn first_word(line: &str) -> Result<(String, &str)> {
    let mut ends = line.match_indices(char::is_whitespace).map(|(at, _)| at).chain([line.len()]);
    let found = ends.find_map(|end| Some((split_command(&line[..end])?.pop()?, &line[end..])));
    found.ok_or_else(|| Error::new("a quote in the script's name is never closed"))
}

fn read(name: &str, args: &Args, context: &Context) -> Result<(String, FileContent)> {
    let path = context.scope.find_file("files", name)?;
    let bytes = if args.flag("decrypt") {
        context.controller().read(&path)?.0
    } else {
        std::fs::read(&path).map_err(|cause| Error::new(format!("cannot read `{}`: {cause}", path.display())))?
    };
    Ok((path.file_name().unwrap_or_default().to_string_lossy().into(), bytes.into()))
}
