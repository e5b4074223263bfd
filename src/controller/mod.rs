//! The machine that runs the play: its settings, its files and its secrets.

mod blocking;
mod child;
pub mod config;
mod files;
mod open_files;
mod program;
mod secrets;
mod unwritten;
pub mod users;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::Mutex;

pub use self::blocking::block_on;
pub use self::child::terminate_programs;
pub use self::config::Config;
pub use self::files::{all_files_under, files_under, replace_file};
pub use self::open_files::OpenFiles;
pub use self::program::{Environment, PipedChild, Program, ProgramOutput, find_program};
pub use self::secrets::Secrets;
use self::unwritten::Unwritten;
use crate::value::vault::{self, Keyring};
use crate::value::{Error, Location, Map, Result, SourceText, Value, yaml};

/// The largest file that is read whole: playbooks, variables, templates, manifests.
const LARGEST_FILE: u64 = 64 << 20;

/// A file's inode, size and time of change.
type Version = Option<(u64, u64, i64, i64)>;

type StderrPrinter = Box<dyn Fn(&str) + Send + Sync>;

/// Something that is probably a mistake, but does not stop the run.
#[derive(Clone, Debug)]
pub struct Warning {
    pub message: String,
    pub place: Option<Location>,
}

/// What the command line took from the process, for the layers that may not ask the process themselves.
#[derive(Default)]
pub struct Controller {
    pub environment: Environment,
    pub working_folder: PathBuf,
    pub config: Config,
    pub keyring: Keyring,
    pub secrets: Arc<Secrets>,
    pub unwritten: Unwritten,
    pub open_files: OpenFiles,
    on_warning: Option<Box<dyn Fn(Warning) + Send + Sync>>,
    on_stderr: Option<StderrPrinter>,
    warned: Mutex<HashSet<String>>,
    project_folders: Mutex<IndexSet<PathBuf>>,
    loaded: Mutex<HashMap<PathBuf, (Version, Value)>>,
}

impl Controller {
    pub fn new(environment: Environment, working_folder: PathBuf) -> Self {
        Self { environment, working_folder, ..Self::default() }
    }

    pub fn on_warning(&mut self, show: impl Fn(Warning) + Send + Sync + 'static) {
        self.on_warning = Some(Box::new(show));
    }

    pub fn on_stderr(&mut self, print: impl Fn(&str) + Send + Sync + 'static) {
        self.on_stderr = Some(Box::new(print));
    }

    /// Shows the user a line that one of their programs printed on its standard error.
    pub fn forward_stderr(&self, line: &str) {
        if let Some(print) = &self.on_stderr {
            print(line);
        }
    }

    /// A program with the controller's environment and working directory.
    pub fn program(&self, name: impl AsRef<OsStr>) -> Program {
        Program::new(name, &self.environment, &self.working_folder)
    }

    pub fn find_program(&self, name: impl AsRef<OsStr>) -> Option<PathBuf> {
        find_program(name, &self.environment, &self.working_folder)
    }

    /// Warns once for each message and place, however many hosts come by.
    pub fn warn<'a>(&self, message: impl Into<String>, place: impl Into<Option<&'a Location>>) {
        let warning = Warning { message: message.into(), place: place.into().cloned() };
        let is_new = self.warned.lock().insert(format!("{warning:?}"));
        if let Some(show) = self.on_warning.as_ref().filter(|_| is_new) {
            show(warning);
        }
    }

    /// Notes the folder of a playbook or a role, which may hold plugins. Says whether it is new.
    pub fn add_project_folder(&self, folder: &Path) -> bool {
        self.project_folders.lock().insert(self.absolute(folder))
    }

    pub fn project_folders(&self) -> Vec<PathBuf> {
        self.project_folders.lock().iter().cloned().collect()
    }

    /// An environment variable that is set and not empty.
    pub fn env(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The path from the root, with `~` expanded and without `.` or `..`. Links are not followed.
    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let full = match (path.strip_prefix("~"), self.env("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => self.working_folder.join(path),
        };
        full.components().fold(PathBuf::new(), |mut clean, part| {
            if part == Component::ParentDir {
                clean.pop();
            } else {
                clean.push(part);
            }
            clean
        })
    }

    /// A file's bytes, decrypted if it is a vault, and whether it was one.
    pub fn read(&self, path: &Path) -> Result<(Vec<u8>, bool)> {
        let unreadable = |cause: std::io::Error| Error::new(format!("cannot read `{}`: {cause}", path.display()));
        let mut bytes = Vec::new();
        let full = self.working_folder.join(path);
        if let Some(content) = self.unwritten.content(&full)? {
            bytes.extend_from_slice(&content);
        } else {
            let file = std::fs::File::open(full).map_err(unreadable)?;
            file.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        }
        if bytes.len() as u64 > LARGEST_FILE {
            let limit = LARGEST_FILE >> 20;
            return Err(Error::new(format!("`{}` is larger than the limit of {limit} MiB", path.display())));
        }
        if !vault::is_encrypted(&bytes) {
            return Ok((bytes, false));
        }
        let plain = self.keyring.decrypt(&bytes).map_err(|error| error.context(format!("`{}`", path.display())))?;
        Ok((plain, true))
    }

    /// A text file, decrypted if it is a vault, and decoded as its byte order mark says or else as UTF-8.
    pub fn read_source(&self, path: &Path) -> Result<Arc<SourceText>> {
        let (bytes, is_confidential) = self.read(path)?;
        let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Arc::new(SourceText { path: path.to_owned(), text: text.into_owned(), is_confidential });
        if malformed {
            let before = source.text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
            return Err(Error::syntax(format!("`{}` is not valid {}", path.display(), encoding.name()))
                .at(&Location::new(&source, before.matches('\n').count() + 1, column))
                .hint("save the file as UTF-8"));
        }
        Ok(source)
    }

    /// One of the project's YAML or JSON files, whose text may hold templates. It is parsed again only if it changed.
    pub fn load(&self, path: &Path) -> Result<Value> {
        let full = self.working_folder.join(path);
        if self.unwritten.touches(&full) {
            return self.parse(path);
        }
        let version = full.metadata().ok().map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()));
        if let Some((_, value)) = self.loaded.lock().get(path).filter(|(loaded, _)| *loaded == version) {
            return Ok(value.clone());
        }
        let value = self.parse(path)?;
        self.loaded.lock().insert(path.to_owned(), (version, value.clone()));
        Ok(value)
    }

    fn parse(&self, path: &Path) -> Result<Value> {
        let source = self.read_source(path)?;
        let value = yaml::load_project(&source, &|message, place| self.warn(message, place))?;
        if source.is_confidential {
            self.secrets.add_all(&value);
        }
        Ok(value)
    }

    /// A file of variables. An empty one has none.
    pub fn load_variables(&self, path: &Path) -> Result<Arc<Map>> {
        Self::variables_in(self.load(path)?, path)
    }

    /// The variables in what was loaded from `path`.
    pub fn variables_in(loaded: Value, path: &Path) -> Result<Arc<Map>> {
        match loaded {
            Value::Map(variables) => Ok(variables),
            Value::Null => Ok(Arc::default()),
            other => {
                let message = format!("`{}` must hold a mapping of variables, not {}", path.display(), other.kind());
                Err(Error::syntax(message).at(other.location()))
            }
        }
    }

    /// The plain value of a `!vault` one, which is from then on hidden in output.
    pub fn decrypt(&self, encrypted: &vault::Encrypted) -> Result<Value> {
        let value = encrypted.decrypt(&self.keyring)?;
        self.secrets.add_all(&value);
        Ok(value)
    }
}
