//! `known_hosts`: only a key that is on record is accepted, no line undoes a revocation, and patterns are OpenSSH's.

use runbook::internal::ssh::{check_host_key, host_field_matches};
use russh::keys::PublicKey;

use super::Target;
use crate::seeds;

const HOST: &str = "sw1.lab";
const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB";
const FIELDS: &str = "sw1.lab [sw1.lab]:2222 other,sw?.* [*]:*,![sw2.lab]:* \
                      |1|MZYbo8prjaFpDu4EQYH+WhJH2d8=|LldSlmoWwVk93JJXMitrEzOgNY8=";

pub const TARGET: Target = Target {
    name: "known_hosts",
    check,
    seeds: || {
        let case = seeds::file("tests/conformance/cases/host/local-known-hosts.case");
        let lines = case.lines().filter(|line| line.contains(" AAAA")).map(String::from);
        lines.chain(FIELDS.split(' ').map(|field| format!("{field} {KEY}\n"))).collect()
    },
    words: || seeds::words(&format!("@revoked @cert-authority |1| ssh-rsa {FIELDS}")),
};

fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let key = PublicKey::from_openssh(KEY).expect("it is valid");
    let port = if input.len().is_multiple_of(2) { 22 } else { 2222 };
    let is_accepted = |text: &str| check_host_key(text, HOST, port, &key).is_ok();
    if is_accepted(&text) {
        assert!(!is_accepted(&format!("{text}\n@revoked {HOST} {KEY}")));
        assert!(text.contains(&KEY[KEY.len() - 43..]));
    } else if !text.contains("@revoked") {
        assert!(is_accepted(&format!("{text}\n{HOST},[{HOST}]:{port} {KEY}")));
    }

    let field = text.split_whitespace().next().unwrap_or_default();
    if !field.starts_with("|1|") {
        let fits = |pattern: &str| matches(pattern.as_bytes(), HOST.as_bytes());
        let is_excluded = field.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(fits);
        assert_eq!(host_field_matches(field, HOST), field.split(',').any(fits) && !is_excluded);
    }
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([b'*', b'*', ..], _) => matches(&pattern[1..], name),
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|at| matches(rest, &name[at..])),
        ([first, rest @ ..], [letter, name @ ..]) => {
            (*first == b'?' || first.eq_ignore_ascii_case(letter)) && matches(rest, name)
        }
        _ => pattern.is_empty() && name.is_empty(),
    }
}
