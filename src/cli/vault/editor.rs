//! Opens decrypted text in the user's editor. The text stays on disk only while the editor runs.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tokio::signal::unix::{SignalKind, signal};

use crate::cli::streams::FileOrStdio;
use crate::controller::{Controller, config};
use crate::value::{Error, Result};

/// Lets the user edit `plain`, and returns the result. The editor works in a private temporary directory, so that its
/// swap and backup files are removed too.
pub(super) async fn edit(file: &Path, plain: &[u8], controller: &Controller) -> Result<Vec<u8>> {
    let editor = controller.config.text(config::EDITOR).unwrap_or_default();
    let failed = |cause: &dyn std::fmt::Display| {
        Error::new(format!("cannot edit `{}` with `{editor}`: {cause}", file.display())).hint("it is left as it was")
    };
    let words = shlex::split(editor).unwrap_or_default();
    let (program, arguments) = words.split_first().ok_or_else(|| failed(&"that is not a command"))?;

    // No signal may end this process before the plain text is removed. Ctrl-C and Ctrl-\ are left to the editor.
    let listen = |kind| signal(kind).map_err(|cause| failed(&cause));
    let _keyboard = [listen(SignalKind::interrupt())?, listen(SignalKind::quit())?];
    let mut terminate = listen(SignalKind::terminate())?;
    let mut hangup = listen(SignalKind::hangup())?;

    let directory = tempfile::Builder::new().prefix("runbook-").permissions(Permissions::from_mode(0o700)).tempdir();
    let directory = directory.map_err(|cause| failed(&cause))?;
    // The copy keeps the file's name, so that the editor recognizes the language.
    let path = directory.path().join(file.file_name().unwrap_or("vault".as_ref()));
    let copy = FileOrStdio::File(path.clone());
    copy.write(plain)?;
    let session = controller.program(program).args(arguments).args([&path]);
    let ended = tokio::select! {
        status = session.run_on_terminal() => Some(status.map_err(|cause| failed(&cause))?),
        _ = terminate.recv() => None,
        _ = hangup.recv() => None,
    };
    match ended {
        Some(status) if status.success() => copy.read(),
        Some(status) => Err(failed(&status)),
        None => Err(failed(&"interrupted")),
    }
}

/// Replaces the file if its content still equals `before`. Otherwise, or if the write fails, the edited version is kept
/// in a temporary file, encrypted.
pub(super) fn save(file: &FileOrStdio, before: Option<&[u8]>, vault: &str) -> Result<()> {
    let saved = if file.read().ok().as_deref() == before {
        file.write(vault.as_bytes())
    } else {
        Err(Error::new(format!("{file} changed while the editor was open")))
    };
    saved.map_err(|error| {
        let keep = || {
            let (mut copy, path) = tempfile::Builder::new().prefix("runbook-unsaved-").tempfile()?.keep()?;
            copy.write_all(vault.as_bytes()).map(|()| path)
        };
        error.hint(match keep() {
            Ok(path) => format!("your version is in `{}`, encrypted", path.display()),
            Err(_) => format!("this is your version, encrypted:\n{vault}"),
        })
    })
}
