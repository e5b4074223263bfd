//! Types commands on a device's terminal and reads their replies.
//!
//! A reply starts after the echo of its command, and ends at the prompt that was learnt at login. Therefore neither
//! earlier unread output nor the way in which output is split into packets can shift a reply's boundaries.

mod reading;
mod setup;
mod text;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use self::reading::PartialEcho;
use super::command::{LITERAL_QUESTION_MARK, require_single_line};
use super::screen::Screen;
use super::{CliDialect, DeviceCommand, Platform, PromptAnswer};
use crate::value::{Error, Result};

/// A device scrolls a long line sideways, so only this many bytes at the line's end are sure to be echoed.
const ECHO_TAIL_LENGTH: usize = 24;

/// After a configuration's `end` and a prompt, this much silence shows that they were not the text of a banner.
const UNCLOSED_TEXT_DELAY: Duration = Duration::from_secs(2);

/// A pattern for a question that a device may ask, and the keys that answer it.
type ExpectedQuestion = (fancy_regex::Regex, String);

pub trait TerminalStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> TerminalStream for T {}

/// What a prompt such as `sw1(config)#` shows: the device's name, and its current mode.
#[derive(Clone, Debug, Default)]
pub struct DevicePrompt {
    name: String,
    /// The configuration mode, such as `(config-if)`.
    pub mode: Option<String>,
    pub is_enabled: bool,
}

impl DevicePrompt {
    pub fn is_configuring(&self) -> bool {
        self.mode.is_some()
    }
}

/// An interactive command-line session on a device's terminal.
pub struct Conversation {
    stream: Box<dyn TerminalStream>,
    platform: &'static Platform,
    screen: Screen,
    /// How long the device may stay silent.
    pub idle_timeout: Duration,
    pub dialect: Arc<CliDialect>,
    pub prompt: DevicePrompt,
    /// While true, a prompt with any name is accepted as the device's own. It ends when the device shows its full name
    /// outside configuration mode.
    accepts_any_name: bool,
    /// False from when a command is typed until its reply ends. If the reply is interrupted, it stays false, and the
    /// conversation cannot be used again.
    is_at_prompt: bool,
    is_closed: bool,
    typed_at: Instant,
    reply: Vec<String>,
    /// The index in `reply` of a prompt that has been followed only by log messages.
    prompt_at: Option<usize>,
    /// The unfinished line is a question that has already been handled.
    is_question_handled: bool,
    /// The index in `reply` of a pager prompt that has been followed only by log messages.
    pager_at: Option<usize>,
    partial_echo: Option<PartialEcho>,
    /// The error from a terminal setup command that the device rejected.
    terminal_setup_error: Option<Error>,
}

/// What ended the reading of a reply.
#[derive(PartialEq)]
enum ReadEnd {
    DevicePrompt,
    ExpectedQuestion,
}

impl Conversation {
    pub async fn start(
        stream: Box<dyn TerminalStream>,
        platform: &'static Platform,
        dialect: Arc<CliDialect>,
        idle_timeout: Duration,
    ) -> Result<Self> {
        let mut this = Self {
            stream,
            platform,
            screen: Screen::default(),
            idle_timeout,
            dialect,
            prompt: DevicePrompt::default(),
            accepts_any_name: true,
            is_at_prompt: false,
            is_closed: false,
            typed_at: Instant::now(),
            reply: Vec::new(),
            prompt_at: None,
            is_question_handled: false,
            pager_at: None,
            partial_echo: None,
            terminal_setup_error: None,
        };
        this.initialize().await?;
        Ok(this)
    }

    /// Whether another command can be sent: the last reply was read to its end, and the device has not disconnected
    /// since.
    pub fn is_usable(&mut self) -> bool {
        let mut buffer = [0; 1024];
        while let Some(read) = self.stream.read(&mut buffer).now_or_never() {
            match read {
                Ok(0) | Err(_) => return false,
                Ok(count) => self.screen.feed(&buffer[..count]),
            }
        }
        self.is_at_prompt
    }

    /// Sends a command, answers its questions, and returns the lines of its reply.
    pub async fn send_command(&mut self, command: &DeviceCommand) -> Result<Vec<String>> {
        let mut questions = compile_questions(&command.answers)?;
        self.type_line(&command.line).await?;
        if command.send_only {
            self.is_at_prompt = true;
            return Ok(Vec::new());
        }
        loop {
            let expected = if command.answer_all { questions.len().min(1) } else { questions.len() };
            match self.read_until_question(&questions[..expected]).await {
                Ok(Some(asked)) => self.send_keys(&questions.remove(asked).1).await?,
                Ok(None) if self.is_prompt_inside_banner(command).await? => continue,
                // The confirmed command may have ended the session, as `reload` does.
                Err(_) if self.is_closed && questions.is_empty() && !command.answers.is_empty() => break,
                Err(error) => return Err(error),
                Ok(None) => break,
            }
            if !command.answer_all {
                questions.clear();
            }
        }
        Ok(std::mem::take(&mut self.reply))
    }

    /// Reads until a question or the prompt. Returns the index of the question, or `None` at the prompt.
    async fn read_until_question(&mut self, questions: &[ExpectedQuestion]) -> Result<Option<usize>> {
        let mut asked = None;
        let stop = self.read_until(|line| {
            asked = questions.iter().position(|(question, _)| question.is_match(line).unwrap_or(false));
            asked.is_some()
        });
        Ok(if stop.await? == ReadEnd::ExpectedQuestion { asked } else { None })
    }

    /// Whether what looked like the prompt was really a line of a banner. An output filter may have cut off the
    /// banner's end, so the prompt counts as real if the device then stays silent.
    async fn is_prompt_inside_banner(&mut self, command: &DeviceCommand) -> Result<bool> {
        if self.platform.is_read_only(&command.line) && self.platform.grammar.ends_inside_banner(&self.reply) {
            self.is_at_prompt = false;
            self.is_at_prompt = self.falls_silent(self.dialect.quiet_period).await?;
        }
        Ok(!self.is_at_prompt)
    }

    /// Like `send_command`, for a command that prints a configuration, whose banners may even contain the device's
    /// prompt.
    pub async fn read_configuration(&mut self, line: &str) -> Result<Vec<String>> {
        self.type_line(line).await?;
        loop {
            self.read_until(|_| false).await?;
            if !self.platform.grammar.ends_inside_banner(&self.reply) {
                return Ok(self.take_configuration());
            }
            self.is_at_prompt = false;
            // A line may only look as if it opened a block of text, which then is never closed.
            if self.reply.iter().rfind(|line| !line.trim().is_empty()) != Some(&self.platform.end) {
                self.receive().await?;
            } else if self.falls_silent(UNCLOSED_TEXT_DELAY).await? {
                self.is_at_prompt = true;
                return Ok(self.take_configuration());
            }
        }
    }

    /// Takes the reply without the log messages that were printed in the middle of it. A log message that a description
    /// or a banner quotes is kept.
    fn take_configuration(&mut self) -> Vec<String> {
        let (mut lines, mut outside_banners) = (Vec::new(), 0);
        for line in std::mem::take(&mut self.reply) {
            let is_message = !line.starts_with(' ') && self.platform.log_message.is_match(&line);
            if is_message && !self.platform.grammar.ends_inside_banner(&lines[outside_banners..]) {
                lines.pop_if(|before| before.trim().is_empty());
                outside_banners = lines.len();
            } else {
                lines.push(line);
            }
        }
        lines
    }

    /// Types a line and reads up to its echo.
    async fn type_line(&mut self, line: &str) -> Result<()> {
        require_single_line(line, "a command")?;
        tracing::debug!(command = %self.platform.grammar.hide_secrets(line), "sending");
        self.accepts_any_name |= self.platform.renames.is_match(line);
        self.send_keys(&format!("{line}\r")).await?;
        let sent = line.replace(LITERAL_QUESTION_MARK, "?");
        loop {
            let line = self.read_line().await?;
            if self.is_echo(&line, sent.trim()) {
                self.start_reply();
                let missing = self.split_prompt(&line).and_then(|(_, typed)| sent.trim().strip_prefix(typed));
                self.partial_echo = missing.filter(|missing| !missing.is_empty()).map(|missing| PartialEcho {
                    sent: sent.trim().into(),
                    missing: missing.trim().into(),
                    is_cut_by_log_message: false,
                });
                return Ok(());
            }
        }
    }

    fn is_echo(&self, line: &str, sent: &str) -> bool {
        let after_prompt = self.split_prompt(line).map(|(_, typed)| typed);
        let tail = &sent[sent.floor_char_boundary(sent.len().saturating_sub(ECHO_TAIL_LENGTH))..];
        // A log message can cut the echo short, or leave it without a prompt.
        after_prompt.unwrap_or(line).trim() == sent
            || after_prompt.is_some_and(|typed| !typed.is_empty() && sent.starts_with(typed))
            || (tail.len() < sent.len() && line.trim_end().ends_with(tail))
            || line
                .trim_end()
                .strip_suffix(sent)
                .is_some_and(|before| !sent.is_empty() && self.waiting_prompt(before).is_some())
            || (sent.is_empty() && self.waiting_prompt(line).is_some())
    }

    fn start_reply(&mut self) {
        self.reply = Vec::new();
        self.prompt_at = None;
        self.pager_at = None;
        self.partial_echo = None;
        self.is_question_handled = false;
    }

    async fn read_reply(&mut self) -> Result<Vec<String>> {
        self.start_reply();
        self.read_until(|_| false).await?;
        Ok(std::mem::take(&mut self.reply))
    }

    async fn send_keys(&mut self, keys: &str) -> Result<()> {
        self.is_at_prompt = false;
        self.typed_at = Instant::now();
        match timeout(self.idle_timeout, self.stream.write_all(keys.as_bytes())).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Error::new("the connection was lost")),
        }
    }
}

fn compile_questions(answers: &[PromptAnswer]) -> Result<Vec<ExpectedQuestion>> {
    answers.iter().map(|answer| Ok((answer.prompt_regex()?, answer.keystrokes()?))).collect()
}

#[cfg(test)]
mod tests;
