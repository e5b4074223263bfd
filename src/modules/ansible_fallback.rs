//! Runs a task with Ansible's own Python module, over runbook's connection or through Ansible's plugins for one.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde_json::json;
use tokio::task::{block_in_place, spawn_blocking};

use super::fallback_pool::PluginPool;
use super::footprint::family_of;
use super::host::module_result;
use super::registry::find;
use super::{fallback_request, host, net};
use crate::contract::{Action, ChangeDescription, ChangeSummary, DescribedWrite, SideEffects};
use crate::contract::{
    Applied, Context, Diff, Effect, FreeForm, ModuleEntry, Outcome, PendingWrite, PlanCheck, Spec, Subject,
    TargetAccess, Transport,
};
use crate::map;
use crate::python::{INSTALL_ANSIBLE_HINT, WorkerChannel, WorkerMessage};
use crate::text::names::strip_collection;
use crate::value::{Error, ErrorKind, Map, Result, Value, yaml};

/// A shorter line of a vault, such as a closing brace, would be hidden all over the output.
const MIN_SECRET_LINE: usize = 4;

/// The entry for Ansible's module `name`.
///
/// Each entry is created once and leaked, so that it is `'static` like the entries of native modules.
pub(crate) fn entry(name: &str) -> &'static ModuleEntry {
    static ENTRIES: LazyLock<Mutex<HashMap<String, &ModuleEntry>>> = LazyLock::new(Mutex::default);
    let leak_names = |names: Vec<String>| &*Vec::from_iter(names.into_iter().map(|name| &*name.leak())).leak();
    ENTRIES.lock().entry(name.into()).or_insert_with(|| {
        let spec = Spec { names: leak_names(vec![name.into()]), free_form: free_form_of(name), ..Spec::BASE };
        let spec = Box::leak(Box::new(spec));
        Box::leak(Box::new(ModuleEntry::composite(spec, |args, context| {
            Box::pin(run_through_gate(args.module(), args.undeclared(), context))
        })))
    })
}

/// The Windows counterparts of `command` and `shell` take a command line as those do.
fn free_form_of(name: &str) -> FreeForm {
    match strip_collection(name) {
        "win_command" | "win_shell" => FreeForm::Words("_raw_params"),
        _ => FreeForm::AnyOption,
    }
}

/// Hands a task that a native module refused to Ansible's module of the same name.
///
/// Returns `refusal` if Ansible or its module is not installed, or if that module does not know the option either.
pub(super) async fn run_instead(spec: &Spec, given: &Map, refusal: Error, context: &Context) -> Result<Outcome> {
    let python = context.scope.python();
    let is_known_to_ansible = refusal.kind == ErrorKind::Unsupported;
    if !python.is_installed() && is_known_to_ansible {
        return Err(refusal.hint(format!("for Ansible's module to run the task, {INSTALL_ANSIBLE_HINT}")));
    }
    if !python.has_plugin("module", spec.name())? {
        return Err(refusal);
    }
    let outcome = run_through_gate(spec.name(), given, context).await?;
    let ansible_rejects_option =
        outcome.failure.as_ref().is_some_and(|failure| failure.message.starts_with("Unsupported parameters"));
    if ansible_rejects_option && !is_known_to_ansible { Err(refusal) } else { Ok(outcome) }
}

/// Only the module knows what it will change, so its whole run passes the gate as one write, which has no undo. What it
/// sends to a network device passes the gate again as ordinary changes, and those then stand for the task.
async fn run_through_gate(module: &str, arguments: &Map, context: &Context) -> Result<Outcome> {
    if context.check_mode {
        let (outcome, on_device) = run_in_worker(module, arguments, context, None).await?;
        if on_device.is_none() {
            if let Some(binding) = context.binding.as_ref().filter(|_| !outcome.changes.is_empty()) {
                binding.bind_by_inputs();
            }
            for change in &outcome.changes {
                context.run.gate.announce(context, || describe(change, context))?;
            }
        }
        return Ok(outcome);
    }
    if can_interrupt_service(module, context)? {
        context.pace.acquire(context).await?;
    }
    let predicted = Mutex::new(None);
    let dry_run = async {
        let checking = Context { check_mode: true, keeps_simulated_changes: false, ..context.clone() };
        let (checked, on_device) = run_in_worker(module, arguments, &checking, None).await?;
        let has_other_changes = on_device.is_none() && !checked.changes.is_empty();
        *predicted.lock() = on_device;
        Ok(has_other_changes)
    };
    let (mut outcome, mut on_device) = (Outcome::default(), None);
    let apply = async {
        let predicted = predicted.lock().take();
        (outcome, on_device) = run_in_worker(module, arguments, context, predicted).await?;
        let shown = outcome.changes.first().filter(|_| !outcome.no_log && on_device.is_none());
        Ok(Applied { effect: shown.map(|change| change.effect.clone()), ..Applied::default() })
    };
    let subject = Subject { target: context.host.to_string(), name: module.into() };
    let write =
        PendingWrite::new(&subject, &Effect::Unknown, apply).with_plan_check(PlanCheck::DryRun(Box::pin(dry_run)));
    let written = context.run.gate.write(context, write).await;
    written.applied?;
    if on_device.is_some() {
        context.run.gate.discard(written.entry);
    } else {
        outcome.command_entries.extend(written.entry);
    }
    Ok(outcome)
}

/// runbook cannot tell what a Python module will do, so one that it does not know counts as a command.
fn can_interrupt_service(module: &str, context: &Context) -> Result<bool> {
    let name = strip_collection(module).trim_start_matches("win_");
    let is_named_as_read = name.ends_with("_info") || name.ends_with("_facts");
    let is_harmless = |entry: &ModuleEntry| {
        let only_edits_files = host::FILE_MODULES.iter().any(|file| file.spec.name() == entry.spec.name());
        only_edits_files || !entry.may_change() || family_of(entry) != Some("Host")
    };
    let is_exempt = context.pace.is_marked_unchanged || is_named_as_read || find(name).is_some_and(is_harmless);
    Ok(!is_exempt && Transport::of(context)? != Transport::NetworkCli)
}

/// A change as the module reported it in check mode. A saved plan compares these before the run starts. During the run
/// it binds the task by its inputs, because a module cannot be stopped between its check and its write.
fn describe(change: &ChangeSummary, context: &Context) -> Result<DescribedWrite> {
    let description = match &change.effect {
        Effect::Known(diff) => ChangeDescription { before: json!(diff.before), write: json!(diff.after) },
        _ => ChangeDescription::default(),
    };
    let identity = context.connection()?.identity(context.controller())?;
    Ok(DescribedWrite { identity, subject: change.subject.name.clone(), action: Action::Run, description })
}

/// Sends the task to the Python worker, and answers the worker's requests until the module has ended.
///
/// Also returns the changes to a network device, if they stand for all that the task changes. `predicted` holds those
/// that a run in check mode has just returned, if a saved plan binds the task to them.
async fn run_in_worker(
    module: &str,
    arguments: &Map,
    context: &Context,
    predicted: Option<net::DeviceChanges>,
) -> Result<(Outcome, Option<net::DeviceChanges>)> {
    let mut relay = WorkerRequestHandler::new(context, predicted)?;
    let is_on_device = Transport::of(context)? == Transport::NetworkCli;
    let request = fallback_request::for_task(module, arguments, context)?;
    let connection = block_in_place(|| context.scope.python().connect());
    let connection = connection.map_err(|error| error.context(format!("`{module}` is not native to runbook")))?;
    if relay.host.is_none() {
        context.run.pool::<PluginPool>().remember(context)?;
    }
    let mut message = exchange_messages(connection.channel(), |channel| channel.send_and_receive(request)).await?;
    let mut command_error = None;
    loop {
        match message {
            WorkerMessage::Question(question, details) => {
                let answer = match relay.answer(&question, &details).await {
                    Err(error) if error.kind == ErrorKind::Unreachable => return Err(error),
                    answer => answer,
                };
                if question == "send" {
                    command_error = answer.as_ref().err().cloned().or(command_error);
                }
                message = exchange_messages(connection.channel(), |channel| channel.answer(answer)).await?;
            }
            WorkerMessage::Finished { result, warnings } => {
                for warning in warnings.into_iter() {
                    context.warn_in_result(warning);
                }
                let has_succeeded = |result: &Value| {
                    result
                        .as_map()
                        .is_some_and(|fields| !module_result::has_failed(fields) && !fields.is_true("unreachable"))
                };
                if let Some(error) = relay.unreachable.take().filter(|_| !result.as_ref().is_ok_and(has_succeeded)) {
                    return Ok((Outcome { access: TargetAccess::Write, ..error.into() }, None));
                }
                let mut outcome = match result {
                    Ok(result) => to_outcome(module, arguments, result.into_map().unwrap_or_default(), context),
                    // The changes that the device has already taken must still be listed.
                    Err(failure) if relay.device.is_some() => failure.into(),
                    Err(failure) => return Err(failure),
                };
                relay.add_discovered_python(&mut outcome.result)?;
                // When the device rejects a command, a network module may crash without reporting the reason.
                if outcome.failure.is_some() && !outcome.result.contains_key("msg") {
                    outcome.failure = command_error.or(outcome.failure);
                }
                // In check mode, a module may list its commands without having asked the device anything.
                if context.check_mode && is_on_device && net::lists_commands(&outcome.result) {
                    relay.device().await?;
                }
                let Some(device) = relay.device else { return Ok((outcome, None)) };
                let on_device = Box::pin(device.finish(module, &mut outcome)).await;
                return Ok((outcome, on_device));
            }
        }
    }
}

/// Sends one message to the worker and returns its reply. The channel blocks, so this runs on a blocking thread.
async fn exchange_messages(
    channel: WorkerChannel,
    send: impl FnOnce(WorkerChannel) -> Result<WorkerMessage> + Send + 'static,
) -> Result<WorkerMessage> {
    spawn_blocking(move || send(channel)).await.map_err(|cause| Error::new(cause.to_string()))?
}

/// Answers the requests that a Python module makes while it runs: for the host, the device or the task's variables.
struct WorkerRequestHandler<'a> {
    context: &'a Context,
    /// `None` if Ansible's own plugins reach the host.
    host: Option<host::AnsibleRelay>,
    /// Why the host could not be reached, if the latest attempt has failed.
    unreachable: Option<Error>,
    /// Opened only when the module first uses the device.
    device: Option<net::DeviceRelay<'a>>,
    predicted: Option<net::DeviceChanges>,
}

impl<'a> WorkerRequestHandler<'a> {
    fn new(context: &'a Context, predicted: Option<net::DeviceChanges>) -> Result<Self> {
        let connection = context.connection()?;
        connection.transport.check_supported()?;
        let host = connection.needed_plugin.is_none().then(|| host::AnsibleRelay::new(context)).transpose()?;
        Ok(Self { context, host, unreachable: None, device: None, predicted })
    }

    /// An action plugin may wait for a host that restarts, so a host that cannot be reached does not end the task.
    async fn answer_on_host(&mut self, question: &str, details: &Value) -> Result<Value> {
        let text = |name| details.get(name).and_then(Value::as_str).unwrap_or_default();
        let host = self.host.as_mut().ok_or_else(|| Error::new("runbook has no connection to the host"))?;
        let answer = match question {
            "execute" => host.execute(text("command"), details.get("input").unwrap_or(&Value::Null)).await,
            "put" => host.put(text("source").as_ref(), text("path")).await.map(|()| Value::Null),
            "fetch" => host.fetch(text("path")).await,
            _ => host.python(self.context).await,
        };
        self.unreachable = answer.as_ref().err().filter(|error| error.kind == ErrorKind::Unreachable).cloned();
        self.unreachable.as_ref().map_or(answer, |error| Ok(map! { "unreachable" => &error.message }.into()))
    }

    /// As in Ansible, the task that finds a host's Python returns it as a fact.
    fn add_discovered_python(&mut self, result: &mut Map) -> Result<()> {
        let context = self.context;
        let Some(python) = self.host.as_mut().and_then(|host| host.discovered_python.take()) else { return Ok(()) };
        let is_known = context.host_scope.variable(host::DISCOVERED_FACT)?.is_some();
        if context.host == context.inventory_hostname && !is_known {
            let facts = result.entry("ansible_facts".into()).or_insert_with(|| Map::new().into());
            facts.as_map_mut().unwrap_or(&mut Map::new()).insert(host::DISCOVERED_FACT, python);
        }
        Ok(())
    }

    async fn answer(&mut self, question: &str, details: &Value) -> Result<Value> {
        match question {
            "execute" | "put" | "fetch" | "python" => self.answer_on_host(question, details).await,
            "reset" => {
                self.context.run.reset(&self.context.host).await;
                Ok(Value::Null)
            }
            "decrypt" => decrypt(details.get("vault"), self.context),
            "prompt" => self.device().await?.prompt().await.map(Value::from),
            "send" => {
                let options = details.get("options").and_then(Value::as_map).cloned().unwrap_or_default();
                Box::pin(self.device().await?.send(options)).await.map(Value::from)
            }
            _ => answer_variable_query(self.context, question, details),
        }
    }

    async fn device(&mut self) -> Result<&mut net::DeviceRelay<'a>> {
        let device = match self.device.take() {
            Some(device) => device,
            None => net::DeviceRelay::open(self.context, self.predicted.clone()).await?,
        };
        Ok(self.device.insert(device))
    }
}

pub(super) fn answer_variable_query(context: &Context, question: &str, details: &Value) -> Result<Value> {
    let scope = if details.get("of_delegate").is_some() { &context.host_scope } else { &context.scope };
    scope.answer_variable_query(question, details)
}

/// The content of a file that is a vault. It is hidden in the task's output.
fn decrypt(vault: Option<&Value>, context: &Context) -> Result<Value> {
    let Some(Value::Bytes(vault)) = vault else { return Err(Error::new("Python sent no vault to decrypt")) };
    let plain = context.controller().keyring.decrypt(vault)?;
    for line in String::from_utf8_lossy(&plain).lines().map(str::trim).filter(|line| line.len() >= MIN_SECRET_LINE) {
        context.secrets().add(line);
    }
    Ok(Value::Bytes(plain.into()))
}

/// Converts the result of a Python module into an [`Outcome`].
fn to_outcome(module: &str, arguments: &Map, mut result: Map, context: &Context) -> Outcome {
    for warning in result.get("warnings").map_or(&[][..], Value::as_items) {
        context.warn_in_result(warning.to_string());
    }
    let subject = |name: &str| Subject { target: context.host.to_string(), name: name.into() };
    let is_removal = arguments.get("state").and_then(Value::as_str) == Some("absent");
    let action = if is_removal { Action::Delete } else { Action::Update };
    let to_change = |diff: &Value| {
        let name = diff.get("after_header").and_then(Value::as_str).unwrap_or(module);
        let after = diff_side_text(diff.get("after").or(diff.get("prepared")));
        let before = diff_side_text(diff.get("before"));
        let action = match (before.is_empty(), after.is_empty()) {
            (true, false) if diff.get("before").is_some() => Action::Create,
            (false, true) => Action::Delete,
            _ => action,
        };
        ChangeSummary::new(subject(name), action, Effect::Known(Diff { before, after, commands: Vec::new() }))
    };
    let mut changes = Vec::new();
    if result.is_true("changed") {
        changes.extend(
            result.get("diff").map_or(&[][..], Value::as_items).iter().filter(|diff| diff.is_truthy()).map(to_change),
        );
        changes.extend(changes.is_empty().then(|| ChangeSummary::new(subject(module), action, Effect::Opaque)));
    } else if context.check_mode && result.is_true("skipped") {
        changes.push(ChangeSummary::new(subject(module), Action::Run, Effect::Unknown));
    }
    let no_log = result.is_true("_ansible_no_log");
    let diff = result.remove("diff").filter(|_| context.returns_diff);
    module_result::remove_internal_fields(&mut result);
    result.extend(diff.map(|diff| ("diff".into(), diff)));
    let message = result.get("msg").map_or_else(|| format!("`{module}` failed"), Value::to_string);
    let failure = if result.is_true("unreachable") {
        Some(Error::of_kind(ErrorKind::Unreachable, message))
    } else {
        module_result::has_failed(&result).then(|| Error::new(message))
    };
    let has_unknown_effects = !changes.is_empty();
    let side_effects = if result.is_true("changed") { SideEffects::Target } else { SideEffects::None };
    let access = TargetAccess::Write;
    Outcome { result, changes, failure, access, side_effects, no_log, has_unknown_effects, ..Outcome::default() }
}

/// The `before` or `after` of a module's diff, as text.
fn diff_side_text(given: Option<&Value>) -> String {
    match given {
        None | Some(Value::Null) => String::new(),
        Some(Value::Text(text)) => text.to_string(),
        Some(data) => yaml::to_block(data),
    }
}
