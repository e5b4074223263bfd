//! Turns a plan's digests into the form that is saved.
//!
//! A plain digest of a short password could be reversed by guessing. A saved digest is therefore salted and slow, and
//! in a project with a vault it cannot be computed without the vault's password.

use std::collections::HashMap;
use std::num::NonZeroU32;

use parking_lot::Mutex;
use ring::pbkdf2::{PBKDF2_HMAC_SHA256, derive};
use serde::{Deserialize, Serialize};

use super::Digest;

/// The rounds of PBKDF2 that all of a plan's digests share, so that a large plan takes no longer than a small one.
const TOTAL_ROUNDS: u32 = 400_000;
/// The rounds for the vault password. A vault itself uses fewer, so a plan makes guessing the password no easier.
const PASSWORD_ROUNDS: NonZeroU32 = NonZeroU32::new(20_000).expect("the number is not zero");

/// What a saved plan records about its key.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeyParameters {
    #[serde(with = "hex")]
    salt: [u8; 16],
    rounds: NonZeroU32,
    /// Recognizes the right key.
    check: Digest,
    pub needs_vault_password: bool,
}

pub struct DigestKey {
    key: [u8; 32],
    rounds: NonZeroU32,
    computed: Mutex<HashMap<Digest, Digest>>,
}

impl DigestKey {
    /// A new key for a plan that has this many distinct digests.
    pub(crate) fn generate(vault_password: Option<&[u8]>, digest_count: usize) -> (Self, KeyParameters) {
        let salt: [u8; 16] = rand::random();
        let rounds = TOTAL_ROUNDS / u32::try_from(digest_count + 1).unwrap_or(u32::MAX);
        let rounds = NonZeroU32::new(rounds).unwrap_or(NonZeroU32::MIN);
        let key = Self::new(vault_password.unwrap_or_default(), &salt, rounds);
        let parameters =
            KeyParameters { salt, rounds, check: key.check(), needs_vault_password: vault_password.is_some() };
        (key, parameters)
    }

    /// The key of a saved plan, or `None` if none of the passwords gives it.
    pub(crate) fn recover<'a>(parameters: &KeyParameters, passwords: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let candidates = [&[][..]].into_iter().chain(passwords).filter(|_| parameters.rounds.get() <= TOTAL_ROUNDS);
        let mut keys = candidates.map(|password| Self::new(password, &parameters.salt, parameters.rounds));
        keys.find(|key| key.check() == parameters.check)
    }

    fn new(password: &[u8], salt: &[u8], rounds: NonZeroU32) -> Self {
        let mut key = [0; 32];
        derive(PBKDF2_HMAC_SHA256, PASSWORD_ROUNDS, salt, password, &mut key);
        Self { key, rounds, computed: Mutex::default() }
    }

    fn check(&self) -> Digest {
        self.apply(Digest([0; 32]))
    }

    /// The digest as a plan with this key saves it.
    pub(crate) fn apply(&self, digest: Digest) -> Digest {
        if let Some(known) = self.computed.lock().get(&digest) {
            return *known;
        }
        let mut saved = Digest([0; 32]);
        derive(PBKDF2_HMAC_SHA256, self.rounds, &self.key, &digest.0, &mut saved.0);
        self.computed.lock().insert(digest, saved);
        saved
    }
}
