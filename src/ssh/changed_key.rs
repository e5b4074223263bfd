//! What follows when a host key has changed while host keys are not checked. As in OpenSSH, a login with a key still
//! works, because an impostor learns nothing from it. Passwords and forwarding do not.

use crate::value::Error;

/// A host key that contradicts `known_hosts`.
#[derive(Clone, Debug)]
pub(crate) struct ChangedHostKey {
    /// Names the new key and the line that has the old one.
    pub(super) difference: String,
    /// The command that removes the old key.
    pub(super) removal: String,
}

impl ChangedHostKey {
    /// The error that ends the connection when host keys are checked.
    pub(super) fn rejection(&self) -> Error {
        self.explain("its host key has changed", "someone may be intercepting the connection, so no password was sent")
    }

    /// The error for something that the changed key rules out, such as "no password is sent".
    pub(crate) fn refusal(&self, consequence: &str) -> Error {
        let message = format!("{consequence}, because its host key has changed");
        self.explain(
            &message,
            "someone may be intercepting the connection, so this holds even without host key checking",
        )
    }

    fn explain(&self, message: &str, risk: &str) -> Error {
        Error::new(format!("{message}: {}", self.difference))
            .hint(risk)
            .hint(format!("if the host was given a new key, remove the old one with `{}`", self.removal))
    }

    pub(super) fn warning(&self, host: &str, port: u16) -> String {
        format!(
            "the host key of `{host}:{port}` has changed, so it gets no password and no forwarding: {}",
            self.difference
        )
    }
}
