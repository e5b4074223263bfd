//! Logging in with keys and certificates, from files and from the agent.

use std::sync::Arc;

use russh::client::AuthResult;
use russh::keys::agent::AgentIdentity;
use russh::keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use russh::{AgentAuthError, MethodKind};
use tokio::sync::watch;

use super::{Login, reply};
use crate::controller::Controller;
use crate::ssh::agent::{Agent, Signing};
use crate::ssh::algorithms;
use crate::ssh::identity::Identities;
use crate::value::{Error, Result};

impl Login<'_> {
    pub(super) async fn open_keys(&mut self, identities: &Identities) -> Result<bool> {
        for key in &identities.keys {
            if let Some(open) = &key.open
                && self.key(&key.name, open, identities).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn locked_keys(&mut self, identities: &Identities) -> Result<bool> {
        for key in &identities.keys {
            if key.open.is_some() || !self.takes_keys() {
                continue;
            }
            match key.unlock(self.stop).await {
                Ok(open) if self.key(&key.name, &open, identities).await? => return Ok(true),
                Ok(_) => {}
                Err(error) => self.hint(&error.message),
            }
        }
        Ok(false)
    }

    fn takes_keys(&self) -> bool {
        self.rank(MethodKind::PublicKey).is_some()
    }

    async fn key(&mut self, name: &str, key: &Arc<PrivateKey>, identities: &Identities) -> Result<bool> {
        for certificate in identities.certificates_of(key.public_key()).into_iter().map(Some).chain([None]) {
            let proof = match &certificate {
                Some(certificate) => format!("the certificate `{}`", certificate.key_id()),
                None => format!("the key `{name}`"),
            };
            let Some(hash) = self.signature(&proof, key.public_key(), certificate.is_none()).await? else { continue };
            let key = PrivateKeyWithHashAlg::new(key.clone(), hash);
            let result = match certificate {
                Some(it) => reply(self.timeout, self.handle.authenticate_openssh_cert(self.user, key, it)).await?,
                // Signed at once: asking first whether the key would do costs a round trip.
                None => reply(self.timeout, self.handle.authenticate_publickey_direct(self.user, key)).await?,
            };
            if self.took(proof, result) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn agent(&mut self, identities: &Identities, controller: &Controller) -> Result<bool> {
        let Some(socket) = self.stop.options.agent(controller)?.filter(|_| self.takes_keys()) else { return Ok(false) };
        let agent = self.stop.settings.client.agent(&socket);
        let Some(held) = agent.identities(self.began, self.timeout).await else {
            self.hint(format!("the ssh-agent at `{}` does not answer", socket.display()));
            return Ok(false);
        };
        for identity in self.in_order(held, identities) {
            let key = identity.public_key().into_owned();
            let proof = match &identity {
                AgentIdentity::Certificate { certificate, .. } => format!("the certificate `{}`", certificate.key_id()),
                _ => format!("the agent's key `{}` ({})", identity.comment(), key.fingerprint(HashAlg::Sha256)),
            };
            let is_bare = !matches!(identity, AgentIdentity::Certificate { .. });
            let Some(hash) = self.signature(&proof, &key, is_bare).await? else { continue };
            match self.through_agent(&agent, identity, hash).await? {
                Ok(result) => {
                    if self.took(proof, result) {
                        return Ok(true);
                    }
                }
                Err(cause) => {
                    // The same key in a file may still sign.
                    self.shown_keys.retain(|shown| shown != key.key_data());
                    self.hint(format!("ssh-agent did not sign with {proof}: {cause}"));
                }
            }
        }
        Ok(false)
    }

    /// The wait for a turn at the agent does not count against the server.
    async fn through_agent(
        &mut self,
        agent: &Agent,
        identity: AgentIdentity,
        hash: Option<HashAlg>,
    ) -> Result<Result<AuthResult, AgentAuthError>> {
        let (handle, user, timeout) = (&mut *self.handle, self.user, self.timeout);
        let (is_busy, mut agent_is_busy) = watch::channel(false);
        let mut signing = Signing { agent, binding: handle.agent_session_binding().cloned(), timeout, is_busy };
        let signed = async {
            match identity {
                AgentIdentity::Certificate { certificate, .. } => {
                    handle.authenticate_certificate_with(user, certificate, hash, &mut signing).await
                }
                _ => {
                    handle
                        .authenticate_publickey_with(user, identity.public_key().into_owned(), hash, &mut signing)
                        .await
                }
            }
        };
        let silence = async {
            while tokio::time::timeout(timeout, agent_is_busy.changed()).await.is_ok() || *agent_is_busy.borrow() {}
        };
        tokio::select! {
            result = signed => Ok(result),
            () = silence => Err(Error::new(format!("no answer to the login within {timeout:?}"))),
        }
    }

    /// The agent's keys, each after the certificates that files hold for it. Those that were named go first.
    fn in_order(&self, held: Vec<AgentIdentity>, identities: &Identities) -> Vec<AgentIdentity> {
        let with_certificates = |identity: AgentIdentity| {
            identities.certificates_of(&identity.public_key()).into_iter().map(AgentIdentity::from).chain([identity])
        };
        let is_named = |identity: &AgentIdentity| {
            let key = identity.public_key();
            identities.public.iter().any(|it| it.key_data() == key.key_data())
                || !identities.certificates_of(&key).is_empty()
        };
        let (named, others): (Vec<_>, Vec<_>) = held.into_iter().flat_map(with_certificates).partition(is_named);
        if self.stop.options.is("IdentitiesOnly", "yes") { named } else { [named, others].concat() }
    }

    /// The hash with which the key signs, if it is to be tried.
    async fn signature(&mut self, proof: &String, key: &PublicKey, is_bare: bool) -> Result<Option<Option<HashAlg>>> {
        if !self.takes_keys() || !self.is_untried(proof) || (is_bare && self.shown_keys.contains(key.key_data())) {
            return Ok(None);
        }
        self.shown_keys.extend(is_bare.then(|| key.key_data().clone()));
        let allowed = algorithms::signatures(&self.stop.options, "PubkeyAcceptedAlgorithms")?;
        let wanted = if key.algorithm().is_rsa() {
            let best = reply(self.timeout, self.handle.best_supported_rsa_hash()).await?.flatten();
            if best.is_none() && !allowed.contains(&algorithms::RSA_SHA1) {
                self.hint(algorithms::to_allow(
                    "RSA signatures with SHA-1",
                    "PubkeyAcceptedAlgorithms",
                    "ssh-rsa",
                    self.stop.options.role,
                ));
            }
            [best, Some(HashAlg::Sha256), Some(HashAlg::Sha512), None].map(|hash| Algorithm::Rsa { hash }).to_vec()
        } else {
            vec![key.algorithm()]
        };
        Ok(match wanted.into_iter().find(|algorithm| allowed.contains(algorithm)) {
            Some(Algorithm::Rsa { hash }) => Some(hash),
            Some(_) => Some(None),
            None => {
                self.hint(format!("{proof} was not tried: its type is not among the `PubkeyAcceptedAlgorithms`"));
                None
            }
        })
    }
}
