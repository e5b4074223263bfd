//! Reads the paths of many loop items with one run of `probe.sh`.
//!
//! In a first pass, the items only register their requests. Then they run in order as usual, and their requests are
//! served from one shared result for as long as nothing else has run on that host.

use indexmap::IndexSet;
use tokio::sync::Mutex;

use super::{StatRequest, StatResults, probe};
use crate::shell::Shell;
use crate::value::{Error, ErrorKind, Result};

/// The requests of a loop's items, and the results that are read ahead for them.
#[derive(Default)]
pub(crate) struct StatPrefetch(Mutex<PrefetchState>);

#[derive(Default)]
struct PrefetchState {
    is_collected: bool,
    batches: Vec<StatBatch>,
}

/// The requests that can share one run of `probe.sh`.
struct StatBatch {
    shell: Shell,
    /// The user and the group to look up.
    accounts: [Option<String>; 2],
    requests: IndexSet<StatRequest>,
    /// The results, with the value that [`Shell::change_count`] had just before they were read.
    results: Option<(u64, StatResults)>,
}

impl StatPrefetch {
    /// Ends the first pass. From now on, requests are served instead of collected.
    pub(crate) async fn finish_collecting(&self) {
        self.0.lock().await.is_collected = true;
    }

    pub(super) async fn discard(&self) {
        self.0.lock().await.batches.clear();
    }

    /// Returns the prefetched results, or `None` if the caller has to read the paths itself. During the first pass,
    /// this collects the requests and returns an error, which stops the loop item.
    pub(super) async fn look_up(
        &self,
        shell: &Shell,
        requests: &[StatRequest],
        names: [Option<&str>; 2],
    ) -> Result<Option<StatResults>> {
        let PrefetchState { is_collected, batches } = &mut *self.0.lock().await;
        let accounts = names.map(|name| name.map(str::to_owned));
        let index = batches.iter().position(|batch| batch.shell == *shell && batch.accounts == accounts);
        if !*is_collected {
            match index {
                Some(index) => batches[index].requests.extend(requests.iter().cloned()),
                None => {
                    batches.push(StatBatch {
                        shell: shell.clone(),
                        accounts,
                        requests: requests.iter().cloned().collect(),
                        results: None,
                    });
                }
            }
            return Err(Error::new("the paths are only being collected for a later read"));
        }
        let Some(index) = index else { return Ok(None) };
        let lookup = batches[index].look_up(requests, names).await;
        if !matches!(lookup, Ok(PrefetchLookup::Found(_) | PrefetchLookup::NotCollected)) {
            batches.swap_remove(index);
        }
        Ok(if let PrefetchLookup::Found(results) = lookup? { Some(*results) } else { None })
    }
}

enum PrefetchLookup {
    Found(Box<StatResults>),
    NotCollected,
    /// The batch could not be read, or the host may have changed since it was read.
    Unusable,
}

impl StatBatch {
    async fn look_up(&mut self, requests: &[StatRequest], [user, group]: [Option<&str>; 2]) -> Result<PrefetchLookup> {
        let indexes: Option<Vec<_>> = requests.iter().map(|request| self.requests.get_index_of(request)).collect();
        let Some(indexes) = indexes else { return Ok(PrefetchLookup::NotCollected) };
        if self.results.is_none() {
            // A failed login is this item's failure. Letting the item log in a second time could lock the account.
            self.shell.environment().await?;
            let change_count = self.shell.change_count();
            let all = Vec::from_iter(self.requests.iter().cloned());
            match probe::stat(&self.shell, &all, user, group).await {
                Err(error) if error.kind == ErrorKind::Unreachable => return Err(error),
                // Any other error may be caused by a later item's path, so it must not fail this item.
                results => self.results = results.ok().map(|results| (change_count, results)),
            }
        }
        Ok(match &self.results {
            Some((count_when_read, results)) if *count_when_read == self.shell.change_count() => {
                PrefetchLookup::Found(results.subset(&indexes).into())
            }
            _ => PrefetchLookup::Unusable,
        })
    }
}
