//! Standard output and standard error. Everything that is printed passes the filter for secrets here.

use std::borrow::Cow;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anstyle::{AnsiColor, Style};
use parking_lot::Mutex;

use super::diagnostic::{self, Severity};
use super::footer::Footer;
use crate::controller::{Controller, Secrets, Warning, config};
use crate::value::Error;

const BANNER_WIDTH: usize = 79;

#[derive(Clone, Default)]
pub struct Console {
    pub(super) secrets: Arc<Secrets>,
    /// Paths under it are shown from it.
    pub(super) working_folder: PathBuf,
    colour_out: bool,
    colour_err: bool,
    is_live: bool,
    /// GitHub Actions reads commands in the output. With the folder from which it counts paths.
    workspace: Option<PathBuf>,
    footer: Arc<Mutex<Option<Footer>>>,
}

impl Console {
    pub fn new(controller: &Controller) -> Self {
        let config = &controller.config;
        let is_off = config.flag(config::ANSIBLE_NOCOLOR) || controller.env("NO_COLOR").is_some();
        let colour = |is_terminal| config.flag(config::ANSIBLE_FORCE_COLOR) || (is_terminal && !is_off);
        Self {
            secrets: controller.secrets.clone(),
            working_folder: controller.working_directory.clone(),
            colour_out: colour(std::io::stdout().is_terminal()),
            colour_err: colour(std::io::stderr().is_terminal()),
            is_live: std::io::stdout().is_terminal()
                && controller.env("TERM") != Some("dumb")
                && controller.env("CI").is_none(),
            workspace: (controller.env("GITHUB_ACTIONS") == Some("true"))
                .then(|| controller.absolute(controller.env("GITHUB_WORKSPACE").unwrap_or_default())),
            footer: Arc::default(),
        }
    }

    /// Prints text and a newline, with its secrets hidden.
    pub fn print(&self, text: &str) {
        self.print_verbatim(&self.hide(text));
    }

    /// Prints what the user asked to see as it is.
    pub fn print_verbatim(&self, text: &str) {
        self.write(std::io::stdout(), &self.inert(text));
    }

    pub fn line(&self, text: &str, colour: AnsiColor) {
        self.print_verbatim(&self.paint(&self.hide(text), colour));
    }

    pub fn banner(&self, text: &str) {
        let text = self.hide(text);
        let width = if self.is_live { BANNER_WIDTH.min(super::live::screen_size().0 - 1) } else { BANNER_WIDTH };
        let stars = "*".repeat(width.saturating_sub(text.chars().count()).max(3));
        self.print_verbatim(&format!("\n{text} {stars}"));
    }

    pub fn is_live(&self) -> bool {
        self.is_live
    }

    pub(super) fn open_footer(&self) {
        *self.footer.lock() = Some(Footer::default());
    }

    pub(super) fn set_footer(&self, lines: Vec<String>) {
        self.footer.lock().iter_mut().for_each(|footer| footer.set(lines.clone()));
    }

    pub(super) fn close_footer(&self) {
        self.footer.lock().take().iter_mut().for_each(|footer| footer.set(Vec::new()));
    }

    /// Leaves the bottom of the screen to a question and its answer.
    pub fn while_asking<T>(&self, ask: impl FnOnce() -> T) -> T {
        let count = |change: isize| {
            if let Some(footer) = &mut *self.footer.lock() {
                footer.askers = footer.askers.saturating_add_signed(change);
                footer.around(|| ());
            }
        };
        count(1);
        let answer = ask();
        count(-1);
        answer
    }

    /// Under GitHub Actions, has the error shown beside its line.
    pub(super) fn annotate(&self, error: &Error) {
        let Some(workspace) = &self.workspace else { return };
        let escaped = |text: &str| self.hide(text).replace('%', "%25").replace('\n', "%0A");
        let place = error.location.as_ref().map(|place| {
            let path = self.working_folder.join(place.path());
            let path = escaped(&path.strip_prefix(workspace).unwrap_or(&path).to_string_lossy());
            format!(" file={},line={},col={}", path.replace(':', "%3A").replace(',', "%2C"), place.line, place.column)
        });
        let message = itertools::join([&error.message].into_iter().chain(&error.hints), "\n");
        self.write(std::io::stdout(), &format!("::error{}::{}", place.unwrap_or_default(), escaped(&message)));
    }

    /// Under GitHub Actions, text in which no line is a command to the runner.
    fn inert<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.workspace.is_none() {
            return text.into();
        }
        let line = |line: &str| {
            if line.trim_start().starts_with("::") { line.replacen("::", ":\u{200b}:", 1) } else { line.into() }
        };
        text.split_inclusive('\n').map(line).collect::<String>().replace("##[", "#\u{200b}#[").into()
    }

    fn write(&self, mut stream: impl Write, text: &str) {
        // A reader that has gone away must not stop a push halfway.
        let mut write = || drop(stream.write_all(format!("{text}\n").as_bytes()));
        match &mut *self.footer.lock() {
            Some(footer) => footer.around(write),
            None => write(),
        }
    }

    pub fn error(&self, error: &Error) {
        self.print_error(&diagnostic::render(self, Severity::Error, error, self.colour_err));
        self.annotate(error);
    }

    pub fn warning(&self, warning: Warning) {
        let error = Error::new(warning.message).at(warning.location.as_ref());
        self.print_error(&diagnostic::render(self, Severity::Warning, &error, self.colour_err));
    }

    /// A failed task's diagnostic, to stand among the results on standard output.
    pub(super) fn explain(&self, error: &Error) -> String {
        diagnostic::render(self, Severity::Error, error, self.colour_out)
    }

    /// Prints a line on standard error, with its secrets hidden.
    pub fn print_stderr(&self, line: &str) {
        self.print_error(&self.hide(line));
    }

    fn print_error(&self, text: &str) {
        self.write(std::io::stderr(), &self.inert(text));
    }

    /// The text without secrets, and with the characters that would command a terminal spelt out.
    pub(super) fn hide(&self, text: &str) -> String {
        spelt_out(&self.secrets.hide(text))
    }

    /// Text for standard output in a colour. Each line has its own codes, since log viewers reset at each line.
    pub(super) fn paint(&self, text: &str, colour: AnsiColor) -> String {
        if !self.colour_out {
            return text.to_owned();
        }
        let style = Style::new().fg_color(Some(colour.into()));
        itertools::join(text.split('\n').map(|line| format!("{style}{line}{style:#}")), "\n")
    }
}

/// Text with its control characters written as escapes.
pub(super) fn spelt_out(text: &str) -> String {
    let is_command = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\t');
    if !text.contains(is_command) {
        return text.into();
    }
    text.chars()
        .map(|letter| if is_command(letter) { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}
