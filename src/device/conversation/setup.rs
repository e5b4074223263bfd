//! The steps between logging in and the first command: initial questions, terminal setup and enable mode.

use std::time::Duration;

use super::{Conversation, ReadEnd};
use crate::device::DeviceCommand;
use crate::device::command::require_single_line;
use crate::device::dialect::{OnFailure, any_matches};
use crate::value::{Error, Result};

/// A comment, which every platform echoes and none acts on.
const PROBE: &str = "!";
/// After `enable`, an unrecognised question that is followed by this much silence is taken to ask for the password.
const UNKNOWN_QUESTION_DELAY: Duration = Duration::from_secs(1);
/// A device asks for the enable password this often before it gives up.
const MAX_ENABLE_ATTEMPTS: usize = 3;

impl Conversation {
    /// Waits for the first prompt and sets up the terminal. The device's name is learnt from the echo of a harmless
    /// command, because a line of a login banner can look like a prompt.
    pub(super) async fn initialize(&mut self) -> Result<()> {
        self.await_first_prompt().await.map_err(|mut error| {
            error.hints = vec![
                "if it asks a question, set `ansible_terminal_initial_prompt` and `ansible_terminal_initial_answer`"
                    .into(),
                "if that is its prompt, check `ansible_network_os` or set `ansible_terminal_stdout_re`".into(),
            ];
            error
        })?;
        self.send_keys(&format!("{PROBE}\r")).await?;
        self.accepts_any_name = true;
        let name = loop {
            let line = self.read_line().await?;
            if let Some(prompt) = line.trim_end().strip_suffix(PROBE).and_then(|before| self.waiting_prompt(before)) {
                break prompt.name;
            }
        };
        self.prompt.name = name;
        self.accepts_any_name = false;
        self.read_reply().await?;
        self.set_up_terminal().await
    }

    async fn await_first_prompt(&mut self) -> Result<()> {
        let dialect = self.dialect.clone();
        let mut questions = super::compile_questions(&dialect.initial_answers)?;
        loop {
            // An earlier line that looked like a prompt may have been part of a banner, so its name is not trusted.
            self.accepts_any_name = true;
            let expected = if dialect.expects_all_initial { questions.len().min(1) } else { questions.len() };
            if let Some(asked) = self.read_until_question(&questions[..expected]).await? {
                self.send_keys(&questions.remove(asked).1).await?;
            } else if questions.is_empty() {
                return Ok(());
            } else if dialect.expects_all_initial {
                self.receive().await?;
            } else if self.falls_silent(dialect.quiet_period).await? {
                // Only the silence shows that this is the prompt, and not a line of a banner before a question.
                return Ok(());
            }
        }
    }

    async fn set_up_terminal(&mut self) -> Result<()> {
        self.terminal_setup_error = None;
        for line in &self.platform.terminal {
            let reply = self
                .send_command(&DeviceCommand::new(line))
                .await
                .map_err(|error| error.context(format!("`{line}`")))?;
            if let Some(reason) = reply.iter().find(|line| self.platform.is_error(line)) {
                self.terminal_setup_error.get_or_insert(Error::new(format!("the device rejected `{line}`: {reason}")));
            }
        }
        Ok(())
    }

    /// If the device rejected the terminal setup, fails, warns or does nothing, as the host's variables say.
    pub fn check_terminal_setup(&self) -> Result<()> {
        self.terminal_setup_error.clone().map_or(Ok(()), |error| self.dialect.on_terminal_failure.handle(error))
    }

    /// Enters enable mode. If the terminal setup was rejected before, it is tried again with the higher privilege.
    pub async fn enable(&mut self, user: Option<&str>, password: Option<&str>) -> Result<()> {
        let Err(error) = self.try_to_enable(user, password).await else {
            return if self.terminal_setup_error.is_some() { self.set_up_terminal().await } else { Ok(()) };
        };
        let error = error.context("cannot enter enable mode");
        if !matches!(self.dialect.on_enable_failure, OnFailure::Fail) {
            for _ in 0..MAX_ENABLE_ATTEMPTS {
                if !self.is_at_prompt {
                    self.send_keys("\r").await?;
                    self.read_enable_question().await?;
                }
            }
        }
        if self.is_at_prompt { self.dialect.on_enable_failure.handle(error) } else { Err(error) }
    }

    /// Tries to enter enable mode, sending the password at most once.
    async fn try_to_enable(&mut self, user: Option<&str>, password: Option<&str>) -> Result<()> {
        self.type_line(&self.platform.enable.enter).await?;
        let mut question = self.read_enable_question().await.map_err(|error| {
            error.hint("if that asks for the enable password, set `runbook_enable_prompt` to a pattern for it")
        })?;
        if let Some(user) = user.filter(|_| question.as_deref().is_some_and(asks_for_user)) {
            require_single_line(user, "the user's name")?;
            self.send_keys(&format!("{user}\r")).await?;
            question = self.read_enable_question().await?;
        }
        if let Some(question) = question {
            let unanswered = || Error::new(format!("the device asks for a password, with `{question}`"));
            let password = password.filter(|_| !asks_for_user(&question));
            let password = password.ok_or_else(|| unanswered().hint("set `ansible_become_password`"))?;
            require_single_line(password, "the password")?;
            self.send_keys(&format!("{password}\r")).await?;
            if self.read_enable_question().await?.is_some() || !self.prompt.is_enabled {
                return Err(Error::new(format!(
                    "the device refused the password, which it asked for with `{question}`"
                ))
                .hint("check `ansible_become_password`"));
            }
        }
        if self.prompt.is_enabled { Ok(()) } else { Err(Error::new(self.reply.join("\n").trim())) }
    }

    /// Reads until the device asks a question, and returns the question. Returns `None` at the prompt.
    async fn read_enable_question(&mut self) -> Result<Option<String>> {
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
                return Ok((stop == ReadEnd::ExpectedQuestion).then_some(asked));
            }
            let waiting = self.screen.possible_prompt().unwrap_or_default().trim().to_owned();
            if self.is_question_handled || !waiting.ends_with([':', '?']) {
                self.receive().await?;
            } else if self.falls_silent(UNKNOWN_QUESTION_DELAY).await? {
                self.is_question_handled = true;
                return Ok(Some(waiting));
            }
        }
    }
}

fn asks_for_user(question: &str) -> bool {
    ["username:", "user name:", "user:", "login:"].iter().any(|known| question.eq_ignore_ascii_case(known))
}
