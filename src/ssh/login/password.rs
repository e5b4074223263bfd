//! Logging in with a password, by the `password` method or by `keyboard-interactive`.

use russh::MethodKind;
use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Challenge, Prompt};

use super::{Authenticator, await_reply};
use crate::ssh::role::ServerRole;
use crate::value::Result;

/// The most rounds of keyboard-interactive prompts in one login.
const MAX_CHALLENGES: usize = 8;

impl Authenticator<'_> {
    /// Tries the configured password. If there is none, or it has been sent already, the user is prompted for one.
    pub(super) async fn try_password(&mut self) -> Result<bool> {
        // Asking for the server's methods costs a round trip. That is skipped for devices, since nearly all allow
        // `password`.
        let is_guess = self.server_methods.is_none()
            && self.hop.settings.is_device
            && self.unsent_password.is_some()
            && self.password_method() == Some(MethodKind::Password);
        if self.server_methods.is_none() && !is_guess && self.try_none().await? {
            return Ok(true);
        }
        let was_given = self.unsent_password.is_some();
        let result = match self.password_method() {
            Some(MethodKind::Password) => self.send_password().await?,
            Some(_) => self.answer_challenges().await?,
            None if was_given => {
                self.add_hint("the password was not tried: the server or an ssh option rules passwords out");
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
            // The server rejected the method and not the password, so the password can be sent by another method.
            self.server_methods = Some(remaining_methods.to_vec());
            self.unsent_password = self.hop.settings.password.as_deref();
            return Box::pin(self.try_password()).await;
        }
        let is_accepted = self.record_result(if was_given { "the password" } else { "what was typed" }.into(), result);
        if !is_accepted && was_given && self.hop.options.role == ServerRole::Destination {
            self.add_hint("check `ansible_user` and `ansible_password`");
        }
        Ok(is_accepted)
    }

    fn password_method(&self) -> Option<MethodKind> {
        let methods = [MethodKind::Password, MethodKind::KeyboardInteractive].into_iter();
        methods.filter(|method| self.method_rank(*method).is_some()).min_by_key(|method| self.method_rank(*method))
    }

    async fn send_password(&mut self) -> Result<Option<AuthResult>> {
        let password = match self.unsent_password.take() {
            Some(password) => Some(password.to_owned()),
            None => self.prompt_user("Password: ", false).await?,
        };
        let Some(password) = password else { return Ok(None) };
        await_reply(self.timeout, self.handle.authenticate_password(self.user, password)).await.map(Some)
    }

    async fn answer_challenges(&mut self) -> Result<Option<AuthResult>> {
        let mut challenge =
            await_reply(self.timeout, self.handle.authenticate_keyboard_interactive_start(self.user, None)).await?;
        for _ in 0..MAX_CHALLENGES {
            let prompts = match challenge {
                Challenge::InfoRequest { prompts, .. } => prompts,
                Challenge::Success => return Ok(Some(AuthResult::Success)),
                Challenge::Failure { remaining_methods, partial_success } => {
                    return Ok(Some(AuthResult::Failure { remaining_methods, partial_success }));
                }
            };
            let mut answers = Vec::new();
            for prompt in &prompts {
                let Some(answer) = self.answer_prompt(prompt).await? else { return Ok(self.abandon()) };
                answers.push(answer);
            }
            challenge =
                await_reply(self.timeout, self.handle.authenticate_keyboard_interactive_respond(answers)).await?;
        }
        Ok(self.abandon())
    }

    /// Gives up on a keyboard-interactive exchange. The server is still waiting for an answer, so no other method can
    /// follow.
    fn abandon(&mut self) -> Option<AuthResult> {
        if self.hop.settings.password.is_some() && self.unsent_password.is_none() {
            self.rejected.push("the password alone".into());
        }
        self.is_abandoned = true;
        None
    }

    async fn answer_prompt(&mut self, Prompt { prompt, echo }: &Prompt) -> Result<Option<String>> {
        if *echo && ["user", "login"].iter().any(|word| prompt.to_lowercase().contains(word)) {
            return Ok(Some(self.user.into()));
        }
        let wants_password = self.hop.settings.password_prompt.as_ref().map_or(!echo, |text| prompt.contains(text));
        match self.unsent_password.take_if(|_| wants_password) {
            Some(password) => Ok(Some(password.into())),
            None => self.prompt_user(prompt, *echo).await,
        }
    }

    async fn prompt_user(&mut self, prompt: &str, echo: bool) -> Result<Option<String>> {
        let question = format!("({}@{}) {prompt}", self.user, self.hop.host);
        let answer = self.hop.settings.client.prompt_user(question, echo, &self.hop.options).await?;
        if answer.is_none() {
            self.add_hint(format!(
                "the server asks `{}`, and there is no terminal to ask on",
                prompt.trim().escape_debug()
            ));
        }
        Ok(answer)
    }
}
