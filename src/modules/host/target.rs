//! A host as a target.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::echo::Echo;
use super::git::Commands;
use super::job::{self, Job};
use super::pool::{self, Machine};
use super::program::Program;
use super::raw::Line;
use super::reboot::Restart;
use super::system::{Manage, Memory};
use super::undo::{self, Trace, UNDO};
use super::web::Call;
use crate::contract::{Applied, Args, Change, Context, Subject, Target, TargetRef, UndoRecord};
use crate::controller::Controller;
use crate::shell::files::{FileAction, FileEdit, HostFiles, StatPrefetch};
use crate::shell::{HostSocket, Script, ScriptOutput, Shell};
use crate::value::{Map, Result, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    /// A program that may do anything.
    Run(Program),
    /// A line for a shell, which may do anything too.
    Line(Line),
    Reboot(Restart),
    Request(Box<Call>),
    Git(Commands),
    /// A program under `async`, with the fields of its result that are known already.
    Start {
        job: Job,
        program: Option<Program>,
        known: Map,
    },
    /// Removes the files of a job.
    Forget {
        job_file: String,
    },
    File(FileEdit),
    Manage(Manage),
}

pub struct Host {
    reader: Reader,
    echo: Echo,
    /// In a plan, if it is this host.
    controller: Option<Arc<Controller>>,
}

/// A host that is only read.
pub struct Reader {
    host: String,
    machine: Arc<Machine>,
    shell: Shell,
    check_mode: bool,
    preview: Option<Arc<StatPrefetch>>,
}

impl Reader {
    /// Runs a script that changes nothing, in one round trip.
    pub async fn probe(&self, script: &Script) -> Result<ScriptOutput> {
        self.shell.run(script).await
    }

    /// As [`Shell::expand`]. Every option that is a path on the host goes through it.
    pub async fn expand(&self, text: &str) -> Result<String> {
        self.shell.expand(text).await
    }

    /// Its files, in check mode as the changes so far would have left them.
    pub fn files(&self) -> HostFiles<'_> {
        let simulated = self.check_mode.then_some(&self.machine.pending);
        HostFiles { host: &self.host, shell: &self.shell, simulated, prefetch: self.preview.as_deref() }
    }

    /// As [`Shell::environment`].
    pub async fn environment(&self) -> Result<BTreeMap<String, String>> {
        self.shell.environment().await
    }

    pub(super) fn shell(&self) -> &Shell {
        &self.shell
    }

    pub(super) fn is_check(&self) -> bool {
        self.check_mode
    }

    pub fn system(&self) -> &Memory {
        &self.machine.system
    }

    /// As [`Shell::read`].
    pub async fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.shell.read(path).await
    }

    /// As [`Shell::connect`].
    pub async fn connect(&self, host: &str, port: u16) -> Result<HostSocket> {
        self.shell.connect(host, port).await
    }

    /// The way for a request that changes nothing.
    pub(super) fn route(&self) -> &Shell {
        &self.shell
    }

    pub fn subject(&self, name: &str) -> Subject {
        Subject { target: self.host.clone(), name: name.into() }
    }
}

impl Target for Host {
    type Reader = Reader;
    type Operation = Operation;

    async fn open(_: &Args, context: &Context) -> Result<Self> {
        let (machine, shell) = pool::reach(context)?;
        let (host, check_mode) = (context.host.to_string(), context.check_mode);
        let mut preview = None;
        if let Some(reads) = &context.loop_item.read_ahead {
            let shared = preview.insert(reads.cache(|_| StatPrefetch::default()));
            if !reads.is_collecting() {
                shared.finish_collecting().await;
            }
        }
        Ok(Self {
            reader: Reader { host, machine, shell, check_mode, preview },
            echo: Echo::of(context),
            controller: (context.run.mode.is_plan() && pool::is_here(context)?).then(|| context.controller().clone()),
        })
    }

    fn reader(&self) -> &Reader {
        &self.reader
    }

    async fn apply(&self, change: &Change<Operation>) -> Result<Applied> {
        let shell = &self.reader.shell;
        let stored = match &change.operation {
            Operation::Run(program) => program.run(shell, &self.echo).await?.into(),
            Operation::Line(line) => line.run(shell, &self.echo).await?.into(),
            Operation::Reboot(restart) => restart.run(shell).await.map(|()| Value::Null)?,
            Operation::Request(call) => call.make(shell).await?.into(),
            Operation::Git(commands) => commands.run(shell).await?.into(),
            Operation::Start { job, program, known } => job.run(program.as_ref(), known, shell).await?.into(),
            Operation::Forget { job_file } => job::erase(job_file, shell).await.map(|()| Value::Null)?,
            Operation::File(edit) => edit.apply(shell).await?.into(),
            Operation::Manage(manage) => manage.apply(shell).await?.into(),
        };
        Ok(Applied { stored, undo: undo::learnt(change, shell).await, ..Applied::default() })
    }

    async fn undo_record(
        &self,
        change: &Change<Operation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        Trace::of(change, &self.reader.shell)
            .await?
            .map(|trace| Ok(UNDO.record(TargetRef::of_connection(args, context)?, json!(trace))))
            .transpose()
    }

    fn fingerprint_data(change: &Change<Operation>) -> Json {
        match (&change.operation, &change.undo) {
            (Operation::File(edit), Some(Operation::File(undo))) => {
                json!([edit.written_checksums(), undo.written_checksums()])
            }
            (Operation::File(edit), _) => json!(edit.written_checksums()),
            (Operation::Run(program) | Operation::Start { program: Some(program), .. }, _) => json!(program),
            (Operation::Manage(manage), _) => json!(manage.commands),
            (Operation::Line(line), _) => json!(line),
            (Operation::Request(call), _) => json!(call),
            _ => Json::Null,
        }
    }

    async fn simulate(&self, change: &Change<Operation>) -> Result<Applied> {
        self.reader.system().assume(&change.operation);
        match &change.operation {
            Operation::File(edit) => {
                let stored = self.reader.files().simulate(edit).await?.into();
                self.controller.iter().for_each(|controller| note_unwritten(edit, controller));
                Ok(Applied { stored, is_fully_simulated: true, ..Applied::default() })
            }
            _ => Ok(Applied::default()),
        }
    }
}

fn note_unwritten(edit: &FileEdit, Controller { pending_files, .. }: &Controller) {
    for step in &edit.steps {
        match &step.action {
            FileAction::Write { content, .. } => pending_files.add(&step.path, content.bytes()),
            FileAction::HardLink(_) => pending_files.add(&step.path, None),
            FileAction::Unpack { members, .. } => members.iter().for_each(|it| pending_files.add(&it.real_path, None)),
            FileAction::Remove | FileAction::RemoveDirectory | FileAction::RemoveTree => {
                pending_files.remove_tree(&step.path)
            }
            FileAction::Link { .. } | FileAction::MakeDirectory(_) | FileAction::SetAttributes(_) => {}
        }
    }
}
