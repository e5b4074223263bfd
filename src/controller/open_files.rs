//! How much may be open at once, under the system's limit on open files.

/// For the standard streams, the runtime, the journal, the Python worker and the files that are being read.
const RESERVED: usize = 32;
/// The most that a running task takes: a shell's pipes, a program's, a connection, the agent and a file.
const FOR_A_TASK: usize = 8;
const MOST_REQUESTS_TO_A_CLUSTER: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct OpenFiles {
    pub limit: usize,
    /// The limit that the process was started with, if it has raised it. The user's commands get that one.
    pub inherited: Option<u64>,
}

impl Default for OpenFiles {
    fn default() -> Self {
        Self { limit: 1024, inherited: None }
    }
}

impl OpenFiles {
    pub fn tasks_at_once(self) -> usize {
        (self.half() / FOR_A_TASK).max(1)
    }

    /// How many files the connections may take that stay open from task to task.
    pub fn for_idle_connections(self) -> usize {
        self.half()
    }

    pub fn requests_to_a_cluster(self) -> usize {
        (self.tasks_at_once() / 2).clamp(1, MOST_REQUESTS_TO_A_CLUSTER)
    }

    fn half(self) -> usize {
        self.limit.saturating_sub(RESERVED) / 2
    }
}
