//! A saved plan, and whether it still describes what would happen.

use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::transcript::{Change, Kind, Transcript};
use crate::value::{Error, Result};

/// Every later release must open what this one wrote. `tests/it/fixtures` holds a plan of each format.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    runbook_plan: u32,
    created: String,
    changes: Vec<Planned>,
    /// A slow, salted hash of all changes with what their diffs hide, which binds secrets without holding them.
    salt: String,
    digest: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Planned {
    pub task: String,
    pub host: String,
    #[serde(flatten)]
    pub change: Change,
}

pub enum Difference {
    Appeared(Planned),
    Gone(Planned),
    Altered {
        planned: Planned,
        now: Planned,
    },
    /// The changes look the same.
    Hidden,
}

impl SavedPlan {
    pub fn of(transcript: &Transcript) -> Self {
        let salt = hex::encode(rand::random::<[u8; 16]>());
        let (created, changes) = (transcript.started.clone(), changes(transcript));
        Self { runbook_plan: FORMAT, created, changes, digest: digest(transcript, &salt), salt }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let fault =
            |cause: &dyn std::fmt::Display| Error::new(format!("cannot read the plan `{}`: {cause}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|cause| fault(&cause))?;
        let json: serde_json::Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| fault(&cause))?;
        match json["runbook_plan"].as_u64() {
            None => Err(fault(&"it is not one").hint("`runbook plan --out FILE` saves a plan")),
            Some(format) if format > FORMAT.into() => {
                Err(fault(&format!("its format, {format}, is that of a newer runbook")))
            }
            Some(_) => Self::deserialize(json).map_err(|cause| fault(&cause)),
        }
    }

    pub fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }

    /// How a new plan differs from this one.
    pub fn differences(&self, transcript: &Transcript) -> Vec<Difference> {
        let (planned, now) = (&self.changes, changes(transcript));
        let mut appeared = without(&now, planned);
        let mut differences = Vec::new();
        for planned in without(planned, &now) {
            differences.push(match appeared.iter().position(|now| now.subject() == planned.subject()) {
                Some(at) => Difference::Altered { planned, now: appeared.remove(at) },
                None => Difference::Gone(planned),
            });
        }
        differences.extend(appeared.into_iter().map(Difference::Appeared));
        if differences.is_empty() && digest(transcript, &self.salt) != self.digest {
            differences.push(Difference::Hidden);
        }
        differences
    }
}

impl Planned {
    /// The words that explain a remark may change from run to run, so its task stands for it.
    fn subject(&self) -> (Kind, &str, &str) {
        let is_remark = matches!(self.change.kind, Kind::Depends | Kind::Ran);
        (self.change.kind, &self.change.target, if is_remark { &self.task } else { &self.change.subject })
    }

    /// Where in a file or a configuration the lines stand does not count.
    fn essence(&self) -> ((Kind, &str, &str), Vec<&str>, &[String]) {
        let lines = self.change.diff.lines().filter(|line| line.starts_with(['+', '-'])).collect();
        (self.subject(), lines, &self.change.commands)
    }
}

/// Those of `all` that are left when each of `others` has taken away one that is like it.
fn without(all: &[Planned], others: &[Planned]) -> Vec<Planned> {
    let mut counts = others.iter().map(Planned::essence).counts();
    let mut is_matched =
        |planned| counts.get_mut(&Planned::essence(planned)).filter(|count| **count > 0).map(|count| *count -= 1);
    all.iter().filter(|planned| is_matched(planned).is_none()).cloned().collect()
}

fn changes(transcript: &Transcript) -> Vec<Planned> {
    let changes = transcript.changes();
    changes
        .map(|(task, result, change)| Planned {
            task: task.name.clone(),
            host: result.host.clone(),
            change: change.clone(),
        })
        .collect()
}

fn digest(transcript: &Transcript, salt: &str) -> String {
    let (all, mut digest) = (transcript.fingerprints.iter().sorted().flatten().copied().collect_vec(), [0; 32]);
    let cost = scrypt::Params::new(14, 8, 1).expect("valid parameters");
    scrypt::scrypt(&all, salt.as_bytes(), &cost, &mut digest).expect("a valid length");
    hex::encode(digest)
}
