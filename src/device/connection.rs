//! A connection to a device: its terminal, its modes, and whether the device accepted each command.

use std::sync::Arc;
use std::time::Duration;

use super::config::Statement;
use super::conversation::Conversation;
use super::dialect::any_matches;
use super::{CliDialect, DeviceCommand, OnFailure, Platform};
use crate::controller::Controller;
use crate::ssh::{HostKey, SshSession, SshSettings};
use crate::value::{Error, Result};

/// No platform nests its configuration modes as deeply as this.
const MAX_MODE_DEPTH: usize = 12;
/// How many times the idle timeout a device may stay silent while it works through its whole configuration.
const SLOW_COMMAND_FACTOR: u32 = 5;

/// The settings with which a task connects to a device.
#[derive(Clone)]
pub(crate) struct DeviceAccess {
    pub ssh: SshSettings,
    pub enable: bool,
    pub enable_password: Option<String>,
    /// How long the device may stay silent.
    pub idle_timeout: Duration,
    pub dialect: Arc<CliDialect>,
}

impl DeviceAccess {
    fn answers_with_password(&self) -> bool {
        self.dialect.initial_answers.iter().any(|answer| {
            answer.prompt.to_lowercase().contains("assword")
                || [&self.ssh.password, &self.enable_password].iter().any(|known| known.as_ref() == Some(&answer.reply))
        })
    }
}

/// An open SSH session to a device, with the conversation on its terminal.
pub(super) struct DeviceConnection {
    session: SshSession,
    conversation: Conversation,
    platform: &'static Platform,
    settings: SshSettings,
    /// Whether runbook entered enable mode itself, as opposed to the login starting in it.
    has_entered_enable: bool,
    /// The mode that the prompt showed when runbook last entered configuration mode.
    outermost_mode: Option<String>,
    /// The enable password, or its absence, with which the last attempt failed, if that failure was tolerated.
    refused_password: Option<Option<String>>,
}

impl DeviceConnection {
    pub(super) async fn open(
        platform: &'static Platform,
        access: &DeviceAccess,
        controller: &Controller,
    ) -> Result<Self> {
        let session = SshSession::connect(&access.ssh, controller).await?;
        // Some devices let anyone in over SSH, and then ask for the password on the terminal.
        if let Some(changed) = session.changed_key().filter(|_| access.answers_with_password()) {
            return Err(changed.refusal("the device gets no password in `ansible_terminal_initial_answer`"));
        }
        let terminal = Box::new(session.open_shell().await?);
        tracing::debug!("waiting for the first prompt");
        let conversation = Conversation::start(terminal, platform, access.dialect.clone(), access.idle_timeout).await;
        let conversation = conversation.map_err(|error| error.context("no prompt after the login"))?;
        Ok(Self {
            session,
            conversation,
            platform,
            settings: access.ssh.clone(),
            has_entered_enable: false,
            outermost_mode: None,
            refused_password: None,
        })
    }

    /// Whether this connection is still usable, and was opened with the same SSH settings as `access`.
    pub(super) fn is_reusable_for(&mut self, access: &DeviceAccess) -> bool {
        self.settings == access.ssh && self.is_usable()
    }

    pub(super) fn host_key(&self) -> Option<&HostKey> {
        self.session.host_key()
    }

    pub(super) fn is_usable(&mut self) -> bool {
        self.conversation.is_usable()
    }

    pub(super) fn is_configuring(&self) -> bool {
        self.conversation.prompt.is_configuring()
    }

    pub(super) async fn close(self) {
        self.session.close().await;
    }

    /// Applies a task's settings to the connection, which includes entering or leaving enable mode.
    pub(super) async fn apply_settings(&mut self, access: &DeviceAccess) -> Result<()> {
        self.conversation.idle_timeout = access.idle_timeout;
        self.conversation.dialect = access.dialect.clone();
        let password = &access.enable_password;
        let would_fail_again = self.refused_password.as_ref() == Some(password)
            && !matches!(access.dialect.on_enable_failure, OnFailure::Fail);
        if access.enable && !self.conversation.prompt.is_enabled && !would_fail_again {
            let withheld = self.session.changed_key().filter(|_| password.is_some());
            let sendable = password.as_deref().filter(|_| withheld.is_none());
            let entered = self.conversation.enable(access.ssh.user.as_deref(), sendable).await;
            entered.map_err(|error| match withheld {
                Some(changed) => changed.refusal(&format!("{error}. No enable password is sent")),
                None => error,
            })?;
            self.has_entered_enable = self.conversation.prompt.is_enabled;
            self.refused_password = (!self.has_entered_enable).then(|| password.clone());
        } else if !access.enable && std::mem::take(&mut self.has_entered_enable) {
            self.leave_configuration().await?;
            self.run(&DeviceCommand::new(&self.platform.enable.leave)).await?;
        }
        self.conversation.check_terminal_setup()
    }

    pub(super) fn prompt_ending(&self) -> &'static str {
        match (self.conversation.prompt.is_configuring(), self.conversation.prompt.is_enabled) {
            (true, _) => "(config)#",
            (false, true) => "#",
            (false, false) => ">",
        }
    }

    /// Enters configuration mode, and checks the prompt. If the device refused with a message that the table does not
    /// know, the configuration lines would otherwise be typed as ordinary commands.
    pub(super) async fn enter_configuration(&mut self, command: &DeviceCommand) -> Result<()> {
        let reply = self.run(command).await?;
        self.outermost_mode.clone_from(&self.conversation.prompt.mode);
        if self.is_configuring() || reply.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!("`{}` did not enter configuration mode: {reply}", command.line)))
    }

    /// Runs a command that is about the configuration session as a whole, such as `commit`. It leaves any sub-mode
    /// first: EOS holds back the edits to an access list until then, and takes `abort` there to mean only those.
    pub(super) async fn run_on_session(&mut self, command: &DeviceCommand) -> Result<String> {
        self.leave_sub_modes().await?;
        self.run(command).await
    }

    /// Like `run_on_session`, for the command that drops the session. Edits that are rejected on the way out of their
    /// mode do not matter then.
    pub(super) async fn abort_session(&mut self, abort: &DeviceCommand) -> Result<()> {
        if self.leave_sub_modes().await.is_err() && self.is_usable() && self.is_in_sub_mode() {
            // A mode that `exit` cannot leave still has its edits, and the first `abort` may drop only those.
            self.run(abort).await?;
            if !self.is_configuring() {
                return Ok(());
            }
        }
        self.run_on_session(abort).await.map(drop)
    }

    async fn leave_sub_modes(&mut self) -> Result<()> {
        for _ in 0..MAX_MODE_DEPTH {
            if !self.is_in_sub_mode() {
                return Ok(());
            }
            self.run(&DeviceCommand::new("exit")).await?;
        }
        let mode = self.conversation.prompt.mode.as_deref().unwrap_or_default();
        Err(Error::new(format!("`exit` does not leave the mode `{mode}`")))
    }

    fn is_in_sub_mode(&self) -> bool {
        self.conversation
            .prompt
            .mode
            .as_ref()
            .zip(self.outermost_mode.as_ref())
            .is_some_and(|(now, outer)| now != outer)
    }

    /// Like `run`, for a command during which the device may stay silent for long.
    pub(super) async fn run_slow(&mut self, command: &DeviceCommand) -> Result<String> {
        let usual = self.conversation.idle_timeout;
        self.conversation.idle_timeout = usual.saturating_mul(SLOW_COMMAND_FACTOR);
        let reply = self.run(command).await;
        self.conversation.idle_timeout = usual;
        reply
    }

    pub(super) async fn leave_configuration(&mut self) -> Result<()> {
        if self.conversation.prompt.is_configuring() && self.conversation.is_usable() {
            self.run(&DeviceCommand::new(&self.platform.end)).await?;
        }
        Ok(())
    }

    pub(super) async fn run(&mut self, command: &DeviceCommand) -> Result<String> {
        let configuring = self.conversation.prompt.is_configuring();
        let reply = self.run_unchecked(command).await?;
        self.check_reply(&command.line, &reply, configuring)
    }

    pub(super) async fn read_configuration(&mut self, line: &str) -> Result<String> {
        self.leave_configuration().await?;
        let reply = self.conversation.read_configuration(line).await;
        self.check_reply(line, &reply.map_err(|error| self.error_with_command(line, error))?, false)
    }

    /// Sends one statement in configuration mode. Unless the statement `is_new`, a reply that the line already exists
    /// is not an error.
    pub(super) async fn send_statement(&mut self, statement: &Statement, is_new: bool) -> Result<()> {
        let line = &statement.command.line;
        let mut reply = match (&statement.banner, self.platform.grammar.banner_text_prompt()) {
            (Some(banner), Some(text_prompt)) => {
                let (opening, text) = banner.to_input(line);
                let reply = self.conversation.send_with_text(&opening, text_prompt, &text).await;
                reply.map_err(|error| self.error_with_command(line, error))?
            }
            _ => self.run_unchecked(&statement.command).await?,
        };
        if let Some(duplicate) = self.platform.duplicate.as_ref().filter(|_| !is_new) {
            reply.retain(|line| !duplicate.is_match(line));
        }
        self.check_reply(line, &reply, true).map(drop)
    }

    /// Sends a command and returns its reply, without checking whether the reply is a rejection.
    pub(super) async fn run_unchecked(&mut self, command: &DeviceCommand) -> Result<Vec<String>> {
        self.conversation.send_command(command).await.map_err(|error| self.error_with_command(&command.line, error))
    }

    fn error_with_command(&self, line: &str, error: Error) -> Error {
        error.context(format!("`{}`", self.platform.grammar.hide_secrets(line)))
    }

    /// Returns the reply as text, or an error if the reply rejects the command.
    fn check_reply(&self, line: &str, reply: &[String], configuring: bool) -> Result<String> {
        let platform = self.platform;
        // The output of a `show` command may quote an error. Its own error comes in the first line, or in the second
        // after a line with a `^` marker, so only those lines are checked.
        let lines_to_check = if platform.is_read_only(line.trim_start_matches("do ")) { 2 } else { reply.len() };
        let reply_lines = || {
            reply.iter().map(|line| line.trim()).filter(|line| !line.is_empty() && !platform.log_message.is_match(line))
        };
        let rejects = |line| if configuring { platform.rejects_configuration(line) } else { platform.is_error(line) };
        let is_rejected = match &self.conversation.dialect.errors[..] {
            [] => reply_lines().take(lines_to_check).any(rejects),
            errors => any_matches(errors, &format!("\n{}\n", reply.join("\n"))),
        };
        if !is_rejected {
            return Ok(reply.join("\n").trim().to_owned());
        }
        let reason = reply_lines().filter(|line| *line != "^").collect::<Vec<_>>().join("\n");
        // A reply is prose that may contain the word `password`, so only the secrets that were sent are hidden in it.
        let reason = platform.grammar.hide_quoted_secrets(line, reason);
        let error = Error::new(format!("the device rejected `{}`: {reason}", platform.grammar.hide_secrets(line)));
        if self.conversation.prompt.is_enabled {
            return Err(error);
        }
        Err(error.hint("if it needs enable mode, set `ansible_become: true` and `ansible_become_method: enable`"))
    }
}
