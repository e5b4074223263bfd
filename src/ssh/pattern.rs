//! The wildcard patterns of OpenSSH's `known_hosts` and `ssh_config`.

use glob::{MatchOptions, Pattern};
use itertools::Itertools;

/// Whether one of the patterns matches the name, and none of those that start with `!` does.
pub(super) fn list_matches<'a>(patterns: impl IntoIterator<Item = &'a str>, name: &str) -> bool {
    let mut found = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(excluded) if matches(excluded, name) => return false,
            Some(_) => {}
            None => found |= matches(pattern, name),
        }
    }
    found
}

/// Matches one pattern, ignoring case. Only `*` and `?` are special, because brackets are part of names such as
/// `[host]:2222`.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern.eq_ignore_ascii_case(name);
    }
    let single_stars: String = pattern.chars().dedup_by(|one, next| *one == '*' && *next == '*').collect();
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    Pattern::new(&single_stars.replace('[', "[[]")).is_ok_and(|pattern| pattern.matches_with(name, options))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_stars_and_question_marks_are_special() {
        for (pattern, name, expected) in [
            ("[WEB?.*]:22*", "[web1.lab]:2222", true),
            ("[ab]*", "a1", false),
            ("a**b***", "a/.b", true),
            ("*", "", true),
            ("*a*a*a*a*a*a*a*a*a*a*a*a*b", &"a".repeat(60), false),
        ] {
            assert_eq!(super::matches(pattern, name), expected, "{pattern}");
        }
    }
}
