//! The app's record in the cluster: the parent Secret of a Kubernetes ApplySet. `docs/apps.md` gives its format.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use itertools::Itertools;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::cluster::{ApiResource, Json, LabelSelector, ObjectAddress, ObjectWrite, PatchType, WriteAction, text};
use crate::contract::Args;
use crate::value::{Error, Result};

const MANAGER: &str = "runbook";
/// In place of the hooks' digest, from the start of a sync to its end.
pub(super) const UNFINISHED: &str = "unfinished";

/// It names the record's format.
const OWN_TOOLING: &str = "runbook/v1";
const ID: &str = "applyset.kubernetes.io/id";
const PART_OF: &str = "applyset.kubernetes.io/part-of";
const TOOLING: &str = "applyset.kubernetes.io/tooling";
const KINDS: &str = "applyset.kubernetes.io/contains-group-kinds";
const NAMESPACES: &str = "applyset.kubernetes.io/additional-namespaces";
const REVISION: &str = "runbook/revision";
const APP: &str = "runbook/app";
const OBJECT: &str = "runbook/object";

pub(super) struct ApplySet {
    pub parent: ObjectAddress,
    pub namespace: String,
    /// `namespace/name`.
    app: String,
    id: String,
}

/// Where the app's objects may be. It is widened before an object is made, and narrowed after one is deleted.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Record {
    /// Each as `Deployment.apps`.
    pub kinds: BTreeSet<String>,
    pub namespaces: BTreeSet<String>,
    pub revision: String,
    /// A digest of the hooks that last ran to their end; empty for none.
    pub hooks: String,
}

pub(super) fn group_kind(resource: &ApiResource) -> String {
    [resource.kind.as_str(), resource.group()].iter().filter(|part| !part.is_empty()).join(".")
}

/// A copy of the object carries this too, and so shows that it is one.
fn own_name(address: &ObjectAddress) -> String {
    format!("{}/{}/{}", group_kind(&address.resource), address.namespace.as_deref().unwrap_or_default(), address.name)
}

impl Record {
    pub fn cover(&mut self, address: &ObjectAddress) {
        self.kinds.insert(group_kind(&address.resource));
        self.namespaces.extend(address.namespace.clone());
    }
}

impl ApplySet {
    pub fn of(args: &Args) -> Result<Self> {
        let [name, namespace] = ["name", "namespace"].map(|option| args.required_text(option));
        for (option, given) in [("name", name), ("namespace", namespace)] {
            let is_inner = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
            if !given.ends_with(is_inner) || !given.chars().all(|it| is_inner(it) || "-.".contains(it)) {
                let fault = Error::new(format!("`{given}` cannot be an app's {option}"));
                return Err(fault.hint("use lower-case letters, digits and `-`").at(args.location(option)));
            }
        }
        let (resource, secret) = (ApiResource::core("Secret", "secrets"), format!("runbook-app-{name}"));
        let hash = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{secret}.{namespace}.Secret.")));
        Ok(Self {
            parent: ObjectAddress { resource, namespace: Some(namespace.into()), name: secret },
            namespace: namespace.into(),
            app: format!("{namespace}/{name}"),
            id: format!("applyset-{hash}-v1"),
        })
    }

    pub fn read(&self, secret: &Json) -> Result<Record> {
        let annotation = |name| text(&secret["metadata"]["annotations"][name]);
        if secret["metadata"]["labels"][ID] != *self.id || annotation(TOOLING) != OWN_TOOLING {
            let fault = Error::new(format!("{} is not a record that this runbook can read", self.parent));
            return Err(fault.hint(format!("its `{TOOLING}` is `{}`, not `{OWN_TOOLING}`", annotation(TOOLING))));
        }
        let listed = |name| annotation(name).split(',').filter(|it| !it.is_empty()).map(String::from);
        let hooks = BASE64_STANDARD.decode(text(&secret["data"]["hooks"])).unwrap_or(UNFINISHED.into());
        Ok(Record {
            kinds: listed(KINDS).collect(),
            namespaces: listed(NAMESPACES).chain([self.namespace.clone()]).collect(),
            revision: annotation(REVISION).into(),
            hooks: String::from_utf8_lossy(&hooks).into(),
        })
    }

    pub fn write(&self, record: &Record) -> ObjectWrite {
        let annotations = json!({
            TOOLING: OWN_TOOLING,
            KINDS: record.kinds.iter().join(","),
            NAMESPACES: record.namespaces.iter().filter(|it| **it != self.namespace).join(","),
            REVISION: record.revision,
        });
        let ObjectAddress { name, namespace, .. } = &self.parent;
        let metadata =
            json!({"name": name, "namespace": namespace, "labels": {ID: self.id}, "annotations": annotations});
        let data = json!({"hooks": BASE64_STANDARD.encode(&record.hooks)});
        apply(&self.parent, json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}))
    }

    pub fn selector(&self) -> Result<LabelSelector> {
        LabelSelector::parse(&[format!("{PART_OF}={}", self.id)])
    }

    pub fn enrol(&self, address: &ObjectAddress, object: &mut Json) {
        let annotations = json!({APP: self.app, OBJECT: own_name(address)});
        json_patch::merge(object, &json!({"metadata": {"labels": {PART_OF: self.id}, "annotations": annotations}}));
    }

    /// The write after which an object is no app's.
    pub fn release(address: &ObjectAddress) -> ObjectWrite {
        let patch = json!({"metadata": {"labels": {PART_OF: null}, "annotations": {APP: null, OBJECT: null}}});
        ObjectWrite::new(address, WriteAction::Patch { types: vec![PatchType::Merge], patch })
    }

    /// The label alone does not tell: controllers and people copy labels.
    pub fn owns(&self, address: &ObjectAddress, live: &Json) -> bool {
        live["metadata"]["labels"][PART_OF] == *self.id && live["metadata"]["annotations"][OBJECT] == *own_name(address)
    }

    pub fn refuse_if_anothers(&self, address: &ObjectAddress, live: &Json) -> Result<()> {
        let Some(id) = live["metadata"]["labels"][PART_OF].as_str().filter(|id| *id != self.id) else { return Ok(()) };
        let owner = live["metadata"]["annotations"][APP].as_str().unwrap_or(id);
        Err(Error::new(format!("{address} belongs to another app, `{owner}`"))
            .hint(format!("to move it, take it out of that app's source and remove its label `{PART_OF}`")))
    }
}

pub(super) fn apply(address: &ObjectAddress, object: Json) -> ObjectWrite {
    ObjectWrite::new(address, WriteAction::Apply { object, manager: MANAGER.into(), force: true })
}
