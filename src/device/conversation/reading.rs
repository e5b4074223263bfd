//! Finds the end of a reply among command output, log messages and pager prompts.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::{Conversation, DevicePrompt, ReadEnd};
use crate::device::dialect::any_matches;
use crate::value::{Error, Result};

/// A reply that keeps coming is abandoned after this multiple of the idle timeout.
const OVERALL_TIMEOUT_FACTOR: u32 = 20;
/// After this much silence, a prompt with another name is accepted as the device's own: something else has renamed the
/// device.
const RENAMED_PROMPT_DELAY: Duration = Duration::from_secs(5);

/// The echo of a command, of which only the start has arrived.
pub(super) struct PartialEcho {
    pub sent: String,
    pub missing: String,
    /// A log message interrupted the echo, so the rest of the echo is sure to come.
    pub is_cut_by_log_message: bool,
}

impl Conversation {
    /// Adds output to the reply until the prompt or a question appears.
    pub(super) async fn read_until(&mut self, mut is_question: impl FnMut(&str) -> bool) -> Result<ReadEnd> {
        loop {
            if let Some(stop) = self.scan(&mut is_question).await? {
                return Ok(stop);
            }
            let other_prompt = self.screen.possible_prompt().and_then(|waiting| self.any_prompt(&waiting));
            let Some(prompt) = other_prompt else {
                self.receive().await?;
                continue;
            };
            if !self.falls_silent(RENAMED_PROMPT_DELAY).await? {
                continue;
            }
            if self.platform.grammar.ends_inside_banner(&self.reply) {
                self.receive().await?;
            } else {
                self.accepts_any_name = true;
                self.end_reply_at(prompt);
                return Ok(ReadEnd::DevicePrompt);
            }
        }
    }

    /// Processes the output that has arrived since the last call. Returns `None` if the reply has not ended yet.
    pub(super) async fn scan(&mut self, is_question: &mut impl FnMut(&str) -> bool) -> Result<Option<ReadEnd>> {
        while let Some(line) = self.screen.next_line() {
            if self.take_line(line, is_question) {
                return Ok(Some(ReadEnd::ExpectedQuestion));
            }
        }
        if self.partial_echo.as_ref().is_some_and(|echo| echo.is_cut_by_log_message) {
            return Ok(None);
        }
        let waiting = self.screen.possible_prompt().unwrap_or_default();
        if let Some(prompt) = self.waiting_prompt(&waiting).or_else(|| self.prompt_before_log_message()) {
            self.end_reply_at(prompt);
            return Ok(Some(ReadEnd::DevicePrompt));
        } else if self.platform.pager.is_match(&waiting) {
            self.screen.erase_current();
            self.request_next_page().await?;
        } else if let Some(at) =
            self.pager_at.take_if(|_| self.reply.last().is_some_and(|line| self.platform.log_message.is_match(line)))
        {
            self.reply[at].clear();
            self.request_next_page().await?;
        } else if !self.is_question_handled
            && !waiting.is_empty()
            && self.may_be_question(&waiting)
            && is_question(&waiting)
        {
            self.is_question_handled = true;
            return Ok(Some(ReadEnd::ExpectedQuestion));
        }
        Ok(None)
    }

    /// Adds a finished line to the reply, and returns whether the line is a question.
    fn take_line(&mut self, line: String, is_question: &mut impl FnMut(&str) -> bool) -> bool {
        if self.continues_echo(&line) {
            return false;
        }
        let log_message = &self.platform.log_message;
        // Some devices start a log message right after the prompt.
        if let Some((_, message)) =
            self.split_prompt(&line).filter(|(prompt, typed)| self.has_own_name(prompt) && log_message.is_match(typed))
        {
            self.prompt_at.get_or_insert(self.reply.len());
            self.reply.extend([line.trim_end().trim_end_matches(message).to_owned(), message.to_owned()]);
            return false;
        }
        let is_prompt = self.own_prompt(&line).is_some();
        if is_prompt {
            self.prompt_at.get_or_insert(self.reply.len());
        } else if self.platform.pager.is_match(&line) {
            self.pager_at = Some(self.reply.len());
        } else if self.prompt_at.or(self.pager_at).is_some() && !line.trim().is_empty() && !log_message.is_match(&line)
        {
            self.prompt_at = None;
            self.pager_at = None;
        }
        let asks = !std::mem::take(&mut self.is_question_handled) && !is_prompt && is_question(&line);
        self.reply.push(line);
        asks
    }

    /// Whether `line` belongs to an interrupted echo, and so not to the reply. After a log message, a device either
    /// continues the echo or starts it again.
    fn continues_echo(&mut self, line: &str) -> bool {
        let Some(mut echo) = self.partial_echo.take() else { return false };
        let line = line.trim();
        if line.is_empty() || self.platform.log_message.is_match(line) {
            echo.is_cut_by_log_message |= !line.is_empty();
        } else {
            let again = || echo.sent.strip_prefix(self.split_prompt(line)?.1);
            let Some(missing) = echo.missing.strip_prefix(line).or_else(again) else { return false };
            echo.missing = missing.trim().to_owned();
        }
        self.partial_echo = Some(echo).filter(|echo| !echo.missing.is_empty());
        true
    }

    /// Asks the pager for the next page. The overall timeout is not restarted, because a pager could otherwise go on
    /// for ever.
    async fn request_next_page(&mut self) -> Result<()> {
        let typed_at = self.typed_at;
        self.send_keys(" ").await?;
        self.typed_at = typed_at;
        Ok(())
    }

    /// Text that is the start of the prompt is never a question, however loose the pattern for questions is.
    fn may_be_question(&self, waiting: &str) -> bool {
        !self.prompt.name.starts_with(waiting.split('(').next().unwrap_or(waiting))
    }

    /// The prompt that came before the latest log messages. Not every device shows its prompt again after a log
    /// message.
    fn prompt_before_log_message(&self) -> Option<DevicePrompt> {
        let (prompt, after) = self.reply.get(self.prompt_at?..)?.split_first()?;
        after.last().filter(|line| self.platform.log_message.is_match(line)).and(self.own_prompt(prompt))
    }

    fn end_reply_at(&mut self, prompt: DevicePrompt) {
        tracing::debug!(lines = self.reply.len(), elapsed = ?self.typed_at.elapsed(), "at the prompt");
        self.reply.truncate(self.prompt_at.take().unwrap_or(self.reply.len()));
        self.accepts_any_name &= prompt.is_configuring();
        let name = if prompt.is_configuring() && !self.accepts_any_name {
            std::mem::take(&mut self.prompt.name)
        } else {
            prompt.name
        };
        self.prompt = DevicePrompt { name, ..prompt };
        self.is_at_prompt = true;
        self.pager_at = None;
        self.partial_echo = None;
    }

    /// Splits a line into a leading prompt, with any device name, and the text that was typed after it.
    pub(super) fn split_prompt<'a>(&self, line: &'a str) -> Option<(DevicePrompt, &'a str)> {
        // Testing for a match is far quicker than capturing the groups, and few lines are prompts.
        if !self.platform.prompt.is_match(line) {
            return None;
        }
        let found = self.platform.prompt.captures(line)?;
        let (mode, is_enabled) = (found.name("mode").map(|mode| mode.as_str().to_owned()), &found["level"] == "#");
        Some((DevicePrompt { name: found["name"].to_owned(), mode, is_enabled }, line[found[0].len()..].trim()))
    }

    fn any_prompt(&self, line: &str) -> Option<DevicePrompt> {
        self.split_prompt(line).filter(|(_, typed)| typed.is_empty()).map(|(prompt, _)| prompt)
    }

    fn own_prompt(&self, line: &str) -> Option<DevicePrompt> {
        self.any_prompt(line).filter(|prompt| self.has_own_name(prompt))
    }

    /// Whether the prompt has this device's name. A device shortens a long name in configuration mode.
    fn has_own_name(&self, prompt: &DevicePrompt) -> bool {
        let is_shortened = prompt.is_configuring() && self.prompt.name.starts_with(&prompt.name);
        self.accepts_any_name || is_shortened || prompt.name == self.prompt.name
    }

    /// Parses `line` as the device's own prompt, or as a custom prompt that the host's variables describe.
    pub(super) fn waiting_prompt(&self, line: &str) -> Option<DevicePrompt> {
        if let Some(prompt) = self.any_prompt(line) {
            return Some(prompt).filter(|prompt| self.has_own_name(prompt));
        }
        let mode = line.find("(conf").and_then(|start| line[start..].split_inclusive(')').next()).map(str::to_owned);
        let is_enabled = !line.trim_end().ends_with('>');
        let is_described = !line.is_empty() && any_matches(&self.dialect.prompts, &format!("\n{line}"));
        is_described.then(|| DevicePrompt { name: self.prompt.name.clone(), mode, is_enabled })
    }

    pub(super) async fn read_line(&mut self) -> Result<String> {
        loop {
            match self.screen.next_line() {
                Some(line) => return Ok(line),
                None => self.receive().await?,
            }
        }
    }

    /// Whether no output arrives for `quiet_period`. The wait is capped at half of the idle timeout, so that it does
    /// not make the device count as unresponsive.
    pub(super) async fn falls_silent(&mut self, quiet_period: Duration) -> Result<bool> {
        timeout(quiet_period.min(self.idle_timeout / 2), self.receive())
            .await
            .map_or(Ok(true), |more| more.map(|()| false))
    }

    pub(super) async fn receive(&mut self) -> Result<()> {
        let mut buffer = Vec::with_capacity(32 << 10);
        let overall = self.idle_timeout.saturating_mul(OVERALL_TIMEOUT_FACTOR);
        match timeout(self.idle_timeout, self.stream.read_buf(&mut buffer)).await {
            Ok(Ok(0) | Err(_)) => {
                self.is_closed = true;
                Err(Error::new("the connection was lost"))
            }
            Ok(Ok(_)) if self.typed_at.elapsed() > overall => {
                Err(self.timeout_error(format!("no prompt within {overall:?}")))
            }
            Ok(Ok(_)) => {
                self.screen.feed(&buffer);
                Ok(())
            }
            Err(_) => Err(self.timeout_error(format!("the device was silent for {:?}", self.idle_timeout))),
        }
    }

    fn timeout_error(&self, message: String) -> Error {
        let current = self.screen.current();
        let last = self.reply.iter().map(String::as_str).chain([&*current]).rfind(|line| !line.trim().is_empty());
        let error = match last {
            Some(last) => Error::new(format!("{message}, after `{}`", self.platform.grammar.hide_secrets(last.trim()))),
            None => Error::new(message),
        };
        error.hint("if it is slow, raise `ansible_command_timeout`; if it asks a question, give `prompt` and `answer`")
    }
}
