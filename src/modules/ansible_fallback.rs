//! Tasks that Ansible's own Python runs, over runbook's connections.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use regex::Regex;
use sha2::{Digest, Sha256};
use tokio::task::{block_in_place, spawn_blocking};

use super::{host, net};
use crate::contract::{
    Applied, Context, Diff, Effect, FreeForm, ModuleEntry, Outcome, PendingWrite, PlanCheck, Spec, Subject,
    TargetAccess, Transport,
};
use crate::map;
use crate::python::{INSTALL_ANSIBLE_HINT, WorkerChannel, WorkerMessage};
use crate::value::{Error, ErrorKind, Map, Result, Value, yaml};

/// Fields of a result that are for Ansible itself.
const INTERNAL: &[&str] = &["invocation", "deprecations", "exception", "diff", "warnings"];

/// The module of that name, in those groups of `module_defaults`. Its declaration lasts as the native ones do.
pub fn entry(name: &str, groups: Vec<String>) -> &'static ModuleEntry {
    static DECLARED: LazyLock<Mutex<HashMap<String, &ModuleEntry>>> = LazyLock::new(Mutex::default);
    let lasting = |names: Vec<String>| &*Vec::from_iter(names.into_iter().map(|name| &*name.leak())).leak();
    DECLARED.lock().entry(name.into()).or_insert_with(|| {
        let spec = Spec {
            names: lasting(vec![name.into()]),
            groups: lasting(groups),
            free_form: FreeForm::AnyOption,
            ..Spec::BASE
        };
        let spec = Box::leak(Box::new(spec));
        Box::leak(Box::new(ModuleEntry::composite(spec, |args, context| {
            Box::pin(run(args.module(), args.undeclared(), context))
        })))
    })
}

/// Hands a task that a native module refused to Ansible's module of that name.
pub(super) async fn run_instead(spec: &Spec, given: &Map, refusal: Error, context: &Context) -> Result<Outcome> {
    let python = context.scope.python();
    let is_known = refusal.kind == ErrorKind::Unsupported;
    if !python.is_installed() && is_known {
        return Err(refusal.hint(format!("for Ansible's module to take the task, {INSTALL_ANSIBLE_HINT}")));
    }
    let exists = map! { "request" => "exists", "kind" => "module", "name" => spec.name() };
    if !python.is_installed() || !block_in_place(|| python.call(exists, &|_, _| Ok(Value::Null)))?.is_truthy() {
        return Err(refusal);
    }
    let outcome = run(spec.name(), given, context).await?;
    let is_unknown_too = outcome.failure.as_ref().is_some_and(|it| it.message.starts_with("Unsupported parameters"));
    if is_unknown_too && !is_known { Err(refusal) } else { Ok(outcome) }
}

/// Only the module knows what it will change, so the whole run of it is one write, which has no undo.
async fn run(module: &str, arguments: &Map, context: &Context) -> Result<Outcome> {
    if context.check_mode {
        return converse(module, arguments, context).await;
    }
    let dry_run = async {
        let checked = converse(module, arguments, &Context { check_mode: true, ..context.clone() }).await?;
        Ok(checked.changes.into_iter().map(|(subject, _)| subject).collect())
    };
    let mut outcome = Outcome::default();
    let apply = async {
        outcome = converse(module, arguments, context).await?;
        Ok(Applied { effect: outcome.changes.first().map(|(_, effect)| effect.clone()), ..Applied::default() })
    };
    let subject = Subject { target: context.host.to_string(), name: module.into() };
    let write =
        PendingWrite::new(&subject, &Effect::Unknown, apply).with_plan_check(PlanCheck::DryRun(Box::pin(dry_run)));
    let written = context.run.gate.write(context, write).await;
    written.applied?;
    outcome.command_entries.extend(written.entry);
    Ok(outcome)
}

async fn converse(module: &str, arguments: &Map, context: &Context) -> Result<Outcome> {
    let python = context.scope.python();
    let dialogue = block_in_place(|| python.connect());
    let dialogue = dialogue.map_err(|error| error.context(format!("`{module}` is not native to runbook")))?;
    let mut relay = Relay { context, host: host::AnsibleRelay::new(context)?, device: None };
    let mut request = map! {
        "request" => "task",
        "module" => module,
        "arguments" => arguments.clone(),
        "search_path" => context.scope.absolute_search_path(),
        "keywords" => map! { "check_mode" => context.check_mode, "diff" => context.diff_mode, "no_log" => context.no_log },
        "variables" => relay.host.variables(context).await?,
    };
    request.overlay(&match Transport::of(context)? {
        Transport::NetworkCli => {
            map! { "transport" => "network_cli", "network_os" => context.connection()?.network_os }
        }
        Transport::Local => map! { "transport" => "local" },
        _ => map! { "transport" => "runbook" },
    });
    let mut turn = take_turn(dialogue.channel(), |voice| voice.send_and_receive(request)).await?;
    let mut refusal = None;
    loop {
        match turn {
            WorkerMessage::Question(question, details) => {
                let answer = match relay.answer(&question, &details).await {
                    Err(error) if error.kind == ErrorKind::Unreachable => return Err(error),
                    answer => answer,
                };
                if question == "send" {
                    refusal = answer.as_ref().err().cloned().or(refusal);
                }
                turn = take_turn(dialogue.channel(), |voice| voice.answer(answer)).await?;
            }
            WorkerMessage::Finished { result, warnings } => {
                warnings.into_iter().for_each(|warning| context.warn(warning));
                let mut outcome = outcome(module, result?.into_map().unwrap_or_default(), context);
                // A network module may die of a refused command without passing the reason on.
                if outcome.failure.is_some() && !outcome.result.contains_key("msg") {
                    outcome.failure = refusal.or(outcome.failure);
                }
                if outcome.has_unknown_effects && context.run.mode.is_plan() {
                    outcome.fingerprints.push(Sha256::digest(Value::from(arguments.clone()).to_string()).into());
                }
                return Ok(outcome);
            }
        }
    }
}

async fn take_turn(
    voice: WorkerChannel,
    speak: impl FnOnce(WorkerChannel) -> Result<WorkerMessage> + Send + 'static,
) -> Result<WorkerMessage> {
    spawn_blocking(move || speak(voice)).await.map_err(|cause| Error::new(cause.to_string()))?
}

struct Relay<'a> {
    context: &'a Context,
    host: host::AnsibleRelay,
    /// Logged in to only if the module turns to it.
    device: Option<net::DeviceRelay>,
}

impl Relay<'_> {
    async fn answer(&mut self, question: &str, details: &Value) -> Result<Value> {
        let text = |name| details.get(name).and_then(Value::as_str).unwrap_or_default();
        match question {
            "execute" => self.host.execute(text("command"), details.get("input").unwrap_or(&Value::Null)).await,
            "put" => self.host.put(text("source").as_ref(), text("path")).await.map(|()| Value::Null),
            "fetch" => self.host.fetch(text("path")).await,
            "prompt" => self.device().await?.prompt().await.map(Value::from),
            "send" => {
                self.device().await?.send(details.get("options").and_then(Value::as_map).unwrap_or(&Map::new())).await
            }
            _ => self.context.scope.answer_variable_query(question, details),
        }
    }

    async fn device(&mut self) -> Result<&net::DeviceRelay> {
        let device = match self.device.take() {
            Some(device) => device,
            None => net::DeviceRelay::open(self.context).await?,
        };
        Ok(self.device.insert(device))
    }
}

fn outcome(module: &str, mut result: Map, context: &Context) -> Outcome {
    result.get("warnings").map_or(&[][..], Value::as_items).iter().for_each(|it| context.warn(it.to_string()));
    let subject = |name: &str| Subject { target: context.host.to_string(), name: name.into() };
    let shown = |diff: &Value| {
        let name = diff.get("after_header").and_then(Value::as_str).unwrap_or(module);
        let after = side(diff.get("after").or(diff.get("prepared")));
        (subject(name), Effect::Known(Diff { before: side(diff.get("before")), after, commands: Vec::new() }))
    };
    let mut changes = Vec::new();
    if result.is_true("changed") {
        changes
            .extend(result.get("diff").map_or(&[][..], Value::as_items).iter().filter(|it| it.is_truthy()).map(shown));
        changes.extend(changes.is_empty().then(|| (subject(module), Effect::Opaque)));
    } else if context.check_mode && result.is_true("skipped") {
        changes.push((subject(module), Effect::Unknown));
    }
    result
        .retain(|name, _| !name.as_str().is_some_and(|name| name.starts_with("_ansible_") || INTERNAL.contains(&name)));
    if let Some(facts) = result.get_mut("ansible_facts").and_then(Value::as_map_mut) {
        facts.retain(|name, _| !steers_connection(&name.to_string()));
    }
    let has_failed =
        result.get("failed").map_or_else(|| result.get("rc").is_some_and(Value::is_truthy), Value::is_truthy);
    let message = result.get("msg").map_or_else(|| format!("`{module}` failed"), Value::to_string);
    let (failure, has_unknown_effects) = (has_failed.then(|| Error::new(message)), !changes.is_empty());
    Outcome { result, changes, failure, access: TargetAccess::Write, has_unknown_effects, ..Outcome::default() }
}

/// A host must not decide where, or as whom, later tasks run.
fn steers_connection(fact: &str) -> bool {
    static STEERING: LazyLock<Regex> = LazyLock::new(|| {
        let names =
            "connection|host|host_key_checking|port|user|password|private_key.*|network_os|remote_tmp|.*_interpreter";
        Regex::new(&format!("^ansible_({names}|(become|sudo|su|ssh|paramiko|libssh|shell)(_.*)?)$")).expect("valid")
    });
    STEERING.is_match(fact) && !fact.starts_with("ansible_ssh_host_key_") || fact == "ansible_ssh_host_key_checking"
}

fn side(given: Option<&Value>) -> String {
    match given {
        None | Some(Value::Null) => String::new(),
        Some(Value::Text(text)) => text.to_string(),
        Some(data) => yaml::to_block(data),
    }
}
