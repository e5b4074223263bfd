//! Reads what Terraform or OpenTofu provisioned.

mod state;

use std::path::{Path, PathBuf};

pub use self::state::{Resource, State};
use crate::controller::{Controller, Program};
use crate::value::{Error, Map, Result};

/// Where a state is, in the options of the `cloud.terraform` collection.
pub struct Project<'a> {
    pub controller: &'a Controller,
    /// Where a relative path is looked for, if it is not in the working folder.
    pub beside: &'a Path,
    /// Empty for the working folder.
    pub path: &'a str,
    pub state_file: Option<&'a str>,
    pub binary_path: Option<&'a str>,
    pub workspace: Option<&'a str>,
}

enum Way {
    Read(PathBuf),
    Ask { program: PathBuf, state_file: Option<PathBuf> },
}

impl Project<'_> {
    pub fn state(&self) -> Result<State> {
        match self.way()? {
            Way::Read(file) => self.read(&file),
            Way::Ask { program, state_file } => {
                State::of(&self.ask(&program, "show", state_file.map(|file| file.display().to_string()))?)
            }
        }
    }

    /// As [`State::outputs`]. A backend may grant them to someone who may not read the whole state.
    pub fn outputs(&self) -> Result<Map> {
        match self.way()? {
            Way::Read(file) => Ok(self.read(&file)?.outputs),
            Way::Ask { program, state_file } => {
                let printed = self.ask(&program, "output", state_file.map(|it| format!("-state={}", it.display())))?;
                Ok(state::outputs_in(&state::object(&printed)?))
            }
        }
    }

    pub fn folder(&self) -> PathBuf {
        self.find(Path::new(self.path))
    }

    fn find(&self, path: &Path) -> PathBuf {
        let [direct, beside] = [path, &self.beside.join(path)].map(|path| self.controller.absolute(path));
        if !direct.exists() && beside.exists() { beside } else { direct }
    }

    fn read(&self, file: &Path) -> Result<State> {
        State::parse(&*self.controller.read_source(file)?)
    }

    fn way(&self) -> Result<Way> {
        if !self.folder().is_dir() {
            return Err(Error::new(format!("`project_path` is not a folder: `{}`", self.folder().display())));
        }
        if self.state_file.is_some() && self.workspace.is_some() {
            return Err(Error::new("`state_file` and `workspace` exclude each other"));
        }
        let within = |file: &str| if file.starts_with('~') { file.into() } else { Path::new(self.path).join(file) };
        let state_file = self.state_file.map(|file| self.find(&within(file)));
        let program = match self.binary_path {
            Some(path) if path.contains('/') => Some(self.find(Path::new(path))),
            Some(name) => Some(name.into()),
            None if state_file.is_some() => None,
            None => self.installed(),
        };
        match (program, state_file) {
            // The programs take a missing file for an empty state.
            (_, Some(file)) if !file.is_file() => Err(Error::new(format!("there is no state at `{}`", file.display()))),
            (Some(program), state_file) => Ok(Way::Ask { program, state_file }),
            (None, Some(file)) => Ok(Way::Read(file)),
            (None, None) => self.local_state().map(Way::Read),
        }
    }

    fn installed(&self) -> Option<PathBuf> {
        ["terraform", "tofu"].into_iter().find_map(|name| self.controller.find_program(name))
    }

    /// The file of the default backend. With another backend, such a file is a stale one.
    fn local_state(&self) -> Result<PathBuf> {
        let folder = self.folder();
        let data = folder.join(self.controller.env("TF_DATA_DIR").unwrap_or(".terraform"));
        let selected = std::fs::read_to_string(data.join("environment")).ok();
        let file = match self.workspace.or(self.controller.env("TF_WORKSPACE")).or(selected.as_deref()).map(str::trim) {
            None | Some("default") => folder.join("terraform.tfstate"),
            Some(name) => folder.join("terraform.tfstate.d").join(name).join("terraform.tfstate"),
        };
        let lack = if data.join("terraform.tfstate").exists() {
            format!("`{}` keeps its state in a backend", folder.display())
        } else if !file.is_file() {
            format!("there is no state at `{}`", file.display())
        } else {
            return Ok(file);
        };
        let error = Error::new(format!("{lack}, and neither `terraform` nor `tofu` is on `PATH`"));
        Err(error.hint("name the program with `binary_path`, or a file with `state_file`"))
    }

    fn ask(&self, program: &Path, verb: &str, argument: Option<String>) -> Result<String> {
        let call = format!("`{} {verb}` in `{}`", program.display(), self.folder().display());
        let program = Program::new(program, &self.controller.environment, &self.folder())
            .args([verb, "-json", "-no-color"])
            .args(argument)
            .envs(self.workspace.map(|workspace| ("TF_WORKSPACE", workspace)));
        let output = program.output_blocking().map_err(|cause| Error::new(format!("cannot run {call}: {cause}")))?;
        if !output.status.success() {
            return Err(Error::new(format!("{call} failed ({}): {}", output.status, output.stderr.trim())));
        }
        Ok(output.stdout_text())
    }
}
