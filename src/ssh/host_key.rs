//! The key with which a server has proved who it is.

use russh::keys::{HashAlg, PublicKey, PublicKeyOrCertificate};
use serde::{Deserialize, Serialize};

/// It is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HostKey {
    pub algorithm: String,
    /// As `ssh-keygen -l` prints it.
    pub fingerprint: String,
}

impl HostKey {
    /// A certificate is renewed from time to time, so its key stands for it.
    pub(super) fn of(presented: &PublicKeyOrCertificate) -> Self {
        match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => Self::new(key),
            PublicKeyOrCertificate::Certificate(certificate) => Self::new(&certificate.public_key().clone().into()),
        }
    }

    /// Parses the line of a `.pub` file.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        PublicKey::from_openssh(line).ok().map(|key| Self::new(&key))
    }

    fn new(key: &PublicKey) -> Self {
        Self { algorithm: key.algorithm().to_string(), fingerprint: key.fingerprint(HashAlg::Sha256).to_string() }
    }
}
