//! Python's replacement text: `\1`, `\g<name>` and the escapes of a string.

use super::syntax::octal;
use super::{Captures, Pattern};
use crate::value::{Error, Result};

pub(super) struct Replacement(Vec<Piece>);

enum Piece {
    Text(String),
    Group(usize),
}

impl Replacement {
    pub(super) fn parse(source: &str, pattern: &Pattern) -> Result<Self> {
        let (mut pieces, mut rest) = (Vec::new(), source);
        while let Some((text, escaped)) = rest.split_once('\\') {
            let (piece, length) = escape(escaped, pattern).map_err(|error| error.context("bad replacement"))?;
            pieces.extend([Piece::Text(text.to_owned()), piece]);
            rest = &escaped[length..];
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Ok(Self(pieces))
    }

    /// A group that took no part in the match gives nothing.
    pub(super) fn pieces<'a>(&'a self, captures: &'a Captures) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text.as_str(),
            Piece::Group(number) => captures.get(*number).map_or("", |group| group.as_str()),
        })
    }
}

/// What the text after a backslash stands for, and how much of it that takes.
fn escape(text: &str, pattern: &Pattern) -> Result<(Piece, usize)> {
    if let Some((c, digits)) = octal(text, false) {
        return Ok((Piece::Text(c.into()), digits));
    }
    if let Some((name, _)) = text.strip_prefix("g<").and_then(|rest| rest.split_once('>')) {
        return Ok((Piece::Group(pattern.group(name)?), name.len() + "g<>".len()));
    }
    let digits = text.chars().take(2).take_while(char::is_ascii_digit).count();
    if digits > 0 {
        let hinted =
            |error: Error| if digits > 1 { error.hint("before a digit, write `\\g<1>` for `\\1`") } else { error };
        return Ok((Piece::Group(pattern.group(&text[..digits]).map_err(hinted)?), digits));
    }
    let c = text.chars().next().ok_or_else(|| Error::new("it ends in a lone backslash"))?;
    match "abfnrtv\\".chars().zip("\x07\x08\x0c\n\r\t\x0b\\".chars()).find(|(letter, _)| *letter == c) {
        Some((_, meaning)) => Ok((Piece::Text(meaning.into()), 1)),
        None if c.is_ascii_alphabetic() => Err(Error::new(format!("`\\{c}` is not an escape that Python knows"))),
        None => Ok((Piece::Text("\\".into()), 0)),
    }
}
