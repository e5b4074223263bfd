//! The credentials and certificates with which a source's server is reached.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::OCI_REPOSITORY;
use super::declaration::Source;
use super::schema::given;
use super::scratch::Scratch;
use crate::cluster::Json;
use crate::cluster::helm::RepositoryCredentials;
use crate::contract::Context;
use crate::http::{HttpClient, HttpClientOptions, RequestOrigin, TlsOptions, parse_certificates};
use crate::modules::k8s::flux::environment::{Data, FluxEnvironment, missing};
use crate::modules::k8s::flux::object::{ObjectId, parse_duration};
use crate::modules::k8s::gitops::fields::unsupported;
use crate::oci::{RegistryCredentials, RegistryLogin, docker_config_file};
use crate::value::{Error, Result};

/// Flux's default.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);

pub(super) struct Access {
    /// What `secretRef` holds. Without it, the controller's own credentials are used.
    secret: Option<(ObjectId, Data)>,
    /// What `certSecretRef` holds, or else `secretRef`.
    certificates: Data,
    /// A Secret that the source names, and that does not exist.
    pub absent: Option<ObjectId>,
    pub tls: TlsOptions,
    pub timeout: Duration,
    /// Holds the credentials that programs read from files.
    pub scratch: Scratch,
}

impl Access {
    pub(super) async fn resolve(environment: &FluxEnvironment<'_>, source: &Source) -> Result<Self> {
        let spec = source.spec();
        if !spec["proxySecretRef"].is_null() {
            return Err(unsupported("spec.proxySecretRef").hint("set `HTTPS_PROXY` on the controller instead"));
        }
        // With a cloud's provider, the service account only names the identity for which the controller's own stands in.
        let is_generic = given(&spec["provider"]).is_none_or(|provider| provider == "generic");
        if is_generic && source.object.id.kind == OCI_REPOSITORY && given(&spec["serviceAccountName"]).is_some() {
            return Err(unsupported("spec.serviceAccountName").hint("name the pull secret in `secretRef`"));
        }
        let (mut found, mut absent) = ([None, None], None);
        for (slot, field) in found.iter_mut().zip(["secretRef", "certSecretRef"]) {
            let Some(id) = source.secret(&spec[field]) else { continue };
            match environment.data(&id).await? {
                Some(data) => *slot = Some((id, data)),
                None => absent = Some(id),
            }
        }
        let [secret, certificates] = found;
        let certificates = certificates.or_else(|| secret.clone()).map(|(_, data)| data).unwrap_or_default();
        let scratch = Scratch::new()?;
        let tls = write_certificates(&certificates, &scratch, environment.context).await?;
        let timeout = parse_duration(&spec["timeout"], "spec.timeout")?.unwrap_or(DEFAULT_TIMEOUT);
        Ok(Self { secret, certificates, absent, tls, timeout, scratch })
    }

    /// Differs between two attempts that may end differently.
    pub(super) fn fingerprint(&self, source: &Source) -> String {
        hex::encode(Sha256::digest(format!("{:?}", (&self.secret, &self.certificates, source.spec()))))
    }

    /// Makes a failure one that is tried again later, if a Secret that could have prevented it is `absent`.
    pub(super) fn blame(absent: Option<&ObjectId>, mut error: Error) -> Error {
        let Some(missing) = absent.map(missing) else { return error };
        error.fields = missing.fields.clone();
        error.context(format!("{}, and without it", missing.message))
    }

    /// A key of the Secret in `secretRef`, unless it is empty.
    pub(super) fn value(&self, key: &str) -> Option<String> {
        let value = self.secret.as_ref()?.1.get(key).filter(|value| !value.is_empty())?;
        Some(String::from_utf8_lossy(value).into_owned())
    }

    /// An error about the content of the Secret in `secretRef`.
    pub(super) fn invalid(&self, problem: &str) -> Error {
        Error::new(self.secret.as_ref().map_or(problem.into(), |(id, _)| format!("the {id} {problem}")))
    }

    pub(super) fn password(&self) -> Result<Option<RepositoryCredentials>> {
        match (self.value("username"), self.value("password")) {
            (Some(username), Some(password)) => Ok(Some(RepositoryCredentials { username, password })),
            (None, None) => Ok(None),
            _ => Err(self.invalid("must have both `username` and `password`")),
        }
    }

    pub(super) fn registry_login(&self, host: &str, context: &Context) -> Result<RegistryLogin> {
        if self.secret.is_none() {
            let docker = docker_config_file(context.env("DOCKER_CONFIG").as_deref());
            return Ok(RegistryLogin::Stored(vec![docker, helm_registry_file(context)]));
        }
        let parse = |key: &str| {
            let invalid = |_| self.invalid(&format!("has a `{key}` that is not JSON"));
            self.value(key).map(|config| serde_json::from_str::<Json>(&config).map_err(invalid)).transpose()
        };
        // Only the table of passwords is read. A Secret must not name a credential helper, which is a program.
        let auths = parse(".dockerconfigjson")?.map(|config| config["auths"].clone()).or(parse(".dockercfg")?);
        Ok(RegistryLogin::Given(match auths {
            Some(auths) => RegistryCredentials::from_auths(&auths, host)?,
            None => self.password()?.map(RegistryCredentials::Password),
        }))
    }

    pub(super) fn http_client<'a>(&self, context: &'a Context) -> HttpClient<'a> {
        let options = HttpClientOptions { tls: self.tls.clone(), use_proxy: true, timeout: self.timeout };
        HttpClient::new(&**context.controller(), options)
    }
}

/// The file in which `helm registry login` stores credentials.
fn helm_registry_file(context: &Context) -> PathBuf {
    let in_home = || {
        let shared = context.env("XDG_CONFIG_HOME").unwrap_or_else(|| "~/.config".into());
        let home = context.env("HELM_CONFIG_HOME").unwrap_or_else(|| format!("{shared}/helm"));
        Path::new(&home).join("registry/config.json")
    };
    context.env("HELM_REGISTRY_CONFIG").map_or_else(in_home, PathBuf::from)
}

async fn write_certificates(data: &Data, scratch: &Scratch, context: &Context) -> Result<TlsOptions> {
    let find = |keys: [&str; 2]| keys.iter().find_map(|key| data.get(*key).filter(|value| !value.is_empty()));
    let mut tls = TlsOptions { validates: true, ca: None, certificate: None, key: None };
    if let Some(own) = find(["ca.crt", "caFile"]) {
        // As in Flux, the CA is trusted beside the system's, because a server may send a download to another.
        let mut trusted = parse_certificates(own, "ca.crt")?;
        trusted.extend(context.controller().system_certificates().await.unwrap_or_default());
        let blocks: Vec<_> = trusted.iter().map(|der| pem::Pem::new("CERTIFICATE", der.to_vec())).collect();
        tls.ca = Some(scratch.write_for_program("ca.crt", pem::encode_many(&blocks).as_bytes())?);
    }
    match (find(["tls.crt", "certFile"]), find(["tls.key", "keyFile"])) {
        (Some(certificate), Some(key)) => {
            tls.certificate = Some(scratch.write_for_program("tls.crt", certificate)?);
            tls.key = Some(scratch.write_for_program("tls.key", key)?);
        }
        (None, None) => {}
        _ => return Err(Error::new("a Secret with a client certificate must have both `tls.crt` and `tls.key`")),
    }
    Ok(tls)
}

/// The task's context, with more variables for the programs that it runs.
pub(super) fn with_variables(context: &Context, variables: Vec<(String, String)>) -> Context {
    let mut context = context.clone();
    for (name, value) in variables {
        context.environment.insert(name.as_str(), value.as_str());
    }
    context
}
