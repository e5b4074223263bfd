//! Groups and orders a plan's changes for a reader. The terminal, Markdown and HTML forms all show this.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::mark::{Counts, Mark, reason};
use crate::journal::PlannedChange;
use crate::journal::run_report::{ChangeKind, ReportedChange};

/// A longer list of targets goes into a footnote.
const MAX_TARGETS_LENGTH: usize = 40;
/// With more targets than this, those with equal counts share a line.
const MAX_SEPARATE_COUNTS: usize = 8;
/// A longer subject is cut short in the table, and shown whole among the diffs.
const MAX_SUBJECT_LENGTH: usize = 200;
/// The diff of a creation or a deletion is folded if it exceeds either of these.
const MAX_UNFOLDED_LINES: usize = 25;
const MAX_UNFOLDED_BYTES: usize = 4_000;

#[derive(Clone, Copy)]
pub(in crate::report) struct ViewOptions {
    /// Whether the changes are still to be made.
    pub is_pending: bool,
    /// Whether to list the tasks that depend on others and change nothing.
    pub is_verbose: bool,
}

pub(in crate::report) struct Overview<'a> {
    pub is_pending: bool,
    /// Deletions come first. Tasks that depend on others come last, next to those with the same reason.
    pub rows: Vec<Row<'a>>,
    /// In the order of the run.
    pub details: Vec<Detail<'a>>,
    /// The name of one or more targets, and their counts in words.
    pub counts_by_target: Vec<(String, String)>,
    pub totals: Counts,
    /// Long lists of targets, and the reasons why changes may differ. Each is here once, and "note 1" is the first.
    pub footnotes: IndexSet<String>,
    /// How many entries have no row, because they change nothing.
    unlisted: usize,
}

/// What one task does to one subject, on one or more targets.
pub(in crate::report) struct Row<'a> {
    pub mark: Mark,
    /// The first of the changes that the row stands for.
    pub planned: &'a PlannedChange,
    pub count: usize,
    pub targets: String,
    /// One line at most.
    pub subject: String,
    /// This holds no text from the project.
    pub notes: String,
}

/// What a row has no room for: a diff, the commands for a device, or the whole of a long subject.
pub(in crate::report) struct Detail<'a> {
    pub mark: Mark,
    pub planned: &'a PlannedChange,
    pub targets: String,
}

impl<'a> Overview<'a> {
    pub(in crate::report) fn new(changes: &'a [PlannedChange], options: ViewOptions) -> Self {
        // In format 1 nothing has an action, so its absence does not mean that a task changes nothing.
        let is_format_1 = changes.iter().all(|PlannedChange { change, .. }| {
            change.action.is_none() && (reason(change).is_none() || change.commands.is_empty())
        });
        let mark_of = |planned: &PlannedChange| match Mark::of(&planned.change) {
            Mark::NoChange if is_format_1 => Mark::Unknown,
            mark => mark,
        };
        let mut labels = Labels::new(changes);
        let (listed, unlisted): (Vec<_>, Vec<_>) = group(changes).into_iter().partition(|group| {
            options.is_verbose || mark_of(group[0]) != Mark::NoChange || quotes_error(&group[0].change.subject)
        });
        let variants = listed.iter().map(|group| group_by_diff(group)).collect_vec();
        let order = table_order(&listed.iter().map(|group| (mark_of(group[0]), &group[0].change)).collect_vec());
        let row = |index: usize| {
            let (group, planned) = (&listed[index], listed[index][0]);
            let (targets, subject) = (labels.of_changes(group), shorten(&subject(&planned.change)));
            let notes = notes(&planned.change, variants[index].len(), options, &mut labels);
            Row { mark: mark_of(planned), planned, count: group.len(), targets, subject, notes }
        };
        let rows = order.into_iter().map(row).collect();
        let details = variants.iter().flatten().filter(|group| has_detail(&group[0].change));
        let details = details
            .map(|group| Detail { mark: mark_of(group[0]), planned: group[0], targets: labels.of_changes(group) })
            .collect();
        let mut totals = Counts::default();
        let mut by_target = BTreeMap::<_, Counts>::new();
        for planned in changes {
            totals.add(mark_of(planned), &planned.change, 1);
            by_target.entry(labels.name(&planned.change)).or_default().add(mark_of(planned), &planned.change, 1);
        }
        let is_short = by_target.len() <= MAX_SEPARATE_COUNTS;
        let keyed = by_target.into_iter().map(|(name, counts)| ((counts, is_short.then(|| name.clone())), name));
        let counts_by_target = group_in_order(keyed)
            .into_iter()
            .map(|((counts, _), names)| {
                let each = if names.len() > 1 { "each " } else { "" };
                (labels.of_names(&names), format!("{each}{}", counts.describe(options.is_pending)))
            })
            .collect();
        let (is_pending, unlisted) = (options.is_pending, unlisted.iter().map(Vec::len).sum());
        Self { is_pending, rows, details, counts_by_target, totals, footnotes: labels.footnotes, unlisted }
    }

    /// The sentence that accounts for the entries without a row.
    pub(in crate::report) fn describe_unlisted(&self) -> Option<String> {
        match self.unlisted {
            0 => None,
            1 => Some("1 task that changes nothing depends on an earlier one. `-v` lists it.".into()),
            count => Some(format!("{count} tasks that change nothing depend on earlier ones. `-v` lists them.")),
        }
    }
}

impl Row<'_> {
    pub(in crate::report) fn undo_flag(&self) -> &'static str {
        if self.planned.change.can_be_undone == Some(false) { "no undo" } else { "" }
    }

    pub(in crate::report) fn task(&self) -> String {
        format!("{}{}", self.planned.task, if self.planned.is_handler { " (handler)" } else { "" })
    }

    pub(in crate::report) fn reason(&self) -> Option<(&'static str, &str)> {
        reason(&self.planned.change)
    }
}

impl Detail<'_> {
    pub(in crate::report) fn subject(&self) -> Cow<'_, str> {
        subject(&self.planned.change)
    }

    /// Whether the subject is more than its row shows.
    pub(in crate::report) fn has_long_subject(&self) -> bool {
        is_long(&self.subject())
    }

    /// The commands that a device gets.
    pub(in crate::report) fn commands(&self) -> &[String] {
        let change = &self.planned.change;
        if reason(change).is_some() { &[] } else { &change.commands }
    }

    /// Whether the diff is long and only spells out what the row already says. An update is never folded.
    pub(in crate::report) fn is_foldable(&self) -> bool {
        let diff = &self.planned.change.diff;
        matches!(self.mark, Mark::Create | Mark::Delete)
            && (diff.len() > MAX_UNFOLDED_BYTES || diff.lines().nth(MAX_UNFOLDED_LINES + 1).is_some())
    }
}

/// Groups values by key, in the order in which the keys first appear.
pub(in crate::report) fn group_in_order<K: std::hash::Hash + Eq, V>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> IndexMap<K, Vec<V>> {
    let mut groups = IndexMap::<K, Vec<V>>::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    groups
}

/// The changes of each row. What a task does twice for one host takes two rows.
fn group(changes: &[PlannedChange]) -> Vec<Vec<&PlannedChange>> {
    // Hosts finish in any order, and two plans of the same changes should read the same.
    let tasks = changes.chunk_by(|one, next| one.task == next.task);
    let ordered = tasks.flat_map(|task| task.iter().sorted_by_key(|planned| &planned.host));
    let mut repeats = HashMap::new();
    let keyed = ordered.map(|planned| {
        let change = &planned.change;
        let task = (&planned.task, planned.is_handler, reason(change).map(|_| &change.commands));
        let key = (task, change.kind, change.action, &change.subject, change.can_be_undone, &change.may_differ);
        let repeat = repeats.entry((key, &planned.host, &change.target)).and_modify(|count| *count += 1).or_insert(0);
        ((key, *repeat), planned)
    });
    group_in_order(keyed).into_values().collect()
}

fn group_by_diff<'a>(row: &[&'a PlannedChange]) -> Vec<Vec<&'a PlannedChange>> {
    let keyed = row.iter().map(|planned| ((&planned.change.diff, &planned.change.commands), *planned));
    group_in_order(keyed).into_values().collect()
}

/// The indexes of the rows, sorted by mark. Rows with one reason stay together, at the place of their first mark.
fn table_order(rows: &[(Mark, &ReportedChange)]) -> Vec<usize> {
    let by_mark = (0..rows.len()).sorted_by_key(|index| rows[*index].0);
    group_in_order(by_mark.map(|index| (reason(rows[index].1), index))).into_values().flatten().collect()
}

/// Whether the reason why a task depends on another holds the task's error, which may be a real one.
fn quotes_error(reason: &str) -> bool {
    reason.contains(", and until then: ") || reason.ends_with(" until the earlier tasks have run")
}

/// What is changed or run. For a whole task, that is its module and main option.
fn subject(change: &ReportedChange) -> Cow<'_, str> {
    if reason(change).is_some() { change.commands.join("\n").into() } else { change.subject.trim_end().into() }
}

fn is_long(subject: &str) -> bool {
    subject.contains('\n') || subject.len() > MAX_SUBJECT_LENGTH
}

fn shorten(subject: &str) -> String {
    let line = subject.trim_start().lines().next().unwrap_or_default();
    if is_long(subject) {
        format!("{} …", &line[..line.floor_char_boundary(MAX_SUBJECT_LENGTH)])
    } else {
        subject.into()
    }
}

fn has_detail(change: &ReportedChange) -> bool {
    !change.diff.is_empty() || (reason(change).is_none() && !change.commands.is_empty()) || is_long(&subject(change))
}

fn notes(change: &ReportedChange, diff_count: usize, options: ViewOptions, labels: &mut Labels) -> String {
    let of_kind = match change.kind {
        ChangeKind::Unreported => Some("reports no change".into()),
        ChangeKind::Command if options.is_pending => Some("effect unknown".into()),
        _ => None,
    };
    let may_differ = change.may_differ.as_ref().map(|why| format!("may differ {}", labels.footnote(why.clone())));
    [of_kind, may_differ, (diff_count > 1).then(|| format!("{diff_count} different diffs"))].iter().flatten().join(", ")
}

/// Names targets and lists of targets.
struct Labels<'a> {
    /// The targets that go by each name.
    targets_by_name: HashMap<&'a str, Vec<&'a str>>,
    footnotes: IndexSet<String>,
}

impl<'a> Labels<'a> {
    fn new(changes: &'a [PlannedChange]) -> Self {
        let pairs = changes.iter().map(|PlannedChange { change, .. }| {
            (change.target_name.as_deref().unwrap_or(&change.target), change.target.as_str())
        });
        Self { targets_by_name: pairs.unique().into_group_map(), footnotes: IndexSet::new() }
    }

    /// Two kubeconfigs may use one context name for different clusters. The address then tells them apart.
    fn name(&self, change: &ReportedChange) -> String {
        let is_shared = |name: &str| self.targets_by_name.get(name).is_some_and(|targets| targets.len() > 1);
        match &change.target_name {
            Some(name) if is_shared(name) => format!("{name} ({})", change.target),
            Some(name) => name.clone(),
            None => change.target.clone(),
        }
    }

    fn of_changes(&mut self, changes: &[&PlannedChange]) -> String {
        let names = changes.iter().map(|planned| self.name(&planned.change)).sorted().dedup_with_count();
        let counted = |(count, name)| if count > 1 { format!("{name} ({count} times)") } else { name };
        self.of_names(&names.map(counted).collect_vec())
    }

    fn of_names(&mut self, names: &[String]) -> String {
        let list = names.join(", ");
        if names.len() == 1 || list.len() <= MAX_TARGETS_LENGTH {
            return list;
        }
        format!("{} targets {}", names.len(), self.footnote(list))
    }

    fn footnote(&mut self, text: String) -> String {
        format!("(note {})", self.footnotes.insert_full(text).0 + 1)
    }
}

impl Counts {
    pub(in crate::report) fn of_rows<'a>(rows: impl IntoIterator<Item = &'a Row<'a>>) -> Self {
        let mut counts = Self::default();
        for row in rows {
            counts.add(row.mark, &row.planned.change, row.count);
        }
        counts
    }
}
