//! Reads passwords from files, scripts and the terminal.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::flags::VaultFlags;
use super::terminal::read_line;
use crate::contract::Passwords;
use crate::controller::Controller;
use crate::controller::config::{self, Setting};
use crate::value::vault::{DEFAULT_ID, Keyring};
use crate::value::{Error, Result};

pub(super) fn keyring(flags: &VaultFlags, controller: &Controller) -> Result<Keyring> {
    let mut keyring = Keyring::default();
    keyring.match_ids = controller.config.flag(config::DEFAULT_VAULT_ID_MATCH);
    for (id, source) in vault_sources(flags, controller) {
        keyring.add(id, vault_password(id, source, controller)?);
    }
    Ok(keyring)
}

/// Each vault id, with the file, the script or the word `prompt` that gives its password.
pub(super) fn vault_sources<'a>(flags: &'a VaultFlags, controller: &'a Controller) -> Vec<(&'a str, &'a str)> {
    let config = &controller.config;
    let identities = config.list(config::DEFAULT_VAULT_IDENTITY_LIST).chain(flags.vault_id.iter().map(String::as_str));
    let files =
        flags.vault_password_file.iter().map(String::as_str).chain(config.text(config::DEFAULT_VAULT_PASSWORD_FILE));
    let prompt = (flags.ask_vault_password || config.flag(config::DEFAULT_ASK_VAULT_PASS)).then_some("prompt");
    let labelled = identities.map(|identity| identity.split_once('@').unwrap_or((DEFAULT_ID, identity)));
    labelled.chain(files.chain(prompt).map(|source| (DEFAULT_ID, source))).collect()
}

pub(super) fn vault_password(id: &str, source: &str, controller: &Controller) -> Result<Vec<u8>> {
    let password = match source {
        "prompt" if id == DEFAULT_ID => read_line("Vault password: ", false)?.trim().into(),
        "prompt" => read_line(&format!("Vault password ({id}): "), false)?.trim().into(),
        path => read_password_file(&controller.absolute(path), Some(id), controller)?,
    };
    controller.secrets.add(&String::from_utf8_lossy(&password));
    if password.is_empty() {
        Err(Error::new(format!("the vault password from `{source}` is empty")))
    } else {
        Ok(password)
    }
}

pub(super) fn connection_passwords(controller: &Controller) -> Result<Passwords> {
    let password = |ask: &Setting, file: &Setting, prompt: &str| match controller.config.text(file) {
        _ if controller.config.flag(ask) => read_line(prompt, false).map(Some),
        Some(path) => {
            Ok(Some(String::from_utf8_lossy(&read_password_file(Path::new(path), None, controller)?).into_owned()))
        }
        None => Ok(None),
    };
    let connection_password = password(config::DEFAULT_ASK_PASS, config::CONNECTION_PASSWORD_FILE, "SSH password: ")?;
    let become_password = password(config::DEFAULT_BECOME_ASK_PASS, config::BECOME_PASSWORD_FILE, "BECOME password: ")?;
    // An empty `become` password means the same as the connection password.
    let become_password =
        become_password.and_then(|typed| if typed.is_empty() { connection_password.clone() } else { Some(typed) });
    Ok(Passwords { connection_password, become_password })
}

/// Reads a password from a file, or from the file's output if it is executable. A program named `*-client` is given the
/// vault id.
fn read_password_file(path: &Path, vault_id: Option<&str>, controller: &Controller) -> Result<Vec<u8>> {
    let failed =
        |cause: &dyn std::fmt::Display| Error::new(format!("cannot get a password from `{}`: {cause}", path.display()));
    let metadata = path.metadata().map_err(|cause| failed(&cause))?;
    if !metadata.is_file() || metadata.permissions().mode() & 0o111 == 0 {
        return Ok(controller.read(path)?.0.trim_ascii().to_vec());
    }
    let is_client = path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().ends_with(b"-client"));
    let arguments = vault_id.filter(|_| is_client).into_iter().flat_map(|id| ["--vault-id", id]);
    let output = controller.program(controller.absolute(path)).args(arguments).interactive().output_blocking();
    let output = output.map_err(|cause| {
        failed(&cause).hint("it is executable, so it is run: `chmod -x` it if it holds the password")
    })?;
    if !output.status.success() {
        return Err(failed(&output.status));
    }
    let end = output.stdout.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    Ok(output.stdout[..end].to_vec())
}
