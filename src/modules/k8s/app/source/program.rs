//! Runs the programs that sources need, such as Git and Kustomize, and creates temporary directories for them.

use std::path::Path;

use tempfile::TempDir;

use crate::contract::Context;
use crate::controller::Program;
use crate::modules::k8s::task_environment;
use crate::value::{Error, Result};

/// Runs a program and returns its standard output. If it fails, its standard error becomes the error message.
pub(in crate::modules::k8s) async fn run_program(
    program: &str,
    arguments: &[&str],
    directory: &Path,
    context: &Context,
) -> Result<String> {
    let mut environment = task_environment(context);
    environment.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
    // When runbook runs in a Git hook, these variables would point Git at the project's own repository.
    environment.retain(|name, _| !matches!(name.as_str(), "GIT_DIR" | "GIT_WORK_TREE" | "GIT_INDEX_FILE"));
    let finished = Program::new(program, &environment, directory).args(arguments).output().await;
    let finished = finished.map_err(|cause| Error::new(format!("cannot run `{program}`: {cause}")))?;
    if !finished.status.success() {
        return Err(Error::new(finished.stderr.trim().trim_start_matches("Error: ").trim_start_matches("error: ")));
    }
    Ok(finished.stdout_text())
}

pub(in crate::modules::k8s) fn create_scratch_directory() -> Result<TempDir> {
    use std::os::unix::fs::PermissionsExt;
    let created =
        tempfile::Builder::new().prefix("runbook-app-").permissions(std::fs::Permissions::from_mode(0o700)).tempdir();
    created.map_err(temporary_file_error)
}

pub(in crate::modules::k8s) fn temporary_file_error(cause: std::io::Error) -> Error {
    Error::new(format!("cannot write a temporary file: {cause}"))
}
