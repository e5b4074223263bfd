//! Telling what a script printed from the marks that the shell puts after it.

use bytes::Bytes;
use memchr::memmem::Finder;

use super::Output;
use crate::ssh::OutputChunk;
use crate::value::{Error, Result};

const LARGEST_OUTPUT: usize = 1 << 30;

/// A word that no output holds by chance.
pub(super) fn marker() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub(super) struct Reply {
    marker: Finder<'static>,
    stdout: Marked,
    stderr: Marked,
}

/// One stream, with its marks taken out.
#[derive(Default)]
struct Marked {
    bytes: Vec<u8>,
    /// No mark starts before this.
    searched: usize,
    first_mark: Option<usize>,
    code: Option<i32>,
    ends: usize,
    /// How much has been handed out as lines, and how much is known to hold no further line.
    told: usize,
    scanned: usize,
}

impl Reply {
    pub fn new(marker: &str) -> Self {
        Self { marker: Finder::new(marker).into_owned(), stdout: Marked::default(), stderr: Marked::default() }
    }

    pub fn add(&mut self, printed: OutputChunk) -> Result<()> {
        let (stream, chunk) = match printed {
            OutputChunk::Stdout(chunk) => (&mut self.stdout, chunk),
            OutputChunk::Stderr(chunk) => (&mut self.stderr, chunk),
        };
        if stream.bytes.len() > LARGEST_OUTPUT {
            return Err(Error::new(format!("a command printed more than the limit of {} GiB", LARGEST_OUTPUT >> 30)));
        }
        stream.bytes.extend_from_slice(&chunk);
        stream.take_marks(&self.marker);
        Ok(())
    }

    /// The whole lines that have come since the last call.
    pub fn new_lines(&mut self) -> impl Iterator<Item = OutputChunk> {
        self.stdout
            .new_lines()
            .map(OutputChunk::Stdout)
            .into_iter()
            .chain(self.stderr.new_lines().map(OutputChunk::Stderr))
    }

    pub fn has_exited(&self) -> bool {
        self.stdout.code.is_some() && self.stderr.code.is_some()
    }

    /// How many `end` marks both streams have reached.
    pub fn ends(&self) -> usize {
        self.stdout.ends.min(self.stderr.ends)
    }

    pub fn stdout_after_first_mark(&self) -> &[u8] {
        self.stdout.after_first_mark()
    }

    /// Both streams since their first mark, or whole if they have none, as text.
    pub fn said(&self) -> String {
        let both = [self.stdout.after_first_mark(), self.stderr.after_first_mark()].concat();
        String::from_utf8_lossy(&both).trim().to_owned()
    }

    pub fn into_output(self) -> Output {
        Output { code: self.stdout.code.unwrap_or_default(), stdout: self.stdout.bytes, stderr: self.stderr.bytes }
    }
}

impl Marked {
    fn take_marks(&mut self, marker: &Finder) {
        let length = marker.needle().len();
        while let Some(found) = marker.find(&self.bytes[self.searched..]) {
            self.searched += found;
            let rest = &self.bytes[self.searched + length..];
            let Some(line_end) = memchr::memchr(b'\n', rest) else { return };
            match String::from_utf8_lossy(&rest[..line_end]).trim().parse() {
                Ok(code) => self.code = Some(code),
                Err(_) => self.ends += 1,
            }
            self.bytes.drain(self.searched..=self.searched + length + line_end);
            self.first_mark.get_or_insert(self.searched);
        }
        self.searched = self.searched.max(self.bytes.len().saturating_sub(length));
    }

    /// A mark goes when its line ends, so none is left before a line break.
    fn new_lines(&mut self) -> Option<Bytes> {
        let from = std::mem::replace(&mut self.scanned, self.searched).max(self.told);
        let end = from + memchr::memrchr(b'\n', self.bytes.get(from..)?)? + 1;
        Some(Bytes::copy_from_slice(&self.bytes[std::mem::replace(&mut self.told, end)..end]))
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
            let mut reply = Reply::new("MARK");
            for chunk in stream.chunks(size) {
                assert_eq!(reply.ends(), 0);
                reply.add(OutputChunk::Stdout(chunk.into())).unwrap();
                reply.add(OutputChunk::Stderr(chunk.into())).unwrap();
            }
            assert_eq!(reply.ends(), 1);
            let printed = b"MAR\0\xfflate".to_vec();
            assert_eq!(reply.into_output(), Output { code: -15, stdout: printed.clone(), stderr: printed });
        }
    }
}
