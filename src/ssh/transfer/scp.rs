//! The SCP protocol, for one file. Each side answers each line and the content with a zero byte, or with 1 or 2 and a
//! line that says what went wrong.

use std::time::Duration;

use bytes::{Buf, Bytes};
use russh::client::Msg;
use russh::{Channel, ChannelMsg};

use super::{Chunks, Receiver, RemoteFile, SizeFilter, at_most, next_message};
use crate::ssh::SshSession;
use crate::ssh::handler::describe_error;
use crate::ssh::session::with_timeout;
use crate::value::{Error, Result};

const OK: u8 = 0;
const ERRORS: [u8; 2] = [1, 2];
/// The most that is kept of a line of the protocol, and of the server's standard error.
const MAX_MESSAGE_SIZE: usize = 4096;

/// The command that starts the server's side. A path is quoted only if a shell needs that, because a device with no
/// shell takes the quotes for a part of the name.
pub(super) fn command(direction: &str, path: &str) -> Result<String> {
    if path.contains(char::is_control) {
        return Err(Error::new("SCP cannot name a path that holds a control character"));
    }
    let path = if path.starts_with('-') { format!("./{path}") } else { path.to_owned() };
    let is_plain = path.chars().all(|letter| letter.is_alphanumeric() || "_-+=.,:/@%~".contains(letter));
    Ok(format!("scp {direction} {}", if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }))
}

pub(super) struct ScpChannel {
    session: SshSession,
    channel: Channel<Msg>,
    timeout: Duration,
    unread: Bytes,
    stderr: Vec<u8>,
}

impl ScpChannel {
    pub(super) async fn open(session: SshSession, command: &str, timeout: Duration) -> Result<Self> {
        let channel = session.open_channel().await?;
        channel.exec(true, command).await.map_err(describe_error)?;
        Ok(Self { session, channel, timeout, unread: Bytes::new(), stderr: Vec::new() })
    }

    pub(super) async fn download(mut self, is_wanted: SizeFilter<'_>, receive: Receiver<'_>) -> Result<RemoteFile> {
        let found = self.receive_file(is_wanted, receive).await;
        self.session.close().await;
        found
    }

    pub(super) async fn upload(mut self, path: &str, content: Chunks<'_>) -> Result<()> {
        let sent = self.send_file(path, content).await;
        self.session.close().await;
        sent
    }

    async fn receive_file(&mut self, is_wanted: SizeFilter<'_>, receive: Receiver<'_>) -> Result<RemoteFile> {
        let header = loop {
            // A server that has nothing to send may have closed the channel already. Its answer is read next.
            let _ = self.send(&[OK]).await;
            if !self.fill().await? {
                return Ok(refusal(self.parting_words()));
            }
            let kind = self.unread[0];
            let line = self.read_line().await?;
            match kind {
                // Some servers send the file's times unasked.
                b'T' => {}
                b'C' => break line,
                b'D' => return Ok(RemoteFile::Directory),
                _ => return Ok(refusal(line)),
            }
        };
        let size = header.split(' ').nth(1).and_then(|size| size.parse().ok());
        let size: u64 = size.ok_or_else(|| Error::new(format!("the server announced a file with `{header}`")))?;
        if !is_wanted(size) {
            return Ok(RemoteFile::Skipped { size });
        }
        self.send(&[OK]).await?;
        let mut remaining = size;
        while remaining > 0 {
            if !self.fill().await? {
                return Err(Error::new(format!("the transfer ended after {} of {size} bytes", size - remaining)));
            }
            let chunk = self.unread.split_to(at_most(remaining, self.unread.len()));
            remaining -= chunk.len() as u64;
            receive(&chunk)?;
        }
        self.expect_ok().await?;
        // The file is complete, so it does not matter whether the server still listens.
        let _ = self.send(&[OK]).await;
        Ok(RemoteFile::Received)
    }

    async fn send_file(&mut self, path: &str, mut content: Chunks<'_>) -> Result<()> {
        self.expect_ok().await?;
        let name = path.rsplit(['/', ':']).next().unwrap_or(path);
        self.send(format!("C0644 {} {name}\n", content.remaining).as_bytes()).await?;
        self.expect_ok().await?;
        while let Some(chunk) = content.next().await? {
            if let Err(error) = self.send(chunk).await {
                // A server whose flash is full says so before it hangs up.
                return self.expect_ok().await.and(Err(error));
            }
        }
        self.send(&[OK]).await?;
        self.expect_ok().await?;
        // Some devices store the file only when the input ends, so hanging up at once could lose it. The server has
        // accepted the file, so nothing but an error message of its own counts against it now.
        let _ = self.channel.eof().await;
        while self.fill().await.unwrap_or(false) {
            if ERRORS.contains(&self.unread.get_u8()) {
                return Err(Error::new(self.read_line().await?));
            }
        }
        Ok(())
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        with_timeout(self.timeout, "no progress", self.channel.data(bytes)).await?.map_err(describe_error)
    }

    /// Waits until there is something to read. Returns false if nothing more will come.
    async fn fill(&mut self) -> Result<bool> {
        while self.unread.is_empty() {
            match next_message(&mut self.channel, self.timeout).await? {
                Some(ChannelMsg::Data { data }) => self.unread = data,
                Some(ChannelMsg::ExtendedData { data, .. }) if self.stderr.len() < MAX_MESSAGE_SIZE => {
                    self.stderr.extend(data);
                }
                Some(_) => {}
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    /// The next line that is not blank. A device that does not know the command answers as on its terminal.
    async fn read_line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        while line.len() < MAX_MESSAGE_SIZE && self.fill().await? {
            match self.unread.get_u8() {
                b'\n' if !line.trim_ascii().is_empty() => break,
                byte => line.push(byte),
            }
        }
        Ok(printable(&line))
    }

    async fn expect_ok(&mut self) -> Result<()> {
        if !self.fill().await? {
            return Err(Error::new(self.parting_words())
                .hint("SCP may have to be turned on, as with `ip scp server enable` or `feature scp-server`"));
        }
        if self.unread[0] == OK {
            self.unread.advance(1);
            return Ok(());
        }
        Err(Error::new(self.read_line().await?))
    }

    fn parting_words(&self) -> String {
        Some(printable(&self.stderr)).filter(|text| !text.is_empty()).unwrap_or_else(|| "the server ended SCP".into())
    }
}

fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(char::is_control, " ").trim().to_owned()
}

/// SCP has no error codes, so only the server's words tell why it sends no file.
fn refusal(message: String) -> RemoteFile {
    let lowercase = message.to_lowercase();
    let says = |phrases: [&str; 2]| phrases.iter().any(|phrase| lowercase.contains(phrase));
    if says(["no such file", "file not found"]) {
        RemoteFile::Missing
    } else if says(["not a regular file", "is a directory"]) {
        RemoteFile::Directory
    } else {
        RemoteFile::Refused(message)
    }
}

#[cfg(test)]
mod tests {
    use super::command;

    #[test]
    fn a_path_stays_one_word_and_is_quoted_only_for_a_shell() {
        assert_eq!(command("-t", "flash:/c9k-17.9.bin").unwrap(), "scp -t flash:/c9k-17.9.bin");
        assert_eq!(command("-f", "-r").unwrap(), "scp -f ./-r");
        assert_eq!(command("-t", "it's $x").unwrap(), r"scp -t 'it'\''s $x'");
        assert!(command("-t", "one\ntwo").is_err());
    }
}
