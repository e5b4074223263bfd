//! What the templates of one task have read. A plan decides from this whether the task's values can be relied on.

use parking_lot::Mutex;

use crate::value::Text;

/// Something that a template read, and that is more than a constant of the project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// Something that differs on each run, such as "the time".
    Volatile(&'static str),
    /// A variable to which a real run may give another value.
    Unreliable(Text),
    /// A result to which a real run may add fields.
    Incomplete(Text),
    /// A fact or a registered result.
    Observation,
    /// A file on the controller, or the result of any lookup.
    Lookup,
    /// Whether some of the controller's files exist.
    FileListing,
    Cluster,
}

/// The record of one task's reads. All scopes that are derived from the task's scope share it.
#[derive(Default)]
pub struct Reads {
    reads: Mutex<Vec<Read>>,
    /// Whether the templates are rendered only to learn about a task, which may never run.
    pub(super) is_speculative: bool,
}

impl Reads {
    pub(super) fn speculative() -> Self {
        Self { is_speculative: true, ..Self::default() }
    }

    pub fn record(&self, read: Read) {
        let mut reads = self.reads.lock();
        if !reads.contains(&read) {
            reads.push(read);
        }
    }

    /// The distinct reads so far, in order.
    pub fn to_vec(&self) -> Vec<Read> {
        self.reads.lock().clone()
    }

    /// A new record that starts with what this one holds, for an item of the task's loop.
    pub fn fork(&self) -> Self {
        Self { reads: Mutex::new(self.to_vec()), ..*self }
    }
}
