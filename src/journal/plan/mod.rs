//! A saved plan: the changes that a reviewer reads, and the digests that bind a run to them.

mod compare;

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use self::compare::{PlanDifference, differences};
use super::run_report::{ReportedChange, RunReport};
use crate::contract::{Approval, Bindings, Digest, DigestKey, KeyParameters};
use crate::value::vault::Keyring;
use crate::value::{Error, Result};

/// Every later release must read what this release wrote. `tests/it/fixtures` holds a plan of each format version.
const FORMAT_VERSION: u32 = 2;
const MAX_FILE_SIZE: u64 = 256 << 20;

/// The file that `plan --out` writes, `show` prints and `apply --plan` is bound to.
#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    runbook_plan: u32,
    pub created: String,
    pub changes: Vec<PlannedChange>,
    /// A plan of format 1 has none that is still used, so it can be shown but not applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    contract: Option<PlanContract>,
}

#[derive(Serialize, Deserialize)]
struct PlanContract {
    description_version: u32,
    key: KeyParameters,
    /// Covers `changes`, so that what a reviewer was shown cannot be swapped for something else.
    shown: Digest,
    bindings: Bindings,
}

/// A change, with the task and the host that it belongs to.
#[derive(Clone, Serialize, Deserialize)]
pub struct PlannedChange {
    pub task: String,
    #[serde(default)]
    pub is_handler: bool,
    pub host: String,
    #[serde(flatten)]
    pub change: ReportedChange,
}

impl SavedPlan {
    pub fn new(report: &RunReport, mut bindings: Bindings, keyring: &Keyring) -> Self {
        let mut distinct = HashSet::new();
        bindings.map_digests(&mut |digest| {
            distinct.insert(digest);
            digest
        });
        let (key, parameters) = DigestKey::generate(keyring.first_used_password(), distinct.len());
        bindings.map_digests(&mut |digest| key.apply(digest));
        let (created, changes) = (report.started.clone(), report.planned_changes());
        let shown = key.apply(digest_of(&changes));
        let contract =
            PlanContract { description_version: Digest::DESCRIPTION_VERSION, key: parameters, shown, bindings };
        Self { runbook_plan: FORMAT_VERSION, created, changes, contract: Some(contract) }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read_error =
            |cause: &dyn std::fmt::Display| Error::new(format!("cannot read the plan `{}`: {cause}", path.display()));
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes));
        if read.map_err(|cause| read_error(&cause))? as u64 > MAX_FILE_SIZE {
            return Err(read_error(&too_large()));
        }
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let json: serde_json::Value = serde_json::from_str(&text).map_err(|cause| read_error(&cause))?;
        match json["runbook_plan"].as_u64() {
            None => Err(read_error(&"it is not one").hint("`runbook plan --out FILE` saves a plan")),
            Some(format) if format > FORMAT_VERSION.into() => {
                Err(read_error(&format!("its format, {format}, is that of a newer runbook")))
            }
            Some(_) => Self::deserialize(json).map_err(|cause| read_error(&cause)),
        }
    }

    pub fn to_json(&self) -> Result<String> {
        let text = serde_json::to_string_pretty(self).map_err(|cause| Error::new(cause.to_string()))? + "\n";
        if text.len() as u64 > MAX_FILE_SIZE {
            let error = Error::new(format!("cannot save the plan: {}", too_large()));
            return Err(error.hint("plan fewer hosts at a time, with `--limit` or `--shard`"));
        }
        Ok(text)
    }

    /// Splits the plan into the changes that it shows and what it allows.
    pub(crate) fn into_approval(self, keyring: &Keyring) -> Result<(Vec<PlannedChange>, Approval)> {
        let plan_again = |message: &str| Error::new(message).hint("plan again; `runbook show` still prints this plan");
        let contract =
            self.contract.ok_or_else(|| plan_again("it has format 1, which does not bind all that it shows"))?;
        if contract.description_version != Digest::DESCRIPTION_VERSION {
            return Err(plan_again("another release of runbook made it, which describes changes differently"));
        }
        let key = DigestKey::recover(&contract.key, keyring.passwords()).ok_or_else(|| {
            if contract.key.needs_vault_password {
                Error::new("it was made with a vault password that this run lacks")
                    .hint("give the same vault passwords as to `plan`")
            } else {
                plan_again("it is damaged")
            }
        })?;
        if key.apply(digest_of(&self.changes)) != contract.shown {
            return Err(Error::new("the changes that it shows have been edited").hint("plan again"));
        }
        Ok((self.changes, Approval::new(key, contract.bindings)))
    }
}

fn digest_of(changes: &[PlannedChange]) -> Digest {
    Digest::of(serde_json::json!(changes), Path::new(""))
}

fn too_large() -> String {
    format!("it is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20)
}
