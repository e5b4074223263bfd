//! Turns a terminal's bytes into the lines that a person would see. Each byte is processed once.

use std::borrow::Cow;
use std::collections::VecDeque;

/// A minimal terminal emulator, which handles carriage returns, backspaces and escape sequences.
#[derive(Default)]
pub(super) struct Screen {
    finished: VecDeque<String>,
    current: Vec<u8>,
    state: ScreenState,
}

#[derive(Clone, Copy, Default)]
enum ScreenState {
    #[default]
    Text,
    /// After a carriage return: text that follows replaces the line.
    AfterCarriageReturn,
    Escape,
    ControlSequence,
}

impl Screen {
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.state = match (self.state, byte) {
                (ScreenState::Escape, b'[') | (ScreenState::ControlSequence, 0x20..=0x3f) => {
                    ScreenState::ControlSequence
                }
                (ScreenState::Escape | ScreenState::ControlSequence, _) => ScreenState::Text,
                (_, b'\n') => {
                    self.finished.push_back(self.current().into_owned());
                    self.current.clear();
                    ScreenState::Text
                }
                (_, b'\r') => ScreenState::AfterCarriageReturn,
                (state, 0x08) => {
                    while self.current.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {}
                    state
                }
                (state, ..0x20 | 0x7f) if !matches!(byte, b'\t' | 0x03 | 0x1b) => state,
                (state, _) => self.put(state, byte),
            };
        }
    }

    fn put(&mut self, state: ScreenState, byte: u8) -> ScreenState {
        if matches!(state, ScreenState::AfterCarriageReturn) {
            self.current.clear();
        }
        if byte == 0x1b {
            return ScreenState::Escape;
        }
        self.current.push(byte);
        ScreenState::Text
    }

    pub(super) fn next_line(&mut self) -> Option<String> {
        self.finished.pop_front()
    }

    /// The line that is not finished yet.
    pub(super) fn current(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.current)
    }

    /// The unfinished line, if it may be a prompt or a question: it is short, and does not end in a carriage return or
    /// an incomplete escape sequence.
    pub(super) fn possible_prompt(&self) -> Option<Cow<'_, str>> {
        (matches!(self.state, ScreenState::Text) && (1..1024).contains(&self.current.len())).then(|| self.current())
    }

    pub(super) fn erase_current(&mut self) {
        self.current.clear();
    }
}
