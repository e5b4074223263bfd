//! Lists a change to a release for reports: one entry for the release, and one for each of its objects.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::json;

use super::compare::{ReleaseContent, heading_diff};
use super::deployment::ReleaseUpdate;
use super::earlier_state::has_object;
use crate::cluster::{ApiResource, ClusterReader, Json, ObjectAddress, fold_string_data, text};
use crate::contract::{Action, Args, ChangeSummary, Effect, Subject};
use crate::modules::k8s::diff::ObjectDiff;
use crate::modules::k8s::hidden_fields::HiddenFields;
use crate::modules::k8s::undo::loss_on_deletion;
use crate::value::Result;

/// An object's group, kind, namespace and name. It is the same in every version of the object's API.
type ObjectKey = (String, String, Option<String>, String);

/// Returns `release`, with a diff of only its chart and the names of its values, and then the objects that change.
pub(super) async fn summarize_release(
    args: &Args,
    cluster: &ClusterReader,
    release: ChangeSummary,
    update: &ReleaseUpdate,
) -> Result<Vec<ChangeSummary>> {
    let ReleaseUpdate { before, after, retention, .. } = update;
    let hooks = if args.flag("disable_hook") { Vec::new() } else { update.release.hooks()? };
    let hooks = hooks.into_iter().filter(|hook| runs_on(hook, release.action)).collect_vec();
    let prerequisites = if release.action == Action::Create { prerequisites(args, update) } else { Vec::new() };
    let all = itertools::chain!(&before.objects, &after.objects, &hooks, &prerequisites);
    let locator = ObjectLocator::new(args, cluster, all.collect()).await;
    let entry =
        |address: &ObjectAddress, action, old: Option<&Json>, new: Option<&Json>, can_be_undone| ChangeSummary {
            subject: Subject { target: release.subject.target.clone(), name: address.to_string() },
            action,
            effect: ObjectDiff::between(&address.resource, old, new, &HiddenFields::default()).effect(),
            can_be_undone,
            ..release.clone()
        };
    let mut entries = vec![ChangeSummary { effect: Effect::Known(heading_diff(before, after)), ..release.clone() }];
    for object in &prerequisites {
        let address = locator.address(object);
        if matches!(cluster.get(&address).await, Ok(None)) {
            entries.push(entry(&address, Action::Create, None, Some(object), address.resource.is("", "Namespace")));
        }
    }
    let [old, new] = [before, after].map(|side| locator.regular_objects(side));
    for (key, (address, object)) in &new {
        match old.get(key) {
            Some((_, old)) if old == object => {}
            Some((_, old)) => entries.push(entry(address, Action::Update, Some(old), Some(object), true)),
            None if let Some((_, live)) = retention.adopted.iter().find(|(other, _)| other.is_same_object(address)) => {
                let mut update = entry(address, Action::Update, Some(live), Some(&merged(address, live, object)), true);
                if let Effect::Known(diff) = &mut update.effect {
                    diff.after += "# taken over by the release\n";
                }
                entries.push(update);
            }
            None => entries.push(entry(address, Action::Create, None, Some(object), true)),
        }
    }
    let leaving = old.iter().filter(|(key, _)| !new.contains_key(*key)).map(|(_, located)| located);
    for (address, object) in leaving.filter(|(address, it)| !is_kept(it) && !has_object(&retention.kept, address)) {
        let can_be_undone = release.can_be_undone && loss_on_deletion(&address.resource).is_none();
        entries.push(entry(address, Action::Delete, Some(object), None, can_be_undone));
    }
    entries.extend(hooks.iter().map(|hook| entry(&locator.address(hook), Action::Run, None, Some(hook), false)));
    Ok(entries)
}

/// The object once the release has taken it over.
fn merged(address: &ObjectAddress, live: &Json, manifest: &Json) -> Json {
    let (mut after, mut manifest) = (live.clone(), manifest.clone());
    if address.resource.is_secret() {
        fold_string_data(&mut manifest);
    }
    json_patch::merge(&mut after, &manifest);
    after
}

/// What an install creates if it is missing, and `helm uninstall` leaves: the namespace, and the chart's `crds` directory.
fn prerequisites(args: &Args, update: &ReleaseUpdate) -> Vec<Json> {
    let metadata = json!({"name": args.required_text("release_namespace")});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    let definitions = if args.flag("skip_crds") { Vec::new() } else { update.release.crds() };
    args.flag("create_namespace").then_some(namespace).into_iter().chain(definitions).collect()
}

fn annotation<'a>(object: &'a Json, name: &str) -> &'a str {
    text(&object["metadata"]["annotations"][name])
}

fn runs_on(hook: &Json, action: Action) -> bool {
    let event = match action {
        Action::Create => "-install",
        Action::Delete => "-delete",
        Action::Update | Action::Run => "-upgrade",
    };
    annotation(hook, "helm.sh/hook").split(',').any(|name| name.trim().ends_with(event))
}

pub(in crate::modules::k8s) fn is_kept(object: &Json) -> bool {
    annotation(object, "helm.sh/resource-policy").trim() == "keep"
}

/// Finds the addresses of a release's objects, whose manifests need not name a namespace.
struct ObjectLocator<'a> {
    namespace: &'a str,
    /// The resource of each API version and kind.
    resources: HashMap<(&'a str, &'a str), ApiResource>,
}

fn type_of(object: &Json) -> (&str, &str) {
    (text(&object["apiVersion"]), text(&object["kind"]))
}

impl<'a> ObjectLocator<'a> {
    async fn new(args: &'a Args, cluster: &ClusterReader, objects: Vec<&'a Json>) -> Self {
        let definitions = objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition");
        let defined = definitions.flat_map(|definition| ApiResource::from_crd(definition)).collect_vec();
        let types = objects.iter().map(|object| type_of(object)).unique().collect_vec();
        let mut resources = HashMap::new();
        for (api_version, kind) in types {
            let resource = match defined.iter().find(|known| known.api_version == api_version && known.kind == kind) {
                Some(resource) => Some(resource.clone()),
                None => cluster.find_resource(api_version, kind).await.ok().flatten(),
            };
            resources.extend(resource.map(|resource| ((api_version, kind), resource)));
        }
        Self { namespace: args.required_text("release_namespace"), resources }
    }

    /// A kind that the cluster does not know yet is taken to be namespaced, as most are.
    fn address(&self, object: &Json) -> ObjectAddress {
        let (api_version, kind) = type_of(object);
        let unknown = || ApiResource { api_version: api_version.into(), ..ApiResource::core(kind, "") };
        let resource = self.resources.get(&(api_version, kind)).cloned().unwrap_or_else(unknown);
        let mut address = ObjectAddress::of(&resource, object);
        if address.lacks_namespace() {
            address.namespace = Some(self.namespace.into());
        }
        address
    }

    /// The objects that are not hooks.
    fn regular_objects<'b>(&self, content: &'b ReleaseContent) -> IndexMap<ObjectKey, (ObjectAddress, &'b Json)> {
        let regular = content.objects.iter().filter(|object| annotation(object, "helm.sh/hook").is_empty());
        let keyed = regular.map(|object| {
            let address = self.address(object);
            let ObjectAddress { resource, namespace, name } = address.clone();
            ((resource.group().into(), resource.kind, namespace, name), (address, object))
        });
        keyed.collect()
    }
}
