//! Wraps a transport to add what russh lacks: a timeout for writes, a way to cancel the handshake, and a copy of the
//! first data that the server sent.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;
use tokio::time::Sleep;

use super::transport::SshTransport;

pub(super) struct MonitoredTransport {
    transport: Box<dyn SshTransport>,
    first_data: Arc<OnceLock<String>>,
    /// Tells whether the handshake finished or was abandoned. It is `None` once that is known.
    handshake_finished: Option<oneshot::Receiver<()>>,
    /// Writes need their own timeout, because while russh is blocked on a write it neither sends keep-alives nor
    /// notices that they go unanswered.
    write_timeout: Option<Duration>,
    write_deadline: Option<Pin<Box<Sleep>>>,
}

/// Dropping this guard makes the transport's next read fail. Otherwise, after a handshake is abandoned, russh's own
/// task would wait for the key exchange for ever.
pub(super) struct HandshakeGuard {
    first_data: Arc<OnceLock<String>>,
    handshake_finished: oneshot::Sender<()>,
}

pub(super) fn wrap(
    transport: Box<dyn SshTransport>,
    write_timeout: Option<Duration>,
) -> (MonitoredTransport, HandshakeGuard) {
    let first_data = Arc::<OnceLock<String>>::default();
    let (sender, receiver) = oneshot::channel();
    let guard = HandshakeGuard { first_data: first_data.clone(), handshake_finished: sender };
    (
        MonitoredTransport {
            transport,
            first_data,
            handshake_finished: Some(receiver),
            write_timeout,
            write_deadline: None,
        },
        guard,
    )
}

impl HandshakeGuard {
    /// The first data that the server sent, which is normally its banner. It is empty if the server sent nothing.
    pub(super) fn first_data(&self) -> &str {
        self.first_data.get().map_or("", |data| data.trim())
    }

    /// Marks the handshake as finished, so that the transport stays open.
    pub(super) fn disarm(self) {
        // It fails only if the connection has ended already.
        let _ = self.handshake_finished.send(());
    }
}

impl MonitoredTransport {
    fn apply_write_timeout<T>(&mut self, context: &mut Context, progress: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        let Some(timeout) = self.write_timeout.filter(|_| progress.is_pending()) else {
            self.write_deadline = None;
            return progress;
        };
        ready!(self.write_deadline.get_or_insert_with(|| Box::pin(tokio::time::sleep(timeout))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for MonitoredTransport {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if let Some(Poll::Ready(finished)) =
            self.handshake_finished.as_mut().map(|receiver| Pin::new(receiver).poll(context))
        {
            self.handshake_finished = None;
            finished.map_err(io::Error::other)?;
        }
        let start = buffer.filled().len();
        let read = Pin::new(&mut self.transport).poll_read(context, buffer);
        if read.is_ready() {
            self.first_data.get_or_init(|| String::from_utf8_lossy(&buffer.filled()[start..]).into_owned());
        } else {
            self.transport.acknowledge();
        }
        read
    }
}

impl AsyncWrite for MonitoredTransport {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let progress = Pin::new(&mut self.transport).poll_write(context, bytes);
        self.apply_write_timeout(context, progress)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.transport).poll_flush(context);
        self.apply_write_timeout(context, progress)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.transport).poll_shutdown(context);
        self.apply_write_timeout(context, progress)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

    use super::*;

    impl SshTransport for DuplexStream {}

    #[tokio::test]
    async fn a_stuck_write_times_out_and_an_abandoned_handshake_fails_reads() {
        let (near, _far) = duplex(4);
        let (mut transport, guard) = wrap(Box::new(near), Some(Duration::from_millis(1)));
        assert_eq!(transport.write_all(b"too long").await.unwrap_err().kind(), io::ErrorKind::TimedOut);
        drop(guard);
        assert!(transport.read_u8().await.is_err());
    }
}
