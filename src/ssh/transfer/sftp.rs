//! Files over SFTP.

use std::time::Duration;

use russh::ChannelMsg;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::client::{Config, SftpSession};
use russh_sftp::protocol::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{CHUNK_SIZE, Chunks, Receiver, RemoteFile, SizeFilter, next_message};
use crate::ssh::SshSession;
use crate::ssh::handler::describe_error;
use crate::ssh::session::with_timeout;
use crate::value::{Error, Result};

pub(super) struct SftpChannel {
    sftp: SftpSession,
    timeout: Duration,
    _session: SshSession,
}

impl SftpChannel {
    pub(super) async fn open(session: SshSession, timeout: Duration) -> Result<Self> {
        let mut channel = session.open_channel().await?;
        channel.request_subsystem(true, "sftp").await.map_err(describe_error)?;
        let refused = || {
            Error::new("the server does not offer SFTP").hint("turn it on, as with `feature sftp-server`, or use SCP")
        };
        while !matches!(next_message(&mut channel, timeout).await?.ok_or_else(refused)?, ChannelMsg::Success) {}
        let config = Config { request_timeout_secs: timeout.as_secs().max(1), ..Config::default() };
        let sftp = SftpSession::new_with_config(channel.into_stream(), config).await.map_err(failure)?;
        Ok(Self { sftp, timeout, _session: session })
    }

    pub(super) async fn download(
        &self,
        path: &str,
        is_wanted: SizeFilter<'_>,
        receive: Receiver<'_>,
    ) -> Result<RemoteFile> {
        // A device may hand out a file that it cannot describe, such as its running configuration.
        if let Ok(attributes) = self.sftp.metadata(path).await {
            if attributes.is_dir() {
                return Ok(RemoteFile::Directory);
            }
            if let Some(size) = attributes.size.filter(|size| !is_wanted(*size)) {
                return Ok(RemoteFile::Skipped { size });
            }
        }
        let mut file = match self.sftp.open(path).await {
            Ok(file) => file,
            Err(SftpError::Status(status)) if status.status_code == StatusCode::NoSuchFile => {
                return Ok(RemoteFile::Missing);
            }
            Err(refusal @ SftpError::Status(_)) => return Ok(RemoteFile::Refused(failure(refusal).to_string())),
            Err(other) => return Err(failure(other)),
        };
        let mut buffer = vec![0; CHUNK_SIZE];
        loop {
            match self.step(file.read(&mut buffer)).await? {
                0 => return self.step(file.close()).await.map(|()| RemoteFile::Received),
                length => receive(&buffer[..length])?,
            }
        }
    }

    pub(super) async fn upload(&self, path: &str, mut content: Chunks<'_>) -> Result<()> {
        let mut file = self.sftp.create(path).await.map_err(failure)?;
        while let Some(chunk) = content.next().await? {
            self.step(file.write_all(chunk)).await?;
        }
        // Closing waits for the answer to each write, and each of those has its own time limit.
        file.close().await.map_err(failure)
    }

    pub(super) async fn remove(&self, path: &str) -> Result<()> {
        self.sftp.remove_file(path).await.map_err(failure)
    }

    async fn step<T>(&self, step: impl Future<Output = std::io::Result<T>>) -> Result<T> {
        with_timeout(self.timeout, "no progress", step).await?.map_err(failure)
    }
}

fn failure(cause: impl std::error::Error) -> Error {
    Error::new(cause.to_string().replace(char::is_control, " "))
}
