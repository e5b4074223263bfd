//! The `lineinfile` module.

use super::edit::matching_lines;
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

pub(super) struct LineInFile;

const PARAMS: &[Param] = &[
    Param::new("line", ParamKind::Text, "The line itself.").aliases(&["value"]),
    Param::new("state", ParamKind::Choice(&["absent", "present"]), "Whether the file should have it.")
        .default("present"),
    Param::new("regexp", ParamKind::Text, "Finds the line to replace (the last), or the lines to remove.")
        .aliases(&["regex"]),
    Param::new("search_string", ParamKind::Text, "As `regexp`, but plain text that the line contains."),
    Param::new(
        "backrefs",
        ParamKind::Bool,
        "Fill the groups of `regexp` into `line`, and add nothing if none matches.",
    )
    .default("false"),
    Param::new("insertafter", ParamKind::Text, "A new line goes after the last that matches this, or at `EOF`."),
    Param::new("insertbefore", ParamKind::Text, "A new line goes before the last that matches this, or at `BOF`."),
    Param::new("firstmatch", ParamKind::Bool, "Take the first line that matches, not the last.").default("false"),
    Param::new("create", ParamKind::Bool, "Make the file and its directories if they are missing.").default("false"),
];

impl FileModule for LineInFile {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.lineinfile"],
        summary: "Adds, replaces or removes one line of a file.",
        params: &[EDITED_PATH_PARAMS, PARAMS, WRITE_PARAMS, ATTRIBUTE_PARAMS],
        rules: &[
            Rule::AtMostOne(&["insertafter", "insertbefore"]),
            Rule::AtMostOne(&["regexp", "search_string"]),
            Rule::AtMostOne(&["backrefs", "search_string"]),
            Rule::RequiredIf("backrefs", "true", &["regexp"]),
            Rule::RequiredIf("state", "present", &["line"]),
            Rule::RequiredIf("state", "absent", &["line", "regexp", "search_string"]),
        ],
        returns: &[
            ("msg", "What was done."),
            ("found", "How many lines were removed."),
            ("backup", "The path of the backup, or empty text."),
        ],
        ..Spec::BASE
    };
    const BACKUP_FIELD: &'static str = "backup";
    const DIFF_FORM: DiffForm = DiffForm::ContentAndAttributes;
    type Observation = StatResults;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<StatResults> {
        if let Some(option) = ["regexp", "search_string"].into_iter().find(|option| args.text(option) == Some("")) {
            context.warn_in_result(format!("`{option}` is empty, so it matches every line"));
        }
        edit::observe(args, context, host).await
    }

    fn plan(args: &Args, stats: &StatResults) -> Result<Plan<HostOperation>> {
        let path_state = stats.entries[0].resolved();
        let mut planner = FilePlanner::new(stats);
        let is_removal = args.text("state") == Some("absent");
        let old = match edit::file_content(path_state)? {
            Some(bytes) => Encoding::Utf8.decode(bytes)?,
            None if is_removal => return Ok(planner.finish(Map::from_iter([("msg", "file not present")]))),
            None if args.flag("create") => String::new(),
            None => return Err(edit::missing_file_error(path_state).hint("`create: true` would make it")),
        };
        let mut lines: Vec<String> = old.split_inclusive('\n').map(str::to_owned).collect();
        let mut result = Map::from_iter([("backup", "")]);
        let message = if is_removal {
            let found = remove_lines(args, &mut lines)?;
            result.insert("found", found);
            if found == 0 { String::new() } else { format!("{found} line(s) removed") }
        } else {
            ensure_line(args, &mut lines)?.to_owned()
        };
        let edited = (!message.is_empty()).then(|| Encoding::Utf8.encode(&lines.concat())).transpose()?;
        result.insert("msg", edit::save(&mut planner, args, path_state, edited, &message)?);
        Ok(planner.finish(result))
    }
}

fn is_line(candidate: &str, line: &str) -> bool {
    candidate.trim_end_matches(['\r', '\n']) == line
}

/// The indexes of the lines that `regexp` or `search_string` matches, or `None` if the task has neither option.
fn search_lines(args: &Args, lines: &[String]) -> Result<Option<Vec<usize>>> {
    match (edit::pattern_option(args, "regexp", RegexFlags::default())?, args.text("search_string")) {
        (Some(pattern), _) => matching_lines(&pattern, lines).map(Some),
        (None, text) => Ok(text.map(|text| (0..lines.len()).filter(|index| lines[*index].contains(text)).collect())),
    }
}

/// Empties the lines that are to be removed, and returns their number.
fn remove_lines(args: &Args, lines: &mut [String]) -> Result<usize> {
    let exact = || (0..lines.len()).filter(|index| is_line(&lines[*index], args.required_text("line"))).collect();
    let indexes = search_lines(args, lines)?.unwrap_or_else(exact);
    for index in &indexes {
        lines[*index].clear();
    }
    Ok(indexes.len())
}

/// Adds or replaces the line. Returns the message for the result, which is empty if nothing changed.
fn ensure_line(args: &Args, lines: &mut Vec<String>) -> Result<&'static str> {
    let line = args.required_text("line");
    let pick = |found: Vec<usize>| if args.flag("firstmatch") { found.first() } else { found.last() }.copied();
    if let Some(index) = search_lines(args, lines)?.and_then(pick) {
        let pattern = edit::pattern_option(args, "regexp", RegexFlags::default())?.filter(|_| args.flag("backrefs"));
        let new = match &pattern {
            Some(pattern) if let Some(groups) = pattern.search(&lines[index])? => {
                pattern.expand(&groups, line).map_err(|error| error.at(args.location("line")))?
            }
            _ => line.to_owned(),
        };
        return Ok(replace_line(&mut lines[index], new));
    }

    let (option, offset) =
        if args.non_empty_text("insertbefore").is_some() { ("insertbefore", 0) } else { ("insertafter", 1) };
    let anchor = match args.non_empty_text(option) {
        None | Some("BOF") => None,
        Some("EOF") if offset == 1 => None,
        Some(_) => edit::pattern_option(args, option, RegexFlags::default())?,
    };
    let anchor = anchor.map(|pattern| matching_lines(&pattern, lines)).transpose()?.and_then(pick);
    // With `firstmatch`, the line counts as present only up to where it would be added.
    let searched =
        anchor.filter(|_| args.flag("firstmatch")).map_or(lines.len(), |index| lines.len().min(index + 1 + offset));
    if let Some(index) = lines[..searched].iter().rposition(|candidate| is_line(candidate, line)) {
        return Ok(replace_line(&mut lines[index], line.to_owned()));
    }
    if args.flag("backrefs") {
        return Ok("");
    }
    let index = if args.text(option) == Some("BOF") { 0 } else { anchor.map_or(lines.len(), |index| index + offset) };
    if let Some(previous) = lines[..index].last_mut().filter(|previous| !previous.ends_with(['\n', '\r'])) {
        previous.push('\n');
    }
    lines.insert(index, format!("{line}\n"));
    Ok("line added")
}

fn replace_line(old: &mut String, mut new: String) -> &'static str {
    if !new.ends_with('\n') {
        new.push('\n');
    }
    if std::mem::replace(old, new) == *old { "" } else { "line replaced" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_goes_where_the_options_say() -> Result<()> {
        for (options, before, after) in [
            (&[][..], "a", "a\nk=9\n"),
            (&[], "k=9\nb\n", "k=9\nb\n"),
            (&[("regexp", "^k=")], "k=1\nk=2\r\nz\r\n", "k=1\nk=9\nz\r\n"),
            (&[("search_string", "k="), ("firstmatch", "yes")], "k=1\nk=2\n", "k=9\nk=2\n"),
            (&[("insertafter", "^a")], "a\na\nb\n", "a\na\nk=9\nb\n"),
            (&[("insertafter", "^b")], "a\nb", "a\nb\nk=9\n"),
            (&[("insertafter", "^a"), ("firstmatch", "yes")], "a\nk=9\na\n", "a\nk=9\na\n"),
            (&[("insertbefore", "^nowhere")], "a\n", "a\nk=9\n"),
            (&[("insertbefore", "BOF")], "a\n", "k=9\na\n"),
            (&[("regexp", "^q"), ("backrefs", "yes")], "a\n", "a\n"),
            (&[("regexp", "^(a)$"), ("backrefs", "yes"), ("line", r"\1\1")], "a\n", "aa\n"),
        ] {
            let given = [("path", "f"), ("line", "k=9")].iter().chain(options).copied().collect();
            let mut lines = before.split_inclusive('\n').map(str::to_owned).collect();
            let message = ensure_line(&Args::new(LineInFile::SPEC, &given)?, &mut lines)?;
            assert_eq!((lines.concat().as_str(), message.is_empty()), (after, before == after), "{options:?}");
        }
        Ok(())
    }
}
