//! The algorithms that runbook offers to an SSH server. Weak ones are left out unless an ssh option asks for them.

use itertools::Itertools;
use russh::keys::Algorithm;
use russh::{AlgorithmKind, Preferred, cipher, kex, mac};

use super::known_hosts::KnownHostKeys;
use super::options::SshOptions;
use super::pattern;
use super::role::ServerRole;
use crate::value::{Error, Result};

/// These names are sent in the list of key exchanges, but they announce protocol extensions and are not algorithms.
const KEX_EXTENSIONS: [kex::Name; 2] = [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];
/// The names that mean no encryption or no integrity check. They are never offered.
const NULL_ALGORITHMS: [&str; 2] = ["none", "clear"];
/// Group exchange is the slowest, so it comes last.
const DEFAULT_KEY_EXCHANGES: [kex::Name; 9] = [
    kex::MLKEM768X25519_SHA256,
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_G14_SHA256,
    kex::DH_G16_SHA512,
    kex::DH_GEX_SHA256,
];

pub(super) const RSA_SHA1: Algorithm = Algorithm::Rsa { hash: None };
/// The types of key that live on a hardware token. Only an agent can sign with them.
pub(super) const SECURITY_KEY_TYPES: [Algorithm; 2] = [Algorithm::SkEd25519, Algorithm::SkEcdsaSha2NistP256];

/// The algorithms to offer, in order of preference. The types of host key that `known_hosts` has for the server come
/// first.
pub(super) fn preferred(options: &SshOptions, known_hosts: &KnownHostKeys) -> Result<Preferred> {
    let defaults = Preferred::DEFAULT;
    let known_types = known_hosts.key_types();
    let mut kex = apply_option(options, "KexAlgorithms", &DEFAULT_KEY_EXCHANGES, find_key_exchange)?;
    kex.extend(KEX_EXTENSIONS);
    let mut key = allowed_signatures(options, "HostKeyAlgorithms")?;
    key.retain(|algorithm| !SECURITY_KEY_TYPES.contains(algorithm));
    key.sort_by_key(|ours| {
        !known_types.iter().any(|known| known == ours || (known.clone().is_rsa() && ours.clone().is_rsa()))
    });
    // AES-GCM comes first. It is the cheapest on processors with AES instructions, and devices have little CPU to
    // spare.
    let ciphers = [&[cipher::AES_128_GCM], &defaults.cipher[..]].concat();
    Ok(Preferred {
        kex: kex.into(),
        host_key_certificates: if known_hosts.has_authority() { key.clone() } else { Vec::new() }.into(),
        key: key.into(),
        cipher: apply_option(options, "Ciphers", &ciphers, |name| cipher::Name::try_from(name).ok())?.into(),
        mac: apply_option(options, "MACs", &defaults.mac, |name| mac::Name::try_from(name).ok())?.into(),
        ..defaults
    })
}

/// The signature algorithms that the option `keyword` allows. By default, these are all except RSA with SHA-1.
pub(super) fn allowed_signatures(options: &SshOptions, keyword: &'static str) -> Result<Vec<Algorithm>> {
    let defaults: Vec<_> = all_signatures().into_iter().filter(|algorithm| *algorithm != RSA_SHA1).collect();
    apply_option(options, keyword, &defaults, find_signature)
}

fn all_signatures() -> Vec<Algorithm> {
    [&Preferred::DEFAULT.key[..], &[RSA_SHA1], &SECURITY_KEY_TYPES].concat().into_iter().unique().collect()
}

fn find_signature(name: &str) -> Option<Algorithm> {
    all_signatures().into_iter().find(|algorithm| algorithm.as_str() == name || algorithm.to_certificate_type() == name)
}

fn find_key_exchange(name: &str) -> Option<kex::Name> {
    kex::Name::try_from(name).ok().filter(|name| !KEX_EXTENSIONS.contains(name))
}

/// Applies the option `keyword` to the default algorithms. Its list replaces the defaults, unless it starts with `+`
/// (append), `^` (prepend) or `-` (remove).
fn apply_option<A: Clone + AsRef<str>>(
    options: &SshOptions,
    keyword: &'static str,
    defaults: &[A],
    find: impl Fn(&str) -> Option<A>,
) -> Result<Vec<A>> {
    let Some(list) = options.get(keyword) else { return Ok(defaults.to_vec()) };
    let names = || list.trim_start_matches(['+', '^', '-']).split(',');
    if list.starts_with('-') {
        return Ok(defaults
            .iter()
            .filter(|algorithm| !pattern::list_matches(names(), algorithm.as_ref()))
            .cloned()
            .collect());
    }
    let find = &find;
    let resolve = |name| {
        let matching = defaults.iter().filter(move |algorithm| pattern::matches(name, algorithm.as_ref())).cloned();
        find(name).map_or_else(|| matching.collect(), |algorithm| vec![algorithm])
    };
    let named: Vec<A> = names().filter(|name| !NULL_ALGORITHMS.contains(name)).flat_map(resolve).collect();
    match list.chars().next() {
        _ if named.is_empty() => Err(Error::new(format!("runbook has none of the algorithms in `{keyword}={list}`"))),
        Some('+') => Ok([defaults, &named].concat()),
        Some('^') => Ok([&named, defaults].concat()),
        _ => Ok(named),
    }
}

pub(super) fn no_common_algorithm_error(kind: &AlgorithmKind, theirs: &[String], role: ServerRole) -> Error {
    let (what, keyword, is_supported): (_, _, fn(&str) -> bool) = match kind {
        AlgorithmKind::Kex => ("key exchange", "KexAlgorithms", |name| find_key_exchange(name).is_some()),
        AlgorithmKind::Key => ("type of host key", "HostKeyAlgorithms", |name| find_signature(name).is_some()),
        AlgorithmKind::Cipher => ("cipher", "Ciphers", |name| cipher::Name::try_from(name).is_ok()),
        AlgorithmKind::Mac => ("message authentication code", "MACs", |name| mac::Name::try_from(name).is_ok()),
        AlgorithmKind::Compression => return Error::new("the server insists on compression"),
    };
    let theirs = || theirs.iter().filter(|name| !name.starts_with("ext-info-") && !name.starts_with("kex-strict-"));
    let error = Error::new(format!("no {what} in common: the server offers `{}`", theirs().join(",")));
    match theirs().find(|name| is_supported(name) && !NULL_ALGORITHMS.contains(&name.as_str())) {
        Some(name) => error.hint(hint_to_allow("that", keyword, name, role)),
        None => error.hint("runbook has none of these"),
    }
}

pub(super) fn hint_to_allow(what: &str, keyword: &str, name: &str, role: ServerRole) -> String {
    format!("to allow {what} for this host, {}", role.how_to_set(&format!("{keyword}=+{name}")))
}
