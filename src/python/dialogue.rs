//! One connection to the worker: a request, the questions that Python asks on the way, and the result.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::wire;
use crate::map;
use crate::value::{Error, Map, Result, Value};

/// Dropping it ends the connection, which frees a thread that waits on its [`Voice`].
pub struct Dialogue(Voice);

/// Its calls block.
#[derive(Clone)]
pub struct Voice(Arc<UnixStream>);

pub enum Turn {
    /// Its kind and its details. [`Voice::answer`] must follow.
    Question(String, Value),
    End {
        result: Result<Value>,
        warnings: Vec<String>,
    },
}

impl Dialogue {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self(Voice(Arc::new(stream)))
    }

    pub fn voice(&self) -> Voice {
        self.0.clone()
    }
}

impl Voice {
    pub(super) fn tell(&self, message: Map) -> Result<()> {
        let line = format!("{}\n", wire::packed(&message.into()));
        (&*self.0).write_all(line.as_bytes()).map_err(|_| ended())
    }

    pub fn say(&self, message: Map) -> Result<Turn> {
        self.tell(message)?;
        tracing::debug!("waiting for Python");
        let started = std::time::Instant::now();
        // The two sides take turns, so nothing follows the line that a buffer could swallow.
        let mut line = String::new();
        BufReader::new(&*self.0).read_line(&mut line).map_err(|_| ended())?;
        let message = serde_json::from_str(&line).ok().and_then(|json| wire::unpacked(&json)).ok_or_else(ended)?;
        let question = message.get("question").map(tracing::field::display);
        tracing::debug!(question, elapsed = ?started.elapsed(), "Python answered");
        if let Some(kind) = message.get("question") {
            return Ok(Turn::Question(kind.to_string(), message));
        }
        let failure = || Error::new(message.get("error").map(Value::to_string).unwrap_or_default());
        let warnings = message.get("warnings").map_or(&[][..], Value::as_items).iter().map(Value::to_string).collect();
        Ok(Turn::End { result: message.get("result").cloned().ok_or_else(failure), warnings })
    }

    pub fn answer(&self, answer: Result<Value>) -> Result<Turn> {
        self.say(answer.map_or_else(|error| map! { "error" => &error.message }, |value| map! { "answer" => value }))
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _ = self.0.0.shutdown(Shutdown::Both);
    }
}

fn ended() -> Error {
    Error::new("Python ended without an answer")
}
