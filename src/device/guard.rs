//! A push that stays only if it proves itself: arm the timer, push, log in afresh, verify, confirm.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::config::{Config, Statement};
use super::link::{Access, Link};
use super::transaction::Push;
use super::{Command, Device, Platform, Store};
use crate::controller::Controller;
use crate::value::{Error, Result};

const PAUSE: Duration = Duration::from_millis(500);

static SAVES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^(do +)?(wr(i|it|ite)?( |$)|cop?y? +\S+ +(nvram:)?st)").expect("valid"));
static COMMITS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)^(commi|abort|conf\w*( [tsd]|$))").expect("valid"));
static CONFIGURES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^\s*(conf\w*( +([tsdnm]|rep).*)?|cop?y? +\S+ +(system:)?ru.*|rollback .*)$").expect("valid")
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    /// For the device's own revert timer.
    pub minutes: Option<u32>,
    pub checks: Vec<Check>,
    /// For how long checks that do not hold are tried again.
    pub patience: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: Command,
    pub contains: String,
}

impl Guard {
    /// Fails unless a device with this configuration can be given these statements under the guard.
    pub fn admits(&self, running: &Config, statements: &[Statement]) -> Result<()> {
        self.timed_push(running, statements).map(drop)
    }

    fn timed_push(&self, running: &Config, statements: &[Statement]) -> Result<Option<Push>> {
        let commands = || statements.iter().flat_map(|it| running.platform().grammar.commands_in(&it.command.line));
        if let Some(saving) = commands().find(|it| SAVES.is_match(it)) {
            return Err(Error::new(format!("`{saving}` would save the change before it is confirmed")));
        }
        let Some(minutes) = self.minutes else { return Ok(None) };
        let timer = running.platform().timer()?;
        if let Some(early) = commands().find(|it| timer.push.commit.is_some() && COMMITS.is_match(it)) {
            return Err(Error::new(format!("`{early}` would make the change with no revert timer")));
        }
        if !running.has(&timer.needs) {
            return Err(Error::new(format!("the device has no revert timer without {}", timer.lacking)));
        }
        Ok(Some(Push::timed(timer, minutes)))
    }
}

impl Command {
    /// Whether it changes the configuration, or opens the way to that.
    pub fn configures(&self) -> bool {
        self.line.split(';').any(|part| CONFIGURES.is_match(part.trim_end()))
    }
}

impl Platform {
    pub(super) fn timer(&'static self) -> Result<&'static super::transaction::Timer> {
        self.timer.as_ref().ok_or_else(|| {
            Error::new(format!("`{}` has no revert timer, so a change cannot wait to be confirmed", self.name))
                .hint("`net_config` with `verify` alone takes a bad change back by the inverse commands")
        })
    }
}

impl Device {
    /// Makes the whole change or none of it.
    pub async fn configure_guarded(
        &mut self,
        statements: &[Statement],
        guard: &Guard,
        access: &Access,
        controller: &Controller,
    ) -> Result<()> {
        let before = self.configuration(Store::Running).await?;
        let push = guard.timed_push(&before, statements)?.unwrap_or_else(|| self.plain_push());
        // If this fails, the timer that is running is somebody else's, and must be left alone.
        self.begin(&push).await?;
        self.unsettled_until = None;
        let proven = async {
            self.send(&push, statements, &before).await?;
            self.note_session_timer(&push);
            self.prove(&push, guard, access, controller).await
        };
        let Err(mut error) = proven.await else { return Ok(()) };
        let taken_back = self.take_back(&push, &before, access, controller).await;
        let timer = push.timer.filter(|timer| timer.revert.is_some() || self.unsettled_until.is_some());
        let outcome = match (taken_back, timer) {
            (Ok(()), _) => "the change was taken back".to_owned(),
            (Err(cause), None) => format!("the change could NOT be taken back: {}", cause.message),
            (Err(cause), Some(_)) => {
                self.may_revert = true;
                format!("the device takes the change back by itself within {} min ({})", push.minutes, cause.message)
            }
        };
        error.message = format!("{}; {outcome}", error.message);
        Err(error)
    }

    pub async fn verify(&mut self, guard: &Guard) -> Result<()> {
        self.leave_configuration().await?;
        verify(self.link()?, &guard.checks, guard.patience).await
    }

    /// Fails while a change awaits its confirmation, since what the device shows may be gone in a minute.
    pub async fn require_settled(&mut self) -> Result<()> {
        self.require_timer_ended()?;
        let Some(timer) = self.platform.timer.as_ref().filter(|_| self.may_revert || !self.is_settled) else {
            return Ok(());
        };
        let has_timer = self.configuration(Store::Running).await?.has(&timer.needs);
        if let Some(pending) = timer.pending.as_ref().filter(|_| has_timer)
            && pending.shows.is_match(&self.link()?.exchange(&Command::new(&pending.command)).await?.join("\n"))
        {
            return Err(Error::new("an earlier change to the device is waiting to be confirmed or taken back")
                .hint(format!("wait for its timer, which `{}` shows", pending.command)));
        }
        self.is_settled = true;
        Ok(())
    }

    /// Only the session that started it can stop it, and no command shows it.
    fn note_session_timer(&mut self, push: &Push) {
        if push.stays_open() {
            self.unsettled_until = Instant::now().checked_add(Duration::from_secs(u64::from(push.minutes) * 60));
        }
    }

    pub(super) fn require_timer_ended(&self) -> Result<()> {
        match self.unsettled_until.and_then(|end| end.checked_duration_since(Instant::now())) {
            Some(left) => Err(Error::new("an earlier change to the device is waiting to be taken back")
                .hint(format!("its timer runs for {} s more", left.as_secs()))),
            None => Ok(()),
        }
    }

    async fn prove(&mut self, push: &Push, guard: &Guard, access: &Access, controller: &Controller) -> Result<()> {
        let Some(timer) = push.timer else { return self.verify(guard).await };
        let login = async {
            let mut link = Link::open(self.platform, access, controller).await?;
            link.adopt(access).await.map(|()| link)
        };
        let mut other = login.await.map_err(|error| error.context("a new login failed after the change"))?;
        let half_of_the_timer = Duration::from_secs(u64::from(push.minutes) * 30);
        let verdict = verify(&mut other, &guard.checks, guard.patience.min(half_of_the_timer)).await;
        if !timer.in_session {
            // The change may have cut the first connection.
            std::mem::swap(self.link()?, &mut other);
        }
        tokio::spawn(other.close());
        verdict?;
        self.confirm(push).await.map_err(|error| error.context("the change cannot be confirmed"))
    }

    async fn take_back(
        &mut self,
        push: &Push,
        before: &Config,
        access: &Access,
        controller: &Controller,
    ) -> Result<()> {
        self.attend(access, controller).await?;
        if let Some(revert) = push.timer.and_then(|timer| timer.revert.as_ref()) {
            // The timer may have run out, or never have started. What counts is the configuration.
            let _ = self.run(&push.command(revert)).await;
        } else if push.stays_open() {
            // Without the session, only the configuration tells whether the commit was made.
            if self.link()?.is_configuring() || *self.configuration(Store::Running).await? != *before {
                self.note_session_timer(push);
                self.commit_inverse(push, before).await?;
            }
        }
        let inverse = before.restoring(&*self.configuration(Store::Running).await?);
        if inverse.is_empty() {
            return Ok(());
        }
        self.configure(&inverse, None).await?;
        match before.restoring(&*self.configuration(Store::Running).await?).last() {
            Some(left) => {
                let line = self.platform.grammar.hide_secrets(&left.command.line);
                Err(Error::new(format!("the device does not confirm `{line}`")))
            }
            None => Ok(()),
        }
    }

    /// Undoes the change in the session that made it. Confirming that stops the timer, which would undo later changes too.
    async fn commit_inverse(&mut self, push: &Push, before: &Config) -> Result<()> {
        let platform = self.platform;
        let link = self.link()?;
        if !link.is_configuring() {
            return Err(Error::new("the session that could stop its timer was lost"));
        }
        let now = before.showing(link.run(&Command::new(&platform.running)).await?);
        for statement in before.restoring(&now) {
            if let Err(error) = link.state(&statement, true).await {
                self.disconnect().await;
                return Err(error);
            }
        }
        self.confirm(push).await
    }
}

/// A check that has held once is not tried again.
async fn verify(link: &mut Link, checks: &[Check], patience: Duration) -> Result<()> {
    let deadline = Instant::now().checked_add(patience);
    for check in checks {
        loop {
            let error = match link.run(&check.command).await {
                Ok(output) if output.contains(&check.contains) => break,
                Ok(_) => Error::new(format!("`{}` does not show `{}`", check.command.line, check.contains)),
                Err(error) => error,
            };
            if !link.is_usable() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(error.context("`verify` failed"));
            }
            sleep(PAUSE).await;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_only_the_lines_that_save() {
        let admits = |platform, line: &str| {
            let running = Config::shown(Platform::named(platform).unwrap(), String::new());
            Guard::default().admits(&running, &[Statement::new(0, line)]).is_ok()
        };
        assert!(["write-memory", "wrr-queue bandwidth 1 2", "description a ; wr"].iter().all(|it| admits("ios", it)));
        assert!(!["do wr", "write memory", "vlan 2 ; copy run start"].iter().any(|it| admits("nxos", it)));
    }

    #[test]
    fn tells_the_commands_that_configure() {
        let configures = |line| Command::new(line).configures();
        assert!(configures("show clock ; configure ; vlan 2"));
        assert!(["conf t", "configure", "configure replace flash:x", "copy tftp:x run"].into_iter().all(configures));
        assert!(
            !["configure confirm", "configure revert now", "copy run start", "show conf"].into_iter().any(configures)
        );
    }
}
