//! The `replace` module.

use std::ops::Range;

use super::encoding::Encoding;
use super::options::{ATTRIBUTE_PARAMS, EDITED_PATH_PARAMS, WRITE_PARAMS};
use super::planner::FilePlanner;
use super::result_diff::DiffForm;
use super::{FileModule, edit};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::StatResults;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Map, Result};

pub(super) struct Replace;

const PARAMS: &[Param] = &[
    Param::new("regexp", ParamKind::Text, "What to replace. `^` and `$` match at each line.").required(),
    Param::new("replace", ParamKind::Text, "What takes its place, with `\\1` or `\\g<name>` for a group.").default(""),
    Param::new("after", ParamKind::Text, "Work only on what follows a match of this."),
    Param::new("before", ParamKind::Text, "Work only on what precedes a match of this."),
    Param::new("encoding", ParamKind::Text, "The file's character encoding.").default("utf-8"),
];

impl FileModule for Replace {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.replace"],
        summary: "Replaces every match of a regular expression in a file.",
        params: &[EDITED_PATH_PARAMS, PARAMS, WRITE_PARAMS, ATTRIBUTE_PARAMS],
        returns: &[("msg", "What was done."), ("backup_file", "The path of the backup.")],
        ..Spec::BASE
    };
    const DIFF_FORM: DiffForm = DiffForm::Content;
    type Observation = StatResults;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<StatResults> {
        edit::observe(args, context, host).await
    }

    fn plan(args: &Args, stats: &StatResults) -> Result<Plan<HostOperation>> {
        let path_state = stats.entries[0].resolved();
        let mut planner = FilePlanner::new(stats);
        let at_option = |option| move |error: crate::value::Error| error.at(args.location(option));
        let encoding = Encoding::from_name(args.required_text("encoding")).map_err(at_option("encoding"))?;
        let mut text = encoding
            .decode(edit::file_content(path_state)?.ok_or_else(|| edit::missing_file_error(path_state))?)
            .map_err(at_option("encoding"))?;
        let mut result = Map::from_iter([("rc", 0)]);
        let Some(window) = search_range(args, &text)? else {
            result.insert("msg", "Pattern for before/after params did not match the given file");
            return Ok(planner.finish(result));
        };
        let flags = RegexFlags { multiline: true, ..RegexFlags::default() };
        let pattern = PythonRegex::new(args.required_text("regexp"), flags).map_err(at_option("regexp"))?;
        let (new, count) =
            pattern.replace(&text[window.clone()], args.required_text("replace"), 0).map_err(at_option("replace"))?;
        let (edited, message) = if new == text[window.clone()] {
            (None, String::new())
        } else {
            text.replace_range(window, &new);
            (Some(encoding.encode(&text).map_err(at_option("encoding"))?), format!("{count} replacements made"))
        };
        result.insert("msg", edit::save(&mut planner, args, path_state, edited, &message)?);
        Ok(planner.finish(result))
    }
}

/// The range of the text between the matches of `after` and `before`, or `None` if they do not match.
fn search_range(args: &Args, text: &str) -> Result<Option<Range<usize>>> {
    let (option, source) = match (args.non_empty_text("after"), args.non_empty_text("before")) {
        (None, None) => return Ok(Some(0..text.len())),
        (Some(after), None) => ("after", format!("(?s){after}(?P<window>.*)")),
        (None, Some(before)) => ("before", format!("(?s)(?P<window>.*){before}")),
        (Some(after), Some(before)) => ("after", format!("(?s){after}(?P<window>.*?){before}")),
    };
    let pattern = PythonRegex::new(&source, RegexFlags::default()).map_err(|error| error.at(args.location(option)))?;
    Ok(pattern.search(text)?.and_then(|groups| groups.name("window")).map(|window| window.range()))
}
