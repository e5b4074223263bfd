//! The `pam_limits` module.

use super::lines::{append_lines, edit_lines};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::map;
use crate::modules::host::files::system_file::{SystemFiles, backup_file, file_text, single_line};
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::files::StatRequest;
use crate::value::{Error, Result};

const ITEMS: &[&str] = &[
    "core",
    "data",
    "fsize",
    "memlock",
    "nofile",
    "rss",
    "stack",
    "cpu",
    "nproc",
    "as",
    "maxlogins",
    "maxsyslogins",
    "priority",
    "locks",
    "sigpending",
    "msgqueue",
    "nice",
    "rtprio",
    "chroot",
];

pub(in crate::modules::host::system) struct PamLimits;

impl Module for PamLimits {
    const SPEC: &'static Spec = &Spec {
        names: &["community.general.pam_limits"],
        summary: "Keeps a limit in limits.conf.",
        params: &[&[
            Param::new("domain", ParamKind::Text, "A user, `@group`, `*` or a range of ids.").required(),
            Param::new("limit_type", ParamKind::Choice(&["hard", "soft", "-"]), "`-` sets both.").required(),
            Param::new("limit_item", ParamKind::Choice(ITEMS), "What is limited.").required(),
            Param::new("value", ParamKind::Text, "A number, or `unlimited`, `infinity` or -1 for no limit.").required(),
            Param::new("use_min", ParamKind::Bool, "Keeps a lower value that is there.").default("false"),
            Param::new("use_max", ParamKind::Bool, "Keeps a higher value that is there.").default("false"),
            Param::new("comment", ParamKind::Text, "A comment for the line, when it is written."),
            Param::new("dest", ParamKind::Text, "The file.").default("/etc/security/limits.conf"),
            Param::new("backup", ParamKind::Bool, "Keeps a copy of the file before a change.").default("false"),
        ]],
        returns: &[("msg", "The limit's line."), ("backup_file", "The copy, if one was made.")],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = SystemFiles;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<SystemFiles> {
        SystemFiles::read(args, context, host, [StatRequest::new(args.required_text("dest"))]).await
    }

    fn plan(args: &Args, files: &SystemFiles) -> Result<Plan<HostOperation>> {
        let [domain, kind, item, value] =
            ["domain", "limit_type", "limit_item", "value"].map(|option| args.required_text(option));
        validate(args)?;
        let comment = single_line(args, "comment", args.required_text("comment"))?;
        let line_with = |old_comment: &str| match if comment.is_empty() { old_comment } else { comment } {
            "" => format!("{domain}\t{kind}\t{item}\t{value}\n"),
            comment => format!("{domain}\t{kind}\t{item}\t{value}\t#{comment}\n"),
        };
        let is_kept = |old: &str| match rank(item, old).zip(rank(item, value)) {
            Some((old, new)) if args.flag("use_min") => old <= new,
            Some((old, new)) if args.flag("use_max") => old >= new,
            _ => old == value,
        };
        let file = files.file(0);
        let before = file_text(file)?.unwrap_or_default();
        let mut found = None;
        let mut after = edit_lines(&before, |line| {
            let (limit, old_comment) = line.split_once('#').unwrap_or((line, ""));
            let fields: Vec<_> = limit.split_whitespace().collect();
            let [old] = fields.strip_prefix(&[domain, kind, item])? else { return None };
            let replacement = (!is_kept(old)).then(|| line_with(old_comment));
            found = Some(replacement.clone().unwrap_or_else(|| format!("{line}\n")));
            replacement
        });
        if found.is_none() {
            append_lines(&mut after, found.insert(line_with("")));
        }
        let mut planner = files.planner(args);
        planner.write(file, &after)?;
        let mut result = map! { "msg" => found };
        result.extend(args.flag("backup").then(|| ("backup_file".into(), "".into())));
        Ok(planner.finish(result))
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        input.result.extend(backup_file(input.applied).map(|path| ("backup_file".into(), path.clone())));
        Ok(())
    }
}

fn validate(args: &Args) -> Result<()> {
    let invalid = |option, message: String| Err(Error::new(message).at(args.location(option)));
    if args.flag("use_min") && args.flag("use_max") {
        return invalid("use_max", "Cannot use use_min and use_max at the same time.".into());
    }
    for option in ["domain", "value"] {
        let word = args.required_text(option);
        if word.is_empty() || word.contains(|letter: char| letter.is_whitespace() || matches!(letter, '#' | '\0')) {
            return invalid(option, format!("`{option}` must be one word without a `#`: {word:?}"));
        }
    }
    let [item, value] = ["limit_item", "value"].map(|option| args.required_text(option));
    let expected = match item {
        _ if rank(item, value).is_some() => return Ok(()),
        "chroot" => return Ok(()),
        "nice" | "priority" => "a number from -20 to 19",
        _ => "a number from 0, or `unlimited`, `infinity` or -1",
    };
    invalid("value", format!("Value of '{value}' for item '{item}' is invalid: it must be {expected}"))
}

/// The value as a number by which it can be compared, or `None` if the item cannot have it.
fn rank(item: &str, value: &str) -> Option<i128> {
    match (item, value) {
        ("nice" | "priority", _) => value.parse().ok().filter(|number| (-20..=19).contains(number)),
        (_, "unlimited" | "infinity" | "-1") => Some(i128::MAX),
        _ => value.parse().ok().filter(|number| *number >= 0),
    }
}
