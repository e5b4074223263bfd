//! Copies single files to and from a server, over SCP or SFTP. The content is streamed.

mod scp;
mod sftp;

use std::time::Duration;

use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use self::scp::ScpChannel;
use self::sftp::SftpChannel;
use super::session::with_timeout;
use super::{HostKey, SshSession, SshSettings};
use crate::controller::Controller;
use crate::value::{Error, Result};

const CHUNK_SIZE: usize = 64 << 10;

/// It is part of the journal's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TransferProtocol {
    Scp,
    Sftp,
}

/// What a download finds at its path.
pub(crate) enum RemoteFile {
    Missing,
    Directory,
    /// The server does not hand the file out, for this reason. It may still take one.
    Refused(String),
    /// The content has been passed to the receiver.
    Received,
    /// The file was not wanted at this size.
    Skipped {
        size: u64,
    },
}

/// Takes the pieces of a file in turn.
type Receiver<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<()> + Send);
/// Decides from a file's size whether to download it.
type SizeFilter<'a> = &'a (dyn Fn(u64) -> bool + Sync);

/// Transfers to and from one server. They log in anew, and open one channel for each login, because many devices allow
/// no more. So SCP logs in for each file, while one SFTP channel serves all.
pub(crate) struct FileTransfer {
    settings: SshSettings,
    protocol: TransferProtocol,
    /// How long the server may stay silent.
    idle_timeout: Duration,
    sftp: Option<SftpChannel>,
    host_key: Option<HostKey>,
}

impl FileTransfer {
    pub(crate) fn new(settings: SshSettings, protocol: TransferProtocol, idle_timeout: Duration) -> Self {
        Self { settings, protocol, idle_timeout, sftp: None, host_key: None }
    }

    /// The key that the server presented at the last login.
    pub(crate) fn host_key(&self) -> Option<&HostKey> {
        self.host_key.as_ref()
    }

    pub(crate) async fn download(
        &mut self,
        path: &str,
        is_wanted: SizeFilter<'_>,
        receive: Receiver<'_>,
        controller: &Controller,
    ) -> Result<RemoteFile> {
        match self.protocol {
            TransferProtocol::Scp => self.scp("-f", path, controller).await?.download(is_wanted, receive).await,
            TransferProtocol::Sftp => self.sftp(controller).await?.download(path, is_wanted, receive).await,
        }
    }

    /// Writes the first `size` bytes of `content` to the file, which is created or replaced in place.
    pub(crate) async fn upload(
        &mut self,
        path: &str,
        content: &mut (dyn AsyncRead + Send + Unpin),
        size: u64,
        controller: &Controller,
    ) -> Result<()> {
        let content = Chunks { content, remaining: size, buffer: vec![0; CHUNK_SIZE] };
        match self.protocol {
            TransferProtocol::Scp => self.scp("-t", path, controller).await?.upload(path, content).await,
            TransferProtocol::Sftp => self.sftp(controller).await?.upload(path, content).await,
        }
    }

    pub(crate) async fn remove(&mut self, path: &str, controller: &Controller) -> Result<()> {
        match self.protocol {
            TransferProtocol::Scp => Err(Error::new("SCP cannot remove a file")),
            TransferProtocol::Sftp => self.sftp(controller).await?.remove(path).await,
        }
    }

    async fn log_in(&mut self, controller: &Controller) -> Result<SshSession> {
        let session = SshSession::connect(&self.settings, controller).await?;
        self.host_key = session.host_key().cloned();
        Ok(session)
    }

    async fn scp(&mut self, direction: &str, path: &str, controller: &Controller) -> Result<ScpChannel> {
        let command = scp::command(direction, path)?;
        ScpChannel::open(self.log_in(controller).await?, &command, self.idle_timeout).await
    }

    async fn sftp(&mut self, controller: &Controller) -> Result<&SftpChannel> {
        let channel = match self.sftp.take() {
            Some(channel) => channel,
            None => SftpChannel::open(self.log_in(controller).await?, self.idle_timeout).await?,
        };
        Ok(self.sftp.insert(channel))
    }
}

/// The content of an upload, piece by piece.
struct Chunks<'a> {
    content: &'a mut (dyn AsyncRead + Send + Unpin),
    remaining: u64,
    buffer: Vec<u8>,
}

impl Chunks<'_> {
    async fn next(&mut self) -> Result<Option<&[u8]>> {
        let chunk = &mut self.buffer[..at_most(self.remaining, CHUNK_SIZE)];
        if chunk.is_empty() {
            return Ok(None);
        }
        let read = self.content.read_exact(chunk).await;
        read.map_err(|cause| Error::new(format!("cannot read the file to send: {cause}")))?;
        self.remaining -= chunk.len() as u64;
        Ok(Some(chunk))
    }
}

fn at_most(size: u64, limit: usize) -> usize {
    usize::try_from(size).map_or(limit, |size| size.min(limit))
}

/// The channel's next message, or `None` once the server has ended the channel or refused its request.
async fn next_message(channel: &mut Channel<Msg>, timeout: Duration) -> Result<Option<ChannelMsg>> {
    let message = with_timeout(timeout, "no answer", channel.wait()).await?;
    Ok(message.filter(|message| !matches!(message, ChannelMsg::Eof | ChannelMsg::Close | ChannelMsg::Failure)))
}
