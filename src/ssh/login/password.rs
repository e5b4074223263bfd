//! Logging in with a password, sent as such or as the answer to the server's question.

use russh::MethodKind;
use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Challenge, Prompt};

use super::{Login, reply};
use crate::ssh::role::ServerRole;
use crate::value::Result;

/// Rounds of questions in one login.
const MOST_CHALLENGES: usize = 8;

impl Login<'_> {
    /// With no password left to send, the person at the keyboard is asked.
    pub(super) async fn password(&mut self) -> Result<bool> {
        // Asking what the server takes costs a round trip, and nearly every device takes a password.
        let is_guess = self.offered.is_none()
            && self.stop.settings.is_device
            && self.unsent_password.is_some()
            && self.password_method() == Some(MethodKind::Password);
        if self.offered.is_none() && !is_guess && self.no_proof().await? {
            return Ok(true);
        }
        let was_given = self.unsent_password.is_some();
        let result = match self.password_method() {
            Some(MethodKind::Password) => self.send_password().await?,
            Some(_) => self.answer_challenges().await?,
            None if was_given => {
                self.hint("the password was not tried: the server or an ssh option rules passwords out");
                None
            }
            None => None,
        };
        let Some(result) = result else { return Ok(false) };
        if is_guess
            && let AuthResult::Failure { remaining_methods, partial_success: false } = &result
            && !remaining_methods.is_empty()
            && !remaining_methods.contains(&MethodKind::Password)
        {
            // It was the method that the server refused, and not the password.
            self.offered = Some(remaining_methods.to_vec());
            self.unsent_password = self.stop.settings.password.as_deref();
            return Box::pin(self.password()).await;
        }
        let took = self.took(if was_given { "the password" } else { "what was typed" }.into(), result);
        if !took && was_given && self.stop.options.role == ServerRole::Destination {
            self.hint("check `ansible_user` and `ansible_password`");
        }
        Ok(took)
    }

    fn password_method(&self) -> Option<MethodKind> {
        let methods = [MethodKind::Password, MethodKind::KeyboardInteractive].into_iter();
        methods.filter(|it| self.rank(*it).is_some()).min_by_key(|it| self.rank(*it))
    }

    async fn send_password(&mut self) -> Result<Option<AuthResult>> {
        let password = match self.unsent_password.take() {
            Some(password) => Some(password.to_owned()),
            None => self.ask("Password: ", false).await?,
        };
        let Some(password) = password else { return Ok(None) };
        reply(self.timeout, self.handle.authenticate_password(self.user, password)).await.map(Some)
    }

    async fn answer_challenges(&mut self) -> Result<Option<AuthResult>> {
        let mut challenge =
            reply(self.timeout, self.handle.authenticate_keyboard_interactive_start(self.user, None)).await?;
        for _ in 0..MOST_CHALLENGES {
            let prompts = match challenge {
                Challenge::InfoRequest { prompts, .. } => prompts,
                Challenge::Success => return Ok(Some(AuthResult::Success)),
                Challenge::Failure { remaining_methods, partial_success } => {
                    return Ok(Some(AuthResult::Failure { remaining_methods, partial_success }));
                }
            };
            let mut answers = Vec::new();
            for prompt in &prompts {
                let Some(answer) = self.answer(prompt).await? else { return Ok(self.abandon()) };
                answers.push(answer);
            }
            challenge = reply(self.timeout, self.handle.authenticate_keyboard_interactive_respond(answers)).await?;
        }
        Ok(self.abandon())
    }

    /// The server still waits for an answer, so no other method can follow.
    fn abandon(&mut self) -> Option<AuthResult> {
        if self.stop.settings.password.is_some() && self.unsent_password.is_none() {
            self.refused.push("the password alone".into());
        }
        self.is_abandoned = true;
        None
    }

    async fn answer(&mut self, Prompt { prompt, echo }: &Prompt) -> Result<Option<String>> {
        if *echo && ["user", "login"].iter().any(|word| prompt.to_lowercase().contains(word)) {
            return Ok(Some(self.user.into()));
        }
        let wants_password = self.stop.settings.password_prompt.as_ref().map_or(!echo, |text| prompt.contains(text));
        match self.unsent_password.take_if(|_| wants_password) {
            Some(password) => Ok(Some(password.into())),
            None => self.ask(prompt, *echo).await,
        }
    }

    async fn ask(&mut self, prompt: &str, echo: bool) -> Result<Option<String>> {
        let question = format!("({}@{}) {prompt}", self.user, self.stop.host);
        let answer = self.stop.settings.client.ask(question, echo, &self.stop.options).await?;
        if answer.is_none() {
            self.hint(format!(
                "the server asks `{}`, and there is no terminal to ask on",
                prompt.trim().escape_debug()
            ));
        }
        Ok(answer)
    }
}
