//! Hides the secrets that nothing has marked, where their form gives them away: private keys, settings such as
//! `DB_PASSWORD=...`, and passwords in URLs. This covers what was on a target already, and files that are copied.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{Secrets, merge};
use crate::value::{is_secret_name, replace_ranges};

/// What the lines so far say about the next ones.
#[derive(Clone, Copy, Default)]
enum LineState {
    #[default]
    Ordinary,
    InPrivateKey,
    /// In a YAML block scalar under a secret key that has this indentation.
    InBlock(usize),
    /// After `name: DB_PASSWORD`, as in a container's `env`.
    AfterSecretName,
}

/// Splits `text` into lines, each with its line break, and hides what looks like a secret in them.
pub(crate) fn hide_recognizable_secrets(text: &str) -> Vec<Cow<'_, str>> {
    let mut state = LineState::default();
    let hide = |line| {
        let ranges = merge(secret_ranges(str::trim_end(line), &mut state));
        if ranges.is_empty() { line.into() } else { replace_ranges(line, &ranges, Secrets::MASK).into() }
    };
    text.split_inclusive('\n').map(hide).collect()
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

fn secret_ranges(line: &str, state: &mut LineState) -> Vec<Range<usize>> {
    static KEY_START: LazyLock<Regex> = LazyLock::new(|| compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"));
    static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| compile(r"://[^\s/:@]*:([^\s/]+)@"));
    static PGPASS_LINE: LazyLock<Regex> =
        LazyLock::new(|| compile(r"^[^:\s#]+:(?:\d{2,5}|\*)(?::[^:\s]+){2}:((?:[^:\\]|\\.)+)$"));
    static PASSWORD_HASH: LazyLock<Regex> = LazyLock::new(|| compile(r"\$(?:1|2[aby]|5|6|y|apr1)\$([\w./$=]{20,})"));
    let indent = line.len() - line.trim_start().len();
    let key_start = match (std::mem::take(state), KEY_START.find(line)) {
        (LineState::InBlock(outer), _) if indent > outer || line.is_empty() => {
            *state = LineState::InBlock(outer);
            return non_empty(indent..line.len());
        }
        (LineState::AfterSecretName, _) if let Some(value) = line.trim_start().strip_prefix("value:") => {
            return value_range(line, line.len() - value.trim_start().len(), state);
        }
        (LineState::InPrivateKey, _) => Some(indent),
        (_, start) => start.map(|start| start.end()),
    };
    if let Some(start) = key_start {
        let end = line[start..].rfind("-----END ").map(|end| start + end);
        *state = if end.is_some() { LineState::Ordinary } else { LineState::InPrivateKey };
        return non_empty(start..end.unwrap_or(line.len()));
    }
    let mut ranges = setting_ranges(line, state);
    let found = [&URL_PASSWORD, &PGPASS_LINE, &PASSWORD_HASH].into_iter().flat_map(|form| form.captures_iter(line));
    ranges.extend(found.filter_map(|found| Some(found.get(1)?.range())));
    ranges
}

fn non_empty(range: Range<usize>) -> Vec<Range<usize>> {
    Vec::from_iter((!range.is_empty()).then_some(range))
}

/// The values of the settings on this line whose names say that they are secret.
fn setting_ranges(line: &str, state: &mut LineState) -> Vec<Range<usize>> {
    // A name followed by `=`, `:`, `=>` or the `>` of an XML element, or a quoted name followed by a comma.
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"([\w.-]+)(?:["']?\]?\s*(?:=>|:=|[=:>])|["'],)\s*"#));
    // Nothing but a name and a value, as in `requirepass hunter2`.
    static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
        compile(
            r#"(?i)^\s*([\w.-]*(?:passw(?:or)?d|requirepass|[_-]pass|passphrase|secret|token|psk))\s+("[^"]*"|\S+);?$"#,
        )
    });
    static ENV_NAME: LazyLock<Regex> = LazyLock::new(|| compile(r#"^\s*(?:- )?name: ["']?([\w.-]+)["']?$"#));
    static NAME_SERVICE: LazyLock<Regex> = LazyLock::new(|| compile(r"^passwd:\s+(?:files|compat|sss|ldap|nis|db)\b"));
    if NAME_SERVICE.is_match(line) {
        return Vec::new();
    }
    if ENV_NAME.captures(line).is_some_and(|found| is_secret_name(&found[1])) {
        *state = LineState::AfterSecretName;
        return Vec::new();
    }
    let mut ranges = Vec::new();
    let mut position = 0;
    while let Some(found) = ASSIGNMENT.captures_at(line, position) {
        position = found.get_match().end();
        let is_path = line[..found.get_match().start()].ends_with('/');
        if is_secret_name(&found[1]) && !is_path {
            ranges.extend(value_range(line, position, state));
            position = ranges.last().map_or(position, |range: &Range<usize>| range.end.max(position));
        }
    }
    let directive = DIRECTIVE.captures(line).filter(|found| is_secret_name(&found[1]) || &found[1] == "requirepass");
    match directive.and_then(|found| found.get(2)).filter(|_| ranges.is_empty()) {
        Some(value) => value_range(line, value.start(), state),
        None => ranges,
    }
}

/// The value that starts at `start`: up to its closing quote, or else to the end of the line.
fn value_range(line: &str, start: usize, state: &mut LineState) -> Vec<Range<usize>> {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"^(?:"((?:[^"\\]|\\.)*)"|'([^']*)')(?:$|[\s,;)}\]/>])"#));
    const NOT_SECRET: &[&str] =
        &["", "true", "false", "yes", "no", "on", "off", "null", "none", "~", "{", "[", "{}", "[]"];
    let rest = &line[start..];
    if rest.starts_with(['|', '>']) && rest.len() <= 3 {
        *state = LineState::InBlock(line.len() - line.trim_start_matches([' ', '-']).len());
        return Vec::new();
    }
    let quoted = QUOTED.captures(rest).and_then(|found| found.get(1).or(found.get(2)));
    let range = quoted.map_or(0..rest.len(), |value| value.range());
    let value = rest[range.clone()].trim_end_matches([',', ';']);
    // A module has hidden a value that says so already.
    let is_public = NOT_SECRET.iter().any(|word| word.eq_ignore_ascii_case(value))
        || value.starts_with("(hidden")
        || value == Secrets::MASK;
    if is_public { Vec::new() } else { non_empty(start + range.start..start + range.end) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_what_its_form_gives_away() {
        for (text, shown) in [
            ("export DB_PASSWORD=a b\r\nPORT=80\n", "export DB_PASSWORD=#\r\nPORT=80\n"),
            (r#"{"user": "app", "api_key": "a\"b", "port": 1}"#, r##"{"user": "app", "api_key": "#", "port": 1}"##),
            ("define('DB_PASSWORD', 'abc');", "define('DB_PASSWORD', '#');"),
            ("$conf['secret'] = 'abc';", "$conf['secret'] = '#';"),
            ("  <password>abc</password>", "  <password>#"),
            ("db:5432:*:app:a\\:b", "db:5432:*:app:#"),
            ("app:$6$salt$0123456789abcdefghij/.:19000::::", "app:$6$#:19000::::"),
            ("requirepass abc", "requirepass #"),
            ("url: postgres://app:a@b@db/shop", "url: postgres://app:#@db/shop"),
            (
                "- name: API_TOKEN\n  value: abc\n- name: PORT\n  value: '80'",
                "- name: API_TOKEN\n  value: #\n- name: PORT\n  value: '80'",
            ),
            ("token: |\n  abc\n\n  def\nnext: 1", "token: |\n  #\n\n  #\nnext: 1"),
            (
                "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----\nabc",
                "-----BEGIN RSA PRIVATE KEY-----\n#\n-----END RSA PRIVATE KEY-----\nabc",
            ),
            (
                r#"k: "-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----""#,
                r#"k: "-----BEGIN PRIVATE KEY-----#-----END PRIVATE KEY-----""#,
            ),
        ] {
            assert_eq!(hide_recognizable_secrets(text).concat(), shown.replace('#', Secrets::MASK));
        }
    }

    #[test]
    fn keeps_settings_that_are_only_about_secrets() {
        let text = "PasswordAuthentication no\nsecretName: tls\nautomountServiceAccountToken: false\npassword_file=/etc/pw\n\
                    password requisite pam_deny.so\nsecretKeyRef:\n  key: db\nPASSWORD=\n-----BEGIN CERTIFICATE-----\nabc\n\
                    proxy_pass http://app;\nserver_tokens off;\napp ALL=NOPASSWD: ALL\npasswd: files systemd\n--token-ttl=15m\n\
                    password_encryption = md5\n00:11:22:33:44:55\n";
        assert_eq!(hide_recognizable_secrets(text).concat(), text);
    }
}
