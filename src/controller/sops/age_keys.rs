//! Finds age identities where SOPS looks for them, and opens a file's data key with them.

use std::io::Read;
use std::path::PathBuf;

use age::armor::ArmoredReader;
use age::{Decryptor, Identity, IdentityFile, ssh};

use super::Request;
use crate::controller::Program;
use crate::value::sops::Recipient;

/// A place that may hold identities.
enum KeySource<'a> {
    Given(&'a str),
    Variable(&'static str),
    FileInVariable(&'static str),
    DefaultFile(PathBuf),
    CommandInVariable(&'static str),
}

pub(super) struct AgeKeys<'a> {
    request: &'a Request<'a>,
    /// Why places could not be read. That matters only if no other place has the key.
    pub problems: Vec<String>,
    /// Whether there is an identity that needs a passphrase or a plugin, which the `sops` program can ask for.
    pub needs_program: bool,
}

impl<'a> AgeKeys<'a> {
    pub(super) fn new(request: &'a Request<'a>) -> Self {
        Self { request, problems: Vec::new(), needs_program: false }
    }

    fn variable(&self, name: &str) -> Option<&'a str> {
        self.request.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The commands come last, because they may be slow or prompt.
    fn sources(&self) -> Vec<KeySource<'a>> {
        let in_home = |path| self.variable("HOME").map(|home| PathBuf::from(home).join(path));
        let default_config = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
        let config = self.variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| in_home(default_config));
        let files =
            [config.map(|config| config.join("sops/age/keys.txt")), in_home(".ssh/id_ed25519"), in_home(".ssh/id_rsa")];
        let given = self.request.keys.age_identities.iter().map(|text| KeySource::Given(text));
        given
            .chain([KeySource::Variable("SOPS_AGE_KEY")])
            .chain(["SOPS_AGE_KEY_FILE", "SOPS_AGE_SSH_PRIVATE_KEY_FILE"].map(KeySource::FileInVariable))
            .chain(files.into_iter().flatten().map(KeySource::DefaultFile))
            .chain(["SOPS_AGE_KEY_CMD", "SOPS_AGE_SSH_PRIVATE_KEY_CMD"].map(KeySource::CommandInVariable))
            .collect()
    }

    pub(super) fn find_data_key(&mut self) -> Option<Vec<u8>> {
        let Request { keys, metadata, .. } = self.request;
        let is_usable =
            |recipient: &&Recipient| recipient.kind == "age" && !recipient.is_in_group && keys.flags.is_empty();
        for source in self.sources() {
            for recipient in metadata.recipients.iter().filter(is_usable) {
                let identities = self.read(&source, recipient).and_then(|text| self.parse(&text, recipient));
                match identities {
                    Ok(identities) => {
                        if let Some(key) = open(recipient, &identities) {
                            return Some(key);
                        }
                    }
                    Err(cause) => {
                        let problem = format!("{}: {cause}", source.describe());
                        self.problems.extend((!self.problems.contains(&problem)).then_some(problem));
                    }
                }
            }
        }
        None
    }

    fn read(&self, source: &KeySource, recipient: &Recipient) -> Result<String, String> {
        let directory = &self.request.controller.working_directory;
        let read_file = |path: &PathBuf| {
            let bytes =
                std::fs::read(directory.join(path)).map_err(|cause| format!("cannot read the file: {cause}"))?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        match source {
            KeySource::Given(text) => Ok((*text).into()),
            KeySource::Variable(name) => Ok(self.variable(name).unwrap_or_default().into()),
            KeySource::FileInVariable(name) => {
                self.variable(name).map_or(Ok(String::new()), |path| read_file(&path.into()))
            }
            KeySource::DefaultFile(path) => {
                if path.exists() {
                    read_file(path)
                } else {
                    Ok(String::new())
                }
            }
            KeySource::CommandInVariable(name) => {
                let words = shlex::split(self.variable(name).unwrap_or_default()).ok_or("it has an open quote")?;
                let Some((program, arguments)) = words.split_first() else { return Ok(String::new()) };
                let output = Program::new(program, &self.request.environment, directory)
                    .args(arguments)
                    .envs([("SOPS_AGE_RECIPIENT", &recipient.name)])
                    .refused_after_signal()
                    .output_blocking()
                    .map_err(|cause| format!("cannot run `{program}`: {cause}"))?;
                let failure = || format!("`{program}` ended with {}: {}", output.status, output.stderr.trim());
                if output.status.success() { Ok(output.stdout_text()) } else { Err(failure()) }
            }
        }
    }

    fn parse(&mut self, text: &str, recipient: &Recipient) -> Result<Vec<Box<dyn Identity + Send + Sync>>, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.starts_with("age-encryption.org/") || text.starts_with("-----BEGIN AGE ENCRYPTED FILE") {
            self.needs_program = true;
            return Ok(Vec::new());
        } else if text.starts_with("-----BEGIN") {
            if !recipient.name.starts_with("ssh-") {
                return Ok(Vec::new());
            }
            let identity = ssh::Identity::from_buffer(format!("{text}\n").as_bytes(), None);
            let identity = identity.map_err(|_| "it is not an SSH key that age can use")?;
            self.needs_program |= !matches!(identity, ssh::Identity::Unencrypted(_));
            return Ok(vec![Box::new(identity)]);
        }
        let mut identities = Vec::new();
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        for word in lines.flat_map(str::split_whitespace) {
            self.request.controller.secrets.add(if word.starts_with("AGE-") { word } else { "" });
            if word.starts_with("AGE-PLUGIN-") {
                self.needs_program = true;
                continue;
            }
            let parsed = IdentityFile::from_buffer(word.as_bytes()).ok().and_then(|file| file.into_identities().ok());
            identities.extend(parsed.ok_or("it holds something that is not an age identity")?);
        }
        Ok(identities)
    }
}

impl KeySource<'_> {
    fn describe(&self) -> String {
        match self {
            Self::Given(_) => "the age key that was given".into(),
            Self::Variable(name) | Self::FileInVariable(name) | Self::CommandInVariable(name) => format!("`{name}`"),
            Self::DefaultFile(path) => format!("`{}`", path.display()),
        }
    }
}

fn open(recipient: &Recipient, identities: &[Box<dyn Identity + Send + Sync>]) -> Option<Vec<u8>> {
    let decryptor = Decryptor::new_buffered(ArmoredReader::new(recipient.encrypted_key.as_bytes())).ok()?;
    let mut key = Vec::new();
    let identities = identities.iter().map(|identity| &**identity as &dyn Identity);
    decryptor.decrypt(identities).ok()?.read_to_end(&mut key).ok()?;
    Some(key)
}
