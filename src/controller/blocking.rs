//! Waiting for `async` work in code that is not `async`, such as a template.

use std::io;

use tokio::runtime::{Builder, Handle, RuntimeFlavor};

/// Waits for `work` without holding up the tasks of other hosts.
///
/// The work gets a runtime of its own. The caller may hold a lock for which all workers of the main runtime are
/// waiting, and then none of them would drive the work's I/O.
pub(crate) fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> io::Result<T> {
    let run = || Ok(Builder::new_current_thread().enable_all().build()?.block_on(work));
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(run),
        // A single-threaded runtime cannot give up its thread.
        Ok(_) => {
            std::thread::scope(|scope| scope.spawn(run).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        }
        Err(_) => run(),
    }
}
