//! Shell scripts, built so that text from outside runbook never becomes code.

use std::fmt::Write;
use std::panic::Location;
use std::path::Path;

/// Shell code that is fixed when runbook is compiled. Values reach the code only as variables and arguments.
///
/// A script runs in a subshell, in the C locale, and with the system's directories at the end of `PATH`. It must leave
/// no process behind, and it runs to its end even if its task is cancelled. For a script that cannot follow these
/// rules, see [`Script::supervised`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Script {
    /// The pieces before the last one. Each is a pair of variable assignments and the code that reads them.
    earlier_pieces: Vec<(String, &'static str)>,
    /// The assignments for the last piece of code.
    assignments: String,
    last_code: &'static str,
    pub(super) is_supervised: bool,
    /// Where in runbook's source the last piece of code is. The log shows this instead of the script, because the
    /// values may be secret.
    pub(super) caller: Option<&'static Location<'static>>,
}

impl Script {
    #[track_caller]
    pub(crate) fn new(code: &'static str) -> Self {
        Self { last_code: code, caller: Some(Location::caller()), ..Self::default() }
    }

    /// Sets a variable for the last piece of code and for the pieces that are added after it.
    pub(crate) fn with_var(mut self, name: &'static str, value: impl AsRef<str>) -> Self {
        let _ = writeln!(self.assignments, "{name}={}", quote(value.as_ref()));
        self
    }

    /// Sets `"$@"` for the last piece of code and for the pieces that are added after it.
    pub(crate) fn args(mut self, words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.assignments += "set --";
        self.assignments.extend(words.into_iter().map(|word| format!(" {}", quote(word.as_ref()))));
        self.assignments.push('\n');
        self
    }

    /// Like [`Script::args`], for paths, which need not be UTF-8.
    pub(crate) fn paths<'a>(mut self, paths: impl IntoIterator<Item = &'a Path>) -> Self {
        self.assignments += "set --";
        for path in paths {
            self.assignments += " ''";
            for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
                self.assignments += &quote(chunk.valid());
                self.assignments.extend(chunk.invalid().iter().map(|byte| format!(r#""$(printf '\{byte:o}')""#)));
            }
        }
        self.assignments.push('\n');
        self
    }

    /// Appends `next`, which runs in the same subshell.
    pub(crate) fn then(mut self, next: Self) -> Self {
        self.earlier_pieces.push((self.assignments, self.last_code));
        self.earlier_pieces.extend(next.earlier_pieces);
        Self { earlier_pieces: self.earlier_pieces, is_supervised: self.is_supervised || next.is_supervised, ..next }
    }

    /// Marks a script that starts the user's own programs. It gets exactly the task's environment, and a process group
    /// that is killed if the task is cancelled. Processes that it leaves running cannot disturb later scripts.
    pub(crate) fn supervised(self) -> Self {
        Self { is_supervised: true, ..self }
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.earlier_pieces
            .iter()
            .map(|(values, code)| (values.as_str(), *code))
            .chain([(self.assignments.as_str(), self.last_code)])
    }
}

pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
