//! Holds the source against the cluster: what is to be made, changed, run and pruned.

use std::collections::{HashMap, HashSet};

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use itertools::Itertools;
use json_patch::jsonptr::PointerBuf;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::declared::{Hook, Role, has_sync_option, is_replaceable, rank, role, wave};
use super::ignored::{ignored_fields, leave_to_others};
use super::prune::{Leftover, leftovers};
use super::record::{ApplySet, Record, apply, group_kind};
use super::source::Rendered;
use crate::cluster::{
    ApiResource, ClusterReader, Json, ObjectAddress, ObjectSelection, ObjectWrite, WriteAction, fold_string_data,
    is_access_error, normalize, text,
};
use crate::contract::{Args, Change};
use crate::modules::k8s::manifests::Document;
use crate::modules::k8s::step::{Step, generated_name};
use crate::value::{Error, Result};

pub(super) const REQUESTS_AT_ONCE: usize = 16;

pub(super) struct Survey {
    pub set: ApplySet,
    /// The parent Secret, and what it says.
    pub stored: Option<(Json, Record)>,
    /// The app's namespace, if it is to be created and is not in the source.
    pub namespace: Option<Step>,
    pub items: Vec<Item>,
    pub leftovers: Vec<Leftover>,
    pub revision: String,
    pub hooks_digest: String,
}

/// One object of the source.
pub(super) struct Item {
    pub step: Step,
    pub differs: bool,
    /// The step as a change, from when it is announced until it is made.
    pub announced: Option<Change<ObjectWrite>>,
    pub ignored: Vec<PointerBuf>,
    pub hook: Option<Hook>,
    /// A hook that this sync has made.
    pub has_run: bool,
    pub wave: i64,
    /// What must be gone before it is made: an earlier run of a hook, for one.
    pub predecessors: Vec<(ObjectAddress, Json)>,
    /// As it was last seen.
    pub current: Option<Json>,
}

/// The same in every version of an object's API.
type Key = (String, Option<String>, String);
type Members = IndexMap<Key, (ObjectAddress, Json)>;

fn key(address: &ObjectAddress) -> Key {
    (group_kind(&address.resource), address.namespace.clone(), address.name.clone())
}

impl Item {
    pub fn order(&self) -> (i64, u8) {
        (self.wave, rank(&self.step.address().resource))
    }
}

impl Survey {
    pub async fn of(args: &Args, cluster: &ClusterReader, rendered: Rendered) -> Result<Self> {
        let (set, cluster) = (ApplySet::of(args)?, cluster.fork());
        let stored = cluster.get(&set.parent).await?.map(|it| set.read(&it).map(|record| (it, record))).transpose()?;
        let record = stored.as_ref().map(|(_, record)| record.clone()).unwrap_or_default();
        let mut members = members(&cluster, &set, &record, &rendered.documents).await?;
        let look = Look { args, set: &set, cluster: &cluster, members: &members };

        // The other objects may be of the kinds, and in the namespaces, that these bring.
        let brings_room = |it: &&Document| matches!(it.kind(), "Namespace" | "CustomResourceDefinition");
        let (first, rest): (Vec<_>, Vec<_>) = rendered.documents.iter().partition(brings_room);
        let mut items = look.at_all(first).await?;
        let wants_namespace = args.flag("create_namespace") && stored.is_none() && !super::is_removal(args);
        let namespace = if wants_namespace { look.namespace(&items).await? } else { None };
        for step in items.iter().filter(|item| item.differs).map(|item| &item.step).chain(&namespace) {
            cluster.record_simulated(step.address(), step.live.as_ref(), step.forecast.clone());
        }
        items.extend(look.at_all(rest).await?);
        refuse_twins(&items)?;
        items.sort_by_key(Item::order);

        let hooks = rendered.documents.iter().filter(|it| matches!(role(&it.body), Ok(Role::Hook(_))));
        let hooks: String = hooks.map(|it| it.body.to_string()).collect();
        let hooks_digest = if hooks.is_empty() { hooks } else { hex::encode(Sha256::digest(hooks)) };
        let wanted: HashSet<_> = items.iter().map(|item| key(item.step.address())).collect();
        let generated: Vec<_> = items.iter().filter(|item| item.step.is_generated).collect();
        members.retain(|key, member| !wanted.contains(key) && !generated.iter().any(|it| is_run_of(&it.step, member)));
        let leftovers =
            leftovers(args, &cluster, &set, &items, &rendered.documents, members.into_values().collect()).await?;
        Ok(Self { set, stored, namespace, items, leftovers, revision: rendered.revision, hooks_digest })
    }

    /// Whether there is anything to do but keep the record. Only then do hooks run.
    pub fn needs_sync(&self) -> bool {
        self.items.iter().any(|item| item.hook.is_none() && item.differs)
            || self.leftovers.iter().any(|leftover| leftover.stays.is_none())
            || self.stored.as_ref().map_or("", |(_, record)| &record.hooks) != self.hooks_digest
    }
}

fn refuse_twins(items: &[Item]) -> Result<()> {
    let twin = items.iter().map(|item| item.step.address()).duplicates_by(|address| key(address)).next();
    twin.map_or(Ok(()), |address| Err(Error::new(format!("{address} is in the source twice"))))
}

/// Whether that object was made from the hook with a `generateName`.
fn is_run_of(hook: &Step, (address, live): &(ObjectAddress, Json)) -> bool {
    let ((kind, namespace, _), (own_kind, own_namespace, _)) = (key(address), key(hook.address()));
    (kind, namespace) == (own_kind, own_namespace)
        && live["metadata"]["generateName"] == hook.write.body()["metadata"]["generateName"]
}

/// The objects that the app owns, wherever its record says that they may be.
async fn members(cluster: &ClusterReader, set: &ApplySet, record: &Record, documents: &[Document]) -> Result<Members> {
    let versions: HashMap<_, _> = documents
        .iter()
        .map(|it| ((it.api_version().split_once('/').map_or("", |(group, _)| group), it.kind()), it.api_version()))
        .collect();
    let mut selections = Vec::new();
    for group_kind in &record.kinds {
        let (kind, group) = group_kind.split_once('.').unwrap_or((group_kind, ""));
        let mut resource = None;
        if let Some(version) = versions.get(&(group, kind)) {
            resource = cluster.find_resource(version, kind).await?;
        }
        if resource.is_none() {
            resource = cluster.find_in_group(group, kind).await?;
        }
        // A kind that is no longer served has no objects.
        let Some(resource) = resource else { continue };
        let namespaces = match resource.namespaced {
            true => record.namespaces.iter().cloned().map(Some).collect(),
            false => vec![None],
        };
        for namespace in namespaces {
            let (resource, labels) = (resource.clone(), set.selector()?);
            selections.push(ObjectSelection { resource, namespace, labels, ..ObjectSelection::default() });
        }
    }
    let lists: Vec<_> = selections.iter().map(|selection| cluster.select(selection).boxed()).collect();
    let lists: Vec<_> = stream::iter(lists).buffered(REQUESTS_AT_ONCE).try_collect().await?;
    let found = selections.iter().zip(lists).flat_map(|(selection, list)| {
        list.into_iter().map(|live| (ObjectAddress::of(&selection.resource, &live), live))
    });
    Ok(found.filter(|(address, live)| set.owns(address, live)).map(|member| (key(&member.0), member)).collect())
}

struct Look<'a> {
    args: &'a Args,
    set: &'a ApplySet,
    cluster: &'a ClusterReader,
    members: &'a Members,
}

impl Look<'_> {
    async fn namespace(&self, declared: &[Item]) -> Result<Option<Step>> {
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.set.namespace}});
        let address = ObjectAddress::of(&self.cluster.resource("v1", "Namespace").await?, &object);
        let is_declared = declared.iter().any(|item| *item.step.address() == address);
        let is_missing = !is_declared && self.cluster.get(&address).await?.is_none();
        Ok(is_missing.then(|| Step::new(ObjectWrite::new(&address, WriteAction::Create(object)), None)))
    }

    async fn at_all(&self, documents: Vec<&Document>) -> Result<Vec<Item>> {
        let mut looks = Vec::new();
        for document in documents {
            let placed = |error: Error| if is_access_error(&error) { error } else { error.at(&document.place) };
            looks.push(self.at(document).map(move |item| item.map_err(placed)).boxed());
        }
        let items: Vec<_> = stream::iter(looks).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        Ok(items.into_iter().flatten().collect())
    }

    async fn at(&self, document: &Document) -> Result<Option<Item>> {
        let hook = match role(&document.body)? {
            Role::Skipped => return Ok(None),
            Role::Plain => None,
            Role::Hook(hook) => Some(hook),
        };
        let resource = self.cluster.resource(document.api_version(), document.kind()).await?;
        let mut wanted = self.manifest(&resource, document);
        let prefix = text(&wanted["metadata"]["generateName"]);
        let is_generated = document.name().is_empty() && hook.is_some() && !prefix.is_empty();
        if is_generated {
            wanted["metadata"]["name"] = generated_name(prefix).into();
        } else if document.name().is_empty() {
            return Err(Error::new(format!("the {} has no name", resource.kind)).hint("only a hook's may be generated"));
        }
        let address = ObjectAddress::of(&resource, &wanted);
        self.set.enrol(&address, &mut wanted);
        if key(&address) == key(&self.set.parent) {
            return Err(Error::new(format!("{address} is the app's own record, and cannot be in its source")));
        }
        let live = match self.members.get(&key(&address)) {
            Some((listed, live)) if *listed == address => Some(live.clone()),
            _ if is_generated => None,
            _ => self.cluster.get(&address).await?,
        };
        live.iter().try_for_each(|live| self.set.refuse_if_anothers(&address, live))?;
        let ignored = ignored_fields(self.args, &address)?;
        let anew = |live: Option<Json>| {
            let step = Step { is_generated, ..Step::new(apply(&address, wanted.clone()), None) };
            (step, Vec::from_iter(live.map(|live| (address.clone(), live))))
        };
        let (step, mut predecessors) = match &live {
            Some(old) if hook.is_some() && is_replaceable(&resource, old) => {
                if !self.set.owns(&address, old) && !matches!(role(old), Ok(Role::Hook(_))) {
                    return Err(Error::new(format!("the hook {address} would replace an object that is no hook")));
                }
                anew(live.clone())
            }
            Some(old) if old["metadata"]["deletionTimestamp"].is_null() => {
                let (step, is_immutable) = self.update(&address, &wanted, &ignored, old.clone()).await?;
                let is_replaced =
                    is_immutable && has_sync_option(&wanted, "Force=true") && is_replaceable(&resource, old);
                if is_replaced { anew(live.clone()) } else { (step, Vec::new()) }
            }
            _ => anew(live.clone()),
        };
        if is_generated && hook.as_ref().is_some_and(|hook| hook.goes_before_creation) {
            predecessors.extend(self.members.values().filter(|member| is_run_of(&step, member)).cloned());
        }
        let [before, after] = [&step.live, &step.forecast].map(|side| side.as_ref().map(|it| normalize(&resource, it)));
        let differs = step.is_doubtful || before != after;
        let wave = wave(&wanted)?;
        Ok(Some(Item {
            step,
            differs,
            announced: None,
            ignored,
            hook,
            has_run: false,
            wave,
            predecessors,
            current: live,
        }))
    }

    fn manifest(&self, resource: &ApiResource, document: &Document) -> Json {
        let mut body = document.body.clone();
        let own = body["metadata"]["namespace"].as_str().unwrap_or_default();
        let namespace = resource.namespaced.then_some(if own.is_empty() { &self.set.namespace } else { own });
        let names = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {
            "namespace": namespace, "creationTimestamp": null, "managedFields": null, "resourceVersion": null, "uid": null,
        }});
        json_patch::merge(&mut body, &names);
        if resource.is_secret() {
            fold_string_data(&mut body);
        }
        body
    }

    /// Also whether the server refuses it because it changes what cannot be changed.
    async fn update(
        &self,
        address: &ObjectAddress,
        wanted: &Json,
        ignored: &[PointerBuf],
        live: Json,
    ) -> Result<(Step, bool)> {
        let propose = |live: Option<Json>| {
            let mut wanted = wanted.clone();
            live.iter().for_each(|live| leave_to_others(ignored, &mut wanted, live));
            Ok(Step::new(apply(address, wanted), live))
        };
        let (step, refusal) = Step::foreseen(self.cluster, Some(live), propose, |_| true).await?;
        let says = |words| refusal.as_ref().is_some_and(|refusal| refusal.message.contains(words));
        Ok((step, says("field is immutable") || says("Forbidden: updates to")))
    }
}
