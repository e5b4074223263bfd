//! Applies a [`FileEdit`] with the shell functions of `write.sh` and `replace.sh`.

use std::path::Path;

use itertools::Itertools;
use rand::distr::{Alphanumeric, SampleString};

use super::node::STAT_FORMAT;
use super::{
    ContentSource, DesiredTime, FileAction, FileAttributes, FileContent, FileEdit, FileKind, FileNode, FileStep,
    ObservedPath, SecurityLabel,
};

use crate::shell::{Script, ScriptInput, ScriptOutput, Shell};
use crate::value::{Error, Map, Result};

/// The most paths that one command is given, to stay far below the limit on the length of a command line.
const MAX_PATHS_PER_COMMAND: usize = 100;
/// The largest content that is embedded in the script. A shell reads its script one byte at a time, but up to this size
/// that is still quicker than starting programs to read an input.
const MAX_INLINE_SIZE: usize = 2048;

impl FileEdit {
    /// Makes the changes, with one round trip for each file that is written. Returns fields for the task's result:
    /// `backup_file`, and the attributes of the path in `describe`. The error is [`Error::outdated`] if the path is
    /// no longer as `observed` says.
    pub(crate) async fn apply(&self, shell: &Shell) -> Result<Map> {
        let mut fields = Map::new();
        let mut round_trips = self
            .steps
            .split_inclusive(|step| matches!(step.action, FileAction::Write { .. } | FileAction::Unpack { .. }))
            .peekable();
        while let Some(steps @ [.., last]) = round_trips.next() {
            let mut script = Script::new(include_str!("write.sh"));
            let share_command = |one: &FileStep, next: &FileStep| {
                matches!(one.action, FileAction::SetAttributes(_) | FileAction::Remove | FileAction::RemoveDirectory)
                    && one.action == next.action
            };
            for steps in steps.chunk_by(share_command).flat_map(|steps| steps.chunks(MAX_PATHS_PER_COMMAND)) {
                script = script.then(script_for(steps, self.observed.as_ref(), shell).await?);
            }
            if let Some(path) = self.describe.as_ref().filter(|_| round_trips.peek().is_none()) {
                let describe = Script::new(r#"describe "$1""#);
                script = script.then(describe.with_var("format", STAT_FORMAT).paths([path.as_path()]));
            }
            let input = match &last.action {
                FileAction::Write { content, .. } if inline_text(content).is_none() => content.data.input(),
                FileAction::Unpack { archive, .. } => archive.input(),
                _ => ScriptInput::Bytes(&[]),
            };
            fields.overlay(&parse_result_fields(shell.run_with_input(&script, input).await?, &last.path)?);
        }
        Ok(fields)
    }
}

/// The script for one step, or for several steps with the same action that one command can do.
async fn script_for(steps: &[FileStep], observed: Option<&ObservedPath>, shell: &Shell) -> Result<Script> {
    let FileStep { path, action } = &steps[0];
    let on_paths = |code| Script::new(code).paths(steps.iter().map(|step| step.path.as_path()));
    let temporary_name = format!(".runbook-{}", Alphanumeric.sample_string(&mut rand::rng(), 12));
    let link_script =
        |code, target: &Path| Script::new(code).with_var("name", &temporary_name).paths([path.as_path(), target]);
    Ok(match action {
        FileAction::SetAttributes(attributes) => with_attributes(attributes, on_paths(r#"give "$@""#)),
        FileAction::MakeDirectory(attributes) => {
            with_attributes(attributes, on_paths(r#"mkdir ${mode:+-m 700} "$1" || [ -d "$1" ] || exit; give "$1""#))
        }
        FileAction::Unpack { archive, sha1, members } => archive.install_script(path, sha1, members),
        FileAction::Remove if observed.is_some() => replacing(observed).then(on_paths("path=$1; if_unchanged remove")),
        FileAction::Remove => on_paths(r#"rm -f "$@" || exit"#),
        FileAction::RemoveDirectory => on_paths(r#"rmdir "$@" || exit"#),
        FileAction::RemoveTree => on_paths(r#"rm -rf "$1" || exit"#),
        FileAction::Link { target, attributes } => with_attributes(
            attributes,
            link_script(
                r#"path=$1 draft=${1%/*}/$name; ln -s -- "$2" "$draft" && give "$draft" && put || exit"#,
                target,
            ),
        ),
        FileAction::HardLink(original) => {
            link_script(r#"path=$1 draft=${1%/*}/$name; ln "$2" "$draft" && put || exit"#, original)
        }
        FileAction::Write { content, attributes, previous_ownership, write_options } => {
            let receive = match &content.data {
                ContentSource::Host(source) => {
                    Script::new(r#"path=$1; receive <"$2" || exit; inherit"#).paths([path.as_path(), source])
                }
                _ => on_paths("path=$1; receive; inherit"),
            };
            // The temporary file keeps the extension only for a validator, since some validators depend on it.
            // Otherwise it has none, so that a pattern such as `*.conf` cannot mistake it for the real file.
            let extension = path
                .extension()
                .and_then(|extension| extension.to_str())
                .filter(|extension| !write_options.validate.is_empty() && extension.len() < 16);
            let mut script = replacing(observed)
                .then(with_attributes(attributes, receive))
                .with_var("name", [temporary_name.as_str()].into_iter().chain(extension).join("."))
                .with_var("sha1", &content.sha1)
                .with_var("rb_text", inline_text(content).unwrap_or_default())
                .with_var(
                    "kept",
                    previous_ownership
                        .iter()
                        .flat_map(|(owner, group)| [owner.chown_arg(), group.chown_arg()])
                        .join(":"),
                )
                .with_var("in_place", if write_options.may_write_in_place { "yes" } else { "" });
            if !write_options.validate.is_empty() {
                let mut words = Vec::new();
                for word in &write_options.validate {
                    words.push(shell.expand(word).await?);
                }
                script = script.then(Script::new(r#"validate "$@""#).args(words).supervised());
            }
            script.then(Script::new(if write_options.backup { "back_up; install" } else { "install" }))
        }
    })
}

/// The functions of `replace.sh`, with the variables that say what must still be at the path.
fn replacing(observed: Option<&ObservedPath>) -> Script {
    let node = observed.and_then(|observed| observed.0.as_deref());
    let kind = observed.map_or("", |_| match node.map(|node| &node.kind) {
        None => "nothing",
        Some(FileKind::Link(_)) => "link",
        Some(_) => "file",
    });
    let content = node.and_then(FileNode::content);
    let ownership = |node: &FileNode| format!("{}:{}", node.owner.chown_arg(), node.group.chown_arg());
    Script::new(include_str!("replace.sh"))
        .with_var("was", kind)
        .with_var("was_mode", node.map(|node| format!("{:o}", node.mode)).unwrap_or_default())
        .with_var("was_owner", node.map(ownership).unwrap_or_default())
        .with_var("was_size", content.as_ref().map(|content| content.size.to_string()).unwrap_or_default())
        .with_var("was_sha1", content.map(|content| content.sha1).unwrap_or_default())
}

/// The content, if it is short and plain enough to be embedded in the script.
fn inline_text(content: &FileContent) -> Option<&str> {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() || b" \t\n".contains(byte);
    str::from_utf8(content.bytes().filter(|bytes| bytes.len() <= MAX_INLINE_SIZE && bytes.iter().all(is_plain))?).ok()
}

/// Sets the variables that `give` of `write.sh` reads.
fn with_attributes(attributes: &FileAttributes, script: Script) -> Script {
    let time = |time: &Option<DesiredTime>| match time {
        None => String::new(),
        Some(DesiredTime::Now) => "now".into(),
        Some(DesiredTime::Local(local)) => local.clone(),
        Some(DesiredTime::Exact { seconds, .. }) => format!("@{seconds}"),
    };
    let owner = attributes.owner.as_ref().map(|owner| owner.chown_arg()).unwrap_or_default();
    let group = attributes.group.as_ref().map(|group| format!(":{}", group.chown_arg())).unwrap_or_default();
    let label = SecurityLabel::OPTIONS.into_iter().zip(attributes.label.parts());
    label
        .fold(script, |script, (name, part)| script.with_var(name, part))
        .with_var("owner", owner + &group)
        // With fewer than five digits, GNU's `chmod` leaves a directory's setuid and setgid bits unchanged.
        .with_var("mode", attributes.mode.map(|mode| format!("{mode:05o}")).unwrap_or_default())
        .with_var("accessed", time(&attributes.accessed))
        .with_var("modified", time(&attributes.modified))
}

fn parse_result_fields(output: ScriptOutput, path: &Path) -> Result<Map> {
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let value = |wanted| stdout.split('\0').tuples().find(|(tag, _)| *tag == wanted).map(|(_, value)| value);
    if value("outdated").is_some() {
        return Err(Error::outdated(&path.display().to_string()));
    }
    if let Some(code) = value("refused") {
        let mut error = Error::new("failed to validate").field("exit_status", code.parse::<i32>().ok());
        for (name, text) in
            [("stdout", value("said").unwrap_or_default()), ("stderr", &String::from_utf8_lossy(&output.stderr))]
        {
            error = error.field(name, text).field(&format!("{name}_lines"), text.lines().collect_vec());
        }
        return Err(error.hint(format!("`{}` is left as it was", path.display())));
    }
    output.into_stdout().map_err(|error| error.context(format!("cannot change `{}`", path.display())))?;
    let mut fields = value("stat").and_then(FileNode::parse).map(|node| node.result_fields()).unwrap_or_default();
    if let Some(backup) = value("backup") {
        fields.insert("backup_file", backup);
    }
    Ok(fields)
}
