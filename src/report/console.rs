//! Writes to standard output and standard error. Secrets are masked here, in everything that is printed.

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

/// The process's output. It masks secrets, adds colour, and keeps the live view below the printed text.
#[derive(Clone, Default)]
pub struct Console {
    pub(super) secrets: Arc<Secrets>,
    /// Paths under this directory are shown relative to it.
    pub(super) working_directory: PathBuf,
    colours_stdout: bool,
    colours_stderr: bool,
    is_live: bool,
    /// Set only under GitHub Actions, which reads workflow commands from the output. Annotations give paths relative to
    /// this directory.
    github_workspace: Option<PathBuf>,
    footer: Arc<Mutex<Option<Footer>>>,
}

impl Console {
    pub fn new(controller: &Controller) -> Self {
        let config = &controller.config;
        let is_off = config.flag(config::ANSIBLE_NOCOLOR) || controller.env("NO_COLOR").is_some();
        let colour = |is_terminal| config.flag(config::ANSIBLE_FORCE_COLOR) || (is_terminal && !is_off);
        Self {
            secrets: controller.secrets.clone(),
            working_directory: controller.working_directory.clone(),
            colours_stdout: colour(std::io::stdout().is_terminal()),
            colours_stderr: colour(std::io::stderr().is_terminal()),
            is_live: std::io::stdout().is_terminal()
                && controller.env("TERM") != Some("dumb")
                && controller.env("CI").is_none(),
            github_workspace: (controller.env("GITHUB_ACTIONS") == Some("true"))
                .then(|| controller.absolute(controller.env("GITHUB_WORKSPACE").unwrap_or_default())),
            footer: Arc::default(),
        }
    }

    /// Prints text and a newline, with its secrets hidden.
    pub fn print(&self, text: &str) {
        self.print_verbatim(&self.sanitize(text));
    }

    /// Prints text without masking it: either it is masked already, or the user asked to see it as it is.
    pub fn print_verbatim(&self, text: &str) {
        self.write(std::io::stdout(), &self.escape_workflow_commands(text));
    }

    pub fn print_coloured(&self, text: &str, colour: AnsiColor) {
        self.print_verbatim(&self.paint(&self.sanitize(text), colour));
    }

    pub fn print_banner(&self, text: &str) {
        let text = self.sanitize(text);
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
        if let Some(footer) = &mut *self.footer.lock() {
            footer.set(lines);
        }
    }

    pub(super) fn close_footer(&self) {
        if let Some(mut footer) = self.footer.lock().take() {
            footer.set(Vec::new());
        }
    }

    /// Hides the footer while `prompt` runs, so that the footer does not overwrite the question or the answer.
    pub fn while_prompting<T>(&self, prompt: impl FnOnce() -> T) -> T {
        let count = |change: isize| {
            if let Some(footer) = &mut *self.footer.lock() {
                footer.open_prompts = footer.open_prompts.saturating_add_signed(change);
                footer.while_hidden(|| ());
            }
        };
        count(1);
        let answer = prompt();
        count(-1);
        answer
    }

    /// Under GitHub Actions, prints the workflow command that shows the error beside its source line.
    pub(super) fn annotate_for_github(&self, error: &Error) {
        let Some(workspace) = &self.github_workspace else { return };
        let escaped = |text: &str| self.sanitize(text).replace('%', "%25").replace('\n', "%0A");
        let location = error.location.as_ref().map(|location| {
            let path = self.working_directory.join(location.path());
            let path = escaped(&path.strip_prefix(workspace).unwrap_or(&path).to_string_lossy());
            format!(
                " file={},line={},col={}",
                path.replace(':', "%3A").replace(',', "%2C"),
                location.line,
                location.column
            )
        });
        let message = itertools::join([&error.message].into_iter().chain(&error.hints), "\n");
        self.write(std::io::stdout(), &format!("::error{}::{}", location.unwrap_or_default(), escaped(&message)));
    }

    /// Under GitHub Actions, breaks up anything in `text` that the runner would read as a workflow command.
    fn escape_workflow_commands<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.github_workspace.is_none() {
            return text.into();
        }
        let line = |line: &str| {
            if line.trim_start().starts_with("::") { line.replacen("::", ":\u{200b}:", 1) } else { line.into() }
        };
        text.split_inclusive('\n').map(line).collect::<String>().replace("##[", "#\u{200b}#[").into()
    }

    fn write(&self, mut stream: impl Write, text: &str) {
        // Write errors are ignored, because a closed pipe must not stop a run halfway through its changes.
        let mut write = || drop(stream.write_all(format!("{text}\n").as_bytes()));
        match &mut *self.footer.lock() {
            Some(footer) => footer.while_hidden(write),
            None => write(),
        }
    }

    pub fn error(&self, error: &Error) {
        self.write_stderr(&diagnostic::render(self, Severity::Error, error, self.colours_stderr));
        self.annotate_for_github(error);
    }

    pub fn warning(&self, warning: Warning) {
        let error = Error::new(warning.message).at(warning.location.as_ref());
        self.write_stderr(&diagnostic::render(self, Severity::Warning, &error, self.colours_stderr));
    }

    /// Renders a failed task's error for standard output, where it appears among the results.
    pub(super) fn render_error(&self, error: &Error) -> String {
        diagnostic::render(self, Severity::Error, error, self.colours_stdout)
    }

    /// Prints a line on standard error, with its secrets hidden.
    pub fn print_stderr(&self, line: &str) {
        self.write_stderr(&self.sanitize(line));
    }

    fn write_stderr(&self, text: &str) {
        self.write(std::io::stderr(), &self.escape_workflow_commands(text));
    }

    /// Masks the secrets in `text`, and escapes the control characters that a terminal would act on.
    pub(super) fn sanitize(&self, text: &str) -> String {
        escape_control_characters(&self.secrets.hide(text))
    }

    /// Colours text for standard output. Each line gets its own codes, because log viewers reset the colour at each
    /// line.
    pub(super) fn paint(&self, text: &str, colour: AnsiColor) -> String {
        if !self.colours_stdout {
            return text.to_owned();
        }
        let style = Style::new().fg_color(Some(colour.into()));
        itertools::join(text.split('\n').map(|line| format!("{style}{line}{style:#}")), "\n")
    }
}

/// Replaces control characters, except newlines and tabs, with escape sequences.
pub(super) fn escape_control_characters(text: &str) -> String {
    // These reorder the text around them, so that a line can read as something else than it is.
    let sets_direction = |letter| matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_command = |letter: char| (letter.is_control() && !matches!(letter, '\n' | '\t')) || sets_direction(letter);
    if !text.contains(is_command) {
        return text.into();
    }
    text.chars()
        .map(|letter| if is_command(letter) { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}
