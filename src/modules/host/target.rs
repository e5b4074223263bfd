//! The [`Target`] of all host modules, its read-only handle, and the operations that it can apply.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::description;
use super::git::GitCommands;
use super::job::{self, AsyncJob};
use super::live_output::LiveOutput;
use super::overlay::Overlay;
use super::pool::{self, Machine};
use super::program::HostProgram;
use super::raw::ShellLine;
use super::reboot::RebootCommand;
use super::system::{SimulatedSystem, SystemOperation, SystemRunState};
use super::undo;
use super::web::UriRequest;
use crate::contract::{
    Action, Applied, Args, Change, ChangeDescription, ChangeSummary, Context, Effect, Subject, Target, UndoRecord,
    WriteKey,
};
use crate::controller::Controller;
use crate::shell::files::{CreatedFiles, FileAction, FileEdit, FileUndo, HostFiles, StatPrefetch};
use crate::shell::{HostSocket, Script, ScriptOutput, Shell};
use crate::value::{Map, Result, Value};

/// One write to a host, as plain data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum HostOperation {
    /// Runs a program, which may change anything.
    Run(HostProgram),
    /// Runs a command line in a shell, which may also change anything.
    #[serde(rename = "Line")]
    ShellLine(ShellLine),
    Reboot(RebootCommand),
    Request(Box<UriRequest>),
    Git(GitCommands),
    /// Starts a program under `async`. `known` holds the result fields that are known already.
    #[serde(rename = "Start")]
    StartJob {
        job: AsyncJob,
        program: Option<HostProgram>,
        known: Map,
    },
    /// Removes the files of an `async` job.
    #[serde(rename = "Forget")]
    RemoveJobFiles {
        job_file: String,
    },
    File(FileEdit),
    /// Makes paths what they were before a change. Only an undo does this.
    Restore(FileUndo),
    /// Changes packages, services, accounts or a crontab.
    #[serde(rename = "Manage")]
    System(Box<SystemOperation>),
}

pub(crate) struct HostTarget {
    reader: HostReader,
    live_output: LiveOutput,
    /// The controller, if a plan is being made and this host is the controller. Simulated writes to files are then
    /// recorded in the controller's pending files too.
    controller: Option<Arc<Controller>>,
}

/// The handle through which modules read a host.
pub(crate) struct HostReader {
    host: String,
    machine: Arc<Machine>,
    /// The machine's overlay, or a copy of it if later tasks are not to see what this one simulates.
    overlay: Arc<Overlay>,
    shell: Shell,
    check_mode: bool,
    prefetch: Option<Arc<StatPrefetch>>,
}

impl HostReader {
    pub(super) fn created_files(&self) -> &CreatedFiles {
        &self.machine.created_files
    }

    /// Runs a script that changes nothing, in one round trip.
    pub(crate) async fn probe(&self, script: &Script) -> Result<ScriptOutput> {
        self.shell.run(script).await
    }

    /// Expands `~` and environment variables as the host would. Every option that is a path on the host needs this.
    pub(crate) async fn expand(&self, text: &str) -> Result<String> {
        self.shell.expand(text).await
    }

    /// The host's files. In check mode they include the changes that were simulated so far.
    pub(crate) fn files(&self) -> HostFiles<'_> {
        let simulated = self.check_mode.then_some(&self.overlay.files);
        HostFiles { host: &self.host, shell: &self.shell, simulated, prefetch: self.prefetch.as_deref() }
    }

    /// The environment that the task's programs get on the host.
    pub(crate) async fn environment(&self) -> Result<BTreeMap<String, String>> {
        self.shell.environment().await
    }

    pub(super) fn shell(&self) -> &Shell {
        &self.shell
    }

    pub(super) fn is_check_mode(&self) -> bool {
        self.check_mode
    }

    pub(crate) fn system(&self) -> &SystemRunState {
        &self.machine.system
    }

    pub(super) fn simulated_system(&self) -> &SimulatedSystem {
        &self.overlay.system
    }

    /// Reads a file that must exist. `~` and variables in its path are expanded.
    pub(crate) async fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.shell.read(path).await
    }

    /// Opens a TCP connection from the host.
    pub(crate) async fn connect(&self, host: &str, port: u16) -> Result<HostSocket> {
        self.shell.connect(host, port).await
    }

    /// The shell through which to send an HTTP request that changes nothing.
    pub(super) fn http_shell(&self) -> &Shell {
        &self.shell
    }

    pub(crate) fn subject(&self, name: &str) -> Subject {
        Subject { target: self.host.clone(), name: name.into() }
    }
}

impl Target for HostTarget {
    type Reader = HostReader;
    type Operation = HostOperation;

    async fn open(_: &Args, context: &Context) -> Result<Self> {
        let (machine, shell) = pool::machine_and_shell(context)?;
        let host = context.host.to_string();
        let check_mode = context.check_mode;
        let mut prefetch = None;
        if let Some(read_ahead) = &context.loop_item.read_ahead {
            let shared = prefetch.insert(read_ahead.cache(|_| StatPrefetch::default()));
            if !read_ahead.is_collecting() {
                shared.finish_collecting().await;
            }
        }
        let overlay = if check_mode && !context.keeps_simulated_changes {
            Arc::new(Overlay::clone(&machine.overlay))
        } else {
            machine.overlay.clone()
        };
        let records_pending_files = context.run.mode.is_plan() && context.keeps_simulated_changes;
        Ok(Self {
            reader: HostReader { host, machine, overlay, shell, check_mode, prefetch },
            live_output: LiveOutput::for_task(context),
            controller: (records_pending_files && pool::runs_on_controller(context)?)
                .then(|| context.controller().clone()),
        })
    }

    fn reader(&self) -> &HostReader {
        &self.reader
    }

    async fn keep_pace(&self, change: &Change<HostOperation>, context: &Context) -> Result<()> {
        let can_interrupt = match &change.operation {
            HostOperation::Run(_) | HostOperation::ShellLine(_) | HostOperation::StartJob { .. } => {
                !context.pace.is_marked_unchanged
            }
            HostOperation::Reboot(_) => true,
            // The journal keeps no prediction, and most undos of this kind concern packages and services.
            HostOperation::System(operation) => {
                operation.prediction.can_interrupt || context.run.gate.is_rolling_back()
            }
            _ => false,
        };
        if can_interrupt {
            // Connecting comes first, so that hosts which are slow to answer hold up no others.
            self.reader.shell.log_in().await?;
            context.pace.acquire(context).await?;
        }
        Ok(())
    }

    async fn write_keys(&self, change: &Change<HostOperation>) -> Result<Vec<WriteKey>> {
        let names: Vec<&Path> = match &change.operation {
            // Two tasks that make one directory lose nothing, and many hosts make theirs under a shared parent.
            HostOperation::File(edit) => (edit.steps.iter())
                .filter(|step| !matches!(step.action, FileAction::MakeDirectory(_)))
                .map(|step| step.path.as_path())
                .collect(),
            // An undo holds the state that was observed, so nothing may come between that and the change.
            HostOperation::System(operation) if operation.observed.is_some() || change.undo.is_some() => {
                vec![Path::new(&change.subject.name)]
            }
            _ => Vec::new(),
        };
        let machine = if names.is_empty() { String::new() } else { self.reader.shell.instance().await? };
        Ok(names.iter().map(|name| BuildHasherDefault::<DefaultHasher>::new().hash_one((&machine, name))).collect())
    }

    async fn refresh(&self) {
        self.reader.files().discard_prefetched().await;
    }

    async fn apply(&self, change: &Change<HostOperation>) -> Result<Applied> {
        let shell = &self.reader.shell;
        let stored = match &change.operation {
            HostOperation::Run(program) => program.run(shell, &self.live_output).await?.into(),
            HostOperation::ShellLine(line) => line.run(shell, &self.live_output).await?.into(),
            HostOperation::Reboot(command) => command.run(shell).await.map(|()| Value::Null)?,
            HostOperation::Request(request) => request.send(shell).await?.into(),
            HostOperation::Git(commands) => commands.run(shell).await?.into(),
            HostOperation::StartJob { job, program, known } => job.run(program.as_ref(), known, shell).await?.into(),
            HostOperation::RemoveJobFiles { job_file } => {
                job::remove_files(job_file, shell).await.map(|()| Value::Null)?
            }
            HostOperation::File(edit) => edit.apply(shell).await?.into(),
            HostOperation::Restore(undo) => undo.apply(&self.reader.files()).await.map(|()| Value::Null)?,
            HostOperation::System(operation) => operation.apply(shell).await?.into(),
        };
        Ok(Applied { undo: undo::amendment(change, &stored, shell).await, stored, ..Applied::default() })
    }

    async fn undo_record(
        &self,
        change: &Change<HostOperation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        undo::record(change, &self.reader, args, context).await
    }

    fn identity(&self, context: &Context) -> Result<Json> {
        description::identity(context)
    }

    /// Some servers restart when a file is touched.
    fn is_restart(change: &Change<HostOperation>) -> bool {
        matches!(&change.operation, HostOperation::File(edit) if edit.steps.iter().all(|step| step.action.is_touch()))
    }

    fn action(change: &Change<HostOperation>) -> Action {
        description::action(&change.operation)
    }

    fn describe(&self, change: &Change<HostOperation>, context: &Context) -> Result<ChangeDescription> {
        if self.reader.check_mode && self.reader.overlay.underlies(&change.operation) {
            description::bind_by_inputs(context);
        }
        Ok(description::describe(change, context))
    }

    /// A plan marks a change whose undo would be incomplete like one that has none.
    fn summarize(&self, change: &Change<HostOperation>, effect: &Effect) -> Vec<ChangeSummary> {
        let can_be_undone = match &change.undo {
            Some(HostOperation::Restore(undo)) => undo.lost().is_none(),
            Some(HostOperation::System(undo)) => undo.lost.is_none(),
            undo => undo.is_some(),
        };
        let summary = ChangeSummary::new(change.subject.clone(), Self::action(change), effect.clone());
        vec![ChangeSummary { can_be_undone, ..summary }]
    }

    async fn simulate(&self, change: &Change<HostOperation>) -> Result<Applied> {
        self.reader.overlay.system.record(&change.operation);
        let mut applied = Applied { side_effects: description::side_effects(&change.operation), ..Applied::default() };
        if let HostOperation::File(edit) = &change.operation {
            applied.stored = self.reader.files().simulate(edit).await?.into();
            applied.is_fully_simulated = !edit.unpacks_unknown_archive();
            if let Some(controller) = &self.controller {
                record_pending_files(edit, controller);
            }
        } else if let HostOperation::Restore(undo) = &change.operation {
            undo.simulate(&self.reader.files()).await?;
        }
        Ok(applied)
    }
}

/// Records a simulated edit in the controller's pending files.
fn record_pending_files(edit: &FileEdit, Controller { pending_files, .. }: &Controller) {
    for step in &edit.steps {
        match &step.action {
            FileAction::Write { content, .. } => pending_files.add(&step.path, content.bytes()),
            FileAction::HardLink(_) => pending_files.add(&step.path, None),
            FileAction::Unpack { members, .. } => {
                for member in members {
                    pending_files.add(&member.real_path, None);
                }
            }
            FileAction::Remove | FileAction::RemoveDirectory | FileAction::RemoveTree => {
                pending_files.remove_tree(&step.path);
            }
            FileAction::Link { .. } | FileAction::MakeDirectory(_) | FileAction::SetAttributes(_) => {}
        }
    }
}
