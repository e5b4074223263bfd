//! Rewrites the parts of a Python pattern that fancy-regex would read differently.

use std::str::Chars;

/// `dollar` is what `$` becomes.
pub(super) fn translate(source: &str, dollar: &str) -> Result<String, String> {
    let (letters, body) = leading_flags(source);
    let kept = letters.replace(['a', 'u'], "");
    let out = if kept.is_empty() { String::new() } else { format!("(?{kept})") };
    let mut translator = Translator { rest: body.chars(), out, ascii: letters.contains('a') };
    while let Some(c) = translator.rest.next() {
        match c {
            '\\' => translator.escape(false)?,
            '[' => translator.class()?,
            '{' => translator.brace(),
            '$' => translator.out.push_str(dollar),
            '(' if translator.eat("?#") => drop(translator.rest.find(|c| *c == ')')),
            '#' if letters.contains('x') => drop(translator.rest.find(|c| *c == '\n')),
            _ => translator.out.push(c),
        }
    }
    Ok(translator.out)
}

fn leading_flags(source: &str) -> (&str, &str) {
    let group = source.strip_prefix("(?").and_then(|rest| rest.split_once(')'));
    group.filter(|(letters, _)| letters.chars().all(|c| "aimsux".contains(c))).unwrap_or(("", source))
}

/// The character that `\` and the digits at the start of `text` stand for, and the number of those digits.
/// Outside a class, one or two digits name a group instead, unless the first is 0.
pub(super) fn octal(text: &str, in_class: bool) -> Option<(char, usize)> {
    let digits = text.chars().take(3).take_while(|c| c.is_digit(8)).count();
    let code = u8::from_str_radix(&text[..digits], 8).ok()?;
    (in_class || digits == 3 || text.starts_with('0')).then_some((code.into(), digits))
}

struct Translator<'a> {
    rest: Chars<'a>,
    out: String,
    ascii: bool,
}

impl Translator<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.as_str().strip_prefix(prefix).map(|rest| self.rest = rest.chars()).is_some()
    }

    fn literal(&mut self, c: char) {
        self.out.push_str(&format!("\\x{{{:x}}}", u32::from(c)));
    }

    fn escape(&mut self, in_class: bool) -> Result<(), String> {
        if let Some((c, digits)) = octal(self.rest.as_str(), in_class) {
            self.rest.nth(digits - 1);
            self.literal(c);
            return Ok(());
        }
        match self.rest.next().ok_or("it ends in a lone backslash")? {
            'b' if in_class => self.literal('\x08'),
            'Z' | 'z' if !in_class => self.out.push_str("\\z"),
            c @ ('d' | 'D' | 's' | 'S' | 'w' | 'W') if self.ascii => {
                let members = match c.to_ascii_lowercase() {
                    'd' => "0-9",
                    's' => r"\x20\t-\r",
                    _ => "0-9A-Za-z_",
                };
                self.out.extend(["[", if c.is_uppercase() { "^" } else { "" }, members, "]"]);
            }
            c if c.is_ascii_digit() || "AbBdDsSwWafnrtvxuU".contains(c) => self.out.extend(['\\', c]),
            c if c.is_ascii_alphabetic() => return Err(format!("`\\{c}` is not an escape that Python knows")),
            c => self.literal(c),
        }
        Ok(())
    }

    /// Python has no nested classes and no operators on them.
    fn class(&mut self) -> Result<(), String> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        let (mut is_first, mut may_start_range, mut ends_range) = (true, false, false);
        loop {
            match self.rest.next().ok_or("a `[` is not closed")? {
                ']' if !is_first => break,
                '-' if may_start_range && !self.rest.as_str().starts_with(']') => {
                    self.out.push('-');
                    (may_start_range, ends_range) = (false, true);
                    continue;
                }
                '\\' => self.escape(true)?,
                c if c.is_alphanumeric() => self.out.push(c),
                c => self.literal(c),
            }
            (is_first, may_start_range, ends_range) = (false, !ends_range, false);
        }
        self.out.push(']');
        Ok(())
    }

    /// A brace that does not start a count stands for itself.
    fn brace(&mut self) {
        let is_count =
            |inside: &&str| !inside.is_empty() && inside.replacen(',', "", 1).chars().all(|c| c.is_ascii_digit());
        match self.rest.as_str().split_once('}').map(|(inside, _)| inside).filter(is_count) {
            Some(count) => self.out.push_str(if count.starts_with(',') { "{0" } else { "{" }),
            None => self.literal('{'),
        }
    }
}
