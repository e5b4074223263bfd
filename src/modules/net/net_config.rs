//! `net_config`: makes a part of a device's configuration equal to an intent. It removes extra lines, and guards
//! against locking the user out.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::optional_device::{MayWorkOffline, OptionalDevice, OptionalDeviceReader};
use super::push;
use super::target::{self, DeviceOperation};
use crate::contract::{
    Args, Change, Context, Effect, FileUse, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec, Subject,
};
use crate::device::config::{DeviceConfig, Goal, LinePattern, Statement, StatementParser};
use crate::device::{ConfigStore, DeviceCommand, OutputCheck, Platform, PushGuard};
use crate::map;
use crate::template::TemplateFileOptions;
use crate::value::{Error, Result, Value};

const VERIFY_PARAMS: &[Param] = &[
    Param::new("command", ParamKind::Text, "A `show`, `ping` or `traceroute` command.").required(),
    Param::new("contains", ParamKind::Text, "Text that its output must hold.").required(),
];

pub(super) struct NetConfig;

/// What `net_config` read from the task and the device, and the commands that follow from it.
pub(super) struct NetConfigObservation {
    subject: Subject,
    goal: Goal,
    /// There is none if the task only compares two texts.
    guard: Option<PushGuard>,
    running: Arc<DeviceConfig>,
    commands: Vec<Statement>,
    /// Whether the task has nothing to send, but is to save a running configuration that is not saved yet.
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
            Param::new("ignores", ParamKind::Any, "Regular expressions for lines that are neither sent nor removed."),
            Param::new("running_config", ParamKind::Text, "Only compare with this text, and connect to no device."),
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
    type Target = OptionalDevice<Self>;
    type Observation = NetConfigObservation;

    async fn observe(args: &Args, context: &Context, reader: &OptionalDeviceReader) -> Result<NetConfigObservation> {
        let platform = target::platform_of(&context.connection()?, context)?;
        let intent = Intent::read(args, context, platform)?;
        let guard = guard_from_args(args, platform)?;
        let device = reader.device();
        if let Some(device) = device.filter(|_| guard.minutes.is_some() || args.flag("save")) {
            device.ensure_no_pending_confirmation().await?;
        }
        let running = match device {
            Some(device) => device.configuration(ConfigStore::Running).await?,
            None => Arc::new(DeviceConfig::from_printed(platform, args.required_text("running_config").into())),
        };
        let goal = Goal::written(&intent.text, &running, &intent.owns, &intent.ignores);
        let mut commands = goal.statements(&running);
        for statement in &commands {
            platform.grammar.register_secrets(&statement.command.line, &context.controller().secrets);
        }
        let mut is_unsaved = false;
        if let Some(device) = device {
            if device.has_as_defaults(&running, &commands).await? {
                commands.clear();
            }
            if commands.is_empty() && !context.check_mode {
                device.verify(&guard).await?;
            }
            is_unsaved = commands.is_empty() && args.flag("save") && device.is_unsaved().await?;
        }
        let subject = Subject { target: context.host.to_string(), name: "running-config".into() };
        Ok(NetConfigObservation { subject, goal, guard: device.and(Some(guard)), running, commands, is_unsaved })
    }

    fn plan(args: &Args, observed: &NetConfigObservation) -> Result<Plan<DeviceOperation>> {
        let NetConfigObservation { subject, goal, commands, .. } = observed;
        let mut changes = Vec::new();
        let mut rollback = Vec::new();
        if !commands.is_empty() {
            let running = observed.running.with_acl_sections();
            let change = goal.require_no_predicted_loss(&running, commands);
            let change = change.and_then(|()| push::change(subject, &running, commands.clone()));
            let change = change.map_err(|error| error.at(args.location("content")).at(args.location("src")))?;
            rollback = running.restore_from(&running.after(commands));
            let converge =
                |guard| DeviceOperation::Converge { goal: goal.clone(), statements: commands.clone(), guard };
            changes
                .push(Change { operation: observed.guard.clone().map_or(DeviceOperation::Report, converge), ..change });
        }
        if observed.is_unsaved || (args.flag("save") && !commands.is_empty()) {
            let subject = Subject { name: "startup-config".into(), ..subject.clone() };
            let operation = if observed.is_unsaved {
                DeviceOperation::Save
            } else {
                DeviceOperation::SaveIfChanged { or_modified: true }
            };
            changes.push(Change { subject, effect: Effect::Opaque, operation, undo: None });
        }
        let result = map! { "commands" => command_lines(commands), "rollback_commands" => command_lines(&rollback) };
        Ok(Plan { result, changes })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { context, target, observed, applied, result, .. } = input;
        let Some(device) = target.device().filter(|_| !observed.commands.is_empty()) else { return Ok(()) };
        let now = device.configuration(ConfigStore::Running).await?;
        let rollback = observed.running.restore_from(&now);
        push::register_secrets(rollback.iter().map(|statement| &statement.command.line), context, device);
        result.insert("rollback_commands", command_lines(&rollback));
        if let Some(push) = applied.first().filter(|_| !context.check_mode) {
            push::register_secrets(
                push.stored.as_items().iter().map(Value::to_string).collect_vec().iter(),
                context,
                device,
            );
            result.insert("commands", push.stored.clone());
            let left = observed.goal.statements(&now);
            if !now.may_hide(&left) {
                push::warn_of_unconfirmed(&left, context, device);
            }
        }
        Ok(())
    }
}

impl MayWorkOffline for NetConfig {
    fn needs_device(args: &Args) -> Result<bool> {
        if args.get("running_config").is_none() {
            return Ok(true);
        }
        match ["confirm", "verify", "save"].into_iter().find(|name| args.flag(name)) {
            Some(name) => Err(Error::new(format!("`{name}` needs a device, and `running_config` only compares texts"))
                .at(args.location(name))),
            None => Ok(false),
        }
    }
}

/// The intended configuration, and the patterns for the lines that it owns and ignores.
struct Intent {
    text: StatementParser,
    owns: Vec<LinePattern>,
    ignores: Vec<LinePattern>,
}

impl Intent {
    fn read(args: &Args, context: &Context, platform: &'static Platform) -> Result<Self> {
        let location = args.location("content").or(args.location("src"));
        let render = |src| {
            context.scope.render_file(&context.scope.find_file("templates", src)?, &TemplateFileOptions::default())
        };
        let content = args.text("src").map_or_else(|| Ok(args.required_text("content").to_owned()), render);
        let mut text = StatementParser::new(platform);
        content.and_then(|content| text.add_text(&content)).map_err(|error| error.at(location))?;
        let owns = patterns(args, "owns")?;
        if text.commands().next().is_none() && !owns.is_empty() && !args.flag("allow_empty") {
            return Err(Error::new("the intent is empty, so all that the task `owns` would be removed")
                .at(location)
                .hint("if that is meant, set `allow_empty: true`"));
        }
        Ok(Self { text, owns, ignores: patterns(args, "ignores")? })
    }
}

fn patterns(args: &Args, option: &str) -> Result<Vec<LinePattern>> {
    let compile = |pattern: &Value| {
        let invalid =
            |why: String| Error::new(format!("`{option}` has {why}")).at(pattern.location()).at(args.location(option));
        let text = pattern.as_str().filter(|text| !text.trim().is_empty());
        let text =
            text.ok_or_else(|| invalid("an item that is empty or not text".into()).hint("`^` matches every line"))?;
        LinePattern::try_from(text.to_owned())
            .map_err(|cause| invalid(format!("`{text}`, which is not a regular expression: {cause}")))
    };
    args.get(option).into_iter().flat_map(Value::as_items).map(compile).collect()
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
