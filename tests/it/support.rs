//! A project in a temporary directory, and the real binary run in it.

use std::path::Path;
use std::process::{Command, Output, Stdio};

pub(crate) struct Project {
    directory: tempfile::TempDir,
    environment: Vec<(String, String)>,
}

/// What one run of the program left.
pub(crate) struct Run {
    pub code: i32,
    /// Standard output, then standard error.
    pub output: String,
}

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let project = Self { directory: tempfile::tempdir().expect("a temporary directory"), environment: Vec::new() };
        for (name, text) in files {
            project.write(name, text);
        }
        project
    }

    /// A project whose `play.yml` runs these tasks on localhost. They start on its fourth line, in its fifth column.
    pub(crate) fn with_tasks(tasks: &str) -> Self {
        let tasks: String = tasks.lines().map(|line| format!("    {line}\n")).collect();
        Self::new(&[("play.yml", &format!("- hosts: localhost\n  gather_facts: false\n  tasks:\n{tasks}"))])
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    /// The text of a file, or nothing if there is none.
    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap_or_default()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().expect("a file has a directory")).expect("the directory is made");
        std::fs::write(path, content).expect("the file is written");
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Any program, with none of the caller's settings, keys, kubeconfig or Ansible in reach.
    pub(crate) fn isolated(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path()).stdin(Stdio::null());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", self.path());
        command.env("RUNBOOK_PYTHON", "none").envs(self.environment.iter().cloned());
        command
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = self.isolated(env!("CARGO_BIN_EXE_runbook"));
        command.args(shlex::split(arguments).expect("closed quotes"));
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.command(arguments).output().expect("the program starts").into()
    }
}

impl From<Output> for Run {
    fn from(done: Output) -> Self {
        let output = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
        Self { code: done.status.code().unwrap_or(-1), output }
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "in:\n{}", self.output);
        self
    }

    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        assert!(self.output.contains(text), "no `{text}` in:\n{}", self.output);
        self
    }

    #[track_caller]
    pub(crate) fn never_says(&self, text: &str) -> &Self {
        assert!(!self.output.contains(text), "`{text}` is in:\n{}", self.output);
        self
    }
}
