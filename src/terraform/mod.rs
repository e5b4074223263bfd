//! Reads the state of a Terraform or OpenTofu project.

mod state;

use std::path::{Path, PathBuf};

pub(crate) use self::state::{TerraformResource, TerraformState};
use crate::controller::{Controller, Program};
use crate::value::{Error, Map, Result};

/// Where to find a state. The fields follow the options of the `cloud.terraform` collection.
pub(crate) struct TerraformProject<'a> {
    pub controller: &'a Controller,
    /// The directory in which a relative path is looked for if it does not exist in the working directory.
    pub fallback_directory: &'a Path,
    /// The project's directory. Empty means the working directory.
    pub path: &'a str,
    pub state_file: Option<&'a str>,
    pub binary_path: Option<&'a str>,
    pub workspace: Option<&'a str>,
}

/// How to get the state: by reading a file, or by running `terraform` or `tofu`.
enum StateSource {
    File(PathBuf),
    Program { program: PathBuf, state_file: Option<PathBuf> },
}

impl TerraformProject<'_> {
    pub(crate) fn state(&self) -> Result<TerraformState> {
        match self.state_source()? {
            StateSource::File(file) => self.read_state_file(&file),
            StateSource::Program { program, state_file } => TerraformState::from_json(&self.run_json(
                &program,
                "show",
                state_file.map(|file| file.display().to_string()),
            )?),
        }
    }

    /// Reads only [`TerraformState::outputs`]. A backend may allow that for a user who may not read the whole state.
    pub(crate) fn outputs(&self) -> Result<Map> {
        match self.state_source()? {
            StateSource::File(file) => Ok(self.read_state_file(&file)?.outputs),
            StateSource::Program { program, state_file } => {
                let printed =
                    self.run_json(&program, "output", state_file.map(|file| format!("-state={}", file.display())))?;
                Ok(state::parse_outputs(&state::parse_object(&printed)?))
            }
        }
    }

    pub(crate) fn directory(&self) -> PathBuf {
        self.resolve_path(Path::new(self.path))
    }

    fn resolve_path(&self, path: &Path) -> PathBuf {
        let [direct, fallback] = [path, &self.fallback_directory.join(path)].map(|path| self.controller.absolute(path));
        if !direct.exists() && fallback.exists() { fallback } else { direct }
    }

    fn read_state_file(&self, file: &Path) -> Result<TerraformState> {
        TerraformState::parse(&*self.controller.read_source(file)?)
    }

    fn state_source(&self) -> Result<StateSource> {
        if !self.directory().is_dir() {
            return Err(Error::new(format!("`project_path` is not a directory: `{}`", self.directory().display())));
        }
        if self.state_file.is_some() && self.workspace.is_some() {
            return Err(Error::new("`state_file` and `workspace` exclude each other"));
        }
        let in_project = |file: &str| if file.starts_with('~') { file.into() } else { Path::new(self.path).join(file) };
        let state_file = self.state_file.map(|file| self.resolve_path(&in_project(file)));
        let program = match self.binary_path {
            Some(path) if path.contains('/') => Some(self.resolve_path(Path::new(path))),
            Some(name) => Some(name.into()),
            None if state_file.is_some() => None,
            None => self.find_program(),
        };
        match (program, state_file) {
            // Terraform and OpenTofu would treat a missing file as an empty state.
            (_, Some(file)) if !file.is_file() => Err(Error::new(format!("there is no state at `{}`", file.display()))),
            (Some(program), state_file) => Ok(StateSource::Program { program, state_file }),
            (None, Some(file)) => Ok(StateSource::File(file)),
            (None, None) => self.local_state_file().map(StateSource::File),
        }
    }

    fn find_program(&self) -> Option<PathBuf> {
        ["terraform", "tofu"].into_iter().find_map(|name| self.controller.find_program(name))
    }

    /// Finds the state file of the default local backend. Fails if the project has another backend, because a local
    /// file would then be stale.
    fn local_state_file(&self) -> Result<PathBuf> {
        let directory = self.directory();
        let data = directory.join(self.controller.env("TF_DATA_DIR").unwrap_or(".terraform"));
        let selected = std::fs::read_to_string(data.join("environment")).ok();
        let file = match self.workspace.or(self.controller.env("TF_WORKSPACE")).or(selected.as_deref()).map(str::trim) {
            None | Some("default") => directory.join("terraform.tfstate"),
            Some(name) => directory.join("terraform.tfstate.d").join(name).join("terraform.tfstate"),
        };
        let problem = if data.join("terraform.tfstate").exists() {
            format!("`{}` keeps its state in a backend", directory.display())
        } else if !file.is_file() {
            format!("there is no state at `{}`", file.display())
        } else {
            return Ok(file);
        };
        let error = Error::new(format!("{problem}, and neither `terraform` nor `tofu` is on `PATH`"));
        Err(error.hint("name the program with `binary_path`, or a file with `state_file`"))
    }

    fn run_json(&self, program: &Path, subcommand: &str, argument: Option<String>) -> Result<String> {
        let call = format!("`{} {subcommand}` in `{}`", program.display(), self.directory().display());
        let program = Program::new(program, &self.controller.environment, &self.directory())
            .args([subcommand, "-json", "-no-color"])
            .args(argument)
            .envs(self.workspace.map(|workspace| ("TF_WORKSPACE", workspace)));
        let output = program.output_blocking().map_err(|cause| Error::new(format!("cannot run {call}: {cause}")))?;
        if !output.status.success() {
            return Err(Error::new(format!("{call} failed ({}): {}", output.status, output.stderr.trim())));
        }
        Ok(output.stdout_text())
    }
}
