//! `cron`.

use std::path::Path;

use itertools::Itertools;

use super::crontab::Crontab;
use super::manage::{Step, given, plain_name, script};
use super::reading::{Reading, warn_of_missing};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::map;
use crate::modules::host::program::Program;
use crate::modules::host::target::{Host, Operation, Reader};
use crate::shell::Script;
use crate::value::{Error, Result};

const TIMES: [&str; 5] = ["minute", "hour", "day", "month", "weekday"];
const SPECIAL_TIMES: &[&str] = &["annually", "daily", "hourly", "monthly", "reboot", "weekly", "yearly"];

/// Takes a file, or else a user. Only root may name a user to `crontab`.
const TABLE: &str = r#"file=$1 user=$2
[ "$user" != "$(id -un)" ] || user=
table() { crontab ${user:+-u "$user"} "$@"; }
show() { if [ "$file" ]; then [ ! -e "$file" ] || cat -- "$file"; else table -l 2>/dev/null || [ $? = 1 ]; fi; }"#;

/// Cron skips a file whose name holds a dot.
const WRITE: &str = r#"[ "$file" ] || { table -; exit; }
[ ! -L "$file" ] || file=$(readlink -f -- "$file")
new=$(mktemp "${file%/*}/.cron.XXXXXX") || exit
trap 'rm -f "$new"' EXIT
if [ -e "$file" ]; then cp -p "$file" "$new"; else chmod 644 "$new"; fi && cat >"$new" && mv -f "$new" "$file""#;

const REMOVE: &str = r#"if [ "$file" ]; then rm -f -- "$file"; else table -r; fi"#;
const BACK_UP: &str = r#"copy=$(mktemp /tmp/crontabXXXXXX) && show >"$copy" && echo "$copy""#;

const READ: &str = r#"has crontab
[ "$file" ] || [ -z "$user" ] || id -u -- "$user" >/dev/null 2>&1 || part no_user
part "$3"
if [ "$file" ] || command -v crontab >/dev/null; then show || exit; fi"#;

pub struct Cron;

pub struct Seen {
    reading: Reading,
    /// Empty for a user's crontab.
    file: String,
}

impl Module for Cron {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.cron"],
        summary: "Keeps a job or a variable in a crontab.",
        params: &[&[
            Param::new("name", ParamKind::Text, "What the job is known by, or the variable's name.").required(),
            Param::new("job", ParamKind::Text, "The command, or the variable's value.").aliases(&["value"]),
            Param::new("state", ParamKind::Choice(&["present", "absent"]), "Whether it is there.").default("present"),
            Param::new("user", ParamKind::Text, "Whose crontab it is, or who runs a job of `cron_file`."),
            Param::new("cron_file", ParamKind::Text, "A file to use instead, relative to /etc/cron.d."),
            Param::new("backup", ParamKind::Bool, "Keeps a copy of the crontab before a change.").default("false"),
            Param::new("minute", ParamKind::Text, "The minutes at which it runs.").default("*"),
            Param::new("hour", ParamKind::Text, "The hours at which it runs.").default("*"),
            Param::new("day", ParamKind::Text, "The days of the month.").aliases(&["dom"]).default("*"),
            Param::new("month", ParamKind::Text, "The months.").default("*"),
            Param::new("weekday", ParamKind::Text, "The days of the week.").aliases(&["dow"]).default("*"),
            Param::new("special_time", ParamKind::Choice(SPECIAL_TIMES), "A word in place of the five times."),
            Param::new("disabled", ParamKind::Bool, "Writes the job as a comment.").default("false"),
            Param::new("env", ParamKind::Bool, "Manages a variable, not a job.").default("false"),
            Param::new("insertafter", ParamKind::Text, "The variable that a new one follows."),
            Param::new("insertbefore", ParamKind::Text, "The variable that a new one precedes."),
        ]],
        rules: &[Rule::AtMostOne(&["insertafter", "insertbefore"]), Rule::RequiredIf("state", "present", &["job"])],
        returns: &[
            ("jobs", "The names of the crontab's jobs."),
            ("envs", "The names of its variables."),
            ("cron_file", "The option of that name."),
            ("backup_file", "The copy, if one was made."),
        ],
        ..Spec::BASE
    };
    type Target = Host;
    type Observation = Seen;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Seen> {
        let file = match given(args, "cron_file") {
            Some(name) => Path::new("/etc/cron.d").join(host.expand(name).await?).display().to_string(),
            None => String::new(),
        };
        if file == "/etc/crontab" {
            return Err(
                Error::new("`cron_file` cannot be the system's own /etc/crontab").at(args.location("cron_file"))
            );
        }
        let user = given(args, "user").map(|user| plain_name(args, "user", user)).transpose()?.unwrap_or_default();
        let probe = Script::new(TABLE).args([&file, user, &title(args, &file)]).then(Script::new(READ));
        let reading = Reading::take(host, context, probe).await?;
        let missing = match () {
            () if file.is_empty() && !reading.has("has/crontab") => "the program `crontab`".into(),
            () if reading.has("no_user") && reading.about("passwd", user).is_none() => format!("the user `{user}`"),
            () => return Ok(Seen { reading, file }),
        };
        if reading.is_behind {
            warn_of_missing(context, &missing);
        } else if args.text("state") == Some("present") || !reading.has("has/crontab") {
            return Err(Error::new(format!("the host lacks {missing}")));
        }
        Ok(Seen { reading, file })
    }

    fn plan(args: &Args, Seen { reading, file }: &Seen) -> Result<Plan<Operation>> {
        let title = title(args, file);
        let before = reading.whole(&title);
        let mut table = Crontab::new(before);
        let untouched = table.text();
        edit(args, &mut table)?;
        let after = table.text();
        let mut result = map! { "jobs" => table.jobs(), "envs" => table.variables() };
        result.extend(given(args, "cron_file").map(|name| ("cron_file".into(), name.into())));
        if after == untouched && (before.is_empty() || before.ends_with('\n')) {
            return Ok(Plan { result, changes: Vec::new() });
        }
        let run = |code| script(&[TABLE, code], [file, args.required_text("user")]);
        let write = |text: &str| Program { input: text.into(), ..run(WRITE) };
        let is_removed = after.is_empty() && !file.is_empty();
        if is_removed {
            result = map! { "cron_file" => args.text("cron_file"), "state" => "absent" };
        }
        let backup = args.flag("backup").then(|| run(BACK_UP));
        let step = Step {
            commands: backup.into_iter().chain([if is_removed { run(REMOVE) } else { write(&after) }]).collect(),
            undo: vec![if before.is_empty() { run(REMOVE) } else { write(before) }],
            diff: Some((before.into(), after.clone())),
            assumed: vec![(title.clone(), after)],
            ..Step::default()
        };
        Ok(Plan { result, changes: vec![reading.managed(title, run("show")).change(step)] })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, applied: done, result, .. } = input;
        let copy = done.first().and_then(|done| done.stored.get("stdout_lines")?.as_items().first());
        result.extend(copy.filter(|_| args.flag("backup")).map(|path| ("backup_file".into(), path.clone())));
        Ok(())
    }
}

fn title(args: &Args, file: &str) -> String {
    match given(args, "user") {
        _ if !file.is_empty() => file.into(),
        Some(user) => format!("crontab of {user}"),
        None => "crontab".into(),
    }
}

fn edit(args: &Args, table: &mut Crontab) -> Result<()> {
    let fault = |option: &str, what: &str| Error::new(format!("`{option}` {what}")).at(args.location(option));
    let text = |option: &str| args.required_text(option).trim_matches(['\r', '\n']);
    if let Some(option) = TIMES.iter().chain(&["name", "job"]).find(|option| text(option).contains(['\r', '\n'])) {
        return Err(fault(option, "cannot hold a line break"));
    }
    let (name, is_variable) = (text("name"), args.flag("env"));
    let neighbour = ["insertbefore", "insertafter"].into_iter().find(|option| given(args, option).is_some());
    match (args.text("state") == Some("present"), is_variable, neighbour) {
        (_, true, _) if name.is_empty() || name.contains([' ', '\t', '=', '#']) => {
            return Err(fault("name", "is not the name of a variable"));
        }
        (false, true, _) => table.remove_variable(name),
        (false, false, _) => table.remove_job(name),
        (true, true, Some(option)) if table.position_of(name).is_none() => {
            let at =
                table.position_of(text(option)).ok_or_else(|| fault(option, "names no variable of the crontab"))?;
            table.set_variable(name, text("job"), at + usize::from(option == "insertafter"));
        }
        (true, true, _) => table.set_variable(name, text("job"), 0),
        (true, false, Some(option)) => return Err(fault(option, "needs `env: true`")),
        (true, false, None) => {
            let when = match args.text("special_time") {
                Some(_) if TIMES.iter().any(|option| text(option) != "*") => {
                    return Err(fault("special_time", "cannot be given together with a time or a date"));
                }
                Some(word) => format!("@{word}"),
                None => TIMES.map(text).join(" "),
            };
            let user = given(args, "cron_file").map(|_| given(args, "user").ok_or(()));
            let user = user.transpose().map_err(|()| fault("cron_file", "needs `user`"))?;
            let job = [Some(when.as_str()), user, Some(text("job"))].into_iter().flatten().join(" ");
            table.set_job(name, &format!("{}{job}", if args.flag("disabled") { "#" } else { "" }));
        }
    }
    Ok(())
}
