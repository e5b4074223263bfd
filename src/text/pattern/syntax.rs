//! Rewrites the parts of a Python pattern that fancy-regex would read differently.

use std::str::Chars;

/// Translates a Python pattern to the syntax of fancy-regex. Each `$` is replaced by `dollar`.
pub(super) fn translate(source: &str, dollar: &str) -> Result<String, String> {
    let (flags, body) = split_inline_flags(source);
    let supported_flags = flags.replace(['a', 'u'], "");
    let out = if supported_flags.is_empty() { String::new() } else { format!("(?{supported_flags})") };
    let mut translator = PatternTranslator { rest: body.chars(), out, is_ascii: flags.contains('a') };
    while let Some(c) = translator.rest.next() {
        match c {
            '\\' => translator.translate_escape(false)?,
            '[' => translator.translate_class()?,
            '{' => translator.translate_brace(),
            '$' => translator.out.push_str(dollar),
            '(' if translator.eat("?#") => drop(translator.rest.find(|c| *c == ')')),
            '#' if flags.contains('x') => drop(translator.rest.find(|c| *c == '\n')),
            _ => translator.out.push(c),
        }
    }
    Ok(translator.out)
}

/// Splits a pattern such as `(?im)rest` into its inline flags and the rest.
fn split_inline_flags(source: &str) -> (&str, &str) {
    let group = source.strip_prefix("(?").and_then(|rest| rest.split_once(')'));
    group.filter(|(letters, _)| letters.chars().all(|c| "aimsux".contains(c))).unwrap_or(("", source))
}

/// Parses an octal escape, given the text after the backslash. Returns the character and the number of digits. Outside
/// a character class, one or two digits are a group reference instead, unless the first is 0.
pub(super) fn parse_octal(text: &str, in_class: bool) -> Option<(char, usize)> {
    let digits = text.chars().take(3).take_while(|c| c.is_digit(8)).count();
    let code = u8::from_str_radix(&text[..digits], 8).ok()?;
    (in_class || digits == 3 || text.starts_with('0')).then_some((code.into(), digits))
}

struct PatternTranslator<'a> {
    rest: Chars<'a>,
    out: String,
    is_ascii: bool,
}

impl PatternTranslator<'_> {
    /// Consumes `prefix` if it comes next, and returns whether it did.
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.as_str().strip_prefix(prefix).map(|rest| self.rest = rest.chars()).is_some()
    }

    fn write_literal(&mut self, c: char) {
        self.out.push_str(&format!("\\x{{{:x}}}", u32::from(c)));
    }

    fn translate_escape(&mut self, in_class: bool) -> Result<(), String> {
        if let Some((c, digits)) = parse_octal(self.rest.as_str(), in_class) {
            self.rest.nth(digits - 1);
            self.write_literal(c);
            return Ok(());
        }
        match self.rest.next().ok_or("it ends in a lone backslash")? {
            'b' if in_class => self.write_literal('\x08'),
            'Z' | 'z' if !in_class => self.out.push_str("\\z"),
            c @ ('d' | 'D' | 's' | 'S' | 'w' | 'W') if self.is_ascii => {
                let members = match c.to_ascii_lowercase() {
                    'd' => "0-9",
                    's' => r"\x20\t-\r",
                    _ => "0-9A-Za-z_",
                };
                self.out.extend(["[", if c.is_uppercase() { "^" } else { "" }, members, "]"]);
            }
            c if c.is_ascii_digit() || "AbBdDsSwWafnrtvxuU".contains(c) => self.out.extend(['\\', c]),
            c if c.is_ascii_alphabetic() => return Err(format!("`\\{c}` is not an escape that Python knows")),
            c => self.write_literal(c),
        }
        Ok(())
    }

    /// Translates a character class. Punctuation is escaped, because unlike fancy-regex, Python has no nested classes
    /// and no set operators.
    fn translate_class(&mut self) -> Result<(), String> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        let mut is_first = true;
        let mut may_start_range = false;
        let mut ends_range = false;
        loop {
            match self.rest.next().ok_or("a `[` is not closed")? {
                ']' if !is_first => break,
                '-' if may_start_range && !self.rest.as_str().starts_with(']') => {
                    self.out.push('-');
                    may_start_range = false;
                    ends_range = true;
                    continue;
                }
                '\\' => self.translate_escape(true)?,
                c if c.is_alphanumeric() => self.out.push(c),
                c => self.write_literal(c),
            }
            is_first = false;
            may_start_range = !ends_range;
            ends_range = false;
        }
        self.out.push(']');
        Ok(())
    }

    /// Translates a `{`. In Python it is a literal character unless it starts a repetition count such as `{2,3}`.
    fn translate_brace(&mut self) {
        let is_count =
            |inside: &&str| !inside.is_empty() && inside.replacen(',', "", 1).chars().all(|c| c.is_ascii_digit());
        match self.rest.as_str().split_once('}').map(|(inside, _)| inside).filter(is_count) {
            Some(count) => self.out.push_str(if count.starts_with(',') { "{0" } else { "{" }),
            None => self.write_literal('{'),
        }
    }
}
