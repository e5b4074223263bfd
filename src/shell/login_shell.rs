//! Runs a command line directly in the SSH user's login shell. This works on a host without `/bin/sh`, such as a
//! router.

use std::time::Instant;

use futures::StreamExt;

use super::process::{OutputListener, OutputStreamer, unreachable_error};
use super::reply::{ScriptReply, new_marker};
use super::{ScriptOutput, Shell};
use crate::value::Result;

impl Shell {
    /// Runs `line` as `ssh HOST LINE` would: as the user who logs in, and without the task's environment.
    pub(crate) async fn run_in_login_shell(
        &self,
        line: &str,
        on_terminal: bool,
        listener: Option<OutputListener<'_>>,
    ) -> Result<ScriptOutput> {
        tracing::debug!("running a command in the login shell");
        let started = Instant::now();
        let (output, code) =
            self.connection.with_session(|session| async move { session.run(line, on_terminal).await }).await?;
        let mut output = output.boxed();
        let mut reply = ScriptReply::new(&new_marker());
        let mut streamer = OutputStreamer::new(listener);
        while streamer.read_next(&mut output, &mut reply).await? {}
        let code =
            code.await.map_err(|_| unreachable_error("the connection was lost before the command ended".into()))?;
        tracing::debug!(code, elapsed = ?started.elapsed(), "ended");
        Ok(ScriptOutput { code, ..reply.into_output() })
    }
}
