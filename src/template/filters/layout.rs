//! Filters that lay text out: indenting, padding, cutting, wrapping and commenting.

use itertools::Itertools;

use super::input::{self, stringify};
use super::{Filter, PluginCall};
use crate::template::plugin::check_result_size;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.indent"], &["width", "first", "blank"], indent),
    Filter::new(&["ansible.builtin.center"], &["width"], center),
    Filter::new(&["ansible.builtin.truncate"], &["length", "killwords", "end", "leeway"], truncate),
    Filter::new(
        &["ansible.builtin.wordwrap"],
        &["width", "break_long_words", "wrapstring", "break_on_hyphens"],
        wordwrap,
    ),
    Filter::new(&["ansible.builtin.comment"], COMMENT_PARAMETERS, comment),
];

const COMMENT_PARAMETERS: &[&str] =
    &["style", "decoration", "beginning", "end", "prefix", "prefix_count", "postfix", "postfix_count", "newline"];

/// One level of indentation, given as text or as a number of spaces.
pub(super) fn indentation(call: &PluginCall, name: &str, default: usize) -> Result<String> {
    match call.get(name) {
        Some(Value::Text(text)) => Ok(text.to_string()),
        _ => checked_repeat(" ", call.size(name, default)?),
    }
}

fn checked_repeat(text: &str, count: usize) -> Result<String> {
    check_result_size(count, text.len())?;
    Ok(text.repeat(count))
}

fn indent(value: &Value, call: &PluginCall) -> Result<Value> {
    let text = format!("{}\n", input::text(value)?);
    let margin = indentation(call, "width", 4)?;
    check_result_size(input::lines(&text).count(), margin.len())?;
    let first = call.flag("first", false);
    let blank = call.flag("blank", false);
    let mut lines = input::lines(&text).enumerate().map(|(index, line)| {
        let is_indented = if index == 0 { first } else { blank || !line.is_empty() };
        [if is_indented { margin.as_str() } else { "" }, line].concat()
    });
    Ok(lines.join("\n").into())
}

fn center(value: &Value, call: &PluginCall) -> Result<Value> {
    let text = stringify(value);
    let width = call.size("width", 80)?;
    let spare = width.saturating_sub(text.chars().count());
    let left = spare / 2 + (spare & width & 1);
    Ok([checked_repeat(" ", left)?, text.into_owned(), checked_repeat(" ", spare - left)?].concat().into())
}

fn truncate(value: &Value, call: &PluginCall) -> Result<Value> {
    let text = input::text(value)?;
    let length = call.size("length", 255)?;
    let end = call.text_or("end", "...")?;
    let room = length.checked_sub(end.chars().count());
    let room = room.ok_or_else(|| Error::new(format!("a length of {length} leaves no room for `{end}`")))?;
    if text.chars().count() <= length.saturating_add(call.size("leeway", 5)?) {
        return Ok(value.clone());
    }
    let (kept, _) = split_after(text, room);
    let words = kept.rsplit_once(' ').filter(|_| !call.flag("killwords", false));
    Ok([words.map_or(kept, |(words, _)| words), end].concat().into())
}

fn split_after(text: &str, characters: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(characters).map_or(text.len(), |(index, _)| index))
}

struct TextWrapper {
    width: usize,
    break_long_words: bool,
    break_on_hyphens: bool,
}

fn wordwrap(value: &Value, call: &PluginCall) -> Result<Value> {
    let wrapper = TextWrapper {
        width: call.size("width", 79)?,
        break_long_words: call.flag("break_long_words", true),
        break_on_hyphens: call.flag("break_on_hyphens", true),
    };
    if wrapper.width == 0 {
        return Err(Error::new("`width` must be 1 or more"));
    }
    let text = input::text(value)?;
    let newline = call.text_or("wrapstring", "\n")?;
    check_result_size(text.len() / wrapper.width, newline.len())?;
    let paragraphs = input::lines(text).map(|paragraph| Ok(wrapper.wrap(paragraph)?.join(newline)));
    paragraphs.process_results(|mut paragraphs| paragraphs.join(newline).into())
}

impl TextWrapper {
    /// Splits text into the chunks between which a line may end: runs of spaces, words, and parts of words.
    fn chunks<'a>(&self, text: &'a str) -> Result<Vec<&'a str>> {
        const AT_SPACES: &str = r"(?<=[ \t])(?![ \t])|(?<![ \t])(?=[ \t])";
        const AFTER_HYPHEN: &str = r"(?:(?<=[^\W\d]{2}-)|(?<=[^\W\d]-[^\W\d]-))(?=[^\W\d]-?[^\W\d])";
        const AROUND_DASH: &str = r#"(?<=[\w!"'&.,?])(?=--+\w)|(?<=[\w!"'&.,?]--+)(?=\w)"#;
        let rules = if self.break_on_hyphens { &[AT_SPACES, AFTER_HYPHEN, AROUND_DASH][..] } else { &[AT_SPACES] };
        let breaks = PythonRegex::new(&rules.join("|"), RegexFlags::default())?.find_all(text)?;
        let breaks = breaks.iter().filter_map(|found| found.get(0)).map(|found| found.start());
        let edges = std::iter::once(0).chain(breaks).chain([text.len()]).dedup();
        Ok(edges.tuple_windows().map(|(start, end)| &text[start..end]).collect())
    }

    fn wrap(&self, paragraph: &str) -> Result<Vec<String>> {
        let is_blank = |chunk: &mut &str| chunk.trim().is_empty();
        let mut pending = self.chunks(paragraph)?;
        let mut lines = Vec::new();
        pending.reverse();
        while !pending.is_empty() {
            pending.pop_if(|chunk| !lines.is_empty() && is_blank(chunk));
            let mut line = Vec::new();
            let mut room = self.width;
            while let Some(chunk) = pending.pop_if(|chunk| chunk.chars().nth(room).is_none()) {
                room -= chunk.chars().count();
                line.push(chunk);
            }
            if let Some(long) = pending.pop_if(|chunk| chunk.chars().nth(self.width).is_some()) {
                let (head, tail) = self.split_long_word(long, room, line.is_empty());
                line.extend(Some(head).filter(|_| self.break_long_words || tail.is_empty()));
                pending.extend(Some(tail).filter(|tail| !tail.is_empty()));
            }
            line.pop_if(is_blank);
            lines.extend((!line.is_empty()).then(|| line.concat()));
        }
        Ok(lines)
    }

    /// Splits a word that is wider than a line into the part that goes on the current line and the rest.
    fn split_long_word<'a>(&self, word: &'a str, room: usize, starts_line: bool) -> (&'a str, &'a str) {
        if !self.break_long_words {
            return word.split_at(if starts_line { word.len() } else { 0 });
        }
        let (head, _) = split_after(word, room);
        let hyphen = head.rfind('-').filter(|index| self.break_on_hyphens && head[..*index].contains(|c| c != '-'));
        word.split_at(hyphen.map_or(head.len(), |index| index + 1))
    }
}

fn comment(value: &Value, call: &PluginCall) -> Result<Value> {
    let (beginning, decoration, end) = match call.choice("style", &["plain", "erlang", "c", "cblock", "xml"])? {
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        _ => ("", "# ", ""),
    };
    let decoration = call.text_or("decoration", decoration)?;
    let newline = call.text_or("newline", "\n")?;
    let line = |text: &str| if text.is_empty() { String::new() } else { [text, newline].concat() };
    let mut out = line(call.text_or("beginning", beginning)?);
    let prefix = call.text_or("prefix", decoration.trim_end())?;
    let prefix = if prefix == newline { prefix.to_owned() } else { line(prefix) };
    out += &checked_repeat(&prefix, call.size("prefix_count", 1)?)?;
    let text = input::text(value)?;
    check_result_size(text.matches(newline).count(), decoration.len())?;
    let body = [decoration, &text.replace(newline, &[newline, decoration].concat())].concat();
    out += &body.replace(&[decoration, newline].concat(), &[decoration.trim_end(), newline].concat());
    let postfix = [newline, call.text_or("postfix", decoration.trim_end())?].concat();
    out += &checked_repeat(&postfix, call.size("postfix_count", 1)?)?;
    match call.text_or("end", end)? {
        "" => Ok(out.into()),
        end => Ok([&out, newline, end].concat().into()),
    }
}
