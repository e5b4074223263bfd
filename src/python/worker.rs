//! Starting the Python worker, and connecting to it.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Child;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::{INSTALL_ANSIBLE_HINT, WorkerConnection, WorkerMessage, ansible_interpreter};
use crate::controller::{Controller, config, run_blocking};
use crate::map;
use crate::value::{Error, Map, Result, Value};

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("worker/", $name)))),*] };
}

const WORKER_FILES: &[(&str, &str)] = &files![
    "action_variables.py",
    "callback_objects.py",
    "callbacks.py",
    "capture.py",
    "connections.py",
    "fact_cache.py",
    "inventory_plugins.py",
    "main.py",
    "marks.py",
    "network.py",
    "plugins.py",
    "tasks.py",
    "templates.py",
    "vars_plugins.py",
    "wire.py"
];

/// The run's access to Ansible's Python. The worker process starts on first use.
pub struct PythonWorker {
    controller: Arc<Controller>,
    interpreter: OnceLock<Option<PathBuf>>,
    worker: OnceLock<Result<WorkerProcess>>,
    /// Connections that have served a plugin and can be reused. Each has the number of project directories that it was
    /// told about, because it is out of date once there are more.
    idle_connections: Mutex<Vec<(usize, WorkerConnection)>>,
}

struct WorkerProcess {
    process: Child,
    directory: TempDir,
}

impl Drop for WorkerProcess {
    /// `wait` first closes the worker's standard input, which makes the worker exit.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

impl PythonWorker {
    pub fn new(controller: Arc<Controller>) -> Self {
        Self { controller, interpreter: OnceLock::new(), worker: OnceLock::new(), idle_connections: Mutex::default() }
    }

    fn interpreter(&self) -> Option<&PathBuf> {
        self.interpreter.get_or_init(|| ansible_interpreter(&self.controller)).as_ref()
    }

    /// Whether a Python with Ansible was found. This does not start the worker.
    pub fn is_installed(&self) -> bool {
        self.interpreter().is_some()
    }

    /// Connects to a new fork of the worker. The first call blocks while the worker starts.
    pub fn connect(&self) -> Result<WorkerConnection> {
        let worker = self.worker.get_or_init(|| self.start()).as_ref().map_err(Error::clone)?;
        let stream = UnixStream::connect(worker.directory.path().join("socket"));
        let connection =
            WorkerConnection::new(stream.map_err(|cause| Error::new(format!("the Python worker is gone: {cause}")))?);
        let controller = &self.controller;
        let libraries = controller.config.list(config::DEFAULT_MODULE_PATH).map(|path| controller.absolute(path));
        let paths = |all: Vec<PathBuf>| all.iter().map(PathBuf::as_path).collect::<Value>();
        connection.channel().send(
            map! { "directories" => paths(controller.project_directories()), "libraries" => paths(libraries.collect()) },
        )?;
        Ok(connection)
    }

    /// Sends a request and blocks until its result arrives. `answer` replies to Python's questions. The connection is
    /// kept afterwards, so the request must leave its fork fit for reuse.
    pub fn call(&self, request: Map, answer: &dyn Fn(&str, &Value) -> Result<Value>) -> Result<Value> {
        let directory_count = self.controller.project_directories().len();
        let idle = self.idle_connections.lock().pop().filter(|(known, _)| *known == directory_count);
        let connection = idle.map_or_else(|| self.connect(), |(_, connection)| Ok(connection))?;
        let mut message = connection.channel().send_and_receive(request)?;
        loop {
            match message {
                WorkerMessage::Question(kind, details) => {
                    message = connection.channel().answer(answer(&kind, &details))?;
                }
                WorkerMessage::Finished { result, warnings } => {
                    for warning in warnings.into_iter() {
                        self.controller.warn(warning, None);
                    }
                    self.idle_connections.lock().push((directory_count, connection));
                    return result;
                }
            }
        }
    }

    /// Like [`Self::call`], for a request about which Python has no questions.
    pub fn ask(&self, request: Map) -> Result<Value> {
        run_blocking(|| self.call(request, &|kind, _| Err(Error::new(format!("Python cannot ask for `{kind}` here")))))
    }

    /// Whether Ansible is installed and finds the plugin. `kind` is its type, such as `module` or `filter`.
    pub fn has_plugin(&self, kind: &str, name: &str) -> Result<bool> {
        Ok(self.is_installed() && self.ask(map! { "request" => "exists", "kind" => kind, "name" => name })?.is_truthy())
    }

    fn start(&self) -> Result<WorkerProcess> {
        let python =
            self.interpreter().ok_or_else(|| Error::new("Ansible is not installed").hint(INSTALL_ANSIBLE_HINT))?;
        let load_error = |cause: &dyn std::fmt::Display| {
            Error::new(format!("cannot load Ansible in `{}`: {cause}", python.display()))
                .hint("`RUNBOOK_PYTHON` can name the Python that has ansible-core")
        };
        let launch = || -> std::io::Result<(Child, TempDir)> {
            let directory = tempfile::Builder::new().prefix("runbook-").tempdir()?;
            WORKER_FILES.iter().try_for_each(|(name, text)| std::fs::write(directory.path().join(name), text))?;
            let worker =
                self.controller.program(python).args([directory.path().join("main.py")]).shielded_from_ctrl_c();
            // Network modules take the order of their commands from sets, and a saved plan binds that order.
            let worker = worker.envs([("PYTHONHASHSEED", self.controller.env("PYTHONHASHSEED").unwrap_or("0"))]);
            // Ansible would write to the user's log without hiding secrets.
            let has_log = self.controller.config.text(config::DEFAULT_LOG_PATH).is_some();
            let worker = worker.envs(has_log.then_some(("ANSIBLE_LOG_PATH", "/dev/null")));
            // The worker's output goes to a log and not to the terminal, because secrets in it have not been hidden.
            let log = std::fs::File::create(directory.path().join("log"))?;
            Ok((worker.spawn_logging_to(log)?, directory))
        };
        let (mut process, directory) = launch().map_err(|cause| load_error(&cause))?;
        let mut lines =
            process.stdout.take().into_iter().flat_map(|out| BufReader::new(out).lines().map_while(Result::ok));
        if !lines.any(|line| line == "ready") {
            let _ = process.wait();
            let log = std::fs::read_to_string(directory.path().join("log")).unwrap_or_default();
            return Err(load_error(&log.lines().last().unwrap_or("it exited without an error message")));
        }
        Ok(WorkerProcess { process, directory })
    }
}
