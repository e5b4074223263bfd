//! `reboot`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::patience::{Patience, seconds, until_answered};
use super::target::{Host, Operation, Reader};
use crate::contract::{
    Args, Change, Context, Effect, Module, Param, ParamKind, Plan, SettleInput, Spec, Subject, Transport,
};
use crate::map;
use crate::shell::{Script, Shell};
use crate::value::{Error, ErrorKind, Result};

/// Prints the first of the programs that is in one of the folders. BusyBox has `reboot` and no `shutdown`.
const FIND: &str = r#"for name in "$program" $fallback; do
  for folder; do
    [ -x "$folder/$name" ] && printf %s "$folder/$name" && exit
  done
done
exit 1"#;

const PAUSE: Duration = Duration::from_secs(1);

pub struct Reboot;

/// The command that takes a host down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    line: String,
    /// A host may go down without closing the connection.
    limit: Duration,
}

impl Restart {
    pub async fn run(&self, shell: &Shell) -> Result<()> {
        // From here on, a lost connection is the command's doing.
        shell.environment().await?;
        match timeout(self.limit, shell.run(&users_line(&self.line))).await {
            Ok(Err(error)) if error.kind != ErrorKind::Unreachable => Err(error),
            // A host that goes down ends its programs with a signal.
            Ok(Ok(output)) if output.code > 0 => {
                let failed = output.into_stdout().map_err(|error| error.context("Reboot command failed"));
                failed.map(drop).map_err(|error| error.field("rebooted", false))
            }
            _ => Ok(()),
        }
    }
}

pub struct Observed {
    subject: Subject,
    boot: Vec<u8>,
    line: String,
    start: Instant,
}

impl Module for Reboot {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.reboot"],
        summary: "Restarts a host, and waits until it is back.",
        params: &[&[
            Param::new("msg", ParamKind::Text, "What its users are told.").default("Reboot initiated by Ansible"),
            Param::new("pre_reboot_delay", ParamKind::Int, "Seconds before it goes down, rounded down to minutes.")
                .default("0"),
            Param::new("post_reboot_delay", ParamKind::Int, "Seconds before the first try to connect again.")
                .default("0"),
            Param::new("reboot_timeout", ParamKind::Int, "Seconds for it to come back, and again for `test_command`.")
                .aliases(&["reboot_timeout_sec"])
                .default("600"),
            Param::new("connect_timeout", ParamKind::Int, "Seconds that one try to connect may take.")
                .aliases(&["connect_timeout_sec"]),
            Param::new(
                "reboot_command",
                ParamKind::Text,
                "The command to use in place of `shutdown`, with its arguments.",
            ),
            Param::new(
                "search_paths",
                ParamKind::List(&ParamKind::Text),
                "The only folders in which the command is looked for.",
            )
            .default("/sbin,/bin,/usr/sbin,/usr/bin,/usr/local/sbin"),
            Param::new("boot_time_command", ParamKind::Text, "A command whose output differs after each start.")
                .default("cat /proc/sys/kernel/random/boot_id"),
            Param::new("test_command", ParamKind::Text, "A command that succeeds once the host is ready.")
                .default("whoami"),
        ]],
        returns: &[("rebooted", "Whether it was restarted."), ("elapsed", "The seconds that it took.")],
        ..Spec::BASE
    };
    type Target = Host;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Observed> {
        if Transport::of(context)? != Transport::Ssh {
            let refusal = Error::new("`reboot` on a local connection would restart the machine that runbook runs on");
            return Err(refusal.field("rebooted", false).field("elapsed", 0));
        }
        let line = command_line(args, host).await?;
        let boot = host.probe(&users_line(args.required_text("boot_time_command"))).await?.into_stdout();
        let boot = boot.map_err(|error| error.context("cannot tell when the host started"))?;
        Ok(Observed { subject: host.subject("reboot"), boot, line, start: Instant::now() })
    }

    fn plan(args: &Args, seen: &Observed) -> Result<Plan<Operation>> {
        let operation = Operation::Reboot(Restart { line: seen.line.clone(), limit: seconds(args, "reboot_timeout") });
        let change = Change { subject: seen.subject.clone(), effect: Effect::Opaque, operation, undo: None };
        Ok(Plan { result: map! { "rebooted" => true, "elapsed" => 0 }, changes: vec![change] })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: host, observed: seen, result, .. } = input;
        if context.check_mode {
            return Ok(());
        }
        sleep(seconds(args, "post_reboot_delay")).await;
        let limit = seconds(args, "reboot_timeout");
        let connect_timeout = match seconds(args, "connect_timeout") {
            Duration::ZERO => context.connection()?.connect_timeout,
            given => given,
        };
        for (option, awaited) in
            [("boot_time_command", "last boot time check"), ("test_command", "post-reboot test command")]
        {
            let accept = |printed: &[u8]| match option {
                "boot_time_command" if printed.is_empty() || printed == seen.boot => {
                    Err(Error::new("the host has not restarted"))
                }
                _ => Ok(()),
            };
            let (script, patience) = (users_line(args.required_text(option)), Patience::new(limit, PAUSE));
            let answer = until_answered(&script, accept, &patience, connect_timeout, (context, host)).await;
            result.insert("elapsed", seen.start.elapsed().as_secs());
            let late = format!("Timed out waiting for {awaited} (timeout={})", limit.as_secs());
            answer.map_err(|last| Error::new(late).hint(format!("at the last try: {last}")))?;
        }
        Ok(())
    }
}

fn users_line(line: &str) -> Script {
    Script::new(r#"exec /bin/sh -c "$1""#).args([line]).supervised()
}

async fn command_line(args: &Args, host: &Reader) -> Result<String> {
    let given = args.text("reboot_command").map(str::trim).filter(|it| !it.is_empty());
    if let Some(line) = given.filter(|line| line.starts_with('/')) {
        return Ok(line.into());
    }
    let (program, arguments) = given.map_or(("shutdown", ""), |line| line.split_once(' ').unwrap_or((line, "")));
    let folders = args.texts("search_paths");
    let find = Script::new(FIND).with_var("program", program).with_var("fallback", given.map_or("reboot", |_| ""));
    let found = host.probe(&find.args(&folders)).await?.into_stdout().map_err(|_| {
        Error::new(format!("cannot find `{program}` in {}", folders.join(", "))).at(args.location("search_paths"))
    })?;
    let path = String::from_utf8_lossy(&found);
    let minutes = (seconds(args, "pre_reboot_delay").as_secs() / 60).to_string();
    let mut words = vec![&*path];
    if given.is_none() && path.ends_with("/shutdown") {
        words.extend(["-r", &minutes, args.required_text("msg")]);
    }
    let words = shlex::try_join(words).map_err(|_| Error::new("`msg` cannot hold a NUL character"))?;
    Ok(format!("{words} {arguments}"))
}
