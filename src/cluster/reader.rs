//! Reads a cluster, and finds out what a write would do without making it.

use std::sync::Arc;

use http::{Method, StatusCode};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::denials::Denials;
use super::discovery::Discovery;
use super::errors::{NO_RESPONSE, http_status, is_access_error, is_unauthorized_write};
use super::pending::PendingObjects;
use super::reactions::Reactions;
use super::transport::{ApiRequest, ApiResponse, ApiTransport, MAX_ATTEMPTS, WriteMode};
use super::write::JSON;
use super::{
    ApiResource, ClusterAccess, FieldValidation, Json, ObjectAddress, ObjectSelection, ObjectWrite, Prefetch,
    WarningLog, WriteAction, text,
};
use crate::value::{Error, Result};

const PAGE_SIZE: usize = 500;

/// Receives the warnings that the server sends.
pub(crate) type WarningHandler = Arc<dyn Fn(String) + Send + Sync>;

/// The state that a run keeps for one cluster: its connections, its discovered kinds, and the changes that check mode
/// has simulated.
pub(crate) struct ClusterClient {
    pub(super) transport: ApiTransport,
    pub(super) discovery: Discovery,
    pub(super) simulated: Arc<Mutex<PendingObjects>>,
    pub(super) reactions: Reactions,
    uid: OnceCell<Option<String>>,
}

impl ClusterClient {
    /// Sends no request: the client connects when it is first used.
    pub(crate) fn new(access: ClusterAccess) -> Arc<Self> {
        Arc::new(Self {
            transport: ApiTransport::new(access),
            discovery: Discovery::default(),
            simulated: Arc::default(),
            reactions: Reactions::default(),
            uid: OnceCell::new(),
        })
    }
}

/// A read-only handle to a cluster.
#[derive(Clone)]
pub(crate) struct ClusterReader {
    pub(super) client: Arc<ClusterClient>,
    pub(super) warn: WarningHandler,
    pending: Arc<Mutex<PendingObjects>>,
    prefetch: Option<Arc<Prefetch>>,
    /// Where the task keeps what `warn` has received, if it does.
    pub(crate) warnings: WarningLog,
    pub(super) denials: Arc<Denials>,
}

impl ClusterReader {
    /// A reader that sees the cluster as it really is.
    pub(crate) fn live(client: &Arc<ClusterClient>, warn: WarningHandler) -> Self {
        Self {
            client: client.clone(),
            warn,
            pending: Arc::default(),
            prefetch: None,
            warnings: WarningLog::default(),
            denials: Arc::default(),
        }
    }

    /// A reader that sees the cluster as it would be after the writes that check mode has simulated.
    pub(crate) fn for_check_mode(client: &Arc<ClusterClient>, warn: WarningHandler) -> Self {
        Self { pending: client.simulated.clone(), ..Self::live(client, warn) }
    }

    /// A reader that sees what this one sees, but whose own simulated changes no other reader sees.
    pub(crate) fn fork(&self) -> Self {
        Self { pending: Arc::new(Mutex::new(self.pending.lock().clone())), ..self.clone() }
    }

    /// A reader whose first read of each object may be answered from a prefetched list.
    pub(crate) fn with_prefetch(&self, prefetch: Arc<Prefetch>) -> Self {
        Self { prefetch: Some(prefetch), ..self.clone() }
    }

    pub(crate) fn with_warning_handler(&self, warn: WarningHandler) -> Self {
        Self { warn, ..self.clone() }
    }

    pub(super) fn without_warnings(&self) -> Self {
        Self { warn: Arc::new(drop), ..self.clone() }
    }

    pub(crate) fn server(&self) -> &str {
        self.client.transport.server()
    }

    /// The uid of the namespace `kube-system`, which identifies the cluster. Returns `None` if the user may not read it.
    pub(crate) async fn cluster_uid(&self) -> Result<Option<&str>> {
        let read = async || {
            let request = ApiRequest::get(ObjectAddress::of_namespace("kube-system").path());
            match self.client.transport.send(&request).await?.json() {
                Err(error) if is_access_error(&error) => Err(error),
                found => Ok(found.ok().and_then(|namespace| namespace["metadata"]["uid"].as_str().map(String::from))),
            }
        };
        Ok(self.client.uid.get_or_try_init(read).await?.as_deref())
    }

    /// Whether this reader sees simulated changes.
    pub(crate) fn has_simulated_changes(&self) -> bool {
        !self.pending.lock().is_empty()
    }

    /// Whether a simulated change decides what this reader finds at `address`.
    pub(crate) fn is_simulated(&self, address: &ObjectAddress) -> bool {
        self.pending.lock().object(address).is_some()
    }

    /// The resources that simulated CRDs define.
    pub(crate) fn simulated_resources(&self) -> Vec<ApiResource> {
        self.pending.lock().resources().collect()
    }

    /// Whether a simulated change is in `namespace`, or is to the namespace itself.
    pub(crate) fn has_simulated_changes_in(&self, namespace: &str) -> bool {
        self.pending.lock().touches_namespace(namespace)
    }

    pub(crate) fn has_simulated_changes_of(&self, group: &str) -> bool {
        self.pending.lock().touches_group(group)
    }

    /// Returns `None` if the cluster says that it has no such kind.
    pub(crate) async fn find_resource(&self, api_version: &str, kind: &str) -> Result<Option<ApiResource>> {
        let served = self.client.discovery.find(&self.client.transport, api_version, kind).await;
        let served = served.map_err(|error| match http_status(&error) {
            Some(NO_RESPONSE) => error,
            _ => error.context(format!("cannot look up the kind `{kind}` at {}", self.server())),
        })?;
        Ok(served.or_else(|| self.pending.lock().resource(api_version, kind)))
    }

    pub(crate) async fn resource(&self, api_version: &str, kind: &str) -> Result<ApiResource> {
        match self.find_resource(api_version, kind).await? {
            Some(resource) => Ok(resource),
            None => Err(self.client.discovery.unknown_kind_error(api_version, kind).await),
        }
    }

    /// Returns `None` if the cluster says that there is no such object.
    pub(crate) async fn get(&self, address: &ObjectAddress) -> Result<Option<Json>> {
        if let Some(simulated) = self.pending.lock().object(address) {
            return Ok(simulated);
        }
        if let Some(prefetch) = &self.prefetch
            && let Some(listed) = prefetch.take(self, address).await
        {
            return Ok(listed);
        }
        if let Some(found) = self.await_reaction_at(address).await {
            return Ok(Some(found));
        }
        let read = async {
            let reply = self.send(&ApiRequest::get(address.path())).await?;
            if reply.is_missing_object() || self.is_version_only_simulated(&address.resource, &reply) {
                return Ok(None);
            }
            reply.json().map(Some)
        };
        read.await.or_else(|error| self.denials.excuse_get(address, error.context(format!("cannot read {address}"))))
    }

    /// Returns the objects that match the selection. A selection with a name needs no permission to list.
    pub(crate) async fn select(&self, selection: &ObjectSelection) -> Result<Vec<Json>> {
        if let Some(address) = selection.address() {
            return Ok(self.get(&address).await?.into_iter().filter(|object| selection.matches(object)).collect());
        }
        self.await_reactions_in(selection).await;
        let is_hidden = self.pending.lock().hides_live_objects(&selection.resource, selection.namespace.as_deref());
        let excuse = |error| self.denials.excuse_list(selection, error);
        let mut objects = if is_hidden { Vec::new() } else { self.list(selection).await.or_else(excuse)?.0 };
        self.pending.lock().overlay(selection, &mut objects);
        Ok(objects)
    }

    /// Returns the server's objects, without simulated changes, and the resource version from which to watch them.
    pub(super) async fn list(&self, selection: &ObjectSelection) -> Result<(Vec<Json>, String)> {
        let mut attempt = 1;
        loop {
            match self.list_pages(selection, usize::MAX).await.map(|(all, version)| (all, version.unwrap_or_default()))
            {
                // 410 Gone: the server has dropped the snapshot that the first page came from, so the list starts
                // again.
                Err(error) if http_status(&error) == Some(410) && attempt < MAX_ATTEMPTS => attempt += 1,
                listed => return listed.map_err(|error| error.context(format!("cannot list {selection}"))),
            }
        }
    }

    /// Lists objects page by page, and returns them with the list's resource version. The version is `None` if the list
    /// was cut off at `max_objects`.
    pub(super) async fn list_pages(
        &self,
        selection: &ObjectSelection,
        max_objects: usize,
    ) -> Result<(Vec<Json>, Option<String>)> {
        let (mut objects, mut next) = (Vec::new(), String::new());
        loop {
            let request = list_request(selection)
                .with_query("limit", &max_objects.min(PAGE_SIZE).to_string())
                .with_query("continue", &next);
            let mut page = self.send(&request).await?.json()?;
            let found = match page.get_mut("items").map(Json::take) {
                Some(Json::Array(found)) => found,
                Some(Json::Null) => Vec::new(),
                _ => return Err(Error::new("the answer is not a list")),
            };
            objects.extend(found.into_iter().filter_map(|object| with_type_fields(object, &selection.resource)));
            match text(&page["metadata"]["continue"]) {
                "" => return Ok((objects, Some(text(&page["metadata"]["resourceVersion"]).into()))),
                _ if objects.len() >= max_objects => return Ok((objects, None)),
                token if token == next => return Err(Error::new("the server sends the same page again")),
                token => next = token.into(),
            }
        }
    }

    /// Returns what the server would respond to the write, using a dry run. The response is predicted locally if the
    /// write depends on a simulated change, which the server lacks, or if the user may not write.
    pub(crate) async fn dry_run(&self, write: &ObjectWrite, live: Option<&Json>) -> Result<Json> {
        let predict = || match write.predict(live) {
            None if write.action.is_deletion() => Ok(write.deletion_status()),
            after => after
                .ok_or_else(|| write.error_with_context(Error::new("a `test` does not hold, or a path is missing"))),
        };
        if self.pending.lock().deletes_namespace(&write.address) {
            return Err(write.error_with_context(Error::new("an earlier task deletes its namespace")));
        }
        if self.is_simulated(&write.address) {
            return predict();
        }
        self.await_reactions_before(write).await;
        let reply = write
            .send(&self.client.transport, WriteMode::DryRun)
            .await
            .map_err(|error| write.error_with_context(error))?;
        let is_read_only = !reply.status.is_success() && is_unauthorized_write(&reply.to_error());
        if let Some(presumed) = live.filter(|_| is_read_only).and_then(|live| write.presume(live)) {
            return Ok(presumed);
        }
        if is_read_only || self.lacks_simulated_change(write, &reply) {
            return predict();
        }
        let response = write.parse_response(&reply, &*self.warn)?;
        if matches!(write.action, WriteAction::Scale { .. }) { predict() } else { Ok(response) }
    }

    /// Tries the creation of an object as a dry run. With `is_replacement`, the object that has its name now will have
    /// been deleted. Returns what the server would store, if the server can tell that.
    pub(crate) async fn dry_run_creation(&self, write: &ObjectWrite, is_replacement: bool) -> Result<Option<Json>> {
        let ObjectAddress { resource, namespace, .. } = &write.address;
        if self.is_simulated(&write.address) {
            return Ok(None);
        }
        let reply = if is_replacement {
            // The server validates an object before it finds that the name is taken.
            let path = resource.path(namespace.as_deref());
            self.client.transport.send(&write.request(WriteMode::DryRun, Method::POST, path, JSON, write.body())).await
        } else {
            write.send(&self.client.transport, WriteMode::DryRun).await
        };
        let reply = reply.map_err(|error| write.error_with_context(error))?;
        if reply.status_object()["reason"] == "AlreadyExists" || self.lacks_simulated_change(write, &reply) {
            return Ok(None);
        }
        write.parse_response(&reply, &*self.warn).map(Some)
    }

    /// Whether the server may have answered a dry run as it did only because it lacks a simulated change.
    fn lacks_simulated_change(&self, write: &ObjectWrite, reply: &ApiResponse) -> bool {
        let creates_missing_object =
            self.pending.lock().creates_missing_object(text(&reply.status_object()["message"]));
        creates_missing_object
            || self.is_version_only_simulated(&write.address.resource, reply)
            || self.may_be_due_to_old_schema(write, reply)
    }

    /// Like [`ClusterReader::dry_run`], and also makes later reads see the write as if it had been made.
    pub(crate) async fn simulate(&self, write: &ObjectWrite) -> Result<Json> {
        let live = if matches!(write.action, WriteAction::Create(_)) { None } else { self.get(&write.address).await? };
        let response = self.dry_run(write, live.as_ref()).await?;
        let after = (!write.action.is_deletion()).then(|| response.clone());
        self.record_simulated(&write.address, live.as_ref(), after);
        Ok(response)
    }

    /// Makes later reads see the object at `address` as `after`.
    pub(crate) fn record_simulated(&self, address: &ObjectAddress, before: Option<&Json>, after: Option<Json>) {
        // To simulate the creation of a namespace that only seemed to be missing would hide the objects in it.
        if !self.is_denied(address) {
            self.pending.lock().record(address, before, after);
        }
    }

    pub(super) async fn send(&self, request: &ApiRequest) -> Result<ApiResponse> {
        let reply = self.client.transport.send(request).await?;
        reply.warnings().for_each(&*self.warn);
        Ok(reply)
    }

    /// Whether the server may have rejected or pruned a field only because a change to its CRD is simulated.
    fn may_be_due_to_old_schema(&self, write: &ObjectWrite, reply: &ApiResponse) -> bool {
        self.pending.lock().redefines(&write.address.resource)
            && (matches!(reply.status.as_u16(), 400 | 422 | 500)
                || write.validation == FieldValidation::Ignore
                || reply.warnings().any(|warning| warning.contains("unknown field")))
    }

    /// Whether the reply is a 404 for an API version that only a simulated change to a CRD would serve.
    fn is_version_only_simulated(&self, resource: &ApiResource, reply: &ApiResponse) -> bool {
        reply.status == StatusCode::NOT_FOUND
            && !reply.is_missing_object()
            && self.pending.lock().resource(&resource.api_version, &resource.kind).is_some()
    }
}

/// Adds `apiVersion` and `kind`. A single object starts with these fields, but the items in a list of a built-in kind
/// lack them.
fn with_type_fields(mut object: Json, resource: &ApiResource) -> Option<Json> {
    let fields = object.as_object_mut()?;
    for (name, value) in [("apiVersion", &resource.api_version), ("kind", &resource.kind)] {
        if !fields.contains_key(name) {
            fields.shift_insert(0, name.into(), value.as_str().into());
        }
    }
    Some(object)
}

pub(super) fn list_request(selection: &ObjectSelection) -> ApiRequest {
    ApiRequest::get(selection.resource.path(selection.namespace.as_deref()))
        .with_query("labelSelector", &selection.label_selector())
        .with_query("fieldSelector", &selection.field_selector())
}
