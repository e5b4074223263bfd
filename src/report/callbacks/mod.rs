//! The callbacks of a run: the one that writes standard output, and those that are enabled beside it. The common ones
//! are native, and any other is a plugin that the Python worker runs.

mod call;
mod json;
mod junit;
mod plugins;
mod selection;
mod timing;

use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use itertools::Itertools;
use parking_lot::Mutex;

use self::call::{Callback, Translator};
use self::json::JsonCallback;
use self::junit::JunitCallback;
use self::plugins::{FailureHandling, Plugins};
pub(crate) use self::selection::RunKind;
use self::selection::{NativeAggregate, NativeStdout, Selection, Stdout};
use self::timing::{ProfileTasks, Timer};
use super::result_format::ResultFormat;
use super::{Console, DefaultReporter, MinimalReporter, ResultFilter};
use crate::controller::{Controller, config};
use crate::engine::{Engine, Event, Reporter};
use crate::map;
use crate::value::{Error, ErrorKind, Map, Result, Value};

/// The reporter that serves the callbacks. It has none until [`Self::start`], since playbooks can bring plugins.
pub(crate) struct Callbacks {
    controller: Arc<Controller>,
    console: Console,
    started: OnceLock<StartedCallbacks>,
    /// Why the plugins have stopped the run.
    error: Arc<OnceLock<Error>>,
}

struct StartedCallbacks {
    /// Writes results as text, unless the stdout callback is among the `groups`.
    printer: Option<Box<dyn Reporter>>,
    /// Takes the place of such a stdout callback once that has ended, for the handlers of `--rollback-on-failure`.
    late_printer: Option<DefaultReporter>,
    has_default_output: bool,
    has_groups: bool,
    has_plugins: bool,
    /// The lock also gives all callbacks the same order of events.
    groups: Mutex<Vec<CallbackGroup>>,
}

/// Callbacks that get the same calls.
#[derive(Default)]
struct CallbackGroup {
    translator: Translator,
    members: Vec<Box<dyn Callback>>,
}

impl Callbacks {
    pub(crate) fn new(controller: Arc<Controller>, console: Console) -> Self {
        Self { controller, console, started: OnceLock::new(), error: Arc::default() }
    }

    /// Chooses and loads the callbacks. `flags` are those of the command line that are no setting, under the names that
    /// they have in Ansible's `CLIARGS`.
    pub(crate) fn start(&self, engine: &Engine, kind: RunKind, filter: ResultFilter, flags: Map) -> Result<()> {
        let Self { controller, console, .. } = self;
        let config = &controller.config;
        let selection = Selection::of(controller, kind);
        let is_check = flags.is_true("check");
        let default = |console: Console| DefaultReporter::new(console, config, filter).in_check_mode(is_check);
        let mut groups = Vec::new();
        let printer: Option<Box<dyn Reporter>> = match selection.stdout {
            Stdout::Plugin(_) => None,
            Stdout::Native(NativeStdout::Default) => Some(Box::new(default(console.clone()))),
            Stdout::Native(NativeStdout::Yaml) => {
                Some(Box::new(default(console.clone()).with_format(ResultFormat::YamlCallback)))
            }
            Stdout::Native(NativeStdout::Minimal(layout)) => {
                Some(Box::new(MinimalReporter::new(console.clone(), config, layout)))
            }
            Stdout::Native(NativeStdout::Json(layout)) => {
                console.reserve_stdout();
                let json = Box::new(JsonCallback::new(console.clone(), config, layout));
                groups.push(CallbackGroup { translator: Translator::revealing_debug(), members: vec![json] });
                console.for_log_only().map(|log| Box::new(default(log)) as _)
            }
        };
        let mut members: Vec<_> = selection.native.iter().map(|native| self.aggregate(*native)).try_collect()?;
        let plugins = self.load_plugins(engine, &selection, kind, flags)?;
        let has_plugins = plugins.is_some();
        if let Some(plugins) = plugins {
            // The stdout callback is the first to get each event.
            let is_first = matches!(selection.stdout, Stdout::Plugin(_));
            members.insert(if is_first { 0 } else { members.len() }, Box::new(plugins));
        }
        groups.extend((!members.is_empty()).then(|| CallbackGroup { members, ..CallbackGroup::default() }));
        self.started.get_or_init(|| StartedCallbacks {
            printer,
            late_printer: matches!(selection.stdout, Stdout::Plugin(_) | Stdout::Native(NativeStdout::Json(_)))
                .then(|| default(console.clone())),
            has_default_output: matches!(selection.stdout, Stdout::Native(NativeStdout::Default | NativeStdout::Yaml)),
            has_groups: !groups.is_empty(),
            has_plugins,
            groups: Mutex::new(groups),
        });
        Ok(())
    }

    /// Fails if the stdout callback is a plugin that Ansible does not find. No plugin is run.
    pub(crate) fn check_stdout(engine: &Engine, controller: &Controller) -> Result<()> {
        let Stdout::Plugin(name) = Selection::of(controller, RunKind::Playbooks).stdout else { return Ok(()) };
        let python = engine.python();
        if python.has_plugin("callback", &name)? {
            return Ok(());
        }
        let cause = if python.is_installed() { "there is none of that name" } else { "Ansible is not installed" };
        Err(stdout_error(&name, Error::new(cause)))
    }

    fn aggregate(&self, native: NativeAggregate) -> Result<Box<dyn Callback>> {
        Ok(match native {
            NativeAggregate::Junit => Box::new(JunitCallback::new(self.controller.clone())),
            NativeAggregate::ProfileTasks => {
                Box::new(ProfileTasks::new(self.console.clone(), &self.controller.config)?)
            }
            NativeAggregate::Timer => Box::new(Timer::new(self.console.clone())),
        })
    }

    /// Only the stdout callback is needed for the run. The others change no target, so a warning is enough for them.
    fn load_plugins(
        &self,
        engine: &Engine,
        selection: &Selection,
        kind: RunKind,
        flags: Map,
    ) -> Result<Option<Plugins>> {
        if !selection.needs_python() {
            return Ok(None);
        }
        let stdout = if let Stdout::Plugin(name) = &selection.stdout { Some(name) } else { None };
        let settings = map! {
            "stdout" => stdout,
            "enabled" => selection.enabled_plugins.clone(),
            "flags" => self.command_line(kind, flags),
            "terminal" => self.console.describe_terminal(),
        };
        let gate = engine.shared_gate();
        let stop_run = Box::new(move || gate.shutdown().request());
        let handling = FailureHandling { prints_results: stdout.is_some(), stop_run, error: self.error.clone() };
        let error = match Plugins::load(engine.python(), &self.console, settings, handling) {
            Ok(plugins) => return Ok(Some(plugins)),
            Err(error) if self.error.get().is_some() => return Err(error),
            Err(error) => error,
        };
        if let Some(name) = stdout {
            return Err(stdout_error(name, error));
        }
        let files = selection.automatic_plugins.iter().map(|file| file.display().to_string());
        let names = selection.enabled_plugins.iter().cloned().chain(files).map(|name| format!("`{name}`")).join(", ");
        self.controller.warn(format!("the run goes on without the callback {names}: {}", error.message), None);
        Ok(None)
    }

    /// The command line as plugins read it.
    fn command_line(&self, kind: RunKind, mut flags: Map) -> Map {
        let mut settings = vec![
            ("verbosity", config::DEFAULT_VERBOSITY),
            ("diff", config::DIFF_ALWAYS),
            ("forks", config::DEFAULT_FORKS),
            ("connection", config::DEFAULT_TRANSPORT),
            ("remote_user", config::DEFAULT_REMOTE_USER),
            ("timeout", config::DEFAULT_TIMEOUT),
            ("become", config::DEFAULT_BECOME),
            ("become_method", config::DEFAULT_BECOME_METHOD),
            ("become_user", config::DEFAULT_BECOME_USER),
        ];
        if kind == RunKind::Playbooks {
            settings.extend([("tags", config::TAGS_RUN), ("skip_tags", config::TAGS_SKIP)]);
        }
        for (name, setting) in settings {
            flags.insert(name, Value::clone(self.controller.config.value(setting)));
        }
        flags
    }

    /// Whether the results are printed in a form under which the live view fits.
    pub(crate) fn has_default_output(&self) -> bool {
        self.started.get().is_some_and(|started| started.has_default_output)
    }

    async fn wait_for_plugins(&self) {
        let console = self.console.clone();
        _ = tokio::task::spawn_blocking(move || console.wait_for_answers()).await;
    }

    /// Ends the callbacks, and waits until the plugins have handled every event or `give_up` completes.
    pub(crate) async fn finish(&self, give_up: impl Future<Output = ()>) -> Result<()> {
        let Some(started) = self.started.get().filter(|started| started.has_groups) else { return Ok(()) };
        let mut groups = std::mem::take(&mut *started.groups.lock());
        groups.iter_mut().flat_map(|group| &mut group.members).for_each(|member| member.finish());
        tokio::select! {
            biased;
            () = self.wait_for_plugins() => {}
            () = give_up => {
                _ = self.error.set(Error::of_kind(ErrorKind::Interrupted, "interrupted before the callback plugins had handled every event"));
                self.console.abandon_answers();
            }
        }
        self.error.get().cloned().map_or(Ok(()), Err)
    }
}

fn stdout_error(name: &str, cause: Error) -> Error {
    let error = cause.context(format!("cannot run the stdout callback `{name}`"));
    error.hint("`ANSIBLE_STDOUT_CALLBACK=default` chooses the default output")
}

impl Reporter for Callbacks {
    fn report(&self, event: Event) {
        let Some(started) = self.started.get() else { return };
        let mut groups = started.has_groups.then(|| started.groups.lock());
        let have_ended = groups.as_ref().is_some_and(|groups| groups.is_empty());
        if let Some(printer) = started.late_printer.as_ref().filter(|_| have_ended) {
            printer.report(event);
        } else if let Some(printer) = &started.printer {
            printer.report(event);
        }
        for CallbackGroup { translator, members } in groups.iter_mut().flat_map(|groups| groups.iter_mut()) {
            translator.translate(event, &mut |call| members.iter_mut().for_each(|member| member.call(call)));
        }
    }

    /// Some plugins guard a run, and exit when a play or a task starts. That must come before its changes.
    fn ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if self.started.get().is_some_and(|started| started.has_plugins) {
                self.wait_for_plugins().await;
            }
        })
    }

    fn wants_descriptions(&self) -> bool {
        self.started.get().is_some_and(|started| {
            started.has_groups || started.printer.as_ref().is_some_and(|printer| printer.wants_descriptions())
        })
    }
}
