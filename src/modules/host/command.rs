//! `command` and `shell`.

use super::guard::Guard;
use super::job::{self, Job};
use super::program::{self, Program};
use super::target::{Host, Operation, Reader};
use crate::contract::{
    Args, Change, Context, Effect, FreeForm, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec, Subject,
};
use crate::map;
use crate::text::words::split_command;
use crate::value::{Error, Map, Result, Value};

const COMMON: &[Param] = &[
    Param::new("cmd", ParamKind::Text, "What to run. It may also be written straight after the module's name."),
    Param::new("chdir", ParamKind::Text, "The folder to run it in."),
    Param::new("creates", ParamKind::Text, "A path or glob. If it exists, nothing is run."),
    Param::new("removes", ParamKind::Text, "A path or glob. Unless it exists, nothing is run."),
    Param::new("stdin", ParamKind::Text, "Its standard input."),
    Param::new("stdin_add_newline", ParamKind::Bool, "Ends `stdin` with a line break.").default("yes"),
    Param::new("strip_empty_ends", ParamKind::Bool, "Drops the line breaks at the end of its output.").default("yes"),
    Param::new("warn", ParamKind::Bool, "Removed from Ansible. It only draws a warning."),
];

const COMMAND: Spec = Spec {
    names: &["ansible.builtin.command"],
    summary: "Runs a program on a host, with no shell to read its arguments.",
    params: &[
        COMMON,
        &[
            Param::new("argv", ParamKind::List(&ParamKind::Text), "The program and its arguments, in place of `cmd`."),
            Param::new("expand_argument_vars", ParamKind::Bool, "Expands `$NAME` and `~` in arguments.").default("yes"),
            Param::new("executable", ParamKind::Text, "Only `shell` uses it. Here it draws a warning."),
        ],
    ],
    rules: &[Rule::AtMostOne(&["cmd", "argv"])],
    returns: &[
        ("cmd", "What was run."),
        ("rc", "Its exit code, or with a minus the signal that ended it."),
        ("stdout", "Its standard output."),
        ("stdout_lines", "The lines of `stdout`."),
        ("stderr", "Its standard error."),
        ("stderr_lines", "The lines of `stderr`."),
        ("start", "When it started."),
        ("end", "When it ended."),
        ("delta", "How long it took."),
    ],
    free_form: FreeForm::Words("cmd"),
    starts_async_job: true,
    ..Spec::BASE
};

const SHELL: Spec = Spec {
    names: &["ansible.builtin.shell"],
    summary: "Runs a shell script on a host.",
    params: &[COMMON, &[Param::new("executable", ParamKind::Text, "The shell to use, in place of `/bin/sh`.")]],
    rules: &[],
    ..COMMAND
};

pub type Command = Run<false>;
pub type Shell = Run<true>;

pub struct Run<const IN_SHELL: bool>;

pub struct Observed {
    subject: Subject,
    /// The result's `cmd`.
    shown: Value,
    program: Program,
    guard: Guard,
    job: Option<Job>,
    check_mode: bool,
}

impl<const IN_SHELL: bool> Module for Run<IN_SHELL> {
    const SPEC: &'static Spec = if IN_SHELL { &SHELL } else { &COMMAND };
    type Target = Host;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Observed> {
        if args.get("warn").is_some() {
            context.warn("Ansible has removed the option `warn`, and it has no effect");
        }
        let line = args.required_text("cmd");
        if line.trim().is_empty() && args.list("argv").is_empty() {
            return Err(Error::new("no command given").field("rc", 256));
        }
        let (shown, words) = if IN_SHELL {
            let shell = args.text("executable").filter(|it| !it.is_empty()).unwrap_or("/bin/sh");
            (line.into(), vec![shell.into(), "-c".into(), line.into()])
        } else {
            words(args, context, host).await?
        };
        let mut input = args.required_text("stdin").to_owned();
        if !input.is_empty() && args.flag("stdin_add_newline") {
            input.push('\n');
        }
        let folder = host.expand(args.required_text("chdir")).await?;
        let guard = Guard::observe(args, &folder, context, host).await?;
        let name = if line.is_empty() { args.texts("argv").join(" ") } else { line.into() };
        Ok(Observed {
            subject: host.subject(&name),
            shown,
            program: Program { words, folder, input, keeps_ends: !args.flag("strip_empty_ends") },
            guard,
            job: match context.asynchronous {
                Some(wanted) => Some(Job::new(wanted, &job::folder(context, host).await?)),
                None => None,
            },
            check_mode: context.check_mode,
        })
    }

    fn plan(_: &Args, seen: &Observed) -> Result<Plan<Operation>> {
        let mut result = map! { "cmd" => &seen.shown };
        let passed_over = |path: &str, state: &str| {
            let verb = if seen.check_mode { "Would" } else { "Did" };
            let message = format!("{verb} not run command since '{path}' {state}");
            program::not_run(&message, &format!("skipped, since {path} {state}"))
        };
        let (effect, unneeded) = match &seen.guard {
            Guard::None => (Effect::Unknown, None),
            Guard::Open => (Effect::Opaque, None),
            Guard::Exists(path) => (Effect::Opaque, Some(passed_over(path, "exists"))),
            Guard::Missing(path) => (Effect::Opaque, Some(passed_over(path, "does not exist"))),
            Guard::NoFolder(cause) => (Effect::Opaque, Some(program::no_folder(cause))),
        };
        result.overlay(unneeded.as_ref().unwrap_or(&Map::new()));
        let program = unneeded.is_none().then(|| seen.program.clone());
        let operation = match (&seen.job, program) {
            // A job that nobody waits for is looked up later, so it must exist even if it has nothing to run.
            (Some(job), program) if program.is_some() || (job.is_left_alone() && !seen.check_mode) => {
                Some(Operation::Start { job: job.clone(), program, known: std::mem::take(&mut result) })
            }
            (_, program) => program.map(Operation::Run),
        };
        if seen.check_mode && operation.is_some() {
            result = program::not_run("Command would have run if not in check mode", "");
            result.overlay(&map! { "cmd" => &seen.shown, "changed" => true });
        }
        result.overlay(&seen.job.as_ref().map(|job| job.fields(true)).unwrap_or_default());
        let change = |operation| Change { subject: seen.subject.clone(), effect, operation, undo: None };
        Ok(Plan { result, changes: operation.map(change).into_iter().collect() })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        program::conclude(applied, result)
    }
}

/// The words of a `command`: as its result shows them, and as they are run.
async fn words(args: &Args, context: &Context, host: &Reader) -> Result<(Value, Vec<String>)> {
    if let Some(executable) = args.text("executable") {
        context.warn(format!("`command` does not use `executable`: to run in `{executable}`, use `shell`"));
    }
    let unclosed = || Error::new("a quote in the command is never closed").at(args.location("cmd"));
    let mut words = args.text("cmd").map_or(Ok(args.texts("argv")), |line| split_command(line).ok_or_else(unclosed))?;
    let shown = words.iter().collect();
    if args.flag("expand_argument_vars") {
        for word in &mut words {
            *word = host.expand(word).await?;
        }
    }
    Ok((shown, words))
}
