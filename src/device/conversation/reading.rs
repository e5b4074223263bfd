//! Finding the end of a reply among output, log messages and the pager.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::{Conversation, Prompt, Stop};
use crate::device::dialect::any_matches;
use crate::value::{Error, Result};

/// A reply that never falls silent is given up after this many times the limit on silence.
const OVERALL: u32 = 20;
/// After this much silence, a prompt with another name is the device's own: something else has renamed it.
const RENAMED: Duration = Duration::from_secs(5);

/// An echo that stopped short of its command.
pub(super) struct CutEcho {
    pub sent: String,
    pub missing: String,
    /// A log message cut it, so the rest is sure to come.
    pub by_log_message: bool,
}

impl Conversation {
    /// Adds to the reply, up to the prompt or a question.
    pub(super) async fn read(&mut self, mut is_question: impl FnMut(&str) -> bool) -> Result<Stop> {
        loop {
            if let Some(stop) = self.scan(&mut is_question).await? {
                return Ok(stop);
            }
            let stranger = self.screen.waiting().and_then(|waiting| self.any_prompt(&waiting));
            let Some(prompt) = stranger else {
                self.receive().await?;
                continue;
            };
            if !self.falls_silent(RENAMED).await? {
                continue;
            }
            if self.platform.grammar.ends_inside_banner(&self.reply) {
                self.receive().await?;
            } else {
                self.renaming = true;
                self.arrive_at(prompt);
                return Ok(Stop::Prompt);
            }
        }
    }

    /// Goes through what has come since the last time. `None` if that does not end the reply.
    pub(super) async fn scan(&mut self, is_question: &mut impl FnMut(&str) -> bool) -> Result<Option<Stop>> {
        while let Some(line) = self.screen.next_line() {
            if self.take_line(line, is_question) {
                return Ok(Some(Stop::Question));
            }
        }
        if self.cut_echo.as_ref().is_some_and(|echo| echo.by_log_message) {
            return Ok(None);
        }
        let waiting = self.screen.waiting().unwrap_or_default();
        if let Some(prompt) = self.waiting_prompt(&waiting).or_else(|| self.prompt_before_log_message()) {
            self.arrive_at(prompt);
            return Ok(Some(Stop::Prompt));
        } else if self.platform.pager.is_match(&waiting) {
            self.screen.erase_current();
            self.turn_page().await?;
        } else if let Some(at) =
            self.pager_at.take_if(|_| self.reply.last().is_some_and(|it| self.platform.log_message.is_match(it)))
        {
            self.reply[at].clear();
            self.turn_page().await?;
        } else if !self.answered && !waiting.is_empty() && self.could_ask(&waiting) && is_question(&waiting) {
            self.answered = true;
            return Ok(Some(Stop::Question));
        }
        Ok(None)
    }

    /// Whether the line is a question.
    fn take_line(&mut self, line: String, is_question: &mut impl FnMut(&str) -> bool) -> bool {
        if self.completes_echo(&line) {
            return false;
        }
        let log_message = &self.platform.log_message;
        // Some devices start a log message right after the prompt.
        if let Some((_, message)) =
            self.split(&line).filter(|(it, typed)| self.is_own(it) && log_message.is_match(typed))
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
            (self.prompt_at, self.pager_at) = (None, None);
        }
        let asks = !std::mem::take(&mut self.answered) && !is_prompt && is_question(&line);
        self.reply.push(line);
        asks
    }

    /// After a log message, a device goes on with the echo or starts it again. Neither belongs to the reply.
    fn completes_echo(&mut self, line: &str) -> bool {
        let Some(mut echo) = self.cut_echo.take() else { return false };
        let line = line.trim();
        if line.is_empty() || self.platform.log_message.is_match(line) {
            echo.by_log_message |= !line.is_empty();
        } else {
            let again = || echo.sent.strip_prefix(self.split(line)?.1);
            let Some(missing) = echo.missing.strip_prefix(line).or_else(again) else { return false };
            echo.missing = missing.trim().to_owned();
        }
        self.cut_echo = Some(echo).filter(|echo| !echo.missing.is_empty());
        true
    }

    /// The overall limit runs on, or a pager could go on for ever.
    async fn turn_page(&mut self) -> Result<()> {
        let typed_at = self.typed_at;
        self.press(" ").await?;
        self.typed_at = typed_at;
        Ok(())
    }

    /// The start of the prompt is no question, however loose the pattern for one is.
    fn could_ask(&self, waiting: &str) -> bool {
        !self.prompt.name.starts_with(waiting.split('(').next().unwrap_or(waiting))
    }

    /// Not every device shows its prompt again after a log message.
    fn prompt_before_log_message(&self) -> Option<Prompt> {
        let (prompt, after) = self.reply.get(self.prompt_at?..)?.split_first()?;
        after.last().filter(|line| self.platform.log_message.is_match(line)).and(self.own_prompt(prompt))
    }

    fn arrive_at(&mut self, prompt: Prompt) {
        tracing::debug!(lines = self.reply.len(), elapsed = ?self.typed_at.elapsed(), "at the prompt");
        self.reply.truncate(self.prompt_at.take().unwrap_or(self.reply.len()));
        self.renaming &= prompt.configuring;
        let name =
            if prompt.configuring && !self.renaming { std::mem::take(&mut self.prompt.name) } else { prompt.name };
        self.prompt = Prompt { name, ..prompt };
        (self.in_step, self.pager_at, self.cut_echo) = (true, None, None);
    }

    /// Any prompt at the start of the line, and what was typed after it.
    pub(super) fn split<'a>(&self, line: &'a str) -> Option<(Prompt, &'a str)> {
        // Far quicker than looking for the groups, and few lines are prompts.
        if !self.platform.prompt.is_match(line) {
            return None;
        }
        let found = self.platform.prompt.captures(line)?;
        let (configuring, enabled) = (found.name("mode").is_some(), &found["level"] == "#");
        Some((Prompt { name: found["name"].to_owned(), configuring, enabled }, line[found[0].len()..].trim()))
    }

    fn any_prompt(&self, line: &str) -> Option<Prompt> {
        self.split(line).filter(|(_, typed)| typed.is_empty()).map(|(prompt, _)| prompt)
    }

    fn own_prompt(&self, line: &str) -> Option<Prompt> {
        self.any_prompt(line).filter(|prompt| self.is_own(prompt))
    }

    /// A long name is shortened in configuration mode.
    fn is_own(&self, prompt: &Prompt) -> bool {
        let is_shortened = prompt.configuring && self.prompt.name.starts_with(&prompt.name);
        self.renaming || is_shortened || prompt.name == self.prompt.name
    }

    /// The device's own prompt, or one that only its variables describe.
    pub(super) fn waiting_prompt(&self, line: &str) -> Option<Prompt> {
        if let Some(prompt) = self.any_prompt(line) {
            return Some(prompt).filter(|prompt| self.is_own(prompt));
        }
        let (configuring, enabled) = (line.contains("(conf"), !line.trim_end().ends_with('>'));
        let is_described = !line.is_empty() && any_matches(&self.dialect.prompts, &format!("\n{line}"));
        is_described.then(|| Prompt { name: self.prompt.name.clone(), configuring, enabled })
    }

    pub(super) async fn line(&mut self) -> Result<String> {
        loop {
            match self.screen.next_line() {
                Some(line) => return Ok(line),
                None => self.receive().await?,
            }
        }
    }

    /// Waits for more, but not for so long that the device counts as gone.
    pub(super) async fn falls_silent(&mut self, lull: Duration) -> Result<bool> {
        timeout(lull.min(self.patience / 2), self.receive()).await.map_or(Ok(true), |more| more.map(|()| false))
    }

    pub(super) async fn receive(&mut self) -> Result<()> {
        let mut buffer = Vec::with_capacity(32 << 10);
        let overall = self.patience.saturating_mul(OVERALL);
        match timeout(self.patience, self.stream.read_buf(&mut buffer)).await {
            Ok(Ok(0) | Err(_)) => {
                self.closed = true;
                Err(Error::new("the connection was lost"))
            }
            Ok(Ok(_)) if self.typed_at.elapsed() > overall => {
                Err(self.gave_up(format!("no prompt within {overall:?}")))
            }
            Ok(Ok(_)) => {
                self.screen.feed(&buffer);
                Ok(())
            }
            Err(_) => Err(self.gave_up(format!("the device was silent for {:?}", self.patience))),
        }
    }

    fn gave_up(&self, message: String) -> Error {
        let current = self.screen.current();
        let last = self.reply.iter().map(String::as_str).chain([&*current]).rfind(|line| !line.trim().is_empty());
        let error = match last {
            Some(last) => Error::new(format!("{message}, after `{}`", self.platform.grammar.hide_secrets(last.trim()))),
            None => Error::new(message),
        };
        error.hint("if it is slow, raise `ansible_command_timeout`; if it asks a question, give `prompt` and `answer`")
    }
}
