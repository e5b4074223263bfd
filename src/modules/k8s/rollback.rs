//! `k8s_rollback`: gives workloads the pod template that they had before.

use serde_json::json;

use super::edit::{foreseen, named_kind, selection, survey_of, surveyed};
use super::hidden::Hidden;
use super::login::LOGIN;
use super::options::{API_VERSION, FIELD_SELECTORS, GROUPS, KIND, LABEL_SELECTORS, NAME, NAMESPACE};
use super::survey::{Finding, Survey};
use crate::cluster::{ClusterReader, Json, LabelSelector, ObjectAddress, ObjectSelection, WriteAction, items, text};
use crate::contract::{Args, Context, Module, Param, SettleInput, Spec};
use crate::map;
use crate::value::{Error, Result};

const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
const OPTIONS: &[Param] = &[API_VERSION, KIND.required(), NAME, NAMESPACE, LABEL_SELECTORS, FIELD_SELECTORS];

pub(super) struct Rollback;

impl Module for Rollback {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_rollback", "community.kubernetes.k8s_rollback"],
        summary: "Return a Deployment, DaemonSet or StatefulSet to its previous revision",
        params: &[OPTIONS, LOGIN],
        returns: &[("rollback_info", "For each workload: `changed`, and `method` and `resources` or else `warnings`.")],
        groups: GROUPS,
        filters_group_defaults: true,
        ..Spec::BASE
    };
    surveyed!(report);

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<Survey> {
        let workloads = workloads(args, cluster).await?;
        let kind = if workloads.resource.kind == "Deployment" { "ReplicaSet" } else { "ControllerRevision" };
        let resource = cluster.resource("apps/v1", kind).await?;
        let mut survey = survey_of(cluster, []);
        for live in cluster.select(&workloads).await? {
            let address = ObjectAddress::of(&workloads.resource, &live);
            let (namespace, labels) =
                (address.namespace.clone(), LabelSelector::of_workload(&live).unwrap_or_default());
            let history =
                ObjectSelection { resource: resource.clone(), namespace, labels, ..ObjectSelection::default() };
            survey.findings.push(match way_back(&live, &cluster.select(&history).await?) {
                Some(patch) => foreseen(cluster, &address, WriteAction::JsonPatch(patch), live).await?.into(),
                None => {
                    let warning = format!("{address} has no earlier revision");
                    context.warn(&warning);
                    Finding::Nothing(map! { "warnings" => vec![warning] })
                }
            });
        }
        if survey.findings.is_empty() {
            context.warn(format!("nothing is rolled back: there is no {workloads}"));
        }
        Ok(survey)
    }
}

/// The workloads that the task names, which must be of a kind that rolls out.
pub(super) async fn workloads(args: &Args, cluster: &ClusterReader) -> Result<ObjectSelection> {
    let resource = named_kind(args, cluster).await?;
    if !["Deployment", "DaemonSet", "StatefulSet"].iter().any(|kind| resource.is("apps", kind)) {
        let error = Error::new(format!("a {} has no rollouts", resource.kind)).at(args.location("kind"));
        return Err(error.hint("`kind` must be `Deployment`, `DaemonSet` or `StatefulSet`"));
    }
    let selection = selection(args, resource)?;
    if selection.name.is_none() && selection.labels.matches_all() && selection.fields.is_empty() {
        return Err(
            Error::new(format!("the {} has no name", selection.resource.kind)).hint("give `name` or `label_selectors`")
        );
    }
    Ok(selection)
}

/// The patch to the latest of its own revisions that differs from what it has now.
/// The latest of all need not be the present one: its controller may lag.
fn way_back(live: &Json, history: &[Json]) -> Option<Json> {
    let is_own =
        |it: &&Json| items(&it["metadata"]["ownerReferences"]).iter().any(|by| by["uid"] == live["metadata"]["uid"]);
    let number = |it: &&Json| {
        it["revision"]
            .as_i64()
            .or(text(&it["metadata"]["annotations"]["deployment.kubernetes.io/revision"]).parse().ok())
    };
    let present = template(live);
    let previous = history.iter().filter(is_own).filter(|it| template(it) != present).max_by_key(number)?;
    let mut patch = vec![json!({"op": "replace", "path": "/spec/template", "value": template(previous)})];
    // The controller would copy the present cause into the revision that is restored.
    if !live["metadata"]["annotations"][CHANGE_CAUSE].is_null() {
        let path = format!("/metadata/annotations/{}", CHANGE_CAUSE.replace('/', "~1"));
        patch.push(match &previous["metadata"]["annotations"][CHANGE_CAUSE] {
            Json::Null => json!({"op": "remove", "path": path}),
            cause => json!({"op": "replace", "path": path, "value": cause}),
        });
    }
    Some(patch.into())
}

/// The pod template in a workload or in one of its revisions.
fn template(object: &Json) -> Json {
    let mut template = object.get("data").unwrap_or(object)["spec"]["template"].clone();
    let added = json!({"$patch": null, "metadata": {"creationTimestamp": null, "labels": {"pod-template-hash": null}}});
    json_patch::merge(&mut template, &added);
    template
}

async fn report(input: SettleInput<'_, Rollback>) -> Result<()> {
    let SettleInput { args, context, observed: survey, applied, result, .. } = input;
    let entries = survey.reports(args, applied)?.into_iter().map(|report| {
        let is_patched = report.step.is_some();
        let mut entry = report.into_result(context, &Hidden::default());
        if let Some(object) = entry.remove("result").filter(|_| is_patched) {
            entry.overlay(&map! { "method" => "patch", "resources" => object });
        }
        entry
    });
    result.insert("rollback_info", entries.collect::<Vec<_>>());
    Ok(())
}
