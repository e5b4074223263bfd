//! The lock that keeps two runs from changing the same hosts at once.
//!
//! One file lists the holders in a project, each with its environment, its hosts and the time at which its hold
//! expires. A holder renews that time while it lives, and looks at the file again before each write.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Backend, StateStore, store_error};
use crate::contract::RunLock;
use crate::controller::{Controller, HolderProcess, RENEWALS_PER_EXPIRY};
use crate::value::{Error, Result};

/// One run's hold on some hosts. Runs of different releases share the file, so fields may only be added.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LockHolder {
    pub id: String,
    pub environment: String,
    /// Who started the run, and where.
    who: String,
    #[serde(flatten)]
    process: HolderProcess,
    pub since: Timestamp,
    pub renewed: Timestamp,
    expires: Timestamp,
    hosts: BTreeSet<String>,
}

impl LockHolder {
    /// Whether the hold has expired, or its process was on this machine and has ended.
    pub(crate) fn is_over(&self) -> bool {
        self.expires < Timestamp::now() || self.process.has_ended()
    }

    /// An environment's name lists its inventory sources. A run that only adds sources has the same hosts by those names.
    fn shares_environment(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|holder| holder.environment.split(' ').collect::<BTreeSet<_>>());
        own.is_subset(&others) || others.is_subset(&own)
    }

    /// How long the holder may stay silent while it is alive, with room for one renewal to be late.
    pub(crate) fn max_silence(&self) -> Duration {
        self.expires.duration_since(self.renewed).unsigned_abs() * 2 / RENEWALS_PER_EXPIRY
    }
}

impl std::fmt::Display for LockHolder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} since {}", self.who, self.since.strftime("%FT%TZ"))
    }
}

/// The file that lists a lock's holders.
#[derive(Clone)]
pub(crate) struct LockRecord {
    backend: Arc<dyn Backend>,
    name: String,
}

impl LockRecord {
    pub(crate) fn new(store: &StateStore, name: String) -> Self {
        Self { backend: store.backend.clone(), name }
    }

    fn parse(&self, bytes: &[u8]) -> Result<Vec<LockHolder>> {
        // A lock is not synced to the disk, so a power cut can leave zeros. It has ended all holders too.
        if bytes.iter().all(|byte| *byte == 0) {
            return Ok(Vec::new());
        }
        serde_json::from_slice(bytes).map_err(|cause| {
            store_error("read the lock", self.backend.describe(&self.name), &cause)
                .hint("if no run is going, remove it")
        })
    }

    pub(crate) async fn holders(&self) -> Result<Vec<LockHolder>> {
        self.parse(&self.backend.get(&self.name).await?)
    }

    /// Lets `edit` change the holders. The file is written if `edit` returns true.
    async fn edit(&self, mut edit: impl FnMut(&mut Vec<LockHolder>) -> bool + Send) -> Result<()> {
        let mut update = |bytes: &[u8]| {
            let mut holders = self.parse(bytes)?;
            Ok(edit(&mut holders).then(|| serde_json::json!(holders).to_string().into_bytes()))
        };
        self.backend.update(&self.name, &mut update).await
    }

    pub(crate) async fn remove(&self, id: &str) -> Result<()> {
        self.edit(|holders| holders.extract_if(.., |holder| holder.id == id).count() > 0).await
    }
}

/// This run's side of a lock.
pub(crate) struct StateLock {
    record: LockRecord,
    controller: Arc<Controller>,
    is_local: bool,
    /// Whether the run may write without the lock if the local state directory cannot be written.
    is_optional: bool,
    holder: Mutex<LockHolder>,
    state: Mutex<LockState>,
    /// When the last reading of the file began. It is locked during a reading, so that concurrent writes share one.
    verified_at: tokio::sync::Mutex<Option<Instant>>,
    this: Weak<Self>,
}

#[derive(Clone)]
enum LockState {
    Free,
    Held,
    Lost,
    /// The local state directory cannot be written. A run that changes nothing does not need it.
    Unavailable(Error),
}

impl StateLock {
    pub(crate) fn new(
        store: &StateStore,
        name: String,
        environment: &str,
        controller: &Arc<Controller>,
        is_optional: bool,
    ) -> Arc<Self> {
        let now = Timestamp::now();
        let holder = LockHolder {
            id: hex::encode(rand::random::<[u8; 16]>()),
            environment: environment.into(),
            who: controller.describe_process(),
            process: HolderProcess::current(),
            since: now,
            renewed: now,
            expires: now,
            hosts: BTreeSet::new(),
        };
        Arc::new_cyclic(|this| Self {
            record: LockRecord::new(store, name),
            controller: controller.clone(),
            is_local: store.local_root.is_some(),
            is_optional,
            holder: holder.into(),
            state: LockState::Free.into(),
            verified_at: None.into(),
            this: this.clone(),
        })
    }

    fn expiry(&self) -> Duration {
        self.controller.lock_expiry()
    }

    fn is_held(&self) -> bool {
        matches!(*self.state.lock(), LockState::Held)
    }

    /// Renews this run's hold and extends it to `hosts`. If another run holds one of them, returns that run instead.
    async fn renew(&self, hosts: &BTreeSet<String>) -> Result<Option<LockHolder>> {
        let (was_held, mut own) = (self.is_held(), self.holder.lock().clone());
        let (mut blocker, mut is_lost) = (None, false);
        let edit = |holders: &mut Vec<LockHolder>| {
            // A hold that has expired is still good if nobody has taken over, because whoever does removes it.
            let listed = holders.extract_if(.., |holder| holder.id == own.id).next();
            is_lost = was_held && listed.is_none();
            holders.retain(|holder| !holder.is_over());
            blocker = holders
                .iter()
                .find(|holder| {
                    holder.shares_environment(&own) && !holder.hosts.is_disjoint(hosts) && !holder.process.is_ancestor()
                })
                .cloned();
            own.renewed = Timestamp::now();
            own.expires = own.renewed.saturating_add(self.expiry()).unwrap_or(Timestamp::MAX);
            own.since = listed.as_ref().map_or(own.renewed, |listed| listed.since);
            own.hosts = listed.into_iter().flat_map(|listed| listed.hosts).chain(hosts.iter().cloned()).collect();
            holders.push(own.clone());
            !is_lost && blocker.is_none()
        };
        self.record.edit(edit).await?;
        if is_lost {
            return Err(self.lose());
        }
        if blocker.is_none() {
            *self.holder.lock() = own;
        }
        Ok(blocker)
    }

    fn lose(&self) -> Error {
        *self.state.lock() = LockState::Lost;
        Error::new("the run has lost its lock, so it stops")
            .hint("the lock expired or `runbook unlock` cleared it, and another run may have started")
    }

    fn start_heartbeat(&self) {
        let (this, interval) = (self.this.clone(), self.expiry() / RENEWALS_PER_EXPIRY);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(interval).await;
                let Some(lock) = this.upgrade().filter(|lock| lock.is_held()) else { return };
                // A failure matters only once the hold is about to expire, and `verify` then reports it.
                let _ = lock.renew(&BTreeSet::new()).await;
            }
        });
    }

    async fn wait_for(&self, hosts: BTreeSet<String>) -> Result<()> {
        let started = Instant::now();
        while let Some(other) = self.renew(&hosts).await? {
            let shared = other.hosts.intersection(&hosts).next().map_or("", String::as_str);
            let hint = "if that run has died, `runbook unlock` clears its lock";
            self.controller.pause_for_lock(started, format!("`{shared}` is locked by {other}"), hint).await?;
        }
        Ok(())
    }

    /// When the oldest run began that holds this lock now, apart from this one.
    pub(crate) async fn oldest_other_holder(&self) -> Result<Option<Timestamp>> {
        let id = self.holder.lock().id.clone();
        let others = self.record.holders().await?.into_iter().filter(|holder| holder.id != id && !holder.is_over());
        Ok(others.map(|holder| holder.since).min())
    }

    /// Gives the lock up. If that fails, the hold expires by itself.
    pub(crate) async fn release(&self) {
        let id = self.holder.lock().id.clone();
        let was_held = matches!(std::mem::replace(&mut *self.state.lock(), LockState::Free), LockState::Held);
        if was_held && let Err(error) = self.record.remove(&id).await {
            self.controller.warn(format!("the lock stays until it expires: {error}"), None);
        }
    }
}

impl RunLock for StateLock {
    fn acquire(&self, hosts: BTreeSet<String>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let state = self.state.lock().clone();
            match state {
                LockState::Lost => return Err(self.lose()),
                LockState::Unavailable(_) => return Ok(()),
                LockState::Held if hosts.is_subset(&self.holder.lock().hosts) => return Ok(()),
                LockState::Held => return self.wait_for(hosts).await,
                LockState::Free => {}
            }
            match self.renew(&hosts).await {
                Err(error) if self.is_local => {
                    *self.state.lock() = LockState::Unavailable(error);
                    return Ok(());
                }
                Ok(None) => {}
                Ok(Some(_)) => self.wait_for(hosts).await?,
                Err(error) => return Err(error),
            }
            *self.state.lock() = LockState::Held;
            self.start_heartbeat();
            Ok(())
        })
    }

    fn verify(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let asked = Instant::now();
            let mut verified_at = self.verified_at.lock().await;
            let state = self.state.lock().clone();
            match state {
                LockState::Unavailable(_) if self.is_optional => return Ok(()),
                LockState::Unavailable(error) => return Err(error),
                LockState::Free | LockState::Lost => return Err(self.lose()),
                LockState::Held if verified_at.is_some_and(|verified| verified > asked) => return Ok(()),
                LockState::Held => {}
            }
            let began = Instant::now();
            let (id, renewed) = {
                let holder = self.holder.lock();
                (holder.id.clone(), holder.renewed)
            };
            // The other half of the time is the margin for the write itself, and for clocks that disagree.
            if Timestamp::now().duration_since(renewed).unsigned_abs() > self.expiry() / 2 {
                self.renew(&BTreeSet::new()).await?;
            } else if memchr::memmem::find(&self.record.backend.get(&self.record.name).await?, id.as_bytes()).is_none()
            {
                return Err(self.lose());
            }
            *verified_at = Some(began);
            Ok(())
        })
    }
}
