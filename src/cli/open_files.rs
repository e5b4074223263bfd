//! The process's limit on open files.

use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::controller::{Controller, OpenFileBudget, config};

/// What is asked for where the hard limit is higher, or there is none.
const PLENTY: u64 = 1 << 20;

/// The soft limit is often 1,024 only for the sake of programs that use `select`, so it is raised.
pub(super) static RAISED: LazyLock<OpenFileBudget> = LazyLock::new(|| {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let (given, wanted) = (current.unwrap_or(PLENTY), maximum.unwrap_or(PLENTY).min(PLENTY));
    let is_raised = wanted > given && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    let limit = if is_raised { wanted } else { given.min(PLENTY) };
    OpenFileBudget { limit: limit as usize, inherited_limit: is_raised.then_some(given) }
});

/// Lowers `forks` to what the limit allows. Gives a warning if that is less than was asked for.
pub(super) fn bound_forks(controller: &mut Controller) -> Option<String> {
    let (asked, OpenFileBudget { limit, .. }) =
        (controller.config.number(config::DEFAULT_FORKS), controller.open_files);
    let most = controller.open_files.max_concurrent_tasks();
    controller.config.set(config::DEFAULT_FORKS, asked.min(most));
    (asked > most && asked.to_string() != config::DEFAULT_FORKS.default)
        .then(|| format!("a limit of {limit} open files allows {most} forks, not {asked}; `ulimit -n` raises it"))
}
