//! Running the programs that a source needs.

use std::path::Path;

use tempfile::TempDir;

use crate::contract::Context;
use crate::controller::Program;
use crate::modules::k8s::environment;
use crate::value::{Error, Result};

/// What the program printed.
pub(super) async fn output(program: &str, words: &[&str], folder: &Path, context: &Context) -> Result<String> {
    let mut environment = environment(context);
    environment.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
    // In a Git hook these name the project's own repository.
    environment.retain(|name, _| !matches!(name.as_str(), "GIT_DIR" | "GIT_WORK_TREE" | "GIT_INDEX_FILE"));
    let ended = Program::new(program, &environment, folder).args(words).output().await;
    let ended = ended.map_err(|cause| Error::new(format!("cannot run `{program}`: {cause}")))?;
    if !ended.status.success() {
        return Err(Error::new(ended.stderr.trim().trim_start_matches("Error: ").trim_start_matches("error: ")));
    }
    Ok(ended.stdout_text())
}

pub(super) fn scratch() -> Result<TempDir> {
    use std::os::unix::fs::PermissionsExt;
    let made =
        tempfile::Builder::new().prefix("runbook-app-").permissions(std::fs::Permissions::from_mode(0o700)).tempdir();
    made.map_err(unwritable)
}

pub(super) fn unwritable(cause: std::io::Error) -> Error {
    Error::new(format!("cannot write a temporary file: {cause}"))
}
