//! `runbook unlock`: clears the locks of runs that have died.

use std::time::{Duration, Instant};

use clap::Args;
use futures::future::try_join_all;

use super::record_flags::StateFlags;
use super::setup::CommandSetup;
use super::{Exit, fail};
use crate::state::{LockHolder, LockRecord};
use crate::value::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub(super) struct UnlockCommand {
    /// Clear only the locks of runs with this inventory
    #[arg(short, long, value_name = "SOURCE")]
    inventory: Vec<String>,
    /// Also clear the lock of a run that is alive. That run stops before its next change
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    state: StateFlags,
}

impl UnlockCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        let setup = CommandSetup::without_vault(&[&self.state])?;
        Ok(self.unlock(&setup).await.map_or_else(|error| fail(&setup.console, &error), |()| Exit::Success))
    }

    async fn unlock(&self, setup: &CommandSetup) -> Result<()> {
        let record = setup.journal_store()?.lock_record();
        let named = setup.named_environment(&self.inventory).map(|environment| environment.to_string());
        let mut locks = record.holders().await?;
        locks.retain(|holder| named.as_ref().is_none_or(|named| holder.environment == *named));
        let Some(first) = locks.first() else {
            setup.console.print("Nothing is locked.");
            return Ok(());
        };
        if self.force
            && let Some(other) = locks.iter().find(|holder| holder.environment != first.environment)
        {
            let error = Error::new(format!("both {} and {} are locked", first.environment, other.environment));
            return Err(error.hint("name the inventory with `-i`"));
        }
        let cleared = try_join_all(locks.iter().map(|holder| self.clear(setup, &record, holder))).await?;
        if cleared.contains(&true) {
            return Ok(());
        }
        Err(Error::new("no lock is stale")
            .hint("`--force` clears the lock of a run that is alive, and so stops that run"))
    }

    /// Returns whether the lock is gone.
    async fn clear(&self, setup: &CommandSetup, record: &LockRecord, holder: &LockHolder) -> Result<bool> {
        let described = format!("the lock of {}, held by {holder}", holder.environment);
        if !self.force && !holder.is_over() {
            setup.console.print(&format!("watching for a sign of life: {described}"));
            match watch(record, holder).await? {
                Some(current) if current.renewed == holder.renewed => {}
                Some(_) => {
                    setup.console.print(&format!("left alone, since its run is alive: {described}"));
                    return Ok(false);
                }
                None => {
                    setup.console.print(&format!("released meanwhile: {described}"));
                    return Ok(true);
                }
            }
        }
        record.remove(&holder.id).await?;
        setup.console.print(&format!("cleared: {described}"));
        Ok(true)
    }
}

/// Returns the hold as it is once it has changed, or has stayed silent for too long. This goes by this machine's own
/// clock, since that of the holder may be wrong.
async fn watch(record: &LockRecord, holder: &LockHolder) -> Result<Option<LockHolder>> {
    let started = Instant::now();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let current = record.holders().await?.into_iter().find(|current| current.id == holder.id);
        if current.as_ref().is_none_or(|current| current.renewed != holder.renewed)
            || started.elapsed() >= holder.max_silence()
        {
            return Ok(current);
        }
    }
}
