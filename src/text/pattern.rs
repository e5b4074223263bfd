//! Regular expressions and replacements as Python's `re` reads them.

mod replacement;
mod syntax;

use std::sync::{Arc, LazyLock, OnceLock};

use fancy_regex::{Regex, RegexBuilder, RegexInput};
use quick_cache::sync::Cache;

use crate::value::{Error, Result};
use replacement::Replacement;

pub type Captures<'t> = fancy_regex::Captures<'t, str>;

const MOST_BACKTRACKING: usize = 20_000_000;
const MOST_CACHED: usize = 1024;
const LONGEST_RESULT: usize = 256 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    pub ignore_case: bool,
    pub multiline: bool,
}

#[derive(Debug)]
pub struct Pattern {
    source: String,
    flags: Flags,
    regex: Regex,
    /// Python's `$` also matches before a final newline. That takes the slower engine, so only such text gets it.
    for_final_newline: OnceLock<Option<Regex>>,
    /// After an empty match Python looks for a longer one at the same place.
    never_empty: OnceLock<Option<Regex>>,
}

impl Pattern {
    /// A pattern stays compiled while it is in use.
    pub fn new(source: &str, flags: Flags) -> Result<Arc<Self>> {
        static CACHE: LazyLock<Cache<(String, Flags), Arc<Pattern>>> = LazyLock::new(|| Cache::new(MOST_CACHED));
        CACHE.get_or_insert_with(&(source.to_owned(), flags), || {
            let regex = plain_regex(source, flags)
                .map_err(|cause| Error::new(format!("`{source}` is not a valid regular expression: {cause}")))?;
            let (for_final_newline, never_empty) = Default::default();
            Ok(Arc::new(Self { source: source.to_owned(), flags, regex, for_final_newline, never_empty }))
        })
    }

    /// `re.escape`.
    pub fn escape(text: &str) -> String {
        let is_special = |c| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c);
        text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
    }

    /// The number of groups, apart from the whole match.
    pub fn groups(&self) -> usize {
        self.regex.captures_len() - 1
    }

    /// The groups that have a name, each with its number.
    pub fn names(&self) -> impl Iterator<Item = (&str, usize)> {
        self.regex.capture_names().enumerate().filter_map(|(number, name)| Some((name?, number)))
    }

    /// The number of the group that has this name or number.
    pub fn group(&self, name: &str) -> Result<usize> {
        let numbered = name.parse().ok().filter(|number| *number <= self.groups());
        numbered
            .or_else(|| self.regex.capture_names().position(|known| known == Some(name)))
            .ok_or_else(|| Error::new(format!("the regular expression `{}` has no group `{name}`", self.source)))
    }

    /// `re.search`.
    pub fn search<'t>(&self, text: &'t str) -> Result<Option<Captures<'t>>> {
        self.run(self.regex_for(text), RegexInput::new(text))
    }

    pub fn is_found_in(&self, text: &str) -> Result<bool> {
        self.regex_for(text).is_match(text).map_err(|cause| self.gave_up(&cause))
    }

    /// `re.match`.
    pub fn matches_start(&self, text: &str) -> Result<bool> {
        Ok(self.run(self.regex_for(text), RegexInput::new(text).anchored(true))?.is_some())
    }

    /// `re.fullmatch`.
    pub fn matches_whole(&self, text: &str) -> Result<bool> {
        Self::new(&format!("(?:{})\\Z", self.source), self.flags)?.matches_start(text)
    }

    /// `re.finditer`.
    pub fn find_all<'t>(&self, text: &'t str) -> Result<Vec<Captures<'t>>> {
        let (mut all, mut position, mut was_empty) = (Vec::new(), 0, false);
        loop {
            let mut found = None;
            if was_empty {
                let Some(next) = text[position..].chars().next() else { return Ok(all) };
                if let Some(regex) = self.never_empty.get_or_init(|| self.variant(true)) {
                    found = self.run(regex, RegexInput::new(text).from_pos(position).anchored(true))?;
                }
                position += next.len_utf8();
            }
            if found.is_none() {
                found = self.run(self.regex_for(text), RegexInput::new(text).from_pos(position))?;
            }
            let Some(whole) = found.as_ref().and_then(|captures| captures.get(0)) else { return Ok(all) };
            (position, was_empty) = (whole.end(), whole.range().is_empty());
            all.extend(found);
        }
    }

    /// `re.subn`: the new text and the number of replacements. A `limit` of 0 replaces every match.
    pub fn replace(&self, text: &str, replacement: &str, limit: usize) -> Result<(String, usize)> {
        let replacement = Replacement::parse(replacement, self)?;
        let mut matches = self.find_all(text)?;
        matches.truncate(if limit == 0 { usize::MAX } else { limit });
        let (mut result, mut done) = (String::new(), 0);
        for (captures, whole) in matches.iter().filter_map(|captures| Some((captures, captures.get(0)?))) {
            result.push_str(&text[done..whole.start()]);
            result.extend(replacement.pieces(captures));
            done = whole.end();
            if result.len() > LONGEST_RESULT {
                return Err(Error::new(format!("the result is larger than the limit of {} MiB", LONGEST_RESULT >> 20)));
            }
        }
        Ok((result + &text[done..], matches.len()))
    }

    /// `Match.expand`.
    pub fn expand(&self, captures: &Captures, replacement: &str) -> Result<String> {
        Ok(Replacement::parse(replacement, self)?.pieces(captures).collect())
    }

    fn regex_for(&self, text: &str) -> &Regex {
        if !text.ends_with('\n') || self.flags.multiline || !self.source.contains('$') {
            return &self.regex;
        }
        self.for_final_newline.get_or_init(|| self.variant(false)).as_ref().unwrap_or(&self.regex)
    }

    fn variant(&self, never_empty: bool) -> Option<Regex> {
        compile(&self.source, self.flags, r"(?:$|(?=\n\z))", never_empty).ok()
    }

    fn run<'t>(&self, regex: &Regex, input: RegexInput<'t, str>) -> Result<Option<Captures<'t>>> {
        regex.captures_input(input).map_err(|cause| self.gave_up(&cause))
    }

    fn gave_up(&self, cause: &fancy_regex::Error) -> Error {
        Error::new(format!("the regular expression `{}` is too costly for this text: {cause}", self.source))
            .hint(format!("the limit is {MOST_BACKTRACKING} steps back; avoid a repetition inside a repetition"))
    }
}

/// The engine's own form of a pattern, for text without a final newline. The error is only the cause.
pub fn plain_regex(source: &str, flags: Flags) -> Result<Regex, String> {
    compile(source, flags, "$", false)
}

fn compile(source: &str, flags: Flags, dollar: &str, never_empty: bool) -> Result<Regex, String> {
    RegexBuilder::new(&syntax::translate(source, dollar)?)
        .case_insensitive(flags.ignore_case)
        .multi_line(flags.multiline)
        .find_not_empty(never_empty)
        .backtrack_limit(MOST_BACKTRACKING)
        .build()
        .map_err(|error| match error {
            // Its position counts in the translated pattern, which the user never saw.
            fancy_regex::Error::ParseError(_, cause) => cause.to_string().to_lowercase(),
            other => other.to_string().to_lowercase(),
        })
}
