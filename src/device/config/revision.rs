//! Records what a push changed in a configuration, and decides whether it can be undone without losing later changes by
//! others.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::goal::Goal;
use super::intent::{Spellings, in_shown_words};
use super::likeness::may_be_one_setting;
use super::shown::ShownLines;
use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig, Subtree, first_word, flatten, to_node_statements};

/// The top-level lines and sections that a push touched, before and after the push.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConfigRevision {
    before: Vec<Statement>,
    after: Vec<Statement>,
}

/// Whether a pushed change is still in the configuration, and how to undo it.
pub enum RevisionStatus {
    /// The change is no longer in the configuration.
    Absent,
    /// The change can be undone safely.
    Undoable(Goal),
    /// Others have changed the same lines since. This goal restores the touched sections regardless.
    Conflict(Goal),
}

impl DeviceConfig {
    pub fn revision_to(&self, after: &Self) -> ConfigRevision {
        let (before, after) = (self.comparable(), after.comparable());
        let touched = before.differing_sections(&after);
        let lines = before.lines.iter().chain(&after.lines);
        let keys: HashSet<_> =
            lines.filter(|node| touched.contains(&node.parsed.line())).map(|node| node.parsed.key()).collect();
        // A line that only shares its name with a touched one would otherwise look like somebody's later change.
        let statements = |config: &Self| {
            to_node_statements(
                &self.platform.grammar,
                &config.lines.iter().filter(|node| keys.contains(&node.parsed.key())).cloned().collect_vec(),
            )
        };
        ConfigRevision { before: statements(&before), after: statements(&after) }
    }

    /// The sections that a push touched: before it, after it, and in this configuration.
    pub fn revision_sections(&self, revision: &ConfigRevision) -> [Self; 3] {
        let [before, after] = [&revision.before, &revision.after]
            .map(|statements| Self::from_shown(self.platform, statements).comparable());
        let keys: HashSet<_> = before.lines.iter().chain(&after.lines).map(|node| node.parsed.key()).collect();
        let mut now = self.comparable();
        now.lines.retain(|node| keys.contains(&node.parsed.key()));
        [before, after, now]
    }

    /// Compares this configuration with what a push left. Unless the push `is_committed`, the device may have accepted
    /// only some of its lines.
    pub fn revision_status(&self, revision: &ConfigRevision, is_committed: bool) -> RevisionStatus {
        let [before, mut after, touched] = self.revision_sections(revision);
        // What a push was only predicted to leave has passwords in clear text.
        after.lines = in_shown_words(after.lines, &touched, &Spellings::new());
        let names = |configs: &[&Self]| -> BTreeSet<_> {
            configs.iter().flat_map(|config| &config.lines).map(|node| node.parsed.line()).collect()
        };
        let full_restore = Goal::shown(&self.platform.grammar, &before.lines, names(&[&before, &after, &touched]));
        let known: HashSet<_> = [&before, &after].into_iter().flat_map(paths).collect();
        let is_partly_made = !is_committed && paths(&touched).iter().all(|path| known.contains(path));
        let now = self.comparable();
        let versions =
            Versions { before: ShownLines::top(&before), after: ShownLines::top(&after), now: ShownLines::top(&now) };
        let goal = match versions.without_the_change() {
            _ if is_partly_made => full_restore,
            Some(lines) => Goal::shown(&self.platform.grammar, &lines, names(&[&before, &after])),
            None => return RevisionStatus::Conflict(full_restore),
        };
        if goal.statements(self).is_empty() { RevisionStatus::Absent } else { RevisionStatus::Undoable(goal) }
    }
}

/// One section before a push, after it, and now.
struct Versions<'a> {
    before: ShownLines<'a>,
    after: ShownLines<'a>,
    now: ShownLines<'a>,
}

impl Versions<'_> {
    /// The earlier lines with the later changes of others. Returns `None` if those touch what the push changed.
    fn without_the_change(&self) -> Option<Vec<ConfigNode>> {
        let Self { before, after, now } = self;
        let are_equal =
            |one: &ShownLines, other: &ShownLines| one.lines.iter().map(Subtree).eq(other.lines.iter().map(Subtree));
        if are_equal(before, after) {
            return Some(now.lines.to_vec());
        } else if are_equal(after, now) {
            return Some(before.lines.to_vec());
        }
        let mut lines = Vec::new();
        for old in before.lines {
            match (after.get(&old.parsed), now.get(&old.parsed)) {
                (None, None) => lines.push(old.clone()),
                (Some(pushed), None) if Subtree(pushed) == Subtree(old) => {}
                // A device may hide a section that has become empty.
                (Some(pushed), None) if pushed.children.is_empty() => lines.push(old.clone()),
                (pushed, Some(shown)) if pushed.is_some_and(|it| it.is_same_line(old)) || old.banner.is_none() => {
                    lines.push(shown.with_children(self.inside(old).without_the_change()?));
                }
                (_, Some(shown)) if shown.is_same_line(old) => lines.push(old.clone()),
                (Some(pushed), Some(shown)) if shown.is_same_line(pushed) => lines.push(old.clone()),
                _ => return None,
            }
        }
        let undone = |from: &'_ ShownLines<'_>, other: &ShownLines| {
            from.lines
                .iter()
                .filter(|it| other.get(&it.parsed).is_none() && now.get(&it.parsed).is_none())
                .cloned()
                .collect_vec()
        };
        let (added, removed) = (undone(after, before), undone(before, after));
        for shown in now.lines.iter().filter(|node| before.get(&node.parsed).is_none()) {
            if let Some(pushed) = after.get(&shown.parsed) {
                // The line goes with all that is under it, which must be ours alone.
                let is_ours = self.inside(shown).without_the_change()?.iter().all(|node| node.parsed.negated);
                (is_ours && pushed.is_same_line(shown)).then_some(())?;
            } else if self.competes(shown, &added, &removed) {
                return None;
            } else {
                lines.push(shown.clone());
            }
        }
        Some(lines)
    }

    fn inside(&self, node: &ConfigNode) -> Self {
        let [before, after, now] = [&self.before, &self.after, &self.now].map(|lines| lines.under(&node.parsed));
        Self { before, after, now }
    }

    /// Whether another's line has taken the place of one that the push `added` or `removed`, and that is absent now.
    fn competes(&self, theirs: &ConfigNode, added: &[ConfigNode], removed: &[ConfigNode]) -> bool {
        let has_number = |ours: &ConfigNode| {
            self.now.mode.numbered
                && ours.without_number().is_some()
                && first_word(&ours.parsed.text) == first_word(&theirs.parsed.text)
        };
        let is_alike = |ours: &ConfigNode| may_be_one_setting(&ours.parsed, &theirs.parsed);
        added.iter().chain(removed).any(|ours| ours.parsed.key() == theirs.parsed.key() || has_number(ours))
            || (added.iter().any(is_alike) && removed.iter().any(is_alike))
    }
}

/// Each line, paired with the top-level line that it is under.
fn paths(config: &DeviceConfig) -> Vec<(String, String)> {
    let under = |top: &ConfigNode| {
        Vec::from_iter(
            flatten(std::slice::from_ref(top)).iter().map(|(_, node)| (top.parsed.line(), node.parsed.line())),
        )
    };
    config.lines.iter().flat_map(under).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Platform;

    #[test]
    fn only_what_the_push_left_is_undone() {
        let config = |text: &str| DeviceConfig::from_printed(Platform::named("ios").unwrap(), text.replace(';', "\n"));
        let pushed = "interface Vlan9; description new;vlan 30; name thirty";
        let revision = config("interface Vlan9; description old").revision_to(&config(pushed));
        let status = |now: &str, is_committed| match config(now).revision_status(&revision, is_committed) {
            RevisionStatus::Absent => "gone".to_owned(),
            RevisionStatus::Undoable(goal) => goal.statements(&config(now)).iter().map(Statement::to_input).join(";"),
            RevisionStatus::Conflict(_) => "changed".to_owned(),
        };
        let undo = "interface Vlan9;description old;no vlan 30";
        assert_eq!(status(&format!("hostname other;{pushed}"), true), undo);
        assert_eq!(status(&pushed.replace("new", "new; shutdown"), true), undo);
        assert_eq!(status(&pushed.replace("new", "theirs"), true), "changed");
        assert_eq!(status(&format!("{pushed}; remote-span"), true), "changed");
        assert_eq!(status("interface Vlan9; description old; shutdown", true), "gone");
        assert_eq!(status("interface Vlan9; description new", false), "interface Vlan9;description old");
    }
}
