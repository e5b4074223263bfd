//! From the login to a prompt that takes commands: first questions, the terminal and enable mode.

use std::time::Duration;

use super::{Conversation, Stop};
use crate::device::Command;
use crate::device::command::one_line;
use crate::device::dialect::{OnFailure, any_matches};
use crate::value::{Error, Result};

/// A comment, which every platform echoes and none acts on.
const PROBE: &str = "!";
/// After this much silence, any question that `enable` brings is taken to be for its password.
const ODD_QUESTION: Duration = Duration::from_secs(1);
/// A device asks for the enable password this often before it gives up.
const ENABLE_ATTEMPTS: usize = 3;

impl Conversation {
    /// Learns the prompt from the echo of a harmless command, since a banner can look like one.
    pub(super) async fn greet(&mut self) -> Result<()> {
        self.await_first_prompt().await.map_err(|mut error| {
            error.hints = vec![
                "if it asks a question, set `ansible_terminal_initial_prompt` and `ansible_terminal_initial_answer`"
                    .into(),
                "if that is its prompt, check `ansible_network_os` or set `ansible_terminal_stdout_re`".into(),
            ];
            error
        })?;
        self.press(&format!("{PROBE}\r")).await?;
        self.renaming = true;
        let name = loop {
            let line = self.line().await?;
            if let Some(prompt) = line.trim_end().strip_suffix(PROBE).and_then(|before| self.waiting_prompt(before)) {
                break prompt.name;
            }
        };
        (self.prompt.name, self.renaming) = (name, false);
        self.finish().await?;
        self.set_terminal().await
    }

    async fn await_first_prompt(&mut self) -> Result<()> {
        let dialect = self.dialect.clone();
        let mut questions = super::questions(&dialect.initial_answers)?;
        loop {
            // What looked like a prompt so far says nothing about the name.
            self.renaming = true;
            let expected = if dialect.expects_all_initial { questions.len().min(1) } else { questions.len() };
            if let Some(asked) = self.read_to_one_of(&questions[..expected]).await? {
                self.press(&questions.remove(asked).1).await?;
            } else if questions.is_empty() {
                return Ok(());
            } else if dialect.expects_all_initial {
                self.receive().await?;
            } else if self.falls_silent(dialect.lull).await? {
                // Until now, it could have been a line of the banner before a question.
                return Ok(());
            }
        }
    }

    async fn set_terminal(&mut self) -> Result<()> {
        self.terminal_refusal = None;
        for line in &self.platform.terminal {
            let reply = self.ask(&Command::new(line)).await.map_err(|error| error.context(format!("`{line}`")))?;
            if let Some(reason) = reply.iter().find(|line| self.platform.is_error(line)) {
                self.terminal_refusal.get_or_insert(Error::new(format!("the device rejected `{line}`: {reason}")));
            }
        }
        Ok(())
    }

    /// Fails or warns if the terminal is not set up and the variables ask for that.
    pub fn judge_terminal(&self) -> Result<()> {
        self.terminal_refusal.clone().map_or(Ok(()), |error| self.dialect.on_terminal_failure.handle(error))
    }

    /// Enters enable mode, and sets the terminal up if that took more privilege than the login had.
    pub async fn enable(&mut self, user: Option<&str>, password: Option<&str>) -> Result<()> {
        let Err(error) = self.try_to_enable(user, password).await else {
            return if self.terminal_refusal.is_some() { self.set_terminal().await } else { Ok(()) };
        };
        let error = error.context("cannot enter enable mode");
        if !matches!(self.dialect.on_enable_failure, OnFailure::Fail) {
            for _ in 0..ENABLE_ATTEMPTS {
                if !self.in_step {
                    self.press("\r").await?;
                    self.enable_question().await?;
                }
            }
        }
        if self.in_step { self.dialect.on_enable_failure.handle(error) } else { Err(error) }
    }

    /// Sends the password once at most.
    async fn try_to_enable(&mut self, user: Option<&str>, password: Option<&str>) -> Result<()> {
        self.enter(&self.platform.enable.enter).await?;
        let mut question = self.enable_question().await.map_err(|error| {
            error.hint("if that asks for the enable password, set `runbook_enable_prompt` to a pattern for it")
        })?;
        if let Some(user) = user.filter(|_| question.as_deref().is_some_and(asks_for_user)) {
            one_line(user, "the user's name")?;
            self.press(&format!("{user}\r")).await?;
            question = self.enable_question().await?;
        }
        if let Some(question) = question {
            let unanswered = || Error::new(format!("the device asks for a password, with `{question}`"));
            let password = password.filter(|_| !asks_for_user(&question));
            let password = password.ok_or_else(|| unanswered().hint("set `ansible_become_password`"))?;
            one_line(password, "the password")?;
            self.press(&format!("{password}\r")).await?;
            if self.enable_question().await?.is_some() || !self.prompt.enabled {
                return Err(Error::new(format!(
                    "the device refused the password, which it asked for with `{question}`"
                ))
                .hint("check `ansible_become_password`"));
            }
        }
        if self.prompt.enabled { Ok(()) } else { Err(Error::new(self.reply.join("\n").trim())) }
    }

    /// What the device asks, or `None` at its prompt.
    async fn enable_question(&mut self) -> Result<Option<String>> {
        let (platform, dialect) = (self.platform, self.dialect.clone());
        let mut asked = String::new();
        loop {
            let mut is_question = |line: &str| {
                line.trim().clone_into(&mut asked);
                !platform.log_message.is_match(line)
                    && (platform.enable.question.is_match(line)
                        || asks_for_user(&asked)
                        || any_matches(&dialect.enable_questions, line))
            };
            if let Some(stop) = self.scan(&mut is_question).await? {
                return Ok((stop == Stop::Question).then_some(asked));
            }
            let waiting = self.screen.waiting().unwrap_or_default().trim().to_owned();
            if self.answered || !waiting.ends_with([':', '?']) {
                self.receive().await?;
            } else if self.falls_silent(ODD_QUESTION).await? {
                self.answered = true;
                return Ok(Some(waiting));
            }
        }
    }
}

fn asks_for_user(question: &str) -> bool {
    ["username:", "user name:", "user:", "login:"].iter().any(|known| question.eq_ignore_ascii_case(known))
}
