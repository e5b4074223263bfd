//! Logging in with keys and certificates, from files and from the agent.

use std::sync::Arc;

use russh::client::AuthResult;
use russh::keys::agent::AgentIdentity;
use russh::keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use russh::{AgentAuthError, MethodKind};
use tokio::sync::watch;

use super::{Authenticator, await_reply};
use crate::controller::Controller;
use crate::ssh::agent::{AgentSigner, SshAgent};
use crate::ssh::algorithms;
use crate::ssh::identity::Identities;
use crate::value::{Error, Result};

impl Authenticator<'_> {
    pub(super) async fn try_unencrypted_keys(&mut self, identities: &Identities) -> Result<bool> {
        for key in &identities.keys {
            if let Some(private_key) = &key.unencrypted
                && self.try_key(&key.name, private_key, identities).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn try_encrypted_keys(&mut self, identities: &Identities) -> Result<bool> {
        for key in &identities.keys {
            if key.unencrypted.is_some() || !self.allows_keys() {
                continue;
            }
            match key.unlock(self.hop).await {
                Ok(private_key) if self.try_key(&key.name, &private_key, identities).await? => return Ok(true),
                Ok(_) => {}
                Err(error) => self.add_hint(&error.message),
            }
        }
        Ok(false)
    }

    fn allows_keys(&self) -> bool {
        self.method_rank(MethodKind::PublicKey).is_some()
    }

    /// Tries each certificate for the key, and then the key alone.
    async fn try_key(&mut self, name: &str, key: &Arc<PrivateKey>, identities: &Identities) -> Result<bool> {
        for certificate in identities.certificates_of(key.public_key()).into_iter().map(Some).chain([None]) {
            let credential = match &certificate {
                Some(certificate) => format!("the certificate `{}`", certificate.key_id()),
                None => format!("the key `{name}`"),
            };
            let Some(hash) = self.prepare_key_attempt(&credential, key.public_key(), certificate.is_none()).await?
            else {
                continue;
            };
            let key = PrivateKeyWithHashAlg::new(key.clone(), hash);
            let result = match certificate {
                Some(certificate) => {
                    await_reply(self.timeout, self.handle.authenticate_openssh_cert(self.user, key, certificate))
                        .await?
                }
                // The request is signed at once, because first asking whether the server accepts the key costs a round
                // trip.
                None => await_reply(self.timeout, self.handle.authenticate_publickey_direct(self.user, key)).await?,
            };
            if self.record_result(credential, result) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn try_agent(&mut self, identities: &Identities, controller: &Controller) -> Result<bool> {
        let Some(socket) = self.hop.options.agent_socket(controller)?.filter(|_| self.allows_keys()) else {
            return Ok(false);
        };
        let agent = self.hop.settings.client.agent(&socket);
        let Some(agent_keys) = agent.identities(self.started, self.timeout).await else {
            self.add_hint(format!("the ssh-agent at `{}` does not answer", socket.display()));
            return Ok(false);
        };
        for identity in self.order_agent_keys(agent_keys, identities) {
            let key = identity.public_key().into_owned();
            let credential = match &identity {
                AgentIdentity::Certificate { certificate, .. } => format!("the certificate `{}`", certificate.key_id()),
                _ => format!("the agent's key `{}` ({})", identity.comment(), key.fingerprint(HashAlg::Sha256)),
            };
            let is_plain_key = !matches!(identity, AgentIdentity::Certificate { .. });
            let Some(hash) = self.prepare_key_attempt(&credential, &key, is_plain_key).await? else { continue };
            match self.authenticate_with_agent(&agent, identity, hash).await? {
                Ok(result) => {
                    if self.record_result(credential, result) {
                        return Ok(true);
                    }
                }
                Err(cause) => {
                    // The same key may also be in a file, from which it can still be tried.
                    self.tried_keys.retain(|tried| tried != key.key_data());
                    self.add_hint(format!("ssh-agent did not sign with {credential}: {cause}"));
                }
            }
        }
        Ok(false)
    }

    /// Authenticates with one of the agent's keys. Time spent waiting for the agent does not count towards the server's
    /// timeout.
    async fn authenticate_with_agent(
        &mut self,
        agent: &SshAgent,
        identity: AgentIdentity,
        hash: Option<HashAlg>,
    ) -> Result<Result<AuthResult, AgentAuthError>> {
        let handle = &mut *self.handle;
        let user = self.user;
        let timeout = self.timeout;
        let (is_busy, mut agent_is_busy) = watch::channel(false);
        let mut signer = AgentSigner { agent, binding: handle.agent_session_binding().cloned(), timeout, is_busy };
        let signed = async {
            match identity {
                AgentIdentity::Certificate { certificate, .. } => {
                    handle.authenticate_certificate_with(user, certificate, hash, &mut signer).await
                }
                _ => {
                    handle
                        .authenticate_publickey_with(user, identity.public_key().into_owned(), hash, &mut signer)
                        .await
                }
            }
        };
        let server_timeout = async {
            while tokio::time::timeout(timeout, agent_is_busy.changed()).await.is_ok() || *agent_is_busy.borrow() {}
        };
        tokio::select! {
            result = signed => Ok(result),
            () = server_timeout => Err(Error::new(format!("no answer to the login within {timeout:?}"))),
        }
    }

    /// Orders the agent's keys for trying. Keys that match an identity file or a certificate go first, and each key
    /// follows the certificates that files have for it. `IdentitiesOnly` drops the other keys.
    fn order_agent_keys(&self, agent_keys: Vec<AgentIdentity>, identities: &Identities) -> Vec<AgentIdentity> {
        let with_certificates = |identity: AgentIdentity| {
            identities.certificates_of(&identity.public_key()).into_iter().map(AgentIdentity::from).chain([identity])
        };
        let is_configured = |identity: &AgentIdentity| {
            let key = identity.public_key();
            identities.public_keys.iter().any(|public| public.key_data() == key.key_data())
                || !identities.certificates_of(&key).is_empty()
        };
        let (configured, others): (Vec<_>, Vec<_>) =
            agent_keys.into_iter().flat_map(with_certificates).partition(is_configured);
        if self.hop.options.has_value("IdentitiesOnly", "yes") { configured } else { [configured, others].concat() }
    }

    /// Decides whether to try a key, and marks it as tried. Returns `None` to skip the key, and otherwise the hash to
    /// sign with, which only an RSA key has.
    async fn prepare_key_attempt(
        &mut self,
        credential: &String,
        key: &PublicKey,
        is_plain_key: bool,
    ) -> Result<Option<Option<HashAlg>>> {
        if !self.allows_keys()
            || !self.is_untried(credential)
            || (is_plain_key && self.tried_keys.contains(key.key_data()))
        {
            return Ok(None);
        }
        self.tried_keys.extend(is_plain_key.then(|| key.key_data().clone()));
        let allowed = algorithms::allowed_signatures(&self.hop.options, "PubkeyAcceptedAlgorithms")?;
        let candidates = if key.algorithm().is_rsa() {
            let best = await_reply(self.timeout, self.handle.best_supported_rsa_hash()).await?.flatten();
            if best.is_none() && !allowed.contains(&algorithms::RSA_SHA1) {
                self.add_hint(algorithms::hint_to_allow(
                    "RSA signatures with SHA-1",
                    "PubkeyAcceptedAlgorithms",
                    "ssh-rsa",
                    self.hop.options.role,
                ));
            }
            [best, Some(HashAlg::Sha256), Some(HashAlg::Sha512), None].map(|hash| Algorithm::Rsa { hash }).to_vec()
        } else {
            vec![key.algorithm()]
        };
        Ok(match candidates.into_iter().find(|algorithm| allowed.contains(algorithm)) {
            Some(Algorithm::Rsa { hash }) => Some(hash),
            Some(_) => Some(None),
            None => {
                self.add_hint(format!(
                    "{credential} was not tried: its type is not among the `PubkeyAcceptedAlgorithms`"
                ));
                None
            }
        })
    }
}
