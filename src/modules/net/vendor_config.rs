//! `ios_config` and its twins.

use std::marker::PhantomData;
use std::sync::Arc;

use super::Vendor;
use super::backup::{self, Backup};
use super::delivery::Delivery;
use super::push::{self, Push};
use super::target::{Network, Operation, Reader};
use crate::contract::{
    Args, Change, Context, Effect, FileUse, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec, Subject,
};
use crate::device::config::{DeviceConfig, DiffOptions, Statement, StatementParser};
use crate::device::{ConfigStore, DeviceCommand, Platform, PromptAnswer};
use crate::map;
use crate::template::TemplateFileOptions;
use crate::value::{Error, Result, Value};

const LINES: ParamKind = ParamKind::List(&ParamKind::Text);

pub const PARAMS: &[Param] = &[
    Param::new(
        "lines",
        ParamKind::List(&ParamKind::Any),
        "Each is a line, or has `config_line`, `prompt` and `answer`.",
    )
    .aliases(&["commands"]),
    Param::new("parents", LINES, "The section that `lines` are in, from the outside in."),
    Param::new("src", ParamKind::Text, "A template of the configuration, in place of `lines`.").file(FileUse::Template),
    Param::new("before", LINES, "Lines to send first, if anything is sent."),
    Param::new("after", LINES, "Lines to send last, if anything is sent."),
    Param::new("match", push::MATCHING, push::MATCHING_HELP).default("line"),
    Param::new("running_config", ParamKind::Text, "Compare with this text, not the device.").aliases(&["config"]),
    Param::new(
        "save_when",
        ParamKind::Choice(&["always", "never", "modified", "changed"]),
        "Save: if the startup configuration differs (`modified`), or if this task sent lines (`changed`).",
    )
    .default("never"),
    Param::new("intended_config", ParamKind::Text, "The text for `diff_against: intended`."),
    push::IGNORED,
];

pub const DIFF_AGAINST: Param = Param::new(
    "diff_against",
    ParamKind::Choice(&["running", "startup", "intended"]),
    "What `--diff` compares the running configuration with. A difference counts as changed.",
);

pub const BASE: Spec = Spec {
    params: &[
        PARAMS,
        backup::PARAMS,
        &[
            Param::new("replace", ParamKind::Choice(&["line", "block"]), push::REPLACING_HELP).default("line"),
            push::DELIMITER.default("@"),
            DIFF_AGAINST,
        ],
    ],
    rules: &[
        Rule::AtMostOne(&["lines", "src"]),
        Rule::AtMostOne(&["parents", "src"]),
        Rule::RequiredIf("match", "strict", &["lines", "src"]),
        Rule::RequiredIf("match", "exact", &["lines", "src"]),
        Rule::RequiredIf("replace", "block", &["lines", "src"]),
        Rule::RequiredIf("diff_against", "intended", &["intended_config"]),
    ],
    returns: &[
        ("commands", "The lines that were sent."),
        ("updates", "The same as `commands`."),
        ("banners", "The banners that were sent, by name."),
        ("diff", "`before` and `after`, for `diff_against`."),
        backup::RETURNS,
    ],
    ..Spec::BASE
};

const ENTRY: &Spec = &Spec {
    names: &["lines"],
    params: &[&[
        Param::new("config_line", ParamKind::Text, "The line.").required(),
        Param::new("prompt", ParamKind::Text, "A regular expression for the question that the device asks about it."),
        Param::new("answer", ParamKind::Text, "The reply."),
    ]],
    rules: &[Rule::Requires("prompt", &["answer"])],
    ..Spec::BASE
};

pub struct VendorConfig<V>(PhantomData<V>);

pub struct Seen {
    push: Push,
    delivery: Delivery,
    /// The configuration after `intended_config`, which the device has taken in a session that was dropped.
    validated: Option<DeviceConfig>,
    /// Read only if the task needs it.
    startup: Option<Arc<DeviceConfig>>,
    diff_mode: bool,
}

impl<V: Vendor> Module for VendorConfig<V> {
    const SPEC: &'static Spec = V::CONFIG;
    type Target = Network;
    type Observation = Seen;

    async fn observe(args: &Args, context: &Context, device: &Reader) -> Result<Seen> {
        let source = args.text("src").map(|src| {
            context.scope.render_file(&context.scope.find_file("templates", src)?, &TemplateFileOptions::default())
        });
        let source = source.transpose().map_err(|error| error.at(args.location("src")))?;
        let (wanted, comparison) = wanted(args, device.platform, source.as_deref())?;
        push::keep_secret([args.texts("before"), args.texts("after")].iter().flatten(), context, device);
        let mut push = Push::observe(wanted, comparison, args, context, device).await?;
        if let Some(given) = written(args, "running_config", device.platform)? {
            push.base = given.into();
        }
        let needs_startup = args.text("save_when") == Some("modified")
            || (context.diff_mode && args.text("diff_against") == Some("startup"));
        let startup = if needs_startup { Some(device.configuration(ConfigStore::Startup).await?) } else { None };
        let delivery = delivery(&push, args, device).await;
        let delivery = delivery
            .map_err(|error| error.at(["lines", "src", "replace_src"].iter().find_map(|it| args.location(it))))?;
        let validated = match args.text("diff_against") {
            Some("validate_config") => {
                Some(validate(&push, args, device).await.map_err(|error| error.at(args.location("intended_config")))?)
            }
            _ => None,
        };
        Ok(Seen { push, delivery, validated, startup, diff_mode: context.diff_mode })
    }

    fn plan(args: &Args, seen: &Seen) -> Result<Plan<Operation>> {
        let push = &seen.push;
        let mut plan = Backup::plan(push.backup.as_ref());
        let sent = seen.delivery.change(push)?;
        let sends = sent.is_some();
        plan.changes.extend(sent);
        plan.result.overlay(&seen.delivery.result(push));
        if let Some(commands) = plan.result.get("commands").cloned() {
            plan.result.insert("updates", commands);
        }
        if let Some(after) = &seen.validated {
            plan.result.insert("diff", map! { "before" => push.running.display(), "after" => after.display() });
        }
        let running = || push::without_ignored(&seen.delivery.after(push), args);
        let startup = seen.startup.as_ref().map(|startup| push::without_ignored(startup, args)).transpose()?;
        let change = |name: &str, effect, operation| Change {
            subject: Subject { name: name.into(), ..push.subject.clone() },
            effect,
            operation,
            undo: None,
        };
        let saves = match args.required_text("save_when") {
            "modified" => sends || startup != Some(running()?),
            "changed" => sends,
            other => other == "always",
        };
        if saves {
            plan.changes.push(change("startup-config", Effect::Opaque, Operation::Save));
        }
        let compared = match args.text("diff_against").filter(|_| seen.diff_mode) {
            Some("startup") if !saves => startup.zip(Some(running()?)).map(|pair| ("startup-config", pair)),
            Some("intended") => match written(args, "intended_config", push.running.platform())? {
                Some(intended) => Some(("intended_config", (running()?, push::without_ignored(&intended, args)?))),
                None => None,
            },
            _ => None,
        };
        if let Some((name, (before, after))) = compared.filter(|(_, (before, after))| before != after) {
            let diff = push::diff(&before, &after, &[]);
            plan.result.insert("diff", map! { "before" => &diff.before, "after" => &diff.after });
            plan.changes.push(change(name, Effect::Known(diff), Operation::Report));
        }
        Ok(plan)
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: device, observed: seen, .. } = input;
        if seen.delivery.needs_reading_back() { seen.push.read_back(args, context, device).await } else { Ok(()) }
    }
}

async fn delivery(push: &Push, args: &Args, device: &Reader) -> Result<Delivery> {
    let statements = framed(push.missing(), args, device.platform)?;
    match (args.text("replace") == Some("config"), args.text("replace_src")) {
        (true, Some(_)) if args.flag("before") || args.flag("after") => {
            Err(Error::new("`before` and `after` do not go with `replace_src`"))
        }
        (true, Some(file)) => Delivery::file(file, device).await,
        (true, None) => Delivery::replacement(statements, push, device).await,
        (false, Some(_)) => Err(Error::new("`replace_src` needs `replace: config`")),
        (false, None) => Delivery::lines(statements, push, device).await,
    }
}

async fn validate(push: &Push, args: &Args, device: &Reader) -> Result<DeviceConfig> {
    let (intended, _) = wanted(args, device.platform, args.text("intended_config"))?;
    let tried =
        Delivery::lines(push.running.missing_statements(&intended, DiffOptions::default()), push, device).await?;
    Ok(DeviceConfig::clone(&tried.after(push)))
}

/// `source` is the rendered `src`.
fn wanted(args: &Args, platform: &'static Platform, source: Option<&str>) -> Result<(Vec<Statement>, DiffOptions)> {
    let mut comparison = push::comparison(args.text("match"), args.text("replace"));
    let mut outline = StatementParser::new(platform);
    if let Some(source) = source {
        outline.add_text(source).map_err(|error| error.at(args.location("src")))?;
    } else if args.flag("lines") {
        for parent in args.texts("parents").iter().filter(|parent| !parent.trim().is_empty()) {
            outline.add_parent(parent).map_err(|error| error.at(args.location("parents")))?;
            comparison.parents += 1;
        }
        let commands = args.list("lines").iter().map(command).collect::<Result<Vec<_>>>();
        commands
            .and_then(|commands| outline.add_commands(&commands))
            .map_err(|error| error.at(args.location("lines")))?;
    }
    Ok((outline.finish(), comparison))
}

fn command(entry: &Value) -> Result<DeviceCommand> {
    let Some(options) = entry.as_map() else {
        return Ok(DeviceCommand::new(if entry.is_null() { String::new() } else { entry.to_string() }));
    };
    let entry = Args::new(ENTRY, options).map_err(|error| error.hint("a line that holds `: ` needs quotes"))?;
    let answer =
        |prompt: &str| PromptAnswer { prompt: prompt.into(), reply: entry.required_text("answer").into(), bare: false };
    let answers = entry.text("prompt").map(answer).into_iter().collect();
    Ok(DeviceCommand { answers, ..DeviceCommand::new(entry.required_text("config_line")) })
}

/// The missing statements, if there are any, between the lines of `before` and `after`.
fn framed(missing: Vec<Statement>, args: &Args, platform: &'static Platform) -> Result<Vec<Statement>> {
    if missing.is_empty() || !(args.flag("before") || args.flag("after")) {
        return Ok(missing);
    }
    let add = |outline: &mut StatementParser, name| {
        let commands: Vec<_> = args.texts(name).into_iter().map(DeviceCommand::new).collect();
        outline.add_commands(&commands).map_err(|error| error.at(args.location(name)))
    };
    let mut outline = StatementParser::new(platform);
    add(&mut outline, "before")?;
    outline.add_statements(missing);
    add(&mut outline, "after")?;
    Ok(outline.finish())
}

/// The configuration that an option holds, unless it is empty.
fn written(args: &Args, name: &str, platform: &'static Platform) -> Result<Option<DeviceConfig>> {
    let text = args.text(name).filter(|text| !text.is_empty());
    text.map(|text| DeviceConfig::from_written(platform, text))
        .transpose()
        .map_err(|error| error.at(args.location(name)))
}

#[cfg(test)]
mod tests;
