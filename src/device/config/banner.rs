//! Banners, macros and certificates: text that a device takes literally, up to a delimiter or a closing line.

use serde::{Deserialize, Serialize};

use super::grammar::{Grammar, capture_groups};
use crate::device::regexp::Regexp;
use crate::value::Error;

/// How one kind of text is opened and closed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BannerSyntax {
    /// Matches the line that opens the text. Its groups are the command and, unless there is a `last_line`, the
    /// delimiter.
    opens: Regexp,
    /// The line that ends the text.
    last_line: Option<String>,
    /// Matches each line of a text that is data, whose indentation means nothing. If other lines follow the command,
    /// it is an ordinary one.
    data: Option<Regexp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Banner {
    pub text: String,
    /// The delimiter to use, unless the text contains it.
    pub delimiter: char,
    /// The line that ends the text, if there is no delimiter.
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
    syntax: &'a BannerSyntax,
    pub name: &'a str,
    /// The delimiter, or else the closing line.
    terminator: &'a str,
    /// The text that follows the delimiter on the opening line.
    rest: &'a str,
}

impl<'a> BannerOpening<'a> {
    /// Reads the banner's text from the following lines. Returns `None` if the banner is never closed.
    pub(super) fn read_text(self, following: impl Iterator<Item = &'a str>) -> Option<Banner> {
        let (BannerSyntax { last_line, data, .. }, mut text) = (self.syntax, String::new());
        for line in [self.rest].into_iter().chain(following) {
            let line = if data.is_some() { line.trim() } else { line };
            let last = match last_line {
                Some(_) => (line.trim() == self.terminator).then_some(""),
                None => line.split_once(self.terminator).map(|(last, _)| last),
            };
            if let Some(last) = last {
                return Some(Banner::new(&(text + last), last_line.as_deref()));
            } else if data.as_ref().is_some_and(|data| !data.is_match(line)) {
                return None;
            }
            text.extend([line, "\n"]);
        }
        None
    }

    /// Whether the command is also valid with no text after it.
    pub(super) fn may_stand_alone(self) -> bool {
        self.syntax.data.is_some()
    }

    pub(super) fn unclosed_error(self) -> Error {
        let what = if self.syntax.last_line.is_some() { "a line" } else { "a second" };
        Error::new(format!("`{}` is not closed by {what} `{}`", self.name, self.terminator.escape_debug()))
    }
}

impl Grammar {
    pub(super) fn banner_opening<'a>(&'a self, line: &'a str) -> Option<BannerOpening<'a>> {
        self.blocks.iter().find_map(|syntax| {
            let found = capture_groups(&syntax.opens, line)?;
            let terminator = syntax.last_line.as_deref().or(found.get(2).map(|delimiter| delimiter.as_str()))?;
            Some(BannerOpening { syntax, name: found.get(1)?.as_str(), terminator, rest: &line[found[0].len()..] })
        })
    }

    pub(in crate::device) fn banner_text_prompt(&self) -> Option<&regex::Regex> {
        self.invitation.as_deref()
    }

    pub(in crate::device) fn ends_inside_banner(&self, lines: &[String]) -> bool {
        let mut lines = lines.iter().map(String::as_str);
        while let Some(opening) = lines.find_map(|line| self.banner_opening(line).filter(|it| !it.may_stand_alone())) {
            if opening.read_text(&mut lines).is_none() {
                return true;
            }
        }
        false
    }
}
