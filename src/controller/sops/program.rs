//! Runs the `sops` program, for PGP, cloud keys, key groups and identities that prompt.

use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Request;
use crate::controller::{Environment, Program, find_program};
use crate::value::sops::{MacCheck, mac_error};
use crate::value::{Error, Result};

/// The exit code of `sops` when no key opens the data key.
const NO_KEY: i32 = 128;

pub(super) enum Attempt {
    Decrypted(Vec<u8>),
    /// It holds the reason.
    NoKey(String),
}

pub(super) fn decrypt(request: &Request) -> Result<Attempt> {
    let Request { controller, keys, .. } = request;
    let name = keys.program.as_deref().unwrap_or("sops");
    let Some(program) = find_program(name, &request.environment, &controller.working_directory) else {
        return Ok(Attempt::NoKey(format!("such a key needs the program `{name}`, which is not installed")));
    };
    let failed = |cause: io::Error| Error::new(format!("cannot run `{name}`: {cause}"));
    let private = tempfile::Builder::new().prefix("runbook-").permissions(private_mode()).tempdir().map_err(failed)?;
    let mut environment = request.environment.clone();
    if !keys.age_identities.is_empty() {
        let identities = keys.age_identities.iter().chain(environment.get("SOPS_AGE_KEY")).join("\n");
        environment.insert("SOPS_AGE_KEY".into(), identities);
    }
    for (variable, content) in &keys.credential_files {
        let file = private.path().join(variable);
        std::fs::write(&file, content).map_err(failed)?;
        environment.insert(variable.clone(), file.to_string_lossy().into_owned());
    }
    let file = private.path().join("encrypted");
    std::fs::write(&file, request.part.to_file(request.format)?).map_err(failed)?;
    if !keys.pgp_keyrings.is_empty() && request.metadata.recipients.iter().any(|recipient| recipient.kind == "pgp") {
        let keyring = PrivateKeyring::import(&keys.pgp_keyrings, &environment, private.path())?;
        if let decrypted @ Attempt::Decrypted(_) = run(request, &program, &keyring.environment, &file)? {
            return Ok(decrypted);
        }
    }
    run(request, &program, &environment, &file)
}

fn private_mode() -> std::fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o700)
}

fn run(request: &Request, program: &Path, environment: &Environment, file: &Path) -> Result<Attempt> {
    let format = request.format.name();
    let output = Program::new(program, environment, &request.controller.working_directory)
        .args(&request.keys.flags)
        .args(["--decrypt", "--input-type", format, "--output-type", format])
        .args((request.mac == MacCheck::Skip).then_some("--ignore-mac"))
        .args([file])
        .refused_after_signal()
        .output_blocking()
        .map_err(|cause| Error::new(format!("cannot run `{}`: {cause}", program.display())))?;
    let said = output.stderr.split_whitespace().filter(|word| *word != "|").join(" ");
    match output.status.code() {
        Some(0) => Ok(Attempt::Decrypted(output.stdout)),
        Some(NO_KEY) => Ok(Attempt::NoKey(format!("`sops` says: {said}"))),
        // The rest of that message is the MAC, from which short values could be guessed.
        _ if said.contains("MAC mismatch") => Err(mac_error()),
        _ => Err(Error::new(format!("`sops` ended with {}: {said}", output.status))),
    }
}

/// A home for GnuPG that holds only the given keys, so that they never enter the user's keyring.
struct PrivateKeyring {
    environment: Environment,
    home: PathBuf,
}

impl PrivateKeyring {
    fn import(keyrings: &[Vec<u8>], environment: &Environment, home: &Path) -> Result<Self> {
        let mut keyring = Self { environment: environment.clone(), home: home.into() };
        keyring.environment.insert("GNUPGHOME".into(), home.to_string_lossy().into_owned());
        let gpg = environment.get("SOPS_GPG_EXEC").map_or("gpg", String::as_str);
        for keys in keyrings {
            let import =
                Program::new(gpg, &keyring.environment, home).args(["--batch", "--import"]).input(keys.as_slice());
            let output =
                import.output_blocking().map_err(|cause| Error::new(format!("cannot run `{gpg}`: {cause}")))?;
            if !output.status.success() {
                return Err(Error::new(format!("`{gpg}` cannot import the given key: {}", output.stderr.trim())));
            }
        }
        Ok(keyring)
    }
}

impl Drop for PrivateKeyring {
    /// The agent that GnuPG has started would keep the keys in memory.
    fn drop(&mut self) {
        Program::new("gpgconf", &self.environment, &self.home).args(["--kill", "gpg-agent"]).output_blocking().ok();
    }
}
