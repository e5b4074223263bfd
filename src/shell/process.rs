//! One running shell process, and the requests that `server.sh` handles in it.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use indexmap::IndexSet;
use itertools::Itertools;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::pipes::ShellPipes;
use super::reply::{ScriptReply, new_marker};
use super::script::quote;
use crate::ssh::OutputChunk;
use crate::value::{Error, ErrorKind, Result};

/// How long a script's output is still read after the script has exited, if a process that it started keeps the output
/// open.
const OUTPUT_GRACE: Duration = Duration::from_secs(1);

/// How long a script runs before its output is passed to a listener. A quick script's output appears in its result soon
/// enough.
const STREAMING_DELAY: Duration = Duration::from_secs(1);

const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

const MAX_WRITE_SIZE: u64 = 256 << 10;

pub(super) type OutputListener<'a> = &'a mut (dyn FnMut(OutputChunk) + Send);

/// Where a script's output goes while the script runs.
pub(super) enum OutputSink<'a> {
    /// It is collected for the result. The listener also gets its lines.
    Collected(Option<OutputListener<'a>>),
    /// Standard output goes to the writer and not to the result, so it may have any size.
    Writer(&'a mut (dyn Write + Send)),
}

static SERVER_SCRIPT: LazyLock<String> = LazyLock::new(|| {
    include_str!("server.sh").lines().map(str::trim_start).filter(|line| !line.starts_with('#')).join("\n")
});

/// A script's standard input. A lost connection truncates it, so a script that stores the input must check what
/// arrived.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ScriptInput<'a> {
    Bytes(&'a [u8]),
    /// A file on the controller, which is streamed rather than held in memory.
    File(&'a Path),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ScriptOutput {
    /// The exit code. If a signal ended a supervised script, this is the signal's number, negated.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl ScriptOutput {
    /// The standard output of a script that succeeded. For a script that failed, the error is its standard error.
    pub(crate) fn into_stdout(self) -> Result<Vec<u8>> {
        match (self.code, String::from_utf8_lossy(&self.stderr).trim()) {
            (0, _) => Ok(self.stdout),
            (code, "") => Err(Error::new(format!("a command on the host ended with code {code}"))),
            (_, stderr) => Err(Error::new(stderr)),
        }
    }
}

/// A shell that runs `server.sh`, and handles one request at a time.
pub(super) struct ShellProcess {
    pipes: ShellPipes,
    pub environment: Arc<BTreeMap<String, String>>,
    /// The content of `/etc/machine-id`. It is empty if the host has none.
    pub machine_id: String,
    /// See [`Shell::instance`](super::Shell::instance).
    pub instance: String,
    /// False while a request is unfinished, or if its output may still arrive.
    is_in_sync: bool,
    /// The pieces of code that the shell has already received. Each is in the shell variable `rb_N`, where N is its
    /// index here.
    cached_code: IndexSet<&'static str>,
}

impl ShellProcess {
    pub(super) async fn start(mut pipes: ShellPipes) -> Result<Self> {
        let marker = new_marker();
        // A shell that reads its own code from standard input cannot share that input with scripts, so the server's
        // code is passed in a variable.
        let server = quote(&format!("unset rb_server\n{}\nrb_serve {marker}", *SERVER_SCRIPT));
        let opening = format!("export rb_server={server}; exec /bin/sh -c 'eval \"$rb_server\"'\n");
        // A failed write means that the shell has exited. Its output, which is read next, gives the reason.
        let _ = pipes.input.write_all(opening.as_bytes()).await;
        let mut reply = ScriptReply::new(&marker);
        while reply.end_marks() < 2 {
            let Some(chunk) = pipes.output.next().await else {
                return Err(unreachable_error(format!("the shell did not start: {}", reply.text_after_first_mark())));
            };
            reply.add(chunk)?;
        }
        let entries = String::from_utf8_lossy(reply.stdout_after_first_mark());
        let entries = entries.split('\0').filter_map(|entry| entry.split_once('='));
        let mut environment: BTreeMap<String, String> =
            entries.map(|(name, value)| (name.into(), value.into())).collect();
        let machine_id = environment.remove("rb_machine_id").unwrap_or_default();
        let instance = environment.remove("rb_instance").unwrap_or_default();
        Ok(Self {
            pipes,
            environment: environment.into(),
            machine_id,
            instance,
            is_in_sync: true,
            cached_code: IndexSet::new(),
        })
    }

    /// Ends the shell, and waits a little for its process to be gone.
    pub(super) async fn end(self) {
        let ShellPipes { mut input, output, session: _session } = self.pipes;
        let ended = async {
            let _ = input.write_all(b"exit\n").await;
            let _ = input.flush().await;
            output.count().await
        };
        let _ = tokio::time::timeout(EXIT_TIMEOUT, ended).await;
    }

    pub(super) fn is_ready(&mut self) -> bool {
        self.is_in_sync && self.pipes.is_quiet()
    }

    pub(super) async fn run(
        &mut self,
        script: &[(&str, &'static str)],
        is_supervised: bool,
        input: ScriptInput<'_>,
        sink: OutputSink<'_>,
    ) -> Result<ScriptOutput> {
        let (size, source) = open_input(input).await?;
        let marker = new_marker();
        let function = if is_supervised { "rb_supervise" } else { "rb_run" };
        let (definitions, script) = self.encode_script(script);
        let request = format!("{definitions}{function} {marker} {size} {script}\n");
        self.is_in_sync = false;
        let reply = self
            .exchange(request.as_bytes().chain(source.take(size)), request.len() as u64 + size, &marker, sink)
            .await?;
        self.is_in_sync = reply.end_marks() > 0;
        Ok(reply.into_output())
    }

    /// Sends a request of `size` bytes while it reads the reply. A lost connection gives the same error whether the
    /// sender or the receiver notices it first.
    async fn exchange(
        &mut self,
        request: impl AsyncRead + Unpin,
        size: u64,
        marker: &str,
        sink: OutputSink<'_>,
    ) -> Result<ScriptReply> {
        let ShellPipes { input, output, session } = &mut self.pipes;
        let lost = || {
            let cause = session.as_ref().and_then(|session| session.disconnect_cause());
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            unreachable_error(format!("the connection to the host's shell was lost{cause}"))
        };
        let sending = async {
            if send(request, size, input).await? {
                return Ok(());
            }
            // The cause is known once the output has ended too, and then `receiving` reports it.
            tokio::time::sleep(OUTPUT_GRACE).await;
            Err(lost())
        };
        let receiving = async { receive(output, marker, sink).await?.ok_or_else(lost) };
        Ok(tokio::try_join!(sending, receiving)?.1)
    }

    /// Returns the assignments that define the code that is new to the shell, and the script as one shell word that
    /// refers to those variables. A shell reads its requests one byte at a time, so each piece of code is sent only
    /// once.
    fn encode_script(&mut self, script: &[(&str, &'static str)]) -> (String, String) {
        let on_one_line = |text| quote(text).replace('\n', r#"'"$rb_nl"'"#);
        let mut definitions = String::new();
        let mut word = String::new();
        for (values, code) in script {
            let (number, is_new) = self.cached_code.insert_full(code);
            if is_new {
                definitions += &format!("rb_{number}={}$rb_nl; ", on_one_line(code));
            }
            word += &format!("{}\"$rb_{number}\"", on_one_line(values));
        }
        (definitions, word)
    }
}

async fn open_input(input: ScriptInput<'_>) -> Result<(u64, Box<dyn AsyncRead + Send + Unpin + '_>)> {
    match input {
        ScriptInput::Bytes(bytes) => Ok((bytes.len() as u64, Box::new(bytes))),
        ScriptInput::File(path) => {
            let unreadable = |cause| Error::new(format!("cannot read `{}`: {cause}", path.display()));
            let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
            Ok((file.metadata().await.map_err(unreadable)?.len(), Box::new(file)))
        }
    }
}

/// Returns false if the shell's input was closed before all of the request was written.
async fn send(request: impl AsyncRead + Unpin, size: u64, input: &mut (impl AsyncWrite + Unpin)) -> Result<bool> {
    let mut request = BufReader::with_capacity(size.min(MAX_WRITE_SIZE) as usize, request);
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
    sink: OutputSink<'_>,
) -> Result<Option<ScriptReply>> {
    let (listener, mut writer) = match sink {
        OutputSink::Collected(listener) => (listener, None),
        OutputSink::Writer(writer) => (None, Some(writer)),
    };
    let mut reply = ScriptReply::new(marker);
    let mut streamer = OutputStreamer::new(listener);
    while !reply.has_exited() {
        if !streamer.read_next(output, &mut reply).await? {
            return Ok(None);
        }
        if let Some(writer) = &mut writer {
            write_output(writer, &reply.drain_stdout())?;
        }
    }
    let deadline = tokio::time::Instant::now() + OUTPUT_GRACE;
    while reply.end_marks() == 0 && tokio::time::Instant::now() < deadline {
        let Ok(Some(chunk)) = tokio::time::timeout_at(deadline, output.next()).await else { break };
        reply.add(chunk)?;
    }
    Ok(Some(reply))
}

pub(super) fn write_output(writer: &mut dyn Write, bytes: &[u8]) -> Result<()> {
    writer.write_all(bytes).map_err(|cause| Error::new(format!("cannot keep what the host sent: {cause}")))
}

/// Reads a script's output, and passes its lines to a listener once the script has run for [`STREAMING_DELAY`].
pub(super) struct OutputStreamer<'a> {
    listener: Option<OutputListener<'a>>,
    silent_until: Option<tokio::time::Instant>,
}

impl<'a> OutputStreamer<'a> {
    pub(super) fn new(listener: Option<OutputListener<'a>>) -> Self {
        Self { silent_until: listener.is_some().then(|| tokio::time::Instant::now() + STREAMING_DELAY), listener }
    }

    /// Adds the next chunk of output to the reply. Returns false at the end of the output.
    pub(super) async fn read_next(
        &mut self,
        output: &mut BoxStream<'_, OutputChunk>,
        reply: &mut ScriptReply,
    ) -> Result<bool> {
        let next = match self.silent_until {
            Some(deadline) => tokio::time::timeout_at(deadline, output.next()).await,
            None => Ok(output.next().await),
        };
        match next {
            Ok(Some(chunk)) => reply.add(chunk)?,
            Ok(None) => return Ok(false),
            Err(_) => self.silent_until = None,
        }
        if let (Some(listener), None) = (&mut self.listener, self.silent_until) {
            reply.take_new_lines().for_each(listener);
        }
        Ok(true)
    }
}

pub(super) fn unreachable_error(message: String) -> Error {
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
        let pipes = ShellPipes { input: Box::pin(input), output, session: None };
        let mut process = ShellProcess {
            pipes,
            environment: Arc::default(),
            machine_id: String::new(),
            instance: String::new(),
            is_in_sync: true,
            cached_code: IndexSet::new(),
        };
        let error = process
            .run(&[("", "cat")], false, ScriptInput::Bytes(b"data"), OutputSink::Collected(None))
            .await
            .unwrap_err();
        (error.kind, error.to_string())
    }

    #[tokio::test]
    async fn a_lost_connection_gives_the_same_error_whichever_side_notices_first() {
        let expected = (ErrorKind::Unreachable, "the connection to the host's shell was lost".to_owned());
        let closed = tokio::io::duplex(1).0;
        assert_eq!(error_when(closed, stream::pending().boxed()).await, expected);
        let (stuck, _reader) = tokio::io::duplex(1);
        assert_eq!(error_when(stuck, stream::empty().boxed()).await, expected);
    }
}
