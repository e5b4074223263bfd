//! Resolves what Flux's objects refer to, from what the repository declares or else from the cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::object::{FluxObject, ObjectId};
use super::source::SourceCache;
use crate::cluster::{ApiResource, ClusterReader, Json, ObjectAddress, text};
use crate::contract::{Args, Context, RunMode, Target};
use crate::map;
use crate::modules::k8s::app::{self, Conventions, has_flux_policy};
use crate::modules::k8s::auth::AUTH_OPTIONS;
use crate::modules::k8s::target::Cluster;
use crate::value::{Error, Map, Result, Value};

/// The field by which an error names an object that another push, or a controller, may yet create.
const MISSING: &str = "missing";

/// The keys of a ConfigMap or a Secret, with their decoded values.
pub(super) type Data = BTreeMap<String, Vec<u8>>;

/// The objects of the repository that others refer to: sources, and the ConfigMaps and Secrets that the run applies.
pub(super) type Declared = HashMap<ObjectId, Arc<FluxObject>>;

type LiveObject = Arc<OnceCell<Option<Json>>>;

#[derive(Clone)]
pub(super) struct FluxEnvironment<'a> {
    /// The task's options.
    pub args: &'a Args,
    pub context: &'a Context,
    /// In check mode, it sees what the earlier tasks and pushes would have written.
    pub cluster: ClusterReader,
    pub declared: Arc<Declared>,
    /// All environments of a task share this.
    pub sources: Arc<SourceCache>,
    /// The ConfigMaps and Secrets that have been read from the cluster. Most Kustomizations read the same few.
    live: Arc<Mutex<HashMap<ObjectId, LiveObject>>>,
}

impl<'a> FluxEnvironment<'a> {
    pub(super) async fn open(args: &'a Args, context: &'a Context) -> Result<Self> {
        let cluster = Cluster::open(args, context).await?.reader().clone();
        Ok(Self { args, context, cluster, declared: Arc::default(), sources: Arc::default(), live: Arc::default() })
    }

    pub(super) fn with_declared(&self, declared: Declared) -> Self {
        Self { declared: Arc::new(declared), ..self.clone() }
    }

    pub(super) fn with_fresh_reads(self) -> Self {
        Self { live: Arc::default(), ..self }
    }

    /// A reader that, under `status`, finds nothing where the user may not read.
    pub(super) async fn tolerant_reader(&self) -> Result<ClusterReader> {
        let reader = Cluster::open(self.args, self.context).await?.reader().clone();
        if self.context.run.mode == RunMode::Status {
            reader.tolerate_denials();
        }
        Ok(reader)
    }

    /// A record that the user may not read counts as there.
    pub(super) async fn has_record(&self, id: &ObjectId) -> Result<bool> {
        let record = app::record_address(&self.app_options(id, serde_json::json!({"state": "absent"}))?)?;
        let cluster = self.tolerant_reader().await?;
        Ok(cluster.get(&record).await?.is_some() || cluster.is_denied(&record))
    }

    /// The options of the app that has the object's record: `own`, and those that the task gives for all its apps.
    pub(super) fn app_options(&self, id: &ObjectId, own: Json) -> Result<Args> {
        let mut options = self.auth_options();
        for name in ["also_prune", "wait_timeout", "wait_sleep", "health_check_file"] {
            options.extend(self.args.get(name).map(|value| (name.into(), value.clone())));
        }
        options.overlay(&map! { "name" => id.app_name(), "namespace" => id.namespace.as_str() });
        options.overlay(&Value::from(own).into_map().unwrap_or_default());
        Ok(Conventions::Flux.add_to(Args::new(app::SPEC, &options)?))
    }

    /// The options with which the task reaches its cluster.
    pub(super) fn auth_options(&self) -> Map {
        AUTH_OPTIONS.iter().filter_map(|param| Some((param.name, self.args.get(param.name)?.clone()))).collect()
    }

    /// What a ConfigMap or a Secret holds once the run has applied the repository. A Secret's values become secrets.
    ///
    /// The declared object wins over the live one, so that the result does not depend on which push comes first.
    pub(super) async fn data(&self, id: &ObjectId) -> Result<Option<Data>> {
        let plural = match id.kind.as_str() {
            "ConfigMap" => "configmaps",
            "Secret" => "secrets",
            other => return Err(Error::new(format!("`{}` must be a ConfigMap or a Secret, not a {other}", id.name))),
        };
        let resource = ApiResource::core(&id.kind, plural);
        let address = ObjectAddress { resource, namespace: Some(id.namespace.clone()), name: id.name.clone() };
        let cell = self.live.lock().entry(id.clone()).or_default().clone();
        let live = async || -> Result<Option<Data>> {
            cell.get_or_try_init(|| self.cluster.get(&address))
                .await?
                .as_ref()
                .map(|live| data_of(id, live))
                .transpose()
        };
        let declared = self.declared.get(id).map(|declared| &declared.body);
        let has_policy = |policy| declared.is_some_and(|body| has_flux_policy(body, "ssa", policy));
        let data = match declared.map(|body| data_of(id, body)).transpose()? {
            Some(own) if has_policy("IfNotPresent") => live().await?.or(Some(own)),
            // Such an object is there for a controller to fill.
            Some(own) if own.is_empty() || has_policy("Merge") => {
                Some(live().await?.into_iter().flatten().chain(own).collect())
            }
            Some(own) if !has_policy("Ignore") => Some(own),
            _ => live().await?,
        };
        for value in data.iter().flat_map(Data::values).filter(|_| id.kind == "Secret") {
            self.context.secrets().add(&String::from_utf8_lossy(value));
        }
        Ok(data)
    }

    /// What the cluster still holds in a Secret that the repository declares, if that can be read.
    pub(super) async fn earlier_secret_data(&self, id: &ObjectId) -> Option<Data> {
        self.declared.get(id).filter(|_| id.kind == "Secret")?;
        let resource = ApiResource::core("Secret", "secrets");
        let address = ObjectAddress { resource, namespace: Some(id.namespace.clone()), name: id.name.clone() };
        let cell = self.live.lock().entry(id.clone()).or_default().clone();
        data_of(id, cell.get_or_try_init(|| self.cluster.get(&address)).await.ok()?.as_ref()?).ok()
    }

    /// Like [`Self::data`]. The push that gets the error for a missing object is tried again later.
    pub(super) async fn required_data(&self, id: &ObjectId) -> Result<Data> {
        self.data(id).await?.ok_or_else(|| missing(id))
    }
}

pub(super) fn missing(id: &ObjectId) -> Error {
    Error::new(format!("the {id} is neither in the repository nor in the cluster")).field(MISSING, id.name.as_str())
}

/// Marks an error like [`missing`], if what it is about, such as a kind or a namespace, is no object of Flux's.
pub(super) fn premature(error: Error, lacking: &str) -> Error {
    error.field(MISSING, lacking)
}

pub(super) fn is_missing(error: &Error) -> bool {
    error.fields.contains_key(MISSING)
}

/// The name of the ConfigMap or the Secret whose lack the error is about.
pub(super) fn missing_name(error: &Error) -> Option<&str> {
    error.fields.get(MISSING)?.as_str()
}

fn data_of(id: &ObjectId, object: &Json) -> Result<Data> {
    let mut data = Data::new();
    for (field, is_encoded) in [("data", id.kind == "Secret"), ("stringData", false)] {
        for (key, value) in object[field].as_object().into_iter().flatten() {
            let invalid = |what| Error::new(format!("`{key}` of the {id} is not {what}"));
            if !value.is_string() && !value.is_null() {
                return Err(invalid("text").hint("put it in quotes"));
            }
            let decode =
                || BASE64_STANDARD.decode(text(value).replace(['\r', '\n'], "")).map_err(|_| invalid("base64"));
            data.insert(key.clone(), if is_encoded { decode()? } else { text(value).into() });
        }
    }
    Ok(data)
}
