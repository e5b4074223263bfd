//! Regular expressions and replacements with the syntax and behaviour of Python's `re` module.

mod replacement;
mod syntax;

use std::sync::{Arc, LazyLock, OnceLock};

use fancy_regex::{Regex, RegexBuilder, RegexInput};
use quick_cache::sync::Cache;

use crate::value::{Error, Result};
use replacement::Replacement;

pub type Captures<'t> = fancy_regex::Captures<'t, str>;

const MAX_BACKTRACK_STEPS: usize = 20_000_000;
const MAX_CACHED_PATTERNS: usize = 1024;
const MAX_RESULT_SIZE: usize = 256 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegexFlags {
    pub ignore_case: bool,
    pub multiline: bool,
}

/// A compiled Python regular expression.
#[derive(Debug)]
pub struct PythonRegex {
    source: String,
    flags: RegexFlags,
    regex: Regex,
    /// The variant for text that ends in a newline, before which Python's `$` also matches. It needs the slower
    /// backtracking engine, so other text does not use it.
    for_final_newline: OnceLock<Option<Regex>>,
    /// The variant that skips empty matches. After an empty match, Python looks for a longer one at the same position.
    never_empty: OnceLock<Option<Regex>>,
}

impl PythonRegex {
    /// Compiles a pattern, or takes it from a cache of the patterns in use.
    pub fn new(source: &str, flags: RegexFlags) -> Result<Arc<Self>> {
        static CACHE: LazyLock<Cache<(String, RegexFlags), Arc<PythonRegex>>> =
            LazyLock::new(|| Cache::new(MAX_CACHED_PATTERNS));
        CACHE.get_or_insert_with(&(source.to_owned(), flags), || {
            let regex = compile_regex(source, flags)
                .map_err(|cause| Error::new(format!("`{source}` is not a valid regular expression: {cause}")))?;
            let (for_final_newline, never_empty) = Default::default();
            Ok(Arc::new(Self { source: source.to_owned(), flags, regex, for_final_newline, never_empty }))
        })
    }

    /// Python's `re.escape`.
    pub fn escape(text: &str) -> String {
        let is_special = |c| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c);
        text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
    }

    /// The number of capture groups, not counting the whole match.
    pub fn group_count(&self) -> usize {
        self.regex.captures_len() - 1
    }

    /// The name and number of each named group.
    pub fn named_groups(&self) -> impl Iterator<Item = (&str, usize)> {
        self.regex.capture_names().enumerate().filter_map(|(number, name)| Some((name?, number)))
    }

    /// Returns the number of a group, given its name or its number as text.
    pub fn group_number(&self, name: &str) -> Result<usize> {
        let numbered = name.parse().ok().filter(|number| *number <= self.group_count());
        numbered
            .or_else(|| self.regex.capture_names().position(|known| known == Some(name)))
            .ok_or_else(|| Error::new(format!("the regular expression `{}` has no group `{name}`", self.source)))
    }

    /// Python's `re.search`.
    pub fn search<'t>(&self, text: &'t str) -> Result<Option<Captures<'t>>> {
        self.run(self.regex_for(text), RegexInput::new(text))
    }

    pub fn is_found_in(&self, text: &str) -> Result<bool> {
        self.regex_for(text).is_match(text).map_err(|cause| self.too_costly_error(&cause))
    }

    /// Python's `re.match`.
    pub fn matches_start(&self, text: &str) -> Result<bool> {
        Ok(self.run(self.regex_for(text), RegexInput::new(text).anchored(true))?.is_some())
    }

    /// Python's `re.fullmatch`.
    pub fn matches_whole(&self, text: &str) -> Result<bool> {
        Self::new(&format!("(?:{})\\Z", self.source), self.flags)?.matches_start(text)
    }

    /// Python's `re.finditer`.
    pub fn find_all<'t>(&self, text: &'t str) -> Result<Vec<Captures<'t>>> {
        let mut all = Vec::new();
        let mut position = 0;
        let mut was_empty = false;
        loop {
            let mut found = None;
            if was_empty {
                let Some(next) = text[position..].chars().next() else { return Ok(all) };
                if let Some(regex) = self.never_empty.get_or_init(|| self.compile_variant(true)) {
                    found = self.run(regex, RegexInput::new(text).from_pos(position).anchored(true))?;
                }
                position += next.len_utf8();
            }
            if found.is_none() {
                found = self.run(self.regex_for(text), RegexInput::new(text).from_pos(position))?;
            }
            let Some(whole) = found.as_ref().and_then(|captures| captures.get(0)) else { return Ok(all) };
            position = whole.end();
            was_empty = whole.range().is_empty();
            all.extend(found);
        }
    }

    /// Python's `re.subn`. Returns the new text and the number of replacements. A `limit` of 0 replaces every match.
    pub fn replace(&self, text: &str, replacement: &str, limit: usize) -> Result<(String, usize)> {
        let replacement = Replacement::parse(replacement, self)?;
        let mut matches = self.find_all(text)?;
        matches.truncate(if limit == 0 { usize::MAX } else { limit });
        let mut result = String::new();
        let mut copied_to = 0;
        for (captures, whole) in matches.iter().filter_map(|captures| Some((captures, captures.get(0)?))) {
            result.push_str(&text[copied_to..whole.start()]);
            result.extend(replacement.pieces(captures));
            copied_to = whole.end();
            if result.len() > MAX_RESULT_SIZE {
                return Err(Error::new(format!(
                    "the result is larger than the limit of {} MiB",
                    MAX_RESULT_SIZE >> 20
                )));
            }
        }
        Ok((result + &text[copied_to..], matches.len()))
    }

    /// Python's `Match.expand`.
    pub fn expand(&self, captures: &Captures, replacement: &str) -> Result<String> {
        Ok(Replacement::parse(replacement, self)?.pieces(captures).collect())
    }

    fn regex_for(&self, text: &str) -> &Regex {
        if !text.ends_with('\n') || self.flags.multiline || !self.source.contains('$') {
            return &self.regex;
        }
        self.for_final_newline.get_or_init(|| self.compile_variant(false)).as_ref().unwrap_or(&self.regex)
    }

    fn compile_variant(&self, never_empty: bool) -> Option<Regex> {
        compile(&self.source, self.flags, r"(?:$|(?=\n\z))", never_empty).ok()
    }

    fn run<'t>(&self, regex: &Regex, input: RegexInput<'t, str>) -> Result<Option<Captures<'t>>> {
        regex.captures_input(input).map_err(|cause| self.too_costly_error(&cause))
    }

    fn too_costly_error(&self, cause: &fancy_regex::Error) -> Error {
        Error::new(format!("the regular expression `{}` is too costly for this text: {cause}", self.source)).hint(
            format!("the limit is {MAX_BACKTRACK_STEPS} backtracking steps; avoid a repetition inside a repetition"),
        )
    }
}

/// Compiles a Python pattern to a bare [`Regex`], whose `$` does not match before a final newline. The error is only
/// the cause, for the caller to put into a message.
pub fn compile_regex(source: &str, flags: RegexFlags) -> Result<Regex, String> {
    compile(source, flags, "$", false)
}

fn compile(source: &str, flags: RegexFlags, dollar: &str, never_empty: bool) -> Result<Regex, String> {
    RegexBuilder::new(&syntax::translate(source, dollar)?)
        .case_insensitive(flags.ignore_case)
        .multi_line(flags.multiline)
        .find_not_empty(never_empty)
        .backtrack_limit(MAX_BACKTRACK_STEPS)
        .build()
        .map_err(|error| match error {
            // The error's position is dropped, because it refers to the translated pattern, which the user never saw.
            fancy_regex::Error::ParseError(_, cause) => cause.to_string().to_lowercase(),
            other => other.to_string().to_lowercase(),
        })
}
