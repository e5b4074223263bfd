//! `runbook vault`.

mod editor;
mod keys;
mod strings;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use itertools::Itertools;

use self::keys::{Keys, SealFlags};
use super::flags::VaultFlags;
use super::setup::Setup;
use super::streams::Stream;
use super::{Exit, fail, fail_to_start};
use crate::controller::Controller;
use crate::value::{Error, Result, vault};

#[derive(Subcommand)]
pub(super) enum Vault {
    /// Write a new encrypted file in an editor
    Create(Create),
    /// Turn encrypted files into plain ones
    Decrypt(Decrypt),
    /// Change encrypted files in an editor
    Edit(Edit),
    /// Print encrypted files
    View(View),
    /// Turn plain files into encrypted ones
    Encrypt(Encrypt),
    /// Encrypt values to put into a YAML file
    #[command(name = "encrypt_string", alias = "encrypt-string")]
    EncryptString(strings::EncryptString),
    /// Give encrypted files another password
    Rekey(Rekey),
}

#[derive(Args)]
pub(super) struct Create {
    /// The file, which must not exist
    file: PathBuf,
    /// Start the editor even without a terminal
    #[arg(long)]
    skip_tty_check: bool,
    #[command(flatten)]
    keys: SealFlags,
}

#[derive(Args)]
pub(super) struct Edit {
    /// The files, which keep their password and vault id
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    keys: SealFlags,
}

#[derive(Args)]
pub(super) struct View {
    /// The files; `-` is standard input
    #[arg(required = true)]
    files: Vec<Stream>,
    #[command(flatten)]
    keys: VaultFlags,
}

#[derive(Args)]
pub(super) struct Decrypt {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    keys: VaultFlags,
}

#[derive(Args)]
pub(super) struct Encrypt {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    keys: SealFlags,
}

#[derive(Args)]
pub(super) struct Rekey {
    /// The files; `-` is the standard streams
    #[arg(required = true)]
    files: Vec<Stream>,
    /// The new password as [LABEL@]SOURCE
    #[arg(long, value_name = "ID", conflicts_with = "new_vault_password_file")]
    new_vault_id: Option<String>,
    /// A file that holds the new password, or a script that prints it
    #[arg(long, value_name = "FILE")]
    new_vault_password_file: Option<String>,
    #[command(flatten)]
    keys: SealFlags,
}

#[derive(Args)]
struct Files {
    /// The files, which are replaced; `-` is the standard streams
    #[arg(default_value = "-")]
    files: Vec<Stream>,
    /// Write here and leave the file as it is; `-` is standard output
    #[arg(long, value_name = "FILE")]
    output: Option<Stream>,
}

impl Vault {
    pub async fn run(self) -> Exit {
        let setup = match Setup::without_vault(&[]) {
            Ok(setup) => setup,
            Err(error) => return fail_to_start(error),
        };
        let controller = &setup.controller;
        let done = match self {
            Self::Create(create) => create.run(controller).await,
            Self::Decrypt(decrypt) => decrypt.run(controller),
            Self::Edit(edit) => edit.run(controller).await,
            Self::View(view) => view.run(controller),
            Self::Encrypt(encrypt) => encrypt.run(controller),
            Self::EncryptString(strings) => strings.run(controller),
            Self::Rekey(rekey) => rekey.run(controller),
        };
        done.map_or_else(|error| fail(&setup.console, &error), |()| Exit::Success)
    }
}

impl Create {
    async fn run(&self, controller: &Controller) -> Result<()> {
        let file = Stream::File(self.file.clone());
        if self.file.symlink_metadata().is_ok() {
            return Err(Error::new(format!("{file} exists already")).hint("`runbook vault edit` changes it"));
        }
        if !self.skip_tty_check && !std::io::stdout().is_terminal() {
            return Err(Error::new("there is no terminal for the editor").hint("`--skip-tty-check` starts it anyway"));
        }
        let key = Keys::new(&self.keys.vault, controller, &[]).for_sealing(&self.keys)?;
        let plain = editor::edit(&self.file, b"", controller).await?;
        editor::save(&file, None, &key.seal(&plain, controller))
    }
}

impl Edit {
    async fn run(&self, controller: &Controller) -> Result<()> {
        let files = self.files.iter().cloned().map(Stream::File).collect_vec();
        let vaults = read_vaults(&files)?;
        let ring = Keys::new(&self.keys.vault, controller, &[]).for_opening()?;
        let chosen = self.keys.encrypt_vault_id.as_deref().map(|id| ring.named(id)).transpose()?;
        for (path, (file, vault)) in self.files.iter().zip(files.iter().zip(vaults)) {
            let (before, own) = ring.open(file, &vault)?;
            let after = editor::edit(path, &before, controller).await?;
            let key = chosen.unwrap_or(&own);
            if after != before || *key != own {
                editor::save(file, Some(&vault), &key.seal(&after, controller))?;
            }
        }
        Ok(())
    }
}

impl View {
    fn run(&self, controller: &Controller) -> Result<()> {
        for mut plain in open_all(&self.files, &self.keys, controller)? {
            if !plain.ends_with(b"\n") {
                plain.push(b'\n');
            }
            Stream::Standard.write(&plain)?;
        }
        Ok(())
    }
}

impl Decrypt {
    fn run(&self, controller: &Controller) -> Result<()> {
        let targets = self.files.targets()?;
        write_all(targets, open_all(&self.files.files, &self.keys, controller)?, "Decryption")
    }
}

impl Encrypt {
    fn run(&self, controller: &Controller) -> Result<()> {
        let (files, targets) = (&self.files.files, self.files.targets()?);
        let mut contents = Vec::new();
        for file in files {
            let plain = read(file)?;
            if vault::is_encrypted(&plain) {
                let error = Error::new(format!("{file} is encrypted already"));
                return Err(error.hint("`runbook vault rekey` changes its password"));
            }
            contents.push(plain);
        }
        let key = Keys::new(&self.keys.vault, controller, files).for_sealing(&self.keys)?;
        write_all(targets, contents.iter().map(|plain| key.seal(plain, controller)), "Encryption")
    }
}

impl Rekey {
    fn run(&self, controller: &Controller) -> Result<()> {
        let contents = open_all(&self.files, &self.keys.vault, controller)?;
        let labelled = self.new_vault_id.as_deref().map(|id| id.split_once('@').unwrap_or((vault::DEFAULT_ID, id)));
        let new = labelled.or(self.new_vault_password_file.as_deref().map(|file| (vault::DEFAULT_ID, file)));
        let key = Keys::new(&self.keys.vault, controller, &self.files).for_rekeying(new, &self.keys)?;
        write_all(&self.files, contents.iter().map(|plain| key.seal(plain, controller)), "Rekey")
    }
}

impl Files {
    fn targets(&self) -> Result<&[Stream]> {
        match &self.output {
            None => Ok(&self.files),
            Some(output) if self.files.len() == 1 => Ok(std::slice::from_ref(output)),
            Some(_) => Err(Error::new("`--output` takes the content of one file, and several were given")),
        }
    }
}

/// Every file is opened before any is written, so that one wrong file or password changes none.
fn open_all(files: &[Stream], flags: &VaultFlags, controller: &Controller) -> Result<Vec<Vec<u8>>> {
    let vaults = read_vaults(files)?;
    let ring = Keys::new(flags, controller, files).for_opening()?;
    files.iter().zip(&vaults).map(|(file, vault)| Ok(ring.open(file, vault)?.0)).collect()
}

fn read_vaults(files: &[Stream]) -> Result<Vec<Vec<u8>>> {
    let read_vault = |file| match read(file)? {
        bytes if vault::is_encrypted(bytes.trim_ascii_start()) => Ok(bytes),
        _ => Err(Error::new(format!("{file} is not encrypted"))),
    };
    files.iter().map(read_vault).collect()
}

fn read(file: &Stream) -> Result<Vec<u8>> {
    if *file == Stream::Standard && std::io::stdin().is_terminal() {
        tell("Reading from the keyboard. Ctrl-D ends the input; press it twice if the last line has no newline.");
    }
    file.read()
}

fn write_all(files: &[Stream], contents: impl IntoIterator<Item = impl AsRef<[u8]>>, what: &str) -> Result<()> {
    for (done, (file, content)) in files.iter().zip(contents).enumerate() {
        file.write(content.as_ref()).map_err(|error| match done {
            0 => error,
            _ => error.hint(format!("these were written, and the rest were not: {}", files[..done].iter().join(", "))),
        })?;
    }
    if std::io::stdout().is_terminal() && !files.contains(&Stream::Standard) {
        tell(&format!("{what} successful"));
    }
    Ok(())
}

fn tell(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}
