//! Polling until a condition is met or a deadline passes, for the modules that wait.

use std::time::Duration;

use super::target::HostReader;
use crate::contract::{Args, Context, Param, ParamKind};
use crate::controller::Deadline;
use crate::map;
use crate::shell::Script;
use crate::value::{Error, Map, Result};

pub(super) const POLLING_PARAMS: &[Param] = &[
    Param::new("delay", ParamKind::Int, "Seconds to wait before the first try.").default("0"),
    Param::new("sleep", ParamKind::Int, "Seconds between tries.").default("1"),
    Param::new("connect_timeout", ParamKind::Int, "Seconds that one try to connect may take.").default("5"),
];

/// A longer duration could overflow a deadline.
const MAX_SECONDS: i64 = 1 << 32;

/// The value of an option that is a number of seconds. A missing or negative value counts as zero.
pub(super) fn duration_option(args: &Args, name: &str) -> Duration {
    Duration::from_secs(args.int(name).unwrap_or_default().clamp(0, MAX_SECONDS).unsigned_abs())
}

/// Runs a script again and again, each time on a new connection, until `accept` accepts its output. If the deadline
/// passes first, the error is that of the last attempt.
pub(super) async fn retry_until_accepted(
    script: &Script,
    accept: impl Fn(&[u8]) -> Result<()>,
    deadline: &Deadline,
    connect_timeout: Duration,
    (context, host): (&Context, &HostReader),
) -> Result<()> {
    // The module's `connect_timeout` covers only reaching the host, so the time limit for logging in is added to it.
    let limit = connect_timeout + context.connection()?.connect_timeout;
    loop {
        let attempt = async {
            context.run.reset(&context.host).await;
            accept(&host.probe(script).await?.into_stdout()?)
        };
        let limit = limit.min(deadline.remaining().max(connect_timeout));
        let result = tokio::time::timeout(limit, attempt).await;
        let result = result.unwrap_or_else(|_| Err(Error::new(format!("no answer within {limit:?}"))));
        if result.is_ok() || !deadline.pause_for_retry().await {
            return result;
        }
    }
}

/// The result of a module that check mode skips.
pub(super) fn skipped_in_check_mode() -> Map {
    map! { "skipped" => true, "changed" => false, "msg" => "check mode does not run this module" }
}
