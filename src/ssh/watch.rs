//! What russh does not watch on a wire: a write that is stuck, a greeting that was given up, and what came in its place.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;
use tokio::time::Sleep;

use super::wire::Wire;

pub struct Watched {
    wire: Box<dyn Wire>,
    first_words: Arc<OnceLock<String>>,
    /// None once the server has greeted.
    greeted: Option<oneshot::Receiver<()>>,
    /// While russh waits to write it neither sends keep-alives nor misses their answers.
    longest_stall: Option<Duration>,
    stall: Option<Pin<Box<Sleep>>>,
}

/// Dropping it cuts the wire, on which russh's own task would wait for the key exchange for ever.
pub struct Watcher {
    first_words: Arc<OnceLock<String>>,
    greeted: oneshot::Sender<()>,
}

pub fn watch(wire: Box<dyn Wire>, longest_stall: Option<Duration>) -> (Watched, Watcher) {
    let (first_words, (tell, told)) = (Arc::<OnceLock<String>>::default(), oneshot::channel());
    let watcher = Watcher { first_words: first_words.clone(), greeted: tell };
    (Watched { wire, first_words, greeted: Some(told), longest_stall, stall: None }, watcher)
}

impl Watcher {
    pub fn first_words(&self) -> &str {
        self.first_words.get().map_or("", |words| words.trim())
    }

    pub fn keep_wire(self) {
        // It fails only if the connection has ended already.
        let _ = self.greeted.send(());
    }
}

impl Watched {
    fn unless_stalled<T>(&mut self, context: &mut Context, progress: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        let Some(limit) = self.longest_stall.filter(|_| progress.is_pending()) else {
            self.stall = None;
            return progress;
        };
        ready!(self.stall.get_or_insert_with(|| Box::pin(tokio::time::sleep(limit))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if let Some(Poll::Ready(greeted)) = self.greeted.as_mut().map(|told| Pin::new(told).poll(context)) {
            self.greeted = None;
            greeted.map_err(io::Error::other)?;
        }
        let (start, read) = (buffer.filled().len(), Pin::new(&mut self.wire).poll_read(context, buffer));
        if read.is_ready() {
            self.first_words.get_or_init(|| String::from_utf8_lossy(&buffer.filled()[start..]).into_owned());
        } else {
            self.wire.acknowledge();
        }
        read
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let progress = Pin::new(&mut self.wire).poll_write(context, bytes);
        self.unless_stalled(context, progress)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.wire).poll_flush(context);
        self.unless_stalled(context, progress)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.wire).poll_shutdown(context);
        self.unless_stalled(context, progress)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

    use super::*;

    impl Wire for DuplexStream {}

    #[tokio::test]
    async fn a_stuck_write_and_an_abandoned_greeting_end() {
        let (near, _far) = duplex(4);
        let (mut wire, watcher) = watch(Box::new(near), Some(Duration::from_millis(1)));
        assert_eq!(wire.write_all(b"too long").await.unwrap_err().kind(), io::ErrorKind::TimedOut);
        drop(watcher);
        assert!(wire.read_u8().await.is_err());
    }
}
