//! The standard streams of a program, wherever it runs.

use std::path::Path;
use std::pin::Pin;
use std::process::Stdio;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::data::{Controller, Error, Result};
use crate::ssh::{Printed, Session};

const SHELL: &str = "/bin/sh";

/// A plain `sh` that reads its standard input. Dropping this closes that input.
pub(super) struct Pipes {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: BoxStream<'static, Printed>,
}

impl Pipes {
    pub fn local(folder: &Path, controller: &Controller) -> Result<Self> {
        let mut command = tokio::process::Command::new(SHELL);
        if let Some(limit) = controller.open_files.inherited {
            command.args(["-c", r#"ulimit -Sn "$1"; exec "$0""#, SHELL, &limit.to_string()]);
        }
        command.env_clear().envs(&controller.environment).current_dir(folder);
        // Ctrl-C is for runbook to act on.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let failed = |cause| Error::new(format!("cannot start `{SHELL}` in `{}`: {cause}", folder.display()));
        let mut child = command.spawn().map_err(failed)?;
        let streams = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, stdout), stderr) = streams.expect("all three are piped");
        tokio::spawn(async move { child.wait().await });
        let output = stream::select(chunks(stdout).map(Printed::Stdout), chunks(stderr).map(Printed::Stderr));
        Ok(Self { input: Box::pin(input), output: output.boxed() })
    }

    /// The command is one word, so that any login shell reads it in the same way.
    pub async fn remote(session: &Arc<Session>) -> Result<Self> {
        let (input, output) = session.execute(SHELL).await?;
        Ok(Self { input, output: output.fuse().boxed() })
    }

    /// Whether it has neither ended nor printed anything since it was last read.
    pub fn is_quiet(&mut self) -> bool {
        self.output.next().now_or_never().is_none()
    }
}

fn chunks(pipe: impl AsyncRead + Unpin) -> impl Stream<Item = Bytes> {
    stream::unfold(pipe, |mut pipe| async {
        let mut chunk = BytesMut::with_capacity(64 << 10);
        (pipe.read_buf(&mut chunk).await.ok()? > 0).then(|| (chunk.freeze(), pipe))
    })
}
