//! One of the user's programs, and the result that Ansible gives for it.

use jiff::ZonedDateTime;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::echo::Echo;
use crate::contract::Applied;
use crate::map;
use crate::shell::{Script, ScriptInput, ScriptOutput, Shell};
use crate::value::{Error, Map, Result, Value};

/// Takes a folder and the program's words. It prints `+` before it starts the program, or else exits: with 1 for the
/// folder, and with the `errno` for the program.
pub const LAUNCH: &str = r#"[ -z "$1" ] || CDPATH= cd -P -- "$1" || exit 1
shift
rb_code=2 rb_folders=$PATH:
case $1 in */*) rb_folders=.: ;; esac
while [ "$rb_folders" ]; do
  rb_file=${rb_folders%%:*} rb_folders=${rb_folders#*:}
  case $1 in /*) rb_file=$1 ;; *) rb_file=${rb_file:-.}/$1 ;; esac
  [ -f "$rb_file" ] && [ -x "$rb_file" ] && rb_code= && break
  [ -e "$rb_file" ] && rb_code=13
done
[ -z "$rb_code" ] || exit "$rb_code"
printf +
exec "$@""#;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub words: Vec<String>,
    /// Empty for the folder that the shell starts in.
    pub folder: String,
    pub input: String,
    /// Whether line breaks at the end of its output are kept.
    pub keeps_ends: bool,
}

impl Program {
    pub async fn run(&self, shell: &Shell, echo: &Echo) -> Result<Map> {
        let start = ZonedDateTime::now().datetime();
        let script = Script::new(LAUNCH).args(self.launch_arguments()).supervised();
        let output = echo.launch(shell, &script, ScriptInput::Bytes(self.input.as_bytes())).await?;
        Ok(result(&output, self.keeps_ends, [start, ZonedDateTime::now().datetime()]))
    }

    pub fn launch_arguments(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.folder).chain(&self.words).map(String::as_str)
    }
}

/// The result fields for what [`LAUNCH`] printed.
pub fn result(output: &ScriptOutput, keeps_ends: bool, [start, end]: [DateTime; 2]) -> Map {
    let text = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        if keeps_ends { &text } else { text.trim_end_matches(['\r', '\n']) }.to_owned()
    };
    let Some(stdout) = output.stdout.strip_prefix(b"+") else {
        let cause = match (output.code, text(&output.stderr)) {
            (1, said) => return no_folder(&said),
            (_, said) if !said.is_empty() => said,
            (13, _) => "permission denied".into(),
            _ => "no such program".into(),
        };
        let message = format!("Error executing command: {cause}");
        let mut result = map! { "changed" => false, "failed" => true, "rc" => output.code, "msg" => message };
        result.overlay(&streams("", ""));
        return result;
    };
    let clock = |time: DateTime| time.strftime("%F %T.%6f").to_string();
    let took = end.duration_since(start).abs();
    let (minutes, seconds) = (took.as_mins() % 60, took.as_secs() % 60);
    let mut result = map! {
        "changed" => true,
        "failed" => output.code != 0,
        "rc" => output.code,
        "msg" => if output.code == 0 { "" } else { "non-zero return code" },
        "start" => clock(start),
        "end" => clock(end),
        "delta" => format!("{}:{minutes:02}:{seconds:02}.{:06}", took.as_hours(), took.subsec_micros()),
    };
    result.overlay(&streams(&text(stdout), &text(&output.stderr)));
    result
}

/// The result of a command that was not started.
pub fn not_run(message: &str, stdout: &str) -> Map {
    let mut result = map! { "changed" => false, "rc" => 0, "msg" => message };
    result.extend(["start", "end", "delta"].map(|name| (name.into(), Value::Null)));
    result.overlay(&streams(stdout, ""));
    result
}

/// `said` is what `cd` printed, after the shell's own name and line number.
pub fn no_folder(said: &str) -> Map {
    let cause = said.split_once("cd: ").map_or(said, |(_, cause)| cause);
    let mut result = not_run(&format!("Unable to change directory before execution: {cause}"), "");
    result.overlay(&map! { "failed" => true, "rc" => Value::Null });
    result
}

/// Completes a result with what the host answered, and fails if it reports a failure.
pub fn conclude(applied: &[Applied], result: &mut Map) -> Result<()> {
    applied.iter().filter_map(|done| done.stored.as_map()).for_each(|fields| result.overlay(fields));
    verdict(result)
}

/// The failure that a result reports, if it does.
pub fn verdict(result: &Map) -> Result<()> {
    match result.get("msg") {
        Some(message) if result.is_true("failed") => Err(Error::new(message.to_string())),
        _ => Ok(()),
    }
}

pub fn streams(stdout: &str, stderr: &str) -> Map {
    map! { "stdout" => stdout, "stderr" => stderr, "stdout_lines" => lines(stdout), "stderr_lines" => lines(stderr) }
}

/// As Python's `splitlines`.
fn lines(text: &str) -> Value {
    const BREAKS: [char; 10] = ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
    text.replace("\r\n", "\n").split_terminator(BREAKS).collect()
}
