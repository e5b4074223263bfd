//! Finds the credentials for a registry: the lookup's own, or those that Docker has stored.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::cluster::helm::{RepositoryCredentials, registry_key};
use crate::controller::Controller;
use crate::template::PluginCall;
use crate::value::{Error, Result};

pub(super) enum RegistryCredentials {
    Password(RepositoryCredentials),
    /// An OAuth 2 refresh token, which Docker calls an identity token.
    RefreshToken(String),
}

pub(super) fn find(host: &str, call: &PluginCall) -> Result<Option<RegistryCredentials>> {
    let controller = call.scope.controller();
    let found = match (call.get("username"), call.get("password")) {
        (Some(username), Some(secret)) => Some(password(&username.to_string(), &secret.to_string())),
        (None, None) => from_docker_config(registry_key(host), controller)?,
        _ => return Err(Error::new("`username` and `password` must be given together")),
    };
    Ok(found.inspect(|credentials| match credentials {
        RegistryCredentials::Password(RepositoryCredentials { password: secret, .. })
        | RegistryCredentials::RefreshToken(secret) => controller.secrets.add(secret),
    }))
}

fn password(username: &str, password: &str) -> RegistryCredentials {
    RegistryCredentials::Password(RepositoryCredentials { username: username.into(), password: password.into() })
}

fn non_empty_str(value: &Json) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn from_docker_config(key: &str, controller: &Controller) -> Result<Option<RegistryCredentials>> {
    let file =
        controller.absolute(Path::new(controller.env("DOCKER_CONFIG").unwrap_or("~/.docker")).join("config.json"));
    if !file.exists() {
        return Ok(None);
    }
    let invalid = |cause: &dyn std::fmt::Display| Error::new(format!("`{}` is not valid: {cause}", file.display()));
    let config: Json = serde_json::from_slice(&controller.read(&file)?.0).map_err(|cause| invalid(&cause))?;
    if let Some(helper) = non_empty_str(registry_entry(&config["credHelpers"], key).unwrap_or(&config["credsStore"])) {
        return from_helper(helper, key, controller);
    }
    let Some(entry) = registry_entry(&config["auths"], key) else { return Ok(None) };
    if let Some(token) = non_empty_str(&entry["identitytoken"]) {
        return Ok(Some(RegistryCredentials::RefreshToken(token.into())));
    }
    let Some(encoded) = non_empty_str(&entry["auth"]) else {
        return Ok(non_empty_str(&entry["username"])
            .zip(non_empty_str(&entry["password"]))
            .map(|(name, secret)| password(name, secret)));
    };
    let decoded = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let credentials = decoded
        .as_deref()
        .and_then(|credentials| credentials.split_once(':'))
        .map(|(name, secret)| password(name, secret));
    credentials.map(Some).ok_or_else(|| invalid(&format_args!("`auth` of `{key}` is not `user:password` in base64")))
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
