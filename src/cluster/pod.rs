//! A pod's containers: their logs, and programs that run in them.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use futures::{Sink, SinkExt, Stream, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tungstenite::Message;

use super::address::escape;
use super::transport::{Request, Transport};
use super::{Address, Json, Reader, items, text};
use crate::value::{Error, Result};

/// The first byte of each message names its channel.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const VERDICT: u8 = 3;
const MESSAGE_SIZE: usize = 32 << 10;
/// Load balancers drop a connection on which a quiet program sends nothing, many of them after a minute.
const PING_PERIOD: Duration = Duration::from_secs(10);
const MOST_LOST_PINGS: u32 = 6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub pod: Address,
    pub name: String,
}

#[derive(Default)]
pub struct Output {
    pub code: i64,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    /// Its standard output, if it succeeded.
    pub fn success(self) -> Result<Vec<u8>> {
        match self.code {
            0 => Ok(self.stdout),
            code => Err(Error::new(format!("{} (exit code {code})", String::from_utf8_lossy(&self.stderr).trim()))),
        }
    }
}

impl Container {
    /// Older servers cannot close the program's input, so it must know how much to read.
    pub(super) async fn execute(&self, transport: &Transport, words: &[String], input: &[u8]) -> Result<Output> {
        let command: String = words.iter().map(|word| format!("&command={}", escape(word))).collect();
        let (path, name, stdin) = (self.pod.path(), escape(&self.name).to_string(), !input.is_empty());
        let target = format!("{path}/exec?container={name}&stdin={stdin}&stdout=true&stderr=true{command}");
        let failed = |error: Error| error.context(format!("cannot run a command in {self}"));
        let (sink, stream) = transport.socket(&target).await.map_err(failed)?.into_stream().split();
        converse(sink, stream, input, PING_PERIOD).await.map_err(failed)
    }
}

async fn converse(
    mut sink: impl Sink<Message> + Unpin,
    mut stream: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
    input: &[u8],
    ping_period: Duration,
) -> Result<Output> {
    let feeding = async {
        for piece in input.chunks(MESSAGE_SIZE) {
            // A program that stops reading says why in its verdict.
            if sink.send([&[STDIN], piece].concat().into()).await.is_err() {
                break;
            }
        }
        loop {
            sleep(ping_period).await;
            sink.send(Message::Ping(Bytes::new())).await.ok();
        }
    };
    let reading = async {
        let (mut output, mut verdict, mut longest_silence) = (Output::default(), Vec::new(), Duration::MAX);
        while let Ok(Some(Ok(message))) = timeout(longest_silence, stream.next()).await {
            match message {
                // Silence says something only of a server that is known to answer.
                Message::Pong(_) => longest_silence = ping_period * MOST_LOST_PINGS,
                Message::Binary(data) => match data.split_first() {
                    Some((&STDOUT, piece)) => output.stdout.extend_from_slice(piece),
                    Some((&STDERR, piece)) => output.stderr.extend_from_slice(piece),
                    Some((&VERDICT, piece)) => verdict.extend_from_slice(piece),
                    _ => {}
                },
                _ => {}
            }
        }
        Ok(Output { code: exit_code(&verdict)?, ..output })
    };
    tokio::select! { ended = reading => ended, never = feeding => never }
}

fn exit_code(verdict: &[u8]) -> Result<i64> {
    let verdict: Json =
        serde_json::from_slice(verdict).map_err(|_| Error::new("the connection ended before the command did"))?;
    if verdict["status"] == "Success" {
        return Ok(0);
    }
    let cause = items(&verdict["details"]["causes"]).iter().find(|cause| cause["reason"] == "ExitCode");
    cause.and_then(|cause| text(&cause["message"]).parse().ok()).ok_or_else(|| Error::new(text(&verdict["message"])))
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.pod, self.name)
    }
}

impl Reader {
    /// Without a container's name the server picks the only one. `options` are the API's, such as `tailLines`.
    pub async fn log(&self, pod: &Address, container: &str, options: &[(&str, String)]) -> Result<String> {
        let request = Request::get(pod.path() + "/log").with("container", container);
        let reply =
            self.send(&options.iter().fold(request, |request, (name, value)| request.with(name, value))).await?;
        if !reply.status.is_success() {
            return Err(reply.refusal().context(format!("cannot read the log of {pod}")));
        }
        Ok(String::from_utf8_lossy(&reply.body).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, Message, StreamExt, converse, exit_code};

    #[tokio::test]
    async fn a_quiet_connection_is_pinged_and_given_up_when_the_answers_stop() {
        let (sink, sent) = futures::channel::mpsc::unbounded::<Message>();
        let pongs = sent.take(2).map(|ping| {
            assert!(ping.is_ping());
            Ok(Message::Pong(ping.into_data()))
        });
        let ended = converse(sink, pongs.chain(futures::stream::pending()), &[], Duration::from_millis(1)).await;
        assert_eq!(ended.err().unwrap().message, "the connection ended before the command did");
    }

    #[test]
    fn only_a_verdict_gives_an_exit_code() {
        assert_eq!(exit_code(br#"{"details": {"causes": [{"reason": "ExitCode", "message": "7"}]}}"#).unwrap(), 7);
        assert_eq!(
            exit_code(br#"{"status": "Failure", "message": "no such file"}"#).unwrap_err().message,
            "no such file"
        );
        assert!(exit_code(b"").is_err());
    }
}
