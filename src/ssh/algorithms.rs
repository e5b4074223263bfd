//! The algorithms that are offered. Weak ones are left out until an ssh option asks for them.

use itertools::Itertools;
use russh::keys::Algorithm;
use russh::{AlgorithmKind, Preferred, cipher, kex, mac};

use super::known_hosts::KnownHosts;
use super::options::Options;
use super::pattern;
use super::role::ServerRole;
use crate::value::{Error, Result};

/// Not algorithms, but signals that travel in the list of key exchanges.
const SIGNALS: [kex::Name; 2] = [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];
const UNPROTECTED: [&str; 2] = ["none", "clear"];
/// Group exchange is the slowest, so it comes last.
const KEY_EXCHANGES: [kex::Name; 9] = [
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

pub const RSA_SHA1: Algorithm = Algorithm::Rsa { hash: None };
/// Keys on a hardware token, which only an agent can sign with.
pub const ON_TOKENS: [Algorithm; 2] = [Algorithm::SkEd25519, Algorithm::SkEcdsaSha2NistP256];

/// The server is asked first for the types of key that are on record for it.
pub fn offered(options: &Options, known: &KnownHosts) -> Result<Preferred> {
    let (usual, on_record) = (Preferred::DEFAULT, known.key_types());
    let mut kex = adjusted(options, "KexAlgorithms", &KEY_EXCHANGES, key_exchange)?;
    kex.extend(SIGNALS);
    let mut key = signatures(options, "HostKeyAlgorithms")?;
    key.retain(|algorithm| !ON_TOKENS.contains(algorithm));
    key.sort_by_key(|ours| {
        !on_record.iter().any(|known| known == ours || (known.clone().is_rsa() && ours.clone().is_rsa()))
    });
    // AES-GCM first: it costs the least where processors have AES, and devices are short of processor time.
    let ciphers = [&[cipher::AES_128_GCM], &usual.cipher[..]].concat();
    Ok(Preferred {
        kex: kex.into(),
        host_key_certificates: if known.has_authority() { key.clone() } else { Vec::new() }.into(),
        key: key.into(),
        cipher: adjusted(options, "Ciphers", &ciphers, |name| cipher::Name::try_from(name).ok())?.into(),
        mac: adjusted(options, "MACs", &usual.mac, |name| mac::Name::try_from(name).ok())?.into(),
        ..usual
    })
}

pub fn signatures(options: &Options, keyword: &'static str) -> Result<Vec<Algorithm>> {
    let usual: Vec<_> = all_signatures().into_iter().filter(|algorithm| *algorithm != RSA_SHA1).collect();
    adjusted(options, keyword, &usual, signature)
}

fn all_signatures() -> Vec<Algorithm> {
    [&Preferred::DEFAULT.key[..], &[RSA_SHA1], &ON_TOKENS].concat().into_iter().unique().collect()
}

fn signature(name: &str) -> Option<Algorithm> {
    all_signatures().into_iter().find(|it| it.as_str() == name || it.to_certificate_type() == name)
}

fn key_exchange(name: &str) -> Option<kex::Name> {
    kex::Name::try_from(name).ok().filter(|name| !SIGNALS.contains(name))
}

/// Applies a list that replaces the usual one, or with `+`, `^` or `-` appends to it, leads it or is taken from it.
fn adjusted<A: Clone + AsRef<str>>(
    options: &Options,
    keyword: &'static str,
    usual: &[A],
    find: impl Fn(&str) -> Option<A>,
) -> Result<Vec<A>> {
    let Some(list) = options.get(keyword) else { return Ok(usual.to_vec()) };
    let names = || list.trim_start_matches(['+', '^', '-']).split(',');
    if list.starts_with('-') {
        return Ok(usual.iter().filter(|it| !pattern::list_matches(names(), it.as_ref())).cloned().collect());
    }
    let find = &find;
    let meant = |name| {
        let matching = usual.iter().filter(move |it| pattern::matches(name, it.as_ref())).cloned();
        find(name).map_or_else(|| matching.collect(), |it| vec![it])
    };
    let named: Vec<A> = names().filter(|name| !UNPROTECTED.contains(name)).flat_map(meant).collect();
    match list.chars().next() {
        _ if named.is_empty() => Err(Error::new(format!("runbook has none of the algorithms in `{keyword}={list}`"))),
        Some('+') => Ok([usual, &named].concat()),
        Some('^') => Ok([&named, usual].concat()),
        _ => Ok(named),
    }
}

pub fn none_in_common(kind: &AlgorithmKind, theirs: &[String], role: ServerRole) -> Error {
    let (what, keyword, is_ours): (_, _, fn(&str) -> bool) = match kind {
        AlgorithmKind::Kex => ("key exchange", "KexAlgorithms", |name| key_exchange(name).is_some()),
        AlgorithmKind::Key => ("type of host key", "HostKeyAlgorithms", |name| signature(name).is_some()),
        AlgorithmKind::Cipher => ("cipher", "Ciphers", |name| cipher::Name::try_from(name).is_ok()),
        AlgorithmKind::Mac => ("message authentication code", "MACs", |name| mac::Name::try_from(name).is_ok()),
        AlgorithmKind::Compression => return Error::new("the server insists on compression"),
    };
    let theirs = || theirs.iter().filter(|name| !name.starts_with("ext-info-") && !name.starts_with("kex-strict-"));
    let error = Error::new(format!("no {what} in common: the server offers `{}`", theirs().join(",")));
    match theirs().find(|name| is_ours(name) && !UNPROTECTED.contains(&name.as_str())) {
        Some(name) => error.hint(to_allow("that", keyword, name, role)),
        None => error.hint("runbook has none of these"),
    }
}

pub fn to_allow(what: &str, keyword: &str, name: &str, role: ServerRole) -> String {
    format!("to allow {what} for this host, {}", role.how_to_set(&format!("{keyword}=+{name}")))
}
