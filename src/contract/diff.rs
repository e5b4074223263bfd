//! A change's before and after as text, and the forms in which it may be shown or stored.

use serde::{Deserialize, Serialize};
use similar::{DiffOp, DiffableStr, TextDiff};

use crate::controller::Secrets;

/// The subject before and after, as text for people, with secret fields already hidden. Empty text means absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diff {
    pub before: String,
    pub after: String,
    /// The commands that make the change, for a target that is changed by commands.
    pub commands: Vec<String>,
}

impl Diff {
    /// The diff with secrets hidden. When a line with a secret replaces an old line, the old line most likely holds the
    /// previous secret, so that is hidden too.
    pub fn masked(&self, secrets: &Secrets) -> Self {
        let (before, after) = (secrets.hide(&self.before), secrets.hide(&self.after));
        let commands = self.commands.iter().map(|line| secrets.hide(line).into()).collect();
        if before == self.before && after == self.after {
            return Self { commands, ..self.clone() };
        }
        let (old, new) = (self.before.tokenize_lines(), self.after.tokenize_lines());
        let lines = TextDiff::from_lines(&self.before, &self.after);
        let mut masked = Self { commands, ..Self::default() };
        for operation in lines.ops() {
            let added: Vec<_> = new[operation.new_range()].iter().map(|line| secrets.hide(line)).collect();
            let is_replaced = matches!(operation, DiffOp::Replace { .. });
            let prefixes =
                added.iter().filter(|_| is_replaced).filter_map(|line| Some(line.split_once(Secrets::MASK)?.0));
            let prefixes: Vec<_> = prefixes.collect();
            for line in &old[operation.old_range()] {
                match prefixes.iter().filter(|prefix| line.starts_with(**prefix)).min_by_key(|prefix| prefix.len()) {
                    // Without the suffix, the two masked lines would be equal and drop out of the diff.
                    Some(prefix) => masked.before.extend([*prefix, Secrets::MASK, " (old)\n"]),
                    None => masked.before += &secrets.hide(line),
                }
            }
            masked.after.extend(added);
        }
        masked
    }

    /// The hunks, each under its `@@` line.
    pub fn hunks(&self, context: usize) -> String {
        TextDiff::from_lines(&self.before, &self.after).unified_diff().context_radius(context).to_string()
    }

    /// Only the lines that differ, with `context` unchanged lines around them.
    pub fn excerpt(&self, context: usize) -> Self {
        let (old, new) = (self.before.tokenize_lines(), self.after.tokenize_lines());
        let mut excerpt = Self { commands: self.commands.clone(), ..Self::default() };
        for operation in TextDiff::from_lines(&self.before, &self.after).grouped_ops(context).concat() {
            excerpt.before.extend(old[operation.old_range()].iter().copied());
            excerpt.after.extend(new[operation.new_range()].iter().copied());
        }
        excerpt
    }

    pub fn reversed(&self) -> Self {
        Self { before: self.after.clone(), after: self.before.clone(), commands: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_that_a_secret_replaces_is_hidden_too() {
        let secrets = Secrets::default();
        secrets.add("new-password");
        let [before, after] = ["PORT=1\nPASS=forgotten\nrest\n", "PORT=2\nPASS=new-password\nrest\n"].map(String::from);
        let excerpt = Diff { before, after, commands: Vec::new() }.masked(&secrets).excerpt(0);
        assert_eq!([excerpt.before, excerpt.after], ["PORT=1\nPASS=******** (old)\n", "PORT=2\nPASS=********\n"]);
    }
}
