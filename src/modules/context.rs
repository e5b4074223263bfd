//! What a module may know about its task and its run.

use std::any::{Any, TypeId};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::{Connection, ConnectionKeywords, Oversight, Passwords, Turn};
use crate::data::{Controller, Map, Place, Result, Text};
use crate::shell::files::Preview;
use crate::template::Scope;

/// One task, or one item of its loop, on one host.
#[derive(Clone)]
pub struct Context {
    /// The task's name, and the host of the play that it runs for.
    pub task: Text,
    pub owner: Text,
    /// The includes that brought the task, the outermost first.
    pub included_by: Arc<[Place]>,
    /// The inventory name of the host that it runs on: the delegate, if it has one.
    pub host: Text,
    /// The task's variables and search path.
    pub scope: Scope,
    /// The variables that say how to reach `host`: the delegate's, if it has one.
    pub host_scope: Scope,
    pub keywords: ConnectionKeywords,
    /// The `environment` keyword, rendered.
    pub environment: Map,
    /// The variables of the task's own loop, if it has one.
    pub loop_variables: Arc<Map>,
    pub job: Option<Job>,
    pub check_mode: bool,
    pub diff_mode: bool,
    pub no_log: bool,
    pub place: Option<Place>,
    /// If earlier items of the loop may still be running.
    pub turn: Option<Arc<Turn>>,
    /// If the items of the loop share a look at the host's files.
    pub preview: Option<Arc<Preview>>,
    pub shared: Arc<Shared>,
}

/// The `async` and `poll` keywords.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub limit: Duration,
    /// Zero if the task does not wait.
    pub poll: Duration,
}

impl Context {
    pub fn controller(&self) -> &Arc<Controller> {
        self.scope.controller()
    }

    pub fn connection(&self) -> Result<Connection> {
        Connection::resolve(self)
    }

    /// As [`Turn::alone`].
    pub(super) async fn alone(&self) -> Result<()> {
        match &self.turn {
            Some(turn) => turn.alone().await,
            None => Ok(()),
        }
    }

    /// Counts a new way to `host` against the limit on open files. Beyond it, the host is left after each task.
    pub(super) fn count_connection(&self, settings: &crate::ssh::Settings) {
        // A proxy that is a program takes its pipes and its process.
        let files = if settings.way().is_empty() { 1 } else { 4 };
        let mut connections = self.shared.connections.lock();
        connections.files += files;
        if connections.files > self.controller().open_files.for_idle_connections() {
            connections.passing.insert(self.host.to_string());
        }
    }

    /// As [`Terminal::note`].
    pub fn note(&self, activity: impl Fn() -> String) {
        self.shared.terminal.iter().filter(|_| !self.no_log).for_each(|terminal| terminal.note(&self.owner, &activity));
    }

    /// Warns about this task.
    pub fn warn(&self, message: impl Into<String>) {
        self.controller().warn(message, self.place.as_ref());
    }

    /// A variable from the task's `environment`, or else from the controller's.
    pub fn env(&self, name: &str) -> Option<String> {
        let own = self.environment.get(name).map(ToString::to_string);
        own.or_else(|| self.controller().env(name).map(str::to_owned)).filter(|value| !value.is_empty())
    }
}

/// The person at the keyboard.
pub trait Terminal: Send + Sync {
    fn say(&self, text: &str);

    /// Tells a live view what the task on that host is busy with.
    fn note(&self, host: &str, activity: &dyn Fn() -> String);

    /// Asks for a line. `None` when nobody is there to answer.
    fn ask(&self, prompt: &str, echo: bool) -> Result<Option<String>>;
}

/// The connections of one kind of target, kept for the whole run.
pub trait Pool: Any + Send + Sync {
    /// Drops the connections to that host, for `meta: reset_connection`.
    fn reset<'a>(&'a self, host: &'a str) -> BoxFuture<'a, ()>;

    /// Drops those of them that a later task can do without.
    fn release<'a>(&'a self, host: &'a str) -> BoxFuture<'a, ()> {
        self.reset(host)
    }

    /// Ends every connection in good order.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// What all tasks of a run have in common.
#[derive(Default)]
pub struct Shared {
    pub passwords: Passwords,
    /// The minutes for which each change to a device waits to be confirmed.
    pub confirm: Option<u32>,
    /// The run is a plan: a check that goes on past what it cannot know.
    pub plans: bool,
    pub oversight: Oversight,
    pub(super) ssh: crate::ssh::Client,
    terminal: Option<Arc<dyn Terminal>>,
    pools: Mutex<HashMap<TypeId, Arc<dyn Pool>>>,
    connections: Mutex<Connections>,
}

#[derive(Default)]
struct Connections {
    files: usize,
    /// The hosts for whose connections there is no room between tasks.
    passing: HashSet<String>,
}

impl Shared {
    pub fn new(passwords: Passwords, terminal: Option<Arc<dyn Terminal>>) -> Self {
        let asking =
            |terminal: Arc<dyn Terminal>| crate::ssh::Client::asking(move |text, echo| terminal.ask(text, echo));
        Self { passwords, ssh: terminal.clone().map(asking).unwrap_or_default(), terminal, ..Self::default() }
    }

    pub fn say(&self, text: &str) {
        self.terminal.iter().for_each(|terminal| terminal.say(text));
    }

    /// As [`Terminal::ask`].
    pub fn ask(&self, prompt: &str, echo: bool) -> Result<Option<String>> {
        self.terminal.as_ref().map_or(Ok(None), |terminal| tokio::task::block_in_place(|| terminal.ask(prompt, echo)))
    }

    /// The run's one pool of that type.
    pub fn pool<P: Pool + Default>(&self) -> Arc<P> {
        let mut pools = self.pools.lock();
        let pool: Arc<dyn Any + Send + Sync> =
            pools.entry(TypeId::of::<P>()).or_insert_with(|| Arc::new(P::default())).clone();
        pool.downcast().expect("each pool is stored under its own type")
    }

    pub async fn reset(&self, host: &str) {
        for pool in self.pools() {
            pool.reset(host).await;
        }
    }

    /// For when a task is done with that host.
    pub async fn release(&self, host: &str) {
        if self.connections.lock().passing.contains(host) {
            for pool in self.pools() {
                pool.release(host).await;
            }
        }
    }

    pub async fn close(&self) {
        for pool in self.pools() {
            pool.close().await;
        }
    }

    fn pools(&self) -> Vec<Arc<dyn Pool>> {
        self.pools.lock().values().cloned().collect()
    }
}
