//! Learns from a read-back which lines a device has made of those that it was sent.

use std::collections::HashSet;

use itertools::Itertools;

use super::edit::LinePath;
use super::intent::Spellings;
use super::likeness::{addresses, common_word_count, may_be_one_setting, word_set};
use super::shown::ShownLines;
use super::tree::{ConfigNode, first_word};

/// What is known about the push that has just been read back.
#[derive(Clone, Copy)]
pub(super) struct Evidence {
    /// The same lines were sent before, so whatever has appeared again comes from them.
    pub is_repeated: bool,
    /// Nothing has changed, so a line that does not show was not wiped by another of the same push.
    pub had_no_effect: bool,
    /// The extra lines were removed in the same push, so one that is still there has come back.
    pub has_removed_extras: bool,
}

/// One section: as it is wanted, as it was before the push, and as it is now.
pub(super) struct ReadBack<'a> {
    pub wanted: ShownLines<'a>,
    pub earlier: ShownLines<'a>,
    pub now: ShownLines<'a>,
}

impl ReadBack<'_> {
    pub(super) fn learn_spellings(&self, evidence: Evidence, path: &mut LinePath, spellings: &mut Spellings) {
        let is_absent = |node: &&ConfigNode| {
            !node.parsed.negated
                && !node.parsed.is_action
                && self.now.get(&node.parsed).is_none()
                && !self.now.mode.is_default(&node.parsed.words())
        };
        let absent = self.wanted.lines.iter().filter(is_absent).collect_vec();
        let extras = self.now.lines.iter().filter(|node| !absent.is_empty() && self.wanted.get(&node.parsed).is_none());
        let (mut forms, mut explained) = (Vec::new(), HashSet::new());
        // What has just appeared is the better evidence, and one line may turn into several.
        for shown in extras.filter(|node| !node.parsed.negated).sorted_by_key(|node| !self.is_new(node)) {
            let is_open = |sent: &&ConfigNode| self.is_new(shown) || !explained.contains(&sent.parsed);
            let sources =
                absent.iter().copied().filter(is_open).filter(|sent| self.may_come_from(shown, sent, evidence));
            let words = word_set(&shown.parsed.text);
            if let Some(sent) = sources.max_by_key(|sent| word_set(&sent.parsed.text).intersection(&words).count()) {
                explained.insert(&sent.parsed);
                forms.push((sent, shown));
            }
        }
        for (sent, shown) in &forms {
            let key = [&path[..], &[sent.parsed.line()]].concat();
            spellings.entry(key).or_default().push(shown.with_children(Vec::new()));
        }
        for section in self.wanted.lines.iter().filter(|node| !node.children.is_empty()) {
            let shown = &forms
                .iter()
                .rfind(|(sent, _)| sent.parsed == section.parsed)
                .map_or(section, |(_, shown)| shown)
                .parsed;
            let (earlier, now) = (self.earlier.under(shown), self.now.under(shown));
            path.push(shown.line());
            Self { wanted: self.wanted.under(&section.parsed), earlier, now }
                .learn_spellings(evidence, path, spellings);
            path.pop();
        }
    }

    fn is_new(&self, shown: &ConfigNode) -> bool {
        self.earlier.get(&shown.parsed).is_none()
    }

    fn may_come_from(&self, shown: &ConfigNode, sent: &ConfigNode, evidence: Evidence) -> bool {
        let grammar = self.now.grammar;
        if self.now.mode.numbered {
            let rule = |node: &ConfigNode| node.without_number().unwrap_or(&node.parsed.text).to_owned();
            let has_rule = |lines: &[ConfigNode], wanted: &ConfigNode| lines.iter().any(|it| rule(it) == rule(wanted));
            // An entry that only has another number is in the wrong place, and not in other words.
            return self.is_new(shown)
                && first_word(&rule(shown)) == first_word(&rule(sent))
                && !has_rule(self.wanted.lines, shown)
                && !has_rule(self.now.lines, sent)
                && (evidence.is_repeated || !has_rule(self.earlier.lines, shown));
        }
        let is_settled = evidence.had_no_effect || evidence.is_repeated || evidence.has_removed_extras;
        if (is_settled || self.is_new(shown)) && grammar.is_evident_spelling(shown, sent) {
            true
        } else if self.is_new(shown) {
            let (ours, theirs) = (&sent.parsed.text, &shown.parsed.text);
            let name_length = if ours.starts_with("neighbor ") { 2 } else { 1 };
            let is_alike = common_word_count(ours, theirs) >= name_length
                && addresses(ours).iter().all(|address| addresses(theirs).contains(address));
            (is_alike || (evidence.is_repeated && name_length == 1)) && !self.has_kept_old_words(shown, sent)
        } else {
            evidence.has_removed_extras
                && may_be_one_setting(&shown.parsed, &sent.parsed)
                && !grammar.surely_differ(&sent.parsed, &shown.parsed)
        }
    }

    /// Whether the device has merged `sent` with an old line, as it does with `ip name-server`.
    fn has_kept_old_words(&self, shown: &ConfigNode, sent: &ConfigNode) -> bool {
        let more = &word_set(&shown.parsed.text) - &word_set(&sent.parsed.text);
        let gone = self.earlier.lines.iter().filter(|old| !old.parsed.negated && self.now.get(&old.parsed).is_none());
        let mut alike = gone.filter(|old| first_word(&old.parsed.text) == first_word(&shown.parsed.text));
        alike.any(|old| !word_set(&old.parsed.text).is_disjoint(&more))
    }
}
