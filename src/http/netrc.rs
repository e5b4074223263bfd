//! Credentials in a `.netrc` file.

/// Returns the `user:password` of the entry for `machine`, or of the `default` entry if there is none.
pub(super) fn find_credentials(file: &str, machine: &str) -> Option<String> {
    let mut words = shlex::Shlex::new(file);
    let mut entries: Vec<(Option<String>, String, String)> = Vec::new();
    while let Some(word) = words.next() {
        match (word.as_str(), entries.last_mut()) {
            ("machine", _) => entries.push((Some(words.next()?), String::new(), String::new())),
            ("default", _) => entries.push((None, String::new(), String::new())),
            ("login" | "user", Some(entry)) => entry.1 = words.next()?,
            ("password", Some(entry)) => entry.2 = words.next()?,
            _ => {}
        }
    }
    let find = |wanted| entries.iter().find(|(name, ..)| name.as_deref() == wanted);
    let (_, user, password) = find(Some(machine)).or_else(|| find(None))?;
    (!user.is_empty() && !password.is_empty()).then(|| format!("{user}:{password}"))
}
