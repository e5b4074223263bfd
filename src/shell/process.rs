//! One running shell, and the requests that `server.sh` answers in it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use indexmap::IndexSet;
use itertools::Itertools;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::pipes::Pipes;
use super::reply::{Reply, marker};
use super::script::quote;
use crate::ssh::OutputChunk;
use crate::value::{Error, ErrorKind, Result};

/// How long a script's output is still read after it has exited, when something that it started holds it open.
const GRACE: Duration = Duration::from_secs(1);

/// How long a script runs before a listener hears of it. A quick one's output is in its result soon enough.
const LONG: Duration = Duration::from_secs(1);

const LARGEST_WRITE: u64 = 256 << 10;

pub(super) type Listener<'a> = &'a mut (dyn FnMut(OutputChunk) + Send);

static SERVER: LazyLock<String> = LazyLock::new(|| {
    include_str!("server.sh").lines().map(str::trim_start).filter(|line| !line.starts_with('#')).join("\n")
});

/// A script's standard input. A lost link cuts it short, so a script that stores it must check what arrived.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    Bytes(&'a [u8]),
    /// A file of the controller, which is never held in memory whole.
    File(&'a Path),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// If a signal ended a supervised script, its number with a minus.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    /// The standard output of a script that succeeded, or else its standard error as an error.
    pub fn success(self) -> Result<Vec<u8>> {
        match (self.code, String::from_utf8_lossy(&self.stderr).trim()) {
            (0, _) => Ok(self.stdout),
            (code, "") => Err(Error::new(format!("a command on the host ended with code {code}"))),
            (_, said) => Err(Error::new(said)),
        }
    }
}

pub(super) struct Process {
    pipes: Pipes,
    pub environment: Arc<BTreeMap<String, String>>,
    is_in_step: bool,
    /// The code that the shell holds, each piece in a variable that is numbered by its place here.
    known: IndexSet<&'static str>,
}

impl Process {
    pub async fn start(mut pipes: Pipes) -> Result<Self> {
        let marker = marker();
        // A shell that takes its own code from standard input cannot share that input with scripts.
        let server = quote(&format!("unset rb_server\n{}\nrb_serve {marker}", *SERVER));
        let opening = format!("export rb_server={server}; exec /bin/sh -c 'eval \"$rb_server\"'\n");
        // If the shell has gone, its output says why.
        let _ = pipes.input.write_all(opening.as_bytes()).await;
        let mut reply = Reply::new(&marker);
        while reply.ends() < 2 {
            let Some(printed) = pipes.output.next().await else {
                return Err(ended(format!("the shell did not start: {}", reply.said())));
            };
            reply.add(printed)?;
        }
        let entries = String::from_utf8_lossy(reply.stdout_after_first_mark());
        let entries = entries.split('\0').filter_map(|entry| entry.split_once('='));
        let environment = Arc::new(entries.map(|(name, value)| (name.into(), value.into())).collect());
        Ok(Self { pipes, environment, is_in_step: true, known: IndexSet::new() })
    }

    pub fn is_ready(&mut self) -> bool {
        self.is_in_step && self.pipes.is_quiet()
    }

    pub async fn run(
        &mut self,
        script: &[(&str, &'static str)],
        is_supervised: bool,
        input: Input<'_>,
        listener: Option<Listener<'_>>,
    ) -> Result<Output> {
        let (size, source) = open(input).await?;
        let (marker, function) = (marker(), if is_supervised { "rb_supervise" } else { "rb_run" });
        let (lessons, script) = self.abridge(script);
        let request = format!("{lessons}{function} {marker} {size} {script}\n");
        self.is_in_step = false;
        let reply = self
            .exchange(request.as_bytes().chain(source.take(size)), request.len() as u64 + size, &marker, listener)
            .await?;
        self.is_in_step = reply.ends() > 0;
        Ok(reply.into_output())
    }

    /// Sends a request of that size while it reads the reply. A lost connection gives the same error whichever of the
    /// two notices it first.
    async fn exchange(
        &mut self,
        request: impl AsyncRead + Unpin,
        size: u64,
        marker: &str,
        listener: Option<Listener<'_>>,
    ) -> Result<Reply> {
        let Pipes { input, output, session } = &mut self.pipes;
        let lost = || {
            let cause = session.as_ref().and_then(|session| session.disconnect_cause());
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            ended(format!("the connection to the host's shell was lost{cause}"))
        };
        let sending = async {
            if send(request, size, input).await? {
                return Ok(());
            }
            // The cause is known once the output has ended too, and then `receiving` reports it.
            tokio::time::sleep(GRACE).await;
            Err(lost())
        };
        let receiving = async { receive(output, marker, listener).await?.ok_or_else(lost) };
        Ok(tokio::try_join!(sending, receiving)?.1)
    }

    /// The assignments of the code that is new to the shell, and the script as one word that refers to them.
    /// A shell reads its requests a byte at a time, so code is sent only once.
    fn abridge(&mut self, script: &[(&str, &'static str)]) -> (String, String) {
        let on_one_line = |text| quote(text).replace('\n', r#"'"$rb_nl"'"#);
        let (mut lessons, mut word) = (String::new(), String::new());
        for (values, code) in script {
            let (number, is_new) = self.known.insert_full(code);
            if is_new {
                lessons += &format!("rb_{number}={}$rb_nl; ", on_one_line(code));
            }
            word += &format!("{}\"$rb_{number}\"", on_one_line(values));
        }
        (lessons, word)
    }
}

async fn open(input: Input<'_>) -> Result<(u64, Box<dyn AsyncRead + Send + Unpin + '_>)> {
    match input {
        Input::Bytes(bytes) => Ok((bytes.len() as u64, Box::new(bytes))),
        Input::File(path) => {
            let unreadable = |cause| Error::new(format!("cannot read `{}`: {cause}", path.display()));
            let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
            Ok((file.metadata().await.map_err(unreadable)?.len(), Box::new(file)))
        }
    }
}

/// Returns false if the shell's input was closed before all of the request was written.
async fn send(request: impl AsyncRead + Unpin, size: u64, input: &mut (impl AsyncWrite + Unpin)) -> Result<bool> {
    let mut request = BufReader::with_capacity(size.min(LARGEST_WRITE) as usize, request);
    let mut sent = 0;
    while sent < size {
        let chunk =
            request.fill_buf().await.map_err(|cause| Error::new(format!("cannot read the file to send: {cause}")))?;
        if chunk.is_empty() {
            return Err(Error::new("the file became shorter while it was being sent"));
        }
        if input.write_all(chunk).await.is_err() {
            return Ok(false);
        }
        let length = chunk.len();
        request.consume(length);
        sent += length as u64;
    }
    Ok(input.flush().await.is_ok())
}

/// Returns `None` if the shell's output ends before the script does.
async fn receive(
    output: &mut BoxStream<'static, OutputChunk>,
    marker: &str,
    listener: Option<Listener<'_>>,
) -> Result<Option<Reply>> {
    let mut reply = Reply::new(marker);
    let mut hearing = Hearing::new(listener);
    while !reply.has_exited() {
        if !hearing.read_on(output, &mut reply).await? {
            return Ok(None);
        }
    }
    let deadline = tokio::time::Instant::now() + GRACE;
    while reply.ends() == 0 && tokio::time::Instant::now() < deadline {
        let Ok(Some(printed)) = tokio::time::timeout_at(deadline, output.next()).await else { break };
        reply.add(printed)?;
    }
    Ok(Some(reply))
}

/// Passes a script's lines on to a listener, once it has run for long.
pub(super) struct Hearing<'a> {
    listener: Option<Listener<'a>>,
    silent_until: Option<tokio::time::Instant>,
}

impl<'a> Hearing<'a> {
    pub fn new(listener: Option<Listener<'a>>) -> Self {
        Self { silent_until: listener.is_some().then(|| tokio::time::Instant::now() + LONG), listener }
    }

    /// Adds what comes next to the reply. False at the end of the output.
    pub async fn read_on(&mut self, output: &mut BoxStream<'_, OutputChunk>, reply: &mut Reply) -> Result<bool> {
        let next = match self.silent_until {
            Some(deadline) => tokio::time::timeout_at(deadline, output.next()).await,
            None => Ok(output.next().await),
        };
        match next {
            Ok(Some(printed)) => reply.add(printed)?,
            Ok(None) => return Ok(false),
            Err(_) => self.silent_until = None,
        }
        if let (Some(listener), None) = (&mut self.listener, self.silent_until) {
            reply.new_lines().for_each(listener);
        }
        Ok(true)
    }
}

pub(super) fn ended(message: String) -> Error {
    Error::of_kind(ErrorKind::Unreachable, message)
}

#[cfg(test)]
mod tests {
    use futures::stream;

    use super::*;

    async fn error_when(
        input: impl AsyncWrite + Send + 'static,
        output: BoxStream<'static, OutputChunk>,
    ) -> (ErrorKind, String) {
        let pipes = Pipes { input: Box::pin(input), output, session: None };
        let mut process = Process { pipes, environment: Arc::default(), is_in_step: true, known: IndexSet::new() };
        let error = process.run(&[("", "cat")], false, Input::Bytes(b"data"), None).await.unwrap_err();
        (error.kind, error.to_string())
    }

    #[tokio::test]
    async fn a_lost_connection_reads_the_same_whichever_side_notices_first() {
        let expected = (ErrorKind::Unreachable, "the connection to the host's shell was lost".to_owned());
        let closed = tokio::io::duplex(1).0;
        assert_eq!(error_when(closed, stream::pending().boxed()).await, expected);
        let (stuck, _reader) = tokio::io::duplex(1);
        assert_eq!(error_when(stuck, stream::empty().boxed()).await, expected);
    }
}
