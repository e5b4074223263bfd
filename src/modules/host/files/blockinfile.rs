//! The `blockinfile` module.

use super::encoding::Encoding;
use super::options::{ATTRIBUTE_PARAMS, EDITED_PATH_PARAMS, WRITE_PARAMS};
use super::planner::FilePlanner;
use super::result_diff::DiffForm;
use super::{FileModule, edit};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Rule, Spec};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::StatResults;
use crate::text::pattern::RegexFlags;
use crate::value::{Map, Result};

pub(super) struct BlockInFile;

const PARAMS: &[Param] = &[
    Param::new("block", ParamKind::Text, "The lines between the markers. If empty, the block is removed.")
        .aliases(&["content"])
        .default(""),
    Param::new("state", ParamKind::Choice(&["absent", "present"]), "Whether the file should have it.")
        .default("present"),
    Param::new("marker", ParamKind::Text, "The line before and after the block, with `{mark}` where the two differ.")
        .default("# {mark} ANSIBLE MANAGED BLOCK"),
    Param::new("marker_begin", ParamKind::Text, "`{mark}` in the first marker.").default("BEGIN"),
    Param::new("marker_end", ParamKind::Text, "`{mark}` in the last marker.").default("END"),
    Param::new("insertafter", ParamKind::Text, "A new block goes after the last line that matches this, or at `EOF`."),
    Param::new(
        "insertbefore",
        ParamKind::Text,
        "A new block goes before the last line that matches this, or at `BOF`.",
    ),
    Param::new("prepend_newline", ParamKind::Bool, "Keep an empty line between it and what precedes.").default("false"),
    Param::new("append_newline", ParamKind::Bool, "Keep an empty line between it and what follows.").default("false"),
    Param::new("create", ParamKind::Bool, "Make the file and its directories if they are missing.").default("false"),
];

impl FileModule for BlockInFile {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.blockinfile"],
        summary: "Keeps a block of lines between two markers in a file.",
        params: &[EDITED_PATH_PARAMS, PARAMS, WRITE_PARAMS, ATTRIBUTE_PARAMS],
        rules: &[Rule::AtMostOne(&["insertafter", "insertbefore"])],
        returns: &[("msg", "What was done."), ("backup_file", "The path of the backup.")],
        ..Spec::BASE
    };
    const DIFF_FORM: DiffForm = DiffForm::ContentAndAttributes;
    type Observation = StatResults;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<StatResults> {
        edit::observe(args, context, host).await
    }

    fn plan(args: &Args, stats: &StatResults) -> Result<Plan<HostOperation>> {
        let path_state = stats.entries[0].resolved();
        let mut planner = FilePlanner::new(stats);
        let is_present = args.text("state") == Some("present");
        let old = match edit::file_content(path_state)? {
            Some(bytes) => Some(Encoding::Utf8.decode(bytes)?),
            None if !args.flag("create") => {
                return Err(edit::missing_file_error(path_state).hint("`create: true` would make it"));
            }
            None if is_present => None,
            None => {
                let message = format!("File {} not present", path_state.path.display());
                return Ok(planner.finish(Map::from_iter([("msg", message)])));
            }
        };
        let block = if is_present { args.required_text("block") } else { "" };
        let new = with_block(args, old.as_deref().unwrap_or_default(), block)?;
        let message = match &old {
            None => "File created",
            Some(old) if *old == new => "",
            Some(_) if block.is_empty() => "Block removed",
            Some(_) => "Block inserted",
        };
        let edited = (!message.is_empty()).then(|| Encoding::Utf8.encode(&new)).transpose()?;
        let message = edit::save(&mut planner, args, path_state, edited, message)?;
        Ok(planner.finish(Map::from_iter([("msg", message)])))
    }
}

/// Returns the text with the marked block inserted or replaced, or removed if `block` is empty.
fn with_block(args: &Args, text: &str, block: &str) -> Result<String> {
    let markers = ["marker_begin", "marker_end"];
    let [begin, end] = markers.map(|mark| args.required_text("marker").replace("{mark}", args.required_text(mark)));
    if let Some(rest) = text.strip_prefix('\u{feff}').filter(|rest| rest.starts_with(&begin)) {
        return Ok(format!("\u{feff}{}", with_block(args, rest, block)?));
    }
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let last_index_of = |marker: &str| {
        lines.iter().rposition(|line| matches!(line.strip_prefix(marker), Some("" | "\n" | "\r" | "\r\n")))
    };
    let (start, stop) = match (last_index_of(&begin), last_index_of(&end)) {
        (Some(one), Some(other)) => (one.min(other), one.max(other) + 1),
        _ if block.is_empty() => return Ok(text.to_owned()),
        _ => insertion_index(args, text, &lines).map(|index| (index, index))?,
    };
    // A block keeps the line ends that an editor has given it. A new one gets Ansible's, whatever the file has.
    let is_crlf = start < stop && lines[start].strip_prefix(&begin) == Some("\r\n");
    let newline = if is_crlf { "\r\n" } else { "\n" };
    let is_blank = |line: &str| line == "\n" || line == newline;
    let mut new = lines[..start].concat();
    let rest = &lines[stop..];
    if !block.is_empty() {
        edit::ensure_final_newline(&mut new);
        if args.flag("prepend_newline") && start > 0 && !is_blank(lines[start - 1]) {
            new += newline;
        }
        let mut marked = format!("{begin}\n{block}");
        edit::ensure_final_newline(&mut marked);
        marked.extend([&end, "\n"]);
        new += &if is_crlf { marked.replace("\r\n", "\n").replace('\n', newline) } else { marked };
        if args.flag("append_newline") && rest.first().is_some_and(|next| !is_blank(next)) {
            new += newline;
        }
    }
    Ok(new + &rest.concat())
}

/// The index of the line before which a new block is inserted.
fn insertion_index(args: &Args, text: &str, lines: &[&str]) -> Result<usize> {
    let (option, offset) = if args.text("insertbefore").is_some() { ("insertbefore", 0) } else { ("insertafter", 1) };
    let pattern = match (args.text(option), offset) {
        (Some("BOF"), 0) => return Ok(0),
        (Some("EOF"), 1) => None,
        _ => edit::pattern_option(args, option, RegexFlags::default())?,
    };
    let Some(pattern) = pattern else { return Ok(lines.len()) };
    let found = if args.required_text(option).contains("(?m)") {
        let whole = pattern.search(text)?.and_then(|groups| groups.get(0));
        whole.map(|whole| text[..if offset == 1 { whole.end() } else { whole.start() }].matches('\n').count())
    } else {
        edit::matching_lines(&pattern, lines)?.pop()
    };
    Ok(found.map_or(lines.len(), |index| lines.len().min(index + offset)))
}
