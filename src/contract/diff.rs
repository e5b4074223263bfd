//! A change's before and after as text, and the forms in which it may be shown or stored.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffOp, DiffableStr, TextDiff, capture_diff_slices};

use crate::controller::{Secrets, hide_recognizable_secrets};

const UNCHANGED_LINE: &str = "(unchanged line of a private file)\n";

/// The subject before and after, as text for people, with secret fields already hidden. Empty text means absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diff {
    pub before: String,
    pub after: String,
    /// The commands that make the change, for a target that is changed by commands.
    pub commands: Vec<String>,
}

impl Diff {
    /// The diff with secrets hidden: the known ones, and those that can be recognized by their form.
    ///
    /// When a line with a secret replaces an old line, the old line most likely holds the previous secret, so that is
    /// hidden too.
    pub fn masked(&self, secrets: &Secrets) -> Self {
        let mask = |text: &str| -> Vec<String> {
            let lines = hide_recognizable_secrets(text);
            lines.iter().map(|line| secrets.hide(line).into_owned()).collect()
        };
        let commands = self.commands.iter().map(|command| mask(command).concat()).collect();
        let old: Vec<_> = mask(&self.before).iter().map(|line| secrets.hide_short(line).into_owned()).collect();
        let new = mask(&self.after);
        if old.concat() == self.before && new.concat() == self.after {
            return Self { commands, ..self.clone() };
        }
        let [real_old, real_new] =
            [&self.before, &self.after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let mut masked = Self { commands, ..Self::default() };
        for operation in capture_diff_slices(Algorithm::Myers, &real_old, &real_new) {
            if let DiffOp::Equal { .. } = operation {
                // A form that spans lines may cover an unchanged line on one side only.
                let pairs = old[operation.old_range()].iter().zip(&new[operation.new_range()]);
                let unchanged: String =
                    pairs.map(|(old, new)| if old.contains(Secrets::MASK) { old.as_str() } else { new }).collect();
                masked.before += &unchanged;
                masked.after += &unchanged;
                continue;
            }
            let added = &new[operation.new_range()];
            masked.after.extend(added.iter().map(String::as_str));
            let prefixes: HashSet<_> =
                added.iter().filter_map(|line| Some(line.split_once(Secrets::MASK)?.0)).collect();
            let lengths: BTreeSet<_> = prefixes.iter().map(|prefix| prefix.len()).collect();
            for line in &old[operation.old_range()] {
                match lengths.iter().filter_map(|length| line.get(..*length)).find(|start| prefixes.contains(start)) {
                    // Without the suffix, the two masked lines would be equal and drop out of the diff.
                    Some(prefix) => masked.before.extend([prefix, Secrets::MASK, " (old)\n"]),
                    None => masked.before += line,
                }
            }
        }
        masked
    }

    /// The diff with a mask in place of each line that is on both sides. This is for a file that only its owner can read:
    /// what the task does not touch in it is none of the reader's business.
    pub fn without_unchanged_lines(self) -> Self {
        let hide_shared = |text: &str, other: &str| -> String {
            let shared: HashSet<_> = other.lines().collect();
            let is_shared =
                |line: &str| line.lines().next().is_some_and(|line| !line.is_empty() && shared.contains(line));
            text.split_inclusive('\n').map(|line| if is_shared(line) { UNCHANGED_LINE } else { line }).collect()
        };
        let (before, after) = (hide_shared(&self.before, &self.after), hide_shared(&self.after, &self.before));
        let note =
            if before == after && self.before != self.after { "(hidden lines are moved or repeated)\n" } else { "" };
        Self { before, after: after + note, ..self }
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
    fn a_short_secret_of_the_run_is_hidden_in_what_was_there_before() {
        let secrets = Secrets::default();
        secrets.add("4711");
        let [before, after] = ["pin 4711\nold 4711\n", "pin 4711\nport 4711\n"].map(String::from);
        let masked = Diff { before, after, commands: Vec::new() }.masked(&secrets);
        assert_eq!([masked.before, masked.after], ["pin ********\nold ********\n", "pin ********\nport 4711\n"]);
    }

    #[test]
    fn the_password_that_a_secret_replaces_is_hidden_too() {
        let secrets = Secrets::default();
        secrets.add("new-password");
        let [before, after] = ["PORT=1\nPASS=forgotten\nrest\n", "PORT=2\nPASS=new-password\nrest\n"].map(String::from);
        let excerpt = Diff { before, after, commands: Vec::new() }.masked(&secrets).excerpt(0);
        assert_eq!([excerpt.before, excerpt.after], ["PORT=1\nPASS=******** (old)\n", "PORT=2\nPASS=********\n"]);
    }
}
