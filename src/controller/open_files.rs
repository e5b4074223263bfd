//! Divides the system's limit on open files between running tasks and idle connections.

/// The files set aside for the standard streams, the runtime, the journal, the Python worker and files being read.
const RESERVED_FILES: usize = 32;
/// The most files that one running task needs: the pipes of a shell and of a program, a connection, the ssh-agent's
/// socket and a file.
const MAX_FILES_PER_TASK: usize = 8;
const MAX_CLUSTER_REQUESTS: usize = 32;

/// The process's limit on open files. Apart from a reserve, one half is for running tasks and the other half is for
/// idle connections.
#[derive(Clone, Copy, Debug)]
pub struct OpenFileBudget {
    pub limit: usize,
    /// The limit that the process started with, if runbook has raised it. The user's commands run with this limit.
    pub inherited_limit: Option<u64>,
}

impl Default for OpenFileBudget {
    fn default() -> Self {
        Self { limit: 1024, inherited_limit: None }
    }
}

impl OpenFileBudget {
    pub fn max_concurrent_tasks(self) -> usize {
        (self.half_of_available() / MAX_FILES_PER_TASK).max(1)
    }

    /// How many files may be used by the connections that stay open between tasks.
    pub fn max_idle_connection_files(self) -> usize {
        self.half_of_available()
    }

    pub fn max_cluster_requests(self) -> usize {
        (self.max_concurrent_tasks() / 2).clamp(1, MAX_CLUSTER_REQUESTS)
    }

    fn half_of_available(self) -> usize {
        self.limit.saturating_sub(RESERVED_FILES) / 2
    }
}
