//! Plain text in the user's editor, for no longer than the editor runs.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tokio::signal::unix::{SignalKind, signal};

use crate::cli::streams::Stream;
use crate::controller::{Controller, config};
use crate::value::{Error, Result};

/// What the editor made of `plain`. It works in a private folder, so that its swap and backup files go with it.
pub(super) async fn edit(file: &Path, plain: &[u8], controller: &Controller) -> Result<Vec<u8>> {
    let editor = controller.config.text(config::EDITOR).unwrap_or_default();
    let failed = |cause: &dyn std::fmt::Display| {
        Error::new(format!("cannot edit `{}` with `{editor}`: {cause}", file.display())).hint("it is left as it was")
    };
    let words = shlex::split(editor).unwrap_or_default();
    let (program, arguments) = words.split_first().ok_or_else(|| failed(&"that is not a command"))?;

    // No signal may end this process before the plain text is removed. Those from the keyboard are the editor's.
    let listen = |kind| signal(kind).map_err(|cause| failed(&cause));
    let _keyboard = [listen(SignalKind::interrupt())?, listen(SignalKind::quit())?];
    let (mut terminate, mut hangup) = (listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);

    let folder = tempfile::Builder::new().prefix("runbook-").permissions(Permissions::from_mode(0o700)).tempdir();
    let folder = folder.map_err(|cause| failed(&cause))?;
    // The same name, so that the editor knows the language.
    let path = folder.path().join(file.file_name().unwrap_or("vault".as_ref()));
    let copy = Stream::File(path.clone());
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

/// Replaces the file if it still holds what it did `before`. If that fails, the work is kept elsewhere, encrypted.
pub(super) fn save(file: &Stream, before: Option<&[u8]>, vault: &str) -> Result<()> {
    let saved = match file.read().ok().as_deref() == before {
        true => file.write(vault.as_bytes()),
        false => Err(Error::new(format!("{file} changed while the editor was open"))),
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
