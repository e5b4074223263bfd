//! Banners: text that a device takes as it is, up to a delimiter or a line that ends it.

use serde::{Deserialize, Serialize};

use super::grammar::{Grammar, groups};
use crate::device::regexp::Regexp;
use crate::value::Error;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BannerSyntax {
    /// Its groups are the banner's name and its delimiter.
    opens: Regexp,
    /// What the device says when it is ready for the text.
    invitation: Regexp,
    /// The line that ends the text, on a platform without delimiters.
    last_line: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Banner {
    pub text: String,
    /// The delimiter to use, unless the text holds it.
    pub delimiter: char,
    /// Ends the text in place of a delimiter.
    pub last_line: Option<String>,
}

impl Banner {
    pub(super) fn new(text: &str, last_line: Option<&str>) -> Self {
        let lines: Vec<_> = text.lines().map(str::trim_end).skip_while(|line| line.is_empty()).collect();
        Self { text: lines.join("\n").trim_end().to_owned(), delimiter: '@', last_line: last_line.map(str::to_owned) }
    }

    /// The opening line, and all that follows it.
    pub(in crate::device) fn typed(&self, name: &str) -> (String, String) {
        if let Some(last_line) = &self.last_line {
            return (name.to_owned(), format!("{}\n{last_line}", self.text));
        }
        let choices = [self.delimiter].into_iter().chain("@#$%&~^|`".chars()).chain('¡'..);
        let is_free = |it: &char| it.is_ascii_graphic() == it.is_ascii() && *it != '?' && !self.text.contains(*it);
        let delimiter = { choices }.find(is_free).unwrap_or(self.delimiter);
        (format!("{name} {delimiter}"), format!("{}\n{delimiter}", self.text))
    }
}

/// A line that opens a banner.
#[derive(Clone, Copy)]
pub(super) struct Opening<'a> {
    grammar: &'a Grammar,
    pub name: &'a str,
    /// The delimiter, or else the last line.
    end: &'a str,
    rest: &'a str,
}

impl<'a> Opening<'a> {
    /// Reads up to the banner's end, if it has one.
    pub fn read(self, following: impl Iterator<Item = &'a str>) -> Option<Banner> {
        let mut text = String::new();
        for line in [self.rest].into_iter().chain(following) {
            let last = match self.grammar.banner_last_line() {
                Some(_) => (line.trim() == self.end).then_some(""),
                None => line.split_once(self.end).map(|(last, _)| last),
            };
            if let Some(last) = last {
                return Some(self.grammar.banner(&(text + last)));
            }
            text.extend([line, "\n"]);
        }
        None
    }

    pub fn unclosed(self) -> Error {
        let what = if self.grammar.banner_last_line().is_some() { "a line" } else { "a second" };
        Error::new(format!("`{}` is not closed by {what} `{}`", self.name, self.end.escape_debug()))
    }
}

impl Grammar {
    pub(super) fn banner(&self, text: &str) -> Banner {
        Banner::new(text, self.banner_last_line())
    }

    pub(super) fn banner_last_line(&self) -> Option<&str> {
        self.banner.as_ref()?.last_line.as_deref()
    }

    pub(super) fn banner_opening<'a>(&'a self, line: &'a str) -> Option<Opening<'a>> {
        let found = groups(&self.banner.as_ref()?.opens, line)?;
        let end = self.banner_last_line().or(found.get(2).map(|it| it.as_str()))?;
        Some(Opening { grammar: self, name: found.get(1)?.as_str(), end, rest: &line[found[0].len()..] })
    }

    pub(in crate::device) fn banner_invitation(&self) -> Option<&regex::Regex> {
        Some(&self.banner.as_ref()?.invitation)
    }

    pub(in crate::device) fn ends_inside_banner(&self, lines: &[String]) -> bool {
        let mut lines = lines.iter().map(String::as_str);
        while let Some(opening) = lines.find_map(|line| self.banner_opening(line)) {
            if opening.read(&mut lines).is_none() {
                return true;
            }
        }
        false
    }
}
