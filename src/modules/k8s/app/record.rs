//! The app's record in the cluster: the parent Secret of a Kubernetes ApplySet. `docs/apps.md` gives its format.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use itertools::Itertools;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::origin::AppOrigin;
use crate::cluster::{ApiResource, ClusterReader, Json, LabelSelector, ObjectAddress, ObjectWrite, WriteAction, text};
use crate::contract::Args;
use crate::value::{Error, Result};

pub(super) const FIELD_MANAGER: &str = "runbook";
/// The record holds this instead of the hooks' digest from the start of a sync until its end.
pub(super) const UNFINISHED: &str = "unfinished";

/// The value of the tooling annotation, which also gives the version of the record's format.
const RUNBOOK_TOOLING: &str = "runbook/v1";
const ID: &str = "applyset.kubernetes.io/id";
const PART_OF: &str = "applyset.kubernetes.io/part-of";
const TOOLING: &str = "applyset.kubernetes.io/tooling";
const KINDS: &str = "applyset.kubernetes.io/contains-group-kinds";
const NAMESPACES: &str = "applyset.kubernetes.io/additional-namespaces";
const REVISION: &str = "runbook/revision";
const APP: &str = "runbook/app";
const OBJECT: &str = "runbook/object";
/// Where an object names itself.
pub(in crate::modules::k8s) const OBJECT_FIELD: &[&str] = &["metadata", "annotations", OBJECT];
/// Where the record names the commit or the chart's version.
pub(in crate::modules::k8s) const REVISION_FIELD: &[&str] = &["metadata", "annotations", REVISION];

/// The identity of an app in the cluster. It marks the app's objects, and reads and writes its record.
pub(super) struct ApplySet {
    /// The Secret that holds the record.
    pub parent: ObjectAddress,
    pub namespace: String,
    /// The app as `namespace/name`.
    pub app: String,
    id: String,
    /// What the record is to say about who deploys the app.
    pub origin: Option<AppOrigin>,
}

/// The kinds and namespaces in which the app's objects may be, and the state of its last sync.
///
/// runbook adds a kind or a namespace to the record before it creates an object there, and removes it only after
/// pruning. A killed run therefore leaves no untracked object.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct AppRecord {
    /// Each kind is written with its API group, as in `Deployment.apps`.
    pub kinds: BTreeSet<String>,
    pub namespaces: BTreeSet<String>,
    pub revision: String,
    /// A digest of the hooks that last ran to completion. It is empty if there are none.
    pub hooks_digest: String,
    /// Whether a chart's first sync has not finished, so that its install hooks are still to run.
    pub is_installing: bool,
    /// The digests of the Jobs with a time to live that have been run. Such a Job is not run again once it is gone.
    pub jobs: BTreeSet<String>,
    /// The Helm releases, each as `namespace/name`, whose takeover has not finished.
    pub releases: BTreeSet<String>,
    pub origin: Option<AppOrigin>,
}

pub(super) fn group_kind(resource: &ApiResource) -> String {
    [resource.kind.as_str(), resource.group()].iter().filter(|part| !part.is_empty()).join(".")
}

/// Identifies an object in its own annotation. A copy of the object carries the original's identifier, which shows that
/// it is a copy.
fn object_id(address: &ObjectAddress) -> String {
    format!("{}/{}/{}", group_kind(&address.resource), address.namespace.as_deref().unwrap_or_default(), address.name)
}

impl AppRecord {
    /// Adds the object's kind and namespace to the record.
    pub(super) fn include(&mut self, address: &ObjectAddress) {
        self.kinds.insert(group_kind(&address.resource));
        self.namespaces.extend(address.namespace.clone());
    }
}

impl ApplySet {
    pub(super) fn from_args(args: &Args) -> Result<Self> {
        let [name, namespace] = ["name", "namespace"].map(|option| args.required_text(option));
        for (option, given) in [("name", name), ("namespace", namespace)] {
            let is_alphanumeric = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
            if !given.ends_with(is_alphanumeric)
                || !given.chars().all(|character| is_alphanumeric(character) || "-.".contains(character))
            {
                let error = Error::new(format!("`{given}` cannot be an app's {option}"));
                return Err(error.hint("use lower-case letters, digits and `-`").at(args.location(option)));
            }
        }
        Ok(Self { origin: AppOrigin::from_args(args), ..Self::new(namespace, name) })
    }

    pub(super) fn new(namespace: &str, name: &str) -> Self {
        let resource = ApiResource::core("Secret", "secrets");
        let secret = format!("runbook-app-{name}");
        let hash = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{secret}.{namespace}.Secret.")));
        Self {
            parent: ObjectAddress { resource, namespace: Some(namespace.into()), name: secret },
            namespace: namespace.into(),
            app: format!("{namespace}/{name}"),
            id: format!("applyset-{hash}-v1"),
            origin: None,
        }
    }

    /// The Secret and the record in it, if the Secret exists.
    pub(super) async fn read_record(&self, cluster: &ClusterReader) -> Result<Option<(Json, AppRecord)>> {
        let secret = cluster.get(&self.parent).await?;
        secret.map(|secret| self.parse_record(&secret).map(|record| (secret, record))).transpose()
    }

    /// Whether the Secret is this app's record. The id of a copy in another namespace does not fit.
    pub(super) fn is_parent(&self, secret: &Json) -> bool {
        secret["metadata"]["name"] == *self.parent.name && secret["metadata"]["labels"][ID] == *self.id
    }

    fn parse_record(&self, secret: &Json) -> Result<AppRecord> {
        let annotation = |name| text(&secret["metadata"]["annotations"][name]);
        if !self.is_parent(secret) || annotation(TOOLING) != RUNBOOK_TOOLING {
            let error = Error::new(format!("{} is not a record that this runbook can read", self.parent));
            return Err(error.hint(format!("its `{TOOLING}` is `{}`, not `{RUNBOOK_TOOLING}`", annotation(TOOLING))));
        }
        let split = |list: &str| list.split(',').filter(|entry| !entry.is_empty()).map(String::from).collect_vec();
        let listed = |name| split(annotation(name)).into_iter();
        let stored = |key| {
            let bytes = BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap_or_default();
            split(&String::from_utf8_lossy(&bytes)).into_iter().collect()
        };
        let hooks = BASE64_STANDARD.decode(text(&secret["data"]["hooks"])).unwrap_or(UNFINISHED.into());
        Ok(AppRecord {
            kinds: listed(KINDS).collect(),
            namespaces: listed(NAMESPACES).chain([self.namespace.clone()]).collect(),
            revision: annotation(REVISION).into(),
            hooks_digest: String::from_utf8_lossy(&hooks).into(),
            is_installing: !secret["data"]["installing"].is_null(),
            jobs: stored("jobs"),
            releases: stored("releases"),
            origin: AppOrigin::of_record(secret),
        })
    }

    pub(super) fn record_write(&self, record: &AppRecord) -> ObjectWrite {
        let annotations = json!({
            TOOLING: RUNBOOK_TOOLING,
            KINDS: record.kinds.iter().join(","),
            NAMESPACES: record.namespaces.iter().filter(|namespace| **namespace != self.namespace).join(","),
            REVISION: record.revision,
        });
        let ObjectAddress { name, namespace, .. } = &self.parent;
        let mut metadata =
            json!({"name": name, "namespace": namespace, "labels": {ID: self.id}, "annotations": annotations});
        if let Some(origin) = &record.origin {
            origin.write_into(&mut metadata);
        }
        let mut data = json!({"hooks": BASE64_STANDARD.encode(&record.hooks_digest)});
        let optional = [
            ("installing", if record.is_installing { "true".into() } else { String::new() }),
            ("jobs", record.jobs.iter().join(",")),
            ("releases", record.releases.iter().join(",")),
        ];
        for (key, value) in optional.into_iter().filter(|(_, value)| !value.is_empty()) {
            data[key] = BASE64_STANDARD.encode(value).into();
        }
        server_side_apply(
            &self.parent,
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}),
        )
    }

    pub(super) fn selector(&self) -> Result<LabelSelector> {
        LabelSelector::parse(&[format!("{PART_OF}={}", self.id)])
    }

    /// Adds the label and the annotations that mark an object as a member of this app.
    pub(super) fn mark_as_member(&self, address: &ObjectAddress, object: &mut Json) {
        let annotations = json!({APP: self.app, OBJECT: object_id(address)});
        json_patch::merge(object, &json!({"metadata": {"labels": {PART_OF: self.id}, "annotations": annotations}}));
    }

    /// The write that removes the membership label and annotations, so that the object belongs to no app.
    pub(super) fn release_write(address: &ObjectAddress) -> ObjectWrite {
        ObjectWrite::new(address, WriteAction::merge_patch(release_patch()))
    }

    /// Whether the object is a member of this app. The label alone is not proof, because controllers and people copy
    /// labels.
    pub(super) fn owns(&self, address: &ObjectAddress, live: &Json) -> bool {
        live["metadata"]["labels"][PART_OF] == *self.id
            && live["metadata"]["annotations"][OBJECT] == *object_id(address)
    }

    /// The other app, as `namespace/name`, that the object belongs to. An ApplySet of kubectl's is no app.
    pub(super) fn other_owner<'a>(&self, live: &'a Json) -> Option<&'a str> {
        live["metadata"]["labels"][PART_OF].as_str().filter(|id| *id != self.id)?;
        live["metadata"]["annotations"][APP].as_str()
    }
}

pub(super) fn owned_by_other_app_error(address: &ObjectAddress, owner: &str) -> Error {
    Error::new(format!("{address} belongs to another app, `{owner}`")).hint(format!(
        "to move it, take it out of that app's source and deploy both apps in one play, or remove its label `{PART_OF}`"
    ))
}

fn release_patch() -> Json {
    json!({"metadata": {"labels": {PART_OF: null}, "annotations": {APP: null, OBJECT: null}}})
}

pub(in crate::modules::k8s) fn is_in_app(live: &Json) -> bool {
    live["metadata"]["labels"][PART_OF].is_string() && live["metadata"]["annotations"][APP].is_string()
}

/// The object without the label and the annotations that mark it as a member of an app.
pub(in crate::modules::k8s) fn without_membership(object: &Json) -> Json {
    let mut object = object.clone();
    if !object["metadata"]["annotations"][APP].is_null() {
        json_patch::merge(&mut object, &release_patch());
    }
    object
}

pub(super) fn server_side_apply(address: &ObjectAddress, object: Json) -> ObjectWrite {
    ObjectWrite::new(address, WriteAction::Apply { object, manager: FIELD_MANAGER.into(), force: true })
}
