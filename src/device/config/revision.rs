//! Records what a push changed in a configuration, and decides whether it can be undone without losing later changes by
//! others.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig, build_nodes, flatten};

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
    /// The change can be undone safely, by these statements.
    Undoable(Vec<Statement>),
    /// Others have changed the same lines since. These statements restore the touched sections regardless.
    Conflict(Vec<Statement>),
}

impl DeviceConfig {
    pub fn revision_to(&self, after: &Self) -> ConfigRevision {
        let (before, after) = (self.with_acl_sections(), after.with_acl_sections());
        let touched = before.differing_sections(&after);
        let statement = |(depth, node): (usize, &ConfigNode)| Statement {
            banner: node.banner.as_deref().map(|text| self.platform.grammar.new_banner(text)),
            ..Statement::new(depth, &node.raw_text)
        };
        let statements = |config: &Self| {
            let nodes: Vec<_> =
                config.lines.iter().filter(|node| touched.contains(&node.parsed.line())).cloned().collect();
            flatten(&nodes).into_iter().map(statement).collect()
        };
        ConfigRevision { before: statements(&before), after: statements(&after) }
    }

    /// The sections that a push touched: before it, after it, and in this configuration.
    pub fn revision_sections(&self, revision: &ConfigRevision) -> [Self; 3] {
        let grammar = &self.platform.grammar;
        let [before, after] = [&revision.before, &revision.after]
            .map(|statements| Self::from_lines(self.platform, build_nodes(grammar, grammar.top_mode(), statements)));
        let keys: HashSet<_> = before.lines.iter().chain(&after.lines).map(|node| node.parsed.key()).collect();
        let mut now = self.with_acl_sections();
        now.lines.retain(|node| keys.contains(node.parsed.key()));
        [before, after, now]
    }

    /// Compares this configuration with what a push left. Unless the push `is_committed`, the device may have accepted
    /// only some of its lines.
    pub fn revision_status(&self, revision: &ConfigRevision, is_committed: bool) -> RevisionStatus {
        let [before, after, now] = self.revision_sections(revision);
        let same = |one: &Self, other: &Self| one.restore_from(other).is_empty();
        let full_restore = before.restore_from(&now);
        let known: HashSet<_> = [&before, &after].into_iter().flat_map(paths).collect();
        if full_restore.is_empty() {
            return RevisionStatus::Absent;
        } else if same(&after, &now) || (!is_committed && paths(&now).iter().all(|path| known.contains(path))) {
            return RevisionStatus::Undoable(full_restore);
        }
        // Others have changed these sections. Their lines are safe if undoing and then redoing our change gives the
        // current configuration again.
        let (undo, redo) = (before.restore_from(&after), after.restore_from(&before));
        let undone = now.after(&undo);
        match (same(&now, &undone), same(&now, &undone.after(&redo))) {
            (true, _) => RevisionStatus::Absent,
            (false, true) => RevisionStatus::Undoable(undo),
            (false, false) => RevisionStatus::Conflict(full_restore),
        }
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
            RevisionStatus::Undoable(undo) => undo.iter().map(Statement::to_input).collect::<Vec<_>>().join(";"),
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
