//! A lock in a cluster: a Lease that exists only while a run holds it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::sync::Mutex;

use super::transport::ApiResponse;
use super::{ApiResource, ClusterWriter, Json, ObjectAddress, text};
use crate::controller::{Controller, HolderProcess, RENEWALS_PER_EXPIRY};
use crate::value::{Error, Result};

/// Marks runbook's own Leases, and holds the [`HolderProcess`].
const PROCESS: &str = "runbook/holder-process";

/// A Lease that this run holds, and renews for as long as it does.
pub(crate) struct Lease {
    writer: ClusterWriter,
    address: ObjectAddress,
    /// What the Lease guards, for messages.
    subject: String,
    /// Who holds the Lease, and after a `_` a random part, as Kubernetes' own controllers write it.
    holder: String,
    controller: Arc<Controller>,
    state: Mutex<LeaseState>,
}

enum LeaseState {
    /// `renewed` is when the write began that left the object as `stored`. It is by the wall clock, which other runs go by,
    /// and which goes on while the machine sleeps.
    Held {
        stored: Json,
        renewed: Timestamp,
    },
    Lost,
    /// The Lease was released, or went with its namespace, where no other run can take it either.
    Ended,
}

/// Whether the object is a Lease by which a run of runbook locks something.
pub(super) fn is_lock(object: &Json) -> bool {
    object["kind"] == "Lease" && !object["metadata"]["annotations"][PROCESS].is_null()
}

impl Lease {
    /// Takes the Lease, and waits up to `--lock-timeout` for a run that holds it.
    ///
    /// Returns `None` if the namespace is missing or is being deleted, and with a warning if the user may not write Leases.
    pub(crate) async fn acquire(
        writer: &ClusterWriter,
        [namespace, name]: [&str; 2],
        subject: String,
        controller: &Arc<Controller>,
    ) -> Result<Option<Arc<Self>>> {
        let resource =
            ApiResource { api_version: "coordination.k8s.io/v1".into(), ..ApiResource::core("Lease", "leases") };
        let lease = Arc::new(Self {
            writer: writer.clone(),
            address: ObjectAddress { resource, namespace: Some(namespace.into()), name: name.into() },
            subject,
            holder: format!("{}_{}", controller.describe_process(), hex::encode(rand::random::<[u8; 8]>())),
            controller: controller.clone(),
            state: Mutex::new(LeaseState::Ended),
        });
        let Some((stored, renewed)) = lease.wait_and_take().await? else { return Ok(None) };
        *lease.state.lock().await = LeaseState::Held { stored, renewed };
        let (this, interval) = (Arc::downgrade(&lease), controller.lock_expiry() / RENEWALS_PER_EXPIRY);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(interval).await;
                let Some(lease) = this.upgrade() else { return };
                // A failure matters only once the Lease is about to expire, and `verify` then reports it.
                let _ = lease.renew_if_older_than(Duration::ZERO).await;
            }
        });
        Ok(Some(lease))
    }

    async fn wait_and_take(&self) -> Result<Option<(Json, Timestamp)>> {
        let (started, mut expired) = (Instant::now(), None);
        let failed = |error: Error| error.context(format!("cannot lock {}", self.subject));
        loop {
            let now = Timestamp::now();
            let is_takeover = expired.is_some();
            let reply = self.write(expired.take().as_ref(), now, now).await.map_err(failed)?;
            match reply.status {
                _ if is_namespace_gone(&reply) => return Ok(None),
                StatusCode::FORBIDDEN => {
                    let warning =
                        format!("{} is not locked against other runs: {}", self.subject, reply.to_error().message);
                    self.controller.warn(warning, None);
                    return Ok(None);
                }
                StatusCode::CONFLICT => {}
                StatusCode::NOT_FOUND if is_takeover => {}
                _ => return Ok(Some((reply.json().map_err(failed)?, now))),
            }
            match self.read().await.map_err(failed)? {
                None => {}
                // The response to an earlier attempt at the write was lost.
                Some(found) if self.is_held_in(&found) => return Ok(Some((found, now))),
                Some(found) if is_over(&found) => expired = Some(found),
                Some(found) => {
                    let holder = text(&found["spec"]["holderIdentity"]);
                    let who = holder.rsplit_once('_').map_or(holder, |(who, _)| who);
                    let since = time(&found, "acquireTime").unwrap_or(now).strftime("%FT%TZ");
                    let locked = format!("{} is locked by {who} since {since}", self.subject);
                    let hint = format!("if that run has died, its {} expires by itself", self.address);
                    self.controller.pause_for_lock(started, locked, &hint).await?;
                }
            }
        }
    }

    /// Creates the Lease, or replaces exactly the version `stored` of it.
    async fn write(&self, stored: Option<&Json>, acquired: Timestamp, renewed: Timestamp) -> Result<ApiResponse> {
        let ObjectAddress { resource, namespace, name } = &self.address;
        let seconds = self.controller.lock_expiry().as_secs_f64().ceil().min(i32::MAX.into()) as i32;
        let mut object = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": name, "annotations": {PROCESS: json!(HolderProcess::current()).to_string()}},
            "spec": {
                "holderIdentity": self.holder,
                "leaseDurationSeconds": seconds,
                "acquireTime": format!("{acquired:.6}"),
                "renewTime": format!("{renewed:.6}"),
            },
        });
        let Some(stored) = stored else {
            return self.writer.send(Method::POST, resource.path(namespace.as_deref()), &object).await;
        };
        // Without the uid, the server would create a Lease that someone has deleted.
        json_patch::merge(&mut object["metadata"], &preconditions(stored));
        self.writer.send(Method::PUT, self.address.path(), &object).await
    }

    async fn read(&self) -> Result<Option<Json>> {
        self.writer.reader().get(&self.address).await
    }

    fn is_held_in(&self, object: &Json) -> bool {
        object["spec"]["holderIdentity"] == *self.holder
    }

    /// Fails unless the run still holds the Lease. This asks the cluster.
    pub(crate) async fn verify(&self) -> Result<()> {
        match self.read().await? {
            Some(found) if self.is_held_in(&found) => self.verify_unexpired().await,
            _ => self.renew_if_older_than(Duration::ZERO).await,
        }
    }

    /// Like [`Self::verify`], but trusts a recent renewal.
    pub(crate) async fn verify_unexpired(&self) -> Result<()> {
        // The other half of the time is the margin for the write itself, and for clocks that disagree.
        self.renew_if_older_than(self.controller.lock_expiry() / 2).await
    }

    async fn renew_if_older_than(&self, age: Duration) -> Result<()> {
        let mut state = self.state.lock().await;
        loop {
            let now = Timestamp::now();
            let (stored, renewed) = match &*state {
                LeaseState::Held { stored, renewed } if now.duration_since(*renewed).unsigned_abs() >= age => {
                    (stored, *renewed)
                }
                LeaseState::Held { .. } | LeaseState::Ended => return Ok(()),
                LeaseState::Lost => {
                    return Err(Error::new(format!("the run has lost its lock on {}, so it stops", self.subject))
                        .hint(format!(
                            "the {} expired or was deleted, and another run may have started",
                            self.address
                        )));
                }
            };
            let reply = self.write(Some(stored), time(stored, "acquireTime").unwrap_or(now), now).await?;
            if !matches!(reply.status, StatusCode::CONFLICT | StatusCode::NOT_FOUND) && !is_namespace_gone(&reply) {
                let stored = reply.json().map_err(|error| error.context(format!("cannot renew {}", self.address)))?;
                *state = LeaseState::Held { stored, renewed: now };
                return Ok(());
            }
            *state = match self.read().await? {
                Some(found) if self.is_held_in(&found) && found != *stored => {
                    LeaseState::Held { stored: found, renewed }
                }
                None if self.is_in_deleted_namespace().await => LeaseState::Ended,
                _ => LeaseState::Lost,
            };
        }
    }

    /// The run itself may have deleted the namespace, and still have other objects to delete.
    async fn is_in_deleted_namespace(&self) -> bool {
        let namespace = ObjectAddress::of_namespace(self.address.namespace.as_deref().unwrap_or_default());
        let found = self.writer.reader().get(&namespace).await;
        found.is_ok_and(|found| found.is_none_or(|found| !found["metadata"]["deletionTimestamp"].is_null()))
    }

    /// Deletes the Lease, unless another run has taken it over. If that fails, the Lease expires by itself.
    pub(crate) async fn release(&self) {
        // The state stays locked, so that a second caller returns only when the Lease is gone.
        let mut state = self.state.lock().await;
        let LeaseState::Held { stored, .. } = std::mem::replace(&mut *state, LeaseState::Ended) else { return };
        let delete = async |stored: &Json| {
            let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions(stored)});
            self.writer.send(Method::DELETE, self.address.path(), &options).await
        };
        let deleted = async {
            let mut reply = delete(&stored).await?;
            // A renewal may have been made whose response never arrived.
            if reply.status == StatusCode::CONFLICT
                && let Some(found) = self.read().await?.filter(|found| self.is_held_in(found))
            {
                reply = delete(&found).await?;
            }
            if matches!(reply.status, StatusCode::CONFLICT | StatusCode::NOT_FOUND) {
                Ok(())
            } else {
                reply.json().map(drop)
            }
        };
        if let Err(error) = deleted.await {
            self.controller.warn(format!("{} stays until it expires: {error}", self.address), None);
        }
    }
}

fn preconditions(stored: &Json) -> Json {
    json!({"uid": stored["metadata"]["uid"], "resourceVersion": stored["metadata"]["resourceVersion"]})
}

fn is_namespace_gone(reply: &ApiResponse) -> bool {
    let details = &reply.status_object()["details"];
    (reply.is_missing_object() && details["kind"] == "namespaces")
        || details["causes"][0]["reason"] == "NamespaceTerminating"
}

fn time(lease: &Json, field: &str) -> Option<Timestamp> {
    text(&lease["spec"][field]).parse().ok()
}

/// Whether the Lease has expired, or its process was on this machine and has ended.
fn is_over(lease: &Json) -> bool {
    let duration = SignedDuration::from_secs(lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or_default());
    let process = serde_json::from_str::<HolderProcess>(text(&lease["metadata"]["annotations"][PROCESS]));
    time(lease, "renewTime").is_none_or(|renewed| Timestamp::now().duration_since(renewed) > duration)
        || process.is_ok_and(|process| process.has_ended())
}
