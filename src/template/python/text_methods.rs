//! The methods of Python's `str`. Positions count characters.

use super::{Arguments, Dict, Live, encodings, format, slice};
use crate::template::fault::{Fault, Outcome};
use crate::template::limits;
use crate::value::{Text, Value};

#[rustfmt::skip]
pub(super) const NAMES: &[&str] = &[
    "capitalize", "casefold", "center", "count", "encode", "endswith", "expandtabs", "find", "format", "format_map",
    "index", "isalnum", "isalpha", "isascii", "isdecimal", "isdigit", "isidentifier", "islower", "isnumeric",
    "isprintable", "isspace", "istitle", "isupper", "join", "ljust", "lower", "lstrip", "maketrans",
    "partition", "removeprefix",
    "removesuffix", "replace", "rfind", "rindex", "rjust", "rpartition", "rsplit", "rstrip", "split", "splitlines",
    "startswith", "strip", "swapcase", "title", "translate", "upper", "zfill",
];

pub(super) fn call(text: &Text, name: &str, arguments: Arguments) -> Outcome {
    match name {
        "split" | "rsplit" => split(text, name, arguments),
        "strip" | "lstrip" | "rstrip" => strip(text, name, arguments),
        "find" | "rfind" | "index" | "rindex" | "count" | "startswith" | "endswith" => search(text, name, arguments),
        "center" | "ljust" | "rjust" | "zfill" => pad(text, name, arguments),
        "partition" | "rpartition" | "removeprefix" | "removesuffix" => cut(text, name, arguments),
        "replace" => replace(text, arguments),
        "format" => format::braces(text, &arguments),
        "format_map" => {
            let entries = arguments.require(name, ["mapping"])?[0].dict()?.entries();
            let keywords = entries.into_iter().map(|(key, value)| (key.to_string().into(), value)).collect();
            format::braces(text, &Arguments { positional: Vec::new(), keywords })
        }
        "join" => {
            let mut joined = String::new();
            for (at, item) in arguments.require(name, ["iterable"])?[0].items()?.iter().enumerate() {
                limits::append(&mut joined, format_args!("{}{}", if at == 0 { "" } else { text }, item.text()?))?;
            }
            Ok(joined.into())
        }
        "splitlines" => {
            let [keep_ends] = arguments.bind(name, ["keepends"])?;
            Ok(lines(text, keep_ends.map_or(Ok(false), |keep| keep.is_true())?))
        }
        "expandtabs" => {
            let [size] = arguments.bind(name, ["tabsize"])?;
            expand_tabs(text, count(size)?.unwrap_or(8))
        }
        "encode" => encodings::encode(text, arguments),
        "maketrans" => translation(arguments),
        "translate" => translate(text, arguments.require(name, ["table"])?[0].dict()?),
        _ => arguments.bind(name, []).map(|_| describe(text, name)),
    }
}

/// A table for `translate`, from code points to what replaces them.
fn translation(arguments: Arguments) -> Outcome {
    let code = |c: char| Value::from(u32::from(c));
    let (from, to, dropped) = match arguments.bind("maketrans", ["x", "y", "z"])? {
        [Some(table), None, None] => {
            let key = |key: Value| key.as_str().and_then(|key| key.parse().ok()).map_or(key, code);
            return Ok(Dict::of(table.dict()?.entries().into_iter().map(|(from, to)| (key(from), to))));
        }
        [Some(from), Some(to), dropped] if from.len()? == to.len()? => (from, to, optional_text(dropped)?),
        _ => return Err(Fault::new("`maketrans` needs a mapping, or two pieces of text of the same length")),
    };
    let replaced = from.text()?.chars().map(code).zip(to.text()?.chars().map(|c| code(c).into()));
    Ok(Dict::of(replaced.chain(dropped.unwrap_or_default().chars().map(|c| (code(c), Live::NONE)))))
}

fn translate(text: &str, table: &Dict) -> Outcome {
    let mut translated = String::new();
    for c in text.chars() {
        match table.get(&u32::from(c).into()) {
            None => translated.push(c),
            Some(Live::Scalar(Value::Null)) => {}
            Some(Live::Scalar(Value::Int(code))) if let Some(c) = code.try_into().ok().and_then(char::from_u32) => {
                translated.push(c)
            }
            Some(other) => limits::append(&mut translated, other.text()?)?,
        }
    }
    Ok(translated.into())
}

/// A number that is not negative, if one was given.
fn count(given: Option<Live>) -> Outcome<Option<usize>> {
    Ok(given.map(|number| number.integer()).transpose()?.and_then(|number| number.try_into().ok()))
}

fn optional_text(given: Option<Live>) -> Outcome<Option<Text>> {
    given.filter(|given| !given.is_none()).map(|given| given.text().cloned()).transpose()
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

fn split(text: &str, name: &str, arguments: Arguments) -> Outcome {
    let [separator, most] = arguments.bind(name, ["sep", "maxsplit"])?;
    let (most, is_backward) = (count(most)?.unwrap_or(usize::MAX).saturating_add(1), name == "rsplit");
    let mut pieces: Vec<&str> = match optional_text(separator)? {
        Some(separator) if separator.is_empty() => return Err(Fault::new("the separator cannot be empty")),
        Some(separator) if is_backward => text.rsplitn(most, separator.as_str()).collect(),
        Some(separator) => text.splitn(most, separator.as_str()).collect(),
        None => words(text, most, is_backward),
    };
    if is_backward {
        pieces.reverse();
    }
    limits::check_items("the list of pieces", pieces.len())?;
    Ok(pieces.into_iter().collect())
}

/// At most `most` words, from the end if `is_backward`. The last holds all that is left.
fn words(mut text: &str, most: usize, is_backward: bool) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        text = if is_backward { text.trim_end_matches(is_space) } else { text.trim_start_matches(is_space) };
        if text.is_empty() {
            return words;
        }
        let cut = if is_backward {
            text.rsplit_once(is_space).map(|(rest, word)| (word, rest))
        } else {
            text.split_once(is_space)
        };
        let (word, rest) = cut.filter(|_| words.len() + 1 < most).unwrap_or((text, ""));
        words.push(word);
        text = rest;
    }
}

fn lines(mut text: &str, keeps_ends: bool) -> Live {
    let ends_line = |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    std::iter::from_fn(|| {
        let end = Some(text).filter(|text| !text.is_empty())?.find(ends_line).unwrap_or(text.len());
        let next = if text[end..].starts_with("\r\n") { end + 2 } else { text.ceil_char_boundary(end + 1) };
        let line = &text[..if keeps_ends { next } else { end }];
        text = &text[next..];
        Some(line)
    })
    .collect()
}

fn strip(text: &str, name: &str, arguments: Arguments) -> Outcome {
    let [characters] = arguments.bind(name, ["chars"])?;
    let characters = optional_text(characters)?;
    let is_stripped = |c| characters.as_ref().map_or(is_space(c), |characters| characters.contains(c));
    Ok(match name {
        "lstrip" => text.trim_start_matches(is_stripped),
        "rstrip" => text.trim_end_matches(is_stripped),
        _ => text.trim_matches(is_stripped),
    }
    .into())
}

fn search(text: &Text, name: &str, arguments: Arguments) -> Outcome {
    let [wanted, start, end] = arguments.bind(name, ["sub", "start", "end"])?;
    let wanted = wanted.ok_or_else(|| Arguments::lacking(name, "sub"))?;
    let (mut window, mut skipped) = (Live::from(text.clone()), 0);
    if start.is_some() || end.is_some() {
        let start = start.filter(|start| !start.is_none()).unwrap_or(0_usize.into());
        skipped = slice(&window, &Live::NONE, &start, &Live::NONE)?.len()?;
        window = slice(&window, &start, &end.unwrap_or(Live::NONE), &Live::NONE)?;
    }
    let window = window.text()?;
    if name.ends_with("with") {
        let choices = if let Live::List(choices) = &wanted { choices.items()? } else { vec![wanted] };
        let choices = choices.iter().map(|choice| choice.text().map(Text::as_str)).collect::<Outcome<Vec<_>>>()?;
        let fits = |choice| if name == "startswith" { window.starts_with(choice) } else { window.ends_with(choice) };
        return Ok(choices.into_iter().any(fits).into());
    }
    let wanted = wanted.text()?.as_str();
    if name == "count" {
        return Ok(window.matches(wanted).count().into());
    }
    match if name.starts_with('r') { window.rfind(wanted) } else { window.find(wanted) } {
        Some(at) => Ok((skipped + window[..at].chars().count()).into()),
        None if name.ends_with("find") => Ok((-1_i128).into()),
        None => Err(Fault::new(format!("`{wanted}` is not in the text"))),
    }
}

fn pad(text: &str, name: &str, arguments: Arguments) -> Outcome {
    let [width, fill] = arguments.bind(name, ["width", "fillchar"])?;
    let width = count(Some(width.ok_or_else(|| Arguments::lacking(name, "width"))?))?.unwrap_or(0);
    limits::check_text(width)?;
    let fill = optional_text(fill)?.unwrap_or_else(|| " ".into());
    if fill.chars().count() != 1 {
        return Err(Fault::new(format!("`{name}` fills with exactly one character")));
    }
    let missing = width.saturating_sub(text.chars().count());
    let before = match name {
        "zfill" => {
            let (sign, digits) = text.split_at(text.starts_with(['+', '-']).into());
            return Ok(format!("{sign}{}{digits}", "0".repeat(missing)).into());
        }
        "ljust" => 0,
        "rjust" => missing,
        _ => missing / 2 + (missing & width & 1),
    };
    Ok(format!("{}{text}{}", fill.repeat(before), fill.repeat(missing - before)).into())
}

fn cut(text: &str, name: &str, arguments: Arguments) -> Outcome {
    let [piece] = arguments.require(name, ["text"])?;
    let piece = piece.text()?.as_str();
    let parts = match name {
        "removeprefix" => return Ok(text.strip_prefix(piece).unwrap_or(text).into()),
        "removesuffix" => return Ok(text.strip_suffix(piece).unwrap_or(text).into()),
        _ if piece.is_empty() => return Err(Fault::new("the separator cannot be empty")),
        "partition" => text.split_once(piece).map_or([text, "", ""], |(before, after)| [before, piece, after]),
        _ => text.rsplit_once(piece).map_or(["", "", text], |(before, after)| [before, piece, after]),
    };
    Ok(Live::tuple(parts.map(Live::from)))
}

fn replace(text: &str, arguments: Arguments) -> Outcome {
    let [Some(old), Some(new), most] = arguments.bind("replace", ["old", "new", "count"])? else {
        return Err(Arguments::lacking("replace", "new"));
    };
    let (old, new, most) = (old.text()?.as_str(), new.text()?, count(most)?.unwrap_or(usize::MAX));
    limits::check_text(text.matches(old).take(most).count().saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, most).into())
}

fn expand_tabs(text: &str, size: usize) -> Outcome {
    limits::check_text(text.matches('\t').count().saturating_mul(size))?;
    let (mut expanded, mut column) = (String::new(), 0);
    for c in text.chars() {
        let (shown, times) = if c == '\t' { (' ', size - column % size.max(1)) } else { (c, 1) };
        expanded.extend(std::iter::repeat_n(shown, times));
        column = if matches!(c, '\n' | '\r') { 0 } else { column + times };
    }
    Ok(expanded.into())
}

/// The methods without arguments.
fn describe(text: &str, name: &str) -> Live {
    let all = |holds: fn(char) -> bool| (!text.is_empty() && text.chars().all(holds)).into();
    let (has_upper, has_lower) = (|| text.chars().any(char::is_uppercase), || text.chars().any(char::is_lowercase));
    match name {
        "upper" => text.to_uppercase().into(),
        "lower" => text.to_lowercase().into(),
        "casefold" => text.to_uppercase().to_lowercase().into(),
        "capitalize" => recase(text, |before, _| before.is_none()).into(),
        "swapcase" => recase(text, |_, c| c.is_lowercase()).into(),
        "title" => title(text).into(),
        "isalnum" => all(char::is_alphanumeric),
        "isalpha" => all(char::is_alphabetic),
        "isdecimal" | "isdigit" => all(|c| c.is_ascii_digit()),
        "isnumeric" => all(char::is_numeric),
        "isspace" => all(is_space),
        "isascii" => text.is_ascii().into(),
        "isprintable" => text.chars().all(|c| c == ' ' || !(c.is_control() || c.is_whitespace())).into(),
        "islower" => (has_lower() && !has_upper()).into(),
        "isupper" => (has_upper() && !has_lower()).into(),
        "istitle" => (has_upper() && title(text) == text).into(),
        _ if text.starts_with(char::is_numeric) => false.into(),
        _ => all(|c| c.is_alphanumeric() || c == '_'),
    }
}

fn title(text: &str) -> String {
    recase(text, |before, _| !before.is_some_and(|before| before.is_lowercase() || before.is_uppercase()))
}

/// `is_raised` decides, from a character and the one before it, between upper and lower case.
fn recase(text: &str, is_raised: impl Fn(Option<char>, char) -> bool) -> String {
    let (mut recased, mut before) = (String::new(), None);
    for c in text.chars() {
        if is_raised(before.replace(c), c) {
            recased.extend(c.to_uppercase())
        } else {
            recased.extend(c.to_lowercase())
        }
    }
    recased
}
