//! The login for a registry: the lookup's own, or the one that Docker has stored.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::cluster::helm::{RepositoryCredentials, registry_key};
use crate::controller::Controller;
use crate::template::Call;
use crate::value::{Error, Result};

pub(super) enum Credentials {
    Password(RepositoryCredentials),
    /// An OAuth 2 refresh token, which Docker calls an identity token.
    Refresh(String),
}

pub(super) fn find(host: &str, call: &Call) -> Result<Option<Credentials>> {
    let controller = call.scope.controller();
    let found = match (call.get("username"), call.get("password")) {
        (Some(username), Some(word)) => Some(password(&username.to_string(), &word.to_string())),
        (None, None) => stored(registry_key(host), controller)?,
        _ => return Err(Error::new("`username` and `password` must be given together")),
    };
    Ok(found.inspect(|credentials| match credentials {
        Credentials::Password(RepositoryCredentials { password: secret, .. }) | Credentials::Refresh(secret) => {
            controller.secrets.add(secret)
        }
    }))
}

fn password(username: &str, password: &str) -> Credentials {
    Credentials::Password(RepositoryCredentials { username: username.into(), password: password.into() })
}

fn filled(value: &Json) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn stored(key: &str, controller: &Controller) -> Result<Option<Credentials>> {
    let file =
        controller.absolute(Path::new(controller.env("DOCKER_CONFIG").unwrap_or("~/.docker")).join("config.json"));
    if !file.exists() {
        return Ok(None);
    }
    let invalid = |cause: &dyn std::fmt::Display| Error::new(format!("`{}` is not valid: {cause}", file.display()));
    let config: Json = serde_json::from_slice(&controller.read(&file)?.0).map_err(|cause| invalid(&cause))?;
    if let Some(helper) = filled(entry(&config["credHelpers"], key).unwrap_or(&config["credsStore"])) {
        return from_helper(helper, key, controller);
    }
    let Some(entry) = entry(&config["auths"], key) else { return Ok(None) };
    if let Some(token) = filled(&entry["identitytoken"]) {
        return Ok(Some(Credentials::Refresh(token.into())));
    }
    let Some(encoded) = filled(&entry["auth"]) else {
        return Ok(filled(&entry["username"]).zip(filled(&entry["password"])).map(|(name, word)| password(name, word)));
    };
    let decoded = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let login = decoded.as_deref().and_then(|login| login.split_once(':')).map(|(name, word)| password(name, word));
    login.map(Some).ok_or_else(|| invalid(&format_args!("`auth` of `{key}` is not `user:password` in base64")))
}

/// Older clients stored a whole URL.
fn entry<'a>(entries: &'a Json, key: &str) -> Option<&'a Json> {
    let is_same =
        |name: &str| name.rsplit("://").next().and_then(|it| it.split('/').next()).map(registry_key) == Some(key);
    entries.get(key).or_else(|| entries.as_object()?.iter().find(|(name, _)| is_same(name)).map(|(_, entry)| entry))
}

fn from_helper(helper: &str, key: &str, controller: &Controller) -> Result<Option<Credentials>> {
    let program = format!("docker-credential-{helper}");
    let output = controller.program(&program).args(["get"]).input(key).output_blocking();
    let output = output.map_err(|cause| Error::new(format!("cannot run `{program}`: {cause}")))?;
    if !output.status.success() {
        let said = (output.stdout_text() + &output.stderr).trim().to_owned();
        let failure = Error::new(format!("`{program}` failed ({}): {said}", output.status));
        return if said.contains("credentials not found") { Ok(None) } else { Err(failure) };
    }
    let answer: Json = serde_json::from_slice(&output.stdout)
        .map_err(|cause| Error::new(format!("`{program}` did not print JSON: {cause}")))?;
    Ok(filled(&answer["Secret"]).map(|secret| match answer["Username"].as_str().unwrap_or_default() {
        "<token>" => Credentials::Refresh(secret.into()),
        username => password(username, secret),
    }))
}
