//! What the configuration modules share: from wanted statements to a change, and reading it back.

use std::sync::Arc;

use itertools::Itertools;

use super::backup::{self, Backup};
use super::target::{Operation, Reader};
use crate::contract::{Args, Change, Context, Diff, Effect, Param, ParamKind, Subject};
use crate::device::ConfigStore;
use crate::device::config::{DeviceConfig, DiffOptions, MatchMode, Statement};
use crate::text::pattern::{RegexFlags, compile_regex};
use crate::value::{Error, Map, Result, Value};

pub const MATCHING: ParamKind = ParamKind::Choice(&["line", "strict", "exact", "none"]);
pub const MATCHING_HELP: &str =
    "`line`: anywhere in its section; `strict`: at the same position; `exact`: the section is equal; `none`: send all.";
pub const REPLACING_HELP: &str = "Send the missing lines, or each whole top-level `block` that lacks one.";
pub const REPLACING_ALL: ParamKind = ParamKind::Choice(&["line", "block", "config"]);
pub const REPLACING_ALL_HELP: &str = "Send the missing lines, each `block` that lacks one, or a whole `config`.";
pub const DELIMITER: Param = Param::new(
    "multiline_delimiter",
    ParamKind::Text,
    "The character around a banner's text, unless the text holds it.",
);
pub const IGNORED: Param = Param::new(
    "diff_ignore_lines",
    ParamKind::List(&ParamKind::Text),
    "Regular expressions for lines that comparisons leave out.",
);

pub struct Push {
    pub subject: Subject,
    pub wanted: Vec<Statement>,
    pub comparison: DiffOptions,
    pub running: Arc<DeviceConfig>,
    /// What `wanted` is compared with.
    pub base: Arc<DeviceConfig>,
    pub backup: Option<Backup>,
}

pub fn comparison(matching: Option<&str>, replacing: Option<&str>) -> DiffOptions {
    let matching = match matching {
        _ if replacing == Some("config") => MatchMode::None,
        Some("strict") => MatchMode::Strict,
        Some("exact") => MatchMode::Exact,
        Some("none") => MatchMode::None,
        _ => MatchMode::Line,
    };
    DiffOptions { matching, whole_blocks: replacing == Some("block"), parents: 0 }
}

impl Push {
    pub async fn observe(
        mut wanted: Vec<Statement>,
        comparison: DiffOptions,
        args: &Args,
        context: &Context,
        device: &Reader,
    ) -> Result<Self> {
        if let Some(delimiter) = args.text(DELIMITER.name) {
            let fault = |_| Error::new("`multiline_delimiter` must be one character").at(args.location(DELIMITER.name));
            let delimiter = delimiter.chars().exactly_one().map_err(fault)?;
            wanted.iter_mut().flat_map(|it| &mut it.banner).for_each(|banner| banner.delimiter = delimiter);
        }
        keep_secret(wanted.iter().map(|it| &it.command.line), context, device);
        let backup = Backup::if_asked(args, context, device).await?;
        let running = device.configuration(ConfigStore::Running).await?;
        let base = match comparison.matching {
            // A prediction knows which lines there will be, but not where the device will put them.
            MatchMode::Strict | MatchMode::Exact => device.shown(backup::store(args)).await?,
            MatchMode::Line | MatchMode::None => device.configuration(backup::store(args)).await?,
        };
        Ok(Self { subject: device.subject("running-config"), wanted, comparison, running, base, backup })
    }

    pub fn missing(&self) -> Vec<Statement> {
        self.base.missing_statements(&self.wanted, self.comparison)
    }

    pub fn change(&self, statements: Vec<Statement>) -> Result<Change<Operation>> {
        change(&self.subject, &self.running, statements)
    }

    /// Warns of lines that the device took and does not show, since each run will send them again.
    pub async fn read_back(&self, args: &Args, context: &Context, device: &Reader) -> Result<()> {
        if context.check_mode || self.comparison.matching == MatchMode::None {
            return Ok(());
        }
        let absent =
            device.configuration(backup::store(args)).await?.missing_statements(&self.wanted, DiffOptions::default());
        warn_of_unconfirmed(&absent, context, device);
        Ok(())
    }
}

/// The change that sends these statements to a device with that configuration.
pub fn change(subject: &Subject, running: &DeviceConfig, statements: Vec<Statement>) -> Result<Change<Operation>> {
    check(running, &statements)?;
    Ok(Change {
        subject: subject.clone(),
        effect: Effect::Known(diff(running, &running.after(&statements), &statements)),
        undo: running.undo_statements(&statements).map(Operation::Configure),
        operation: Operation::Configure(statements),
    })
}

/// Fails unless the device would take each statement as the one command that it is.
pub fn check(running: &DeviceConfig, statements: &[Statement]) -> Result<()> {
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

/// `absent` is what would be sent again, just after a push.
pub fn warn_of_unconfirmed(absent: &[Statement], context: &Context, device: &Reader) {
    for (at, statement) in absent.iter().enumerate() {
        let is_parent = absent.get(at + 1).is_some_and(|next| next.depth > statement.depth);
        if !is_parent && !statement.command.line.starts_with("exit") {
            let line = device.platform.grammar.hide_secrets(&statement.command.line);
            context.warn(format!("the running configuration does not confirm `{line}`, so every run will send it"));
        }
    }
}

/// Has the secrets in these lines hidden wherever they are printed.
pub fn keep_secret<'a>(lines: impl Iterator<Item = &'a String>, context: &Context, device: &Reader) {
    for line in lines {
        device
            .platform
            .grammar
            .secret_in(line)
            .iter()
            .for_each(|it| context.controller().secrets.add_in_context(it, line));
    }
}

pub fn diff(before: &DeviceConfig, after: &DeviceConfig, sent: &[Statement]) -> Diff {
    let grammar = &before.platform().grammar;
    let shown = |it: &Statement| {
        if it.banner.is_some() { it.to_input() } else { grammar.hide_secrets(&it.command.line).into() }
    };
    Diff { before: before.display(), after: after.display(), commands: sent.iter().map(shown).collect() }
}

/// The lines and the banners, as results list them.
pub fn listed(statements: &[Statement]) -> (Value, Map) {
    let lines = statements.iter().filter(|it| it.banner.is_none()).map(|it| &it.command.line);
    let banners = statements.iter().filter_map(|it| Some((&it.command.line, &it.banner.as_ref()?.text)));
    (lines.collect(), banners.collect())
}

/// The configuration without the lines of `diff_ignore_lines`.
pub fn without_ignored(config: &DeviceConfig, args: &Args) -> Result<DeviceConfig> {
    let compile = |pattern: &String| {
        compile_regex(&format!("^(?:{pattern})"), RegexFlags::default()).map_err(|cause| {
            Error::new(format!("`{pattern}` is not a regular expression: {cause}")).at(args.location(IGNORED.name))
        })
    };
    let texts = args.texts(IGNORED.name);
    let patterns = texts.iter().map(compile).collect::<Result<Vec<_>>>()?;
    let matches = |line: &str| patterns.iter().any(|pattern| pattern.is_match(line).unwrap_or(false));
    Ok(config.without(&|line| texts.iter().any(|text| text == line) || matches(line)))
}
