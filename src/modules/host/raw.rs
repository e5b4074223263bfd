//! The `raw` and `script` modules. Both hand a command line to a shell on the host.

use serde::{Deserialize, Serialize};

use super::guard::CommandGuard;
use super::live_output::LiveOutput;
use super::program::{self, LAUNCH_SCRIPT};
use super::target::{HostOperation, HostReader, HostTarget};
use crate::contract::{
    Args, Change, Context, Effect, FreeForm, Module, Param, ParamKind, Plan, SettleInput, Spec, Transport,
};
use crate::map;
use crate::shell::files::FileContent;
use crate::shell::{Script, ScriptInput, ScriptOutput, Shell};
use crate::text::words::split_command;
use crate::value::{Error, Map, Result};

const RAW_SPEC: Spec = Spec {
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

const SCRIPT_SPEC: Spec = Spec {
    names: &["ansible.builtin.script"],
    summary: "Sends one of the project's scripts to a host and runs it there.",
    params: &[&[
        Param::new(
            "cmd",
            ParamKind::Text,
            "The script, looked for in `files/`, and its arguments, which a shell reads.",
        ),
        Param::new("chdir", ParamKind::Text, "The directory to run it in."),
        Param::new("creates", ParamKind::Text, "A path. If it exists, the task is skipped."),
        Param::new("removes", ParamKind::Text, "A path. Unless it exists, the task is skipped."),
        Param::new("executable", ParamKind::Text, "The program that reads the script."),
        Param::new("decrypt", ParamKind::Bool, "Decrypt a script that is a vault.").default("true"),
    ]],
    free_form: FreeForm::Words("cmd"),
    ..RAW_SPEC
};

/// Stores its standard input as the user's script, and runs the script. It tries several temporary directories, because
/// one may be mounted `noexec`.
const UPLOAD_AND_RUN_SCRIPT: &str = r#"script_path=$PATH PATH=$PATH:/usr/bin:/bin script_home=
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

pub(super) type Raw = RawOrScript<false>;
pub(super) type ScriptModule = RawOrScript<true>;

/// Implements `script` if `IS_SCRIPT` is true, and otherwise `raw`.
pub(super) struct RawOrScript<const IS_SCRIPT: bool>;

/// A command line for a shell on the host, with the script that it runs, if any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShellLine {
    /// The shell that reads `text`. `None` means the login shell, with no `/bin/sh` in between.
    shell: Option<String>,
    /// The command line. It finds the path of the uploaded `script` in `$0`.
    text: String,
    #[serde(rename = "folder")]
    directory: String,
    /// The file name and the content of the script to upload.
    script: Option<(String, FileContent)>,
    /// Whether the output looks as on a terminal: both streams merged, and lines that end in `\r\n`. Ansible runs these
    /// two modules on a terminal, and playbooks rely on that output.
    #[serde(rename = "as_on_terminal")]
    uses_terminal_output: bool,
}

impl ShellLine {
    pub(crate) async fn run(&self, shell: &Shell, live_output: &LiveOutput) -> Result<Map> {
        let output = match &self.shell {
            None => live_output.run_bare(shell, &self.text, self.uses_terminal_output).await?,
            Some(program) => self.run_in(program, shell, live_output).await?,
        };
        let mut result =
            program::output_fields(&String::from_utf8_lossy(&output.stdout), &String::from_utf8_lossy(&output.stderr));
        result.overlay(&map! { "changed" => true, "rc" => output.code });
        if output.code != 0 {
            result.overlay(&map! { "failed" => true, "msg" => "non-zero return code" });
        }
        Ok(result)
    }

    async fn run_in(&self, program: &str, shell: &Shell, live_output: &LiveOutput) -> Result<ScriptOutput> {
        let merge_streams =
            ["/bin/sh", "-c", r#"exec "$@" 2>&1"#, "sh"].into_iter().filter(|_| self.uses_terminal_output);
        let words = [self.directory.as_str()].into_iter().chain(merge_streams).chain([program, "-c", &self.text]);
        let (script, input) = match &self.script {
            None => (Script::new(LAUNCH_SCRIPT), &[][..]),
            Some((name, content)) => {
                let store = Script::new(UPLOAD_AND_RUN_SCRIPT)
                    .with_var("script_name", name)
                    .with_var("script_launch", LAUNCH_SCRIPT);
                (store.with_var("script_size", content.size.to_string()), content.bytes().unwrap_or_default())
            }
        };
        let output = live_output.launch(shell, &script.args(words).supervised(), ScriptInput::Bytes(input)).await?;
        let stdout = String::from_utf8_lossy(output.stdout.strip_prefix(b"+").unwrap_or(&output.stdout));
        let stdout = if self.uses_terminal_output { stdout.replace('\n', "\r\n") } else { stdout.into_owned() };
        Ok(ScriptOutput { stdout: stdout.into(), ..output })
    }
}

impl<const IS_SCRIPT: bool> Module for RawOrScript<IS_SCRIPT> {
    const SPEC: &'static Spec = if IS_SCRIPT { &SCRIPT_SPEC } else { &RAW_SPEC };
    type Target = HostTarget;
    /// The change to make, or the reason why the task is skipped.
    type Observation = Result<Change<HostOperation>, String>;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Self::Observation> {
        let command_line = args.required_text(if IS_SCRIPT { "cmd" } else { "free_form" }).trim();
        if command_line.is_empty() {
            return Err(Error::new("no command given"));
        }
        let connection = context.connection()?;
        let is_remote = connection.transport == Transport::Ssh;
        let executable = args.text("executable").filter(|path| !path.is_empty());
        let mut line = ShellLine { shell: Some("/bin/sh".into()), text: command_line.into(), ..ShellLine::default() };
        let uses_terminal = context.host_scope.variable("ansible_ssh_use_tty")?.and_then(|value| value.to_boolean());
        line.uses_terminal_output = is_remote && uses_terminal != Some(false);
        let mut effect = Effect::Unknown;
        if IS_SCRIPT {
            match CommandGuard::observe(args, "", context, host).await? {
                CommandGuard::CreatesExists(path) => return Ok(Err(format!("{path} exists, matching creates option"))),
                CommandGuard::RemovesMissing(path) => {
                    return Ok(Err(format!("{path} does not exist, matching removes option")));
                }
                CommandGuard::Passed => effect = Effect::Opaque,
                CommandGuard::Unguarded | CommandGuard::ChdirFailed(_) => {}
            }
            let (name, arguments) = split_first_word(command_line).map_err(|error| error.at(args.location("cmd")))?;
            line.script = Some(read_script(&name, args, context).map_err(|error| error.at(args.location("cmd")))?);
            line.text = format!("{} \"$0\"{arguments}", executable.unwrap_or_default());
            line.directory = host.expand(args.required_text("chdir")).await?;
        } else if let Some(executable) = executable {
            line.shell = Some(executable.into());
        } else if is_remote && connection.escalation.is_none() {
            line.shell = None;
        }
        Ok(Ok(Change {
            subject: host.subject(command_line),
            effect,
            operation: HostOperation::ShellLine(line),
            undo: None,
        }))
    }

    fn plan(_: &Args, observed: &Self::Observation) -> Result<Plan<HostOperation>> {
        Ok(match observed {
            Ok(change) => Plan { result: Map::new(), changes: vec![change.clone()] },
            Err(reason) => Plan { result: map! { "skipped" => true, "msg" => reason }, changes: Vec::new() },
        })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        program::complete_result(applied, result)
    }
}

/// Splits a command line into its first word, without quotes, and the rest as it was written.
fn split_first_word(line: &str) -> Result<(String, &str)> {
    let mut ends = line.match_indices(char::is_whitespace).map(|(index, _)| index).chain([line.len()]);
    let found = ends.find_map(|end| Some((split_command(&line[..end])?.pop()?, &line[end..])));
    found.ok_or_else(|| Error::new("a quote in the script's name is never closed"))
}

fn read_script(name: &str, args: &Args, context: &Context) -> Result<(String, FileContent)> {
    let path = context.scope.find_file("files", name)?;
    let bytes = if args.flag("decrypt") {
        context.controller().read(&path)?.0
    } else {
        std::fs::read(&path).map_err(|cause| Error::new(format!("cannot read `{}`: {cause}", path.display())))?
    };
    Ok((path.file_name().unwrap_or_default().to_string_lossy().into(), bytes.into()))
}
