//! The words for what a change does, which the terminal and every report file share.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::contract::Action;
use crate::journal::run_report::{ChangeKind, ReportedChange};

/// What an entry of a plan does. The table lists entries in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::report) enum Mark {
    Delete,
    Update,
    /// A change in a saved plan of format 1, which does not record the action.
    Change,
    Create,
    Run,
    /// A task that the plan really ran.
    Ran,
    MayDelete,
    MayUpdate,
    MayCreate,
    MayRun,
    /// A task that depends on another, and of which the plan cannot even say what it may do.
    Unknown,
    /// A task that depends on another and changes nothing.
    NoChange,
}

impl Mark {
    pub(in crate::report) fn of(change: &ReportedChange) -> Self {
        // An include changes nothing itself, but the tasks that it brings may do anything.
        let is_include = |call: &String| call.starts_with("include_tasks") || call.starts_with("include_role");
        match (change.kind, change.action) {
            (ChangeKind::Ran, _) => Self::Ran,
            (ChangeKind::Depends, Some(Action::Delete)) => Self::MayDelete,
            (ChangeKind::Depends, Some(Action::Update)) => Self::MayUpdate,
            (ChangeKind::Depends, Some(Action::Create)) => Self::MayCreate,
            (ChangeKind::Depends, Some(Action::Run)) => Self::MayRun,
            (ChangeKind::Depends, None) if change.commands.iter().any(is_include) => Self::Unknown,
            (ChangeKind::Depends, None) => Self::NoChange,
            (_, Some(Action::Delete)) => Self::Delete,
            (ChangeKind::Command, _) | (_, Some(Action::Run)) => Self::Run,
            (_, Some(Action::Update)) => Self::Update,
            (_, Some(Action::Create)) => Self::Create,
            (_, None) => Self::Change,
        }
    }

    pub(in crate::report) fn word(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Update => "update",
            Self::Change => "change",
            Self::Create => "create",
            Self::Run => "run",
            Self::Ran => "ran",
            Self::MayDelete => "may delete",
            Self::MayUpdate => "may update",
            Self::MayCreate => "may create",
            Self::MayRun => "may run",
            Self::Unknown => "unknown",
            Self::NoChange => "no change",
        }
    }

    pub(in crate::report) fn symbol(self) -> char {
        match self {
            Self::Delete | Self::MayDelete => '-',
            Self::Update | Self::Change => '~',
            Self::Create => '+',
            Self::Run | Self::Ran => '>',
            Self::MayUpdate | Self::MayCreate | Self::MayRun | Self::Unknown | Self::NoChange => '?',
        }
    }

    pub(in crate::report) fn is_deletion(self) -> bool {
        matches!(self, Self::Delete | Self::MayDelete)
    }

    fn past_tense(self) -> String {
        if self == Self::Run { "ran".into() } else { format!("{}d", self.word()) }
    }
}

/// Why the plan has a whole task in place of its changes: the words that introduce the reason, and the reason.
pub(in crate::report) fn reason(change: &ReportedChange) -> Option<(&'static str, &str)> {
    match change.kind {
        ChangeKind::Depends => Some(("depends on an earlier task", &change.subject)),
        ChangeKind::Ran => Some(("ran for real", &change.subject)),
        ChangeKind::Change | ChangeKind::Unreported | ChangeKind::Command => None,
    }
}

/// The words that introduce a change's subject, as in "would delete, with no undo".
pub(in crate::report) fn heading(mark: Mark, change: &ReportedChange, is_pending: bool) -> String {
    if reason(change).is_some() {
        return mark.word().into();
    }
    let verb = if is_pending { format!("would {}", mark.word()) } else { mark.past_tense() };
    let remark = match (change.kind, is_pending) {
        (ChangeKind::Unreported, true) => ", and report no change",
        (ChangeKind::Unreported, false) => ", and reported no change",
        (ChangeKind::Command, true) => ", effect unknown",
        _ => "",
    };
    let flags = [(change.can_be_undone == Some(false), " (no undo)"), (change.may_differ.is_some(), " (may differ)")];
    verb + remark + &flags.iter().filter(|(applies, _)| *applies).map(|(_, flag)| flag).join("")
}

/// How many entries have each mark.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(in crate::report) struct Counts {
    by_mark: BTreeMap<Mark, usize>,
    without_undo: usize,
}

impl Counts {
    pub(in crate::report) fn add(&mut self, mark: Mark, change: &ReportedChange, count: usize) {
        *self.by_mark.entry(mark).or_default() += count;
        self.without_undo += count * usize::from(change.can_be_undone == Some(false));
    }

    pub(in crate::report) fn is_empty(&self) -> bool {
        self.by_mark.is_empty()
    }

    /// The counts in words, as in "1 to delete, 2 to create; 1 with no undo".
    pub(in crate::report) fn describe(&self, is_pending: bool) -> String {
        let of_changes = self.by_mark.range(..Mark::Ran).map(|(mark, count)| {
            if is_pending { format!("{count} to {}", mark.word()) } else { format!("{count} {}", mark.past_tense()) }
        });
        let counted =
            |count, one, several| (count > 0).then(|| format!("{count} {}", if count == 1 { one } else { several }));
        let ran = counted(self.by_mark.get(&Mark::Ran).copied().unwrap_or(0), "task that ran", "tasks that ran");
        let dependent = self.by_mark.range(Mark::MayDelete..).map(|(_, count)| count).sum();
        let dependent = counted(dependent, "task that depends on another", "tasks that depend on others");
        let mut text = of_changes.chain(ran).chain(dependent).join(", ");
        text.extend(self.by_mark.get(&Mark::MayDelete).map(|count| format!(" ({count} may delete)")));
        text.extend((self.without_undo > 0).then(|| format!("; {} with no undo", self.without_undo)));
        text
    }
}
