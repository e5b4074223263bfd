//! Finds the credentials for a registry: those that were given, or those that Docker has stored.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::cluster::helm::{RepositoryCredentials, registry_key};
use crate::controller::Controller;
use crate::value::{Error, Result};

#[derive(Clone)]
pub(crate) enum RegistryCredentials {
    Password(RepositoryCredentials),
    /// An OAuth 2 refresh token, which Docker calls an identity token.
    RefreshToken(String),
}

/// Where the credentials for a registry come from.
pub(crate) enum RegistryLogin {
    Given(Option<RegistryCredentials>),
    /// The first of these files, in the format of Docker's `config.json`, that knows the registry. They are read only
    /// when the registry asks for credentials.
    Stored(Vec<PathBuf>),
}

impl RegistryLogin {
    pub(crate) fn find(&self, host: &str, controller: &Controller) -> Result<Option<RegistryCredentials>> {
        let found = match self {
            Self::Given(credentials) => credentials.clone(),
            Self::Stored(files) => {
                let read = |file: &PathBuf| from_docker_config(file, host, controller).transpose();
                files.iter().find_map(read).transpose()?
            }
        };
        Ok(found.inspect(|credentials| match credentials {
            RegistryCredentials::Password(RepositoryCredentials { password: secret, .. })
            | RegistryCredentials::RefreshToken(secret) => controller.secrets.add(secret),
        }))
    }
}

impl RegistryCredentials {
    /// The credentials for `host` in the table `auths` of Docker's `config.json`.
    pub(crate) fn from_auths(auths: &Json, host: &str) -> Result<Option<Self>> {
        let key = registry_key(host);
        let Some(entry) = registry_entry(auths, key) else { return Ok(None) };
        if let Some(token) = non_empty_str(&entry["identitytoken"]) {
            return Ok(Some(Self::RefreshToken(token.into())));
        }
        let Some(encoded) = non_empty_str(&entry["auth"]) else {
            let pair = non_empty_str(&entry["username"]).zip(non_empty_str(&entry["password"]));
            return Ok(pair.map(|(name, secret)| password(name, secret)));
        };
        let decoded = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let pair = decoded.as_deref().and_then(|credentials| credentials.split_once(':'));
        let invalid = || Error::new(format!("`auth` of `{key}` is not `user:password` in base64"));
        pair.map(|(name, secret)| Some(password(name, secret))).ok_or_else(invalid)
    }

    /// A `config.json` that holds only these credentials.
    pub(crate) fn to_docker_config(&self, host: &str) -> Json {
        let entry = match self {
            Self::Password(password) => json!({"auth": password.to_base64()}),
            Self::RefreshToken(token) => json!({"identitytoken": token}),
        };
        json!({"auths": {registry_key(host): entry}})
    }
}

/// Docker's `config.json`. `directory` is the value of `DOCKER_CONFIG`.
pub(crate) fn docker_config_file(directory: Option<&str>) -> PathBuf {
    Path::new(directory.unwrap_or("~/.docker")).join("config.json")
}

fn password(username: &str, password: &str) -> RegistryCredentials {
    RegistryCredentials::Password(RepositoryCredentials { username: username.into(), password: password.into() })
}

fn non_empty_str(value: &Json) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn from_docker_config(file: &Path, host: &str, controller: &Controller) -> Result<Option<RegistryCredentials>> {
    let (file, key) = (controller.absolute(file), registry_key(host));
    if !file.exists() {
        return Ok(None);
    }
    let invalid = |cause: &dyn std::fmt::Display| Error::new(format!("`{}` is not valid: {cause}", file.display()));
    let config: Json = serde_json::from_slice(&controller.read(&file)?.0).map_err(|cause| invalid(&cause))?;
    if let Some(helper) = non_empty_str(registry_entry(&config["credHelpers"], key).unwrap_or(&config["credsStore"])) {
        return from_helper(helper, key, controller);
    }
    RegistryCredentials::from_auths(&config["auths"], host).map_err(|error| invalid(&error.message))
}

/// Finds a registry's entry in a table of Docker's `config.json`. Older clients used a whole URL as the key.
fn registry_entry<'a>(entries: &'a Json, key: &str) -> Option<&'a Json> {
    let is_same =
        |name: &str| name.rsplit("://").next().and_then(|rest| rest.split('/').next()).map(registry_key) == Some(key);
    entries.get(key).or_else(|| entries.as_object()?.iter().find(|(name, _)| is_same(name)).map(|(_, entry)| entry))
}

fn from_helper(helper: &str, key: &str, controller: &Controller) -> Result<Option<RegistryCredentials>> {
    let program = format!("docker-credential-{helper}");
    let output = controller.program(&program).args(["get"]).input(key).output_blocking();
    let output = output.map_err(|cause| Error::new(format!("cannot run `{program}`: {cause}")))?;
    if !output.status.success() {
        let message = (output.stdout_text() + &output.stderr).trim().to_owned();
        let failure = Error::new(format!("`{program}` failed ({}): {message}", output.status));
        return if message.contains("credentials not found") { Ok(None) } else { Err(failure) };
    }
    let reply: Json = serde_json::from_slice(&output.stdout)
        .map_err(|cause| Error::new(format!("`{program}` did not print JSON: {cause}")))?;
    Ok(non_empty_str(&reply["Secret"]).map(|secret| match reply["Username"].as_str().unwrap_or_default() {
        "<token>" => RegistryCredentials::RefreshToken(secret.into()),
        username => password(username, secret),
    }))
}
