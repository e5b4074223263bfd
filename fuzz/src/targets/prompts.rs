//! A conversation with a device that says anything at all, and with one that only has anything at all to show.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use runbook::internal::device::{Conversation, DeviceCommand, Platform, PromptAnswer};
use runbook::internal::value::Result;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::runtime::{Builder, Runtime};

/// A `~` stands where the device waits for keys.
pub const SEEDS: [&str; 3] = [
    "show x\r\nup\r\n --More-- ~\x08\x08\rdown\r\nsw1#~enable\r\nPassword: ~\r\nsw1#~show run\r\nbanner motd ^C\r\nsw1#\r\n^C\r\nsw1#",
    "sho\r\n*Mar  1 00:00:01: %SYS-5-CONFIG_I: x\r\nw x\r\nsw1(config)#~enable\r\nsw1#~show run\r\nsw1#~copy\r\n[confirm]~y\r\nsw1#",
    "Welcome\r\nsw1>~!\r\nsw1>~terminal length 0\r\n% Invalid input\r\nsw1>~terminal width 512\r\n\x1b[Ksw1>",
];

pub fn check(platform: &'static Platform, input: &[u8], size: usize) {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().expect("a runtime starts"));
    let start = async |greeting: &[u8], parts: &[&[u8]], is_polite| {
        let parts = parts.iter().map(|part| part.to_vec()).collect();
        let device = Device { unread: greeting.to_vec().into(), parts, size, is_polite };
        Conversation::start(Box::new(device), platform, Default::default(), Duration::MAX).await
    };
    RUNTIME.block_on(async {
        let parts = Vec::from_iter(input.split(|byte| *byte == b'~'));
        for conversation in [start(parts[0], &parts[1..], false).await, start(b"sw1#", &parts, true).await] {
            let _ = talk(conversation).await;
        }

        // Whatever is not its own prompt, its pager or a banner arrives as it is, in whatever pieces it comes.
        let text = String::from_utf8_lossy(input);
        let is_output = |line: &&str| {
            !(line.contains(char::is_control) || line.starts_with('s') || line.contains("--More--"))
                && !line.to_lowercase().contains("ban")
        };
        let lines = Vec::from_iter(text.lines().filter(is_output));
        let reply = [&["show x"], &lines[..], &["sw1#"]].concat().join("\r\n");
        let mut conversation = start(b"sw1#", &[reply.as_bytes()], true).await.expect("it is polite");
        assert_eq!(
            conversation.send_command(&DeviceCommand::new("show x")).await.expect("it ends in the prompt"),
            lines
        );
    });
}

async fn talk(conversation: Result<Conversation>) -> Result<Vec<String>> {
    let mut conversation = conversation?;
    conversation.send_command(&DeviceCommand::new("show x")).await?;
    conversation.enable(Some("admin"), Some("secret")).await?;
    conversation.read_configuration("show run").await?;
    let answers = vec![PromptAnswer { prompt: "confirm".into(), reply: "y".into(), bare: true }];
    conversation.send_command(&DeviceCommand { answers, ..DeviceCommand::new("copy") }).await
}

/// Says its next part after each key, `size` bytes at a time. It hangs up rather than fall silent.
struct Device {
    unread: VecDeque<u8>,
    parts: VecDeque<Vec<u8>>,
    size: usize,
    /// It goes through the login by itself.
    is_polite: bool,
}

impl AsyncRead for Device {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let size = self.size.min(self.unread.len()).min(buffer.remaining());
        buffer.put_slice(&Vec::from_iter(self.unread.drain(..size)));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Device {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context, keys: &[u8]) -> Poll<io::Result<usize>> {
        let is_login = self.is_polite && (keys.starts_with(b"!") || keys.starts_with(b"terminal "));
        let part = if is_login { [keys, b"\nsw1#"].concat() } else { self.parts.pop_front().unwrap_or_default() };
        self.unread.extend(part);
        Poll::Ready(Ok(keys.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}
