//! Banners: text that a device takes literally, up to a delimiter or a closing line.

use serde::{Deserialize, Serialize};

use super::grammar::{Grammar, capture_groups};
use crate::device::regexp::Regexp;
use crate::value::Error;

/// How a platform opens and closes a banner.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BannerSyntax {
    /// Matches the line that opens a banner. Its groups are the banner's name and its delimiter.
    opens: Regexp,
    /// Matches what the device prints when it is ready for the banner's text.
    invitation: Regexp,
    /// The line that ends the text, on a platform without delimiters.
    last_line: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Banner {
    pub text: String,
    /// The delimiter to use, unless the text contains it.
    pub delimiter: char,
    /// The line that ends the text, on a platform without delimiters.
    pub last_line: Option<String>,
}

impl Banner {
    pub(super) fn new(text: &str, last_line: Option<&str>) -> Self {
        let lines: Vec<_> = text.lines().map(str::trim_end).skip_while(|line| line.is_empty()).collect();
        Self { text: lines.join("\n").trim_end().to_owned(), delimiter: '@', last_line: last_line.map(str::to_owned) }
    }

    /// Returns what to type: the opening line, and then the text with its terminator.
    pub(in crate::device) fn to_input(&self, name: &str) -> (String, String) {
        if let Some(last_line) = &self.last_line {
            return (name.to_owned(), format!("{}\n{last_line}", self.text));
        }
        let choices = [self.delimiter].into_iter().chain("@#$%&~^|`".chars()).chain('¡'..);
        let is_free = |candidate: &char| {
            candidate.is_ascii_graphic() == candidate.is_ascii() && *candidate != '?' && !self.text.contains(*candidate)
        };
        let delimiter = { choices }.find(is_free).unwrap_or(self.delimiter);
        (format!("{name} {delimiter}"), format!("{}\n{delimiter}", self.text))
    }
}

/// A line that opens a banner.
#[derive(Clone, Copy)]
pub(super) struct BannerOpening<'a> {
    grammar: &'a Grammar,
    pub name: &'a str,
    /// The delimiter, or the closing line on a platform without delimiters.
    terminator: &'a str,
    /// The text that follows the delimiter on the opening line.
    rest: &'a str,
}

impl<'a> BannerOpening<'a> {
    /// Reads the banner's text from the following lines. Returns `None` if the banner is never closed.
    pub(super) fn read_text(self, following: impl Iterator<Item = &'a str>) -> Option<Banner> {
        let mut text = String::new();
        for line in [self.rest].into_iter().chain(following) {
            let last = match self.grammar.banner_last_line() {
                Some(_) => (line.trim() == self.terminator).then_some(""),
                None => line.split_once(self.terminator).map(|(last, _)| last),
            };
            if let Some(last) = last {
                return Some(self.grammar.new_banner(&(text + last)));
            }
            text.extend([line, "\n"]);
        }
        None
    }

    pub(super) fn unclosed_error(self) -> Error {
        let what = if self.grammar.banner_last_line().is_some() { "a line" } else { "a second" };
        Error::new(format!("`{}` is not closed by {what} `{}`", self.name, self.terminator.escape_debug()))
    }
}

impl Grammar {
    pub(super) fn new_banner(&self, text: &str) -> Banner {
        Banner::new(text, self.banner_last_line())
    }

    pub(super) fn banner_last_line(&self) -> Option<&str> {
        self.banner.as_ref()?.last_line.as_deref()
    }

    pub(super) fn banner_opening<'a>(&'a self, line: &'a str) -> Option<BannerOpening<'a>> {
        let found = capture_groups(&self.banner.as_ref()?.opens, line)?;
        let terminator = self.banner_last_line().or(found.get(2).map(|delimiter| delimiter.as_str()))?;
        Some(BannerOpening { grammar: self, name: found.get(1)?.as_str(), terminator, rest: &line[found[0].len()..] })
    }

    pub(in crate::device) fn banner_text_prompt(&self) -> Option<&regex::Regex> {
        Some(&self.banner.as_ref()?.invitation)
    }

    pub(in crate::device) fn ends_inside_banner(&self, lines: &[String]) -> bool {
        let mut lines = lines.iter().map(String::as_str);
        while let Some(opening) = lines.find_map(|line| self.banner_opening(line)) {
            if opening.read_text(&mut lines).is_none() {
                return true;
            }
        }
        false
    }
}
