//! `net_config`: an intended configuration, with what is extra removed and a guard against lock-out.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::push;
use super::target::{Network, Operation, Reader};
use crate::contract::{
    Args, Change, Context, Effect, FileUse, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec, Subject,
};
use crate::device::config::{DeviceConfig, Statement, TextCache};
use crate::device::{ConfigStore, DeviceCommand, OutputCheck, Platform, PushGuard};
use crate::map;
use crate::template::TemplateFileOptions;
use crate::text::pattern::{RegexFlags, compile_regex};
use crate::value::{Error, Result, Value};

const CHECK: &[Param] = &[
    Param::new("command", ParamKind::Text, "A `show`, `ping` or `traceroute` command.").required(),
    Param::new("contains", ParamKind::Text, "Text that its output must hold.").required(),
];

static PATTERNS: LazyLock<TextCache<Result<Arc<fancy_regex::Regex>, String>>> = LazyLock::new(TextCache::default);

pub struct NetConfig;

pub struct Seen {
    subject: Subject,
    intent: Intent,
    guard: PushGuard,
    running: Arc<DeviceConfig>,
    commands: Vec<Statement>,
    /// Whether the startup configuration is behind. Read only if that matters.
    is_unsaved: bool,
}

impl Module for NetConfig {
    const SPEC: &'static Spec = &Spec {
        names: &["runbook.net.net_config"],
        summary: "Makes a part of a device's configuration equal to an intent, or leaves it as it was.",
        params: &[&[
            Param::new("content", ParamKind::Text, "The intended configuration. Alone, it adds what is missing."),
            Param::new("src", ParamKind::Text, "A template of it, in place of `content`.").file(FileUse::Template),
            // As a list, a single pattern would be cut at its commas, and each piece would own lines.
            Param::new("owns", ParamKind::Any, "Regular expressions for top-level lines. What is extra there goes."),
            Param::new("allow_empty", ParamKind::Bool, "Let an empty intent remove all that is owned.")
                .default("false"),
            Param::new(
                "confirm",
                ParamKind::Int,
                "Minutes for the device's revert timer. A new login confirms the change.",
            ),
            Param::new(
                "verify",
                ParamKind::List(&ParamKind::Options(CHECK)),
                "Checks that must hold, or the change is taken back.",
            ),
            Param::new("verify_timeout", ParamKind::Float, "Seconds for which `verify` is tried again.").default("10"),
            Param::new("save", ParamKind::Bool, "Write the startup configuration, after all else held.")
                .default("false"),
        ]],
        rules: &[Rule::AtMostOne(&["content", "src"]), Rule::AtLeastOne(&["content", "src"])],
        returns: &[("commands", "The lines that were sent."), ("rollback_commands", "The lines that take them back.")],
        groups: super::NETCOMMON,
        ..Spec::BASE
    };
    type Target = Network;
    type Observation = Seen;

    async fn observe(args: &Args, context: &Context, device: &Reader) -> Result<Seen> {
        let intent = Intent::read(args, context, device.platform)?;
        let guard = guard(args, device.platform)?;
        if guard.minutes.is_some() || args.flag("save") {
            device.require_settled().await?;
        }
        let running = device.configuration(ConfigStore::Running).await?;
        let commands = intent.missing_in(&running);
        push::keep_secret(commands.iter().map(|it| &it.command.line), context, device);
        let mut is_unsaved = !commands.is_empty();
        if commands.is_empty() && !context.check_mode {
            device.verify(&guard).await?;
        }
        if commands.is_empty() && args.flag("save") && device.platform.has_startup_config() {
            is_unsaved = device.configuration(ConfigStore::Startup).await? != running;
        }
        Ok(Seen { subject: device.subject("running-config"), intent, guard, running, commands, is_unsaved })
    }

    fn plan(args: &Args, seen: &Seen) -> Result<Plan<Operation>> {
        let mut changes = Vec::new();
        let mut rollback = Vec::new();
        if !seen.commands.is_empty() {
            let running = seen.running.with_acl_sections();
            let change = push::change(&seen.subject, &running, seen.commands.clone());
            let change = change.map_err(|error| error.at(args.location("content")).at(args.location("src")))?;
            rollback = running.restore_from(&running.after(&seen.commands));
            let operation = Operation::ConfigureGuarded(seen.commands.clone(), seen.guard.clone());
            changes.push(Change { operation, undo: Some(Operation::Configure(rollback.clone())), ..change });
        }
        if args.flag("save") && seen.is_unsaved {
            let subject = Subject { name: "startup-config".into(), ..seen.subject.clone() };
            changes.push(Change { subject, effect: Effect::Opaque, operation: Operation::Save, undo: None });
        }
        Ok(Plan {
            result: map! { "commands" => typed(&seen.commands), "rollback_commands" => typed(&rollback) },
            changes,
        })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { context, target: device, observed: seen, result, .. } = input;
        if !seen.commands.is_empty() {
            let now = device.configuration(ConfigStore::Running).await?;
            let rollback = seen.running.restore_from(&now);
            push::keep_secret(rollback.iter().map(|it| &it.command.line), context, device);
            result.insert("rollback_commands", typed(&rollback));
            if !context.check_mode {
                push::warn_of_unconfirmed(&seen.intent.missing_in(&now), context, device);
            }
        }
        Ok(())
    }
}

struct Intent {
    config: DeviceConfig,
    owns: Vec<Arc<fancy_regex::Regex>>,
}

impl Intent {
    fn read(args: &Args, context: &Context, platform: &'static Platform) -> Result<Self> {
        let place = args.location("content").or(args.location("src"));
        let render = |src| {
            context.scope.render_file(&context.scope.find_file("templates", src)?, &TemplateFileOptions::default())
        };
        let text = args.text("src").map_or_else(|| Ok(args.required_text("content").to_owned()), render);
        let config =
            text.and_then(|text| DeviceConfig::from_written(platform, &text)).map_err(|error| error.at(place))?;
        let compile = |pattern: &Value| {
            let fault =
                |why: String| Error::new(format!("`owns` has {why}")).at(pattern.location()).at(args.location("owns"));
            let text = pattern.as_str().filter(|text| !text.trim().is_empty());
            let text =
                text.ok_or_else(|| fault("an item that is empty or not text".into()).hint("`^` owns every line"))?;
            PATTERNS
                .get_or_compute(text, || compile_regex(text, RegexFlags::default()).map(Arc::new))
                .map_err(|cause| fault(format!("`{text}`, which is no regular expression: {cause}")))
        };
        let owns = args.get("owns").into_iter().flat_map(Value::as_items).map(compile).collect::<Result<Vec<_>>>()?;
        if config.is_empty() && !owns.is_empty() && !args.flag("allow_empty") {
            return Err(Error::new("the intent is empty, so all that the task `owns` would be removed")
                .at(place)
                .hint("if that is meant, set `allow_empty: true`"));
        }
        Ok(Self { config: config.with_acl_sections(), owns })
    }

    fn missing_in(&self, running: &DeviceConfig) -> Vec<Statement> {
        let owns = |line: &str| self.owns.iter().any(|pattern| pattern.is_match(line).unwrap_or(false));
        running.with_acl_sections().converge_written(&self.config, &owns)
    }
}

fn guard(args: &Args, platform: &Platform) -> Result<PushGuard> {
    let minutes = |given: i64| {
        let fault = || Error::new("`confirm` is a number of minutes, from 1 to 120").at(args.location("confirm"));
        u32::try_from(given).ok().filter(|it| (1..=120).contains(it)).ok_or_else(fault)
    };
    let check = |given: &Value| {
        let text = |name| given.get(name).map(Value::to_string).unwrap_or_default();
        let (command, place) =
            (DeviceCommand::new(text("command").trim()), given.get("command").and_then(Value::location));
        command.validate().map_err(|error| error.at(place))?;
        let probes = ["ping ", "traceroute "].iter().any(|it| command.line.starts_with(it));
        if !(probes || platform.is_read_only(&command.line)) {
            return Err(Error::new("`verify` runs only `show`, `ping` and `traceroute` commands").at(place));
        }
        if text("contains").is_empty() {
            return Err(Error::new("`contains` is empty, so the check cannot fail").at(place));
        }
        Ok(OutputCheck { command, contains: text("contains") })
    };
    let patience = Duration::try_from_secs_f64(args.float("verify_timeout").unwrap_or_default());
    Ok(PushGuard {
        minutes: args.int("confirm").map(minutes).transpose()?,
        checks: args.list("verify").iter().map(check).collect::<Result<_>>()?,
        retry_timeout: patience
            .map_err(|_| Error::new("`verify_timeout` is negative").at(args.location("verify_timeout")))?,
    })
}

fn typed(statements: &[Statement]) -> Value {
    statements.iter().map(Statement::to_input).collect()
}
