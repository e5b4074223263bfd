//! `runbook vault encrypt_string`.

use clap::Args;

use super::keys::{Keys, SealFlags};
use crate::cli::streams::Stream;
use crate::cli::terminal::read_line;
use crate::controller::Controller;
use crate::value::{Error, Result};

#[derive(Args)]
pub(in crate::cli) struct EncryptString {
    /// The values; `-`, or none, reads one from standard input
    strings: Vec<String>,
    /// The variable's name, once for each value
    #[arg(short, long)]
    name: Vec<String>,
    /// The name for the value from standard input
    #[arg(long, value_name = "NAME", conflicts_with = "prompt")]
    stdin_name: Option<String>,
    /// Ask for a name and a value
    #[arg(short, long)]
    prompt: bool,
    /// Show the value while it is typed
    #[arg(long, requires = "prompt")]
    show_input: bool,
    /// Write to this file
    #[arg(long, value_name = "FILE", default_value = "-")]
    output: Stream,
    #[command(flatten)]
    keys: SealFlags,
}

impl EncryptString {
    pub(super) fn run(&self, controller: &Controller) -> Result<()> {
        let given: Vec<_> = self.strings.iter().filter(|text| *text != "-").collect();
        let reads_input =
            given.len() < self.strings.len() || self.stdin_name.is_some() || (given.is_empty() && !self.prompt);
        if self.prompt && reads_input {
            return Err(Error::new("`--prompt` and `-` cannot both read standard input"));
        }
        let unnamed_input = self.prompt || (reads_input && self.stdin_name.is_none());
        if self.name.len() > given.len() + usize::from(unnamed_input) {
            return Err(Error::new("`--name` is given more often than there are values"));
        }
        let input = Vec::from_iter(reads_input.then_some(Stream::Standard));
        let key = Keys::new(&self.keys.vault, controller, &input).for_sealing(&self.keys)?;

        let (mut values, spare_name) = (Vec::new(), self.name.get(given.len()).cloned());
        if self.prompt {
            let name = spare_name.map_or_else(|| read_line("Variable name (none if empty): ", true), Ok)?;
            values.push((name, read_line("Value to encrypt: ", self.show_input)?.into_bytes()));
        } else if reads_input {
            values.push((self.stdin_name.clone().or(spare_name).unwrap_or_default(), super::read(&Stream::Standard)?));
        }
        let names = self.name.iter().cloned().chain(std::iter::repeat(String::new()));
        values.extend(names.zip(given.iter().map(|text| text.as_bytes().to_vec())));

        let mut yaml = String::new();
        for (name, plain) in values {
            if plain.is_empty() {
                return Err(Error::new("the value to encrypt is empty"));
            }
            yaml += &if name.is_empty() { "!vault |\n".into() } else { format!("{name}: !vault |\n") };
            yaml.extend(key.seal(&plain, controller).lines().map(|line| format!("          {line}\n")));
        }
        self.output.write(yaml.as_bytes())
    }
}
