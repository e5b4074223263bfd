//! Scripts, built so that text from outside never becomes code.

use std::fmt::Write;
use std::panic::Location;
use std::path::Path;

/// Code that is fixed when runbook is compiled, with values that reach it as variables and arguments.
///
/// It runs in a subshell, in the C locale and with the system's folders at the end of `PATH`. It must leave no process
/// behind, and is left to finish if its task is given up. For anything else, see [`Script::supervised`].
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// Each piece of code, after the assignments that it reads.
    earlier: Vec<(String, &'static str)>,
    head: String,
    last: &'static str,
    pub(super) is_supervised: bool,
    /// Where in runbook the last piece of code comes from. The log shows this, because the values may be secret.
    pub(super) source: Option<&'static Location<'static>>,
}

impl Script {
    #[track_caller]
    pub fn new(code: &'static str) -> Self {
        Self { last: code, source: Some(Location::caller()), ..Self::default() }
    }

    /// Sets a variable for the last piece of code and those after it.
    pub fn with(mut self, name: &'static str, value: impl AsRef<str>) -> Self {
        let _ = writeln!(self.head, "{name}={}", quote(value.as_ref()));
        self
    }

    /// Sets `"$@"` for the last piece of code and those after it.
    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.head += "set --";
        self.head.extend(words.into_iter().map(|word| format!(" {}", quote(word.as_ref()))));
        self.head.push('\n');
        self
    }

    /// As [`Script::args`], for names that need not be UTF-8.
    pub fn paths<'a>(mut self, paths: impl IntoIterator<Item = &'a Path>) -> Self {
        self.head += "set --";
        for path in paths {
            self.head += " ''";
            for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
                self.head += &quote(chunk.valid());
                self.head.extend(chunk.invalid().iter().map(|byte| format!(r#""$(printf '\{byte:o}')""#)));
            }
        }
        self.head.push('\n');
        self
    }

    /// Goes on with `next`, in the same subshell.
    pub fn then(mut self, next: Self) -> Self {
        self.earlier.push((self.head, self.last));
        self.earlier.extend(next.earlier);
        Self { earlier: self.earlier, is_supervised: self.is_supervised || next.is_supervised, ..next }
    }

    /// For a script that starts the user's own programs. It gets exactly the task's environment, and a process group
    /// that is killed if the task is given up. What it leaves running cannot disturb later scripts.
    pub fn supervised(self) -> Self {
        Self { is_supervised: true, ..self }
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.earlier.iter().map(|(values, code)| (values.as_str(), *code)).chain([(self.head.as_str(), self.last)])
    }
}

pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
