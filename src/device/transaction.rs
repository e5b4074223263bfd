//! The commands around a push: how a platform opens, commits and abandons one, with or without a revert timer.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::DeviceCommand;
use super::regexp::Regexp;

/// The commands that open, commit and abort a push.
///
/// They may contain `{name}`, which is unique to each push, and a timer's `{minutes}`, `{seconds}` or `{clock}`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TransactionCommands {
    pub enter: String,
    /// The command that applies the lines, on a platform where they take effect only together.
    pub commit: Option<String>,
    /// The command that discards the lines instead.
    pub abort: Option<String>,
    /// The command that shows what `commit` would change.
    pub diff: Option<String>,
}

/// The commands for a platform's revert timer.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TimerCommands {
    pub push: TransactionCommands,
    pub confirm: String,
    /// Matches the reply to `confirm` after the timer has run out, unless that reply is one of the platform's errors.
    pub too_late: Option<Regexp>,
    /// The command that reverts the change at once. Without one, the inverse lines are committed and confirmed instead.
    pub revert: Option<String>,
    /// Whether `confirm` must be typed in the configuration session that made the push, which must stay open until
    /// then.
    #[serde(default)]
    pub in_session: bool,
    /// A path of nested lines that the configuration must have for the timer to be available.
    #[serde(default)]
    pub needs: Vec<String>,
    /// Describes, for an error message, what a device without the timer lacks.
    #[serde(rename = "lacking")]
    pub requirement: String,
    pub pending: Option<UnconfirmedChangeQuery>,
}

/// A command, and a pattern that its output matches while a change awaits confirmation.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UnconfirmedChangeQuery {
    pub command: String,
    pub shows: Regexp,
}

/// A name for a configuration session or a checkpoint, which shows an operator where it came from.
pub(super) fn unique_name() -> String {
    format!("runbook_{:08x}", rand::random::<u32>())
}

/// The commands and the timer for one push of configuration lines.
pub(super) struct ConfigPush {
    pub transaction: &'static TransactionCommands,
    pub timer: Option<&'static TimerCommands>,
    pub minutes: u32,
    name: String,
}

impl ConfigPush {
    pub(super) fn plain(transaction: &'static TransactionCommands) -> Self {
        Self { transaction, timer: None, minutes: 0, name: unique_name() }
    }

    pub(super) fn timed(timer: &'static TimerCommands, minutes: u32) -> Self {
        Self { timer: Some(timer), minutes, ..Self::plain(&timer.push) }
    }

    /// Builds a command from a line of the platform's table, filling in its placeholders.
    pub(super) fn command(&self, line: &str) -> DeviceCommand {
        let values = [
            ("{name}", self.name.clone()),
            ("{minutes}", self.minutes.to_string()),
            ("{seconds}", (u64::from(self.minutes) * 60).to_string()),
            ("{clock}", format!("{:02}:{:02}:00", self.minutes / 60, self.minutes % 60)),
        ];
        DeviceCommand::new(values.iter().fold(line.to_owned(), |line, (name, value)| line.replace(name, value)))
    }

    /// When the push's revert timer will have run out, if it has started by now.
    pub(super) fn timer_end(&self) -> Option<Instant> {
        self.timer.and(Instant::now().checked_add(Duration::from_secs(u64::from(self.minutes) * 60)))
    }

    pub(super) fn keeps_session_open(&self) -> bool {
        self.timer.is_some_and(|timer| timer.in_session)
    }
}
