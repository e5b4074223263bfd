//! Guarded pushes, whose change stays only if it passes its checks.
//!
//! A guarded push starts the device's revert timer, sends the change, logs in again, runs the checks, and confirms.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::checkpoint::Checkpoint;
use super::config::{Convergence, DeviceConfig, Goal, Statement};
use super::connection::{DeviceAccess, DeviceConnection};
use super::steps::Steps;
use super::transaction::ConfigPush;
use super::{ConfigStore, Device, DeviceCommand, Platform};
use crate::controller::Controller;
use crate::value::{Error, Result};

const CHECK_RETRY_INTERVAL: Duration = Duration::from_millis(500);

static SAVE_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^(do +)?(wr(i|it|ite)?( |$)|cop?y? +\S+ +(nvram:)?st)").expect("valid"));
static COMMIT_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^(commi|abort|conf\w*( [tsd]|$))").expect("valid"));
static CONFIGURE_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^\s*(conf\w*( +([tsdnm]|rep).*)?|cop?y? +\S+ +(system:)?ru.*|rollback .*)$").expect("valid")
});

/// The safeguards for a push: a revert timer, and checks that must pass afterwards.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PushGuard {
    /// The duration of the device's own revert timer, if one is to be used.
    pub minutes: Option<u32>,
    pub checks: Vec<OutputCheck>,
    /// How long failing checks are retried.
    #[serde(rename = "patience")]
    pub retry_timeout: Duration,
}

/// A command whose output must contain a given text after a push.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutputCheck {
    pub command: DeviceCommand,
    pub contains: String,
}

/// A change to make under a guard, and the means to log in again.
pub(crate) struct GuardedPush<'a> {
    pub statements: &'a [Statement],
    /// With a goal, the statements are only a prediction, and the read-back decides what is sent.
    pub goal: Option<&'a Goal>,
    pub guard: &'a PushGuard,
    pub access: &'a DeviceAccess,
    pub controller: &'a Controller,
}

impl PushGuard {
    /// Fails unless `statements` can be sent under this guard to a device with the configuration `running`.
    pub(crate) fn validate(&self, running: &DeviceConfig, statements: &[Statement]) -> Result<()> {
        self.timed_push(running, statements).map(drop)
    }

    fn timed_push(&self, running: &DeviceConfig, statements: &[Statement]) -> Result<Option<ConfigPush>> {
        let commands = || {
            statements.iter().flat_map(|statement| running.platform().grammar.split_commands(&statement.command.line))
        };
        if let Some(saving) = commands().find(|command| SAVE_COMMAND.is_match(command)) {
            return Err(Error::new(format!("`{saving}` would save the change before it is confirmed")));
        }
        let Some(minutes) = self.minutes else { return Ok(None) };
        let timer = running.platform().require_timer()?;
        if let Some(early) = commands().find(|command| timer.push.commit.is_some() && COMMIT_COMMAND.is_match(command))
        {
            return Err(Error::new(format!("`{early}` would make the change with no revert timer")));
        }
        if !running.has_path(&timer.needs) {
            return Err(Error::new(format!("the device has no revert timer without {}", timer.requirement)));
        }
        if let Some(edit) = running.first_database_edit(statements) {
            return Err(Error::new(format!(
                "the revert timer of a VTP server cannot take `{}` back",
                edit.command.line
            ))
            .hint("change VLANs in a run without a timer, where `verify` can revert them"));
        }
        Ok(Some(ConfigPush::timed(timer, minutes)))
    }
}

impl DeviceCommand {
    /// Whether the command changes the configuration, or enters configuration mode.
    pub fn configures(&self) -> bool {
        self.line.split(';').any(|part| CONFIGURE_COMMAND.is_match(part.trim_end()))
    }
}

impl Platform {
    pub(super) fn require_timer(&'static self) -> Result<&'static super::transaction::TimerCommands> {
        self.timer.as_ref().ok_or_else(|| {
            Error::new(format!("`{}` has no revert timer, so a change cannot wait to be confirmed", self.name))
                .hint("`net_config` with `verify` alone rolls a bad change back by the inverse commands")
        })
    }
}

impl Device {
    /// Makes the whole change, or rolls it back if a line is rejected, the goal is not reached or a check fails.
    /// Returns the statements that were sent.
    pub(crate) async fn configure_guarded(&mut self, change: &GuardedPush<'_>) -> Result<Vec<Statement>> {
        let before = self.configuration(ConfigStore::Running).await?;
        let push = change.guard.timed_push(&before, change.statements)?.unwrap_or_else(|| self.plain_push());
        let checkpoint = if push.timer.is_none() { self.checkpoint().await? } else { None };
        let pushed = self.push_or_roll_back(change, &push, &before, checkpoint.as_ref()).await;
        if let Some(checkpoint) = checkpoint {
            self.discard(checkpoint).await;
        }
        pushed
    }

    async fn push_or_roll_back(
        &mut self,
        change: &GuardedPush<'_>,
        push: &ConfigPush,
        before: &Arc<DeviceConfig>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Vec<Statement>> {
        let mut steps = match change.goal {
            Some(goal) => Steps::converging(Convergence::new(goal, before, push.transaction.commit.is_some()), before)?,
            None => Steps::single(change.statements),
        };
        // If this fails, any running timer belongs to somebody else and must be left alone, so nothing is rolled back.
        self.begin_push(push).await?;
        self.session_timer_end = None;
        let confirmed = async {
            self.send_steps(push, &mut steps, before).await?;
            // The timer allows no second commit, so the change is taken back and made again with its corrections.
            while !steps.next.is_empty() {
                self.roll_back(change, push, before, checkpoint).await?;
                steps.next = [std::mem::take(&mut steps.sent), std::mem::take(&mut steps.next)].concat();
                self.begin_push(push).await?;
                self.send_steps(push, &mut steps, before).await?;
            }
            if change.goal.is_none() {
                self.require_replacements(before, change.statements).await?;
            }
            self.verify_and_confirm(change, push).await
        };
        let Err(mut error) = confirmed.await else { return Ok(steps.sent) };
        let rolled_back = self.roll_back(change, push, before, checkpoint).await;
        let timer = push.timer.filter(|timer| timer.revert.is_some() || self.session_timer_end.is_some());
        let outcome = match (rolled_back, timer) {
            (Ok(()), _) => "the change was rolled back".to_owned(),
            (Err(cause), None) => format!("the change could NOT be rolled back: {}", cause.message),
            (Err(cause), Some(_)) => {
                (self.may_revert, self.revert_timer_end) = (true, push.timer_end());
                format!("the device rolls the change back by itself within {} min ({})", push.minutes, cause.message)
            }
        };
        error.message = format!("{}; {outcome}", error.message);
        Err(error)
    }

    pub(crate) async fn verify(&mut self, guard: &PushGuard) -> Result<()> {
        self.leave_configuration().await?;
        run_checks(self.connection()?, &guard.checks, guard.retry_timeout).await
    }

    /// Fails while an earlier change awaits confirmation, because the device may revert its configuration at any
    /// moment.
    pub(crate) async fn require_no_unconfirmed_change(&mut self) -> Result<()> {
        self.require_timer_ended()?;
        let Some(timer) = self.platform.timer.as_ref().filter(|_| self.may_revert || !self.has_no_unconfirmed_change)
        else {
            return Ok(());
        };
        let has_timer = self.configuration(ConfigStore::Running).await?.has_path(&timer.needs);
        if let Some(pending) = timer.pending.as_ref().filter(|_| has_timer)
            && pending
                .shows
                .is_match(&self.connection()?.run_unchecked(&DeviceCommand::new(&pending.command)).await?.join("\n"))
        {
            return Err(Error::new("an earlier change to the device is waiting to be confirmed or rolled back")
                .hint(format!("wait for its timer, which `{}` shows", pending.command)));
        }
        self.has_no_unconfirmed_change = true;
        Ok(())
    }

    /// Records when an in-session revert timer will end. Only the session that started such a timer can stop it, and no
    /// command shows it.
    pub(super) fn record_session_timer(&mut self, push: &ConfigPush) {
        if push.keeps_session_open() {
            self.session_timer_end = push.timer_end();
        }
    }

    pub(super) fn require_timer_ended(&self) -> Result<()> {
        match self.session_timer_end.and_then(|end| end.checked_duration_since(Instant::now())) {
            Some(left) => Err(Error::new("an earlier change to the device is waiting to be rolled back")
                .hint(format!("its timer runs for {} s more", left.as_secs()))),
            None => Ok(()),
        }
    }

    /// Runs the guard's checks. With a revert timer, they run over a new connection, and the change is then confirmed.
    async fn verify_and_confirm(&mut self, change: &GuardedPush<'_>, push: &ConfigPush) -> Result<()> {
        let GuardedPush { guard, access, controller, .. } = *change;
        let Some(timer) = push.timer else { return self.verify(guard).await };
        let login = async {
            let mut connection = DeviceConnection::open(self.platform, access, controller).await?;
            connection.apply_settings(access).await.map(|()| connection)
        };
        let mut other = login.await.map_err(|error| error.context("a new login failed after the change"))?;
        let half_of_the_timer = Duration::from_secs(u64::from(push.minutes) * 30);
        let verified = run_checks(&mut other, &guard.checks, guard.retry_timeout.min(half_of_the_timer)).await;
        if !timer.in_session {
            // The change may have cut the first connection, so the new connection is the one that is kept.
            std::mem::swap(self.connection()?, &mut other);
        }
        tokio::spawn(other.close());
        verified?;
        self.confirm(push).await.map_err(|error| error.context("the change cannot be confirmed"))
    }

    async fn roll_back(
        &mut self,
        change: &GuardedPush<'_>,
        push: &ConfigPush,
        before: &DeviceConfig,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<()> {
        self.connect(change.access, change.controller).await?;
        if let Some(revert) = push.timer.and_then(|timer| timer.revert.as_ref()) {
            // An error is ignored: the timer may have run out, or never have started. The configuration is checked
            // below.
            let _ = self.run(&push.command(revert)).await;
        } else if push.keeps_session_open() {
            // If the session was lost, only the configuration shows whether the commit was made.
            if self.connection()?.is_configuring() || *self.configuration(ConfigStore::Running).await? != *before {
                self.record_session_timer(push);
                self.commit_inverse(push, before).await?;
            }
        } else if let Some(checkpoint) = checkpoint
            && *self.configuration(ConfigStore::Running).await? != *before
            && self.restore(checkpoint).await.is_err()
        {
            // The inverse commands below take back whatever is left.
            self.connect(change.access, change.controller).await?;
        }
        self.converge_back(before, change.statements).await
    }

    /// Undoes the change in the session that made it, and confirms the result. Confirming stops the timer, which would
    /// otherwise also undo later changes.
    async fn commit_inverse(&mut self, push: &ConfigPush, before: &DeviceConfig) -> Result<()> {
        if !self.connection()?.is_configuring() {
            return Err(Error::new("the session that could stop its timer was lost"));
        }
        let now = self.read_back_during(before).await?;
        let connection = self.connection()?;
        for statement in before.restore_from(&now) {
            if let Err(error) = connection.send_statement(&statement, true).await {
                self.disconnect().await;
                return Err(error);
            }
        }
        self.confirm(push).await
    }
}

/// Runs the checks in order, retrying each until it passes or the time is up. A check that has passed is not run again.
async fn run_checks(connection: &mut DeviceConnection, checks: &[OutputCheck], retry_timeout: Duration) -> Result<()> {
    let deadline = Instant::now().checked_add(retry_timeout);
    for check in checks {
        loop {
            let error = match connection.run(&check.command).await {
                Ok(output) if output.contains(&check.contains) => break,
                Ok(_) => Error::new(format!("`{}` does not show `{}`", check.command.line, check.contains)),
                Err(error) => error,
            };
            if !connection.is_usable() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(error.context("`verify` failed"));
            }
            sleep(CHECK_RETRY_INTERVAL).await;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_only_the_lines_that_save() {
        let is_allowed = |platform, line: &str| {
            let running = DeviceConfig::from_printed(Platform::named(platform).unwrap(), String::new());
            PushGuard::default().validate(&running, &[Statement::new(0, line)]).is_ok()
        };
        assert!(
            ["write-memory", "wrr-queue bandwidth 1 2", "description a ; wr"]
                .iter()
                .all(|line| is_allowed("ios", line))
        );
        assert!(!["do wr", "write memory", "vlan 2 ; copy run start"].iter().any(|line| is_allowed("nxos", line)));
    }

    #[test]
    fn recognises_the_commands_that_configure() {
        let configures = |line| DeviceCommand::new(line).configures();
        assert!(configures("show clock ; configure ; vlan 2"));
        assert!(["conf t", "configure", "configure replace flash:x", "copy tftp:x run"].into_iter().all(configures));
        assert!(
            !["configure confirm", "configure revert now", "copy run start", "show conf"].into_iter().any(configures)
        );
    }
}
