//! Moves fields to the manager of a server-side apply, which removes only the fields that are that manager's alone.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::field_ownership::declared_depth;
use super::managed_fields::{Owner, Owners, entries, owners, to_entries};
use super::write::DEFAULT_FIELD_MANAGER;
use super::{ApiResource, Json, is_system_manager};

/// The manager of an object that server-side apply cannot express. Its fields count as those of the apply's manager.
pub(crate) const CLIENT_SIDE_MANAGER: &str = "runbook-client-side-apply";

/// The managers that write a whole manifest. All of their fields came from an earlier source of the object.
const DEPLOYERS: &[&str] = &[
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-last-applied",
    "kubectl-replace",
    "helm",
    "argocd-controller",
    "argocd-application-controller",
    "kustomize-controller",
    "helm-controller",
];

/// The labels and annotations by which other tools find the objects that they may update and delete.
const TRACKING_MARKS: &[[&str; 2]] = &[
    ["f:annotations", LAST_APPLIED_KEY],
    ["f:annotations", "f:meta.helm.sh/release-name"],
    ["f:annotations", "f:meta.helm.sh/release-namespace"],
    ["f:annotations", "f:argocd.argoproj.io/tracking-id"],
    ["f:annotations", "f:argocd.argoproj.io/installation-id"],
    ["f:labels", "f:argocd.argoproj.io/instance"],
    ["f:labels", "f:kustomize.toolkit.fluxcd.io/name"],
    ["f:labels", "f:kustomize.toolkit.fluxcd.io/namespace"],
    ["f:labels", "f:helm.toolkit.fluxcd.io/name"],
    ["f:labels", "f:helm.toolkit.fluxcd.io/namespace"],
];
const LAST_APPLIED_KEY: &str = "f:kubectl.kubernetes.io/last-applied-configuration";

/// The mappings whose entries have nothing to do with each other, so that one can go while another stays.
const OPEN_MAPPINGS: &[&str] = &["f:metadata", "f:labels", "f:annotations", "f:data", "f:binaryData"];

/// The fields that an apply's manager takes before it applies. A field is the path of its keys in the `FieldsV1` format.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FieldTransfer {
    /// The managers that give up all of their fields.
    managers: BTreeSet<String>,
    /// The fields that are taken with all that is in them, from whoever owns them.
    fields: BTreeSet<Vec<String>>,
}

/// Which other tools an apply takes an object over from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Takeover {
    Nobody,
    /// Those that deploy manifests, if any has written to the object.
    Deployers,
    /// Those, and whichever program has made a client-side apply.
    Adoption,
    /// Flux's controller and, unless `keeps_edits`, kubectl. Flux shares an object with any other tool.
    Flux {
        keeps_edits: bool,
    },
}

impl FieldTransfer {
    /// What `manager` must take, so that `live` loses all that an earlier source declared and `applied` does not.
    pub(crate) fn plan(resource: &ApiResource, live: &Json, manager: &str, applied: &Json, from: Takeover) -> Self {
        let owners = owners(entries(live));
        let ours = [manager, "Apply", ""];
        let last_applied = owners.get(&vec!["f:metadata", "f:annotations", LAST_APPLIED_KEY]);
        let is_deployer = |owner: &&Owner| match owner[0] {
            _ if **owner == ours || !owner[2].is_empty() => false,
            CLIENT_SIDE_MANAGER => true,
            _ if from == Takeover::Nobody => false,
            // Such a Secret has had no source, so the cluster may hold the only copy of a key.
            "kubectl-create" if resource.is_secret() => false,
            name if let Takeover::Flux { keeps_edits } = from => {
                // Removing the mark of `kubectl rollout restart` would restart the pods once more.
                let is_edit =
                    name == "before-first-apply" || (name.starts_with("kubectl") && name != "kubectl-rollout");
                name == "kustomize-controller" || (is_edit && !keeps_edits)
            }
            name if DEPLOYERS.contains(&name) => true,
            name => {
                from == Takeover::Adoption
                    && !is_system_manager(name)
                    && last_applied.is_some_and(|owners| owners.contains(*owner))
            }
        };
        let managers: BTreeSet<_> = owners.values().flatten().filter(is_deployer).map(|owner| owner[0]).collect();
        let is_taken = |owner: &Owner| *owner == ours || (owner[2].is_empty() && managers.contains(owner[0]));

        let mut fields = leaving_fields(&owners, applied, &is_taken);
        fields.extend(replaced_values(&owners, applied));
        let marks = TRACKING_MARKS.iter().map(|mark| [&["f:metadata"], &mark[..]].concat());
        let drops_marks = match from {
            Takeover::Adoption => true,
            Takeover::Flux { .. } => false,
            _ => managers.iter().any(|name| is_other_tool(name)),
        };
        let marks = marks.filter(|_| drops_marks);
        let is_leaving = |field: &Vec<&str>| {
            declared_depth(live, field) == field.len() && declared_depth(applied, field) < field.len()
        };
        fields.extend(marks.chain(outdated_default(resource, applied)).filter(is_leaving));
        Self {
            managers: managers.into_iter().map(String::from).collect(),
            fields: fields.into_iter().map(|field| field.into_iter().map(String::from).collect()).collect(),
        }
    }

    /// All the fields of one manager.
    pub(crate) fn of_manager(manager: &str) -> Self {
        Self { managers: [manager.into()].into(), ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.managers.is_empty() && self.fields.is_empty()
    }

    /// The managers of the other tools that the object is taken over from.
    pub(crate) fn other_tools(&self) -> impl Iterator<Item = &str> {
        self.managers.iter().map(String::as_str).filter(|name| is_other_tool(name))
    }

    /// `live` with the `managedFields` that it has after the transfer to `manager`.
    pub(crate) fn applied_to(&self, live: &Json, manager: &str) -> Json {
        let mut object = live.clone();
        if self.is_empty() {
            return object;
        }
        let ours = [manager, "Apply", ""];
        let mut transferred = Owners::new();
        for (mut field, owners) in owners(entries(live)) {
            // A server-side apply records a Secret's `stringData`, which the server stores as `data`.
            if live["kind"] == "Secret" && field[0] == "f:stringData" {
                field[0] = "f:data";
            }
            let is_taken = self.fields.iter().any(|taken| field.get(..taken.len()).is_some_and(|start| start == taken));
            let gives_up = |owner: &Owner| is_taken || (owner[2].is_empty() && self.managers.contains(owner[0]));
            let owners = owners.into_iter().map(|owner| if gives_up(&owner) { ours } else { owner });
            transferred.entry(field).or_default().extend(owners);
        }
        transferred.extend(self.fields.iter().map(|field| (field.iter().map(String::as_str).collect(), [ours].into())));
        let own_entry = serde_json::json!({
            "manager": manager, "operation": "Apply", "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1",
        });
        object["metadata"]["managedFields"] = to_entries(&transferred, entries(live).iter().chain([&own_entry]), live);
        object
    }
}

fn is_other_tool(manager: &str) -> bool {
    manager != CLIENT_SIDE_MANAGER
}

/// Whether the manager stands for a person or a playbook, and not for a controller that needs its fields.
fn is_editor([manager, _, subresource]: &Owner) -> bool {
    let is_client = manager.starts_with("kubectl")
        || [DEFAULT_FIELD_MANAGER, "OpenAPI-Generator", "before-first-apply"].contains(manager);
    is_client && subresource.is_empty()
}

/// The fields that have left the source, and that an apply would not remove by itself.
fn leaving_fields<'a>(owners: &Owners<'a>, applied: &Json, is_taken: &dyn Fn(&Owner) -> bool) -> Vec<Vec<&'a str>> {
    let own_fields = owners.iter().filter(|(_, owners)| owners.iter().any(is_taken)).map(|(field, _)| field);
    let undeclared = own_fields.filter_map(|field| {
        let depth = declared_depth(applied, field);
        let skipped = field[depth..].iter().position(|key| !OPEN_MAPPINGS.contains(key))?;
        Some(field[..=depth + skipped].to_vec())
    });
    let mut leaving = Vec::new();
    for mut field in undeclared.unique() {
        let within = owners.range(field.clone()..).take_while(|(inner, _)| inner.starts_with(&field));
        let others = within.flat_map(|(_, owners)| owners).filter(|owner| !is_taken(owner)).collect_vec();
        if !others.is_empty() && others.into_iter().all(is_editor) {
            leaving.push(field.clone());
        }
        // The server copies a pod's account into this deprecated field, and back again once the account is removed.
        if field.pop() == Some("f:serviceAccountName") {
            leaving.push([&field[..], &["f:serviceAccount"]].concat());
        }
    }
    leaving
}

/// A variable has `value` or `valueFrom`. Whoever has set the one, it must go when the source has the other.
fn replaced_values<'a>(owners: &Owners<'a>, applied: &Json) -> Vec<Vec<&'a str>> {
    let replaced = owners.keys().filter_map(|field| {
        let at = field.iter().position(|key| *key == "f:env")? + 2;
        let other = if *field.get(at)? == "f:value" { "f:valueFrom" } else { "f:value" };
        let is_declared = |key| declared_depth(applied, &[&field[..at], &[key]].concat()) > at;
        (field[at] != "f:name" && !is_declared(field[at]) && is_declared(other)).then(|| field[..=at].to_vec())
    });
    replaced.collect()
}

/// The server fills in `rollingUpdate` as a default, and refuses it once the strategy is of another type.
fn outdated_default(resource: &ApiResource, applied: &Json) -> Option<Vec<&'static str>> {
    let key = if resource.kind == "Deployment" { "f:strategy" } else { "f:updateStrategy" };
    let strategy = applied["spec"][&key[2..]]["type"].as_str().filter(|_| resource.group() == "apps")?;
    (strategy != "RollingUpdate").then(|| vec!["f:spec", key, "f:rollingUpdate"])
}
