//! The `wait_for` module.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, timeout};

use super::drain::DrainCheck;
use super::polling::{POLLING_PARAMS, duration_option, skipped_in_check_mode};
use super::target::{HostReader, HostTarget};
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Rule, Spec};
use crate::controller::Deadline;
use crate::map;
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, ErrorKind, Map, Result, Value};

/// The most bytes that are read from a port and searched for `search_regex`.
const MAX_SEARCHED_BYTES: usize = 1 << 20;

const PARAMS: &[Param] = &[
    Param::new("host", ParamKind::Text, "The name or address that has the port.").default("127.0.0.1"),
    Param::new("port", ParamKind::Int, "The TCP port to wait for."),
    Param::new("path", ParamKind::Text, "The file to wait for."),
    Param::new(
        "state",
        ParamKind::Choice(&["started", "present", "stopped", "absent", "drained"]),
        "Whether it should be there, be gone, or have no connections left.",
    )
    .default("started"),
    Param::new("search_regex", ParamKind::Text, "What the file must hold, or the port must send."),
    Param::new(
        "timeout",
        ParamKind::Int,
        "Seconds after which the task fails. With no port or path, how long it sleeps.",
    )
    .default("300"),
    Param::new("msg", ParamKind::Text, "The message for a timeout."),
    Param::new(
        "exclude_hosts",
        ParamKind::List(&ParamKind::Text),
        "Peers whose connections do not count for `drained`.",
    ),
    Param::new(
        "active_connection_states",
        ParamKind::List(&ParamKind::Text),
        "The TCP states that count for `drained`.",
    )
    .default("ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT"),
];

pub(super) struct WaitFor;

impl Query for WaitFor {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.wait_for"],
        summary: "Waits for a port, a file, or text in either, as the host sees them.",
        params: &[PARAMS, POLLING_PARAMS],
        rules: &[Rule::AtMostOne(&["port", "path"])],
        returns: &[
            ("elapsed", "The seconds that it waited."),
            ("match_groups", "The groups of `search_regex`."),
            ("match_groupdict", "Its named groups."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Outcome> {
        if context.check_mode {
            return Ok(skipped_in_check_mode().into());
        }
        let start = Instant::now();
        let deadline = Deadline::new(duration_option(args, "timeout"), duration_option(args, "sleep"));
        let condition = WaitForCondition::from_args(args, host).await?;
        let mut result = map! { "match_groups" => Vec::<Value>::new(), "match_groupdict" => Map::new() };
        for name in ["state", "port", "path", "search_regex"] {
            result.insert(name, args.get(name).cloned().unwrap_or_default());
        }
        sleep(duration_option(args, "delay")).await;
        match condition {
            None => sleep(duration_option(args, "timeout")).await,
            Some(condition) => loop {
                if let Some(found) = condition.check(args, host, &deadline).await? {
                    break result.overlay(&found);
                }
                if !deadline.pause_for_retry().await {
                    let message = args.text("msg").map_or_else(|| condition.timeout_message(args), str::to_owned);
                    return Err(Error::new(message).field("elapsed", start.elapsed().as_secs()));
                }
            },
        }
        result.insert("elapsed", start.elapsed().as_secs());
        Ok(result.into())
    }
}

/// What the task waits for. A pattern must be found in what the port sends, or in the file.
enum WaitForCondition {
    PortOpen(u16, Option<Arc<PythonRegex>>),
    PortClosed(u16),
    PortDrained(DrainCheck),
    PathPresent(String, Option<Arc<PythonRegex>>),
    PathAbsent(String),
}

impl WaitForCondition {
    /// Returns `None` if the task has neither a port nor a path, and so only sleeps.
    async fn from_args(args: &Args, host: &HostReader) -> Result<Option<Self>> {
        let option_error = |option, message: &str| Error::new(message).at(args.location(option));
        let state = args.required_text("state");
        if state != "drained" && args.get("exclude_hosts").is_some() {
            return Err(option_error("exclude_hosts", "`exclude_hosts` needs `state: drained`"));
        }
        let port = args.int("port").filter(|port| *port != 0).map(u16::try_from).transpose();
        let port = port.map_err(|_| option_error("port", "`port` must be from 1 to 65535"))?;
        let flags = RegexFlags { multiline: true, ..RegexFlags::default() };
        let pattern = args.text("search_regex").map(|source| PythonRegex::new(source, flags)).transpose();
        let pattern = pattern.map_err(|error| error.at(args.location("search_regex")))?;
        let path = host.expand(args.required_text("path")).await?;
        Ok(Some(match (state, port) {
            ("drained", Some(port)) => Self::PortDrained(DrainCheck::new(args, port, host).await?),
            ("stopped" | "absent", Some(port)) => Self::PortClosed(port),
            (_, Some(port)) => Self::PortOpen(port, pattern),
            ("drained", None) => return Err(option_error("state", "`state: drained` needs `port`")),
            _ if path.is_empty() => return Ok(None),
            ("stopped", None) => {
                return Err(option_error("state", "`state: stopped` is for a port; a file is `absent`"));
            }
            ("absent", None) => Self::PathAbsent(path),
            _ => Self::PathPresent(path, pattern),
        }))
    }

    /// Checks the condition once. If it is met, returns the fields to add to the result.
    async fn check(&self, args: &Args, host: &HostReader, deadline: &Deadline) -> Result<Option<Map>> {
        let connect = async |port| {
            // Log in to the host first, so that logging in does not count towards `connect_timeout`.
            host.environment().await?;
            let limit = duration_option(args, "connect_timeout").min(deadline.remaining()).max(Duration::from_secs(1));
            match timeout(limit, host.connect(args.required_text("host"), port)).await {
                Ok(Err(error)) if error.kind != ErrorKind::Other => Err(error),
                attempt => Ok(attempt.ok().and_then(Result::ok)),
            }
        };
        let describe = async |path: &str| {
            let stats = host.files().stat(&[StatRequest::literal(path.as_ref()).ignore_denied()], None, None).await?;
            Ok::<_, Error>(stats.entries[0].resolved().node.as_ref().map(|node| node.result_fields()))
        };
        Ok(match self {
            Self::PortClosed(port) => connect(*port).await?.is_none().then(Map::new),
            Self::PortOpen(port, None) => connect(*port).await?.map(|_| Map::new()),
            Self::PortOpen(port, Some(pattern)) => {
                let Some(mut socket) = connect(*port).await? else { return Ok(None) };
                let mut received = Vec::new();
                while received.len() < MAX_SEARCHED_BYTES
                    && matches!(timeout(deadline.remaining(), socket.read_buf(&mut received)).await, Ok(Ok(1..)))
                {
                    if let Some(found) = match_fields(pattern, &received)? {
                        return Ok(Some(found));
                    }
                }
                None
            }
            Self::PortDrained(drain) => drain.is_drained(host).await?.then(Map::new),
            Self::PathAbsent(path) => describe(path).await?.is_none().then(Map::new),
            Self::PathPresent(path, None) => describe(path).await?,
            Self::PathPresent(path, Some(pattern)) => {
                let output = host.probe(&Script::new(r#"cat -- "$1""#).args([path])).await?;
                let Some(mut found) = match_fields(pattern, &output.stdout)?.filter(|_| output.code == 0) else {
                    return Ok(None);
                };
                found.overlay(&describe(path).await?.unwrap_or_default());
                Some(found)
            }
        })
    }

    fn timeout_message(&self, args: &Args) -> String {
        let address = format!("{}:{}", args.required_text("host"), args.int("port").unwrap_or_default());
        let search = format!("search string {} in", args.required_text("search_regex"));
        let awaited = match self {
            Self::PortOpen(_, None) => address,
            Self::PortOpen(..) => format!("{search} {address}"),
            Self::PortClosed(_) => format!("{address} to stop."),
            Self::PortDrained(_) => format!("{address} to drain"),
            Self::PathPresent(path, None) => format!("file {path}"),
            Self::PathPresent(path, _) => format!("{search} {path}"),
            Self::PathAbsent(path) => format!("{path} to be absent."),
        };
        format!("Timeout when waiting for {awaited}")
    }
}

fn match_fields(pattern: &PythonRegex, bytes: &[u8]) -> Result<Option<Map>> {
    let text = String::from_utf8_lossy(bytes);
    Ok(pattern.search(&text)?.map(|found| {
        let group = |index| Value::from(found.get(index).map(|group| group.as_str()));
        let named: Map = pattern.named_groups().map(|(name, index)| (name, group(index))).collect();
        map! { "match_groups" => (1..found.len()).map(group).collect::<Value>(), "match_groupdict" => named }
    }))
}
