//! Blocking in code that is not `async`, such as a template, without holding up the tasks of other hosts.

use std::io;

use tokio::runtime::{Builder, Handle, RuntimeFlavor};

/// Runs `work`, and meanwhile hands this thread's other tasks to another thread, if the runtime has one.
pub(crate) fn run_blocking<T>(work: impl FnOnce() -> T) -> T {
    if runtime_flavor() == Some(RuntimeFlavor::MultiThread) { tokio::task::block_in_place(work) } else { work() }
}

/// Like [`run_blocking`], for `async` work.
///
/// The work gets a runtime of its own. The caller may hold a lock for which all workers of the main runtime are
/// waiting, and then none of them would drive the work's I/O.
pub(crate) fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> io::Result<T> {
    let run = || Ok(Builder::new_current_thread().enable_all().build()?.block_on(work));
    if runtime_flavor() != Some(RuntimeFlavor::CurrentThread) {
        return run_blocking(run);
    }
    // A single-threaded runtime cannot give up its thread.
    std::thread::scope(|scope| scope.spawn(run).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

fn runtime_flavor() -> Option<RuntimeFlavor> {
    Handle::try_current().ok().map(|runtime| runtime.runtime_flavor())
}
