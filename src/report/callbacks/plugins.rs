//! Passes calls to the callback plugins, which all run in one fork of the Python worker. A thread of its own delivers
//! them, so that the hosts of a task do not wait for each other's results to be handled.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, OnceLock};

use uuid::Uuid;

use super::call::{Call, Callback, CallbackResult, ResultKind};
use super::json::counts;
use crate::engine::TaskDescription;
use crate::map;
use crate::python::{PythonWorker, WorkerChannel, WorkerConnection, WorkerMessage};
use crate::report::Console;
use crate::report::output::Destination;
use crate::report::secret_data::without_secret_data;
use crate::value::{Error, ErrorKind, Location, Map, Result, Value};

/// When this many calls are waiting for the plugins, the run waits too, which bounds its memory.
const MAX_WAITING_CALLS: usize = 4096;

/// What the run does when the plugins have stopped.
pub(super) struct FailureHandling {
    /// Whether the stdout callback is one of the plugins. Without it nobody would see what the run does.
    pub prints_results: bool,
    pub stop_run: Box<dyn Fn() + Send>,
    /// The reason, if the run was stopped.
    pub error: Arc<OnceLock<Error>>,
}

pub(super) struct Plugins {
    console: Console,
    requests: SyncSender<Map>,
    latest_play: Option<Uuid>,
    /// Dropping it ends the delivery, even if a plugin hangs.
    _connection: WorkerConnection,
}

impl Plugins {
    /// Loads the plugins that `settings` name, and waits for that.
    pub(super) fn load(
        python: &PythonWorker,
        console: &Console,
        settings: Map,
        handling: FailureHandling,
    ) -> Result<Self> {
        let connection = python.connect()?;
        let delivery = Delivery { channel: connection.channel(), console: console.clone(), handling };
        console.await_answer();
        delivery.deliver(request("load", settings))?;
        let (requests, queue) = mpsc::sync_channel(MAX_WAITING_CALLS);
        std::thread::Builder::new()
            .spawn(move || delivery.run(&queue))
            .map_err(|cause| Error::new(format!("cannot start a thread: {cause}")))?;
        Ok(Self { console: console.clone(), requests, latest_play: None, _connection: connection })
    }

    fn send(&self, event: &str, details: Map) {
        self.console.await_answer();
        if self.requests.send(request(event, details)).is_err() {
            self.console.print_answer(Vec::new());
        }
    }
}

fn request(event: &str, details: Map) -> Map {
    map! { "request" => "callback", "event" => event, "details" => details }
}

impl Callback for Plugins {
    fn call(&mut self, call: &Call) {
        match call {
            Call::PlaybookStart { name, file, plays } => {
                let directory = file.and_then(Path::parent);
                self.send(
                    "playbook_start",
                    map! { "name" => *name, "directory" => directory, "titles" => plays.clone() },
                );
            }
            Call::VarsPrompt(options) => self.send("vars_prompt", map! { "options" => Map::clone(options) }),
            Call::PlayStart(play) => {
                let previous = self.latest_play.replace(play.uuid);
                let variables = (previous != Some(play.uuid)).then(|| without_secret_data(&(play.variables)().into()));
                let described = map! {
                    "uuid" => play.uuid.to_string(),
                    "name" => play.name,
                    "origin" => origin(play.location),
                    "check_mode" => play.is_check,
                    "keywords" => play.keywords.clone(),
                };
                self.send("play_start", map! { "play" => described, "variables" => variables });
            }
            Call::NoHostsMatched => self.send("plain", map! { "method" => "v2_playbook_on_no_hosts_matched" }),
            Call::NoHostsRemaining => self.send("plain", map! { "method" => "v2_playbook_on_no_hosts_remaining" }),
            Call::TaskStart(task) => self.send("task_start", map! { "task" => describe_task(task) }),
            Call::HostStart { task, host } => {
                self.send("host_start", map! { "task" => describe_task(task), "host" => *host });
            }
            Call::Result(kind, result) => self.send("result", describe_result(*kind, result)),
            Call::Include { task, name, hosts, item } => {
                let (hosts, items) = (Value::from_iter(*hosts), Value::from_iter(*item));
                self.send(
                    "include",
                    map! { "task" => describe_task(task), "name" => *name, "hosts" => hosts, "items" => items },
                );
            }
            Call::Notify { handler, host } => {
                self.send("notify", map! { "handler" => describe_task(handler), "host" => *host });
            }
            Call::Stats { hosts, custom, .. } => {
                let hosts: Map = hosts.iter().map(|(host, stats)| (host, counts(stats))).collect();
                // AWX hands these values to the next job of a workflow, where a mask would be deployed as the secret.
                self.send("stats", map! { "hosts" => hosts, "custom" => Map::clone(custom) });
            }
        }
    }

    fn finish(&mut self) {
        self.send("end", Map::new());
    }
}

fn origin(location: Option<&Location>) -> Value {
    location.map(|at| map! { "path" => at.path(), "line_num" => at.line, "col_num" => at.column }).into()
}

fn describe_task(task: &TaskDescription) -> Map {
    let role = task.role.as_ref().map(|role| {
        map! { "name" => role.short_name(), "path" => role.path.as_path(), "collection" => role.collection.as_ref() }
    });
    map! {
        "uuid" => task.uuid.to_string(),
        "name" => &task.name,
        "action" => &task.action,
        "resolved_action" => &task.resolved_action,
        "role" => role,
        "origin" => origin(task.location.as_ref()),
        "is_handler" => task.is_handler,
        "check_mode" => task.is_check,
        "no_log" => task.no_log,
        "args" => without_secret_data(&task.arguments.clone().into()),
        "keywords" => without_secret_data(&task.keywords.clone().into()),
    }
}

fn describe_result(kind: ResultKind, result: &CallbackResult) -> Map {
    let error = result.error.as_ref().map(|error| {
        let place = error.location.as_ref().map(|location| format!("Origin: {location}"));
        let help = (!error.hints.is_empty()).then(|| error.hints.join("\n"));
        map! { "msg" => format!("Task failed: {}", error.message), "formatted_source_context" => place, "help_text" => help }
    });
    map! {
        "method" => kind.method(result.status),
        "task" => describe_task(result.task),
        "host" => result.host,
        "fields" => result.fields.clone(),
        "args" => result.arguments.clone(),
        "delegate" => result.delegate,
        "is_ignored" => result.is_ignored,
        "error" => error,
    }
}

struct Delivery {
    channel: WorkerChannel,
    console: Console,
    handling: FailureHandling,
}

impl Delivery {
    fn run(&self, queue: &Receiver<Map>) {
        if let Some(error) = queue.iter().find_map(|request| self.deliver(request).err())
            && self.handling.error.get().is_none()
        {
            self.console.warn(&error.context("the callback plugins get no more events"));
        }
        for _ in queue {
            self.console.print_answer(Vec::new());
        }
    }

    /// Sends one request, and prints what the plugins have written. The run is stopped before that answer is printed,
    /// because the run may be waiting for it.
    fn deliver(&self, request: Map) -> Result<()> {
        let is_load = request.get("event").and_then(Value::as_str) == Some("load");
        let answer = self.channel.send_and_receive(request).and_then(|message| match message {
            WorkerMessage::Finished { result, .. } => result,
            WorkerMessage::Question(kind, _) => Err(Error::new(format!("a callback cannot ask for `{kind}`"))),
        });
        let field = |name| answer.as_ref().ok().and_then(|answer| answer.get(name)).filter(|value| !value.is_null());
        let exit = field("exit").map(|exit| {
            // Like Python, this takes a number modulo 256, and anything else for a message.
            let code = exit.as_int().map_or(1, |code| code.to_le_bytes()[0]);
            Error::of_kind(
                ErrorKind::Exit(code),
                format!("a callback plugin has ended the run, with `sys.exit({exit})`"),
            )
        });
        let failure = answer.as_ref().err().cloned().or(field("error").map(|error| Error::new(error.to_string())));
        let fatal = failure.clone().filter(|_| self.handling.prints_results && !is_load);
        if let Some(error) = exit.clone().or(fatal.map(|error| error.context("the stdout callback has stopped"))) {
            _ = self.handling.error.set(error);
            (self.handling.stop_run)();
        }
        self.console.print_answer(field("output").map_or(&[][..], Value::as_items).iter().filter_map(piece).collect());
        exit.or(failure).map_or(Ok(()), Err)
    }
}

fn piece(written: &Value) -> Option<(Destination, String)> {
    let [destination, text] = written.as_items() else { return None };
    let destination = match destination.as_str()? {
        "stdout" => Destination::Stdout,
        "stderr" => Destination::Stderr,
        level => Destination::Log(level.to_owned().into()),
    };
    Some((destination, text.to_string()))
}
