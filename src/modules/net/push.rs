//! What the configuration modules share: turning the wanted statements into a change, and reading the result back.

use std::sync::Arc;

use itertools::Itertools;

use super::backup::{self, Backup};
use super::reader::DeviceReader;
use super::target::DeviceOperation;
use crate::contract::{Args, Change, Context, Diff, Effect, Param, ParamKind, Subject};
use crate::device::ConfigStore;
use crate::device::config::{DeviceConfig, DiffOptions, MatchMode, Statement, StatementParser};
use crate::text::pattern::{RegexFlags, compile_regex};
use crate::value::{Error, Map, Result, Value};

pub(super) const MATCH_CHOICES: ParamKind = ParamKind::Choice(&["line", "strict", "exact", "none"]);
pub(super) const MATCH_HELP: &str =
    "`line`: anywhere in its section; `strict`: at the same position; `exact`: the section is equal; `none`: send all.";
pub(super) const REPLACE_HELP: &str = "Send the missing lines, or each whole top-level `block` that lacks one.";
pub(super) const REPLACE_CONFIG_CHOICES: ParamKind = ParamKind::Choice(&["line", "block", "config"]);
pub(super) const REPLACE_CONFIG_HELP: &str =
    "Send the missing lines, each `block` that lacks one, or a whole `config`.";
pub(super) const MULTILINE_DELIMITER: Param = Param::new(
    "multiline_delimiter",
    ParamKind::Text,
    "The character around a banner's text, unless the text holds it.",
);
pub(super) const DIFF_IGNORE_LINES: Param = Param::new(
    "diff_ignore_lines",
    ParamKind::List(&ParamKind::Text),
    "Regular expressions for lines that comparisons leave out.",
);

/// The statements that a task wants on a device, and the configurations that they are compared with and applied to.
pub(super) struct PushRequest {
    pub subject: Subject,
    /// The task's lines. Where a flat one belongs depends on the configuration that it is compared with.
    pub text: StatementParser,
    /// The character around a banner's text, if the task chooses it.
    pub delimiter: Option<char>,
    pub comparison: DiffOptions,
    pub running: Arc<DeviceConfig>,
    /// The configuration that `wanted` is compared with. Task options can make it differ from `running`.
    pub baseline: Arc<DeviceConfig>,
    pub backup: Option<Backup>,
}

/// The comparison that the `match` and `replace` options ask for.
pub(super) fn comparison(matching: Option<&str>, replacing: Option<&str>) -> DiffOptions {
    let matching = match matching {
        _ if replacing == Some("config") => MatchMode::None,
        Some("strict") => MatchMode::Strict,
        Some("exact") => MatchMode::Exact,
        Some("none") => MatchMode::None,
        _ => MatchMode::Line,
    };
    DiffOptions { matching, whole_blocks: replacing == Some("block"), parents: 0 }
}

impl PushRequest {
    pub(super) async fn observe(
        wanted: Vec<Statement>,
        comparison: DiffOptions,
        args: &Args,
        context: &Context,
        device: &DeviceReader,
    ) -> Result<Self> {
        let mut text = StatementParser::new(device.platform);
        text.add_statements(wanted);
        Self::observe_text(text, comparison, args, context, device).await
    }

    pub(super) async fn observe_text(
        text: StatementParser,
        comparison: DiffOptions,
        args: &Args,
        context: &Context,
        device: &DeviceReader,
    ) -> Result<Self> {
        let invalid =
            |_| Error::new("`multiline_delimiter` must be one character").at(args.location(MULTILINE_DELIMITER.name));
        let delimiter = args.text(MULTILINE_DELIMITER.name).map(|text| text.chars().exactly_one().map_err(invalid));
        let delimiter = delimiter.transpose()?;
        register_secrets(text.commands(), context, device);
        let backup = Backup::if_requested(args, context, device).await?;
        let running = device.configuration(ConfigStore::Running).await?;
        let baseline = match comparison.matching {
            // These modes compare positions. The configuration that check mode predicts has the right lines, but not
            // the order in which the device will put them.
            MatchMode::Strict | MatchMode::Exact => {
                device.actual_configuration(backup::running_config_kind(args)).await?
            }
            MatchMode::Line | MatchMode::None => device.configuration(backup::running_config_kind(args)).await?,
        };
        Ok(Self { subject: device.subject("running-config"), text, delimiter, comparison, running, baseline, backup })
    }

    /// The wanted statements that must be sent.
    pub(super) fn missing(&self) -> Vec<Statement> {
        let mut missing = self.baseline.missing_statements(&self.text.statements_for(&self.baseline), self.comparison);
        for banner in missing.iter_mut().filter_map(|statement| statement.banner.as_mut()) {
            banner.delimiter = self.delimiter.unwrap_or(banner.delimiter);
        }
        missing
    }

    /// Like [`Self::missing`], but asks the device whether lines that may be hidden defaults are in effect.
    pub(super) async fn missing_on(&self, device: &DeviceReader) -> Result<Vec<Statement>> {
        let missing = self.missing();
        let is_worth_asking = self.comparison.matching == MatchMode::Line
            && Arc::ptr_eq(&self.baseline, &self.running)
            && !device.platform.has_session_diff();
        Ok(if is_worth_asking && device.has_as_defaults(&self.running, &missing).await? { Vec::new() } else { missing })
    }

    pub(super) fn change(&self, statements: Vec<Statement>) -> Result<Change<DeviceOperation>> {
        change(&self.subject, &self.running, statements)
    }

    /// Warns about lines that the device accepted but does not show, because every run will send them again.
    pub(super) async fn read_back(&self, args: &Args, context: &Context, device: &DeviceReader) -> Result<()> {
        if context.check_mode || self.comparison.matching == MatchMode::None {
            return Ok(());
        }
        let now = device.configuration(backup::running_config_kind(args)).await?;
        let absent = now.missing_statements(&self.text.statements_for(&now), DiffOptions::default());
        // A default or a removal is not expected to show, and the next read-back will find that it changes nothing.
        if !now.may_hide(&absent) {
            warn_of_unconfirmed(&absent, context, device);
        }
        Ok(())
    }
}

/// The change that sends `statements` to a device whose configuration is `running`.
pub(super) fn change(
    subject: &Subject,
    running: &DeviceConfig,
    statements: Vec<Statement>,
) -> Result<Change<DeviceOperation>> {
    check_statements(running, &statements)?;
    Ok(Change {
        subject: subject.clone(),
        effect: Effect::Known(diff(running, &running.after(&statements), &statements)),
        undo: None,
        operation: DeviceOperation::Configure(statements),
    })
}

/// Fails unless the device would read each statement as exactly one command.
pub(super) fn check_statements(running: &DeviceConfig, statements: &[Statement]) -> Result<()> {
    let grammar = &running.platform().grammar;
    for statement in statements {
        let line = grammar.hide_secrets(&statement.command.line);
        statement
            .validate()
            .and_then(|()| grammar.check_free_text(&statement.command.line))
            .map_err(|error| error.context(format!("cannot send `{}`", line.escape_debug())))?;
    }
    Ok(())
}

/// Warns about each statement in `absent`, which holds what is still missing right after a push. Section headers and
/// `exit` are left out.
pub(super) fn warn_of_unconfirmed(absent: &[Statement], context: &Context, device: &DeviceReader) {
    for (index, statement) in absent.iter().enumerate() {
        let is_parent = absent.get(index + 1).is_some_and(|next| next.depth > statement.depth);
        if !is_parent && !statement.command.line.starts_with("exit") {
            let line = device.platform.grammar.hide_secrets(&statement.command.line);
            context.warn(format!("the running configuration does not confirm `{line}`, so every run will send it"));
        }
    }
}

/// Registers the secrets in these lines, so that they are hidden in all output.
pub(super) fn register_secrets<'a>(lines: impl Iterator<Item = &'a String>, context: &Context, device: &DeviceReader) {
    for line in lines {
        device.platform.grammar.register_secrets(line, &context.controller().secrets);
    }
}

/// The diff between two configurations, with the commands that were sent and with secrets hidden.
pub(super) fn diff(before: &DeviceConfig, after: &DeviceConfig, sent: &[Statement]) -> Diff {
    let grammar = &before.platform().grammar;
    let display = |statement: &Statement| {
        if statement.banner.is_some() {
            statement.to_input()
        } else {
            grammar.hide_secrets(&statement.command.line).into()
        }
    };
    Diff { before: before.display_before(after), after: after.display(), commands: sent.iter().map(display).collect() }
}

/// Splits the statements into the result fields `commands` and `banners`.
pub(super) fn commands_and_banners(statements: &[Statement]) -> (Value, Map) {
    let lines =
        statements.iter().filter(|statement| statement.banner.is_none()).map(|statement| &statement.command.line);
    let banners =
        statements.iter().filter_map(|statement| Some((&statement.command.line, &statement.banner.as_ref()?.text)));
    (lines.collect(), banners.collect())
}

/// The configuration without the lines that `diff_ignore_lines` matches.
pub(super) fn without_ignored(config: &DeviceConfig, args: &Args) -> Result<DeviceConfig> {
    let compile = |pattern: &String| {
        compile_regex(&format!("^(?:{pattern})"), RegexFlags::default()).map_err(|cause| {
            Error::new(format!("`{pattern}` is not a regular expression: {cause}"))
                .at(args.location(DIFF_IGNORE_LINES.name))
        })
    };
    let texts = args.texts(DIFF_IGNORE_LINES.name);
    let patterns = texts.iter().map(compile).collect::<Result<Vec<_>>>()?;
    let matches = |line: &str| patterns.iter().any(|pattern| pattern.is_match(line).unwrap_or(false));
    Ok(config.without(&|line| texts.iter().any(|text| text == line) || matches(line)))
}
