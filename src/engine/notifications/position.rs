//! Records where a play or a task is written, and finds it again.

use std::path::Path;
use std::sync::Arc;

use crate::contract::SourcePosition;
use crate::controller::Controller;
use crate::playbook::{Play, Task};
use crate::value::{Location, Value};

/// A role outside the project is under another home directory on another runner. This many components of a path name
/// the role, its section and the file.
const ROLE_FILE_COMPONENTS: usize = 3;

pub(super) fn of_play(play: &Play, controller: &Controller) -> SourcePosition {
    let name = Value::from(play.fields.get("name").or(play.fields.get("hosts")));
    new(play.fields.location(), name.to_string(), play.gather_facts_task.index, controller)
}

pub(super) fn of_task(task: &Task, controller: &Controller) -> SourcePosition {
    new(task.location(), task.name_in_listing(), task.index, controller)
}

pub(super) fn new(location: Option<&Location>, name: String, index: usize, controller: &Controller) -> SourcePosition {
    let file = controller.absolute(location.map_or(Path::new(""), Location::path));
    let file = file.strip_prefix(&controller.working_directory).unwrap_or(&file).to_owned();
    SourcePosition { file, line: location.map_or(0, |location| location.line), name, index }
}

/// The candidate that is nearest to `wanted`. It must be in the same file, and have the same name or the same line.
pub(super) fn find<'a, T>(
    wanted: &SourcePosition,
    candidates: impl Iterator<Item = &'a Arc<T>>,
    position_of: impl Fn(&T) -> SourcePosition,
) -> Option<&'a Arc<T>> {
    let ending = |file: &Path| file.iter().rev().take(ROLE_FILE_COMPONENTS).map(ToOwned::to_owned).collect::<Vec<_>>();
    let distance = |found: SourcePosition| {
        let may_have_moved = found.file.is_absolute() || wanted.file.is_absolute();
        let is_same_file = found.file == wanted.file || (may_have_moved && ending(&found.file) == ending(&wanted.file));
        let (is_renamed, lines) = (found.name != wanted.name, found.line.abs_diff(wanted.line));
        (is_same_file && (!is_renamed || lines == 0))
            .then(|| (found.file != wanted.file, is_renamed, lines, found.index.abs_diff(wanted.index)))
    };
    let ranked = candidates.filter_map(|candidate| Some((distance(position_of(candidate))?, candidate)));
    ranked.min_by_key(|(distance, _)| *distance).map(|(_, candidate)| candidate)
}
