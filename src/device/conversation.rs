//! Typing commands and reading their replies.
//!
//! A reply starts after the echo of its command and ends at the prompt that was learnt, so neither what was left
//! unread nor the way in which the output was split can shift it.

mod login;
mod reading;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use self::reading::CutEcho;
use super::command::{LITERAL_QUESTION_MARK, one_line};
use super::screen::Screen;
use super::{Answer, Command, Dialect, Platform};
use crate::value::{Error, Result};

/// A device scrolls a long line sideways, so only this much of its end is sure to be echoed.
const ECHO_TAIL: usize = 24;

/// What a device may ask, and the keys that answer it.
type Question = (fancy_regex::Regex, String);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    name: String,
    pub configuring: bool,
    pub enabled: bool,
}

pub struct Conversation {
    stream: Box<dyn Stream>,
    platform: &'static Platform,
    screen: Screen,
    /// How long the device may stay silent.
    pub patience: Duration,
    pub dialect: Arc<Dialect>,
    pub prompt: Prompt,
    /// Any name is taken for the device's, until it shows its whole name outside configuration mode.
    renaming: bool,
    /// False from typing a command to the end of its reply, and so for good if that was interrupted.
    in_step: bool,
    closed: bool,
    typed_at: Instant,
    reply: Vec<String>,
    /// Where in `reply` a prompt was followed by nothing but log messages.
    prompt_at: Option<usize>,
    /// The current line is a question that has been dealt with.
    answered: bool,
    /// Where in `reply` the pager was followed by nothing but log messages.
    pager_at: Option<usize>,
    cut_echo: Option<CutEcho>,
    /// Why the terminal is not set up.
    terminal_refusal: Option<Error>,
}

#[derive(PartialEq)]
enum Stop {
    Prompt,
    Question,
}

impl Conversation {
    pub async fn start(
        stream: Box<dyn Stream>,
        platform: &'static Platform,
        dialect: Arc<Dialect>,
        patience: Duration,
    ) -> Result<Self> {
        let mut this = Self {
            stream,
            platform,
            screen: Screen::default(),
            patience,
            dialect,
            prompt: Prompt::default(),
            renaming: true,
            in_step: false,
            closed: false,
            typed_at: Instant::now(),
            reply: Vec::new(),
            prompt_at: None,
            answered: false,
            pager_at: None,
            cut_echo: None,
            terminal_refusal: None,
        };
        this.greet().await?;
        Ok(this)
    }

    /// Whether another command can be sent: the last one ended, and the device has not hung up since.
    pub fn is_usable(&mut self) -> bool {
        let mut buffer = [0; 1024];
        while let Some(read) = self.stream.read(&mut buffer).now_or_never() {
            match read {
                Ok(0) | Err(_) => return false,
                Ok(count) => self.screen.feed(&buffer[..count]),
            }
        }
        self.in_step
    }

    pub async fn ask(&mut self, command: &Command) -> Result<Vec<String>> {
        let mut questions = questions(&command.answers)?;
        self.enter(&command.line).await?;
        if command.send_only {
            self.in_step = true;
            return Ok(Vec::new());
        }
        loop {
            let expected = if command.answer_all { questions.len().min(1) } else { questions.len() };
            match self.read_to_one_of(&questions[..expected]).await {
                Ok(Some(asked)) => self.press(&questions.remove(asked).1).await?,
                Ok(None) if self.banner_goes_on(command).await? => continue,
                // What was confirmed may be the end of the session, as `reload` is.
                Err(_) if self.closed && questions.is_empty() && !command.answers.is_empty() => break,
                Err(error) => return Err(error),
                Ok(None) => break,
            }
            if !command.answer_all {
                questions.clear();
            }
        }
        Ok(std::mem::take(&mut self.reply))
    }

    /// Which of the questions was asked, or `None` at the prompt.
    async fn read_to_one_of(&mut self, questions: &[Question]) -> Result<Option<usize>> {
        let mut asked = None;
        let stop = self.read(|line| {
            asked = questions.iter().position(|(question, _)| question.is_match(line).unwrap_or(false));
            asked.is_some()
        });
        Ok(if stop.await? == Stop::Question { asked } else { None })
    }

    /// Whether the prompt was a line of a banner. A filter may have cut the banner's end off, so silence says no.
    async fn banner_goes_on(&mut self, command: &Command) -> Result<bool> {
        if self.platform.only_reads(&command.line) && self.platform.grammar.ends_inside_banner(&self.reply) {
            self.in_step = false;
            self.in_step = self.falls_silent(self.dialect.lull).await?;
        }
        Ok(!self.in_step)
    }

    /// As `ask`, for a configuration, whose banners may hold even the device's own prompt.
    pub async fn ask_for_configuration(&mut self, line: &str) -> Result<Vec<String>> {
        self.enter(line).await?;
        loop {
            self.read(|_| false).await?;
            if !self.platform.grammar.ends_inside_banner(&self.reply) {
                return Ok(self.take_configuration());
            }
            self.in_step = false;
            self.receive().await?;
        }
    }

    /// The reply without the log messages that came in between. A description or a banner may quote one.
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

    /// Sends the text only once the device asks for it, so that it is never read as commands.
    /// Its last line must be unlike the others.
    pub async fn ask_with_text(&mut self, line: &str, invitation: &regex::Regex, text: &str) -> Result<Vec<String>> {
        self.enter(line).await?;
        if self.read(|line| invitation.is_match(line)).await? == Stop::Prompt {
            return Ok(std::mem::take(&mut self.reply));
        }
        self.press(&format!("{}\r", text.replace('\n', "\r"))).await?;
        // NX-OS prompts for each line with `>`.
        while Some(self.line().await?.trim_start_matches("> ").trim()) != text.lines().last() {}
        self.finish().await
    }

    /// Types a line and reads up to its echo.
    async fn enter(&mut self, line: &str) -> Result<()> {
        one_line(line, "a command")?;
        tracing::debug!(command = %self.platform.grammar.hide_secrets(line), "sending");
        self.renaming |= self.platform.renames.is_match(line);
        self.press(&format!("{line}\r")).await?;
        let sent = line.replace(LITERAL_QUESTION_MARK, "?");
        loop {
            let line = self.line().await?;
            if self.is_echo(&line, sent.trim()) {
                self.start_reply();
                let missing = self.split(&line).and_then(|(_, typed)| sent.trim().strip_prefix(typed));
                self.cut_echo = missing.filter(|missing| !missing.is_empty()).map(|missing| CutEcho {
                    sent: sent.trim().into(),
                    missing: missing.trim().into(),
                    by_log_message: false,
                });
                return Ok(());
            }
        }
    }

    fn is_echo(&self, line: &str, sent: &str) -> bool {
        let after_prompt = self.split(line).map(|(_, typed)| typed);
        let tail = &sent[sent.floor_char_boundary(sent.len().saturating_sub(ECHO_TAIL))..];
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
        (self.reply, self.prompt_at, self.pager_at, self.cut_echo, self.answered) = Default::default();
    }

    async fn finish(&mut self) -> Result<Vec<String>> {
        self.start_reply();
        self.read(|_| false).await?;
        Ok(std::mem::take(&mut self.reply))
    }

    async fn press(&mut self, keys: &str) -> Result<()> {
        (self.in_step, self.typed_at) = (false, Instant::now());
        match timeout(self.patience, self.stream.write_all(keys.as_bytes())).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Error::new("the connection was lost")),
        }
    }
}

fn questions(answers: &[Answer]) -> Result<Vec<Question>> {
    answers.iter().map(|answer| Ok((answer.question()?, answer.keys()?))).collect()
}

#[cfg(test)]
mod tests;
