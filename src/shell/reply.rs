//! Separates a script's output from the marks that the shell prints after it.
//!
//! A mark is a random marker followed by the script's exit code or by `end`, and a line break. See `server.sh`.

use bytes::Bytes;
use memchr::memmem::Finder;

use super::ScriptOutput;
use crate::ssh::OutputChunk;
use crate::value::{Error, Result};

const MAX_OUTPUT_SIZE: usize = 1 << 30;

/// A random word that no output contains by chance.
pub(super) fn new_marker() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// Collects both output streams of one request, and tracks the marks in them.
pub(super) struct ScriptReply {
    marker: Finder<'static>,
    stdout: MarkedStream,
    stderr: MarkedStream,
}

/// One output stream, with its marks removed.
#[derive(Default)]
struct MarkedStream {
    bytes: Vec<u8>,
    /// No mark starts before this offset.
    searched: usize,
    first_mark: Option<usize>,
    code: Option<i32>,
    end_marks: usize,
    /// The bytes before this offset have been returned as lines.
    emitted: usize,
    /// The bytes before this offset have been searched for line breaks.
    scanned: usize,
}

impl ScriptReply {
    pub(super) fn new(marker: &str) -> Self {
        Self {
            marker: Finder::new(marker).into_owned(),
            stdout: MarkedStream::default(),
            stderr: MarkedStream::default(),
        }
    }

    pub(super) fn add(&mut self, output: OutputChunk) -> Result<()> {
        let (stream, chunk) = match output {
            OutputChunk::Stdout(chunk) => (&mut self.stdout, chunk),
            OutputChunk::Stderr(chunk) => (&mut self.stderr, chunk),
        };
        if stream.bytes.len() > MAX_OUTPUT_SIZE {
            return Err(Error::new(format!("a command printed more than the limit of {} GiB", MAX_OUTPUT_SIZE >> 30)));
        }
        stream.bytes.extend_from_slice(&chunk);
        stream.strip_marks(&self.marker);
        Ok(())
    }

    /// The complete lines that have arrived since the last call.
    pub(super) fn take_new_lines(&mut self) -> impl Iterator<Item = OutputChunk> {
        self.stdout
            .take_new_lines()
            .map(OutputChunk::Stdout)
            .into_iter()
            .chain(self.stderr.take_new_lines().map(OutputChunk::Stderr))
    }

    /// Moves the standard output that cannot be part of a mark out of the reply.
    pub(super) fn drain_stdout(&mut self) -> Vec<u8> {
        self.stdout.bytes.drain(..std::mem::take(&mut self.stdout.searched)).collect()
    }

    pub(super) fn has_exited(&self) -> bool {
        self.stdout.code.is_some() && self.stderr.code.is_some()
    }

    /// How many `end` marks both streams have reached.
    pub(super) fn end_marks(&self) -> usize {
        self.stdout.end_marks.min(self.stderr.end_marks)
    }

    pub(super) fn stdout_after_first_mark(&self) -> &[u8] {
        self.stdout.after_first_mark()
    }

    /// The text of both streams after their first mark. A stream without a mark is included whole.
    pub(super) fn text_after_first_mark(&self) -> String {
        let both = [self.stdout.after_first_mark(), self.stderr.after_first_mark()].concat();
        String::from_utf8_lossy(&both).trim().to_owned()
    }

    pub(super) fn into_output(self) -> ScriptOutput {
        ScriptOutput {
            code: self.stdout.code.unwrap_or_default(),
            stdout: self.stdout.bytes,
            stderr: self.stderr.bytes,
        }
    }
}

impl MarkedStream {
    fn strip_marks(&mut self, marker: &Finder) {
        let length = marker.needle().len();
        while let Some(found) = marker.find(&self.bytes[self.searched..]) {
            self.searched += found;
            let rest = &self.bytes[self.searched + length..];
            let Some(line_end) = memchr::memchr(b'\n', rest) else { return };
            match String::from_utf8_lossy(&rest[..line_end]).trim().parse() {
                Ok(code) => self.code = Some(code),
                Err(_) => self.end_marks += 1,
            }
            self.bytes.drain(self.searched..=self.searched + length + line_end);
            self.first_mark.get_or_insert(self.searched);
        }
        self.searched = self.searched.max(self.bytes.len().saturating_sub(length));
    }

    /// A mark is removed as soon as its line ends, so the bytes before a line break never contain one.
    fn take_new_lines(&mut self) -> Option<Bytes> {
        let from = std::mem::replace(&mut self.scanned, self.searched).max(self.emitted);
        let end = from + memchr::memrchr(b'\n', self.bytes.get(from..)?)? + 1;
        Some(Bytes::copy_from_slice(&self.bytes[std::mem::replace(&mut self.emitted, end)..end]))
    }

    fn after_first_mark(&self) -> &[u8] {
        &self.bytes[self.first_mark.unwrap_or(0)..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_found_wherever_the_stream_is_cut() {
        let stream = b"MAR\0\xffMARK -15\nlateMARK end\n";
        for size in 1..=stream.len() {
            let mut reply = ScriptReply::new("MARK");
            for chunk in stream.chunks(size) {
                assert_eq!(reply.end_marks(), 0);
                reply.add(OutputChunk::Stdout(chunk.into())).unwrap();
                reply.add(OutputChunk::Stderr(chunk.into())).unwrap();
            }
            assert_eq!(reply.end_marks(), 1);
            let expected = b"MAR\0\xfflate".to_vec();
            assert_eq!(reply.into_output(), ScriptOutput { code: -15, stdout: expected.clone(), stderr: expected });
        }
    }
}
