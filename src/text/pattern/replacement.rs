//! The replacement text of Python's `re.sub`, with `\1`, `\g<name>` and string escapes.

use super::syntax::parse_octal;
use super::{Captures, PythonRegex};
use crate::value::{Error, Result};

pub(super) struct Replacement(Vec<ReplacementPiece>);

enum ReplacementPiece {
    Text(String),
    Group(usize),
}

impl Replacement {
    pub(super) fn parse(source: &str, pattern: &PythonRegex) -> Result<Self> {
        let mut pieces = Vec::new();
        let mut rest = source;
        while let Some((text, escaped)) = rest.split_once('\\') {
            let (piece, length) = parse_escape(escaped, pattern).map_err(|error| error.context("bad replacement"))?;
            pieces.extend([ReplacementPiece::Text(text.to_owned()), piece]);
            rest = &escaped[length..];
        }
        pieces.push(ReplacementPiece::Text(rest.to_owned()));
        Ok(Self(pieces))
    }

    /// The pieces of text that replace one match. A group that took no part in the match gives an empty piece.
    pub(super) fn pieces<'a>(&'a self, captures: &'a Captures) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|piece| match piece {
            ReplacementPiece::Text(text) => text.as_str(),
            ReplacementPiece::Group(number) => captures.get(*number).map_or("", |group| group.as_str()),
        })
    }
}

/// Parses the text after a backslash. Returns what the escape stands for, and the number of bytes that it takes up.
fn parse_escape(text: &str, pattern: &PythonRegex) -> Result<(ReplacementPiece, usize)> {
    if let Some((c, digits)) = parse_octal(text, false) {
        return Ok((ReplacementPiece::Text(c.into()), digits));
    }
    if let Some((name, _)) = text.strip_prefix("g<").and_then(|rest| rest.split_once('>')) {
        return Ok((ReplacementPiece::Group(pattern.group_number(name)?), name.len() + "g<>".len()));
    }
    let digits = text.chars().take(2).take_while(char::is_ascii_digit).count();
    if digits > 0 {
        let add_hint =
            |error: Error| if digits > 1 { error.hint("before a digit, write `\\g<1>` for `\\1`") } else { error };
        return Ok((ReplacementPiece::Group(pattern.group_number(&text[..digits]).map_err(add_hint)?), digits));
    }
    let c = text.chars().next().ok_or_else(|| Error::new("it ends in a lone backslash"))?;
    match "abfnrtv\\".chars().zip("\x07\x08\x0c\n\r\t\x0b\\".chars()).find(|(letter, _)| *letter == c) {
        Some((_, meaning)) => Ok((ReplacementPiece::Text(meaning.into()), 1)),
        None if c.is_ascii_alphabetic() => Err(Error::new(format!("`\\{c}` is not an escape that Python knows"))),
        None => Ok((ReplacementPiece::Text("\\".into()), 0)),
    }
}
