//! The controller, which is the machine that runs the play: its settings, its files and its secrets.

pub(crate) mod archive;
mod blocking;
mod child;
pub mod config;
mod deadline;
mod files;
mod lock;
mod open_files;
mod pending_files;
mod plugin_overrides;
mod plugin_search;
mod process_tree;
mod program;
mod secrets;
mod sops;
pub(crate) mod users;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use parking_lot::Mutex;

pub(crate) use self::blocking::{block_on, run_blocking};
pub(crate) use self::child::{interrupt_blocking_programs, is_interrupted, terminate_programs};
pub(crate) use self::config::Config;
pub(crate) use self::deadline::Deadline;
pub(crate) use self::files::{file_checksum, file_error, host_file_name, replace_file, replace_file_from};
pub use self::files::{files_under, try_files_under};
pub(crate) use self::lock::{HolderProcess, RENEWALS_PER_EXPIRY};
pub(crate) use self::open_files::OpenFileBudget;
use self::pending_files::PendingFiles;
use self::plugin_overrides::PluginOverrides;
pub(crate) use self::plugin_search::{PluginSearch, PluginType};
pub(crate) use self::process_tree::{command_lines, process_view};
pub(crate) use self::program::{Environment, PipedChild, Program, find_program};
pub(crate) use self::secrets::{Secrets, hide_recognizable_secrets};
use self::sops::SopsCache;
pub(crate) use self::sops::{SopsKeys, SopsOptions, is_missing_key};
use crate::value::vault::{self, Keyring};
use crate::value::{Error, Location, Map, Result, SourceText, Value, is_secret_name, yaml};

/// The size limit for a file that is read into memory, such as a playbook, a template or a manifest.
const MAX_FILE_SIZE: u64 = 64 << 20;

/// A file's inode, size and modification time (seconds and nanoseconds), or `None` if they cannot be read.
type FileVersion = Option<(u64, u64, i64, i64)>;

type StderrPrinter = Box<dyn Fn(&str) + Send + Sync>;

/// Something that is probably a mistake, but does not stop the run.
#[derive(Clone, Debug)]
pub struct Warning {
    pub message: String,
    pub location: Option<Location>,
}

/// The controller's environment, settings, secrets and files. The command-line layer fills it in, because the other
/// layers may not read the process's environment or working directory themselves.
#[derive(Default)]
pub struct Controller {
    pub environment: Environment,
    pub working_directory: PathBuf,
    pub config: Config,
    pub keyring: Keyring,
    pub secrets: Arc<Secrets>,
    pub pending_files: PendingFiles,
    pub open_files: OpenFileBudget,
    on_warning: Option<Box<dyn Fn(Warning) + Send + Sync>>,
    on_stderr: Option<StderrPrinter>,
    shown_warnings: Mutex<IndexMap<String, Warning>>,
    project_directories: Mutex<IndexSet<PathBuf>>,
    plugin_overrides: PluginOverrides,
    load_cache: Mutex<HashMap<PathBuf, (FileVersion, Value)>>,
    sops_cache: SopsCache,
}

impl Controller {
    pub fn new(environment: Environment, working_directory: PathBuf) -> Self {
        let controller = Self { environment, working_directory, ..Self::default() };
        // Every program on the controller inherits these, and may print them.
        let secret_variables = controller.environment.iter().filter(|(name, _)| is_secret_name(name));
        secret_variables.for_each(|(_, value)| controller.secrets.add(value));
        controller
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
        Program::new(name, &self.environment, &self.working_directory)
    }

    pub fn find_program(&self, name: impl AsRef<OsStr>) -> Option<PathBuf> {
        find_program(name, &self.environment, &self.working_directory)
    }

    /// The user who started the run. In CI, this is the person who triggered the job.
    pub fn user_name(&self) -> String {
        let named = ["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "SUDO_USER", "USER"].iter().find_map(|name| self.env(name));
        named.map(String::from).or_else(users::current_name).unwrap_or_else(|| "unknown".into())
    }

    /// Tells someone who waits for this process's lock where to find it.
    pub fn describe_process(&self) -> String {
        let on_github = || {
            let [server, repository, run] =
                ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"].map(|name| self.env(name));
            Some(format!("{}/{}/actions/runs/{}", server?, repository?, run?))
        };
        let job = self.env("CI_JOB_URL").map(String::from).or_else(on_github);
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        format!(
            "{} on {machine} ({})",
            self.user_name(),
            job.unwrap_or_else(|| format!("process {}", std::process::id()))
        )
    }

    /// The inventory sources that were `given`, or else those of the settings.
    pub fn inventory_sources(&self, given: &[String]) -> Vec<String> {
        if !given.is_empty() {
            return given.to_vec();
        }
        let is_absent_default =
            |source: &str| !self.config.is_set(config::DEFAULT_HOST_LIST) && !Path::new(source).exists();
        self.config
            .list(config::DEFAULT_HOST_LIST)
            .filter(|source| !is_absent_default(source))
            .map(str::to_owned)
            .collect()
    }

    /// Shows a warning. The same message at the same location is shown only once, however many hosts cause it.
    pub fn warn<'a>(&self, message: impl Into<String>, location: impl Into<Option<&'a Location>>) {
        let warning = Warning { message: message.into(), location: location.into().cloned() };
        let is_new = self.shown_warnings.lock().insert(format!("{warning:?}"), warning.clone()).is_none();
        if let Some(show) = self.on_warning.as_ref().filter(|_| is_new) {
            show(warning);
        }
    }

    /// Lets every warning be shown again, for another run in this process. Returns those that have been shown.
    pub fn reset_warnings(&self) -> Vec<Warning> {
        // A file or a directory draws its warnings only when it is first read.
        self.load_cache.lock().clear();
        self.project_directories.lock().clear();
        std::mem::take(&mut *self.shown_warnings.lock()).into_values().collect()
    }

    /// Records the directory of a playbook or a role, because it may hold plugins.
    pub fn add_project_directory(&self, directory: &Path) {
        self.project_directories.lock().insert(self.absolute(directory));
    }

    pub fn project_directories(&self) -> Vec<PathBuf> {
        self.project_directories.lock().iter().cloned().collect()
    }

    /// The value of an environment variable, if it is set and not empty.
    pub fn env(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Makes a path absolute, expands `~`, and removes `.` and `..`. Symlinks are not followed.
    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let full = match (path.strip_prefix("~"), self.env("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => self.working_directory.join(path),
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

    /// Reads a file, and decrypts it if it is a vault. Returns the bytes, and whether the file was a vault.
    pub fn read(&self, path: &Path) -> Result<(Vec<u8>, bool)> {
        let unreadable = |cause: std::io::Error| Error::new(format!("cannot read `{}`: {cause}", path.display()));
        let mut bytes = Vec::new();
        let full = self.working_directory.join(path);
        if let Some(content) = self.pending_files.content(&full)? {
            bytes.extend_from_slice(&content);
        } else {
            let file = std::fs::File::open(full).map_err(unreadable)?;
            file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        }
        if bytes.len() as u64 > MAX_FILE_SIZE {
            let limit = MAX_FILE_SIZE >> 20;
            return Err(Error::new(format!("`{}` is larger than the limit of {limit} MiB", path.display())));
        }
        if !vault::is_encrypted(&bytes) {
            return Ok((bytes, false));
        }
        let plain = self.keyring.decrypt(&bytes).map_err(|error| error.context(format!("`{}`", path.display())))?;
        Ok((plain, true))
    }

    /// Reads a text file, and decrypts it if it is a vault. The encoding is UTF-8 unless a byte order mark names
    /// another.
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

    /// Loads one of the project's YAML or JSON files, whose text may hold templates. The result is cached until the
    /// file changes.
    pub fn load(&self, path: &Path) -> Result<Value> {
        let full = self.working_directory.join(path);
        if self.pending_files.affects(&full) {
            return self.parse(path);
        }
        let version = full
            .metadata()
            .ok()
            .map(|metadata| (metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
        if let Some((_, value)) = self.load_cache.lock().get(path).filter(|(cached, _)| *cached == version) {
            return Ok(value.clone());
        }
        let value = self.parse(path)?;
        self.load_cache.lock().insert(path.to_owned(), (version, value.clone()));
        Ok(value)
    }

    fn parse(&self, path: &Path) -> Result<Value> {
        let source = self.read_source(path)?;
        let value = self.parse_project_text(&source)?;
        Ok(if source.is_confidential { self.secrets.add_and_mark(value) } else { value })
    }

    /// Parses the project's YAML or JSON. The setting `duplicate_dict_key` decides about a key that is given twice.
    pub fn parse_project_text(&self, source: &Arc<SourceText>) -> Result<Value> {
        let refused = OnceCell::new();
        let on_duplicate =
            |message: String, location: &Location| match self.config.text(config::DUPLICATE_YAML_DICT_KEY) {
                Some("ignore") => {}
                Some("error") => drop(refused.set(Error::syntax(message).at(location))),
                _ => self.warn(format!("{message}; the last wins"), location),
            };
        let value = yaml::load_project(source, &on_duplicate)?;
        refused.into_inner().map_or(Ok(value), |error| Err(error.hint("`duplicate_dict_key` is set to `error`")))
    }

    /// Loads a file of variables. An empty file gives an empty map.
    pub fn load_variables(&self, path: &Path) -> Result<Arc<Map>> {
        self.to_variables(self.load(path)?, path)
    }

    /// Converts a value that was loaded from `path` to variables that are ready for use, and decrypts a SOPS file.
    pub fn to_variables(&self, loaded: Value, path: &Path) -> Result<Arc<Map>> {
        self.decrypt_variables(Self::to_mapping(loaded, path)?, &SopsOptions::of_settings(self).keys)
    }

    /// Like [`Self::to_variables`], for a caller that looks after SOPS files. Fails unless the value is a mapping or null.
    pub(crate) fn to_mapping(loaded: Value, path: &Path) -> Result<Arc<Map>> {
        match loaded {
            Value::Map(variables) => Ok(variables),
            Value::Null => Ok(Arc::default()),
            other => {
                let message = format!("`{}` must hold a mapping of variables, not {}", path.display(), other.kind());
                Err(Error::syntax(message).at(other.location()))
            }
        }
    }

    /// Decrypts a `!vault` value, and registers the result as a secret so that it is hidden in output.
    pub fn decrypt(&self, encrypted: &vault::Encrypted) -> Result<Value> {
        let value = encrypted.decrypt(&self.keyring)?;
        self.secrets.add_all(&value);
        Ok(value)
    }
}
