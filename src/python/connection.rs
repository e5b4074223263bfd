//! One connection to the Python worker. runbook sends a request, answers the questions that Python asks while it works,
//! and receives the result.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::wire;
use crate::map;
use crate::value::{Error, Map, Result, Value};

/// Owns a connection to the worker. Dropping it closes the connection, which wakes any thread that is blocked on its
/// [`WorkerChannel`].
pub struct WorkerConnection(WorkerChannel);

/// A handle for sending and receiving on a [`WorkerConnection`], from any thread. Its methods block.
#[derive(Clone)]
pub struct WorkerChannel(Arc<UnixStream>);

/// A message from the worker.
pub enum WorkerMessage {
    /// Python needs something from runbook. The fields are the kind of question and its details. The caller must reply
    /// with [`WorkerChannel::answer`].
    Question(String, Value),
    /// The request has finished.
    Finished { result: Result<Value>, warnings: Vec<String> },
}

impl WorkerConnection {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self(WorkerChannel(Arc::new(stream)))
    }

    pub fn channel(&self) -> WorkerChannel {
        self.0.clone()
    }
}

impl WorkerChannel {
    /// Sends a message without waiting for a reply.
    pub(super) fn send(&self, message: Map) -> Result<()> {
        let line = format!("{}\n", wire::encode(&message.into()));
        (&*self.0).write_all(line.as_bytes()).map_err(|_| disconnected_error())
    }

    /// Sends a message, and waits for the worker's next one.
    pub fn send_and_receive(&self, message: Map) -> Result<WorkerMessage> {
        self.send(message)?;
        tracing::debug!("waiting for Python");
        let started = std::time::Instant::now();
        // A temporary `BufReader` loses no data here, because the worker sends nothing more until it gets a reply.
        let mut line = String::new();
        BufReader::new(&*self.0).read_line(&mut line).map_err(|_| disconnected_error())?;
        let message =
            serde_json::from_str(&line).ok().and_then(|json| wire::decode(&json)).ok_or_else(disconnected_error)?;
        let question = message.get("question").map(tracing::field::display);
        tracing::debug!(question, elapsed = ?started.elapsed(), "Python answered");
        if let Some(kind) = message.get("question") {
            return Ok(WorkerMessage::Question(kind.to_string(), message));
        }
        let failure = || Error::new(message.get("error").map(Value::to_string).unwrap_or_default());
        let warnings = message.get("warnings").map_or(&[][..], Value::as_items).iter().map(Value::to_string).collect();
        Ok(WorkerMessage::Finished { result: message.get("result").cloned().ok_or_else(failure), warnings })
    }

    /// Answers a question, and waits for the worker's next message.
    pub fn answer(&self, answer: Result<Value>) -> Result<WorkerMessage> {
        self.send_and_receive(
            answer.map_or_else(|error| map! { "error" => &error.message }, |value| map! { "answer" => value }),
        )
    }
}

impl Drop for WorkerConnection {
    fn drop(&mut self) {
        let _ = self.0.0.shutdown(Shutdown::Both);
    }
}

fn disconnected_error() -> Error {
    Error::new("Python ended without an answer")
}
