//! Encrypting and decrypting Ansible Vault formats 1.1 and 1.2.

use std::sync::{Arc, OnceLock};

use aes::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use itertools::Itertools;
use sha2::Sha256;

use super::{Error, Location, Result, Text, Value};

const HEADER_PREFIX: &str = "$ANSIBLE_VAULT";
const CIPHER: &str = "AES256";
const PBKDF2_ROUNDS: u32 = 10_000;
const BLOCK_SIZE: usize = 16;
const LINE_LENGTH: usize = 80;

/// The vault id of a password that was given without one, and of a vault whose header has none.
pub const DEFAULT_ID: &str = "default";

/// The passwords of a run, each with its vault id.
#[derive(Default)]
pub struct Keyring {
    /// Whether to try only the passwords that have the vault id from the vault's header.
    pub match_ids: bool,
    passwords: Vec<(String, Vec<u8>)>,
    first_used: OnceLock<Vec<u8>>,
}

impl Keyring {
    pub fn add(&mut self, id: &str, password: Vec<u8>) {
        self.passwords.push((id.to_owned(), password));
    }

    pub fn passwords(&self) -> impl Iterator<Item = &[u8]> {
        self.passwords.iter().map(|(_, password)| password.as_slice())
    }

    /// The first password that has decrypted something.
    pub fn first_used_password(&self) -> Option<&[u8]> {
        self.first_used.get().map(Vec::as_slice)
    }

    pub fn decrypt(&self, envelope: &[u8]) -> Result<Vec<u8>> {
        let envelope = Envelope::parse(envelope)?;
        let id = &envelope.id;
        if self.passwords.is_empty() {
            return Err(Error::new("cannot decrypt the vault: no vault password was given")
                .hint("give one with `--ask-vault-pass`, `--vault-password-file` or `--vault-id`"));
        }
        let (matching, mut others): (Vec<_>, Vec<_>) = self.passwords.iter().partition(|(known, _)| known == id);
        if self.match_ids {
            others.clear();
        }
        let mut keys = matching
            .iter()
            .chain(&others)
            .map(|(_, password)| (password, DerivedKeys::derive(password, &envelope.salt)));
        match keys.find(|(_, keys)| keys.hmac(&envelope.data).verify_slice(&envelope.signature).is_ok()) {
            Some((password, keys)) => {
                self.first_used.get_or_init(|| password.clone());
                unpad(keys.apply_cipher(envelope.data)).ok_or_else(|| damaged_error("its padding is wrong"))
            }
            None if matching.is_empty() && (self.match_ids || id != DEFAULT_ID) => {
                Err(Error::new(format!("cannot decrypt the vault: no password was given for its vault id `{id}`"))
                    .hint(format!("give one with `--vault-id {id}@FILE`")))
            }
            None => Err(Error::new("cannot decrypt the vault: the password is wrong, or the vault was altered")),
        }
    }
}

pub fn is_encrypted(bytes: &[u8]) -> bool {
    without_bom(bytes).starts_with(HEADER_PREFIX.as_bytes())
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Encrypts `plain` and returns the vault's text. The format is 1.2 if there is a vault id, and 1.1 otherwise.
pub fn encrypt(plain: &[u8], password: &[u8], id: Option<&str>) -> String {
    encrypt_with_salt(plain, password, id, &rand::random::<[u8; 32]>())
}

/// Like [`encrypt`], with a given salt. The same salt and input always give the same text.
pub fn encrypt_with_salt(plain: &[u8], password: &[u8], id: Option<&str>, salt: &[u8]) -> String {
    let keys = DerivedKeys::derive(password, salt);
    let padding = BLOCK_SIZE - plain.len() % BLOCK_SIZE;
    let data = keys.apply_cipher([plain, &[padding as u8; BLOCK_SIZE][..padding]].concat());
    let signature = keys.hmac(&data).finalize().into_bytes();
    let body = [salt, &signature, &data].map(hex::encode).join("\n");
    let lines = body.as_bytes().chunks(LINE_LENGTH / 2).map(hex::encode).join("\n");
    match id.filter(|id| !id.is_empty() && *id != DEFAULT_ID) {
        Some(id) => format!("{HEADER_PREFIX};1.2;{CIPHER};{id}\n{lines}\n"),
        None => format!("{HEADER_PREFIX};1.1;{CIPHER}\n{lines}\n"),
    }
}

fn unpad(mut padded: Vec<u8>) -> Option<Vec<u8>> {
    let padding = usize::from(*padded.last()?);
    padded.truncate(padded.len().checked_sub(padding)?);
    (1..=BLOCK_SIZE).contains(&padding).then_some(padded)
}

fn damaged_error(cause: &str) -> Error {
    Error::new(format!("the vault is damaged: {cause}"))
}

/// The parts of a vault's text.
struct Envelope {
    id: String,
    salt: Vec<u8>,
    signature: Vec<u8>,
    data: Vec<u8>,
}

impl Envelope {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(without_bom(bytes));
        let (header, body) = text.trim_start().split_once('\n').unwrap_or((&text, ""));
        let id = match header.split(';').map(str::trim).collect_vec()[..] {
            [HEADER_PREFIX, "1.1" | "1.2", CIPHER] => DEFAULT_ID,
            [HEADER_PREFIX, "1.1" | "1.2", CIPHER, id] => id,
            [HEADER_PREFIX, version, cipher, ..] if !cipher.contains(' ') => {
                let message = format!("vault format `{version}` with cipher `{cipher}` is not supported");
                return Err(Error::new(message).hint("only formats 1.1 and 1.2 with `AES256` are supported"));
            }
            _ => return Err(damaged_error("its first line is not like `$ANSIBLE_VAULT;1.1;AES256`")),
        };
        let not_hex = |_| damaged_error("it is cut short, or holds something other than hexadecimal digits");
        let body = hex::decode(body.split_whitespace().collect::<String>()).map_err(not_hex)?;
        let parts: Vec<_> = body.split(|byte| *byte == b'\n').map(hex::decode).try_collect().map_err(not_hex)?;
        match <[_; 3]>::try_from(parts) {
            Ok([salt, signature, data]) if !data.is_empty() && data.len().is_multiple_of(BLOCK_SIZE) => {
                Ok(Self { id: id.to_owned(), salt, signature, data })
            }
            _ => Err(damaged_error("a part of it is missing")),
        }
    }
}

/// The bytes that are derived from a password: the AES key, the HMAC key and the initial counter, in that order.
struct DerivedKeys([u8; 80]);

impl DerivedKeys {
    fn derive(password: &[u8], salt: &[u8]) -> Self {
        Self(pbkdf2::pbkdf2_hmac_array::<Sha256, 80>(password, salt, PBKDF2_ROUNDS))
    }

    /// Encrypts or decrypts `data`. In counter mode, the two are the same operation.
    fn apply_cipher(&self, mut data: Vec<u8>) -> Vec<u8> {
        let cipher = ctr::Ctr128BE::<aes::Aes256>::new_from_slices(&self.0[..32], &self.0[64..]);
        cipher.expect("the key and the counter have the cipher's sizes").apply_keystream(&mut data);
        data
    }

    fn hmac(&self, data: &[u8]) -> Hmac<Sha256> {
        Hmac::new_from_slice(&self.0[32..64]).expect("HMAC takes a key of any size").chain_update(data)
    }
}

/// A `!vault` value, which is decrypted when it is first used.
pub struct Encrypted {
    envelope: Text,
    decrypted: OnceLock<Result<Value>>,
}

impl Encrypted {
    pub fn new_value(envelope: Text) -> Value {
        Value::Encrypted(Arc::new(Self { envelope, decrypted: OnceLock::new() }))
    }

    pub fn envelope(&self) -> &str {
        &self.envelope
    }

    pub fn location(&self) -> Option<&Location> {
        self.envelope.location()
    }

    pub fn decrypt(&self, keyring: &Keyring) -> Result<Value> {
        let decrypt = || keyring.decrypt(self.envelope.as_bytes()).map(|plain| Value::from_bytes(plain).into_secret());
        self.decrypted.get_or_init(decrypt).clone().map_err(|error| error.at(self.location()))
    }
}

/// Omits the decrypted value.
impl std::fmt::Debug for Encrypted {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Encrypted").field(&self.envelope).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{Keyring, encrypt, is_encrypted};

    /// Made by `ansible-vault` with the password `pw`.
    const FROM_ANSIBLE: &str = "\
        $ANSIBLE_VAULT;1.2;AES256;prod
        65323532323630363935643763366136326166666661383835333632653339636331326337393361
        3164313937343363343364343065313865343564613934350a343362646337643132396461616661
        31343330663934376361613361346438646639306430383362353338383338353437303862636461
        3631653662633434610a376332623165363830626231663832356463616635356333316338386361
        3330";

    fn keyring(passwords: &[(&str, &[u8])]) -> Keyring {
        let mut keyring = Keyring::default();
        for (id, password) in passwords {
            keyring.add(id, password.to_vec());
        }
        keyring
    }

    #[test]
    fn decrypts_a_vault_from_ansible_with_a_bom_and_crlf() {
        let saved = format!("\u{feff}{}", FROM_ANSIBLE.replace('\n', "\r\n"));
        assert!(is_encrypted(saved.as_bytes()));
        assert_eq!(keyring(&[("a", b"wrong"), ("b", b"pw")]).decrypt(saved.as_bytes()).unwrap(), b"from Ansible");
    }

    #[test]
    fn each_failure_names_its_cause() {
        let cause = |keyring: Keyring, vault: &str| keyring.decrypt(vault.as_bytes()).unwrap_err().to_string();
        assert!(cause(keyring(&[]), FROM_ANSIBLE).contains("no vault password"));
        assert!(cause(keyring(&[("prod", b"wrong")]), FROM_ANSIBLE).contains("password is wrong"));
        assert!(cause(Keyring { match_ids: true, ..keyring(&[("qa", b"pw")]) }, FROM_ANSIBLE).contains("id `prod`"));
        assert!(cause(keyring(&[]), "$ANSIBLE_VAULT;1.0;AES\n00").contains("`1.0`"));
        for end in [5, 40, FROM_ANSIBLE.len() - 1, FROM_ANSIBLE.len() - 4] {
            assert!(cause(keyring(&[("prod", b"pw")]), &FROM_ANSIBLE[..end]).contains("damaged"), "{end}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 8, ..ProptestConfig::default() })]

        #[test]
        fn a_vault_round_trips_and_fails_once_altered(
            plain: Vec<u8>,
            password: Vec<u8>,
            id in prop::option::of("[a-z]{1,5}"),
            digit: prop::sample::Index,
        ) {
            let keyring = keyring(&[("any", &password)]);
            let mut vault = encrypt(&plain, &password, id.as_deref());
            prop_assert_eq!(vault.contains(";1.2;"), id.is_some());
            prop_assert_eq!(keyring.decrypt(vault.as_bytes()).unwrap(), plain);
            let body = vault.find('\n').unwrap() + 1;
            let at = body + digit.index(vault.len() - body);
            vault.insert_str(at, "3030");
            prop_assert!(keyring.decrypt(vault.as_bytes()).is_err());
        }
    }
}
