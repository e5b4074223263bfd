//! Expands `${name}` and its string functions as Flux does. The syntax looks like Bash's, but differs in many details.

use std::ops::Range;

use itertools::Itertools;
use regex::Regex;

const MAX_NESTING: usize = 64;

/// Longer operators come first, so that the first match is the right one.
const OPERATORS: &[&str] =
    &[":=", ":-", ":?", ":+", "//", "/#", "/%", "##", "%%", "^^", ",,", "^,", ",^", "=", ":", "/", "#", "%", "^", ","];

/// Text, and whether any of it comes from a secret.
#[derive(Clone, Default)]
pub(super) struct Expansion {
    pub text: String,
    pub is_secret: bool,
}

/// A part of the text.
pub(super) enum Piece<'a> {
    Literal(String),
    Expression(Expression<'a>),
}

pub(super) struct Expression<'a> {
    pub name: &'a str,
    /// All of it, from `${` to `}`.
    pub written: &'a str,
    operator: Operator,
    arguments: Vec<Piece<'a>>,
}

#[derive(Clone, Copy)]
enum Operator {
    None,
    Length,
    Function(&'static str),
}

/// The range of an expression from its `${` up to and including the character that makes it invalid.
pub(super) struct SyntaxError(pub Range<usize>);

pub(super) fn parse(text: &str) -> Result<Vec<Piece<'_>>, SyntaxError> {
    let mut parser = Parser { text, rest: text };
    let mut pieces = Vec::new();
    while !parser.rest.is_empty() {
        let start = parser.offset();
        let piece = parser.piece(&[], &["$$"], 0);
        pieces.push(piece.ok_or_else(|| SyntaxError(start..text.ceil_char_boundary(parser.offset() + 1)))?);
    }
    Ok(pieces)
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn take(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    /// Returns `None` if not even one character is wanted.
    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !is_wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        Some(taken).filter(|taken| !taken.is_empty())
    }

    /// One expression, or else the text up to the next one or to one of `ends`. Each of `escapes` stands for its second
    /// character.
    fn piece(&mut self, ends: &[char], escapes: &[&str], depth: usize) -> Option<Piece<'a>> {
        if self.rest.starts_with("${") {
            return self.expression(depth + 1).map(Piece::Expression);
        }
        let mut literal = String::new();
        while !self.rest.starts_with("${") {
            if let Some(escape) = escapes.iter().find(|escape| self.take(escape)) {
                literal.push_str(&escape[1..]);
            } else if let Some(next) = self.rest.chars().next().filter(|next| !ends.contains(next)) {
                literal.push(next);
                self.rest = &self.rest[next.len_utf8()..];
            } else {
                break;
            }
        }
        (!literal.is_empty()).then_some(Piece::Literal(literal))
    }

    fn expression(&mut self, depth: usize) -> Option<Expression<'a>> {
        let start = self.offset();
        (depth <= MAX_NESTING && self.take("${")).then_some(())?;
        let is_length = self.take("#");
        let name = self.take_while(|c| c.is_alphanumeric() || c == '_')?;
        let (operator, arguments) = if is_length {
            (Operator::Length, Vec::new())
        } else if let Some(function) = OPERATORS.iter().find(|operator| self.take(operator)) {
            (Operator::Function(function), self.arguments(function, depth)?)
        } else {
            (Operator::None, Vec::new())
        };
        self.take("}").then(|| Expression { name, written: &self.text[start..self.offset()], operator, arguments })
    }

    /// Only a default may mix text and expressions, and only a replacement has escapes.
    fn arguments(&mut self, function: &str, depth: usize) -> Option<Vec<Piece<'a>>> {
        const ESCAPES: &[&str] = &["$$", r"\/", r"\\"];
        let mut arguments = Vec::new();
        match function {
            "=" | ":=" | ":-" | ":?" | ":+" => {
                while !self.rest.starts_with('}') {
                    arguments.push(self.piece(&['}'], &[], depth)?);
                }
            }
            ":" => {
                arguments.push(self.piece(&[':', '}'], &[], depth)?);
                if self.take_while(|c| c == ':').is_some() {
                    arguments.push(self.piece(&['}'], &[], depth)?);
                }
            }
            "/" | "//" | "/#" | "/%" => {
                arguments.push(self.piece(&['/'], ESCAPES, depth)?);
                self.take_while(|c| c == '/')?;
                if !self.rest.starts_with('}') {
                    arguments.push(self.piece(&['}'], ESCAPES, depth)?);
                }
            }
            "#" | "##" | "%" | "%%" => arguments.push(self.piece(&['}'], &[], depth)?),
            _ => {}
        }
        Some(arguments)
    }
}

impl<'a> Expression<'a> {
    /// Its variable, and those of the expressions in its arguments.
    pub(super) fn names(&self) -> Vec<&'a str> {
        let nested = self.arguments.iter().filter_map(Piece::expression).flat_map(Self::names);
        std::iter::once(self.name).chain(nested).collect()
    }

    /// Returns `None` if a substring has a negative length or cuts a character in two.
    pub(super) fn expand(&self, value_of: &dyn Fn(&str) -> Expansion) -> Option<Expansion> {
        let argument = |piece: &Piece| match piece {
            Piece::Literal(text) => Some(Expansion { text: text.clone(), is_secret: false }),
            Piece::Expression(nested) => nested.expand(value_of),
        };
        let arguments = self.arguments.iter().map(argument).collect::<Option<Vec<_>>>()?;
        let texts = arguments.iter().map(|argument| argument.text.as_str()).collect_vec();
        let value = value_of(self.name);
        let text = match self.operator {
            Operator::None => return Some(value),
            Operator::Length => value.text.len().to_string(),
            Operator::Function(function) => apply(function, &value.text, &texts)?,
        };
        let has_secret_argument = text != value.text && arguments.iter().any(|argument| argument.is_secret);
        Some(Expansion { text, is_secret: value.is_secret || has_secret_argument })
    }
}

impl<'a> Piece<'a> {
    pub(super) fn expression(&self) -> Option<&Expression<'a>> {
        match self {
            Self::Expression(expression) => Some(expression),
            Self::Literal(_) => None,
        }
    }
}

fn apply(function: &str, value: &str, arguments: &[&str]) -> Option<String> {
    let replacement = arguments.get(1).copied().unwrap_or_default();
    Some(match (function, arguments) {
        // `:?` and `:+` give a default too, and no form tells an empty variable from one that is not set.
        ("=" | ":=" | ":-" | ":?" | ":+", _) if value.is_empty() => arguments.concat(),
        ("^", _) => change_case(value, 1, char::to_uppercase),
        ("^^", _) => change_case(value, usize::MAX, char::to_uppercase),
        (",", _) => change_case(value, 1, char::to_lowercase),
        (",,", _) => change_case(value, usize::MAX, char::to_lowercase),
        (":", _) => substring(value, arguments)?.into(),
        ("/", [old, ..]) => value.replacen(old, replacement, 1),
        ("//", [old, ..]) => value.replace(old, replacement),
        ("/#", [old, new]) => value.strip_prefix(old).map_or(value.into(), |rest| format!("{new}{rest}")),
        ("/%", [old, new]) => value.strip_suffix(old).map_or(value.into(), |rest| format!("{rest}{new}")),
        ("#" | "##", [pattern]) => without_start(value, pattern, function == "##").into(),
        // Flux reads the pattern backwards too, so that a class such as `[0-9]` does not match at the end.
        ("%" | "%%", [pattern]) => backwards(without_start(&backwards(value), &backwards(pattern), function == "%%")),
        _ => value.into(),
    })
}

/// Changes the first `count` characters, except those that would become several, such as `ß`.
fn change_case<I: Iterator<Item = char>>(value: &str, count: usize, change: fn(char) -> I) -> String {
    let changed = |(index, c)| if index < count { change(c).exactly_one().unwrap_or(c) } else { c };
    value.chars().enumerate().map(changed).collect()
}

/// The offset and the length count bytes. If either is not a number, the whole value is the result.
fn substring<'a>(value: &'a str, arguments: &[&str]) -> Option<&'a str> {
    let Ok(numbers) = arguments.iter().map(|number| number.parse()).collect::<Result<Vec<isize>, _>>() else {
        return Some(value);
    };
    let offset = *numbers.first()?;
    let start = usize::try_from(offset).unwrap_or(value.len().saturating_add_signed(offset));
    let end = numbers.get(1).map_or(Some(usize::MAX), |length| start.checked_add_signed(*length))?;
    value.get(start.min(value.len())..end.min(value.len()))
}

fn backwards(text: &str) -> String {
    text.chars().rev().collect()
}

/// Removes the shortest or the longest start that matches and is not empty. An invalid pattern matches nothing.
fn without_start<'a>(value: &'a str, pattern: &str, is_longest: bool) -> &'a str {
    let Some(regex) = glob_to_regex(pattern) else { return value };
    let mut ends = value.char_indices().map(|(at, c)| at + c.len_utf8()).filter(|end| regex.is_match(&value[..*end]));
    &value[if is_longest { ends.next_back() } else { ends.next() }.unwrap_or(0)..]
}

/// These patterns have `\` as an escape and `^` to negate a class, which the `glob` crate does not know.
fn glob_to_regex(pattern: &str) -> Option<Regex> {
    let literal = |c: char| format!(r"\x{{{:x}}}", u32::from(c));
    let member = |chars: &mut std::iter::Peekable<std::str::Chars>| match chars.next()? {
        '-' | ']' => None,
        '\\' => chars.next(),
        other => Some(other),
    };
    let mut regex = String::new();
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        regex += &match c {
            '*' => ".*".into(),
            '?' => ".".into(),
            '\\' => literal(chars.next()?),
            '[' => {
                let mut class = String::from(if chars.next_if_eq(&'^').is_some() { "[^" } else { "[" });
                loop {
                    let low = member(&mut chars)?;
                    let high = if chars.next_if_eq(&'-').is_some() { member(&mut chars)? } else { low };
                    class += &if low <= high { format!("{}-{}", literal(low), literal(high)) } else { "[a&&b]".into() };
                    if chars.next_if_eq(&']').is_some() {
                        break class + "]";
                    }
                }
            }
            other => literal(other),
        };
    }
    Regex::new(&format!("(?s)^{regex}$")).ok()
}
