//! Waiting, by a watch that is taken up again when it drops or expires.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use http_body_util::BodyExt;
use tokio::time::{Instant, sleep, timeout_at};

use super::fault::{is_not_found, may_pass, status};
use super::reader::listing;
use super::transport::pause_after;
use super::{Address, Goal, Json, Reader, Resource, Selection};
use crate::value::{Error, Result};

/// A watch is started afresh this often, since a connection that died in silence looks like a quiet one.
const WATCH_LIFE: Duration = Duration::from_secs(60);
/// More than anyone waits, and little enough to add to the clock.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);
const MOST_EXPLAINED: usize = 5;

/// One deadline for all that a task waits for.
pub struct Patience {
    started: Instant,
    limit: Duration,
    /// The pause between looks, for a user who may not watch.
    pause: Duration,
}

impl Patience {
    pub fn new(limit: Duration, pause: Duration) -> Self {
        Self { started: Instant::now(), limit: limit.min(LONGEST_WAIT), pause: pause.max(pause_after(1)) }
    }

    pub fn seconds_spent(&self) -> u64 {
        self.started.elapsed().as_secs()
    }
}

impl Reader {
    /// Waits until each object reaches the goal. Each is given as it was last seen, and left as it is then.
    pub async fn wait_for_all(&self, objects: &mut [(Address, Json)], goal: &Goal, patience: &Patience) -> Result<()> {
        let waits = objects.iter_mut().map(|(address, object)| async move {
            let uid = object["metadata"]["uid"].clone();
            let is_there = |found: &[Json]| match (goal, found.first()) {
                (Goal::Gone, found) => found.is_none_or(|found| found["metadata"]["uid"] != uid),
                (_, found) => found.is_some_and(|found| goal.shortfall(&address.resource, found).is_none()),
            };
            if is_there(std::slice::from_ref(object)) {
                return Ok(None);
            }
            let mut found = match self.follow(&Selection::from(&*address), patience, &is_there).await {
                Err(error) if matches!(goal, Goal::Gone) && self.lacks_definition(&address.resource, &error).await => {
                    Vec::new()
                }
                found => found?,
            };
            let (arrived, last) = (is_there(&found), found.pop());
            if let Some(last) = &last {
                object.clone_from(last);
            }
            Ok::<_, Error>((!arrived).then(|| (address.clone(), last)))
        });
        let late: Vec<_> = try_join_all(waits).await?.into_iter().flatten().collect();
        self.time_out(&late, goal, patience).await
    }

    /// Whether a read failed because the kind has gone with its definition. Then the 404 names no object.
    async fn lacks_definition(&self, kind: &Resource, error: &Error) -> bool {
        let resource = Resource {
            api_version: "apiextensions.k8s.io/v1".into(),
            namespaced: false,
            ..Resource::core("CustomResourceDefinition", "customresourcedefinitions")
        };
        let definition = Address { resource, namespace: None, name: format!("{}.{}", kind.plural, kind.group()) };
        is_not_found(error) && !kind.is_built_in() && matches!(self.get(&definition).await, Ok(None))
    }

    /// Waits until the selection picks something, and all that it picks has reached the goal.
    /// If it never picks anything, the list is empty.
    pub async fn wait_for_some(&self, selection: &Selection, goal: &Goal, patience: &Patience) -> Result<Vec<Json>> {
        let is_late = |object: &Json| goal.shortfall(&selection.resource, object).is_some();
        let found = self.follow(selection, patience, &|found| !found.is_empty() && !found.iter().any(is_late)).await?;
        let late = found.iter().filter(|object| is_late(object));
        let late: Vec<_> = late.map(|it| (Address::of(&selection.resource, it), Some(it.clone()))).collect();
        self.time_out(&late, goal, patience).await.map(|()| found)
    }

    /// What the selection picks when that is enough, or else at the deadline.
    async fn follow(&self, selection: &Selection, patience: &Patience, is_enough: &Enough<'_>) -> Result<Vec<Json>> {
        let mut found = self.select(selection).await?;
        let mut outage = None;
        let following = async {
            let (mut may_watch, mut round) = (true, 0);
            while !is_enough(&found) {
                let looked = if may_watch {
                    sleep(if round == 0 { Duration::ZERO } else { pause_after(round) }).await;
                    self.watch(selection, &mut found, &mut outage, is_enough).await
                } else {
                    sleep(patience.pause).await;
                    self.select(selection).await.map(|selected| (found, outage) = (selected, None)).map(drop)
                };
                match looked {
                    Err(error) if may_pass(&error) => outage = Some(error),
                    Err(error) if may_watch && matches!(status(&error), Some(400 | 403 | 405)) => may_watch = false,
                    other => other?,
                }
                round += 1;
            }
            Ok(())
        };
        match timeout_at(patience.started + patience.limit, following).await {
            Ok(ended) => ended.map(|()| found),
            Err(_) => outage.map_or(Ok(found), Err),
        }
    }

    /// Keeps `found` up to date until it is enough, or the watch ends.
    async fn watch(
        &self,
        selection: &Selection,
        found: &mut Vec<Json>,
        outage: &mut Option<Error>,
        is_enough: &Enough<'_>,
    ) -> Result<()> {
        let version;
        (*found, version) = self.list(selection).await?;
        *outage = None;
        if is_enough(found) {
            return Ok(());
        }
        let request = listing(selection).with("watch", "true").with("resourceVersion", &version);
        let (head, mut body) = self.client.transport.stream(&request).await?.into_parts();
        if head.status.is_client_error() && !matches!(head.status.as_u16(), 401 | 410 | 429) {
            let refusal = Error::new(format!("cannot watch {selection}: {}", head.status));
            return Err(refusal.field("status", head.status.as_u16()));
        }
        let (end, mut unread) = (Instant::now() + WATCH_LIFE, Vec::new());
        while let Ok(Some(Ok(frame))) = timeout_at(end, body.frame()).await {
            unread.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            while let Some(length) = unread.iter().position(|byte| *byte == b'\n') {
                let event = serde_json::from_slice(unread.drain(..=length).as_slice()).unwrap_or_default();
                if !take_in(&event, found) || is_enough(found) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    async fn time_out(&self, late: &[(Address, Option<Json>)], goal: &Goal, patience: &Patience) -> Result<()> {
        if late.is_empty() {
            return Ok(());
        }
        let accounts = late.iter().enumerate().map(|(index, (address, object))| async move {
            let Some(object) = object else { return format!("{address}: it does not exist") };
            let mut lines =
                vec![format!("{address}: {}", goal.shortfall(&address.resource, object).unwrap_or_default())];
            if index < MOST_EXPLAINED {
                lines.extend(self.explain(address, object).await);
            }
            lines.join("\n  ")
        });
        let accounts = join_all(accounts).await.join("\n");
        Err(Error::new(format!("timed out after {} s waiting for {accounts}", patience.limit.as_secs())))
    }
}

type Enough<'a> = dyn Fn(&[Json]) -> bool + Send + Sync + 'a;

/// Applies a watch's event to the objects. False if it is an error, after which the watch is of no use.
fn take_in(event: &Json, objects: &mut Vec<Json>) -> bool {
    let object = &event["object"];
    let is_same =
        |other: &Json| ["namespace", "name"].iter().all(|key| other["metadata"][key] == object["metadata"][key]);
    match (event["type"].as_str(), objects.iter().position(is_same)) {
        (Some("ADDED" | "MODIFIED"), Some(at)) => objects[at] = object.clone(),
        (Some("ADDED" | "MODIFIED"), None) => objects.push(object.clone()),
        (Some("DELETED"), _) => objects.retain(|other| !is_same(other)),
        (Some("BOOKMARK"), _) => {}
        _ => return false,
    }
    true
}
