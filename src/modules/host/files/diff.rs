//! Renders files and their attributes as the text of a diff.

use itertools::Itertools;

use super::source::FileSource;
use crate::contract::Diff;
use crate::shell::files::{DesiredTime, FileAttributes, FileKind, FileNode};
use crate::value::json::{self, JsonStyle};
use crate::value::{Map, Value};

/// The size of the largest content that a diff shows.
pub(super) const MAX_DIFF_SIZE: u64 = 128 << 10;

pub(super) fn of_content(old: Option<&FileNode>, new: &FileSource) -> Diff {
    let (before, after) = if new.is_confidential {
        let hidden = |which| format!("({which} content, not shown because the source is a vault)\n");
        (old.map(|_| hidden("old")), hidden("new"))
    } else {
        let content = &new.content;
        (old.map(node_text), content_text(content.bytes(), content.size, Some(&content.sha1)))
    };
    match (before, after) {
        (None, after) if after.is_empty() => of_state(None, Some(&FileKind::File)),
        (before, after) => Diff { before: before.unwrap_or_default(), after, ..Diff::default() },
    }
}

fn node_text(node: &FileNode) -> String {
    match node.kind {
        FileKind::File => content_text(node.bytes.as_deref(), node.size, node.sha1.as_deref()),
        _ => state_text(Some(&node.kind)),
    }
}

/// One line that identifies a node: its size and SHA-1, its link target, or its kind.
pub(super) fn summary(node: &FileNode) -> String {
    match &node.kind {
        FileKind::File => format!("({} bytes, SHA-1 {})\n", node.size, node.sha1.as_deref().unwrap_or("unknown")),
        FileKind::Link(target) => format!("(a link to {})\n", target.display()),
        kind => format!("({kind})\n"),
    }
}

/// The content itself if it is short text, and otherwise a line that describes it.
fn content_text(bytes: Option<&[u8]>, size: u64, sha1: Option<&str>) -> String {
    let text = bytes.filter(|bytes| !bytes.contains(&0)).and_then(|bytes| str::from_utf8(bytes).ok());
    let description = match (text, bytes) {
        _ if size > MAX_DIFF_SIZE => "large",
        (Some(text), _) => return text.to_owned(),
        (None, Some(_)) => "binary",
        (None, None) => "unread",
    };
    format!("({description} file of {size} bytes{})\n", sha1.map(|sha1| format!(", SHA-1 {sha1}")).unwrap_or_default())
}

pub(super) fn of_state(before: Option<&FileKind>, after: Option<&FileKind>) -> Diff {
    Diff { before: state_text(before), after: state_text(after), ..Diff::default() }
}

fn state_text(kind: Option<&FileKind>) -> String {
    let mut fields = Map::from_iter([("state", kind.map_or("absent", FileKind::state))]);
    if let Some(FileKind::Link(target)) = kind {
        fields.insert("src", target.as_path());
    }
    json_block(fields)
}

/// Puts the attributes that change at the top of the diff `rest`.
pub(super) fn with_attributes(old: &FileNode, changes: &FileAttributes, rest: Diff) -> Diff {
    if changes.is_empty() {
        return rest;
    }
    Diff {
        before: attributes_text(&changes.inverse(old)) + &rest.before,
        after: attributes_text(changes) + &rest.after,
        ..rest
    }
}

/// Puts the attributes of something new at the top of the diff `rest`. They take one line, in parentheses, so that they
/// do not look like a part of the new content.
pub(super) fn with_new_attributes(attributes: &FileAttributes, rest: Diff) -> Diff {
    if attributes.is_empty() {
        return rest;
    }
    let listed = attribute_fields(attributes).map(|(name, value)| format!("{name} {value}")).join(", ");
    Diff { after: format!("(created with {listed})\n{}", rest.after), ..rest }
}

fn attributes_text(attributes: &FileAttributes) -> String {
    json_block(attribute_fields(attributes).collect())
}

fn attribute_fields(attributes: &FileAttributes) -> impl Iterator<Item = (&'static str, String)> {
    let time = |time: &DesiredTime| match time {
        DesiredTime::Now => "now".to_owned(),
        DesiredTime::Local(moment) | DesiredTime::Exact { local: moment, .. } => moment.clone(),
    };
    let fields = [
        ("owner", attributes.owner.as_ref().map(|owner| owner.name.clone())),
        ("group", attributes.group.as_ref().map(|group| group.name.clone())),
        ("mode", attributes.mode.map(|mode| format!("0{mode:03o}"))),
        ("atime", attributes.accessed.as_ref().map(time)),
        ("mtime", attributes.modified.as_ref().map(time)),
    ];
    let label = attributes.label.fields().map(|(name, part)| (name, part.to_owned()));
    fields.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(label)
}

fn json_block(fields: Map) -> String {
    json::dump(&Value::from(fields), &JsonStyle { indent: Some(4), ..JsonStyle::default() }) + "\n"
}
