//! Becoming another user.

use futures::StreamExt;
use itertools::Itertools;
use tokio::io::AsyncWriteExt;

use super::pipes::Pipes;
use super::reply::{Reply, marker};
use super::script::quote;
use crate::value::{Error, Result};

const SUDO_PROMPT: &str = "runbook-sudo-password:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Sudo,
    Su,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Escalation {
    pub method: Method,
    pub user: String,
    pub password: Option<String>,
    /// The words that replace `sudo` or `su`.
    pub program: Option<Vec<String>>,
    pub flags: Option<Vec<String>>,
}

impl Escalation {
    /// Replaces the shell with one of the other user. The password is sent only when it is asked for.
    pub(super) async fn enter(&self, pipes: &mut Pipes) -> Result<()> {
        let marker = marker();
        let command = self.command(&format!("echo {marker} 0; echo {marker} 0 >&2; exec /bin/sh"));
        let command = command.iter().map(|word| quote(word)).join(" ");
        let mut answer = Some(format!("echo {marker} end; echo {marker} end >&2; exec {command}\n"));
        let (mut reply, mut answered) = (Reply::new(&marker), None);
        while !reply.has_exited() {
            if let Some(line) = answer.take() {
                // If the program has gone, its output says why.
                let _ = pipes.input.write_all(line.as_bytes()).await;
            }
            let printed = pipes.output.next().await;
            reply.add(printed.ok_or_else(|| Error::new(reply.said().replace(SUDO_PROMPT, "").trim()))?)?;
            let said = reply.said();
            if reply.ends() == 0 || answered.as_ref() == Some(&said) || !self.is_prompt(&said) {
                continue;
            }
            let missing = || {
                Error::new(format!("missing {} password", self.name()))
                    .hint("set `ansible_become_password`, or run with `--ask-become-pass`")
            };
            answer = Some(format!("{}\n", self.password.as_ref().ok_or_else(missing)?));
            if answered.replace(said).is_some() {
                return Err(Error::new(format!("incorrect {} password", self.name())));
            }
        }
        Ok(())
    }

    fn name(&self) -> &'static str {
        match self.method {
            Method::Sudo => "sudo",
            Method::Su => "su",
        }
    }

    /// `script` has no `$`, which `sudo -i` would expand.
    fn command(&self, script: &str) -> Vec<String> {
        let mut words = self.program.clone().unwrap_or_else(|| vec![self.name().into()]);
        match self.method {
            Method::Sudo => {
                let flags = self.flags.clone().unwrap_or_else(|| vec!["-H".into()]);
                // With this flag, which Ansible's default has, sudo would not ask for the password.
                words.extend(flags.into_iter().filter(|flag| flag != "-n" && flag != "--non-interactive"));
                words.extend(["-S", "-p", SUDO_PROMPT, "-u", &self.user, "/bin/sh", "-c", script].map(String::from));
            }
            Method::Su => {
                words.extend(self.flags.iter().flatten().cloned());
                words.extend([self.user.clone(), "-c".into(), format!("/bin/sh -c {}", quote(script))]);
            }
        }
        words
    }

    /// su's prompt is in the host's language.
    fn is_prompt(&self, said: &str) -> bool {
        match self.method {
            Method::Sudo => said.ends_with(SUDO_PROMPT),
            Method::Su => !said.contains('\n') && said.ends_with([':', '：']) && !said.ends_with("su:"),
        }
    }
}
