//! A line for the login shell itself. It works where there is no `/bin/sh`, as on a router.

use std::time::Instant;

use futures::StreamExt;

use super::process::{Hearing, Listener, ended};
use super::reply::{Reply, marker};
use super::{Output, Shell};
use crate::value::Result;

impl Shell {
    /// Runs it as `ssh` would: as the user who logs in, and without the task's environment.
    pub async fn run_bare(&self, line: &str, on_terminal: bool, listener: Option<Listener<'_>>) -> Result<Output> {
        tracing::debug!("running a command in the login shell");
        let started = Instant::now();
        let (output, code) =
            self.link.on_connection(|session| async move { session.run(line, on_terminal).await }).await?;
        let (mut output, mut reply, mut hearing) = (output.boxed(), Reply::new(&marker()), Hearing::new(listener));
        while hearing.read_on(&mut output, &mut reply).await? {}
        let code = code.await.map_err(|_| ended("the connection was lost before the command ended".into()))?;
        tracing::debug!(code, elapsed = ?started.elapsed(), "ended");
        Ok(Output { code, ..reply.into_output() })
    }
}
