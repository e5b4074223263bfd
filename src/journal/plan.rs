//! A saved plan, and whether it still describes what would happen.

use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::run_report::{ChangeKind, ReportedChange, RunReport};
use crate::value::{Error, Result};

/// Every later release must read what this release wrote. `tests/it/fixtures` holds a plan of each format version.
const FORMAT_VERSION: u32 = 1;

/// The file that `plan --out` writes and `apply --plan` checks.
#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    runbook_plan: u32,
    created: String,
    changes: Vec<PlannedChange>,
    salt: String,
    /// A slow, salted hash of all changes, including what their diffs hide. It binds secrets without storing them.
    digest: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PlannedChange {
    pub task: String,
    pub host: String,
    #[serde(flatten)]
    pub change: ReportedChange,
}

/// One way in which a new plan differs from a saved plan.
pub enum PlanDifference {
    Added(PlannedChange),
    Removed(PlannedChange),
    Modified {
        planned: PlannedChange,
        current: PlannedChange,
    },
    /// The changes look the same, but the digest shows that something outside their diffs differs.
    Hidden,
}

impl SavedPlan {
    pub fn of(report: &RunReport) -> Self {
        let salt = hex::encode(rand::random::<[u8; 16]>());
        let created = report.started.clone();
        let changes = planned_changes(report);
        Self { runbook_plan: FORMAT_VERSION, created, changes, digest: compute_digest(report, &salt), salt }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read_error =
            |cause: &dyn std::fmt::Display| Error::new(format!("cannot read the plan `{}`: {cause}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|cause| read_error(&cause))?;
        let json: serde_json::Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| read_error(&cause))?;
        match json["runbook_plan"].as_u64() {
            None => Err(read_error(&"it is not one").hint("`runbook plan --out FILE` saves a plan")),
            Some(format) if format > FORMAT_VERSION.into() => {
                Err(read_error(&format!("its format, {format}, is that of a newer runbook")))
            }
            Some(_) => Self::deserialize(json).map_err(|cause| read_error(&cause)),
        }
    }

    pub fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }

    /// How a new plan differs from this one.
    pub fn differences(&self, report: &RunReport) -> Vec<PlanDifference> {
        let planned = &self.changes;
        let current = planned_changes(report);
        let mut added = unmatched(&current, planned);
        let mut differences = Vec::new();
        for planned in unmatched(planned, &current) {
            differences.push(match added.iter().position(|current| current.identity() == planned.identity()) {
                Some(index) => PlanDifference::Modified { planned, current: added.remove(index) },
                None => PlanDifference::Removed(planned),
            });
        }
        differences.extend(added.into_iter().map(PlanDifference::Added));
        if differences.is_empty() && compute_digest(report, &self.salt) != self.digest {
            differences.push(PlanDifference::Hidden);
        }
        differences
    }
}

impl PlannedChange {
    /// Identifies the change across plans. The text of a `Depends` or `Ran` entry may vary from run to run, so the
    /// task's name identifies such an entry instead.
    fn identity(&self) -> (ChangeKind, &str, &str) {
        let is_remark = matches!(self.change.kind, ChangeKind::Depends | ChangeKind::Ran);
        (self.change.kind, &self.change.target, if is_remark { &self.task } else { &self.change.subject })
    }

    /// What must be equal for two changes to count as the same. Line numbers and context lines are left out.
    fn comparison_key(&self) -> ((ChangeKind, &str, &str), Vec<&str>, &[String]) {
        let lines = self.change.diff.lines().filter(|line| line.starts_with(['+', '-'])).collect();
        (self.identity(), lines, &self.change.commands)
    }
}

/// The changes in `all` that have no counterpart in `others`. Each change in `others` matches at most one.
fn unmatched(all: &[PlannedChange], others: &[PlannedChange]) -> Vec<PlannedChange> {
    let mut counts = others.iter().map(PlannedChange::comparison_key).counts();
    let mut is_matched = |planned| {
        counts.get_mut(&PlannedChange::comparison_key(planned)).filter(|count| **count > 0).map(|count| *count -= 1)
    };
    all.iter().filter(|planned| is_matched(planned).is_none()).cloned().collect()
}

fn planned_changes(report: &RunReport) -> Vec<PlannedChange> {
    let changes = report.changes();
    changes
        .map(|(task, result, change)| PlannedChange {
            task: task.name.clone(),
            host: result.host.clone(),
            change: change.clone(),
        })
        .collect()
}

fn compute_digest(report: &RunReport, salt: &str) -> String {
    let all = report.fingerprints.iter().sorted().flatten().copied().collect_vec();
    let mut digest = [0; 32];
    let cost = scrypt::Params::new(14, 8, 1).expect("valid parameters");
    scrypt::scrypt(&all, salt.as_bytes(), &cost, &mut digest).expect("a valid length");
    hex::encode(digest)
}
