//! Starting the worker, and connecting to it.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Child;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::{Dialogue, HOW_TO_INSTALL, Turn, ansible_interpreter};
use crate::controller::{Controller, config};
use crate::map;
use crate::value::{Error, Map, Result, Value};

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("worker/", $name)))),*] };
}

const FILES: [(&str, &str); 6] = files!["main.py", "wire.py", "templates.py", "plugins.py", "tasks.py", "network.py"];

pub struct Python {
    controller: Arc<Controller>,
    interpreter: OnceLock<Option<PathBuf>>,
    worker: OnceLock<Result<Worker>>,
    /// Connections that have served a plugin, each with the number of the project's folders that it knows.
    idle: Mutex<Vec<(usize, Dialogue)>>,
}

struct Worker {
    process: Child,
    folder: TempDir,
}

impl Drop for Worker {
    /// Waiting closes its standard input, on which it ends.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

impl Python {
    pub fn new(controller: Arc<Controller>) -> Self {
        Self { controller, interpreter: OnceLock::new(), worker: OnceLock::new(), idle: Mutex::default() }
    }

    fn interpreter(&self) -> Option<&PathBuf> {
        self.interpreter.get_or_init(|| ansible_interpreter(&self.controller)).as_ref()
    }

    /// Starts nothing.
    pub fn is_installed(&self) -> bool {
        self.interpreter().is_some()
    }

    /// A dialogue with a new copy of the worker. It blocks while the worker starts.
    pub fn connect(&self) -> Result<Dialogue> {
        let worker = self.worker.get_or_init(|| self.start()).as_ref().map_err(Error::clone)?;
        let stream = UnixStream::connect(worker.folder.path().join("socket"));
        let dialogue =
            Dialogue::new(stream.map_err(|cause| Error::new(format!("the Python worker is gone: {cause}")))?);
        let controller = &self.controller;
        let libraries = controller.config.list(config::DEFAULT_MODULE_PATH).map(|path| controller.absolute(path));
        let paths = |all: Vec<PathBuf>| all.iter().map(PathBuf::as_path).collect::<Value>();
        dialogue.voice().tell(
            map! { "folders" => paths(controller.project_directories()), "libraries" => paths(libraries.collect()) },
        )?;
        Ok(dialogue)
    }

    /// Makes a request whose copy of the worker can serve later ones. It blocks.
    pub fn call(&self, request: Map, answer: &dyn Fn(&str, &Value) -> Result<Value>) -> Result<Value> {
        let folders = self.controller.project_directories().len();
        let idle = self.idle.lock().pop().filter(|(known, _)| *known == folders);
        let dialogue = idle.map_or_else(|| self.connect(), |(_, dialogue)| Ok(dialogue))?;
        let mut turn = dialogue.voice().say(request)?;
        loop {
            match turn {
                Turn::Question(kind, details) => turn = dialogue.voice().answer(answer(&kind, &details))?,
                Turn::End { result, warnings } => {
                    warnings.into_iter().for_each(|warning| self.controller.warn(warning, None));
                    self.idle.lock().push((folders, dialogue));
                    return result;
                }
            }
        }
    }

    fn start(&self) -> Result<Worker> {
        let python = self.interpreter().ok_or_else(|| Error::new("Ansible is not installed").hint(HOW_TO_INSTALL))?;
        let fault = |cause: &dyn std::fmt::Display| {
            Error::new(format!("cannot load Ansible in `{}`: {cause}", python.display()))
                .hint("`RUNBOOK_PYTHON` can name the Python that has ansible-core")
        };
        let launch = || -> std::io::Result<(Child, TempDir)> {
            let folder = tempfile::Builder::new().prefix("runbook-").tempdir()?;
            FILES.iter().try_for_each(|(name, text)| std::fs::write(folder.path().join(name), text))?;
            let worker = self.controller.program(python).args([folder.path().join("main.py")]).shielded_from_ctrl_c();
            // What plugins print has not passed the filter for secrets, so it is kept from the terminal.
            let log = std::fs::File::create(folder.path().join("log"))?;
            Ok((worker.spawn_logging_to(log)?, folder))
        };
        let (mut process, folder) = launch().map_err(|cause| fault(&cause))?;
        let mut lines =
            process.stdout.take().into_iter().flat_map(|out| BufReader::new(out).lines().map_while(Result::ok));
        if !lines.any(|line| line == "ready") {
            let _ = process.wait();
            let log = std::fs::read_to_string(folder.path().join("log")).unwrap_or_default();
            return Err(fault(&log.lines().last().unwrap_or("it ended without a word")));
        }
        Ok(Worker { process, folder })
    }
}
