//! `net_config`: makes a part of a device's configuration equal to an intent. It removes extra lines, and guards
//! against locking the user out.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::push;
use super::target::{DeviceOperation, DeviceReader, DeviceTarget};
use crate::contract::{
    Args, Change, Context, Effect, FileUse, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec, Subject,
};
use crate::device::config::{DeviceConfig, Statement, TextCache};
use crate::device::{ConfigStore, DeviceCommand, OutputCheck, Platform, PushGuard};
use crate::map;
use crate::template::TemplateFileOptions;
use crate::text::pattern::{RegexFlags, compile_regex};
use crate::value::{Error, Result, Value};

const VERIFY_PARAMS: &[Param] = &[
    Param::new("command", ParamKind::Text, "A `show`, `ping` or `traceroute` command.").required(),
    Param::new("contains", ParamKind::Text, "Text that its output must hold.").required(),
];

static OWNS_PATTERN_CACHE: LazyLock<TextCache<Result<Arc<fancy_regex::Regex>, String>>> =
    LazyLock::new(TextCache::default);

pub(super) struct NetConfig;

/// What `net_config` read from the task and the device, and the commands that follow from it.
pub(super) struct NetConfigObservation {
    subject: Subject,
    intent: Intent,
    guard: PushGuard,
    running: Arc<DeviceConfig>,
    commands: Vec<Statement>,
    /// Whether the startup configuration differs from the running one, or will after `commands`. The startup
    /// configuration is read only if the task saves and has no commands to send.
    is_unsaved: bool,
}

impl Module for NetConfig {
    const SPEC: &'static Spec = &Spec {
        names: &["runbook.net.net_config"],
        summary: "Makes a part of a device's configuration equal to an intent, or leaves it as it was.",
        params: &[&[
            Param::new("content", ParamKind::Text, "The intended configuration. Alone, it adds what is missing."),
            Param::new("src", ParamKind::Text, "A template of it, in place of `content`.").file(FileUse::Template),
            // This is not a list option, because a single pattern would be split at its commas and each piece would own
            // lines.
            Param::new(
                "owns",
                ParamKind::Any,
                "Regular expressions for top-level lines. Extra lines there are removed.",
            ),
            Param::new("allow_empty", ParamKind::Bool, "Let an empty intent remove all that is owned.")
                .default("false"),
            Param::new(
                "confirm",
                ParamKind::Int,
                "Minutes for the device's revert timer. A new login confirms the change.",
            ),
            Param::new(
                "verify",
                ParamKind::List(&ParamKind::Options(VERIFY_PARAMS)),
                "Checks that must hold, or the change is rolled back.",
            ),
            Param::new("verify_timeout", ParamKind::Float, "Seconds for which `verify` is tried again.").default("10"),
            Param::new("save", ParamKind::Bool, "Save the configuration once all else has succeeded.").default("false"),
        ]],
        rules: &[Rule::AtMostOne(&["content", "src"]), Rule::AtLeastOne(&["content", "src"])],
        returns: &[("commands", "The lines that were sent."), ("rollback_commands", "The lines that undo them.")],
        groups: super::NETCOMMON_GROUPS,
        ..Spec::BASE
    };
    type Target = DeviceTarget;
    type Observation = NetConfigObservation;

    async fn observe(args: &Args, context: &Context, device: &DeviceReader) -> Result<NetConfigObservation> {
        let intent = Intent::read(args, context, device.platform)?;
        let guard = guard_from_args(args, device.platform)?;
        if guard.minutes.is_some() || args.flag("save") {
            device.ensure_no_pending_confirmation().await?;
        }
        let running = device.configuration(ConfigStore::Running).await?;
        let commands = intent.missing_in(&running);
        push::register_secrets(commands.iter().map(|statement| &statement.command.line), context, device);
        let mut is_unsaved = !commands.is_empty();
        if commands.is_empty() && !context.check_mode {
            device.verify(&guard).await?;
        }
        if commands.is_empty() && args.flag("save") && device.platform.has_startup_config() {
            is_unsaved = *device.configuration(ConfigStore::Startup).await? != running.without_vlan_database();
        }
        Ok(NetConfigObservation {
            subject: device.subject("running-config"),
            intent,
            guard,
            running,
            commands,
            is_unsaved,
        })
    }

    fn plan(args: &Args, observed: &NetConfigObservation) -> Result<Plan<DeviceOperation>> {
        let mut changes = Vec::new();
        let mut rollback = Vec::new();
        if !observed.commands.is_empty() {
            let running = observed.running.with_acl_sections();
            let change = push::change(&observed.subject, &running, observed.commands.clone());
            let change = change.map_err(|error| error.at(args.location("content")).at(args.location("src")))?;
            rollback = running.restore_from(&running.after(&observed.commands));
            let operation = DeviceOperation::ConfigureGuarded(observed.commands.clone(), observed.guard.clone());
            changes.push(Change { operation, undo: Some(DeviceOperation::Configure(rollback.clone())), ..change });
        }
        if args.flag("save") && observed.is_unsaved {
            let subject = Subject { name: "startup-config".into(), ..observed.subject.clone() };
            changes.push(Change { subject, effect: Effect::Opaque, operation: DeviceOperation::Save, undo: None });
        }
        Ok(Plan {
            result: map! { "commands" => command_lines(&observed.commands), "rollback_commands" => command_lines(&rollback) },
            changes,
        })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { context, target: device, observed, result, .. } = input;
        if !observed.commands.is_empty() {
            let now = device.configuration(ConfigStore::Running).await?;
            let rollback = observed.running.restore_from(&now);
            push::register_secrets(rollback.iter().map(|statement| &statement.command.line), context, device);
            result.insert("rollback_commands", command_lines(&rollback));
            if !context.check_mode {
                push::warn_of_unconfirmed(&observed.intent.missing_in(&now), context, device);
            }
        }
        Ok(())
    }
}

/// The intended configuration, and the patterns for the top-level lines under which nothing else may exist.
struct Intent {
    config: DeviceConfig,
    owns: Vec<Arc<fancy_regex::Regex>>,
}

impl Intent {
    fn read(args: &Args, context: &Context, platform: &'static Platform) -> Result<Self> {
        let location = args.location("content").or(args.location("src"));
        let render = |src| {
            context.scope.render_file(&context.scope.find_file("templates", src)?, &TemplateFileOptions::default())
        };
        let text = args.text("src").map_or_else(|| Ok(args.required_text("content").to_owned()), render);
        let config =
            text.and_then(|text| DeviceConfig::from_written(platform, &text)).map_err(|error| error.at(location))?;
        let compile = |pattern: &Value| {
            let invalid =
                |why: String| Error::new(format!("`owns` has {why}")).at(pattern.location()).at(args.location("owns"));
            let text = pattern.as_str().filter(|text| !text.trim().is_empty());
            let text =
                text.ok_or_else(|| invalid("an item that is empty or not text".into()).hint("`^` owns every line"))?;
            OWNS_PATTERN_CACHE
                .get_or_compute(text, || compile_regex(text, RegexFlags::default()).map(Arc::new))
                .map_err(|cause| invalid(format!("`{text}`, which is not a regular expression: {cause}")))
        };
        let owns = args.get("owns").into_iter().flat_map(Value::as_items).map(compile).collect::<Result<Vec<_>>>()?;
        if config.is_empty() && !owns.is_empty() && !args.flag("allow_empty") {
            return Err(Error::new("the intent is empty, so all that the task `owns` would be removed")
                .at(location)
                .hint("if that is meant, set `allow_empty: true`"));
        }
        Ok(Self { config: config.with_acl_sections(), owns })
    }

    /// The statements that make `running` match the intent, including the removal of extra lines that it owns.
    fn missing_in(&self, running: &DeviceConfig) -> Vec<Statement> {
        let owns = |line: &str| self.owns.iter().any(|pattern| pattern.is_match(line).unwrap_or(false));
        running.with_acl_sections().converge_written(&self.config, &owns)
    }
}

/// Builds the guard from the options `confirm`, `verify` and `verify_timeout`.
fn guard_from_args(args: &Args, platform: &Platform) -> Result<PushGuard> {
    let minutes = |given: i64| {
        let invalid = || Error::new("`confirm` is a number of minutes, from 1 to 120").at(args.location("confirm"));
        u32::try_from(given).ok().filter(|minutes| (1..=120).contains(minutes)).ok_or_else(invalid)
    };
    let check = |given: &Value| {
        let text = |name| given.get(name).map(Value::to_string).unwrap_or_default();
        let command = DeviceCommand::new(text("command").trim());
        let location = given.get("command").and_then(Value::location);
        command.validate().map_err(|error| error.at(location))?;
        let is_probe = ["ping ", "traceroute "].iter().any(|prefix| command.line.starts_with(prefix));
        if !(is_probe || platform.is_read_only(&command.line)) {
            return Err(Error::new("`verify` runs only `show`, `ping` and `traceroute` commands").at(location));
        }
        if text("contains").is_empty() {
            return Err(Error::new("`contains` is empty, so the check cannot fail").at(location));
        }
        Ok(OutputCheck { command, contains: text("contains") })
    };
    let timeout = Duration::try_from_secs_f64(args.float("verify_timeout").unwrap_or_default());
    Ok(PushGuard {
        minutes: args.int("confirm").map(minutes).transpose()?,
        checks: args.list("verify").iter().map(check).collect::<Result<_>>()?,
        retry_timeout: timeout
            .map_err(|_| Error::new("`verify_timeout` is negative").at(args.location("verify_timeout")))?,
    })
}

fn command_lines(statements: &[Statement]) -> Value {
    statements.iter().map(Statement::to_input).collect()
}
