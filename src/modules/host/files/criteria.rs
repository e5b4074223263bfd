//! What `find` asks of a file.

use std::path::Path;
use std::sync::Arc;

use super::edit;
use super::encoding::Encoding;
use super::options::{Wanted, given};
use crate::contract::Args;
use crate::shell::files::{FileKind, FileNode};
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Result};

const AGE_UNITS: &[(char, i64)] = &[('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
const SIZE_UNITS: &[(char, i64)] = &[('b', 1), ('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30), ('t', 1 << 40)];

pub(super) struct Criteria {
    args: Args,
    patterns: Vec<Name>,
    excludes: Vec<Name>,
    age: Option<i64>,
    size: Option<i64>,
    mode: Option<u32>,
    content: Option<Arc<PythonRegex>>,
    encoding: Encoding,
}

enum Name {
    Glob(glob::Pattern),
    Regex(Arc<PythonRegex>),
    /// A glob that does not parse stands for itself.
    Exact(String),
}

impl Criteria {
    pub(super) fn of(args: &Args) -> Result<Self> {
        Ok(Self {
            args: args.clone(),
            patterns: names(args, "patterns")?,
            excludes: names(args, "excludes")?,
            age: amount(args, "age", AGE_UNITS)?,
            size: amount(args, "size", SIZE_UNITS)?,
            mode: Wanted::of(args)?.mode.map(|mode| mode.applied_to(0, false, 0)),
            content: edit::pattern(args, "contains", RegexFlags::default())?,
            encoding: Encoding::named(args.required_text("encoding")).map_err(|it| it.at(args.location("encoding")))?,
        })
    }

    /// All but `contains`. `now` is on the host's clock.
    pub(super) fn are_met(&self, path: &Path, node: &FileNode, now: i64) -> Result<bool> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_of_type = match self.args.required_text("file_type") {
            "file" => node.kind == FileKind::File,
            "any" => true,
            state => node.kind.state() == state,
        };
        let moment = match self.args.required_text("age_stamp") {
            "atime" => &node.accessed,
            "ctime" => &node.changed,
            _ => &node.modified,
        };
        // What check mode has pending has no time, and is new.
        let age = if moment.local.is_empty() { 0 } else { now - moment.seconds };
        let reaches = |bound: i64, amount: i64| if bound < 0 { amount <= -bound } else { amount >= bound };
        let has_mode = |bits| if self.args.flag("exact_mode") { node.mode == bits } else { node.mode & bits != 0 };
        Ok(is_of_type
            && (self.args.flag("hidden") || !name.starts_with('.'))
            && self.age.is_none_or(|bound| reaches(bound, age))
            && self.size.is_none_or(|bound| node.kind != FileKind::File || reaches(bound, node.size.cast_signed()))
            && self.mode.is_none_or(has_mode)
            && (self.patterns.is_empty() || matches_any(&self.patterns, &name)?)
            && !matches_any(&self.excludes, &name)?)
    }

    pub(super) fn read_contents(&self) -> bool {
        self.content.is_some() && self.args.text("file_type") == Some("file")
    }

    pub(super) fn are_met_by_content(&self, bytes: &[u8]) -> Result<bool> {
        let (Some(pattern), Ok(text)) = (&self.content, self.encoding.decode(bytes)) else { return Ok(false) };
        let text = text.replace("\r\n", "\n");
        if self.args.flag("read_whole_file") {
            return pattern.is_found_in(&text);
        }
        any(text.split_inclusive('\n').map(|line| pattern.matches_start(line)))
    }
}

fn any(mut verdicts: impl Iterator<Item = Result<bool>>) -> Result<bool> {
    verdicts.find(|verdict| !matches!(verdict, Ok(false))).unwrap_or(Ok(false))
}

fn matches_any(patterns: &[Name], name: &str) -> Result<bool> {
    any(patterns.iter().map(|pattern| match pattern {
        Name::Glob(glob) => Ok(glob.matches(name)),
        Name::Regex(regex) => regex.matches_start(name),
        Name::Exact(text) => Ok(text == name),
    }))
}

fn names(args: &Args, option: &str) -> Result<Vec<Name>> {
    let name = |mut text: String| {
        if args.flag("use_regex") {
            return PythonRegex::new(&text, RegexFlags::default())
                .map(Name::Regex)
                .map_err(|it| it.at(args.location(option)));
        }
        while text.contains("**") {
            text = text.replace("**", "*");
        }
        Ok(glob::Pattern::new(&text).map_or(Name::Exact(text), Name::Glob))
    };
    args.texts(option).into_iter().map(name).collect()
}

fn amount(args: &Args, option: &str, units: &[(char, i64)]) -> Result<Option<i64>> {
    let Some(text) = given(args, option).map(str::to_lowercase) else { return Ok(None) };
    let (digits, unit) =
        units.iter().find_map(|(letter, unit)| Some((text.strip_suffix(*letter)?, *unit))).unwrap_or((&text, 1));
    let amount = digits.parse::<i64>().ok().and_then(|number| number.checked_mul(unit)).filter(|it| *it > i64::MIN);
    let letters: Vec<_> = units.iter().map(|unit| format!("`{}`", unit.0)).collect();
    let unfit =
        || Error::new(format!("`{option}` must be a whole number, which one of {} may follow", letters.join(", ")));
    amount.map(Some).ok_or_else(|| unfit().at(args.location(option)))
}
