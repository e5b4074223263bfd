//! Splitting text into words: a task's `key=value` arguments, and the arguments of a command.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::value::{Error, Map, Result, Text};

const JINJA_BLOCKS: [(&str, &str); 3] = [("{{", "}}"), ("{%", "%}"), ("{#", "#}")];

/// Splits `text` into a map of its `key=value` words and the remaining free-form text, which keeps its spacing.
///
/// `is_option` selects the keys for the map. Other `key=value` words stay in the free-form text. All pieces keep the
/// location and trust of `text`.
pub fn split_arguments(text: &Text, is_option: &dyn Fn(&str) -> bool) -> Result<(Map, Option<Text>)> {
    let mut options = Map::new();
    let mut rest = String::new();
    let mut ends_in_option = false;
    for Word { body, separator_after } in split_words(text).map_err(|error| error.at(text.location()))? {
        let equals = body.match_indices('=').map(|(at, _)| at).find(|at| *at > 0 && !body[..*at].ends_with('\\'));
        let option = equals.map(|at| (&body[..at], &body[at + 1..])).filter(|(key, _)| is_option(key.trim()));
        ends_in_option = option.is_some();
        match option {
            Some((key, value)) => {
                options.replace(text.derive(key.trim()).into(), text.derive(unquote(unescape(value).trim())).into());
                // Keep the line break after a removed option, because the next line of a script is another command.
                if let Some(at) = separator_after.find('\n').filter(|_| !rest.is_empty() && !rest.ends_with('\n')) {
                    rest.truncate(rest.trim_end_matches(' ').len());
                    rest += &separator_after[at..];
                }
            }
            None if equals.is_none() => rest.extend([body.replace("\\=", "="), separator_after]),
            None => rest.extend([body, separator_after]),
        }
    }
    let rest = if ends_in_option { rest.trim_end() } else { rest.trim_start_matches(' ') };
    Ok((options, (!rest.trim().is_empty()).then(|| text.derive(rest))))
}

#[derive(Default)]
struct Word {
    body: String,
    /// The spaces and line breaks that follow the word.
    separator_after: String,
}

/// Splits at spaces and line breaks outside quotes and Jinja blocks. A backslash on its own joins two lines.
fn split_words(text: &str) -> Result<Vec<Word>> {
    let mut words = Vec::new();
    let mut word = Word::default();
    let mut quote = None;
    let mut depths = [0; JINJA_BLOCKS.len()];
    for piece in text.split_inclusive([' ', '\n']) {
        let (body, separator) = piece.split_at(piece.trim_end_matches([' ', '\n']).len());
        if body == "\\" && quote.is_none() {
            continue;
        }
        if !body.is_empty() && !word.separator_after.is_empty() {
            words.push(std::mem::take(&mut word));
        }
        word.body += body;
        quote = quote_after(body, quote);
        for (depth, (open, close)) in depths.iter_mut().zip(JINJA_BLOCKS) {
            *depth = (*depth + body.matches(open).count()).saturating_sub(body.matches(close).count());
        }
        let is_open = quote.is_some() || depths.iter().any(|depth| *depth > 0);
        *(if is_open { &mut word.body } else { &mut word.separator_after }) += separator;
    }
    let open_block = depths.iter().zip(JINJA_BLOCKS).find(|(depth, _)| **depth > 0).map(|(_, (open, _))| open.into());
    if let Some(open) = quote.map(String::from).or(open_block) {
        return Err(Error::syntax(format!("cannot split the arguments: a `{open}` is never closed"))
            .hint("arguments that are written as a mapping, such as a command under `cmd`, are not split"));
    }
    words.push(word);
    Ok(words)
}

/// Returns the quote that is still open at the end of `text`. `before` is the quote that was open at its start.
fn quote_after(text: &str, before: Option<char>) -> Option<char> {
    let quotes = text.char_indices().filter(|(at, c)| matches!(c, '"' | '\'') && !text[..*at].ends_with('\\'));
    quotes.fold(before, |open, (_, quote)| if open == Some(quote) { None } else { open.or(Some(quote)) })
}

fn unquote(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

/// Decodes Python's string escapes, except for octal ones. Any other backslash is kept.
pub fn unescape(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\\([\\'"abfnrtv]|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8})"#)
            .expect("the pattern is valid")
    });
    if !text.contains('\\') {
        return text.into();
    }
    ESCAPE.replace_all(text, |found: &Captures| match &found[1] {
        "a" => "\x07".to_owned(),
        "b" => "\x08".to_owned(),
        "f" => "\x0c".to_owned(),
        "n" => "\n".to_owned(),
        "r" => "\r".to_owned(),
        "t" => "\t".to_owned(),
        "v" => "\x0b".to_owned(),
        itself @ ("\\" | "'" | "\"") => itself.to_owned(),
        code => {
            let character = u32::from_str_radix(&code[1..], 16).ok().and_then(char::from_u32);
            character.map_or_else(|| found[0].to_owned(), String::from)
        }
    })
}

/// Splits as Python's `shlex` does. Unlike in a shell, `#` starts no comment, and `"\$"` keeps its backslash.
pub fn split_command(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        let literal = match (quote, character) {
            (None, ' ' | '\t' | '\r' | '\n') => {
                words.extend(word.take());
                continue;
            }
            (None, '"' | '\'') | (Some('"'), '"') | (Some('\''), '\'') => {
                quote = quote.xor(Some(character));
                None
            }
            (None, '\\') => Some(characters.next()?),
            (Some('"'), '\\') => characters.next_if(|next| matches!(next, '"' | '\\')).or(Some('\\')),
            _ => Some(character),
        };
        word.get_or_insert_default().extend(literal);
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use super::{split_arguments, split_command};
    use crate::value::Value;

    fn split(text: &str, is_option: &dyn Fn(&str) -> bool) -> String {
        let (options, rest) = split_arguments(&text.into(), is_option).unwrap();
        format!("{} {}", Value::from(options), Value::from(rest).repr())
    }

    #[test]
    fn values_may_hold_quotes_escapes_and_jinja() {
        for (text, expected) in [
            (r#"a=" x " b=x"y z" c= d='e=f'"#, r#"{'a': ' x ', 'b': 'x"y z"', 'c': '', 'd': 'e=f'} None"#),
            (r#"a="\"q\"\t\x41\u00e9\101\d\n""#, r#"{'a': '"q"\tAé\\101\\d\n'} None"#),
            ("a={{ x }}{{ y\n z }} b={% if c %}d\n", r"{'a': '{{ x }}{{ y\n z }}', 'b': '{% if c %}d'} None"),
            (r"=a b\=c a=1 a=2", "{'a': '2'} '=a b=c'"),
        ] {
            assert_eq!(split(text, &|_| true), expected);
        }
    }

    #[test]
    fn a_command_keeps_its_spacing_and_lines() {
        for (text, expected) in [
            ("echo  x=\\t chdir=/  'a  b'", r#"{'chdir': '/'} "echo  x=\\t 'a  b'""#),
            ("chdir=/\na\n b\n\n", r"{'chdir': '/'} 'a\n b\n\n'"),
            ("a chdir=/\nb", r"{'chdir': '/'} 'a\nb'"),
            ("a chdir=/\n", "{'chdir': '/'} 'a'"),
            ("a \\\n  b \"c \\\n d\"", r#"{} 'a   b "c \\\n d"'"#),
        ] {
            assert_eq!(split(text, &|key| key == "chdir"), expected);
        }
    }

    #[test]
    fn the_error_names_an_unclosed_quote_or_block() {
        for (text, open) in [("echo it's", "`'`"), ("a={{ x", "`{{`")] {
            assert!(split_arguments(&text.into(), &|_| true).unwrap_err().message.contains(open));
        }
    }

    #[test]
    fn words_are_split_as_in_python() {
        for (line, words) in [
            ("a  'b c'\"d\"\n#e ''", &["a", "b cd", "#e", ""][..]),
            (r#"a\ b "\$\"\\" '\' "it's""#, &["a b", r#"\$"\"#, r"\", "it's"]),
        ] {
            assert_eq!(split_command(line).unwrap(), words);
        }
        assert_eq!([split_command("it's"), split_command("a\\")], [None, None]);
    }
}
