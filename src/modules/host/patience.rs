//! Trying again until something holds, or time runs out.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::target::Reader;
use crate::contract::{Args, Context, Param, ParamKind};
use crate::map;
use crate::shell::Script;
use crate::value::{Error, Map, Result};

pub const PACE: &[Param] = &[
    Param::new("delay", ParamKind::Int, "Seconds to wait before the first try.").default("0"),
    Param::new("sleep", ParamKind::Int, "Seconds between tries.").default("1"),
    Param::new("connect_timeout", ParamKind::Int, "Seconds that one try to connect may take.").default("5"),
];

/// Any longer and a deadline could overflow.
const LONGEST: i64 = 1 << 32;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

pub fn seconds(args: &Args, name: &str) -> Duration {
    Duration::from_secs(args.int(name).unwrap_or_default().clamp(0, LONGEST).unsigned_abs())
}

pub struct Patience {
    start: Instant,
    limit: Duration,
    pause: Duration,
}

impl Patience {
    pub fn new(limit: Duration, pause: Duration) -> Self {
        Self { start: Instant::now(), limit, pause: pause.max(SHORTEST_PAUSE) }
    }

    pub fn left(&self) -> Duration {
        self.limit.saturating_sub(self.start.elapsed())
    }

    /// Pauses, and says whether there is time for another try.
    pub async fn allows_more(&self) -> bool {
        sleep(self.pause.min(self.left())).await;
        !self.left().is_zero()
    }
}

/// Runs a script on a new connection, until its output is accepted. The error is that of the last try.
pub async fn until_answered(
    script: &Script,
    accept: impl Fn(&[u8]) -> Result<()>,
    patience: &Patience,
    connect_timeout: Duration,
    (context, host): (&Context, &Reader),
) -> Result<()> {
    // The option is for reaching the host. Logging in has its own limit.
    let limit = connect_timeout + context.connection()?.connect_timeout;
    loop {
        let attempt = async {
            context.run.reset(&context.host).await;
            accept(&host.probe(script).await?.into_stdout()?)
        };
        let limit = limit.min(patience.left().max(connect_timeout));
        let answer = tokio::time::timeout(limit, attempt).await;
        let answer = answer.unwrap_or_else(|_| Err(Error::new(format!("no answer within {limit:?}"))));
        if answer.is_ok() || !patience.allows_more().await {
            return answer;
        }
    }
}

/// The result of a module that check mode passes over.
pub fn skipped_in_check_mode() -> Map {
    map! { "skipped" => true, "changed" => false, "msg" => "check mode does not run this module" }
}
