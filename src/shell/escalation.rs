//! Privilege escalation (`become`) with `sudo` or `su`.

use futures::StreamExt;
use itertools::Itertools;
use tokio::io::AsyncWriteExt;

use super::pipes::ShellPipes;
use super::reply::{ScriptReply, new_marker};
use super::script::quote;
use crate::value::{Error, ErrorKind, Result};

const SUDO_PROMPT: &str = "runbook-sudo-password:";

/// The value of `become_method`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BecomeMethod {
    Sudo,
    Su,
}

/// A task's `become` settings.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Escalation {
    pub method: BecomeMethod,
    pub user: String,
    pub password: Option<String>,
    /// The command that is run instead of `sudo` or `su` (`become_exe`), split into words.
    pub program: Option<Vec<String>>,
    pub flags: Option<Vec<String>>,
    /// The directory to enter first, for a user who may not be in the one where the shell starts.
    pub directory: Option<String>,
}

/// Whether sudo has refused because of `requiretty`.
pub(super) fn needs_terminal(error: &Error) -> bool {
    error.message.contains("must have a tty")
}

/// A command line that runs `command` with a controlling terminal, which is all that `requiretty` asks for. The standard
/// streams go around that terminal, because it would merge them and change their bytes.
fn in_terminal(command: &str) -> String {
    let inner = quote(&format!("exec {command} <&7 >&8 2>&9 7<&- 8>&- 9>&-"));
    format!("env SHELL=/bin/sh script -qc {inner} /dev/null 7<&0 8>&1 9>&2 </dev/null >/dev/null")
}

impl Escalation {
    /// Replaces the shell behind `pipes` with a shell of the `become` user. The password is sent only after a prompt.
    pub(super) async fn switch_user(&self, pipes: &mut ShellPipes, has_terminal: bool) -> Result<()> {
        let marker = new_marker();
        let command = self.command(&format!("echo {marker} 0; echo {marker} 0 >&2; exec /bin/sh"));
        let command = command.iter().map(|word| quote(word)).join(" ");
        let command = if has_terminal { in_terminal(&command) } else { command };
        let enter = self.directory.as_ref().map(|path| format!("cd -- {} || exit; ", quote(path))).unwrap_or_default();
        let mut next_input = Some(format!("echo {marker} end; echo {marker} end >&2; {enter}exec {command}\n"));
        let mut reply = ScriptReply::new(&marker);
        let mut answered_prompt: Option<String> = None;
        while !reply.has_exited() {
            if let Some(line) = next_input.take() {
                // A failed write means that the program has exited. Its output, which is read next, gives the reason.
                let _ = pipes.input.write_all(line.as_bytes()).await;
            }
            let Some(chunk) = pipes.output.next().await else {
                // Without the first mark, not even the shell of the user who logs in has started.
                let kind = if reply.end_marks() == 0 { ErrorKind::Unreachable } else { ErrorKind::Other };
                let error = Error::of_kind(kind, reply.text_after_first_mark().replace(SUDO_PROMPT, "").trim());
                // su does not ask a second time.
                let is_rejected = self.method == BecomeMethod::Su && answered_prompt.is_some();
                return Err(if is_rejected { error.context("Incorrect su password") } else { error });
            };
            reply.add(chunk)?;
            let output = reply.text_after_first_mark();
            if reply.end_marks() == 0 || answered_prompt.as_ref() == Some(&output) || !self.is_prompt(&output) {
                continue;
            }
            if let Some(changed) = pipes.session.as_ref().and_then(|session| session.changed_key()) {
                return Err(changed.refusal(&format!("the host gets no {} password", self.method_name())));
            }
            let missing_password = || {
                Error::new(format!("Missing {} password", self.method_name()))
                    .hint("set `ansible_become_password`, or run with `--ask-become-pass`")
            };
            next_input = Some(format!("{}\n", self.password.as_ref().ok_or_else(missing_password)?));
            if answered_prompt.replace(output).is_some() {
                return Err(Error::new(format!("Incorrect {} password", self.method_name())));
            }
        }
        Ok(())
    }

    fn method_name(&self) -> &'static str {
        match self.method {
            BecomeMethod::Sudo => "sudo",
            BecomeMethod::Su => "su",
        }
    }

    /// The `sudo` or `su` command that runs `script`. The script must not contain `$`, which `sudo -i` would expand.
    fn command(&self, script: &str) -> Vec<String> {
        let mut words = self.program.clone().unwrap_or_else(|| vec![self.method_name().into()]);
        match self.method {
            BecomeMethod::Sudo => {
                let flags = self.flags.clone().unwrap_or_else(|| vec!["-H".into()]);
                // Ansible's default flags include `-n`, which would stop sudo from prompting for the password.
                words.extend(flags.into_iter().filter(|flag| flag != "-n" && flag != "--non-interactive"));
                words.extend(["-S", "-p", SUDO_PROMPT, "-u", &self.user, "/bin/sh", "-c", script].map(String::from));
            }
            BecomeMethod::Su => {
                words.extend(self.flags.iter().flatten().cloned());
                words.extend([self.user.clone(), "-c".into(), format!("/bin/sh -c {}", quote(script))]);
            }
        }
        words
    }

    /// Whether `output` is a password prompt. su's prompt is in the host's language, so only its form is checked.
    fn is_prompt(&self, output: &str) -> bool {
        match self.method {
            BecomeMethod::Sudo => output.ends_with(SUDO_PROMPT),
            BecomeMethod::Su => !output.contains('\n') && output.ends_with([':', '：']) && !output.ends_with("su:"),
        }
    }
}
