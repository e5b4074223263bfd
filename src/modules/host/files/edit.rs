//! What the modules that edit a file's text share.

use std::sync::Arc;

use super::draft::{Draft, Times};
use super::options::{self, Wanted};
use super::{LARGEST_EDITED, survey};
use crate::contract::{Args, Context};
use crate::modules::host::target::Reader;
use crate::shell::files::{FileKind, PathState, StatRequest, StatResults};
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::Result;

pub(super) async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<StatResults> {
    survey(args, context, host, &[StatRequest::new(options::path(args, "path")?).with_content(LARGEST_EDITED)]).await
}

/// All that the file holds, or `None` if there is none.
pub(super) fn bytes(spot: &PathState) -> Result<Option<&[u8]>> {
    let Some(node) = &spot.node else { return Ok(None) };
    if node.kind == FileKind::Directory {
        return Err(spot.error("is a folder, not a file").field("rc", 256));
    }
    match &spot.file()?.bytes {
        Some(bytes) => Ok(Some(bytes)),
        None if node.size > LARGEST_EDITED => {
            Err(spot.error(&format!("is larger than the limit of {} MiB", LARGEST_EDITED >> 20)))
        }
        None => Err(spot.error("cannot be read")),
    }
}

pub(super) fn missing(spot: &PathState) -> crate::value::Error {
    spot.error("does not exist").field("rc", 257)
}

/// Gives the file the `edited` content, if any, and the task's attributes. Returns `message`, with a word on those.
pub(super) fn save(
    draft: &mut Draft,
    args: &Args,
    spot: &PathState,
    edited: Option<Vec<u8>>,
    message: &str,
) -> Result<String> {
    const ATTRIBUTES_CHANGED: &str = "ownership, perms or SE linux context changed";
    let wanted = Wanted::of(args)?;
    match edited {
        Some(bytes) => {
            draft.folders_above(spot, &Wanted::default())?;
            draft.file(spot, &bytes.into(), &wanted, &options::care(args)?)?;
        }
        None => draft.attributes([spot], &wanted, &Times::default())?,
    }
    Ok(match (draft.has_changes() && draft.changes_attributes(spot, &wanted)?, message) {
        (false, _) => message.into(),
        (true, "") => ATTRIBUTES_CHANGED.into(),
        (true, _) => format!("{message} and {ATTRIBUTES_CHANGED}"),
    })
}

pub(super) fn pattern(args: &Args, option: &str, flags: RegexFlags) -> Result<Option<Arc<PythonRegex>>> {
    args.text(option)
        .map(|source| PythonRegex::new(source, flags).map_err(|error| error.at(args.location(option))))
        .transpose()
}

/// The numbers of the lines in which the pattern is found.
pub(super) fn matching(pattern: &PythonRegex, lines: &[impl AsRef<str>]) -> Result<Vec<usize>> {
    let number = |(at, line): (usize, &str)| pattern.is_found_in(line).map(|found| found.then_some(at)).transpose();
    lines.iter().map(AsRef::as_ref).enumerate().filter_map(number).collect()
}

/// Ends the last line, if there is one.
pub(super) fn end_line(text: &mut String) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
}
