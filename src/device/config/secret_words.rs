//! Finds the secrets in a device's command by its words, in the same way on every platform.
//!
//! What follows a word such as `password` or `server-key` is a secret, whether or not the command is known. The lists
//! of harmless commands only make output easier to read: a command that they lack is hidden needlessly, and not leaked.

use std::ops::Range;
use std::sync::LazyLock;

use super::mode::CommandPattern;

/// A keyword that has one of these between its hyphens says that a secret follows.
const SECRET_PARTS: &str = "key keys secret password passwd passphrase passcode pwd psk pmk cak token community";

/// Keywords whose abbreviations lack such a part, each with the length of its shortest abbreviation.
const ABBREVIATED: &[(&str, usize)] = &[
    ("password", 2),
    ("secret", 3),
    ("community", 3),
    ("pre-shared-key", 5),
    ("area-password", 6),
    ("domain-password", 8),
    ("server-key", 8),
    ("message-digest-key", 16),
    ("authentication-key", 16),
];

/// Words that a secret follows although none of them says so.
static BEFORE_A_SECRET: Phrases = LazyLock::new(|| {
    phrases(
        "md5|ah-md5|tcp-md5-auth, spi <n>, authentication|auth text|string, authentication mode hmac-sha-256,
        standby|vrrp|glbp|nhrp authentication|authen|auth, standby|stand|vrrp|glbp <n> authentication|authen|auth,
        syscon address *, test aaa group * *, license smart register|trust idtoken",
    )
});

/// Words that say how the secret after them is written or used.
const QUALIFIERS: &str = "ascii hex clear text encrypted unencrypted local remote level key key-string set-key \
    passphrase config-key password-encrypt ipsec esp null inbound outbound";
const ALGORITHMS: &str = "md5 sha sha1 sha-1 sha-2 sha224 sha256 sha384 sha512 sha-224 sha-256 sha-384 sha-512 \
    hmac-sha1 hmac-sha2-256 cmac-aes-128 aes aes128 aes192 aes256 aes-128 aes-cbc des des56 3des";
const KEY_SIZES: &str = "128 192 224 256 384 512";

/// A secret may hold spaces, so it runs to the end of the line. These commands have options after it.
const OPTIONS_AFTER_A_SECRET: &[(&str, &str)] = &[
    ("username", "role"),
    ("crypto", "address hostname"),
    ("snmp-server", "priv access localizedkey localizedv2key engineid"),
    ("tacacs-server", "port timeout"),
    ("radius-server", "auth-port acct-port authentication accounting timeout"),
];

/// The starts of commands that hold no secret.
static HARMLESS_COMMANDS: Phrases = LazyLock::new(|| {
    phrases(
        "show, clear, description, remark, <n> remark, name, access-list, route-map, class-map, policy-map,
        neighbor * description, snmp-server location|contact|enable|group|view|password-policy, key chain *,
        ip|ipv6|mac|bgp access-list|prefix-list|community-list|extcommunity-list|large-community-list|as-path,
        match, set community|extcommunity|large-community, ntp|sntp server|peer|trusted-key, ip ssh server|client,
        password encryption aes|reversible, password encryption-key common, password strength-check|secure-mode,
        password minimum length, password policy *, password prompt username, security passwords min-length,
        aaa authentication|authorization|accounting, crypto key generate|zeroize, key-hash ssh-rsa,
        authentication key-management|protocol, key field *, key size limit, key-exchange, private-vlan,
        certificate * key",
    )
});

/// Phrases that are passed over wherever they are. A `*` is a name, which may look like a keyword.
static HARMLESS_PHRASES: Phrases = LazyLock::new(|| {
    phrases(
        "username|user|vrf|use-vrf|route-map|prefix-list|access-group|access-class|neighbor|hostname|profile *,
        key-chain|keychain *, authentication|auth md5 key-chain *, mode|algorithm md5, key-id, key-server, ssh-key,
        password-encryption|password-recovery, send-community|cost-community|community-list,
        local-preference|graceful <n> community, pre-shared-key address|hostname *,
        shared-secret profile *, password shared-secret profile *",
    )
});

/// The values of `authentication` that are not the password of an HSRP or VRRP group.
const AUTHENTICATION_METHODS: &str = "open periodic pre-share rsa-sig rsa-encr ecdsa-sig message-digest null";

/// `key 10` alone on its line opens a key of a key chain. A longer number may be a RADIUS or TACACS+ key.
const MAX_KEY_ID_DIGITS: usize = 3;

type Phrases = LazyLock<Vec<CommandPattern>>;

fn phrases(list: &str) -> Vec<CommandPattern> {
    list.split(',').map(|phrase| phrase.to_owned().into()).collect()
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

/// The ranges of `words` that are secrets, in order. The words are those of one command, in lower case, without `no`.
pub(super) fn secret_words(words: &[&str]) -> Vec<Range<usize>> {
    match words {
        _ if HARMLESS_COMMANDS.iter().any(|command| command.is_prefix_of(words)) => Vec::new(),
        ["key", id] if is_number(id) && id.len() <= MAX_KEY_ID_DIGITS => Vec::new(),
        ["snmp-server", command, _, ..] if "host".starts_with(command) => trap_community(words).into_iter().collect(),
        _ => scan(words),
    }
}

fn scan(words: &[&str]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut at = 0;
    while at + 1 < words.len() {
        if let Some(phrase) = HARMLESS_PHRASES.iter().find(|phrase| phrase.is_prefix_of(&words[at..])) {
            at += phrase.word_count();
        } else if is_before_a_secret(words, at) {
            let secret = secret_after(words, at);
            at = secret.end;
            found.push(secret);
        } else {
            at += 1;
        }
    }
    found
}

fn is_before_a_secret(words: &[&str], at: usize) -> bool {
    let ends_here = |phrase: &CommandPattern| {
        (at + 1).checked_sub(phrase.word_count()).is_some_and(|start| phrase.is_prefix_of(&words[start..]))
    };
    match (words, words[at]) {
        (["snmp-server", command, ..], "auth" | "priv") if "user".starts_with(command) => true,
        (["authentication", value], _) => !is_among(AUTHENTICATION_METHODS, value),
        // Such a word holds its own value.
        (_, word) if word.contains('=') => false,
        (_, word) => names_a_secret(word) || BEFORE_A_SECRET.iter().any(ends_here),
    }
}

fn names_a_secret(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'', ':']);
    word.split(['-', '_']).any(|part| is_among(SECRET_PARTS, part))
        || ABBREVIATED.iter().any(|(keyword, shortest)| word.len() >= *shortest && keyword.starts_with(word))
}

/// The secret that the word at `keyword` announces. The last word of a line is never taken for a qualifier, so the
/// range is not empty.
fn secret_after(words: &[&str], keyword: usize) -> Range<usize> {
    let is_community = words[keyword].split('-').any(|part| part.len() > 2 && "community".starts_with(part));
    let mut start = keyword + 1;
    while let [word, next, ..] = words[start..] {
        let is_id = is_number(word) && (words[start - 1] == "level" || is_among(ALGORITHMS, next));
        let is_size = is_among(KEY_SIZES, word) && is_among(ALGORITHMS, words[start - 1]);
        if !is_community && (is_id || is_size || is_among(QUALIFIERS, word) || is_among(ALGORITHMS, word)) {
            start += 1;
            continue;
        }
        // The type of encryption comes right before the secret.
        start += usize::from(word == "8a" || (word.len() == 1 && is_number(word)));
        break;
    }
    let options = OPTIONS_AFTER_A_SECRET.iter().find(|(command, _)| *command == words[0]);
    let has_option_next = options.zip(words.get(start + 1)).is_some_and(|((_, list), next)| is_among(list, next));
    let opens_a_quote = words[start].matches('"').count() == 1;
    let is_one_word = (is_community || has_option_next) && !opens_a_quote;
    start..if is_one_word { start + 1 } else { words.len() }
}

/// The community of `snmp-server host`. Version 3 has a user's name in its place.
fn trap_community(words: &[&str]) -> Option<Range<usize>> {
    let mut at = 3;
    loop {
        match words[at..] {
            [] | ["version", "3", ..] | ["use-vrf" | "filter-vrf", _] | ["source-interface", ..] => return None,
            ["version", _, kind, _, ..] if is_among("0 6 7", kind) => return Some(at + 3..at + 4),
            ["version", _, _, ..] => return Some(at + 2..at + 3),
            ["vrf", _, _, ..] => at += 2,
            ["informs" | "traps", _, ..] => at += 1,
            _ => return Some(at..words.len()),
        }
    }
}

/// The bytes of a word that are a secret: the password in a URL, or the value in `token=...` or `-cvauth=...`.
pub(super) fn secret_inside(word: &str) -> Option<Range<usize>> {
    let assigned = word.match_indices('=').find_map(|(at, _)| {
        let name = word[..at].rsplit(['?', '&', ',']).next()?.to_ascii_lowercase();
        (at + 1 < word.len() && (names_a_secret(&name) || name.ends_with("auth"))).then_some(at + 1..word.len())
    });
    let in_url = word.find("://").and_then(|scheme| {
        let user = scheme + "://".len();
        Some(user + word[user..].find(':')? + 1..word.rfind('@')?).filter(|password| !password.is_empty())
    });
    assigned.into_iter().chain(in_url).reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))
}
