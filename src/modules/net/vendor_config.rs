//! `ios_config`, `eos_config` and `nxos_config`.

use std::marker::PhantomData;
use std::sync::Arc;

use super::Vendor;
use super::backup::{self, Backup};
use super::delivery::ConfigDelivery;
use super::push::{self, PushRequest};
use super::reader::DeviceReader;
use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{
    Args, Change, Context, Effect, FileUse, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec, Subject,
};
use crate::device::config::{DeviceConfig, DiffOptions, Statement, StatementParser};
use crate::device::{ConfigStore, DeviceCommand, Platform, PromptAnswer};
use crate::map;
use crate::template::TemplateFileOptions;
use crate::value::{Error, Map, Result, Value};

const TEXT_LIST: ParamKind = ParamKind::List(&ParamKind::Text);

pub(super) const PARAMS: &[Param] = &[
    Param::new(
        "lines",
        ParamKind::List(&ParamKind::Any),
        "Each is a line, or has `config_line`, `prompt` and `answer`.",
    )
    .aliases(&["commands"]),
    Param::new("parents", TEXT_LIST, "The section that `lines` are in, from the outside in."),
    Param::new("src", ParamKind::Text, "A template of the configuration, in place of `lines`.").file(FileUse::Template),
    Param::new("before", TEXT_LIST, "Lines to send first, if anything is sent."),
    Param::new("after", TEXT_LIST, "Lines to send last, if anything is sent."),
    Param::new("match", push::MATCH_CHOICES, push::MATCH_HELP).default("line"),
    Param::new("running_config", ParamKind::Text, "Compare with this text, not the device.").aliases(&["config"]),
    Param::new(
        "save_when",
        ParamKind::Choice(&["always", "never", "modified", "changed"]),
        "Save: if the startup configuration differs (`modified`), or if this task sent lines (`changed`).",
    )
    .default("never"),
    Param::new("intended_config", ParamKind::Text, "The text for `diff_against: intended`."),
    push::DIFF_IGNORE_LINES,
];

pub(super) const DIFF_AGAINST: Param = Param::new(
    "diff_against",
    ParamKind::Choice(&["running", "startup", "intended"]),
    "What `--diff` compares the running configuration with. A difference counts as changed.",
);

/// The declaration that IOS uses as it is, and that the other vendors override in part.
pub(super) const BASE: Spec = Spec {
    params: &[
        PARAMS,
        backup::PARAMS,
        &[
            Param::new("replace", ParamKind::Choice(&["line", "block"]), push::REPLACE_HELP).default("line"),
            push::MULTILINE_DELIMITER.default("@"),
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

/// The declaration of an item of `lines` that is a mapping.
const LINE_SPEC: &Spec = &Spec {
    names: &["lines"],
    params: &[&[
        Param::new("config_line", ParamKind::Text, "The line.").required(),
        Param::new("prompt", ParamKind::Text, "A regular expression for the question that the device asks about it."),
        Param::new("answer", ParamKind::Text, "The reply."),
    ]],
    rules: &[Rule::Requires("prompt", &["answer"])],
    ..Spec::BASE
};

/// The `*_config` module of the vendor `V`.
pub(super) struct VendorConfig<V>(PhantomData<V>);

/// What a `*_config` module read from the task and the device.
pub(super) struct VendorConfigObservation {
    push: PushRequest,
    delivery: ConfigDelivery,
    /// For `diff_against: validate_config`, the configuration that `intended_config` would produce. The device has
    /// tried those lines in a session that was aborted.
    validated: Option<DeviceConfig>,
    /// The startup configuration, which is read only if the task needs it.
    startup: Option<Arc<DeviceConfig>>,
    diff_mode: bool,
}

impl<V: Vendor> Module for VendorConfig<V> {
    const SPEC: &'static Spec = V::CONFIG;
    type Target = DeviceTarget;
    type Observation = VendorConfigObservation;

    async fn observe(args: &Args, context: &Context, device: &DeviceReader) -> Result<VendorConfigObservation> {
        let source = args.text("src").map(|src| {
            context.scope.render_file(&context.scope.find_file("templates", src)?, &TemplateFileOptions::default())
        });
        let source = source.transpose().map_err(|error| error.at(args.location("src")))?;
        let (wanted, comparison) = wanted_statements(args, device.platform, source.as_deref())?;
        push::register_secrets([args.texts("before"), args.texts("after")].iter().flatten(), context, device);
        let mut push = PushRequest::observe_text(wanted, comparison, args, context, device).await?;
        if let Some(given) = config_option(args, "running_config", &push.running)? {
            push.baseline = given.into();
        }
        let needs_startup = args.text("save_when") == Some("modified")
            || (context.diff_mode && args.text("diff_against") == Some("startup"));
        let startup = if needs_startup { Some(device.configuration(ConfigStore::Startup).await?) } else { None };
        let delivery = choose_delivery(&push, args, device).await;
        let delivery = delivery
            .map_err(|error| error.at(["lines", "src", "replace_src"].iter().find_map(|name| args.location(name))))?;
        let validated = match args.text("diff_against") {
            Some("validate_config") => Some(
                validate_intended_config(&push, args, device)
                    .await
                    .map_err(|error| error.at(args.location("intended_config")))?,
            ),
            _ => None,
        };
        Ok(VendorConfigObservation { push, delivery, validated, startup, diff_mode: context.diff_mode })
    }

    fn plan(args: &Args, observed: &VendorConfigObservation) -> Result<Plan<DeviceOperation>> {
        let push = &observed.push;
        let mut plan = Backup::plan(push.backup.as_ref());
        let sent = observed.delivery.change(push)?;
        let sends = sent.is_some();
        plan.changes.extend(sent);
        plan.result.overlay(&observed.delivery.result(push));
        if let Some(commands) = plan.result.get("commands").cloned() {
            plan.result.insert("updates", commands);
        }
        if let Some(after) = &observed.validated {
            plan.result.insert("diff", diff_field(&push.running, after));
        }
        let compared_part = |config: &DeviceConfig| push::without_ignored(&config.without_vlan_database(), args);
        let running = || compared_part(&observed.delivery.expected_config(push));
        let startup = observed.startup.as_ref().map(|startup| push::without_ignored(startup, args)).transpose()?;
        let change = |name: &str, effect, operation| Change {
            subject: Subject { name: name.into(), ..push.subject.clone() },
            effect,
            operation,
            undo: None,
        };
        let save = match args.required_text("save_when") {
            "always" => Some(DeviceOperation::Save),
            "modified" if startup != Some(compared_part(&push.running)?) => Some(DeviceOperation::Save),
            "modified" | "changed" => sends.then_some(DeviceOperation::SaveIfChanged { or_modified: false }),
            _ => None,
        };
        let saves = save.is_some();
        plan.changes.extend(save.map(|save| change("startup-config", Effect::Opaque, save)));
        let compared = match args.text("diff_against").filter(|_| observed.diff_mode) {
            Some("startup") if !saves => startup.zip(Some(running()?)).map(|pair| ("startup-config", pair)),
            Some("intended") => match config_option(args, "intended_config", &push.running)? {
                Some(intended) => Some(("intended_config", (running()?, push::without_ignored(&intended, args)?))),
                None => None,
            },
            _ => None,
        };
        if let Some((name, (before, after))) = compared.filter(|(_, (before, after))| before != after) {
            let diff = push::diff(&before, &after, &[]);
            plan.result.insert("diff", diff_field(&before, &after));
            plan.changes.push(change(name, Effect::Known(diff), DeviceOperation::Report));
        }
        Ok(plan)
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: device, observed, result, .. } = input;
        // As in Ansible, check mode has no second configuration to compare.
        if observed.diff_mode && !context.check_mode && args.text("diff_against") == Some("running") {
            let now = device.configuration(ConfigStore::Running).await?;
            let (before, after) =
                (push::without_ignored(&observed.push.running, args)?, push::without_ignored(&now, args)?);
            if before != after {
                result.insert("diff", diff_field(&before, &after));
            }
        }
        if observed.delivery.needs_read_back() { observed.push.read_back(args, context, device).await } else { Ok(()) }
    }
}

fn diff_field(before: &DeviceConfig, after: &DeviceConfig) -> Map {
    map! { "before" => before.display_before(after).trim_end(), "after" => after.display().trim_end() }
}

async fn choose_delivery(push: &PushRequest, args: &Args, device: &DeviceReader) -> Result<ConfigDelivery> {
    let statements = with_before_and_after(push.missing_on(device).await?, args, device.platform)?;
    match (args.text("replace") == Some("config"), args.text("replace_src")) {
        (true, Some(_)) if args.flag("before") || args.flag("after") => {
            Err(Error::new("`before` and `after` do not go with `replace_src`"))
        }
        (true, Some(file)) => ConfigDelivery::file(file, device).await,
        (true, None) => ConfigDelivery::replacement(statements, push, device).await,
        (false, Some(_)) => Err(Error::new("`replace_src` needs `replace: config`")),
        (false, None) => ConfigDelivery::lines(statements, push, device).await,
    }
}

async fn validate_intended_config(push: &PushRequest, args: &Args, device: &DeviceReader) -> Result<DeviceConfig> {
    let (intended, _) = wanted_statements(args, device.platform, args.text("intended_config"))?;
    let tried = ConfigDelivery::lines(
        push.running.missing_statements(&intended.statements_for(&push.running), DiffOptions::default()),
        push,
        device,
    )
    .await?;
    Ok(DeviceConfig::clone(&tried.expected_config(push)))
}

/// The statements that the task asks for, and how to compare them. `source` is the rendered `src`.
fn wanted_statements(
    args: &Args,
    platform: &'static Platform,
    source: Option<&str>,
) -> Result<(StatementParser, DiffOptions)> {
    let mut comparison = push::comparison(args.text("match"), args.text("replace"));
    let mut outline = StatementParser::new(platform);
    if let Some(source) = source {
        outline.add_text(source).map_err(|error| error.at(args.location("src")))?;
    } else if args.flag("lines") {
        for parent in args.texts("parents").iter().filter(|parent| !parent.trim().is_empty()) {
            outline.add_parent(parent).map_err(|error| error.at(args.location("parents")))?;
            comparison.parents += 1;
        }
        let commands = args.list("lines").iter().map(line_command).collect::<Result<Vec<_>>>();
        commands
            .and_then(|commands| outline.add_commands(&commands))
            .map_err(|error| error.at(args.location("lines")))?;
    }
    Ok((outline, comparison))
}

fn line_command(entry: &Value) -> Result<DeviceCommand> {
    let Some(options) = entry.as_map() else {
        return Ok(DeviceCommand::new(if entry.is_null() { String::new() } else { entry.to_string() }));
    };
    let entry = Args::new(LINE_SPEC, options).map_err(|error| error.hint("a line that holds `: ` needs quotes"))?;
    let answer =
        |prompt: &str| PromptAnswer { prompt: prompt.into(), reply: entry.required_text("answer").into(), bare: false };
    let answers = entry.text("prompt").map(answer).into_iter().collect();
    Ok(DeviceCommand { answers, ..DeviceCommand::new(entry.required_text("config_line")) })
}

/// Puts the lines of `before` and `after` around the missing statements, if there are any.
fn with_before_and_after(missing: Vec<Statement>, args: &Args, platform: &'static Platform) -> Result<Vec<Statement>> {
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

/// Parses the configuration text in the option `name`. Returns `None` if the option is missing or empty.
fn config_option(args: &Args, name: &str, running: &DeviceConfig) -> Result<Option<DeviceConfig>> {
    let text = args.text(name).filter(|text| !text.is_empty());
    text.map(|text| running.read_written(text)).transpose().map_err(|error| error.at(args.location(name)))
}

#[cfg(test)]
mod tests;
