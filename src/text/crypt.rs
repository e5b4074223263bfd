//! Password hashes in the formats of Unix `crypt`.

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose};
use md5::{Digest, Md5};

use crate::value::{Error, Result};

const ALPHABET: &str = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const MAX_SHA_ROUNDS: usize = 10_000_000;
const MAX_BCRYPT_COST: usize = 18;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CryptScheme {
    Md5,
    Sha256,
    Sha512,
    Bcrypt,
}

impl CryptScheme {
    pub(crate) fn from_name(name: &str) -> Result<Self> {
        match name {
            "md5" | "md5_crypt" => Ok(Self::Md5),
            "sha256" | "sha256_crypt" => Ok(Self::Sha256),
            "sha512" | "sha512_crypt" => Ok(Self::Sha512),
            "blowfish" | "bcrypt" => Ok(Self::Bcrypt),
            _ => Err(Error::new(format!("the password hash `{name}` is not supported"))
                .hint("use `sha512`, `sha256`, `bcrypt` or `md5`")),
        }
    }

    fn max_salt_length(self) -> usize {
        match self {
            Self::Md5 => 8,
            Self::Sha256 | Self::Sha512 => 16,
            Self::Bcrypt => 22,
        }
    }

    pub(crate) fn new_salt(self, length: Option<usize>) -> String {
        // A salt that is one character too long is enough to make `hash` fail, so a huge length is not allocated.
        let length = length.unwrap_or(self.max_salt_length()).min(self.max_salt_length() + 1);
        (0..length).map(|_| char::from(ALPHABET.as_bytes()[rand::random_range(..ALPHABET.len())])).collect()
    }

    pub(crate) fn hash(
        self,
        password: &[u8],
        salt: &str,
        rounds: Option<usize>,
        ident: Option<&str>,
    ) -> Result<String> {
        if salt.len() > self.max_salt_length() || !salt.chars().all(|c| ALPHABET.contains(c)) {
            let max_length = self.max_salt_length();
            return Err(Error::new(format!("the salt must be at most {max_length} letters, digits, dots and slashes")));
        }
        match self {
            Self::Md5 => Ok(format!("$1${salt}${}", encode(&md5_crypt(password, salt.as_bytes()), MD5_ORDER))),
            Self::Sha256 => sha_crypt(self, password, salt, rounds.unwrap_or(535_000)),
            Self::Sha512 => sha_crypt(self, password, salt, rounds.unwrap_or(656_000)),
            Self::Bcrypt => bcrypt(password, salt, rounds.unwrap_or(12), ident.unwrap_or("2b")),
        }
    }
}

/// Whether `hash` is the hash of `password`. Only MD5, SHA and bcrypt hashes are recognized, and any other gives false.
pub(crate) fn is_hash_of(hash: &str, password: &str) -> bool {
    let (id, rounds, salt) = match hash.split('$').collect::<Vec<_>>()[..] {
        ["", "2a" | "2b" | "2y", cost, _] => {
            let is_affordable = cost.parse().is_ok_and(|cost: usize| cost <= MAX_BCRYPT_COST);
            return is_affordable && bcrypt::verify(password, hash).unwrap_or(false);
        }
        ["", id, salt, _] => (id, Some(5000), salt),
        ["", id, rounds, salt, _] => (id, rounds.strip_prefix("rounds=").and_then(|count| count.parse().ok()), salt),
        _ => return false,
    };
    let scheme = match id {
        "1" => CryptScheme::Md5,
        "5" => CryptScheme::Sha256,
        "6" => CryptScheme::Sha512,
        _ => return false,
    };
    scheme.hash(password.as_bytes(), salt, rounds, None).is_ok_and(|computed| computed == hash)
}

/// The order in which MD5 crypt encodes the bytes of its digest.
const MD5_ORDER: [usize; 16] = [12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11];

/// Encodes a digest in `crypt`'s variant of base64, which takes the bytes in the given `order` and the low bits first.
fn encode(digest: &[u8], order: impl IntoIterator<Item = usize>) -> String {
    let bytes: Vec<u8> = order.into_iter().map(|index| digest[index]).collect();
    let digits = bytes.chunks(3).flat_map(|group| {
        let bits = group.iter().rev().fold(0, |bits, byte| bits << 8 | usize::from(*byte));
        (0..=group.len()).map(move |index| char::from(ALPHABET.as_bytes()[bits >> (6 * index) & 63]))
    });
    digits.collect()
}

fn md5_crypt(password: &[u8], salt: &[u8]) -> [u8; 16] {
    let alternate = Md5::digest([password, salt, password].concat());
    let mut start = [password, b"$1$", salt].concat();
    start.extend(alternate.iter().cycle().take(password.len()));
    let bits = usize::BITS - password.len().leading_zeros();
    start.extend((0..bits).map(|bit| if password.len() >> bit & 1 == 1 { 0 } else { password[0] }));
    (0..1000).fold(Md5::digest(start).into(), |digest: [u8; 16], round| {
        let (first, last) = if round % 2 == 1 { (password, &digest[..]) } else { (&digest[..], password) };
        let middle = [(3, salt), (7, password)].map(|(every, part)| if round % every == 0 { &[][..] } else { part });
        Md5::digest([first, middle[0], middle[1], last].concat()).into()
    })
}

fn sha_crypt(scheme: CryptScheme, password: &[u8], salt: &str, rounds: usize) -> Result<String> {
    let params = sha_crypt::Params::new(rounds as u32).ok().filter(|_| rounds <= MAX_SHA_ROUNDS);
    let params =
        params.ok_or_else(|| Error::new(format!("`rounds` must be from 1000 to the limit of {MAX_SHA_ROUNDS}")))?;
    // Each group of three bytes takes one byte from each third of the digest. The order of the thirds rotates from one
    // group to the next.
    let order = |third: usize, rotation: usize| {
        (0..third).flat_map(move |group| [2, 1, 0].map(|index| group + third * ((index + group * rotation) % 3)))
    };
    let (id, hash) = match scheme {
        CryptScheme::Sha256 => {
            (5, encode(&sha_crypt::sha256_crypt(password, salt.as_bytes(), params), order(10, 2).chain([30, 31])))
        }
        _ => (6, encode(&sha_crypt::sha512_crypt(password, salt.as_bytes(), params), order(21, 1).chain([63]))),
    };
    let rounds = if rounds == 5000 { String::new() } else { format!("rounds={rounds}$") };
    Ok(format!("${id}${rounds}{salt}${hash}"))
}

fn bcrypt(password: &[u8], salt: &str, cost: usize, ident: &str) -> Result<String> {
    let version = match ident {
        "2a" => bcrypt::Version::TwoA,
        "2b" => bcrypt::Version::TwoB,
        "2y" => bcrypt::Version::TwoY,
        _ => return Err(Error::new(format!("the `ident` `{ident}` is not supported")).hint("use `2b`, `2a` or `2y`")),
    };
    let base64 =
        GeneralPurpose::new(&base64::alphabet::BCRYPT, general_purpose::NO_PAD.with_decode_allow_trailing_bits(true));
    let salt = base64.decode(salt).ok().and_then(|salt| salt.try_into().ok());
    let salt = salt.ok_or_else(|| Error::new("a salt for bcrypt must have 22 characters"))?;
    let hash = (cost <= MAX_BCRYPT_COST).then(|| bcrypt::hash_with_salt(password, cost as u32, salt).ok()).flatten();
    let hash = hash.ok_or_else(|| Error::new(format!("`rounds` must be from 4 to the limit of {MAX_BCRYPT_COST}")))?;
    Ok(hash.format_for_version(version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bcrypt_hash_is_recognized() {
        let hash = CryptScheme::Bcrypt.hash(b"otter", &CryptScheme::Bcrypt.new_salt(None), Some(4), None).unwrap();
        assert!(is_hash_of(&hash, "otter") && !is_hash_of(&hash, "beaver"));
    }
}
