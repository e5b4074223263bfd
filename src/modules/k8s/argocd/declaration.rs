//! An Application or an ApplicationSet, with its place among those of the task.

use serde::{Deserialize, Serialize};

use super::strategy::Stage;
use crate::cluster::{Json, items, text};
use crate::modules::k8s::app::sync_wave;
use crate::modules::k8s::gitops::fields::{name_of, reject_unknown_fields};
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, Location, Result};

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

#[derive(Clone)]
pub(super) struct Declaration {
    pub body: Json,
    /// For a generated Application, that of its set.
    pub location: Option<Location>,
    /// The sets and parents that it comes from, the outermost first.
    pub ancestors: Vec<Link>,
    pub link: Link,
    pub stage: Stage,
    /// Whether its set forbids changes to the Application once it exists.
    pub is_frozen: bool,
}

/// What pruning must know of an Application or a set after it has left the files. It is part of a record's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Link {
    #[serde(flatten)]
    pub id: DeclarationId,
    pub wave: i64,
    /// Its step in a rolling sync.
    pub step: usize,
    /// How its deletion passes to what it holds. Without a finalizer it does not.
    pub cascade: Option<Cascade>,
    /// Whether it has `Prune=false` or `Prune=confirm`.
    pub forbids_pruning: bool,
    /// Whether it has `Delete=false` or `Delete=confirm`.
    pub forbids_deletion: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct DeclarationId {
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cascade {
    Foreground,
    Background,
}

/// What a set's `syncPolicy` allows.
pub(super) struct SetPolicy {
    pub updates: bool,
    pub deletes: bool,
    pub preserves_resources: bool,
}

impl SetPolicy {
    pub(super) fn of(set: &Json) -> Result<Self> {
        let policy = &set["spec"]["syncPolicy"];
        reject_unknown_fields(policy, "syncPolicy", &["applicationsSync", "preserveResourcesOnDeletion"])?;
        let (updates, deletes) = match text(&policy["applicationsSync"]) {
            "" | "sync" => (true, true),
            "create-update" => (true, false),
            "create-delete" => (false, true),
            "create-only" => (false, false),
            other => {
                let error = Error::new(format!("`{other}` is not a policy for `applicationsSync`"));
                return Err(error.suggest(other, ["sync", "create-update", "create-delete", "create-only"]));
            }
        };
        let preserves = &policy["preserveResourcesOnDeletion"];
        if !preserves.is_null() && !preserves.is_boolean() {
            return Err(Error::new("`preserveResourcesOnDeletion` must be true or false"));
        }
        Ok(Self { updates, deletes, preserves_resources: *preserves == true })
    }
}

/// Whether one of the sync options `given` turns the option `name` off, or leaves it to a person.
pub(super) fn forbids<'a>(mut given: impl Iterator<Item = &'a str>, name: &str) -> bool {
    given.any(|option| {
        let value = option.trim().strip_prefix(name).and_then(|rest| rest.strip_prefix('='));
        value.is_some_and(|value| !value.eq_ignore_ascii_case("true"))
    })
}

impl Link {
    fn of(object: &Json) -> Result<Self> {
        let metadata = &object["metadata"];
        let finalizer = items(&metadata["finalizers"]).iter().find_map(|name| text(name).strip_prefix(FINALIZER));
        let mut cascade =
            finalizer.map(|variant| if variant == "/background" { Cascade::Background } else { Cascade::Foreground });
        if object["kind"] == "ApplicationSet" {
            // A set owns its Applications, so they go with it unless it has both the finalizer and a policy against that.
            cascade = (cascade.is_none() || SetPolicy::of(object)?.deletes).then_some(Cascade::Background);
        }
        let options = text(&metadata["annotations"]["argocd.argoproj.io/sync-options"]).split(',');
        Ok(Self {
            id: DeclarationId { kind: text(&object["kind"]).into(), name: name_of(object).into() },
            wave: sync_wave(object)?,
            step: 0,
            cascade,
            forbids_pruning: forbids(options.clone(), "Prune"),
            forbids_deletion: forbids(options, "Delete"),
        })
    }
}

impl Declaration {
    /// A document of `src`, or of the source of the Application `parent`.
    pub(super) fn of_document(document: Document, parent: Option<&Self>) -> Result<Self> {
        let Document { mut body, location, .. } = document;
        if let Some(parent) = parent.filter(|_| text(&body["metadata"]["namespace"]).is_empty()) {
            body["metadata"]["namespace"] = parent.body["spec"]["destination"]["namespace"].clone();
        }
        let link = Link::of(&body).map_err(|error| error.at(&location))?;
        let ancestors = parent.map(Self::lineage).unwrap_or_default();
        let stage = Stage { wave: link.wave, ..Stage::default() };
        Ok(Self { body, location, ancestors, link, stage, is_frozen: false })
    }

    /// An Application that this set has generated.
    pub(super) fn generated(&self, body: Json, policy: &SetPolicy) -> Result<Self> {
        let mut link = Link::of(&body)?;
        if items(&body["metadata"]["finalizers"]).is_empty() && !policy.preserves_resources {
            link.cascade = Some(Cascade::Foreground);
        }
        let stage = Stage { wave: self.link.wave, inner_wave: link.wave, ..Stage::default() };
        let (location, ancestors) = (self.location.clone(), self.lineage());
        Ok(Self { body, location, ancestors, link, stage, is_frozen: !policy.updates })
    }

    pub(super) fn name(&self) -> &str {
        &self.link.id.name
    }

    pub(super) fn is_set(&self) -> bool {
        self.link.id.kind == "ApplicationSet"
    }

    /// Its ancestors, and then itself.
    pub(super) fn lineage(&self) -> Vec<Link> {
        self.ancestors.iter().chain([&self.link]).cloned().collect()
    }

    /// Adds to an error in which declaration it is, and in which set.
    pub(super) fn locate(&self, error: Error) -> Error {
        let set = self.ancestors.last().filter(|parent| parent.id.kind == "ApplicationSet");
        let of_set = set.map(|set| format!(" of the ApplicationSet `{}`", set.id.name)).unwrap_or_default();
        error.context(format!("in the {} `{}`{of_set}", self.link.id.kind, self.name())).at(&self.location)
    }
}

/// `only` and `skip` know an application or a set by its name alone.
impl AsRef<str> for Link {
    fn as_ref(&self) -> &str {
        &self.id.name
    }
}
