//! `wait_for`.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, timeout};

use super::drain::Drain;
use super::patience::{PACE, Patience, seconds, skipped_in_check_mode};
use super::target::{Host, Reader};
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Rule, Spec};
use crate::map;
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::text::pattern::{PythonRegex, RegexFlags};
use crate::value::{Error, ErrorKind, Map, Result, Value};

/// How much of what a port sends is searched.
const LARGEST_GREETING: usize = 1 << 20;

const OWN: &[Param] = &[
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

pub struct WaitFor;

impl Query for WaitFor {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.wait_for"],
        summary: "Waits for a port, a file, or text in either, as the host sees them.",
        params: &[OWN, PACE],
        rules: &[Rule::AtMostOne(&["port", "path"])],
        returns: &[
            ("elapsed", "The seconds that it waited."),
            ("match_groups", "The groups of `search_regex`."),
            ("match_groupdict", "Its named groups."),
        ],
        ..Spec::BASE
    };
    type Target = Host;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Outcome> {
        if context.check_mode {
            return Ok(skipped_in_check_mode().into());
        }
        let start = Instant::now();
        let patience = Patience::new(seconds(args, "timeout"), seconds(args, "sleep"));
        let goal = Goal::of(args, host).await?;
        let mut result = map! { "match_groups" => Vec::<Value>::new(), "match_groupdict" => Map::new() };
        for name in ["state", "port", "path", "search_regex"] {
            result.insert(name, args.get(name).cloned().unwrap_or_default());
        }
        sleep(seconds(args, "delay")).await;
        match goal {
            None => sleep(seconds(args, "timeout")).await,
            Some(goal) => loop {
                if let Some(found) = goal.reached(args, host, &patience).await? {
                    break result.overlay(&found);
                }
                if !patience.allows_more().await {
                    let message = args.text("msg").map_or_else(|| goal.missed(args), str::to_owned);
                    return Err(Error::new(message).field("elapsed", start.elapsed().as_secs()));
                }
            },
        }
        result.insert("elapsed", start.elapsed().as_secs());
        Ok(result.into())
    }
}

enum Goal {
    Open(u16, Option<Arc<PythonRegex>>),
    Closed(u16),
    Drained(Drain),
    Present(String, Option<Arc<PythonRegex>>),
    Absent(String),
}

impl Goal {
    async fn of(args: &Args, host: &Reader) -> Result<Option<Self>> {
        let fault = |option, message: &str| Error::new(message).at(args.location(option));
        let state = args.required_text("state");
        if state != "drained" && args.get("exclude_hosts").is_some() {
            return Err(fault("exclude_hosts", "`exclude_hosts` needs `state: drained`"));
        }
        let port = args.int("port").filter(|port| *port != 0).map(u16::try_from).transpose();
        let port = port.map_err(|_| fault("port", "`port` must be from 1 to 65535"))?;
        let flags = RegexFlags { multiline: true, ..RegexFlags::default() };
        let pattern = args.text("search_regex").map(|source| PythonRegex::new(source, flags)).transpose();
        let pattern = pattern.map_err(|error| error.at(args.location("search_regex")))?;
        let path = host.expand(args.required_text("path")).await?;
        Ok(Some(match (state, port) {
            ("drained", Some(port)) => Self::Drained(Drain::new(args, port, host).await?),
            ("stopped" | "absent", Some(port)) => Self::Closed(port),
            (_, Some(port)) => Self::Open(port, pattern),
            ("drained", None) => return Err(fault("state", "`state: drained` needs `port`")),
            _ if path.is_empty() => return Ok(None),
            ("stopped", None) => return Err(fault("state", "`state: stopped` is for a port; a file is `absent`")),
            ("absent", None) => Self::Absent(path),
            _ => Self::Present(path, pattern),
        }))
    }

    /// The fields that it adds to the result, if it holds now.
    async fn reached(&self, args: &Args, host: &Reader, patience: &Patience) -> Result<Option<Map>> {
        let connect = async |port| {
            // Logging in to the host does not count towards the limit.
            host.environment().await?;
            let limit = seconds(args, "connect_timeout").min(patience.left()).max(Duration::from_secs(1));
            match timeout(limit, host.connect(args.required_text("host"), port)).await {
                Ok(Err(error)) if error.kind != ErrorKind::Other => Err(error),
                tried => Ok(tried.ok().and_then(Result::ok)),
            }
        };
        let describe = async |path: &str| {
            let survey = host.files().stat(&[StatRequest::literal(path.as_ref()).ignore_denied()], None, None).await?;
            Ok::<_, Error>(survey.entries[0].resolved().node.as_ref().map(|node| node.result_fields()))
        };
        Ok(match self {
            Self::Closed(port) => connect(*port).await?.is_none().then(Map::new),
            Self::Open(port, None) => connect(*port).await?.map(|_| Map::new()),
            Self::Open(port, Some(pattern)) => {
                let Some(mut socket) = connect(*port).await? else { return Ok(None) };
                let mut said = Vec::new();
                while said.len() < LARGEST_GREETING
                    && matches!(timeout(patience.left(), socket.read_buf(&mut said)).await, Ok(Ok(1..)))
                {
                    if let Some(found) = groups(pattern, &said)? {
                        return Ok(Some(found));
                    }
                }
                None
            }
            Self::Drained(drain) => drain.is_over(host).await?.then(Map::new),
            Self::Absent(path) => describe(path).await?.is_none().then(Map::new),
            Self::Present(path, None) => describe(path).await?,
            Self::Present(path, Some(pattern)) => {
                let read = host.probe(&Script::new(r#"cat -- "$1""#).args([path])).await?;
                let Some(mut found) = groups(pattern, &read.stdout)?.filter(|_| read.code == 0) else {
                    return Ok(None);
                };
                found.overlay(&describe(path).await?.unwrap_or_default());
                Some(found)
            }
        })
    }

    fn missed(&self, args: &Args) -> String {
        let address = format!("{}:{}", args.required_text("host"), args.int("port").unwrap_or_default());
        let search = format!("search string {} in", args.required_text("search_regex"));
        let awaited = match self {
            Self::Open(_, None) => address,
            Self::Open(..) => format!("{search} {address}"),
            Self::Closed(_) => format!("{address} to stop."),
            Self::Drained(_) => format!("{address} to drain"),
            Self::Present(path, None) => format!("file {path}"),
            Self::Present(path, _) => format!("{search} {path}"),
            Self::Absent(path) => format!("{path} to be absent."),
        };
        format!("Timeout when waiting for {awaited}")
    }
}

fn groups(pattern: &PythonRegex, bytes: &[u8]) -> Result<Option<Map>> {
    let text = String::from_utf8_lossy(bytes);
    Ok(pattern.search(&text)?.map(|found| {
        let group = |at| Value::from(found.get(at).map(|group| group.as_str()));
        let named: Map = pattern.named_groups().map(|(name, at)| (name, group(at))).collect();
        map! { "match_groups" => (1..found.len()).map(group).collect::<Value>(), "match_groupdict" => named }
    }))
}
