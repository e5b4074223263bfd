//! Answers a chart's `lookup`.
//!
//! Helm is pointed at a read-only API on the loopback interface, which runbook answers from the task's own connection.
//! So every form of credentials works, check mode shows what earlier tasks would have written, a kind that the cluster
//! lacks has no objects, and runbook knows which Secrets the chart has read.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::StatusCode;
use itertools::Itertools;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::cluster::{ApiResource, ClusterReader, Json, ObjectAddress, ObjectSelection, is_forbidden, text};
use crate::contract::Context;
use crate::modules::k8s::app::record::ApplySet;
use crate::value::{Error, Result};

const MAX_REQUEST_SIZE: usize = 64 << 10;

/// What a chart sees as `Capabilities`.
pub(in crate::modules::k8s) struct Capabilities {
    pub version: String,
    /// The kinds that the cluster has.
    pub resources: Vec<ApiResource>,
    /// The APIs that the task gives in place of the cluster's.
    given: Vec<String>,
}

impl Capabilities {
    pub(in crate::modules::k8s) async fn read(
        cluster: &ClusterReader,
        version: Option<&str>,
        given: Vec<String>,
    ) -> Result<Self> {
        let (server, apis) = tokio::try_join!(cluster.server_version(), cluster.apis())?;
        let mut resources = cluster.simulated_resources();
        for (api_version, kinds) in apis.as_object().into_iter().flatten() {
            resources.extend(kinds.as_object().into_iter().flatten().map(|(kind, details)| ApiResource {
                api_version: api_version.clone(),
                namespaced: details["namespaced"] == true,
                ..ApiResource::core(kind, text(&details["name"]))
            }));
        }
        Ok(Self { version: version.unwrap_or(text(&server["gitVersion"])).into(), resources, given })
    }

    /// The value of Helm's `--api-versions`.
    pub(in crate::modules::k8s) fn api_versions(&self) -> Vec<String> {
        let served = self.resources.iter().filter(|_| self.given.is_empty());
        let served = served.flat_map(|kind| [format!("{}/{}", kind.api_version, kind.kind), kind.api_version.clone()]);
        served.chain(self.given.iter().cloned()).unique().collect()
    }

    /// Each given API as its version and, if it names one, its kind.
    fn given_kinds(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.given.iter().map(|api| match api.rsplit_once('/') {
            Some((version, kind)) if kind.starts_with(char::is_uppercase) => (version, Some(kind)),
            _ => (api.as_str(), None),
        })
    }

    // Helm 4 takes `Capabilities` from the following three documents, and not from its flags.

    fn version_info(&self) -> Json {
        let version = self.version.trim_start_matches('v');
        let mut numbers = version.split('.');
        json!({"gitVersion": format!("v{version}"), "major": numbers.next(), "minor": numbers.next()})
    }

    fn group_list(&self) -> Json {
        let served = self.resources.iter().filter(|resource| self.given.is_empty() || resource.is_built_in());
        let versions = served.map(|resource| resource.api_version.as_str());
        let versions = versions.chain(self.given_kinds().map(|(version, _)| version)).unique();
        let groups = versions.filter_map(|version| version.split_once('/')).into_group_map();
        let groups = groups.into_iter().map(|(group, versions)| {
            let listed = |version| json!({"groupVersion": format!("{group}/{version}"), "version": version});
            let versions = versions.into_iter().map(listed).collect_vec();
            json!({"name": group, "preferredVersion": versions.first(), "versions": versions})
        });
        json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups.collect_vec()})
    }

    fn resource_list(&self, api_version: &str) -> Json {
        let given = self.given_kinds().filter(|(version, _)| *version == api_version).filter_map(|(_, kind)| kind);
        let served = self.resources.iter().filter(|resource| resource.api_version == api_version).cloned();
        let all = served.chain(given.map(|kind| ApiResource::core(kind, &kind.to_lowercase())));
        let resources = all.unique_by(|resource| resource.kind.clone()).map(|resource| {
            json!({"name": resource.plural, "kind": resource.kind,
                "namespaced": resource.namespaced, "verbs": ["get", "list"]})
        });
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version,
            "resources": resources.collect_vec()})
    }
}

/// What `lookup` finds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Visibility {
    Everything,
    WithoutOwnObjects,
    /// Each value of a Secret is replaced by another of the same shape.
    WithStandIns,
}

/// The cluster as one chart sees it. Each lookup is made once, so that all renderings of the chart see the same.
pub(super) struct ClusterView {
    cluster: ClusterReader,
    app: ApplySet,
    context: Context,
    found: Mutex<HashMap<String, Vec<Json>>>,
    has_shown_secret: AtomicBool,
    has_shown_own_object: AtomicBool,
}

/// The address at which one run of Helm reaches the view.
pub(super) struct Endpoint {
    listener: TcpListener,
    /// Every path starts with this, which keeps out the machine's other users. Helm sends no token without TLS.
    pub key: String,
    pub url: String,
}

impl Endpoint {
    pub(super) async fn open() -> Result<Self> {
        let failed = |cause| Error::new(format!("cannot listen on 127.0.0.1 for the chart's `lookup`: {cause}"));
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
        let key = hex::encode(rand::random::<[u8; 16]>());
        Ok(Self { url: format!("http://{}/{key}", listener.local_addr().map_err(failed)?), listener, key })
    }
}

impl ClusterView {
    pub(super) fn new(cluster: &ClusterReader, app: ApplySet, context: &Context) -> Self {
        Self {
            cluster: cluster.clone(),
            app,
            context: context.clone(),
            found: Mutex::default(),
            has_shown_secret: AtomicBool::default(),
            has_shown_own_object: AtomicBool::default(),
        }
    }

    pub(super) fn has_shown_secret(&self) -> bool {
        self.has_shown_secret.load(Ordering::Relaxed)
    }

    pub(super) fn has_shown_own_object(&self) -> bool {
        self.has_shown_own_object.load(Ordering::Relaxed)
    }

    /// Answers requests until it is dropped, or returns why it cannot.
    pub(super) async fn serve(
        &self,
        endpoint: &Endpoint,
        capabilities: &Capabilities,
        visibility: Visibility,
    ) -> Error {
        let mut exchanges = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = endpoint.listener.accept() => match accepted {
                    Ok((stream, _)) => exchanges.push(self.exchange(stream, &endpoint.key, capabilities, visibility)),
                    Err(cause) => return Error::new(format!("cannot answer the chart's `lookup`: {cause}")),
                },
                // Helm reports a connection that broke.
                Some(_) = exchanges.next() => {}
            }
        }
    }

    async fn exchange(
        &self,
        mut stream: TcpStream,
        key: &str,
        capabilities: &Capabilities,
        visibility: Visibility,
    ) -> io::Result<()> {
        let target = read_request(&mut stream).await?;
        let segments = target.split('?').next().unwrap_or_default().split('/').filter(|segment| !segment.is_empty());
        let segments =
            segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned()).collect_vec();
        let segments = segments.iter().map(String::as_str).collect_vec();
        let answer = match segments.split_first() {
            Some((given, path)) if *given == key => self.answer(path, capabilities, visibility).await,
            _ => Ok(None),
        };
        let failure = |status: StatusCode, reason: &str, message: &str| {
            (
                status,
                json!({"kind": "Status", "apiVersion": "v1", "status": "Failure",
                "code": status.as_u16(), "reason": reason, "message": message}),
            )
        };
        let (status, body) = match answer {
            Ok(Some(body)) => (StatusCode::OK, body),
            Ok(None) => failure(StatusCode::NOT_FOUND, "NotFound", "not found"),
            Err(error) => failure(StatusCode::BAD_GATEWAY, "InternalError", &error.message),
        };
        let body = body.to_string();
        let head = format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
        stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes()).await
    }

    async fn answer(&self, path: &[&str], capabilities: &Capabilities, visibility: Visibility) -> Result<Option<Json>> {
        let (api_version, rest) = match path {
            ["version"] => return Ok(Some(capabilities.version_info())),
            ["api"] => return Ok(Some(json!({"kind": "APIVersions", "versions": ["v1"]}))),
            ["apis"] => return Ok(Some(capabilities.group_list())),
            ["api", "v1", rest @ ..] => ("v1".to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return Ok(None),
        };
        let (namespace, plural, name) = match *rest {
            [] => return Ok(Some(capabilities.resource_list(&api_version))),
            [plural] => (None, plural, None),
            [plural, name] => (None, plural, Some(name)),
            ["namespaces", namespace, plural] => (Some(namespace), plural, None),
            ["namespaces", namespace, plural, name] => (Some(namespace), plural, Some(name)),
            _ => return Ok(None),
        };
        let is_asked = |resource: &&ApiResource| resource.api_version == api_version && resource.plural == plural;
        let resource = capabilities.resources.iter().find(is_asked);
        let Some(resource) = resource.filter(|resource| !resource.namespaced || namespace.is_some() || name.is_none())
        else {
            return Ok(None);
        };
        let selection = ObjectSelection {
            resource: resource.clone(),
            namespace: namespace.map(String::from),
            name: name.map(String::from),
            ..ObjectSelection::default()
        };
        let found = self.find(path.join("/"), &selection).await?;
        let mut shown = found.into_iter().filter_map(|object| self.show(resource, object, visibility));
        Ok(match name {
            Some(_) => shown.next(),
            None => Some(json!({"apiVersion": api_version, "kind": format!("{}List", resource.kind),
                    "metadata": {}, "items": shown.collect_vec()})),
        })
    }

    async fn find(&self, path: String, selection: &ObjectSelection) -> Result<Vec<Json>> {
        if let Some(found) = self.found.lock().get(&path) {
            return Ok(found.clone());
        }
        let found = match self.cluster.select(selection).await {
            // A real run stops here, as Helm does, because the chart could otherwise replace what it meant to keep.
            Err(error) if is_forbidden(&error) && self.context.check_mode => {
                self.context
                    .warn(format!("the chart's `lookup` finds nothing, so a real run may differ: {}", error.message));
                Vec::new()
            }
            found => found?,
        };
        self.found.lock().insert(path, found.clone());
        Ok(found)
    }

    fn show(&self, resource: &ApiResource, mut object: Json, visibility: Visibility) -> Option<Json> {
        if self.app.owns(&ObjectAddress::of(resource, &object), &object) {
            self.has_shown_own_object.store(true, Ordering::Relaxed);
            if visibility == Visibility::WithoutOwnObjects {
                return None;
            }
        }
        let values = object.get_mut("data").and_then(Json::as_object_mut).filter(|_| resource.is_secret());
        for value in values.into_iter().flat_map(|values| values.values_mut()) {
            self.has_shown_secret.store(true, Ordering::Relaxed);
            let plain = BASE64_STANDARD.decode(text(value)).unwrap_or_default();
            if visibility == Visibility::WithStandIns {
                *value = BASE64_STANDARD.encode(plain.into_iter().map(stand_in).collect_vec()).into();
            } else {
                self.context.secrets().add(std::str::from_utf8(&plain).unwrap_or(text(value)));
            }
        }
        Some(object)
    }
}

fn stand_in(byte: u8) -> u8 {
    match byte {
        b'z' => b'a',
        b'Z' => b'A',
        b'9' => b'1',
        _ if byte.is_ascii_alphanumeric() => byte + 1,
        _ => byte,
    }
}

/// Returns the target of a GET request, and nothing for any other.
async fn read_request(stream: &mut TcpStream) -> io::Result<String> {
    let mut received = Vec::with_capacity(4096);
    while received.len() < MAX_REQUEST_SIZE && stream.read_buf(&mut received).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&received).map_err(io::Error::other)?.is_complete() {
            return Ok(request.path.filter(|_| request.method == Some("GET")).unwrap_or_default().into());
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
