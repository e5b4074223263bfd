//! Splits OpenPGP data (RFC 9580) into public keys, so that hosts need no gpg. Signatures are left to apt and rpm.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use crate::value::{Error, Result};

const ARMOR_START: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
pub(super) const ARMOR_END: &str = "-----END PGP PUBLIC KEY BLOCK-----";

const SIGNATURE: u8 = 2;
const SECRET_KEY: u8 = 5;
const PUBLIC_KEY: u8 = 6;
const SECRET_SUBKEY: u8 = 7;
const PUBLIC_SUBKEY: u8 = 14;

/// A primary key with its subkeys, user ids and signatures.
#[derive(Clone, Default, PartialEq)]
pub(super) struct PublicKey {
    pub packets: Vec<u8>,
    /// In upper case. The first is that of the primary key.
    pub fingerprints: Vec<String>,
    created: u32,
    /// The time of the newest signature that the key has made of itself, and the seconds for which that lets it live.
    lifetime: (u32, u32),
}

impl PublicKey {
    pub(super) fn fingerprint(&self) -> &str {
        self.fingerprints.first().map_or("", String::as_str)
    }

    /// The ids of the key and of its subkeys, of 16 digits each.
    pub(super) fn ids(&self) -> impl Iterator<Item = &str> {
        self.fingerprints.iter().map(|fingerprint| long_id(fingerprint))
    }

    /// Whether the id or fingerprint, in upper case, is that of the key or of a subkey.
    pub(super) fn has_id(&self, id: &str) -> bool {
        self.fingerprints.iter().any(|fingerprint| fingerprint == id || long_id(fingerprint).ends_with(id))
    }

    pub(super) fn has_expired(&self) -> bool {
        let (_, seconds) = self.lifetime;
        seconds > 0 && i64::from(self.created) + i64::from(seconds) < jiff::Timestamp::now().as_second()
    }

    fn add_signature(&mut self, body: &[u8]) -> Option<()> {
        // The kinds that describe the primary key: certifications of a user id, and direct signatures.
        let [4, 0x10..=0x13 | 0x1f, _, _, rest @ ..] = body else { return None };
        let mut rest = rest;
        let id = hex::decode(long_id(self.fingerprint())).ok()?;
        let (mut lifetime, mut is_own) = ((0, 0), false);
        for _area in ["hashed", "unhashed"] {
            let length = number(&mut rest, 2)?;
            let mut area = rest.split_off(..length as usize)?;
            while !area.is_empty() {
                let length = variable_length(&mut area)?;
                let (kind, mut value) = area.split_off(..length as usize)?.split_first()?;
                match kind & 0x7f {
                    2 => lifetime.0 = number(&mut value, 4)?,
                    9 => lifetime.1 = number(&mut value, 4)?,
                    16 | 33 => is_own |= value.ends_with(&id),
                    _ => {}
                }
            }
        }
        is_own.then(|| self.lifetime = self.lifetime.max(lifetime))
    }
}

/// The id is the end of a fingerprint of version 4, and the start of a longer one.
pub(super) fn long_id(fingerprint: &str) -> &str {
    let id = if fingerprint.len() > 40 { 0..16 } else { fingerprint.len().saturating_sub(16)..fingerprint.len() };
    fingerprint.get(id).unwrap_or(fingerprint)
}

/// An id or a fingerprint as people write it, in the form that [`PublicKey::has_id`] takes.
pub(super) fn normalize_id(text: &str) -> Option<String> {
    let id = text.split_whitespace().join("").to_uppercase();
    let id = id.strip_prefix("0X").unwrap_or(&id);
    ((id.len() == 8 || id.len() >= 16) && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| id.into())
}

pub(super) fn is_armored(data: &[u8]) -> bool {
    memchr::memmem::find(data, ARMOR_START.as_bytes()).is_some()
}

/// The keys in a keyring, or in any number of armored blocks.
pub(super) fn parse(data: &[u8]) -> Result<Vec<PublicKey>> {
    let keys = if is_armored(data) { remove_armor(data).and_then(|data| split(&data)) } else { split(data) };
    keys.ok_or_else(|| Error::new("it is not a valid OpenPGP public key"))
}

fn remove_armor(data: &[u8]) -> Option<Vec<u8>> {
    let mut packets = Vec::new();
    for block in String::from_utf8_lossy(data).split(ARMOR_START).skip(1) {
        // Headers have a colon, and the checksum starts with `=`.
        let lines = block.split_once(ARMOR_END)?.0.lines().filter(|line| !line.contains(':'));
        let is_checksum = |word: &&str| word.starts_with('=') && word.len() == 5;
        let text: String = lines.flat_map(str::split_whitespace).filter(|word| !is_checksum(word)).collect();
        packets.extend(STANDARD.decode(text).ok()?);
    }
    Some(packets)
}

pub(super) fn armor(packets: &[u8]) -> String {
    let mut checksum = 0x00b7_04ce_u32;
    for byte in packets {
        checksum ^= u32::from(*byte) << 16;
        for _ in 0..8 {
            checksum = (checksum << 1) ^ if checksum & 0x0080_0000 == 0 { 0 } else { 0x0186_4cfb };
        }
    }
    let lines = packets.chunks(48).map(|line| STANDARD.encode(line)).join("\n");
    format!("{ARMOR_START}\n\n{lines}\n={}\n{ARMOR_END}\n", STANDARD.encode(&checksum.to_be_bytes()[1..]))
}

fn split(mut data: &[u8]) -> Option<Vec<PublicKey>> {
    let mut keys = Vec::new();
    while !data.is_empty() {
        let start = data;
        let (tag, length) = match *data.split_off_first()? {
            first @ 0xc0.. => (first & 0x3f, variable_length(&mut data)?),
            first @ 0x80.. if first & 3 != 3 => ((first >> 2) & 0x0f, number(&mut data, 1 << (first & 3))?),
            _ => return None,
        };
        let body = data.split_off(..length as usize)?;
        if tag == PUBLIC_KEY {
            keys.push(PublicKey { created: number(&mut body.get(1..)?, 4)?, ..PublicKey::default() });
        }
        let key = keys.last_mut()?;
        key.packets.extend(&start[..start.len() - data.len()]);
        match tag {
            PUBLIC_KEY | PUBLIC_SUBKEY => key.fingerprints.push(fingerprint(body)?),
            SIGNATURE => key.add_signature(body).unwrap_or_default(),
            SECRET_KEY | SECRET_SUBKEY => return None,
            _ => {}
        }
    }
    Some(keys)
}

fn fingerprint(body: &[u8]) -> Option<String> {
    let length = u32::try_from(body.len()).ok()?.to_be_bytes();
    Some(match body.first()? {
        4 => hex::encode_upper(Sha1::digest([&[0x99], &length[2..], body].concat())),
        version @ (5 | 6) => hex::encode_upper(Sha256::digest([&[0x95 + version], &length[..], body].concat())),
        _ => return None,
    })
}

fn number(data: &mut &[u8], size: usize) -> Option<u32> {
    Some(data.split_off(..size)?.iter().fold(0, |number, byte| (number << 8) | u32::from(*byte)))
}

fn variable_length(data: &mut &[u8]) -> Option<u32> {
    match number(data, 1)? {
        short @ ..192 => Some(short),
        255 => number(data, 4),
        high => Some(((high - 192) << 8) + number(data, 1)? + 192),
    }
}
