//! `replace`.

use std::ops::Range;

use super::draft::Draft;
use super::encoding::Encoding;
use super::options::{ATTRIBUTES, EDITED, WRITING, given};
use super::{FileModule, edit};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::StatResults;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Map, Result};

pub(super) struct Replace;

const OWN: &[Param] = &[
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
        params: &[EDITED, OWN, WRITING, ATTRIBUTES],
        returns: &[("msg", "What was done."), ("backup_file", "The path of the backup.")],
        ..Spec::BASE
    };
    type Seen = StatResults;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<StatResults> {
        edit::observe(args, context, host).await
    }

    fn plan(args: &Args, seen: &StatResults) -> Result<Plan<Operation>> {
        let (spot, mut draft) = (seen.entries[0].resolved(), Draft::new(seen));
        let at = |option| move |error: crate::value::Error| error.at(args.location(option));
        let encoding = Encoding::named(args.required_text("encoding")).map_err(at("encoding"))?;
        let mut text =
            encoding.decode(edit::bytes(spot)?.ok_or_else(|| edit::missing(spot))?).map_err(at("encoding"))?;
        let mut result = Map::from_iter([("rc", 0)]);
        let Some(window) = window(args, &text)? else {
            result.insert("msg", "Pattern for before/after params did not match the given file");
            return Ok(draft.finish(result));
        };
        let flags = RegexFlags { multiline: true, ..RegexFlags::default() };
        let pattern = PythonRegex::new(args.required_text("regexp"), flags).map_err(at("regexp"))?;
        let (new, count) =
            pattern.replace(&text[window.clone()], args.required_text("replace"), 0).map_err(at("replace"))?;
        let (edited, message) = if new == text[window.clone()] {
            (None, String::new())
        } else {
            text.replace_range(window, &new);
            (Some(encoding.encode(&text).map_err(at("encoding"))?), format!("{count} replacements made"))
        };
        result.insert("msg", edit::save(&mut draft, args, spot, edited, &message)?);
        Ok(draft.finish(result))
    }
}

/// The part of the text between `after` and `before`, if they are found.
fn window(args: &Args, text: &str) -> Result<Option<Range<usize>>> {
    let (option, source) = match (given(args, "after"), given(args, "before")) {
        (None, None) => return Ok(Some(0..text.len())),
        (Some(after), None) => ("after", format!("(?s){after}(?P<window>.*)")),
        (None, Some(before)) => ("before", format!("(?s)(?P<window>.*){before}")),
        (Some(after), Some(before)) => ("after", format!("(?s){after}(?P<window>.*?){before}")),
    };
    let pattern = PythonRegex::new(&source, RegexFlags::default()).map_err(|error| error.at(args.location(option)))?;
    Ok(pattern.search(text)?.and_then(|groups| groups.name("window")).map(|window| window.range()))
}
