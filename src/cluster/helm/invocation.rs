//! One call of Helm as plain data, with all that may be secret kept out of its command line.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::Settings;
use crate::cluster::Json;
use crate::controller::Secrets;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    verb: Vec<String>,
    flags: Vec<String>,
    /// Each becomes a private file, laid over the files that `flags` name.
    values: Vec<Json>,
    /// `path=number`, for the numbers that a file cannot give to Helm as whole ones.
    numbers: Vec<String>,
    pub(super) operands: Vec<String>,
    pub(super) username: Option<String>,
    pub(super) input: String,
    /// The folders that are removed first.
    pub(super) replaced: Vec<PathBuf>,
}

impl Invocation {
    pub fn new(verb: &[&str]) -> Self {
        Self { verb: verb.iter().map(|&word| word.into()).collect(), ..Self::default() }
    }

    pub fn operand(mut self, word: impl fmt::Display) -> Self {
        self.operands.push(word.to_string());
        self
    }

    pub fn switch(mut self, name: &str, is_on: bool) -> Self {
        self.flags.extend(is_on.then(|| format!("--{name}")));
        self
    }

    pub fn option(self, name: &str, value: impl fmt::Display) -> Self {
        self.options(name, [value])
    }

    /// The option once for each value.
    pub fn options(mut self, name: &str, values: impl IntoIterator<Item: fmt::Display>) -> Self {
        self.flags.extend(values.into_iter().map(|value| format!("--{name}={value}")));
        self
    }

    pub fn values(mut self, layer: Json) -> Self {
        self.values.extend(layer.as_object().is_some_and(|it| !it.is_empty()).then_some(layer));
        self
    }

    /// The values that it was given.
    pub fn layers(&self) -> &[Json] {
        &self.values
    }

    /// The password goes to standard input.
    pub fn credentials(self, username: Option<&str>, password: Option<&str>) -> Self {
        let input = password.unwrap_or_default().into();
        Self { input, username: username.map(str::to_owned), ..self.switch("password-stdin", password.is_some()) }
    }

    pub fn settings(self, settings: Settings) -> Self {
        Self { numbers: settings.numbers, ..self.values(settings.layer) }
    }

    /// Helm unpacks a chart only where no folder of its name is.
    pub fn replacing(self, folders: Vec<PathBuf>) -> Self {
        Self { replaced: folders, ..self }
    }

    pub(super) fn changes_release(&self) -> bool {
        matches!(self.verb().as_str(), "install" | "upgrade" | "uninstall" | "rollback")
    }

    pub(super) fn verb(&self) -> String {
        self.verb.join(" ")
    }

    /// The program's arguments, and the files that must last until it ends.
    pub(super) fn spelled_out(&self, folder: &Path) -> std::io::Result<(Vec<String>, Vec<NamedTempFile>)> {
        let write = |layer: &Json| {
            let mut file = NamedTempFile::new_in(folder)?;
            file.write_all(as_yaml(layer).as_bytes())?;
            Ok(file)
        };
        let files: Vec<_> = self.values.iter().map(write).collect::<std::io::Result<_>>()?;
        Ok((self.words(files.iter().map(|file| file.path().display().to_string()), &self.numbers), files))
    }

    fn words(&self, files: impl Iterator<Item = String>, numbers: &[String]) -> Vec<String> {
        let flags = self.username.iter().map(|name| format!("--username={name}")).chain(self.flags.iter().cloned());
        let flags = flags.chain(files.map(|file| format!("--values={file}")));
        let flags = flags.chain(numbers.iter().map(|number| format!("--set={number}")));
        let divider = self.operands.iter().any(|word| word.starts_with('-')).then(|| "--".into());
        self.verb.iter().cloned().chain(flags).chain(divider).chain(self.operands.iter().cloned()).collect()
    }
}

/// Helm reads the file as YAML, which refuses some characters that JSON leaves as they are, or takes them for line ends.
fn as_yaml(layer: &Json) -> String {
    layer.to_string().chars().fold(String::new(), |mut text, character| {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(character));
            }
            _ => text.push(character),
        }
        text
    })
}

impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let masked = |number: &String| format!("{}{}", number.trim_end_matches(|it| it != '='), Secrets::MASK);
        let numbers = self.numbers.iter().map(masked).collect_vec();
        let words = self.words(self.values.iter().map(|_| "PRIVATE_FILE".into()), &numbers);
        let is_plain = |word: &str| word.chars().all(|it| it.is_alphanumeric() || "-=/.:_".contains(it));
        let quoted = |word: &String| match shlex::try_quote(word) {
            Ok(quoted) if !is_plain(word) => quoted.into_owned(),
            _ => word.clone(),
        };
        f.write_str(&words.iter().map(quoted).join(" "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Invocation;

    #[test]
    fn secrets_stay_out_of_the_words_and_text_stays_text() -> std::io::Result<()> {
        let call = Invocation::new(&["install"])
            .operand("--evil")
            .operand("my chart")
            .values(json!({"pin": "walnut\u{7f}\u{85}"}));
        let call = call.credentials(Some("ann"), Some("hazelnut"));
        let shown = "install --username=ann --password-stdin --values=PRIVATE_FILE -- --evil 'my chart'";
        assert_eq!(call.to_string(), shown);
        let folder = tempfile::tempdir()?;
        let (words, files) = call.spelled_out(folder.path())?;
        assert!(!words.concat().contains("nut"), "{words:?}");
        assert_eq!(std::fs::read_to_string(files[0].path())?, r#"{"pin":"walnut\u007f\u0085"}"#);
        Ok(())
    }
}
