//! Programs that run under `async`. They outlive the connection, and leave their result in files on the host.
//!
//! A job's own file holds the fields of its result that are known from the start. Beside it are its output (`.out`,
//! `.err`), its process (`.pid`), its exit code and times (`.end`), and a sign that it ran out of time (`.late`).

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::program::{self, LAUNCH, Program};
use super::target::Reader;
use crate::contract::AsyncKeywords;
use crate::contract::Context;
use crate::controller::config;
use crate::map;
use crate::shell::{Script, ScriptInput, ScriptOutput, Shell};
use crate::value::{Error, ErrorKind, Map, Result, Value};

/// The names are unusual because an assignment would change a variable of the program's environment.
const START: &str = r#"job_path=$PATH PATH=$PATH:/usr/bin:/bin
(
  umask 077
  mkdir -p -- "${job_file%/*}/" && cat >"$job_file.in" && : >"$job_file.out" && : >"$job_file.err" &&
    printf '%s\n' "$job_known" >"$job_file"
) || exit
exec 3<"$job_file.in"
rm -f -- "$job_file.in"
(
  exec >/dev/null 2>&1
  sleep "$job_limit" &
  job_timer=$!
  (
    job_start=$(date +%FT%T.%N) job_setsid=$(command -v setsid)
    PATH=$job_path $job_setsid /bin/sh -c "$job_launch" sh "$@" <&3 3<&- >>"$job_file.out" 2>>"$job_file.err" &
    echo $! >"$job_file.pid"
    wait $!
    job_code=$?
    kill "$job_timer"
    [ -e "$job_file" ] && echo "$job_code $job_start $(date +%FT%T.%N)" >"$job_file.end"
  ) &
  if wait "$job_timer" && read -r job_pid <"$job_file.pid"; then
    : >"$job_file.late"
    kill -KILL "-$job_pid" || kill -KILL "$job_pid"
  fi
) &"#;

/// Prints nothing for a job that is not there. Else its file, and if it has ended, how, and its output.
const STATUS: &str = r#"[ -f "$file" ] || exit 0
cat -- "$file" || exit
{ read -r end <"$file.end"; } 2>/dev/null || exit 0
[ -e "$file.late" ] && end=late
echo "$end"
cat -- "$file.out" && cat -- "$file.err" >&2"#;

const ERASE: &str = r#"rm -f -- "$file" "$file.out" "$file.err" "$file.pid" "$file.end" "$file.late""#;

/// How long after its limit a job may take to report its end, or its host to come back.
const SLACK: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    id: String,
    file: String,
    limit: Duration,
    poll: Duration,
}

/// Where the host keeps its jobs.
pub async fn folder(context: &Context, host: &Reader) -> Result<String> {
    let own = context.host_scope.variable("ansible_async_dir")?.filter(Value::is_truthy);
    host.expand(&own.as_ref().unwrap_or(context.controller().config.value(config::ASYNC_DIR)).to_string()).await
}

impl Job {
    pub fn new(AsyncKeywords { limit, poll }: AsyncKeywords, folder: &str) -> Self {
        let id = format!("j{}.{}", rand::random_range(0..1_000_000_000_000_u64), rand::random::<u16>());
        Self { file: format!("{folder}/{id}"), id, limit, poll }
    }

    pub fn is_left_alone(&self) -> bool {
        self.poll.is_zero()
    }

    pub fn fields(&self, finished: bool) -> Map {
        fields(&self.id, &self.file, finished)
    }

    /// Starts it, and waits for its result unless it is left alone. With no program, `known` is all of its result.
    pub async fn run(&self, program: Option<&Program>, known: &Map, shell: &Shell) -> Result<Map> {
        let record = Record { known: known.clone(), keeps_ends: program.is_some_and(|it| it.keeps_ends) };
        let script = Script::new(START)
            .with_var("job_file", &self.file)
            .with_var("job_known", serde_json::to_string(&record).map_err(|cause| Error::new(cause.to_string()))?)
            .with_var("job_limit", self.limit.as_secs().to_string())
            .with_var("job_launch", if program.is_some() { LAUNCH } else { "printf +" })
            .args(program.into_iter().flat_map(Program::launch_arguments));
        let input = ScriptInput::Bytes(program.map_or(&[], |program| program.input.as_bytes()));
        let started = shell.run_with_input(&script.supervised(), input).await?.into_stdout();
        started.map_err(|error| error.context("cannot start the job"))?;
        if self.is_left_alone() {
            let mut result = self.fields(false);
            result.insert("changed", true);
            return Ok(result);
        }
        let result = self.wait(shell).await?;
        erase(&self.file, shell).await?;
        Ok(result)
    }

    /// Looks often at first, and never more rarely than `poll`. The job may well take the host off the network.
    async fn wait(&self, shell: &Shell) -> Result<Map> {
        let (start, script) = (Instant::now(), status_script(&self.file));
        loop {
            tokio::time::sleep((start.elapsed() / 4).max(Duration::from_millis(20)).min(self.poll)).await;
            let is_overdue = start.elapsed().saturating_sub(SLACK) > self.limit;
            match shell.run(&script).await.and_then(status) {
                Ok(Status::Ended(result)) => return Ok(result),
                Ok(Status::Missing) => return Err(Error::new(format!("the job's file `{}` has gone", self.file))),
                Ok(Status::Running) if is_overdue => {
                    return Err(Error::new(format!("the job did not end within its `async` of {:?}", self.limit)));
                }
                Err(error) if is_overdue || error.kind != ErrorKind::Unreachable => return Err(error),
                Ok(Status::Running) | Err(_) => {}
            }
        }
    }
}

pub fn fields(id: &str, file: &str, finished: bool) -> Map {
    map! { "ansible_job_id" => id, "results_file" => file, "started" => true, "finished" => finished }
}

pub async fn erase(file: &str, shell: &Shell) -> Result<()> {
    shell.run(&Script::new(ERASE).with_var("file", file)).await?.into_stdout().map(drop)
}

#[derive(Serialize, Deserialize)]
struct Record {
    known: Map,
    keeps_ends: bool,
}

pub enum Status {
    Missing,
    Running,
    Ended(Map),
}

pub fn status_script(file: &str) -> Script {
    Script::new(STATUS).with_var("file", file)
}

/// Reads what [`status_script`] printed.
pub fn status(output: ScriptOutput) -> Result<Status> {
    let stderr = output.stderr.clone();
    let printed = output.into_stdout()?;
    let mut parts = printed.splitn(3, |byte| *byte == b'\n');
    let Some(record) = parts.next().filter(|record| !record.is_empty()) else { return Ok(Status::Missing) };
    let foreign = || Error::new("the job's files are not as runbook writes them");
    let Record { known, keeps_ends } = serde_json::from_slice(record).map_err(|_| foreign())?;
    let (Some(end), Some(stdout)) = (parts.next(), parts.next()) else { return Ok(Status::Running) };
    // Where `date` does not know `%N`, the whole seconds will do.
    let time = |text: &str| text.parse().or_else(|_| text.split('.').next().unwrap_or_default().parse());
    let mut result = match String::from_utf8_lossy(end).split(' ').collect::<Vec<_>>()[..] {
        ["late"] => {
            let mut result = program::streams("", "");
            result.overlay(&map! { "changed" => false, "failed" => true, "msg" => "Timeout exceeded" });
            result
        }
        [code, start, end] => {
            let output = ScriptOutput { code: code.parse().map_err(|_| foreign())?, stdout: stdout.into(), stderr };
            program::result(
                &output,
                keeps_ends,
                [time(start).map_err(|_| foreign())?, time(end).map_err(|_| foreign())?],
            )
        }
        _ => return Err(foreign()),
    };
    result.overlay(&known);
    Ok(Status::Ended(result))
}
