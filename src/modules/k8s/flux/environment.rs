//! Resolves what Flux's objects refer to, from what the repository declares or else from the cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::object::{FluxObject, ObjectId};
use crate::cluster::{ApiResource, ClusterReader, Json, ObjectAddress, text};
use crate::contract::{Args, Context};
use crate::modules::k8s::auth::AUTH_OPTIONS;
use crate::value::{Error, Map, Result};

/// The field by which an error names an object that another push, or a controller, may yet create.
const MISSING: &str = "missing";

/// The keys of a ConfigMap or a Secret, with their decoded values.
pub(super) type Data = BTreeMap<String, Vec<u8>>;

/// The objects of the repository that others refer to: sources, and the ConfigMaps and Secrets that the run applies.
pub(super) type Declared = HashMap<ObjectId, Arc<FluxObject>>;

#[derive(Clone)]
pub(super) struct FluxEnvironment<'a> {
    /// The task's options.
    pub args: &'a Args,
    pub context: &'a Context,
    /// In check mode, it sees what the earlier tasks and pushes would have written.
    pub cluster: ClusterReader,
    pub declared: Arc<Declared>,
}

impl FluxEnvironment<'_> {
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
        let data = match self.declared.get(id) {
            Some(declared) => Some(data_of(id, &declared.body)?),
            None => self.cluster.get(&address).await?.map(|live| data_of(id, &live)).transpose()?,
        };
        for value in data.iter().flat_map(Data::values).filter(|_| id.kind == "Secret") {
            self.context.secrets().add(&String::from_utf8_lossy(value));
        }
        Ok(data)
    }

    /// Like [`Self::data`]. The push that gets the error for a missing object is tried again later.
    pub(super) async fn required_data(&self, id: &ObjectId) -> Result<Data> {
        self.data(id).await?.ok_or_else(|| missing(id))
    }
}

pub(super) fn missing(id: &ObjectId) -> Error {
    Error::new(format!("the {id} is neither in the repository nor in the cluster")).field(MISSING, id.to_string())
}

/// Marks an error like [`missing`], if what it is about, such as a kind or a namespace, is no object of Flux's.
pub(super) fn premature(error: Error, lacking: &str) -> Error {
    error.field(MISSING, lacking)
}

pub(super) fn is_missing(error: &Error) -> bool {
    error.fields.contains_key(MISSING)
}

fn data_of(id: &ObjectId, object: &Json) -> Result<Data> {
    let mut data = Data::new();
    for (field, is_encoded) in [("binaryData", true), ("data", id.kind == "Secret"), ("stringData", false)] {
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
