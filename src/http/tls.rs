//! TLS with the certificates of the request's origin.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use serde::{Deserialize, Serialize};

use super::Origin;
use crate::value::{Error, Result};

/// The files are on the request's origin. A saved plan's digest covers the names of these fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TlsOptions {
    pub validates: bool,
    pub ca: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

pub(super) async fn config(tls: &TlsOptions, origin: &dyn Origin) -> Result<Arc<ClientConfig>> {
    #[expect(deprecated, reason = "ring is the one crypto backend, though it has no post-quantum key exchange")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let unusable = |cause: rustls::Error| Error::new(format!("cannot set up TLS: {cause}"));
    let trusted = if tls.validates { Some(trusted(tls, origin).await?) } else { None };
    let verifier = Verifier { trusted, algorithms: crypto.signature_verification_algorithms };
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

async fn trusted(tls: &TlsOptions, origin: &dyn Origin) -> Result<Vec<CertificateDer<'static>>> {
    match &tls.ca {
        Some(path) => parse_certificates(&origin.read_file(path).await?, path),
        None => origin.system_certificates().await,
    }
}

pub fn parse_certificates(pem: &[u8], name: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect();
    if found.is_empty() { Err(Error::new(format!("`{name}` holds no PEM certificate"))) } else { Ok(found) }
}

#[derive(Debug)]
struct Verifier {
    /// None if any certificate will do.
    trusted: Option<Vec<CertificateDer<'static>>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let (mut roots, parsed) = (RootCertStore::empty(), ParsedCertificate::try_from(own)?);
        roots.add_parsable_certificates(trusted.iter().cloned());
        match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, chain, now, self.algorithms.all) {
            // `openssl req -x509` marks a server's own certificate as a CA. Its dates have been checked by then.
            Err(fault) if trusted.contains(own) && format!("{fault:?}").contains("CaUsedAsEndEntity") => {}
            verdict => verdict?,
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

impl Verifier {
    /// An appliance's certificate may be too old in form to be parsed at all.
    fn if_validating<E>(
        &self,
        check: impl FnOnce() -> Result<HandshakeSignatureValid, E>,
    ) -> Result<HandshakeSignatureValid, E> {
        if self.trusted.is_some() { check() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}
