//! Sets up TLS with the certificates of the machine that sends the request.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use serde::{Deserialize, Serialize};

use super::RequestOrigin;
use crate::value::{Error, Result};

/// A request's TLS options. `ca`, `certificate` and `key` are paths on the machine that sends the request.
///
/// The names of these fields are part of a saved plan's digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TlsOptions {
    pub validates: bool,
    pub ca: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

pub(super) async fn client_config(tls: &TlsOptions, origin: &dyn RequestOrigin) -> Result<Arc<ClientConfig>> {
    #[expect(deprecated, reason = "ring is the one crypto backend, though it has no post-quantum key exchange")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let unusable = |cause: rustls::Error| Error::new(format!("cannot set up TLS: {cause}"));
    let trusted = if tls.validates { Some(trusted_certificates(tls, origin).await?) } else { None };
    let verifier = CertificateVerifier { trusted, algorithms: crypto.signature_verification_algorithms };
    let builder =
        ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions().map_err(unusable)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some(path) = &tls.certificate else { return Ok(Arc::new(builder.with_no_client_auth())) };
    let chain = parse_certificates(&origin.read_file(path).await?, path)?;
    let key_path = tls.key.as_ref().unwrap_or(path);
    let key = PrivateKeyDer::from_pem_slice(&origin.read_file(key_path).await?);
    let key = key.map_err(|_| Error::new(format!("`{key_path}` holds no private key")))?;
    builder.with_client_auth_cert(chain, key).map(Arc::new).map_err(unusable)
}

async fn trusted_certificates(tls: &TlsOptions, origin: &dyn RequestOrigin) -> Result<Vec<CertificateDer<'static>>> {
    match &tls.ca {
        Some(path) => parse_certificates(&origin.read_file(path).await?, path),
        None => origin.system_certificates().await,
    }
}

pub(crate) fn parse_certificates(pem: &[u8], name: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect();
    if found.is_empty() { Err(Error::new(format!("`{name}` holds no PEM certificate"))) } else { Ok(found) }
}

#[derive(Debug)]
struct CertificateVerifier {
    /// The trusted CA certificates. `None` turns validation off, so that any certificate is accepted.
    trusted: Option<Vec<CertificateDer<'static>>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let mut roots = RootCertStore::empty();
        let parsed = ParsedCertificate::try_from(end_entity)?;
        roots.add_parsable_certificates(trusted.iter().cloned());
        match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, chain, now, self.algorithms.all) {
            // `openssl req -x509` marks a self-signed server certificate as a CA, which rustls rejects. Accept it if
            // that very certificate is trusted. Its dates are checked before this error is raised.
            Err(error) if trusted.contains(end_entity) && format!("{error:?}").contains("CaUsedAsEndEntity") => {}
            result => result?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.if_validating(|| verify_tls12_signature(message, certificate, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.if_validating(|| verify_tls13_signature(message, certificate, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl CertificateVerifier {
    /// Runs `check` only if validation is on, because an appliance's certificate may have a format too old to parse.
    fn if_validating<E>(
        &self,
        check: impl FnOnce() -> Result<HandshakeSignatureValid, E>,
    ) -> Result<HandshakeSignatureValid, E> {
        if self.trusted.is_some() { check() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}
