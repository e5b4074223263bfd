//! Credentials in a `.netrc` file, read as Python reads them.

/// Returns the `user:password` of the entry for `machine`, or of the `default` entry if there is none.
pub(super) fn find_credentials(file: &str, machine: &str) -> Option<String> {
    let mut rest = file.trim_start_matches('\u{feff}');
    let mut entries: Vec<(Option<String>, String, String)> = Vec::new();
    while let Some(keyword) = next_word(&mut rest) {
        match (keyword.as_str(), entries.last_mut()) {
            ("machine", _) => entries.push((Some(next_word(&mut rest)?), String::new(), String::new())),
            ("default", _) => entries.push((None, String::new(), String::new())),
            ("login" | "user", Some(entry)) => entry.1 = next_word(&mut rest)?,
            ("password", Some(entry)) => entry.2 = next_word(&mut rest)?,
            ("account", _) => drop(next_word(&mut rest)),
            // A macro for FTP ends with an empty line.
            ("macdef", _) => {
                let lines = rest.split_inclusive('\n').enumerate();
                let body = lines.take_while(|(index, line)| *index == 0 || !line.trim().is_empty());
                rest = &rest[body.map(|(_, line)| line.len()).sum::<usize>()..];
            }
            (comment, _) if comment.starts_with('#') => rest = rest.split_once('\n').map_or("", |(_, after)| after),
            _ => {}
        }
    }
    let find = |wanted| entries.iter().rfind(|(name, ..)| name.as_deref() == wanted);
    let (_, user, password) = find(Some(machine)).or_else(|| find(None))?;
    (!user.is_empty() && !password.is_empty()).then(|| format!("{user}:{password}"))
}

/// Unlike in a shell, only a double quote at the start of a word quotes it, so a password may hold any other quote.
fn next_word(rest: &mut &str) -> Option<String> {
    let text = Some(rest.trim_ascii_start()).filter(|text| !text.is_empty())?;
    let quoted = text.strip_prefix('"');
    let mut letters = quoted.unwrap_or(text).chars();
    let mut word = String::new();
    loop {
        *rest = letters.as_str();
        match letters.next() {
            Some('"') if quoted.is_some() => *rest = letters.as_str(),
            Some(space) if quoted.is_none() && space.is_ascii_whitespace() => {}
            None => {}
            Some(letter) => {
                word.extend(if letter == '\\' { letters.next() } else { Some(letter) });
                continue;
            }
        }
        return Some(word);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_hold_quotes() {
        for (file, expected) in [
            ("machine b login v password it's\nmachine a login u password 'q'\n", "u:'q'"),
            ("machine a login u password \"a \\\" b\"", "u:a \" b"),
            ("# don't\r\nmachine a\r\n login u\r\n password a\"b#c\r\n", "u:a\"b#c"),
            ("machine a login u password #x\nmacdef init\nmachine a login m password m\n\n", "u:#x"),
            ("default login d password 0\nmachine a login u password 1\nmachine a login v password 2", "v:2"),
            ("\u{feff}default account login login d password 0", "d:0"),
        ] {
            assert_eq!(find_credentials(file, "a").as_deref(), Some(expected), "{file}");
        }
    }
}
