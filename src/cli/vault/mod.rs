//! `runbook vault`: encrypts, decrypts and edits Ansible Vault files.

mod editor;
mod secrets;
mod strings;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use itertools::Itertools;

use self::secrets::{EncryptionFlags, PasswordSources};
use super::flags::{VaultFlags, VerboseFlag};
use super::setup::CommandSetup;
use super::streams::FileOrStdio;
use super::{Exit, fail, fail_to_start};
use crate::controller::Controller;
use crate::value::{Error, Result, vault};

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true, arg_required_else_help = true)]
pub(super) struct VaultCommand {
    #[command(subcommand)]
    action: VaultAction,
    #[command(flatten)]
    verbose: VerboseFlag,
}

#[derive(Subcommand)]
enum VaultAction {
    /// Write a new encrypted file in an editor
    Create(CreateCommand),
    /// Turn encrypted files into plain ones
    Decrypt(DecryptCommand),
    /// Change encrypted files in an editor
    Edit(EditCommand),
    /// Print encrypted files
    View(ViewCommand),
    /// Turn plain files into encrypted ones
    Encrypt(EncryptCommand),
    /// Encrypt values to put into a YAML file
    #[command(name = "encrypt_string", alias = "encrypt-string")]
    EncryptString(strings::EncryptStringCommand),
    /// Give encrypted files another password
    Rekey(RekeyCommand),
}

#[derive(Args)]
struct CreateCommand {
    /// The file, which must not exist
    file: PathBuf,
    /// Start the editor even without a terminal
    #[arg(long)]
    skip_tty_check: bool,
    #[command(flatten)]
    keys: EncryptionFlags,
}

#[derive(Args)]
struct EditCommand {
    /// The files, which keep their password and vault id
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    keys: EncryptionFlags,
}

#[derive(Args)]
struct ViewCommand {
    /// The files; `-` is standard input
    #[arg(required = true)]
    files: Vec<FileOrStdio>,
    #[command(flatten)]
    keys: VaultFlags,
}

#[derive(Args)]
struct DecryptCommand {
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    keys: VaultFlags,
}

#[derive(Args)]
struct EncryptCommand {
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    keys: EncryptionFlags,
}

#[derive(Args)]
struct RekeyCommand {
    /// The files; `-` is the standard streams
    #[arg(required = true)]
    files: Vec<FileOrStdio>,
    /// The new password as [LABEL@]SOURCE
    #[arg(long, value_name = "ID", conflicts_with = "new_vault_password_file")]
    new_vault_id: Option<String>,
    /// A file that holds the new password, or a script that prints it
    #[arg(long, value_name = "FILE")]
    new_vault_password_file: Option<String>,
    #[command(flatten)]
    keys: EncryptionFlags,
}

#[derive(Args)]
struct FileFlags {
    /// The files, which are replaced; `-` is the standard streams
    #[arg(default_value = "-")]
    files: Vec<FileOrStdio>,
    /// Write here and leave the file as it is; `-` is standard output
    #[arg(long, value_name = "FILE")]
    output: Option<FileOrStdio>,
}

impl VaultCommand {
    pub(super) async fn run(self) -> Exit {
        let setup = match CommandSetup::without_vault(&[&self.verbose]) {
            Ok(setup) => setup,
            Err(error) => return fail_to_start(error),
        };
        setup.describe_if_verbose();
        let controller = &setup.controller;
        let done = match self.action {
            VaultAction::Create(create) => create.run(controller).await,
            VaultAction::Decrypt(decrypt) => decrypt.run(controller),
            VaultAction::Edit(edit) => edit.run(controller).await,
            VaultAction::View(view) => view.run(controller),
            VaultAction::Encrypt(encrypt) => encrypt.run(controller),
            VaultAction::EncryptString(strings) => strings.run(controller),
            VaultAction::Rekey(rekey) => rekey.run(controller),
        };
        done.map_or_else(|error| fail(&setup.console, &error), |()| Exit::Success)
    }
}

impl CreateCommand {
    async fn run(&self, controller: &Controller) -> Result<()> {
        let file = FileOrStdio::File(self.file.clone());
        if self.file.symlink_metadata().is_ok() {
            return Err(Error::new(format!("{file} exists already")).hint("`runbook vault edit` changes it"));
        }
        if !self.skip_tty_check && !std::io::stdout().is_terminal() {
            return Err(Error::new("there is no terminal for the editor").hint("`--skip-tty-check` starts it anyway"));
        }
        let key = PasswordSources::new(&self.keys.vault, controller, &[]).for_encrypting(&self.keys)?;
        let plain = editor::edit(&self.file, b"", controller).await?;
        editor::save(&file, None, &key.encrypt(&plain, controller))
    }
}

impl EditCommand {
    async fn run(&self, controller: &Controller) -> Result<()> {
        let files = self.files.iter().cloned().map(FileOrStdio::File).collect_vec();
        let vaults = read_vaults(&files)?;
        let secrets = PasswordSources::new(&self.keys.vault, controller, &[]).for_decrypting()?;
        let chosen = self.keys.encrypt_vault_id.as_deref().map(|id| secrets.with_id(id)).transpose()?;
        for (path, (file, vault)) in self.files.iter().zip(files.iter().zip(vaults)) {
            let (before, own) = secrets.decrypt(file, &vault)?;
            let after = editor::edit(path, &before, controller).await?;
            let key = chosen.unwrap_or(&own);
            if after != before || *key != own {
                editor::save(file, Some(&vault), &key.encrypt(&after, controller))?;
            }
        }
        Ok(())
    }
}

impl ViewCommand {
    fn run(&self, controller: &Controller) -> Result<()> {
        for mut plain in decrypt_all(&self.files, &self.keys, controller)? {
            if !plain.ends_with(b"\n") {
                plain.push(b'\n');
            }
            FileOrStdio::Stdio.write(&plain)?;
        }
        Ok(())
    }
}

impl DecryptCommand {
    fn run(&self, controller: &Controller) -> Result<()> {
        let targets = self.files.targets()?;
        write_all(
            targets,
            decrypt_all(&self.files.files, &self.keys, controller)?,
            FileOrStdio::write_private,
            "Decryption",
        )
    }
}

impl EncryptCommand {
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
        let key = PasswordSources::new(&self.keys.vault, controller, files).for_encrypting(&self.keys)?;
        write_all(
            targets,
            contents.iter().map(|plain| key.encrypt(plain, controller)),
            FileOrStdio::write,
            "Encryption",
        )
    }
}

impl RekeyCommand {
    fn run(&self, controller: &Controller) -> Result<()> {
        let contents = decrypt_all(&self.files, &self.keys.vault, controller)?;
        let labelled = self.new_vault_id.as_deref().map(|id| id.split_once('@').unwrap_or((vault::DEFAULT_ID, id)));
        let new = labelled.or(self.new_vault_password_file.as_deref().map(|file| (vault::DEFAULT_ID, file)));
        let key = PasswordSources::new(&self.keys.vault, controller, &self.files).for_rekeying(new, &self.keys)?;
        write_all(&self.files, contents.iter().map(|plain| key.encrypt(plain, controller)), FileOrStdio::write, "Rekey")
    }
}

impl FileFlags {
    fn targets(&self) -> Result<&[FileOrStdio]> {
        match &self.output {
            None => Ok(&self.files),
            Some(output) if self.files.len() == 1 => Ok(std::slice::from_ref(output)),
            Some(_) => Err(Error::bad_options("`--output` takes the content of one file, and several were given")),
        }
    }
}

/// Decrypts every file before the caller writes any, so that one wrong file or password changes none of them.
fn decrypt_all(files: &[FileOrStdio], flags: &VaultFlags, controller: &Controller) -> Result<Vec<Vec<u8>>> {
    let vaults = read_vaults(files)?;
    let secrets = PasswordSources::new(flags, controller, files).for_decrypting()?;
    files.iter().zip(&vaults).map(|(file, vault)| Ok(secrets.decrypt(file, vault)?.0)).collect()
}

fn read_vaults(files: &[FileOrStdio]) -> Result<Vec<Vec<u8>>> {
    let read_vault = |file| match read(file)? {
        bytes if vault::is_encrypted(bytes.trim_ascii_start()) => Ok(bytes),
        _ => Err(Error::new(format!("{file} is not encrypted"))),
    };
    files.iter().map(read_vault).collect()
}

fn read(file: &FileOrStdio) -> Result<Vec<u8>> {
    if *file == FileOrStdio::Stdio && std::io::stdin().is_terminal() {
        print_to_stderr(
            "Reading from the keyboard. Ctrl-D ends the input; press it twice if the last line has no newline.",
        );
    }
    file.read()
}

fn write_all(
    files: &[FileOrStdio],
    contents: impl IntoIterator<Item = impl AsRef<[u8]>>,
    write: fn(&FileOrStdio, &[u8]) -> Result<()>,
    what: &str,
) -> Result<()> {
    for (done, (file, content)) in files.iter().zip(contents).enumerate() {
        write(file, content.as_ref()).map_err(|error| match done {
            0 => error,
            _ => error.hint(format!("these were written, and the rest were not: {}", files[..done].iter().join(", "))),
        })?;
    }
    if std::io::stdout().is_terminal() && !files.contains(&FileOrStdio::Stdio) {
        print_to_stderr(&format!("{what} successful"));
    }
    Ok(())
}

fn print_to_stderr(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}
