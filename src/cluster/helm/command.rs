//! One Helm command as plain data. Anything that may be secret is kept out of its command line.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::SetValues;
use super::stand_ins::replace_secret_digits;
use super::values::merge_values;
use crate::cluster::Json;
use crate::controller::Secrets;

/// A Helm command that has not run yet: its subcommand, flags, values and operands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct HelmCommand {
    verb: Vec<String>,
    flags: Vec<String>,
    /// Layers of values. Each is written to a private file, which overrides the values files that `flags` names.
    values: Vec<Json>,
    /// `path=number` arguments for `--set`, for large integers that Helm would read from a file as floats.
    numbers: Vec<String>,
    pub(super) operands: Vec<String>,
    pub(super) username: Option<String>,
    /// The text for Helm's standard input.
    pub(super) input: String,
    /// The directories that are removed before the command runs.
    pub(super) replaced: Vec<PathBuf>,
}

impl HelmCommand {
    pub(crate) fn new(verb: &[&str]) -> Self {
        Self { verb: verb.iter().map(|&word| word.into()).collect(), ..Self::default() }
    }

    pub(crate) fn operand(mut self, word: impl fmt::Display) -> Self {
        self.operands.push(word.to_string());
        self
    }

    pub(crate) fn switch(mut self, name: &str, is_on: bool) -> Self {
        self.flags.extend(is_on.then(|| format!("--{name}")));
        self
    }

    pub(crate) fn option(self, name: &str, value: impl fmt::Display) -> Self {
        self.options(name, [value])
    }

    /// Adds the option once for each value.
    pub(crate) fn options(mut self, name: &str, values: impl IntoIterator<Item: fmt::Display>) -> Self {
        self.flags.extend(values.into_iter().map(|value| format!("--{name}={value}")));
        self
    }

    pub(crate) fn values(mut self, layer: Json) -> Self {
        self.values.extend(layer.as_object().is_some_and(|entries| !entries.is_empty()).then_some(layer));
        self
    }

    /// The command as a saved plan binds it. It leaves out credentials, and the paths of `chart` and of the
    /// post-renderer, which depend on the machine.
    pub(crate) fn describe(&self, chart: Option<&str>) -> Json {
        const PATH_FLAGS: &[&str] = &["--post-renderer", "--post-renderer-args", "--cert-file", "--key-file"];
        let flags = self.flags.iter().map(|flag| match flag.split_once('=') {
            Some((name, _)) if PATH_FLAGS.contains(&name) => name,
            _ => flag,
        });
        let operands = self.operands.iter().map(|word| Some(word.as_str()).filter(|word| Some(*word) != chart));
        serde_json::json!({
            "verb": self.verb,
            "flags": flags.collect_vec(),
            "values": self.values,
            "numbers": self.numbers,
            "operands": operands.collect_vec(),
            "removes": self.replaced.iter().map(|directory| directory.to_string_lossy()).collect_vec(),
        })
    }

    /// The password is passed on standard input, not on the command line.
    pub(crate) fn credentials(self, username: Option<&str>, password: Option<&str>) -> Self {
        let input = password.unwrap_or_default().into();
        Self { input, username: username.map(str::to_owned), ..self.switch("password-stdin", password.is_some()) }
    }

    pub(crate) fn set_values(self, settings: SetValues) -> Self {
        Self { numbers: settings.numbers, ..self.values(settings.layer) }
    }

    /// The values that the command gives a chart, if `files` are the contents of the values files that it names.
    pub(crate) fn merged_values(&self, files: Vec<Json>) -> Json {
        let mut merged = serde_json::json!({});
        for layer in files.into_iter().chain(self.values.iter().cloned()).filter(Json::is_object) {
            merge_values(&mut merged, layer);
        }
        merged
    }

    /// Overrides the secrets in the values with a `layer` from [`super::stand_in_layer`].
    pub(crate) fn with_stand_ins(self, layer: Json, secrets: &Secrets) -> Self {
        let numbers = self.numbers.iter().filter_map(|setting| setting.rsplit_once('='));
        let numbers = numbers.map(|(path, number)| format!("{path}={}", replace_secret_digits(number, secrets)));
        Self { numbers: numbers.collect(), ..self.values(layer) }
    }

    /// Has these directories removed before the command runs. Helm refuses to unpack a chart where a directory of the
    /// chart's name exists.
    pub(crate) fn removing_first(self, directories: Vec<PathBuf>) -> Self {
        Self { replaced: directories, ..self }
    }

    pub(crate) fn is_rollback(&self) -> bool {
        self.verb == ["rollback"]
    }

    pub(crate) fn is_template(&self) -> bool {
        self.verb == ["template"]
    }

    /// The same rollback, to another revision.
    pub(crate) fn with_revision(mut self, revision: u64) -> Self {
        self.operands.truncate(1);
        self.operand(revision)
    }

    pub(crate) fn has_operands_of(&self, other: &Self) -> bool {
        self.operands == other.operands
    }

    pub(super) fn changes_release(&self) -> bool {
        matches!(self.subcommand().as_str(), "install" | "upgrade" | "uninstall" | "rollback")
    }

    pub(super) fn subcommand(&self) -> String {
        self.verb.join(" ")
    }

    /// Returns Helm's arguments, and the temporary values files, which must be kept until Helm exits.
    pub(super) fn to_arguments(&self, directory: &Path) -> std::io::Result<(Vec<String>, Vec<NamedTempFile>)> {
        let write = |layer: &Json| {
            let mut file = NamedTempFile::new_in(directory)?;
            file.write_all(as_yaml(layer).as_bytes())?;
            Ok(file)
        };
        let files: Vec<_> = self.values.iter().map(write).collect::<std::io::Result<_>>()?;
        Ok((self.build_arguments(files.iter().map(|file| file.path().display().to_string()), &self.numbers), files))
    }

    fn build_arguments(&self, files: impl Iterator<Item = String>, numbers: &[String]) -> Vec<String> {
        let flags = self.username.iter().map(|name| format!("--username={name}")).chain(self.flags.iter().cloned());
        let flags = flags.chain(files.map(|file| format!("--values={file}")));
        let flags = flags.chain(numbers.iter().map(|number| format!("--set={number}")));
        let divider = self.operands.iter().any(|word| word.starts_with('-')).then(|| "--".into());
        self.verb.iter().cloned().chain(flags).chain(divider).chain(self.operands.iter().cloned()).collect()
    }
}

/// Serializes values as JSON that is also valid YAML. Helm reads the file as YAML, which rejects some characters that
/// JSON leaves unescaped, or treats them as line breaks.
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

impl fmt::Display for HelmCommand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let masked =
            |number: &String| format!("{}{}", number.trim_end_matches(|character| character != '='), Secrets::MASK);
        let numbers = self.numbers.iter().map(masked).collect_vec();
        let words = self.build_arguments(self.values.iter().map(|_| "PRIVATE_FILE".into()), &numbers);
        let is_plain =
            |word: &str| word.chars().all(|character| character.is_alphanumeric() || "-=/.:_".contains(character));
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

    use super::HelmCommand;

    #[test]
    fn secrets_stay_off_the_command_line_and_special_characters_are_escaped() -> std::io::Result<()> {
        let call = HelmCommand::new(&["install"])
            .operand("--evil")
            .operand("my chart")
            .values(json!({"pin": "walnut\u{7f}\u{85}"}));
        let call = call.credentials(Some("ann"), Some("hazelnut"));
        let displayed = "install --username=ann --password-stdin --values=PRIVATE_FILE -- --evil 'my chart'";
        assert_eq!(call.to_string(), displayed);
        let directory = tempfile::tempdir()?;
        let (words, files) = call.to_arguments(directory.path())?;
        assert!(!words.concat().contains("nut"), "{words:?}");
        assert_eq!(std::fs::read_to_string(files[0].path())?, r#"{"pin":"walnut\u007f\u0085"}"#);
        Ok(())
    }
}
