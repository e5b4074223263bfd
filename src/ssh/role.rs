//! Whether a server is the destination or a jump host. Hints differ, because inventory variables do not apply to a jump
//! host.

use crate::value::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ServerRole {
    Destination,
    JumpHost,
}

impl ServerRole {
    /// How the user sets an option such as `Ciphers=+aes128-cbc` for this server.
    pub(super) fn how_to_set(self, option: &str) -> String {
        match self {
            Self::Destination => format!("add `-o {option}` to `ansible_ssh_common_args`"),
            Self::JumpHost => format!("add `{option}` to its ssh configuration"),
        }
    }

    /// Adds a hint that names inventory variables, unless they have no effect on this server.
    pub(super) fn add_inventory_hint(self, error: Error, hint: &str) -> Error {
        if self == Self::Destination { error.hint(hint) } else { error }
    }
}
