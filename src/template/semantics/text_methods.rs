//! The methods of Python's `str`. Positions count characters, not bytes.

use super::{CallArguments, Dict, JinjaValue, encodings, format, slice};
use crate::template::error::{TemplateError, TemplateResult};
use crate::template::limits;
use crate::value::{Text, Value};

#[rustfmt::skip]
pub(super) const METHOD_NAMES: &[&str] = &[
    "capitalize", "casefold", "center", "count", "encode", "endswith", "expandtabs", "find", "format", "format_map",
    "index", "isalnum", "isalpha", "isascii", "isdecimal", "isdigit", "isidentifier", "islower", "isnumeric",
    "isprintable", "isspace", "istitle", "isupper", "join", "ljust", "lower", "lstrip", "maketrans",
    "partition", "removeprefix",
    "removesuffix", "replace", "rfind", "rindex", "rjust", "rpartition", "rsplit", "rstrip", "split", "splitlines",
    "startswith", "strip", "swapcase", "title", "translate", "upper", "zfill",
];

pub(super) fn call(text: &Text, name: &str, arguments: CallArguments) -> TemplateResult {
    match name {
        "split" | "rsplit" => split(text, name, arguments),
        "strip" | "lstrip" | "rstrip" => strip(text, name, arguments),
        "find" | "rfind" | "index" | "rindex" | "count" | "startswith" | "endswith" => search(text, name, arguments),
        "center" | "ljust" | "rjust" | "zfill" => pad(text, name, arguments),
        "partition" | "rpartition" | "removeprefix" | "removesuffix" => {
            partition_or_remove_affix(text, name, arguments)
        }
        "replace" => replace(text, arguments),
        "format" => format::str_format(text, &arguments),
        "format_map" => {
            let entries = arguments.bind_required(name, ["mapping"])?[0].require_dict()?.entries();
            let keywords = entries.into_iter().map(|(key, value)| (key.to_string().into(), value)).collect();
            format::str_format(text, &CallArguments { positional: Vec::new(), keywords })
        }
        "join" => {
            let mut joined = String::new();
            for (index, item) in arguments.bind_required(name, ["iterable"])?[0].items()?.iter().enumerate() {
                limits::append(
                    &mut joined,
                    format_args!("{}{}", if index == 0 { "" } else { text }, item.require_text()?),
                )?;
            }
            Ok(joined.into())
        }
        "splitlines" => {
            let [keep_ends] = arguments.bind(name, ["keepends"])?;
            Ok(split_lines(text, keep_ends.map_or(Ok(false), |keep| keep.is_true())?))
        }
        "expandtabs" => {
            let [size] = arguments.bind(name, ["tabsize"])?;
            expand_tabs(text, optional_count(size)?.unwrap_or(8))
        }
        "encode" => encodings::encode(text, arguments),
        "maketrans" => make_translation_table(arguments),
        "translate" => translate(text, arguments.bind_required(name, ["table"])?[0].require_dict()?),
        _ => arguments.bind(name, []).map(|_| call_without_arguments(text, name)),
    }
}

/// Implements `str.maketrans`: a table from code points to their replacements.
fn make_translation_table(arguments: CallArguments) -> TemplateResult {
    let code = |c: char| Value::from(u32::from(c));
    let (from, to, dropped) = match arguments.bind("maketrans", ["x", "y", "z"])? {
        [Some(table), None, None] => {
            let key = |key: Value| key.as_str().and_then(|key| key.parse().ok()).map_or(key, code);
            return Ok(Dict::of(table.require_dict()?.entries().into_iter().map(|(from, to)| (key(from), to))));
        }
        [Some(from), Some(to), dropped] if from.len()? == to.len()? => (from, to, optional_text(dropped)?),
        _ => return Err(TemplateError::new("`maketrans` needs a mapping, or two pieces of text of the same length")),
    };
    let replaced = from.require_text()?.chars().map(code).zip(to.require_text()?.chars().map(|c| code(c).into()));
    Ok(Dict::of(replaced.chain(dropped.unwrap_or_default().chars().map(|c| (code(c), JinjaValue::NONE)))))
}

fn translate(text: &str, table: &Dict) -> TemplateResult {
    let mut translated = String::new();
    for c in text.chars() {
        match table.get(&u32::from(c).into()) {
            None => translated.push(c),
            Some(JinjaValue::Scalar(Value::Null)) => {}
            Some(JinjaValue::Scalar(Value::Int(code)))
                if let Some(c) = code.try_into().ok().and_then(char::from_u32) =>
            {
                translated.push(c);
            }
            Some(other) => limits::append(&mut translated, other.require_text()?)?,
        }
    }
    Ok(translated.into())
}

/// Reads an optional integer argument. A negative number counts as not given.
fn optional_count(given: Option<JinjaValue>) -> TemplateResult<Option<usize>> {
    Ok(given.map(|number| number.require_integer()).transpose()?.and_then(|number| number.try_into().ok()))
}

fn optional_text(given: Option<JinjaValue>) -> TemplateResult<Option<Text>> {
    given.filter(|given| !given.is_none()).map(|given| given.require_text().cloned()).transpose()
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

fn split(text: &str, name: &str, arguments: CallArguments) -> TemplateResult {
    let [separator, limit] = arguments.bind(name, ["sep", "maxsplit"])?;
    let limit = optional_count(limit)?.unwrap_or(usize::MAX).saturating_add(1);
    let is_backward = name == "rsplit";
    let mut pieces: Vec<&str> = match optional_text(separator)? {
        Some(separator) if separator.is_empty() => return Err(TemplateError::new("the separator cannot be empty")),
        Some(separator) if is_backward => text.rsplitn(limit, separator.as_str()).collect(),
        Some(separator) => text.splitn(limit, separator.as_str()).collect(),
        None => split_words(text, limit, is_backward),
    };
    if is_backward {
        pieces.reverse();
    }
    limits::check_item_count("the list of pieces", pieces.len())?;
    Ok(pieces.into_iter().collect())
}

/// Splits at whitespace into at most `limit` words, from the end if `is_backward`. The last word holds the rest of the
/// text.
fn split_words(mut text: &str, limit: usize, is_backward: bool) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        text = if is_backward { text.trim_end_matches(is_space) } else { text.trim_start_matches(is_space) };
        if text.is_empty() {
            return words;
        }
        let split = if is_backward {
            text.rsplit_once(is_space).map(|(rest, word)| (word, rest))
        } else {
            text.split_once(is_space)
        };
        let (word, rest) = split.filter(|_| words.len() + 1 < limit).unwrap_or((text, ""));
        words.push(word);
        text = rest;
    }
}

fn split_lines(mut text: &str, keeps_ends: bool) -> JinjaValue {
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

fn strip(text: &str, name: &str, arguments: CallArguments) -> TemplateResult {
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

fn search(text: &Text, name: &str, arguments: CallArguments) -> TemplateResult {
    let [wanted, start, end] = arguments.bind(name, ["sub", "start", "end"])?;
    let wanted = wanted.ok_or_else(|| CallArguments::missing_error(name, "sub"))?;
    let mut window = JinjaValue::from(text.clone());
    let mut skipped = 0;
    if start.is_some() || end.is_some() {
        let start = start.filter(|start| !start.is_none()).unwrap_or(0_usize.into());
        skipped = slice(&window, &JinjaValue::NONE, &start, &JinjaValue::NONE)?.len()?;
        window = slice(&window, &start, &end.unwrap_or(JinjaValue::NONE), &JinjaValue::NONE)?;
    }
    let window = window.require_text()?;
    if name.ends_with("with") {
        let choices = if let JinjaValue::List(choices) = &wanted { choices.items()? } else { vec![wanted] };
        let choices =
            choices.iter().map(|choice| choice.require_text().map(Text::as_str)).collect::<TemplateResult<Vec<_>>>()?;
        let fits = |choice| if name == "startswith" { window.starts_with(choice) } else { window.ends_with(choice) };
        return Ok(choices.into_iter().any(fits).into());
    }
    let wanted = wanted.require_text()?.as_str();
    if name == "count" {
        return Ok(window.matches(wanted).count().into());
    }
    match if name.starts_with('r') { window.rfind(wanted) } else { window.find(wanted) } {
        Some(index) => Ok((skipped + window[..index].chars().count()).into()),
        None if name.ends_with("find") => Ok((-1_i128).into()),
        None => Err(TemplateError::new(format!("`{wanted}` is not in the text"))),
    }
}

fn pad(text: &str, name: &str, arguments: CallArguments) -> TemplateResult {
    let [width, fill] = arguments.bind(name, ["width", "fillchar"])?;
    let width = optional_count(Some(width.ok_or_else(|| CallArguments::missing_error(name, "width"))?))?.unwrap_or(0);
    limits::check_text_size(width)?;
    let fill = optional_text(fill)?.unwrap_or_else(|| " ".into());
    if fill.chars().count() != 1 {
        return Err(TemplateError::new(format!("`{name}` fills with exactly one character")));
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

fn partition_or_remove_affix(text: &str, name: &str, arguments: CallArguments) -> TemplateResult {
    let [piece] = arguments.bind_required(name, ["text"])?;
    let piece = piece.require_text()?.as_str();
    let parts = match name {
        "removeprefix" => return Ok(text.strip_prefix(piece).unwrap_or(text).into()),
        "removesuffix" => return Ok(text.strip_suffix(piece).unwrap_or(text).into()),
        _ if piece.is_empty() => return Err(TemplateError::new("the separator cannot be empty")),
        "partition" => text.split_once(piece).map_or([text, "", ""], |(before, after)| [before, piece, after]),
        _ => text.rsplit_once(piece).map_or(["", "", text], |(before, after)| [before, piece, after]),
    };
    Ok(JinjaValue::tuple(parts.map(JinjaValue::from)))
}

fn replace(text: &str, arguments: CallArguments) -> TemplateResult {
    let [Some(old), Some(new), limit] = arguments.bind("replace", ["old", "new", "count"])? else {
        return Err(CallArguments::missing_error("replace", "new"));
    };
    let (old, new) = (old.require_text()?.as_str(), new.require_text()?);
    let limit = optional_count(limit)?.unwrap_or(usize::MAX);
    limits::check_text_size(text.matches(old).take(limit).count().saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, limit).into())
}

fn expand_tabs(text: &str, size: usize) -> TemplateResult {
    limits::check_text_size(text.matches('\t').count().saturating_mul(size))?;
    let mut expanded = String::new();
    let mut column = 0;
    for c in text.chars() {
        let (output, times) = if c == '\t' { (' ', size - column % size.max(1)) } else { (c, 1) };
        expanded.extend(std::iter::repeat_n(output, times));
        column = if matches!(c, '\n' | '\r') { 0 } else { column + times };
    }
    Ok(expanded.into())
}

fn call_without_arguments(text: &str, name: &str) -> JinjaValue {
    let all = |predicate: fn(char) -> bool| (!text.is_empty() && text.chars().all(predicate)).into();
    let (has_upper, has_lower) = (|| text.chars().any(char::is_uppercase), || text.chars().any(char::is_lowercase));
    match name {
        "upper" => text.to_uppercase().into(),
        "lower" => text.to_lowercase().into(),
        "casefold" => text.to_uppercase().to_lowercase().into(),
        "capitalize" => change_case(text, |before, _| before.is_none()).into(),
        "swapcase" => change_case(text, |_, c| c.is_lowercase()).into(),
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
    change_case(text, |before, _| !before.is_some_and(|before| before.is_lowercase() || before.is_uppercase()))
}

/// Changes the case of each character. `wants_upper` receives the previous character and the current one.
fn change_case(text: &str, wants_upper: impl Fn(Option<char>, char) -> bool) -> String {
    let mut recased = String::new();
    let mut before = None;
    for c in text.chars() {
        if wants_upper(before.replace(c), c) {
            recased.extend(c.to_uppercase());
        } else {
            recased.extend(c.to_lowercase());
        }
    }
    recased
}
