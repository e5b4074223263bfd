//! The field `diff` of a file module's result, which a playbook can register in diff mode.

use crate::contract::Change;
use crate::map;
use crate::modules::host::target::HostOperation;
use crate::shell::files::{FileAction, FileEdit, FileKind};
use crate::value::{Map, Value};

/// Each of Ansible's modules has its own form of the field.
#[derive(Clone, Copy)]
pub(super) enum DiffForm {
    /// The module has no such field.
    Absent,
    /// A mapping with the text before and after.
    Content,
    /// A list that holds that mapping, or a mapping of attributes if only those change.
    ContentOrAttributes,
    /// A list of both.
    ContentAndAttributes,
    Attributes,
}

/// The field for a task that makes these changes to `path`.
pub(super) fn field(form: DiffForm, path: &str, changes: &[Change<HostOperation>]) -> Option<Value> {
    let edit = match changes.last().map(|change| &change.operation) {
        Some(HostOperation::File(edit)) => Some(edit),
        _ => None,
    };
    let texts = edit.and_then(|edit| edit.texts.as_ref());
    let sides = |[before, after]: [Value; 2], header: &str| {
        Value::from(map! { "before" => before, "after" => after, "before_header" => header, "after_header" => header })
    };
    let content = |header: &str| sides(texts.cloned().unwrap_or_else(|| ["".into(), "".into()]), header);
    let attributes = edit.map(changed_attributes).unwrap_or_default();
    match form {
        DiffForm::Absent => None,
        DiffForm::Content => texts.map(|_| content(path)),
        DiffForm::ContentOrAttributes if texts.is_some() => Some(vec![content(path)].into()),
        DiffForm::ContentAndAttributes => {
            let attributes = sides(attributes.map(Value::from), &format!("{path} (file attributes)"));
            Some(vec![content(&format!("{path} (content)")), attributes].into())
        }
        DiffForm::ContentOrAttributes | DiffForm::Attributes => {
            let [mut before, mut after] = attributes;
            before.insert("path", path);
            after.insert("path", path);
            Some(map! { "before" => before, "after" => after }.into())
        }
    }
}

/// The state and the mode before and after the edit's last step, each only if it changes.
fn changed_attributes(edit: &FileEdit) -> [Map; 2] {
    let Some(step) = edit.steps.last() else { return Default::default() };
    let old = edit.before.iter().find(|prior| prior.path == step.path).and_then(|prior| prior.kind_and_mode());
    let (old_state, old_mode) = (old.map_or("absent", |(kind, _)| kind.state()), old.map(|(_, mode)| mode));
    let (state, mode) = match &step.action {
        FileAction::Write { attributes, .. } => (FileKind::File.state(), attributes.mode),
        FileAction::MakeDirectory(attributes) => (FileKind::Directory.state(), attributes.mode),
        FileAction::Link { .. } => ("link", None),
        FileAction::HardLink(_) => ("hard", None),
        FileAction::SetAttributes(attributes) => (old_state, attributes.mode),
        FileAction::Unpack { .. } => (old_state, None),
        FileAction::Remove | FileAction::RemoveDirectory | FileAction::RemoveTree => ("absent", None),
    };
    let side = |own_state: &str, own_mode: Option<u32>| {
        let state = (state != old_state).then(|| ("state", own_state.to_owned()));
        let mode = own_mode.filter(|_| mode.is_some() && mode != old_mode).map(|mode| ("mode", format!("0{mode:03o}")));
        state.into_iter().chain(mode).collect()
    };
    [side(old_state, old_mode), side(state, mode)]
}
