//! Lines that stay at the bottom of the terminal while other output scrolls past above them.

use std::io::Write;

#[derive(Default)]
pub(super) struct Footer {
    lines: Vec<String>,
    /// How many of the footer's lines are on the screen.
    drawn_lines: usize,
    /// How many prompts are waiting for an answer. The footer is hidden while there are any.
    pub open_prompts: usize,
}

impl Footer {
    pub(super) fn set(&mut self, lines: Vec<String>) {
        if lines != self.lines {
            self.lines = lines;
            let text = self.erase_sequence() + &self.draw_sequence();
            write_stdout(&text);
        }
    }

    /// Erases the footer, calls `print`, and draws the footer again.
    pub(super) fn while_hidden(&mut self, print: impl FnOnce()) {
        write_stdout(&self.erase_sequence());
        print();
        write_stdout(&self.draw_sequence());
    }

    fn erase_sequence(&mut self) -> String {
        match std::mem::take(&mut self.drawn_lines) {
            0 => String::new(),
            lines => format!("\x1b[{lines}F\x1b[J"),
        }
    }

    /// Line wrapping is turned off while the footer is drawn, because a wrapped line would make `drawn_lines` wrong.
    fn draw_sequence(&mut self) -> String {
        if self.lines.is_empty() || self.open_prompts > 0 {
            return String::new();
        }
        self.drawn_lines = self.lines.len();
        format!("\x1b[?7l{}\n\x1b[?7h", self.lines.join("\n"))
    }
}

fn write_stdout(text: &str) {
    if !text.is_empty() {
        let mut out = std::io::stdout().lock();
        let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    }
}
