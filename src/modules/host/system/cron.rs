//! The `cron` module.

use std::path::Path;

use itertools::Itertools;
use sha1::{Digest, Sha1};

use super::crontab::Crontab;
use super::operation::{Prediction, SystemChange, safe_argument, shell_program};
use super::snapshot::{SystemSnapshot, warn_of_missing};
use crate::contract::{Action, Args, Change, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::map;
use crate::modules::host::files::system_file::{SystemFiles, file_text};
use crate::modules::host::program::HostProgram;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::value::{Error, ErrorKind, Result};

const TIME_OPTIONS: [&str; 5] = ["minute", "hour", "day", "month", "weekday"];
const SPECIAL_TIMES: &[&str] = &["annually", "daily", "hourly", "monthly", "reboot", "weekly", "yearly"];

/// Defines the shell functions `table`, which runs `crontab`, and `show`, which prints the crontab. The arguments are a
/// file and a user, and the file wins. The current user is not passed to `crontab`, because only root may use `-u`.
const PRELUDE: &str = r#"file=$1 user=$2
[ "$user" != "$(id -un)" ] || user=
table() { crontab ${user:+-u "$user"} "$@"; }
show() { if [ "$file" ]; then [ ! -e "$file" ] || cat -- "$file"; else table -l 2>/dev/null || [ $? = 1 ]; fi; }"#;

/// Replaces the crontab with standard input. A task uses it only for a user's crontab, but saved plans hold its text.
const WRITE_SCRIPT: &str = r#"[ "$file" ] || { table -; exit; }
[ ! -L "$file" ] || file=$(readlink -f -- "$file")
new=$(mktemp "${file%/*}/.cron.XXXXXX") || exit
trap 'rm -f "$new"' EXIT
if [ -e "$file" ]; then cp -p "$file" "$new"; else chmod 644 "$new"; fi && cat >"$new" && mv -f "$new" "$file""#;

const REMOVE_SCRIPT: &str = r#"if [ "$file" ]; then rm -f -- "$file"; else table -r; fi"#;
const BACKUP_SCRIPT: &str = r#"copy=$(mktemp /tmp/crontabXXXXXX) && show >"$copy" && echo "$copy""#;

const READ_SCRIPT: &str = r#"has crontab
[ -z "$user" ] || id -u -- "$user" >/dev/null 2>&1 || part no_user
part "$3"
if command -v crontab >/dev/null; then show || exit; fi"#;

pub(super) struct Cron;

pub(super) struct Observed {
    snapshot: SystemSnapshot,
    /// The path of `cron_file`. It is empty for a user's crontab.
    file: String,
    /// That file.
    files: Option<SystemFiles>,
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
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let file = match args.non_empty_text("cron_file") {
            Some(name) => Path::new("/etc/cron.d").join(host.expand(name).await?).display().to_string(),
            None => String::new(),
        };
        if file == "/etc/crontab" {
            return Err(
                Error::new("`cron_file` cannot be the system's own /etc/crontab").at(args.location("cron_file"))
            );
        }
        let user =
            args.non_empty_text("user").map(|user| safe_argument(args, "user", user)).transpose()?.unwrap_or_default();
        if !file.is_empty() {
            let files = SystemFiles::read(args, context, host, [StatRequest::literal(Path::new(&file))]).await?;
            return Ok(Observed { snapshot: SystemSnapshot::empty(context), file, files: Some(files) });
        }
        let probe = Script::new(PRELUDE).args([&file, user, &subject_name(args, &file)]).then(Script::new(READ_SCRIPT));
        let snapshot = SystemSnapshot::take(host, context, probe).await?;
        let missing = match () {
            () if !snapshot.has("has/crontab") => "the program `crontab`".into(),
            () if snapshot.has("no_user") && snapshot.entry("passwd", user).is_none() => format!("the user `{user}`"),
            () => return Ok(Observed { snapshot, file, files: None }),
        };
        if snapshot.has_simulated_changes {
            warn_of_missing(context, &missing);
        } else if args.text("state") == Some("present") || !snapshot.has("has/crontab") {
            return Err(Error::new(format!("the host lacks {missing}")));
        }
        Ok(Observed { snapshot, file, files: None })
    }

    fn plan(args: &Args, Observed { snapshot, file, files }: &Observed) -> Result<Plan<HostOperation>> {
        let name = subject_name(args, file);
        let text_of_file = files.as_ref().map(|files| file_text(files.file(0))).transpose()?.flatten();
        let before = text_of_file.as_deref().unwrap_or_else(|| snapshot.raw_text(&name));
        let mut table = Crontab::new(before);
        let original = table.text();
        let had_entry = has_entry(args, &table);
        edit_crontab(args, &mut table)?;
        let action = match (had_entry, has_entry(args, &table)) {
            (false, true) => Action::Create,
            (true, false) => Action::Delete,
            _ => Action::Update,
        };
        let after = table.text();
        let mut result = map! { "jobs" => table.job_names(), "envs" => table.variable_names() };
        result.extend(args.non_empty_text("cron_file").map(|name| ("cron_file".into(), name.into())));
        if after == original && (before.is_empty() || before.ends_with('\n')) {
            return Ok(Plan { result, changes: Vec::new() });
        }
        let run = |code| shell_program(&[PRELUDE, code], [file, args.required_text("user")]);
        let write = |text: &str| HostProgram { input: text.into(), ..run(WRITE_SCRIPT) };
        let backup = args.flag("backup").then(|| run(BACKUP_SCRIPT));
        if let Some(files) = files {
            // As in Ansible, the backup goes to /tmp, and not beside the file as the file modules put theirs.
            let without_backup = args.clone().with("backup", false.into());
            let mut planner = files.planner(&without_backup);
            if let Some(backup) = backup {
                let step = SystemChange { commands: vec![backup], ..SystemChange::default() };
                planner.run(snapshot.resource(format!("a backup of {name}"), run("show")).plan_change(step));
            }
            if after.is_empty() {
                result = map! { "cron_file" => args.text("cron_file"), "state" => "absent" };
                planner.remove(files.link(0))?;
            } else {
                planner.write_with_mode(files.file(0), &after, text_of_file.is_none().then_some(0o644))?;
            }
            return Ok(planner.finish(result));
        }
        if before.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Error::of_kind(
                ErrorKind::Unsupported,
                format!("runbook cannot edit the {name}: it is not UTF-8"),
            ));
        }
        let step = SystemChange {
            commands: backup.into_iter().chain([write(&after)]).collect(),
            undo: vec![if before.is_empty() { run(REMOVE_SCRIPT) } else { write(before) }],
            diff: Some((before.into(), after.clone())),
            simulated: vec![(name.clone(), after)],
            prediction: Prediction::new(action, before),
            ..SystemChange::default()
        };
        let mut change = snapshot.resource(name, run("show")).plan_change(step);
        if let Change { subject, operation: HostOperation::System(operation), .. } = &mut change {
            operation.observed = Some((subject.name.clone(), hex::encode(Sha1::digest(before))));
        }
        Ok(Plan { result, changes: vec![change] })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, applied, result, .. } = input;
        let backup_path = applied.first().and_then(|change| change.stored.get("stdout_lines")?.as_items().first());
        result.extend(backup_path.filter(|_| args.flag("backup")).map(|path| ("backup_file".into(), path.clone())));
        Ok(())
    }
}

/// The name of the change's subject, which is also the name of the section that holds the crontab.
fn subject_name(args: &Args, file: &str) -> String {
    match args.non_empty_text("user") {
        _ if !file.is_empty() => file.into(),
        Some(user) => format!("crontab of {user}"),
        None => "crontab".into(),
    }
}

/// Whether the crontab has the job or the variable that the task names.
fn has_entry(args: &Args, table: &Crontab) -> bool {
    let names = if args.flag("env") { table.variable_names() } else { table.job_names() };
    names.contains(&args.required_text("name").trim_matches(['\r', '\n']))
}

fn edit_crontab(args: &Args, table: &mut Crontab) -> Result<()> {
    let option_error =
        |option: &str, problem: &str| Error::new(format!("`{option}` {problem}")).at(args.location(option));
    let text = |option: &str| args.required_text(option).trim_matches(['\r', '\n']);
    if let Some(option) = TIME_OPTIONS.iter().chain(&["name", "job"]).find(|option| text(option).contains(['\r', '\n']))
    {
        return Err(option_error(option, "cannot hold a line break"));
    }
    let name = text("name");
    let is_variable = args.flag("env");
    let neighbour = ["insertbefore", "insertafter"].into_iter().find(|option| args.non_empty_text(option).is_some());
    match (args.text("state") == Some("present"), is_variable, neighbour) {
        (_, true, _) if name.is_empty() || name.contains([' ', '\t', '=', '#']) => {
            return Err(option_error("name", "is not the name of a variable"));
        }
        (false, true, _) => table.remove_variable(name),
        (false, false, _) => table.remove_job(name),
        (true, true, Some(option)) if table.variable_index(name).is_none() => {
            let index = table
                .variable_index(text(option))
                .ok_or_else(|| option_error(option, "names no variable of the crontab"))?;
            table.set_variable(name, text("job"), index + usize::from(option == "insertafter"));
        }
        (true, true, _) => table.set_variable(name, text("job"), 0),
        (true, false, Some(option)) => return Err(option_error(option, "needs `env: true`")),
        (true, false, None) => {
            let schedule = match args.text("special_time") {
                Some(_) if TIME_OPTIONS.iter().any(|option| text(option) != "*") => {
                    return Err(option_error("special_time", "cannot be given together with a time or a date"));
                }
                Some(word) => format!("@{word}"),
                None => TIME_OPTIONS.map(text).join(" "),
            };
            let user = args.non_empty_text("cron_file").map(|_| args.non_empty_text("user").ok_or(()));
            let user = user.transpose().map_err(|()| option_error("cron_file", "needs `user`"))?;
            let job = [Some(schedule.as_str()), user, Some(text("job"))].into_iter().flatten().join(" ");
            table.set_job(name, &format!("{}{job}", if args.flag("disabled") { "#" } else { "" }));
        }
    }
    Ok(())
}
