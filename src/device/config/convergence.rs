//! Reaches a goal in steps, each of which follows from what the device shows after the one before.
//!
//! New lines are sent and read back before old ones are removed. The read-back shows which old lines the new ones have
//! replaced, how the device spells the new ones, and what else has gone, so none of that rests on the platform's table.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::comparison::Comparison;
use super::edit::{Edit, EditAction, LinePath, to_statements};
use super::goal::Goal;
use super::intent::Spellings;
use super::likeness::{common_word_count, may_be_one_setting};
use super::losses::require_no_loss;
use super::mode::ConfigLineKind;
use super::shown::ShownLines;
use super::spelling::{Evidence, ReadBack};
use super::statement::Statement;
use super::tree::{ConfigNode, DeviceConfig, flatten};
use crate::value::{Error, Result};

/// How many pushes may be made for one goal.
const MAX_STEPS: usize = 12;
/// How often in a row the device may accept the very same push. It may do so once more after another one.
const MAX_REPEATS: usize = 2;

pub struct Convergence<'a> {
    goal: &'a Goal,
    owned: BTreeSet<String>,
    start: DeviceConfig,
    /// The configuration before the last step.
    earlier: DeviceConfig,
    /// Whether a push takes effect as a whole or not at all, so that nothing is gained by making it in steps.
    is_atomic: bool,
    removes_first: bool,
    /// Whether it is a failure if a line that is not owned goes.
    pub guards_unowned_lines: bool,
    last_step: Option<(StepKind, Vec<Statement>)>,
    accepted_steps: Vec<Vec<Statement>>,
    step_count: usize,
    spellings: Spellings,
    rejections: HashMap<LinePath, usize>,
    /// The lines that the device has accepted but does not show, most of which are defaults.
    hidden: HashSet<LinePath>,
}

#[derive(Clone, Copy, PartialEq)]
enum StepKind {
    Additions,
    Removals,
    Everything,
}

impl<'a> Convergence<'a> {
    pub fn new(goal: &'a Goal, start: &DeviceConfig, is_atomic: bool) -> Self {
        Self {
            goal,
            owned: goal.owned.clone(),
            start: start.comparable(),
            earlier: start.comparable(),
            is_atomic,
            removes_first: false,
            guards_unowned_lines: true,
            last_step: None,
            accepted_steps: Vec::new(),
            step_count: 0,
            spellings: Spellings::new(),
            rejections: HashMap::new(),
            hidden: HashSet::new(),
        }
    }

    /// The statements to send next, given the configuration after the last ones. There are none once the goal is
    /// reached. Fails if it cannot be reached.
    pub fn next_step(&mut self, running: &DeviceConfig) -> Result<Vec<Statement>> {
        let now = running.comparable();
        let finished = self.last_step.take().map(|(kind, statements)| {
            self.learn(kind, &statements, &now);
            self.accepted_steps.push(statements);
            kind
        });
        let wanted = self.goal.wanted_on(&now, &self.spellings);
        if self.guards_unowned_lines && finished.is_some() {
            require_no_loss(&self.start, &now, &wanted, &self.owned)?;
        }
        let comparison = Comparison { shown: &now, wanted: &wanted, owned: &self.owned, rejections: &self.rejections };
        let (kind, statements) = if self.is_atomic && self.accepted_steps.is_empty() {
            let all = if self.removes_first {
                comparison.all_statements_removals_first()
            } else {
                comparison.all_statements()
            };
            (StepKind::Everything, all)
        } else {
            let mut additions = comparison.additions();
            let mut removals = comparison.removals();
            if finished.is_some_and(|kind| kind != StepKind::Removals) {
                // Another line of the same step may have wiped a line, which is therefore given a second try.
                let is_in_doubt = now != self.earlier;
                let hidden = additions.iter().filter(|edit| self.may_be_hidden(edit, &wanted, is_in_doubt));
                self.hidden.extend(hidden.map(Edit::path).collect_vec());
            }
            let is_last_chance = removals.is_empty() && self.goal.is_in_shown_words();
            additions.retain(|edit| is_last_chance || !edit.is_addition() || !self.hidden.contains(&edit.path()));
            if additions.is_empty() {
                self.hidden.retain(|path| !removals.iter().any(|edit| edit.section() == path[..path.len() - 1]));
                // What made the device reject a removal may go with the others.
                removals.sort_by_cached_key(|edit| self.rejections.contains_key(&edit.path()));
                (StepKind::Removals, to_statements(now.platform, &removals))
            } else {
                (StepKind::Additions, to_statements(now.platform, &additions))
            }
        };
        self.begin_step(kind, statements, now)
    }

    /// The statements to try after the device has rejected `line`, if there is hope. `is_valid` is false if the device
    /// did not even understand the line.
    pub fn step_after_rejection(
        &mut self,
        line: &str,
        is_valid: bool,
        running: &DeviceConfig,
    ) -> Option<Vec<Statement>> {
        let (now, (kind, _)) = (running.comparable(), self.last_step.take()?);
        let wanted = self.goal.wanted_on(&now, &self.spellings);
        let comparison = Comparison { shown: &now, wanted: &wanted, owned: &self.owned, rejections: &self.rejections };
        let (additions, removals) = (comparison.additions(), comparison.removals());
        let is_rejected = |edit: &&Edit| edit.command() == line;
        let Some(rejected) = additions.iter().chain(&removals).find(is_rejected) else {
            // The line that was to be removed has gone with an earlier one.
            return line.starts_with("no ").then(|| self.next_step(running).ok()).flatten();
        };
        if !rejected.is_addition() {
            let count = self.rejections.get(&rejected.path()).map_or(1, |count| count + 1);
            self.rejections.insert(rejected.path(), count);
            return (count == 1).then(|| self.next_step(running).ok()).flatten();
        }
        if kind == StepKind::Everything {
            let has_hope = !removals.is_empty() && !std::mem::replace(&mut self.removes_first, true);
            return has_hope.then(|| self.next_step(running).ok()).flatten();
        }
        let done = additions.iter().take_while(|edit| !is_rejected(edit)).filter(|edit| edit.node.parsed.is_action);
        self.hidden.extend(done.map(Edit::path));
        // An old line of the section may be in the way. One that is known to get along with the new line, such as the
        // old gateway, stays until the new line is there.
        let may_block = |old: &&Edit| {
            let (old_line, new_line) = (&old.node.parsed, &rejected.node.parsed);
            let is_known_alike =
                old_line.kind != ConfigLineKind::Unknown && common_word_count(&old_line.text, &new_line.text) > 1;
            is_valid
                && !old.parents.is_empty()
                && old.section() == rejected.section()
                && !is_known_alike
                && old_line.key() != new_line.key()
        };
        let blockers = to_statements(now.platform, &removals.iter().filter(may_block).cloned().collect_vec());
        self.begin_step(StepKind::Removals, blockers, now).ok().filter(|statements| !statements.is_empty())
    }

    fn begin_step(&mut self, kind: StepKind, statements: Vec<Statement>, now: DeviceConfig) -> Result<Vec<Statement>> {
        let Some(last) = statements.iter().rfind(|statement| statement.command.line != "exit") else {
            return Ok(statements);
        };
        self.step_count += 1;
        let is_same = |step: &&Vec<Statement>| **step == statements;
        let in_a_row = self.accepted_steps.iter().rev().take_while(is_same).count();
        let in_all = self.accepted_steps.iter().filter(is_same).count();
        if self.step_count > MAX_STEPS || in_a_row >= MAX_REPEATS || in_all > MAX_REPEATS {
            let line = now.platform.grammar.hide_secrets(&last.command.line);
            let error = Error::new(format!("the device accepts `{line}`, but its configuration does not follow"));
            return Err(match kind {
                StepKind::Removals if !self.goal.is_in_shown_words() => {
                    error.hint("if the device always shows that line, add it to the intent")
                }
                _ => error,
            });
        }
        (self.earlier, self.last_step) = (now, Some((kind, statements.clone())));
        Ok(statements)
    }

    /// Whether the device may have taken a line that it does not show after it was sent.
    fn may_be_hidden(&self, edit: &Edit, wanted: &DeviceConfig, is_in_doubt: bool) -> bool {
        let EditAction::Add { shown } = edit.action else { return false };
        let (line, earlier) = (&edit.node.parsed, ShownLines::at(&self.earlier, &edit.parents));
        let has_line = |step: &&Vec<Statement>| step.iter().any(|statement| statement.command.line == edit.command());
        let times_sent = self.accepted_steps.iter().filter(has_line).count();
        let is_default = !line.negated && earlier.mode.is_default(&line.words());
        let is_expected_to_show = !line.negated && !line.is_action && !is_default && !earlier.grammar.is_unshown(line);
        let is_overridden = || {
            let later = ShownLines::at(wanted, &edit.parents).lines.iter().skip_while(|node| node.parsed != *line);
            let mut alike = later.skip(1).filter(|node| may_be_one_setting(line, &node.parsed));
            alike.any(|later| shown.iter().any(|node| node.parsed == later.parsed))
        };
        if times_sent == 0 {
            false
        } else if self.goal.is_in_shown_words() {
            line.negated || earlier.get(line).is_none()
        } else if is_expected_to_show && is_in_doubt && times_sent == 1 {
            false
        } else {
            let is_wiped = !line.negated && earlier.get(line).is_some();
            (is_default && !line.kind.is_setting())
                || is_overridden()
                || (!is_wiped && !earlier.grammar.is_refuted(edit.node, shown))
        }
    }

    fn learn(&mut self, kind: StepKind, statements: &[Statement], now: &DeviceConfig) {
        if kind != StepKind::Removals {
            let wanted = self.goal.wanted_on(now, &self.spellings);
            let is_repeated = self.accepted_steps.iter().any(|step| step == statements);
            let evidence = Evidence {
                is_repeated,
                had_no_effect: *now == self.earlier,
                has_removed_extras: kind == StepKind::Everything,
            };
            let [wanted, earlier, now] = [&wanted, &self.earlier, now].map(ShownLines::top);
            ReadBack { wanted, earlier, now }.learn_spellings(evidence, &mut Vec::new(), &mut self.spellings);
        }
        self.own_heirs(kind, now);
        self.own_strays(statements, now);
    }

    /// What an owned line has turned into is owned too, such as `no logging trap`.
    fn own_heirs(&mut self, kind: StepKind, now: &DeviceConfig) {
        let [earlier, shown] = [&self.earlier, now].map(ShownLines::top);
        let is_gone = |old: &&ConfigNode| shown.get(&old.parsed).is_none() && self.owned.contains(&old.parsed.line());
        let gone = earlier.lines.iter().filter(is_gone).collect_vec();
        let new = shown.lines.iter().filter(|node| earlier.get(&node.parsed).is_none());
        let heirs = new.filter(|node| gone.iter().any(|old| may_be_one_setting(&old.parsed, &node.parsed)));
        let heirs = heirs.filter(|node| node.parsed.negated || kind != StepKind::Removals);
        self.owned.extend(heirs.map(|node| node.parsed.line()));
    }

    /// A device may take a section's opening line for another command, and its lines then land at the top level. Once
    /// they are in the right place too, those copies are to go.
    fn own_strays(&mut self, statements: &[Statement], now: &DeviceConfig) {
        let (start, shown) = (ShownLines::top(&self.start), flatten(&now.lines));
        let sent: HashSet<_> = statements.iter().filter(|it| it.depth > 0).map(|it| &it.command.line).collect();
        let placed = shown.iter().filter(|(depth, node)| *depth > 0 && sent.contains(&node.raw_text));
        let placed: HashSet<_> = placed.map(|(_, node)| &node.raw_text).collect();
        let strays =
            now.lines.iter().filter(|node| placed.contains(&node.raw_text) && start.get(&node.parsed).is_none());
        self.owned.extend(strays.filter(|node| node.children.is_empty()).map(|node| node.parsed.line()));
    }
}
