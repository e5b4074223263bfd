//! Parses string literals, with Python's escapes.

use std::iter::Peekable;
use std::str::Chars;

/// Parses one string literal, or joins several adjacent ones.
pub(super) fn parse_string(source: &str, keeps_backslashes: bool) -> Result<String, String> {
    let mut text = String::new();
    let mut quote = None;
    let mut chars = source.chars().peekable();
    while let Some(c) = chars.next() {
        match quote {
            None => quote = Some(c).filter(|c| !c.is_whitespace()),
            Some(quote_char) if c == quote_char => quote = None,
            Some(_) if c != '\\' => text.push(c),
            Some(_) if keeps_backslashes => text.extend(['\\'].into_iter().chain(chars.next())),
            Some(_) => unescape(&mut chars, &mut text)?,
        }
    }
    Ok(text)
}

fn unescape(chars: &mut Peekable<Chars>, text: &mut String) -> Result<(), String> {
    let Some(letter) = chars.next() else { return Ok(()) };
    let mut hexadecimal = |length| {
        let digits: String = chars.by_ref().take(length).take_while(char::is_ascii_hexdigit).collect();
        let code = u32::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == length);
        code.and_then(char::from_u32)
            .ok_or_else(|| format!("`\\{letter}` needs a character's {length} hexadecimal digits"))
    };
    match letter {
        '\n' => {}
        '\\' | '\'' | '"' => text.push(letter),
        'a' => text.push('\x07'),
        'b' => text.push('\x08'),
        'f' => text.push('\x0c'),
        'n' => text.push('\n'),
        'r' => text.push('\r'),
        't' => text.push('\t'),
        'v' => text.push('\x0b'),
        'x' => text.push(hexadecimal(2)?),
        'u' => text.push(hexadecimal(4)?),
        'U' => text.push(hexadecimal(8)?),
        '0'..='7' => {
            let more = std::iter::from_fn(|| chars.next_if(|c| c.is_digit(8))).take(2);
            let digits = [letter].into_iter().chain(more).filter_map(|digit| digit.to_digit(8));
            text.extend(char::from_u32(digits.fold(0, |code, digit| code * 8 + digit)));
        }
        _ => text.extend(['\\', letter]),
    }
    Ok(())
}
