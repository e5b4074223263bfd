//! Reading a cluster, and asking it what a write would do.

use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;

use super::discovery::Discovery;
use super::fault::{NO_ANSWER, status};
use super::pending::Pending;
use super::transport::{ATTEMPTS, Mode, Reply, Request, Transport};
use super::{Access, Action, Address, Json, Prefetch, Resource, Selection, Write, text};
use crate::value::{Error, Result};

const PAGE_SIZE: usize = 500;

/// Where the server's warnings go.
pub type Warn = Arc<dyn Fn(String) + Send + Sync>;

/// What a run keeps of one cluster: its connections, its kinds, and the changes that check mode did not make.
pub struct Client {
    pub(super) transport: Transport,
    pub(super) discovery: Discovery,
    pub(super) unmade: Arc<Mutex<Pending>>,
}

impl Client {
    /// Nothing is sent until it is used.
    pub fn new(access: Access) -> Arc<Self> {
        Arc::new(Self { transport: Transport::new(access), discovery: Discovery::default(), unmade: Arc::default() })
    }
}

/// A handle that cannot change the cluster.
#[derive(Clone)]
pub struct Reader {
    pub(super) client: Arc<Client>,
    pub(super) warn: Warn,
    pending: Arc<Mutex<Pending>>,
    prefetch: Option<Arc<Prefetch>>,
}

impl Reader {
    /// Sees the cluster as it is.
    pub fn live(client: &Arc<Client>, warn: Warn) -> Self {
        Self { client: client.clone(), warn, pending: Arc::default(), prefetch: None }
    }

    /// Sees the cluster as it would be after the writes that readers like this one have assumed.
    pub fn checking(client: &Arc<Client>, warn: Warn) -> Self {
        Self { client: client.clone(), warn, pending: client.unmade.clone(), prefetch: None }
    }

    /// Sees what this one sees, and keeps to itself what it is told to suppose.
    pub fn draft(&self) -> Self {
        Self { pending: Arc::new(Mutex::new(self.pending.lock().clone())), ..self.clone() }
    }

    /// Its first read of an object may be answered from a list.
    pub fn prefetching(&self, prefetch: Arc<Prefetch>) -> Self {
        Self { prefetch: Some(prefetch), ..self.clone() }
    }

    pub(super) fn without_warnings(&self) -> Self {
        Self { warn: Arc::new(drop), ..self.clone() }
    }

    pub fn server(&self) -> &str {
        self.client.transport.server()
    }

    /// Whether it sees changes that were never made.
    pub fn supposes_anything(&self) -> bool {
        !self.pending.lock().is_empty()
    }

    /// The kinds that such changes define.
    pub fn supposed_resources(&self) -> Vec<Resource> {
        self.pending.lock().resources().collect()
    }

    /// Whether some of them are in that namespace.
    pub fn supposes_anything_in(&self, namespace: &str) -> bool {
        self.pending.lock().touches(namespace)
    }

    /// `None` if the cluster says that it has no such kind.
    pub async fn find_resource(&self, api_version: &str, kind: &str) -> Result<Option<Resource>> {
        let served = self.client.discovery.find(&self.client.transport, api_version, kind).await;
        let served = served.map_err(|error| match status(&error) {
            Some(NO_ANSWER) => error,
            _ => error.context(format!("cannot look up the kind `{kind}` at {}", self.server())),
        })?;
        Ok(served.or_else(|| self.pending.lock().resource(api_version, kind)))
    }

    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource> {
        match self.find_resource(api_version, kind).await? {
            Some(resource) => Ok(resource),
            None => Err(self.client.discovery.unknown(api_version, kind).await),
        }
    }

    /// `None` if the cluster says that there is no such object.
    pub async fn get(&self, address: &Address) -> Result<Option<Json>> {
        if let Some(supposed) = self.pending.lock().object(address) {
            return Ok(supposed);
        }
        if let Some(prefetch) = &self.prefetch
            && let Some(listed) = prefetch.take(self, address).await
        {
            return Ok(listed);
        }
        let read = async {
            let reply = self.send(&Request::get(address.path())).await?;
            if reply.is_missing_object() || self.is_unserved_yet(&address.resource, &reply) {
                return Ok(None);
            }
            reply.json().map(Some)
        };
        read.await.map_err(|error| error.context(format!("cannot read {address}")))
    }

    /// The objects that the selection picks. One with a name takes no permission to list.
    pub async fn select(&self, selection: &Selection) -> Result<Vec<Json>> {
        if let Some(address) = selection.address() {
            return Ok(self.get(&address).await?.into_iter().filter(|object| selection.picks(object)).collect());
        }
        let is_hidden = self.pending.lock().hides(&selection.resource, selection.namespace.as_deref());
        let mut objects = if is_hidden { Vec::new() } else { self.list(selection).await?.0 };
        self.pending.lock().lay_over(selection, &mut objects);
        Ok(objects)
    }

    /// What the server has, and the version from which to watch it.
    pub(super) async fn list(&self, selection: &Selection) -> Result<(Vec<Json>, String)> {
        let mut attempt = 1;
        loop {
            match self.pages(selection, usize::MAX).await.map(|(all, version)| (all, version.unwrap_or_default())) {
                // The server has dropped the state that the first page came from.
                Err(error) if status(&error) == Some(410) && attempt < ATTEMPTS => attempt += 1,
                listed => return listed.map_err(|error| error.context(format!("cannot list {selection}"))),
            }
        }
    }

    /// There is no version if it stopped at `most` objects, before the end.
    pub(super) async fn pages(&self, selection: &Selection, most: usize) -> Result<(Vec<Json>, Option<String>)> {
        let (mut objects, mut next) = (Vec::new(), String::new());
        loop {
            let request = listing(selection).with("limit", &most.min(PAGE_SIZE).to_string()).with("continue", &next);
            let mut page = self.send(&request).await?.json()?;
            let found = match page.get_mut("items").map(Json::take) {
                Some(Json::Array(found)) => found,
                Some(Json::Null) => Vec::new(),
                _ => return Err(Error::new("the answer is not a list")),
            };
            objects.extend(found.into_iter().filter_map(|object| as_read_alone(object, &selection.resource)));
            match text(&page["metadata"]["continue"]) {
                "" => return Ok((objects, Some(text(&page["metadata"]["resourceVersion"]).into()))),
                _ if objects.len() >= most => return Ok((objects, None)),
                token if token == next => return Err(Error::new("the server sends the same page again")),
                token => next = token.into(),
            }
        }
    }

    /// What the server would answer to the write, by a dry run. It is worked out locally where the server lacks
    /// what is only supposed, or does not let this user write.
    pub async fn foresee(&self, write: &Write, live: Option<&Json>) -> Result<Json> {
        let guess = || match write.guess(live) {
            None if write.action.is_removal() => Ok(write.deletion_report()),
            after => after.ok_or_else(|| write.failure(Error::new("a `test` does not hold, or a path is missing"))),
        };
        if self.pending.lock().deletes_namespace(&write.address) {
            return Err(write.failure(Error::new("an earlier task deletes its namespace")));
        }
        if self.pending.lock().object(&write.address).is_some() {
            return guess();
        }
        let reply = write.send(&self.client.transport, Mode::DryRun).await.map_err(|error| write.failure(error))?;
        let report = reply.report();
        let complaint = text(&report["message"]);
        let is_read_only = reply.status == StatusCode::FORBIDDEN && complaint.contains("\" cannot ");
        if is_read_only
            || self.pending.lock().would_supply(complaint)
            || self.is_unserved_yet(&write.address.resource, &reply)
        {
            return guess();
        }
        let answer = write.answer(&reply, &*self.warn)?;
        if matches!(write.action, Action::Scale { .. }) { guess() } else { Ok(answer) }
    }

    /// As [`Reader::foresee`], and from now on the write is supposed to have been made.
    pub async fn assume(&self, write: &Write) -> Result<Json> {
        let live = if matches!(write.action, Action::Create(_)) { None } else { self.get(&write.address).await? };
        let answer = self.foresee(write, live.as_ref()).await?;
        let after = (!write.action.is_removal()).then(|| answer.clone());
        self.suppose(&write.address, live.as_ref(), after);
        Ok(answer)
    }

    /// From now on, sees that object as `after`.
    pub fn suppose(&self, address: &Address, before: Option<&Json>, after: Option<Json>) {
        self.pending.lock().record(address, before, after);
    }

    pub(super) async fn send(&self, request: &Request) -> Result<Reply> {
        let reply = self.client.transport.send(request).await?;
        reply.warnings().for_each(&*self.warn);
        Ok(reply)
    }

    /// Whether a 404 is about a version that only a supposed change to a definition serves.
    fn is_unserved_yet(&self, resource: &Resource, reply: &Reply) -> bool {
        reply.status == StatusCode::NOT_FOUND
            && !reply.is_missing_object()
            && self.pending.lock().resource(&resource.api_version, &resource.kind).is_some()
    }
}

/// The items of a list of a built-in kind lack the two fields with which a single object starts.
fn as_read_alone(mut object: Json, resource: &Resource) -> Option<Json> {
    let fields = object.as_object_mut()?;
    for (name, value) in [("apiVersion", &resource.api_version), ("kind", &resource.kind)] {
        if !fields.contains_key(name) {
            fields.shift_insert(0, name.into(), value.as_str().into());
        }
    }
    Some(object)
}

pub(super) fn listing(selection: &Selection) -> Request {
    Request::get(selection.resource.path(selection.namespace.as_deref()))
        .with("labelSelector", &selection.label_selector())
        .with("fieldSelector", &selection.field_selector())
}
