//! Hands an object over from one app of a run to another or to a HelmRelease, so that it is neither refused nor deleted on the way.
//!
//! The apps that are still to come are rendered early, but only if an object is to be pruned or belongs to another app.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::conventions::Conventions;
use super::item::SyncItem;
use super::prune::{KeepReason, PruneCandidate};
use super::record::{ApplySet, owned_by_other_app_error};
use super::{SPEC, is_removal, source};
use crate::cluster::{ClusterReader, Json, ObjectAddress, text};
use crate::contract::{Args, Context, ModuleCall, Pool, Target};
use crate::modules::k8s::manifests::Document;
use crate::modules::k8s::target::Cluster;
use crate::modules::k8s::{argocd, flux};
use crate::value::{Result, Value};

const MAX_CONCURRENT_RENDERS: usize = 8;

/// An app's server, and the app as `namespace/name`.
type AppKey = (String, String);

fn app_key(server: &str, namespace: &str, name: &str) -> AppKey {
    (server.into(), format!("{namespace}/{name}"))
}

/// What the source of one app declares.
pub(super) struct DeclaredObjects {
    app: AppKey,
    /// The namespaces in which it declares each group, kind and name. A manifest that names none counts as in the
    /// app's, even if its kind has no namespace.
    objects: HashMap<[String; 3], HashSet<String>>,
}

impl DeclaredObjects {
    pub(super) fn of_app(cluster: &ClusterReader, args: &Args, documents: &[Document]) -> Self {
        let [namespace, name] = ["namespace", "name"].map(|option| args.required_text(option));
        let mut declared = Self { app: app_key(cluster.server(), namespace, name), objects: HashMap::new() };
        for document in documents.iter().filter(|document| !Conventions::of(args).is_skipped(&document.body)) {
            let [group, kind, namespace, name, _] = document.identity(namespace).map(String::from);
            declared.objects.entry([group, kind, name]).or_default().insert(namespace);
        }
        declared
    }

    fn has(&self, address: &ObjectAddress) -> bool {
        let key = [address.resource.group(), &address.resource.kind, &address.name].map(String::from);
        let namespaces = self.objects.get(&key);
        namespaces.is_some_and(|namespaces| address.namespace.as_ref().is_none_or(|name| namespaces.contains(name)))
    }

    fn has_applications(&self) -> bool {
        self.objects.keys().any(|[group, kind, _]| group == "argoproj.io" && kind.starts_with("Application"))
    }
}

/// What the chart of one HelmRelease renders.
struct DeclaredRelease {
    /// The namespace of the manifests that name none.
    namespace: String,
    manifests: Vec<Json>,
}

impl DeclaredRelease {
    /// Whether the release has the object, or can take it over. One with another immutable field must be made anew.
    fn takes(&self, address: &ObjectAddress, live: &Json) -> bool {
        let resource = &address.resource;
        let immutable = match resource.group() {
            "apps" => Some("/spec/selector"),
            "rbac.authorization.k8s.io" => Some("/roleRef/name"),
            _ => None,
        };
        self.manifests.iter().any(|manifest| {
            let metadata = &manifest["metadata"];
            let namespace = metadata["namespace"].as_str().filter(|own| !own.is_empty()).unwrap_or(&self.namespace);
            resource.is(
                text(&manifest["apiVersion"]).split_once('/').map_or("", |(group, _)| group),
                text(&manifest["kind"]),
            ) && metadata["name"] == *address.name
                && address.namespace.as_ref().is_none_or(|own| own == namespace)
                && immutable.is_none_or(|field| manifest.pointer(field) == live.pointer(field))
        })
    }
}

/// What a task could not read of its applications, if anything.
pub(in crate::modules::k8s) type Doubt = Option<String>;

/// What a run knows about the sources of its apps.
#[derive(Default)]
pub(in crate::modules::k8s) struct RunApps {
    declared: Mutex<HashMap<AppKey, Arc<DeclaredObjects>>>,
    /// By the HelmRelease. They are known only once the play has been previewed.
    releases: Mutex<HashMap<AppKey, DeclaredRelease>>,
    /// The apps that are to be removed, unless they are declared too.
    leaving: Mutex<HashSet<AppKey>>,
    /// The tasks whose apps have been rendered early, by their host, module and options.
    previewed: Mutex<HashMap<String, Arc<OnceCell<Doubt>>>>,
}

impl RunApps {
    pub(in crate::modules::k8s) fn of(context: &Context) -> Arc<Self> {
        context.run.pool()
    }

    /// Records the source of an app that is being deployed.
    pub(super) fn record(&self, declared: DeclaredObjects) {
        self.declared.lock().insert(declared.app.clone(), Arc::new(declared));
    }

    /// Records the objects of an app whose turn is still to come. A preview leaves better knowledge as it is.
    pub(in crate::modules::k8s) fn expect(
        &self,
        cluster: &ClusterReader,
        args: &Args,
        documents: &[Document],
        is_preview: bool,
    ) {
        let declared = DeclaredObjects::of_app(cluster, args, documents);
        let mut known = self.declared.lock();
        if !is_preview || !known.contains_key(&declared.app) {
            known.insert(declared.app.clone(), Arc::new(declared));
        }
    }

    /// Records the manifests of a HelmRelease, which is given by its server, namespace and name.
    pub(in crate::modules::k8s) fn expect_release(&self, release: [&str; 3], target: &str, manifests: Vec<Json>) {
        let [server, namespace, name] = release;
        let declared = DeclaredRelease { namespace: target.into(), manifests };
        self.releases.lock().insert(app_key(server, namespace, name), declared);
    }

    /// Whether an app declares the object, or another HelmRelease than `own`, which is given as `namespace/name`.
    pub(in crate::modules::k8s) fn is_declared_beside(
        &self,
        server: &str,
        own: &str,
        address: &ObjectAddress,
        live: &Json,
    ) -> bool {
        let is_in_app = self.declared.lock().values().any(|other| other.app.0 == server && other.has(address));
        is_in_app || self.goes_to_release(server, Some(own), address, live)
    }

    fn goes_to_release(&self, server: &str, own: Option<&str>, address: &ObjectAddress, live: &Json) -> bool {
        let releases = self.releases.lock();
        releases.iter().any(|(key, other)| key.0 == server && Some(key.1.as_str()) != own && other.takes(address, live))
    }

    /// Records that the run is to remove an app.
    pub(in crate::modules::k8s) fn expect_removal(&self, server: &str, namespace: &str, name: &str) {
        self.leaving.lock().insert(app_key(server, namespace, name));
    }

    /// Whether a task of the play deploys this app.
    pub(in crate::modules::k8s) async fn is_deployed_by_play(&self, context: &Context, app: [&str; 3]) -> bool {
        self.preview_play(context).await;
        let [server, namespace, name] = app;
        self.declared.lock().get(&app_key(server, namespace, name)).is_some_and(|declared| !declared.objects.is_empty())
    }

    /// Records what the app declares, and writes nothing. Returns its cluster, and its documents unless it is known to
    /// have no Applications among them.
    pub(in crate::modules::k8s) async fn preview(
        &self,
        args: &Args,
        context: &Context,
    ) -> Result<(ClusterReader, Vec<Document>)> {
        let cluster = Cluster::open(args, context).await?.reader().clone();
        let key = DeclaredObjects::of_app(&cluster, args, &[]).app;
        let is_known = self.declared.lock().get(&key).is_some_and(|declared| !declared.has_applications());
        let mut documents = Vec::new();
        if is_removal(args) {
            self.leaving.lock().insert(key);
        } else if !is_known {
            documents = source::render(args, context, &cluster, false).await?.documents;
            self.expect(&cluster, args, &documents, true);
        }
        Ok((cluster, documents))
    }

    /// Previews all the apps of the task's play. One that cannot be rendered yet stays unknown, and its own task
    /// reports what is wrong with it. Returns the doubt about this task's own applications.
    pub(in crate::modules::k8s) fn preview_play<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Doubt> {
        async move {
            let calls = context.play_calls.as_ref()?.list().await;
            let previews = calls.iter().map(|call| self.preview_call(call).boxed()).collect_vec();
            let doubts: Vec<_> = stream::iter(previews).buffered(MAX_CONCURRENT_RENDERS).collect().await;
            doubts.into_iter().next().flatten()
        }
        .boxed()
    }

    async fn preview_call(&self, ModuleCall { spec, options, context }: &ModuleCall) -> Doubt {
        let key = format!("{} {} {}", context.inventory_hostname, spec.name(), Value::from(options.clone()).to_json());
        let cell = self.previewed.lock().entry(key).or_default().clone();
        let preview = async || {
            let args = Args::new(spec, options).ok()?;
            if spec.name() == SPEC.name() {
                drop(self.preview(&args, context).await);
                return None;
            }
            let previewed = if spec.name() == flux::SPEC.name() {
                flux::preview(&args, context).boxed()
            } else {
                argocd::preview(&args, context).boxed()
            };
            previewed.await.unwrap_or_else(|error| Some(error.to_string()))
        };
        cell.get_or_init(preview).await.clone()
    }
}

/// For each of the `candidates` for pruning, why it stays for another app or for a release of the run, if it does.
pub(super) async fn find_handovers(
    context: &Context,
    set: &ApplySet,
    cluster: &ClusterReader,
    candidates: Vec<&PruneCandidate>,
) -> Vec<Option<KeepReason>> {
    let apps = RunApps::of(context);
    let doubt = if candidates.is_empty() { None } else { apps.preview_play(context).await };
    let in_doubt =
        || Some(KeepReason::InDoubt(format!("it may have moved to what cannot be read: {}", doubt.as_ref()?)));
    let declared = apps.declared.lock();
    let others = declared.values().filter(|other| other.app.0 == cluster.server() && other.app.1 != set.app);
    let owner_of = |address| others.clone().filter(|other| other.has(address)).map(|other| other.app.1.clone()).min();
    let for_release = |PruneCandidate { address, live, .. }: &PruneCandidate| {
        apps.goes_to_release(cluster.server(), None, address, live).then(|| {
            // What each of the two pushes finds depends on which comes first.
            context.binding.iter().for_each(|binding| binding.bind_by_inputs());
            KeepReason::Released
        })
    };
    let reasons = candidates.into_iter().map(|candidate| {
        owner_of(&candidate.address).map(KeepReason::HandedOver).or_else(|| for_release(candidate)).or_else(in_doubt)
    });
    reasons.collect()
}

/// Fails if one of the items belongs to another app, unless that no longer declares it or no longer exists.
pub(super) async fn take_from_other_apps(
    context: &Context,
    cluster: &ClusterReader,
    items: &mut [SyncItem],
) -> Result<()> {
    let apps = RunApps::of(context);
    if items.iter().any(|item| item.previous_app.is_some()) {
        apps.preview_play(context).await;
    }
    for item in items {
        let Some(owner) = &item.previous_app else { continue };
        let key = (cluster.server().into(), owner.clone());
        let (declared, is_leaving) = (apps.declared.lock().get(&key).cloned(), apps.leaving.lock().contains(&key));
        let is_free = match declared {
            Some(declared) => !declared.has(item.planned.address()),
            None => is_leaving || is_gone(cluster, owner).await,
        };
        if !is_free {
            return Err(owned_by_other_app_error(item.planned.address(), owner).at(&item.location));
        }
        item.planned.hints.note = Some(format!("handed over from the app `{owner}`"));
    }
    Ok(())
}

/// Whether the app has no record. One that may not be read counts as there.
async fn is_gone(cluster: &ClusterReader, app: &str) -> bool {
    let (namespace, name) = app.split_once('/').unwrap_or_default();
    let record = ApplySet::new(namespace, name).parent;
    matches!(cluster.get(&record).await, Ok(None)) && !cluster.is_denied(&record)
}

impl Pool for RunApps {
    fn reset<'a>(&'a self, _host: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.declared.lock().clear();
        self.releases.lock().clear();
        self.leaving.lock().clear();
        self.previewed.lock().clear();
        Box::pin(async {})
    }
}
