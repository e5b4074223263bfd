//! Hints that differ for a jump host, which the inventory's variables do not reach.

use crate::value::Error;

/// What a server is to the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerRole {
    Destination,
    JumpHost,
}

impl ServerRole {
    /// How the user sets an option such as `Ciphers=+aes128-cbc` for this server.
    pub fn how_to_set(self, option: &str) -> String {
        match self {
            Self::Destination => format!("add `-o {option}` to `ansible_ssh_common_args`"),
            Self::JumpHost => format!("add `{option}` to its ssh configuration"),
        }
    }

    /// Adds a hint that names inventory variables, unless they have no effect on this server.
    pub fn hint_at_variables(self, error: Error, hint: &str) -> Error {
        if self == Self::Destination { error.hint(hint) } else { error }
    }
}
