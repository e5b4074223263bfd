//! What a saved plan binds, as digests: each change as a whole, and each task by its definition and its inputs.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sha2::{Digest as _, Sha256};

/// The SHA-256 of a description.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] pub(super) [u8; 32]);

impl Digest {
    /// The version of the descriptions. Raise it when a change or a task is described differently, so that an older
    /// plan is refused with that reason and not as if something had been edited.
    pub(crate) const DESCRIPTION_VERSION: u32 = 3;

    /// The result depends neither on the order of fields nor on `project_directory`, which is where the project is
    /// checked out.
    pub(crate) fn of(mut description: Json, project_directory: &Path) -> Self {
        description.sort_all_objects();
        let text = description.to_string();
        let quoted = Json::from(project_directory.to_string_lossy()).to_string();
        let directory = quoted.trim_matches('"').trim_end_matches('/');
        let is_in_name = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
        let mut hasher = Sha256::new();
        let mut hashed_to = 0;
        for (start, _) in text.match_indices(directory).filter(|_| !directory.is_empty()) {
            let end = start + directory.len();
            if !text[end..].starts_with(is_in_name) {
                hasher.update(&text[hashed_to..start]);
                // JSON text cannot hold this byte, so nothing can pose as the directory.
                hasher.update([0]);
                hashed_to = end;
            }
        }
        Self(hasher.chain_update(&text[hashed_to..]).finalize().into())
    }
}

/// A change in the form that a saved plan binds. It leaves out whatever differs between two honest runs, such as a
/// commit id, a temporary path or the time.
#[derive(Debug, Default, PartialEq)]
pub struct ChangeDescription {
    /// The subject's whole state before the change, including what its diff hides.
    pub before: Json,
    /// What is written, with everything that affects the write.
    pub write: Json,
}

/// The digests of one planned change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoundChange {
    /// Covers the target's identity, the subject, the action and the description.
    pub digest: Digest,
    /// Covers the target's identity and the subject. A command has none, because it changes no known subject.
    pub subject: Option<Digest>,
    /// Whether the run may leave the write out, as it does with a hook that runs only after a failure.
    pub is_optional: bool,
}

/// How closely a plan can predict what a task does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    /// The run must make exactly the planned changes.
    #[default]
    Exact,
    /// An earlier change may alter what the task finds. Another plan would still predict the same.
    Predicted,
    /// The task has `check_mode: false`, so the plan ran it instead of predicting it.
    Ran,
    /// The task needs a value or a state that only the run can give, so even two plans may differ.
    Unknown,
}

/// One task, or one item of its loop, on one host. Unless it is [`Certainty::Exact`], the plan allows whatever the task
/// does as long as its definition and its inputs are the same.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BoundTask {
    pub name: String,
    pub host: String,
    /// The position of the task's batch among all batches of all plays.
    pub batch: usize,
    pub certainty: Certainty,
    /// Covers the task as it is written, with the keywords that it inherits, but not its name or its place in a file.
    pub definition: Digest,
    /// The inputs that the plan knows, as the digests of their names and of their values.
    pub inputs: BTreeMap<Digest, Digest>,
    pub changes: Vec<BoundChange>,
    /// Whether this is an include of a file that only the run can name. The plan then allows the included tasks too.
    pub is_open_include: bool,
    /// The names of the inputs, for messages. They are not saved, because they quote the project's text.
    #[serde(skip)]
    pub input_names: BTreeMap<Digest, String>,
}

/// Everything that one plan binds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bindings {
    pub tasks: Vec<BoundTask>,
    /// What the plan found before any write: the state of each subject, and whether each source file exists.
    pub preconditions: BTreeMap<Digest, Digest>,
    /// The commands that lookups ran.
    pub lookup_commands: Vec<Digest>,
    /// Whether there may be tasks or hosts that the plan could not reach, because only the run can name them.
    #[serde(skip)]
    pub is_incomplete: bool,
}

impl Bindings {
    /// Replaces every digest.
    pub(crate) fn map_digests(&mut self, convert: &mut dyn FnMut(Digest) -> Digest) {
        let mut convert_pairs = |pairs: &mut BTreeMap<Digest, Digest>| {
            *pairs = pairs.iter().map(|(name, value)| (convert(*name), convert(*value))).collect();
        };
        convert_pairs(&mut self.preconditions);
        self.tasks.iter_mut().for_each(|task| convert_pairs(&mut task.inputs));
        for task in &mut self.tasks {
            let names = std::mem::take(&mut task.input_names);
            task.input_names = names.into_iter().map(|(digest, name)| (convert(digest), name)).collect();
            task.definition = convert(task.definition);
            for change in &mut task.changes {
                change.digest = convert(change.digest);
                change.subject = change.subject.map(&mut *convert);
            }
        }
        self.lookup_commands.iter_mut().for_each(|command| *command = convert(*command));
    }
}

/// One task's definition and inputs. The engine implements this, because only it knows the playbook.
pub trait TaskInputs: Send + Sync {
    fn definition(&self) -> Digest;

    /// The current value of each input for whose name `is_wanted` returns true, by the input's name.
    fn evaluate(&self, is_wanted: &dyn Fn(&str) -> bool) -> BTreeMap<String, Json>;

    /// The current value of each input of the task's keywords, without those that only its module reads.
    fn evaluate_keywords(&self) -> BTreeMap<String, Json>;
}

/// What ties a running task to a saved plan.
pub struct TaskBinding {
    pub(super) inputs: Box<dyn TaskInputs>,
    /// While a plan is made, the changes that the task has announced so far.
    pub(super) changes: Mutex<Vec<BoundChange>>,
    /// Whether the gate cannot check the task's changes one by one, so that only its inputs can bind it.
    pub(super) is_opaque: AtomicBool,
}

impl TaskBinding {
    pub fn new(inputs: impl TaskInputs + 'static) -> Self {
        Self { inputs: Box::new(inputs), changes: Mutex::default(), is_opaque: AtomicBool::new(false) }
    }

    /// Gives the announced changes an order that does not depend on when each was announced.
    pub fn sort_changes(&self) {
        self.changes.lock().sort_by_key(|change| (change.is_optional, change.digest));
    }

    /// Has the plan bind the task by its inputs, because the gate cannot see its changes during the run.
    pub fn bind_by_inputs(&self) {
        self.is_opaque.store(true, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_digest_ignores_the_order_of_fields_and_the_place_of_the_checkout() {
        let digest = |description, directory| Digest::of(description, Path::new(directory));
        let planned = digest(json!({"mode": 1, "path": "/ci/a/motd"}), "/ci/a");
        assert_eq!(planned, digest(json!({"path": "/builds/\"b\" c/motd", "mode": 1}), "/builds/\"b\" c"));
        assert_ne!(planned, digest(json!({"mode": 1, "path": "/ci/a/motd"}), "/builds/b"));
        assert_eq!(digest(json!("/ci/ab"), "/ci/a"), digest(json!("/ci/ab"), "/"));
    }
}
