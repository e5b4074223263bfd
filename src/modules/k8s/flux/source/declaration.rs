//! Finds what the repository declares about a source, and what `repos` puts in its place.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::schema::{self, given, required};
use super::{EXTERNAL_ARTIFACT, GIT_REPOSITORY, HELM_CHART, HELM_REPOSITORY, OCI_REPOSITORY};
use crate::cluster::{Json, items, text};
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::modules::k8s::flux::object::{FluxObject, ObjectId};
use crate::modules::k8s::gitops::fields::unsupported;
use crate::modules::k8s::gitops::repos::{is_same_repository, local_checkout};
use crate::value::{Error, Result};

/// A source whose fields have been checked.
pub(super) struct Source {
    /// It has no `spec` if only `repos` knows the source.
    pub object: Arc<FluxObject>,
    /// The directory or archive that `repos` gives for it.
    pub local: Option<PathBuf>,
}

impl Source {
    pub(super) fn resolve(environment: &FluxEnvironment<'_>, id: &ObjectId) -> Result<Self> {
        let (declared, url) = (find(environment, id), super::url(environment, id));
        let entry = |is_wanted: &dyn Fn(&str) -> bool| local_checkout(environment.args, environment.context, is_wanted);
        let local = entry(&|key| key.split_once('/') == Some((&id.namespace, &id.name)))?
            .or(entry(&|key| key == id.name)?)
            .or(entry(&|key| url.as_ref().is_some_and(|url| is_same_repository(key, url)))?);
        let object = match declared {
            Some(object) => object,
            None if local.is_none() && id.kind != EXTERNAL_ARTIFACT => return Err(undeclared(environment, id)),
            None => Arc::new(FluxObject { id: id.clone(), body: Json::Null, location: None }),
        };
        let source = Self { object, local };
        source.check(environment).map_err(|error| source.locate(error))?;
        Ok(source)
    }

    /// A HelmRepository that a chart's dependency names by its URL alone.
    pub(super) fn for_dependency(environment: &FluxEnvironment<'_>, url: &str, namespace: &str) -> Result<Self> {
        let has_url = |object: &&Arc<FluxObject>| {
            (object.id.kind.as_str(), object.id.namespace.as_str()) == (HELM_REPOSITORY, namespace)
                && text(&object.spec()["url"]).trim_end_matches('/') == url.trim_end_matches('/')
        };
        if let Some(id) = environment.declared.values().filter(has_url).map(|object| &object.id).min() {
            return Self::resolve(environment, id);
        }
        let kind = if url.starts_with("oci://") { "oci" } else { "default" };
        let (id, body) = (ObjectId::new(HELM_REPOSITORY, namespace, ""), json!({"spec": {"url": url, "type": kind}}));
        let local = local_checkout(environment.args, environment.context, |key| is_same_repository(key, url))?;
        Ok(Self { object: Arc::new(FluxObject { id, body, location: None }), local })
    }

    fn check(&self, environment: &FluxEnvironment<'_>) -> Result<()> {
        let (id, spec) = (&self.object.id, self.spec());
        match id.kind.as_str() {
            GIT_REPOSITORY => schema::GIT.check(spec, "spec")?,
            OCI_REPOSITORY => schema::OCI.check(spec, "spec")?,
            HELM_REPOSITORY => schema::HELM.check(spec, "spec")?,
            HELM_CHART if spec["suspend"] == true && self.local.is_none() => return Err(suspended("remove `suspend`")),
            _ => return Ok(()),
        }
        if self.local.is_some() {
            return Ok(());
        }
        required(&spec["url"], "spec.url")?;
        // A patch may demand a signature, or change which files the source has.
        let is_patched = |instance: Arc<FluxObject>| {
            items(&instance.spec()["kustomize"]["patches"]).iter().any(|patch| {
                text(&patch["target"]["kind"]).contains(&id.kind)
                    || (patch["target"].is_null() && text(&patch["patch"]).contains(&id.kind))
            })
        };
        if !environment.declared.contains_key(id) && syncing_instance(environment, id).is_some_and(is_patched) {
            let error = unsupported("spec.kustomize.patches").context("a FluxInstance patches it");
            return Err(error.hint(format!("give a checkout in `repos`, as `{}: PATH`", id.name)));
        }
        Ok(())
    }

    pub(super) fn spec(&self) -> &Json {
        self.object.spec()
    }

    pub(super) fn url(&self) -> &str {
        text(&self.spec()["url"])
    }

    /// The Secret that a field such as `secretRef` names.
    pub(super) fn secret(&self, reference: &Json) -> Option<ObjectId> {
        given(&reference["name"]).map(|name| ObjectId::new("Secret", &self.object.id.namespace, name))
    }

    pub(super) fn locate(&self, error: Error) -> Error {
        if self.object.id.name.is_empty() { error } else { self.object.locate(error) }
    }
}

/// The error for a suspended source that does not pin its revision.
pub(super) fn suspended(advice: &str) -> Error {
    Error::new("it is suspended, and only Flux's controller knows which revision it fetched last")
        .hint(format!("{advice}, or give a local copy in `repos`"))
}

pub(super) fn undeclared(environment: &FluxEnvironment<'_>, id: &ObjectId) -> Error {
    let others = environment.declared.keys().filter(|other| other.kind == id.kind);
    let (namesakes, others): (Vec<_>, Vec<_>) = others.partition(|other| other.name == id.name);
    let error = Error::new(format!("the repository does not declare the {id}"));
    let error = match namesakes.into_iter().min() {
        Some(namesake) => error.hint(format!("there is one in the namespace `{}`", namesake.namespace)),
        None => error.suggest(&id.name, others.iter().map(|other| &other.name)),
    };
    error.hint(format!("give a local copy in `repos`, as `{}: PATH`", id.name))
}

/// The source as the repository declares it, or as the Flux Operator would create it.
pub(super) fn find(environment: &FluxEnvironment<'_>, id: &ObjectId) -> Option<Arc<FluxObject>> {
    if let Some(declared) = environment.declared.get(id) {
        return Some(declared.clone());
    }
    let instance = syncing_instance(environment, id)?;
    let sync = &instance.spec()["sync"];
    let mut spec = json!({"url": sync["url"], "secretRef": {"name": sync["pullSecret"]}, "provider": sync["provider"]});
    spec["ref"][if id.kind == GIT_REPOSITORY { "name" } else { "tag" }] = sync["ref"].clone();
    Some(Arc::new(FluxObject { id: id.clone(), body: json!({"spec": spec}), location: instance.location.clone() }))
}

fn syncing_instance(environment: &FluxEnvironment<'_>, id: &ObjectId) -> Option<Arc<FluxObject>> {
    let makes_source = |object: &&Arc<FluxObject>| {
        let sync = &object.spec()["sync"];
        (object.id.kind.as_str(), &object.id.namespace) == ("FluxInstance", &id.namespace)
            && sync["kind"] == id.kind
            && given(&sync["name"]).unwrap_or(&id.namespace) == id.name
    };
    environment.declared.values().filter(makes_source).min_by_key(|object| &object.id).cloned()
}
