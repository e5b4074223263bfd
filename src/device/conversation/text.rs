//! Types the blocks that a device takes as text and not as commands: banners, macros, keys and certificates.

use std::time::Duration;

use regex::Regex;
use tokio::time::timeout;

use super::{Conversation, ReadEnd};
use crate::value::{Error, Result};

/// After the line that opens a key's data, this much time without a prompt shows that the device waits for the data.
const UNKNOWN_INVITATION_DELAY: Duration = Duration::from_secs(2);

impl Conversation {
    /// Sends `line` and then a block of text, whose last line must differ from its other lines. The text of a banner or
    /// a macro is sent only after the device's `invitation`, so it is never read as commands.
    pub async fn send_with_text(&mut self, line: &str, invitation: &Regex, text: &str) -> Result<Vec<String>> {
        let last_line = text.lines().last().unwrap_or_default().trim();
        self.type_line(line).await?;
        if self.platform.key_data_end.is_match(last_line) {
            return self.send_key_data(invitation, text, last_line).await;
        }
        if self.read_until(|line| invitation.is_match(line)).await? == ReadEnd::DevicePrompt {
            return self.refusal_of_text();
        }
        self.send_keys(&format!("{}\r", text.replace('\n', "\r"))).await?;
        // NX-OS prompts for each line with `>`.
        while self.read_line().await?.trim_start_matches("> ").trim() != last_line {}
        self.read_reply().await
    }

    /// Sends the data of a key or a certificate. IOS takes it in a mode of its own, with a prompt before each line, and
    /// does not always invite it. Returns all that the device said meanwhile.
    async fn send_key_data(&mut self, invitation: &Regex, text: &str, last_line: &str) -> Result<Vec<String>> {
        let outer_mode = self.prompt.mode.clone();
        let opened = timeout(UNKNOWN_INVITATION_DELAY, self.read_until(|line| invitation.is_match(line))).await;
        let is_at_prompt = opened.ok().transpose()? == Some(ReadEnd::DevicePrompt);
        if is_at_prompt && self.prompt.mode == outer_mode && self.has_said_anything() {
            return self.refusal_of_text();
        }
        // A device shows the data indented, with a tab before its last line, and a typed tab would complete a word.
        let keys: String = text.lines().flat_map(|line| [line.trim(), "\r"]).collect();
        self.send_keys(&keys).await?;
        let mut said = Vec::new();
        loop {
            let line = self.read_line().await?;
            let typed = self.split_prompt(&line).map(|(_, typed)| typed);
            if typed.unwrap_or(line.trim()) == last_line {
                said.extend(self.read_reply().await?);
                return Ok(said);
            } else if typed.is_none() {
                said.push(line);
            }
        }
    }

    fn has_said_anything(&self) -> bool {
        self.reply.iter().any(|line| !line.trim().is_empty() && !self.platform.log_message.is_match(line))
    }

    /// The reply of a device that did not ask for the text. It is an error unless the caller will find one in it.
    fn refusal_of_text(&mut self) -> Result<Vec<String>> {
        let reply = std::mem::take(&mut self.reply);
        if self.dialect.errors.is_empty() && reply.iter().any(|line| self.platform.rejects_configuration(line.trim())) {
            return Ok(reply);
        }
        let said = format!("the device did not ask for the text: {}", reply.join("\n").trim());
        Err(Error::new(said.trim_end_matches([':', ' '])))
    }
}
