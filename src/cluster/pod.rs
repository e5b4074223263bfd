//! Reads the logs of a pod's containers, and runs commands in them.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use futures::{Sink, SinkExt, Stream, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tungstenite::Message;

use super::address::percent_encode;
use super::transport::{ApiRequest, ApiTransport};
use super::{ClusterReader, Json, ObjectAddress, items, text};
use crate::value::{Error, Result};

/// The channels of the exec protocol. The first byte of each WebSocket message is its channel.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const EXIT_STATUS: u8 = 3;
const MAX_MESSAGE_SIZE: usize = 32 << 10;
/// Load balancers drop an idle connection, many of them after a minute, so pings keep it open while a command prints
/// nothing.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const MAX_LOST_PINGS: u32 = 6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Container {
    pub pod: ObjectAddress,
    pub name: String,
}

#[derive(Default)]
pub(crate) struct ExecOutput {
    pub code: i64,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl ExecOutput {
    /// Returns the command's standard output, or an error if the command failed.
    pub(crate) fn into_stdout(self) -> Result<Vec<u8>> {
        match self.code {
            0 => Ok(self.stdout),
            code => Err(Error::new(format!("{} (exit code {code})", String::from_utf8_lossy(&self.stderr).trim()))),
        }
    }
}

impl Container {
    /// Runs a command in the container. Older servers cannot close the command's standard input, so the command must
    /// know how much of `input` to read.
    pub(super) async fn execute(
        &self,
        transport: &ApiTransport,
        arguments: &[String],
        input: &[u8],
    ) -> Result<ExecOutput> {
        let command: String =
            arguments.iter().map(|argument| format!("&command={}", percent_encode(argument))).collect();
        let path = self.pod.path();
        let name = percent_encode(&self.name).to_string();
        let stdin = !input.is_empty();
        let target = format!("{path}/exec?container={name}&stdin={stdin}&stdout=true&stderr=true{command}");
        let failed = |error: Error| error.context(format!("cannot run a command in {self}"));
        let (sink, stream) = transport.open_websocket(&target).await.map_err(failed)?.into_stream().split();
        stream_exec(sink, stream, input, PING_INTERVAL).await.map_err(failed)
    }
}

/// Sends `input` over an exec WebSocket, and collects the command's output and exit code.
async fn stream_exec(
    mut sink: impl Sink<Message> + Unpin,
    mut stream: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
    input: &[u8],
    ping_interval: Duration,
) -> Result<ExecOutput> {
    let feeding = async {
        for piece in input.chunks(MAX_MESSAGE_SIZE) {
            // If the command stops reading, its exit status says why.
            if sink.send([&[STDIN], piece].concat().into()).await.is_err() {
                break;
            }
        }
        loop {
            sleep(ping_interval).await;
            sink.send(Message::Ping(Bytes::new())).await.ok();
        }
    };
    let reading = async {
        let mut output = ExecOutput::default();
        let mut exit_status = Vec::new();
        let mut longest_silence = Duration::MAX;
        while let Ok(Some(Ok(message))) = timeout(longest_silence, stream.next()).await {
            match message {
                // Silence means a dead connection only once the server is known to answer pings.
                Message::Pong(_) => longest_silence = ping_interval * MAX_LOST_PINGS,
                Message::Binary(data) => match data.split_first() {
                    Some((&STDOUT, piece)) => output.stdout.extend_from_slice(piece),
                    Some((&STDERR, piece)) => output.stderr.extend_from_slice(piece),
                    Some((&EXIT_STATUS, piece)) => exit_status.extend_from_slice(piece),
                    _ => {}
                },
                _ => {}
            }
        }
        Ok(ExecOutput { code: exit_code(&exit_status)?, ..output })
    };
    tokio::select! { ended = reading => ended, never = feeding => never }
}

fn exit_code(exit_status: &[u8]) -> Result<i64> {
    let exit_status: Json =
        serde_json::from_slice(exit_status).map_err(|_| Error::new("the connection ended before the command did"))?;
    if exit_status["status"] == "Success" {
        return Ok(0);
    }
    let cause = items(&exit_status["details"]["causes"]).iter().find(|cause| cause["reason"] == "ExitCode");
    cause
        .and_then(|cause| text(&cause["message"]).parse().ok())
        .ok_or_else(|| Error::new(text(&exit_status["message"])))
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.pod, self.name)
    }
}

impl ClusterReader {
    /// Reads a container's log. If `container` is empty, the server picks the pod's only container. `options` are the
    /// API's query parameters, such as `tailLines`.
    pub(crate) async fn log(&self, pod: &ObjectAddress, container: &str, options: &[(&str, String)]) -> Result<String> {
        let request = ApiRequest::get(pod.path() + "/log").with_query("container", container);
        let reply =
            self.send(&options.iter().fold(request, |request, (name, value)| request.with_query(name, value))).await?;
        if !reply.status.is_success() {
            return Err(reply.to_error().context(format!("cannot read the log of {pod}")));
        }
        Ok(String::from_utf8_lossy(&reply.body).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, Message, StreamExt, exit_code, stream_exec};

    #[tokio::test]
    async fn a_quiet_connection_is_pinged_and_given_up_when_the_answers_stop() {
        let (sink, sent) = futures::channel::mpsc::unbounded::<Message>();
        let pongs = sent.take(2).map(|ping| {
            assert!(ping.is_ping());
            Ok(Message::Pong(ping.into_data()))
        });
        let ended = stream_exec(sink, pongs.chain(futures::stream::pending()), &[], Duration::from_millis(1)).await;
        assert_eq!(ended.err().unwrap().message, "the connection ended before the command did");
    }

    #[test]
    fn only_an_exit_status_gives_an_exit_code() {
        assert_eq!(exit_code(br#"{"details": {"causes": [{"reason": "ExitCode", "message": "7"}]}}"#).unwrap(), 7);
        assert_eq!(
            exit_code(br#"{"status": "Failure", "message": "no such file"}"#).unwrap_err().message,
            "no such file"
        );
        assert!(exit_code(b"").is_err());
    }
}
