//! A login on a device: its terminal, its modes, and whether it took each command.

use std::sync::Arc;
use std::time::Duration;

use super::config::Statement;
use super::conversation::Conversation;
use super::dialect::any_matches;
use super::{Command, Dialect, OnFailure, Platform};
use crate::controller::{Controller, Secrets};
use crate::ssh::{SshSession, SshSettings};
use crate::value::{Error, Result};

/// How a task wants to be logged in.
#[derive(Clone)]
pub struct Access {
    pub ssh: SshSettings,
    pub enable: bool,
    pub enable_password: Option<String>,
    /// How long the device may stay silent.
    pub patience: Duration,
    pub dialect: Arc<Dialect>,
}

pub(super) struct Link {
    session: SshSession,
    conversation: Conversation,
    platform: &'static Platform,
    settings: SshSettings,
    /// It was we who entered enable mode, and not the login itself.
    raised: bool,
    /// The enable password with which the last attempt failed, where that was put up with.
    refused: Option<Option<String>>,
}

impl Link {
    pub async fn open(platform: &'static Platform, access: &Access, controller: &Controller) -> Result<Self> {
        let session = SshSession::connect(&access.ssh, controller).await?;
        let terminal = Box::new(session.open_shell().await?);
        tracing::debug!("waiting for the first prompt");
        let conversation = Conversation::start(terminal, platform, access.dialect.clone(), access.patience).await;
        let conversation = conversation.map_err(|error| error.context("no prompt after the login"))?;
        Ok(Self { session, conversation, platform, settings: access.ssh.clone(), raised: false, refused: None })
    }

    pub fn serves(&mut self, access: &Access) -> bool {
        self.settings == access.ssh && self.is_usable()
    }

    pub fn is_usable(&mut self) -> bool {
        self.conversation.is_usable()
    }

    pub fn is_configuring(&self) -> bool {
        self.conversation.prompt.configuring
    }

    pub async fn close(self) {
        self.session.close().await;
    }

    /// Enters or leaves enable mode, as the task wants it.
    pub async fn adopt(&mut self, access: &Access) -> Result<()> {
        self.conversation.patience = access.patience;
        self.conversation.dialect = access.dialect.clone();
        let password = &access.enable_password;
        let would_fail_again =
            self.refused.as_ref() == Some(password) && !matches!(access.dialect.on_enable_failure, OnFailure::Fail);
        if access.enable && !self.conversation.prompt.enabled && !would_fail_again {
            self.conversation.enable(access.ssh.user.as_deref(), password.as_deref()).await?;
            self.raised = self.conversation.prompt.enabled;
            self.refused = (!self.raised).then(|| password.clone());
        } else if !access.enable && std::mem::take(&mut self.raised) {
            self.leave_configuration().await?;
            self.run(&Command::new(&self.platform.enable.leave)).await?;
        }
        self.conversation.judge_terminal()
    }

    pub fn prompt_ending(&self) -> &'static str {
        match (self.conversation.prompt.configuring, self.conversation.prompt.enabled) {
            (true, _) => "(config)#",
            (false, true) => "#",
            (false, false) => ">",
        }
    }

    /// After a refusal in words that are not known here, the lines would be typed as ordinary commands.
    pub async fn enter_configuration(&mut self, command: &Command) -> Result<()> {
        let reply = self.run(command).await?;
        if self.is_configuring() || reply.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!("`{}` did not enter configuration mode: {reply}", command.line)))
    }

    pub async fn leave_configuration(&mut self) -> Result<()> {
        if self.conversation.prompt.configuring && self.conversation.is_usable() {
            self.run(&Command::new(&self.platform.end)).await?;
        }
        Ok(())
    }

    pub async fn run(&mut self, command: &Command) -> Result<String> {
        let configuring = self.conversation.prompt.configuring;
        let reply = self.exchange(command).await?;
        self.judge(&command.line, &reply, configuring)
    }

    pub async fn read_configuration(&mut self, line: &str) -> Result<String> {
        self.leave_configuration().await?;
        let reply = self.conversation.ask_for_configuration(line).await;
        self.judge(line, &reply.map_err(|error| self.during(line, error))?, false)
    }

    /// Sends one statement in configuration mode. Unless it `is_new`, the device may say that it has it already.
    pub async fn state(&mut self, statement: &Statement, is_new: bool) -> Result<()> {
        let line = &statement.command.line;
        let mut reply = match (&statement.banner, self.platform.grammar.banner_invitation()) {
            (Some(banner), Some(invitation)) => {
                let (opening, text) = banner.typed(line);
                let reply = self.conversation.ask_with_text(&opening, invitation, &text).await;
                reply.map_err(|error| self.during(line, error))?
            }
            _ => self.exchange(&statement.command).await?,
        };
        if let Some(duplicate) = self.platform.duplicate.as_ref().filter(|_| !is_new) {
            reply.retain(|line| !duplicate.is_match(line));
        }
        self.judge(line, &reply, true).map(drop)
    }

    /// The reply, whether or not it is a rejection.
    pub async fn exchange(&mut self, command: &Command) -> Result<Vec<String>> {
        self.conversation.ask(command).await.map_err(|error| self.during(&command.line, error))
    }

    fn during(&self, line: &str, error: Error) -> Error {
        error.context(format!("`{}`", self.platform.grammar.hide_secrets(line)))
    }

    /// The reply as text, unless it is a rejection.
    fn judge(&self, line: &str, reply: &[String], configuring: bool) -> Result<String> {
        let platform = self.platform;
        // What a `show` command prints may quote an error. Its own comes first, at most after a line with a marker.
        let telling = if platform.only_reads(line.trim_start_matches("do ")) { 2 } else { reply.len() };
        let said = || {
            reply.iter().map(|line| line.trim()).filter(|line| !line.is_empty() && !platform.log_message.is_match(line))
        };
        let rejects = |line| if configuring { platform.rejects_configuration(line) } else { platform.is_error(line) };
        let is_rejected = match &self.conversation.dialect.errors[..] {
            [] => said().take(telling).any(rejects),
            errors => any_matches(errors, &format!("\n{}\n", reply.join("\n"))),
        };
        if !is_rejected {
            return Ok(reply.join("\n").trim().to_owned());
        }
        let mut reason = said().filter(|line| *line != "^").collect::<Vec<_>>().join("\n");
        // A reply is prose, in which the word `password` leads to no secret. It may quote the one that was sent.
        if let Some(secret) = platform.grammar.secret_in(line) {
            reason = reason.replace(secret, Secrets::MASK);
        }
        let error = Error::new(format!("the device rejected `{}`: {reason}", platform.grammar.hide_secrets(line)));
        if self.conversation.prompt.enabled {
            return Err(error);
        }
        Err(error.hint("if it needs enable mode, set `ansible_become: true` and `ansible_become_method: enable`"))
    }
}
