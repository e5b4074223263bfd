//! Configuration lines that hold a password: comparing a stored hash with clear text, and merging a user's settings.

use std::collections::HashMap;
use std::sync::LazyLock;

use base64::Engine;
use base64::alphabet::CRYPT;
use base64::engine::{GeneralPurpose, general_purpose::NO_PAD};
use parking_lot::Mutex;
use regex::Regex;
use sha2::{Digest, Sha256};

use crate::controller::run_blocking;
use crate::text::crypt;

const PASSWORD_KEYWORDS: [&str; 6] = ["secret", "password", "key", "key-string", "authentication-key", "md5"];
const PASSWORD_TYPES: [&str; 5] = ["5", "7", "8", "9", "sha512"];

/// Returns the word prefixes with which a device may store the line `typed`. Every stored form starts with one of them.
pub(super) fn stored_prefixes(typed: &str) -> impl Iterator<Item = String> {
    let after_keyword = move |(at, _): (usize, &str)| {
        let (start, clear) = (&typed[..at], &typed[at + 1..]);
        start.rsplit(' ').next().filter(|word| PASSWORD_KEYWORDS.contains(word))?;
        let clear = clear.strip_prefix("0 ").unwrap_or(clear);
        let stored = PASSWORD_TYPES.iter().map(move |kind| format!("{start} {kind}"));
        Some(stored.chain([format!("{start} {clear}"), format!("{start} 0 {clear}")]))
    };
    typed.match_indices(' ').filter_map(after_keyword).flatten()
}

/// Whether the two lines differ only in that `shown` has the stored form of the clear-text password in `typed`.
pub(super) fn is_stored_form(shown: &str, typed: &str) -> bool {
    let common = shown.bytes().zip(typed.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    let Some(at) = shown.as_bytes()[..common].iter().rposition(|byte| *byte == b' ') else { return false };
    if !shown[..at].rsplit(' ').next().is_some_and(|word| PASSWORD_KEYWORDS.contains(&word)) {
        return false;
    }
    let (stored, typed) = (&shown[at + 1..], &typed[at + 1..]);
    let typed = typed.strip_prefix("0 ").unwrap_or(typed);
    let Some((kind, stored)) = stored.split_once(' ').filter(|(kind, _)| *kind != "0") else {
        return stored.strip_prefix("0 ").unwrap_or(stored) == typed;
    };
    let (hash, rest) = stored.split_at(stored.find(' ').unwrap_or(stored.len()));
    typed.strip_suffix(rest).is_some_and(|clear| match kind {
        "7" => decode_type_7(hash).is_some_and(|text| text == clear.as_bytes()),
        _ => PASSWORD_TYPES.contains(&kind) && is_hash_of(hash, clear),
    })
}

/// Whether `hash` is a hash of `clear`. Results are cached, because these hashes are slow by design and a line is
/// compared many times.
fn is_hash_of(hash: &str, clear: &str) -> bool {
    static CACHE: LazyLock<Mutex<HashMap<[u8; 32], bool>>> = LazyLock::new(Mutex::default);
    let key = Sha256::digest([hash, "\0", clear].concat()).into();
    let cached = CACHE.lock().get(&key).copied();
    let is_match = cached.unwrap_or_else(|| {
        run_blocking(|| is_cisco_hash_of(hash, clear).unwrap_or_else(|| crypt::is_hash_of(hash, clear)))
    });
    CACHE.lock().insert(key, is_match);
    is_match
}

fn is_cisco_hash_of(hash: &str, clear: &str) -> Option<bool> {
    let (salt, stored) = hash.get(3..)?.split_once('$')?;
    let (clear, salt, mut digest) = (clear.as_bytes(), salt.as_bytes(), [0; 32]);
    match &hash[..3] {
        "$8$" => pbkdf2::pbkdf2_hmac::<Sha256>(clear, salt, 20_000, &mut digest),
        "$9$" => scrypt::scrypt(clear, salt, &scrypt::Params::new(14, 1, 1).ok()?, &mut digest).ok()?,
        _ => return None,
    }
    Some(GeneralPurpose::new(&CRYPT, NO_PAD).encode(digest) == stored)
}

/// Decodes a Cisco type 7 password. Type 7 is not a hash: the text is XORed with a well-known key, starting at the
/// offset that the first two digits give.
pub(super) fn decode_type_7(stored: &str) -> Option<Vec<u8>> {
    const KEY: &[u8] = b"dsfd;kfoA,.iyewrkldJKDHSUBsgvca69834ncxv9873254k;fg87";
    let (offset, bytes) = stored.split_at_checked(2)?;
    let key = KEY.iter().cycle().skip(offset.parse().ok()?);
    Some(hex::decode(bytes).ok()?.iter().zip(key).map(|(byte, key)| byte ^ key).collect())
}

/// The `username` line that IOS shows after `new` is entered for a user whose line was `old`.
pub(super) fn merge_username_lines(old: &str, new: &str) -> Option<String> {
    static ACCOUNT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(username \S+)( privilege \d+)?( view \S+)?( nopassword| (?:secret|password) .+)?$")
            .expect("valid")
    });
    let (old, new) = (ACCOUNT.captures(old)?, ACCOUNT.captures(new)?);
    let parts = (1..=4).filter_map(|at| new.get(at).or(old.get(at))).map(|part| part.as_str());
    (old[1] == new[1]).then(|| parts.filter(|part| *part != " privilege 1").collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clear_text_is_checked_against_each_stored_form() {
        for stored in [
            "5 $1$mERr$hx5rVt7rPNoS4wqbXKX7m0",
            "7 0822455D0A16",
            "8 $8$dsYGNam3K1SIJO$7nv/35M/qr6t.dVc7UY9zrJDWRVqncHub1PE9UlMQFs",
            "9 $9$nhEmQVczB7dqsO$X.HsgL6x1il0RxkOSSvyQYwucySCt7qFm4v7pqCxkKM",
            "0 cisco",
        ] {
            let shown = format!("username ann secret {stored}");
            assert!(is_stored_form(&shown, "username ann secret cisco"), "{stored}");
            assert!(!is_stored_form(&shown, "username ann secret 0 disco"), "{stored}");
            assert!(!is_stored_form(&shown, "username bob secret cisco"), "{stored}");
        }
        let shown = "username ann password 5 $1$mERr$hx5rVt7rPNoS4wqbXKX7m0 role admin";
        assert!(is_stored_form(shown, "username ann password 0 cisco role admin"));
        assert!(!is_stored_form(shown, "username ann password cisco role operator"));
    }
}
