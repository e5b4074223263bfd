//! Carrying out an [`Edit`] with the functions of `write.sh`.

use std::path::Path;

use itertools::Itertools;
use rand::distr::{Alphanumeric, SampleString};

use super::node::FORMAT;
use super::{Action, Attributes, Content, Data, Edit, Node, Step, Time};
use crate::shell::{Input, Output, Script, Shell};
use crate::value::{Error, Map, Result};

/// How many paths one command is given, to stay far below the limit on a command line's length.
const MOST_PATHS: usize = 100;
/// A shell reads its script a byte at a time. Up to here, that is quicker than starting programs to read an input.
const LONGEST_IN_SCRIPT: usize = 2048;

impl Edit {
    /// Takes one round trip for each file that is written. Returns `backup_file` and the fields of `describe`.
    pub async fn apply(&self, shell: &Shell) -> Result<Map> {
        let mut fields = Map::new();
        let mut trips = self
            .steps
            .split_inclusive(|step| matches!(step.action, Action::Write { .. } | Action::Unpack { .. }))
            .peekable();
        while let Some(steps @ [.., last]) = trips.next() {
            let mut script = Script::new(include_str!("write.sh"));
            let alike = |one: &Step, next: &Step| matches!(one.action, Action::Set(_)) && one.action == next.action;
            for steps in steps.chunk_by(alike).flat_map(|steps| steps.chunks(MOST_PATHS)) {
                script = script.then(script_for(steps, shell).await?);
            }
            if let Some(path) = self.describe.as_ref().filter(|_| trips.peek().is_none()) {
                let describe = Script::new(r#"printf 'stat\0%s\0' "$(stat -c "$format" "$1")""#);
                script = script.then(describe.with("format", FORMAT).paths([path.as_path()]));
            }
            let input = match &last.action {
                Action::Write { content, .. } if short_text(content).is_none() => content.data.input(),
                Action::Unpack { archive, .. } => archive.input(),
                _ => Input::Bytes(&[]),
            };
            fields.overlay(&read_reply(shell.feed(&script, input).await?, &last.path)?);
        }
        Ok(fields)
    }
}

/// For one step, or for several that set the same attributes.
async fn script_for(steps: &[Step], shell: &Shell) -> Result<Script> {
    let Step { path, action } = &steps[0];
    let on_paths = |code| Script::new(code).paths(steps.iter().map(|step| step.path.as_path()));
    let draft_name = format!(".runbook-{}", Alphanumeric.sample_string(&mut rand::rng(), 12));
    let linking = |code, target: &Path| Script::new(code).with("name", &draft_name).paths([path.as_path(), target]);
    Ok(match action {
        Action::Set(attributes) => with(attributes, on_paths(r#"give "$@""#)),
        Action::MakeFolder(attributes) => {
            with(attributes, on_paths(r#"mkdir ${mode:+-m 700} "$1" || [ -d "$1" ] || exit; give "$1""#))
        }
        Action::Unpack { archive, sha1, members } => archive.installing(path, sha1, members),
        Action::Remove => on_paths(r#"rm -f "$1" || exit"#),
        Action::RemoveFolder => on_paths(r#"rmdir "$1" || exit"#),
        Action::RemoveTree => on_paths(r#"rm -rf "$1" || exit"#),
        Action::Link { target, attributes } => with(
            attributes,
            linking(r#"path=$1 draft=${1%/*}/$name; ln -s -- "$2" "$draft" && give "$draft" && put || exit"#, target),
        ),
        Action::HardLink(original) => {
            linking(r#"path=$1 draft=${1%/*}/$name; ln "$2" "$draft" && put || exit"#, original)
        }
        Action::Write { content, attributes, kept, care } => {
            let receive = match &content.data {
                Data::Host(source) => Script::new(r#"path=$1; receive <"$2" || exit"#).paths([path.as_path(), source]),
                _ => on_paths("path=$1; receive"),
            };
            // Some validators go by the extension. Without one, no `*.conf` can take the draft for the real thing.
            let extension =
                path.extension().and_then(|it| it.to_str()).filter(|it| !care.validate.is_empty() && it.len() < 16);
            let mut script = with(attributes, receive)
                .with("name", [draft_name.as_str()].into_iter().chain(extension).join("."))
                .with("sha1", &content.sha1)
                .with("rb_text", short_text(content).unwrap_or_default())
                .with("kept", kept.iter().flat_map(|(owner, group)| [owner.word(), group.word()]).join(":"))
                .with("in_place", if care.may_write_in_place { "yes" } else { "" });
            if !care.validate.is_empty() {
                let mut words = Vec::new();
                for word in &care.validate {
                    words.push(shell.expand(word).await?);
                }
                script = script.then(Script::new(r#"validate "$@""#).args(words).supervised());
            }
            script.then(Script::new(if care.backup { "back_up; install" } else { "install" }))
        }
    })
}

/// The content, if it can travel in the script.
fn short_text(content: &Content) -> Option<&str> {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() || b" \t\n".contains(byte);
    str::from_utf8(content.bytes().filter(|it| it.len() <= LONGEST_IN_SCRIPT && it.iter().all(is_plain))?).ok()
}

fn with(attributes: &Attributes, script: Script) -> Script {
    let time = |time: &Option<Time>| match time {
        None => String::new(),
        Some(Time::Now) => "now".into(),
        Some(Time::Local(local)) => local.clone(),
        Some(Time::Exact { seconds, .. }) => format!("@{seconds}"),
    };
    let owner = attributes.owner.as_ref().map(|owner| owner.word()).unwrap_or_default();
    let group = attributes.group.as_ref().map(|group| format!(":{}", group.word())).unwrap_or_default();
    script
        .with("owner", owner + &group)
        // With fewer than five digits, GNU's `chmod` leaves a folder's set-id bits as they are.
        .with("mode", attributes.mode.map(|mode| format!("{mode:05o}")).unwrap_or_default())
        .with("accessed", time(&attributes.accessed))
        .with("modified", time(&attributes.modified))
}

fn read_reply(output: Output, path: &Path) -> Result<Map> {
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    let value = |wanted| printed.split('\0').tuples().find(|(tag, _)| *tag == wanted).map(|(_, value)| value);
    if let Some(code) = value("refused") {
        let mut error = Error::new("failed to validate").field("exit_status", code.parse::<i32>().ok());
        for (name, text) in
            [("stdout", value("said").unwrap_or_default()), ("stderr", &String::from_utf8_lossy(&output.stderr))]
        {
            error = error.field(name, text).field(&format!("{name}_lines"), text.lines().collect_vec());
        }
        return Err(error.hint(format!("`{}` is left as it was", path.display())));
    }
    output.success().map_err(|error| error.context(format!("cannot change `{}`", path.display())))?;
    let mut fields = value("stat").and_then(Node::parse).map(|node| node.fields()).unwrap_or_default();
    if let Some(backup) = value("backup") {
        fields.insert("backup_file", backup);
    }
    Ok(fields)
}
