//! The conditions that a file must meet for `find` to list it.

use std::path::Path;
use std::sync::Arc;

use super::edit;
use super::encoding::Encoding;
use super::options::DesiredAttributes;
use crate::contract::Args;
use crate::shell::files::{FileKind, FileNode};
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Result};

const AGE_UNITS: &[(char, i64)] = &[('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
const SIZE_UNITS: &[(char, i64)] = &[('b', 1), ('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30), ('t', 1 << 40)];

pub(super) struct FindCriteria {
    args: Args,
    patterns: Vec<NamePattern>,
    excludes: Vec<NamePattern>,
    age: Option<i64>,
    size: Option<i64>,
    mode: Option<u32>,
    content: Option<Arc<PythonRegex>>,
    encoding: Encoding,
}

/// One item of `patterns` or `excludes`.
enum NamePattern {
    Glob(glob::Pattern),
    Regex(Arc<PythonRegex>),
    /// A glob that cannot be parsed matches only its own text.
    Exact(String),
}

impl FindCriteria {
    pub(super) fn from_args(args: &Args) -> Result<Self> {
        Ok(Self {
            args: args.clone(),
            patterns: parse_name_patterns(args, "patterns")?,
            excludes: parse_name_patterns(args, "excludes")?,
            age: parse_quantity(args, "age", AGE_UNITS)?,
            size: parse_quantity(args, "size", SIZE_UNITS)?,
            mode: DesiredAttributes::from_args(args)?.mode.map(|mode| mode.apply(0, false, 0)),
            content: edit::pattern_option(args, "contains", RegexFlags::default())?,
            encoding: Encoding::from_name(args.required_text("encoding"))
                .map_err(|error| error.at(args.location("encoding")))?,
        })
    }

    /// Checks every condition except `contains`. `now` is the time on the host's clock.
    pub(super) fn matches(&self, path: &Path, node: &FileNode, now: i64) -> Result<bool> {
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
        // A file whose write was only simulated has no timestamp, and counts as new.
        let age = if moment.local.is_empty() { 0 } else { now - moment.seconds };
        let is_within = |bound: i64, amount: i64| if bound < 0 { amount <= -bound } else { amount >= bound };
        let has_mode = |bits| if self.args.flag("exact_mode") { node.mode == bits } else { node.mode & bits != 0 };
        Ok(is_of_type
            && (self.args.flag("hidden") || !name.starts_with('.'))
            && self.age.is_none_or(|bound| is_within(bound, age))
            && self.size.is_none_or(|bound| node.kind != FileKind::File || is_within(bound, node.size.cast_signed()))
            && self.mode.is_none_or(has_mode)
            && (self.patterns.is_empty() || matches_any(&self.patterns, &name)?)
            && !matches_any(&self.excludes, &name)?)
    }

    pub(super) fn needs_content(&self) -> bool {
        self.content.is_some() && self.args.text("file_type") == Some("file")
    }

    pub(super) fn matches_content(&self, bytes: &[u8]) -> Result<bool> {
        let (Some(pattern), Ok(text)) = (&self.content, self.encoding.decode(bytes)) else { return Ok(false) };
        let text = text.replace("\r\n", "\n");
        if self.args.flag("read_whole_file") {
            return pattern.is_found_in(&text);
        }
        try_any(text.split_inclusive('\n').map(|line| pattern.matches_start(line)))
    }
}

/// Like [`Iterator::any`], but it stops at the first error.
fn try_any(mut results: impl Iterator<Item = Result<bool>>) -> Result<bool> {
    results.find(|result| !matches!(result, Ok(false))).unwrap_or(Ok(false))
}

fn matches_any(patterns: &[NamePattern], name: &str) -> Result<bool> {
    try_any(patterns.iter().map(|pattern| match pattern {
        NamePattern::Glob(glob) => Ok(glob.matches(name)),
        NamePattern::Regex(regex) => regex.matches_start(name),
        NamePattern::Exact(text) => Ok(text == name),
    }))
}

fn parse_name_patterns(args: &Args, option: &str) -> Result<Vec<NamePattern>> {
    let name = |mut text: String| {
        if args.flag("use_regex") {
            return PythonRegex::new(&text, RegexFlags::default())
                .map(NamePattern::Regex)
                .map_err(|error| error.at(args.location(option)));
        }
        while text.contains("**") {
            text = text.replace("**", "*");
        }
        Ok(glob::Pattern::new(&text).map_or(NamePattern::Exact(text), NamePattern::Glob))
    };
    args.texts(option).into_iter().map(name).collect()
}

/// Parses an option that is a whole number with an optional unit letter.
fn parse_quantity(args: &Args, option: &str, units: &[(char, i64)]) -> Result<Option<i64>> {
    let Some(text) = args.non_empty_text(option).map(str::to_lowercase) else { return Ok(None) };
    let (digits, unit) =
        units.iter().find_map(|(letter, unit)| Some((text.strip_suffix(*letter)?, *unit))).unwrap_or((&text, 1));
    let amount =
        digits.parse::<i64>().ok().and_then(|number| number.checked_mul(unit)).filter(|amount| *amount > i64::MIN);
    let letters: Vec<_> = units.iter().map(|unit| format!("`{}`", unit.0)).collect();
    let invalid =
        || Error::new(format!("`{option}` must be a whole number, which one of {} may follow", letters.join(", ")));
    amount.map(Some).ok_or_else(|| invalid().at(args.location(option)))
}
