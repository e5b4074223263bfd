//! What a module may know about its task.

use std::sync::Arc;
use std::time::Duration;

use super::{
    Connection, ConnectionKeywords, LoopItem, ModuleEntry, NotificationSource, Outcome, PlayCalls, RunContext,
    TaskBinding, TaskModules, TaskPace,
};
use crate::controller::{Controller, Secrets};
use crate::controller::{SopsKeys, SopsOptions};
use crate::template::Scope;
use crate::value::{Error, Location, Map, Result, Text};

/// A proxy command or a container's client needs descriptors for its pipes and its process.
const FILES_PER_PROGRAM: usize = 4;

/// One task, or one item of its loop, on one host.
#[derive(Clone)]
pub struct Context {
    /// The task's name.
    pub task: Text,
    /// The host of the play that the task runs for, even if the task is delegated to another.
    pub inventory_hostname: Text,
    /// The includes that brought the task in, the outermost first.
    pub included_by: Arc<[Location]>,
    /// The inventory name of the host that the task runs on: the delegate, if it has one.
    pub host: Text,
    /// The task's variables and search path.
    pub scope: Scope,
    /// The variables that say how to reach `host`: the delegate's, if the task has one.
    pub host_scope: Scope,
    pub keywords: ConnectionKeywords,
    /// The `environment` keyword, rendered.
    pub environment: Map,
    pub loop_item: LoopItem,
    pub asynchronous: Option<AsyncKeywords>,
    /// Whether this task only simulates its changes. The `check_mode` keyword can make it differ from the run's mode.
    pub check_mode: bool,
    /// Whether later tasks are to observe what this task simulates. They are not if the task has `check_mode: true`,
    /// because not even a real run makes its changes.
    pub keeps_simulated_changes: bool,
    pub diff_mode: bool,
    /// Whether the user has asked for diffs. A plan is always in diff mode, but its results must be those of the run.
    pub returns_diff: bool,
    /// Whether the task has `diff: false`.
    pub hides_diff: bool,
    pub no_log: bool,
    pub location: Option<Location>,
    pub is_handler: bool,
    pub pace: Arc<TaskPace>,
    /// Set if the task has `notify`.
    pub notification: Option<NotificationSource>,
    /// Set if the run saves a plan or is bound to one.
    pub binding: Option<Arc<TaskBinding>>,
    /// Set for a module with [`super::Spec::sees_play_calls`].
    pub play_calls: Option<Arc<dyn PlayCalls>>,
    /// Set unless the task is being rolled back.
    pub modules: Option<Arc<dyn TaskModules>>,
    pub run: Arc<RunContext>,
}

/// The `async` and `poll` keywords.
#[derive(Clone, Copy, Debug)]
pub struct AsyncKeywords {
    pub limit: Duration,
    /// Zero if the task does not wait for its job.
    pub poll: Duration,
}

impl Context {
    /// The keys that the settings and the task's `environment` give SOPS.
    pub(crate) fn sops_keys(&self) -> SopsKeys {
        let mut keys = SopsOptions::of_settings(self.controller()).keys;
        keys.environment.extend(self.environment.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        keys
    }

    pub fn controller(&self) -> &Arc<Controller> {
        self.scope.controller()
    }

    /// What must be hidden in this task's output. Add a password that the task finds here, however short it is.
    pub fn secrets(&self) -> &Arc<Secrets> {
        self.scope.secrets().hidden()
    }

    pub fn connection(&self) -> Result<Connection> {
        Connection::resolve(self)
    }

    /// Runs another native module as a part of this task.
    pub async fn execute_module(&self, entry: &ModuleEntry, given: &Map) -> Result<Outcome> {
        (self.run.executor.execute)(entry, given, self).await
    }

    /// Like [`Self::execute_module`], for a module of another family.
    pub async fn execute_module_named(&self, name: &str, given: &Map) -> Result<Outcome> {
        self.execute_module(self.find_native_module(name)?, given).await
    }

    pub(super) fn find_native_module(&self, name: &str) -> Result<&'static ModuleEntry> {
        (self.run.executor.find)(name).ok_or_else(|| Error::new(format!("there is no native module `{name}`")))
    }

    /// Counts a new connection to `host` against the limit on open files. Beyond that limit, the host's connections are
    /// closed after each task.
    pub fn count_connection(&self, settings: &crate::ssh::SshSettings) {
        let files = if settings.route_arguments().is_empty() { 1 } else { FILES_PER_PROGRAM };
        self.run.count_connection(&self.host, files, self.controller().open_files.max_idle_connection_files());
    }

    /// Like [`Self::count_connection`], for a connection that is a program on the controller.
    pub fn count_program(&self) {
        self.run.count_connection(
            &self.host,
            FILES_PER_PROGRAM,
            self.controller().open_files.max_idle_connection_files(),
        );
    }

    /// Tells the live view what the task is doing, unless the task has `no_log`.
    pub fn report_activity(&self, activity: impl Fn() -> String) {
        if !self.no_log {
            self.run.report_activity(&self.inventory_hostname, &|| self.secrets().hide(&activity()).into_owned());
        }
    }

    /// Shows a warning that points at this task.
    pub fn warn(&self, message: impl Into<String>) {
        self.controller().warn(self.secrets().hide(&message.into()), self.location.as_ref());
    }

    /// An environment variable from the task's `environment`, or else from the controller's.
    pub fn env(&self, name: &str) -> Option<String> {
        let own = self.environment.get(name).map(ToString::to_string);
        own.or_else(|| self.controller().env(name).map(str::to_owned)).filter(|value| !value.is_empty())
    }
}
