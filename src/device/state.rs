//! One device for the length of a run: its login, and what is known of its configurations.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::config::{Config, Statement};
use super::link::{Access, Link};
use super::transaction::Push;
use super::{Command, Platform};
use crate::controller::Controller;
use crate::value::{Error, Result};

/// Which configuration of a device is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Store {
    Running,
    RunningWithDefaults,
    Startup,
}

/// The device takes a change back by itself unless it is confirmed in time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RevertTimer {
    pub minutes: u32,
    pub confirm_at_once: bool,
}

pub struct Device {
    pub(super) platform: &'static Platform,
    link: Option<Link>,
    /// Lines take effect together, where the platform can do it either way.
    pub uses_sessions: bool,
    /// A task's own commands have run, which may have moved the session to another context.
    pub was_typed_at: bool,
    /// When a timer that can be neither stopped nor asked about has run out.
    pub(super) unsettled_until: Option<Instant>,
    /// What has been read since the last change.
    read: HashMap<Store, Arc<Config>>,
    /// A revert timer was left running, so the configuration may change at any time.
    pub(super) may_revert: bool,
    /// The device has said that no earlier change awaits its confirmation.
    pub(super) is_settled: bool,
    /// What check mode would have sent, and how many of those changes it would have saved.
    assumed: Vec<Vec<Statement>>,
    assumed_saved: Option<usize>,
    predicted: HashMap<Store, Arc<Config>>,
}

impl Device {
    pub fn new(platform: &'static Platform) -> Self {
        let (read, assumed, predicted) = Default::default();
        Self {
            platform,
            link: None,
            uses_sessions: true,
            was_typed_at: false,
            unsettled_until: None,
            read,
            may_revert: false,
            is_settled: false,
            assumed,
            assumed_saved: None,
            predicted,
        }
    }

    /// Logs in, unless the last login still serves, and enters or leaves enable mode.
    pub async fn attend(&mut self, access: &Access, controller: &Controller) -> Result<()> {
        if !self.link.as_mut().is_some_and(|link| link.serves(access)) {
            self.disconnect().await;
            self.link = Some(Link::open(self.platform, access, controller).await?);
        }
        self.link()?.adopt(access).await
    }

    /// Some timers can be stopped only by the session that started them.
    pub fn needs_its_session(&self) -> bool {
        self.may_revert || self.was_typed_at
    }

    pub async fn disconnect(&mut self) {
        self.forget();
        if let Some(link) = self.link.take() {
            link.close().await;
        }
    }

    pub(super) fn link(&mut self) -> Result<&mut Link> {
        self.link.as_mut().ok_or_else(|| Error::new("the connection was closed"))
    }

    fn forget(&mut self) {
        self.read.clear();
        self.predicted.clear();
    }

    pub fn prompt_ending(&mut self) -> Result<&'static str> {
        Ok(self.link()?.prompt_ending())
    }

    pub async fn leave_configuration(&mut self) -> Result<()> {
        self.link()?.leave_configuration().await
    }

    pub async fn run(&mut self, command: &Command) -> Result<String> {
        if !self.platform.only_reads(&command.line) {
            self.forget();
        }
        self.link()?.run(command).await
    }

    /// The reply to a command that only reads, unless the device refuses it.
    pub async fn consult(&mut self, line: &'static str) -> Result<Option<String>> {
        let link = self.link()?;
        match link.run(&Command::new(line)).await {
            Err(_) if link.is_usable() => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub async fn configuration(&mut self, store: Store) -> Result<Arc<Config>> {
        if self.may_revert {
            self.forget();
        }
        if let Some(config) = self.read.get(&store) {
            return Ok(config.clone());
        }
        let platform = self.platform;
        let (line, what) = match store {
            Store::Running => (Some(&platform.running), "its configuration"),
            Store::RunningWithDefaults => (platform.running_with_defaults.as_ref(), "its defaults"),
            Store::Startup => (platform.startup.as_ref(), "its startup configuration"),
        };
        let line = line.ok_or_else(|| Error::new(format!("`{}` cannot show {what}", platform.name)))?;
        let mut config = Config::shown(platform, self.link()?.read_configuration(line).await?);
        if let Some(query) = platform.system_defaults.as_ref().filter(|_| store != Store::Startup) {
            // If the device refuses, the lines that depend on the answer are sent.
            config.learn_system_defaults(&self.link()?.exchange(&Command::new(query)).await?);
        }
        let config = Arc::new(config);
        self.read.insert(store, config.clone());
        Ok(config)
    }

    /// As [`Device::configuration`], after all that was assumed.
    pub async fn predicted(&mut self, store: Store) -> Result<Arc<Config>> {
        let (base, count) = match (store, self.assumed_saved) {
            (Store::Startup, Some(count)) => (Store::Running, count),
            (Store::Startup, None) => (store, 0),
            _ => (store, self.assumed.len()),
        };
        let real = self.configuration(base).await?;
        let predict = || self.assumed[..count].iter().fold(real, |config, change| Arc::new(config.after(change)));
        Ok(self.predicted.entry(store).or_insert_with(predict).clone())
    }

    pub fn assume_configured(&mut self, statements: &[Statement]) {
        self.assumed.push(statements.to_vec());
        self.predicted.retain(|store, _| *store != Store::Startup);
        self.predicted.values_mut().for_each(|config| *config = Arc::new(config.after(statements)));
    }

    pub fn has_assumed_changes(&self) -> bool {
        !self.assumed.is_empty()
    }

    pub fn assume_saved(&mut self) {
        self.assumed_saved = Some(self.assumed.len());
        self.predicted.remove(&Store::Startup);
    }

    /// Sends the statements one by one, up to the first that is rejected, and leaves configuration mode.
    pub async fn configure(&mut self, statements: &[Statement], timer: Option<RevertTimer>) -> Result<()> {
        let push = match timer {
            Some(timer) => Push::timed(self.platform.timer()?, timer.minutes),
            None => self.plain_push(),
        };
        let before = self.configuration(Store::Running).await?;
        self.begin(&push).await?;
        self.may_revert |= timer.is_some();
        self.send(&push, statements, &before).await?;
        if timer.is_some_and(|timer| timer.confirm_at_once) {
            self.confirm(&push).await?;
        }
        Ok(())
    }

    pub(super) fn plain_push(&self) -> Push {
        let direct = self.platform.push_without_session.as_ref().filter(|_| !self.uses_sessions);
        Push::plain(direct.unwrap_or(&self.platform.push))
    }

    /// What the device says that the statements would change, from a session that is then dropped.
    /// `None` if it cannot say, or if asking could do something.
    pub async fn rehearse(&mut self, statements: &[Statement]) -> Result<Option<String>> {
        let push = self.plain_push();
        let (Some(diff), Some(abort)) = (&push.transaction.diff, &push.transaction.abort) else { return Ok(None) };
        if statements.iter().any(|it| self.platform.grammar.acts_at_once(it)) {
            return Ok(None);
        }
        let before = self.configuration(Store::Running).await?;
        self.leave_configuration().await?;
        let link = self.link()?;
        link.enter_configuration(&push.command(&push.transaction.enter)).await?;
        let shown = async {
            for (statement, is_new) in statements.iter().zip(before.effects(statements)) {
                link.state(statement, is_new).await?;
            }
            link.run(&push.command(diff)).await
        };
        let shown = shown.await;
        if link.is_usable() {
            link.run(&push.command(abort)).await?;
        }
        shown.map(Some)
    }

    pub(super) async fn begin(&mut self, push: &Push) -> Result<()> {
        self.require_timer_ended()?;
        self.leave_configuration().await?;
        self.forget();
        let entered = self.link()?.enter_configuration(&push.command(&push.transaction.enter)).await;
        let Some(timer) = push.timer else { return entered };
        entered.map_err(|error| error.hint(format!("nothing was sent; the revert timer needs {}", timer.lacking)))
    }

    pub(super) async fn send(&mut self, push: &Push, statements: &[Statement], before: &Config) -> Result<()> {
        let link = self.link()?;
        let sent = async {
            for ((taken, statement), is_new) in statements.iter().enumerate().zip(before.effects(statements)) {
                link.state(statement, is_new).await.map_err(|error| match (taken, &push.transaction.commit) {
                    (1.., None) => {
                        error.hint(format!("the device had taken {taken} of the {} lines", statements.len()))
                    }
                    _ => error,
                })?;
            }
            if let Some(commit) = &push.transaction.commit {
                link.run(&push.command(commit)).await?;
            }
            Ok(())
        };
        if let Err(error) = sent.await {
            // The rejection is the news. If these fail too, the next task logs in afresh.
            if let Some(abort) = push.transaction.abort.as_ref().filter(|_| link.is_usable()) {
                let _ = link.run(&push.command(abort)).await;
            }
            let _ = link.leave_configuration().await;
            return Err(error);
        }
        if push.stays_open() { Ok(()) } else { link.leave_configuration().await }
    }

    pub(super) async fn confirm(&mut self, push: &Push) -> Result<()> {
        if let Some(timer) = push.timer {
            let reply = self.run(&push.command(&timer.confirm)).await?;
            if timer.too_late.as_ref().is_some_and(|too_late| too_late.is_match(&reply)) {
                return Err(Error::new("the revert timer had run out"));
            }
            (self.may_revert, self.unsettled_until) = (false, None);
        }
        self.leave_configuration().await
    }

    pub async fn save(&mut self) -> Result<()> {
        self.read.remove(&Store::Startup);
        self.predicted.remove(&Store::Startup);
        self.leave_configuration().await?;
        let platform = self.platform;
        let reply = self.link()?.run(&platform.save).await?;
        match &platform.saved {
            Some(saved) if !saved.is_match(&reply) => Err(Error::new(format!("the device did not save: {reply}"))),
            _ => Ok(()),
        }
    }
}
